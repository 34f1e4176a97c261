"""Meng and Bianchi-Berthouze's own tests (2011, and 2014, VI), which take each value of k as a sample."""

from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import Any

import numpy as np
from scipy import stats

from affstore.experiments.significance import wilcoxon_p

ALPHA = 0.05
FEWEST_TRIALS = 3
FEWEST_LABEL_RUNS = 10  # Lengths tie, so p is a normal approximation, which fewer would not bear.
_NOISE = 1e-20  # a sum of squared scores below this is rounding error


def anova(scores: np.ndarray) -> list[dict[str, Any]]:
    """Repeated-measures ANOVA with the Greenhouse-Geisser correction, for shape (dimensions, ks, systems).

    System varies within a trial and dimension between trials. The paper does not say so, but only this
    design gives its partial eta squared from its F.
    """
    dimensions, trials, systems = scores.shape
    within = scores - scores.mean(axis=2, keepdims=True)
    cells = within.mean(axis=1)
    residuals = (within - cells[:, None]).reshape(-1, systems)
    spread = residuals.T @ residuals
    error, error_df = np.trace(spread), dimensions * (trials - 1) * (systems - 1)
    if error < _NOISE:
        return []
    epsilon = error**2 / ((systems - 1) * np.sum(spread**2))
    effects = {"system": (dimensions * trials * np.sum(cells.mean(axis=0) ** 2), systems - 1)}
    if dimensions > 1:
        squares = trials * np.sum((cells - cells.mean(axis=0)) ** 2)
        effects["system by dimension"] = (squares, (dimensions - 1) * (systems - 1))
    return [
        {
            "effect": effect,
            "F": (f := (squares / df) / (error / error_df)),
            "df": df * epsilon,
            "error df": error_df * epsilon,
            "epsilon": epsilon,
            "p": stats.f.sf(f, df * epsilon, error_df * epsilon),
            "partial eta squared": squares / (squares + error),
        }
        for effect, (squares, df) in effects.items()
    ]


def post_hoc(scores: Mapping[str, np.ndarray]) -> list[dict[str, Any]]:
    """Test each pair of systems, the higher mean first. `p` is the more conservative of the two tests."""
    pairs, rows = list(combinations(_best_first(scores), 2)), []
    for system, other in pairs:
        gains = scores[system] - scores[other]
        t, wilcoxon = (min(1.0, p * len(pairs)) for p in _paired(gains, one_tailed=False)[1:])
        row = {"system": system, "other": other, "difference": gains.mean()}
        rows.append(row | {"p (t)": t, "p (Wilcoxon)": wilcoxon, "p": max(t, wilcoxon)})
    return rows


def ranking(scores: Mapping[str, np.ndarray]) -> dict[str, Any]:
    """A cell of Table VI, such as `b > c = a > one-stage`, and the largest p that it rests on.

    `>` holds between everything on its left and everything on its right. Significant differences that such a
    chain cannot show follow in brackets.
    """
    order = _best_first(scores)
    found = {(row["system"], row["other"]): row["p"] for row in post_hoc(scores) if row["p"] < ALPHA}
    text, unsaid = order[0], dict(found)
    for cut in range(1, len(order)):
        across = {(above, below) for above in order[:cut] for below in order[cut:]}
        if clear := across <= found.keys():
            unsaid = {pair: p for pair, p in unsaid.items() if pair not in across}
        text += f" {'>' if clear else '='} {order[cut]}"
    if unsaid:
        text += f" (but {', '.join(map(' > '.join, unsaid))})"
    return {"ranking": text, "p (largest)": max(found.values(), default=None)}


def one_tailed(system: np.ndarray, other: np.ndarray) -> dict[str, Any]:
    """The 2011 paper's paired tests that `system` scores higher."""
    gains = system - other
    t, p, wilcoxon = _paired(gains, one_tailed=True)
    return {"difference": gains.mean(), "t": t, "p (t)": p, "p (Wilcoxon)": wilcoxon}


def mann_whitney(lengths: Sequence[int] | np.ndarray, others: Sequence[int] | np.ndarray) -> dict[str, Any]:
    """Table VII's two-sided test of two dimensions' label-run lengths."""
    u, p = stats.mannwhitneyu(lengths, others)
    return {
        "median": np.median(lengths),
        "other median": np.median(others),
        "U": u,
        "p": np.nan_to_num(p, nan=1) if min(len(lengths), len(others)) >= FEWEST_LABEL_RUNS else None,
    }


def _best_first(scores: Mapping[str, np.ndarray]) -> list[str]:
    return sorted(scores, key=lambda system: -scores[system].mean())


def _paired(gains: np.ndarray, *, one_tailed: bool) -> tuple[float | None, float, float]:
    """Student's t, its p, and Wilcoxon's p."""
    if gains.var() < _NOISE:  # The same gain at every k is one observation, not many.
        return None, 1.0, 1.0
    t, p = stats.ttest_1samp(gains, 0, alternative="greater" if one_tailed else "two-sided")
    return float(t), float(p), wilcoxon_p(gains, one_tailed=one_tailed)
