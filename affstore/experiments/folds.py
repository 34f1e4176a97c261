"""Which sequences are fitted on, and which are scored. Masks have an entry for each sequence."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from affstore.errors import InputError, OptionError, listing
from affstore.experiments.request import Request
from affstore.experiments.selection import Selection
from affstore.models.data import number_subjects
from affstore.result_warnings import Warnings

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


def plan_folds(selection: Selection, dimensions: Sequence[str], request: Request, warnings: Warnings) -> Plan:
    rated = np.any([selection.labelled(name) for name in dimensions], axis=0)
    rated_splits = set(selection.part(rated).splits)
    cv = request.cv or ("split" if request.score_on or {"train", "devel"} <= rated_splits else "5")
    plan = _by_split(selection, request) if cv == "split" else _cross_validated(selection, cv, request)
    if request.configs()[0].scale_by == "subject" and request.group_by == "subject":
        _need_subjects(plan.selection, "--scale subject")
    unused = without_split(selection.part(rated), request, plan.cv)
    if unused:
        warnings.add("unused_sequences", unused_warning(unused))
    return plan


def usable(selection: Selection, request: Request, cv: str) -> np.ndarray:
    """The sequences whose split lets them be fitted on or scored."""
    if cv == "split":
        splits = [*(request.fit_on or ["train"]), *(request.score_on or ["devel"])]
        return np.array([split in splits for split in selection.splits], bool)
    if request.fit_on:
        return np.array([split in request.fit_on for split in selection.splits], bool)
    return np.array([split != "test" for split in selection.splits], bool)


def without_split(selection: Selection, request: Request, cv: str) -> list[str]:
    """The sequences that are not used only because they have no split."""
    unused = selection.part(~usable(selection, request, cv))
    return [name for name, split in zip(unused.names, unused.splits, strict=True) if split is None]


def unused_warning(names: Sequence[str]) -> str:
    return (
        f"{len(names):,} sequence(s) have no split, so they are neither fitted on nor scored: "
        f"{listing(names, 5)}. Ingest them again with --split and --replace, or cross-validate with --cv 5."
    )


def _by_split(selection: Selection, request: Request) -> Plan:
    scored = request.score_on or ("devel",)
    final = request.fit_on or ("train",)
    fitted = [split for split in final if split not in scored]
    if not fitted:
        raise OptionError(
            f"--fit-on {','.join(final)} leaves nothing to fit on while {listing(scored)} is scored."
        )
    selection.check_splits([*final, *scored])
    selection = selection.part(usable(selection, request, "split"))
    fold = Fold(selection.in_splits(fitted), selection.in_splits(scored))
    log.info(
        "Fitting on %s (%d sequences) and scoring %s (%d).",
        listing(fitted),
        fold.train.sum(),
        listing(scored),
        fold.held_out.sum(),
    )
    if len(fitted) < len(final):
        log.info(
            "The saved models are then fitted on %s. These scores are from models fitted on %s only.",
            listing(final),
            listing(fitted),
        )
    return Plan(selection, "split", [fold], selection.in_splits(final))


def _cross_validated(selection: Selection, cv: str, request: Request) -> Plan:
    if request.score_on:
        raise OptionError("--score-on is for --cv split. Cross-validation scores every split in --fit-on.")
    selection.check_splits(request.fit_on)
    used = usable(selection, request, cv)
    if not used.any():
        raise InputError("Only test sequences are selected, and those are used only if --fit-on names them.")
    selection, by = selection.part(used), request.group_by
    if by == "subject":
        _need_subjects(selection, "Cross-validation")
    groups = number_subjects(selection.subjects if by == "subject" else selection.names)
    if groups.max() == 0:
        way_out = "--group-by sequence holds out sequences instead." if len(groups) > 1 else "Ingest more."
        raise InputError(f"Cross-validation needs two {by}s or more, and there is one. {way_out}")
    count = groups.max() + 1 if cv == "subject" else min(int(cv), groups.max() + 1)
    log.info("Cross-validating over %d %ss in %d folds.", groups.max() + 1, by, count)
    folds = [Fold(groups % count != fold, groups % count == fold) for fold in range(count)]
    return Plan(selection, cv if cv == "subject" else str(count), folds, np.ones(len(groups), bool))


def _need_subjects(selection: Selection, purpose: str) -> None:
    nameless = [
        name for name, subject in zip(selection.names, selection.subjects, strict=True) if not subject
    ]
    if nameless:
        raise InputError(
            f"{purpose} needs subjects, and {listing(nameless, 5)} have none. Give them at ingest "
            "(a subject column, {subject} in a pattern, or --sequence-table), or pass --group-by sequence "
            "if no person is in two sequences."
        )
