"""The sequences that a model is fitted on or applied to, and their labels."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from affstore.errors import InputError
from affstore.models.readers import Reader


class Labels(NamedTuple):
    """One dimension's level at each unit."""

    levels: np.ndarray
    n_levels: int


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

    def inner_folds(self, usable: np.ndarray, most: int = 5) -> np.ndarray:
        """A fold number for each unit, which splits the `usable` units by subject.

        One subject is split by sequence instead, and one sequence into stretches of time.
        """
        subjects = self.per_unit(number_subjects(self.subjects))
        sequences = self.per_unit(np.arange(len(self.lengths)))
        stretches = np.maximum(np.cumsum(usable) - 1, 0) * most // max(1, usable.sum())
        for keys in (subjects, sequences, stretches):
            groups = np.unique(keys[usable])
            if len(groups) > 1:
                return np.searchsorted(groups, keys) % min(most, len(groups))
        raise InputError("There are too few labelled training units to hold some out.")


def offsets_of(lengths: Any) -> np.ndarray:
    """Where each sequence starts, and then the total."""
    return np.concatenate([[0], np.cumsum(lengths)]).astype(np.int64)


def number_subjects(subjects: Iterable[Any]) -> np.ndarray:
    """Number each sequence's subject, in name order. Each unknown one counts as new, after those."""
    subjects = list(subjects)
    known = {name: place for place, name in enumerate(sorted(set(subjects) - {None}))}
    return np.array([known.get(name, len(known) + place) for place, name in enumerate(subjects)])
