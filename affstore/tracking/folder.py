"""The store's `mlruns/` folder: whose it is, and keeping it right when it moves. Needs no MLflow import."""

import json
import sqlite3
from contextlib import closing, suppress
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from urllib.parse import quote

from filelock import FileLock

from affstore.errors import StoreError, listing

# MLflow stores absolute locations and has no way to move them, so these private columns are rewritten.
_LOCATIONS = {
    "experiments": ["artifact_location"],
    "runs": ["artifact_uri"],
    "logged_models": ["artifact_location"],
    "model_versions": ["source", "storage_location"],
}


@dataclass(frozen=True)
class RunsFolder:
    root: Path

    @property
    def database(self) -> Path:
        return self.root / "mlflow.db"

    @property
    def uri(self) -> str:
        return "sqlite:///" + quote(self.database.as_posix(), safe="/:")

    @property
    def artifacts_uri(self) -> str:
        return (self.root / "artifacts").as_uri()

    def lock(self) -> FileLock:
        return FileLock(self.root / ".lock")

    def check_ours(self) -> None:
        names = sorted(path.name for path in self.root.iterdir()) if self.root.exists() else []
        others = [name for name in names if not name.startswith(".") and name != "README.md"]
        if others and not self._marker.exists():
            raise StoreError(
                f"{self.root} holds files that affstore did not write ({listing(others, 5)}), so it was left "
                "alone. Name another folder with --store, or send runs to a server with MLFLOW_TRACKING_URI."
            )

    def follow_move(self) -> None:
        """After a move or a copy, point the runs at their artifacts' new place, if that can be done."""
        with suppress(
            OSError, sqlite3.Error, StoreError
        ):  # whatever then needs the runs will say what is wrong
            if self._marker.exists() and self._read_marker()["artifacts"] != self.artifacts_uri:
                with self.lock():
                    self._relocate()

    def prepare(self) -> None:
        """Under the lock, before MLflow opens the database."""
        if not self._marker.exists():
            self._write_marker(version("mlflow"))
        self._relocate()
        # MLflow migrates its database in place, and the older release then refuses it.
        if (previous := self._read_marker()["mlflow"]) != version("mlflow"):
            with (
                closing(sqlite3.connect(self.database)) as source,
                closing(
                    sqlite3.connect(self.root / f"mlflow-{quote(previous, safe='')}.db.backup")
                ) as backup,
            ):
                source.backup(backup)
            self._write_marker(version("mlflow"))

    def _relocate(self) -> None:
        marker = self._read_marker()
        if marker["artifacts"] == self.artifacts_uri:
            return
        if self.database.exists():
            prefixes = {"old": marker["artifacts"] + "/", "new": self.artifacts_uri + "/"}
            with closing(sqlite3.connect(self.database)) as connection, connection:
                for table, columns in _LOCATIONS.items():
                    for column in columns:
                        connection.execute(
                            f"UPDATE {table} SET {column} = :new || substr({column}, length(:old) + 1) "
                            f"WHERE substr({column}, 1, length(:old)) = :old",
                            prefixes,
                        )
        self._write_marker(marker["mlflow"])

    @property
    def _marker(self) -> Path:
        return self.root / "affstore.json"

    def _read_marker(self) -> dict[str, str]:
        try:
            marker = json.loads(self._marker.read_bytes())
            return {key: marker[key] for key in ("artifacts", "mlflow")}
        except (ValueError, KeyError, TypeError):
            raise StoreError(f"{self._marker} is damaged. Restore it from a backup.") from None

    def _write_marker(self, mlflow_version: str) -> None:
        draft = self.root / ".affstore.json.part"
        draft.write_text(json.dumps({"artifacts": self.artifacts_uri, "mlflow": mlflow_version}))
        draft.replace(self._marker)
