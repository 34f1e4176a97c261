"""The first stage, which classifies each unit by itself.

An *output* is one classifier's answer for one dimension. From k-NN it is the neighbours' levels,
nearest first: (units, k) int8. From a learner it is (units, levels) decision values. A unit with no features
has a row of -1 or of NaN.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from affstore.models.learners import Learner
from affstore.models.neighbours import Pool
from affstore.models.projection import Projection
from affstore.models.readers import Batches, Reader, gathered
from affstore.workers import run_tasks

Outputs = dict[str, list[np.ndarray]]  # per dimension: k-NN's output if there is one, then each learner's
_QUERY_CELLS = 4_000_000
_CLUSTER_TASKS = 16


@dataclass(frozen=True)
class FirstStage:
    """The classifiers on one view, for dimensions that have the same labelled units and so share a search."""

    projection: Projection
    k: int  # 0 without k-NN
    vectors: np.ndarray  # k-NN's pool
    levels: dict[str, np.ndarray]  # of the pool
    learners: dict[str, list[Learner]]

    @cached_property
    def pool(self) -> Pool:
        return Pool(self.vectors, self.k)

    def only(self, dimension: str) -> "FirstStage":
        return replace(
            self, levels={dimension: self.levels[dimension]}, learners={dimension: self.learners[dimension]}
        )

    def classify(self, reader: Reader, wanted: np.ndarray, scheduler: str | None = None) -> Outputs:
        """The outputs of the wanted units."""
        if scheduler is None:
            outputs = self.blank(int(wanted.sum()))
            self.fill(outputs, np.cumsum(wanted) - 1, self.projection.batches(reader, wanted))
            return outputs
        shares = (np.cumsum(wanted) - 1) * _CLUSTER_TASKS // wanted.sum()
        tasks = ((replace(self), reader, wanted & (shares == share)) for share in np.unique(shares[wanted]))
        parts = list(run_tasks(_classify, tasks, scheduler=scheduler))
        return {
            name: [np.concatenate(one) for one in zip(*(part[name] for part in parts), strict=True)]
            for name in self.levels
        }

    def blank(self, count: int) -> Outputs:
        return {
            name: [np.full((count, self.k), -1, np.int8)] * bool(self.k)
            + [np.full((count, learner.n_levels), np.nan) for learner in learners]
            for name, learners in self.learners.items()
        }

    def fill(self, outputs: Outputs, places: np.ndarray, batches: Batches) -> None:
        """Classify batches of vectors. Unit `row` goes to row `places[row]` of the outputs."""
        for rows, vectors in gathered(batches, _QUERY_CELLS // self.projection.width):
            if self.k:
                self.fill_votes(outputs, places[rows], self.pool.search(vectors))
            for name, learners in self.learners.items():
                for place, learner in enumerate(learners, start=-len(learners)):
                    outputs[name][place][places[rows]] = learner.decide(vectors)

    def fill_votes(self, outputs: Outputs, places: np.ndarray, neighbours: np.ndarray) -> None:
        for name, levels in self.levels.items():
            outputs[name][0][places] = levels[neighbours]


def _classify(task: tuple[FirstStage, Reader, np.ndarray]) -> Outputs:
    stage, reader, wanted = task
    return stage.classify(reader, wanted)
