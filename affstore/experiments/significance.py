"""Intervals and paired tests over subjects. One person's units are not independent, but people are.

On a fixed split they are about the fitted models, and whether those would score alike on new people. Under
cross-validation they are about the methods, and whether those would score alike on average over datasets of
this size. Each subject then also trains the others' models, so the subjects' scores are correlated.
benchmarks/null_trials.py measures the error rates.
"""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from math import inf, isnan, sqrt
from typing import Any

import numpy as np
from scipy import stats

from affstore.experiments.tallies import Jackknife, Tally, ValueTally

FEWEST_SUBJECTS = 6  # With five, even a clean sweep has a two-sided p of 2 / 32.
_MOST_EXACT = 14
# Nadeau and Bengio's (2003) factor for the variance under K-fold cross-validation, 1 + K / (K - 1), at the
# default of five folds. It changes little with more.
_INFLATION = 2.25
# Each score runs from here to 1. The others are errors, which have no upper end and are better when lower.
_LOWEST = {"wa": 0.0, "ua": 0.0, "ccc": -1.0, "pearson": -1.0}
Interval = tuple[float, float] | tuple[None, None]


def enough(tally: Tally) -> bool:
    return len(tally.subjects) >= FEWEST_SUBJECTS


def caveats(tally: Tally, group: str = "subject") -> list[str]:
    """Why an interval or a p is missing, or what it assumes."""
    if tally.subjects == [None]:
        return [
            "The subjects are unknown, so there is no interval and no p. Give them at ingest, or, if no "
            "person is in two sequences, use `compare --group-by sequence` on runs from `train`."
        ]
    notes = ["The sequences whose subject is unknown count as one subject."] if None in tally.subjects else []
    if enough(tally):
        return notes + [note for score in tally.scores if (note := tally.obstacle(score, group))]
    return [
        *notes,
        f"There is no interval and no p: too few {group}s were scored ({len(tally.subjects)}, and "
        f"{FEWEST_SUBJECTS} are needed). If the dataset has more, --cv scores them all.",
    ]


def interval(tally: Tally, score: str) -> Interval:
    """The 95% interval of a pooled score."""
    if not enough(tally) or tally.obstacle(score):
        return None, None
    estimate = tally.jackknife(score)
    if score not in _LOWEST:  # Wilson's interval below, in the limit where the upper end is far away.
        pull = _reach(estimate, 0, tally.cross_validated) ** 2 / (estimate.value or 1)
        centre, half = estimate.value + pull / 2, sqrt(pull * estimate.value + pull**2 / 4)
        return centre - half, centre + half
    lowest, width, count = _LOWEST[score], 1 - _LOWEST[score], len(tally.subjects)
    value = min(max((estimate.value - lowest) / width, 0), 1)
    reach = _reach(estimate, lowest + width / 2, tally.cross_validated) / width
    # A score near an end errs mostly to one side. Wilson's interval allows for that, given the number of
    # independent units that would have this error. The imagined subject keeps that number above 0.
    shrunk = (count * value + 0.5) / (count + 1)
    pull = reach**2 / (shrunk * (1 - shrunk))  # Wilson's z^2 / n
    centre, half = value + pull / 2, sqrt(pull * value * (1 - value) + pull**2 / 4)
    low, high = max((centre - half) / (1 + pull), 0.0), min((centre + half) / (1 + pull), 1.0)
    return lowest + width * low, lowest + width * high


def paired(run: Tally, other: Tally, score: str) -> Mapping[str, Any]:
    """Test `run` minus `other`, which were scored on the same units."""
    ours, theirs = run.jackknife(score), other.jackknife(score)
    gain, cross_validated = ours - theirs, run.cross_validated or other.cross_validated
    # An error is in the ratings' units, and what counts as a tie must not depend on those.
    unit = 1.0 if score in _LOWEST else -(max(ours.value, theirs.value) or 1.0)
    own = ((run.own(score) - other.own(score)) / unit).round(12)
    own = own[~np.isnan(own)]
    low = high = p = p_wilcoxon = None
    if enough(run) and not (run.obstacle(score) or other.obstacle(score)):
        reach, most = _reach(gain, 0, cross_validated), 1 - _LOWEST.get(score, -inf)
        low, high = max(gain.value - reach, -most), min(gain.value + reach, most)
    # These tests take the subjects as independent, so under cross-validation corrected t tests must agree
    # with them. Alone, a t test would make too much of a few subjects whose gains happen to be alike.
    if enough(run) and not isnan(gain.variance):
        p = _permutation_p(run.swapped(other, score, _signs(len(run.subjects))) / unit)
        p = max(p, _corrected_p(gain.value, gain.variance, gain.freedom) if cross_validated else 0)
    if len(own) >= FEWEST_SUBJECTS and can_rank(run, other):
        p_wilcoxon = max(wilcoxon_p(own), _corrected_rank_p(own) if cross_validated else 0)
    return {
        "difference": None if isnan(gain.value) else gain.value,
        "low": low,
        "high": high,
        "p": p,
        "p_wilcoxon": p_wilcoxon,
        "better": int((own > 0).sum()),
        "worse": int((own < 0).sum()),
    }


def can_rank(run: Tally, other: Tally) -> bool:
    """Whether the subjects' own scores bear a signed-rank test.

    The folds fit nearly the same model, and a lucky one follows every subject's ratings more closely. On
    values the test then finds up to a fifth of equal methods different, even with the correction.
    """
    return not (isinstance(run, ValueTally) and (run.cross_validated or other.cross_validated))


def wilcoxon_p(differences: np.ndarray, *, one_tailed: bool = False) -> float:
    """Wilcoxon's signed-rank test. Zeros are dropped."""
    rounded = differences.round(12)  # or rounding error would break ties
    kept = rounded[rounded != 0]
    if len(kept) <= _MOST_EXACT:  # exact even with ties, where SciPy's own enumeration is slow
        ranks = np.sign(kept) * stats.rankdata(np.abs(kept))
        return _permutation_p(_signs(len(ranks)) @ ranks, one_tailed=one_tailed)
    return float(stats.wilcoxon(kept, alternative="greater" if one_tailed else "two-sided").pvalue)


def holm(ps: Sequence[float | None]) -> list[float | None]:
    """Holm's correction of a family of p-values. A test that has none is not in the family."""
    order = sorted((p, place) for place, p in enumerate(ps) if p is not None)
    corrected: list[float | None] = [None] * len(ps)
    highest = 0.0
    for rank, (p, place) in enumerate(order):
        corrected[place] = highest = min(max(highest, float(p) * (len(order) - rank)), 1.0)
    return corrected


def _reach(estimate: Jackknife, imagined: float, cross_validated: bool) -> float:
    """Half the width of Student's 95% interval.

    A small sample often lacks the rare subject on whom a good run fails, and then looks too steady. So
    imagine one more subject, who scores in the middle of the range, has no error, or gains nothing.
    """
    variance = estimate.variance + ((estimate.value - imagined) / len(estimate.left_out)) ** 2
    return float(stats.t.ppf(0.975, estimate.freedom)) * sqrt(
        variance * (_INFLATION if cross_validated else 1)
    )


def _permutation_p(statistics: np.ndarray, *, one_tailed: bool = False) -> float:
    """The share that are as far from 0, or if `one_tailed` as high, as the first. Undefined ones count."""
    statistics = statistics if one_tailed else np.abs(statistics)
    return float(np.mean(~(statistics < statistics[0] - 1e-12)))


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
