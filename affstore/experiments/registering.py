"""Adding a new run's model to the registry, and deciding whether it becomes the champion."""

import logging
from collections.abc import Mapping

import polars as pl

from affstore.errors import InputError, listing
from affstore.experiments import training
from affstore.experiments.options import TrainOptions
from affstore.experiments.prediction import check_levels, fitted_on, score_selection
from affstore.experiments.rates import with_steps
from affstore.experiments.recording import Call
from affstore.experiments.selection import select
from affstore.tracking import saved_models
from affstore.tracking.saved_models import CHAMPION

log = logging.getLogger("affstore")


def train_and_register(
    call: Call, options: TrainOptions, tags: Mapping[str, str] | None = None
) -> pl.DataFrame:
    if options.register is None:
        return training.train(call, options, tags)
    saved_models.check_model_name(options.register)
    if options.holdout:
        with call.warehouse.snapshot(options.dataset) as snapshot:
            select(snapshot, splits=[options.holdout])  # a misspelt split should not wait for the training
    rows, tracker = training.train(call, options, tags), call.connection.open()
    version = saved_models.add_version(tracker, options.register, rows["run_id"][0])
    promoted, reason = _judge(call, options, rows["run_id"][0])
    if promoted:
        tracker.client.set_registered_model_alias(options.register, CHAMPION, str(version))
    verdict = "is now" if promoted else "is not"
    log.info("Version %d of %r %s the %s: %s", version, options.register, verdict, CHAMPION, reason)
    return rows.with_columns(version=version, promoted=promoted, reason=pl.lit(reason))


def _judge(call: Call, options: TrainOptions, run_id: str) -> tuple[bool, str]:
    """Whether the new run should take the alias, and why."""
    tracker, split = call.connection.open(), options.holdout
    champion = saved_models.aliased_run(tracker, str(options.register), CHAMPION)
    if champion is None:
        return True, "there was none yet."
    if not split:
        return False, "without --holdout SPLIT there is nothing to compare the two models on."
    trusted = [f"{type(one).__module__}.{type(one).__name__}" for one in options.classifier]
    new, old = (
        with_steps(saved_models.load(tracker, one, trusted), call.warehouse) for one in (run_id, champion)
    )
    if (new.dimension, new.about["delay"]) != (old.dimension, old.about["delay"]):
        return False, f"the {CHAMPION} is for another dimension or delay, so their scores cannot be compared."
    with call.warehouse.snapshot(options.dataset) as snapshot:
        # Sequences that --where leaves out have no say, unless its purpose was to hold out the whole split.
        within = options.where if split in select(snapshot, options.where).splits else None
        holdout = select(snapshot, within, [split])
        try:
            for name, model in (("the new model", new), (f"the {CHAMPION}", old)):
                if (seen := fitted_on(model, holdout)).any():
                    return False, f"{name} was fitted on {split} ({listing(holdout.part(seen).names, 3)})."
            # A class that arrived since is one that the champion gets wrong.
            classes = old.about["levels"]["classes"]
            if not classes or classes != new.about["levels"]["classes"][: len(classes)]:
                check_levels(old, snapshot.dataset, old.dimension)
            new_ua, old_ua = (score_selection(one, holdout, one.dimension).row["ua"] for one in (new, old))
        except InputError as error:
            return False, f"the two cannot be compared, so move the alias yourself in `affstore ui`. {error}"
    return new_ua >= old_ua, f"its UA on {split} is {new_ua:.4f}, against {old_ua:.4f}."
