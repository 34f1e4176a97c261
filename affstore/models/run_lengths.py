"""The lengths of label runs as evidence (Meng & Bianchi-Berthouze 2014, section VI).

An HMM takes a run of one unit to be the likeliest. A level that is a chain of several *phases* instead has
negative binomial run lengths, with the same mean. The more regular the runs, the more phases fit them.
"""

import numpy as np

_MOST_PHASES, _MOST_STATES = 6, 32
_FEWEST_RUNS = 10
_MOST_MOVING = 0.9  # so that no run is too long to be possible


def count_phases(levels: np.ndarray, contiguous: np.ndarray, n_levels: int) -> np.ndarray:
    """Each level's phases, from the mean and variance of the runs whose start and end were both seen."""
    previous = np.where(contiguous, np.roll(levels, 1), -1)
    starts = np.flatnonzero(~contiguous | (levels != previous))
    lengths = np.diff(starts, append=len(levels))
    seen_starting = (previous[starts] >= 0) & (levels[starts] >= 0)
    whole = seen_starting & np.append(seen_starting[1:], False)
    phases = np.ones(n_levels, int)
    for level in range(n_levels):
        own = lengths[whole & (levels[starts] == level)]
        if len(own) >= _FEWEST_RUNS:
            phases[level] = round(own.mean() ** 2 / (own.var() + own.mean()))
    return np.clip(phases, 1, max(1, min(_MOST_PHASES, _MOST_STATES // n_levels)))


def in_phases(
    start: np.ndarray, transitions: np.ndarray, phases: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    """The start and transition probabilities of the phases, given those of the levels."""
    if phases is None:
        return start, transitions
    owners, last = np.repeat(np.arange(len(phases)), phases), np.cumsum(phases) - 1
    changes = transitions - np.diag(np.diag(transitions))
    leaving = changes.sum(axis=1)
    moving = np.minimum(leaving * phases, np.maximum(leaving, _MOST_MOVING))
    chain = np.diag(1 - moving[owners])
    inner = np.setdiff1d(np.arange(len(owners)), last)
    chain[inner, inner + 1] = moving[owners[inner]]
    chain[last[:, None], last - phases + 1] += changes * (moving / np.where(leaving, leaving, 1))[:, None]
    return (start / phases)[owners], chain
