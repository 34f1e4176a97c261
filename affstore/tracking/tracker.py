"""The connection to MLflow: the store's own database, or the server that `MLFLOW_TRACKING_URI` names."""

import os
import re
import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import mlflow
from mlflow.entities import Run
from mlflow.exceptions import MlflowException
from sqlalchemy.exc import SQLAlchemyError

from affstore.errors import NotFoundError, StoreError
from affstore.tracking.folder import RunsFolder


@dataclass(frozen=True)
class Tracker:
    client: mlflow.MlflowClient
    uri: str
    folder: RunsFolder | None  # None when the runs go elsewhere

    def experiment(self, dataset: str) -> str:
        """The id of the dataset's experiment, which is created if need be."""
        name = (
            "Default dataset" if dataset == "Default" else dataset
        )  # MLflow's own writes to the current folder
        if not self.client.get_experiment_by_name(name):
            stem = re.sub(r"[^A-Za-z0-9_-]", "_", name)[:60]
            location = f"{self.folder.artifacts_uri}/{stem}" if self.folder else None
            try:
                return self.client.create_experiment(
                    name, location, {"mlflow.experimentKind": "custom_model_development"}
                )
            except MlflowException as error:
                if error.error_code != "RESOURCE_ALREADY_EXISTS":  # or another process has just made it
                    raise
        found = self.client.get_experiment_by_name(name)
        assert found
        if found.lifecycle_stage == "deleted":  # its name stays taken, so there is no other way to log
            self.client.restore_experiment(found.experiment_id)
        return found.experiment_id

    def finished_run(self, run_id: str) -> Run:
        try:
            run = self.client.get_run(run_id)
        except MlflowException as error:
            if error.error_code not in ("RESOURCE_DOES_NOT_EXIST", "INVALID_PARAMETER_VALUE"):
                raise
            raise NotFoundError(f"MLflow has no run {run_id!r}.") from None
        if run.info.status != "FINISHED":
            raise NotFoundError(f"Run {run_id} did not finish, so it cannot be used.")
        return run

    def runs_starting(self, start: str) -> list[str]:
        """The ids that start with these hexadecimal digits."""
        experiments = [found.experiment_id for found in self.client.search_experiments()]
        runs = self.client.search_runs(experiments, f"attributes.run_id LIKE '{start}%'", max_results=5)
        return [run.info.run_id for run in runs]

    def download(self, uri: str) -> Path:
        """A local path to an artifact. One that is local already is not copied."""
        return Path(mlflow.artifacts.download_artifacts(uri, tracking_uri=self.uri))


@contextmanager
def tracking(folder: RunsFolder, *, create: bool = False) -> Iterator[Tracker]:
    """Open the tracker. Within the block it is also MLflow's global one, which `models:/` addresses use."""
    server = os.environ.get("MLFLOW_TRACKING_URI")
    own = not server or server == folder.uri
    uri = server or folder.uri
    previous = mlflow.get_tracking_uri() if mlflow.is_tracking_uri_set() else None
    mlflow.set_tracking_uri(uri)
    try:
        client = _open(folder, create) if own else mlflow.MlflowClient(uri)
        client.search_experiments(max_results=1)
        yield Tracker(client, uri, folder if own else None)
    except (MlflowException, SQLAlchemyError, sqlite3.Error) as error:
        where = folder.database if own else re.sub(r"//[^/]*@", "//", uri)  # without a password
        raise StoreError(f"MLflow failed at {where}: {_reason(error)}") from None
    finally:
        mlflow.set_tracking_uri(previous)  # type: ignore[arg-type]
        os.environ.pop("MLFLOW_TRACKING_URI", None)  # set_tracking_uri exports it
        if server:
            os.environ["MLFLOW_TRACKING_URI"] = server


def _reason(error: BaseException) -> str:
    """SQLite's own words, such as "disk is full", are clearer than those that get wrapped around them."""
    cause: BaseException | None = error
    while cause and not isinstance(cause, sqlite3.Error):
        cause = cause.__cause__ or cause.__context__
    return str(cause or error).splitlines()[0]


def _open(folder: RunsFolder, create: bool) -> mlflow.MlflowClient:
    folder.check_ours()
    if not create and not folder.database.exists():
        raise NotFoundError(f"There are no runs in {folder.root} yet. `affstore train` makes some.")
    if not create and not os.access(folder.root, os.W_OK):  # a read-only store's models can still be used
        return mlflow.MlflowClient(folder.uri)
    folder.root.mkdir(parents=True, exist_ok=True)
    with folder.lock():  # processes that create the database together crash
        folder.prepare()
        if not folder.database.exists():
            _create_database(folder)
        return mlflow.MlflowClient(folder.uri)


def _create_database(folder: RunsFolder) -> None:
    """Build it aside: MLflow cannot open one whose creation was cut short."""
    with TemporaryDirectory() as scratch:
        draft = RunsFolder(Path(scratch))
        mlflow.MlflowClient(draft.uri)
        shutil.copyfile(draft.database, folder.root / ".mlflow.db.part")
    (folder.root / ".mlflow.db.part").replace(folder.database)
