"""Finds the header among a table's first rows, for delimited text and spreadsheets alike."""

import re
from collections import Counter
from functools import partial
from itertools import pairwise
from typing import NamedTuple

from affstore.errors import InputError
from affstore.formats.dialect import Dialect
from affstore.formats.numerals import MISSING_NUMBERS, is_meant_as_number, is_number
from affstore.formats.table import Heading, no_rows, positional_names

SAMPLE_ROWS = 60
# The end of the sample shows the table's shape, however long the notes above it are.
LAST_ROWS = 12
_TOO_MANY_FOR_CHANCE = 8
_DECIMAL = re.compile(r"\d\W\d")


class Row(NamedTuple):
    line: int
    cells: list[str]


def find_header(
    origin: str, rows: list[Row], dialect: Dialect, expected: frozenset[str], row_word: str = "line"
) -> tuple[Heading, int]:
    """Return the heading and the line on which the data starts.

    `expected` holds lower-case names that the caller is looking for, which settle doubtful cases.
    """
    rows = [row for row in rows if any(row.cells)]
    if not rows:
        raise no_rows(origin)
    titles = 0
    width = Counter(len(row.cells) for row in reversed(rows[-LAST_ROWS:])).most_common(1)[0][0]
    while len(rows) > titles + 1 and _is_title(rows[titles:], width):
        titles += 1
    first, body = rows[titles], [row.cells for row in rows[titles + 1 :] if len(row.cells) == width]
    where = f"{origin}, {row_word} {first.line}"
    heading = partial(Heading, origin, row_word=row_word, title_lines=titles)

    if dialect.header == "ignore":
        return heading(_unnamed(width, body), named=False, ignored=first.cells), first.line + 1
    if dialect.header == "none" or (
        dialect.header == "auto" and not _is_header(where, first.cells, body, dialect, expected)
    ):
        # From the very top, as an empty first row may be a unit with missing values.
        return heading(_unnamed(width, [first.cells, *body]), named=False), first.line if titles else 1
    return heading(_fit_names(where, _uncomment(first.cells), body, dialect)), first.line + 1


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


def _is_header(
    where: str, cells: list[str], body: list[list[str]], dialect: Dialect, expected: frozenset[str]
) -> bool:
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
        raise _doubtful(where, cells, dialect)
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
        f"Pass {flag} first if it names the columns, or {flag} none if it is data."
    )


def _fit_names(where: str, names: list[str], body: list[list[str]], dialect: Dialect) -> list[str]:
    """Match the header to the rows, allowing for trailing separators and R's row names."""
    width = len(body[0]) if body else len(names)
    if len(names) == width + 1 and names[0] == "#":
        return names[1:]
    if len(names) >= width and not any(names[width:]):
        return names[:width]
    if len(names) < width and not any(cell for row in body for cell in row[len(names) :]):
        return names + [""] * (width - len(names))
    if len(names) == width - 1 and _are_row_names(_below(body, 0)):
        return ["", *names]
    hint = ""
    if any("," in cell for cell in names) or len(names) < width:
        hint = f" If commas mark decimals, name the separator with {dialect.flag('separator')}."
    raise InputError(
        f"{where}: the header has {len(names):,} names ({_excerpt(names)}) but the rows have "
        f"{width:,} values, so names cannot be matched to columns. Correct the header, or pass "
        f"{dialect.flag('header')} ignore to read every file's columns by position.{hint}"
    )


def _are_row_names(cells: list[str]) -> bool:
    if len(set(cells)) < len(cells):
        return False
    return cells == [str(row + 1) for row in range(len(cells))] or not any(map(is_number, cells))


def _excerpt(cells: list[str]) -> str:
    return ", ".join([cell[:30] for cell in cells[:4]] + ["..."] * (len(cells) > 4))
