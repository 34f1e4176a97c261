"""A stream: the rows that one file gives one sequence, with whatever clock they have."""

import tempfile
import weakref
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from affstore.errors import InputError
from affstore.formats.table import Floats, Heading, Integers
from affstore.ingest.findings import Findings
from affstore.ingest.labels import LabelReader, Values
from affstore.ingest.options import Options
from affstore.ingest.spec import FileSpec, IngestSpec, LabelSpec, Summary, seconds_in

MEMORY_BYTES = 32 << 20
# Times closer than this are the same time, written with different rounding.
INSTANT = 1e-6

Rows = slice | Integers | NDArray[np.bool_]
# Whole columns of a file, by their role or their position.
Cells = dict[str | int, NDArray[Any]]


@dataclass(frozen=True)
class Context:
    """What reading a file needs to know of the call, and of the dataset or model that it is read for."""

    options: Options
    spec: IngestSpec
    # The columns that each feature set takes from its files, in order, once they are decided.
    sets: Mapping[str, Sequence[str]] = field(default_factory=dict)
    # The known dimensions, which never name a feature, and those of them that hold text.
    dimensions: frozenset[str] = frozenset()
    text_dimensions: frozenset[str] = frozenset()
    # The sets in whose files further columns do no harm.
    open_sets: frozenset[str] = frozenset()
    predicting: bool = False
    # Whether this is the first file of its set, which decides the columns for the others.
    deciding: bool = False
    scratch: Path | None = None
    # The names of each set's features, which functionals make of its columns.
    features: Mapping[str, Sequence[str]] = field(default_factory=dict)
    # By dimension, the name in the paths or the column of the sequence table that may give it.
    sequence_labels: Mapping[str, str] = field(default_factory=dict)

    def summary(self, key: str) -> Summary:
        options, seconds = self.options, seconds_in(self.spec.units)
        given = options.extractors.get(key, options.extractors.get("*"))
        summary = self.spec.summary(key).with_extractor(given, options.fps, self.spec.units)
        return summary.with_options(options.functionals, options.window, seconds)

    def label_spec(self, dimension: str) -> LabelSpec:
        return self.spec.dimensions.get(dimension, LabelSpec()).with_options(dimension, self.options.values)

    def label_reader(
        self, dimension: str, kind: FileSpec, heading: Heading | None, findings: Findings, place: str = ""
    ) -> LabelReader:
        markers = (*kind.label_missing, *(heading.tool.markers if heading and heading.tool else ()))
        numeric = False if dimension in self.text_dimensions and not kind.class_names else None
        return LabelReader(dimension, self.label_spec(dimension), markers, findings, place, numeric)


class Spool:
    """Holds feature rows between parsing and alignment: in memory while they are few, else on disk."""

    def __init__(self, names: list[str], scratch: Path | None) -> None:
        self.names = names
        self._scratch = scratch
        self._rows = 0
        self._parts: list[NDArray[np.float32]] = []
        self._file: IO[bytes] | None = None

    def append(self, rows: NDArray[np.float32]) -> None:
        self._rows += len(rows)
        self._parts.append(np.ascontiguousarray(rows))
        if self._rows * len(self.names) * 4 <= MEMORY_BYTES:
            return
        if self._file is None:
            self._file = tempfile.TemporaryFile(dir=self._scratch)  # noqa: SIM115 - closed with the spool
            weakref.finalize(self, self._file.close)
        while self._parts:
            self._file.write(self._parts.pop(0).data)

    def read(self, rows: Integers) -> NDArray[np.float32]:
        if self._file is None:
            if len(self._parts) > 1:
                self._parts = [np.concatenate(self._parts)]
            if len(rows) and (np.diff(rows) == 1).all():
                return self._parts[0][rows[0] : rows[-1] + 1]  # the usual case needs no copy
            return self._parts[0][rows]
        self._file.flush()
        # Mapped afresh each time, so that pages already read do not stay in memory.
        return np.asarray(np.memmap(self._file, np.float32, "r", shape=(self._rows, len(self.names)))[rows])


@dataclass(frozen=True)
class Clock:
    frame: NDArray[Any] | None = None
    # In seconds. Rows with an end are intervals, such as words or events.
    time: Floats | None = None
    end: Floats | None = None
    # Events may be timed in "frames", "samples" or "samples0" instead, and may then name their last one.
    counted_in: str | None = None
    names_last: bool = False
    # The rows have ends that were not kept, as stored words have.
    spans_unknown: bool = False
    # Why the file's "frame" or "time" column was ignored.
    faults: Mapping[str, str] = field(default_factory=dict)

    def __getitem__(self, rows: Rows) -> "Clock":
        parts = {name: getattr(self, name) for name in ("frame", "time", "end")}
        return replace(self, **{name: part[rows] for name, part in parts.items() if part is not None})

    def shifted(self, seconds: float) -> "Clock":
        time, end = (None if ticks is None else ticks + seconds for ticks in (self.time, self.end))
        return replace(self, time=time, end=end)

    def with_rate(self, rate: float | None, rows: int) -> "Clock":
        """Give times to rows that have none."""
        if rate is None or self.time is not None:
            return self
        steps = np.arange(rows) if self.frame is None else self.frame - min(1, self.frame[0])
        faults = {kind: fault for kind, fault in self.faults.items() if kind != "time"}
        return replace(self, time=steps / rate, faults=faults)


@dataclass
class Stream:
    heading: Heading
    spec: FileSpec
    lines: Integers
    clock: Clock = field(default_factory=Clock)
    features: dict[str, Spool] = field(default_factory=dict)
    # Where the stream's rows lie in its spools.
    places: Integers = field(default_factory=lambda: np.empty(0, np.int64))
    # By dimension, then by rater.
    values: dict[str, list[Values]] = field(default_factory=dict)
    # By dimension, the intervals that say nothing of it, as opposed to leaving it unlabelled.
    silent: dict[str, NDArray[np.bool_]] = field(default_factory=dict)
    # What columns say of the sequence. The suffix tells apart the trials or restarts within it.
    sequence: str | None = None
    suffix: str = ""
    # What the trial and session columns hold, where they hold one thing.
    trials: dict[str, str | None] = field(default_factory=dict)
    subject: str | None = None
    split: str | None = None
    rater: str | None = None
    # Who acts, in events.
    actor: str | None = None
    # The order into which the file's rows were sorted.
    sorting: Integers | None = None

    def __len__(self) -> int:
        return len(self.lines)

    @property
    def role(self) -> str:
        return self.spec.role

    def where(self, row: int | np.integer) -> str:
        return self.heading.where(int(self.lines[row]))

    def take(self, rows: Rows) -> "Stream":
        return replace(
            self,
            lines=self.lines[rows],
            clock=self.clock[rows],
            places=self.places[rows] if self.features else self.places,
            values={name: [trace[rows] for trace in raters] for name, raters in self.values.items()},
            silent={name: mask[rows] for name, mask in self.silent.items()},
        )

    def sorted_by(self, ticks: NDArray[np.number]) -> "Stream":
        order = np.argsort(ticks, kind="stable")
        return replace(self.take(order), sorting=order)

    def needs_times(self) -> InputError:
        side = "label-" if self.role == "labels" else ""
        return InputError(
            f"{self.clock.faults.get('time', self.heading.origin + ' has no times')}, and times are "
            f"needed to line it up. Pass --{side or 'feature-'}rate ROWS_A_SECOND, or --{side}time-column."
        )
