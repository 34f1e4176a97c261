"""A block of text cells, turned into numbers only when they are asked for.

The cells lie in one flat Arrow array, row after row, so that a cast costs the same whether a
file is two columns wide or six thousand, and releases the GIL.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from affstore.errors import InputError
from affstore.formats import buffers, numerals
from affstore.formats.table import Block, Floats, Heading, Integers, Texts
from affstore.names import one_spelling

_SAMPLE_ROWS = 200


@dataclass
class Spelling:
    """How one file writes its cells. `decimal` is settled by the first block that shows it."""

    unquote: Callable[[str], str] = str
    decimal: str | None = None
    # Digits are read as grouped in thousands only when the user has named the decimal mark.
    grouping: bool = False
    semicolons: bool = False
    # The header is a row like the others, so a row of words may be one that was not found.
    has_header: bool = False


class TextBlock(Block):
    def __init__(self, heading: Heading, lines: Integers, cells: pa.Array, spelling: Spelling):
        super().__init__(heading, lines)
        self.cells = cells
        self.spelling = spelling
        self.width = len(heading.names)
        self.markers = heading.markers

    def are_numeric(self, columns: Sequence[int]) -> list[bool]:
        return [
            (numerals.is_number(self._first_row[column]) and self._first_row[column] not in self.markers)
            or self._is_mostly_numeric(column)
            for column in columns
        ]

    def text(self, column: int) -> Texts:
        return self._text(column)

    def _text(self, column: int) -> Texts:
        distinct, codes = _distinct(self._take([column]))
        cells = [one_spelling(self.spelling.unquote(cell)) or None for cell in distinct]
        return np.array(cells, object)[codes]

    def numbers(self, columns: Sequence[int]) -> Floats:
        # Any other marker fails the cast, and so costs nothing in a block that does not hold it.
        plain = self.spelling.decimal != "," and not any(map(numerals.is_number, self.markers))
        if plain and 2 * len(columns) > self.width:
            wanted = np.zeros(self.width, bool)
            wanted[list(columns)] = True
            values = cast(buffers.null_outside(self.cells, np.tile(wanted, len(self))))
            if values is not None:
                return values.reshape(len(self), self.width)[:, _as_slice(columns)]
        return self._parse(self._take(columns), columns).reshape(len(self), len(columns))

    @cached_property
    def _first_row(self) -> list[str]:
        return list(self.cells[: self.width].to_pylist())

    def _is_mostly_numeric(self, column: int) -> bool:
        missing = numerals.MISSING | self.markers
        given = [cell for cell in self._text(column) if cell and cell not in missing][:_SAMPLE_ROWS]
        numbers = sum(map(numerals.is_meant_as_number, given))
        words = sum(cell not in numerals.MISSING_NUMBERS for cell in given) - numbers
        return not given or numbers >= max(words, 1)

    def _take(self, columns: Sequence[int]) -> pa.Array:
        starts = np.arange(len(self)) * self.width
        return buffers.take(self.cells, np.add.outer(starts, np.array(columns, int)).ravel())

    def _parse(self, cells: pa.Array, columns: Sequence[int]) -> Floats:
        """Cast in bulk around the missing cells, and go cell by cell only if that fails."""
        markers = buffers.from_strings(sorted(numerals.MISSING_NUMBERS | self.markers))
        missing = buffers.to_mask(pc.is_in(cells, value_set=markers))
        plain = cells
        if self.spelling.decimal == ",":
            # A point cannot be a decimal mark here, so make it fail the cast.
            plain = pc.replace_substring(pc.replace_substring(cells, ".", "!"), ",", ".")
        values = cast(buffers.null_outside(plain, ~missing))
        if values is None:
            return self._parse_each(cells, columns)
        return np.where(missing, np.nan, values)

    def _parse_each(self, cells: pa.Array, columns: Sequence[int]) -> Floats:
        distinct, codes = _distinct(cells)
        distinct = [self.spelling.unquote(cell).strip() for cell in distinct]
        distinct = ["" if one_spelling(cell) in self.markers else cell for cell in distinct]

        def place(code: int) -> tuple[int, int]:
            return divmod(int(np.argmax(codes == code)), len(columns))

        def describe(code: int) -> str:
            row, position = place(code)
            name = self.heading.names[columns[position]]
            return f"{self.where(row)}: {distinct[code][:60]!r} in column {name!r}"

        self._settle_decimal(distinct, describe)
        decimal = self.spelling.decimal or "."
        values = [numerals.parse_number(cell, decimal, self.spelling.grouping) for cell in distinct]
        if None in values:
            code = values.index(None)
            way_out = self._way_out(distinct[code], place(code)[0])
            raise InputError(f"{describe(code)} is not a number. {way_out}")
        return np.array(values, np.float64)[codes]

    def _way_out(self, cell: str, row: int) -> str:
        if numerals.is_number(cell.replace(",", "").replace(".", "")):
            return "If its digits are grouped in thousands, name the decimal mark: --decimal , or --decimal ."
        dialect = self.heading.dialect
        cells = self.cells[row * self.width : (row + 1) * self.width].to_pylist()
        could_be_header = self.spelling.has_header and not any(map(numerals.is_number, cells))
        return (
            f"If it marks a missing value, pass {dialect.missing_flag} TEXT. Otherwise correct or empty "
            "the cell, leave the column out with --exclude, or read a label as text with --classes."
            + (dialect.preamble_hint if could_be_header else "")
        )

    def _settle_decimal(self, cells: list[str], describe: Callable[[int], str]) -> None:
        if self.spelling.decimal is not None:
            return
        commas = [code for code, cell in enumerate(cells) if "," in cell and numerals.is_number(cell)]
        if not commas:
            return
        points = any("." in cell and numerals.is_number(cell) for cell in cells)
        grouped = all(numerals.could_be_thousands(cells[code]) for code in commas)
        if points or (grouped and not self.spelling.semicolons):
            raise InputError(
                f"{describe(commas[0])} has a comma that may mark decimals or thousands. "
                "Name the file's decimal mark: --decimal , or --decimal ."
            )
        self.spelling.decimal = ","


def cast(cells: pa.Array) -> Floats | None:
    """Return the cells as numbers if every one that is not null is plainly a number."""
    try:
        return buffers.to_numpy(cells.cast(pa.float64()), np.float64)
    except pa.ArrowInvalid:
        return None


def _distinct(cells: pa.Array) -> tuple[list[str], Integers]:
    encoded = cells.dictionary_encode()
    return encoded.dictionary.to_pylist(), buffers.to_numpy(encoded.indices, np.int32)


def _as_slice(columns: Sequence[int]) -> slice | list[int]:
    """Adjacent columns can be viewed, where others have to be copied."""
    span = range(columns[0], columns[-1] + 1)
    return slice(span.start, span.stop) if list(span) == list(columns) else list(columns)
