"""Fitting on each fold and predicting what it holds out."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from affstore.errors import InputError, listing
from affstore.experiments.folds import Fold, Plan, plan_folds
from affstore.experiments.options import TrainOptions
from affstore.experiments.scoring import Scored, report_featureless
from affstore.experiments.selection import Columns, Selection, Truth, choose_columns, select
from affstore.models import pipeline
from affstore.models.auto import fit_systems
from affstore.models.model import split_views
from affstore.models.pipeline import Fitted
from affstore.models.readers import CachedReader
from affstore.models.recipe import Trial
from affstore.models.systems import Prediction
from affstore.models.training_side import share_searches
from affstore.models.units import Target, Units, numbered
from affstore.progress import track
from affstore.warehouse import Warehouse
from affstore.workers import cores, run_tasks

log = logging.getLogger("affstore")
Key = tuple[str, Trial]  # a dimension and a trial
_FOLDS_WORTH_SHARING = 3


class _Task(NamedTuple):
    units: Units
    fold: Fold
    targets: dict[str, Target]
    options: TrainOptions
    trials: list[Trial]
    detailed: bool
    keep_models: bool


@dataclass
class Experiment:
    options: TrainOptions  # with the defaults that depend on the data filled in
    offered: Selection  # what --where chose, whether or not the plan uses it
    plan: Plan
    columns: Columns
    truths: dict[str, Truth]
    units: Units

    def level_names(self, dimension: str) -> list[str]:
        return self.plan.selection.dataset.rule(dimension).names

    def evaluate(self, trials: list[Trial], *, detailed: bool) -> tuple[dict[Key, Scored], dict[Key, Fitted]]:
        """Score every dimension and trial on the held-out units.

        With `detailed`, predictions are kept and the final models are returned. Without, only the counts are
        kept, and the models are the first fold's, less their first stage.
        """
        plan, scheduler = self.plan, self.options.scheduler
        folds = list(plan.folds)
        if detailed and not np.array_equal(folds[-1].train, plan.final):
            folds.append(Fold(plan.final, np.zeros_like(plan.final)))
        if len(folds) >= _FOLDS_WORTH_SHARING and any(trial.system in ("a", "b", "c") for trial in trials):
            share_searches(self.units, self.options)
        # Several folds are spread over the cluster whole; a single fold spreads its searches.
        many = len(plan.folds) > 1
        units = replace(self.units, scheduler=None if many else scheduler)
        targets = {
            name: Target(truth.levels, len(self.level_names(name))) for name, truth in self.truths.items()
        }
        tasks = [
            _Task(units, fold, targets, self.options, trials, detailed, detailed and fold is folds[-1])
            for fold in folds
        ]
        results = run_tasks(_run_fold, tasks, jobs=1, scheduler=scheduler if many else None)
        scored = {
            (name, trial): Scored(plan.selection, name, truth, self.level_names(name))
            for name, truth in self.truths.items()
            for trial in trials
        }
        models: dict[Key, Fitted] = {}
        for number, (predictions, fitted) in enumerate(track(results, "Fitting", len(tasks))):
            by_key = {(one.dimension, trial): one for one in fitted for trial in one.later.trials}
            models = by_key if detailed or not models else models
            for key, prediction in predictions.items():
                values = self.level_values(key[0], folds[number].train) if detailed else None
                scored[key].add(folds[number].held_out, prediction, values, by_key[key].choice, keep=detailed)
        first = next(iter(scored.values()))
        first.check_features()
        report_featureless(first.featureless, first.units)
        return scored, models

    def level_values(self, dimension: str, train: np.ndarray) -> np.ndarray | None:
        """Each level's mean training value, for ratings that a rule has cut into levels."""
        rule = self.plan.selection.dataset.rule(dimension)
        if not rule.cuts:
            return None
        levels, values = self.truths[dimension]
        known = self.units.per_unit(train) & (levels >= 0)
        counts = np.bincount(levels[known], minlength=len(rule.names))
        sums = np.bincount(levels[known], values[known], len(rule.names))
        # A level that training never saw stands for its cut point.
        return np.where(counts, sums / np.maximum(counts, 1), [rule.cuts[0], *rule.cuts])


@contextmanager
def experiment(warehouse: Warehouse, options: TrainOptions) -> Iterator[Experiment]:
    """Choose the data, and keep its files in place until the block ends."""
    with (
        warehouse.snapshot(options.dataset) as snapshot,
        threadpool_limits(options.jobs and cores(options.jobs)),
    ):
        offered = select(snapshot, options.where)
        columns = choose_columns(snapshot.dataset, options.set, options.columns)
        dimensions = list(options.dimension or snapshot.dataset.dimensions)
        for name in dimensions:
            snapshot.dataset.rule(name)
        if not dimensions:
            raise InputError(f"Dataset {options.dataset!r} has no labels. Ingest some with --label.")
        plan = plan_folds(offered, dimensions, columns, options)
        selection = plan.selection
        views = split_views(columns, late=options.fuse == "late")
        readers = [snapshot.features(selection.names, view) for view in views]
        units = Units(
            [CachedReader(reader) for reader in readers],
            selection.lengths,
            numbered(selection.subjects),
            selection.unbroken(),
        )
        truths = _usable(
            selection.truths(dimensions, options.delay), plan, units, named=bool(options.dimension)
        )
        filled = replace(options, dimension=list(truths), cv=plan.cv, set=list(columns))
        yield Experiment(filled, offered, plan, columns, truths, units)


def _usable(truths: dict[str, Truth], plan: Plan, units: Units, *, named: bool) -> dict[str, Truth]:
    """Leave out the dimensions that cannot be modelled, which is an error if they were asked for by name."""
    problems = {}
    scored = units.per_unit(np.any([fold.held_out for fold in plan.folds], axis=0))
    for name, (levels, _) in truths.items():
        rule = plan.selection.dataset.rule(name)
        seen = [
            np.bincount(levels[units.per_unit(fold.train)] + 1, minlength=len(rule.names) + 1)[1:]
            for fold in plan.folds
        ]
        if not all(counts.any() for counts in seen) or not (levels[scored] >= 0).any():
            problems[name] = f"{name!r} has no labels on one side of the split"
        elif np.count_nonzero(np.sum(seen, axis=0)) < 2:
            problems[name] = f"{name!r} has only one level to learn from under its rule, {rule}"
        else:
            if lacking := [rule.names[level] for level in np.flatnonzero(np.min(seen, axis=0) == 0)]:
                log.warning("A training side has no unit of %r at level %s.", name, listing(lacking))
            if unlabelled := int((levels < 0).sum()):
                log.info(
                    "%s units have no %r label, so they are neither learnt from nor scored.",
                    f"{unlabelled:,}",
                    name,
                )
    if problems and (named or len(problems) == len(truths)):
        raise InputError("; ".join(problems.values()) + ".")
    for problem in problems.values():
        log.warning("%s, so it is left out.", problem)
    return {name: truth for name, truth in truths.items() if name not in problems}


def _run_fold(task: _Task) -> tuple[dict[Key, Prediction], list[Fitted]]:
    units, (train, held_out), targets, options, trials, detailed, keep_models = task
    # The held-out labels are blanked here, so that nothing below could use them even by mistake.
    hidden = ~units.per_unit(train)
    targets = {
        name: target._replace(levels=np.where(hidden, np.int8(-1), target.levels))
        for name, target in targets.items()
    }
    units = units.apart(held_out)
    fitted = fit_systems(units, train, targets, options, trials)
    predictions = pipeline.predict(fitted, units, held_out, probabilities=detailed) if held_out.any() else {}
    return predictions, fitted if keep_models else [replace(one, first=[]) for one in fitted]
