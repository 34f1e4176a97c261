"""Fitting pipelines whose target is the value. All that follows the system is fitted on inner folds."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from affstore.models.config import ModelConfig
from affstore.models.data import Labels, Sequences
from affstore.models.first_stage import Speedups
from affstore.models.pipeline import Pipeline, fit_pipelines, predict_pipelines
from affstore.models.postprocessing import Postprocessing
from affstore.models.systems import ValuePrediction
from affstore.models.validation import INNER_FOLDS


def fit_value_pipelines(
    data: Sequences, train: np.ndarray, labels: Labels, configs: Sequence[ModelConfig], speedups: Speedups
) -> list[Pipeline]:
    """As `fit_pipelines`, for one dimension. Either all of the configs regress, or none does."""
    assert labels.values is not None
    units, offsets = data.per_unit(train), data.offsets(train)
    estimates = _held_out_estimates(data, train, labels, configs, speedups)[:, units]
    finished = []
    for pipeline, raw in zip(_plain(data, train, labels, configs, speedups), estimates, strict=True):
        assert pipeline.postprocessing
        fitted = pipeline.postprocessing.fitted(raw, labels.values[units], offsets)
        finished.append(replace(pipeline, postprocessing=replace(fitted, delay=labels.delay)))
    return finished


def _plain(
    data: Sequences, train: np.ndarray, labels: Labels, configs: Sequence[ModelConfig], speedups: Speedups
) -> list[Pipeline]:
    """Pipelines that give their systems' raw estimates."""
    unchanged = Postprocessing(labels.level_means(), causal=configs[0].decoder == "online")
    pipelines = fit_pipelines(data, train, {"y": labels}, configs, speedups)["y"]
    return [replace(pipeline, postprocessing=unchanged) for pipeline in pipelines]


def _held_out_estimates(
    data: Sequences, train: np.ndarray, labels: Labels, configs: Sequence[ModelConfig], speedups: Speedups
) -> np.ndarray:
    """(configs, units). Estimates for a fit's own units would show too little noise and too much spread."""
    rated = data.per_unit(train) & (labels.levels >= 0)
    folds, estimates = data.inner_folds(rated, INNER_FOLDS), np.full((len(configs), len(rated)), np.nan)
    # The graphs assume that subjects stay whole, which these folds cannot promise.
    speedups = replace(speedups, graphs={})
    for fold in np.unique(folds[rated]):
        kept, wanted = rated & (folds != fold), data.with_any(rated & (folds == fold))
        pipelines = _plain(data, data.with_any(kept), labels.only(kept), configs, speedups)
        (found,) = predict_pipelines({"y": pipelines}, data, wanted, scheduler=speedups.scheduler).values()
        units = data.per_unit(wanted)
        for own, prediction in zip(estimates, found, strict=True):
            assert isinstance(prediction, ValuePrediction)
            own[units & (folds == fold)] = prediction.expected_value[folds[units] == fold]
    return estimates
