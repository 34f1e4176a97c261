"""From a system's raw estimates to values: smoothed over time, delayed, and given the ratings' spread."""

from dataclasses import dataclass, replace

import numpy as np

from affstore.functionals import summarise
from affstore.models import agreement
from affstore.models.data import stretch_bounds
from affstore.models.systems import AnyPrediction, ValuePrediction

_MOST_REACH = 1024


@dataclass(frozen=True)
class Postprocessing:
    level_values: np.ndarray  # each level's mean value, which a system that classifies needs
    causal: bool
    # Of the training ratings:
    mean: float
    low: float
    high: float
    delay: int = 0  # in units
    reach: int = 0  # of the moving average, to each side
    raw_mean: float = 0.0
    gain: float = 1.0  # the ratings' SD over that of the averaged estimates

    @classmethod
    def fit(
        cls, raw: np.ndarray, values: np.ndarray, offsets: np.ndarray, level_values: np.ndarray, causal: bool
    ) -> "Postprocessing":
        """Choose the reach and match the spread, given held-out estimates of the training `values`."""
        rated = values[~np.isnan(values)]
        plain = cls(level_values, causal, float(rated.mean()), float(rated.min()), float(rated.max()))
        longest, together = int(min(np.diff(offsets).max() - 1, _MOST_REACH)), np.zeros(len(raw), int)
        reaches = [0, *(2**power for power in range((2 * longest).bit_length()))]
        averages = (replace(plain, reach=reach)._averaged(raw, offsets) for reach in reaches)
        found = np.concatenate([agreement.moments(values, own, together) for own in averages])
        correlations = agreement.correlation(found)
        best = int(np.nan_to_num(correlations, nan=-1).argmax())
        _, _, raw_mean, variance, raw_variance, _ = found[best].tolist()
        # For a given correlation, CCC is highest where the two SDs are equal.
        gain = 1.0 if np.isnan(correlations[best]) else (variance / raw_variance) ** 0.5
        return replace(plain, reach=reaches[best], raw_mean=raw_mean, gain=gain)

    def __call__(self, raw: np.ndarray, offsets: np.ndarray) -> np.ndarray:
        """A unit with no estimate anywhere in its window gets the mean."""
        deviations = np.nan_to_num(self._averaged(raw, offsets) - self.raw_mean)
        return np.clip(self.mean + self.gain * deviations, self.low, self.high)

    def _averaged(self, raw: np.ndarray, offsets: np.ndarray) -> np.ndarray:
        # One wild feature can throw a regression far out, and must not take its whole window with it.
        rows, column = np.arange(len(raw)), np.clip(raw, self.low, self.high)[:, None]
        starts, ends = stretch_bounds(offsets, rows)
        centres = np.maximum(rows - self.delay, starts)
        stop = np.minimum(centres + self.reach + 1, rows + 1 if self.causal else ends)
        return summarise(column, np.maximum(centres - self.reach, starts), stop, ["mean"])[:, 0, 0]


def raw_estimates(prediction: AnyPrediction, level_values: np.ndarray) -> np.ndarray:
    """A regression's own estimates, or the expected value over a classification's levels."""
    if isinstance(prediction, ValuePrediction):
        return prediction.expected_value
    assert prediction.probabilities is not None
    return prediction.probabilities @ level_values
