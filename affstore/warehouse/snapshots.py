"""Reading one dataset: its labels whole, its features in batches."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from operator import itemgetter
from pathlib import Path

import numpy as np
import polars as pl

from affstore.timeline import Timeline
from affstore.warehouse.files import scanning
from affstore.warehouse.manifest import Dataset

BATCH_CELLS = 4_000_000
_UNITS = ["unit", "frame", "time"]


@dataclass(frozen=True)
class Snapshot:
    root: Path
    dataset: Dataset

    def timeline(self, sequence: str) -> Timeline:
        return self.timelines([sequence])[0]

    def timelines(self, sequences: Sequence[str], units: pl.DataFrame | None = None) -> list[Timeline]:
        """Each sequence's timeline, from one scan, or from their `units` if those have been read."""
        units = self.units(sequences) if units is None else units
        frame, time = units["frame"], units["time"]
        timelines, start = [], 0
        for name in sequences:
            entry = self.dataset.sequences[name]
            clocks = _clock(frame.slice(start, entry.units)), _clock(time.slice(start, entry.units))
            timelines.append(Timeline(entry.units, *clocks, spans=entry.spans, origin=entry.origin))
            start += entry.units
        return timelines

    def units(self, sequences: Sequence[str]) -> pl.DataFrame:
        """`sequence, unit, frame, time` for the sequences, stacked."""
        entries = [self.dataset.sequences[name] for name in sequences]
        if entries[0].label_file:  # then all have one, with the same dimensions
            table = self.labels(sequences, ["dimension", *_UNITS])
            table = table.filter(pl.col("dimension") == table["dimension"][0]).drop("dimension")
        else:
            # Sets differ in width, so only the files of one set can be scanned together.
            files = [next(iter(entry.feature_files.items())) for entry in entries]
            parts = []
            for _, group in groupby(files, itemgetter(0)):
                with scanning([self.root / file.path for _, file in group]) as scan:
                    parts.append(scan.select(_UNITS).collect())
            table = pl.concat(parts)
        owner = np.repeat(np.arange(len(sequences)), self.lengths(sequences))
        return table.insert_column(0, pl.Series("sequence", sequences).gather(owner))

    def lengths(self, sequences: Iterable[str]) -> np.ndarray:
        return np.array([self.dataset.sequences[name].units for name in sequences], np.int64)

    def labels(
        self, sequences: Iterable[str], columns: list[str], dimension: str | None = None
    ) -> pl.DataFrame:
        """Columns of the label files, in the order of the sequences, for one dimension or for all."""
        files = [self.dataset.sequences[name].label_file for name in sequences]
        with scanning([self.root / file.path for file in files if file]) as scan:
            return (scan if dimension is None else scan.filter(dimension=dimension)).select(columns).collect()

    def traces(self, sequence: str) -> tuple[Timeline, dict[str, np.ndarray]]:
        """A sequence's timeline, and each dimension's values."""
        entry = self.dataset.sequences[sequence]
        if entry.label_file is None:
            return self.timeline(sequence), {}
        table = self.labels([sequence], ["dimension", *_UNITS, "value", "value_text"])
        parts = list(table.iter_slices(entry.units))
        (timeline,) = self.timelines([sequence], parts[0])
        return timeline, {part["dimension"][0]: _values(part) for part in parts}

    def values(self, sequences: Sequence[str], dimension: str) -> list[np.ndarray]:
        """One dimension's values in each of the sequences."""
        stacked = _values(self.labels(sequences, ["value", "value_text"], dimension))
        return np.split(stacked, np.cumsum(self.lengths(sequences))[:-1])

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


def _clock(ticks: pl.Series) -> np.ndarray | None:
    return None if ticks.null_count() == len(ticks) else ticks.to_numpy()


def _values(labels: pl.DataFrame) -> np.ndarray:
    """Floats with NaN, or text with "", where unlabelled."""
    if labels["value_text"].null_count() == len(labels):
        return labels["value"].to_numpy()
    return labels["value_text"].fill_null("").to_numpy().astype(str)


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
