"""Scores of levels. `confusion[..., i, j]` counts true level i predicted as j.

The leading axes are scored one by one.
"""

from typing import Any

import numpy as np

from affstore.models.hmm import count_table


def confusions(truth: np.ndarray, predicted: np.ndarray, groups: np.ndarray, n_levels: int) -> np.ndarray:
    """A confusion matrix for each group of units, numbered from 0. Unlabelled units do not count."""
    rows = np.where(truth < 0, -1, groups * n_levels + truth)
    counts = count_table(rows, predicted, (groups.max() + 1) * n_levels, n_levels)
    return counts.reshape(-1, n_levels, n_levels)


def weighted_accuracy(confusion: np.ndarray) -> np.ndarray:
    """WA: the share of units that are right."""
    return np.trace(confusion, axis1=-2, axis2=-1) / confusion.sum(axis=(-2, -1))


def unweighted_accuracy(confusion: np.ndarray) -> np.ndarray:
    """UA: the mean of the recalls of the levels present."""
    units = confusion.sum(axis=-1)
    recalls = np.diagonal(confusion, axis1=-2, axis2=-1) / np.maximum(units, 1)
    return recalls.sum(axis=-1) / (units > 0).sum(axis=-1)


def macro_f1(confusion: np.ndarray) -> np.ndarray:
    """The mean F1 of the levels that are present or predicted."""
    units = confusion.sum(axis=-1) + confusion.sum(axis=-2)
    scores = 2 * np.diagonal(confusion, axis1=-2, axis2=-1) / np.maximum(units, 1)
    return scores.sum(axis=-1) / (units > 0).sum(axis=-1)


def majority_accuracy(confusion: np.ndarray) -> np.ndarray:
    """The WA of always answering the commonest true level."""
    return confusion.sum(axis=-1).max(axis=-1) / confusion.sum(axis=(-2, -1))


def sequence_summary(confusion: np.ndarray) -> dict[str, float]:
    """The scores of a confusion matrix that counts sequences."""
    return {
        "sequence_wa": float(weighted_accuracy(confusion)),
        "sequence_ua": float(unweighted_accuracy(confusion)),
    }


def summary(confusion: np.ndarray) -> dict[str, Any]:
    """One confusion matrix's scores, as the results name them."""
    return {
        "wa": float(weighted_accuracy(confusion)),
        "ua": float(unweighted_accuracy(confusion)),
        "macro_f1": float(macro_f1(confusion)),
        "majority_wa": float(majority_accuracy(confusion)),
        "units": int(confusion.sum()),
        "confusion": confusion.tolist(),
    }
