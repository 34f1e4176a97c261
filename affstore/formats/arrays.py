"""Matrices: NumPy arrays and .npy files. A row is a unit, and further axes are flattened."""

import math
from collections.abc import Callable, Generator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from affstore.errors import InputError
from affstore.formats.columnar import read_frame
from affstore.formats.dialect import Dialect
from affstore.formats.numerals import spell
from affstore.formats.table import (
    Block,
    Floats,
    Heading,
    Integers,
    Table,
    Texts,
    check_width,
    positional_names,
    rows_per_block,
)


class Matrix(NamedTuple):
    """An array that is read a few rows at a time."""

    shape: tuple[int, ...]
    rows: Callable[[slice], NDArray[Any]]
    text: bool = False

    @property
    def width(self) -> int:
        return math.prod(self.shape[1:])


def text_column(length: int, load: Callable[[], list[str]]) -> Matrix:
    return Matrix((length,), lambda rows: np.array(load(), object)[rows], text=True)


class MatrixBlock(Block):
    def __init__(self, heading: Heading, lines: Integers, values: NDArray[Any]) -> None:
        super().__init__(heading, lines)
        self.values = values

    def are_numeric(self, columns: Sequence[int]) -> list[bool]:
        return [True] * len(columns)

    def numbers(self, columns: Sequence[int]) -> Floats:
        return self.values.take(list(columns), axis=1).astype(np.float64, copy=False)

    def text(self, column: int) -> Texts:
        values = self.numbers([column])[:, 0].tolist()
        return np.array([None if math.isnan(x) else spell(x) for x in values], object)


def read_npy(path: Path, dialect: Dialect) -> Table:
    def load() -> NDArray[Any]:
        # Mapped afresh for each block, so that pages already read do not stay in memory.
        return np.load(path, mmap_mode="r", allow_pickle=False)

    try:
        load()
    except (ValueError, EOFError, SyntaxError, OSError) as error:  # OSError: Windows, mapping past the end
        raise InputError(
            f"{path} is cut short, or holds Python objects, which are never unpickled ({error}). "
            "Save it again as an array of numbers."
        ) from error
    return read_array(load, str(path), dialect)


def read_array(load: Callable[[], NDArray[Any]], origin: str, dialect: Dialect) -> Table:
    def oriented() -> NDArray[Any]:
        array = np.atleast_1d(load())
        return array.T if dialect.transpose else array

    array = oriented()
    if array.dtype.names and array.ndim == 1:
        return read_frame({name: array[name] for name in array.dtype.names}, dialect, origin)
    if array.dtype.kind in "UO" and array.ndim <= 2:
        columns = array.reshape(len(array), math.prod(array.shape[1:])).T
        table = read_frame(dict(zip(positional_names(len(columns)), columns, strict=True)), dialect, origin)
        table.heading.named = False
        return table
    if array.dtype.kind not in "biuf":
        raise InputError(f"{origin} holds {array.dtype}, where real numbers or text are needed.")
    return matrix_table(origin, {"": Matrix(array.shape, lambda rows: oriented()[rows])}, dialect)


def matrix_table(origin: str, matrices: dict[str, Matrix], dialect: Dialect) -> Table:
    """Put matrices side by side. The columns of a lone one are known by position."""
    check_width(origin, sum(matrix.width for matrix in matrices.values()))
    lengths = {name: matrix.shape[0] for name, matrix in matrices.items()}
    if len(set(lengths.values())) > 1:
        found = ", ".join(f"{name} has {length:,}" for name, length in lengths.items())
        raise InputError(f"{origin}: the variables differ in their number of rows: {found}.")
    names = [
        name if matrix.width == 1 else f"{name}_{index + 1}"
        for name, matrix in matrices.items()
        for index in range(matrix.width)
    ]
    named = len(matrices) > 1
    names = names if named else positional_names(len(names))
    heading = Heading(origin, names, named, "row", dialect=dialect)
    if not any(matrix.text for matrix in matrices.values()):
        return Table(heading, _blocks(heading, list(matrices.values())))
    wholes = [matrix.rows(slice(None)).reshape(matrix.shape[0], -1) for matrix in matrices.values()]
    columns = [column for whole in wholes for column in whole.T]
    table = read_frame(dict(zip(names, columns, strict=True)), dialect, origin)
    table.heading.named = named
    return table


def _blocks(heading: Heading, matrices: list[Matrix]) -> Generator[Block, None, None]:
    length, step = matrices[0].shape[0], rows_per_block(len(heading.names))
    for start in range(0, length if heading.names else 0, step):
        stop = min(length, start + step)
        parts = [matrix.rows(slice(start, stop)) for matrix in matrices]
        filled = [np.ma.filled(part.astype(np.float64), np.nan) for part in parts]
        values = np.hstack([part.reshape(stop - start, -1) for part in filled])
        yield MatrixBlock(heading, np.arange(start + 1, stop + 1), values)
