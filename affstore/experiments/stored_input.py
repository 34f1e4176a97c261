"""A stored dataset as the input of a saved model."""

import logging
from dataclasses import replace

from affstore.errors import InputError
from affstore.experiments.columns import match_sets
from affstore.experiments.leaks import find_overlap
from affstore.experiments.selection import Selection, select
from affstore.models.data import Sequences
from affstore.models.inputs import Columns, split_views
from affstore.models.model import Model
from affstore.timeline import step_range
from affstore.warehouse import Warehouse
from affstore.warehouse.manifest import Dataset

log = logging.getLogger("affstore")


def stored_sequences(model: Model, selection: Selection) -> Sequences:
    columns = match_sets(selection.dataset, model.inputs.feature_sets)
    _check_likeness(model, selection.dataset, columns)
    return selection.sequences(split_views(columns, late_fusion=model.inputs.late_fusion))


def _check_likeness(model: Model, dataset: Dataset, columns: Columns) -> None:
    own = model.inputs.feature_sets
    if model.inputs.spec == dataset.spec and list(own) == list(columns):
        return  # the usual case, which need not wait for the file readers to load
    from affstore.ingest import unlike_features

    unlike = unlike_features(model.inputs.spec, dataset.spec, dict(zip(own, columns, strict=True)))
    if unlike:
        raise InputError(
            f"The model's features were made with {unlike[0]}, and those of {dataset.name!r} with "
            f"{unlike[1]}. Ingest its files as the model's were, or give them to `predict` directly."
        )


def for_dataset(model: Model, selection: Selection) -> Model:
    """In an unrelated dataset, P01 is someone else, and must not be scaled as the model's P01 was."""
    known = model.pipeline.scaling.subjects
    if selection.dataset.name == model.provenance.dataset or set(known).isdisjoint(selection.subjects):
        return model
    columns = match_sets(selection.dataset, model.inputs.feature_sets)
    is_related = find_overlap(model.provenance, select(selection.snapshot), columns).recordings
    return model if is_related else model.without_subjects(known)


def with_steps(model: Model, warehouse: Warehouse) -> Model:
    """Give a model of format 1 the steps of the sequences that it was fitted on, if they are still stored."""
    fitted = model.provenance
    if not fitted.from_format_1:
        return model
    dataset, recordings = warehouse.datasets().get(fitted.dataset), fitted.recordings
    stored = dataset.sequences if dataset else {}
    # By content, because a sequence of the same name may have been ingested since at another rate.
    entries = [
        stored[name]
        for name in fitted.sequences
        if name in stored and stored[name].recording(model.inputs.feature_sets) in recordings
    ]
    if not entries:
        log.warning(
            "This model does not record its rate, and the sequences of %r that it was fitted on are not in "
            "this store, so the rate cannot be checked. Give it units as long as those it was fitted on.",
            fitted.dataset,
        )
    return replace(model, inputs=replace(model.inputs, steps=step_range(entry.step for entry in entries)))
