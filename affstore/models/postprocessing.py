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
    delay: int = 0  # in units
    reach: int = 0  # of the moving average, to each side
    raw_mean: float = 0.0
    # The ratings' mean and range, and their SD over that of the estimates.
    mean: float = np.nan  # until it is fitted, the raw estimates pass unchanged
    low: float = -np.inf
    high: float = np.inf
    gain: float = 1.0

    def raw(self, prediction: AnyPrediction) -> np.ndarray:
        if isinstance(prediction, ValuePrediction):
            return prediction.expected_value
        assert prediction.probabilities is not None
        return prediction.probabilities @ self.level_values

    def __call__(self, raw: np.ndarray, offsets: np.ndarray) -> np.ndarray:
        """A unit with no estimate anywhere in its window gets the mean."""
        if np.isnan(self.mean):
            return raw
        deviations = np.nan_to_num(self.smoothed(raw, offsets) - self.raw_mean)
        return np.clip(self.mean + self.gain * deviations, self.low, self.high)

    def smoothed(self, raw: np.ndarray, offsets: np.ndarray) -> np.ndarray:
        rows = np.arange(len(raw))
        starts, ends = stretch_bounds(offsets, rows)
        centres = np.maximum(rows - self.delay, starts)
        stop = np.minimum(centres + self.reach + 1, rows + 1 if self.causal else ends)
        return summarise(raw[:, None], np.maximum(centres - self.reach, starts), stop, ["mean"])[:, 0, 0]

    def fitted(self, raw: np.ndarray, values: np.ndarray, offsets: np.ndarray) -> "Postprocessing":
        """Choose the reach and match the spread, given held-out estimates of the training `values`."""
        longest = min(np.diff(offsets).max(), _MOST_REACH)
        reaches = [0, *(2**power for power in range(int(longest - 1).bit_length() + 1) if longest > 1)]
        together = np.zeros(len(raw), int)
        found = np.concatenate(
            [
                agreement.moments(values, replace(self, reach=reach).smoothed(raw, offsets), together)
                for reach in reaches
            ]
        )
        correlations = agreement.correlation(found)
        best = int(np.nan_to_num(correlations, nan=-1).argmax())
        _, _, raw_mean, variance, raw_variance, _ = found[best]
        return replace(
            self,
            reach=reaches[best],
            raw_mean=float(raw_mean),
            mean=float(np.nanmean(values)),
            low=float(np.nanmin(values)),
            high=float(np.nanmax(values)),
            # For a given correlation, CCC is highest where the two SDs are equal.
            gain=1.0 if np.isnan(correlations[best]) else float(np.sqrt(variance / raw_variance)),
        )
