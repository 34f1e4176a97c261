"""Logistic and ridge regression, kept as plain arrays, which outlive any scikit-learn release."""

import warnings
from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy import linalg
from threadpoolctl import ThreadpoolController

_MOST_FOR_NEWTON = 600  # coefficients


@dataclass(frozen=True)
class Linear:
    coefficients: np.ndarray  # (outputs, columns). Any further columns of a vector are ignored
    intercepts: np.ndarray

    def decision_function(self, vectors: np.ndarray) -> np.ndarray:
        return vectors[:, : self.coefficients.shape[1]] @ self.coefficients.T + self.intercepts


def fit_logistic(
    vectors: np.ndarray, levels: np.ndarray, weights: np.ndarray | None, penalty: float
) -> Linear:
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import LogisticRegression

    scaled, centre, spread = _at_unit_spread(vectors)
    # A weak penalty leaves L-BFGS far from the optimum, and Newton's method is affordable on few columns.
    newton = penalty <= 1 and vectors.shape[1] * len(np.unique(levels)) <= _MOST_FOR_NEWTON
    model = LogisticRegression(C=1 / penalty, solver="newton-cholesky" if newton else "lbfgs")
    with _thread_pools().limit(limits=1), warnings.catch_warnings():
        for category in (ConvergenceWarning, linalg.LinAlgWarning):  # stopping early only regularises more
            warnings.simplefilter("ignore", category)
        model.fit(scaled.astype(float) if newton else scaled, levels, sample_weight=weights)
    coefficients = model.coef_.astype(float) / spread
    return Linear(coefficients, model.intercept_ - coefficients @ centre)


def fit_ridge(vectors: np.ndarray, values: np.ndarray, penalty: float) -> Linear:
    """`values` has a column for each output."""
    from sklearn.linear_model import Ridge

    scaled, centre, spread = _at_unit_spread(vectors)
    with _thread_pools().limit(limits=1):
        model = Ridge(penalty, copy_X=False).fit(scaled.astype(float), values)
    coefficients = np.atleast_2d(model.coef_) / spread
    return Linear(coefficients, model.intercept_ - coefficients @ centre)


@cache
def _thread_pools() -> ThreadpoolController:
    """These fits alternate between NumPy's and SciPy's BLAS, whose threads would fight over the cores."""
    return ThreadpoolController()


def _at_unit_spread(vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
    """One common spread keeps the penalty the same in any unit of measurement, and leaves PCA unwhitened."""
    centre = vectors.mean(axis=0, dtype=float).astype(np.float32)
    centred = vectors - centre
    spread = float(np.sqrt(np.einsum("ij,ij->", centred, centred, dtype=float) / centred.size)) or 1.0
    centred /= spread
    return centred, centre, spread
