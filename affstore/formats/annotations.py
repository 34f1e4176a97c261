"""The table that a file of annotated tiers becomes."""

from collections.abc import Generator
from typing import NamedTuple

import numpy as np

from affstore.formats.cells import Spelling, TextBlock
from affstore.formats.dialect import Dialect
from affstore.formats.lines import join_cells
from affstore.formats.table import Block, Heading, Table
from affstore.formats.tools import Tool
from affstore.names import one_spelling


class Annotation(NamedTuple):
    line: int
    tier: str
    start_seconds: float
    end_seconds: float
    value: str


def annotation_table(
    origin: str, tool: Tool, tiers: list[str], annotations: list[Annotation], dialect: Dialect
) -> Table:
    """`tiers` become the first column's classes, so that a tier with no annotations is known too."""
    heading = Heading(
        origin,
        ["tier", "start", "end", "value"],
        declared_text=frozenset([0]),
        classes={0: list(dict.fromkeys(one_spelling(tier.strip()) for tier in tiers))},
        tool=tool,
        dialect=dialect,
    )
    return Table(heading, _blocks(heading, annotations))


def _blocks(heading: Heading, annotations: list[Annotation]) -> Generator[Block, None, None]:
    if annotations:
        rows = [(tier, repr(start), repr(end), value) for _, tier, start, end, value in annotations]
        lines = np.array([annotation.line for annotation in annotations])
        yield TextBlock(heading, lines, join_cells(rows)[0], Spelling(str.strip, decimal="."))
