"""The DuckDB connection: the views of `sql/` over the live files, and no way to any other file."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from importlib import resources
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import duckdb
import polars as pl

from affstore.errors import OptionError
from affstore.warehouse.catalogue import sql_tables
from affstore.warehouse.files import damaged, scanning
from affstore.warehouse.manifest import Dataset, File, Manifest
from affstore.warehouse.results import PREDICTIONS, RESULTS

_DATASET = {"dataset": pl.String}
_SEQUENCE = _DATASET | {"sequence": pl.String}
_FEATURES = {"unit": pl.Int64, "set": pl.String, "vector": pl.List(pl.Float32)}
_LABELS = {
    "unit": pl.Int64,
    "frame": pl.Int64,
    "time": pl.Float64,
    "dimension": pl.String,
    "value": pl.Float64,
    "value_text": pl.String,
    "level": pl.Int32,
    "previous_level": pl.Int32,
    "repeats": pl.Boolean,
}
# Each table's partition keys and columns.
_TABLES: dict[str, tuple[dict[str, Any], dict[str, Any]]] = {
    "stored_labels": (_SEQUENCE, _LABELS),
    "stored_single_sets": (_SEQUENCE, _FEATURES),
    "stored_several_sets": (_SEQUENCE, _FEATURES),
    "stored_results": (_DATASET, RESULTS),
    "stored_predictions": (_DATASET, PREDICTIONS),
}
_READS = (duckdb.StatementType.SELECT, duckdb.StatementType.EXPLAIN, duckdb.StatementType.MULTI)


class Queries:
    def __init__(self, connection: duckdb.DuckDBPyConnection) -> None:
        self._connection = connection

    def rows(self, query: str, parameters: Sequence[Any] = ()) -> pl.DataFrame:
        try:
            statements = self._connection.extract_statements(query)
            if not statements or statements[-1].type not in _READS:
                raise OptionError("The store is read-only to SQL, so the last statement must be a query.")
            answer = self._connection.sql(query, params=list(parameters) or None)
            return pl.DataFrame() if answer is None else answer.pl()
        except duckdb.PermissionException:
            raise OptionError(
                "SQL sees only the store's views, and no files. To save rows, use --csv or --json."
            ) from None
        except duckdb.Error as error:
            if "reading the stream registered" in str(error):
                raise damaged(error) from None
            raise OptionError(str(error)) from None
        except pl.exceptions.PolarsError as error:
            raise OptionError(f"A column of the answer needs casting to a plainer type: {error}") from None

    def hold(self, view: str) -> None:
        """Work a view out once, ahead of several queries."""
        held = f"CREATE TABLE held_{view} AS FROM {view}"
        self.rows(f"{held}; CREATE OR REPLACE VIEW {view} AS FROM held_{view}; SELECT 1")


def connect(
    root: Path, manifest: Manifest, deleted_runs: Collection[str] = ()
) -> AbstractContextManager[Queries]:
    """DuckDB gets no file access at all, and Arrow reads for it.

    Its own allow-lists would also allow writing, and even a SELECT can hold a COPY.
    """
    tables = {name: _arrow_dataset(root, files, *_TABLES[name]) for name, files in _files(manifest).items()}
    if deleted_runs:
        from pyarrow.dataset import field

        for name in ("stored_results", "stored_predictions"):
            tables[name] = tables[name].filter(~field("run_id").isin(list(deleted_runs)))
    return _connection(manifest, tables)


def connect_to_label_runs(root: Path, dataset: Dataset) -> AbstractContextManager[Queries]:
    """The same views over only the rows that `stats` needs, which are read once instead of for each query."""
    tables = {name: pl.DataFrame(schema=keys | columns) for name, (keys, columns) in _TABLES.items()}
    if files := [root / entry.label_file.path for entry in dataset.sequences.values() if entry.label_file]:
        with scanning(files, include_file_paths="file") as scan:
            breaks = scan.filter(~pl.col("repeats")).drop("frame", "time", "value", "value_text").collect()
        sequences = pl.Series(list(dataset.sequences)).gather(breaks["file"].rle_id())
        breaks = breaks.drop("file").with_columns(dataset=pl.lit(dataset.name), sequence=sequences)
        tables["stored_labels"] = pl.concat([tables["stored_labels"], breaks], how="diagonal")
    return _connection({dataset.name: dataset}, tables)


@contextmanager
def _connection(manifest: Manifest, tables: Mapping[str, Any]) -> Iterator[Queries]:
    offline = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
    with (
        TemporaryDirectory() as spill,
        duckdb.connect(config={**offline, "temp_directory": spill}) as connection,
    ):
        connection.execute("SET enable_progress_bar = false; SET python_enable_replacements = false")
        for name, table in {**tables, **sql_tables(manifest)}.items():
            connection.register(name, table)
        for script in sorted(resources.files("affstore_sql").iterdir(), key=lambda script: script.name):
            if script.name.endswith(".sql"):
                connection.execute(script.read_text(encoding="utf-8"))
        connection.execute("SET enable_external_access = false; SET lock_configuration = true")
        yield Queries(connection)


def _files(manifest: Manifest) -> dict[str, list[File]]:
    files: dict[str, list[File]] = {name: [] for name in _TABLES}
    for dataset in manifest.values():
        sets = files["stored_several_sets" if len(dataset.feature_sets) > 1 else "stored_single_sets"]
        for entry in dataset.sequences.values():
            sets += entry.feature_files.values()
            files["stored_labels"] += [entry.label_file] if entry.label_file else []
        files["stored_results"] += dataset.results
        files["stored_predictions"] += dataset.predictions
    return files


def _arrow_dataset(root: Path, files: Iterable[File], keys: dict[str, Any], columns: dict[str, Any]) -> Any:
    import pyarrow.dataset as ds
    from pyarrow.fs import LocalFileSystem

    key_schema, schema = (pl.DataFrame(schema=names).to_arrow().schema for names in (keys, keys | columns))
    # The keys are declared as text, or the sequence 001 would be read as the number 1.
    options = ds.FileSystemFactoryOptions(root.as_posix(), ds.partitioning(key_schema, flavor="hive"))
    paths = [f"{root.as_posix()}/{file.path}" for file in files]
    parquet = ds.ParquetFileFormat(pre_buffer=False)
    return ds.FileSystemDatasetFactory(LocalFileSystem(), paths, parquet, options).finish(schema)
