"""Intervals and paired tests over subjects. One person's units are not independent, but people are.

On a fixed split they are about the fitted models, and whether those would score alike on new people. Under
cross-validation they are about the methods, and whether those would score alike on average over datasets of
this size. Each subject then also trains the others' models, so the subjects' scores are correlated.
benchmarks/null_trials.py measures the error rates.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from math import sqrt
from typing import Any

import numpy as np
from scipy import stats

SCORES = ("wa", "ua")
FEWEST_SUBJECTS = 6  # With five, even a clean sweep has a two-sided p of 2 / 32.
_FEWEST_AT_A_LEVEL = 3
_MOST_EXACT = 14
# Nadeau and Bengio's (2003) factor for the variance under K-fold cross-validation, 1 + K / (K - 1), at the
# default of five folds. It changes little with more.
_INFLATION = 2.25
Interval = tuple[float, float] | tuple[None, None]


@dataclass(frozen=True)
class Tally:
    """One run's held-out units, and those that it got right. Both have shape (subjects, levels present)."""

    subjects: list[str | None]
    hits: np.ndarray
    units: np.ndarray
    cross_validated: bool = True
    is_difference: bool = False

    @classmethod
    def of(cls, subjects: Sequence[str | None], confusions: Any, *, cross_validated: bool = True) -> "Tally":
        """`cross_validated` is False if no scored subject was fitted on, as on a fixed split."""
        counts = np.asarray(confusions)
        present = counts.sum(axis=(0, 2)) > 0
        hits, units = counts.diagonal(0, 1, 2)[:, present], counts.sum(axis=2)[:, present]
        return cls(list(subjects), hits, units, cross_validated)

    def __sub__(self, other: "Tally") -> "Tally":
        """Both scores are linear in the hits, so the score of this difference is the difference in score."""
        either = self.cross_validated or other.cross_validated
        return replace(self, hits=self.hits - other.hits, cross_validated=either, is_difference=True)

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
    """The 95% interval of a pooled score, or of a difference between two."""
    if not tally.enough or (score == "ua" and tally.rarest < _FEWEST_AT_A_LEVEL):
        return None, None
    (value, variance, freedom), count = _estimate(tally, score), len(tally.subjects)
    # A small sample often lacks the rare subject on whom a good run fails, and then looks too steady.
    # So imagine one more subject, who scores a half, or gains nothing.
    imagined = 0 if tally.is_difference else 0.5
    variance += ((value - imagined) / count) ** 2
    reach = float(stats.t.ppf(0.975, freedom)) * sqrt(variance * (_INFLATION if tally.cross_validated else 1))
    if tally.is_difference:
        return max(value - reach, -1.0), min(value + reach, 1.0)
    # A score near 0 or 1 errs mostly to one side. Wilson's interval allows for that, given the number of
    # independent units that would have this error. The imagined subject keeps that number above 0.
    shrunk = (count * value + imagined) / (count + 1)
    pull = reach**2 / (shrunk * (1 - shrunk))  # Wilson's z^2 / n
    centre, half = value + pull / 2, sqrt(pull * value * (1 - value) + pull**2 / 4)
    return max((centre - half) / (1 + pull), 0.0), min((centre + half) / (1 + pull), 1.0)


def paired(run: Tally, other: Tally, score: str) -> Mapping[str, Any]:
    """Test `run` minus `other`, which were scored on the same units."""
    gain = run - other
    shares, own = gain.shares(score), gain.own(score).round(12)
    low, high = interval(gain, score)
    p = p_wilcoxon = None
    if gain.enough:
        # Swapping a subject's two sets of predictions flips the sign of their share.
        p, p_wilcoxon = sign_flip_p(shares), wilcoxon_p(own)
        if gain.cross_validated:
            # Those tests take the subjects as independent, so corrected t tests must agree with them. Alone,
            # a t test would make too much of a few subjects whose gains happen to be alike.
            p = max(p, _corrected_p(*_estimate(gain, score)))
            p_wilcoxon = max(p_wilcoxon, _corrected_rank_p(own))
    return {
        "difference": float(shares.sum()),
        "low": low,
        "high": high,
        "p": p,
        "p_wilcoxon": p_wilcoxon,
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


def _estimate(tally: Tally, score: str) -> tuple[float, float, float]:
    """The pooled score, its variance from the jackknife over subjects, and the degrees of freedom."""
    hits, units, count = tally.hits, tally.units, len(tally.subjects)
    if score == "wa":  # which is the UA of a single level
        hits, units = hits.sum(axis=1, keepdims=True), units.sum(axis=1, keepdims=True)
    recalls, rest = hits.sum(axis=0) / units.sum(axis=0), units.sum(axis=0) - units
    # A level that leaves with its only subject keeps its recall. Without it, the task would be easier.
    left_out = np.where(rest > 0, (hits.sum(axis=0) - hits) / np.maximum(rest, 1), recalls).mean(axis=1)
    # Where a few subjects hold most of the units, or of a level, the error rests on fewer than all.
    weights = (units / units.sum(axis=0)).mean(axis=1)
    freedom = max(float(1 / (weights**2).sum()) - 1, 1.0)
    return float(recalls.mean()), float((count - 1) * left_out.var()), freedom


def _corrected_rank_p(differences: np.ndarray) -> float:
    """The corrected t test of Wilcoxon's signed ranks. A subject with no difference counts as 0."""
    ranks = np.sign(differences) * (stats.rankdata(np.abs(differences)) - (differences == 0).sum())
    return _corrected_p(ranks.mean(), ranks.var(ddof=1) / len(ranks), len(ranks) - 1)


def _corrected_p(value: float, variance: float, freedom: float) -> float:
    """Nadeau and Bengio's t test, given the variance that independent subjects would have."""
    if not variance:
        return 0.0 if value else 1.0
    return float(2 * stats.t.sf(abs(value) / sqrt(_INFLATION * variance), freedom))


def _resamples(count: int) -> int:
    return 10_000 if count <= 500 else 2_000


@lru_cache(maxsize=4)
def _signs(count: int) -> np.ndarray:
    """Every pattern of signs, or a sample. The first is the observed one, so that p is never 0."""
    if count <= _MOST_EXACT:
        flips = np.arange(2**count)[:, None] >> np.arange(count) & 1
    else:
        flips = np.random.default_rng(0).integers(0, 2, (_resamples(count), count), np.int8)
        flips[0] = 0
    return 1.0 - 2 * flips
