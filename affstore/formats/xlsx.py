"""Excel workbooks. Cells are read as text, so that a sheet and its CSV give the same table."""

import datetime
import re
import warnings
from collections.abc import Generator, Iterator
from itertools import chain, count, islice, tee
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from affstore.errors import InputError
from affstore.formats.cells import Spelling, TextBlock
from affstore.formats.dialect import Dialect
from affstore.formats.header import SAMPLE_ROWS, Row, find_header, known_heading
from affstore.formats.lines import join_cells
from affstore.formats.numerals import is_number, spell
from affstore.formats.signatures import tool_header
from affstore.formats.table import Block, Heading, Table, rows_per_block

_MERGE = re.compile(rb"""<(?:\w+:)?mergeCell\s[^>]*?ref=["']([A-Z]+\d+:[A-Z]+\d+)""")
CHUNK = 1 << 20


class _Merge(NamedTuple):
    """A range of merged cells, from 1 and with both ends."""

    left: int
    top: int
    right: int
    bottom: int


def read_xlsx(path: Path, dialect: Dialect, expected: frozenset[str]) -> Table:
    merges: list[_Merge] = []
    ahead, everything = tee(_rows(path, dialect, merges))
    header = tool_header(ahead, dialect)
    del ahead  # or it would keep every row in memory
    top = header.start if header else dialect.header_line or 1
    rows = (row for row in everything if row.line >= top)
    sample = list(islice(rows, SAMPLE_ROWS))
    width = max([len(header.names) if header else 0, *(len(row.cells) for row in sample)])
    padded = [_pad(row, width) for row in sample]
    if header:
        names = header.names + [""] * (width - len(header.names))
        heading, start = known_heading(str(path), header._replace(names=names), padded, dialect), top
    else:
        heading, start = find_header(str(path), padded, dialect, expected)
    body: Iterator[Row] = (row for row in chain(sample, rows) if row.line >= start)
    # Only in the data: a title that was repeated across its range would look like a header.
    if merges := [merge for merge in merges if merge.top >= start]:
        body = _fill_merged(body, merges, len(heading.names))
    empty_lines: list[int] = []
    return Table(heading, _blocks(heading, body, dialect, empty_lines), empty_lines)


def _rows(path: Path, dialect: Dialect, merges: list[_Merge]) -> Iterator[Row]:
    """Yield the sheet's rows. `merges` is filled before the first."""
    import openpyxl

    # By handle, because openpyxl judges a path by its extension.
    with path.open("rb") as handle:
        try:
            with warnings.catch_warnings(action="ignore"):  # about styles, which are not read
                book = openpyxl.load_workbook(handle, read_only=True, data_only=True)
            sheet = _choose_sheet(path, book.worksheets, dialect)
            sheet.reset_dimensions()  # some writers state a wrong size
            merges += _merges(sheet)
            for number, values in enumerate(sheet.iter_rows(values_only=True), 1):
                cells = [_spell(value) for value in values]
                while cells and not cells[-1]:
                    cells.pop()
                yield Row(number, cells)
        except InputError:
            raise
        except Exception as error:  # zip, XML and openpyxl errors share no base class
            raise InputError(f"{path} is not a readable xlsx workbook: {error}") from error


def _merges(sheet: Any) -> Iterator[_Merge]:
    """openpyxl knows merged cells only if it loads a sheet whole, so scan the XML for them."""
    from openpyxl.utils import range_boundaries

    with sheet._get_source() as source:
        rest = b""
        while chunk := source.read(CHUNK):
            text, _, rest = (rest + chunk).rpartition(b">")
            if b"mergeCell" in text:
                yield from (_Merge(*range_boundaries(cells.decode())) for cells in _MERGE.findall(text))


def _fill_merged(rows: Iterator[Row], merges: list[_Merge], width: int) -> Iterator[Row]:
    """Give every cell of a merged range the value that is stored in its first."""
    waiting = sorted(merges, key=lambda merge: merge.top, reverse=True)
    active: list[tuple[_Merge, str]] = []
    # A writer may leave out the last rows of a sheet, if they are only the end of a range.
    row = next(rows, None)
    for line in count(row.line if row else 1):
        active = [(merge, value) for merge, value in active if merge.bottom >= line]
        if row is None and not active:
            return
        cells = list(row.cells) if row else []
        while waiting and waiting[-1].top <= line:
            merge = waiting.pop()
            active += [(merge, value) for value in cells[merge.left - 1 : merge.left] if value]
        for merge, value in active:
            right = min(merge.right, width)
            cells += [""] * (right - len(cells))
            cells[merge.left - 1 : right] = [value] * (right - merge.left + 1)
        yield Row(line, cells)
        row = next(rows, None)


def _choose_sheet(path: Path, sheets: list[Any], dialect: Dialect) -> Any:
    if dialect.sheet is not None:
        found = [sheet for sheet in sheets if sheet.title == dialect.sheet]
    else:
        # A sheet of notes beside the table does not make the choice doubtful.
        found = [sheet for sheet in sheets if _holds_numbers(sheet, dialect.header_line or 1)] or sheets
    if len(found) != 1:
        titles = ", ".join(repr(sheet.title) for sheet in sheets)
        raise InputError(f"{path} has the sheets {titles}. Name one with {dialect.flag('sheet')}.")
    return found[0]


def _holds_numbers(sheet: Any, top: int) -> bool:
    rows = islice(sheet.iter_rows(values_only=True), top - 1, top + 99)
    return any(is_number(_spell(value)) for row in rows for value in row)


def _spell(value: object) -> str:
    if isinstance(value, datetime.timedelta):
        value = value.total_seconds()
    if isinstance(value, float):
        return spell(value)
    return "" if value is None else str(value).strip()


def _pad(row: Row, width: int) -> Row:
    return Row(row.line, row.cells + [""] * (width - len(row.cells)))


def _blocks(
    heading: Heading, rows: Iterator[Row], dialect: Dialect, empty_lines: list[int]
) -> Generator[Block, None, None]:
    width = len(heading.names)
    spelling = Spelling(decimal=dialect.decimal, grouping=bool(dialect.decimal), has_header=True)
    while some := list(islice(rows, rows_per_block(width))):
        if wide := [row.line for row in some if len(row.cells) > width]:
            raise InputError(
                f"{heading.where(wide[0])} has a cell beyond the table's last column.{dialect.preamble_hint}"
            )
        if dialect.empty_rows != "keep":
            empty_lines += [row.line for row in some if not row.cells]
            some = [row for row in some if row.cells]
        if some:
            cells, _ = join_cells([_pad(row, width).cells for row in some])
            yield TextBlock(heading, np.array([row.line for row in some]), cells, spelling)
