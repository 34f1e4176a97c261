"""Preparing a request's data: its folds, and for each dimension the labels and features that may be used."""

import logging
from collections import defaultdict
from dataclasses import dataclass, replace

import numpy as np

from affstore.errors import InputError, listing
from affstore.experiments import leaks
from affstore.experiments.columns import choose_columns, without
from affstore.experiments.folds import Plan, plan_folds
from affstore.experiments.request import Request
from affstore.experiments.selection import Truth, select
from affstore.models.data import Sequences
from affstore.models.inputs import Columns, split_views
from affstore.result_warnings import Warnings
from affstore.warehouse.snapshots import Snapshot

log = logging.getLogger("affstore")


@dataclass(frozen=True)
class Experiment:
    """Dimensions that are fitted together, on the same folds and features."""

    plan: Plan
    columns: Columns
    data: Sequences
    truths: dict[str, Truth]
    warnings: dict[str, Warnings]  # by dimension

    def level_names(self, dimension: str) -> list[str]:
        return self.plan.selection.dataset.rule(dimension).names

    def level_values(self, dimension: str, train: np.ndarray) -> np.ndarray | None:
        """Each level's mean training value, for ratings that a rule has cut into levels."""
        rule = self.plan.selection.dataset.rule(dimension)
        if not rule.cuts:
            return None
        levels, values = self.truths[dimension]
        known = self.data.per_unit(train) & (levels >= 0)
        counts = np.bincount(levels[known], minlength=len(rule.names))
        sums = np.bincount(levels[known], values[known], len(rule.names))
        # A level that training never saw stands for its cut point.
        return np.where(counts, sums / np.maximum(counts, 1), [rule.cuts[0], *rule.cuts])


def prepare(snapshot: Snapshot, request: Request) -> tuple[Request, list[Experiment]]:
    """Returns the request with the defaults that depend on the data filled in, and its experiments.

    There is one experiment, unless a feature gives away some of the dimensions and not the others.
    """
    dataset, common = snapshot.dataset, Warnings()
    offered = select(snapshot, request.where, warnings=common)
    columns = choose_columns(dataset, request.set, request.columns)
    dimensions = list(request.dimension or dataset.dimensions)
    for name in dimensions:
        dataset.rule(name)
    if not dimensions:
        raise InputError(f"Dataset {dataset.name!r} has no labels. Ingest some with --label.")
    plan = plan_folds(offered, dimensions, request, common)
    _check_folds(plan, columns, common)
    truths = plan.selection.truths(dimensions, request.delay)
    warnings = {name: Warnings(common) for name in dimensions}
    truths = _learnable(truths, plan, warnings, request)
    groups: dict[tuple[str, ...], list[str]] = defaultdict(list)
    trained = plan.selection.part(np.any([fold.train for fold in plan.folds], axis=0))
    warnings = {name: warnings[name] for name in truths}
    for name, left_out in leaks.features_to_leave_out(trained, columns, request.columns, warnings).items():
        groups[left_out].append(name)
    experiments = []
    for left_out, names in groups.items():
        kept = without(columns, left_out)
        data = plan.selection.sequences(split_views(kept, late_fusion=request.fuse == "late"))
        experiments.append(Experiment(plan, kept, data, {name: truths[name] for name in names}, warnings))
    return replace(request, dimension=tuple(truths), cv=plan.cv, set=tuple(columns)), experiments


def _check_folds(plan: Plan, columns: Columns, warnings: Warnings) -> None:
    selection, overlap = plan.selection, leaks.Overlap()
    for train, held_out in plan.folds:
        fitted = leaks.provenance_of(selection.part(train), columns)
        overlap.update(leaks.find_overlap(fitted, selection.part(held_out), columns))
    overlap.warn(warnings)
    if None in selection.subjects:
        log.info("Some subjects are unknown, so a person on both sides would go unnoticed.")


def _learnable(
    truths: dict[str, Truth], plan: Plan, warnings: dict[str, Warnings], request: Request
) -> dict[str, Truth]:
    """Leave out the dimensions that cannot be modelled, which is an error if they were asked for by name."""
    problems, lengths = {}, plan.selection.lengths
    scored = np.repeat(np.any([fold.held_out for fold in plan.folds], axis=0), lengths)
    sides = [np.repeat(fold.train, lengths) for fold in plan.folds]
    for name, (levels, values) in truths.items():
        if not all((levels[side] >= 0).any() for side in [*sides, scored]):
            problem: str | None = "has no labels on one side of the split"
        elif request.target == "value":
            problem = _value_problem(values[np.any(sides, axis=0)])
        else:
            problem = _level_problem(name, [levels[side] for side in sides], plan, warnings[name])
        if problem:
            problems[name] = f"{name!r} {problem}"
        elif (levels < 0).any():
            unlabelled = f"{(levels < 0).sum():,}"
            log.info(
                "%s units have no %r label, so they are neither learnt from nor scored.", unlabelled, name
            )
    if problems and (request.dimension or len(problems) == len(truths)):
        raise InputError("; ".join(problems.values()) + ".")
    for problem in problems.values():
        log.warning("%s, so it is left out.", problem)
    return {name: truth for name, truth in truths.items() if name not in problems}


def _value_problem(trained: np.ndarray) -> str | None:
    if np.isnan(trained).all():
        return "holds text, and --target value needs numbers"
    return "has only one value to learn from" if np.nanmin(trained) == np.nanmax(trained) else None


def _level_problem(name: str, trained: list[np.ndarray], plan: Plan, warnings: Warnings) -> str | None:
    """`trained` holds each fold's training levels."""
    rule = plan.selection.dataset.rule(name)
    seen = np.array([np.bincount(own[own >= 0], minlength=len(rule.names)) for own in trained])
    if np.count_nonzero(seen.sum(axis=0)) < 2:
        return f"has only one level to learn from under its rule, {rule}"
    lacking = [rule.names[level] for level in np.flatnonzero(seen.min(axis=0) == 0)]
    if lacking:
        warnings.add("unseen_level", f"A training side has no unit of {name!r} at level {listing(lacking)}.")
    return None
