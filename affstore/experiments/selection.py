"""Choosing a dataset's sequences, columns and labels, and handing them to the models as arrays."""

import logging
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl

from affstore.errors import InputError, NotFoundError, OptionError, listing, unknown
from affstore.timeline import Timeline, step_range, usual_step
from affstore.warehouse.manifest import Dataset
from affstore.warehouse.snapshots import Snapshot

log = logging.getLogger("affstore")
Columns = dict[str, list[str]]  # by feature set


class Truth(NamedTuple):
    levels: np.ndarray  # -1 where unlabelled
    values: np.ndarray  # NaN there, and for text


class Arrays(NamedTuple):
    """Stacked sequences, in name order."""

    features: np.ndarray  # (units, features) float32; NaN where missing
    levels: np.ndarray | None  # per unit; -1 where unlabelled. None for a dataset with no labels
    lengths: np.ndarray  # per sequence
    subjects: list[str | None]  # per sequence
    sequences: list[str]
    feature_names: list[str]


@dataclass
class Selection:
    snapshot: Snapshot
    names: list[str]

    @property
    def dataset(self) -> Dataset:
        return self.snapshot.dataset

    @property
    def subjects(self) -> list[str | None]:
        return [self.dataset.sequences[name].subject for name in self.names]

    @property
    def splits(self) -> list[str | None]:
        return [self.dataset.sequences[name].split for name in self.names]

    @cached_property
    def lengths(self) -> np.ndarray:
        return self.snapshot.lengths(self.names)

    @cached_property
    def units(self) -> pl.DataFrame:
        """`sequence, unit, frame, time`."""
        return self.snapshot.units(self.names)

    @cached_property
    def timelines(self) -> list[Timeline]:
        return self.snapshot.timelines(self.names, self.units)

    @property
    def steps(self) -> tuple[float, float] | None:
        return step_range(self.dataset.sequences[name].step for name in self.names)

    def part(self, mask: np.ndarray) -> "Selection":
        return Selection(self.snapshot, [name for name, kept in zip(self.names, mask, strict=True) if kept])

    def in_splits(self, splits: Sequence[str]) -> np.ndarray:
        for split in splits:
            if split not in self.splits:
                raise NotFoundError(unknown("split", split, sorted(filter(None, set(self.splits)))))
        return np.array([split in splits for split in self.splits])

    def labelled(self, dimension: str) -> np.ndarray:
        return np.array([dimension in self.dataset.sequences[name].values for name in self.names])

    def recordings(self, sets: Collection[str]) -> list[str]:
        return [self.dataset.sequences[name].recording(sets) for name in self.names]

    def unbroken(self) -> np.ndarray:
        """Whether each unit comes straight after the one before it in its sequence."""
        return np.concatenate([timeline.follows() for timeline in self.timelines])

    def truths(self, dimensions: Sequence[str], delay: float = 0) -> dict[str, Truth]:
        table = self.snapshot.labels(self.names, ["dimension", "level", "value"])
        source = self._delayed_rows(delay) if delay else None
        truths = {}
        for name in dimensions:
            rows = table.filter(pl.col("dimension") == name)
            levels, values = rows["level"].fill_null(-1).cast(pl.Int8).to_numpy(), rows["value"].to_numpy()
            if source is not None:
                levels, values = np.append(levels, np.int8(-1))[source], np.append(values, np.nan)[source]
            truths[name] = Truth(levels, values)
        return truths

    def _delayed_rows(self, delay: float) -> np.ndarray:
        """For each unit, the row that was rated `delay` seconds later in the same sequence, or -1."""
        rows, start = [], 0
        for name, timeline in zip(self.names, self.timelines, strict=True):
            time = timeline.time
            if time is None or np.isnan(time).any() or (np.diff(time) < 0).any():
                raise InputError(
                    f"--delay needs times that rise, and sequence {name!r} has none. "
                    "Ingest it with a time column or a rate."
                )
            step, target = usual_step(time), time + delay
            moments, first, counts = np.unique(time, return_index=True, return_counts=True)
            nearest = np.searchsorted((moments[1:] + moments[:-1]) / 2, target)
            # Units that share a time are paired in order with those that share the later one.
            rank = np.arange(len(time)) - np.repeat(first, counts)
            row = start + first[nearest] + np.minimum(rank, counts[nearest] - 1)
            inside = (time[0] - step / 2 <= target) & (target <= time[-1] + step / 2)
            rows.append(np.where(inside & (abs(moments[nearest] - target) <= step), row, -1))
            start += len(time)
        source = np.concatenate(rows)
        if (source < 0).all():
            raise OptionError(f"--delay is in seconds, and {delay:g} is longer than every sequence.")
        log.info("A delay of %g s leaves %s units without a rating.", delay, f"{(source < 0).sum():,}")
        return source


def select(snapshot: Snapshot, where: str | None = None, splits: Sequence[str] = ()) -> Selection:
    """The sequences in the splits that meet a condition on the `sequences` view, in name order."""
    selection = Selection(snapshot, sorted(snapshot.dataset.sequences))
    if where:
        from affstore.warehouse.queries import connect

        with connect(snapshot.root, {snapshot.dataset.name: snapshot.dataset}) as queries:
            try:
                found = set(queries.rows(f"SELECT sequence FROM sequences WHERE ({where}\n)").to_series())
            except OptionError as error:
                raise OptionError(
                    f"--where is a condition on sequence, subject, split and units. {error}"
                ) from None
        selection = selection.part(np.array([name in found for name in selection.names]))
        if not selection.names:
            raise NotFoundError(f"No sequence of {snapshot.dataset.name!r} meets --where {where!r}.")
    return selection.part(selection.in_splits(splits)) if splits else selection


def choose_columns(dataset: Dataset, sets: Sequence[str] = (), globs: Sequence[str] = ()) -> Columns:
    if not dataset.feature_sets:
        raise InputError(f"Dataset {dataset.name!r} has no features. Ingest some first.")
    for name in sets:
        if name not in dataset.feature_sets:
            raise NotFoundError(unknown("feature set", name, dataset.feature_sets))
    columns = {name: names for name, names in dataset.feature_sets.items() if name in sets or not sets}
    every = [column for names in columns.values() for column in names]
    wanted = set() if globs else set(every)
    for glob in globs:
        # A name such as mfcc[1] stands for itself, though it would also be a pattern.
        if not (
            found := [glob] if glob in every else [column for column in every if fnmatchcase(column, glob)]
        ):
            raise OptionError(unknown("feature", glob, every))
        wanted.update(found)
    chosen = {name: [column for column in names if column in wanted] for name, names in columns.items()}
    return {name: names for name, names in chosen.items() if names}


def match_sets(dataset: Dataset, wanted: Mapping[str, Sequence[str]]) -> dict[str, str]:
    """For each of a model's feature sets, the dataset's set that has its columns, preferably its namesake."""
    matches: dict[str, str] = {}
    for name, columns in wanted.items():
        free = {
            key: set(names) for key, names in choose_columns(dataset).items() if key not in matches.values()
        }
        best = max(free, key=lambda key: (len(free[key].intersection(columns)), key == name), default="")
        if lacking := [column for column in columns if column not in free.get(best, ())]:
            others = [column for column in dataset.feature_sets.get(best, ()) if column not in columns]
            raise InputError(
                f"Dataset {dataset.name!r} lacks the model's features {listing(lacking)}. "
                f"Its other features are: {listing(others)}."
            )
        matches[name] = best
    return matches


def arrays(selection: Selection, dimension: str | None, columns: Columns) -> Arrays:
    dimensions = list(selection.dataset.dimensions)
    if dimension is None and len(dimensions) > 1:
        raise OptionError(f"Name a dimension: {listing(dimensions)}.")
    levels = None
    if dimension := dimension or next(iter(dimensions), None):
        selection.dataset.rule(dimension)
        levels = selection.truths([dimension])[dimension].levels.astype(np.int64)
    reader = selection.snapshot.features(selection.names, columns)
    features = np.empty((selection.lengths.sum(), reader.width), np.float32)
    for rows, batch in reader.batches():
        features[rows] = batch
    names = [column for own in columns.values() for column in own]
    return Arrays(features, levels, selection.lengths, selection.subjects, selection.names, names)
