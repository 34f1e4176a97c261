"""Excel workbooks. Cells are read as text, so that a sheet and its CSV give the same table."""

import datetime
import warnings
from collections.abc import Generator, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np

from affstore.errors import InputError
from affstore.formats.cells import Spelling, TextBlock
from affstore.formats.dialect import Dialect
from affstore.formats.header import SAMPLE_ROWS, Row, find_header
from affstore.formats.lines import join_cells
from affstore.formats.numerals import is_number, spell
from affstore.formats.table import Block, Heading, Table, rows_per_block


def read_xlsx(path: Path, dialect: Dialect, expected: frozenset[str]) -> Table:
    rows = _rows(path, dialect)
    sample = list(islice(rows, SAMPLE_ROWS))
    width = max((len(row.cells) for row in sample), default=0)
    padded = [_pad(row, width) for row in sample]
    heading, start = find_header(str(path), padded, dialect, expected, "row")
    body = (row for row in chain(sample, rows) if row.line >= start)
    empty_lines: list[int] = []
    return Table(heading, _blocks(heading, body, dialect, empty_lines), empty_lines)


def _rows(path: Path, dialect: Dialect) -> Iterator[Row]:
    import openpyxl

    # By handle, because openpyxl judges a path by its extension.
    with path.open("rb") as handle:
        try:
            with warnings.catch_warnings(action="ignore"):  # about styles, which are not read
                book = openpyxl.load_workbook(handle, read_only=True, data_only=True)
            sheet = _choose_sheet(path, book.worksheets, dialect)
            sheet.reset_dimensions()  # some writers state a wrong size
            for number, values in enumerate(sheet.iter_rows(values_only=True), 1):
                cells = [_spell(value) for value in values]
                while cells and not cells[-1]:
                    cells.pop()
                yield Row(number, cells)
        except InputError:
            raise
        except Exception as error:  # zip, XML and openpyxl errors share no base class
            raise InputError(f"{path} is not a readable xlsx workbook: {error}") from error


def _choose_sheet(path: Path, sheets: list[Any], dialect: Dialect) -> Any:
    if dialect.sheet is not None:
        found = [sheet for sheet in sheets if sheet.title == dialect.sheet]
    else:
        # A sheet of notes beside the table does not make the choice doubtful.
        found = [sheet for sheet in sheets if _holds_numbers(sheet)] or sheets
    if len(found) != 1:
        titles = ", ".join(repr(sheet.title) for sheet in sheets)
        raise InputError(f"{path} has the sheets {titles}. Name one with {dialect.flag('sheet')}.")
    return found[0]


def _holds_numbers(sheet: Any) -> bool:
    rows = islice(sheet.iter_rows(values_only=True), 100)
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
    spelling = Spelling(decimal=dialect.decimal, grouping=bool(dialect.decimal))
    while some := list(islice(rows, rows_per_block(width))):
        if wide := [row.line for row in some if len(row.cells) > width]:
            raise InputError(f"{heading.where(wide[0])} has a cell beyond the table's last column.")
        if dialect.empty_rows != "keep":
            empty_lines += [row.line for row in some if not row.cells]
            some = [row for row in some if row.cells]
        if some:
            cells, _ = join_cells([_pad(row, width).cells for row in some])
            yield TextBlock(heading, np.array([row.line for row in some]), cells, spelling)
