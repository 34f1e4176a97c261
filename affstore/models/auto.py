"""The `auto` system, which chooses its own recipe by subject-wise validation inside the training side.

It starts from one fixed recipe and leaves it only for a clear gain, because the best of many noisy scores is
mostly luck. It aims for UA throughout.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import product
from typing import NamedTuple

import numpy as np

from affstore.errors import InputError
from affstore.models import pipeline
from affstore.models.first_stage import FirstStage
from affstore.models.hmm import bounds_of
from affstore.models.pipeline import Fitted, count_chain
from affstore.models.recipe import Recipe, Trial
from affstore.models.scores import confusions, unweighted_accuracy
from affstore.models.systems import LaterStages
from affstore.models.training_side import training_sides
from affstore.models.units import Target, Units

_CLASSIFIERS = ("knn", "logistic", "boosting")
_FEWEST_SUBJECTS = 5
_INNER_FOLDS = 3
_INNER_UNITS = 6000  # that an inner fold is fitted on; units close in time add little to one another


class Choice(NamedTuple):
    scale: str
    channels: tuple[str, ...]
    weight: float  # below 1, because the units of a sequence are not independent evidence
    decoder: str


_FIXED = Choice("subject", _CLASSIFIERS, 0.5, "posterior")


def fit_systems(
    units: Units, train: np.ndarray, targets: Mapping[str, Target], recipe: Recipe, trials: Sequence[Trial]
) -> list[Fitted]:
    """Fit the papers' systems together, and `auto` for each dimension by itself."""
    papers = [trial for trial in trials if trial.system != "auto"]
    fitted = pipeline.fit(units, train, targets, recipe, papers) if papers else []
    if len(papers) < len(trials):
        fitted += [_fit_auto(units, train, name, target, recipe) for name, target in targets.items()]
    return fitted


def _fit_auto(units: Units, train: np.ndarray, dimension: str, target: Target, given: Recipe) -> Fitted:
    choice, reason = _choose(units, train, target, given)
    recipe = _recipe(given, choice)
    first = _first_stages(units, train, {dimension: target}, recipe)
    later = _later_stages(units, train, target, recipe, choice.weight)
    return Fitted(dimension, recipe.own_scale, first, later, choice._asdict() | {"reason": reason})


def _choose(units: Units, train: np.ndarray, target: Target, given: Recipe) -> tuple[Choice, str]:
    fixed = _FIXED._replace(decoder="online") if given.decoder == "online" else _FIXED
    rated = train & np.logical_or.reduceat(target.levels >= 0, bounds_of(units.lengths)[:-1])
    subjects = len(np.unique(units.subjects[rated]))
    if subjects < _FEWEST_SUBJECTS:
        return (
            fixed,
            f"{subjects} training subject(s) are too few to validate on, so this is the fixed recipe.",
        )
    results: dict[Choice, list[np.ndarray]] = {}
    try:
        for choice, counts in _validate(units, rated, target, given):
            results.setdefault(choice, []).append(counts)
    except InputError:
        return fixed, "There are too few usable units to validate on, so this is the fixed recipe."
    by_subject = {choice: np.concatenate(counts) for choice, counts in results.items()}
    scores = {choice: float(unweighted_accuracy(counts.sum(axis=0))) for choice, counts in by_subject.items()}
    errors = {choice: _standard_error(counts, by_subject[fixed]) for choice, counts in by_subject.items()}
    best = max([fixed, *scores], key=lambda choice: scores[choice] - errors[choice])
    basis = f"Validated on {subjects} training subjects, the fixed recipe has UA {scores[fixed]:.3f}"
    if best == fixed:
        return fixed, f"{basis}, and no other beats it by a standard error."
    return (
        best,
        f"{basis} and this one {scores[best]:.3f}, a gain beyond its standard error of {errors[best]:.3f}.",
    )


def _validate(
    units: Units, rated: np.ndarray, target: Target, given: Recipe
) -> Iterator[tuple[Choice, np.ndarray]]:
    """Yield each candidate's confusion counts per held-out subject, for each inner fold."""
    folds = units.inner_folds(units.per_unit(rated), _INNER_FOLDS)[bounds_of(units.lengths)[:-1]]
    online = given.decoder == "online"
    # Scaling by sequence is the same as by subject online, and where each subject has one sequence.
    alike = online or len(np.unique(units.subjects[rated])) == rated.sum()
    scales = ["subject", "standard"] + ([] if alike else ["sequence"])
    channel_sets = [_CLASSIFIERS, _CLASSIFIERS[:2], *zip(_CLASSIFIERS, strict=True)]
    for scale, fold in product(scales, range(_INNER_FOLDS)):
        train, held_out = rated & (folds != fold), rated & (folds == fold)
        wanted, bounds = units.per_unit(held_out), units.stretches(held_out)
        share = _INNER_UNITS / (units.per_unit(train) & (target.levels >= 0)).sum()
        recipe = replace(_recipe(given, _FIXED._replace(scale=scale)), sample=min(given.sample, share))
        stages = zip(
            _first_stages(units, train, {"": target}, recipe), units.readers(recipe.own_scale), strict=True
        )
        views = [stage.classify(reader, wanted, units.scheduler)[""] for stage, reader in stages]
        subjects = np.unique(units.per_unit(units.subjects)[wanted], return_inverse=True)[1]
        base = _later_stages(units, train, target, recipe, 1.0)
        for channels in channel_sets:
            evidence = base.pooled([view[_CLASSIFIERS.index(name)] for view in views for name in channels])
            for weight, decoder in product(
                (1.0, 0.5, 0.2), ["online"] if online else ["posterior", "viterbi"]
            ):
                (levels,) = replace(base.chain, decoder=decoder).decode([evidence.times(weight)], bounds)
                counts = confusions(target.levels[wanted], levels, subjects, target.n_levels)
                yield Choice(scale, channels, weight, decoder), counts


def _standard_error(counts: np.ndarray, others: np.ndarray) -> float:
    """Of the difference in pooled UA, by leaving out one subject at a time."""
    gains = unweighted_accuracy(counts.sum(axis=0) - counts) - unweighted_accuracy(
        others.sum(axis=0) - others
    )
    return float(gains.std() * np.sqrt(len(gains) - 1))


def _recipe(given: Recipe, choice: Choice) -> Recipe:
    decoder = "online" if given.decoder == "online" else choice.decoder
    return replace(given, scale=choice.scale, classifier=choice.channels, decoder=decoder, balance=True)


def _first_stages(
    units: Units, train: np.ndarray, targets: Mapping[str, Target], recipe: Recipe
) -> list[FirstStage]:
    sides = training_sides(units, units.per_unit(train), targets, recipe)
    return [
        side.fit(min(recipe.k_max, len(side.rows)) if "knn" in recipe.classifier else 0) for side in sides
    ]


def _later_stages(
    units: Units, train: np.ndarray, target: Target, recipe: Recipe, weight: float
) -> LaterStages:
    chain = count_chain(units, units.per_unit(train), target, recipe)
    return LaterStages(chain, [recipe.trial("auto")], recipe.k_max, weight=weight)
