"""Functionals: summaries of each column over windows of rows. Ingest and the models' context share them."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from affstore.compiled import compiled

_SLIDING = ("mean", "sd", "min", "max", "slope")
_SORTED_AT_ONCE = 1 << 18  # cells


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
    if len(ranked) < len(functionals):
        found = np.zeros((len(functionals), len(first)))
        for place in range(values.shape[1]):
            _slide(values[:, place].astype(float), ticks, first, stop, places, found)
            summaries[:, place] = found
    if ranked:
        for windows, percentiles in _percentiles(values, first, stop, shares):
            summaries[np.ix_(np.array(ranked), np.arange(values.shape[1]), windows)] = percentiles
    return summaries.transpose(2, 0, 1)


class _Part(NamedTuple):
    """A summary of some rows that can be joined with another. Squares and products are of deviations."""

    cells: float
    total: float
    tick_total: float
    low: float
    high: float
    earliest: float
    latest: float
    squares: float
    tick_squares: float
    products: float


_EMPTY = _Part(0.0, 0.0, 0.0, np.inf, -np.inf, np.inf, -np.inf, 0.0, 0.0, 0.0)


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
    if not np.isfinite(value):
        return part
    return _joined(part, _Part(1.0, value, tick, value, value, tick, tick, 0.0, 0.0, 0.0))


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
        min(one.earliest, other.earliest),
        max(one.latest, other.latest),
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
    sd = np.sqrt(varies * part.squares / part.cells)
    # Likewise, cells that share one tick would get a huge slope.
    slope = varies * part.products / part.tick_squares if part.earliest < part.latest else np.nan
    return part.total / part.cells, sd, part.low, part.high, slope


def _percentiles(
    values: np.ndarray, first: np.ndarray, stop: np.ndarray, shares: np.ndarray
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield some windows, and their (shares, columns, windows). NumPy sorts far faster than Numba does."""
    # The last cell pads the shorter windows. Like a missing one, it sorts to the end.
    columns = np.full((values.shape[1], len(values) + 1), np.inf, np.promote_types(values.dtype, np.float32))
    np.copyto(columns[:, :-1], values.T, where=np.isfinite(values.T))
    sizes = stop - first
    waiting = np.argsort(-sizes, kind="stable")
    while len(waiting):
        steps = np.arange(max(1, sizes[waiting[0]]))
        some, waiting = np.split(waiting, [max(1, _SORTED_AT_ONCE // (len(steps) * max(1, len(columns))))])
        cells = columns.take(np.where(steps < sizes[some, None], first[some, None] + steps, -1), axis=1)
        cells.sort()
        counts = np.isfinite(cells).sum(axis=2, keepdims=True)
        ranks = shares * np.maximum(counts - 1, 0)
        below, above = (
            np.where(counts, np.take_along_axis(cells, whole(ranks).astype(int), 2).astype(float), np.nan)
            for whole in (np.floor, np.ceil)
        )
        yield some, (below + (above - below) * (ranks % 1)).transpose(2, 0, 1)
