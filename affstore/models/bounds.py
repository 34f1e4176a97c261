"""Vectors recast so that one float32 product gives a lower bound on their squared distances.

With h a vector's coordinates on a few leading axes and r the length of the rest,
|a - b|² >= |a|² + |b|² - 2 (h_a · h_b + r_a r_b). On all axes the two sides are equal. Recordings mostly vary
along few axes, and then a narrow product rules out nearly every pair.
"""

from dataclasses import dataclass, replace

import numpy as np

from affstore.models.scaling import standardise

_STEP = 4096  # rows converted to float64 at a time
# Nanoseconds, roughly: a pair's share of the product for each column, and measuring one pair exactly.
_PRODUCT_COST, _MEASURE_COST, _MEASURE_COLUMN_COST = 0.024, 30, 0.25
_EARLY_PASSES = 4  # until a query's limit has settled, this many times more pairs get through


@dataclass(frozen=True)
class Screen:
    centre: np.ndarray
    scale: float  # brings the pool to about unit size, where float32 neither overflows nor underflows
    axes: np.ndarray | None = None

    @classmethod
    def around(cls, pool: np.ndarray) -> "Screen":
        some = pool[:: max(1, len(pool) // 1000)]
        reach = max(float(pool.max()), -float(pool.min()))
        return cls(np.median(some, axis=0).astype(float), 1 / reach if reach else 1.0)

    def left(self, vectors: np.ndarray) -> np.ndarray:
        """Rows of [h, r, |x|², 1]."""
        width = vectors.shape[1] if self.axes is None else self.axes.shape[1]
        rows = np.zeros((len(vectors), width + 3), np.float32)
        # Rounding moves a product by under (columns + 8) · 2⁻²³ · (|a|² + |b|²). Take off twice that.
        shrink = 1 - (width + 11) * 2.0**-22
        for start in range(0, len(vectors), _STEP):
            part = rows[start : start + _STEP]
            head = standardise(
                vectors[start : start + _STEP], self.centre, np.full(len(self.centre), self.scale)
            )
            squares = np.einsum("ij,ij->i", head, head)
            # A query too far out for float32 gets a row of zeros, so that all its pairs are measured.
            near = squares < 1e30
            head[~near] = squares[~near] = 0
            if self.axes is not None:
                head = head @ self.axes
                part[:, -3] = np.sqrt(np.maximum(squares - np.einsum("ij,ij->i", head, head), 0))
            part[:, :-3], part[:, -2], part[:, -1] = head, squares * shrink, near
        return rows

    def narrowed(self, pool: np.ndarray, probes: np.ndarray, reach: np.ndarray) -> "Screen":
        """The cheapest screen for queries like `probes`, whose k-th squared distances are `reach`."""
        width = pool.shape[1]
        some = pool[:: max(1, len(pool) // 4000)]
        centred = some - self.centre
        axes = np.linalg.eigh(centred.T @ centred)[1][:, ::-1]
        best, least = self, _PRODUCT_COST * width
        for head in (
            5,
            13,
            21,
            29,
            45,
            61,
            93,
            125,
            189,
            253,
            381,
            509,
        ):  # with the three others, multiples of 8
            if head > 0.7 * width or _PRODUCT_COST * head > least:
                break
            screen = replace(self, axes=np.ascontiguousarray(axes[:, :head]))
            passing = np.mean(
                screen.left(probes) @ right(screen.left(some)).T <= reach[:, None] * self.scale**2
            )
            cost = _PRODUCT_COST * head + passing * _EARLY_PASSES * (
                _MEASURE_COST + _MEASURE_COLUMN_COST * width
            )
            if cost < least:
                best, least = screen, cost
        return best


def right(left: np.ndarray) -> np.ndarray:
    """Rows of [-2h, -2r, 1, |x|²]."""
    rows = left * np.float32(-2)
    rows[:, -2], rows[:, -1] = left[:, -1], left[:, -2]
    return rows
