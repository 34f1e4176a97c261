"""The part of an ingest that workers do: hash one sequence and write it to the transaction's folder."""

import hashlib
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from affstore.errors import InputError
from affstore.timeline import Timeline
from affstore.warehouse import snapshots
from affstore.warehouse.files import Draft, check_name, draft_features, new_scratch_file, scanning
from affstore.warehouse.levels import labelled
from affstore.warehouse.manifest import digest

__all__ = [
    "FeatureRows",
    "NewSequence",
    "Staged",
    "StagedSet",
    "Timeline",
    "stage",
    "with_values",
    "without_columns",
]
_SMALL_BYTES = 4096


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
class _Held:
    array: np.ndarray

    def load(self) -> np.ndarray:
        return self.array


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
    traces: Mapping[str, _Parked | _Held]
    clocks: Mapping[str, _Parked | _Held]
    # As in `Timeline`.
    spans: bool = False
    origin: float | None = None
    step: float | None = None
    gaps: int = 0

    def load(self) -> tuple[Timeline, dict[str, np.ndarray]]:
        return self.load_timeline(), {name: trace.load() for name, trace in self.traces.items()}

    def load_timeline(self) -> Timeline:
        clocks = {name: clock.load() for name, clock in self.clocks.items()}
        return Timeline(self.units, clocks.get("frame"), clocks.get("time"), self.spans, self.origin)


def stage(scratch: Path, sequence: NewSequence) -> Staged:
    check_name("sequence", sequence.name)
    timeline = sequence.timeline
    if timeline.units == 0:
        raise InputError(f"Sequence {sequence.name!r} has no units.")
    features, drafts = {}, {}
    for name, rows in sequence.features.items():
        check_name("feature set", name)
        features[name], drafts[name] = _stage_set(scratch, sequence.name, timeline, name, rows)
    values = _checked_values(sequence.name, timeline.units, sequence.values)
    given = {"frame": timeline.frame, "time": timeline.time}
    clocks = {name: clock for name, clock in given.items() if clock is not None}
    traces, parked_clocks = _park(scratch, values, clocks)
    return Staged(
        sequence.name,
        sequence.subject,
        sequence.split,
        timeline.units,
        digest([timeline.units, {name: _hash(_canonical(clock)) for name, clock in clocks.items()}]),
        features,
        drafts,
        _value_hashes(values),
        traces,
        parked_clocks,
        spans=bool(timeline.spans),
        origin=None if timeline.origin is None else float(timeline.origin),
        step=timeline.step,
        gaps=timeline.gaps,
    )


def with_values(scratch: Path, staged: Staged, values: Mapping[str, np.ndarray]) -> Staged:
    """The staged sequence with these dimensions' values added or replaced."""
    values = _checked_values(staged.name, staged.units, values)
    (traces,) = _park(scratch, values)
    return replace(staged, values=staged.values | _value_hashes(values), traces={**staged.traces, **traces})


def without_columns(scratch: Path, staged: Staged, feature_set: str, names: Collection[str]) -> Staged:
    """The staged sequence as if the set had never had these columns. The old draft is deleted."""
    columns, unwanted = staged.features[feature_set].names, set(names)
    kept = [place for place, name in enumerate(columns) if name not in unwanted]
    if len(kept) == len(columns):
        return staged
    features, drafts, old = dict(staged.features), dict(staged.drafts), staged.drafts[feature_set].path

    def batches() -> Iterator[np.ndarray]:
        size = max(1, snapshots.BATCH_CELLS // len(columns))
        for start in range(0, staged.units, size):
            with scanning([old]) as scan:
                batch = scan.select("vector").slice(start, size).collect().to_series().to_numpy()
            yield batch[:, kept]

    if kept:
        rows = FeatureRows([columns[place] for place in kept], batches())
        features[feature_set], drafts[feature_set] = _stage_set(
            scratch, staged.name, staged.load_timeline(), feature_set, rows
        )
    else:
        del features[feature_set], drafts[feature_set]
    old.unlink()
    return replace(staged, features=features, drafts=drafts)


def _stage_set(
    scratch: Path, sequence: str, timeline: Timeline, name: str, rows: FeatureRows
) -> tuple[StagedSet, Draft]:
    facts = StagedSet(list(rows.names), np.zeros(len(rows.names), np.int64))
    return facts, draft_features(scratch, name, timeline, _clean(sequence, timeline.units, rows, facts))


def _clean(sequence: str, units: int, rows: FeatureRows, facts: StagedSet) -> Iterator[np.ndarray]:
    """Yield the batches with one spelling of zero and of missing, and fill in `facts` on the way."""
    content, count = hashlib.sha256(), 0
    for batch in rows.batches:
        count += len(batch)
        if len(batch) == 0 or count > units:
            continue
        batch = np.add(batch, np.float32(0), dtype="<f4", order="C")
        if not (finite := np.isfinite(batch)).all():
            batch[~finite] = np.nan
            present = finite.any(axis=1)
            facts.empty_units += int((~present).sum())
            facts.missing += (~finite[present]).sum(axis=0)
        content.update(batch.data)
        yield batch
    _check_count(sequence, units, count, "feature rows")
    facts.content = content.hexdigest()[:32]


def _checked_values(sequence: str, units: int, values: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    for name, trace in values.items():
        _check_count(sequence, units, len(trace), f"{name!r} labels")
    return {name: _canonical(trace) for name, trace in values.items()}


def _value_hashes(values: Mapping[str, np.ndarray]) -> dict[str, str | None]:
    return {name: _hash(trace) if labelled(trace).any() else None for name, trace in values.items()}


def _park(scratch: Path, *groups: Mapping[str, np.ndarray]) -> list[Mapping[str, _Parked | _Held]]:
    """Write groups of arrays to one file, unless they are smaller than the file would be."""
    if sum(array.nbytes for group in groups for array in group.values()) <= _SMALL_BYTES:
        return [{name: _Held(array.copy()) for name, array in group.items()} for group in groups]
    with (path := new_scratch_file(scratch)).open("wb") as handle:

        def park(array: np.ndarray) -> _Parked:
            parked = _Parked(path, array.dtype, len(array), handle.tell())
            handle.write(array.tobytes())
            return parked

        return [{name: park(array) for name, array in group.items()} for group in groups]


def _check_count(sequence: str, units: int, count: int, what: str) -> None:
    if count != units:
        raise InputError(f"Sequence {sequence!r} has {units} units but {count} {what}.")


def _canonical(values: np.ndarray) -> np.ndarray:
    if values.dtype.kind in "OUT":
        return np.array(["" if value is None else value for value in values.tolist()], dtype=str)
    numbers = values.astype("<f8") + 0.0
    return np.where(np.isfinite(numbers), numbers, np.nan)


def _hash(values: np.ndarray) -> str:
    return hashlib.sha256(values.dtype.str.encode() + values.tobytes()).hexdigest()[:32]
