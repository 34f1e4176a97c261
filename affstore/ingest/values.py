"""Label values: reading them, marking the missing ones, respelling classes, and fusing raters."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np

from affstore.errors import InputError
from affstore.formats import numerals
from affstore.formats.table import Block, Floats
from affstore.ingest.description import Reading
from affstore.ingest.notes import Notes
from affstore.ingest.streams import Values


def is_text(values: Values) -> bool:
    return values.dtype.kind == "O"


def is_labelled(values: Values) -> Values:
    return np.not_equal(values, np.array(None)) if is_text(values) else ~np.isnan(values)


def unlabelled(length: int, like: Values) -> Values:
    return np.full(length, None, object) if is_text(like) else np.full(length, np.nan)


def as_text(values: Values) -> Values:
    if is_text(values):
        return values
    distinct, codes = np.unique(values, return_inverse=True)
    return np.array([None if np.isnan(x) else numerals.spell(x) for x in distinct.tolist()], object)[codes]


def as_number(cell: str) -> float | None:
    return numerals.parse_number(cell, "," if "," in cell else ".", grouping=False)


class LabelColumn:
    """Gathers one column, block by block. Its first labels decide between numbers and text."""

    def __init__(self, column: int, reading: Reading, text: bool) -> None:
        self._column, self._reading = column, reading
        self._numeric: bool | None = False if text else None
        self._parts: list[Values] = []

    def read(self, block: Block) -> None:
        numeric = block.are_numeric([self._column])[0] if self._numeric is None else self._numeric
        part = self._numbers(block) if numeric else self._text(block)
        if self._numeric is None and is_labelled(part).any():
            self._numeric = numeric
        self._parts.append(part)

    def values(self) -> Values:
        if self._numeric is None:
            return np.full(sum(map(len, self._parts)), np.nan)
        if not self._numeric:
            return np.concatenate([as_text(part) for part in self._parts])
        values = np.concatenate([np.full(len(p), np.nan) if is_text(p) else p for p in self._parts])
        names = self._reading.class_names
        return _respell(as_text(values), {str(n): name for n, name in enumerate(names)}) if names else values

    def _text(self, block: Block) -> Values:
        markers = numerals.MISSING.union(self._reading.missing)
        return _respell(block.text(self._column), dict.fromkeys(markers))

    def _numbers(self, block: Block) -> Floats:
        markers = [as_number(marker) for marker in self._reading.missing]
        if None in markers:
            cells = self._text(block)
            parsed = [np.nan if cell is None else as_number(cell) for cell in cells]
            if None in parsed:
                row = parsed.index(None)
                raise InputError(
                    f"{block.where(row)}: the label {cells[row][:40]!r} is not a number. "
                    "Mark it as unlabelled with --missing, or read the labels as text with --classes."
                )
            values = np.array(parsed, np.float64)
        else:
            values = block.numbers([self._column])[:, 0]
        return np.where(
            np.isin(values, [m for m in markers if m is not None]) | np.isinf(values), np.nan, values
        )


def _respell(cells: Values, spellings: dict[str, str] | dict[str, None] | dict[str, str | None]) -> Values:
    return np.array([spellings.get(cell, cell) for cell in cells.tolist()], object)


def apply_map(values: Values, dimension: str, entries: Sequence[str], used: set[str]) -> Values:
    """Apply each `OLD=NEW`, or `DIMENSION:OLD=NEW`, all at once. An empty NEW means unlabelled."""
    pairs = {}
    for entry in entries:
        old, _, new = entry.removeprefix(f"{dimension}:").partition("=")
        number = as_number(old.strip())
        if not is_text(values) and number is None:
            continue
        key = old.strip() if is_text(values) or number is None else numerals.spell(number)
        pairs[key] = new.strip() or None
        if (values == (key if is_text(values) else number)).any():
            used.add(entry)
    if not pairs:
        return values
    mapped = _respell(as_text(values), pairs)
    if is_text(values) or any(new and as_number(new) is None for new in pairs.values()):
        return mapped
    return np.array([np.nan if cell is None else as_number(cell) for cell in mapped], np.float64)


def commonest(owners: Values, values: Values, count: int) -> Values:
    """Return each owner's commonest value. A tie goes to the one that sorts first."""
    known = is_labelled(values)
    result = unlabelled(count, values)
    if known.any():
        classes, codes = np.unique(values[known], return_inverse=True)
        pairs, votes = np.unique(owners[known] * len(classes) + codes, return_counts=True)
        order = np.lexsort((-votes, pairs // len(classes)))
        winners, first = np.unique(pairs[order] // len(classes), return_index=True)
        result[winners] = classes[pairs[order][first] % len(classes)]
    return result


def fuse(raters: list[Values], classes: bool, weighted: bool, dimension: str, notes: Notes) -> Values:
    """Make one trace of several raters', and report how well they agree."""
    if len(raters) == 1:
        return raters[0]
    if classes or any(map(is_text, raters)):
        table = np.stack([as_text(r) for r in raters] if any(map(is_text, raters)) else raters)
        shares = [_share_equal(first, second) for first, second in combinations(table, 2)]
        notes.average(f"The raters of {dimension!r} agree on a share of {{mean}} of the units.", shares)
        return commonest(np.tile(np.arange(table.shape[1]), len(table)), table.ravel(), table.shape[1])
    table = np.stack(raters)
    notes.average(
        f"Fused {len(table)} raters of {dimension!r} by their {'agreement-weighted ' * weighted}mean. "
        "Their agreement, as the mean correlation of two raters within a sequence, is {mean}.",
        [_correlation(first, second) for first, second in combinations(table, 2)],
    )
    mean = _weighted_mean(table, np.ones(len(table)))
    if not weighted:
        return mean
    # The evaluator weighted estimator: each rater counts by their correlation with the mean.
    weights = np.clip(np.nan_to_num([_correlation(rater, mean) for rater in table]), 0, None)
    fused = _weighted_mean(table, weights)
    return np.where(np.isnan(fused), mean, fused)


def _weighted_mean(table: Floats, weights: Floats) -> Floats:
    present = ~np.isnan(table) * weights[:, None]
    with np.errstate(invalid="ignore"):
        return np.asarray((np.nan_to_num(table) * present).sum(axis=0) / present.sum(axis=0))


def _correlation(first: Floats, second: Floats) -> float:
    both = ~np.isnan(first) & ~np.isnan(second)
    if both.sum() < 2 or np.ptp(first[both]) == 0 or np.ptp(second[both]) == 0:
        return np.nan
    return float(np.corrcoef(first[both], second[both])[0, 1])


def _share_equal(first: Values, second: Values) -> float:
    both = is_labelled(first) & is_labelled(second)
    return float((first[both] == second[both]).mean()) if both.any() else np.nan
