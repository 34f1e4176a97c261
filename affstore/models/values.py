"""Fitting pipelines whose target is the value. All that follows the system is fitted on inner folds."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from affstore.errors import InputError
from affstore.models.config import ModelConfig
from affstore.models.data import Labels, Sequences
from affstore.models.first_stage import Speedups
from affstore.models.pipeline import Pipeline, fit_pipelines, predict_pipelines
from affstore.models.postprocessing import Postprocessing, raw_estimates
from affstore.models.validation import INNER_FOLDS


def fit_value_pipelines(
    data: Sequences, train: np.ndarray, labels: Labels, configs: Sequence[ModelConfig], speedups: Speedups
) -> list[Pipeline]:
    """As `fit_pipelines`, for one dimension. Either all of the configs regress, or none does."""
    assert labels.values is not None
    units, offsets = data.per_unit(train), data.offsets(train)
    pipelines = fit_pipelines(data, train, {"y": labels}, configs, speedups)["y"]
    try:
        estimates = _held_out_estimates(data, train, labels, configs, speedups)[:, units]
    except InputError as error:
        raise InputError(f"--target value also fits on parts of the training side. In one: {error}") from None
    finished, causal = [], configs[0].decoder == "online"
    for pipeline, raw in zip(pipelines, estimates, strict=True):
        fitted = Postprocessing.fit(raw, labels.values[units], offsets, labels.level_means(), causal)
        finished.append(replace(pipeline, postprocessing=replace(fitted, delay=labels.delay)))
    return finished


def _held_out_estimates(
    data: Sequences, train: np.ndarray, labels: Labels, configs: Sequence[ModelConfig], speedups: Speedups
) -> np.ndarray:
    """(configs, units). Estimates for a fit's own units would show too little noise and too much spread."""
    rated = data.per_unit(train) & (labels.levels >= 0)
    folds, estimates = data.inner_folds(rated, INNER_FOLDS), np.full((len(configs), len(rated)), np.nan)
    for fold in np.unique(folds[rated]):
        kept, wanted = rated & (folds != fold), data.with_any(rated & (folds == fold))
        own, units = labels.only(kept), data.per_unit(wanted)
        pipelines = fit_pipelines(data, data.with_any(kept), {"y": own}, configs, speedups)
        (found,) = predict_pipelines(pipelines, data, wanted, scheduler=speedups.scheduler).values()
        for row, prediction in zip(estimates, found, strict=True):
            row[units & (folds == fold)] = raw_estimates(prediction, own.level_means())[folds[units] == fold]
    return estimates
