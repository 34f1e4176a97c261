"""Means and standard deviations, and the scalings that need no training side."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numba import njit

from affstore.models.readers import Batches, Reader, only


class Moments:
    """Each column's count, mean and sum of squared deviations, over the cells that are not missing."""

    def __init__(self, width: int) -> None:
        self.count, self.mean, self.squares = np.zeros((3, width))

    @classmethod
    def of(cls, batch: np.ndarray) -> "Moments":
        moments = cls(batch.shape[1])
        _measure(np.ascontiguousarray(batch), moments.count, moments.mean, moments.squares)
        return moments

    def merge(self, other: "Moments") -> None:
        # Chan, Golub and LeVeque's update, which a large offset does not disturb.
        share = other.count / np.maximum(self.count + other.count, 1)
        shift = other.mean - self.mean
        self.squares += other.squares + shift**2 * self.count * share
        self.mean += shift * share
        self.count += other.count

    def standardiser(self) -> np.ndarray:
        """1 / population SD, and 0 for a constant column."""
        variance = self.squares / np.maximum(self.count, 1)
        return np.divide(1, np.sqrt(variance), out=np.zeros_like(variance), where=variance > 0)


def standardise(
    batch: np.ndarray, mean: np.ndarray, factor: np.ndarray, dtype: type = np.float64
) -> np.ndarray:
    """`(batch - mean) * factor` in float64, rounded once to `dtype`. A missing cell becomes 0."""
    scaled: np.ndarray = np.empty(batch.shape, dtype)
    _standardise(np.ascontiguousarray(batch), mean, factor, scaled)
    return scaled


@dataclass
class GroupScaled:
    """Features scaled by the mean and SD of their own subject, or of their own sequence."""

    reader: Reader
    groups: np.ndarray  # per unit

    @property
    def width(self) -> int:
        return self.reader.width

    @cached_property
    def _scales(self) -> dict[int, tuple[np.ndarray, np.ndarray]]:
        moments: dict[int, Moments] = defaultdict(lambda: Moments(self.width))
        for rows, batch in self.reader.batches(np.ones(len(self.groups), bool)):
            for group, part in _stretches(self.groups[rows]):
                moments[group].merge(Moments.of(batch[part]))
        return {group: (own.mean, own.standardiser()) for group, own in moments.items()}

    def batches(self, wanted: np.ndarray) -> Batches:
        scales = self._scales
        for rows, batch in self.reader.batches(wanted):
            parts = [standardise(batch[part], *scales[key]) for key, part in _stretches(self.groups[rows])]
            scaled = np.concatenate(parts)
            scaled[np.isnan(batch).all(axis=1)] = np.nan
            yield rows, scaled


@dataclass
class RunningScaled:
    """Features scaled by the mean and SD of their sequence so far, which uses no later unit."""

    reader: Reader
    sequences: np.ndarray  # per unit

    @property
    def width(self) -> int:
        return self.reader.width

    def batches(self, wanted: np.ndarray) -> Batches:
        return only(wanted, self._whole(np.isin(self.sequences, self.sequences[wanted])))

    def _whole(self, wanted: np.ndarray) -> Batches:
        current, seen = -1, Moments(self.width)
        for rows, batch in self.reader.batches(wanted):
            parts = []
            for sequence, part in _stretches(self.sequences[rows]):
                if sequence != current:
                    current, seen = sequence, Moments(self.width)
                parts.append(scale_running(batch[part], seen))
            yield rows, np.concatenate(parts)


def scale_running(batch: np.ndarray, seen: Moments) -> np.ndarray:
    """Add each row to `seen`, and scale it by what `seen` then holds."""
    scaled = _running(np.ascontiguousarray(batch), seen.count, seen.mean, seen.squares)
    scaled[np.isnan(batch).all(axis=1)] = np.nan
    return scaled


def _stretches(keys: np.ndarray) -> Iterator[tuple[int, slice]]:
    starts = [0, *(np.flatnonzero(np.diff(keys)) + 1).tolist()]
    return (
        (int(keys[start]), slice(start, end)) for start, end in zip(starts, [*starts[1:], None], strict=True)
    )


@njit(cache=True, nogil=True)
def _measure(batch: np.ndarray, count: np.ndarray, mean: np.ndarray, squares: np.ndarray) -> None:
    for row in batch:
        for column in range(len(row)):
            known = not np.isnan(row[column])
            count[column] += known
            mean[column] += row[column] if known else 0.0
    for column in range(len(mean)):
        mean[column] /= max(count[column], 1.0)
    for row in batch:
        for column in range(len(row)):
            deviation = row[column] - mean[column]
            squares[column] += 0.0 if np.isnan(deviation) else deviation * deviation


@njit(cache=True, nogil=True)
def _standardise(batch: np.ndarray, mean: np.ndarray, factor: np.ndarray, scaled: np.ndarray) -> None:
    for row in range(batch.shape[0]):
        for column in range(batch.shape[1]):
            value = (batch[row, column] - mean[column]) * factor[column]
            scaled[row, column] = 0.0 if np.isnan(value) else value


@njit(cache=True, nogil=True)
def _running(batch: np.ndarray, count: np.ndarray, mean: np.ndarray, squares: np.ndarray) -> np.ndarray:
    scaled = np.zeros(batch.shape)
    for row in range(batch.shape[0]):
        for column in range(batch.shape[1]):
            value = batch[row, column]
            if not np.isnan(value):  # Welford's update
                count[column] += 1
                shift = value - mean[column]
                mean[column] += shift / count[column]
                squares[column] += shift * (value - mean[column])
                if squares[column] > 0:
                    scaled[row, column] = (value - mean[column]) / np.sqrt(squares[column] / count[column])
    return scaled
