"""Keeping a model from units of another length, on which its features and transitions mean something else."""

import logging
from dataclasses import replace

from affstore.errors import InputError, listing
from affstore.experiments.selection import Selection
from affstore.models.model import Model
from affstore.timeline import rate_differs, step_range
from affstore.warehouse import Warehouse

log = logging.getLogger("affstore")


def with_steps(model: Model, warehouse: Warehouse) -> Model:
    """Give a model of format 1 the steps of the sequences that it was fitted on, if they are still stored."""
    if model.steps_recorded:
        return model
    dataset, recordings = warehouse.datasets().get(model.about["dataset"]), set(model.about["recordings"])
    stored = dataset.sequences if dataset else {}
    # By content, because a sequence of the same name may have been ingested since at another rate.
    entries = [
        stored[name]
        for name in model.about["sequences"]
        if name in stored and stored[name].recording(model.feature_sets) in recordings
    ]
    if not entries:
        log.warning(
            "This model does not record its rate, and the sequences of %r that it was fitted on are not in "
            "this store, so the rate cannot be checked. Give it units as long as those it was fitted on.",
            model.about["dataset"],
        )
        return model
    return replace(model, steps=step_range(entry.step for entry in entries), steps_recorded=True)


def check_rate(model: Model, selection: Selection) -> None:
    steps = {name: selection.dataset.sequences[name].step for name in selection.names}
    others = {name: step for name, step in steps.items() if rate_differs(step, model.steps)}
    found = step_range(others.values())
    if found and model.steps:
        raise InputError(
            f"The model was fitted on {_rate(model.steps)}, but dataset {selection.dataset.name!r} has "
            f"{_rate(found)} in {listing(others, 5)}. Ingest those sequences with --units SECONDS, "
            f"such as --units {model.steps[1]:.3g}."
        )


def _rate(steps: tuple[float, float]) -> str:
    low, high = steps
    seconds = " to ".join(dict.fromkeys([f"{low:.4g}", f"{high:.4g}"]))
    hertz = " to ".join(dict.fromkeys([f"{1 / high:.4g}", f"{1 / low:.4g}"]))
    return f"units of {seconds} s ({hertz} Hz)"
