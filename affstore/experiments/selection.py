"""Choosing a dataset's sequences and labels, and handing them to the models as arrays."""

import logging
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl

from affstore.errors import InputError, NotFoundError, OptionError, unknown
from affstore.models.data import Sequences
from affstore.models.inputs import Columns
from affstore.models.readers import CachedReader
from affstore.result_warnings import Warnings
from affstore.timeline import Timeline, usual_step
from affstore.warehouse.manifest import Dataset
from affstore.warehouse.snapshots import Snapshot

log = logging.getLogger("affstore")


class Truth(NamedTuple):
    levels: np.ndarray  # -1 where unlabelled
    values: np.ndarray  # NaN there, and for text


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

    def part(self, mask: np.ndarray) -> "Selection":
        return Selection(self.snapshot, [name for name, kept in zip(self.names, mask, strict=True) if kept])

    def without(self, names: Collection[str]) -> "Selection":
        return Selection(self.snapshot, [name for name in self.names if name not in names])

    def check_splits(self, splits: Sequence[str]) -> None:
        present = set(self.splits)
        for split in splits:
            if split not in present:
                raise NotFoundError(unknown("split", split, sorted(filter(None, present))))

    def in_splits(self, splits: Sequence[str]) -> np.ndarray:
        self.check_splits(splits)
        return np.array([split in splits for split in self.splits])

    def labelled(self, dimension: str) -> np.ndarray:
        return np.array([dimension in self.dataset.sequences[name].values for name in self.names])

    def sequences(self, views: Sequence[Columns]) -> Sequences:
        """The selection as the models take it, with a reader for each view."""
        return Sequences(
            [CachedReader(self.snapshot.features(self.names, view)) for view in views],
            self.names,
            self.subjects,
            self.lengths,
            [self.dataset.sequences[name].step for name in self.names],
            np.concatenate([timeline.follows() for timeline in self.timelines]),
        )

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


def select(
    snapshot: Snapshot, where: str | None = None, splits: Sequence[str] = (), warnings: Warnings | None = None
) -> Selection:
    """The sequences in the splits that meet a condition on the `sequences` view, in name order."""
    selection = Selection(snapshot, sorted(snapshot.dataset.sequences))
    if where:
        from affstore.experiments.where import meeting  # loads DuckDB

        selection = Selection(
            snapshot, meeting(snapshot, where, Warnings() if warnings is None else warnings)
        )
    return selection.part(selection.in_splits(splits)) if splits else selection
