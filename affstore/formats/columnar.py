"""Typed columns: Parquet files, and Polars and pandas frames."""

from collections.abc import Generator, Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from affstore.errors import InputError
from affstore.formats.cells import Spelling, TextBlock
from affstore.formats.dialect import Dialect
from affstore.formats.numerals import spell
from affstore.formats.table import Block, Floats, Heading, Integers, Table, Texts, rows_per_block

_TICKS_PER_SECOND = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}


class ColumnBlock(Block):
    def __init__(self, heading: Heading, lines: Integers, columns: list[pa.Array]) -> None:
        super().__init__(heading, lines)
        self.columns = columns

    def are_numeric(self, columns: Sequence[int]) -> list[bool]:
        return [self._is_numeric(column) for column in columns]

    def numbers(self, columns: Sequence[int]) -> Floats:
        values = np.empty((len(columns), len(self)))
        for position, column in enumerate(columns):
            values[position] = self._numbers(column)
        return values.T

    def seconds(self, column: int) -> Floats | None:
        array = self.columns[column]
        if not (pa.types.is_temporal(array.type) and hasattr(array.type, "unit")) or pa.types.is_date(
            array.type
        ):
            return None
        ticks = array.view(pa.int64() if array.type.bit_width == 64 else pa.int32())
        return _floats(ticks) / _TICKS_PER_SECOND[array.type.unit]

    def text(self, column: int) -> Texts:
        array = self.columns[column]
        if pa.types.is_floating(array.type):
            # pandas turns whole-number ids into floats as soon as one is missing.
            cells = [None if np.isnan(x) else spell(x) for x in self._numbers(column).tolist()]
            return np.array(cells, object)
        return self._as_text(column).text(0)

    def _is_numeric(self, column: int) -> bool:
        kind = self.columns[column].type
        if pa.types.is_nested(kind) or pa.types.is_temporal(kind) or _is_bytes(kind):
            return False
        return _is_number(kind) or self._as_text(column).are_numeric([0])[0]

    def _numbers(self, column: int) -> Floats:
        array = self.columns[column]
        if _is_number(array.type):
            return _floats(array)
        return self._as_text(column).numbers([0])[:, 0]

    def _as_text(self, column: int) -> TextBlock:
        name, array = self.heading.names[column], self.columns[column]
        try:
            cells = pc.fill_null(array.cast(pa.string()), "")
        except pa.ArrowException as error:
            raise InputError(
                f"{self.heading.origin}: column {name!r} holds {array.type}, "
                "which is neither numbers nor text. Leave it out with --exclude."
            ) from error
        heading = Heading(
            self.heading.origin, [name], row_word="row", tool=self.heading.tool, dialect=self.heading.dialect
        )
        return TextBlock(heading, self.lines, cells, Spelling(str.strip))


def read_parquet(path: Path, dialect: Dialect) -> Table:
    import pyarrow.parquet as pq

    def batches() -> Generator[pa.RecordBatch, None, None]:
        try:
            with pq.ParquetFile(path, buffer_size=1 << 16, pre_buffer=False) as file:
                yield from file.iter_batches(max(256, rows_per_block(len(heading.names))))
        except (pa.ArrowException, OSError) as error:
            raise _damaged(path, error) from error

    try:
        schema = pq.read_schema(path)
    except (pa.ArrowException, OSError) as error:
        raise _damaged(path, error) from error
    heading = Heading(str(path), _names(schema), row_word="row", dialect=dialect)
    return Table(heading, _blocks(heading, batches()))


def read_frame(frame: Any, dialect: Dialect, origin: str = "The data frame") -> Table:
    """Read a Polars or pandas frame, or a dict of columns. A pandas index counts if it is named."""
    try:
        if hasattr(frame, "reset_index"):
            frame = frame.reset_index(drop=not any(frame.index.names)).rename(columns=str)
            table = pa.Table.from_pandas(frame, preserve_index=False)
        else:
            table = frame.to_arrow() if hasattr(frame, "to_arrow") else pa.table(frame)
    except (pa.ArrowException, ValueError) as error:
        raise InputError(f"{origin} cannot be read as typed columns: {error}") from error
    heading = Heading(origin, _names(table.schema), row_word="row", dialect=dialect)
    batches = table.to_batches(max(256, rows_per_block(len(heading.names))))
    return Table(heading, _blocks(heading, batches))


def _names(schema: pa.Schema) -> list[str]:
    """A column of fixed-size vectors stands for one column per element."""
    names = []
    for field in schema:
        if pa.types.is_fixed_size_list(field.type):
            names += [f"{field.name}_{index + 1}" for index in range(field.type.list_size)]
        else:
            names.append(field.name.strip())
    return names


def _blocks(heading: Heading, batches: Iterable[pa.RecordBatch]) -> Generator[Block, None, None]:
    start = 1
    for batch in batches:
        columns = [part for array in batch.columns for part in _spread(array)]
        if len(batch):
            yield ColumnBlock(heading, np.arange(start, start + len(batch)), columns)
        start += len(batch)


def _spread(array: pa.Array) -> list[pa.Array]:
    if pa.types.is_fixed_size_list(array.type):
        return [pc.list_element(array, index) for index in range(array.type.list_size)]
    if pa.types.is_dictionary(array.type):
        values = array.dictionary
        values = values.cast(pa.string()) if pa.types.is_string_view(values.type) else values
        return [values.take(array.indices)]
    return [array]


def _is_number(kind: pa.DataType) -> bool:
    types = pa.types
    checks = (types.is_floating, types.is_integer, types.is_boolean, types.is_decimal, types.is_null)
    return any(check(kind) for check in checks)


def _is_bytes(kind: pa.DataType) -> bool:
    return bool(pa.types.is_binary(kind) or pa.types.is_large_binary(kind))


def _floats(array: pa.Array) -> Floats:
    return np.asarray(array.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False))


def _damaged(path: Path, error: Exception) -> InputError:
    return InputError(f"{path} is not a readable Parquet file: {error}")
