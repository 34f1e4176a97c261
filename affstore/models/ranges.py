"""The range of each feature in training, by which input in other units, or from another tool, is noticed."""

from dataclasses import dataclass

import numpy as np

from affstore.models.data import Sequences
from affstore.models.moments import Moments

_SHRUNK = 100  # times smaller than in training
FEWEST_UNITS = 20  # that cannot all be near zero by chance
# A feature is named once this many of the units, or this share of them, are in sequences where it is far out.
_MANY_UNITS, _MANY_SHARE = 50, 0.1


@dataclass(frozen=True)
class Ranges:
    """One view's features. Each array has an entry for each."""

    low: np.ndarray
    high: np.ndarray
    rms: np.ndarray

    @classmethod
    def measure(cls, data: Sequences, wanted: np.ndarray) -> list["Ranges"]:
        """For each view, over the sequences in the mask `wanted`."""
        ranges = []
        for view in data.views:
            low, high, moments = np.full(view.width, np.nan), np.full(view.width, np.nan), Moments(view.width)
            for _, batch in view.batches(data.per_unit(wanted)):
                low, high = np.fmin(low, np.fmin.reduce(batch)), np.fmax(high, np.fmax.reduce(batch))
                moments.merge(Moments.of(batch))
            ranges.append(cls(np.nan_to_num(low), np.nan_to_num(high), _rms(moments, 0)))
        return ranges

    def far_outside(self, moments: Moments) -> np.ndarray:
        """Which features of a sequence lie half the range beyond it, or have shrunk to almost nothing."""
        width, size = self.high - self.low, _rms(moments, 0)
        beyond = _rms(moments, (self.low + self.high) / 2) > width
        below = (size < self.low) | (size < -self.high)
        shrunk = (size > 0) & (size * _SHRUNK < self.rms) & (below | (moments.count >= FEWEST_UNITS))
        # Scaling makes a constant feature 0, whatever it is given.
        return (beyond | shrunk) & (width > 0) & (moments.count > 0)

    def outliers(self, data: Sequences, view: int, wanted: np.ndarray) -> np.ndarray:
        """Which features are far outside in many of the units of the sequences in the mask `wanted`."""
        reader, owners = data.views[view], data.per_unit(np.arange(len(data.lengths)))
        units = np.zeros(reader.width)
        for rows, batch in reader.batches(data.per_unit(wanted)):
            groups = np.unique(owners[rows], return_inverse=True)[1]
            moments = Moments(groups[-1] + 1, reader.width)
            moments.add(batch, groups)
            units += (moments.count * self.far_outside(moments)).sum(axis=0)
        return (units > 0) & (units >= min(_MANY_UNITS, _MANY_SHARE * data.lengths[wanted].sum()))


def _rms(moments: Moments, around: np.ndarray | float) -> np.ndarray:
    return np.sqrt(moments.variance() + (moments.mean - around) ** 2)
