"""What MLflow has no way to do, done directly on its SQLite database: moving it, and deleting for good.

This is MLflow's private schema, so the tests run all of it against the real thing.
"""

import sqlite3
from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

_LOCATIONS = {
    "experiments": ["artifact_location"],
    "runs": ["artifact_uri"],
    "logged_models": ["artifact_location"],
    "model_versions": ["source", "storage_location"],
}
# `mlflow gc` deletes the files at a deleted run's location, and in a copy of a store that is the original's.
# So a deleted run points at nothing, and the store itself deletes the files of runs that gc has collected.
_TRASH = ".in-trash"
_POINT_AT_NOTHING = f"""UPDATE runs SET artifact_uri = replace(artifact_uri, '{_TRASH}', '')
    || CASE lifecycle_stage WHEN 'deleted' THEN '{_TRASH}' ELSE '' END"""
_FILE = "(SELECT file FROM pragma_database_list WHERE name = 'main')"
_MOVED = (
    "This store was moved or copied. Run any affstore command in it, such as `affstore ls`, and try again."
)


@contextmanager
def connect(path: Path) -> Iterator[sqlite3.Connection]:
    """One transaction."""
    with closing(sqlite3.connect(path, timeout=30)) as connection, connection:
        yield connection


def copy(source: Path, target: Path) -> None:
    """Safe while another process uses either."""
    with connect(source) as reading, connect(target) as writing:
        reading.backup(writing)


def relocate(connection: sqlite3.Connection, old: str, new: str) -> None:
    """Rewrite the absolute locations that start with `old`."""
    for table, columns in _LOCATIONS.items():
        for column in columns:
            connection.execute(
                f"UPDATE {table} SET {column} = :new || substr({column}, length(:old) + 1) "
                f"WHERE substr({column}, 1, length(:old)) = :old",
                {"old": old + "/", "new": new + "/"},
            )


def add_triggers(connection: sqlite3.Connection) -> None:
    """Make deleting safe in a copy, and note what gc collects. No trigger refers to another MLflow table."""
    drop_triggers(connection)
    connection.execute("CREATE TABLE IF NOT EXISTS affstore_collected (run_id TEXT, location TEXT)")
    connection.execute(f"{_POINT_AT_NOTHING} WHERE lifecycle_stage = 'deleted'")
    connection.execute(
        f"""CREATE TRIGGER affstore_trash AFTER UPDATE OF lifecycle_stage ON runs
        BEGIN {_POINT_AT_NOTHING} WHERE run_uuid = NEW.run_uuid; END"""
    )
    connection.execute(
        f"""CREATE TRIGGER affstore_collect AFTER DELETE ON runs BEGIN
        INSERT INTO affstore_collected VALUES (OLD.run_uuid, replace(OLD.artifact_uri, '{_TRASH}', ''));
        END"""
    )
    # gc spares a registered model by its location, so models cannot be pointed at nothing as runs are.
    (home,) = connection.execute(f"SELECT quote({_FILE})").fetchone()
    for table in ("experiments", "logged_models"):
        connection.execute(
            f"""CREATE TRIGGER affstore_{table} BEFORE UPDATE OF lifecycle_stage ON {table}
            WHEN NEW.lifecycle_stage = 'deleted' AND {_FILE} <> {home}
            BEGIN SELECT RAISE(ABORT, '{_MOVED}'); END"""
        )


def drop_triggers(connection: sqlite3.Connection) -> None:
    query = "SELECT name FROM sqlite_master WHERE type = 'trigger' AND name LIKE 'affstore%'"
    for (name,) in connection.execute(query).fetchall():
        connection.execute(f"DROP TRIGGER {name}")


def deleted_runs(connection: sqlite3.Connection) -> set[str]:
    """Those in MLflow's trash, from which they can be restored."""
    return {
        run for (run,) in connection.execute("SELECT run_uuid FROM runs WHERE lifecycle_stage = 'deleted'")
    }


def collected_runs(connection: sqlite3.Connection) -> dict[str, str]:
    """The runs that are gone for good and are yet to be tidied after, with their artifacts' locations."""
    return dict(connection.execute("SELECT run_id, location FROM affstore_collected"))


def model_runs(connection: sqlite3.Connection) -> dict[str, str | None]:
    """Each model's run, by model id. A registered version may outlast the model's own row."""
    query = """SELECT storage_location, run_id FROM model_versions
        WHERE storage_location LIKE '%/models/m-%/artifacts'"""
    registered = {location.split("/")[-2]: run for location, run in connection.execute(query)}
    return registered | dict(connection.execute("SELECT model_id, source_run_id FROM logged_models"))


def unregistered_models(connection: sqlite3.Connection, runs: Collection[str]) -> dict[str, str]:
    """The locations, by model id, of those runs' models that no registered version uses."""
    query = """SELECT model_id, artifact_location FROM logged_models WHERE source_run_id = ?
        AND artifact_location NOT IN (SELECT storage_location FROM model_versions
            WHERE storage_location IS NOT NULL AND current_stage <> 'Deleted_Internal')"""
    return {model: location for run in runs for model, location in connection.execute(query, [run])}


def purge(connection: sqlite3.Connection, table: str, key: str, ids: Collection[str]) -> None:
    """Delete rows, and those that refer to them. Their bytes are overwritten."""
    connection.execute("PRAGMA secure_delete = ON")
    referring = connection.execute(
        """SELECT name, "from" FROM sqlite_master, pragma_foreign_key_list(name)
        WHERE type = 'table' AND "table" = ? AND on_delete <> 'SET NULL'""",
        [table],
    ).fetchall()
    for name, column in [*referring, (table, key)]:
        connection.executemany(f"DELETE FROM {name} WHERE {column} = ?", [(one,) for one in ids])
