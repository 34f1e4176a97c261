"""`retrain`, and deciding whether a new model becomes the registry's champion."""

import json
import logging
from collections.abc import Mapping
from typing import Any

import polars as pl

from affstore.errors import InputError, NotFoundError, OptionError, listing
from affstore.experiments import training
from affstore.experiments.options import TrainOptions, read_config
from affstore.experiments.prediction import fitted_on, score_selection
from affstore.experiments.recording import Call
from affstore.experiments.selection import select
from affstore.models.recipe import CLASSIFIERS
from affstore.options import build
from affstore.tracking import saved_models
from affstore.tracking.saved_models import CHAMPION

log = logging.getLogger("affstore")
_CHANGES = {name: pl.List(pl.String) for name in ("added", "changed", "removed")} | {
    "levels_changed": pl.Boolean()
}


def train_and_register(
    call: Call, options: TrainOptions, tags: Mapping[str, str] | None = None
) -> pl.DataFrame:
    if options.register is None:
        return training.train(call, options, tags)
    saved_models.check_model_name(options.register)
    if options.holdout:
        with call.warehouse.snapshot(options.dataset) as snapshot:
            select(snapshot, splits=[options.holdout])  # a misspelt split should not wait for the training
    rows = training.train(call, options, tags)
    version = saved_models.add_version(call.connection.open(), options.register, rows["run_id"][0])
    promoted, reason = _judge(call, options, rows["run_id"][0])
    if promoted:
        call.connection.open().client.set_registered_model_alias(options.register, CHAMPION, str(version))
    log.info(
        "Version %d of %r %s the %s: %s",
        version,
        options.register,
        "is now" if promoted else "is not",
        CHAMPION,
        reason,
    )
    return rows.with_columns(version=version, promoted=promoted, reason=pl.lit(reason))


def retrain(call: Call, reference: str, *, if_changed: bool, overrides: Mapping[str, Any]) -> pl.DataFrame:
    run_id = saved_models.find_run(call.connection.open(), reference)
    run = call.connection.open().finished_run(run_id)
    if run.data.tags.get("command") != "train":
        raise NotFoundError(f"Run {run_id} is not from `train` or `retrain`, so it cannot be retrained.")
    logged = read_config(call.connection.open().download(f"{run.info.artifact_uri}/{training.CONFIG}"))
    if "classifier" not in overrides and (objects := set(logged["classifier"]) - set(CLASSIFIERS)):
        raise OptionError(
            f"Run {run_id} used {listing(objects)}. Pass it again: store.retrain(run, classifier=...)."
        )
    options = build(TrainOptions, logged | dict(overrides))
    before = json.loads(
        call.connection.open().download(f"{run.info.artifact_uri}/{training.SEQUENCES}").read_bytes()
    )
    with call.warehouse.snapshot(options.dataset) as snapshot:
        now = training.contents(select(snapshot, options.where))
        changes = {
            "added": sorted(now.keys() - before.keys()),
            "changed": sorted(name for name in now.keys() & before.keys() if now[name] != before[name]),
            "removed": sorted(before.keys() - now.keys()),
            "levels_changed": snapshot.dataset.rule(options.dimension[0]).resolved
            != run.data.params["levels"],
        }
    said = [
        f"{what} {listing(names)}" if isinstance(names, list) else "the level rule changed"
        for what, names in changes.items()
        if names
    ]
    log.info("Since run %s: %s.", run_id, "; ".join(said) or "the data is unchanged")
    head = pl.DataFrame([changes], _CHANGES).with_columns(previous_run_id=pl.lit(run_id))
    if if_changed and not said:
        return head.select(pl.lit("unchanged").alias("status"), pl.all(), run_id=pl.lit(run_id))
    rows = train_and_register(call, options, {"retrained_from": run_id})
    call.connection.open().client.set_tag(run_id, "retrained_as", rows["run_id"][0])
    return head.select(pl.lit("retrained").alias("status"), pl.all()).hstack(rows)


def _judge(call: Call, options: TrainOptions, run_id: str) -> tuple[bool, str]:
    """Whether the new run should take the alias, and why."""
    champion = saved_models.aliased_run(call.connection.open(), str(options.register), CHAMPION)
    if champion is None:
        return True, "there was none yet."
    if not options.holdout:
        return False, "without --holdout SPLIT there is nothing to compare the two models on."
    new, old = (saved_models.load(call.connection.open(), one) for one in (run_id, champion))
    if (new.dimension, new.about["delay"]) != (old.dimension, old.about["delay"]):
        return False, f"the {CHAMPION} is for another dimension or delay, so their scores cannot be compared."
    with call.warehouse.snapshot(options.dataset) as snapshot:
        holdout = select(snapshot, splits=[options.holdout])
        for name, model in (("the new model", new), (f"the {CHAMPION}", old)):
            if (seen := fitted_on(model, holdout)).any():
                return (
                    False,
                    f"{name} was fitted on {options.holdout} ({listing(holdout.part(seen).names, 3)}).",
                )
        try:
            new_ua, old_ua = (
                score_selection(model, holdout, model.dimension).row["ua"] for model in (new, old)
            )
        except InputError as error:
            return False, f"the two cannot be compared. {error}"
    return new_ua >= old_ua, f"its UA on {options.holdout} is {new_ua:.4f}, against {old_ua:.4f}."
