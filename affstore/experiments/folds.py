"""Which sequences are fitted on, and which are scored. Masks have an entry for each sequence."""

import logging
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from affstore.errors import InputError, OptionError, listing
from affstore.experiments.options import TrainOptions
from affstore.experiments.selection import Selection
from affstore.models.units import numbered

log = logging.getLogger("affstore")


class Fold(NamedTuple):
    train: np.ndarray
    held_out: np.ndarray


@dataclass
class Plan:
    selection: Selection  # only the sequences that are used
    cv: str
    folds: list[Fold]
    final: np.ndarray  # what the saved model is fitted on
    warnings: dict[str, str] = field(default_factory=dict)  # shown, and logged as tags


def plan_folds(
    selection: Selection, dimensions: Sequence[str], sets: Collection[str], options: TrainOptions
) -> Plan:
    rated = np.any([selection.labelled(name) for name in dimensions], axis=0)
    rated_splits = set(selection.part(rated).splits)
    cv = options.cv or ("split" if options.score_on or {"train", "devel"} <= rated_splits else "5")
    plan = _by_split(selection, options) if cv == "split" else _cross_validated(selection, cv, options)
    if options.scale == "subject" and options.group_by == "subject" and options.decoder != "online":
        _need_subjects(plan.selection, "--scale subject")
    _report_leaks(plan, sets)
    return plan


def _by_split(selection: Selection, options: TrainOptions) -> Plan:
    scored = options.score_on or ("devel",)
    final = options.fit_on or ("train",)
    fitted = [split for split in final if split not in scored]
    if not fitted:
        raise OptionError(
            f"--fit-on {','.join(final)} leaves nothing to fit on while {listing(scored)} is scored."
        )
    selection = selection.part(selection.in_splits([*final, *scored]))
    fold = Fold(selection.in_splits(fitted), selection.in_splits(scored))
    log.info(
        "Fitting on %s (%d sequences) and scoring %s (%d).",
        listing(fitted),
        fold.train.sum(),
        listing(scored),
        fold.held_out.sum(),
    )
    if len(fitted) < len(final):
        log.info("The saved models are then fitted on %s, so the scores are not their own.", listing(final))
    return Plan(selection, "split", [fold], selection.in_splits(final))


def _cross_validated(selection: Selection, cv: str, options: TrainOptions) -> Plan:
    if options.score_on:
        raise OptionError("--score-on is for --cv split. Cross-validation scores every split in --fit-on.")
    used = (
        selection.in_splits(options.fit_on)
        if options.fit_on
        else np.array(selection.splits, object) != "test"
    )
    if not used.any():
        raise InputError("Only test sequences are selected, and those are used only if --fit-on names them.")
    selection, by = selection.part(used), options.group_by
    if by == "subject":
        _need_subjects(selection, "Cross-validation")
    groups = numbered(selection.subjects if by == "subject" else selection.names)
    if groups.max() == 0:
        way_out = "--group-by sequence holds out sequences instead." if len(groups) > 1 else "Ingest more."
        raise InputError(f"Cross-validation needs two {by}s or more, and there is one. {way_out}")
    count = groups.max() + 1 if cv == "subject" else min(int(cv), groups.max() + 1)
    log.info("Cross-validating over %d %ss in %d folds.", groups.max() + 1, by, count)
    folds = [Fold(groups % count != fold, groups % count == fold) for fold in range(count)]
    return Plan(selection, cv if cv == "subject" else str(count), folds, np.ones(len(groups), bool))


def _need_subjects(selection: Selection, purpose: str) -> None:
    if nameless := [
        name for name, subject in zip(selection.names, selection.subjects, strict=True) if subject is None
    ]:
        raise InputError(
            f"{purpose} needs subjects, and {listing(nameless, 5)} have none. Give them at ingest "
            "(a subject column, {subject} in a pattern, or --sequence-table), or pass --group-by sequence "
            "if no person is in two sequences."
        )


def _report_leaks(plan: Plan, sets: Collection[str]) -> None:
    names, subjects, recordings = (
        plan.selection.names,
        plan.selection.subjects,
        plan.selection.recordings(sets),
    )
    shared_subjects: set[str | None] = set()
    twins = set()
    for fold in plan.folds:
        train, held_out = np.flatnonzero(fold.train), np.flatnonzero(fold.held_out)
        shared_subjects |= {subjects[place] for place in train} & {subjects[place] for place in held_out}
        known = {recordings[place]: names[place] for place in train if recordings[place]}
        twins |= {
            " = ".join(sorted((known[recordings[place]], names[place])))
            for place in held_out
            if recordings[place] in known
        }
    if both := sorted(filter(None, shared_subjects)):
        plan.warnings["subjects_on_both_sides"] = (
            f"{len(both)} subject(s) are both fitted on and scored ({listing(both, 5)}), "
            "so the scores do not show how new people would fare."
        )
    if twins:
        plan.warnings["recordings_on_both_sides"] = (
            f"One recording is on both sides, which inflates the scores: {listing(sorted(twins), 5)}."
        )
    if None in subjects:
        log.info("Some subjects are unknown, so a person on both sides would go unnoticed.")
    for warning in plan.warnings.values():
        log.warning("%s", warning)
