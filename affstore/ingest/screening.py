"""Judges feature columns by their content: a clock, an id or a copy of a label is no feature.

The verdict rests on a bounded sample of rows from across the whole ingest, so that it is the same for
every file, and does not depend on how the rows are divided among files.
"""

import math
import re
import zlib
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from affstore.formats.table import Floats, Integers, normalised

Mask = NDArray[np.bool_]

CLOCK = "they count or time the rows"
IDENTIFIER = "they are ids or dates, constant in each sequence"

_POOL_CELLS = 2_000_000
_FEWEST_SEQUENCES, _MOST_SEQUENCES = 8, 512
_STRETCHES = 8
# Fewer steps than these could be even, or always rise, by chance.
_FEWEST_EVEN_STEPS, _FEWEST_ROUNDED_STEPS, _FEWEST_RISING_STEPS, _FEWEST_JITTERY_STEPS = 7, 12, 30, 50
_FEWEST_ROWS, _FEWEST_ROWS_FOR_A_CUT = 10, 50
_FEWEST_LABELLED_SEQUENCES = 6
_MOST_CLASSES = 16
# Among all the columns, at most one table in this many would show a match with a label by chance.
_ODDS_AGAINST_CHANCE = 50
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
        if count > 2 * _MOST_SEQUENCES or (self.cells > 2 * _POOL_CELLS and count > 2 * _FEWEST_SEQUENCES):
            self.thin()

    def update(self, other: "SamplePool") -> None:
        self.kept |= other.kept
        for sample in other.samples:
            self.add(sample)

    def thin(self) -> None:
        self.samples.sort(key=lambda sample: zlib.crc32(sample.sequence.encode()))
        cells = np.cumsum([sample.features.size for sample in self.samples])
        del self.samples[np.clip(np.searchsorted(cells, _POOL_CELLS), _FEWEST_SEQUENCES, _MOST_SEQUENCES) :]
        self.cells = int(cells[len(self.samples) - 1])


def rows_to_sample(count: int, width: int, labels: Iterable[NDArray[Any]]) -> Integers:
    """Stretches of consecutive rows from start to end, and the rows on either side of changes of label."""
    budget = min(512, max(128, 200_000 // width))
    if count <= budget:
        return np.arange(count)
    length = budget * 3 // 4 // _STRETCHES
    rows = [np.add.outer(_spread(count - length + 1, _STRETCHES), np.arange(length)).ravel()]
    changes = np.flatnonzero(np.any([trace[1:] != trace[:-1] for trace in labels] or [[]], axis=0))
    changes = changes[_spread(len(changes), budget // 8)]
    return np.unique(np.concatenate([*rows, changes, changes + 1]))


def screen(pool: SamplePool, names: list[str]) -> dict[str, list[str]]:
    """Return the columns to leave out, by reason."""
    pool.thin()
    features = np.concatenate([sample.features for sample in pool.samples])
    features[~np.isfinite(features)] = np.nan
    rows = np.concatenate([sample.rows for sample in pool.samples])
    owner = np.repeat(np.arange(len(pool.samples)), [len(sample.rows) for sample in pool.samples])
    reasons: dict[int, str] = {}
    chance = math.log(_ODDS_AGAINST_CHANCE * len(names))
    for dimension in dict.fromkeys(name for sample in pool.samples for name in sample.labels):
        labels, ordered = _label_numbers(pool.samples, dimension)
        for column in _copies_of_label(features, labels, owner, ordered, chance):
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


def _copies_of_label(
    features: NDArray[Any], labels: Floats, owner: Integers, ordered: bool, chance: float
) -> Iterator[int]:
    """Find the columns that follow from the label, in all sequences alike or in each by its own scale."""
    rows = np.flatnonzero(~np.isnan(labels))
    if len(rows) < _FEWEST_ROWS:
        return
    starts = np.flatnonzero(np.diff(owner[rows], prepend=-1))
    varies = np.maximum.reduceat(labels[rows], starts) > np.minimum.reduceat(labels[rows], starts)
    varying = rows[np.repeat(varies, np.diff(starts, append=len(rows)))]
    # A sequence with one label throughout is one piece of evidence, however long it is.
    counted = np.isin(np.arange(len(labels)), [*varying, *rows[starts]])
    fewest, overall = _FEWEST_ROWS, np.flatnonzero(counted)
    if not varying.size and len(rows) >= _FEWEST_ROWS * len(starts):
        # But few columns are constant through long sequences, so few could match by chance.
        fewest, overall, chance = _FEWEST_LABELLED_SEQUENCES, rows, math.log(_FEWEST_ROWS)

    def gives_away(column: int, own: Integers, groups: Integers) -> bool:
        own = own[~np.isnan(features[own, column])]
        evidence = features[own, column], labels[own], groups[own], counted[own]
        return counted[own].sum() >= fewest and _gives_away(*evidence, ordered, chance)

    together = np.zeros_like(owner)
    first_varying = varying[np.isin(owner[varying], np.unique(owner[varying])[:4])]
    for groups, glance in ((together, overall), (owner, first_varying)):
        if len(glance) < _FEWEST_ROWS or np.ptp(labels[glance]) == 0:
            continue
        # A glance at a few rows rules out nearly every column.
        glance = glance[_spread(len(glance), 128)]
        function, monotone = _relation(features[glance], labels[glance], groups[glance])
        repeats = len(np.unique(labels[glance])) < len(glance)
        for column in np.flatnonzero(monotone | (function & repeats)).tolist():
            if gives_away(column, rows, groups):
                yield column
    for column, agreeing in (
        _near_copies(features, labels, rows) if len(rows) >= _FEWEST_ROWS_FOR_A_CUT else ()
    ):
        if gives_away(column, agreeing, together):
            yield column


def _near_copies(features: NDArray[Any], labels: Floats, rows: Integers) -> Iterator[tuple[int, Integers]]:
    """Find the columns that follow the label but for a marker or a few rows, and the rows where they do."""
    has_classes = len(np.unique(labels[rows])) <= _MOST_CLASSES
    glance = rows[_spread(len(rows), 128)]
    expected = _expected(features[glance], labels[glance], has_classes)
    likely = ((features[glance] == expected).mean(axis=0) >= 0.7) & (np.ptp(expected, axis=0) > 0)
    for column in np.flatnonzero(likely).tolist():
        own = rows[~np.isnan(features[rows, column])]
        values = features[own, column]
        usual = _expected(values[:, None], labels[own], has_classes)[:, 0]
        marked = (values < usual.min()) | (values > usual.max())
        wrong = (values != usual) & ~(marked & (len(np.unique(values[marked])) == 1))
        # Any rare flag agrees with a rare label in nearly all rows.
        rarer = len(usual) - np.unique(usual, return_counts=True)[1].max()
        if wrong.sum() <= min(len(own) / 100, rarer / 10):
            yield column, own[values == usual]


def _expected(features: NDArray[Any], labels: Floats, has_classes: bool) -> NDArray[Any]:
    """What copies would hold: each class's middle value, or else the rating itself."""
    if not has_classes:
        return labels.astype(np.float32)[:, None]
    classes, codes = np.unique(labels, return_inverse=True)
    by_class = (np.sort(features[codes == code], axis=0) for code in range(len(classes)))
    return np.array([values[len(values) // 2] for values in by_class])[codes]


def _gives_away(
    values: NDArray[Any], labels: Floats, groups: Integers, counted: Mask, ordered: bool, chance: float
) -> bool:
    (function,), (monotone,) = _relation(values[:, None], labels, groups)
    if not (function or monotone) or np.ptp(values) == 0:
        return False
    label_counts, value_counts = (_counts(cells[counted], groups[counted]) for cells in (labels, values))
    if min(_log_orders(counts, groups[counted]) for counts in (label_counts, value_counts)) < chance:
        return False
    is_long = counted.sum() >= _FEWEST_ROWS_FOR_A_CUT
    if function and not is_long and (labels % 1).any():
        # Over a short stretch of a drifting rating, anything that changes once seems to be cut from it.
        return bool(monotone and (len(value_counts) == len(label_counts) or not _drifts(labels)))
    if function:
        return bool((monotone and ordered) or 2 * len(label_counts) <= counted.sum())
    # Likewise, a signal that drifts one way tells apart any phases that come once each.
    has_phases = np.count_nonzero(np.diff(labels)) < len(label_counts) + 2 and _drifts(values)
    return bool(ordered and is_long and not groups.any() and not has_phases and _is_cut_from(values, labels))


def _drifts(values: NDArray[Any]) -> bool:
    """Say whether neighbouring rows are much closer than the values are in general."""
    return bool(np.abs(np.diff(values)).mean() < 0.5 * values.std())


def _relation(features: NDArray[Any], labels: Floats, groups: Integers) -> tuple[Mask, Mask]:
    """For each column, within groups: do equal labels have equal values, and do values keep their order?"""
    order = np.lexsort((labels, groups))
    labels, groups = labels[order], groups[order]
    starts = np.flatnonzero(np.append(True, (np.diff(labels) != 0) | (np.diff(groups) != 0)))
    low, high = (extreme.reduceat(features[order], starts) for extreme in (np.fmin, np.fmax))
    neighbours = np.diff(groups[starts]) == 0
    rising = ~(high[:-1] > low[1:])[neighbours].any(axis=0)
    falling = ~(low[:-1] < high[1:])[neighbours].any(axis=0)
    return np.asarray(~(high > low).any(axis=0)), rising | falling


def _is_cut_from(values: NDArray[Any], labels: Floats) -> bool:
    """Levels that were cut from a rating meet where its values lie thick. A good feature leaves a margin."""
    distinct, first = np.unique(values, return_index=True)
    cuts, spacing = np.flatnonzero(np.diff(labels[first])), np.diff(distinct)
    if not cuts.size or len(set(zip(values.tolist(), labels.tolist(), strict=True))) > len(distinct):
        return False
    nearby = np.convolve(np.pad(spacing, 4, mode="reflect"), np.ones(9), "valid")
    touching = np.median(spacing[cuts]) <= 10 * np.median(spacing)
    return bool(touching and np.median(nearby[cuts]) <= 4 * np.median(nearby))


def _counts(values: NDArray[Any], groups: Integers) -> Integers:
    return np.unique(values + 1j * groups, return_counts=True)[1]


def _log_orders(counts: Integers, groups: Integers) -> float:
    """The logarithm of the number of ways to order values with these counts within their groups."""
    sizes = np.bincount(groups).tolist()
    return sum(math.lgamma(size + 1) for size in sizes) - sum(math.lgamma(n + 1) for n in counts.tolist())


def _spread(count: int, most: int) -> Integers:
    return np.linspace(0, count - 1, min(count, most)).astype(np.int64)
