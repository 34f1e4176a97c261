"""`auto`: a search for a config of the pooled system, by subject-wise validation inside the training side.

It starts from one fixed config and leaves it only for a clear gain, because the best of many noisy scores is
mostly luck. An option that the user gave is not searched.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from affstore.errors import InputError
from affstore.models.channels import ChannelDecoder
from affstore.models.config import ModelConfig
from affstore.models.data import Labels, Sequences, number_subjects, offsets_of
from affstore.models.metrics import confusions, unweighted_accuracy, weighted_accuracy
from affstore.models.pipeline import first_stage_outputs, fit_pipeline
from affstore.models.systems import Pooled

_ALL = ("knn", "logistic", "boosting")
# What is tried for each option. The first values make the fixed config.
CANDIDATES: dict[str, Sequence[Any]] = {
    "scale": ("standard", "subject", "sequence"),
    "classifier": (_ALL, ("knn", "logistic"), ("knn",), ("logistic",), ("boosting",)),
    "evidence_weight": (0.5, 1.0, 0.2),
    "decoder": ("posterior", "viterbi"),
    "balance": (True,),
}
_INNER_FOLDS = 3
_INNER_UNITS = 6000  # that an inner fold is fitted on; units close in time add little to one another
Counts = dict[ModelConfig, np.ndarray]  # each candidate's (subjects, levels, levels) confusions


class Choice(NamedTuple):
    config: ModelConfig
    reason: str

    def as_dict(self) -> dict[str, Any]:
        """The searched options, as `train` takes them, and the reason."""
        options = {name: getattr(self.config, name) for name in CANDIDATES}
        return options | {"classifier": [str(one) for one in self.config.classifier], "reason": self.reason}


def search(data: Sequences, train: np.ndarray, labels: Labels, given: Mapping[str, Any]) -> Choice:
    """Choose a config from the sequences in the mask `train`. `given` holds checked `ModelOptions`."""
    space = {name: [given[name]] if name in given else list(values) for name, values in CANDIDATES.items()}
    fixed = ModelConfig.of("pooled", {**given, **{name: values[0] for name, values in space.items()}})
    fixed = _within_reach(fixed, data.per_unit(train) & (labels.levels >= 0))
    rated = train & np.logical_or.reduceat(labels.levels >= 0, offsets_of(data.lengths)[:-1])
    subjects = len(np.unique(number_subjects(data.subjects)[rated]))
    if all(len(values) == 1 for values in space.values()):
        return Choice(fixed, "The options given leave nothing to choose.")
    if subjects < 2:
        return _for_one_subject(fixed, data, rated, given)
    if "scale" not in given and (fixed.decoder == "online" or subjects == rated.sum()):
        space["scale"].remove("sequence")  # it would be the same as scaling by subject
    try:
        counts = _validate(data, rated, labels, fixed, space)
    except InputError:
        return Choice(fixed, "There are too few usable units to validate on, so this is the fixed config.")
    # Another scaling must beat the best that can be had without it.
    plain = _best(fixed, [config for config in counts if config.scale == fixed.scale], counts)
    best = _best(plain, [config for config in counts if config.scale != fixed.scale], counts)
    name = "UA" if fixed.balance else "WA"
    fixed_score, best_score = (_score(config, counts[config].sum(axis=0)) for config in (fixed, best))
    basis = f"Validated on {subjects} training subjects, the fixed config has {name} {fixed_score:.3f}"
    if best == fixed:
        return Choice(fixed, f"{basis}, and no other beats it by a standard error.")
    return Choice(best, f"{basis} and this one {best_score:.3f}, with each gain beyond its standard error.")


def _for_one_subject(
    fixed: ModelConfig, data: Sequences, rated: np.ndarray, given: Mapping[str, Any]
) -> Choice:
    """One person cannot show how people differ. A model of one that is meant for others assumes they do."""
    reason = "One training subject is too few to validate on, so this is the fixed config"
    trained = data.subjects[int(rated.argmax())]
    if "scale" in given or trained is None or set(data.subjects) <= {trained, None}:
        return Choice(fixed, f"{reason}.")
    return Choice(replace(fixed, scale="subject"), f"{reason}, scaled by subject as it is scored on others.")


def _best(incumbent: ModelConfig, challengers: Sequence[ModelConfig], counts: Counts) -> ModelConfig:
    """The config whose gain over the incumbent, less that gain's standard error, is largest and above 0."""

    def clear_gain(config: ModelConfig) -> float:
        own, other = counts[config], counts[incumbent]
        gain = _score(config, own.sum(axis=0)) - _score(config, other.sum(axis=0))
        # The jackknife: each of these leaves out one subject.
        gains = _score(config, own.sum(axis=0) - own) - _score(config, other.sum(axis=0) - other)
        return float(gain - gains.std() * np.sqrt(len(gains) - 1))

    return max([incumbent, *challengers], key=clear_gain)


def _score(config: ModelConfig, confusion: np.ndarray) -> np.ndarray:
    return unweighted_accuracy(confusion) if config.balance else weighted_accuracy(confusion)


def _validate(
    data: Sequences, rated: np.ndarray, labels: Labels, fixed: ModelConfig, space: Mapping[str, list[Any]]
) -> Counts:
    folds = data.inner_folds(data.per_unit(rated), _INNER_FOLDS)[offsets_of(data.lengths)[:-1]]
    parts: dict[ModelConfig, list[np.ndarray]] = {}
    for scale, fold in product(space["scale"], np.unique(folds[rated])):
        train, held_out = rated & (folds != fold), rated & (folds == fold)
        for config, counts in _score_fold(data, train, held_out, labels, replace(fixed, scale=scale), space):
            parts.setdefault(config, []).append(counts)
    return {config: np.concatenate(counts) for config, counts in parts.items()}


def _score_fold(
    data: Sequences,
    train: np.ndarray,
    held_out: np.ndarray,
    labels: Labels,
    base: ModelConfig,
    space: Mapping[str, list[Any]],
) -> Iterator[tuple[ModelConfig, np.ndarray]]:
    """Each candidate's confusions for each held-out subject. All come from one fit of every classifier."""
    labelled = data.per_unit(train) & (labels.levels >= 0)
    small = _within_reach(replace(base, sample=min(base.sample, _INNER_UNITS / labelled.sum())), labelled)
    pipeline = fit_pipeline(data, train, labels, small)
    (outputs,) = first_stage_outputs([pipeline], data, held_out)
    kinds = base.classifier * len(data.views)
    wanted = data.per_unit(held_out)
    subjects = np.unique(data.per_unit(number_subjects(data.subjects))[wanted], return_inverse=True)[1]
    channel_decoder = ChannelDecoder(pipeline.system.hmm, data.offsets(held_out))
    for classifier, weight, decoder in product(
        space["classifier"], space["evidence_weight"], space["decoder"]
    ):
        system = Pooled(replace(pipeline.system.hmm, decoder=decoder), small.ks, weight)
        chosen = [output for output, kind in zip(outputs, kinds, strict=True) if kind in classifier]
        levels = system.predict(chosen, channel_decoder, probabilities=False).levels
        config = replace(base, classifier=classifier, evidence_weight=weight, decoder=decoder)
        yield config, confusions(labels.levels[wanted], levels, subjects, labels.n_levels)


def _within_reach(config: ModelConfig, labelled: np.ndarray) -> ModelConfig:
    """Lower k to what a very small training side holds."""
    most = max(1, int(labelled.sum() * config.sample))
    return replace(config, k=(min(config.k[0], most), min(config.k[1], most)))
