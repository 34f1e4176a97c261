"""Readers: features that can be read again and again, a batch at a time."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import chain
from typing import Any, Protocol

import numpy as np

Batches = Iterator[tuple[np.ndarray, np.ndarray]]
_BATCH_CELLS = 4_000_000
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
        rows, step = np.flatnonzero(wanted), max(1, _BATCH_CELLS // self.width)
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
        if (keep := wanted[rows]).all():
            yield rows, batch
        elif keep.any():
            yield rows[keep], batch[keep]


def with_features(batches: Batches) -> Batches:
    """Leave out the units that have no features."""
    for rows, batch in batches:
        suspects = np.flatnonzero(np.isnan(batch[:, 0]))
        if len(empty := suspects[np.isnan(batch[suspects]).all(axis=1)]):
            rows, batch = np.delete(rows, empty), np.delete(batch, empty, axis=0)
        if len(rows):
            yield rows, batch


def gathered(batches: Batches, least: int) -> Batches:
    """Join batches until each has `least` rows, for work that costs as much on a few rows as on many."""
    held: list[tuple[np.ndarray, np.ndarray]] = []
    for batch in chain(batches, [None]):
        held += [batch] if batch else []
        if held and (batch is None or sum(len(rows) for rows, _ in held) >= least):
            joined = held[0] if len(held) == 1 else tuple(map(np.concatenate, zip(*held, strict=True)))
            held = []
            yield joined[0], joined[1]
