"""What each subject adds to a run's scores: hits for levels, and moments for values."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from affstore.models import agreement

NAMES = {
    "wa": "WA",
    "ua": "UA",
    "majority_wa": "majority WA",
    "macro_f1": "macro F1",
    "sequence_wa": "sequence WA",
    "sequence_ua": "sequence UA",
    "ccc": "CCC",
    "pearson": "Pearson",
    "rmse": "RMSE",
}
_FEWEST_AT_A_LEVEL = 3


class Jackknife(NamedTuple):
    """A pooled score, and for each subject the score without them and their share of the evidence."""

    value: float
    left_out: np.ndarray
    weights: np.ndarray

    def __sub__(self, other: "Jackknife") -> "Jackknife":
        return Jackknife(self.value - other.value, self.left_out - other.left_out, self.weights)

    @property
    def variance(self) -> float:
        """NaN if the score is undefined, with all the subjects or without one."""
        return float((len(self.left_out) - 1) * (self.left_out - self.value).var())

    @property
    def freedom(self) -> float:
        """Where a few subjects hold most of the evidence, the error rests on fewer than all."""
        return max(float(1 / (self.weights**2).sum()) - 1, 1.0)


@dataclass(frozen=True)
class Tally(ABC):
    """One run's held-out units, by subject. A score that is undefined is NaN."""

    subjects: list[str | None]
    cross_validated: bool  # False if no scored subject was fitted on, as on a fixed split
    scores: ClassVar[tuple[str, ...]]

    @property
    @abstractmethod
    def sizes(self) -> np.ndarray:
        """Each subject's number of units."""

    @abstractmethod
    def own(self, score: str) -> np.ndarray:
        """Each subject's own score."""

    @abstractmethod
    def jackknife(self, score: str) -> Jackknife: ...

    @abstractmethod
    def swapped(self, other: Self, score: str, signs: np.ndarray) -> np.ndarray:
        """This score minus the other's, for each row of signs. A -1 swaps a subject's two predictions."""

    @abstractmethod
    def baseline(self, score: str) -> float:
        """What always answering the commonest level, or the mean rating, would score."""

    @abstractmethod
    def obstacle(self, score: str, group: str = "subject") -> str | None:
        """Why the score has no interval, however many subjects there are."""


@dataclass(frozen=True)
class LevelTally(Tally):
    """The units, and those that the run got right. Both have shape (subjects, levels present)."""

    hits: np.ndarray
    units: np.ndarray
    scores = ("wa", "ua")

    @classmethod
    def of(cls, subjects: Sequence[str | None], confusions: Any, *, cross_validated: bool = True) -> Self:
        counts = np.asarray(confusions)
        present = counts.sum(axis=(0, 2)) > 0
        hits, units = counts.diagonal(0, 1, 2)[:, present], counts.sum(axis=2)[:, present]
        return cls(list(subjects), cross_validated, hits, units)

    @property
    def sizes(self) -> np.ndarray:
        return self.units.sum(axis=1)

    def own(self, score: str) -> np.ndarray:
        """A subject's UA is over the levels that they show."""
        hits, units = self._counts(score)
        return (hits / np.maximum(units, 1)).sum(axis=1) / (units > 0).sum(axis=1)

    def jackknife(self, score: str) -> Jackknife:
        hits, units = self._counts(score)
        recalls, rest = hits.sum(axis=0) / units.sum(axis=0), units.sum(axis=0) - units
        # A level that leaves with its only subject keeps its recall. Without it, the task would be easier.
        left_out = np.where(rest > 0, (hits.sum(axis=0) - hits) / np.maximum(rest, 1), recalls).mean(axis=1)
        return Jackknife(float(recalls.mean()), left_out, (units / units.sum(axis=0)).mean(axis=1))

    def swapped(self, other: Self, score: str, signs: np.ndarray) -> np.ndarray:
        """Both scores are linear in the hits, so a swap flips the sign of a subject's share of the gain."""
        (hits, units), (theirs, _) = self._counts(score), other._counts(score)
        return signs @ ((hits - theirs) / units.sum(axis=0)).mean(axis=1)

    def baseline(self, score: str) -> float:
        return float(
            self.units.sum(axis=0).max() / self.units.sum() if score == "wa" else 1 / len(self.units.T)
        )

    def obstacle(self, score: str, group: str = "subject") -> str | None:
        rarest = (self.units > 0).sum(axis=0).min()
        if score == "ua" and rarest < _FEWEST_AT_A_LEVEL:
            return f"UA has no interval, because one level occurs in only {rarest} {group}(s)."
        return None

    def _counts(self, score: str) -> tuple[np.ndarray, np.ndarray]:
        if score == "wa":  # which is the UA of a single level
            return self.hits.sum(axis=1, keepdims=True), self.sizes[:, None]
        return self.hits, self.units


@dataclass(frozen=True)
class ValueTally(Tally):
    """Each subject's `agreement.MOMENTS`. No score is linear in them, so each is pooled anew."""

    moments: np.ndarray
    scores = tuple(agreement.SCORES)

    @classmethod
    def of(cls, subjects: Sequence[str | None], moments: Any, *, cross_validated: bool = True) -> Self:
        return cls(list(subjects), cross_validated, np.asarray(moments))

    @property
    def sizes(self) -> np.ndarray:
        return self.moments[:, 0].astype(int)

    def own(self, score: str) -> np.ndarray:
        return agreement.SCORES[score](self.moments)

    def jackknife(self, score: str) -> Jackknife:
        of = agreement.SCORES[score]
        whole, rest = agreement.pooled(self.moments), agreement.left_out(self.moments)
        return Jackknife(float(of(whole)), of(rest), self.sizes / self.sizes.sum())

    def swapped(self, other: Self, score: str, signs: np.ndarray) -> np.ndarray:
        ours, theirs = map(agreement.SCORES[score], agreement.swapped(self.moments, other.moments, signs))
        return ours - theirs

    def baseline(self, score: str) -> float:
        variance = agreement.pooled(self.moments)[agreement.MOMENTS.index("variance")]
        return float(np.sqrt(max(variance, 0))) if score == "rmse" else 0.0

    def obstacle(self, score: str, group: str = "subject") -> str | None:
        if np.isnan(self.jackknife(score).variance):
            return (
                f"{NAMES[score]} has no interval and no p, because the ratings or the predictions are "
                f"constant, at least without one {group}."
            )
        return None
