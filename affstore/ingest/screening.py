"""Judges feature columns by their content: a clock, an id or a copy of a label is no feature.

The verdict rests on a bounded sample of rows from across the whole ingest, so that it is the same for
every file, and does not depend on how the rows are divided among files.
"""

import math
import re
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from affstore.formats.table import Floats, Integers
from affstore.label_copies import (
    FEWEST_SEQUENCES,
    MOST_SEQUENCES,
    SAMPLE_CELLS,
    copies_of_label,
    log_odds_needed,
)
from affstore.names import normalised

CLOCK = "they are counters or clocks"
IDENTIFIER = "they are ids or dates, constant in each sequence"

# Fewer steps than these could be even, or always rise, by chance.
_FEWEST_EVEN_STEPS, _FEWEST_ROUNDED_STEPS, _FEWEST_RISING_STEPS, _FEWEST_JITTERY_STEPS = 7, 12, 30, 50
# A name like these lowers the bar. It is not enough, as `reaction_time` is a feature.
_CLOCK_NAME = re.compile(
    r"t|n|no|nr|(sample|tick|epoch|window|elapsed).{0,7}|.*(time|clock|frame|index).{0,7}"
)
_ID_NAME = re.compile(r".*(date|number|code)")
_DATES = (
    (19_000_100, 21_001_232),  # 20250102
    (730_486, 767_011),  # MATLAB's days, from 2000 to 2100
    (6.3e17, 6.63e17),  # .NET's ticks
    *((1e9 * scale, 2.5e9 * scale) for scale in (1, 1e3, 1e6, 1e9)),  # Unix time, in s, ms, us or ns
)


@dataclass(frozen=True)
class Sample:
    """Some rows of one sequence. Labels are numbers with NaN, or text with None."""

    sequence: str
    rows: Integers
    features: NDArray[np.float32]
    labels: Mapping[str, NDArray[Any]]


@dataclass
class SamplePool:
    """The samples of one feature set. When there are too many, the sequences' names decide which stay."""

    samples: list[Sample] = field(default_factory=list)
    # Columns that the user asked for outright.
    kept: set[str] = field(default_factory=set)
    cells: int = 0

    def add(self, sample: Sample) -> None:
        self.samples.append(sample)
        self.cells += sample.features.size
        count = len(self.samples)
        if count > 2 * MOST_SEQUENCES or (self.cells > 2 * SAMPLE_CELLS and count > 2 * FEWEST_SEQUENCES):
            self.thin()

    def update(self, other: "SamplePool") -> None:
        self.kept |= other.kept
        for sample in other.samples:
            self.add(sample)

    def thin(self) -> None:
        self.samples.sort(key=lambda sample: zlib.crc32(sample.sequence.encode()))
        cells = np.cumsum([sample.features.size for sample in self.samples])
        del self.samples[np.clip(np.searchsorted(cells, SAMPLE_CELLS), FEWEST_SEQUENCES, MOST_SEQUENCES) :]
        self.cells = int(cells[len(self.samples) - 1])


def screen(pool: SamplePool, names: list[str]) -> dict[str, list[str]]:
    """Return the columns to leave out, by reason."""
    pool.thin()
    features = np.concatenate([sample.features for sample in pool.samples])
    features[~np.isfinite(features)] = np.nan
    rows = np.concatenate([sample.rows for sample in pool.samples])
    owner = np.repeat(np.arange(len(pool.samples)), [len(sample.rows) for sample in pool.samples])
    reasons: dict[int, str] = {}
    chance = log_odds_needed(len(names))
    for dimension in dict.fromkeys(name for sample in pool.samples for name in sample.labels):
        labels, ordered = _label_numbers(pool.samples, dimension)
        for column in copies_of_label(features, labels, owner, ordered):
            reasons.setdefault(column, f"they give away the label {dimension!r}")
    within = np.diff(owner) == 0
    steps = np.diff(features, axis=0)[within]
    rises, falls = (steps > 0).sum(axis=0), (steps < 0).sum(axis=0)
    for column in np.flatnonzero(4 * np.minimum(rises, falls) <= rises + falls).tolist():
        known = ~np.isnan(features[:, column])
        values, name = features[known, column].astype(np.float64), normalised(names[column])
        if rises[column] + falls[column] == 0:
            if _is_identifier(values, owner[known], name, chance):
                reasons.setdefault(column, IDENTIFIER)
        elif is_clock(values, rows[known], owner[known], name):
            reasons[column] = CLOCK
    left_out = {
        names[column]: why for column, why in sorted(reasons.items()) if names[column] not in pool.kept
    }
    if len(left_out) == len(names) and set(left_out.values()) <= {CLOCK, IDENTIFIER}:
        return {}  # A clock or an id belongs to some signal. With nothing beside it, it is the signal.
    return {why: [name for name in left_out if left_out[name] == why] for why in left_out.values()}


def is_clock(values: Floats, rows: Integers, owner: Integers, name: str = "") -> bool:
    """Say whether values count or time their rows. `owner` numbers each row's sequence."""
    within = np.diff(owner) == 0
    changes = np.diff(values)[within]
    steps = changes[np.diff(rows)[within] == 1]
    if len(steps) < _FEWEST_EVEN_STEPS or not changes.any():
        return False
    usual = np.median(steps)
    error = np.abs(steps - usual)
    # A counter may count down, wrap around or skip.
    if usual and np.mean(error <= 0.01 * abs(usual)) >= 0.9:
        return True
    if _CLOCK_NAME.fullmatch(name) and np.mean(steps > 0) >= 0.9:
        return True
    if changes.min() < 0:
        return False
    # A huge clock moves by the least that the stored numbers can, if at all.
    is_huge = 0 < steps.max() <= np.spacing(np.float32(np.abs(values).max()))
    ticks = usual > 0 and _are_ticks(steps / usual)
    return bool(ticks or is_huge or _are_dates(values) or _is_staircase(values, rows, owner))


def _are_ticks(steps: Floats) -> bool:
    """Rounding gives a clock's steps, here around 1, two or three sizes, and jitter hardly spreads them."""
    error = np.abs(steps - 1)
    commonest = np.sort(np.unique(steps[error <= 0.5].round(2), return_counts=True)[1])[-3:]
    is_rounded = len(steps) >= _FEWEST_ROUNDED_STEPS and commonest.sum() >= 0.9 * len(steps)
    return bool(is_rounded or (len(steps) >= _FEWEST_JITTERY_STEPS and np.mean(error <= 0.15) >= 0.8))


def _is_staircase(values: Floats, rows: Integers, owner: Integers) -> bool:
    """A clock that ticks less often than the rows come stays within one tick of a straight line."""
    if len(np.unique(values)) < 5 or len(values) < _FEWEST_RISING_STEPS:
        return False
    for sequence in np.unique(owner):
        own, places = values[owner == sequence], rows[owner == sequence]
        ticks = np.diff(np.unique(own))
        line = np.interp(places, places[[0, -1]], own[[0, -1]])
        if not ticks.size or 2 * len(ticks) > len(own) or np.abs(own - line).max() > ticks.min():
            return False
    return True


def _is_identifier(values: Floats, owner: Integers, name: str, chance: float) -> bool:
    """Judge a column that is constant in each sequence. A flag or a measured baseline is a feature."""
    if len(values) < _FEWEST_EVEN_STEPS:
        return False
    distinct, sequences = set(values.tolist()), len(np.unique(owner))
    numbers_them = len(distinct) > 1 and not distinct <= {-1, 0, 1} and not (values % 1).any()
    if len(values) - sequences >= max(_FEWEST_EVEN_STEPS, len(values) / 2):
        return numbers_them or _are_dates(values) or bool(_ID_NAME.fullmatch(name))
    # With a row for each sequence every column is constant. But counts this close together would repeat.
    expected_repeats = math.comb(sequences, 2) / float(np.ptp(values) + 1)
    return _are_dates(values) or (numbers_them and len(distinct) == sequences and expected_repeats > chance)


def _are_dates(values: Floats) -> bool:
    """A study's dates lie close together, unlike a measurement that happens to be as large."""
    lowest, highest = values.min(), values.max()
    return any(low <= lowest and highest <= min(high, 1.25 * lowest) for low, high in _DATES)


def _label_numbers(samples: list[Sample], dimension: str) -> tuple[Floats, bool]:
    """Return the labels as numbers, with classes numbered, and whether their order means anything."""
    traces = [sample.labels.get(dimension, np.full(len(sample.rows), np.nan)) for sample in samples]
    labels = np.concatenate(traces)
    if labels.dtype.kind != "O":
        return labels, True
    classes = {name: code for code, name in enumerate(sorted({c for c in labels if isinstance(c, str)}))}
    return np.array([classes.get(cell, np.nan) for cell in labels], np.float64), len(classes) <= 2
