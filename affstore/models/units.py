"""The units that a model is fitted on or applied to."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from affstore.errors import InputError
from affstore.models.hmm import bounds_of
from affstore.models.neighbours import Shortlists
from affstore.models.readers import Reader
from affstore.models.scaling import GroupScaled, RunningScaled


class Target(NamedTuple):
    """One dimension's truth."""

    levels: np.ndarray
    n_levels: int


@dataclass
class Units:
    views: list[Reader]  # one for each first stage: all features, or under late fusion one set each
    lengths: np.ndarray
    subjects: np.ndarray  # a number for each sequence
    unbroken: np.ndarray | None = None  # per unit: False after a gap
    scheduler: str | None = None  # a Dask cluster that can open the readers
    shortlists: dict[tuple[str | None, int], Shortlists] = field(
        default_factory=dict
    )  # by own scale and view
    _scaled: dict[str, list[Reader]] = field(default_factory=dict)

    def per_unit(self, per_sequence: np.ndarray) -> np.ndarray:
        return np.repeat(per_sequence, self.lengths)

    def follows(self) -> np.ndarray:
        follows = np.ones(self.lengths.sum(), bool) if self.unbroken is None else self.unbroken.copy()
        follows[bounds_of(self.lengths)[:-1]] = False
        return follows

    def stretches(self, sequences: np.ndarray) -> np.ndarray:
        """Bounds for decoding the masked sequences, which restarts at each one and after each gap."""
        follows = self.follows()[self.per_unit(sequences)]
        return np.append(np.flatnonzero(~follows), len(follows))

    def readers(self, own_scale: str | None) -> list[Reader]:
        if own_scale is None:
            return self.views
        if own_scale not in self._scaled:
            kind = RunningScaled if own_scale == "running" else GroupScaled
            groups = self.per_unit(self.subjects if own_scale == "subject" else np.arange(len(self.lengths)))
            self._scaled[own_scale] = [kind(view, groups) for view in self.views]
        return self._scaled[own_scale]

    def apart(self, held_out: np.ndarray) -> "Units":
        """Make two of a subject who is on both sides, so that no held-out feature scales a training unit."""
        if not np.isin(self.subjects[held_out], self.subjects[~held_out]).any():
            return self
        shortlists = {key: found for key, found in self.shortlists.items() if key[0] != "subject"}
        return replace(self, subjects=self.subjects * 2 + held_out, shortlists=shortlists, _scaled={})

    def inner_folds(self, usable: np.ndarray, most: int = 5) -> np.ndarray:
        """A fold number for each unit, which splits the `usable` ones by subject.

        One subject is split by sequence instead, and one sequence into stretches of time.
        """
        stretches = np.maximum(np.cumsum(usable) - 1, 0) * most // max(1, usable.sum())
        for keys in (self.per_unit(self.subjects), self.per_unit(np.arange(len(self.lengths))), stretches):
            if len(groups := np.unique(keys[usable])) > 1:
                return np.searchsorted(groups, keys) % min(most, len(groups))
        raise InputError("There are too few labelled training units to hold some out.")


def array_units(views: list[Reader], count: int, lengths: Any = None, subjects: Any = None) -> Units:
    """Check what a caller says of `count` stacked rows. `subjects` has an entry for each sequence."""
    lengths = np.asarray([count] if lengths is None else lengths)
    if lengths.ndim != 1 or lengths.dtype.kind not in "iu" or lengths.sum() != count or lengths.min() < 1:
        raise InputError(
            f"lengths must be whole numbers above 0 that add up to the {count} rows, not {lengths}."
        )
    if subjects is not None and len(subjects) != len(lengths):
        raise InputError(
            f"subjects must name each of the {len(lengths)} sequences, and has {len(subjects)} entries."
        )
    return Units(
        views, lengths.astype(np.int64), numbered([None] * len(lengths) if subjects is None else subjects)
    )


def numbered(subjects: Iterable[Any]) -> np.ndarray:
    """Number each sequence's subject, in name order. Each unknown one counts as new, after those."""
    subjects = list(subjects)
    known = {name: place for place, name in enumerate(sorted(set(subjects) - {None}))}
    return np.array([known.get(name, len(known) + place) for place, name in enumerate(subjects)])
