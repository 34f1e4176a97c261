"""Finding the features that give a label away: copies, recodings and monotone functions of it.

`ingest` and `train` both ask, each on a bounded sample of rows.
"""

import math
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]
Mask = NDArray[np.bool_]

# The size of the sample.
SAMPLE_CELLS = 2_000_000
FEWEST_SEQUENCES, MOST_SEQUENCES = 8, 512
_STRETCHES = 8

_FEWEST_ROWS, _FEWEST_ROWS_FOR_A_CUT = 10, 50
_FEWEST_LABELLED_SEQUENCES = 6
_MOST_CLASSES = 16
# Among all the columns, at most one table in this many would show a match with a label by chance.
_ODDS_AGAINST_CHANCE = 50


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


def log_odds_needed(columns: int) -> float:
    """How unlikely by chance a pattern must be, where this many columns could show it."""
    return math.log(_ODDS_AGAINST_CHANCE * columns)


def copies_of_label(features: NDArray[Any], labels: Floats, owner: Integers, ordered: bool) -> Iterator[int]:
    """Find the columns that follow from the label, in all sequences alike or in each by its own scale.

    `owner` numbers each row's sequence, and `ordered` says whether the labels' order means anything.
    """
    chance = log_odds_needed(features.shape[1])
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
