"""Makes each unit's features of a stream's rows, a batch at a time, in bounded memory."""

import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from affstore.errors import InputError
from affstore.formats.table import BLOCK_CELLS, Integers
from affstore.ingest.alignment import Aligned
from affstore.ingest.findings import Findings
from affstore.ingest.recordings import summarised_by
from affstore.ingest.streams import Context, Stream
from affstore.ingest.windows import Windows, around, means
from affstore.warehouse.staging import FeatureRows

# The most cells that are read, or made, at once.
BATCH_CELLS = 4 * BLOCK_CELLS

Matrix = NDArray[np.float32]
Read = Callable[[Integers], Matrix]


def feature_rows(
    name: str,
    key: str,
    stream: Stream,
    windows: Windows,
    aligned: Aligned,
    context: Context,
    findings: Findings,
) -> FeatureRows:
    """Give sequence `name` its feature set `key`. `windows` are the rows of the units themselves."""
    spool, summary, clock = stream.features[key], context.summary(key), aligned.clock_of(stream)

    def read(rows: Integers) -> Matrix:
        return spool.read(stream.places[rows])

    own_way = summary.extractor if summary.extractor and summary.extractor.summarises else None
    if summary.is_default and not own_way:
        batches = means(windows, read, len(spool.names))
        return FeatureRows(spool.names, (batch.astype(np.float32, copy=False) for batch in batches))
    if summary.window:
        if clock.time is None:
            raise stream.needs_times()
        if aligned.clock.end is None:
            raise InputError(f"The set {key!r} has a --window, which needs --units SECONDS.")
        windows = around(aligned.clock, clock.time, summary.window)
        if summary.window < aligned.clock.end[0] - np.asarray(aligned.clock.time)[0]:
            text = "--window is shorter than a unit, so {count} feature [row was|rows were] left out."
            findings.warn(text, name, len(stream) - windows.rows_used(len(stream)))
    if windows.size.max() > 1:
        findings.summarised.add(key)
    else:
        findings.warn(
            f"{{count}} [sequence has|sequences have] at most one row of the set {key!r} for each unit, so "
            "the functionals have nothing to summarise.",
            name,
        )
    if "slope" in summary.functionals and len(stream) > 1:
        findings.slopes.setdefault((key, "frame" if clock.time is None else "second"), name)
    features = context.features.get(key) or summary.names(spool.names)
    if own_way:
        pieces = (read(np.arange(first, first + size)) for first, size in zip(*windows, strict=True))
        return FeatureRows(features, summarised_by(own_way, pieces, features, name, findings))
    places = {column: place for place, column in enumerate(spool.names)}
    sources = [summary.source(feature) for feature in features]
    columns = [places[column] for column, _ in sources]
    functionals = [summary.functionals.index(functional) for _, functional in sources]
    ticks = clock.frame if clock.time is None else clock.time
    found = summaries(windows, read, len(places), summary.functionals, ticks, context.scratch)
    return FeatureRows(features, (batch[:, functionals, columns] for batch in found))


def summaries(
    windows: Windows,
    read: Read,
    width: int,
    functionals: Sequence[str],
    ticks: np.ndarray | None,
    scratch: Path | None,
) -> Iterator[Matrix]:
    """Yield batches of (units, functionals, columns)."""
    from affstore.functionals import summarise  # Numba takes longer to import than a small ingest

    for first, stop in _batches(windows, width, len(functionals)):
        start, end = int(first.min()), int(stop.max())
        own = None if ticks is None else ticks[start:end]
        with np.errstate(over="ignore"):  # a slope that is too steep to store is missing
            parts = [
                summarise(values, first - start, stop - start, functionals, own, np.float32)
                for values in _column_groups(read, start, end, width, scratch)
            ]
        yield np.concatenate(parts, axis=2)


def _batches(windows: Windows, width: int, depth: int) -> Iterator[tuple[Integers, Integers]]:
    """Yield the first and stop rows of consecutive windows that lie close together."""
    first, stop = windows.first, windows.first + windows.size
    most_units = max(1, BATCH_CELLS // (width * depth))
    # Rows that two batches share are read twice. In twice a window's length, half of them are new.
    most_rows = max(BATCH_CELLS // width, 2 * int(windows.size.max()))
    start = 0
    while start < len(first):
        ahead = slice(start, start + most_units)
        spans = np.maximum.accumulate(stop[ahead]) - np.minimum.accumulate(first[ahead])
        end = start + int(np.searchsorted(spans, most_rows, "right"))
        yield first[start:end], stop[start:end]
        start = end


def _column_groups(read: Read, start: int, end: int, width: int, scratch: Path | None) -> Iterator[Matrix]:
    """Yield these rows, in as many columns at a time as fit in a batch. A percentile needs a whole column."""
    if (end - start) * width <= BATCH_CELLS:
        yield read(np.arange(start, end))
        return
    height, breadth = max(1, BATCH_CELLS // width), max(1, BATCH_CELLS // (end - start))
    tiles = [(top, min(height, end - start - top)) for top in range(0, end - start, height)]
    # Going through all the rows for each group would take quadratic time, so transpose them once, in tiles.
    with tempfile.TemporaryFile(dir=scratch) as file:
        for top, rows in tiles:
            file.write(np.ascontiguousarray(read(np.arange(rows) + start + top).T).data)
        for left in range(0, width, breadth):
            group = np.empty((min(breadth, width - left), end - start), np.float32)
            for top, rows in tiles:
                file.seek((top * width + left * rows) * group.itemsize)
                cells = file.read(len(group) * rows * group.itemsize)
                group[:, top : top + rows] = np.frombuffer(cells, np.float32).reshape(-1, rows)
            yield group.T
