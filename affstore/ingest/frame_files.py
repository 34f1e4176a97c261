"""Reads sequences that come as one small file for each frame."""

import os
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from affstore.errors import InputError
from affstore.formats import buffers
from affstore.formats.cells import cast
from affstore.formats.lines import SPACES, split_cells
from affstore.formats.opening import open_table
from affstore.formats.table import (
    Floats,
    Heading,
    Integers,
    check_width,
    positional_names,
)
from affstore.ingest.discovery import Part
from affstore.ingest.features import in_order
from affstore.ingest.findings import Findings
from affstore.ingest.labels import as_number
from affstore.ingest.streams import Clock, Context, Spool, Stream

_FILES_AT_ONCE = 256
_SMALL_FILE = 1 << 16
_FACS_FIELDS = 4
_READ_BYTES = os.O_RDONLY | getattr(os, "O_BINARY", 0)


def read_frames(part: Part, context: Context, findings: Findings) -> Stream:
    """Read a sequence that comes as one small file for each frame, as in UNBC-McMaster."""
    frames = np.array(sorted(part.frames))
    paths = [part.frames[frame] for frame in frames.tolist()]
    heading = Heading(str(part.source.parent), [], row_word="frame")
    stream = Stream(heading, part.spec, frames, Clock(frames).with_rate(part.spec.rate, len(frames)))
    stream.rater = part.names.get("rater")
    if part.spec.role == "features":
        key, spool = _frame_features(part, paths, context, findings)
        stream.features, stream.places = {key: spool}, np.arange(len(paths))
    else:
        dimension = _frame_dimension(part)
        reader = context.label_reader(dimension, part.spec, heading, findings, part.source.parent.name)
        stream.values = {dimension: [reader.read_numbers(_frame_labels(part, paths, findings))]}
    return stream


def frame_feature_names(part: Part) -> list[str]:
    """Name the columns after the first frame that has any."""
    counts = (_read_small_files([part.frames[frame]], part)[1][0] for frame in sorted(part.frames))
    width = int(next(filter(None, counts), 0))
    check_width(str(part.source), width)
    if not width:
        raise InputError(f"{part.source} is empty, as is every other frame of its sequence.")
    if part.spec.frame_content == "points" and width % 2 == 0:
        return [f"{axis}_{point}" for point in range(width // 2) for axis in "xy"]
    return positional_names(width)


def _frame_features(part: Part, paths: list[str], context: Context, findings: Findings) -> tuple[str, Spool]:
    if part.spec.columns or part.spec.exclude:
        raise InputError("A file for each frame is stored whole. Choose columns with `train --columns`.")
    key = next(iter(context.sets)) if context.predicting and part.set not in context.sets else part.set
    names = frame_feature_names(part)
    wanted = context.sets[key]
    if not context.predicting and len(wanted) != len(names):
        raise _wrong_count(paths[0], len(names), len(wanted))
    columns = {name: column for column, name in enumerate(names)}
    order = list(in_order(paths[0], columns, key, context, findings).values())
    spool = Spool(list(wanted), context.scratch)
    markers = [number for marker in part.spec.feature_missing if (number := as_number(marker)) is not None]
    for rows in _frame_rows(paths, len(names), part):
        if markers:
            marked = np.isin(rows, markers)
            findings.info(
                "{count} feature [cell holds|cells hold] a missing marker.", count=int(marked.sum())
            )
            rows[marked] = np.nan
        with np.errstate(over="ignore"):
            spool.append(rows[:, order].astype(np.float32))
    return key, spool


def _frame_dimension(part: Part) -> str:
    names = [label.partition("=")[0] for label in part.spec.label_columns or part.spec.label]
    if "dimension" not in part.names and len(names) != 1:
        raise InputError(f"{part.source} does not name its label. Name it with one --label NAME.")
    return part.names.get("dimension") or names[0]


def _frame_labels(part: Part, paths: list[str], findings: Findings) -> Floats:
    if part.spec.frame_content == "action units":
        findings.info("Computed PSPI from the FACS files of {count} [frame|frames].", count=len(paths))
        return np.array([_pspi(path, _read_small_files([path], part)[0]) for path in paths])
    return np.concatenate(list(_frame_rows(paths, 1, part)))[:, 0]


def _pspi(path: str, numbers: Floats) -> float:
    """Prkachin and Solomon's pain intensity. AU43, closed eyes, counts 1 whatever its intensity."""
    if len(numbers) % _FACS_FIELDS:
        raise InputError(
            f"{path} should have {_FACS_FIELDS} numbers for each action unit, not {len(numbers)} in all."
        )
    unit = dict.fromkeys((4, 6, 7, 9, 10), 0.0) | dict(numbers.reshape(-1, _FACS_FIELDS)[:, :2].tolist())
    return unit[4] + max(unit[6], unit[7]) + max(unit[9], unit[10]) + (43 in unit)


def _frame_rows(paths: list[str], width: int, part: Part) -> Iterator[Floats]:
    """Yield a row for each file, flattened line by line. An empty file is a row of NaN."""
    for start in range(0, len(paths), _FILES_AT_ONCE):
        some = paths[start : start + _FILES_AT_ONCE]
        numbers, counts = _read_small_files(some, part)
        if (wrong := np.flatnonzero((counts != width) & (counts != 0))).size:
            raise _wrong_count(some[wrong[0]], int(counts[wrong[0]]), width)
        rows = np.full((len(some), width), np.nan)
        rows[counts > 0] = numbers.reshape(-1, width)
        yield rows


def _wrong_count(path: str, found: int, expected: int) -> InputError:
    return InputError(
        f"{path} holds {found:,} numbers where the other frames hold {expected:,}. "
        "Correct the file, or empty it to mark the frame as missing."
    )


def _read_small_files(paths: list[str], part: Part) -> tuple[Floats, Integers]:
    """Return all the files' numbers, and how many each has. Plain ones are parsed in one call."""
    contents = [_start_of(path) for path in paths]
    if all(len(content) < _SMALL_FILE and content.isascii() for content in contents):
        filled = np.array([bool(content) and not content.isspace() for content in contents])
        files = buffers.take(buffers.from_bytes(contents), np.flatnonzero(filled))
        cells, widths = split_cells(files, SPACES, padded=True)
        if (numbers := cast(cells)) is not None:
            counts = np.zeros(len(paths), np.int64)
            counts[filled] = widths
            return numbers, counts
    each = [
        _read_any(path, part) if data.strip() else np.empty(0)
        for path, data in zip(paths, contents, strict=True)
    ]
    return np.concatenate(each), np.array([len(numbers) for numbers in each])


def _start_of(path: str) -> bytes:
    # Three system calls; a file object makes twice as many, and there may be 100,000 files.
    descriptor = os.open(path, _READ_BYTES)
    try:
        return os.read(descriptor, _SMALL_FILE)
    finally:
        os.close(descriptor)


def _read_any(path: str, part: Part) -> Floats:
    table = open_table(Path(path), part.spec.dialect())
    columns = range(len(table.heading.names))
    return np.concatenate([np.empty(0), *(block.numbers(columns).ravel() for block in table.blocks)])
