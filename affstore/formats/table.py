"""The shape that every format is read into: column names, and rows in blocks of bounded size."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Generator, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from affstore.errors import InputError
from affstore.formats.dialect import Dialect
from affstore.formats.tools import Tool
from affstore.names import one_spelling

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]
Texts = NDArray[np.object_]

MAX_COLUMNS = 100_000
BLOCK_CELLS = 1 << 19


@dataclass
class Heading:
    """Where a table comes from and what its columns are called."""

    origin: str
    names: list[str]
    # False when the file names no columns, so that they are called column_1, column_2, ...
    named: bool = True
    row_word: str = "line"
    title_lines: int = 0
    # The names in a header that the user chose to ignore.
    ignored: list[str] = field(default_factory=list)
    # Columns that the format itself declares to be text or classes, whatever they look like.
    declared_text: frozenset[int] = frozenset()
    # The classes that the format declares for a column, in their order.
    classes: dict[int, list[str]] = field(default_factory=dict)
    # What stands between the cells of delimited text.
    separator: str | None = None
    # The tool that wrote the table, if its whole signature is there.
    tool: Tool | None = None
    # Where the file states them: rows a second, and the Unix time in seconds of time 0.
    rate: float | None = None
    start_time: float | None = None
    dialect: Dialect = field(default_factory=Dialect)

    def __post_init__(self) -> None:
        check_width(self.origin, len(self.names))
        self.names = list(map(one_spelling, self.names))
        repeated = [name for name, count in Counter(self.names).items() if name and count > 1]
        if repeated:
            raise InputError(
                f"{self.origin} has more than one column named {repeated[0]!r}. "
                f"Give each column its own name, or read by position with {self.dialect.flag('header')} "
                f"ignore.{self.dialect.preamble_hint}"
            )

    @property
    def markers(self) -> frozenset[str]:
        """The text that means missing here, by the user's word or the tool's."""
        return frozenset((*self.dialect.missing, *(self.tool.markers if self.tool else ())))

    def where(self, line: int) -> str:
        return f"{self.origin}, {self.row_word} {line}"


class Block(ABC):
    """Consecutive rows of a table. `lines` holds each row's line in the file, from 1."""

    def __init__(self, heading: Heading, lines: Integers) -> None:
        self.heading = heading
        self.lines = lines

    def __len__(self) -> int:
        return len(self.lines)

    def where(self, row: int) -> str:
        return self.heading.where(int(self.lines[row]))

    @abstractmethod
    def are_numeric(self, columns: Sequence[int]) -> list[bool]:
        """Say which columns are meant to hold numbers, a few bad cells notwithstanding."""

    @abstractmethod
    def numbers(self, columns: Sequence[int]) -> Floats:
        """Return shape (rows, columns), with NaN for a missing cell. Other text is an error."""

    def seconds(self, column: int) -> Floats | None:
        """Return a column that the format itself types as a time, or None for any other."""
        return None

    @abstractmethod
    def text(self, column: int) -> Texts:
        """Return each cell as a string, or None where it is empty."""


@dataclass
class Table:
    """An open file. Its blocks can be read once, and none of them is empty."""

    heading: Heading
    blocks: Generator[Block, None, None]
    # Filled while reading: lines passed over that might have been rows of missing values.
    empty_lines: list[int] = field(default_factory=list)


def positional_names(width: int) -> list[str]:
    return [f"column_{position}" for position in range(1, width + 1)]


def rows_per_block(width: int) -> int:
    return max(1, BLOCK_CELLS // max(1, width))


def check_width(origin: str, width: int) -> None:
    if width > MAX_COLUMNS:
        raise InputError(
            f"{origin} has {width:,} columns, and the limit is {MAX_COLUMNS:,}. "
            "Each row should be one unit; for a matrix on its side, pass --transpose."
        )


def no_rows(origin: str) -> InputError:
    return InputError(f"{origin} has no data rows.")
