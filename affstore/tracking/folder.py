"""The store's `mlruns/` folder: whose it is, and keeping it right. Needs no MLflow import."""

import json
import os
import re
import shutil
import sqlite3
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass
from importlib.metadata import version
from itertools import count
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

from filelock import FileLock

from affstore.errors import StoreError, listing
from affstore.tracking import database
from affstore.warehouse.files import DEVICE_NAME, check_length
from affstore.warehouse.sharing import patiently, replace_file

_SQLITE = "sqlite:///"
_LONGEST_ARTIFACT = f"models/m-{'0' * 32}/artifacts/data/{'0' * 24}.npy"


@dataclass(frozen=True)
class RunsFolder:
    root: Path

    @property
    def database(self) -> Path:
        return self.root / "mlflow.db"

    @property
    def uri(self) -> str:
        return _SQLITE + quote(self.database.as_posix(), safe="/:")

    @property
    def artifacts_uri(self) -> str:
        return (self.root / "artifacts").as_uri()

    @property
    def server(self) -> str | None:
        """Where `MLFLOW_TRACKING_URI` sends the runs instead.

        `mlflow.set_tracking_uri(store.tracking_uri)` sets it too, but a store takes no other store's runs.
        """
        uri = os.environ.get("MLFLOW_TRACKING_URI", "")
        if uri.startswith(_SQLITE):
            named = RunsFolder(Path(unquote(uri.removeprefix(_SQLITE))).parent)
            if named == self or named.marker.exists():
                return None
        return uri or None

    @property
    def marker(self) -> Path:
        return self.root / "affstore.json"

    def artifacts_name(self, experiment: str) -> str:
        """The folder of an experiment's artifacts."""
        stem = re.sub(r"[^A-Za-z0-9_-]", "_", experiment)[:60]
        return f"{stem}_" if DEVICE_NAME.fullmatch(stem) else stem

    def check_room(self, dataset: str) -> None:
        """Refuse a dataset whose models would lie too deep."""
        if not self.server:
            check_length(self.root / "artifacts" / self.artifacts_name(dataset) / _LONGEST_ARTIFACT)

    def lock(self) -> FileLock:
        return FileLock(self.root / ".lock")

    def check_ours(self) -> None:
        names = sorted(path.name for path in self.root.iterdir()) if self.root.exists() else []
        others = [name for name in names if not name.startswith(".") and name != "README.md"]
        if others and not self.marker.exists():
            raise StoreError(
                f"{self.root} holds files that affstore did not write ({listing(others, 5)}), so it was left "
                "alone. Name another folder with --store, or send runs to a server with MLFLOW_TRACKING_URI."
            )

    def follow_move(self) -> None:
        """After a move or a copy, point the runs at their artifacts' new place, if that can be done."""
        # Whatever then needs the runs will say what is wrong.
        with suppress(OSError, sqlite3.Error, StoreError):
            if self.database.exists() and self.marker.exists() and not self._is_settled():
                with self.lock():
                    self._settle()

    def prepare(self, build: Callable[[str], None]) -> None:
        """Under the lock, before MLflow opens the database. `build` gives a URI's database today's schema."""
        if not self.marker.exists():
            self._write_marker(artifacts=self.artifacts_uri, mlflow=version("mlflow"))
        previous = self._read_marker()["mlflow"]
        if not self.database.exists() or previous != version("mlflow"):
            self._build(build, previous)
        if not self._is_settled():
            self._settle()

    def deleted_runs(self) -> set[str]:
        """Those that were deleted in MLflow, whether or not they can still be restored."""
        if not (self.database.exists() and self.marker.exists()):
            return set()
        with suppress(sqlite3.Error), database.connect(self.database) as connection:
            return database.deleted_runs(connection) | self.collected_runs()
        return set()

    def collected_runs(self) -> set[str]:
        """Those that are gone for good, but whose files `tidy` has yet to delete."""
        if not (self.database.exists() and self.marker.exists()):
            return set()
        with suppress(sqlite3.Error), database.connect(self.database) as connection:
            return set(database.collected_runs(connection))
        return set()

    def purge(self, runs: Collection[str], models: Mapping[str, str]) -> None:
        """Delete runs for good, as `mlflow gc` does, and the models that have these ids and locations."""
        for location in models.values():
            self._delete_files(location)
        with database.connect(self.database) as connection:
            database.purge(connection, "logged_models", "model_id", models)
            database.purge(connection, "runs", "run_uuid", runs)

    def tidy(self, runs: Collection[str]) -> None:
        """Delete the files of runs that are gone for good, and their models unless those are registered."""
        with self.lock(), database.connect(self.database) as connection:
            collected, models = (
                database.collected_runs(connection),
                database.unregistered_models(connection, runs),
            )
            for location in [*(collected[run] for run in runs if run in collected), *models.values()]:
                self._delete_files(location)
            database.purge(connection, "logged_models", "model_id", models)
            database.purge(connection, "affstore_collected", "run_id", runs)

    def _delete_files(self, location: str) -> None:
        """It ends in EXPERIMENT/RUN/artifacts or EXPERIMENT/models/MODEL/artifacts. Only our copy goes."""
        parts = [unquote(part) for part in location.split("/")]
        inner = parts[-4:-1] if parts[-3:-2] == ["models"] and parts[-2].startswith("m-") else parts[-3:-1]
        folder = self.root.joinpath("artifacts", *inner)
        if parts[-1] == "artifacts" and not {"", ".", ".."} & set(inner) and folder.exists():
            shutil.rmtree(folder)

    def _build(self, build: Callable[[str], None], previous: str) -> None:
        """Create or upgrade the database aside: MLflow cannot open one whose migration was cut short."""
        draft = RunsFolder(self.root / ".draft")
        shutil.rmtree(draft.root, ignore_errors=True)
        draft.root.mkdir()
        try:
            if self.database.exists():
                database.copy(self.database, draft.database)
                with database.connect(draft.database) as connection:
                    database.drop_triggers(connection)
                build(draft.uri)
                database.copy(self.database, self._new_backup(previous))
                database.copy(draft.database, self.database)
            else:
                build(draft.uri)
                draft.database.replace(self.database)
        finally:
            shutil.rmtree(draft.root, ignore_errors=True)
        self._write_marker(artifacts=self._read_marker()["artifacts"], mlflow=version("mlflow"))

    def _new_backup(self, release: str) -> Path:
        stem = f"mlflow-{quote(release, safe='')}"
        paths = (self.root / f"{stem}{f'-{number}' if number > 1 else ''}.db.backup" for number in count(1))
        return next(path for path in paths if not path.exists())

    def _is_settled(self) -> bool:
        marker = self._read_marker()
        return marker["artifacts"] == self.artifacts_uri and marker.get("triggers", False)

    def _settle(self) -> None:
        marker = self._read_marker()
        with database.connect(self.database) as connection:
            database.relocate(connection, marker["artifacts"], self.artifacts_uri)
            database.add_triggers(connection)
        self._write_marker(artifacts=self.artifacts_uri, mlflow=marker["mlflow"], triggers=True)

    def _read_marker(self) -> dict[str, Any]:
        try:
            marker = json.loads(patiently(self.marker.read_bytes))
            return marker | {key: marker[key] for key in ("artifacts", "mlflow")}
        except (ValueError, KeyError, TypeError):
            raise StoreError(f"{self.marker} is damaged. Restore it from a backup.") from None

    def _write_marker(self, **marker: Any) -> None:
        draft = self.root / ".affstore.json.part"
        draft.write_text(json.dumps(marker))
        replace_file(draft, self.marker)
