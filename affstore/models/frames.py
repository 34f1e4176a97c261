"""Finding the sequences in stacked rows, from `lengths` or from a frame's own columns."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from affstore.errors import InputError
from affstore.models.data import Sequences, offsets_of
from affstore.models.readers import Reader
from affstore.names import normalised
from affstore.timeline import Timeline

# To the estimators, these columns of a frame that names its sequences or subjects are no features.
KEYS = ("sequence", "subject", "unit", "after_gap", "time")
# The columns that may be a clock, by normalised name: the seconds in one of its units, or None for frames.
Clocks = Mapping[str, float | None]


def column_names(features: Any) -> list[Any] | None:
    """Those of a frame or a dict, and None for an array."""
    names = features.keys() if hasattr(features, "keys") else getattr(features, "columns", None)
    return None if names is None else list(names)


def find_sequences(
    views: list[Reader], count: int, keys: Mapping[Any, Any], lengths: Any, subjects: Any, clocks: Clocks
) -> Sequences:
    """Describe `count` stacked rows. `keys` holds a frame's columns that are no features."""
    if not count:
        raise InputError("There are no rows.")
    # As at ingest, each subject is one sequence where nothing else names them.
    owners = next(
        (np.atleast_1d(keys[key]).astype(str) for key in ("sequence", "subject") if key in keys), None
    )
    if lengths is None and owners is not None:
        lengths = np.diff(_starts(owners), append=count)
    lengths = _checked_lengths([count] if lengths is None else lengths, count)
    offsets = offsets_of(lengths)
    names = [str(number + 1) for number in range(len(lengths))]
    if owners is not None:
        names = owners[offsets[:-1]].tolist()
    if subjects is None and "subject" in keys:
        subjects = _subjects(np.atleast_1d(keys["subject"]), offsets, names)
    elif subjects is None:
        subjects = [None] * len(lengths)
    if len(subjects) != len(lengths):
        raise InputError(
            f"subjects must name each of the {len(lengths)} sequences, and has {len(subjects)} entries."
        )
    contiguous, steps = _timing(keys, offsets, names, clocks)
    return Sequences(views, names, list(subjects), lengths, steps, contiguous)


def _checked_lengths(lengths: Any, count: int) -> np.ndarray:
    lengths = np.asarray(lengths)
    if lengths.ndim != 1 or lengths.dtype.kind not in "iu" or lengths.sum() != count or lengths.min() < 1:
        raise InputError(
            f"lengths must be whole numbers above 0 that add up to the {count} rows, not {lengths}. "
            "Where the rows get split, as in cross-validation, give a frame with a `sequence` column instead."
        )
    return lengths.astype(np.int64)


def _starts(owners: np.ndarray) -> np.ndarray:
    starts = np.flatnonzero(np.append(True, owners[1:] != owners[:-1]))
    if len(starts) > len(set(owners[starts])):
        raise InputError("Each sequence's rows must stand together, in time order.")
    return starts


def _subjects(column: np.ndarray, offsets: np.ndarray, names: Sequence[str]) -> list[Any]:
    """Each sequence's subject. A frame marks an unknown one as None, NaN or NA."""
    text = column.astype(str)
    changes = np.setdiff1d(np.flatnonzero(text[1:] != text[:-1]) + 1, offsets)
    if len(changes):
        row = changes[0]
        raise InputError(
            f"Sequence {names[np.searchsorted(offsets, row) - 1]!r} holds the subjects {text[row - 1]} and "
            f"{text[row]}. Give each recording its own name in a `sequence` column."
        )
    subjects = column[offsets[:-1]].tolist()
    return [
        one if isinstance(one, str) or str(one) not in ("None", "nan", "<NA>") else None for one in subjects
    ]


def _timing(
    keys: Mapping[Any, Any], offsets: np.ndarray, names: Sequence[str], clocks: Clocks
) -> tuple[np.ndarray, list[float | None]]:
    """Whether each unit comes straight after the one before, and each sequence's seconds a unit."""
    contiguous = np.ones(offsets[-1], bool)
    steps: list[float | None] = [None] * len(names)
    columns = {normalised(str(name)): name for name in keys}
    clock = next((name for name in clocks if name in columns), None)
    if "after_gap" in keys and "unit" in keys:  # a unit that was left out also makes a gap
        contiguous[1:] = np.diff(_rising(keys, "unit", offsets, names)) == 1
        contiguous &= ~np.atleast_1d(keys["after_gap"]).astype(bool)
    elif clock is not None and np.atleast_1d(keys[columns[clock]]).dtype.kind in "iuf":
        ticks, seconds = _rising(keys, columns[clock], offsets, names), clocks[clock]
        for number, (start, end) in enumerate(pairwise(offsets)):
            own = ticks[start:end]
            timeline = Timeline(len(own), time=own * seconds) if seconds else Timeline(len(own), frame=own)
            contiguous[start:end], steps[number] = timeline.follows(), timeline.step
    contiguous[offsets[:-1]] = False
    return contiguous, steps


def _rising(keys: Mapping[Any, Any], column: Any, offsets: np.ndarray, names: Sequence[str]) -> np.ndarray:
    ticks = np.atleast_1d(keys[column]).astype(float)
    backwards = np.setdiff1d(np.flatnonzero(np.diff(ticks) < 0) + 1, offsets)
    if len(backwards):
        raise InputError(
            f"The column {column!r} goes back at row {backwards[0]}, in sequence "
            f"{names[np.searchsorted(offsets, backwards[0]) - 1]!r}. Put each sequence's rows in time order, "
            "and name each recording in a `sequence` column."
        )
    return ticks
