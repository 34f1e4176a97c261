"""Adding a new run's model to the registry, and deciding whether it becomes the champion."""

import logging
from collections.abc import Mapping

import numpy as np
import polars as pl

from affstore.errors import InputError, listing
from affstore.experiments import training
from affstore.experiments.columns import match_sets
from affstore.experiments.leaks import find_overlap
from affstore.experiments.ownership import is_foreign, whose
from affstore.experiments.recording import Recorder
from affstore.experiments.request import Request
from affstore.experiments.scoring import check_levels, score_selection, with_enough_to_scale
from affstore.experiments.selection import Selection, select
from affstore.experiments.stored_input import with_steps
from affstore.models.model import Model
from affstore.result_warnings import Warnings
from affstore.tracking import saved_models
from affstore.tracking.saved_models import CHAMPION, SavedModel

log = logging.getLogger("affstore")


def train_and_register(
    recorder: Recorder, request: Request, tags: Mapping[str, str] | None = None
) -> pl.DataFrame:
    if request.register is None:
        return training.train(recorder, request, tags)
    saved_models.check_model_name(request.register)
    if request.holdout:
        with recorder.warehouse.snapshot(request.dataset) as snapshot:
            select(snapshot, splits=[request.holdout])  # a misspelt split should not wait for the training
    rows, tracker = training.train(recorder, request, tags), recorder.connection.open()
    version = saved_models.add_version(tracker, request.register, rows["run_id"][0])
    promoted, reason = _judge(recorder, request, rows["run_id"][0])
    if promoted:
        tracker.client.set_registered_model_alias(request.register, CHAMPION, str(version))
    verdict = "is now" if promoted else "is not"
    log.info("Version %d of %r %s the %s: %s", version, request.register, verdict, CHAMPION, reason)
    return rows.with_columns(version=version, promoted=promoted, reason=pl.lit(reason))


def _judge(recorder: Recorder, request: Request, run_id: str) -> tuple[bool, str]:
    """Whether the new run should take the alias, and why."""
    tracker, split = recorder.connection.open(), request.holdout
    champion = saved_models.aliased_run(tracker, str(request.register), CHAMPION)
    if champion is None:
        return True, "there was none yet."
    saved = [SavedModel.of(tracker, one) for one in (run_id, champion)]
    if is_foreign(saved[1], recorder.warehouse, request.dataset):
        return False, (
            f"the {CHAMPION} is {whose(saved[1])}, and shares no recording with this dataset. Register yours "
            "under another name, or move the alias yourself in `affstore ui`."
        )
    if not split:
        return False, "without --holdout SPLIT there is nothing to compare the two models on."
    trusted = [f"{type(one).__module__}.{type(one).__name__}" for one in request.configs()[0].classifier]
    new, old = (with_steps(one.load(trusted), recorder.warehouse) for one in saved)
    if len({(one.dimension, one.predicts_values, one.target.delay) for one in (new, old)}) > 1:
        return (
            False,
            f"the {CHAMPION} has another dimension, target or delay, so the scores cannot be compared.",
        )
    with recorder.warehouse.snapshot(request.dataset) as snapshot:
        # Sequences that --where leaves out have no say, unless its purpose was to hold out the whole split.
        offered = select(snapshot, request.where, warnings=Warnings(quiet=True))
        holdout = (
            offered.part(offered.in_splits([split]))
            if split in offered.splits
            else select(snapshot, splits=[split])
        )
        try:
            return _compare(new, old, holdout, split)
        except InputError as error:
            return False, f"the two cannot be compared, so move the alias yourself in `affstore ui`. {error}"


def _compare(new: Model, old: Model, holdout: Selection, split: str) -> tuple[bool, str]:
    """Score both on the holdout's subjects and recordings that neither was fitted on."""
    seen: set[str] = set()
    said = []
    for name, model in (("the new model", new), (f"the {CHAMPION}", old)):
        columns = match_sets(holdout.dataset, model.inputs.feature_sets)
        overlap = find_overlap(model.provenance, holdout, columns)
        owners = zip(holdout.names, holdout.subjects, strict=True)
        seen.update(overlap.recordings, (sequence for sequence, owner in owners if owner in overlap.subjects))
        if overlap.recordings:
            said.append(f"{name} was fitted on {split} ({listing(sorted(overlap.recordings), 3)})")
        elif overlap.subjects:
            said.append(f"{name} was fitted on subjects of {split} ({listing(sorted(overlap.subjects), 3)})")
    if len(seen) == len(holdout.names):
        return False, " and ".join(said) + "."
    warnings = Warnings()
    # A class that arrived since is one that the champion gets wrong.
    classes = old.target.rule.get("classes")
    if not classes or classes != new.target.rule["classes"][: len(classes)]:
        check_levels(old, holdout.dataset, old.dimension, warnings)
    fair = with_enough_to_scale([new, old], holdout.without(seen), warnings)
    name = "ccc" if new.predicts_values else "ua"
    scored = [score_selection(one, fair, one.dimension, warnings) for one in (new, old)]
    ours, theirs = (one.row[name] for one in scored)
    if new.predicts_values and np.nanmin(scored[0].truth.values) == np.nanmax(scored[0].truth.values):
        return False, f"the ratings of {split} never change, so CCC cannot judge the two."
    reason = f"its {name.upper()} on {split} is {ours:.4f}, against {theirs:.4f}."
    if said:
        reason += f" That leaves out {len(seen):,} sequence(s), as {' and '.join(said)}."
    return ours >= theirs, reason
