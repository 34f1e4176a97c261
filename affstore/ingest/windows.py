"""Windows: which rows of a stream each unit takes, and their mean."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from affstore.formats.table import Floats, Integers, rows_per_block
from affstore.ingest.streams import INSTANT, Clock
from affstore.timeline import GAP, mean_step

# Rates this close are one rate, seen through rounded or jittery times.
SAME_RATE = 1.1


class Windows(NamedTuple):
    """Unit u takes `size[u]` rows, from row `first[u]` on."""

    first: Integers
    size: Integers

    def pairs(self) -> tuple[Integers, Integers]:
        """List every (unit, row)."""
        units = np.repeat(np.arange(len(self.first)), self.size)
        return units, np.arange(len(units)) + (self.first - np.cumsum(self.size) + self.size)[units]

    def rows_used(self, rows: int) -> int:
        opened = np.bincount(self.first[self.size > 0], minlength=rows + 1)
        closed = np.bincount((self.first + self.size)[self.size > 0], minlength=rows + 1)
        return int(np.count_nonzero(np.cumsum(opened - closed)))


def one_to_one(units: int) -> Windows:
    return Windows(np.arange(units), np.ones(units, np.int64))


def every_row(rows: int) -> Windows:
    return Windows(np.zeros(1, np.int64), np.array([rows]))


def around(units: Clock, times: Floats, seconds: float) -> Windows:
    """Take the rows within so many seconds around each unit's centre, however few there are."""
    assert units.time is not None and units.end is not None
    centre = (units.time + units.end) / 2
    return by_time(Clock(time=centre - seconds / 2, end=centre + seconds / 2), times)


def by_frame(units: Integers, frames: Integers) -> Windows:
    first = np.minimum(np.searchsorted(frames, units), len(frames) - 1)
    return Windows(first, (frames[first] == units).astype(np.int64))


def by_time(units: Clock, times: Floats) -> Windows:
    """Average a faster stream into the unit, hold a slower one, and pair up one of the same rate."""
    start, end = units.time, units.end
    assert start is not None
    step = mean_step(times)
    if end is None:
        unit_step = mean_step(start)
        step, unit_step = step or unit_step, unit_step or step
        if step > unit_step * SAME_RATE:
            return _held(start, times, step)
        if step * SAME_RATE >= unit_step:
            return _nearest(start, times, step)
        end = _ends(start, unit_step)
    first = np.searchsorted(times, start - INSTANT)
    count = np.searchsorted(times, end - INSTANT) - first
    held = _held(start, times, step)
    return Windows(np.where(count > 0, first, held.first), np.where(count > 0, count, held.size))


def _ends(times: Floats, step: float) -> Floats:
    """A row lasts until the next, unless a gap follows it."""
    following = np.append(times[1:], np.inf)
    return np.where(following - times < step * GAP, following, times + step)


def _held(start: Floats, times: Floats, step: float) -> Windows:
    latest = np.searchsorted(times, start + INSTANT) - 1
    alive = (latest >= 0) & (start < _ends(times, step)[latest] - INSTANT)
    return Windows(np.maximum(latest, 0), alive.astype(np.int64))


def _nearest(start: Floats, times: Floats, step: float) -> Windows:
    nearest = np.searchsorted((times[:-1] + times[1:]) / 2, start - INSTANT)
    close = np.abs(times[nearest] - start) <= step * SAME_RATE / 2 + INSTANT
    return Windows(nearest, close.astype(np.int64))


def means(windows: Windows, read: Callable[[Integers], NDArray[Any]], width: int) -> Iterator[NDArray[Any]]:
    """Yield batches of each unit's mean row. Missing cells are left out of the mean.

    The functionals' kernel adds up in another order. It would round some means differently from those that
    stores hold, whose files would then no longer be found unchanged.
    """
    size = rows_per_block(width) * 4
    for start in range(0, len(windows.first), size):
        some = Windows(windows.first[start : start + size], windows.size[start : start + size])
        if (some.size == 1).all():
            yield read(some.first)
            continue
        sums, counts = np.zeros((2, len(some.first), width))
        units, rows = some.pairs()
        for at in range(0, len(rows), size):
            values = read(rows[at : at + size])
            finite = np.isfinite(values)
            owners, firsts = np.unique(units[at : at + size], return_index=True)
            sums[owners] += np.add.reduceat(np.where(finite, values, 0), firsts, dtype=np.float64)
            counts[owners] += np.add.reduceat(finite, firsts, dtype=np.float64)
        yield np.divide(sums, counts, out=np.full_like(sums, np.nan), where=counts > 0)
