"""What becomes of a dimension's level rule when labels are added, replaced or removed.

A fitted rule (`mean`, `quantiles`) stays fixed, so that runs stay comparable. Each change of the labels is
compared with that fixed rule and not with the change before, so small drifts count as they add up.
"""

import logging
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from affstore.errors import InputError
from affstore.warehouse.levels import (
    LevelRule,
    declared_rule,
    extend_rule,
    fit_rule,
    labelled,
    matching_rule,
)
from affstore.warehouse.manifest import Dataset, Fit
from affstore.warehouse.snapshots import Snapshot
from affstore.warehouse.staging import Staged

log = logging.getLogger("affstore")
KEEP, REFIT = "keep", "refit"
_MOST_MOVED = 0.1  # of the labelled units

# Nothing, a rule, KEEP, REFIT, or the classes that a file declares.
Request = str | Sequence[str] | None
Trace = tuple[str | None, np.ndarray]  # a sequence's split and values


@dataclass
class Labels:
    """One dimension's labels in a dataset that is being committed: the staged ones over the stored ones."""

    snapshot: Snapshot
    dimension: str
    staged: Mapping[str, Staged]

    @property
    def dataset(self) -> Dataset:
        return self.snapshot.dataset

    def new(self) -> Iterable[Trace]:
        for name, new in self.staged.items():
            if new.values.get(self.dimension):
                yield self.dataset.sequences[name].split, new.traces[self.dimension].load()

    def every(self) -> Iterable[Trace]:
        yield from self._stored
        yield from self.new()

    @cached_property
    def _stored(self) -> list[Trace]:
        names = [
            name
            for name in self.dataset.labelled(self.dimension)
            if name not in self.staged or self.dimension not in self.staged[name].values
        ]
        values = self.snapshot.values(names, self.dimension) if names else []
        return [(self.dataset.sequences[name].split, one) for name, one in zip(names, values, strict=True)]


def label_state(dataset: Dataset, dimension: str) -> dict[str, tuple[bool, str]]:
    """All that a rule depends on: for each labelled sequence, whether it is `train`, and its labels' hash."""
    entries = ((name, dataset.sequences[name]) for name in dataset.labelled(dimension))
    return {name: (entry.split == "train", entry.values[dimension]) for name, entry in entries}


def set_rule(dataset: Dataset, dimension: str, rule: LevelRule) -> None:
    """Store a rule, taking a fitted one to come from the labels that the dataset holds now."""
    dataset.dimensions[dimension] = rule
    dataset.fits.pop(dimension, None)
    if rule.is_fitted:
        state = label_state(dataset, dimension).values()
        train = {content for is_train, content in state if is_train}
        dataset.fits[dimension] = Fit(sorted(train or {content for _, content in state}), bool(train))


def refit_if_orphaned(labels: Labels) -> bool:
    """Fit a rule again if there are labels, but none that it came from. Returns whether it did."""
    dataset, name = labels.dataset, labels.dimension
    if not _is_orphaned(dataset, name):
        return False
    old = dataset.dimensions[name]
    set_rule(dataset, name, fit_rule(name, old.rule, labels.every))
    log.warning(
        "None of the labels that the level rule of %r came from is left, so it is fitted again: "
        "%s becomes %s.",
        name,
        old,
        dataset.dimensions[name],
    )
    return True


def update_rule(
    labels: Labels, request: Request, before: Mapping[str, tuple[bool, str]], *, replace: bool
) -> None:
    """Settle a dimension's rule after an ingest's sequences are merged. `before` is the earlier state."""
    dataset, name = labels.dataset, labels.dimension
    stored, now = dataset.dimensions.get(name), label_state(dataset, name)
    if not now:
        dataset.dimensions.setdefault(name, LevelRule("as-is"))  # fixed when its first labels come
        return
    word = request if isinstance(request, str) else None
    given = None if word in (KEEP, REFIT) else word
    restaged = {key for key, new in labels.staged.items() if replace and name in new.values}
    is_outgrown = bool(before) and given is None and before.keys() <= restaged and not _has_room(labels)
    if stored is None or (stored.rule == "as-is" and not before) or is_outgrown:
        if request and not isinstance(request, str):
            set_rule(dataset, name, declared_rule(name, request, labels.every))
        else:
            set_rule(dataset, name, fit_rule(name, given, labels.every))
        return
    if given is not None:
        matching = matching_rule(name, stored, given)
        # Repeating a fitted rule is no reason to fit it again: `_update_fitted` decides that.
        afresh = matching is None or (now != before and not stored.is_fitted)
        if afresh and before.keys() <= restaged:
            set_rule(dataset, name, fit_rule(name, given, labels.every))
            return
        if matching is None:
            raise InputError(
                f"{name!r} has the level rule {stored} in dataset {dataset.name!r}, not {given}. Leave out "
                "--levels to use the stored rule, or first change it with the `levels` command."
            )
        if stored.is_fitted and given != stored.rule:
            word = KEEP  # the stored cut points were asked for by number
        stored = matching
    dataset.dimensions[name] = extend_rule(dataset.name, name, stored, labels.new)
    if stored.is_fitted and (now != before or word == REFIT):
        _update_fitted(labels, stored, word)


def _has_room(labels: Labels) -> bool:
    """Whether the stored rule can give the new labels levels."""
    try:
        extend_rule("", labels.dimension, labels.dataset.dimensions[labels.dimension], labels.new)
    except InputError:
        return False
    return True


def _update_fitted(labels: Labels, stored: LevelRule, word: str | None) -> None:
    dataset, name = labels.dataset, labels.dimension
    if word == REFIT:
        set_rule(dataset, name, fit_rule(name, stored.rule, labels.every))
        if dataset.dimensions[name] != stored:
            log.info(
                "The level rule of %r is fitted again: %s becomes %s.", name, stored, dataset.dimensions[name]
            )
        return
    if word == KEEP and _is_orphaned(dataset, name):
        set_rule(dataset, name, stored)
    if refit_if_orphaned(labels):
        return
    fit, refitted = dataset.fits[name], fit_rule(name, stored.rule, labels.every)
    has_train = any(is_train for is_train, _ in label_state(dataset, name).values())
    first_train = has_train and not fit.saw_train and refitted != stored
    moved, unaccepted = _drift(labels, stored, refitted, fit.accepted)
    if first_train or unaccepted > _MOST_MOVED:
        if word != KEEP:
            reason = (
                f"These are the first train sequences with {name!r} labels, and its level rule was fitted "
                "without them"
                if first_train
                else f"The level rule of {name!r} no longer fits the labels"
            )
            raise InputError(
                f"{reason}. The stored rule is {stored}. Fitted now it would be {refitted}, which moves "
                f"{moved:.1%} of the labelled units to another level. Pass --levels keep to keep the stored "
                "cut points, or --levels refit to relabel the dataset. For this dimension alone, write "
                f"--levels {name}=keep or --levels {name}=refit."
            )
        fit.accepted.append(refitted.cuts)
    fit.saw_train = fit.saw_train or has_train


def _drift(
    labels: Labels, stored: LevelRule, refitted: LevelRule, accepted: list[list[float]]
) -> tuple[float, float]:
    """The share of units that a refit would move, and the share that it would move further than accepted."""
    values = np.concatenate([trace[labelled(trace)] for _, trace in labels.every()])
    old, new = stored.apply(values), refitted.apply(values)
    allowed = [old, *(LevelRule(stored.rule, cuts).apply(values) for cuts in accepted)]
    further = (new < np.min(allowed, axis=0)) | (new > np.max(allowed, axis=0))
    return float((new != old).mean()), float(further.mean())


def _is_orphaned(dataset: Dataset, dimension: str) -> bool:
    if dimension not in dataset.fits:
        return False
    present = {content for _, content in label_state(dataset, dimension).values()}
    return bool(present) and present.isdisjoint(dataset.fits[dimension].sources)
