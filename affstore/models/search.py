"""`auto`: a search for a config, by subject-wise validation inside the training side.

It starts from one fixed config and leaves it only for a clear gain, because the best of many noisy scores is
mostly luck. An option that the user gave is not searched.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise, product
from typing import Any, NamedTuple

import numpy as np

from affstore.errors import InputError
from affstore.limits import MAX_CONTEXT_FEATURES
from affstore.models.agreement import concordance
from affstore.models.config import ModelConfig
from affstore.models.data import Labels, Sequences, number_subjects, offsets_of, sequence_levels
from affstore.models.metrics import unweighted_accuracy, weighted_accuracy
from affstore.models.projection import reduces
from affstore.models.validation import Validation, clear_winner, jackknifed
from affstore.options.declaration import defaults
from affstore.options.training import ModelOptions

_WITH_ONE_LOGISTIC = (("logistic", "boosting"), ("logistic",), ("boosting",))
# What is tried for each option. The first values make the fixed config.
CANDIDATES: dict[str, Sequence[Any]] = {
    "scale": ("standard", "subject", "sequence"),
    "context": ((5, 17, 65), (), (5, 17), (17, 65, 257), (65, 257, 1025)),
    "classifier": (
        ("unit-logistic", "logistic", "boosting"),
        ("unit-logistic", "logistic"),
        *_WITH_ONE_LOGISTIC,
    ),
    "evidence_weight": (0.3, 1.0, 0.1),
    "smoothing": (1.0, 0.3, 0.0),
    "run_lengths": (True, False),
    "decoder": ("posterior",),
    "balance": (True,),
}
_FOR_VALUES = ("scale", "context", "classifier")
_SCORES: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "UA": unweighted_accuracy,
    "WA": weighted_accuracy,
    "CCC": concordance,
}
Space = dict[str, list[Any]]


class Choice(NamedTuple):
    config: ModelConfig
    reason: str

    def as_dict(self) -> dict[str, Any]:
        """The searched options, as `train` takes them, and the reason."""
        options = {name: getattr(self.config, name) for name in searchable(self.config.target)}
        lists = {
            "classifier": [str(one) for one in self.config.classifier],
            "context": list(self.config.context),
        }
        return options | lists | {"reason": self.reason}


def searchable(target: str) -> Sequence[str]:
    return _FOR_VALUES if target == "value" else tuple(CANDIDATES)


def search(data: Sequences, train: np.ndarray, labels: Labels, given: Mapping[str, Any]) -> Choice:
    """Choose a config from the sequences in the mask `train`. `given` holds checked `ModelOptions`."""
    rated = data.with_any(data.per_unit(train) & (labels.levels >= 0))
    space = _space(data, rated, labels, given)
    system = "pooled" if labels.values is None else "one-stage"
    fixed = ModelConfig.of(system, {**given, **{name: values[0] for name, values in space.items()}})
    fixed = _within_reach(fixed, data.per_unit(train) & (labels.levels >= 0))
    if all(len(values) == 1 for values in space.values()):
        return Choice(fixed, "The options given leave nothing to choose.")
    subjects = {data.subjects[place] for place in np.flatnonzero(rated).tolist()}
    if len(subjects) == 1 and None not in subjects and set(data.subjects) - subjects - {None}:
        # One person cannot show how people differ. A model of one that is meant for others assumes they do.
        reason = "One training subject cannot show what suits others, so this is the fixed config"
        if "scale" in given:
            return Choice(fixed, f"{reason}.")
        return Choice(replace(fixed, scale="subject"), f"{reason}, scaled by subject.")
    try:
        return _validated(Validation(data, train, labels, fixed.seed), fixed, space, _groups(data, rated))
    except InputError:
        return Choice(fixed, "There are too few usable units to validate on, so this is the fixed config.")


def _validated(validation: Validation, fixed: ModelConfig, space: Space, groups: str) -> Choice:
    name = "CCC" if fixed.regresses else "UA" if fixed.balance else "WA"
    score = _SCORES[name]

    def best_of(incumbent: ModelConfig, *options: str, errors: float = 1) -> ModelConfig:
        values = product(*(space.get(option, [getattr(incumbent, option)]) for option in options))
        configs = [replace(incumbent, **dict(zip(options, own, strict=True))) for own in values]
        if len(configs) == 1:
            return incumbent
        scores = {place: jackknifed(validation.tallies(one), score) for place, one in enumerate(configs)}
        return configs[clear_winner(0, scores, errors)]

    # The vectors are chosen with the quickest learner alone.
    quick = replace(fixed, classifier=("logistic",)) if len(space["classifier"]) > 1 else fixed
    best = replace(best_of(best_of(quick, "scale"), "context"), classifier=fixed.classifier)
    if not best.context and len(space["classifier"]) > 1:
        space = space | {"classifier": list(_WITH_ONE_LOGISTIC)}
        best = replace(best, classifier=_WITH_ONE_LOGISTIC[0])
    # An ensemble is seldom truly worse than one of its members, so leaving it takes more.
    best = best_of(best, "classifier", errors=2)
    best = best_of(best_of(best, "evidence_weight", "smoothing"), "run_lengths")
    reached = jackknifed(validation.tallies(best), score)[0]
    verdict = "No change gains clearly" if best == fixed else "Each change from the fixed one gains clearly"
    return Choice(best, f"Validated on {groups}, this config has {name} {reached:.3f}. {verdict}.")


def _space(data: Sequences, rated: np.ndarray, labels: Labels, given: Mapping[str, Any]) -> Space:
    """The candidates that the data and the given options leave."""
    space = {name: list(CANDIDATES[name]) for name in searchable(given.get("target", "level"))}
    subjects = _count_subjects(data, rated)
    clip_levels = sequence_levels(labels.levels[data.per_unit(rated)], offsets_of(data.lengths[rated]))
    # Scaling by sequence would equal scaling by subject, or erase what tells clips apart.
    if given.get("decoder") == "online" or subjects == rated.sum() or clip_levels is not None:
        space["scale"].remove("sequence")
    if subjects == 1:
        space["scale"].remove("subject")
    components = given.get("components", defaults(ModelOptions)["components"])
    widths = [view.width for view in data.views if not reduces(components, view.width)]
    space["context"] = (
        [()] if max(widths, default=0) > MAX_CONTEXT_FEATURES else _contexts(data, rated, labels)
    )
    # With no context the two logistic regressions are one, and a unit alone says little of a slow rating.
    if labels.values is not None or not given.get("context", space["context"][0]):
        space["classifier"] = list(_WITH_ONE_LOGISTIC)
    if labels.values is None and not data.contiguous[data.per_unit(rated)].any():
        # No unit has a neighbour, so each is independent evidence and there is nothing to smooth.
        space |= {"evidence_weight": [1.0], "smoothing": [1.0], "run_lengths": [False]}
    if given.get("decoder") == "viterbi" and "smoothing" in space:
        space["smoothing"] = [1.0]
    return {name: [given[name]] if name in given else values for name, values in space.items()}


def _contexts(data: Sequences, rated: np.ndarray, labels: Labels) -> list[tuple[int, ...]]:
    """The widths that suit the lengths of the stretches and of the label runs."""
    longest = np.diff(data.offsets(rated)).max()
    units = data.per_unit(rated) & (labels.levels >= 0)
    runs = np.count_nonzero(units & (~data.contiguous | (labels.levels != np.roll(labels.levels, 1))))
    narrowest = units.sum() / max(1, runs) if labels.values is None else longest - 1  # values have no runs
    usual, *others = CANDIDATES["context"]
    suitable = [usual, *(widths for widths in others if min(widths, default=0) <= narrowest)]
    # Once a window spans every stretch from anywhere in it, a wider one is the same.
    distinct = (
        tuple(width for narrower, width in pairwise([1, *widths]) if narrower < 2 * longest - 1)
        for widths in suitable
    )
    return list(dict.fromkeys(distinct))


def _count_subjects(data: Sequences, rated: np.ndarray) -> int:
    return len(np.unique(number_subjects(data.subjects)[rated]))


def _groups(data: Sequences, rated: np.ndarray) -> str:
    subjects = _count_subjects(data, rated)
    if subjects > 1:
        return f"{subjects} training subjects"
    return f"one subject's {rated.sum()} sequences" if rated.sum() > 1 else "stretches of one sequence"


def _within_reach(config: ModelConfig, labelled: np.ndarray) -> ModelConfig:
    """Lower k to what a very small training side holds."""
    most = max(1, int(labelled.sum() * config.sample))
    return replace(config, k=(min(config.k[0], most), min(config.k[1], most)))
