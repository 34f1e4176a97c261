"""What runs produced, kept beside the labels so that SQL can join the two."""

import logging
from collections.abc import Iterable
from typing import Any

import polars as pl

from affstore.warehouse.files import draft_table, partition, scanning
from affstore.warehouse.transactions import Warehouse

log = logging.getLogger("affstore")
_MATRIX = pl.List(pl.List(pl.Int64))

RESULTS: dict[str, Any] = {
    "run_id": pl.String,
    "command": pl.String,  # train, sweep or score
    "call_id": pl.String,  # shared by the runs of one command
    "finished": pl.Datetime("us"),  # UTC
    "fingerprint": pl.String,
    "options": pl.String,  # JSON; for auto, with what it chose
    "request": pl.String,  # the same before auto chose. This and `warnings` are NULL in format 1
    "warnings": pl.List(pl.String),
    "scored": pl.String,  # a hash of the scored units and their levels: equal for runs that can be paired
    "dimension": pl.String,
    "system": pl.String,
    "k_min": pl.Int64,
    "k_max": pl.Int64,
    "wa": pl.Float64,
    "ua": pl.Float64,
    "majority_wa": pl.Float64,
    "ccc": pl.Float64,
    "units": pl.Int64,
    "level_names": pl.List(pl.String),
    "confusion": _MATRIX,
    "subjects": pl.List(pl.String),  # one NULL stands for all whose subject is unknown
    "subject_confusions": pl.List(_MATRIX),
    "emissions": pl.List(pl.List(pl.Float64)),  # of the last HMM, where it has one discrete table
}
PREDICTIONS: dict[str, Any] = {
    "run_id": pl.String,
    "sequence": pl.String,
    "subject": pl.String,
    "unit": pl.Int64,
    "dimension": pl.String,
    "system": pl.String,
    "fold": pl.Int64,
    "level": pl.Int32,  # the truth that was scored, which a later `levels` or --replace does not change
    "predicted": pl.Int32,
    "probabilities": pl.List(pl.Float32),
    "expected_value": pl.Float64,
}


def run_ids(warehouse: Warehouse) -> set[str]:
    """The runs that have results here."""
    if not warehouse.exists():
        return set()
    with warehouse.reading() as manifest:
        paths = [warehouse.root / file.path for dataset in manifest.values() for file in dataset.results]
        if not paths:
            return set()
        with scanning(paths, schema={"run_id": pl.String}, extra_columns="ignore") as scan:
            return set(scan.collect()["run_id"])


def commit_results(
    warehouse: Warehouse, name: str, results: pl.DataFrame, predictions: Iterable[pl.DataFrame]
) -> None:
    with warehouse.transaction() as tx:
        scores = tx.add(draft_table(tx.folder, results), partition("results", name), "results")
        drafts = [draft_table(tx.folder, table) for table in predictions]
        with tx.commit(name) as dataset:
            if not dataset.sequences:
                log.warning("Dataset %r was removed meanwhile, so these results are only in MLflow.", name)
            dataset.results.append(scores)
            dataset.predictions += [
                tx.add(draft, partition("predictions", name), "predictions") for draft in drafts
            ]
