"""`Store`: every command as a method. Each imports what it needs, so that a quick command starts quickly."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

import polars as pl

from affstore.errors import OptionError
from affstore.options import several
from affstore.tracking.folder import RunsFolder
from affstore.warehouse import Warehouse, upkeep
from affstore.warehouse.manifest import find_dataset

if TYPE_CHECKING:
    from affstore.experiments.recording import Call
    from affstore.experiments.selection import Arrays
    from affstore.models.model import Model
    from affstore.tracking.ui import Ui

Names = str | Sequence[str]  # a repeatable option


class Store:
    """A folder holding `warehouse/` and `mlruns/`: `path`, else `AFFSTORE_STORE`, else the current folder.

    Nothing is created until something is written. Methods take the options of the command of the same name,
    with `_` for `-`, and raise `AffstoreError` for every expected failure.
    """

    def __init__(self, path: str | os.PathLike[str] | None = None) -> None:
        self.path = Path(path or os.environ.get("AFFSTORE_STORE") or ".").expanduser().resolve()
        self._warehouse = Warehouse(self.path / "warehouse")
        self._runs = RunsFolder(self.path / "mlruns")
        self._runs.follow_move()

    def __repr__(self) -> str:
        return f"Store({str(self.path)!r})"

    @property
    def tracking_uri(self) -> str:
        """Where the runs are, for `mlflow.set_tracking_uri`."""
        return os.environ.get("MLFLOW_TRACKING_URI") or self._runs.uri

    def demo(self) -> pl.DataFrame:
        """Ingest two small synthetic corpora as `demo-audio` and `demo-pain`, and train on both."""
        from affstore.synthetic import write_avec2011, write_unbc

        with TemporaryDirectory() as raw:
            write_avec2011(
                Path(raw, "audio"), subjects=16, sequences=2, units=300, features=40, devel_share=0.5
            )
            write_unbc(Path(raw, "pain"), subjects=8, sequences=4, units=150)
            for name in ("audio", "pain"):
                self.ingest(Path(raw, name), f"demo-{name}")
        trained = {name: self.train(name) for name in ("demo-audio", "demo-pain")}
        return pl.concat(
            (rows.select(pl.lit(name).alias("dataset"), pl.all()) for name, rows in trained.items()),
            how="diagonal",
        )

    def ingest(self, path: Any, dataset: str, **options: Any) -> pl.DataFrame:
        """Store a file, a folder, a data frame or an array, all or nothing. Returns what was taken."""
        from affstore.ingest import ingest

        return ingest(self._warehouse, path, dataset, options)

    def export(self, dataset: str, path: str | os.PathLike[str], **options: Any) -> Any:
        """Write a dataset as CSV or Parquet with named columns."""
        from affstore.export import export

        return export(self._warehouse, dataset, path, options)

    def levels(self, dataset: str, dimension: str, rule: str) -> pl.DataFrame:
        """Change how a dimension's values become levels. Returns the new levels."""
        fitted = upkeep.change_levels(self._warehouse, dataset, dimension, str(rule))
        rows = {"level": range(len(fitted.names)), "name": fitted.names}
        return pl.DataFrame({"dimension": dimension, "rule": str(fitted), **rows})

    def rm(self, dataset: str, *, sequence: Names | None = None, results: bool = False) -> pl.DataFrame:
        """Remove a dataset, or only some sequences, or only its results. Runs in MLflow stay."""
        names = None if sequence is None else several(sequence)  # an empty list removes nothing
        return upkeep.remove(self._warehouse, dataset, names, results=results)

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
        from affstore.warehouse.queries import connect_to_label_runs
        from affstore.warehouse.statistics import label_statistics

        with (
            self._warehouse.snapshot(dataset) as snapshot,
            connect_to_label_runs(snapshot.root, snapshot.dataset) as queries,
        ):
            return label_statistics(queries, by)

    def sql(self, query: str, parameters: Sequence[Any] = ()) -> pl.DataFrame:
        """Answer a read-only DuckDB query over the store's views. `parameters` fill its `?` marks."""
        from affstore.warehouse.queries import connect

        with self._warehouse.reading() as manifest, connect(self._warehouse.root, manifest) as queries:
            return queries.rows(query, parameters)

    def arrays(
        self,
        dataset: str,
        dimension: str | None = None,
        *,
        split: Names = (),
        where: str | None = None,
        set: Names = (),
        columns: Names = (),
    ) -> "Arrays":
        """Load features, levels, lengths and subjects into memory, for a notebook."""
        from affstore.experiments.selection import arrays, choose_columns, select

        with self._warehouse.snapshot(dataset) as snapshot:
            chosen = choose_columns(snapshot.dataset, several(set), several(columns))
            return arrays(select(snapshot, where, several(split)), dimension, chosen)

    def train(self, dataset: str | None = None, **options: Any) -> pl.DataFrame:
        """Fit and score systems. Each dimension and system gives a row, and a run with a model."""
        from affstore.experiments.options import train_options

        checked = train_options(options | {"dataset": dataset})
        with self._call("train", checked.dataset) as call:
            if checked.register is None:  # then MLflow can load while the models are fitted
                from affstore.experiments.training import train
            else:
                from affstore.experiments.registering import train_and_register as train
            return train(call, checked)

    def sweep(self, dataset: str | None = None, **options: Any) -> pl.DataFrame:
        """Give the rows of `train` for every `k_min` in the range `k`, from one search."""
        from affstore.experiments.options import train_options

        checked = train_options(options | {"dataset": dataset})
        with self._call("sweep", checked.dataset) as call:
            from affstore.experiments.training import sweep

            return sweep(call, checked)

    def report(self, dataset: str, **options: Any) -> Path:
        """Write one offline HTML file on a dataset's labels and runs. Returns its path."""
        from affstore.reports.writing import report

        return report(self._warehouse, dataset, options)

    def compare(self, run: str, other: str, *, group_by: str = "subject") -> pl.DataFrame:
        """Test `run` minus `other` over subjects. Returns a row for WA and one for UA."""
        from affstore.experiments.comparison import compare

        return compare(self._warehouse, run, other, group_by)

    def retrain(self, run: str, *, if_changed: bool = False, **options: Any) -> pl.DataFrame:
        """Repeat a run (an id, or `name@alias`) on today's data. Options override the logged ones."""
        from affstore.experiments.retraining import retrain

        given = {name: value for name, value in options.items() if value is not None}
        with self._call("train") as call:
            return retrain(call, run, if_changed=if_changed, overrides=given)

    def model(self, model: str, *, trusted: Names = ()) -> "Model":
        """Load the model of a run id or of `name@alias`. `trusted` names your own classifier's class."""
        from affstore.tracking import saved_models
        from affstore.tracking.tracker import tracking

        with tracking(self._runs) as tracker:
            return saved_models.load(tracker, saved_models.find_run(tracker, model), several(trusted))

    def predict(
        self,
        model: "str | Model",
        path: Any = None,
        *,
        dataset: str | None = None,
        split: Names = (),
        where: str | None = None,
        segments: bool = False,
        avec: str | os.PathLike[str] | None = None,
        **reading: Any,
    ) -> pl.DataFrame:
        """Predict raw files, read with the options of `ingest`, or a stored `dataset`."""
        from affstore.experiments import prediction, rates
        from affstore.experiments.selection import select

        if (path is None) == (dataset is None):
            raise OptionError("Give either a path to predict, or --dataset.")
        if (dataset and reading) or (not dataset and (split or where)):
            raise OptionError(
                "--split and --where go with --dataset, and the options for reading files with a path."
            )
        loaded = self.model(model) if isinstance(model, str) else model
        loaded = rates.with_steps(loaded, self._warehouse)
        if dataset is None:
            rows = prediction.predict_files(loaded, path, reading)
        else:
            with self._warehouse.snapshot(dataset) as snapshot:
                selection = select(snapshot, where, several(split))
                rates.check_rate(loaded, selection)
                rows = prediction.predict_stored(loaded, selection)
        if avec:
            prediction.write_label_files(rows, loaded.dimension, Path(avec))
        return prediction.segments(rows) if segments else rows.drop(prediction.SEGMENT_COLUMNS)

    def score(
        self,
        model: str,
        dataset: str,
        *,
        dimension: str | None = None,
        split: Names = (),
        where: str | None = None,
        trusted: Names = (),
    ) -> pl.DataFrame:
        """Score a model on a dataset, and log that as a run."""
        from affstore.experiments.prediction import score
        from affstore.tracking import saved_models

        with self._call("score", dataset) as call:
            tracker = call.connection.open()
            run_id = saved_models.find_run(tracker, model)
            loaded = saved_models.load(tracker, run_id, several(trusted))
            return score(call, run_id, loaded, dataset, dimension, several(split), where)

    def ui(self, dataset: str | None = None, *, port: int | None = None) -> "Ui":
        """Start the MLflow UI on loopback. Returns its `url`, and a `stop` method."""
        from affstore.tracking.ui import start_ui

        return start_ui(self._runs, dataset, port)

    @contextmanager
    def _call(self, command: str, dataset: str | None = None) -> "Iterator[Call]":
        if dataset:  # a misspelt name should not wait for the imports
            find_dataset(self._warehouse.manifest(), dataset)
        from affstore.experiments.recording import Call
        from affstore.tracking.connection import Connection

        with Connection(self._runs, create=command != "score" and bool(dataset)) as connection:
            yield Call(self._warehouse, connection, command)
