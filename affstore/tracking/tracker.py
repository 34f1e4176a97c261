"""The connection to MLflow: the store's own database, or the server that `MLFLOW_TRACKING_URI` names.

Every call goes through one client, and none through MLflow's global tracking URI, which belongs to the user.
"""

import os
import re
import sqlite3
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeVar

import mlflow
from mlflow.entities import Run, ViewType
from mlflow.exceptions import MlflowException
from mlflow.utils.file_utils import local_file_uri_to_path
from sqlalchemy.exc import SQLAlchemyError

from affstore.errors import NotFoundError, StoreError
from affstore.tracking.folder import RunsFolder

_ABSENT = ("RESOURCE_DOES_NOT_EXIST", "INVALID_PARAMETER_VALUE")
_IDS_AT_ONCE = 100
T = TypeVar("T")


@dataclass(frozen=True)
class Tracker:
    client: mlflow.MlflowClient
    uri: str
    folder: RunsFolder | None  # None when the runs go elsewhere

    @property
    def server(self) -> str | None:
        return None if self.folder else without_password(self.uri)

    def experiment(self, dataset: str) -> str:
        """The id of the dataset's experiment, which is created if need be.

        A deleted one keeps its name, and restoring it would restore its runs, so its successor is numbered.
        """
        base = "Default dataset" if dataset == "Default" else dataset  # MLflow's own has the current folder
        for number in count(1):
            name = base if number == 1 else f"{base} ({number})"
            if not self.client.get_experiment_by_name(name):
                self._create_experiment(name, dataset)
            found = self.client.get_experiment_by_name(name)
            if found and found.lifecycle_stage == "active" and found.tags.get("dataset", dataset) == dataset:
                break
        assert found
        return found.experiment_id

    def experiments(self, dataset: str | None = None, *, deleted_too: bool = False) -> list[str]:
        """The ids of all the experiments, or of one dataset's."""
        view = ViewType.ALL if deleted_too else ViewType.ACTIVE_ONLY
        found = all_pages(partial(self.client.search_experiments, view))
        return [one.experiment_id for one in found if dataset in (None, one.tags.get("dataset", one.name))]

    def search(
        self, condition: str = "", dataset: str | None = None, *, deleted_too: bool = False
    ) -> list[Run]:
        """The runs that meet a condition in MLflow's search syntax."""
        experiments = self.experiments(dataset, deleted_too=deleted_too)
        view = ViewType.ALL if deleted_too else ViewType.ACTIVE_ONLY
        return (
            all_pages(partial(self.client.search_runs, experiments, condition, view)) if experiments else []
        )

    def stages(self, run_ids: Collection[str]) -> dict[str, str]:
        """Whether each of the runs that exist is active or deleted."""
        ids = sorted(run_ids)
        stages: dict[str, str] = {}
        for start in range(0, len(ids), _IDS_AT_ONCE):
            named = ", ".join(f"'{one}'" for one in ids[start : start + _IDS_AT_ONCE])
            found = self.search(f"attributes.run_id IN ({named})", deleted_too=True)
            stages |= {run.info.run_id: run.info.lifecycle_stage for run in found}
        return stages

    def finished_run(self, run_id: str) -> Run:
        run = unless_absent(self.client.get_run, run_id)
        if run is None:
            raise NotFoundError(f"MLflow has no run {run_id!r}.")
        if run.info.lifecycle_stage == "deleted":
            raise NotFoundError(f"Run {run_id} was deleted. To use it, restore it in `affstore ui`.")
        if run.info.status != "FINISHED":
            raise NotFoundError(f"Run {run_id} did not finish, so it cannot be used.")
        return run

    @contextmanager
    def fetched(self, uri: str) -> Iterator[Path]:
        """A local path to an artifact, until the block ends. One that is local already is not copied."""
        if uri.startswith("file:"):
            yield Path(local_file_uri_to_path(uri))
            return
        with TemporaryDirectory() as scratch:
            yield Path(mlflow.artifacts.download_artifacts(uri, dst_path=scratch, tracking_uri=self.uri))

    @contextmanager
    def writing(self, uri: str, upload: Callable[[str], None]) -> Iterator[Path]:
        """A folder for new artifacts: in a store their own place, and otherwise one to `upload` later."""
        if self.folder:
            folder = Path(local_file_uri_to_path(uri))
            folder.mkdir(parents=True, exist_ok=True)
            yield folder
            return
        with TemporaryDirectory() as scratch:
            yield Path(scratch)
            upload(scratch)

    def _create_experiment(self, name: str, dataset: str) -> None:
        location = f"{self.folder.artifacts_uri}/{self.folder.artifacts_name(name)}" if self.folder else None
        tags = {"mlflow.experimentKind": "custom_model_development", "dataset": dataset}
        try:
            self.client.create_experiment(name, location, tags)
        except MlflowException as error:
            if error.error_code != "RESOURCE_ALREADY_EXISTS":  # or another process has just made it
                raise


@contextmanager
def tracking(folder: RunsFolder, *, create: bool = False) -> Iterator[Tracker]:
    server = folder.server
    try:
        client = mlflow.MlflowClient(server, server) if server else _open(folder, create)
        client.search_experiments(max_results=1)
        yield Tracker(client, server or folder.uri, None if server else folder)
    except (MlflowException, SQLAlchemyError, sqlite3.Error) as error:
        where = without_password(server) if server else folder.database
        raise StoreError(f"MLflow failed at {where}: {_reason(error)}") from None


def unless_absent(call: Callable[..., T], *arguments: str) -> T | None:
    """What an MLflow call returns, or None if what it names does not exist."""
    try:
        return call(*arguments)
    except MlflowException as error:
        if error.error_code not in _ABSENT:
            raise
        return None


def all_pages(search: Callable[..., Any]) -> list[Any]:
    page = search()
    found = list(page)
    while page.token:
        page = search(page_token=page.token)
        found += page
    return found


def without_password(uri: str) -> str:
    return re.sub(r"//[^/]*@", "//", uri).rstrip("/")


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
        return mlflow.MlflowClient(folder.uri, folder.uri)
    folder.root.mkdir(parents=True, exist_ok=True)
    with folder.lock():  # processes that create the database together crash
        folder.prepare(_build_database)
        return mlflow.MlflowClient(folder.uri, folder.uri)


def _build_database(uri: str) -> None:
    """What `mlflow db upgrade` does. By itself, MLflow migrates a database only if it lacks a table."""
    from alembic.util import CommandError
    from mlflow.db import upgrade

    try:
        upgrade.main([uri], standalone_mode=False)
    except CommandError as error:
        raise StoreError(
            f"MLflow {mlflow.__version__} cannot open this store's runs, which a newer release may have "
            f"upgraded ({error}). Nothing was changed. Upgrade MLflow."
        ) from None
