"""First stages other than k-NN. Each gives a real decision value for every level."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from affstore.errors import OptionError
from affstore.models.config import ModelConfig
from affstore.models.emissions import GaussianMixtures
from affstore.models.hmm import Prior
from affstore.models.linear import Linear, fit_logistic
from affstore.models.trees import fit_trees

# Context adds many columns that repeat one another and change slowly, so they are easily overfitted.
CONTEXT_PENALTY = 100.0
_UNSEEN = -20.0  # the decision value of a level that the learner never saw


def most_units(classifier: Any) -> int:
    """These learners cannot stream, so each takes a seeded sample of at most this many units."""
    return 5_000 if classifier == "svm" else 50_000


@dataclass(frozen=True)
class Learner:
    estimator: Any
    seen: np.ndarray  # the levels that it was fitted on
    n_levels: int

    @property
    def name(self) -> str:
        return name_of(self.estimator)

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
    kind: Any, vectors: np.ndarray, levels: np.ndarray, n_levels: int, config: ModelConfig, own_width: int
) -> Learner:
    """The vectors' first `own_width` columns are the units' own, and the rest their context."""
    from sklearn.utils.class_weight import compute_sample_weight
    from sklearn.utils.validation import has_fit_parameter

    random = np.random.default_rng(config.seed)
    vectors, levels = within_limit(kind, vectors, levels, own_width, random)
    (seen, classes), has_context = np.unique(levels, return_inverse=True), vectors.shape[1] > own_width
    if len(seen) == 1:
        return Learner(Linear(np.zeros((1, vectors.shape[1])), np.zeros(1)), seen, n_levels)
    weights = compute_sample_weight("balanced", levels) if config.balance else None
    if kind in ("logistic", "unit-logistic"):
        penalty = CONTEXT_PENALTY if has_context else 1
        return Learner(fit_logistic(vectors, levels, weights, penalty), seen, n_levels)
    if kind == "boosting":
        trees = fit_trees(vectors, classes, weights, classes=len(seen), seed=config.seed)
        return Learner(trees, seen, n_levels)
    estimator = new_estimator(kind, config)
    if weights is None:
        estimator.fit(vectors, levels)
    elif has_fit_parameter(estimator, "sample_weight"):
        estimator.fit(vectors, levels, sample_weight=weights)
    else:
        drawn = random.choice(len(levels), len(levels), p=weights / weights.sum())
        estimator.fit(vectors[drawn], levels[drawn])
    return Learner(estimator, seen, n_levels)


def within_limit(
    kind: Any, vectors: np.ndarray, targets: np.ndarray, own_width: int, random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """The rows and columns that a learner of this kind is fitted on."""
    if kind == "unit-logistic":
        vectors = vectors[:, :own_width]
    if len(targets) <= most_units(kind):
        return vectors, targets
    chosen = np.sort(random.choice(len(targets), most_units(kind), replace=False))
    return vectors[chosen], targets[chosen]


def new_estimator(kind: Any, config: ModelConfig) -> Any:
    """An SVM, or a seeded copy of the user's own estimator."""
    from sklearn.base import clone, is_classifier, is_regressor
    from sklearn.svm import SVC, SVR

    if kind == "svm":
        return SVR() if config.regresses else SVC()
    if is_classifier(kind) if config.regresses else is_regressor(kind):
        raise OptionError(
            f"{kind} is of the wrong kind. With --target value, one-stage and auto take a regressor, so "
            "name one of those with --system. Everything else takes a classifier."
        )
    estimator = clone(kind)
    unseeded = [
        key for key, value in estimator.get_params().items() if key.endswith("random_state") and value is None
    ]
    return estimator.set_params(**dict.fromkeys(unseeded, config.seed))


def name_of(estimator: Any) -> str:
    kind = type(estimator).__name__
    return {"Linear": "logistic", "Trees": "boosting", "SVC": "svm", "SVR": "svm"}.get(kind, kind)
