"""The training side's scaling and exact PCA, fitted from batches."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from scipy import linalg

from affstore.errors import InputError
from affstore.limits import MAX_PCA_WIDTH
from affstore.models.moments import Moments, standardise
from affstore.models.readers import Batches, Reader, gathered, with_features

FLOAT32_WIDTH = 1000  # from here the covariance is a float32 product


@dataclass(frozen=True)
class Projection:
    """Features to float32 vectors. A missing cell takes `mean`."""

    mean: np.ndarray
    factor: np.ndarray | None  # None leaves the features as they are
    axes: np.ndarray | None  # (features, components)
    explained_variance: float | None = None  # the share of the training variance that the axes keep

    def __call__(self, batch: np.ndarray) -> np.ndarray:
        if self.factor is None:
            missing = np.isnan(batch)
            return (np.where(missing, self.mean, batch) if missing.any() else batch).astype(np.float32)
        if self.axes is None:
            return standardise(batch, self.mean, self.factor, np.float32)
        # In float32, BLAS rounds a row by its place in the batch, and equal rows would stop being equal.
        return (standardise(batch, self.mean, self.factor) @ self.axes).astype(np.float32)

    def batches(self, reader: Reader, wanted: np.ndarray) -> Batches:
        """The vectors of the wanted units that have features."""
        batches = gathered(with_features(reader.batches(wanted)), 1 if self.axes is None else 2 * self.width)
        return ((rows, self(batch)) for rows, batch in batches)

    @property
    def width(self) -> int:
        return len(self.mean) if self.axes is None else self.axes.shape[1]


def reduces(components: int | float | str, width: int) -> bool:
    return not isinstance(components, str) and components < width


def fit_projection(
    reader: Reader, wanted: np.ndarray, *, standard: bool, components: int | float | str
) -> Projection:
    pca = reduces(components, reader.width)

    def batches() -> Iterator[np.ndarray]:
        least = min(reader.width // 2, 3000) if pca else 1
        return (batch for _, batch in gathered(with_features(reader.batches(wanted)), least))

    if pca and reader.width > MAX_PCA_WIDTH:
        raise InputError(
            f"PCA takes at most {MAX_PCA_WIDTH:,} features, and there are {reader.width:,}. "
            "Choose fewer columns, or set components to none."
        )
    few = wanted.sum() < reader.width / 2
    moments, scatter = _measure(batches, reader.width, with_scatter=pca and not few)
    if not moments.count.any():
        raise InputError("No training unit has any features.")
    if not pca:
        return Projection(moments.mean, moments.inverse_sd() if standard else None, None)
    factor = moments.inverse_sd() if standard else np.ones(reader.width)
    if scatter is None:
        # With fewer units than features, the units' own products give the same axes from a smaller matrix.
        rows = np.concatenate([standardise(batch, moments.mean, factor) for batch in batches()])
        weights, explained = _leading_axes(rows @ rows.T, min(float(components), len(rows)))
        axes = rows.T @ weights
        lengths = np.linalg.norm(axes, axis=0)
        axes *= np.divide(1, lengths, out=np.zeros_like(lengths), where=lengths > 1e-6 * lengths[0])
    else:
        scatter *= factor
        scatter *= factor[:, None]
        axes, explained = _leading_axes(scatter, float(components))
    return Projection(moments.mean, factor, np.ascontiguousarray(axes), explained)


def _measure(
    batches: Callable[[], Iterator[np.ndarray]], width: int, *, with_scatter: bool
) -> tuple[Moments, np.ndarray | None]:
    """The moments and, if asked, the scatter matrix's upper triangle. One pass, unless cells are missing."""
    moments, complete = Moments(width), True
    scatter = np.zeros((width, width), order="F") if with_scatter else None
    for batch in batches():
        own = Moments.of(batch)
        complete = complete and own.count.min() == len(batch)
        if scatter is not None and complete:
            _add_scatter(scatter, batch, own.mean, own)
            weight = moments.count[0] * len(batch) / (moments.count[0] + len(batch))
            linalg.blas.dsyr(weight, own.mean - moments.mean, a=scatter, overwrite_a=True)
        moments.merge(own)
    if scatter is not None and not complete:  # a missing cell takes the mean, which is only known now
        scatter[:] = 0
        for batch in batches():
            _add_scatter(scatter, batch, moments.mean, moments)
    return moments, scatter


def _add_scatter(scatter: np.ndarray, batch: np.ndarray, centre: np.ndarray, spread: Moments) -> None:
    if len(centre) < FLOAT32_WIDTH:
        centred = standardise(batch, centre, np.ones(len(centre)))
        linalg.blas.dsyrk(1.0, centred.T, beta=1.0, c=scatter, overwrite_c=True)
        return
    # At unit spread, float32 can neither overflow nor lose a small column beside a large one.
    factor = spread.inverse_sd()
    product = linalg.blas.ssyrk(1.0, standardise(batch, centre, factor, np.float32).T)
    sd = np.divide(1, factor, out=np.zeros_like(factor), where=factor > 0)
    for start in range(0, len(sd), 64):  # by strips, which stay in the cache
        rows, strip = slice(start + 64), slice(start, start + 64)
        scatter[rows, strip] += product[rows, strip] * (sd[strip, None] * sd[rows]).T


def _leading_axes(scatter: np.ndarray, components: float) -> tuple[np.ndarray, float]:
    """The axes, and their share of the variance."""
    width, total = len(scatter), np.trace(scatter)
    leading = (width - int(components), width - 1) if components >= 1 else None
    variances, axes = linalg.eigh(
        scatter, lower=False, subset_by_index=leading, overwrite_a=True, check_finite=False
    )
    if components < 1:
        explained = np.cumsum(np.maximum(variances[::-1], 0))
        components = int(np.searchsorted(explained, components * explained[-1], side="right")) + 1
    kept = variances[::-1][: int(components)].sum()
    return axes[:, ::-1][:, : int(components)], min(float(kept / total), 1.0) if total else 1.0
