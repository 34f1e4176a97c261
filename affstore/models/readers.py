"""Readers: features that can be read again and again, a batch at a time."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np

Batches = Iterator[tuple[np.ndarray, np.ndarray]]
BATCH_CELLS = 4_000_000
_CACHE_CELLS = 16_000_000


class Reader(Protocol):
    @property
    def width(self) -> int: ...

    def batches(self, wanted: np.ndarray) -> Batches:
        """Yield the row numbers and features of the units in the mask `wanted`, in order.

        A missing cell is NaN, and a unit with no features a row of NaN. Batches are read-only.
        """


@dataclass(frozen=True)
class ArrayReader:
    features: np.ndarray

    @property
    def width(self) -> int:
        return self.features.shape[1]

    def batches(self, wanted: np.ndarray) -> Batches:
        rows, step = np.flatnonzero(wanted), max(1, BATCH_CELLS // self.width)
        for start in range(0, len(rows), step):
            part = rows[start : start + step]
            batch = self.features[part].astype(np.float32, copy=False)
            batch[np.isinf(batch)] = np.nan
            yield part, batch


@dataclass
class CachedReader:
    """Keeps the batches of a small dataset, which cross-validation would otherwise read for every fold."""

    reader: Reader
    _kept: list[tuple[np.ndarray, np.ndarray]] = field(default_factory=list)

    @property
    def width(self) -> int:
        return self.reader.width

    def batches(self, wanted: np.ndarray) -> Batches:
        if len(wanted) * self.width > _CACHE_CELLS:
            yield from self.reader.batches(wanted)
            return
        self._kept = self._kept or list(self.reader.batches(np.ones_like(wanted)))
        yield from only(wanted, iter(self._kept))

    def __getstate__(self) -> dict[str, Any]:
        return {"reader": self.reader, "_kept": []}


def only(wanted: np.ndarray, batches: Batches) -> Batches:
    for rows, batch in batches:
        keep = wanted[rows]
        if keep.all():
            yield rows, batch
        elif keep.any():
            yield rows[keep], batch[keep]


def with_features(batches: Batches) -> Batches:
    """Leave out the units that have no features."""
    for rows, batch in batches:
        suspects = np.flatnonzero(np.isnan(batch[:, 0]))
        empty = suspects[np.isnan(batch[suspects]).all(axis=1)]
        if len(empty):
            rows, batch = np.delete(rows, empty), np.delete(batch, empty, axis=0)
        if len(rows):
            yield rows, batch


def gathered(batches: Batches, least: int) -> Batches:
    """Join batches until each has `least` rows, for work that costs as much on a few rows as on many."""
    held: list[tuple[np.ndarray, np.ndarray]] = []
    for batch in batches:
        held.append(batch)
        if sum(len(rows) for rows, _ in held) >= least:
            yield _join(held)
    if held:
        yield _join(held)


def _join(held: list[tuple[np.ndarray, np.ndarray]]) -> tuple[np.ndarray, np.ndarray]:
    """Empties the list, so that the parts are freed before the whole is used."""
    if len(held) == 1:
        return held.pop()
    rows, batches = zip(*held, strict=True)
    held.clear()
    return np.concatenate(rows), np.concatenate(batches)


def collect(batches: Batches, wanted: np.ndarray, width: int) -> tuple[np.ndarray, np.ndarray]:
    """The rows and float32 vectors of batches that hold some or all of the `wanted` units."""
    most, count = int(wanted.sum()), 0
    rows, vectors = np.empty(most, np.int64), np.empty((most, width), np.float32)
    for batch_rows, batch in batches:
        rows[count : count + len(batch)], vectors[count : count + len(batch)] = batch_rows, batch
        count += len(batch)
    return rows[:count], vectors[:count]
