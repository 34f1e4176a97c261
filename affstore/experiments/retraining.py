"""`retrain`: repeating a run on today's data."""

import json
import logging
from collections.abc import Mapping
from typing import Any

import polars as pl

from affstore.errors import NotFoundError, OptionError, listing
from affstore.experiments import training
from affstore.experiments.options import TrainOptions, read_config
from affstore.experiments.recording import Call
from affstore.experiments.registering import train_and_register
from affstore.experiments.selection import Selection, select
from affstore.models.recipe import CLASSIFIERS
from affstore.options import build
from affstore.tracking import saved_models
from affstore.tracking.tracker import Tracker
from affstore.warehouse.manifest import digest

log = logging.getLogger("affstore")
_SEQUENCES = pl.List(pl.String)
_CHANGES = {"added": _SEQUENCES, "changed": _SEQUENCES, "removed": _SEQUENCES, "levels_changed": pl.Boolean()}


def retrain(call: Call, reference: str, *, if_changed: bool, overrides: Mapping[str, Any]) -> pl.DataFrame:
    tracker = call.connection.open()
    run_id = saved_models.find_run(tracker, reference)
    run = tracker.finished_run(run_id)
    if run.data.tags.get("command") != "train":
        raise NotFoundError(f"Run {run_id} is not from `train` or `retrain`, so it cannot be retrained.")
    logged = read_config(tracker.download(f"{run.info.artifact_uri}/{training.CONFIG}"))
    if "classifier" not in overrides and (objects := set(logged["classifier"]) - set(CLASSIFIERS)):
        raise OptionError(
            f"Run {run_id} used {listing(objects)}. Pass it again: store.retrain(run, classifier=...)."
        )
    options = build(TrainOptions, logged | dict(overrides))
    request = digest([options.params(), options.register, options.holdout])
    with call.warehouse.snapshot(options.dataset) as snapshot:
        selection = select(snapshot, options.where)
    since, changes = run_id, _changes(tracker, run_id, selection)
    # A champion that beat its successor stays behind the data, and must not be retrained on it every night.
    if if_changed and run.data.tags.get("retrain_request") == request:
        successor = run.data.tags["retrained_as"]
        if not any((later := _changes(tracker, successor, selection)).values()):
            since, changes = successor, later
    said = [
        f"{what} {listing(names)}" if isinstance(names, list) else "the level rule changed"
        for what, names in changes.items()
        if names
    ]
    log.info("Since run %s: %s.", since, "; ".join(said) or "the data is unchanged")
    head = pl.DataFrame([changes], _CHANGES).with_columns(previous_run_id=pl.lit(run_id))
    if if_changed and not said:
        return head.select(pl.lit("unchanged").alias("status"), pl.all(), run_id=pl.lit(since))
    rows = train_and_register(call, options, {"retrained_from": run_id})
    tracker.client.set_tag(run_id, "retrained_as", rows["run_id"][0])
    tracker.client.set_tag(run_id, "retrain_request", request)
    return head.select(pl.lit("retrained").alias("status"), pl.all()).hstack(rows)


def _changes(tracker: Tracker, run_id: str, selection: Selection) -> dict[str, Any]:
    run, now = tracker.finished_run(run_id), training.contents(selection)
    before = json.loads(tracker.download(f"{run.info.artifact_uri}/{training.SEQUENCES}").read_bytes())
    rule = selection.dataset.rule(run.data.params["dimension"])
    return {
        "added": sorted(now.keys() - before.keys()),
        "changed": sorted(name for name in now.keys() & before.keys() if now[name] != before[name]),
        "removed": sorted(before.keys() - now.keys()),
        "levels_changed": rule.resolved != run.data.params["levels"],
    }
