"""What runs produced, kept beside the labels so that SQL can join the two."""

import json
import logging
from collections.abc import Callable, Collection, Iterable
from typing import Any

import polars as pl

from affstore.warehouse.files import draft_table, partition, scanning
from affstore.warehouse.manifest import Dataset, File, write_json
from affstore.warehouse.transactions import Transaction, Warehouse

log = logging.getLogger("affstore")
_LEDGER = ".runs.json"
_MATRIX = pl.List(pl.List(pl.Int64))

RESULTS: dict[str, Any] = {
    "run_id": pl.String,
    "command": pl.String,  # train, sweep or score
    "call_id": pl.String,  # shared by the runs of one command
    "finished": pl.Datetime("us"),  # UTC
    "fingerprint": pl.String,
    "options": pl.String,  # JSON; for auto, with what it chose
    "request": pl.String,  # the same before auto chose. This and the next two are NULL in format 1
    "warnings": pl.List(pl.String),
    "server": pl.String,  # the MLflow server that has the run, if the store's own database has not
    "scored": pl.String,  # a hash of the scored units and their labels: equal for runs that can be paired
    "dimension": pl.String,
    "target": pl.String,  # level or value; NULL in format 1, which had only levels
    "system": pl.String,
    "k_min": pl.Int64,
    "k_max": pl.Int64,
    "wa": pl.Float64,
    "ua": pl.Float64,
    "majority_wa": pl.Float64,
    "macro_f1": pl.Float64,
    "sequence_wa": pl.Float64,  # where every sequence has one level
    "sequence_ua": pl.Float64,
    "ccc": pl.Float64,
    "pearson": pl.Float64,  # for values
    "rmse": pl.Float64,
    "units": pl.Int64,
    "level_names": pl.List(pl.String),
    "confusion": _MATRIX,
    "subjects": pl.List(pl.String),  # one NULL stands for all whose subject is unknown
    "subject_confusions": pl.List(_MATRIX),
    "subject_sequence_confusions": pl.List(_MATRIX),  # which count each sequence once
    "subject_moments": pl.List(pl.List(pl.Float64)),  # for values; see `models.agreement`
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
    "value": pl.Float64,  # likewise; NULL in format 1
    "predicted": pl.Int32,
    "probabilities": pl.List(pl.Float32),
    "expected_value": pl.Float64,
}


def stored_runs(warehouse: Warehouse, name: str | None = None) -> dict[str, str | None]:
    """The runs that have results here, in one dataset or in all, each with its server."""
    if not warehouse.exists():
        return {}
    with warehouse.reading() as manifest:
        files = [file for key, dataset in manifest.items() if name in (None, key) for file in dataset.results]
        return dict(_read(warehouse, files, {"run_id": pl.String, "server": pl.String}).iter_rows())


def logged_runs(warehouse: Warehouse, name: str) -> dict[str, str | None]:
    """The dataset's runs that have results here or once had, each with its server."""
    return _ledger(warehouse).get(name, {}) | stored_runs(warehouse, name)


def remember_runs(warehouse: Warehouse, name: str, without: Collection[str] = ()) -> None:
    """Call this before rows go while their runs stay. Nothing else says which of a server's runs are ours."""
    if warehouse.exists():
        runs = {run: server for run, server in logged_runs(warehouse, name).items() if run not in without}
        with warehouse.commit_lock():
            ledger = _ledger(warehouse)
            if runs != ledger.get(name, {}):
                ledger = {key: own for key, own in (ledger | {name: runs}).items() if own}
                write_json(warehouse.root / _LEDGER, ledger, warehouse.work)


def _ledger(warehouse: Warehouse) -> dict[str, dict[str, str | None]]:
    path = warehouse.root / _LEDGER
    return json.loads(path.read_bytes()) if path.exists() else {}


def rewrite(
    tx: Transaction,
    dataset: Dataset,
    results: Callable[[pl.DataFrame], pl.DataFrame],
    predictions: Callable[[pl.DataFrame], pl.DataFrame],
    only_runs: Collection[str] | None = None,
) -> None:
    """Within a commit, put each file through its function. One that is left with no rows is removed."""
    for kind, files, schema, change in (
        ("results", dataset.results, RESULTS, results),
        ("predictions", dataset.predictions, PREDICTIONS, predictions),
    ):
        kept = []
        for file in files:
            if only_runs is not None and set(only_runs).isdisjoint(
                _read(tx.warehouse, [file], {"run_id": pl.String})["run_id"].unique()
            ):
                kept.append(file)
                continue
            table = _read(tx.warehouse, [file], schema)
            changed = change(table)
            if changed.equals(table):
                kept.append(file)
            elif len(changed):
                kept.append(tx.add(draft_table(tx.folder, changed), partition(kind, dataset.name), kind))
        files[:] = kept


def remove_runs(warehouse: Warehouse, run_ids: Collection[str]) -> None:
    """Remove the runs' rows, from whichever dataset has them."""

    def others(table: pl.DataFrame) -> pl.DataFrame:
        return table.filter(~pl.col("run_id").is_in(list(run_ids)))

    for name in warehouse.datasets():
        if not set(run_ids).isdisjoint(stored_runs(warehouse, name)):
            with warehouse.transaction() as tx, tx.commit(name) as dataset:
                rewrite(tx, dataset, others, others, run_ids)


def _read(warehouse: Warehouse, files: Collection[File], schema: dict[str, Any]) -> pl.DataFrame:
    if not files:
        return pl.DataFrame(schema=schema)
    paths = [warehouse.root / file.path for file in files]
    with scanning(paths, schema=schema, extra_columns="ignore", missing_columns="insert") as scan:
        return scan.collect()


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
