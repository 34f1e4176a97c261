"""All that reading brings to light. Each worker gathers its own, and the driver adds them up."""

import logging
import math
import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from affstore.errors import listing
from affstore.ingest.screening import SamplePool
from affstore.ingest.spec import FileSpec
from affstore.warehouse.staging import Staged

log = logging.getLogger("affstore")
_EXTREMES = 100
_ONE_OR_MANY = re.compile(r"\[([a-z ]+)\|([a-z ]+)\]")


@dataclass
class _Note:
    count: int = 0
    places: dict[str, None] = field(default_factory=dict)
    total: float = 0.0
    example: str = ""


@dataclass
class Findings:
    # Each staged sequence, with the file that it came from.
    staged: list[tuple[Staged, str]] = field(default_factory=list)
    # For a sequence that is part of a longer one, that one's name.
    wholes: dict[str, str] = field(default_factory=dict)
    # For a whole file that could have been divided, what its trial and session columns hold.
    trials: dict[str, dict[str, str | None]] = field(default_factory=dict)
    # By sequence, the names in its files' paths, each with its text.
    in_paths: dict[str, set[tuple[str, str]]] = field(default_factory=dict)
    # The dimensions that label whole sequences, with the name or column that gave each.
    sequence_labels: dict[str, str] = field(default_factory=dict)
    # By dimension, the lowest and highest distinct numbers that were read, before any averaging.
    extremes: dict[str, np.ndarray] = field(default_factory=dict)
    # Sequences whose files are joined by row and differ in length.
    row_counts: list[str] = field(default_factory=list)
    # How this ingest would change what a dimension's label is or, under None, what a unit is.
    changes: dict[str | None, str] = field(default_factory=dict)
    # The entries of options that matched something, as (option, entry), and the names on offer to --label.
    matched: set[tuple[str, str]] = field(default_factory=set)
    offered: dict[str, None] = field(default_factory=dict)
    # What to add to a field of a kind of file, and to a feature set's `left_out`, in the stored spec.
    learnt: dict[tuple[FileSpec, str], set[Any]] = field(default_factory=lambda: defaultdict(set))
    left_out: dict[str, set[str]] = field(default_factory=lambda: defaultdict(set))
    # The dimensions that have several raters, and the classes that files declare for a dimension.
    fused: set[str] = field(default_factory=set)
    declared: dict[str, list[str]] = field(default_factory=dict)
    # By sequence and dimension, the means of rows that were put to a vote because they looked like
    # classes. One sequence of a slider's trace can look so, and only the others disprove it.
    means: dict[tuple[str, str], np.ndarray] = field(default_factory=dict)
    averaged: set[str] = field(default_factory=set)
    # The sets whose functionals had several rows to summarise.
    summarised: set[str] = field(default_factory=set)
    # By set and by "second" or "frame", a sequence whose slopes are measured so.
    slopes: dict[tuple[str, str], str] = field(default_factory=dict)
    samples: dict[str, SamplePool] = field(default_factory=lambda: defaultdict(SamplePool))
    _notes: dict[tuple[int, str], _Note] = field(default_factory=dict)

    def info(self, text: str, place: str = "", count: int = 1) -> None:
        """A note is logged once, with its places. `{count}` is the total, and `[row|rows]` agrees with it."""
        self._add((logging.INFO, text), _Note(int(count), {place: None}))

    def warn(self, text: str, place: str = "", count: int = 1, example: str = "") -> None:
        self._add((logging.WARNING, text), _Note(int(count), {place: None}, example=example))

    def average(self, text: str, figures: Iterable[float]) -> None:
        """`{mean}` in the text becomes the mean of all the figures that are not NaN."""
        known = [figure for figure in figures if not math.isnan(figure)]
        self._add((logging.INFO, text), _Note(len(known), total=sum(known)))

    def learn(self, kind: FileSpec, name: str, values: Iterable[Any]) -> None:
        self.learnt[kind, name].update(values)

    def add_numbers(self, dimension: str, numbers: np.ndarray) -> None:
        distinct = np.union1d(self.extremes.get(dimension, ()), numbers[~np.isnan(numbers)])
        self.extremes[dimension] = np.delete(distinct, slice(_EXTREMES, -_EXTREMES))

    def update(self, other: "Findings") -> None:
        self.staged += other.staged
        self.wholes |= other.wholes
        self.trials |= other.trials
        self.in_paths |= other.in_paths
        self.row_counts += other.row_counts
        self.changes = other.changes | self.changes
        self.matched |= other.matched
        self.offered |= other.offered
        self.fused |= other.fused
        self.means |= other.means
        self.averaged |= other.averaged
        self.summarised |= other.summarised
        self.slopes = other.slopes | self.slopes
        for (kind, name), values in other.learnt.items():
            self.learn(kind, name, values)
        for key, names in other.left_out.items():
            self.left_out[key] |= names
        for dimension, classes in other.declared.items():
            self.declared[dimension] = list(dict.fromkeys(self.declared.get(dimension, []) + classes))
        for dimension, numbers in other.extremes.items():
            self.add_numbers(dimension, numbers)
        for key, pool in other.samples.items():
            self.samples[key].update(pool)
        for text, note in other._notes.items():
            self._add(text, note)

    def log(self) -> None:
        for (level, text), note in sorted(self._notes.items(), key=lambda item: item[0][0]):
            text = _ONE_OR_MANY.sub(r"\1" if note.count == 1 else r"\2", text)
            text = text.replace("{count}", f"{note.count:,}")
            text = text.replace("{mean}", f"{note.total / note.count:.2f}")
            if places := [place for place in note.places if place]:
                text = f"{text.removesuffix('.')} ({listing(places, 3)})."
            log.log(level, "%s", f"{text} First: {note.example}." if note.example else text)

    def _add(self, key: tuple[int, str], new: _Note) -> None:
        if new.count:
            note = self._notes.setdefault(key, _Note(example=new.example))
            note.count += new.count
            note.places |= new.places
            note.total += new.total
