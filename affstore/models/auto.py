"""The `auto` system, which chooses its own recipe by subject-wise validation inside the training side."""

from collections.abc import Mapping, Sequence

import numpy as np

from affstore.models import pipeline
from affstore.models.pipeline import Fitted
from affstore.models.recipe import Recipe, Trial
from affstore.models.units import Target, Units


def fit_systems(
    units: Units, train: np.ndarray, targets: Mapping[str, Target], recipe: Recipe, trials: Sequence[Trial]
) -> list[Fitted]:
    papers = [trial for trial in trials if trial.system != "auto"]
    return pipeline.fit(units, train, targets, recipe, papers) if papers else []
