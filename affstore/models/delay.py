"""The raters' delay: how many units after the features a continuous rating responds to them."""

from dataclasses import replace

import numpy as np

from affstore.errors import InputError
from affstore.models import agreement
from affstore.models.config import ModelConfig
from affstore.models.data import Labels, Sequences, stretch_bounds
from affstore.models.learners import CONTEXT_PENALTY
from affstore.models.linear import fit_ridge
from affstore.models.validation import Validation, clear_winner, jackknifed

_MOST_SECONDS = 10
_MOST_UNITS = 250  # where the rate is unknown
_TRIED = 101


def without_delay(data: Sequences, train: np.ndarray, labels: Labels, config: ModelConfig) -> Labels:
    """The training values, moved earlier by the delay at which a ridge regression predicts them best."""
    assert labels.values is not None
    steps = [step for step, used in zip(data.steps, train, strict=True) if used and step]
    most = _MOST_SECONDS / np.median(steps) if steps else _MOST_UNITS
    stretches = np.diff(data.offsets(train))
    most = min(most, np.quantile(stretches, 0.5, weights=stretches, method="inverted_cdf") / 2)
    delays = np.unique(np.linspace(0, round(most), _TRIED).round().astype(int))
    try:
        delay = _best(data, train, labels, replace(config, context=()), delays) if len(delays) > 1 else 0
    except InputError:  # there are too few units to validate on
        delay = 0
    rows = np.arange(len(labels.values))
    return Labels.of_values(_later(labels.values, rows, delay, data.offsets(data.everything())), delay)


def _best(data: Sequences, train: np.ndarray, labels: Labels, config: ModelConfig, delays: np.ndarray) -> int:
    assert labels.values is not None
    validation, offsets = Validation(data, train, labels, config.seed), data.offsets(data.everything())
    rows = np.flatnonzero(validation.units)
    targets = np.column_stack([_later(labels.values, rows, delay, offsets) for delay in delays])
    # One regression has an output for each delay. A missing rating takes the mean, which only shrinks it.
    rated, estimates = ~np.isnan(targets).all(axis=1), np.zeros_like(targets)
    targets = np.nan_to_num(targets - np.nanmean(labels.values))
    for view_rows, vectors in validation.vectors(config):
        places = np.searchsorted(rows, view_rows)
        for fold in np.unique(validation.folds):
            held_out = validation.folds[places] == fold
            kept = rated[places] & ~held_out
            if kept.any():
                ridge = fit_ridge(vectors[kept], targets[places[kept]], CONTEXT_PENALTY)
                found = ridge.decision_function(vectors[held_out])
                estimates[places[held_out]] += np.clip(found, targets.min(), targets.max())
    # Every delay is judged on the same ratings, with its estimates moved later as a model's would be.
    places, scores = np.arange(len(rows)), {}
    starts = stretch_bounds(validation.offsets, places)[0]
    for delay, own in zip(delays.tolist(), estimates.T, strict=True):
        moved = own[np.maximum(places - delay, starts)]
        moments = agreement.moments(labels.values[rows], moved, validation.groups)
        scores[delay] = jackknifed(moments, agreement.correlation)
    return clear_winner(0, scores, errors=2)  # as it is the best of so many


def _later(values: np.ndarray, rows: np.ndarray, delay: int, offsets: np.ndarray) -> np.ndarray:
    """The value `delay` units after each of the rows, or NaN past the end of its stretch."""
    ends = stretch_bounds(offsets, rows)[1]
    return np.where(rows + delay < ends, values[np.minimum(rows + delay, ends - 1)], np.nan)
