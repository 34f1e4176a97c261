"""Labels and timings that come as intervals, as ELAN and BORIS export them."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from affstore.errors import InputError, listing
from affstore.formats.clock import parse_seconds
from affstore.formats.table import Block, Floats, Texts
from affstore.ingest.clocks import read_seconds
from affstore.ingest.columns import Roles
from affstore.ingest.pairing import Part
from affstore.ingest.streams import Clock, Stream, Values
from affstore.ingest.values import as_number, as_text, is_labelled, is_text, unlabelled

# Times closer than this are the same time, written with different rounding.
INSTANT = 1e-6
_VALUE_NAMES = ("value", "annotation", "behavior", "behaviour")
_TIERED = ""


def find_timing_columns(roles: Roles) -> None:
    if "end" not in roles.single:
        if roles.columns.named or len(roles.columns.names) < 2:
            raise InputError(f"{roles.columns.origin} needs the columns start and end to give timings.")
        roles.single |= {"time": 0, "end": 1}


def find_annotation_columns(block: Block, roles: Roles, part: Part) -> bool:
    """Find the tier and value of a file of intervals. Say whether that has settled its labels."""
    columns, reading = roles.columns, part.reading
    if not columns.named and not reading.names and not roles.labels and "time" not in roles.single:
        _find_by_content(block, roles)
    if "end" not in roles.single:
        return False
    if "behavior" in columns.plain:
        roles.single.pop("subject", None)  # to BORIS, whoever acts in this one interval
    tier = columns.require(reading.tier_column, "--tier-column") if reading.tier_column else None
    tier = roles.single.get("tier", columns.called(["tier"], set())) if tier is None else tier
    value = columns.called(_VALUE_NAMES, set()) if columns.named else len(columns.names) - 1
    if tier is not None:
        value = columns.called(["label"], set()) if value is None else value
        if value is None:
            raise InputError(f"{columns.origin} has tiers but no column named value or annotation.")
        roles.single["tier"], roles.labels = tier, {_TIERED: [value]}
        return True
    if roles.labels or value is None:
        roles.excluded |= {
            c for c, name in enumerate(columns.plain) if name.startswith(("duration", "begin", "end"))
        }
        return False
    names = [label for label in reading.labels if "=" not in label]
    dimension = part.names.get("dimension") or (names[0] if len(names) == 1 else None)
    if dimension is None and not columns.named:
        raise InputError(f"{columns.origin} does not name its labels. Name them with --label NAME.")
    roles.labels = {dimension or columns.plain[value]: [value]}
    return True


def _find_by_content(block: Block, roles: Roles) -> None:
    """ELAN writes no header: a tier, perhaps a participant, times in one or more formats, a value."""
    before_value = range(len(roles.columns.names) - 1)
    first_row = {column: block.text(column)[0] for column in before_value[:12]}
    filled = {column: cell for column, cell in first_row.items() if cell is not None}
    timed = [
        c for c, cell in filled.items() if as_number(cell) is not None or parse_seconds(cell) is not None
    ]
    words = [column for column in filled if column not in timed]
    if len(timed) < 2 or (not words and block.are_numeric([len(before_value)])[0]):
        return
    start = read_seconds(block, timed[0], None)
    for column in timed[1:]:
        end = read_seconds(block, column, None)
        if not (np.allclose(end, start, atol=2e-3) or np.allclose(end / 1000, start, atol=2e-3)):
            if (end >= start).all():
                roles.single |= {"time": timed[0], "end": column} | ({"tier": words[0]} if words else {})
            return


def by_tier(stream: Stream, tiers: Texts, part: Part) -> Iterator[Stream]:
    """Make each tier a dimension of its own."""
    for tier in dict.fromkeys(tiers.tolist()):
        rows = np.flatnonzero(tiers == tier)
        if tier is None:
            raise InputError(f"{stream.where(rows[0])} has no tier. Fill it in, or remove the row.")
        own = stream.take(rows)
        cells = own.values[_TIERED][0]
        numbers = [np.nan if cell is None else as_number(cell) for cell in cells]
        yield replace(own, values={tier: [cells if None in numbers else np.array(numbers, np.float64)]})


def label_units(units: Clock, stream: Stream, values: Values, background: str | None) -> Values:
    """Give each unit the value in force at its time, or for the longest part of its span."""
    if background is not None and (is_text(values) or as_number(background) is None):
        values = as_text(values)
    between = unlabelled(1, values)
    if background is not None:
        between[0] = background if is_text(values) else as_number(background)
    edges, pieces = _partition(stream, values, between)
    assert units.time is not None
    first = np.searchsorted(edges, units.time + INSTANT)
    labels = pieces[first]
    if units.end is not None:
        last = np.searchsorted(edges, units.end - INSTANT)
        for unit in np.flatnonzero(last > first):
            cuts = [units.time[unit], *edges[first[unit] : last[unit]], units.end[unit]]
            labels[unit] = _longest(pieces[first[unit] : last[unit] + 1], np.diff(cuts), between[0])
    return labels


def _partition(stream: Stream, values: Values, between: Values) -> tuple[Floats, Values]:
    """Cut all of time into pieces: one more piece than there are edges."""
    start, end = stream.clock.time, stream.clock.end
    assert start is not None and end is not None
    spans: list[list[float]] = []
    rows: list[int] = []
    for row in np.argsort(start, kind="stable").tolist():
        if not (end[row] > start[row] and is_labelled(values[row : row + 1])[0]):
            continue
        if not spans or start[row] >= spans[-1][1] - INSTANT:
            spans.append([max(start[row], spans[-1][1]) if spans else start[row], end[row]])
            rows.append(row)
        elif values[row] == values[rows[-1]]:
            spans[-1][1] = max(spans[-1][1], end[row])
        else:
            raise InputError(
                f"{stream.where(row)}: {listing(values[[row, rows[-1]]])} overlap, so a unit would have two "
                "labels. Put them on different tiers; --tier-column Behavior makes each behaviour a "
                "dimension."
            )
    pieces = np.repeat(between, 2 * len(rows) + 1)
    pieces[1::2] = values[rows]
    return np.array(spans, np.float64).ravel(), pieces


def _longest(pieces: Values, lengths: Floats, otherwise: object) -> object:
    totals: dict[object, float] = defaultdict(float)
    known = is_labelled(pieces)
    for value, length in zip(pieces[known].tolist(), lengths[known].tolist(), strict=True):
        totals[value] += length
    return max(totals, key=totals.__getitem__, default=otherwise)
