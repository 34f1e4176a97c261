"""Level rules: how a dimension's values become levels.

Values are float64 or text, with NaN or "" where unlabelled. Levels are int8, with -1 there.
"""

import math
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from affstore.errors import InputError, OptionError, listing
from affstore.limits import MAX_LEVELS

_MOST_AS_IS = 16
_FORMS = "as-is, as-is:A,B,..., mean, sequence-mean, quantiles:N, or rising cut points such as 0 or 0,2,5"

# Called once for each pass over a dimension; yields every sequence's split and values.
Traces = Callable[[], Iterable[tuple[str | None, np.ndarray]]]


@dataclass(frozen=True)
class LevelRule:
    """A rule as the user named it, with the cut points or classes that it came to."""

    rule: str
    cuts: list[float] = field(default_factory=list)
    classes: list[Any] = field(default_factory=list)

    def to_dict(self) -> dict[str, Any]:
        """As manifests and models store it."""
        return {"rule": self.rule, "cuts": self.cuts, "classes": self.classes}

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> "LevelRule":
        return cls(stored["rule"], stored["cuts"], stored["classes"])

    @property
    def is_fitted(self) -> bool:
        """Whether the cut points came from the data."""
        return self.rule.partition(":")[0] in ("mean", "quantiles")

    def relabels(self, old: "LevelRule") -> bool:
        """Whether a value can have another level than under `old`. A class added at the end moves none."""
        if old.classes and self.classes[: len(old.classes)] == old.classes:
            return False
        return self.resolved != old.resolved

    @property
    def names(self) -> list[str]:
        if self.rule == "sequence-mean":
            return ["low", "high"]
        if not self.cuts:
            return [_name(value) for value in self.classes]
        written = ([f"{cut:.{digits}g}" for cut in self.cuts] for digits in range(6, 18))
        cuts = next(cuts for cuts in written if len(set(cuts)) == len(cuts))
        return [f"<={cut}" for cut in cuts] + [f">{cuts[-1]}"]

    @property
    def resolved(self) -> str:
        """The rule in a form that gives the same levels on any data."""
        if self.rule == "sequence-mean":
            return self.rule
        return ",".join(map(_name, self.cuts)) if self.cuts else "as-is:" + ",".join(self.names)

    def __str__(self) -> str:
        if self.rule in ("sequence-mean", self.resolved):
            return self.rule
        return f"{self.rule} ({self.resolved.removeprefix('as-is:')})"

    def apply(self, values: np.ndarray) -> np.ndarray:
        known = labelled(values)
        levels = np.full(len(values), -1, np.int8)
        if not known.any():
            return levels
        if self.rule == "sequence-mean":
            levels[known] = values[known] > _mean([values[known]])
        elif self.cuts:
            levels[known] = np.searchsorted(self.cuts, values[known])
        else:
            order = np.argsort(self.classes)
            levels[known] = order[np.searchsorted(self.classes, values[known], sorter=order)]
        return levels


def labelled(values: np.ndarray) -> np.ndarray:
    return values != "" if values.dtype.kind == "U" else ~np.isnan(values)


def looks_like_classes(distinct_values: Collection[Any] | np.ndarray) -> bool:
    """Whether a dimension with these distinct values is as-is by default: text, or a few whole numbers."""
    if any(isinstance(value, str) for value in distinct_values):
        return True
    return len(distinct_values) <= _MOST_AS_IS and all(float(value).is_integer() for value in distinct_values)


def fit_rule(dimension: str, rule: str | None, traces: Traces) -> LevelRule:
    """Fix a rule's cut points or classes from the data. With no rule, choose one."""
    distinct = _distinct(dimension, traces)
    text = any(isinstance(value, str) for value in distinct)
    if rule is None:
        rule = "as-is" if looks_like_classes(distinct) else "mean"
    name, _, argument = rule.partition(":")
    if name == "as-is":
        classes = _listed_classes(rule, text)
        if classes and (others := [value for value in distinct if value not in classes]):
            raise InputError(f"{dimension!r} has values that {rule!r} lacks: {listing(map(_name, others))}.")
        return _bounded(dimension, LevelRule(name, classes=classes or distinct))
    if text:
        raise InputError(f"{dimension!r} holds text ({listing(distinct, 5)}), so its levels must be as-is.")
    if rule == "sequence-mean":
        return LevelRule(rule)
    if rule == "mean":
        return LevelRule(rule, [_mean(_training_values(dimension, traces))])
    if name == "quantiles" and argument.isdecimal() and 2 <= int(argument) <= MAX_LEVELS:
        values = np.concatenate(list(_training_values(dimension, traces)))
        # Equal quantiles, or one at the maximum, would leave a level that no value can fall in.
        cuts = np.unique(np.quantile(values, np.arange(1, int(argument)) / int(argument)))
        return LevelRule(rule, cuts[cuts < values.max()].tolist() or [float(values.min())])
    points = _numbers(rule, rule.split(","))
    if points != sorted(set(points)):
        raise OptionError(f"The cut points {rule!r} must rise.")
    return _bounded(dimension, LevelRule(rule, points))


def declared_rule(dimension: str, declared: Sequence[str], traces: Traces) -> LevelRule:
    """The classes that a file declares, in its order. They are read as numbers if the labels are numbers."""
    distinct = _distinct(dimension, traces)
    classes: list[Any] = list(declared)
    if not any(isinstance(value, str) for value in distinct):
        classes = []
        for word in declared:
            with suppress(OptionError):  # such as a word for "unlabelled"
                classes += _numbers(word, [word])
    if others := [value for value in distinct if value not in classes]:
        raise InputError(
            f"{dimension!r} has values that are not among its declared classes ({listing(declared)}): "
            f"{listing(map(_name, others))}. Give its rule with --levels."
        )
    return _bounded(dimension, LevelRule("as-is", classes=list(dict.fromkeys(classes))))


def matching_rule(dimension: str, stored: LevelRule, given: str) -> LevelRule | None:
    """The stored rule if `given` is a way to write it, with any classes that `given` adds at the end."""
    if given in (stored.rule, stored.resolved):
        return stored
    with suppress(OptionError):
        if stored.cuts and _numbers(given, given.split(",")) == stored.cuts:
            return stored
        if stored.classes and given.startswith("as-is:"):
            classes = _listed_classes(given, isinstance(stored.classes[0], str))
            shorter, longer = sorted([stored.classes, classes], key=len)
            if longer[: len(shorter)] == shorter:
                return _bounded(dimension, replace(stored, classes=longer))
    return None


def extend_rule(dataset: str, dimension: str, rule: LevelRule, traces: Traces) -> LevelRule:
    """Make room for later values, where that relabels nothing that is stored."""
    distinct = _distinct(dimension, traces)
    holds_text = bool(rule.classes) and isinstance(rule.classes[0], str)
    if distinct and isinstance(distinct[0], str) != holds_text:
        raise InputError(
            f"{dimension!r} is stored as {'text' if holds_text else 'numbers'}, "
            f"but the new labels are {listing(distinct, 5)}. Rename them with --map OLD=NEW."
        )
    new = [value for value in distinct if value not in rule.classes]
    if not rule.classes or not new:
        return rule
    if new[0] < max(rule.classes) or not (holds_text or all(value.is_integer() for value in new)):
        every = ",".join(map(_name, sorted(rule.classes + new))) if len(new) <= _MOST_AS_IS else "A,B,..."
        raise InputError(
            f"{dimension!r} has the levels {listing(rule.names)} in dataset {dataset!r}, and the new labels "
            f"add {listing(map(_name, new))}. Stored levels never change by themselves: first give the "
            f"`levels` command a rule that covers both, such as 'as-is:{every}'."
        )
    return _bounded(dimension, replace(rule, classes=rule.classes + new))


def _distinct(dimension: str, traces: Traces) -> list[Any]:
    """The sorted distinct values, or enough of them to show that there are too many to be levels."""
    found: set[Any] = set()
    kinds = set()
    for _, values in traces():
        if (known := labelled(values)).any():
            kinds.add(values.dtype.kind)
            if len(found) <= MAX_LEVELS:
                found.update(np.unique(values[known])[: MAX_LEVELS + 1].tolist())
    if len(kinds) > 1:
        raise InputError(
            f"{dimension!r} holds numbers in some sequences and text in others. "
            "Mark the text as unlabelled with --missing, or respell it with --map OLD=NEW."
        )
    return sorted(found)


def _training_values(dimension: str, traces: Traces) -> Iterable[np.ndarray]:
    rated = {split for split, values in traces() if labelled(values).any()}
    if not rated:
        raise InputError(f"{dimension!r} has no labels to take a threshold from. Give cut points instead.")
    return (
        values[labelled(values)] for split, values in traces() if split == "train" or "train" not in rated
    )


def _mean(parts: Iterable[np.ndarray]) -> float:
    facts = [(math.fsum(part.tolist()), len(part), part.min(), part.max()) for part in parts if len(part)]
    sums, counts, lows, highs = zip(*facts, strict=True)
    # Rounding must not lift a flat trace above its own mean.
    return float(np.clip(math.fsum(sums) / sum(counts), min(lows), max(highs)))


def _listed_classes(rule: str, text: bool) -> list[Any]:
    argument = rule.partition(":")[2]
    listed = [value.strip() for value in argument.split(",")] if argument else []
    classes: list[Any] = listed if text else _numbers(rule, listed)
    if len(set(classes)) < len(classes):
        raise OptionError(f"The level rule {rule!r} lists a class twice.")
    return classes


def _numbers(rule: str, words: list[str]) -> list[float]:
    try:
        numbers = [float(word) for word in words]
    except ValueError:
        numbers = [math.nan]
    if not all(map(math.isfinite, numbers)):
        raise OptionError(f"{rule!r} is not a level rule for numbers. Use {_FORMS}.")
    return numbers


def _bounded(dimension: str, rule: LevelRule) -> LevelRule:
    if len(rule.names) > MAX_LEVELS:
        raise InputError(
            f"{dimension!r} would have more than {MAX_LEVELS} levels, which is the limit. "
            "Check that it is a label, or give a rule such as mean or quantiles:5."
        )
    return rule


def _name(value: float | str) -> str:
    return value if isinstance(value, str) else repr(value + 0.0).removesuffix(".0")
