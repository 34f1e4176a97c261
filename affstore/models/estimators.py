"""scikit-learn-style estimators on arrays, for use without a store.

Rows are units in time order. As in hmmlearn, sequences are stacked and `lengths` counts each one's rows.
"""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.metrics import accuracy_score
from sklearn.utils import Tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from affstore.errors import InputError
from affstore.limits import MAX_LEVELS
from affstore.models import pipeline
from affstore.models.auto import fit_systems
from affstore.models.emissions import Table
from affstore.models.hmm import Chain, Evidence, bounds_of
from affstore.models.readers import ArrayReader
from affstore.models.recipe import SYSTEMS, Recipe
from affstore.models.systems import Prediction
from affstore.models.units import Target, Units, array_units
from affstore.options import build, check_choice

_MOST_SYMBOLS = 1_000_000


class _SequenceClassifier(ClassifierMixin, BaseEstimator):
    def _levels(self, y: np.ndarray) -> np.ndarray:
        check_classification_targets(y)
        self.classes_, levels = np.unique(y, return_inverse=True)
        if len(self.classes_) > MAX_LEVELS:
            raise InputError(f"y has {len(self.classes_)} classes, and the limit is {MAX_LEVELS}.")
        return levels.astype(np.int8)

    def score(self, X: Any, y: Any, sample_weight: Any = None, **sequences: Any) -> float:
        """The share of rows that are right (WA). Takes the keywords of `predict`."""
        return accuracy_score(y, self.predict(X, **sequences), sample_weight=sample_weight)


class MultiStageClassifier(_SequenceClassifier):
    """A first-stage classifier followed by HMMs. The parameters are the options of `affstore train`.

    NaN in X is a missing cell, and a row of NaN is a unit with no features. `subjects` names each sequence's
    subject, which `scale="subject"`, held-out emissions and `system="auto"` use.

    Learnt: `classes_`, `start_`, `transitions_`, and for `auto` the `choice_` that it made.
    """

    def __init__(
        self,
        system: str = "b",
        *,
        k: int | str | tuple[int, int] = "9:20",
        classifier: Any = "knn",
        scale: str = "standard",
        components: int | float | str | None = 100,
        sample: float = 1.0,
        emissions: str = "training",
        balance: bool = False,
        decoder: str | None = None,
        lag: int = 0,
        seed: int = 0,
    ) -> None:
        self.system = system
        self.k = k
        self.classifier = classifier
        self.scale = scale
        self.components = components
        self.sample = sample
        self.emissions = emissions
        self.balance = balance
        self.decoder = decoder
        self.lag = lag
        self.seed = seed

    def fit(self, X: Any, y: Any, lengths: Any = None, subjects: Any = None) -> Self:
        check_choice("system", self.system, SYSTEMS)
        recipe = build(
            Recipe, {name: value for name, value in self.get_params(deep=False).items() if name != "system"}
        )
        X, y = validate_data(self, X, y, dtype=np.float32, ensure_all_finite=False, ensure_min_samples=2)
        target = Target(self._levels(y), len(self.classes_))
        units, trials = self._units(X, lengths, subjects), [recipe.trial(self.system)]
        (self.fitted_,) = fit_systems(units, np.ones(len(units.lengths), bool), {"y": target}, recipe, trials)
        self.start_, self.transitions_ = self.fitted_.later.chain.start, self.fitted_.later.chain.transitions
        self.choice_ = self.fitted_.choice
        return self

    def predict(self, X: Any, lengths: Any = None, subjects: Any = None) -> np.ndarray:
        levels = self._predict(X, lengths, subjects).levels
        return self.classes_[levels]

    def predict_proba(self, X: Any, lengths: Any = None, subjects: Any = None) -> Any:
        """Each row's probabilities. Viterbi's best whole path need not take each row's likeliest class."""
        return self._predict(X, lengths, subjects).probabilities

    def _predict(self, X: Any, lengths: Any, subjects: Any) -> Prediction:
        check_is_fitted(self)
        X = validate_data(self, X, dtype=np.float32, ensure_all_finite=False, reset=False)
        return pipeline.predict_all(self.fitted_, self._units(X, lengths, subjects))

    def _units(self, X: np.ndarray, lengths: Any, subjects: Any) -> Units:
        return array_units([ArrayReader(X)], len(X), lengths, subjects)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


class SupervisedHMM(_SequenceClassifier):
    """An HMM whose states are the classes of y, with every table counted and 1 added to each cell.

    X holds symbols 0, 1, ..., with NaN for no evidence. Several columns are independent given the class.
    `n_symbols` is by default one more than each column's largest; a symbol beyond it is no evidence.

    Learnt: `classes_`, `start_`, `transitions_`, and for each column (classes, symbols) `emissions_`.
    """

    def __init__(self, *, n_symbols: int | None = None, decoder: str = "viterbi", lag: int = 0) -> None:
        self.n_symbols = n_symbols
        self.decoder = decoder
        self.lag = lag

    def fit(self, X: Any, y: Any, lengths: Any = None) -> Self:
        recipe = Recipe(decoder=self.decoder, lag=self.lag)
        X, y = validate_data(self, X, y, dtype=float, ensure_all_finite="allow-nan")
        levels, follows = self._levels(y), array_units([], len(X), lengths).follows()
        chain = Chain.count(levels, follows, len(self.classes_))
        self.chain_ = replace(chain, decoder=recipe.decoder, lag=recipe.lag)
        self.start_, self.transitions_, self.emissions_ = chain.start, chain.transitions, []
        for symbols in _symbols(X).T:
            size = self.n_symbols or max(1, symbols.max() + 1)
            table = Table.count(np.where(symbols < size, symbols, -1), levels, size, len(self.classes_))
            self.emissions_.append(table.probabilities)
        return self

    def predict(self, X: Any, lengths: Any = None) -> np.ndarray:
        evidence, bounds = self._evidence(X, lengths)
        return self.classes_[self.chain_.decode([evidence], bounds)[0]]

    def predict_proba(self, X: Any, lengths: Any = None) -> np.ndarray:
        evidence, bounds = self._evidence(X, lengths)
        return self.chain_.posteriors(evidence, bounds)

    def _evidence(self, X: Any, lengths: Any) -> tuple[Evidence, np.ndarray]:
        check_is_fitted(self)
        X = validate_data(self, X, dtype=float, ensure_all_finite="allow-nan", reset=False)
        parts = [
            Table(table).evidence(np.where(symbols < table.shape[1], symbols, -1))
            for table, symbols in zip(self.emissions_, _symbols(X).T, strict=True)
        ]
        return Evidence.together(parts), bounds_of(array_units([], len(X), lengths).lengths)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.categorical = tags.input_tags.positive_only = True
        return tags


def _symbols(X: np.ndarray) -> np.ndarray:
    known = X[~np.isnan(X)]
    if (known < 0).any():
        raise InputError("Negative values in data passed to SupervisedHMM. Symbols count from 0.")
    if (known % 1).any() or (known >= _MOST_SYMBOLS).any():
        raise InputError(
            f"Symbols are whole numbers below {_MOST_SYMBOLS:,}. For real values, use MultiStageClassifier."
        )
    return np.nan_to_num(X, nan=-1).astype(np.int32)
