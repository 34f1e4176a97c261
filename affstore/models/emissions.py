"""How likely an observation is under each level: a counted table, or a Gaussian mixture for real values."""

import warnings
from dataclasses import dataclass

import numpy as np

from affstore.models.hmm import LogLikelihood, count_table

_COMPONENTS = 2
_FEWEST, _MOST = 10, 20_000  # units of one level that a mixture is fitted to


@dataclass(frozen=True, eq=False)
class Categorical:
    probabilities: np.ndarray  # (levels, symbols)

    @classmethod
    def count(cls, symbols: np.ndarray, levels: np.ndarray, n_symbols: int, n_levels: int) -> "Categorical":
        """Count each level's symbols, with 1 added to every cell."""
        counts = count_table(levels, symbols, n_levels, n_symbols) + 1
        return cls(counts / counts.sum(axis=1, keepdims=True))

    def log_likelihood(self, symbols: np.ndarray) -> LogLikelihood:
        return LogLikelihood.of(np.log(self.probabilities.T), symbols)


@dataclass(frozen=True, eq=False)
class GaussianMixtures:
    """For each level, Gaussians over the decision values, which are taken relative to level 0's."""

    weights: np.ndarray  # (levels, components)
    means: np.ndarray  # (levels, components, levels - 1)
    precisions_cholesky: np.ndarray
    low: np.ndarray
    high: np.ndarray

    @classmethod
    def fit(cls, decisions: np.ndarray, levels: np.ndarray, seed: int) -> "GaussianMixtures":
        from sklearn.exceptions import ConvergenceWarning
        from sklearn.mixture import GaussianMixture

        known = (levels >= 0) & ~np.isnan(decisions[:, 0])
        points, levels = _relative(decisions[known]), levels[known]
        # This stops a Gaussian from collapsing onto repeated values.
        floor = 1e-2 * points.var(axis=0).mean() + 1e-6
        mixtures = []
        for level in range(decisions.shape[1]):
            own = points[levels == level]
            own = own if len(own) >= _FEWEST else points  # too rare to say anything about
            own = np.random.default_rng(seed).permutation(own)[:_MOST]
            # scikit-learn warns where there are fewer distinct points than components.
            with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
                mixtures.append(GaussianMixture(_COMPONENTS, reg_covar=floor, random_state=seed).fit(own))
        return cls(
            np.stack([mixture.weights_ for mixture in mixtures]),
            np.stack([mixture.means_ for mixture in mixtures]),
            np.stack([mixture.precisions_cholesky_ for mixture in mixtures]),
            *np.quantile(points, [0.005, 0.995], axis=0),
        )

    def log_likelihood(self, decisions: np.ndarray) -> LogLikelihood:
        # Far out, the widest Gaussian would win whichever way the decision points.
        points = np.clip(_relative(decisions), self.low, self.high)
        logs = np.full(decisions.shape, -np.inf)
        for (level, component), weight in np.ndenumerate(self.weights):
            whitener = self.precisions_cholesky[level, component]
            squares = np.square((points - self.means[level, component]) @ whitener).sum(axis=1)
            with np.errstate(invalid="ignore"):  # NaN marks a unit with no features
                logs[:, level] = np.logaddexp(
                    logs[:, level], np.log(weight) + np.log(np.diag(whitener)).sum() - squares / 2
                )
        return LogLikelihood.of(logs)


Emissions = Categorical | GaussianMixtures


def _relative(decisions: np.ndarray) -> np.ndarray:
    return decisions[:, 1:] - decisions[:, :1]
