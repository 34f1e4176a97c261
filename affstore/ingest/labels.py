"""Label values: reading them, marking the missing ones, respelling classes, and fusing raters."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from itertools import combinations
from typing import Any

import numpy as np
from numpy.typing import NDArray

from affstore.errors import InputError
from affstore.formats import numerals
from affstore.formats.table import Block, Floats, Texts
from affstore.ingest.findings import Findings
from affstore.ingest.spec import LabelSpec, union

# Numbers with NaN, or text with None, where unlabelled.
Values = NDArray[Any]

_MOST_CODES = 32
_USUAL_MARKER = re.compile(r"-1|-9|-?99+")
_FEWEST_FOR_A_RANGE = 20
_MOST_FAR_VALUES = 6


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
    """Read a number that the user typed, with either decimal mark. A file's cells follow the file's."""
    return numerals.parse_number(cell, "," if "," in cell else ".", grouping=False)


def is_word(text: str) -> bool:
    """Say whether the user typed a class. `none` is one, though among a file's numbers it means missing."""
    return as_number(text) is None or text.lower() == "none"


def matches_label(dimension: str, label: str) -> bool:
    """Say whether `--label` could have given this dimension. A position could have given any."""
    name, asked = dimension.lower(), label.lower()
    by_position = asked.replace("-", "").isdecimal() or asked == "last"
    return by_position or name in (asked, asked.partition("=")[0]) or fnmatchcase(name, asked)


@dataclass
class LabelReader:
    """Makes values of one dimension's cells, and counts every cell that it leaves unlabelled."""

    dimension: str
    spec: LabelSpec
    # The layout's and the tool's markers, besides the user's.
    markers: Sequence[str]
    findings: Findings
    place: str = ""
    # None until the first labels have decided between numbers and text.
    numeric: bool | None = None
    _parts: list[Values] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.markers = union(self.markers, self.spec.missing)
        if self.spec.classes:
            self.numeric = False

    def read(self, block: Block, column: int) -> None:
        """Take a column's next block."""
        has_text_markers = any(as_number(marker) is None for marker in self.markers)
        numeric = self.numeric
        if numeric is None and has_text_markers:
            numeric = _are_numbers([cell for cell in block.text(column) if cell not in self.markers])
        elif numeric is None:
            numeric = block.are_numeric([column])[0]
        if not numeric:
            part = self._text(block.text(column))
        elif has_text_markers:
            part = self.read_numbers(self._parse(block, column))
        else:
            numbers = block.numbers([column])[:, 0]
            if not self._parts and len(np.unique(numbers[:1000])) <= _MOST_CODES:
                self._warn_of_spellings(block.text(column)[:1000], numbers[:1000])
            part = self.read_numbers(numbers)
        if is_labelled(part).any():
            self.numeric = numeric
        self._parts.append(part)

    def values(self, class_names: Sequence[str] = ()) -> Values:
        """Return all the blocks' values. `class_names` are what the numbers 0, 1, ... stand for."""
        if self.numeric is None:
            return np.full(sum(map(len, self._parts)), np.nan)
        if not self.numeric:
            return np.concatenate([as_text(part) for part in self._parts])
        values = np.concatenate([np.full(len(p), np.nan) if is_text(p) else p for p in self._parts])
        if class_names:
            return _respell(as_text(values), {str(code): name for code, name in enumerate(class_names)})
        return values

    def read_all(self, cells: Texts, decimal: str = ".", grouping: bool = False) -> Values:
        """Read all of a dimension's cells at once, as numbers if every one is a number."""
        numbers = self._numbers(cells, decimal, grouping)
        if self.numeric is False or None in numbers:
            return self._text(cells)
        values = np.array(numbers, np.float64)
        self._warn_of_spellings(cells, values)
        return self.read_numbers(values)

    def _numbers(self, cells: Texts, decimal: str, grouping: bool) -> list[float | None]:
        numbers = {cell: numerals.parse_number(cell or "", decimal, grouping) for cell in set(cells.tolist())}
        numbers |= {marker: np.nan for marker in self.markers if numbers.get(marker) is None}
        return [numbers[cell] for cell in cells.tolist()]

    def _parse(self, block: Block, column: int) -> Floats:
        cells, stated = block.text(column), block.heading.dialect.decimal
        commas = block.heading.separator == ";" and any("," in cell for cell in cells if cell)
        numbers = self._numbers(cells, stated or ("," if commas else "."), bool(stated))
        if None in numbers:
            row = numbers.index(None)
            raise InputError(
                f"{block.where(row)}: the label {cells[row][:40]!r} is not a number. Mark it as unlabelled "
                "with --missing, name the decimal mark with --decimal, or read the labels as text with "
                "--classes."
            )
        return np.array(numbers, np.float64)

    def _warn_of_spellings(self, cells: Texts, numbers: Floats) -> None:
        """01 and 1, or 1.10 and 1.1, may be different codes."""
        first: dict[float, str] = {}
        for cell, number in dict(zip(cells.tolist(), numbers.tolist(), strict=True)).items():
            if np.isfinite(number) and first.setdefault(number, cell) != cell:
                self.findings.warn(
                    f"{self.dimension!r} spells one number in several ways, which were read as one value. "
                    f"If they are different classes, pass --classes {self.dimension}.",
                    example=f"{first[number]} and {cell}",
                )
                return

    def _text(self, cells: Texts) -> Values:
        counts = Counter(cells.tolist())
        self._count("[is|are] empty", counts[None])
        for marker in self.markers:
            self._count(f"[holds|hold] {marker}", counts[marker])
        usual = set() if self.spec.classes else numerals.MISSING.intersection(counts) - set(self.markers)
        for marker in sorted(usual):
            self.findings.warn(
                f"{{count}} [cell|cells] of {self.dimension!r} [holds|hold] {marker}, and so [is|are] "
                f"unlabelled. If {marker} is a class, pass --classes {self.dimension}.",
                self.place,
                counts[marker],
            )
        return _respell(cells, dict.fromkeys([*usual, *self.markers]))

    def read_numbers(self, values: Floats) -> Floats:
        unusable = ~np.isfinite(values)
        self._count("[is|are] empty, marked as missing or infinite", int(unusable.sum()))
        for number in {as_number(marker) for marker in self.markers}:
            if number is not None and (marked := values == number).any():
                self._count(f"[holds|hold] {numerals.spell(number)}", int(marked.sum()))
                unusable |= marked
        return np.where(unusable, np.nan, values)

    def _count(self, state: str, count: int) -> None:
        text = f"{{count}} [cell|cells] of {self.dimension!r} {state}, and so [is|are] unlabelled."
        self.findings.info(text, self.place, count)


def _are_numbers(cells: list[str | None]) -> bool:
    """A few bad cells among numbers are errors, not a reason to read the rest as classes."""
    given = [cell for cell in cells if cell is not None and cell not in numerals.MISSING][:200]
    return 2 * sum(map(numerals.is_meant_as_number, given)) >= len(given)


def _respell(cells: Values, spellings: dict[str, Any]) -> Values:
    return np.array([spellings.get(cell, cell) for cell in cells.tolist()], object) if spellings else cells


def apply_map(values: Values, dimension: str, entries: Sequence[str], findings: Findings) -> Values:
    """Apply each `OLD=NEW`, or `DIMENSION:OLD=NEW`, all at once. An empty NEW means unlabelled."""
    pairs, hits = {}, {}
    for entry in entries:
        old, _, new = entry.removeprefix(f"{dimension}:").partition("=")
        number = as_number(old.strip())
        if not is_text(values) and number is None:
            continue
        key = old.strip() if is_text(values) or number is None else numerals.spell(number)
        pairs[key] = new.strip() or None
        hits[key] = int((values == (key if is_text(values) else number)).sum())
        if hits[key]:
            findings.matched.add(("map", entry))
    if not pairs:
        return values
    emptied = sum(count for key, count in hits.items() if pairs[key] is None)
    findings.info(f"--map left {{count}} [cell|cells] of {dimension!r} unlabelled.", count=emptied)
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


def fuse(raters: list[Values], vote: bool, weighted: bool, dimension: str, findings: Findings) -> Values:
    """Make one trace of several raters', and report how well they agree."""
    if len(raters) == 1:
        return raters[0]
    findings.fused.add(dimension)
    if vote or any(map(is_text, raters)):
        table = np.stack([as_text(r) for r in raters] if any(map(is_text, raters)) else raters)
        shares = [_share_equal(first, second) for first, second in combinations(table, 2)]
        findings.average(f"The raters of {dimension!r} agree on a share of {{mean}} of the units.", shares)
        return commonest(np.tile(np.arange(table.shape[1]), len(table)), table.ravel(), table.shape[1])
    table = np.stack(raters)
    how = "agreement-weighted mean" if weighted else "mean"
    findings.info(f"Fused {len(table)} raters of {dimension!r} by their {how}.")
    findings.average(
        f"The mean correlation of two raters of {dimension!r}, within a sequence, is {{mean}}.",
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


def far_values(distinct: Floats) -> list[float]:
    """Find the few values that are many times the size of all the others, or a marker well beyond them."""
    by_size = sorted(distinct.tolist(), key=abs, reverse=True)
    for count in range(min(_MOST_FAR_VALUES, len(by_size) // 2), 0, -1):
        if all(_is_far(value, by_size[count:]) for value in by_size[:count]):
            return sorted(by_size[:count])
    if len(distinct) <= _FEWEST_FOR_A_RANGE:
        return []
    ends = [(distinct[0], distinct[1:]), (distinct[-1], distinct[:-1])]
    return [
        float(value)
        for value, rest in ends
        if _USUAL_MARKER.fullmatch(numerals.spell(float(value)))
        and 2 * np.abs(rest - value).min() > np.ptp(rest)
    ]


def _is_far(value: float, others: list[float]) -> bool:
    times = abs(value) / max(abs(others[0]), 1)
    if value.is_integer() and (value < 0 or (value > 9 and set(numerals.spell(value)) == {"9"})):
        return times > 4
    # Two codes may be any two numbers, and a few ratings say little of the scale.
    return times > 9 and len(others) >= (2 if value.is_integer() else 8)
