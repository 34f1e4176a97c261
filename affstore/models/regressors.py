"""The learners' counterparts for values. Each gives one estimate for a unit."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from affstore.models.channels import Estimates
from affstore.models.config import ModelConfig
from affstore.models.hmm import Prior
from affstore.models.learners import CONTEXT_PENALTY, name_of, new_estimator, within_limit
from affstore.models.linear import Linear, fit_ridge
from affstore.models.trees import Trees, fit_trees

# Squared error curves at least four times as sharply as the logistic loss, so this is the same restraint.
_RIDGE_PENALTY = 4 * CONTEXT_PENALTY


@dataclass(frozen=True)
class Regressor:
    """Ours are fitted on standardised values, so that their settings suit any scale. A user's own is not."""

    estimator: Any
    mean: float
    sd: float

    @property
    def name(self) -> str:
        return name_of(self.estimator)

    def blank(self, count: int) -> np.ndarray:
        """The answers for units that have no features."""
        return np.full(count, np.nan)

    def output(self, answers: np.ndarray, prior: Prior) -> Estimates:
        return Estimates(answers)

    def decide(self, vectors: np.ndarray) -> np.ndarray:
        is_ours = isinstance(self.estimator, Linear | Trees)
        found = self.estimator.decision_function(vectors) if is_ours else self.estimator.predict(vectors)
        return self.mean + self.sd * np.ravel(found).astype(float)


def fit_regressor(
    kind: Any, vectors: np.ndarray, values: np.ndarray, config: ModelConfig, own_width: int
) -> Regressor:
    """The vectors' first `own_width` columns are the units' own, and the rest their context."""
    vectors, values = within_limit(kind, vectors, values, own_width, np.random.default_rng(config.seed))
    mean, sd, has_context = float(values.mean()), float(values.std()) or 1.0, vectors.shape[1] > own_width
    if not isinstance(kind, str):
        mean, sd = 0.0, 1.0
    scaled = (values - mean) / sd
    if kind in ("logistic", "unit-logistic"):
        return Regressor(fit_ridge(vectors, scaled[:, None], _RIDGE_PENALTY if has_context else 1), mean, sd)
    if kind == "boosting":
        trees = fit_trees(vectors, scaled, None, classes=None, seed=config.seed)
        return Regressor(trees, mean, sd)
    return Regressor(new_estimator(kind, config).fit(vectors, scaled), mean, sd)
