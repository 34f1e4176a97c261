"""How likely an observation is under each level: a counted table, or a Gaussian mixture for real values."""

import warnings
from dataclasses import dataclass

import numpy as np

from affstore.models.hmm import Evidence, count_table, smoothed

_COMPONENTS = 2
_FEWEST, _MOST = 10, 20_000  # units of one level that a mixture is fitted to


@dataclass(frozen=True)
class Table:
    probabilities: np.ndarray  # (levels, symbols)

    @classmethod
    def count(cls, symbols: np.ndarray, levels: np.ndarray, n_symbols: int, n_levels: int) -> "Table":
        return cls(smoothed(count_table(levels, symbols, n_levels, n_symbols)))

    def evidence(self, symbols: np.ndarray) -> Evidence:
        return Evidence(np.vstack([np.log(self.probabilities.T), np.zeros(len(self.probabilities))]), symbols)


@dataclass(frozen=True)
class Mixtures:
    """For each level, Gaussians over the decision values, which are taken relative to level 0's."""

    weights: np.ndarray  # (levels, components)
    means: np.ndarray  # (levels, components, levels - 1)
    whiteners: np.ndarray  # Cholesky factors of the precisions
    low: np.ndarray
    high: np.ndarray

    @classmethod
    def fit(cls, decisions: np.ndarray, levels: np.ndarray, seed: int) -> "Mixtures":
        from sklearn.exceptions import ConvergenceWarning
        from sklearn.mixture import GaussianMixture

        known = (levels >= 0) & ~np.isnan(decisions[:, 0])
        points, levels = _relative(decisions[known]), levels[known]
        floor = (
            1e-2 * points.var(axis=0).mean() + 1e-6
        )  # stops a Gaussian from collapsing onto repeated values
        mixtures = []
        for level in range(decisions.shape[1]):
            own = points[levels == level]
            own = own if len(own) >= _FEWEST else points  # too rare to say anything about
            own = np.random.default_rng(seed).permutation(own)[:_MOST]
            with warnings.catch_warnings(
                action="ignore", category=ConvergenceWarning
            ):  # fewer distinct points
                mixtures.append(GaussianMixture(_COMPONENTS, reg_covar=floor, random_state=seed).fit(own))
        fitted = ("weights_", "means_", "precisions_cholesky_")
        weights, means, whiteners = (
            np.stack([getattr(mixture, name) for mixture in mixtures]) for name in fitted
        )
        return cls(weights, means, whiteners, *np.quantile(points, [0.005, 0.995], axis=0))

    def evidence(self, decisions: np.ndarray) -> Evidence:
        # Far out, the widest Gaussian would win whichever way the decision points.
        points = np.clip(_relative(decisions), self.low, self.high)
        logs = np.full(decisions.shape, -np.inf)
        for (level, component), weight in np.ndenumerate(self.weights):
            whitener = self.whiteners[level, component]
            squares = np.square((points - self.means[level, component]) @ whitener).sum(axis=1)
            with np.errstate(invalid="ignore"):  # NaN marks a unit with no features
                logs[:, level] = np.logaddexp(
                    logs[:, level], np.log(weight) + np.log(np.diag(whitener)).sum() - squares / 2
                )
        return Evidence.of(logs)


Emissions = Table | Mixtures


def _relative(decisions: np.ndarray) -> np.ndarray:
    return decisions[:, 1:] - decisions[:, :1]
