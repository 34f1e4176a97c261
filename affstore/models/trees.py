"""Boosted trees. LightGBM grows them, and they are kept as plain arrays, which need no library to answer."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from affstore.compiled import compiled
from affstore.errors import OptionError


@dataclass(frozen=True)
class Trees:
    baseline: np.ndarray  # per output
    roots: np.ndarray  # (rounds, outputs)
    # (nodes, 3): the feature, or -1 at a leaf, and the left and right child within the tree.
    nodes: np.ndarray
    node_values: np.ndarray  # a node's threshold, or at a leaf its value

    @classmethod
    def of(cls, booster: Any) -> "Trees":
        """From a LightGBM booster, whose first trees hold the baseline."""
        dump = booster.dump_model()
        trees = [_flattened(tree["tree_structure"]) for tree in dump["tree_info"]]
        table, outputs = np.concatenate(trees), dump["num_tree_per_iteration"]
        roots = np.cumsum([0, *map(len, trees[:-1])]).reshape(-1, outputs)
        return cls(np.zeros(outputs), roots, table[:, :3].astype(int), table[:, 3].copy())

    def decision_function(self, vectors: np.ndarray) -> np.ndarray:
        vectors = np.ascontiguousarray(vectors)
        return self.baseline + _sum_leaves(vectors, self.roots, self.nodes, self.node_values)


def fit_trees(
    vectors: np.ndarray,
    targets: np.ndarray,
    weights: np.ndarray | None,
    *,
    classes: int | None,
    seed: int,
) -> Trees:
    """`targets` are classes from 0, or values if `classes` is None."""
    try:
        import lightgbm
    except OSError as error:
        raise OptionError(
            f"Boosting needs the OpenMP library, which LightGBM could not load ({error}). Install it, as "
            "with `brew install libomp` or `apt install libgomp1`, or choose another --classifier."
        ) from None
    settings = {
        "objective": {None: "regression", 2: "binary"}.get(classes, "multiclass"),
        "num_class": classes if classes and classes > 2 else 1,
        "learning_rate": 0.2,
        "lambda_l2": 1,
        # Small, varied trees carry over to new people best. Large ones learn who each training subject is.
        "num_leaves": 4,
        "feature_fraction": min(1, max(0.2, 8 / vectors.shape[1])),
        "max_bin": 31,
        "bin_construct_sample_cnt": 2000,
        "seed": seed % 2**31,
        # One thread gives the same trees on any machine, and more mostly wait on samples this small.
        "num_threads": 1,
        "force_col_wise": True,
        "verbosity": -1,
    }
    if classes is None:  # a value says more than a class does, so it can bear finer trees
        settings |= {"num_leaves": 16, "learning_rate": 0.1, "min_data_in_leaf": max(20, len(targets) // 60)}
    data = lightgbm.Dataset(vectors, targets, weight=weights, params=settings)
    # No early stopping, which would validate on units next in time to those it was fitted on.
    return Trees.of(lightgbm.train(settings, data, 80, keep_training_booster=True))


def _flattened(root: dict[str, Any]) -> np.ndarray:
    """A tree's nodes, breadth first, as rows of feature, left, right and value."""
    nodes, rows = [root], []
    for node in nodes:
        if "leaf_value" in node:
            rows.append((-1, 0, 0, node["leaf_value"]))
        else:
            rows.append((node["split_feature"], len(nodes), len(nodes) + 1, node["threshold"]))
            nodes += [node["left_child"], node["right_child"]]
    return np.array(rows, float)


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
