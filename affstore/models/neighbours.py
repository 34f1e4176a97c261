"""The exact search for Euclidean neighbours. Equal distances go to the earlier row."""

import math
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy.linalg  # noqa: F401  (loads the BLAS that Numba's products use)
from threadpoolctl import ThreadpoolController

from affstore.models._neighbour_kernels import TILE, Best, scan_tiles
from affstore.models.moments import standardise
from affstore.workers import cores

WORTH_TUNING = 3e10  # queries x pool rows x columns
_PROBES = 64
_ROWS_AT_ONCE = 4096  # converted to float64
# The numbers of axes to try. With the bound's three other columns, each is a multiple of 8.
_AXES = (5, 13, 21, 29, 45, 61, 93, 125, 189, 253, 381, 509)
# Relative costs, which affect only the speed: a pair's product for each column, and measuring a pair exactly.
_PRODUCT_COST, _MEASURE_COST, _MEASURE_COLUMN_COST = 0.024, 30, 0.25
_EARLY_PASSES = 4  # until a query's limit has settled, this many times more pairs get through
_BLAS = ThreadpoolController().select(user_api="blas")


class Index:
    """float32 vectors, prepared for finding the `k` nearest of them."""

    def __init__(self, vectors: np.ndarray, k: int) -> None:
        self.k = k
        # Copies of a vector after its k-th are nobody's neighbours, yet each would tie and be measured.
        self._originals = _deduplicate(vectors, k)
        self._rows = np.flatnonzero(self._originals == np.arange(len(vectors))).astype(np.int32)
        kept = vectors if len(self._rows) == len(vectors) else vectors[self._rows]
        self._vectors = np.require(kept, np.float32, ["C", "W"])
        self.bound = LowerBound.around(self._vectors)
        self._tuned = False
        self._pool_matrix: np.ndarray | None = None
        # In recorded order, a query would near its neighbours step by step, and measure every step.
        self._shuffled = np.random.default_rng(0).permutation(len(self._rows)).astype(np.int32)

    def search(self, queries: np.ndarray) -> np.ndarray:
        """The rows of each query's neighbours, nearest first: (queries, k)."""
        queries = np.require(queries, np.float32, ["C", "W"])
        self._tune(queries)
        return self._rows[self._search(queries).rows]

    def search_itself(self) -> np.ndarray:
        """As `search(vectors)`, with each pair's product taken once. A row is among its own neighbours."""
        vectors, count = self._vectors, len(self._vectors)
        self._tune(vectors)
        best, order = Best.empty(count, self.k), np.arange(count, dtype=np.int32)
        query_matrix = self.bound.query_matrix(vectors)
        matrices, scale = (query_matrix, _pool_matrix(query_matrix)), self.bound.scale**2

        def scan(tiles: np.ndarray) -> None:
            scan_tiles(tiles, *matrices, vectors, vectors, order, scale, best, True)

        threads = _threads()
        _in_rounds(scan, (np.array_split(tiles, threads) for tiles in _symmetric_tiles(count)))
        return self._rows[best.rows][np.searchsorted(self._rows, self._originals)]

    def _search(self, queries: np.ndarray) -> Best:
        if self._pool_matrix is None:
            self._pool_matrix = _pool_matrix(self.bound.query_matrix(self._vectors))[self._shuffled]
        best, pool_matrix, scale = Best.empty(len(queries), self.k), self._pool_matrix, self.bound.scale**2
        tiles = np.outer(np.arange(0, len(pool_matrix), TILE), [0, 1])

        def scan(part: slice) -> None:
            own = Best(*(array[part] for array in best))
            matrices = self.bound.query_matrix(queries[part]), pool_matrix
            scan_tiles(tiles, *matrices, queries[part], self._vectors, self._shuffled, scale, own, False)

        if len(queries) == 1:  # a live unit should not wait for threads to start
            scan(slice(None))
        else:
            shares = math.ceil(len(queries) / TILE / _threads()) * _threads()  # equal work for each core
            height = math.ceil(len(queries) / shares)
            _in_rounds(scan, [[slice(top, top + height) for top in range(0, len(queries), height)]])
        return best

    def _tune(self, queries: np.ndarray) -> None:
        if self._tuned or queries.shape[1] < 24 or len(queries) * self._vectors.size < WORTH_TUNING:
            return
        probes = np.ascontiguousarray(queries[:: max(1, len(queries) // _PROBES)])
        self.bound = self.bound.tuned(self._vectors, probes, self._search(probes).distances[:, -1])
        self._tuned, self._pool_matrix = True, None


@dataclass(frozen=True)
class LowerBound:
    """Recasts vectors so that one float32 product gives a lower bound on their squared distances.

    With h a vector's coordinates on a few leading axes and r the length of the rest,
    |a - b|² >= |a|² + |b|² - 2 (h_a · h_b + r_a r_b). On all axes the two sides are equal. Recordings mostly
    vary along few axes, and then a narrow product rules out nearly every pair.
    """

    centre: np.ndarray
    scale: float  # brings the pool to about unit size, where float32 neither overflows nor underflows
    axes: np.ndarray | None = None

    @classmethod
    def around(cls, pool: np.ndarray) -> "LowerBound":
        some = pool[:: max(1, len(pool) // 1000)]
        reach = max(float(pool.max()), -float(pool.min()))
        return cls(np.median(some, axis=0).astype(float), 1 / reach if reach else 1.0)

    def query_matrix(self, vectors: np.ndarray) -> np.ndarray:
        """Rows of [h, r, |x|², 1]."""
        width = vectors.shape[1] if self.axes is None else self.axes.shape[1]
        rows = np.zeros((len(vectors), width + 3), np.float32)
        # Rounding moves a product by under (columns + 8) · 2⁻²³ · (|a|² + |b|²). Take off twice that.
        shrink = 1 - (width + 11) * 2.0**-22
        factor = np.full(len(self.centre), self.scale)
        for start in range(0, len(vectors), _ROWS_AT_ONCE):
            part = rows[start : start + _ROWS_AT_ONCE]
            head = standardise(vectors[start : start + _ROWS_AT_ONCE], self.centre, factor)
            squares = np.einsum("ij,ij->i", head, head)
            # A query too far out for float32 gets a row of zeros, so that all its pairs are measured.
            near = squares < 1e30
            head[~near] = squares[~near] = 0
            if self.axes is not None:
                head = head @ self.axes
                part[:, -3] = np.sqrt(np.maximum(squares - np.einsum("ij,ij->i", head, head), 0))
            part[:, :-3], part[:, -2], part[:, -1] = head, squares * shrink, near
        return rows

    def tuned(self, pool: np.ndarray, probes: np.ndarray, reach: np.ndarray) -> "LowerBound":
        """The cheapest bound for queries like `probes`, whose k-th squared distances are `reach`."""
        width = pool.shape[1]
        some = pool[:: max(1, len(pool) // 4000)]
        centred = some - self.centre
        axes = np.linalg.eigh(centred.T @ centred)[1][:, ::-1]
        measuring = _EARLY_PASSES * (_MEASURE_COST + _MEASURE_COLUMN_COST * width)
        best, least = self, _PRODUCT_COST * width
        for count in _AXES:
            if count > 0.7 * width or _PRODUCT_COST * count > least:
                break
            bound = replace(self, axes=np.ascontiguousarray(axes[:, :count]))
            bounds = bound.query_matrix(probes) @ _pool_matrix(bound.query_matrix(some)).T
            cost = _PRODUCT_COST * count + measuring * np.mean(bounds <= reach[:, None] * self.scale**2)
            if cost < least:
                best, least = bound, cost
        return best


@dataclass(frozen=True)
class NeighbourGraph:
    """One deep search among all units, from which each fold's neighbours are mostly just picked out.

    It holds only where a unit's vector is the same in every fold.
    """

    rows: np.ndarray
    neighbours: np.ndarray  # as units' rows, not as places in `rows`

    @classmethod
    def of(cls, rows: np.ndarray, vectors: np.ndarray, k: int) -> "NeighbourGraph":
        return cls(rows, rows[Index(vectors, min(2 * k, len(rows))).search_itself()].astype(np.int32))

    def search_within(self, rows: np.ndarray, vectors: np.ndarray, k: int) -> np.ndarray:
        """As `Index(vectors, k).search_itself()`, for the `vectors` of the units `rows`."""
        places = np.full(self.rows[-1] + 1, -1, np.int32)
        places[rows] = np.arange(len(rows))
        lists = places[self.neighbours[np.searchsorted(self.rows, rows)]]
        found = lists[:, :k].copy()
        broken = np.flatnonzero((found < 0).any(axis=1))
        kept_first = np.argsort(lists[broken] < 0, axis=1, kind="stable")[:, :k]
        found[broken] = np.take_along_axis(lists[broken], kept_first, axis=1)
        short = np.flatnonzero(found[:, -1] < 0)
        if len(short):
            found[short] = Index(vectors, k).search(vectors[short])
        return found


def _pool_matrix(query_matrix: np.ndarray) -> np.ndarray:
    """Rows of [-2h, -2r, 1, |x|²], whose product with a query's row is the lower bound."""
    rows = query_matrix * np.float32(-2)
    rows[:, -2], rows[:, -1] = query_matrix[:, -1], query_matrix[:, -2]
    return rows


def _deduplicate(vectors: np.ndarray, k: int) -> np.ndarray:
    """Each row's own number, or that of its first copy if it comes after k copies."""
    places = np.arange(len(vectors))
    keys = np.einsum("ij,j->i", vectors, np.random.default_rng(0).random(vectors.shape[1], np.float32))
    order = np.argsort(keys, kind="stable")
    repeats = np.zeros(len(vectors), bool)
    suspects = np.flatnonzero(keys[order[1:]] == keys[order[:-1]]) + 1
    repeats[suspects] = (vectors[order[suspects]] == vectors[order[suspects - 1]]).all(axis=1)
    first = np.maximum.accumulate(np.where(repeats, 0, places))
    originals = np.empty_like(places)
    originals[order] = order[np.where(places - first >= k, first, places)]
    return originals


def _symmetric_tiles(count: int) -> Iterator[np.ndarray]:
    """The upper triangle's tiles, in rounds within which no two tiles share a row or column.

    Tiles near the diagonal come first: neighbours tend to be near in time, which tightens the limits.
    """
    blocks = np.arange(math.ceil(count / TILE))
    yield np.column_stack([blocks, blocks]) * TILE
    for offset in blocks[1:]:
        tops = blocks[:-offset]
        for parity in (0, 1):
            chosen = tops[tops // offset % 2 == parity]
            if len(chosen):
                yield np.column_stack([chosen, chosen + offset]) * TILE


def _in_rounds(work: Callable[[Any], None], rounds: Iterable[Iterable[Any]]) -> None:
    """Spread each round's shares over the cores, with BLAS kept to one thread in each."""
    with ThreadPoolExecutor(_threads()) as executor, _BLAS.limit(limits=1):
        for shares in rounds:
            list(executor.map(work, shares))


def _threads() -> int:
    """As many as BLAS may use, so that one limit governs both."""
    return min(cores(), max((library["num_threads"] for library in _BLAS.info()), default=cores()))
