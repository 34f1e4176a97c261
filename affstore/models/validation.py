"""Validation inside the training side: what a config scores on groups that its classifiers did not see.

Candidates share all that they can. Scaling and PCA use no labels, so all the inner folds share one of each,
and a classifier is fitted once for each scaling and context, whichever ensembles it joins.
"""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import replace

import numpy as np

from affstore.errors import InputError
from affstore.models import agreement, metrics
from affstore.models.channels import ChannelDecoder, Output, Training
from affstore.models.config import ModelConfig
from affstore.models.context import Context
from affstore.models.data import Labels, Sequences
from affstore.models.first_stage import Classifier, Classifiers, fit_classifiers, sample_units
from affstore.models.hmm import HMM
from affstore.models.postprocessing import Postprocessing
from affstore.models.projection import fit_projection
from affstore.models.readers import Reader, collect
from affstore.models.scaling import GroupScaling
from affstore.models.systems import Prediction, system_class
from affstore.models.vectors import Vectors, context_after

INNER_FOLDS = 3
_FITTED_UNITS = 6000  # for each inner fold; units close in time add little to one another
_SCORED_UNITS, _BLOCK = 50_000, 500  # a larger training side is sampled, in blocks of consecutive units


class Validation:
    def __init__(self, data: Sequences, train: np.ndarray, labels: Labels, seed: int) -> None:
        """Only the sequences in the mask `train` are read."""
        self._data, self._train, self._labels = data, train, labels
        labelled = data.per_unit(train) & (labels.levels >= 0)
        self.units = _sample_blocks(data.per_unit(data.with_any(labelled)), seed)
        # These describe the units in that mask.
        self.groups = data.inner_groups(labelled & self.units)[self.units]
        self.folds = self.groups % INNER_FOLDS
        follows = (data.contiguous & np.roll(self.units, 1))[self.units]
        follows[1:] &= self.groups[1:] == self.groups[:-1]
        self.offsets = np.append(np.flatnonzero(~follows), len(follows))
        own = data.per_unit(train)
        self._hmm = HMM.count(labels.levels[own], data.contiguous[own], labels.n_levels, run_lengths=True)
        self._projected: dict[str, list[Vectors]] = {}
        self._outputs: dict[tuple[str, tuple[int, ...], str], list[Output]] = {}
        self._last: tuple[Hashable, list[tuple[np.ndarray, np.ndarray]]] = None, []

    def tallies(self, config: ModelConfig) -> np.ndarray:
        """Each group's confusion matrix or, for values, its moments."""
        hmm = replace(
            self._hmm,
            prior=replace(self._hmm.prior, balance=config.balance),
            decoder=config.decoder,
            lag=Context(config.context, lag=config.look_ahead).lag_left,
            smoothing=config.smoothing,
            phases=self._hmm.phases if config.run_lengths else None,
        )
        outputs = [output for kind in config.classifier for output in self._held_out(kind, config, hmm)]
        levels = self._labels.levels[self.units]
        system = system_class(config).fit(config, Training(hmm, [], levels, self.offsets, config.seed))
        found = system.predict(outputs, ChannelDecoder(hmm, self.offsets), probabilities=False)
        if isinstance(found, Prediction):
            return metrics.confusions(levels, found.levels, self.groups, hmm.n_levels)
        assert self._labels.values is not None
        values, raw = self._labels.values[self.units], found.expected_value
        finish = Postprocessing.fit(raw, values, self.offsets, np.empty(0), config.decoder == "online")
        return agreement.moments(values, finish(raw, self.offsets), self.groups)

    def vectors(self, config: ModelConfig) -> list[tuple[np.ndarray, np.ndarray]]:
        """Each view's rows and vectors. Only the last are kept, as context makes them wide."""
        if self._last[0] != (config.scale, config.context):
            views = [
                replace(one, context=context_after(one.projection, config.context, config.look_ahead))
                for one in self._views(config)
            ]
            found = [collect(one.batches(self.units), self.units, one.width) for one in views]
            self._last = (config.scale, config.context), found
        return self._last[1]

    def _views(self, config: ModelConfig) -> list[Vectors]:
        data, train = self._data, self._train
        if config.scale not in self._projected:
            sample = sample_units(data.per_unit(train), INNER_FOLDS * _FITTED_UNITS, config.seed)

            def vectors(reader: Reader) -> Vectors:
                standard = config.scale == "standard"
                projection = fit_projection(reader, sample, standard=standard, components=config.components)
                return Vectors(reader, projection, Context(), data.offsets(data.everything()))

            readers = GroupScaling.fit(config.scale_by, data, train).views(data, train)
            self._projected[config.scale] = list(map(vectors, readers))
        return self._projected[config.scale]

    def _held_out(self, kind: object, config: ModelConfig, hmm: HMM) -> list[Output]:
        """One classifier's output on each view."""
        key = config.scale, config.context, repr(kind)
        if key not in self._outputs:
            self._outputs[key] = [
                self._cross_fitted(kind, config, hmm, view.projection.width, rows, vectors)
                for view, (rows, vectors) in zip(self._views(config), self.vectors(config), strict=True)
            ]
        return self._outputs[key]

    def _cross_fitted(
        self,
        kind: object,
        config: ModelConfig,
        hmm: HMM,
        own_width: int,
        rows: np.ndarray,
        vectors: np.ndarray,
    ) -> Output:
        places = (np.cumsum(self.units) - 1)[rows]
        folds, labelled = self.folds[places], self._labels.levels[rows] >= 0
        sizes = np.bincount(folds[labelled], minlength=INNER_FOLDS)
        if sizes.sum() - sizes.max() < (config.ks[-1] if kind == "knn" else 1):
            raise InputError("There are too few usable units to hold some out.")

        def without(fold: int) -> Classifier:
            kept = sample_units(labelled & (folds != fold), _FITTED_UNITS, config.seed)
            labels, k = {"y": self._labels}, config.ks[-1]
            found = fit_classifiers(
                [kind], vectors[kept], rows[kept], labels, config, own_width=own_width, k=k
            )
            return found["y"][0]

        fitted = {fold: without(fold) for fold in np.unique(folds).tolist()}
        any_one = fitted[folds[0]]
        answers = any_one.blank(len(self.folds))
        for fold, classifier in fitted.items():
            held_out = folds == fold
            batches = iter([(np.flatnonzero(held_out), vectors[held_out])])
            (answers[places[held_out]],) = Classifiers([classifier]).answer(batches, held_out)
        return any_one.output(answers, hmm.prior)


def clear_winner(incumbent: int, scores: Mapping[int, tuple[float, np.ndarray]], errors: float = 1) -> int:
    """The best of the candidates that gain more than so many standard errors, or else the incumbent.

    Each has its pooled score, and the scores with each group left out, from which the jackknife works.
    """
    bar, bar_rest = scores[incumbent]
    clear = [
        candidate
        for candidate, (own, rest) in scores.items()
        if own - bar > errors * (rest - bar_rest).std() * np.sqrt(len(rest) - 1)
    ]
    return max(clear, key=lambda candidate: scores[candidate][0], default=incumbent)


def jackknifed(tallies: np.ndarray, score: Callable[[np.ndarray], np.ndarray]) -> tuple[float, np.ndarray]:
    """The pooled score of the groups' confusion matrices or moments, and that with each group left out."""
    if tallies.ndim == 3:
        whole, rest = tallies.sum(axis=0), tallies.sum(axis=0) - tallies
    else:
        whole, rest = agreement.pooled(tallies), agreement.left_out(tallies)
    return float(np.nan_to_num(score(whole))), np.nan_to_num(score(rest))


def _sample_blocks(units: np.ndarray, seed: int) -> np.ndarray:
    blocks = np.maximum(np.cumsum(units) - 1, 0) // _BLOCK
    return units & sample_units(np.ones(blocks[-1] + 1, bool), _SCORED_UNITS // _BLOCK, seed)[blocks]
