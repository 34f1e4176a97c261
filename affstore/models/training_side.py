"""Fitting first stages, and classifying the training units themselves for the emissions."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from affstore.errors import InputError
from affstore.models.first_stage import FirstStage, Outputs
from affstore.models.learners import fit_learner, most_units
from affstore.models.neighbours import Pool, Shortlists
from affstore.models.projection import Projection, fit_projection, reduces
from affstore.models.readers import Batches, Reader, only, with_features
from affstore.models.recipe import Recipe
from affstore.models.units import Target, Units


@dataclass
class TrainingSide:
    """One view's training units, projected, for dimensions that have the same labelled units."""

    units: Units
    view: int
    recipe: Recipe
    projection: Projection
    train: np.ndarray  # per unit
    targets: dict[str, Target]
    rows: np.ndarray  # the labelled units of the sample that have features
    vectors: np.ndarray

    def fit(self, k: int, keep: np.ndarray | slice = slice(None)) -> FirstStage:
        """Fit the classifiers, on the part `keep` of the pool."""
        recipe, vectors = self.recipe, self.vectors[keep]
        levels = {name: target.levels[self.rows[keep]] for name, target in self.targets.items()}
        fitted = {
            name: [
                fit_learner(
                    classifier,
                    vectors,
                    levels[name],
                    target.n_levels,
                    balance=recipe.balance,
                    seed=recipe.seed,
                )
                for classifier in recipe.classifier
                if classifier != "knn"
            ]
            for name, target in self.targets.items()
        }
        size = len(vectors) if k else 0
        return FirstStage(
            self.projection, k, vectors[:size], {name: own[:size] for name, own in levels.items()}, fitted
        )

    def outputs(self, stage: FirstStage) -> Outputs:
        """The training units' own outputs, which the emissions are estimated from."""
        outputs, places = stage.blank(int(self.train.sum())), np.cumsum(self.train) - 1
        held_out_k = stage.k if self.recipe.emissions == "held-out" else 0
        if stage.k and not held_out_k:
            self._vote_in_pool(
                replace(stage, learners={name: [] for name in stage.learners}), outputs, places
            )
        if held_out_k or any(stage.learners.values()):
            folds = self.units.inner_folds(self._mask(self.rows))
            for fold in np.unique(folds[self.train]):
                inner = self.fit(held_out_k, folds[self.rows] != fold)
                inner.fill(outputs, places, self._vectors(self.train & (folds == fold)))
        return outputs

    def _vote_in_pool(self, stage: FirstStage, outputs: Outputs, places: np.ndarray) -> None:
        """Each unit of the pool is among its own neighbours, as the paper's Fig. 9(c) implies."""
        rest = self.train
        if self.units.scheduler is None:
            rest = rest & ~self._mask(self.rows)
            shortlists = self.units.shortlists.get((self.recipe.own_scale, self.view))
            pool = Pool(stage.vectors, stage.k)
            found = (
                shortlists.search_within(self.rows, stage.vectors, pool)
                if shortlists
                else pool.search_itself()
            )
            stage.fill_votes(outputs, places[self.rows], found)
        if rest.any():
            for name, (votes,) in stage.classify(self._reader, rest, self.units.scheduler).items():
                outputs[name][0][places[rest]] = votes

    def _vectors(self, wanted: np.ndarray) -> Batches:
        yield from only(wanted, iter([(self.rows, self.vectors)]))
        yield from self.projection.batches(self._reader, wanted & ~self._mask(self.rows))

    @property
    def _reader(self) -> Reader:
        return self.units.readers(self.recipe.own_scale)[self.view]

    def _mask(self, rows: np.ndarray) -> np.ndarray:
        mask = np.zeros_like(self.train)
        mask[rows] = True
        return mask


def training_sides(
    units: Units, train: np.ndarray, targets: Mapping[str, Target], recipe: Recipe
) -> Iterator[TrainingSide]:
    """Project the units in the mask `train`, view by view."""
    sample = _sample(train, max(1, round(recipe.sample * train.sum())), recipe.seed)
    groups: dict[bytes, dict[str, Target]] = {}
    for name, target in targets.items():
        groups.setdefault((sample & (target.levels >= 0)).tobytes(), {})[name] = target
    for view, reader in enumerate(units.readers(recipe.own_scale)):
        projection = fit_projection(
            reader, sample, standard=recipe.scale == "standard", components=recipe.components
        )
        for mask, group in groups.items():
            labelled = np.frombuffer(mask, bool)
            if "knn" not in recipe.classifier:
                labelled = _sample(labelled, max(map(most_units, recipe.classifier)), recipe.seed)
            rows, vectors = _collect(
                projection.batches(reader, labelled), int(labelled.sum()), projection.width
            )
            if not len(rows):
                raise InputError(f"No training unit has both features and a label for {next(iter(group))!r}.")
            yield TrainingSide(units, view, recipe, projection, train, group, rows, vectors)


def share_searches(units: Units, recipe: Recipe) -> None:
    """Search once ahead of many folds, if no fold would change any vector."""
    if recipe.scale == "standard" or recipe.sample < 1 or recipe.emissions != "training":
        return
    everything = np.ones(units.lengths.sum(), bool)
    for view, reader in enumerate(units.readers(recipe.own_scale)):
        if "knn" in recipe.classifier and not reduces(recipe.components, reader.width):
            rows, vectors = _collect(with_features(reader.batches(everything)), len(everything), reader.width)
            if len(rows) and not np.isnan(vectors).any():  # a missing cell takes each fold's own mean
                units.shortlists[recipe.own_scale, view] = Shortlists.of(rows, vectors, recipe.k_max)


def _sample(mask: np.ndarray, size: int, seed: int) -> np.ndarray:
    rows = np.flatnonzero(mask)
    if size >= len(rows):
        return mask
    sample = np.zeros_like(mask)
    sample[np.random.default_rng(seed).choice(rows, size, replace=False)] = True
    return sample


def _collect(batches: Batches, most: int, width: int) -> tuple[np.ndarray, np.ndarray]:
    rows, vectors, count = np.empty(most, np.int64), np.empty((most, width), np.float32), 0
    for batch_rows, batch in batches:
        part = slice(count, count := count + len(batch))
        rows[part], vectors[part] = batch_rows, batch
    return rows[:count], vectors[:count]
