"""The sequences that a model is fitted on or applied to, and their labels."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from affstore.errors import InputError
from affstore.models.readers import Reader

_QUANTILE_LEVELS = 8


class Labels(NamedTuple):
    """One dimension's level at each unit and, where those are the target, its value."""

    levels: np.ndarray
    n_levels: int
    values: np.ndarray | None = None  # NaN where unlabelled
    delay: int = 0  # by how many units the values have been moved earlier

    @classmethod
    def of_values(cls, values: np.ndarray, delay: int = 0) -> "Labels":
        """Cut values into equally common levels, for the systems that classify."""
        known = values[~np.isnan(values)]
        if not len(known):
            raise InputError("There are too few rated training units to hold some out.")
        cuts = np.unique(
            np.quantile(known, np.arange(1, _QUANTILE_LEVELS) / _QUANTILE_LEVELS, method="lower")
        )
        # Nothing is above a cut at the maximum, so that one moves to the value just below.
        below_top = known.max(where=known < known.max(), initial=known.min())
        cuts = np.unique(np.minimum(cuts, below_top))
        levels = np.where(np.isnan(values), -1, np.searchsorted(cuts, values)).astype(np.int8)
        return cls(levels, len(cuts) + 1, values, delay)

    def only(self, units: np.ndarray) -> "Labels":
        """These labels as if only the masked units had one. Values are cut into levels afresh."""
        if self.values is None:
            return self._replace(levels=np.where(units, self.levels, np.int8(-1)))
        return self.of_values(np.where(units, self.values, np.nan), self.delay)

    def level_means(self) -> np.ndarray:
        """Each level's mean value."""
        assert self.values is not None
        levels, values = self.levels[self.levels >= 0], self.values[self.levels >= 0]
        counts = np.bincount(levels, minlength=self.n_levels)
        return np.bincount(levels, values, self.n_levels) / np.maximum(counts, 1)


@dataclass(frozen=True)
class Sequences:
    """Stacked sequences. A *view* is all the features or, under late fusion, one feature set."""

    views: list[Reader]
    # For each sequence:
    names: Sequence[str]
    subjects: Sequence[Any]  # None where unknown
    lengths: np.ndarray
    steps: Sequence[float | None]  # seconds a unit, where the clock is regular
    # For each unit, whether it comes straight after the one before it in its sequence.
    contiguous: np.ndarray

    def everything(self) -> np.ndarray:
        return np.ones(len(self.lengths), bool)

    def per_unit(self, per_sequence: np.ndarray) -> np.ndarray:
        return np.repeat(per_sequence, self.lengths)

    def offsets(self, sequences: np.ndarray) -> np.ndarray:
        """Among the masked sequences' units, where each stretch without a gap starts, and then the total."""
        contiguous = self.contiguous[self.per_unit(sequences)]
        return np.append(np.flatnonzero(~contiguous), len(contiguous))

    def with_any(self, units: np.ndarray) -> np.ndarray:
        """Which sequences have any of the masked units."""
        return np.logical_or.reduceat(units, offsets_of(self.lengths)[:-1])

    def inner_groups(self, usable: np.ndarray, stretches: int = 5) -> np.ndarray:
        """A group number for each unit, which splits the `usable` units by subject.

        One subject is split by sequence instead, and one sequence into stretches of time.
        """
        subjects = self.per_unit(number_subjects(self.subjects))
        sequences = self.per_unit(np.arange(len(self.lengths)))
        times = np.maximum(np.cumsum(usable) - 1, 0) * stretches // max(1, usable.sum())
        for keys in (subjects, sequences, times):
            groups = np.unique(keys[usable])
            if len(groups) > 1:
                return np.searchsorted(groups, keys) % len(groups)
        raise InputError("There are too few labelled training units to hold some out.")

    def inner_folds(self, usable: np.ndarray, most: int = 5) -> np.ndarray:
        """A fold number for each unit, which keeps each of the inner groups whole."""
        return self.inner_groups(usable, most) % most


def offsets_of(lengths: Any) -> np.ndarray:
    """Where each sequence starts, and then the total."""
    return np.concatenate([[0], np.cumsum(lengths)]).astype(np.int64)


def sequence_means(values: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Each sequence's mean row."""
    return (np.add.reduceat(values, offsets_of(lengths)[:-1]).T / lengths).T


def sequence_levels(levels: np.ndarray, offsets: np.ndarray) -> np.ndarray | None:
    """Each sequence's only level, or -1 if it has none. None if any sequence has several."""
    highest = np.maximum.reduceat(levels, offsets[:-1])
    return highest if ((levels < 0) | (levels == np.repeat(highest, np.diff(offsets)))).all() else None


def stretch_bounds(offsets: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where the stretch of each of the rows starts, and where it ends."""
    stretches = np.searchsorted(offsets, rows, side="right")
    return offsets[stretches - 1], offsets[stretches]


def number_subjects(subjects: Iterable[Any]) -> np.ndarray:
    """Number each sequence's subject, in name order. Each unknown one counts as new, after those."""
    subjects = list(subjects)
    known = {name: place for place, name in enumerate(sorted(set(subjects) - {None}))}
    return np.array([known.get(name, len(known) + place) for place, name in enumerate(subjects)])
