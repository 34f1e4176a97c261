"""Reading one dataset: its labels whole, its features in batches."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from affstore.warehouse.files import Timeline, scanning
from affstore.warehouse.manifest import Dataset

BATCH_CELLS = 4_000_000


@dataclass(frozen=True)
class Snapshot:
    root: Path
    dataset: Dataset

    def timeline(self, sequence: str) -> Timeline:
        table = self.units([sequence])
        frame, time = (
            None if table[name].null_count() == len(table) else table[name].to_numpy()
            for name in ("frame", "time")
        )
        return Timeline(len(table), frame, time)

    def units(self, sequences: Sequence[str]) -> pl.DataFrame:
        """`sequence, unit, frame, time` for the sequences, stacked."""
        tables = []
        if self.dataset.sequences[sequences[0]].label_file:  # then all have one, with the same dimensions
            table = self.labels(sequences, ["dimension", "unit", "frame", "time"])
            tables.append(table.filter(pl.col("dimension") == table["dimension"][0]).drop("dimension"))
        else:
            for name in sequences:
                file = next(iter(self.dataset.sequences[name].feature_files.values()))
                with scanning([self.root / file.path]) as scan:
                    tables.append(scan.select("unit", "frame", "time").collect())
        owner = np.repeat(np.arange(len(sequences)), self.lengths(sequences))
        return pl.concat(tables).insert_column(0, pl.Series("sequence", sequences).gather(owner))

    def lengths(self, sequences: Iterable[str]) -> np.ndarray:
        return np.array([self.dataset.sequences[name].units for name in sequences], np.int64)

    def labels(
        self, sequences: Iterable[str], columns: list[str], dimension: str | None = None
    ) -> pl.DataFrame:
        """Columns of the label files, in the order of the sequences, for one dimension or for all."""
        files = [self.dataset.sequences[name].label_file for name in sequences]
        with scanning([self.root / file.path for file in files if file]) as scan:
            return (scan if dimension is None else scan.filter(dimension=dimension)).select(columns).collect()

    def values(self, sequence: str) -> dict[str, np.ndarray]:
        """Each dimension's values: floats with NaN, or text with "", where unlabelled."""
        if self.dataset.sequences[sequence].label_file is None:
            return {}
        table = self.labels([sequence], ["dimension", "value", "value_text"])
        return {
            str(name): rows["value"].to_numpy()
            if rows["value_text"].null_count() == len(rows)
            else rows["value_text"].fill_null("").to_numpy().astype(str)
            for (name,), rows in table.partition_by("dimension", as_dict=True).items()
        }

    def features(
        self, sequences: Sequence[str], columns: Mapping[str, Sequence[str]] | None = None
    ) -> "FeatureReader":
        """Prepare to read named columns of each set, side by side. By default, every column of every set."""
        sets = []
        for name, wanted in (columns or self.dataset.feature_sets).items():
            stored = self.dataset.feature_sets[name]
            places = {column: place for place, column in enumerate(stored)}
            files = [self.dataset.sequences[sequence].feature_files.get(name) for sequence in sequences]
            sets.append(
                _SetFiles(
                    [self.root / file.path if file else None for file in files],
                    len(stored),
                    None if list(wanted) == stored else np.array([places[column] for column in wanted]),
                )
            )
        return FeatureReader(self.lengths(sequences), sets)


@dataclass(frozen=True)
class _SetFiles:
    paths: list[Path | None]  # per sequence; None where it lacks the set
    width: int
    places: np.ndarray | None  # the columns wanted; None for all

    def read(self, sequences: list[int], lengths: np.ndarray, start: int, count: int) -> np.ndarray:
        """Rows `start` to `start + count` of the sequences stacked."""
        paths = [path for sequence in sequences if (path := self.paths[sequence])]
        rows = np.empty((0, self.width), np.float32)
        if paths:
            with scanning(paths) as scan:
                rows = scan.select("vector").slice(start, count).collect().to_series().to_numpy()
        if self.places is not None:
            rows = rows[:, self.places]
        if len(paths) == len(sequences):
            return rows
        has_set = np.repeat([bool(self.paths[sequence]) for sequence in sequences], lengths[sequences])
        filled = np.full((count, rows.shape[1]), np.nan, np.float32)
        filled[has_set[start : start + count]] = rows
        return filled


@dataclass(frozen=True)
class FeatureReader:
    """Features of stacked sequences, read a batch at a time. It can be sent to another process."""

    lengths: np.ndarray
    sets: list[_SetFiles]

    @property
    def width(self) -> int:
        return sum(part.width if part.places is None else len(part.places) for part in self.sets)

    def batches(self, wanted: np.ndarray | None = None) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield the row numbers and float32 features of the units in the mask `wanted`, in order."""
        offsets = np.concatenate([[0], np.cumsum(self.lengths)])
        wanted = np.ones(offsets[-1], bool) if wanted is None else wanted
        for sequences, start, count in self._plan(np.logical_or.reduceat(wanted, offsets[:-1])):
            rows = np.concatenate([np.arange(offsets[s], offsets[s + 1]) for s in sequences])[start:][:count]
            if not (keep := wanted[rows]).any():
                continue
            parts = [part.read(sequences, self.lengths, start, count) for part in self.sets]
            matrix = parts[0] if len(parts) == 1 else np.hstack(parts)
            yield (rows, matrix) if keep.all() else (rows[keep], matrix[keep])

    def _plan(self, needed: np.ndarray) -> Iterator[tuple[list[int], int, int]]:
        """Short sequences are read together, and a long one in slices."""
        most = max(1, BATCH_CELLS // sum(part.width for part in self.sets))
        group: list[int] = []
        count = 0
        for sequence in np.flatnonzero(needed).tolist():
            length = int(self.lengths[sequence])
            if group and count + length > most:
                yield group, 0, count
                group, count = [], 0
            if length > most:
                yield from (
                    ([sequence], start, min(most, length - start)) for start in range(0, length, most)
                )
            else:
                group, count = [*group, sequence], count + length
        if group:
            yield group, 0, count
