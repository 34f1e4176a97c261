"""The neighbour search's inner loop: a float32 product for each tile, with the top-k selection fused in.

The product gives a lower bound on each squared distance. Only a pair whose bound is within a row's current
k-th distance is measured, in float64. So float32 decides how much work is done, and never the result.
"""

from typing import NamedTuple

import numpy as np

from affstore.compiled import compiled

TILE = 320  # rows and columns; a tile of bounds stays in a core's own cache
_CHUNK = 32


class Best(NamedTuple):
    """Each query's nearest so far, in order."""

    distances: np.ndarray  # (queries, k) float64, squared
    rows: np.ndarray  # (queries, k) int32
    limits: np.ndarray  # (queries,) float32: the k-th distance, on the scale of the bounds, rounded up

    @classmethod
    def empty(cls, queries: int, k: int) -> "Best":
        shape = (queries, k)
        return cls(np.full(shape, np.inf), np.zeros(shape, np.int32), np.full(queries, np.inf, np.float32))


@compiled()
def scan_tiles(
    tiles: np.ndarray,
    query_matrix: np.ndarray,
    pool_matrix: np.ndarray,
    queries: np.ndarray,
    pool: np.ndarray,
    pool_rows: np.ndarray,
    scale: float,
    best: Best,
    symmetric: bool,
) -> None:
    """Update `best` from each (first query, first column) in `tiles`.

    `query_matrix[i] @ pool_matrix[j]` bounds `scale` times the squared distance of `queries[i]` and
    `pool[pool_rows[j]]`. If `symmetric`, the queries are the pool, and a tile off the diagonal also serves as
    its own transpose.
    """
    space = np.empty(TILE * TILE, np.float32)
    closed = np.full(TILE, -np.inf, np.float32)
    distances, rows, limits = best
    for top, first in tiles:
        height, width = min(TILE, len(query_matrix) - top), min(TILE, len(pool_matrix) - first)
        bounds = space[: height * width].reshape(height, width)
        np.dot(query_matrix[top : top + height], pool_matrix[first : first + width].T, bounds)
        both = symmetric and top != first
        column_limits = limits[first : first + width] if both else closed[:width]
        for i in range(height):
            query = top + i
            if not _any_within(bounds, i, 0, width, limits[query], column_limits):
                continue
            for start in range(0, width, _CHUNK):
                end = min(start + _CHUNK, width)
                if not _any_within(bounds, i, start, end, limits[query], column_limits):
                    continue
                for j in range(start, end):
                    if bounds[i, j] <= limits[query] or bounds[i, j] <= column_limits[j]:
                        row = pool_rows[first + j]
                        distance = _distance(queries, query, pool, row)
                        _offer(distances, rows, limits, query, row, distance, scale)
                        if both:
                            _offer(distances, rows, limits, row, query, distance, scale)


@compiled(fastmath={"nnan"}, inline="always")
def _any_within(bounds: np.ndarray, i: int, start: int, end: int, limit: float, others: np.ndarray) -> bool:
    found = False
    # Unsigned and without an early exit, so that it vectorises.
    for j in range(np.uint64(start), np.uint64(end)):
        found |= (bounds[i, j] <= limit) | (bounds[i, j] <= others[j])
    return found


@compiled(fastmath={"reassoc", "contract"})
def _distance(queries: np.ndarray, query: int, pool: np.ndarray, row: int) -> float:
    total = 0.0
    for column in range(queries.shape[1]):
        difference = np.float64(queries[query, column]) - np.float64(pool[row, column])
        total += difference * difference
    return total


@compiled(inline="always")
def _offer(
    distances: np.ndarray,
    rows: np.ndarray,
    limits: np.ndarray,
    query: int,
    row: int,
    distance: float,
    scale: float,
) -> None:
    last = place = distances.shape[1] - 1
    if distance < distances[query, last] or (distance == distances[query, last] and row < rows[query, last]):
        while place > 0 and (
            distance < distances[query, place - 1]
            or (distance == distances[query, place - 1] and row < rows[query, place - 1])
        ):
            distances[query, place], rows[query, place] = distances[query, place - 1], rows[query, place - 1]
            place -= 1
        distances[query, place], rows[query, place] = distance, row
        limits[query] = distances[query, last] * scale * (1 + 1e-6) + 1e-30
