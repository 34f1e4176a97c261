"""A stream: the rows that one file gives one sequence, with whatever clock they have."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from affstore.formats.table import Floats, Heading, Integers
from affstore.ingest.description import Role
from affstore.ingest.options import ReadingOptions
from affstore.ingest.spool import Spool

# Numbers with NaN, or text with None, where unlabelled.
Values = NDArray[Any]


@dataclass(frozen=True)
class Context:
    """What every worker needs to know, besides its files."""

    options: ReadingOptions
    # Each known feature set's columns, in order.
    wanted: Mapping[str, Sequence[str]] = field(default_factory=dict)
    # For a model, extra columns do no harm.
    predicting: bool = False
    # Level rules by dimension, where "*" stands for any. Its keys never name a feature.
    rules: Mapping[str, str | None] = field(default_factory=dict)
    scratch: Path | None = None

    def rule(self, dimension: str) -> str | None:
        return self.rules.get(dimension) or self.rules.get("*")


@dataclass(frozen=True)
class Clock:
    frame: Integers | None = None
    # In seconds. Rows with an end are intervals, such as words.
    time: Floats | None = None
    end: Floats | None = None
    # Why the file's "frame" or "time" column was set aside.
    faults: Mapping[str, str] = field(default_factory=dict)
    # Row n is the n-th frame, whether the other files count from 0 or from 1.
    row_per_frame: bool = False

    def __getitem__(self, rows: slice | Integers) -> "Clock":
        parts = {name: getattr(self, name) for name in ("frame", "time", "end")}
        return replace(self, **{name: part[rows] for name, part in parts.items() if part is not None})


@dataclass
class Stream:
    heading: Heading
    role: Role
    lines: Integers
    clock: Clock = field(default_factory=Clock)
    features: dict[str, Spool] = field(default_factory=dict)
    # Where the stream's rows lie in its spools.
    places: Integers = field(default_factory=lambda: np.empty(0, np.int64))
    # By dimension, then by rater.
    values: dict[str, list[Values]] = field(default_factory=dict)
    subject: str | None = None
    split: str | None = None
    rater: str | None = None

    def __len__(self) -> int:
        return len(self.lines)

    def where(self, row: int | np.integer) -> str:
        return self.heading.where(int(self.lines[row]))

    def take(self, rows: slice | Integers) -> "Stream":
        return replace(
            self,
            lines=self.lines[rows],
            clock=self.clock[rows],
            places=self.places[rows] if self.features else self.places,
            values={name: [trace[rows] for trace in raters] for name, raters in self.values.items()},
        )
