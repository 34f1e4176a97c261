"""Writes a dataset as one table with named columns, which ingests back to the same fingerprint."""

import logging
import os
import shlex
from collections.abc import Iterator
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import BinaryIO
from uuid import uuid4

import numpy as np
import polars as pl

from affstore.errors import OptionError, listing
from affstore.formats.numerals import MISSING, is_meant_as_number
from affstore.ingest.columns import LACKS
from affstore.ingest.features import is_plainly_a_feature
from affstore.ingest.grouping import spelt_alike
from affstore.ingest.spec import DEFAULT_SET, EXPORT_COLUMNS, SET_SEPARATORS, IngestSpec
from affstore.names import normalised
from affstore.progress import track
from affstore.spreadsheets import csv_text
from affstore.warehouse import Warehouse
from affstore.warehouse.levels import LevelRule
from affstore.warehouse.manifest import Dataset
from affstore.warehouse.sharing import replace_file
from affstore.warehouse.snapshots import Snapshot

log = logging.getLogger("affstore")
_UNITS_AT_ONCE = 200_000


def export(
    warehouse: Warehouse, dataset: str, path: str | os.PathLike[str], *, format: str | None, replace: bool
) -> pl.DataFrame:
    """Write `dataset` to `path`. Returns one row, with the command that ingests the file again."""
    target = Path(path).expanduser()
    kind = format or target.suffix.lower().removeprefix(".")
    if kind not in _WRITERS:
        raise OptionError(f"End the name {target.name!r} in .csv or .parquet, or pass --format.")
    if target.exists() and not (replace and target.is_file()):
        raise OptionError(f"{target} exists. Choose another name, or pass --replace to overwrite a file.")
    if warehouse.root.resolve() in target.resolve().parents:
        raise OptionError(f"{target} is inside the store's warehouse. Export it somewhere else.")
    with warehouse.snapshot(dataset) as snapshot:
        columns = _Columns(snapshot.dataset)
        _write_whole(target, kind, _tables(snapshot, columns))
    entries = snapshot.dataset.sequences.values()
    command = shlex.join(["affstore", "ingest", str(target), "--dataset", dataset, *columns.flags()])
    row = {"path": str(target), "sequences": len(entries), "units": sum(entry.units for entry in entries)}
    return pl.DataFrame([row | {"command": command}])


class _Columns:
    """Names the columns so that ingest cannot take a feature for anything else."""

    def __init__(self, dataset: Dataset) -> None:
        self.dataset = dataset
        sets, dimensions = dataset.feature_sets, dataset.dimensions
        labels = set(map(normalised, dimensions))
        names = [name for columns in sets.values() for name in columns]
        mistakable = any(normalised(name) in labels or not is_plainly_a_feature(name) for name in names)
        # Empty cells alone could not tell an absent feature set from one whose values are all missing.
        self.incomplete = any(entry.features.keys() != sets.keys() for entry in dataset.sequences.values())
        self.separator = ""
        if len(sets) > 1 or mistakable or self.incomplete:
            self.separator = next(mark for mark in SET_SEPARATORS if not any(mark in key for key in sets))
        self.features = [
            f"{key}{self.separator}{name}" if self.separator else name for key in sets for name in sets[key]
        ]
        own = {*EXPORT_COLUMNS, LACKS, *map(str.lower, self.features)}
        self.labels = {name: f"{name} label" if name.lower() in own else name for name in dimensions}

    def flags(self) -> list[str]:
        flags = ["--set-separator", self.separator] if self.separator else []
        if not self.separator and (key := next(iter(self.dataset.feature_sets), DEFAULT_SET)) != DEFAULT_SET:
            flags += ["--set", key]
        if self.features and not self.separator:
            # Columns that are named by position are not judged by their content again.
            flags += ["--columns", f"{len(EXPORT_COLUMNS) + 1}-{len(EXPORT_COLUMNS) + len(self.features)}"]
        entries = self.dataset.sequences.values()
        if any(entry.spans for entry in entries):
            flags += ["--units", "words"]
        elif IngestSpec.from_dict(self.dataset.spec).units == "sequence":
            flags += ["--units", "sequence"]
        if any(
            len(names) > 1 for names in spelt_alike({entry.subject for entry in entries if entry.subject})
        ):
            flags += ["--subjects", "different"]
        for name, rule in self.dataset.dimensions.items():
            column = self.labels[name]
            flags += ["--label", name if column == name and not name.isdecimal() else f"{name}={column}"]
            if any(isinstance(c, str) and (is_meant_as_number(c) or c in MISSING) for c in rule.classes):
                flags += ["--classes", name]
            if rule.classes or rule.rule != "as-is":
                flags += ["--levels", f"{name}={_rule_text(rule)}"]
        return flags


def _rule_text(rule: LevelRule) -> str:
    awkward = [value for value in rule.classes if isinstance(value, str) and "," in value]
    if awkward and rule.classes != sorted(rule.classes):
        log.warning("Classes with commas (%s) come back in alphabetical order.", listing(awkward))
    return "as-is" if awkward else rule.resolved


def _tables(snapshot: Snapshot, columns: _Columns) -> Iterator[pl.DataFrame]:
    """Short sequences are read together, and the features of a long one in batches."""
    names = list(snapshot.dataset.sequences)
    starts = np.cumsum(snapshot.lengths(names)) // _UNITS_AT_ONCE
    groups = [
        [name for name, _ in group] for _, group in groupby(zip(names, starts, strict=True), itemgetter(1))
    ]
    for group in track(groups, "Exporting", len(groups)):
        units = _units(snapshot, group, columns)
        labels = pl.DataFrame(
            [_labels(snapshot, group, key).alias(name) for key, name in columns.labels.items()]
        )
        if not columns.features:
            yield units.hstack(labels)
            continue
        for rows, matrix in snapshot.features(group).batches():
            some = slice(int(rows[0]), int(rows[-1]) + 1)
            features = pl.DataFrame(matrix, columns.features, orient="row", nan_to_null=True)
            yield units[some].hstack(features).hstack(labels[some])


def _units(snapshot: Snapshot, names: list[str], columns: _Columns) -> pl.DataFrame:
    entries = [snapshot.dataset.sequences[name] for name in names]
    owner = np.repeat(np.arange(len(names)), snapshot.lengths(names))
    subjects = pl.Series([entry.subject for entry in entries], dtype=pl.String)
    splits = pl.Series([entry.split for entry in entries], dtype=pl.String)
    units = snapshot.units(names).with_columns(subject=subjects.gather(owner), split=splits.gather(owner))
    if not columns.incomplete:
        return units.select(EXPORT_COLUMNS)
    sets = snapshot.dataset.feature_sets
    lacks = [columns.separator.join(sorted(sets.keys() - entry.features.keys())) for entry in entries]
    return units.select(*EXPORT_COLUMNS, pl.Series(LACKS, lacks).gather(owner))


def _labels(snapshot: Snapshot, names: list[str], dimension: str) -> pl.Series:
    text = any(isinstance(value, str) for value in snapshot.dataset.dimensions[dimension].classes)
    return snapshot.labels(names, ["value_text" if text else "value"], dimension).to_series()


def _write_whole(target: Path, kind: str, tables: Iterator[pl.DataFrame]) -> None:
    """The file appears complete or not at all."""
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f".{uuid4().hex}.part")
    try:
        with draft.open("wb") as handle:
            _WRITERS[kind](handle, tables)
        replace_file(draft, target)
    finally:
        draft.unlink(missing_ok=True)


def _write_csv(handle: BinaryIO, tables: Iterator[pl.DataFrame]) -> None:
    for number, table in enumerate(tables):
        handle.write(csv_text(table, header=number == 0).encode())


def _write_parquet(handle: BinaryIO, tables: Iterator[pl.DataFrame]) -> None:
    import pyarrow.parquet as pq

    first = next(tables).to_arrow()
    with pq.ParquetWriter(handle, first.schema, use_dictionary=list(EXPORT_COLUMNS[:3])) as writer:
        writer.write_table(first)
        for table in tables:
            writer.write_table(table.to_arrow())


_WRITERS = {"csv": _write_csv, "parquet": _write_parquet}
