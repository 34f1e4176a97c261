"""The options of `train`, `sweep` and `retrain`. The estimators share those that make a model."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Annotated, Any, Literal, Protocol, TypedDict, get_args

from affstore.errors import OptionError
from affstore.limits import MAX_CONTEXT, MAX_K
from affstore.options import checks
from affstore.options.checks import Names, PathLike
from affstore.options.commands import Grouping, TrackOption, WorkerOptions
from affstore.options.declaration import Option

SystemName = Literal["one-stage", "a", "b", "c", "pooled", "auto"]
ClassifierName = Literal["knn", "logistic", "unit-logistic", "svm", "boosting"]
Scale = Literal["standard", "subject", "sequence", "none"]
Decoder = Literal["viterbi", "posterior", "online"]
EmissionSource = Literal["training", "held-out"]
SYSTEMS: tuple[str, ...] = get_args(SystemName)
PAPER_SYSTEMS = ("one-stage", "a", "b", "c")
CLASSIFIERS: tuple[str, ...] = get_args(ClassifierName)


class Estimator(Protocol):
    """A scikit-learn classifier, or a regressor for values."""

    def fit(self, X: Any, y: Any) -> Any: ...


Classifiers = ClassifierName | Estimator | Sequence[ClassifierName | Estimator]


def _k_range(option: str, value: Any) -> tuple[int, int]:
    ends = [str(end).strip() for end in (value if isinstance(value, tuple | list) else str(value).split(":"))]
    if not (len(ends) in (1, 2) and all(map(str.isdecimal, ends)) and 1 <= int(ends[0]) <= int(ends[-1])):
        raise OptionError(f"{option} is a number from 1, or MIN:MAX such as 9:20, not {value!r}.")
    if int(ends[-1]) > MAX_K:
        raise OptionError(f"{option} {value} is past the limit of {MAX_K} neighbours.")
    return int(ends[0]), int(ends[-1])


def _components(option: str, value: Any) -> int | float | str:
    text = str(value).lower()
    if text == "none":
        return text
    if text.isdecimal() and int(text) > 0:
        return int(text)
    with suppress(ValueError):
        if 0 < float(text) < 1:
            return float(text)
    raise OptionError(f"{option} is a count, a fraction of the variance below 1, or none, not {value!r}.")


def _fraction(option: str, value: Any) -> float:
    if not 0 < checks.number(option, value) <= 1:
        raise OptionError(f"{option} is a fraction above 0 and up to 1, not {value!r}.")
    return float(value)


def _weight(option: str, value: Any) -> float:
    if not 0 <= checks.number(option, value) <= 1:
        raise OptionError(f"{option} is a fraction from 0 to 1, not {value!r}.")
    return float(value)


def _widths(option: str, value: Any) -> tuple[int, ...]:
    words = [word.strip() for part in checks.several(value) for word in checks.text(option, part).split(",")]
    words = [word for word in words if word.lower() not in ("", "none")]
    if not all(word.isdecimal() and 2 <= int(word) <= MAX_CONTEXT for word in words):
        raise OptionError(
            f"{option} is none, or numbers of units from 2 to {MAX_CONTEXT:,} such as 5,17,65, not {value!r}."
        )
    return tuple(sorted(set(map(int, words))))


def _classifiers(option: str, value: Any) -> tuple[Any, ...]:
    return tuple(
        one if hasattr(one, "fit") else checks.choice(option, one, CLASSIFIERS)
        for one in checks.several(value)
    ) or ("knn",)


def _folds(option: str, value: Any) -> str:
    text = str(value)
    if text not in ("", "split", "subject") and not (text.isdecimal() and int(text) >= 2):
        raise OptionError(f"{option} is split, subject or a number of folds from 2, not {value!r}.")
    return text


def _splits(option: str, value: Any) -> tuple[str, ...]:
    words = [checks.text(option, word) for word in checks.several(value)]
    return checks.several([split.strip() for word in words for split in word.split(",")])


_data = partial(Option, heading="Data")
_scoring = partial(Option, heading="Folds")
_model = partial(Option, heading="The model")
_registry = partial(Option, heading="The registry")


class ModelOptions(TypedDict, total=False):
    target: Annotated[
        Literal["level", "value"], _model("value predicts the rating itself, scored by CCC.", default="level")
    ]
    k: Annotated[
        int | str | tuple[int, int],
        _model("one-stage and a use MIN; b and c a channel for each k.", "MIN:MAX", "9:20", _k_range),
    ]
    classifier: Annotated[Classifiers, _model("The first stage.", default="knn", check=_classifiers)]
    scale: Annotated[Scale, _model("Whose means and SDs scale the features.", default="standard")]
    components: Annotated[
        int | float | str, _model("PCA, where there are more features.", "N|FRACTION|none", 100, _components)
    ]
    context: Annotated[
        int | str | Sequence[int],
        _model("Add each feature's mean, SD and slope over this many units.", "N,N,...|none", (), _widths),
    ]
    sample: Annotated[
        float, _model("Scale, project and pool this share of the training units.", "FRACTION", 1, _fraction)
    ]
    seed: Annotated[int, _model("Seeds the samples and the learners.", "N", 0, maximum=2**32 - 1)]
    emissions: Annotated[EmissionSource, _model("What k-NN's emissions are counted on.", default="training")]
    evidence_weight: Annotated[
        float, _model("What the pooled system multiplies its log likelihoods by.", "FRACTION", 0.5, _fraction)
    ]
    balance: Annotated[
        bool, _model("Weight the levels equally, and decide for UA.", default=False, negatable=True)
    ]
    smoothing: Annotated[
        float,
        _model("The last HMM's weight against a unit's own evidence; 0 is none.", "FRACTION", 1, _weight),
    ]
    run_lengths: Annotated[
        bool,
        _model("Let the HMMs expect label runs as regular as in training.", default=False, negatable=True),
    ]
    decoder: Annotated[Decoder, _model("Default: viterbi, or posterior with --balance or --smoothing.")]
    lag: Annotated[int, _model("How many later units the online decoder may see.", "N", 0, maximum=2**32 - 1)]


class _DataOptions(TypedDict, total=False):
    dimension: Annotated[Names, _data("Default: all.", "NAME", ())]
    where: Annotated[
        str, _data("Use only the sequences that meet this, such as \"subject <> 'P07'\".", "SQL")
    ]
    set: Annotated[Names, _data("A feature set. Default: all.", "NAME", ())]
    columns: Annotated[Names, _data("Features, by name or pattern. Default: all.", "GLOB", ())]
    fuse: Annotated[Literal["early", "late"], _data("late gives each set its own channels.", default="early")]
    delay: Annotated[float, _data("Pair each unit with the rating made this much later.", "SECONDS", 0)]


class _FoldOptions(TypedDict, total=False):
    cv: Annotated[
        int | str,
        _scoring("Default: split if train and devel have labels, else 5.", "split|subject|N", check=_folds),
    ]
    group_by: Annotated[Grouping, _scoring("What folds hold out.", default="subject")]
    fit_on: Annotated[
        Names,
        _scoring("The splits that the saved model is fitted on, such as train,devel.", "SPLITS", (), _splits),
    ]
    score_on: Annotated[
        Names, _scoring("The splits that --cv split scores. Default: devel.", "SPLITS", (), _splits)
    ]


class _SystemOption(TypedDict, total=False):
    system: Annotated[SystemName | Sequence[SystemName], _model("Default: the papers' four.", default=())]


class ExperimentOptions(_DataOptions, _FoldOptions, _SystemOption, ModelOptions, total=False):
    """The options that decide the results. A run logs these."""


class _RegistryOptions(TypedDict, total=False):
    register: Annotated[
        str, _registry("Add the model to MLflow's registry, as a new version of NAME.", "NAME")
    ]
    holdout: Annotated[
        str, _registry("Make it NAME@champion if its UA or CCC on this split is no worse.", "SPLIT")
    ]


class _ConfigOption(TypedDict, total=False):
    config: Annotated[
        PathLike, Option("Read options from a TOML file. Those given here override it.", "FILE")
    ]


class SweepOptions(ExperimentOptions, _ConfigOption, TrackOption, WorkerOptions, total=False):
    pass


class TrainOptions(
    ExperimentOptions, _RegistryOptions, _ConfigOption, TrackOption, WorkerOptions, total=False
):
    pass


class _RetrainOptions(TypedDict, total=False):
    if_changed: Annotated[
        bool, Option("Do nothing if the run's sequences and level rule are as they were.", default=False)
    ]
    dataset: Annotated[str, Option("Train on this dataset instead of the run's.", "NAME")]


class RetrainOptions(_RetrainOptions, WorkerOptions, _RegistryOptions, ExperimentOptions, total=False):
    pass
