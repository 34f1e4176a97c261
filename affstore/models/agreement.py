"""Scores of values. They come from *moments*, which a group of units has and groups can pool.

The last axis of an array of moments holds `MOMENTS`, and the leading axes are scored one by one.
"""

from typing import Any

import numpy as np

# The variances and the covariance are the population's.
MOMENTS = ("units", "mean", "predicted_mean", "variance", "predicted_variance", "covariance")


def moments(truth: np.ndarray, predicted: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """The moments of each group of units, numbered from 0. Units that lack either value do not count."""
    count, known = groups.max() + 1, ~np.isnan(truth + predicted)
    truth, predicted, groups = truth[known], predicted[known], groups[known]
    units = np.bincount(groups, minlength=count)

    def mean(values: np.ndarray) -> np.ndarray:
        return np.bincount(groups, values, count) / np.maximum(units, 1)

    means = mean(truth), mean(predicted)
    ours, theirs = truth - means[0][groups], predicted - means[1][groups]
    return np.column_stack([units, *means, mean(ours**2), mean(theirs**2), mean(ours * theirs)])


def pooled(groups: np.ndarray) -> np.ndarray:
    """The moments of all the groups together."""
    centre, sums = _sums(groups)
    return _from_sums(centre, sums.sum(axis=0))


def left_out(groups: np.ndarray) -> np.ndarray:
    """For each group, the moments of all the others together."""
    centre, sums = _sums(groups)
    return _from_sums(centre, sums.sum(axis=0) - sums)


def swapped(ours: np.ndarray, theirs: np.ndarray, signs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Two runs' pooled moments for each row of signs, where the groups with a -1 have changed sides."""
    centre, sums = _sums(np.vstack([ours, theirs]))
    middle, half = sums.sum(axis=0) / 2, signs @ (sums[: len(ours)] - sums[len(ours) :]) / 2
    return _from_sums(centre, middle + half), _from_sums(centre, middle - half)


def concordance(moments: np.ndarray) -> np.ndarray:
    """Lin's concordance correlation coefficient (CCC); NaN where both sides are the same constant."""
    _, mean, predicted_mean, variance, predicted_variance, covariance = np.moveaxis(moments, -1, 0)
    return _ratio(2 * covariance, variance + predicted_variance + (mean - predicted_mean) ** 2, mean)


def correlation(moments: np.ndarray) -> np.ndarray:
    """Pearson's r; NaN where either side is constant."""
    _, mean, predicted_mean, variance, predicted_variance, covariance = np.moveaxis(moments, -1, 0)
    squared = _ratio(covariance, variance, mean) * _ratio(covariance, predicted_variance, predicted_mean)
    return np.sign(covariance) * np.sqrt(squared)


def root_mean_square_error(moments: np.ndarray) -> np.ndarray:
    _, mean, predicted_mean, variance, predicted_variance, covariance = np.moveaxis(moments, -1, 0)
    squared = variance + predicted_variance - 2 * covariance + (mean - predicted_mean) ** 2
    return np.sqrt(np.maximum(squared, 0))


SCORES = {"ccc": concordance, "pearson": correlation, "rmse": root_mean_square_error}


def summary(groups: np.ndarray) -> dict[str, Any]:
    """The groups' pooled scores, as the results name them. One that is undefined is None."""
    whole = pooled(groups)
    scores = {name: float(score(whole)) for name, score in SCORES.items()}
    return {name: None if np.isnan(value) else value for name, value in scores.items()} | {
        "units": round(whole[0])
    }


def _ratio(part: np.ndarray, variance: np.ndarray, mean: np.ndarray) -> np.ndarray:
    """Rounding leaves a constant a variance of about 1e-32 times its square."""
    return part / np.where(variance > 1e-24 * mean**2, variance, np.nan)


def _sums(groups: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Sums that can be added, taken around the overall means so that a large offset costs no precision."""
    units = groups[:, :1]
    centre = (units * groups[:, 1:3]).sum(axis=0) / max(units.sum(), 1)
    shifts = groups[:, 1:3] - centre
    return centre, units * np.hstack([np.ones_like(units), shifts, groups[:, 3:] + _products(shifts)])


def _from_sums(centre: np.ndarray, sums: np.ndarray) -> np.ndarray:
    means = sums[..., 1:] / np.maximum(sums[..., :1], 1)
    shifts = means[..., :2]
    return np.concatenate([sums[..., :1], centre + shifts, means[..., 2:] - _products(shifts)], axis=-1)


def _products(shifts: np.ndarray) -> np.ndarray:
    return shifts[..., [0, 1, 0]] * shifts[..., [0, 1, 1]]
