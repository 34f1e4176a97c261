"""The part of an ingest that workers do: hash one sequence and write it to the transaction's folder."""

import hashlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from affstore.errors import InputError
from affstore.warehouse.files import Draft, Timeline, check_name, draft_features, new_scratch_file
from affstore.warehouse.levels import labelled
from affstore.warehouse.manifest import digest

__all__ = ["FeatureRows", "NewSequence", "Staged", "StagedSet", "Timeline", "stage"]


@dataclass(frozen=True)
class FeatureRows:
    """One feature set of a sequence. A row of NaN is a unit with no features."""

    names: Sequence[str]
    batches: Iterable[np.ndarray]  # each (units, len(names)); read once


@dataclass(frozen=True)
class NewSequence:
    name: str
    subject: str | None
    split: str | None
    timeline: Timeline
    features: Mapping[str, FeatureRows] = field(default_factory=dict)
    # Per dimension, one value a unit: floats with NaN, or text with None, where unlabelled.
    values: Mapping[str, np.ndarray] = field(default_factory=dict)


@dataclass
class StagedSet:
    names: list[str]
    missing: np.ndarray  # missing cells per column, in units that have features
    empty_units: int = 0
    content: str = ""


@dataclass(frozen=True)
class _Parked:
    path: Path
    dtype: np.dtype
    count: int
    offset: int

    def load(self) -> np.ndarray:
        return np.fromfile(self.path, self.dtype, self.count, offset=self.offset)


@dataclass(frozen=True)
class Staged:
    name: str
    subject: str | None
    split: str | None
    units: int
    timeline: str
    features: dict[str, StagedSet]
    drafts: dict[str, Draft]
    values: dict[str, str | None]  # content hashes; None for a dimension with no label in this sequence
    # Labels wait on disk until every sequence is in and the level rules can be fixed.
    traces: dict[str, _Parked]
    clocks: dict[str, _Parked]

    def load(self) -> tuple[Timeline, dict[str, np.ndarray]]:
        timeline = Timeline(self.units, **{name: clock.load() for name, clock in self.clocks.items()})
        return timeline, {name: trace.load() for name, trace in self.traces.items()}


def stage(scratch: Path, sequence: NewSequence) -> Staged:
    check_name("sequence", sequence.name)
    timeline = sequence.timeline
    if timeline.units == 0:
        raise InputError(f"Sequence {sequence.name!r} has no units.")
    features, drafts = {}, {}
    for name, rows in sequence.features.items():
        check_name("feature set", name)
        features[name] = StagedSet(list(rows.names), np.zeros(len(rows.names), np.int64))
        drafts[name] = draft_features(scratch, name, timeline, _clean(sequence, rows, features[name]))
    values = {name: _canonical(trace) for name, trace in sequence.values.items()}
    for name, trace in values.items():
        _check_count(sequence, len(trace), f"{name!r} labels")
    given = {"frame": timeline.frame, "time": timeline.time}
    clocks = {name: clock for name, clock in given.items() if clock is not None}
    with (path := new_scratch_file(scratch)).open("wb") as handle:

        def park(array: np.ndarray) -> _Parked:
            parked = _Parked(path, array.dtype, len(array), handle.tell())
            handle.write(array.tobytes())
            return parked

        traces, parked_clocks = ({name: park(one) for name, one in own.items()} for own in (values, clocks))
    return Staged(
        sequence.name,
        sequence.subject,
        sequence.split,
        timeline.units,
        digest([timeline.units, {name: _hash(_canonical(clock)) for name, clock in clocks.items()}]),
        features,
        drafts,
        {name: _hash(trace) if labelled(trace).any() else None for name, trace in values.items()},
        traces,
        parked_clocks,
    )


def _clean(sequence: NewSequence, rows: FeatureRows, facts: StagedSet) -> Iterator[np.ndarray]:
    """Yield the batches with one spelling of zero and of missing, and fill in `facts` on the way."""
    content, count = hashlib.sha256(), 0
    for batch in rows.batches:
        count += len(batch)
        if len(batch) == 0 or count > sequence.timeline.units:
            continue
        batch = np.add(batch, np.float32(0), dtype="<f4", order="C")
        if not (finite := np.isfinite(batch)).all():
            batch[~finite] = np.nan
            present = finite.any(axis=1)
            facts.empty_units += int((~present).sum())
            facts.missing += (~finite[present]).sum(axis=0)
        content.update(batch.data)
        yield batch
    _check_count(sequence, count, "feature rows")
    facts.content = content.hexdigest()[:32]


def _check_count(sequence: NewSequence, count: int, what: str) -> None:
    if count != sequence.timeline.units:
        raise InputError(
            f"Sequence {sequence.name!r} has {sequence.timeline.units} units but {count} {what}."
        )


def _canonical(values: np.ndarray) -> np.ndarray:
    if values.dtype.kind in "OUT":
        return np.array(["" if value is None else value for value in values.tolist()], dtype=str)
    numbers = values.astype("<f8") + 0.0
    return np.where(np.isfinite(numbers), numbers, np.nan)


def _hash(values: np.ndarray) -> str:
    return hashlib.sha256(values.dtype.str.encode() + values.tobytes()).hexdigest()[:32]
