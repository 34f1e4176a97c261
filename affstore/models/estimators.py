"""scikit-learn estimators, for use without a store.

Rows are units in time order. As in hmmlearn, sequences are stacked and `lengths` counts each one's rows.
X may instead be a frame with `sequence` and `subject` columns, which stay with the rows in cross-validation.
"""

import logging
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.metrics import accuracy_score
from sklearn.utils import Tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from affstore.errors import InputError, listing
from affstore.limits import MAX_LEVELS
from affstore.models.config import ModelConfig
from affstore.models.data import Labels, Sequences
from affstore.models.emissions import Categorical
from affstore.models.frames import KEYS, column_names, find_sequences
from affstore.models.hmm import HMM, LogLikelihood
from affstore.models.inputs import Inputs
from affstore.models.model import Model, Provenance, Target
from affstore.models.pipeline import fit_pipeline
from affstore.models.ranges import Ranges
from affstore.models.readers import ArrayReader
from affstore.models.search import search
from affstore.models.systems import Prediction
from affstore.options.checks import choice
from affstore.options.declaration import parse
from affstore.options.training import (
    SYSTEMS,
    Classifiers,
    Decoder,
    EmissionSource,
    ModelOptions,
    Scale,
    SystemName,
)

log = logging.getLogger("affstore")
_MOST_SYMBOLS = 1_000_000
_CLOCKS = {"time": None}  # in any unit, so it shows only the gaps


class _SequenceClassifier(ClassifierMixin, BaseEstimator):
    unlabelled: int | None

    def score(self, X: Any, y: Any, sample_weight: Any = None, **sequences: Any) -> float:
        """The share of the labelled rows that are right (WA). Takes the keywords of `predict`."""
        y, predicted = column_or_1d(y), self.predict(X, **sequences)
        labelled = (y != self.unlabelled) | np.isin(y, self.classes_)
        weights = None if sample_weight is None else np.asarray(sample_weight)[labelled]
        return accuracy_score(y[labelled], predicted[labelled], sample_weight=weights)

    def _fit_input(self, X: Any, y: Any, lengths: Any, subjects: Any, **checks: Any) -> tuple[Any, ...]:
        """The checked rows, their sequences and their labels."""
        X, keys = _split_keys(X)
        X, y = validate_data(self, X, y, **checks)
        data = find_sequences([ArrayReader(X)], len(X), keys, lengths, subjects, _CLOCKS)
        self.fitted_units_ = _units_by_sequence(data, keys)
        return X, data, self._labels(y)

    def _predict_input(self, X: Any, lengths: Any, subjects: Any, **checks: Any) -> tuple[Any, Sequences]:
        check_is_fitted(self)
        X, keys = _split_keys(X)
        X = validate_data(self, X, reset=False, **checks)
        data = find_sequences([ArrayReader(X)], len(X), keys, lengths, subjects, _CLOCKS)
        cut = [
            name
            for name, units in _units_by_sequence(data, keys).items()
            if name in self.fitted_units_ and not np.isin(units, self.fitted_units_[name]).any()
        ]
        if cut:
            raise InputError(
                f"The model was fitted on other units of {listing(cut, 5)}, so a score would flatter it. "
                'Keep subjects whole, as with cv=GroupKFold() and groups=X["subject"].'
            )
        return X, data

    def _labels(self, y: np.ndarray) -> Labels:
        check_classification_targets(y)
        values = np.unique(y).tolist()
        # Levels count from 0, so signed classes such as -1 and 1, or -2 to 2, are not levels with a marker.
        signed = y.dtype.kind in "if" and (values == [-1, 1] or values[0] < -1)
        marked = self.unlabelled in values and not (signed and self.unlabelled == -1)
        labelled = y != self.unlabelled if marked else np.ones(len(y), bool)
        self.classes_, numbers = np.unique(y[labelled], return_inverse=True)
        if len(self.classes_) > MAX_LEVELS:
            raise InputError(f"y has {len(self.classes_)} classes, and the limit is {MAX_LEVELS}.")
        if marked:
            meaning = f"In y, {self.unlabelled} means unlabelled. If it is a class, pass unlabelled=None."
            if len(self.classes_) < 2:
                raise InputError(f"Fewer than two classes are left to learn. {meaning}")
            log.warning("%s rows are not learnt from. %s", f"{(~labelled).sum():,}", meaning)
        levels = np.full(len(y), -1, np.int8)
        levels[labelled] = numbers
        return Labels(levels, len(self.classes_))


class MultiStageClassifier(_SequenceClassifier):
    """A first-stage classifier followed by HMMs.

    The parameters are the options of `Store.train`. None is that option's default, and under
    `system="auto"` leaves it to the search. A row whose y is `unlabelled` is predicted, but is neither learnt
    from nor scored. NaN in X is a missing cell, and a row of NaN is a unit with no features. `subjects` names
    each sequence's subject, which `scale="subject"`, held-out emissions and `system="auto"` use.

    Learnt: `classes_`, `start_`, `transitions_`, the `model_`, and for `auto` the `choice_` that it made.
    """

    def __init__(
        self,
        system: SystemName = "b",
        *,
        k: int | str | tuple[int, int] | None = None,
        classifier: Classifiers | None = None,
        scale: Scale | None = None,
        components: int | float | str | None = None,
        context: int | str | Sequence[int] | None = None,
        sample: float | None = None,
        seed: int | None = None,
        emissions: EmissionSource | None = None,
        evidence_weight: float | None = None,
        balance: bool | None = None,
        smoothing: float | None = None,
        run_lengths: bool | None = None,
        decoder: Decoder | None = None,
        lag: int | None = None,
        unlabelled: int | None = -1,
    ) -> None:
        self.system = system
        self.k = k
        self.classifier = classifier
        self.scale = scale
        self.components = components
        self.context = context
        self.sample = sample
        self.seed = seed
        self.emissions = emissions
        self.evidence_weight = evidence_weight
        self.balance = balance
        self.smoothing = smoothing
        self.run_lengths = run_lengths
        self.decoder = decoder
        self.lag = lag
        self.unlabelled = unlabelled

    def fit(self, X: Any, y: Any, lengths: Any = None, subjects: Any = None) -> Self:
        given = _model_options(self)
        config = ModelConfig.of(choice("system", self.system, SYSTEMS), given, spell=str)
        X, data, labels = self._fit_input(
            X, y, lengths, subjects, dtype=np.float32, ensure_all_finite=False, ensure_min_samples=2
        )
        everything, self.choice_ = data.everything(), {}
        if self.system == "auto":
            chosen = search(data, everything, labels, given)
            config, self.choice_ = chosen.config, chosen.as_dict()
        names = getattr(self, "feature_names_in_", [f"x{column}" for column in range(X.shape[1])])
        self.model_ = Model(
            fit_pipeline(data, everything, labels, config),
            Inputs({"features": list(names)}, ranges=Ranges.measure(data, everything)),
            Target("y", [str(name) for name in self.classes_]),
            Provenance(search=self.choice_),
        )
        hmm = self.model_.pipeline.system.hmm
        self.start_, self.transitions_ = hmm.start, hmm.transitions
        return self

    def predict(
        self, X: Any, lengths: Any = None, subjects: Any = None, calibration: Any = None
    ) -> np.ndarray:
        """Each row's class. `calibration` holds more rows of the same person, for `scale="subject"`."""
        levels = self._predict(X, lengths, subjects, calibration).levels
        return self.classes_[levels]

    def predict_proba(
        self, X: Any, lengths: Any = None, subjects: Any = None, calibration: Any = None
    ) -> Any:
        """Each row's probabilities. Viterbi's best whole path need not take each row's likeliest class."""
        return self._predict(X, lengths, subjects, calibration).probabilities

    def _predict(self, X: Any, lengths: Any, subjects: Any, calibration: Any) -> Prediction:
        _, data = self._predict_input(X, lengths, subjects, dtype=np.float32, ensure_all_finite=False)
        more = None if calibration is None else self.model_.inputs.sequences(calibration)
        prediction = self.model_.predict_sequences(data, more)
        assert isinstance(prediction, Prediction)
        return prediction

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


class SupervisedHMM(_SequenceClassifier):
    """An HMM whose states are the classes of y, with every table counted and 1 added to each cell.

    X holds symbols 0, 1, ..., with NaN where there is none. Several columns are independent given the class.
    `n_symbols` is by default one more than each column's largest; a symbol beyond it counts as none.
    A row whose y is `unlabelled` is predicted, but is neither counted nor scored.

    Learnt: `classes_`, `start_`, `transitions_`, and for each column (classes, symbols) `emissions_`.
    """

    def __init__(
        self,
        *,
        n_symbols: int | None = None,
        decoder: Decoder = "viterbi",
        lag: int = 0,
        unlabelled: int | None = -1,
    ) -> None:
        self.n_symbols = n_symbols
        self.decoder = decoder
        self.lag = lag
        self.unlabelled = unlabelled

    def fit(self, X: Any, y: Any, lengths: Any = None) -> Self:
        config = ModelConfig.of("a", _model_options(self), spell=str)
        X, data, labels = self._fit_input(X, y, lengths, None, dtype=float, ensure_all_finite="allow-nan")
        levels, n_levels = labels.levels, labels.n_levels
        self.hmm_ = HMM.count(levels, data.contiguous, n_levels, decoder=config.decoder, lag=config.lag)
        self.start_, self.transitions_, self.emissions_ = self.hmm_.start, self.hmm_.transitions, []
        for symbols in _symbols(X).T:
            size = self.n_symbols or max(1, symbols.max() + 1)
            table = Categorical.count(np.where(symbols < size, symbols, -1), levels, size, n_levels)
            self.emissions_.append(table.probabilities)
        return self

    def predict(self, X: Any, lengths: Any = None) -> np.ndarray:
        observed, offsets = self._observe(X, lengths)
        return self.classes_[self.hmm_.decode(observed, offsets)]

    def predict_proba(self, X: Any, lengths: Any = None) -> np.ndarray:
        observed, offsets = self._observe(X, lengths)
        return self.hmm_.posteriors(observed, offsets)

    def _observe(self, X: Any, lengths: Any) -> tuple[LogLikelihood, np.ndarray]:
        X, data = self._predict_input(X, lengths, None, dtype=float, ensure_all_finite="allow-nan")
        parts = [
            Categorical(table).log_likelihood(np.where(symbols < table.shape[1], symbols, -1))
            for table, symbols in zip(self.emissions_, _symbols(X).T, strict=True)
        ]
        return LogLikelihood.joint(parts), data.offsets(data.everything())

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.categorical = tags.input_tags.positive_only = True
        return tags


def _model_options(estimator: BaseEstimator) -> dict[str, Any]:
    given = {name: getattr(estimator, name, None) for name in ModelOptions.__annotations__}
    return parse(ModelOptions, given, spell=str)


def _split_keys(X: Any) -> tuple[Any, dict[str, Any]]:
    """Take from a frame the columns that say whose each row is, and when."""
    names = column_names(X) or []
    if "sequence" not in names and "subject" not in names:
        return X, {}
    return X[[name for name in names if name not in KEYS]], {name: X[name] for name in KEYS if name in names}


def _units_by_sequence(data: Sequences, keys: dict[str, Any]) -> dict[str, np.ndarray]:
    if "unit" not in keys:
        return {}
    return dict(
        zip(data.names, np.split(np.asarray(keys["unit"]), np.cumsum(data.lengths)[:-1]), strict=True)
    )


def _symbols(X: np.ndarray) -> np.ndarray:
    known = X[~np.isnan(X)]
    if (known < 0).any():
        raise InputError("Negative values in data passed to SupervisedHMM. Symbols count from 0.")
    if (known % 1).any() or (known >= _MOST_SYMBOLS).any():
        raise InputError(
            f"Symbols are whole numbers below {_MOST_SYMBOLS:,}. For real values, use MultiStageClassifier."
        )
    return np.nan_to_num(X, nan=-1).astype(np.int32)
