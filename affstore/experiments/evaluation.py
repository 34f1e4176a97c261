"""Fitting on each fold and predicting what it holds out."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from affstore.experiments.experiment import Experiment
from affstore.experiments.folds import Fold
from affstore.experiments.held_out import HeldOut, HeldOutLevels, HeldOutValues
from affstore.experiments.request import Request
from affstore.models.config import ModelConfig
from affstore.models.data import Labels, Sequences, number_subjects, offsets_of, sequence_levels
from affstore.models.delay import without_delay
from affstore.models.first_stage import Speedups
from affstore.models.model import featureless_warning
from affstore.models.pipeline import Pipeline, fit_pipelines, neighbour_graphs, predict_pipelines
from affstore.models.projection import Projection
from affstore.models.search import Choice, search
from affstore.models.systems import AnyPrediction, System
from affstore.models.values import fit_value_pipelines
from affstore.progress import track
from affstore.result_warnings import Warnings
from affstore.workers import run_tasks

_FOLDS_WORTH_SHARING = 3
Key = tuple[str, int]  # a dimension, and a config's place among those asked for


@dataclass
class Outcome:
    """One config on one dimension, over all the folds."""

    config: ModelConfig  # as it was asked for
    held_out: HeldOut
    # The final model, or where there is none, only the first fold's system.
    system: System
    pipeline: Pipeline | None = None
    # What auto chose for each fit. The last is the final model's.
    choices: list[Choice] = field(default_factory=list)
    too_little: list[str] = field(default_factory=list)
    projections: Sequence[Projection] = ()  # of the last fit


class _Task(NamedTuple):
    data: Sequences
    fold: Fold
    labels: dict[str, Labels]
    configs: Sequence[ModelConfig]
    model_options: Mapping[str, Any]
    speedups: Speedups
    probabilities: bool
    is_final: bool


class _Fit(NamedTuple):
    """One config on one dimension, in one fold."""

    prediction: AnyPrediction | None
    system: System
    pipeline: Pipeline | None
    too_little: list[str]  # the held-out sequences that the saved model would refuse
    projections: Sequence[Projection]
    choice: Choice | None = None


def evaluate(
    experiment: Experiment, request: Request, configs: Sequence[ModelConfig], *, with_models: bool
) -> list[Outcome]:
    """Score every dimension and config. `with_models` also keeps the predictions and final models."""
    plan, data = experiment.plan, experiment.data
    folds = list(plan.folds)
    if with_models and not np.array_equal(folds[-1].train, plan.final):
        folds.append(Fold(plan.final, np.zeros_like(plan.final)))
    # Several folds are spread over the cluster whole; a single fold spreads its searches.
    for_folds, for_searches = (request.scheduler, None) if len(plan.folds) > 1 else (None, request.scheduler)
    fixed = [config for config in configs if config.system != "auto"]
    shares_search = (
        fixed
        and fixed[0].target == "level"
        and len(folds) >= _FOLDS_WORTH_SHARING
        and _same_scaling_in_all(data, folds, fixed[0])
    )
    speedups = Speedups(neighbour_graphs(data, fixed) if shares_search else {}, for_searches)
    for_values = configs[0].target == "value"
    labels = {
        name: Labels(truth.levels, len(experiment.level_names(name)), truth.values if for_values else None)
        for name, truth in experiment.truths.items()
    }
    # A clip's answer comes from its probabilities.
    has_clips = any(
        sequence_levels(own.levels, offsets_of(data.lengths)) is not None for own in labels.values()
    )
    final = folds[-1] if with_models else None
    tasks = [
        _Task(
            data,
            fold,
            labels,
            configs,
            request.model_options,
            speedups,
            with_models or has_clips,
            fold is final,
        )
        for fold in folds
    ]
    outcomes: dict[Key, Outcome] = {}
    results = track(run_tasks(_run_fold, tasks, jobs=1, scheduler=for_folds), "Fitting", len(tasks))
    for fits, fold in zip(results, folds, strict=True):
        for (name, place), fit in fits.items():
            if (name, place) not in outcomes:
                about = plan.selection, name, experiment.truths[name]
                held_out = (
                    HeldOutValues(*about)
                    if for_values
                    else HeldOutLevels(*about, experiment.level_names(name), keep=with_models)
                )
                outcomes[name, place] = Outcome(configs[place], held_out, fit.system)
            _add(
                outcomes[name, place],
                fit,
                fold,
                experiment.level_values(name, fold.train) if with_models and not for_values else None,
            )
    first = next(iter(outcomes.values())).held_out
    first.check_features()
    shared = Warnings()
    shared.add("featureless", featureless_warning(first.featureless, first.units))
    for name in labels:
        experiment.warnings[name].update(shared)
    return [outcomes[name, place] for name in labels for place in range(len(configs))]


def _add(outcome: Outcome, fit: _Fit, fold: Fold, level_values: np.ndarray | None) -> None:
    if fit.prediction:
        outcome.held_out.add(fold.held_out, fit.prediction, fit.system, level_values)
    if fit.pipeline:
        outcome.system, outcome.pipeline = fit.system, fit.pipeline
    outcome.too_little += fit.too_little
    outcome.projections = fit.projections
    if fit.choice:
        outcome.choices.append(fit.choice)


def _same_scaling_in_all(data: Sequences, folds: Sequence[Fold], config: ModelConfig) -> bool:
    """A subject whom a fold divides is scaled by the training part alone."""
    subjects = number_subjects(data.subjects)
    divided = (np.isin(subjects[fold.train], subjects[~fold.train]).any() for fold in folds)
    return config.scale_by != "subject" or not any(divided)


def _run_fold(task: _Task) -> dict[Key, _Fit]:
    # The held-out labels are blanked here, so that nothing below could use them even by mistake.
    data, train = task.data, task.fold.train
    labels = {name: own.only(data.per_unit(train)) for name, own in task.labels.items()}
    if task.configs[0].target == "value":
        labels = {name: without_delay(data, train, own, task.configs[0]) for name, own in labels.items()}
    fits: dict[Key, _Fit] = {}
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
    task: _Task, labels: Mapping[str, Labels], configs: Mapping[int, ModelConfig]
) -> Iterator[tuple[Key, _Fit]]:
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
            yield (
                (name, place),
                _Fit(
                    prediction, pipeline.system, pipeline if task.is_final else None, too_little, projections
                ),
            )
