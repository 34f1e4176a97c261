"""Boosted trees as plain arrays, which outlive any scikit-learn release and answer one unit quickly."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numba import njit


@dataclass(frozen=True)
class Trees:
    baseline: np.ndarray  # per output
    roots: np.ndarray  # (rounds, outputs)
    links: (
        np.ndarray
    )  # (nodes, 3): the feature, or -1 at a leaf, and the left and right child within the tree
    numbers: np.ndarray  # per node: its threshold, or at a leaf its value

    @classmethod
    def of(cls, boosting: Any) -> "Trees":
        """From a fitted HistGradientBoostingClassifier. Its trees are private, so a test compares the two."""
        trees = [tree.nodes for trees in boosting._predictors for tree in trees]
        nodes, starts = np.concatenate(trees), np.cumsum([0, *map(len, trees[:-1])])
        leaf = nodes["is_leaf"].astype(bool)
        return cls(
            boosting._baseline_prediction.ravel(),
            starts.reshape(len(boosting._predictors), -1),
            np.column_stack([np.where(leaf, -1, nodes["feature_idx"]), nodes["left"], nodes["right"]]).astype(
                int
            ),
            np.where(leaf, nodes["value"], nodes["num_threshold"]),
        )

    def decision_function(self, vectors: np.ndarray) -> np.ndarray:
        return self.baseline + _sum_leaves(
            np.ascontiguousarray(vectors), self.roots, self.links, self.numbers
        )


@njit(cache=True, nogil=True)
def _sum_leaves(vectors: np.ndarray, roots: np.ndarray, links: np.ndarray, numbers: np.ndarray) -> np.ndarray:
    totals = np.zeros((len(vectors), roots.shape[1]))
    for unit in range(len(vectors)):
        for (_, output), root in np.ndenumerate(roots):
            node = root
            while links[node, 0] >= 0:
                node = root + links[node, 1 if vectors[unit, links[node, 0]] <= numbers[node] else 2]
            totals[unit, output] += numbers[node]
    return totals
