"""The first stage, which classifies each unit by itself.

A classifier's *answers* have a row for each unit: its neighbours' labels, or a learner's decision values.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from affstore.errors import InputError
from affstore.models.config import ModelConfig
from affstore.models.context import Context
from affstore.models.data import Labels, Sequences
from affstore.models.knn import KNN, KNNRegressor, Pool
from affstore.models.learners import Learner, fit_learner, most_units
from affstore.models.neighbours import Index, NeighbourGraph
from affstore.models.projection import Projection
from affstore.models.readers import Batches, collect, gathered, only
from affstore.models.regressors import Regressor, fit_regressor
from affstore.models.vectors import Vectors
from affstore.workers import run_tasks

Classifier = KNN | Learner | Regressor
_QUERY_CELLS = 4_000_000
_CLUSTER_TASKS = 16


@dataclass(frozen=True, eq=False)
class FirstStage:
    """One dimension's classifiers on one view."""

    projection: Projection
    context: Context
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
                    found[places[rows]] = classifier.labels[neighbours[classifier.pool]]
                else:
                    found[places[rows]] = classifier.decide(vectors)
        return answers


def classify(
    classifiers: Sequence[Classifier], vectors: Vectors, wanted: np.ndarray, scheduler: str | None = None
) -> list[np.ndarray]:
    """Each classifier's answers for the units in the mask `wanted`."""
    if scheduler is None:
        batches = gathered(vectors.batches(wanted), _QUERY_CELLS // vectors.width)
        return Classifiers(classifiers).answer(batches, wanted)
    shares = (np.cumsum(wanted) - 1) * _CLUSTER_TASKS // wanted.sum()
    tasks = ((classifiers, vectors, wanted & (shares == share)) for share in np.unique(shares[wanted]))
    parts = run_tasks(_classify_share, tasks, scheduler=scheduler)
    return [np.concatenate(answers) for answers in zip(*parts, strict=True)]


def _classify_share(task: tuple[Sequence[Classifier], Vectors, np.ndarray]) -> list[np.ndarray]:
    return classify(*task)


def fit_classifiers(
    kinds: Sequence[object],
    vectors: np.ndarray,
    rows: np.ndarray,
    labels: Mapping[str, Labels],
    config: ModelConfig,
    *,
    own_width: int,
    k: int,
) -> dict[str, list[Classifier]]:
    """Fit each dimension's classifiers of these kinds, on the vectors of the units in `rows`."""
    pool = Pool(vectors, k) if "knn" in kinds else None

    def fit(kind: object, own: Labels) -> Classifier:
        if config.regresses:
            assert own.values is not None
            if pool and kind == "knn":
                return KNNRegressor(pool, own.values[rows])
            return fit_regressor(kind, vectors, own.values[rows], config, own_width)
        if pool and kind == "knn":
            return KNN(pool, own.levels[rows])
        return fit_learner(kind, vectors, own.levels[rows], own.n_levels, config, own_width)

    return {name: [fit(kind, own) for kind in kinds] for name, own in labels.items()}


class TrainingSet:
    """One view's labelled training units, as vectors. Dimensions with the same labelled units share one."""

    def __init__(
        self, reader: Vectors, labelled: np.ndarray, labels: Mapping[str, Labels], config: ModelConfig, k: int
    ) -> None:
        if "knn" not in config.classifier:
            labelled = sample_units(labelled, max(map(most_units, config.classifier)), config.seed)
        self.reader, self.labels, self.config, self.k = reader, labels, config, k
        self.rows, self.vectors = collect(reader.batches(labelled), labelled, reader.width)
        if not len(self.rows):
            raise InputError(f"No training unit has both features and a label for {next(iter(labels))!r}.")
        self.members = np.zeros_like(labelled)
        self.members[self.rows] = True

    def fit(
        self, kinds: Sequence[object], keep: np.ndarray | slice = slice(None)
    ) -> dict[str, list[Classifier]]:
        """Fit each dimension's classifiers of these kinds, on the part `keep` of the set."""
        vectors, rows, own_width = self.vectors[keep], self.rows[keep], self.reader.projection.width
        return fit_classifiers(kinds, vectors, rows, self.labels, self.config, own_width=own_width, k=self.k)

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
        if scheduler:
            return classify(knns, self.reader, train, scheduler)
        if graph:
            neighbours = graph.search_within(self.rows, self.vectors, self.k)
        else:
            neighbours = Index(self.vectors, self.k).search_itself()
        answers, is_member = [knn.blank(int(train.sum())) for knn in knns], self.members[train]
        for knn, found in zip(knns, answers, strict=True):
            found[is_member] = knn.labels[neighbours]
        if not is_member.all():
            for found, rest in zip(answers, classify(knns, self.reader, train & ~self.members), strict=True):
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
        yield from self.reader.batches(wanted & ~self.members)


def sample_units(mask: np.ndarray, size: int, seed: int) -> np.ndarray:
    """A seeded sample of at most `size` of the masked units, as a mask."""
    rows = np.flatnonzero(mask)
    if size >= len(rows):
        return mask
    sample = np.zeros_like(mask)
    sample[np.random.default_rng(seed).choice(rows, size, replace=False)] = True
    return sample
