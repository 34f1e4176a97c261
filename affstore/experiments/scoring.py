"""`score`: a saved model against a dataset's labels."""

import logging
from collections.abc import Sequence

import numpy as np
import polars as pl

from affstore.errors import InputError, listing
from affstore.experiments import descriptions, leaks
from affstore.experiments.columns import match_sets
from affstore.experiments.held_out import HeldOut, HeldOutLevels, HeldOutValues
from affstore.experiments.recording import Entry, Recorder, Result
from affstore.experiments.selection import Selection, select
from affstore.experiments.stored_input import for_dataset, stored_sequences, with_steps
from affstore.models.model import Model
from affstore.progress import working
from affstore.result_warnings import Warnings
from affstore.tracking.runs import NewRun
from affstore.warehouse.levels import LevelRule
from affstore.warehouse.manifest import Dataset

log = logging.getLogger("affstore")


def score(
    recorder: Recorder,
    model: Model,
    run_id: str,
    dataset: str,
    *,
    dimension: str | None,
    splits: Sequence[str],
    where: str | None,
) -> pl.DataFrame:
    """`run_id` is that of the model's run, or empty if it was not named."""
    dimension, model, warnings = (
        dimension or model.dimension,
        with_steps(model, recorder.warehouse),
        Warnings(),
    )
    with recorder.warehouse.snapshot(dataset) as snapshot:
        check_levels(model, snapshot.dataset, dimension, warnings)
        selection = select(snapshot, where, splits, warnings)
        model, columns = (
            for_dataset(model, selection),
            match_sets(snapshot.dataset, model.inputs.feature_sets),
        )
        if not splits:
            selection = selection.part(np.array([split != "test" for split in selection.splits], bool))
            seen = leaks.find_overlap(model.provenance, selection, columns).recordings
            if seen:
                names = listing(sorted(seen), 5)
                log.info("Leaving out the %d sequence(s) that the model was fitted on: %s.", len(seen), names)
            selection = selection.without(seen)
        selection = with_enough_to_scale([model], selection, warnings)
        held_out = score_selection(model, selection, dimension, warnings)
        other_dataset = None if model.provenance.dataset == dataset else model.provenance.dataset
        leaks.find_overlap(model.provenance, selection, columns).warn(warnings, other_dataset)
        copies = leaks.label_features(selection, columns, selection.truths([dimension]))[dimension]
        if copies:
            warnings.add("label_features", leaks.label_features_warning(dimension, copies))
        result = Result(held_out, model.system, model.pipeline.system)
        params = {
            "dataset": dataset,
            "model": run_id,
            "dimension": dimension,
            "system": model.system,
            "classifier": ",".join(one.name for one in model.pipeline.first_stages[0].classifiers),
            "split": ",".join(splits),
            "where": where or "",
        }
        if model.predicts_values:
            params["target"] = "value"
        else:
            params["levels"] = snapshot.dataset.rule(dimension).resolved
        name = f"{result.name} score of {run_id[:8] or 'a loaded model'}"
        run = NewRun(
            name, params, {"model_run": run_id}, metrics=result.metrics(), matrices=result.matrices()
        )
        run.description = f"A saved model, scored on {descriptions.describe(selection)}."
        run.inputs = [descriptions.data_input(selection, "evaluation")]
        return recorder.record(snapshot.dataset, [Entry(run, [result], warnings, params)])


def score_selection(model: Model, selection: Selection, dimension: str, warnings: Warnings) -> HeldOut:
    truth = selection.truths([dimension], model.target.delay)[dimension] if selection.names else None
    if truth is None or (truth.levels < 0).all():
        raise InputError(
            f"Nothing in dataset {selection.dataset.name!r} is left to score on {dimension!r}. Test "
            "sequences, and those that the model was fitted on, are left out unless --split names them."
        )
    held_out: HeldOut = HeldOutValues(selection, dimension, truth)
    if not model.predicts_values:
        names = max(model.level_names, selection.dataset.rule(dimension).names, key=len)
        held_out = HeldOutLevels(selection, dimension, truth, names)
    elif np.isnan(truth.values).all():
        raise InputError(f"The model predicts values, and {dimension!r} holds text.")
    data = stored_sequences(model, selection)
    with working(lambda: "Still predicting"):
        prediction = model.predict_sequences(data, warnings=warnings)
    held_out.add(data.everything(), prediction, model.pipeline.system, model.target.level_values)
    held_out.check_features()
    return held_out


def with_enough_to_scale(models: Sequence[Model], selection: Selection, warnings: Warnings) -> Selection:
    """Leave out the sequences that a model would refuse. If that is all of them, let it refuse."""
    refusing = [model for model in models if model.pipeline.scaling.by and not model.provenance.from_format_1]
    if not refusing or not selection.names:
        return selection
    short = np.zeros(len(selection.names), bool)
    for model in refusing:
        data = stored_sequences(model, selection)
        short |= model.pipeline.scaling.too_little(data, data.everything())
    if short.all() or not short.any():
        return selection
    warnings.add(
        "too_little_to_scale",
        f"{short.sum():,} sequence(s) are not scored, as the model has too few units to scale them by: "
        f"{listing(selection.part(short).names, 5)}.",
    )
    return selection.part(~short)


def check_levels(model: Model, dataset: Dataset, dimension: str, warnings: Warnings) -> None:
    rule = dataset.rule(dimension)
    if model.predicts_values:
        return
    own = LevelRule.from_dict(model.target.rule)
    if rule.resolved == own.resolved or (rule.classes and rule.classes == own.classes[: len(rule.classes)]):
        return
    if rule.cuts and (rule.rule, len(rule.cuts)) == (own.rule, len(own.cuts)):
        warnings.add(
            "cut_points",
            f"Each side has its own cut points: the model's rule is {own}, and the dataset's is {rule}.",
        )
        return
    raise InputError(
        f"The levels do not match: the model's rule is {own}, and that of {dataset.name!r} is {rule}. "
        "Retrain the model, or change the dataset's rule with `levels`."
    )
