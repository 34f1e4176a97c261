"""`predict`: a saved model on raw files or on a stored dataset."""

import logging
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from affstore.errors import OptionError, listing
from affstore.experiments.selection import select
from affstore.experiments.stored_input import for_dataset, stored_sequences, with_steps
from affstore.models.data import Sequences, offsets_of, sequence_means
from affstore.models.model import Model
from affstore.models.systems import AnyPrediction, Prediction, ValuePrediction
from affstore.progress import working
from affstore.timeline import Timeline
from affstore.warehouse import Warehouse
from affstore.warehouse.files import set_stem

log = logging.getLogger("affstore")


def predict(
    warehouse: Warehouse, model: Model, source: Any, options: Mapping[str, Any], reading: Mapping[str, Any]
) -> pl.DataFrame:
    """`options` holds every one of `predict`'s own options, and `reading` those given for reading files."""
    _check_form(model, options)
    model = with_steps(model, warehouse)
    with ExitStack() as stack:
        if source is None:
            snapshot = stack.enter_context(warehouse.snapshot(options["dataset"]))
            selection = select(snapshot, options["where"], options["split"])
            model = for_dataset(model, selection)
            data, timelines = stored_sequences(model, selection), selection.timelines
        else:
            data, timelines = _read(stack, model, source, reading)
        calibration = None
        if options["calibration"] is not None:
            # --sequence names the one sequence of PATH.
            calibration, _ = _read(stack, model, options["calibration"], {**reading, "sequence": None})
        with working(lambda: "Still predicting"):
            prediction = model.predict_sequences(data, calibration)
    if options["by"] == "sequence":
        return _by_sequence(model, data, prediction)
    rows = _table(model, data, timelines, prediction)
    if options["avec"]:
        _write_label_files(rows, model.dimension, Path(options["avec"]).expanduser(), options["replace"])
    return _segments(rows) if options["segments"] else rows.drop("contiguous", "end")


def _check_form(model: Model, options: Mapping[str, Any]) -> None:
    if options["by"] == "sequence" and (options["segments"] or options["avec"]):
        raise OptionError("--segments and --avec follow the units, so they cannot go with --by sequence.")
    if options["segments"] and model.predicts_values:
        raise OptionError("--segments gives stretches of one level, and this model predicts values.")


def _read(
    stack: ExitStack, model: Model, source: Any, reading: Mapping[str, Any]
) -> tuple[Sequences, list[Timeline]]:
    from affstore.experiments.file_input import read_files  # loads the file readers

    return stack.enter_context(read_files(model.inputs, source, reading))


def _table(
    model: Model, data: Sequences, timelines: Sequence[Timeline], prediction: AnyPrediction
) -> pl.DataFrame:
    """A row for each unit, with the sequences in name order."""
    owners = data.per_unit(np.arange(len(timelines)))
    times = [np.full(one.units, np.nan) if one.time is None else one.time for one in timelines]
    columns = {
        "sequence": pl.Series(data.names).gather(owners),
        "unit": np.arange(len(owners)) - offsets_of(data.lengths)[owners],
        "time": np.concatenate(times, dtype=float),
        **model.columns(prediction),
        "contiguous": data.contiguous,
        "end": np.concatenate([timeline.ends() for timeline in timelines]),
    }
    return pl.DataFrame(columns, nan_to_null=True).sort("sequence", maintain_order=True)


def _by_sequence(model: Model, data: Sequences, prediction: AnyPrediction) -> pl.DataFrame:
    if isinstance(prediction, ValuePrediction):
        means: AnyPrediction = ValuePrediction(sequence_means(prediction.expected_value, data.lengths))
    else:
        assert prediction.probabilities is not None
        probabilities = sequence_means(prediction.probabilities, data.lengths)
        means = Prediction(model.pipeline.system.decide(probabilities), probabilities)
    return pl.DataFrame({"sequence": data.names, "units": data.lengths, **model.columns(means)}).sort(
        "sequence"
    )


def _segments(predictions: pl.DataFrame) -> pl.DataFrame:
    """Stretches of one predicted level. Each ends where the next starts, or a usual step before a gap."""
    segment = pl.struct("predicted", (~pl.col("contiguous")).cum_sum()).rle_id()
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


def _write_label_files(predictions: pl.DataFrame, dimension: str, folder: Path, replace: bool) -> None:
    """AVEC's submission format: a file for each sequence, with one level or value a line."""
    if folder.is_file():
        raise OptionError(f"--avec names a folder, and {folder} is a file.")
    files, answer = {}, "predicted" if "predicted" in predictions else "expected_value"
    for (sequence,), rows in predictions.group_by("sequence", maintain_order=True):
        text = rows.select(answer).write_csv(include_header=False)
        files[folder / f"{set_stem(sequence)}_{set_stem(dimension)}.dat"] = text.encode()
    # The challenge's own label files have these very names.
    taken = [path.name for path, content in files.items() if path.exists() and path.read_bytes() != content]
    if taken and not replace:
        raise OptionError(
            f"{folder} already holds {listing(taken, 5)}. Nothing was written. "
            "Choose another folder, or pass --replace to overwrite them."
        )
    folder.mkdir(parents=True, exist_ok=True)
    for path, content in files.items():
        path.write_bytes(content)
    log.info("Wrote %d label file(s) to %s.", len(files), folder)
