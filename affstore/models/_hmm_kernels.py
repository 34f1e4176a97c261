"""The HMM's inner loops. `offsets` holds the first row of each stretch without gaps, then the total."""

import numpy as np

from affstore.compiled import compiled


@compiled()
def viterbi(
    log_start: np.ndarray,
    log_transitions: np.ndarray,
    table: np.ndarray,
    symbols: np.ndarray,
    offsets: np.ndarray,
) -> np.ndarray:
    """The best path through every stretch. A tie is the lower level.

    Unit t has the log likelihoods `table[symbols[t]]`, one for each level.
    """
    levels = len(log_start)
    path = np.empty(len(symbols), np.int8)
    came_from = np.empty((np.diff(offsets).max(), levels), np.int8)
    scores, updated = np.empty(levels), np.empty(levels)
    for stretch in range(len(offsets) - 1):
        first, end = offsets[stretch], offsets[stretch + 1]
        for level in range(levels):
            scores[level] = log_start[level] + table[symbols[first], level]
        for unit in range(first + 1, end):
            symbol = symbols[unit]
            for level in range(levels):
                best, source = scores[0] + log_transitions[0, level], 0
                for before in range(1, levels):
                    score = scores[before] + log_transitions[before, level]
                    if score > best:
                        best, source = score, before
                updated[level] = best + table[symbol, level]
                came_from[unit - first, level] = source
            for level in range(levels):
                scores[level] = updated[level]
        state = int(np.argmax(scores))
        for unit in range(end - 1, first, -1):
            path[unit] = state
            state = came_from[unit - first, state]
        path[first] = state
    return path


@compiled()
def posteriors(
    start: np.ndarray, transitions: np.ndarray, likelihoods: np.ndarray, offsets: np.ndarray, lag: int
) -> np.ndarray:
    """P(level | the sequence up to `lag` units later): (units, levels). A negative lag uses all of it."""
    levels = len(start)
    beliefs = np.empty(likelihoods.shape)
    future, scratch = np.empty((1, levels)), np.empty(levels)
    for stretch in range(len(offsets) - 1):
        first, end = offsets[stretch], offsets[stretch + 1]
        for unit in range(first, end):
            for level in range(levels):
                prior = start[level] if unit == first else 0.0
                if unit > first:
                    for before in range(levels):
                        prior += beliefs[unit - 1, before] * transitions[before, level]
                beliefs[unit, level] = prior * likelihoods[unit, level]
            _normalise(beliefs, unit)
        future[:] = 1
        for unit in range(end - 2, first - 1, -1):
            if lag < 0 or unit + lag >= end - 1:  # the same horizon as the unit after: one more step back
                _step_back(future, scratch, transitions, likelihoods, unit + 1)
            else:
                future[:] = 1
                for later in range(unit + lag, unit, -1):
                    _step_back(future, scratch, transitions, likelihoods, later)
            for level in range(levels):
                beliefs[unit, level] *= future[0, level]
            _normalise(beliefs, unit)
    return beliefs


@compiled(inline="always")
def _step_back(
    future: np.ndarray, scratch: np.ndarray, transitions: np.ndarray, likelihoods: np.ndarray, unit: int
) -> None:
    for level in range(len(scratch)):
        scratch[level] = future[0, level] * likelihoods[unit, level]
    for before in range(len(scratch)):
        total = 0.0
        for level in range(len(scratch)):
            total += transitions[before, level] * scratch[level]
        future[0, before] = total
    _normalise(future, 0)


@compiled(inline="always")
def _normalise(table: np.ndarray, row: int) -> None:
    total = 0.0
    for level in range(table.shape[1]):
        total += table[row, level]
    for level in range(table.shape[1]):
        table[row, level] /= total
