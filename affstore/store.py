"""`Store`: every command as a method. Each imports what it needs, so that a quick command starts quickly."""

import os
import re
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, Unpack

import polars as pl

from affstore.errors import OptionError, StoreError
from affstore.options import commands
from affstore.options.declaration import declared, parse, resolve, shows_options
from affstore.options.ingest import IngestOptions, ReadOptions
from affstore.options.prediction import PredictOptions
from affstore.options.training import RetrainOptions, SweepOptions, TrainOptions
from affstore.tracking.connection import Connection
from affstore.tracking.folder import RunsFolder
from affstore.warehouse import Warehouse, upkeep
from affstore.warehouse.manifest import find_dataset

if TYPE_CHECKING:
    from affstore.experiments.arrays import Arrays
    from affstore.experiments.recording import Recorder
    from affstore.experiments.references import Runs
    from affstore.models.model import Model
    from affstore.tracking.ui import Ui

_RUN_VIEWS = re.compile("results|predictions|subject_confusions|subject_scores", re.IGNORECASE)


class Store:
    """A folder holding `warehouse/` and `mlruns/`: `path`, else `AFFSTORE_STORE`, else the current folder.

    Nothing is created until something is written. Methods take the options of the command of the same name,
    with `_` for `-`, and raise `AffstoreError` for every expected failure. A run is named by its id, the
    start of its id, `name@alias` or `name/version`.
    """

    def __init__(self, path: str | os.PathLike[str] | None = None) -> None:
        self.path = Path(path or os.environ.get("AFFSTORE_STORE") or ".").expanduser().resolve()
        self._warehouse = Warehouse(self.path / "warehouse")
        self._folder = RunsFolder(self.path / "mlruns")
        self._folder.follow_move()
        self._finish_collecting()

    def __repr__(self) -> str:
        return f"Store({str(self.path)!r})"

    @property
    def tracking_uri(self) -> str:
        """Where the runs are, for `mlflow.set_tracking_uri`."""
        return self._folder.server or self._folder.uri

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

    @shows_options
    def ingest(self, path: Any, dataset: str, **options: Unpack[IngestOptions]) -> pl.DataFrame:
        """Store a file, a folder, a data frame or an array, all or nothing. Returns what was taken."""
        from affstore.ingest import ingest

        return ingest(self._warehouse, path, dataset, options)

    @shows_options
    def export(
        self, dataset: str, path: str | os.PathLike[str], **options: Unpack[commands.ExportOptions]
    ) -> pl.DataFrame:
        """Write a dataset as CSV or Parquet with named columns."""
        from affstore.export import export

        return export(self._warehouse, dataset, path, **resolve(commands.ExportOptions, options))

    def levels(self, dataset: str, dimension: str, rule: str) -> pl.DataFrame:
        """Change how a dimension's values become levels. Returns the new levels."""
        fitted = upkeep.change_levels(self._warehouse, dataset, dimension, str(rule))
        rows = {"level": range(len(fitted.names)), "name": fitted.names}
        return pl.DataFrame({"dimension": dimension, "rule": str(fitted), **rows})

    @shows_options
    def rm(self, dataset: str, **options: Unpack[commands.RemoveOptions]) -> pl.DataFrame:
        """Remove a dataset, or only some of its sequences, subjects, runs or results. Returns what went.

        Runs and their models stay in MLflow, unless `run` names them. An empty list removes nothing.
        """
        from affstore.experiments import removal

        chosen = resolve(commands.RemoveOptions, options)
        kinds = [
            chosen["run"] is not None,
            chosen["subject"] is not None,
            chosen["sequence"] is not None or chosen["results"],
        ]
        if sum(kinds) > 1:
            raise OptionError("--run and --subject each go alone. Remove one kind of thing at a time.")
        with self._runs() as runs:
            if chosen["run"] is not None:
                return removal.remove_runs(runs, dataset, chosen["run"])
            if chosen["subject"] is not None:
                return removal.withdraw(runs, dataset, chosen["subject"])
        return upkeep.remove(self._warehouse, dataset, chosen["sequence"], results=chosen["results"])

    def check(self) -> pl.DataFrame:
        """Verify every stored file. Returns a row for each problem, so none if all is well."""
        return upkeep.check(self._warehouse)

    def ls(self, dataset: str | None = None) -> pl.DataFrame:
        """List the datasets, or one dataset's sequences."""
        from affstore.warehouse.catalogue import dataset_table, sequence_table

        with self._warehouse.reading(dataset) as manifest:
            if dataset is None:
                return dataset_table(manifest)
            return sequence_table({dataset: find_dataset(manifest, dataset)}).drop("dataset")

    @shows_options
    def stats(self, dataset: str, **options: Unpack[commands.StatsOptions]) -> pl.DataFrame:
        """Describe each dimension's labels, for the whole dataset or `by` subject, sequence or split."""
        from affstore.warehouse.queries import connect_to_label_runs
        from affstore.warehouse.statistics import label_statistics

        by = resolve(commands.StatsOptions, options)["by"]
        with (
            self._warehouse.snapshot(dataset) as snapshot,
            connect_to_label_runs(snapshot.root, snapshot.dataset) as queries,
        ):
            return label_statistics(queries, by)

    def sql(self, query: str, parameters: Sequence[Any] = ()) -> pl.DataFrame:
        """Answer a read-only DuckDB query over the store's views. `parameters` fill its `?` marks."""
        from affstore.warehouse.queries import connect

        with self._runs() as runs:
            # Asking a server takes seconds, which a query about labels need not wait for.
            deleted = runs.deleted() if not self._folder.server or _RUN_VIEWS.search(query) else set()
        with (
            self._warehouse.reading() as manifest,
            connect(self._warehouse.root, manifest, deleted) as queries,
        ):
            return queries.rows(query, parameters)

    @shows_options
    def arrays(
        self, dataset: str, dimension: str | None = None, **options: Unpack[commands.ArraysOptions]
    ) -> "Arrays":
        """Load features, levels, lengths and subjects into memory, for a notebook."""
        from affstore.experiments.arrays import arrays
        from affstore.experiments.columns import choose_columns
        from affstore.experiments.selection import select

        chosen = resolve(commands.ArraysOptions, options)
        with self._warehouse.snapshot(dataset) as snapshot:
            columns = choose_columns(snapshot.dataset, chosen["set"], chosen["columns"])
            selection = select(snapshot, chosen["where"], chosen["split"])
            return arrays(selection, dimension, columns, chosen["columns"], as_frame=chosen["as_frame"])

    @shows_options
    def train(self, dataset: str | None = None, **options: Unpack[TrainOptions]) -> pl.DataFrame:
        """Fit and score systems. Each dimension and system gives a row, and a run with a model.

        With `track=False` nothing is written, and each row has its `model` instead of a `run_id`.
        """
        from affstore.experiments.request import Request

        request = Request.of(dataset, options)
        with self._recorder("train", request.dataset, track=request.track, create=True) as recorder:
            if request.register is None:  # then MLflow can load while the models are fitted
                from affstore.experiments.training import train
            else:
                from affstore.experiments.registry import train_and_register as train
            return train(recorder, request)

    @shows_options
    def sweep(self, dataset: str | None = None, **options: Unpack[SweepOptions]) -> pl.DataFrame:
        """Give the rows of `train` for every `k_min` in the range `k`, from one search."""
        from affstore.experiments.request import Request

        request = Request.of(dataset, options, SweepOptions)
        with self._recorder("sweep", request.dataset, track=request.track, create=True) as recorder:
            from affstore.experiments.training import sweep

            return sweep(recorder, request)

    @shows_options
    def report(self, dataset: str, **options: Unpack[commands.ReportOptions]) -> Path:
        """Write one offline HTML file on a dataset's labels and runs. Returns its path."""
        from affstore.reports.writing import report

        with self._runs() as runs:
            return report(self._warehouse, runs, dataset, resolve(commands.ReportOptions, options))

    @shows_options
    def compare(self, run: str, other: str, **options: Unpack[commands.CompareOptions]) -> pl.DataFrame:
        """Test `run` minus `other` over subjects. Returns a row for each score."""
        from affstore.experiments.comparison import compare

        with self._runs() as runs:
            return compare(self._warehouse, runs, run, other, **resolve(commands.CompareOptions, options))

    @shows_options
    def retrain(self, run: str, **options: Unpack[RetrainOptions]) -> pl.DataFrame:
        """Repeat a run on today's data. An option that is not given is as the run had it, not its default."""
        from affstore.experiments.references import Runs
        from affstore.experiments.retraining import retrain

        overrides = parse(RetrainOptions, options)
        if_changed = overrides.pop("if_changed", False)
        with self._recorder("train") as recorder:
            run_id = Runs(self._warehouse, recorder.connection).find(run)
            return retrain(recorder, run_id, overrides, if_changed=if_changed)

    @shows_options
    def model(self, model: str, **options: Unpack[commands.LoadOptions]) -> "Model":
        """Load a run's model."""
        return self._load(model, resolve(commands.LoadOptions, options)["trusted"])[0]

    @shows_options
    def predict(
        self, model: "str | Model", path: Any = None, **options: Unpack[PredictOptions]
    ) -> pl.DataFrame:
        """Predict raw files or a frame, read as the model's training files were, or a stored `dataset`."""
        from affstore.experiments.prediction import predict

        chosen = resolve(PredictOptions, options)
        reading = {name: value for name, value in options.items() if name in declared(ReadOptions)}
        reads_files = path is not None or chosen["calibration"] is not None
        if (path is None) == (chosen["dataset"] is None):
            raise OptionError("Give either a path to predict, or --dataset.")
        if (reading and not reads_files) or (path is not None and (chosen["split"] or chosen["where"])):
            raise OptionError(
                "--split and --where go with --dataset, and the options for reading files with a path."
            )
        return predict(self._warehouse, self._load(model, chosen["trusted"])[0], path, chosen, reading)

    @shows_options
    def score(
        self, model: "str | Model", dataset: str, **options: Unpack[commands.ScoreOptions]
    ) -> pl.DataFrame:
        """Score a model on a dataset, and log that as a run."""
        from affstore.experiments.scoring import score

        chosen = resolve(commands.ScoreOptions, options)
        with self._recorder("score", dataset, track=chosen["track"], create=True) as recorder:
            loaded, run_id = self._load(model, chosen["trusted"])
            which = {"dimension": chosen["dimension"], "splits": chosen["split"], "where": chosen["where"]}
            return score(recorder, loaded, run_id, dataset, **which)

    @shows_options
    def ui(self, dataset: str | None = None, **options: Unpack[commands.UiOptions]) -> "Ui":
        """Start the MLflow UI on loopback. Returns its `url`, and a `stop` method."""
        from affstore.tracking.ui import start_ui

        if self._warehouse.exists():
            with self._recorder("ui") as recorder, suppress(OSError):  # a read-only store is only shown
                recorder.close_abandoned()
        return start_ui(self._folder, dataset, resolve(commands.UiOptions, options)["port"])

    def _finish_collecting(self) -> None:
        """After `mlflow gc`, delete the files, models and rows of the runs that it collected."""
        collected = self._folder.collected_runs()
        if collected:
            from affstore.experiments.removal import tidy

            with suppress(OSError, sqlite3.Error, StoreError):  # a read-only store only hides them
                tidy(self._warehouse, self._folder, collected)

    def _load(self, model: "str | Model", trusted: Sequence[str]) -> tuple["Model", str]:
        """The model and its run's id, which is empty for one that is loaded already."""
        from affstore.models.model import Model

        if isinstance(model, Model):
            return model, ""
        with self._runs() as runs:
            run_id = runs.find(model)
            from affstore.tracking.saved_models import SavedModel

            return SavedModel.of(runs.connection.open(), run_id).load(trusted), run_id

    @contextmanager
    def _runs(self) -> "Iterator[Runs]":
        from affstore.experiments.references import Runs

        with Connection(self._folder) as connection:
            yield Runs(self._warehouse, connection)

    @contextmanager
    def _recorder(
        self, command: str, dataset: str | None = None, *, track: bool = True, create: bool = False
    ) -> "Iterator[Recorder]":
        if dataset:  # a misspelt name should not wait for the imports
            find_dataset(self._warehouse.manifest(), dataset)
        from affstore.experiments.recording import Recorder

        with Connection(self._folder, create=create) as connection:
            if track:
                connection.check_ours()
                self._finish_collecting()
            yield Recorder(self._warehouse, connection, command, track)
