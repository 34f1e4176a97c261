"""Context: the mean, SD and slope of a unit's neighbours, added to its own vector."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from affstore.functionals import summarise
from affstore.models.data import stretch_bounds
from affstore.models.readers import BATCH_CELLS, Batches

_FUNCTIONALS = ("mean", "sd", "slope")
LEADING_COMPONENTS = 32  # of PCA, that get a context. The later ones are mostly noise


@dataclass(frozen=True)
class Context:
    widths: tuple[int, ...] = ()  # in units
    columns: int = 0  # how many of a vector's first columns are summarised
    lag: int | None = None  # online, each window is cut this many units ahead

    @property
    def width(self) -> int:
        """How many columns it adds."""
        return len(self.widths) * len(_FUNCTIONALS) * self.columns

    @property
    def reach(self) -> tuple[int, int]:
        """How many units back and ahead it looks."""
        return self._reach(max(self.widths, default=1))

    @property
    def lag_left(self) -> int:
        """How much of the lag it leaves for the last HMM."""
        return 0 if self.lag is None else self.lag - self.reach[1]

    def add(
        self, rows: np.ndarray, vectors: np.ndarray, places: np.ndarray, offsets: np.ndarray
    ) -> np.ndarray:
        """`vectors[places]` with their context. `rows` numbers the vectors' units, which may skip some."""
        own = rows[places]
        (starts, ends), parts = stretch_bounds(offsets, own), [vectors[places]]
        for back, ahead in map(self._reach, self.widths):
            first = np.searchsorted(rows, np.maximum(own - back, starts))
            stop = np.searchsorted(rows, np.minimum(own + ahead + 1, ends))
            summaries = summarise(vectors[:, : self.columns], first, stop, _FUNCTIONALS, rows, np.float32)
            mean, sd, slope = summaries.transpose(1, 0, 2)
            # The fitted line's SD over the window, so that distances and penalties treat all three alike.
            trend = np.nan_to_num(slope) * ((stop - first) / np.sqrt(12)).astype(np.float32)[:, None]
            parts += [mean, sd, trend]
        return np.ascontiguousarray(np.hstack(parts))

    def batches(
        self, read: Callable[[np.ndarray], Batches], wanted: np.ndarray, offsets: np.ndarray
    ) -> Batches:
        """The wanted units' vectors with their context. It holds one batch and the windows around it."""
        back, ahead = self.reach
        rows, vectors, done = np.empty(0, np.int64), np.empty(0), -1
        for more_rows, more in read(self._with_neighbours(wanted, offsets)):
            if len(rows):  # waiting for this batch spares a small dataset a second call for its last units
                ready = (rows > done) & (rows + ahead < more_rows[0])
                yield from self._pieces(rows, vectors, ready & wanted[rows], offsets)
                done = more_rows[0] - ahead - 1
                kept = rows > done - back
                more_rows, more = np.append(rows[kept], more_rows), np.concatenate([vectors[kept], more])
            rows, vectors = more_rows, more
        yield from self._pieces(rows, vectors, (rows > done) & wanted[rows], offsets)

    def _pieces(self, rows: np.ndarray, vectors: np.ndarray, due: np.ndarray, offsets: np.ndarray) -> Batches:
        (back, ahead), places = self.reach, np.flatnonzero(due)
        size = max(BATCH_CELLS // self.width, back + ahead)
        for start in range(0, len(places), size):
            some = places[start : start + size]
            near = slice(max(0, some[0] - back), some[-1] + ahead + 1)
            yield rows[some], self.add(rows[near], vectors[near], some - near.start, offsets)

    def _with_neighbours(self, wanted: np.ndarray, offsets: np.ndarray) -> np.ndarray:
        (back, ahead), rows = self.reach, np.flatnonzero(wanted)
        starts, ends = stretch_bounds(offsets, rows)
        opened = np.bincount(np.maximum(rows - back, starts), minlength=len(wanted) + 1)
        closed = np.bincount(np.minimum(rows + ahead + 1, ends), minlength=len(wanted) + 1)
        return np.cumsum(opened - closed)[:-1] > 0

    def _reach(self, width: int) -> tuple[int, int]:
        ahead = (width - 1) // 2
        return width // 2, ahead if self.lag is None else min(ahead, self.lag)
