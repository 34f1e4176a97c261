"""First stages other than k-NN. Each gives a real decision value for every level."""

import warnings
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from affstore.models.emissions import GaussianMixtures
from affstore.models.hmm import Prior
from affstore.models.trees import Trees

_UNSEEN = -20.0  # the decision value of a level that the learner never saw


def most_units(classifier: Any) -> int:
    """These learners cannot stream, so each takes a seeded sample of at most this many units."""
    return 5_000 if classifier == "svm" else 50_000


@dataclass(frozen=True)
class Linear:
    """A fitted linear model as plain arrays, which outlive any scikit-learn release."""

    coefficients: np.ndarray
    intercepts: np.ndarray

    def decision_function(self, vectors: np.ndarray) -> np.ndarray:
        return vectors @ self.coefficients.T + self.intercepts


@dataclass(frozen=True)
class Learner:
    estimator: Any
    seen: np.ndarray  # the levels that it was fitted on
    n_levels: int

    @property
    def name(self) -> str:
        kind = type(self.estimator).__name__
        return {"Linear": "logistic", "Trees": "boosting", "SVC": "svm"}.get(kind, kind)

    def blank(self, count: int) -> np.ndarray:
        """The answers for units that have no features."""
        return np.full((count, self.n_levels), np.nan)

    def output(self, answers: np.ndarray, prior: Prior) -> "Decisions":
        return Decisions(answers, prior)

    def decide(self, vectors: np.ndarray) -> np.ndarray:
        """(units, levels); the largest value wins."""
        if hasattr(self.estimator, "decision_function"):
            values = self.estimator.decision_function(vectors).reshape(len(vectors), -1)
        elif hasattr(self.estimator, "predict_proba"):
            values = np.log(np.maximum(self.estimator.predict_proba(vectors), 1e-3))
        else:
            values = self.estimator.predict(vectors)[:, None] == self.seen
        if values.shape[1] < len(self.seen):
            values = np.hstack([np.zeros_like(values), values])
        decisions = np.full((len(vectors), self.n_levels), _UNSEEN)
        decisions[:, self.seen] = values - values.mean(axis=1, keepdims=True)
        return decisions


@dataclass(frozen=True, eq=False)
class Decisions:
    """A learner's output, which is also its only channel."""

    observation: np.ndarray  # (units, levels) decision values; NaN for a unit with no features
    prior: Prior

    def channels(self, ks: range) -> list["Decisions"]:
        return [self]

    @cached_property
    def present(self) -> np.ndarray:
        return ~np.isnan(self.observation[:, 0])

    @cached_property
    def decision(self) -> np.ndarray:
        return np.where(self.present, self.observation.argmax(axis=1), -1).astype(np.int8)

    def shares(self) -> np.ndarray:
        odds = np.exp(self.observation - self.observation.max(axis=1, keepdims=True))
        return odds / odds.sum(axis=1, keepdims=True)

    def log_ratios(self) -> np.ndarray:
        # Balanced weights have already taken the prior out. The floor bounds one unit's say, as in k-NN.
        ratios = self.shares()
        if not self.prior.balance:
            ratios = ratios * self.prior.inverse
            ratios /= ratios.sum(axis=1, keepdims=True)
        return np.log(ratios + 0.01)

    def fit_emissions(self, levels: np.ndarray, seed: int) -> GaussianMixtures:
        return GaussianMixtures.fit(self.observation, levels, seed)


def fit_learner(
    classifier: Any, vectors: np.ndarray, levels: np.ndarray, n_levels: int, *, balance: bool, seed: int
) -> Learner:
    from sklearn.utils.class_weight import compute_sample_weight
    from sklearn.utils.validation import has_fit_parameter

    random = np.random.default_rng(seed)
    if len(levels) > most_units(classifier):
        chosen = np.sort(random.choice(len(levels), most_units(classifier), replace=False))
        vectors, levels = vectors[chosen], levels[chosen]
    seen = np.unique(levels)
    if len(seen) == 1:
        return Learner(Linear(np.zeros((1, vectors.shape[1])), np.zeros(1)), seen, n_levels)
    weights = compute_sample_weight("balanced", levels) if balance else None
    if classifier == "logistic":
        return Learner(_logistic(vectors, levels, weights, len(seen)), seen, n_levels)
    if classifier == "boosting":
        return Learner(_boosting(vectors, levels, weights, seed), seen, n_levels)
    estimator = _estimator(classifier, seed)
    if weights is None:
        estimator.fit(vectors, levels)
    elif has_fit_parameter(estimator, "sample_weight"):
        estimator.fit(vectors, levels, sample_weight=weights)
    else:
        drawn = random.choice(len(levels), len(levels), p=weights / weights.sum())
        estimator.fit(vectors[drawn], levels[drawn])
    return Learner(estimator, seen, n_levels)


def _logistic(vectors: np.ndarray, levels: np.ndarray, weights: np.ndarray | None, n_seen: int) -> Linear:
    from scipy.linalg import LinAlgWarning
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import LogisticRegression

    # One common spread keeps the penalty the same in any unit of measurement, and leaves PCA unwhitened.
    centre = vectors.mean(axis=0, dtype=float)
    centred = vectors - centre
    spread = float(centred.std()) or 1.0
    model = LogisticRegression(solver="newton-cholesky" if vectors.shape[1] * n_seen <= 600 else "lbfgs")
    with warnings.catch_warnings():
        for category in (ConvergenceWarning, LinAlgWarning):  # an early stop only regularises a little more
            warnings.simplefilter("ignore", category)
        model.fit(centred / spread, levels, sample_weight=weights)
    coefficients = model.coef_ / spread
    return Linear(coefficients, model.intercept_ - coefficients @ centre)


def _boosting(vectors: np.ndarray, levels: np.ndarray, weights: np.ndarray | None, seed: int) -> Any:
    from sklearn.ensemble import HistGradientBoostingClassifier

    # Early stopping would validate on units next in time to those it was fitted on.
    model = HistGradientBoostingClassifier(
        learning_rate=0.2,
        max_iter=50,
        max_bins=63,
        l2_regularization=1,
        early_stopping=False,
        random_state=seed,
    )
    # On samples this small, OpenMP's threads mostly wait for one another, and badly so on a busy machine.
    with threadpool_limits(1, "openmp"):
        model.fit(vectors, levels, sample_weight=weights)
        # A scikit-learn release may lay its trees out differently. Its own model is slower, but right.
        with suppress(AttributeError, ValueError):
            trees, probes = Trees.of(model), vectors[:: len(vectors) // 20 + 1]
            if np.allclose(trees.decision_function(probes).ravel(), model.decision_function(probes).ravel()):
                return trees
    return model


def _estimator(classifier: Any, seed: int) -> Any:
    from sklearn.base import clone

    if classifier == "svm":
        from sklearn.svm import SVC

        return SVC()
    estimator = clone(classifier)
    unseeded = [
        key for key, value in estimator.get_params().items() if key.endswith("random_state") and value is None
    ]
    return estimator.set_params(**dict.fromkeys(unseeded, seed))
