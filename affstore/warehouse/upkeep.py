"""Changing, removing and verifying what is stored."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

import polars as pl

from affstore.errors import NotFoundError, StoreError, unknown
from affstore.warehouse.files import file_hash
from affstore.warehouse.levels import LevelRule, fit_rule
from affstore.warehouse.manifest import Dataset, find_dataset
from affstore.warehouse.merging import write_labels
from affstore.warehouse.results import remember_runs
from affstore.warehouse.rule_changes import Labels, refit_if_orphaned, set_rule
from affstore.warehouse.snapshots import Snapshot
from affstore.warehouse.transactions import Transaction, Warehouse
from affstore.workers import run_tasks

_REMEDIES = {
    "features": "ingest its sequence again with --replace",
    "labels": "ingest its sequence again with --replace",
    "results": "restore it from a backup, or drop the dataset's results with `rm --results`",
    "predictions": "restore it from a backup, or drop the dataset's results with `rm --results`",
}


def change_levels(warehouse: Warehouse, name: str, dimension: str, rule: str) -> LevelRule:
    find_dataset(warehouse.manifest(), name)
    with warehouse.transaction() as tx, tx.commit(name) as dataset:
        dataset.rule(dimension)
        labels = Labels(Snapshot(warehouse.root, dataset), dimension, {})
        set_rule(dataset, dimension, fit_rule(dimension, rule, labels.every))
        write_labels(tx, dataset, dataset.labelled(dimension), {})
    return dataset.dimensions[dimension]


def remove(
    warehouse: Warehouse, name: str, sequences: Sequence[str] | None, *, results: bool
) -> pl.DataFrame:
    """Remove some sequences, the results, or else the whole dataset. Returns the sequences removed."""
    find_dataset(warehouse.manifest(), name)
    with suppress(StoreError):  # damaged results must still be removable
        remember_runs(warehouse, name)
    with warehouse.transaction() as tx, tx.commit(name) as dataset:
        for key in sequences or ():
            if key not in dataset.sequences:
                raise NotFoundError(unknown("sequence", key, dataset.sequences))
        if results:
            dataset.results, dataset.predictions = [], []
        everything = sequences is None and not results
        return remove_sequences(tx, dataset, list(dataset.sequences if everything else sequences or ()))


def remove_sequences(tx: Transaction, dataset: Dataset, names: Sequence[str]) -> pl.DataFrame:
    """Within a commit. Returns a row for each."""
    rows = [(dataset.name, key, dataset.sequences.pop(key).units) for key in names]
    sets = {key for entry in dataset.sequences.values() for key in entry.features}
    dataset.feature_sets = {key: columns for key, columns in dataset.feature_sets.items() if key in sets}
    dataset.markers = {key: found for key, found in dataset.markers.items() if key in sets}
    stale: set[str] = set()
    for dimension in list(dataset.fits):
        if refit_if_orphaned(Labels(Snapshot(tx.warehouse.root, dataset), dimension, {})):
            stale.update(dataset.labelled(dimension))
    write_labels(tx, dataset, sorted(stale), {})
    return pl.DataFrame(rows, {"dataset": pl.String, "sequence": pl.String, "units": pl.Int64}, orient="row")


def check(warehouse: Warehouse) -> pl.DataFrame:
    """A row for each file that is missing, altered or unknown to the manifest."""
    with warehouse.reading() as manifest:
        hashes = {file.path: file.sha256 for dataset in manifest.values() for file in dataset.files()}

        def problem(path: str) -> str | None:
            if not (warehouse.root / path).is_file():
                return "missing"
            return None if file_hash(warehouse.root / path) == hashes[path] else "damaged"

        found = zip(hashes, run_tasks(problem, hashes), strict=True)
        rows = [(path, what, _REMEDIES[path.partition("/")[0]]) for path, what in found if what]
        rows += [(path, "unknown", "move it away: a plain glob would read it") for path in _strays(warehouse)]
    return pl.DataFrame(rows, dict.fromkeys(("file", "problem", "remedy"), pl.String), orient="row")


def _strays(warehouse: Warehouse) -> Iterator[str]:
    on_disk = [path.relative_to(warehouse.root).as_posix() for path in warehouse.root.glob("*/**/*.parquet")]
    # Listed in this order, a file that a writer is adding or retiring is always accounted for.
    known = warehouse.journalled() | warehouse.live()
    return (path for path in sorted(on_disk) if path not in known and (warehouse.root / path).exists())
