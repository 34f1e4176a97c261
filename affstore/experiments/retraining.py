"""`retrain`: repeating a run on today's data."""

import logging
from collections.abc import Mapping
from typing import Any

import polars as pl

from affstore.errors import OptionError, listing
from affstore.experiments import descriptions, entries, folds
from affstore.experiments.ownership import is_foreign, whose
from affstore.experiments.recording import Recorder
from affstore.experiments.registry import train_and_register
from affstore.experiments.request import Request, read_config
from affstore.experiments.selection import Selection, select
from affstore.models.search import CANDIDATES
from affstore.options.training import CLASSIFIERS
from affstore.result_warnings import Warnings
from affstore.tracking.saved_models import SavedModel
from affstore.warehouse.manifest import digest

log = logging.getLogger("affstore")
_SEQUENCES = pl.List(pl.String)
_CHANGES = {"added": _SEQUENCES, "changed": _SEQUENCES, "removed": _SEQUENCES, "levels_changed": pl.Boolean()}


def retrain(
    recorder: Recorder, run_id: str, overrides: Mapping[str, Any], *, if_changed: bool
) -> pl.DataFrame:
    saved = SavedModel.of(recorder.connection.open(), run_id)
    request = _request(saved, overrides)
    if "dataset" not in overrides and is_foreign(saved, recorder.warehouse, request.dataset):
        raise OptionError(
            f"Run {run_id} is {whose(saved)}, and shares no recording with this store's {request.dataset!r}. "
            "To train with its options all the same, name the dataset with --dataset."
        )
    with recorder.warehouse.snapshot(request.dataset) as snapshot:
        # Training shows these warnings itself, so they wait until it is known not to follow.
        warnings = Warnings(quiet=True)
        offered = select(snapshot, request.where, warnings=warnings)
    labelled = offered.part(offered.labelled(request.dimension[0])) if request.dimension else offered
    unused = folds.without_split(labelled, request, request.cv or "")
    if unused:
        warnings.add("unused_sequences", folds.unused_warning(unused))
    used = offered.part(folds.usable(offered, request, request.cv or ""))
    since, changes = run_id, _changes(saved, offered, used)
    # A champion that beat its successor stays behind the data, and must not be retrained on it every night.
    rule = _rule(saved, offered)
    attempt = digest([request.params(), request.register, request.holdout, descriptions.contents(used), rule])
    if if_changed and saved.tags.get("retrain_attempt") == attempt:
        since = saved.tags["retrained_as"]
        changes = {"added": [], "changed": [], "removed": [], "levels_changed": False}
    said = [f"{what} {listing(changes[what])}" for what in ("added", "changed", "removed") if changes[what]]
    if changes["levels_changed"]:
        said.append("the level rule changed")
    log.info("Since run %s: %s.", since, "; ".join(said) or "the data that it uses is unchanged")
    head = pl.DataFrame([changes], _CHANGES).with_columns(
        unused=pl.Series([unused], dtype=_SEQUENCES), previous_run_id=pl.lit(run_id)
    )
    if if_changed and not said:
        for warning in warnings.values():
            log.warning("%s", warning)
        rows = head.select(pl.lit("unchanged").alias("status"), pl.all(), run_id=pl.lit(since))
        return rows.with_columns(promoted=False) if request.register else rows
    rows = train_and_register(recorder, request, {"retrained_from": run_id})
    saved.set_tags({"retrained_as": rows["run_id"][0], "retrain_attempt": attempt})
    if saved.run:
        saved.tracker.client.set_tag(run_id, "retrained_as", rows["run_id"][0])
    return head.select(pl.lit("retrained").alias("status"), pl.all()).hstack(rows)


def _request(saved: SavedModel, overrides: Mapping[str, Any]) -> Request:
    """The run's logged options, under those given now."""
    with saved.file(entries.CONFIG) as path:
        logged = read_config(path)
    if "auto" in overrides.get("system", logged["system"]) and "searched" not in saved.params:
        # Other systems, and release 0.1.0's auto, log their defaults too. Those must not bind the search.
        is_online = logged["decoder"] == "online"  # which is no default, and always bound it
        for name in CANDIDATES.keys() - ({"decoder"} if is_online else set()):
            logged.pop(name, None)
    objects = set(logged.get("classifier", ())) - set(CLASSIFIERS)
    if objects and "classifier" not in overrides:
        raise OptionError(
            f"That run used {listing(objects)}. Pass it again: store.retrain(run, classifier=...)."
        )
    options = logged | dict(overrides)
    return Request.of(options.pop("dataset"), options)


def _changes(saved: SavedModel, offered: Selection, used: Selection) -> dict[str, Any]:
    """What differs from the run's data. A new sequence counts only if it would be used."""
    with saved.file(entries.SEQUENCES) as path:
        before, now = descriptions.listed_contents(path.read_bytes()), descriptions.contents(offered)
    return {
        "added": [name for name in used.names if name not in before],
        "changed": sorted(name for name in now.keys() & before.keys() if now[name] != before[name]),
        "removed": sorted(before.keys() - now.keys()),
        "levels_changed": _rule(saved, offered) != saved.params.get("levels"),
    }


def _rule(saved: SavedModel, offered: Selection) -> str | None:
    """Today's level rule. A run on values has none."""
    return offered.dataset.rule(saved.params["dimension"]).resolved if "levels" in saved.params else None
