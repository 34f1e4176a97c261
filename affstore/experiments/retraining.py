"""`retrain`: repeating a run on today's data."""

import json
import logging
from collections.abc import Mapping
from typing import Any

import polars as pl

from affstore.errors import NotFoundError, OptionError, listing
from affstore.experiments import folds, training
from affstore.experiments.recording import Recorder
from affstore.experiments.registry import train_and_register
from affstore.experiments.request import Request, read_config
from affstore.experiments.selection import Selection, select
from affstore.models.search import CANDIDATES
from affstore.options.training import CLASSIFIERS
from affstore.result_warnings import Warnings
from affstore.tracking.tracker import Tracker
from affstore.warehouse.manifest import digest

log = logging.getLogger("affstore")
_SEQUENCES = pl.List(pl.String)
_CHANGES = {"added": _SEQUENCES, "changed": _SEQUENCES, "removed": _SEQUENCES, "levels_changed": pl.Boolean()}


def retrain(
    recorder: Recorder, run_id: str, overrides: Mapping[str, Any], *, if_changed: bool
) -> pl.DataFrame:
    tracker = recorder.connection.open()
    request = _request(tracker, run_id, overrides)
    with recorder.warehouse.snapshot(request.dataset) as snapshot:
        # Training shows these warnings itself, so they wait until it is known not to follow.
        warnings = Warnings(quiet=True)
        offered = select(snapshot, request.where, warnings=warnings)
    labelled = offered.part(offered.labelled(request.dimension[0])) if request.dimension else offered
    unused = folds.without_split(labelled, request, request.cv or "")
    since, changes = run_id, _changes(tracker, run_id, offered, request)
    # A champion that beat its successor stays behind the data, and must not be retrained on it every night.
    tags, asked = (
        tracker.finished_run(run_id).data.tags,
        digest([request.params(), request.register, request.holdout]),
    )
    if if_changed and tags.get("retrain_request") == asked:
        later = _changes(tracker, tags["retrained_as"], offered, request)
        if not any(later.values()):
            since, changes = tags["retrained_as"], later
    said = [f"{what} {listing(changes[what])}" for what in ("added", "changed", "removed") if changes[what]]
    if changes["levels_changed"]:
        said.append("the level rule changed")
    log.info("Since run %s: %s.", since, "; ".join(said) or "the data that it uses is unchanged")
    head = pl.DataFrame([changes], _CHANGES).with_columns(
        unused=pl.Series([unused], dtype=_SEQUENCES), previous_run_id=pl.lit(run_id)
    )
    if if_changed and not said:
        for warning in [*warnings.values(), *([folds.unused_warning(unused)] if unused else [])]:
            log.warning("%s", warning)
        rows = head.select(pl.lit("unchanged").alias("status"), pl.all(), run_id=pl.lit(since))
        return rows.with_columns(promoted=False) if request.register else rows
    rows = train_and_register(recorder, request, {"retrained_from": run_id})
    tracker.client.set_tag(run_id, "retrained_as", rows["run_id"][0])
    tracker.client.set_tag(run_id, "retrain_request", asked)
    return head.select(pl.lit("retrained").alias("status"), pl.all()).hstack(rows)


def _request(tracker: Tracker, run_id: str, overrides: Mapping[str, Any]) -> Request:
    """The run's logged options, under those given now."""
    run = tracker.finished_run(run_id)
    if run.data.tags.get("command") != "train":
        raise NotFoundError(f"Run {run_id} is not from `train` or `retrain`, so it cannot be retrained.")
    logged = read_config(tracker.download(f"{run.info.artifact_uri}/{training.CONFIG}"))
    if "auto" in overrides.get("system", logged["system"]) and "searched" not in run.data.params:
        # Other systems, and release 0.1.0's auto, log their defaults too. Those must not bind the search.
        is_online = logged["decoder"] == "online"  # which is no default, and always bound it
        for name in CANDIDATES.keys() - ({"decoder"} if is_online else set()):
            logged.pop(name, None)
    objects = set(logged.get("classifier", ())) - set(CLASSIFIERS)
    if objects and "classifier" not in overrides:
        raise OptionError(
            f"Run {run_id} used {listing(objects)}. Pass it again: store.retrain(run, classifier=...)."
        )
    options = logged | dict(overrides)
    return Request.of(options.pop("dataset"), options)


def _changes(tracker: Tracker, run_id: str, offered: Selection, request: Request) -> dict[str, Any]:
    """What differs from the run's data. A new sequence counts only if the request would use it."""
    run, now = tracker.finished_run(run_id), training.contents(offered)
    before = json.loads(tracker.download(f"{run.info.artifact_uri}/{training.SEQUENCES}").read_bytes())
    used = offered.part(folds.usable(offered, request, request.cv or "")).names
    rule = offered.dataset.rule(run.data.params["dimension"])
    return {
        "added": [name for name in used if name not in before],
        "changed": sorted(name for name in now.keys() & before.keys() if now[name] != before[name]),
        "removed": sorted(before.keys() - now.keys()),
        "levels_changed": rule.resolved != run.data.params["levels"],
    }
