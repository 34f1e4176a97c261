"""Delimited text: commas, semicolons, tabs, bars or padded spaces between cells."""

import csv
import io
import re
from collections import Counter
from collections.abc import Generator, Iterator
from itertools import islice, tee
from pathlib import Path
from typing import TextIO

import numpy as np
import pyarrow as pa

from affstore.errors import InputError
from affstore.formats import buffers
from affstore.formats.cells import Spelling, TextBlock
from affstore.formats.dialect import Dialect
from affstore.formats.header import LAST_ROWS, SAMPLE_ROWS, Header, Row, find_header, known_heading
from affstore.formats.lines import (
    SPACES,
    chunks,
    join_cells,
    numbered_lines,
    open_text,
    skip_lines,
    split_cells,
)
from affstore.formats.numerals import MISSING, is_number
from affstore.formats.signatures import may_open_preamble, tool_header
from affstore.formats.table import Block, Heading, Integers, Table, check_width

_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": SPACES, "comma": ",", "semicolon": ";"}
_SAMPLE_CHARACTERS = 1 << 17
_QUOTED_OR_BARE = re.compile(r'"([^"]*)"|(\S+)')
_COMMA_DECIMAL = re.compile(r"\s*(-?\d+)(,\d+)?\s*")
_QUOTED = re.compile(r'"[^"]*"')
_FIRST_CELL = re.compile(r'[\s"]*([^\t;,"]{0,200})')
_ESCAPED_FORMULA = re.compile(r"'+[=+\-@]")


def read_delimited(path: Path, dialect: Dialect, expected: frozenset[str]) -> Table:
    origin = str(path)
    separator = _SEPARATOR_NAMES.get(dialect.separator or "", dialect.separator)
    with open_text(path, dialect.encoding, dialect.flag("encoding")) as handle:
        header, separator = _tool_header(handle, separator, dialect)
        top = header.start if header else dialect.header_line or 1
        handle.seek(0)
        skip_lines(handle, top - 1)
        sample = _sample(handle, top)
    separator = separator or _find_separator(origin, [line for line in sample if line], dialect)
    rows = _sample_rows(origin, sample, top, separator, dialect)
    if header:
        heading, start = known_heading(origin, header, rows, dialect, separator), header.start
    else:
        heading, start = find_header(origin, rows, dialect, expected, separator)
    if heading.named or heading.ignored:
        # A quoted name may hold a line break.
        start = next((row.line for row in rows if row.line >= start), start)
    empty_lines: list[int] = []
    blocks = _Body(heading, separator, dialect, empty_lines).blocks(path, start)
    return Table(heading, blocks, empty_lines)


def _tool_header(handle: TextIO, separator: str | None, dialect: Dialect) -> tuple[Header | None, str | None]:
    """A preamble says little of the separator, so take the one with which the signature is whole."""
    first = _FIRST_CELL.match(handle.read(256))
    if first and may_open_preamble(first[1].partition("\n")[0].strip()):
        handle.seek(0)
        marks = [separator] if separator else ["\t", ";", ","]
        for mark, lines in zip(marks, tee(numbered_lines(handle), len(marks)), strict=True):
            rows = (Row(number, _split_alone(line, mark)) for number, line in lines)
            if header := tool_header(rows, dialect):
                return header, mark
    return None, separator


def _split_alone(line: str, separator: str) -> list[str]:
    """Split a line of a preamble, where a stray quote must not swallow the lines below."""
    if '"' not in line or separator == SPACES or len(separator) > 1 or len(line) > csv.field_size_limit():
        return _split_line(line, separator)
    return [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True))]


def _sample_rows(origin: str, sample: list[str], top: int, separator: str, dialect: Dialect) -> list[Row]:
    return [
        Row(
            row.line,
            [unquote(cell) if "'" in cell else cell for cell in row.cells],
            _has_quoted_name(sample[row.line - top]),
        )
        for row in _split_quoted(origin, "\n".join(sample), separator, top, dialect, whole=False)
        if sample
    ]


def _has_quoted_name(line: str) -> bool:
    return line.startswith('"') and any(map(str.isalnum, _QUOTED.sub("", line)))


def unquote(cell: str) -> str:
    """Remove openSMILE's single quotes, or the one that keeps text from becoming a formula."""
    cell = cell.strip()
    if _ESCAPED_FORMULA.match(cell):
        return cell[1:]
    return cell[1:-1] if len(cell) > 1 and cell[0] == cell[-1] == "'" else cell


def _sample(handle: TextIO, top: int) -> list[str]:
    lines: list[str] = []
    filled = size = 0
    for _, line in islice(numbered_lines(handle, top), 10_000):
        lines.append(line)
        filled += line.strip(",; \t")[:1] not in ("", "#")
        size += len(line)
        if filled >= SAMPLE_ROWS or (size > _SAMPLE_CHARACTERS and filled >= 8):
            break
    return lines


def _find_separator(origin: str, lines: list[str], dialect: Dialect) -> str:
    """Pick the separator that splits the last lines evenly, and into the most numbers."""
    sample, lines = lines, [_QUOTED.sub("q", line) for line in lines[-LAST_ROWS:] if line.strip()]
    for marker in (marker for marker in dialect.missing if marker and not is_number(marker)):
        lines = [re.sub(rf"(?<![^\s,;|]){re.escape(marker)}(?![^\s,;|])", "nan", line) for line in lines]
    even = [mark for mark in "\t;|," if _splits_evenly([line.split(mark) for line in lines])]
    best = max(even, key=lambda mark: _count_numbers(lines[-1].split(mark)[:50]), default=",")
    if best != ",":
        # Some tools pad with tabs and spaces together.
        return SPACES if best == "\t" and _is_padded(lines) else best
    if _is_spaced_numbers(lines[-1:]):
        return SPACES
    by_comma = [[cell.strip() for cell in line.split(",")] for line in lines]
    if dialect.decimal == ",":
        return "," if by_comma and _is_more_than_a_number(by_comma[-1]) else ";"
    if any(len(cells) > 1 for cells in by_comma[len(lines) // 2 :]):
        if not _shows_two_columns(sample):
            _refuse_lone_decimal_commas(origin, lines, dialect)
        return ","
    by_space = [line.split() for line in lines]
    spaced = _splits_evenly(by_space) and any(map(is_number, by_space[-1]))
    return SPACES if spaced else ","


def _is_more_than_a_number(by_comma: list[str]) -> bool:
    """Say whether some comma on a line must be a separator, though commas mark decimals."""
    several = len(by_comma) > 2 or (len(by_comma) == 2 and "q" in by_comma)
    return several and not any(" " in cell for cell in by_comma)


def _count_numbers(cells: list[str]) -> int:
    return sum(is_number(cell.strip()) for cell in cells)


def _is_padded(lines: list[str]) -> bool:
    return all(_is_spaced_numbers(line.split("\t")) for line in lines[len(lines) // 2 :])


def _splits_evenly(rows: list[list[str]]) -> bool:
    widths = Counter(len(row) for row in reversed(rows)).most_common(1)
    return bool(widths) and widths[0][0] > 1


def _is_spaced_numbers(cells: list[str]) -> bool:
    pieces = [piece for cell in cells for piece in cell.split()]
    # `1, 2, 3` is separated by its commas, though `1,` can be read as a number.
    return len(pieces) > len(cells) and all(is_number(piece) and piece[-1] != "," for piece in pieces)


def _shows_two_columns(lines: list[str]) -> bool:
    """The last line that cannot be one number, which is usually the header, shows how many there are."""
    others = [line for line in lines if line.strip() not in MISSING and not _COMMA_DECIMAL.fullmatch(line)]
    return bool(others) and "," in _QUOTED.sub("q", others[-1]) and not others[-1].startswith("#")


def _refuse_lone_decimal_commas(origin: str, lines: list[str], dialect: Dialect) -> None:
    """0,5 on every line is one column of decimals, or two of whole numbers."""
    matches = [_COMMA_DECIMAL.fullmatch(line) for line in lines[1:] if line.strip() not in MISSING]
    wholes = [int(match[1]) for match in matches if match]
    if len(wholes) == len(matches) and not (len(wholes) > 2 and set(np.diff(wholes)) == {1}):
        raise InputError(
            f"{origin}: a line such as {lines[-1]!r} could be one number with a decimal comma, "
            f"or two columns. Pass --decimal , or {dialect.flag('separator')} comma."
        )


def _split_quoted(
    origin: str, text: str, separator: str, line: int, dialect: Dialect, whole: bool
) -> Iterator[Row]:
    """Split text in which quotes may hide separators and line breaks."""
    if '"' not in text or separator == SPACES or len(separator) > 1:
        for number, content in enumerate(text.removesuffix("\n").split("\n"), line):
            cells = _split_line(content, separator)
            check_width(origin, len(cells))
            yield Row(number, cells)
        return
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    number = line
    try:
        for cells in reader:
            if whole and cells and cells[-1].endswith("\n") and text.count('"') % 2:
                raise csv.Error
            yield Row(number, [cell.strip() for cell in cells] or [""])
            number = line + reader.line_num
    except csv.Error as error:
        raise InputError(
            f'{origin}, line {number}: a quote (") is never closed.{dialect.preamble_hint}'
        ) from error


def _split_line(line: str, separator: str) -> list[str]:
    if separator != SPACES:
        return [cell.strip().strip('"') for cell in line.split(separator)]
    return [quoted or bare for quoted, bare in _QUOTED_OR_BARE.findall(line)] or [""]


class _Body:
    """The rows under the header."""

    def __init__(self, heading: Heading, separator: str, dialect: Dialect, empty_lines: list[int]):
        self.heading = heading
        self.width = len(heading.names)
        self.separator = separator
        self.dialect = dialect
        self.empty_lines = empty_lines
        self.spelling = Spelling(
            unquote, dialect.decimal, bool(dialect.decimal), separator == ";", has_header=True
        )

    def blocks(self, path: Path, start: int) -> Generator[Block, None, None]:
        with open_text(path, self.dialect.encoding, self.dialect.flag("encoding")) as handle:
            skip_lines(handle, start - 1)
            for text, lines, numbers in chunks(handle, start, quoted=True):
                cells, widths, numbers = self._split(text, lines, numbers)
                cells, numbers = self._keep_rows(cells, widths, numbers)
                if len(numbers):
                    yield TextBlock(self.heading, numbers, cells, self.spelling)

    def _split(self, text: str, lines: pa.Array, numbers: Integers) -> tuple[pa.Array, Integers, Integers]:
        if '"' not in text:
            return *split_cells(lines, self.separator, " " in text or "\t" in text), numbers
        origin = self.heading.origin
        rows = list(_split_quoted(origin, text, self.separator, int(numbers[0]), self.dialect, whole=True))
        return *join_cells([row.cells for row in rows]), np.array([row.line for row in rows])

    def _keep_rows(self, cells: pa.Array, widths: Integers, lines: Integers) -> tuple[pa.Array, Integers]:
        """Pass over empty rows, and refuse any other that is not as wide as the table."""
        ends = np.cumsum(widths)
        offsets = buffers.offsets(cells)
        keep = offsets[ends] > offsets[ends - widths]
        fits = widths == self.width
        if (wrong := np.flatnonzero(keep & ~fits)).size:
            raise self._wrong_width(int(lines[wrong[0]]), int(widths[wrong[0]]))
        if self.dialect.empty_rows == "keep":
            keep = fits
        self.empty_lines += lines[fits & ~keep].tolist()
        if keep.all():
            return cells, lines
        return buffers.take(cells, np.flatnonzero(np.repeat(keep, widths))), lines[keep]

    def _wrong_width(self, line: int, found: int) -> InputError:
        return InputError(
            f"{self.heading.where(line)} has {found:,} values where the table has {self.width:,} "
            "columns. Correct or remove the line, or name the right separator with "
            f"{self.dialect.flag('separator')}.{self.dialect.preamble_hint}"
        )
