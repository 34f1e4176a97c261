"""What a report is made of. Every string in these is plain text, which each format escapes for itself."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

import polars as pl

if TYPE_CHECKING:
    from matplotlib.figure import Figure as Canvas


@dataclass
class Heading:
    text: str
    depth: int = 3
    kind: ClassVar[str] = "heading"


@dataclass
class Note:
    text: str
    kind: ClassVar[str] = "note"


@dataclass
class Table:
    name: str  # for its file
    caption: str
    records: Sequence[dict[str, Any]]
    folded: bool = False  # closed until the reader opens it
    kind: ClassVar[str] = "table"

    @property
    def rows(self) -> pl.DataFrame:
        return pl.DataFrame(self.records, infer_schema_length=None)


@dataclass
class Figure:
    name: str  # for its file
    caption: str
    draw: Callable[["Canvas"], None]
    kind: ClassVar[str] = "figure"


Part = Heading | Note | Table | Figure


def filled(records: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
    """A table's records, without the columns that are empty throughout."""
    names = [name for name in records[0] if any(one[name] is not None for one in records)] if records else []
    return [{name: one[name] for name in names} for one in records]


def printable(text: str) -> str:
    """Spell out control characters, which SVG forbids and LaTeX obeys."""
    return "".join(ascii(one)[1:-1] if one < " " or one in _UNSAFE else one for one in text)


_UNSAFE = frozenset(map(chr, [*range(0x7F, 0xA0), 0xFFFE, 0xFFFF]))
