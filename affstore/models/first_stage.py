"""The first stage, which classifies each unit by itself.

A classifier's *answers* have a row for each unit: its neighbours' levels, or a learner's decision values.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from affstore.errors import InputError
from affstore.models.config import ModelConfig
from affstore.models.data import Labels, Sequences
from affstore.models.knn import KNN, Pool
from affstore.models.learners import Learner, fit_learner, most_units
from affstore.models.neighbours import Index, NeighbourGraph
from affstore.models.projection import Projection
from affstore.models.readers import Batches, Reader, collect, gathered, only
from affstore.workers import run_tasks

Classifier = KNN | Learner
_QUERY_CELLS = 4_000_000
_CLUSTER_TASKS = 16


@dataclass(frozen=True, eq=False)
class FirstStage:
    """One dimension's classifiers on one view."""

    projection: Projection
    classifiers: list[Classifier]


@dataclass(frozen=True)
class Speedups:
    """Ways to get the same answers sooner, which an evaluation may offer."""

    graphs: Mapping[int, NeighbourGraph] = field(default_factory=dict)  # by view
    scheduler: str | None = None  # a Dask cluster that can open the readers


class Classifiers:
    """Classifiers that are ready to answer. k-NNs with the same pool share one search."""

    def __init__(self, classifiers: Sequence[Classifier]) -> None:
        self._classifiers = classifiers
        pools = {classifier.pool for classifier in classifiers if isinstance(classifier, KNN)}
        self._indexes = {pool: Index(pool.vectors, pool.k) for pool in pools}

    def answer(self, batches: Batches, wanted: np.ndarray) -> list[np.ndarray]:
        """Each classifier's answers for the units in the mask `wanted`, from batches of their vectors."""
        answers = [classifier.blank(int(wanted.sum())) for classifier in self._classifiers]
        places = np.cumsum(wanted) - 1
        for rows, vectors in batches:
            neighbours = {pool: index.search(vectors) for pool, index in self._indexes.items()}
            for classifier, found in zip(self._classifiers, answers, strict=True):
                if isinstance(classifier, KNN):
                    found[places[rows]] = classifier.levels[neighbours[classifier.pool]]
                else:
                    found[places[rows]] = classifier.decide(vectors)
        return answers


def classify(
    stage: FirstStage, reader: Reader, wanted: np.ndarray, scheduler: str | None = None
) -> list[np.ndarray]:
    """Each classifier's answers for the units in the mask `wanted`."""
    if scheduler is None:
        batches = gathered(stage.projection.batches(reader, wanted), _QUERY_CELLS // stage.projection.width)
        return Classifiers(stage.classifiers).answer(batches, wanted)
    shares = (np.cumsum(wanted) - 1) * _CLUSTER_TASKS // wanted.sum()
    tasks = ((stage, reader, wanted & (shares == share)) for share in np.unique(shares[wanted]))
    parts = run_tasks(_classify_share, tasks, scheduler=scheduler)
    return [np.concatenate(answers) for answers in zip(*parts, strict=True)]


def _classify_share(task: tuple[FirstStage, Reader, np.ndarray]) -> list[np.ndarray]:
    return classify(*task)


class TrainingSet:
    """One view's labelled training units, projected. Dimensions with the same labelled units share one."""

    def __init__(
        self,
        reader: Reader,
        projection: Projection,
        labelled: np.ndarray,
        labels: Mapping[str, Labels],
        config: ModelConfig,
        k: int,
    ) -> None:
        if "knn" not in config.classifier:
            labelled = sample_units(labelled, max(map(most_units, config.classifier)), config.seed)
        self.reader, self.projection, self.labels, self.config, self.k = reader, projection, labels, config, k
        self.rows, self.vectors = collect(projection.batches(reader, labelled), labelled, projection.width)
        if not len(self.rows):
            raise InputError(f"No training unit has both features and a label for {next(iter(labels))!r}.")
        self.members = np.zeros_like(labelled)
        self.members[self.rows] = True

    def fit(
        self, kinds: Sequence[object], keep: np.ndarray | slice = slice(None)
    ) -> dict[str, list[Classifier]]:
        """Fit each dimension's classifiers of these kinds, on the part `keep` of the set."""
        vectors, config = self.vectors[keep], self.config
        pool = Pool(vectors, self.k) if "knn" in kinds else None
        fitted: dict[str, list[Classifier]] = {}
        for name, labels in self.labels.items():
            levels = labels.levels[self.rows[keep]]
            fitted[name] = [
                KNN(pool, levels)
                if pool and kind == "knn"
                else fit_learner(
                    kind, vectors, levels, labels.n_levels, balance=config.balance, seed=config.seed
                )
                for kind in kinds
            ]
        return fitted

    def training_answers(
        self,
        fitted: Mapping[str, list[Classifier]],
        data: Sequences,
        train: np.ndarray,
        graph: NeighbourGraph | None,
        scheduler: str | None,
    ) -> dict[str, list[np.ndarray]]:
        """The classifiers' answers for the units in the mask `train`, which the emissions are fitted to.

        By default a unit is among its own neighbours, as the paper's Fig. 9(c) implies. Every other answer
        comes from a classifier that was fitted without the unit's subject.
        """
        kinds = self.config.classifier
        in_pool = "knn" in kinds and self.config.emissions == "training"
        answers = self._held_out_answers(
            [kind for kind in kinds if not (in_pool and kind == "knn")], data, train
        )
        if in_pool:
            place = kinds.index("knn")
            knns = [one for own in fitted.values() for one in own if isinstance(one, KNN)]
            for name, found in zip(fitted, self._in_pool_answers(knns, train, graph, scheduler), strict=True):
                answers[name].insert(place, found)
        return answers

    def _in_pool_answers(
        self, knns: list[KNN], train: np.ndarray, graph: NeighbourGraph | None, scheduler: str | None
    ) -> list[np.ndarray]:
        stage = FirstStage(self.projection, list(knns))
        if scheduler:
            return classify(stage, self.reader, train, scheduler)
        if graph:
            neighbours = graph.search_within(self.rows, self.vectors, self.k)
        else:
            neighbours = Index(self.vectors, self.k).search_itself()
        answers, is_member = [knn.blank(int(train.sum())) for knn in knns], self.members[train]
        for knn, found in zip(knns, answers, strict=True):
            found[is_member] = knn.levels[neighbours]
        if not is_member.all():
            for found, rest in zip(answers, classify(stage, self.reader, train & ~self.members), strict=True):
                found[~is_member] = rest
        return answers

    def _held_out_answers(
        self, kinds: Sequence[object], data: Sequences, train: np.ndarray
    ) -> dict[str, list[np.ndarray]]:
        if not kinds:
            return {name: [] for name in self.labels}
        folds = data.inner_folds(self.members)
        parts = []
        for fold in np.unique(folds[train]):
            wanted, fitted = train & (folds == fold), self.fit(kinds, folds[self.rows] != fold)
            classifiers = Classifiers([one for own in fitted.values() for one in own])
            parts.append(classifiers.answer(self._vectors_of(wanted), wanted))
        # The parts are in the order of the folds, and go back into that of the units.
        order = np.argsort(np.argsort(folds[train], kind="stable"))
        answers = (np.concatenate(own)[order] for own in zip(*parts, strict=True))
        return {name: [next(answers) for _ in kinds] for name in self.labels}

    def _vectors_of(self, wanted: np.ndarray) -> Batches:
        yield from only(wanted, iter([(self.rows, self.vectors)]))
        yield from self.projection.batches(self.reader, wanted & ~self.members)


def sample_units(mask: np.ndarray, size: int, seed: int) -> np.ndarray:
    """A seeded sample of at most `size` of the masked units, as a mask."""
    rows = np.flatnonzero(mask)
    if size >= len(rows):
        return mask
    sample = np.zeros_like(mask)
    sample[np.random.default_rng(seed).choice(rows, size, replace=False)] = True
    return sample
