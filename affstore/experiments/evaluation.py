"""Evaluating configs: sharing out the folds, and gathering what each gives."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from affstore.experiments.experiment import Experiment
from affstore.experiments.fitting import Fit, Key, Task, fit_fold
from affstore.experiments.folds import Fold
from affstore.experiments.held_out import HeldOut, HeldOutLevels, HeldOutValues
from affstore.experiments.request import Request
from affstore.models.config import ModelConfig
from affstore.models.data import Labels, Sequences, number_subjects, offsets_of, sequence_levels
from affstore.models.first_stage import Speedups
from affstore.models.model import featureless_warning
from affstore.models.pipeline import Pipeline, neighbour_graphs
from affstore.models.projection import Projection
from affstore.models.search import Choice
from affstore.models.systems import System
from affstore.progress import track
from affstore.result_warnings import Warnings
from affstore.workers import run_tasks

_FOLDS_WORTH_SHARING = 3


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
    for_values = request.target == "value"
    is_worth_it = fixed and not for_values and len(folds) >= _FOLDS_WORTH_SHARING
    shares_search = is_worth_it and _same_scaling_in_all(data, folds, fixed[0])
    speedups = Speedups(neighbour_graphs(data, fixed) if shares_search else {}, for_searches)
    labels = {
        name: Labels(truth.levels, len(experiment.level_names(name)), truth.values if for_values else None)
        for name, truth in experiment.truths.items()
    }
    # A clip's answer comes from its probabilities.
    has_clips = any(
        sequence_levels(own.levels, offsets_of(data.lengths)) is not None for own in labels.values()
    )
    final, probabilities = folds[-1] if with_models else None, with_models or has_clips
    tasks = [
        Task(data, fold, labels, configs, request.model_options, speedups, probabilities, fold is final)
        for fold in folds
    ]
    outcomes: dict[Key, Outcome] = {}
    results = track(run_tasks(fit_fold, tasks, jobs=1, scheduler=for_folds), "Fitting", len(tasks))
    for fits, fold in zip(results, folds, strict=True):
        for (name, place), fit in fits.items():
            if (name, place) not in outcomes:
                held_out = _held_out(experiment, name, request.target, keep=with_models)
                outcomes[name, place] = Outcome(configs[place], held_out, fit.system)
            means = experiment.level_values(name, fold.train) if with_models and not for_values else None
            _add(outcomes[name, place], fit, fold, means)
    first = next(iter(outcomes.values())).held_out
    first.check_features()
    shared = Warnings()
    shared.add("featureless", featureless_warning(first.featureless, first.units))
    for name in labels:
        experiment.warnings[name].update(shared)
    return [outcomes[name, place] for name in labels for place in range(len(configs))]


def _held_out(experiment: Experiment, dimension: str, target: str, *, keep: bool) -> HeldOut:
    about = experiment.plan.selection, dimension, experiment.truths[dimension]
    if target == "value":
        return HeldOutValues(*about)
    return HeldOutLevels(*about, experiment.level_names(dimension), keep)


def _add(outcome: Outcome, fit: Fit, fold: Fold, level_values: np.ndarray | None) -> None:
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
