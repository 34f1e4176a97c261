"""`predict` and `score`: a saved model on raw files or on a stored dataset."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import polars as pl

from affstore.errors import InputError, OptionError, listing
from affstore.experiments.rates import check_rate, with_steps
from affstore.experiments.recording import Call, Result
from affstore.experiments.scoring import Scored, report_featureless
from affstore.experiments.selection import Selection, match_sets, select
from affstore.models.model import Model
from affstore.models.pipeline import predict_all
from affstore.models.systems import Prediction
from affstore.models.units import Units, numbered
from affstore.tracking.runs import NewRun
from affstore.warehouse import Warehouse
from affstore.warehouse.files import set_stem
from affstore.warehouse.levels import LevelRule
from affstore.warehouse.manifest import Dataset
from affstore.warehouse.merging import commit_sequences
from affstore.warehouse.staging import NewSequence, Staged, stage

log = logging.getLogger("affstore")
SEGMENT_COLUMNS = ("follows", "end")  # of predictions; only `segments` needs them


def predict_files(model: Model, source: Any, reading: Mapping[str, Any]) -> pl.DataFrame:
    """The files go through a passing store, so that they are read exactly as training data is, in batches."""
    from affstore.ingest import read_features

    def write(sequence: NewSequence) -> Staged:
        features = {
            name: replace(rows, batches=map(partial(model.without_markers, name), rows.batches))
            for name, rows in sequence.features.items()
        }
        return stage(tx.folder, replace(sequence, features=features))

    with TemporaryDirectory() as scratch:
        warehouse = Warehouse(Path(scratch))
        with warehouse.transaction() as tx:
            commit_sequences(
                tx,
                "input",
                map(write, read_features(source, reading, model.feature_sets, model.spec, model.steps)),
            )
        with warehouse.snapshot("input") as snapshot:
            return predict_stored(model, select(snapshot))


def predict_stored(model: Model, selection: Selection) -> pl.DataFrame:
    columns = pl.DataFrame(model.columns(_predict(model, selection)))
    ends = np.concatenate([timeline.ends() for timeline in selection.timelines])
    return (
        selection.units.select("sequence", "unit", "time")
        .hstack(columns)
        .with_columns(follows=pl.Series(selection.unbroken()), end=pl.Series(ends, nan_to_null=True))
    )


def segments(predictions: pl.DataFrame) -> pl.DataFrame:
    """Stretches of one predicted level. Each ends where the next starts, or a usual step before a gap."""
    segment = pl.struct("predicted", (~pl.col("follows")).cum_sum()).rle_id()
    own = pl.coalesce(
        pl.when(pl.col("predicted") == level).then(f"p_{level}")
        for level in predictions["predicted"].unique()
    )
    return (
        predictions.with_columns(probability=own, segment=segment)
        .group_by("segment", maintain_order=True)
        .agg(
            pl.col("sequence", "predicted", "name").first(),
            start=pl.col("time").first(),
            end=pl.col("end").last(),
            start_unit=pl.col("unit").first(),
            length=pl.len().cast(pl.Int64),
            probability=pl.col("probability").mean(),
        )
        .drop("segment")
    )


def write_label_files(predictions: pl.DataFrame, dimension: str, folder: Path) -> None:
    """AVEC's submission format: a file for each sequence, with one level a line."""
    if folder.is_file():
        raise OptionError(f"--avec names a folder, and {folder} is a file.")
    folder.mkdir(parents=True, exist_ok=True)
    for (sequence,), rows in predictions.group_by("sequence"):
        rows.select("predicted").write_csv(
            folder / f"{set_stem(sequence)}_{set_stem(dimension)}.dat", include_header=False
        )
    log.info("Wrote %d label file(s) to %s.", predictions["sequence"].n_unique(), folder)


def score(
    call: Call,
    run_id: str,
    model: Model,
    dataset: str,
    dimension: str | None,
    splits: Sequence[str],
    where: str | None,
) -> pl.DataFrame:
    dimension, model = dimension or model.dimension, with_steps(model, call.warehouse)
    with call.warehouse.snapshot(dataset) as snapshot:
        check_levels(model, snapshot.dataset, dimension)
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
            "classifier": call.connection.open().finished_run(run_id).data.params["classifier"],
            "split": ",".join(splits),
            "where": where or "",
            "levels": snapshot.dataset.rule(dimension).resolved,
        }
        run = NewRun(
            f"{result.name} score of {run_id[:8]}", params, tags, result.metrics(), matrices=result.matrices()
        )
        return call.record(snapshot.dataset, [(run, [result])])


def score_selection(model: Model, selection: Selection, dimension: str) -> Scored:
    truth = selection.truths([dimension], model.about["delay"])[dimension] if selection.names else None
    if truth is None or (truth.levels < 0).all():
        raise InputError(
            f"Dataset {selection.dataset.name!r} has no {dimension!r} labels, apart from test sequences "
            "and those the model was fitted on. --split names such sequences."
        )
    check_rate(model, selection)
    names = max(model.level_names, selection.dataset.rule(dimension).names, key=len)
    scored = Scored(selection, dimension, truth, names)
    scored.add(
        np.ones(len(selection.names), bool), _predict(model, selection), model.level_values, {}, keep=True
    )
    scored.check_features()
    return scored


def fitted_on(model: Model, selection: Selection) -> np.ndarray:
    """The sequences that the model was fitted on: by their features, or by name if since replaced."""
    recordings = set(model.about["recordings"])
    names = set(model.about["sequences"] if selection.dataset.name == model.about["dataset"] else ())
    pairs = zip(
        selection.names,
        selection.recordings(match_sets(selection.dataset, model.feature_sets).values()),
        strict=True,
    )
    return np.array([name in names or own in recordings for name, own in pairs], bool)


def _predict(model: Model, selection: Selection) -> Prediction:
    stored = match_sets(selection.dataset, model.feature_sets)
    views = [{stored[name]: columns for name, columns in view.items()} for view in model.views]
    readers = [selection.snapshot.features(selection.names, view) for view in views]
    if model.fitted.own_scale == "subject":
        unknown = " Each sequence with no subject counts as one." if None in selection.subjects else ""
        log.info("This model scales each subject by their own features, over the sequences given.%s", unknown)
    units = Units(list(readers), selection.lengths, numbered(selection.subjects), selection.unbroken())
    prediction = predict_all(model.fitted, units)
    report_featureless(prediction.featureless, len(prediction.levels))
    return prediction


def check_levels(model: Model, dataset: Dataset, dimension: str) -> None:
    own, rule = LevelRule.from_dict(model.about["levels"]), dataset.rule(dimension)
    if rule.resolved == own.resolved or (rule.classes and rule.classes == own.classes[: len(rule.classes)]):
        return
    if rule.cuts and (rule.rule, len(rule.cuts)) == (own.rule, len(own.cuts)):
        log.warning(
            "Each side has its own cut points: the model's rule is %s, and the dataset's is %s.", own, rule
        )
        return
    raise InputError(
        f"The levels do not match: the model's rule is {own}, and that of {dataset.name!r} is {rule}. "
        "Retrain the model, or change the dataset's rule with `levels`."
    )
