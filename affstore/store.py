"""`Store`: every command as a method. Each imports what it needs, so that a quick command starts quickly."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import polars as pl

from affstore.options import several
from affstore.warehouse import Warehouse, upkeep
from affstore.warehouse.manifest import find_dataset


class Store:
    """A folder holding `warehouse/` and `mlruns/`: `path`, else `AFFSTORE_STORE`, else the current folder.

    Nothing is created until something is written. Methods take the options of the command of the same name,
    with `_` for `-`, and raise `AffstoreError` for every expected failure.
    """

    def __init__(self, path: str | os.PathLike[str] | None = None) -> None:
        self.path = Path(path or os.environ.get("AFFSTORE_STORE") or ".").expanduser().resolve()
        self._warehouse = Warehouse(self.path / "warehouse")

    def __repr__(self) -> str:
        return f"Store({str(self.path)!r})"

    def ingest(self, path: Any, dataset: str, **options: Any) -> pl.DataFrame:
        """Store a file, a folder, a data frame or an array, all or nothing. Returns what was taken."""
        from affstore.ingest import ingest

        return ingest(self._warehouse, path, dataset, options)

    def export(self, dataset: str, path: str | os.PathLike[str], **options: Any) -> Any:
        """Write a dataset as CSV or Parquet with named columns."""
        from affstore.ingest import export

        return export(self._warehouse, dataset, path, options)

    def levels(self, dataset: str, dimension: str, rule: str) -> pl.DataFrame:
        """Change how a dimension's values become levels. Returns the new levels."""
        fitted = upkeep.change_levels(self._warehouse, dataset, dimension, str(rule))
        rows = {"level": range(len(fitted.names)), "name": fitted.names}
        return pl.DataFrame({"dimension": dimension, "rule": str(fitted), **rows})

    def rm(self, dataset: str, *, sequence: str | Sequence[str] = (), results: bool = False) -> pl.DataFrame:
        """Remove a dataset, or only some sequences, or only its results. Runs in MLflow stay."""
        return upkeep.remove(self._warehouse, dataset, several(sequence), results=results)

    def check(self) -> pl.DataFrame:
        """Verify every stored file. Returns a row for each problem, so none for a sound store."""
        return upkeep.check(self._warehouse)

    def ls(self, dataset: str | None = None) -> pl.DataFrame:
        """List the datasets, or one dataset's sequences."""
        from affstore.warehouse.catalogue import dataset_table, sequence_table

        with self._warehouse.reading(dataset) as manifest:
            if dataset is None:
                return dataset_table(manifest)
            return sequence_table({dataset: find_dataset(manifest, dataset)}).drop("dataset")

    def stats(self, dataset: str, *, by: str = "dataset") -> pl.DataFrame:
        """Describe each dimension's labels, for the whole dataset or `by` subject, sequence or split."""
        from affstore.warehouse.queries import connect
        from affstore.warehouse.statistics import label_statistics

        with self._warehouse.snapshot(dataset) as snapshot:
            with connect(snapshot.root, {dataset: snapshot.dataset}) as queries:
                return label_statistics(queries, by)

    def sql(self, query: str, parameters: Sequence[Any] = ()) -> pl.DataFrame:
        """Answer a read-only DuckDB query over the store's views. `parameters` fill its `?` marks."""
        from affstore.warehouse.queries import connect

        with self._warehouse.reading() as manifest, connect(self._warehouse.root, manifest) as queries:
            return queries.rows(query, parameters)
