"""Functionals: summaries of each column over windows of rows. Ingest and the models' context share them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from affstore.compiled import compiled

_SLIDING = ("mean", "sd", "min", "max", "slope")


def summarise(
    values: np.ndarray,
    first: np.ndarray,
    stop: np.ndarray,
    functionals: Sequence[str],
    ticks: np.ndarray | None = None,
    dtype: type = np.float64,
) -> np.ndarray:
    """Summarise `values[first[w]:stop[w]]` for each window w. Returns (windows, functionals, columns).

    Cells that are not finite are skipped, and a summary of none is NaN. `sd` is the population SD, `slope`
    is by least squares against `ticks` or else the row numbers, and `p90` interpolates linearly.
    While the windows move forward, the time is linear in the rows. Only a percentile sorts each window.
    """
    ticks = np.arange(len(values), dtype=float) if ticks is None else (ticks - ticks[:1]).astype(float)
    first, stop = np.ascontiguousarray(first, np.int64), np.ascontiguousarray(stop, np.int64)
    places = np.array([functionals.index(name) if name in functionals else -1 for name in _SLIDING])
    ranked = [place for place, name in enumerate(functionals) if name not in _SLIDING]
    shares = np.array([float(functionals[place].removeprefix("p")) / 100 for place in ranked])
    summaries: np.ndarray = np.empty((len(functionals), values.shape[1], len(first)), dtype)
    found = np.empty((len(functionals), len(first)))
    for place in range(values.shape[1]):
        column = values[:, place].astype(float)
        if len(ranked) < len(functionals):
            _slide(column, ticks, first, stop, places, found)
        if ranked:
            found[ranked] = _percentiles(column, first, stop, shares)
        summaries[:, place] = found
    return summaries.transpose(2, 0, 1)


class _Part(NamedTuple):
    """A summary of some rows that can be joined with another. Squares and products are of deviations."""

    cells: float
    total: float
    tick_total: float
    low: float
    high: float
    squares: float
    tick_squares: float
    products: float


_EMPTY = _Part(0.0, 0.0, 0.0, np.inf, -np.inf, 0.0, 0.0, 0.0)


@compiled(error_model="numpy")
def _slide(
    column: np.ndarray,
    ticks: np.ndarray,
    first: np.ndarray,
    stop: np.ndarray,
    places: np.ndarray,
    found: np.ndarray,
) -> None:
    """A queue from two stacks: a window is an older tail `[first, pivot)` and a newer head `[pivot, stop)`.

    Each row enters a head once and a tail at most once. Nothing is subtracted when a row leaves, as it is
    from a running sum, so one huge value cannot spoil the windows after it.
    """
    overlap = 0
    for window in range(1, len(first)):
        overlap = max(overlap, stop[window - 1] - first[window])
    head, tails = _EMPTY, [_EMPTY] * (overlap + 1)  # tails[n] is the n rows before the pivot
    oldest = pivot = end = 0
    for window in range(len(first)):
        start = first[window]
        if not oldest <= start < end <= stop[window]:
            head, oldest, pivot, end = _EMPTY, start, start, start
        elif start > pivot:
            for length in range(1, end - start + 1):
                tails[length] = _with(tails[length - 1], column[end - length], ticks[end - length])
            head, oldest, pivot = _EMPTY, start, end
        for row in range(end, stop[window]):
            head = _with(head, column[row], ticks[row])
        end = stop[window]
        summary = _finished(_joined(tails[pivot - start], head))
        for which in range(len(places)):
            if places[which] >= 0:
                found[places[which], window] = summary[which]


@compiled(error_model="numpy")
def _with(part: _Part, value: float, tick: float) -> _Part:
    return _joined(part, _Part(1.0, value, tick, value, value, 0.0, 0.0, 0.0)) if np.isfinite(value) else part


@compiled(error_model="numpy")
def _joined(one: _Part, other: _Part) -> _Part:
    """Chan, Golub and LeVeque's update."""
    if not one.cells or not other.cells:
        return one if one.cells else other
    cells = one.cells + other.cells
    # These are the differences of the means, times both counts.
    shift = other.total * one.cells - one.total * other.cells
    later = other.tick_total * one.cells - one.tick_total * other.cells
    weight = 1 / (one.cells * other.cells * cells)
    return _Part(
        cells,
        one.total + other.total,
        one.tick_total + other.tick_total,
        min(one.low, other.low),
        max(one.high, other.high),
        one.squares + other.squares + weight * shift * shift,
        one.tick_squares + other.tick_squares + weight * later * later,
        one.products + other.products + weight * shift * later,
    )


@compiled(error_model="numpy")
def _finished(part: _Part) -> tuple[float, float, float, float, float]:
    """The functionals in `_SLIDING`."""
    if not part.cells:
        return np.nan, np.nan, np.nan, np.nan, np.nan
    varies = part.low < part.high  # or scaling would magnify the rounding error of a constant column
    sd, slope = np.sqrt(varies * part.squares / part.cells), varies * part.products / part.tick_squares
    return part.total / part.cells, sd, part.low, part.high, slope


@compiled()
def _percentiles(column: np.ndarray, first: np.ndarray, stop: np.ndarray, shares: np.ndarray) -> np.ndarray:
    found = np.full((len(shares), len(first)), np.nan)
    for window in range(len(first)):
        cells = column[first[window] : stop[window]]
        cells = np.sort(cells[np.isfinite(cells)])
        for place in range(len(shares) if len(cells) else 0):
            rank = shares[place] * (len(cells) - 1)
            below, above = cells[int(rank)], cells[int(np.ceil(rank))]
            found[place, window] = below + (above - below) * (rank - int(rank))
    return found
