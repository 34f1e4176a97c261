"""`Store.arrays`: a dataset in memory, for a notebook."""

from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from affstore.errors import OptionError, listing
from affstore.experiments.columns import without
from affstore.experiments.leaks import features_to_leave_out
from affstore.experiments.selection import Selection
from affstore.models.frames import KEYS
from affstore.models.inputs import Columns, qualified_names
from affstore.result_warnings import Warnings


class Arrays(NamedTuple):
    """Stacked sequences, in name order."""

    features: Any  # (units, features) float32 with NaN where missing: an array, or a frame
    levels: np.ndarray | None  # per unit; -1 where unlabelled. None for a dataset with no labels
    lengths: np.ndarray  # per sequence
    subjects: list[str | None]  # per sequence
    sequences: list[str]
    feature_names: list[str]


def arrays(
    selection: Selection, dimension: str | None, columns: Columns, named: Collection[str], *, as_frame: bool
) -> Arrays:
    """As in `train`, a feature that gives the dimension away is left out unless it is `named`."""
    dimensions = list(selection.dataset.dimensions)
    if dimension is None and len(dimensions) > 1:
        raise OptionError(f"Name a dimension: {listing(dimensions)}.")
    dimension, levels = dimension or next(iter(dimensions), None), None
    if dimension:
        selection.dataset.rule(dimension)
        levels = selection.truths([dimension])[dimension].levels.astype(np.int64)
        left_out = features_to_leave_out(selection, columns, named, {dimension: Warnings()})
        columns = without(columns, left_out[dimension])
    reader = selection.snapshot.features(selection.names, columns)
    features = np.empty((selection.lengths.sum(), reader.width), np.float32)
    for rows, batch in reader.batches():
        features[rows] = batch
    names = [column for own in columns.values() for column in own]
    table = _frame(selection, features, qualified_names(columns)) if as_frame else features
    return Arrays(table, levels, selection.lengths, selection.subjects, selection.names, names)


def _frame(selection: Selection, features: np.ndarray, names: list[str]) -> pl.DataFrame:
    taken = [name for name in names if name in KEYS]
    if taken:
        raise OptionError(f"The frame needs the names {listing(taken)} itself. Leave those features out.")
    owners = np.repeat(np.arange(len(selection.names)), selection.lengths)
    contiguous = pl.Series(np.concatenate([timeline.follows() for timeline in selection.timelines]))
    keys = selection.units.select(
        "sequence",
        pl.Series("subject", selection.subjects, pl.String).gather(owners),
        "unit",
        after_gap=(pl.col("unit") > 0) & ~contiguous,
    )
    return keys.hstack(pl.DataFrame(features, names, orient="row"))
