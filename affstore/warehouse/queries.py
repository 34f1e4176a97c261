"""The DuckDB connection: the views of `sql/` over the live files, and no way to any other file."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from importlib import resources
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import duckdb
import polars as pl
import pyarrow as pa
import pyarrow.dataset as ds

from affstore.errors import OptionError
from affstore.warehouse.catalogue import sql_tables
from affstore.warehouse.files import damaged
from affstore.warehouse.manifest import File, Manifest
from affstore.warehouse.results import PREDICTIONS, RESULTS

_TEXT, _INT, _FLOAT = pl.String(), pl.Int64(), pl.Float64()
_KEYS = {"dataset": _TEXT, "sequence": _TEXT}
_UNITS = {"unit": _INT, "frame": _INT, "time": _FLOAT}
_LABELS = _UNITS | {"dimension": _TEXT, "value": _FLOAT, "value_text": _TEXT}
_LABELS |= {"level": pl.Int32(), "previous_level": pl.Int32()}
_FEATURES = {"unit": _INT, "set": _TEXT, "vector": pl.List(pl.Float32)}
_READS = (duckdb.StatementType.SELECT, duckdb.StatementType.EXPLAIN, duckdb.StatementType.MULTI)


class Queries:
    def __init__(self, connection: duckdb.DuckDBPyConnection) -> None:
        self._connection = connection

    def rows(self, query: str, parameters: Sequence[Any] = ()) -> pl.DataFrame:
        try:
            statements = self._connection.extract_statements(query)
            if not statements or statements[-1].type not in _READS:
                raise OptionError("The store is read-only to SQL, so the last statement must be a query.")
            return self._connection.sql(query, params=list(parameters) or None).pl()
        except duckdb.PermissionException:
            raise OptionError(
                "SQL cannot read or write files here, only the store's views. To save rows, use --csv or --json."
            ) from None
        except (duckdb.Error, OSError, pa.ArrowException) as error:
            if "reading the stream registered" in str(error) or not isinstance(error, duckdb.Error):
                raise damaged(error) from None
            raise OptionError(str(error)) from None

    def hold_labels(self) -> None:
        """Read the label files once, ahead of several queries."""
        self.rows(
            "CREATE TABLE held AS FROM stored_labels; CREATE OR REPLACE VIEW label_rows AS FROM held; SELECT 1"
        )


@contextmanager
def connect(root: Path, manifest: Manifest) -> Iterator[Queries]:
    # DuckDB's own allow-lists also allow writing. So it gets no file access, and Arrow reads for it.
    offline = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
    catalogue = {name: table.to_arrow() for name, table in sql_tables(manifest).items()}
    with (
        TemporaryDirectory() as spill,
        duckdb.connect(config={**offline, "temp_directory": spill}) as connection,
    ):
        for name, table in (catalogue | _stored(root, manifest)).items():
            connection.register(name, table)
        for script in sorted(resources.files("affstore_sql").iterdir(), key=lambda script: script.name):
            if script.name.endswith(".sql"):
                connection.execute(script.read_text(encoding="utf-8"))
        connection.execute(
            "SET enable_progress_bar = false; SET python_enable_replacements = false;"
            "SET enable_external_access = false; SET lock_configuration = true"
        )
        yield Queries(connection)


def _stored(root: Path, manifest: Manifest) -> dict[str, ds.Dataset]:
    def table(files: Iterable[File | None], columns: dict, keys: dict = _KEYS) -> ds.Dataset:
        paths = [(root / file.path).as_posix() for file in files if file]
        # Declared as text, or the sequence 001 would be read as the number 1.
        partitioning = ds.partitioning(_arrow(keys), flavor="hive")
        options = ds.FileSystemFactoryOptions(root.as_posix(), partitioning)
        factory = ds.FileSystemDatasetFactory(pa.fs.LocalFileSystem(), paths, ds.ParquetFileFormat(), options)
        return factory.finish(_arrow(keys | columns))

    def features(several: bool) -> Iterator[File]:
        for dataset in datasets:
            if (len(dataset.feature_sets) > 1) == several:
                yield from (
                    file for entry in dataset.sequences.values() for file in entry.feature_files.values()
                )

    datasets, by_dataset = list(manifest.values()), {"dataset": _TEXT}
    return {
        "stored_labels": table(
            (entry.label_file for d in datasets for entry in d.sequences.values()), _LABELS
        ),
        "stored_single_sets": table(features(several=False), _FEATURES),
        "stored_several_sets": table(features(several=True), _FEATURES),
        "stored_results": table((file for d in datasets for file in d.results), RESULTS, by_dataset),
        "stored_predictions": table(
            (file for d in datasets for file in d.predictions), PREDICTIONS, by_dataset
        ),
    }


def _arrow(columns: dict) -> pa.Schema:
    return pl.DataFrame(schema=columns).to_arrow().schema
