"""A sequence's clock, and the one rule for gaps that statistics, training, decoding and segments share."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

GAP = 1.5  # usual steps
# Times are rounded: a timer that ticks 64 times a second gives 2 and 3 ticks as 31 and 47 ms.
_TOLERANCE = 1.02
_NEAR = 0.2  # of the usual step; wide enough for steps that alternate between 2 and 3 frames
_OTHER_RATE = 1.5


@dataclass(frozen=True)
class Timeline:
    """A sequence's units, with their frame numbers and seconds where the source has them."""

    units: int
    frame: np.ndarray | None = None
    time: np.ndarray | None = None
    spans: bool = False  # the units have their own start and end, like words, and so no gaps
    origin: float | None = None  # Unix seconds of time 0, where a device gave it

    def follows(self) -> np.ndarray:
        """Whether each unit comes straight after the one before. Gaps are found in time, else in frames."""
        follows = np.arange(self.units) > 0
        if self.spans:
            return follows
        for ticks in (self.time, self.frame):
            if ticks is not None and (usual := usual_step(ticks)):
                follows[1:] = ~_is_gap(np.diff(ticks), usual)
                break
        return follows

    @property
    def gaps(self) -> int:
        return int(np.count_nonzero(~self.follows()[1:]))

    @property
    def step(self) -> float | None:
        """The mean seconds a unit outside gaps, if the clock is regular."""
        if self.spans or self.time is None or self.units < 3:
            return None
        steps, usual = _positive_steps(self.time), usual_step(self.time)
        near = np.abs(steps - usual) <= usual * _NEAR * _TOLERANCE
        return mean_step(self.time) if 2 * near.sum() > len(steps) else None

    def ends(self) -> np.ndarray:
        """When each unit ends: where the next starts, or else after a usual step. NaN where unknown."""
        if self.time is None:
            return np.full(self.units, np.nan)
        followed = np.append(self.follows()[1:], False)
        return np.where(followed, np.roll(self.time, -1), self.time + (usual_step(self.time) or np.nan))


def usual_step(ticks: np.ndarray) -> float:
    """The median positive step of times or frame numbers; 0.0 if there is none."""
    # np.median takes ten times as long on a short clip, and a corpus may have thousands.
    steps = np.sort(_positive_steps(ticks))
    return float(steps[(len(steps) - 1) // 2] + steps[len(steps) // 2]) / 2 if len(steps) else 0.0


def mean_step(ticks: np.ndarray) -> float:
    """The mean step outside gaps, with a repeated tick as a step of 0; 0.0 if there is none.

    It gives the rate where the median is off because times are rounded, as in 0.03, 0.07, 0.1.
    """
    steps = np.diff(ticks)
    steps = steps[(steps >= 0) & ~_is_gap(steps, usual_step(ticks))]
    return float(steps.mean()) if len(steps) else 0.0


def step_range(steps: Iterable[float | None]) -> tuple[float, float] | None:
    """The lowest and highest of the steps that are known."""
    known = [step for step in steps if step is not None]
    return (min(known), max(known)) if known else None


def rate_differs(step: float | None, steps: tuple[float, float] | None) -> bool:
    """Whether a step is more than 1.5 times outside a range of steps. An unknown one never is."""
    if step is None or steps is None:
        return False
    factor = _OTHER_RATE * _TOLERANCE
    return step * factor < steps[0] or step > steps[1] * factor


def _positive_steps(ticks: np.ndarray) -> np.ndarray:
    steps = np.diff(ticks)
    return steps[steps > 0]


def _is_gap(steps: np.ndarray, usual: float) -> np.ndarray:
    return steps > usual * GAP * _TOLERANCE
