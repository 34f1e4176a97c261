"""One fold's work, which may run on another machine: fitting on it, and predicting what it holds out."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from affstore.experiments.folds import Fold
from affstore.models.config import ModelConfig
from affstore.models.data import Labels, Sequences
from affstore.models.delay import without_delay
from affstore.models.first_stage import Speedups
from affstore.models.pipeline import Pipeline, fit_pipelines, predict_pipelines
from affstore.models.projection import Projection
from affstore.models.search import Choice, search
from affstore.models.systems import AnyPrediction, System
from affstore.models.values import fit_value_pipelines

Key = tuple[str, int]  # a dimension, and a config's place among those asked for


class Task(NamedTuple):
    data: Sequences
    fold: Fold
    labels: dict[str, Labels]
    configs: Sequence[ModelConfig]
    model_options: Mapping[str, Any]
    speedups: Speedups
    probabilities: bool
    is_final: bool


class Fit(NamedTuple):
    """One config on one dimension, in one fold."""

    prediction: AnyPrediction | None
    system: System
    pipeline: Pipeline | None
    too_little: list[str]  # the held-out sequences that the saved model would refuse
    projections: Sequence[Projection]
    choice: Choice | None = None


def fit_fold(task: Task) -> dict[Key, Fit]:
    # The held-out labels are blanked here, so that nothing below could use them even by mistake.
    data, train = task.data, task.fold.train
    labels = {name: own.only(data.per_unit(train)) for name, own in task.labels.items()}
    if task.configs[0].target == "value":
        labels = {name: without_delay(data, train, own, task.configs[0]) for name, own in labels.items()}
    fits: dict[Key, Fit] = {}
    for regresses in (True, False):  # systems share a first stage only if it learns the same thing
        fixed = {
            place: config
            for place, config in enumerate(task.configs)
            if config.system != "auto" and config.regresses == regresses
        }
        fits.update(_fit(task, labels, fixed) if fixed else ())
    for place in (place for place, config in enumerate(task.configs) if config.system == "auto"):
        for name, own in labels.items():
            choice = search(data, train, own, task.model_options)
            for key, fit in _fit(task, {name: own}, {place: choice.config}):
                fits[key] = fit._replace(choice=choice)
    return fits


def _fit(
    task: Task, labels: Mapping[str, Labels], configs: Mapping[int, ModelConfig]
) -> Iterator[tuple[Key, Fit]]:
    (train, held_out), together = task.fold, list(configs.values())
    if together[0].target == "value":
        pipelines = {
            name: fit_value_pipelines(task.data, train, own, together, task.speedups)
            for name, own in labels.items()
        }
    else:
        pipelines = fit_pipelines(task.data, train, labels, together, task.speedups)
    predictions = {}
    if held_out.any():
        predictions = predict_pipelines(
            pipelines,
            task.data,
            held_out,
            probabilities=task.probabilities,
            scheduler=task.speedups.scheduler,
        )
    for name in labels:
        short = pipelines[name][0].scaling.too_little(task.data, held_out)
        too_little = [task.data.names[place] for place in np.flatnonzero(short).tolist()]
        projections = [stage.projection for stage in pipelines[name][0].first_stages]
        for number, (place, pipeline) in enumerate(zip(configs, pipelines[name], strict=True)):
            prediction = predictions[name][number] if predictions else None
            kept = pipeline if task.is_final else None
            yield (name, place), Fit(prediction, pipeline.system, kept, too_little, projections)
