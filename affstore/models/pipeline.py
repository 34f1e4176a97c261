"""Fitting and applying whole systems. Dimensions and trials share every step that they can."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from affstore.models.first_stage import FirstStage, Outputs
from affstore.models.hmm import Chain
from affstore.models.recipe import Recipe, Trial
from affstore.models.systems import LaterStages, Prediction
from affstore.models.training_side import training_sides
from affstore.models.units import Target, Units


@dataclass(frozen=True)
class Fitted:
    """One dimension's systems."""

    dimension: str
    own_scale: str | None
    first: list[FirstStage]  # per view
    later: LaterStages
    choice: dict[str, Any] = field(default_factory=dict)  # what auto chose, and why

    def only(self, trial: Trial) -> "Fitted":
        return replace(
            self, first=[stage.only(self.dimension) for stage in self.first], later=self.later.only(trial)
        )


def fit(
    units: Units, train: np.ndarray, targets: Mapping[str, Target], recipe: Recipe, trials: Sequence[Trial]
) -> list[Fitted]:
    """Fit the papers' systems on the sequences in the mask `train`. No other sequence's labels are read."""
    wanted = units.per_unit(train)
    k = max(trial.k_range(recipe.k_max)[1] for trial in trials) if "knn" in recipe.classifier else 0
    has_hmm = any(trial.system != "one-stage" for trial in trials)
    stages: dict[str, list[FirstStage]] = {name: [] for name in targets}
    outputs: Outputs = {name: [] for name in targets}
    for side in training_sides(units, wanted, targets, recipe):
        stage = side.fit(k)
        found = side.outputs(stage) if has_hmm else {}
        for name in side.targets:
            stages[name].append(stage)
            outputs[name] += found.get(name, [])
    fitted = []
    for name, target in targets.items():
        later = LaterStages(count_chain(units, wanted, target, recipe), list(trials), recipe.k_max)
        later.fit(outputs.pop(name), target.levels[wanted], units.stretches(train), recipe.seed)
        fitted.append(Fitted(name, recipe.own_scale, stages[name], later))
    return fitted


def count_chain(units: Units, wanted: np.ndarray, target: Target, recipe: Recipe) -> Chain:
    chain = Chain.count(target.levels[wanted], units.follows()[wanted], target.n_levels)
    return replace(chain, decoder=recipe.decoder, lag=recipe.lag, balance=recipe.balance)


def predict_all(fitted: Fitted, units: Units) -> Prediction:
    """For a single trial, on every sequence."""
    (prediction,) = predict([fitted], units, np.ones(len(units.lengths), bool)).values()
    return prediction


def predict(
    fitted: Iterable[Fitted], units: Units, sequences: np.ndarray, *, probabilities: bool = True
) -> dict[tuple[str, Trial], Prediction]:
    """Predict every unit of the sequences in the mask, for each dimension and trial."""
    wanted, bounds = units.per_unit(sequences), units.stretches(sequences)
    classified: dict[int, Outputs] = {}
    predictions: dict[tuple[str, Trial], Prediction] = {}
    for one in fitted:
        outputs = []
        for stage, reader in zip(one.first, units.readers(one.own_scale), strict=True):
            if id(stage) not in classified:  # a copy, so that the search's tables do not stay with the model
                classified[id(stage)] = replace(stage).classify(reader, wanted, units.scheduler)
            outputs += classified[id(stage)][one.dimension]
        found = one.later.predict(outputs, bounds, probabilities=probabilities)
        predictions |= {(one.dimension, trial): prediction for trial, prediction in found.items()}
    return predictions
