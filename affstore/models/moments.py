"""Means and standard deviations from batches, over the cells that are not missing."""

import numpy as np

from affstore.compiled import compiled


class Moments:
    """Each column's count, mean and sum of squared deviations. The shape is ([groups,] columns)."""

    def __init__(self, *shape: int) -> None:
        self.count, self.mean, self.squares = np.zeros((3, *shape))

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

    def add(self, batch: np.ndarray, groups: np.ndarray) -> None:
        """Add each row to its group, one by one, so that the result does not depend on the batches."""
        _add(np.ascontiguousarray(batch), groups, self.count, self.mean, self.squares)

    def add_and_scale(self, batch: np.ndarray) -> np.ndarray:
        """Add each row, and scale it by the rows so far. A missing cell becomes 0."""
        return _add_and_scale(np.ascontiguousarray(batch), self.count, self.mean, self.squares)

    def variance(self) -> np.ndarray:
        return self.squares / np.maximum(self.count, 1)

    def inverse_sd(self) -> np.ndarray:
        """1 / population SD, and 0 for a constant column."""
        variance = self.variance()
        return np.divide(1, np.sqrt(variance), out=np.zeros_like(variance), where=variance > 0)


def standardise(
    batch: np.ndarray, mean: np.ndarray, factor: np.ndarray, dtype: type = np.float64
) -> np.ndarray:
    """`(batch - mean) * factor` in float64, rounded once to `dtype`. A missing cell becomes 0."""
    return standardise_groups(batch, np.zeros(len(batch), np.int64), mean[None], factor[None], dtype)


def standardise_groups(
    batch: np.ndarray, groups: np.ndarray, means: np.ndarray, factors: np.ndarray, dtype: type = np.float64
) -> np.ndarray:
    """As `standardise`, with a row of means and of factors for each group."""
    scaled: np.ndarray = np.empty(batch.shape, dtype)
    _standardise(np.ascontiguousarray(batch), groups, means, factors, scaled)
    return scaled


@compiled()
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


@compiled()
def _standardise(
    batch: np.ndarray, groups: np.ndarray, means: np.ndarray, factors: np.ndarray, scaled: np.ndarray
) -> None:
    for row in range(batch.shape[0]):
        mean, factor = means[groups[row]], factors[groups[row]]
        for column in range(batch.shape[1]):
            value = (batch[row, column] - mean[column]) * factor[column]
            scaled[row, column] = 0.0 if np.isnan(value) else value


@compiled(error_model="numpy")
def _welford(row: np.ndarray, count: np.ndarray, mean: np.ndarray, squares: np.ndarray) -> None:
    for column in range(len(row)):
        known = not np.isnan(row[column])
        value = row[column] if known else mean[column]
        count[column] += known
        shift = value - mean[column]
        mean[column] += shift / max(count[column], 1.0)
        squares[column] += shift * (value - mean[column])


@compiled()
def _add(
    batch: np.ndarray, groups: np.ndarray, count: np.ndarray, mean: np.ndarray, squares: np.ndarray
) -> None:
    for row in range(len(batch)):
        _welford(batch[row], count[groups[row]], mean[groups[row]], squares[groups[row]])


@compiled()
def _add_and_scale(batch: np.ndarray, count: np.ndarray, mean: np.ndarray, squares: np.ndarray) -> np.ndarray:
    scaled = np.zeros(batch.shape)
    for row in range(batch.shape[0]):
        _welford(batch[row], count, mean, squares)
        for column in range(batch.shape[1]):
            value = batch[row, column]
            if squares[column] > 0 and not np.isnan(value):
                scaled[row, column] = (value - mean[column]) / np.sqrt(squares[column] / count[column])
    return scaled
