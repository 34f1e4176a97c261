"""Exact Euclidean neighbours. Equal distances go to the earlier row."""

import math
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.linalg  # noqa: F401  (loads the BLAS that Numba's products use)
from threadpoolctl import ThreadpoolController

from affstore.errors import InputError
from affstore.models.bounds import Screen, right
from affstore.models.tiles import TILE, Best, scan_tiles
from affstore.workers import cores

_WORTH_NARROWING = 3e10  # queries x pool rows x columns
_PROBES = 64
_BLAS = ThreadpoolController().select(user_api="blas")


class Pool:
    """float32 vectors to search for their `k` nearest."""

    def __init__(self, vectors: np.ndarray, k: int) -> None:
        if k > len(vectors):
            raise InputError(
                f"k = {k} needs that many usable training units, and there are {len(vectors)}. "
                "Lower --k, or raise --sample."
            )
        self.k = k
        # Copies of a vector after its k-th are nobody's neighbours, yet each would tie and be measured.
        self._stand_ins = _stand_ins(vectors, k)
        self._rows = np.flatnonzero(self._stand_ins == np.arange(len(vectors))).astype(np.int32)
        self._vectors = np.require(
            vectors if len(self._rows) == len(vectors) else vectors[self._rows], "f4", ["C", "W"]
        )
        self._screen = Screen.around(self._vectors)
        self._narrowed = False
        self._right: np.ndarray | None = None
        # In recorded order, a query would near its neighbours step by step, and measure every step.
        self._shuffled = np.random.default_rng(0).permutation(len(self._rows)).astype(np.int32)

    def search(self, queries: np.ndarray) -> np.ndarray:
        """The rows of each query's neighbours, nearest first: (queries, k)."""
        queries = np.require(queries, np.float32, ["C", "W"])
        self._narrow(queries)
        return self._rows[self._search(queries).rows]

    def search_itself(self) -> np.ndarray:
        """As `search(vectors)`, with each pair's product taken once. A row is among its own neighbours."""
        vectors, count = self._vectors, len(self._vectors)
        self._narrow(vectors)
        left, best = self._screen.left(vectors), Best.empty(count, self.k)
        order = np.arange(count, dtype=np.int32)
        sides, unit, threads = (left, right(left)), self._screen.scale**2, _threads()
        _in_rounds(
            lambda tiles: scan_tiles(tiles, *sides, vectors, vectors, order, unit, best, True),
            (np.array_split(tiles, threads) for tiles in _mirror_rounds(count)),
        )
        return self._rows[best.rows][np.searchsorted(self._rows, self._stand_ins)]

    def _search(self, queries: np.ndarray) -> Best:
        if self._right is None:
            self._right = right(self._screen.left(self._vectors))[self._shuffled]
        best, columns, unit = Best.empty(len(queries), self.k), self._right, self._screen.scale**2
        tiles = np.outer(np.arange(0, len(columns), TILE), [0, 1])

        def scan(part: slice) -> None:
            own = Best(*(array[part] for array in best))
            sides = self._screen.left(queries[part]), columns
            scan_tiles(tiles, *sides, queries[part], self._vectors, self._shuffled, unit, own, False)

        if len(queries) == 1:  # a live unit should not wait for threads to start
            scan(slice(None))
        else:
            shares = math.ceil(len(queries) / TILE / _threads()) * _threads()  # equal work for each core
            height = math.ceil(len(queries) / shares)
            _in_rounds(scan, [[slice(top, top + height) for top in range(0, len(queries), height)]])
        return best

    def _narrow(self, queries: np.ndarray) -> None:
        if self._narrowed or queries.shape[1] < 24 or len(queries) * self._vectors.size < _WORTH_NARROWING:
            return
        probes = np.ascontiguousarray(queries[:: max(1, len(queries) // _PROBES)])
        self._screen = self._screen.narrowed(self._vectors, probes, self._search(probes).distances[:, -1])
        self._narrowed, self._right = True, None


@dataclass(frozen=True)
class Shortlists:
    """One deep search among all units, from which each fold's neighbours are mostly just picked out.

    It holds only where a unit's vector is the same in every fold.
    """

    rows: np.ndarray
    neighbours: np.ndarray  # as units' rows, not as places in `rows`

    @classmethod
    def of(cls, rows: np.ndarray, vectors: np.ndarray, k: int) -> "Shortlists":
        return cls(rows, rows[Pool(vectors, min(2 * k, len(rows))).search_itself()].astype(np.int32))

    def search_within(self, rows: np.ndarray, vectors: np.ndarray, pool: Pool) -> np.ndarray:
        """As `pool.search_itself()`, for a pool of the `vectors` of the units `rows`."""
        places = np.full(self.rows[-1] + 1, -1, np.int32)
        places[rows] = np.arange(len(rows))
        lists = places[self.neighbours[np.searchsorted(self.rows, rows)]]
        found = lists[:, : pool.k].copy()
        hit = np.flatnonzero((found < 0).any(axis=1))
        survivors_first = np.argsort(lists[hit] < 0, axis=1, kind="stable")[:, : pool.k]
        found[hit] = np.take_along_axis(lists[hit], survivors_first, axis=1)
        if len(short := np.flatnonzero(found[:, -1] < 0)):
            found[short] = pool.search(vectors[short])
        return found


def _stand_ins(vectors: np.ndarray, k: int) -> np.ndarray:
    """Each row's own number, or that of its first copy if it comes after k copies."""
    places = np.arange(len(vectors))
    keys = np.einsum("ij,j->i", vectors, np.random.default_rng(0).random(vectors.shape[1], np.float32))
    order = np.argsort(keys, kind="stable")
    repeats = np.zeros(len(vectors), bool)
    suspects = np.flatnonzero(keys[order[1:]] == keys[order[:-1]]) + 1
    repeats[suspects] = (vectors[order[suspects]] == vectors[order[suspects - 1]]).all(axis=1)
    first = np.maximum.accumulate(np.where(repeats, 0, places))
    stand_ins = np.empty_like(places)
    stand_ins[order] = order[np.where(places - first >= k, first, places)]
    return stand_ins


def _mirror_rounds(count: int) -> Iterator[np.ndarray]:
    """The upper triangle's tiles, in rounds within which no two tiles share a row or column.

    Tiles near the diagonal come first: neighbours tend to be near in time, which tightens the limits.
    """
    blocks = np.arange(-(-count // TILE))
    yield np.column_stack([blocks, blocks]) * TILE
    for offset in blocks[1:]:
        tops = blocks[:-offset]
        for parity in (0, 1):
            if len(chosen := tops[tops // offset % 2 == parity]):
                yield np.column_stack([chosen, chosen + offset]) * TILE


def _in_rounds(work: Callable[[Any], None], rounds: Iterable[Iterable[Any]]) -> None:
    """Spread each round's shares over the cores, with BLAS kept to one thread in each."""
    with ThreadPoolExecutor(_threads()) as executor, _BLAS.limit(limits=1):
        for shares in rounds:
            list(executor.map(work, shares))


def _threads() -> int:
    """As many as BLAS may use, so that one limit governs both."""
    return min(cores(), max((library["num_threads"] for library in _BLAS.info()), default=cores()))
