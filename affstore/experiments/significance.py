"""Intervals and paired tests over subjects. One person's units are not independent, but people are."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from scipy import stats

SCORES = ("wa", "ua")
FEWEST_SUBJECTS = 6  # With five, even a clean sweep has a two-sided p of 2 / 32.
_FEWEST_AT_A_LEVEL = 3
_MOST_EXACT = 14
Interval = tuple[float, float] | tuple[None, None]


@dataclass(frozen=True)
class Tally:
    """One run's held-out units, and those that it got right. Both have shape (subjects, levels present)."""

    subjects: list[str | None]
    hits: np.ndarray
    units: np.ndarray

    @classmethod
    def of(cls, subjects: Sequence[str | None], confusions: Any) -> "Tally":
        counts = np.asarray(confusions)
        present = counts.sum(axis=(0, 2)) > 0
        return cls(list(subjects), counts.diagonal(0, 1, 2)[:, present], counts.sum(axis=2)[:, present])

    def __sub__(self, other: "Tally") -> "Tally":
        """Both scores are linear in the hits, so the score of this difference is the difference in score."""
        return Tally(self.subjects, self.hits - other.hits, self.units)

    def shares(self, score: str) -> np.ndarray:
        """What each subject adds to the pooled score."""
        if score == "wa":
            return self.hits.sum(axis=1) / self.units.sum()
        return (self.hits / self.units.sum(axis=0)).mean(axis=1)

    def own(self, score: str) -> np.ndarray:
        """Each subject's own score. Their UA is over the levels that they show."""
        if score == "wa":
            return self.hits.sum(axis=1) / self.units.sum(axis=1)
        return (self.hits / np.maximum(self.units, 1)).sum(axis=1) / (self.units > 0).sum(axis=1)

    @property
    def enough(self) -> bool:
        return len(self.subjects) >= FEWEST_SUBJECTS

    @property
    def rarest(self) -> int:
        """How many subjects show the level that the fewest show."""
        return int((self.units > 0).sum(axis=0).min())


def caveats(tally: Tally, group: str = "subject") -> list[str]:
    """Why an interval or a p is missing, or what it assumes."""
    if tally.subjects == [None]:
        return [
            "The subjects are unknown, so there is no interval and no p. Give them at ingest, or, if no "
            "person is in two sequences, use `compare --group-by sequence` on runs from `train`."
        ]
    notes = ["The sequences whose subject is unknown count as one subject."] if None in tally.subjects else []
    if not tally.enough:
        notes.append(
            f"There is no interval and no p: too few {group}s were scored ({len(tally.subjects)}, and "
            f"{FEWEST_SUBJECTS} are needed). If the dataset has more, --cv scores them all."
        )
    elif tally.rarest < _FEWEST_AT_A_LEVEL:
        notes.append(f"UA has no interval, because one level occurs in only {tally.rarest} {group}(s).")
    return notes


def interval(tally: Tally, score: str) -> Interval:
    """The 95% bootstrap interval of a pooled score, from drawing whole subjects."""
    count = len(tally.subjects) if score == "wa" else tally.rarest
    if not tally.enough or count < _FEWEST_AT_A_LEVEL:
        return None, None
    draws = _draws(len(tally.subjects))
    hits, units = draws @ tally.hits, draws @ tally.units
    if score == "wa":
        values = hits.sum(axis=1) / units.sum(axis=1)
    else:
        # A draw that misses a level keeps its observed recall. Without it, the task would be easier.
        observed = tally.hits.sum(axis=0) / tally.units.sum(axis=0)
        values = np.where(units > 0, hits / np.maximum(units, 1), observed).mean(axis=1)
    # Plain percentiles are too narrow for few subjects. These widen them as Student's t widens the normal.
    tail = stats.norm.cdf(np.sqrt(count / (count - 1)) * stats.t.ppf(0.025, count - 1))
    low, high = np.quantile(values, [tail, 1 - tail])
    return float(low), float(high)


def paired(run: Tally, other: Tally, score: str) -> Mapping[str, Any]:
    """Test `run` minus `other`, which were scored on the same units."""
    gain = run - other
    shares, own = gain.shares(score), gain.own(score).round(12)
    low, high = interval(gain, score)
    return {
        "difference": float(shares.sum()),
        "low": low,
        "high": high,
        # Swapping a subject's two sets of predictions flips the sign of their share.
        "p": sign_flip_p(shares) if gain.enough else None,
        "p_wilcoxon": wilcoxon_p(own) if gain.enough else None,
        "better": int((own > 0).sum()),
        "worse": int((own < 0).sum()),
    }


def sign_flip_p(differences: np.ndarray, *, one_tailed: bool = False) -> float:
    """How often random signs give a sum as far from 0, or if `one_tailed` as high, as the observed one."""
    sums, observed = _signs(len(differences)) @ differences, differences.sum()
    if not one_tailed:
        sums, observed = np.abs(sums), abs(observed)
    return float(np.mean(sums >= observed - 1e-12))


def wilcoxon_p(differences: np.ndarray, *, one_tailed: bool = False) -> float:
    """Wilcoxon's signed-rank test. Zeros are dropped."""
    rounded = differences.round(12)  # or rounding error would break ties
    kept = rounded[rounded != 0]
    if len(kept) <= _MOST_EXACT:  # exact even with ties, where SciPy's own enumeration is slow
        return sign_flip_p(np.sign(kept) * stats.rankdata(np.abs(kept)), one_tailed=one_tailed)
    return float(stats.wilcoxon(kept, alternative="greater" if one_tailed else "two-sided").pvalue)


def holm(ps: Sequence[float]) -> list[float]:
    """Holm's correction of a family of p-values."""
    order = np.argsort(ps)
    corrected = np.maximum.accumulate(np.asarray(ps)[order] * np.arange(len(ps), 0, -1))
    return np.minimum(corrected, 1)[np.argsort(order)].tolist()


def _resamples(count: int) -> int:
    return 10_000 if count <= 500 else 2_000


@lru_cache(maxsize=2)
def _draws(count: int) -> np.ndarray:
    """(resamples, subjects): how often each subject is drawn. Seeded, so that every report says the same."""
    random = np.random.default_rng(0)
    return random.multinomial(count, np.full(count, 1 / count), _resamples(count)).astype(float)


@lru_cache(maxsize=4)
def _signs(count: int) -> np.ndarray:
    """Every pattern of signs, or a sample. The first is the observed one, so that p is never 0."""
    if count <= _MOST_EXACT:
        flips = np.arange(2**count)[:, None] >> np.arange(count) & 1
    else:
        flips = np.random.default_rng(0).integers(0, 2, (_resamples(count), count), np.int8)
        flips[0] = 0
    return 1.0 - 2 * flips
