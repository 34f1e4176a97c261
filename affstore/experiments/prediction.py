"""`predict` and `score`: a saved model on raw files or on a stored dataset."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import polars as pl

from affstore.errors import InputError, listing
from affstore.experiments.recording import Call, Result
from affstore.experiments.scoring import Scored
from affstore.experiments.selection import Selection, match_sets, select
from affstore.models.model import Model
from affstore.models.pipeline import predict_all
from affstore.models.systems import Prediction
from affstore.models.units import Units, numbered
from affstore.tracking import saved_models
from affstore.tracking.runs import NewRun
from affstore.warehouse import Warehouse
from affstore.warehouse.files import set_stem
from affstore.warehouse.levels import LevelRule
from affstore.warehouse.merging import commit_sequences
from affstore.warehouse.staging import stage

log = logging.getLogger("affstore")


def predict_files(model: Model, source: Any, reading: Mapping[str, Any]) -> pl.DataFrame:
    """The files go through a passing store, so that they are read exactly as training data is, in batches."""
    from affstore.ingest import read_features

    with TemporaryDirectory() as scratch:
        warehouse = Warehouse(Path(scratch))
        with warehouse.transaction() as tx:
            staged = [
                stage(tx.folder, sequence) for sequence in read_features(source, reading, model.feature_sets)
            ]
            commit_sequences(tx, "input", staged)
        with warehouse.snapshot("input") as snapshot:
            return predict_stored(model, select(snapshot))


def predict_stored(model: Model, selection: Selection) -> pl.DataFrame:
    columns = pl.DataFrame(model.columns(_predict(model, selection)))
    return selection.units.select("sequence", "unit", "time").hstack(columns)


def segments(predictions: pl.DataFrame) -> pl.DataFrame:
    """Stretches of one predicted level. Each ends where the next starts; the last, a usual step on."""
    time = pl.col("time")
    ends = time.shift(-1).fill_null(time + time.diff().median()).over("sequence")
    own = pl.coalesce(
        pl.when(pl.col("predicted") == level).then(f"p_{level}")
        for level in predictions["predicted"].unique()
    )
    return (
        predictions.with_columns(
            end=ends, probability=own, segment=pl.struct("sequence", "predicted").rle_id()
        )
        .group_by("segment", maintain_order=True)
        .agg(
            pl.col("sequence", "predicted", "name").first(),
            start=time.first(),
            end=pl.col("end").last(),
            start_unit=pl.col("unit").first(),
            length=pl.len().cast(pl.Int64),
            probability=pl.col("probability").mean(),
        )
        .drop("segment")
    )


def write_label_files(predictions: pl.DataFrame, dimension: str, folder: Path) -> None:
    """AVEC's submission format: a file for each sequence, with one level a line."""
    folder.mkdir(parents=True, exist_ok=True)
    for (sequence,), rows in predictions.group_by("sequence"):
        rows.select("predicted").write_csv(
            folder / f"{set_stem(sequence)}_{set_stem(dimension)}.dat", include_header=False
        )
    log.info("Wrote %d label file(s) to %s.", predictions["sequence"].n_unique(), folder)


def score(
    call: Call, reference: str, dataset: str, dimension: str | None, splits: Sequence[str], where: str | None
) -> pl.DataFrame:
    run_id = saved_models.find_run(call.connection.open(), reference)
    model = saved_models.load(call.connection.open(), run_id)
    dimension = dimension or model.dimension
    with call.warehouse.snapshot(dataset) as snapshot:
        selection, tags = select(snapshot, where, splits), {"model_run": run_id}
        if not splits:
            selection = selection.part(np.array(selection.splits, object) != "test")
        if (seen := fitted_on(model, selection)).any():
            names = listing(selection.part(seen).names, 5)
            if splits:
                tags["recordings_on_both_sides"] = (
                    f"The model was fitted on {names}, which inflates these scores."
                )
            else:
                log.info(
                    "Leaving out the %d sequence(s) that the model was fitted on: %s.", seen.sum(), names
                )
                selection = selection.part(~seen)
        if dataset == model.about["dataset"] and (
            both := set(selection.subjects) & set(model.about["subjects"])
        ):
            tags["subjects_on_both_sides"] = (
                f"The model was fitted on subject(s) {listing(sorted(both, key=str), 5)} too."
            )
        result = Result(
            score_selection(model, selection, dimension), model.fitted.later.trials[0], model.fitted.later
        )
        for key in tags.keys() - {"model_run"}:
            log.warning("%s", tags[key])
        params = {"dataset": dataset, "model": run_id, "dimension": dimension, "system": result.trial.system}
        params |= {
            "split": ",".join(splits),
            "where": where or "",
            "levels": snapshot.dataset.rule(dimension).resolved,
        }
        run = NewRun(
            f"{result.name} score of {run_id[:8]}", params, tags, result.metrics(), matrices=result.matrices()
        )
        return call.record(snapshot.dataset, [(run, [result])])


def score_selection(model: Model, selection: Selection, dimension: str) -> Scored:
    _check_levels(model, selection.dataset.rule(dimension), selection.dataset.name)
    truth = selection.truths([dimension], model.about["delay"])[dimension] if selection.names else None
    if truth is None or (truth.levels < 0).all():
        raise InputError(
            f"Dataset {selection.dataset.name!r} has no {dimension!r} labels, apart from test sequences "
            "and those the model was fitted on. --split names such sequences."
        )
    scored = Scored(selection, dimension, truth, model.level_names)
    scored.add(
        np.ones(len(selection.names), bool), _predict(model, selection), model.level_values, {}, keep=True
    )
    return scored


def fitted_on(model: Model, selection: Selection) -> np.ndarray:
    """The sequences that the model was fitted on: by their features, or by name if since replaced."""
    recordings = set(model.about["recordings"])
    names = set(model.about["sequences"] if selection.dataset.name == model.about["dataset"] else ())
    pairs = zip(selection.names, selection.recordings(), strict=True)
    return np.array([name in names or not recordings.isdisjoint(own) for name, own in pairs], bool)


def _predict(model: Model, selection: Selection) -> Prediction:
    stored = match_sets(selection.dataset, model.feature_sets)
    views = [{stored[name]: columns for name, columns in view.items()} for view in model.views]
    readers = [selection.snapshot.features(selection.names, view) for view in views]
    if model.fitted.own_scale == "subject":
        unknown = " Each sequence with no subject counts as one." if None in selection.subjects else ""
        log.info("This model scales each subject by their own features, over the sequences given.%s", unknown)
    return predict_all(model.fitted, Units(list(readers), selection.lengths, numbered(selection.subjects)))


def _check_levels(model: Model, rule: LevelRule, dataset: str) -> None:
    own = LevelRule(**model.about["levels"])
    if rule.resolved == own.resolved or (rule.classes and rule.classes == own.classes[: len(rule.classes)]):
        return
    if rule.cuts and (rule.rule, len(rule.cuts)) == (own.rule, len(own.cuts)):
        log.warning(
            "Each side has its own cut points: the model's rule is %s, and the dataset's is %s.", own, rule
        )
        return
    raise InputError(
        f"The levels do not match: the model's rule is {own}, and that of dataset {dataset!r} is {rule}. "
        "The `levels` command changes the dataset's."
    )
