"""Boosted trees as plain arrays, which outlive any scikit-learn release and answer one unit quickly."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from affstore.compiled import compiled


@dataclass(frozen=True)
class Trees:
    baseline: np.ndarray  # per output
    roots: np.ndarray  # (rounds, outputs)
    # (nodes, 3): the feature, or -1 at a leaf, and the left and right child within the tree.
    nodes: np.ndarray
    node_values: np.ndarray  # a node's threshold, or at a leaf its value

    @classmethod
    def of(cls, boosting: Any) -> "Trees":
        """From a fitted HistGradientBoostingClassifier, whose trees are private to scikit-learn."""
        trees = [tree.nodes for trees in boosting._predictors for tree in trees]
        nodes, starts = np.concatenate(trees), np.cumsum([0, *map(len, trees[:-1])])
        leaf = nodes["is_leaf"].astype(bool)
        features = np.where(leaf, -1, nodes["feature_idx"])
        return cls(
            boosting._baseline_prediction.ravel(),
            starts.reshape(len(boosting._predictors), -1),
            np.column_stack([features, nodes["left"], nodes["right"]]).astype(int),
            np.where(leaf, nodes["value"], nodes["num_threshold"]),
        )

    def decision_function(self, vectors: np.ndarray) -> np.ndarray:
        vectors = np.ascontiguousarray(vectors)
        return self.baseline + _sum_leaves(vectors, self.roots, self.nodes, self.node_values)


@compiled()
def _sum_leaves(vectors: np.ndarray, roots: np.ndarray, nodes: np.ndarray, values: np.ndarray) -> np.ndarray:
    totals = np.zeros((len(vectors), roots.shape[1]))
    for unit in range(len(vectors)):
        for (_, output), root in np.ndenumerate(roots):
            node = root
            while nodes[node, 0] >= 0:
                node = root + nodes[node, 1 if vectors[unit, nodes[node, 0]] <= values[node] else 2]
            totals[unit, output] += values[node]
    return totals
