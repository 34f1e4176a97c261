"""Finds the header among a table's first rows, for delimited text and spreadsheets alike."""

import re
from collections import Counter
from functools import partial
from itertools import pairwise
from typing import NamedTuple

from affstore.errors import InputError
from affstore.formats import commas
from affstore.formats.clock import parse_seconds
from affstore.formats.dialect import Dialect
from affstore.formats.numerals import MISSING_NUMBERS, is_meant_as_number, is_number, parse_number
from affstore.formats.table import Heading, no_rows, positional_names
from affstore.formats.tools import Tool
from affstore.names import normalised

SAMPLE_ROWS = 60
# The end of the sample shows the table's shape, however long the notes above it are.
LAST_ROWS = 12
_TOO_MANY_FOR_CHANCE = 8
_DECIMAL = re.compile(r"\d\W\d")
_CLOCK_NAME = re.compile(r"(frame|time|index|sample|row).*")


class Row(NamedTuple):
    line: int
    cells: list[str]
    # The first cell is in quotes, though not every cell is. R writes row names so.
    quoted_name: bool = False


class Header(NamedTuple):
    """A header whose place is known, from the user or from a tool's preamble."""

    names: list[str]
    line: int
    # The line on which the data starts.
    start: int
    tool: Tool | None = None
    named: bool = True
    rate: float | None = None
    start_time: float | None = None


def find_header(
    origin: str, rows: list[Row], dialect: Dialect, expected: frozenset[str], separator: str | None = None
) -> tuple[Heading, int]:
    """Return the heading and the line on which the data starts.

    `rows` start at the header's line if the user gave one. `expected` holds lower-case names that the
    caller is looking for, which settle doubtful cases. A spreadsheet has no `separator`.
    """
    rows = [row for row in rows if any(row.cells)]
    row_word = _row_word(separator)
    if (line := dialect.header_line) is not None:
        if not rows or rows[0].line != line:
            raise InputError(
                f"{origin} has nothing on {row_word} {line}, where {dialect.flag('header')} puts the header."
            )
        header = Header(_uncomment(rows[0].cells), line, line + 1)
        return known_heading(origin, header, rows[1:], dialect, separator), header.start
    if not rows:
        raise no_rows(origin)
    judged = _without_markers(rows, dialect)
    titles, width = 0, _width(rows)
    while len(rows) > titles + 1 and _is_title(judged[titles:], width):
        titles += 1
    first, below = rows[titles], rows[titles + 1 :]
    body = [row.cells for row in judged[titles + 1 :] if len(row.cells) == width]
    where = f"{origin}, {row_word} {first.line}"
    heading = partial(
        Heading, origin, row_word=row_word, title_lines=titles, separator=separator, dialect=dialect
    )
    if separator == ",":
        _check_commas(where, first.cells, below, dialect)

    if dialect.header == "ignore":
        return heading(_unnamed(width, body), named=False, ignored=first.cells), first.line + 1
    named: bool | None = dialect.header == "first"
    if dialect.header == "auto":
        named = _is_header(judged[titles].cells, body, expected)
    if named is None:
        raise _doubtful(where, first.cells, dialect)
    if named:
        return heading(_fit_names(where, _uncomment(first.cells), below, width, dialect)), first.line + 1
    if separator == ",":
        commas.check_without_header(where, [first.cells, *body], dialect)
    # From the very top, as an empty first row may be a unit with missing values.
    return heading(_unnamed(width, [first.cells, *body]), named=False), first.line if titles else 1


def known_heading(
    origin: str, header: Header, rows: list[Row], dialect: Dialect, separator: str | None = None
) -> Heading:
    """Fit a header to the first `rows` of its data, of which there may be none."""
    rows = [row for row in rows if any(row.cells)]
    where = f"{origin}, {_row_word(separator)} {header.line}"
    if separator == ",":
        _check_commas(where, header.names, rows, dialect)
    return Heading(
        origin,
        _fit_names(where, header.names, rows, _width(rows), dialect) if rows else header.names,
        header.named,
        _row_word(separator),
        title_lines=header.line - 1,
        separator=separator,
        tool=header.tool,
        rate=header.rate,
        start_time=header.start_time,
        dialect=dialect,
    )


def _row_word(separator: str | None) -> str:
    return "row" if separator is None else "line"


def _width(rows: list[Row]) -> int:
    return Counter(len(row.cells) for row in reversed(rows[-LAST_ROWS:])).most_common(1)[0][0]


def _without_markers(rows: list[Row], dialect: Dialect) -> list[Row]:
    """Rewrite the user's markers as one that every rule here knows."""
    words = {marker for marker in dialect.missing if marker and not is_number(marker)}
    if not words:
        return rows
    return [row._replace(cells=["NA" if cell in words else cell for cell in row.cells]) for row in rows]


def _check_commas(where: str, names: list[str], rows: list[Row], dialect: Dialect) -> None:
    width = len(names) + all(row.quoted_name for row in rows)
    commas.check_against_header(where, width, [row.cells for row in rows], dialect)


def _unnamed(width: int, body: list[list[str]]) -> list[str]:
    """A separator at the end of every line makes a last column that is nothing, and gets no name."""
    names = positional_names(width)
    return [*names[:-1], ""] if width > 1 and body and not any(row[-1] for row in body) else names


def _uncomment(cells: list[str]) -> list[str]:
    """numpy.savetxt writes its header as a comment."""
    if cells[0] == "#" and len(cells) > 1:
        return cells
    return [cells[0].removeprefix("# "), *cells[1:]]


def _is_title(rows: list[Row], width: int) -> bool:
    """A title, or a line of notes, has fewer cells than the table or stands above its header."""
    cells = rows[0].cells
    filled = [cell for cell in cells if cell]
    if is_meant_as_number(filled[0]) or filled[0] in MISSING_NUMBERS:
        return False
    header_follows = _is_header_above_numbers(rows[1:], width)
    if len(cells) == width:
        # pandas writes ",name" for a single column: a header, though a half-empty one.
        sparse = len(filled) <= max(1, width // 2) or cells[0].startswith("#")
        return (header_follows and sparse) or (width > 2 and filled == cells[:1])
    return header_follows or len(filled) == 1 < width - 1 or (len(cells) == 1 and " " in cells[0])


def _is_header_above_numbers(rows: list[Row], width: int) -> bool:
    """Say whether the rows start with a header, or with more words and then a header."""
    for row, below in pairwise(rows):
        if len(below.cells) == width and any(map(is_number, below.cells)):
            words = [cell for cell in row.cells if cell not in MISSING_NUMBERS]
            if len(words) >= max(1, width - 1) and not any(map(is_meant_as_number, words)):
                return True
        if len(row.cells) == width and any(map(is_number, row.cells)):
            break
    return False


def _is_header(cells: list[str], body: list[list[str]], expected: frozenset[str]) -> bool | None:
    """None means doubt."""
    numbers = [cell for cell in cells if is_meant_as_number(cell)]
    words = [
        (column, cell)
        for column, cell in enumerate(cells)
        if cell not in MISSING_NUMBERS and not is_meant_as_number(cell)
    ]
    below = [_below(body, column) for column, _ in words]
    unique = [cell for (_, cell), others in zip(words, below, strict=True) if cell not in others]
    if len(unique) == len(words) > 1 and not numbers:
        return True
    above_numbers = sum(map(_are_mostly_numbers, below))
    looked_for = any(cell.lower() in expected for cell in unique)
    if looked_for and (above_numbers or not numbers or _counts_columns(numbers)):
        return True
    # A lone word above a column of numbers is its name, unless it looks like a spoilt number.
    if above_numbers > len(numbers) and not (len(cells) == 1 and _DECIMAL.search(cells[0])):
        return True
    numbered = _counts_columns(numbers) and _is_numbered_header(cells, numbers, body)
    if numbered:
        return True
    if numbered is None or looked_for or above_numbers or (unique and len(cells) == 1 and body):
        return None
    return len(unique) == len(words) > 0 and not numbers


def _is_numbered_header(cells: list[str], numbers: list[str], body: list[list[str]]) -> bool | None:
    """Judge a first row of 0, 1, 2, ..., which is how pandas names columns. None means doubt."""
    if _counts_rows(cells, body):
        return True
    if len(numbers) < 3 or not body or _counts_columns(body[0], start=None):
        return False
    below = [cell for row in body for cell in row if is_number(cell)]
    only_decimals = numbers[0] == "0" and not any(cell.lstrip("-").isdigit() for cell in below)
    return True if only_decimals or len(numbers) >= _TOO_MANY_FOR_CHANCE else None


def _are_mostly_numbers(cells: list[str]) -> bool:
    given = [cell for cell in cells if cell not in MISSING_NUMBERS]
    return 2 * sum(map(is_meant_as_number, given)) > len(given)


def _below(body: list[list[str]], column: int) -> list[str]:
    return [row[column] for row in body if column < len(row)]


def _counts_columns(cells: list[str], start: tuple[str, ...] | None = ("0", "1")) -> bool:
    if not cells or not all(cell.isascii() and cell.isdigit() for cell in cells):
        return False
    if (len(cells) < 3 and cells[0] != "0") or (start is not None and cells[0] not in start):
        return False
    return cells == [str(int(cells[0]) + step) for step in range(len(cells))]


def _counts_rows(cells: list[str], body: list[list[str]]) -> bool:
    return cells[0] == "" and _below(body, 0) == [str(row) for row in range(len(body))]


def _doubtful(where: str, cells: list[str], dialect: Dialect) -> InputError:
    flag = dialect.flag("header")
    return InputError(
        f"{where} ({_excerpt(cells)}) could be a header or data. "
        f"Pass {flag} first if it names the columns, or {flag} none if it is data.{dialect.preamble_hint}"
    )


def _fit_names(where: str, names: list[str], rows: list[Row], width: int, dialect: Dialect) -> list[str]:
    """Match the header to the rows, allowing for trailing separators and R's row names."""
    rows = [row for row in rows if len(row.cells) == width]
    body = [row.cells for row in rows]
    width = len(body[0]) if body else len(names)
    if len(names) == width + 1 and names[0] == "#":
        return names[1:]
    if len(names) >= width and not any(names[width:]):
        return names[:width]
    if len(names) < width and not any(cell for row in body for cell in row[len(names) :]):
        return names + [""] * (width - len(names))
    if len(names) == width - 1 and _have_row_names(rows, names[0]):
        return ["", *names]
    hint = ""
    if any("," in cell for cell in names) or len(names) < width:
        hint = f" If commas mark decimals, name the separator with {dialect.flag('separator')}."
    raise InputError(
        f"{where}: the header has {len(names):,} names ({_excerpt(names)}) but the rows have "
        f"{width:,} values, so names cannot be matched to columns. Correct the header, or pass "
        f"{dialect.flag('header')} ignore to read every file's columns by position.{hint}"
        f"{dialect.preamble_hint}"
    )


def _have_row_names(rows: list[Row], first_name: str) -> bool:
    """Tell R's row names, which have no header cell, from a header that lacks some other name."""
    cells = [row.cells[0] for row in rows]
    if len(set(cells)) < len(cells):
        return False
    if all(row.quoted_name for row in rows):
        return True
    # A name such as `frame` belongs to the first column, unless the second can be a clock too.
    if _CLOCK_NAME.fullmatch(normalised(first_name)) and not _rises([row.cells[1] for row in rows]):
        return False
    return cells == [str(row + 1) for row in range(len(cells))] or not any(map(is_number, cells))


def _rises(cells: list[str]) -> bool:
    """Allow for a fall or two, where the next sequence starts."""
    values = [parse_number(cell.replace(",", "."), ".", False) or parse_seconds(cell) or 0 for cell in cells]
    rises = sum(before < after for before, after in pairwise(values))
    return 4 * rises >= 3 * (len(values) - 1)


def _excerpt(cells: list[str]) -> str:
    return ", ".join([cell[:30] for cell in cells[:4]] + ["..."] * (len(cells) > 4))
