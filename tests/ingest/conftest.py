import json
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest


@pytest.fixture
def raw(tmp_path):
    """Write `{path: content}` into one folder, and return it. Rows become lines with `separator`."""
    folder = tmp_path / "raw"

    def write(files, separator=","):
        for name, content in files.items():
            if not isinstance(content, str | bytes):
                rows = (row if isinstance(row, list | tuple | np.ndarray) else [row] for row in content)
                content = "".join(separator.join(map(str, row)) + "\n" for row in rows)
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return folder

    return write


@pytest.fixture
def stored(store):
    """Read a sequence straight from the manifest and the Parquet files. NULL is None."""

    def read(sequence=None, dataset="d"):
        warehouse = store.path / "warehouse"
        entry = json.loads((warehouse / "manifest.json").read_text())["datasets"][dataset]
        facts = entry["sequences"][sequence or next(iter(entry["sequences"]))]

        def table(file):
            return pl.read_parquet(warehouse / file["path"], glob=False, hive_partitioning=False)

        sets = {key: table(file) for key, file in facts["feature_files"].items()}
        labels = table(facts["label_file"]).partition_by("dimension") if facts["label_file"] else []
        units = [*sets.values(), *labels][0]
        return SimpleNamespace(
            sequences=list(entry["sequences"]),
            names=entry["feature_sets"],
            subject=facts["subject"],
            split=facts["split"],
            frame=units["frame"].to_list(),
            time=units["time"].to_list(),
            features={key: rows["vector"].to_list() for key, rows in sets.items()},
            levels={rows["dimension"][0]: rows["level"].to_list() for rows in labels},
            values={
                rows["dimension"][0]: [
                    number if text is None else text for number, text in rows["value", "value_text"].rows()
                ]
                for rows in labels
            },
        )

    return read


@pytest.fixture
def paired(store, raw, stored):
    """Ingest one feature file beside one label file, and read the sequence back."""

    def ingest(features, labels, **options):
        folder = raw({"x_s.csv": features, "y_s.csv": labels})
        patterns = {"feature_files": "x_{sequence}.csv", "label_files": "y_{sequence}.csv"}
        store.ingest(folder, "d", replace=True, **patterns, **options)
        return stored()

    return ingest


@pytest.fixture
def recording():
    """Make a synthetic table of one sequence: a slow two-level label, and features that follow it loosely."""

    def make(rows=200, rate=10, seed=0, signal=1.0):
        random = np.random.default_rng(seed)
        y = np.cumsum(random.random(rows) < 0.1) % 2
        features = random.normal(size=(rows, 2)) + signal * y[:, None]
        return pl.DataFrame(
            {"time": np.arange(rows) / rate, "f": features[:, 0], "g": features[:, 1], "y": y}
        )

    return make


@pytest.fixture
def notes(caplog):
    caplog.set_level("INFO", "affstore")
    return caplog
