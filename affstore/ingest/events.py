"""Labels that come as events. Every way of writing them is read into intervals with a start and an end."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase

import numpy as np

from affstore.errors import InputError, listing
from affstore.formats.table import Floats
from affstore.ingest.columns import (
    Roles,
)
from affstore.ingest.discovery import Part
from affstore.ingest.event_columns import STATUSES, decimal_mark, edge_of
from affstore.ingest.findings import Findings
from affstore.ingest.labels import as_text, is_word, matches_label
from affstore.ingest.spec import FileSpec, union
from affstore.ingest.streams import Cells, Context, Stream
from affstore.names import normalised

_NOBODY = ("nofocalsubject", "")
POINT_EVENTS = "{count} [event has|events have] no duration, so [it labels|they label] no unit."


class _Unvalued(str):
    """Stands for an empty annotation. It holds the class that a tier with no values at all would have."""


def intervals(stream: Stream, cells: Cells, roles: Roles, findings: Findings) -> Iterator[Stream]:
    """Divide one sequence's events by actor and tier, and give each its end. The values stay text."""
    none = np.full(len(stream), None, object)
    keys = zip(cells.get("actor", none), *(cells[column] for column in roles.tiers), strict=True)
    rows_of: dict[tuple[str | None, ...], list[int]] = defaultdict(list)
    for row, key in enumerate(keys):
        if None in key[1:]:
            raise InputError(f"{stream.where(row)} has no tier. Fill it in, or remove the row.")
        rows_of[key].append(row)
    # --label names either the column of values or the tiers to take.
    picks = list(stream.spec.label)
    if "tier" not in roles.columns.tool.roles:
        picks = [text for text in picks if not roles.columns.matching(text.rpartition("=")[2])]
    findings.matched |= {("label", text) for text in stream.spec.label if text not in picks}
    dialect = replace(stream.heading.dialect, decimal=decimal_mark(roles))
    stream = replace(stream, heading=replace(stream.heading, dialect=dialect))
    yield replace(stream.take(slice(0, 0)), values={})  # shows that the sequence was coded
    for (actor, *tiers), rows in rows_of.items():
        own = replace(
            stream.take(np.array(rows)), actor=None if normalised(actor or "") in _NOBODY else actor
        )
        if tiers:
            tier = " ".join(map(str, tiers))
            findings.offered[tier] = None
            if (name := _dimension_of(tier, picks, actor)) is None:
                continue
            values = cells[roles.value][rows] if roles.value is not None else none[rows]
            values[~values.astype(bool)] = np.array([_Unvalued(tiers[-1] if name == tier else name)], object)
            own.values = {name: [values]}
        else:
            own.values = {
                key: raters or [np.full(len(rows), key, object)] for key, raters in own.values.items()
            }
            if not roles.log:
                own.silent = {
                    key: ~np.any([t.astype(bool) for t in raters], axis=0)
                    for key, raters in own.values.items()
                }
        yield _with_ends(own, {role: column[rows] for role, column in cells.items()}, roles)


def _dimension_of(tier: str, picks: Sequence[str], actor: str | None = None) -> str | None:
    """The dimension that --label makes of a tier, or None if it leaves the tier out."""
    for name, renamed, glob in (text.partition("=") for text in picks):
        if renamed and (tier.lower() == glob.lower() or fnmatchcase(tier.lower(), glob.lower())):
            return name
    plain = (text for text in picks if "=" not in text)
    is_picked = any(matches_label(name, text) for text in plain for name in (tier, f"{actor} {tier}"))
    return tier if is_picked or not picks else None


def _with_ends(stream: Stream, cells: Cells, roles: Roles) -> Stream:
    start = stream.clock.time
    assert start is not None
    if (absent := ~np.isfinite(start)).any():
        raise InputError(f"{stream.where(absent.argmax())}: the event has no start.")
    end = start + cells["duration"] if "duration" in cells else np.full(len(start), np.nan)
    statuses = [edge_of(cell, STATUSES) for cell in cells.get("status", [None] * len(start))]
    rows = np.arange(len(start))
    if stream.clock.end is not None:
        end = stream.clock.end
    elif roles.log:
        order = np.argsort(start, kind="stable")
        end[order] = np.append(start[order][1:], np.inf)
    elif None in statuses and "status" in cells:
        row = statuses.index(None)
        raise InputError(
            f"{stream.where(row)}: the status is {cells['status'][row] or 'empty'}. Write START, STOP or "
            "POINT there, or remove the row. If another column says so, name it with --status-column."
        )
    elif "status" in cells:
        rows = _pair_starts_and_stops(stream, statuses, end)
    if (backwards := end < start).any():
        raise InputError(f"{stream.where(backwards.argmax())}: the event ends before it starts.")
    # Lists of stimuli and responses give an instant no duration, which only a background would distort.
    if stream.clock.end is not None or stream.spec.background is not None:
        for row in (row for row in rows[np.isnan(end[rows])] if statuses[row] != "point"):
            raise InputError(
                f"{stream.where(row)}: the event has no end. Fill it in, or remove the row. "
                "A point event ends where it starts, and has the duration 0."
            )
    clock = replace(stream.clock, end=np.where(np.isnan(end), start, end), frame=None)
    return replace(stream, clock=clock).take(rows)


def _pair_starts_and_stops(stream: Stream, statuses: list[str | None], ends: Floats) -> np.ndarray:
    """Fill in the end of each START from the STOP of the same label. Returns the rows that are events."""
    times = stream.clock.time
    assert times is not None
    labels = list(zip(*(trace for raters in stream.values.values() for trace in raters), strict=True))
    started: dict[tuple[str | None, ...], list[int]] = {}

    def name(row: int) -> str:
        return listing(filter(None, labels[row])) if any(labels[row]) else "an event"

    for row in np.argsort(times, kind="stable").tolist():
        if statuses[row] == "start":
            started.setdefault(labels[row], []).append(row)
        elif statuses[row] == "stop":
            # A STOP need not repeat all that its START says.
            said = [
                (n, cell) for n, cell in enumerate(labels[row]) if cell and not isinstance(cell, _Unvalued)
            ]
            fitting = [key for key in started if all(key[n] == cell for n, cell in said)]
            key = labels[row] if labels[row] in started or len(fitting) != 1 else fitting[0]
            if key not in started:
                problem = "several have started" if fitting else "has not started"
                raise InputError(
                    f"{stream.where(row)}: {name(row)} stops, but {problem}. Give it the labels of its "
                    "START, or name the column that they share with --label."
                )
            ends[started[key].pop(0)] = times[row]
            if not started[key]:
                del started[key]
    for row in (row for rows in started.values() for row in rows if np.isnan(ends[row])):
        raise InputError(f"{stream.where(row)}: {name(row)} starts, but never stops. Add its STOP.")
    order = np.argsort(times, kind="stable")
    return order[[statuses[row] != "stop" for row in order]]


def finish(found: dict[Part, list[Stream]], context: Context, findings: Findings) -> dict[Part, list[Stream]]:
    """Name the dimensions and read the values of one kind of events, alike in all its files."""
    kind = next(iter(found)).spec
    _name_actors(found, findings)
    streams = [stream for some in found.values() for stream in some]
    _include_last_frames([stream for stream in streams if stream.clock.names_last and len(stream)])
    dimensions = union(name for stream in streams for name in stream.values)
    for dimension in dimensions:
        _read_values(
            dimension, [stream for stream in streams if dimension in stream.values], context, findings
        )
    if kind.background is not None:
        types = {name: raters[0].dtype for stream in streams for name, raters in stream.values.items()}
        # Labels that come alone, and share no tier with the earlier ones, are another pass of coding.
        comes_alone = context.options.label_files and not context.options.feature_files
        is_other_pass = comes_alone and types and types.keys().isdisjoint(kind.dimensions)
        for name in (*(() if is_other_pass else kind.dimensions), *_declared_tiers(streams, kind)):
            if not kind.label or any(matches_label(name, label) for label in kind.label):
                types.setdefault(name, np.dtype(object if name in context.text_dimensions else float))
        _add_what_never_occurs(found, types)
    for some in found.values():
        _make_raters_of_tiers(some, kind)
    return {part: [stream for stream in some if stream.values] for part, some in found.items()}


def _declared_tiers(streams: list[Stream], kind: FileSpec) -> list[str]:
    """ELAN's and Praat's files list their tiers, even those with no annotation."""
    headings = [s.heading for s in streams if s.heading.tool and "tier" in s.heading.tool.roles]
    tiers = union(tier for heading in headings for tier in heading.classes.get(0, ()))
    return [] if kind.tier_column else [name for tier in tiers if (name := _dimension_of(tier, kind.label))]


def _make_raters_of_tiers(streams: list[Stream], kind: FileSpec) -> None:
    """Tiers that --label NAME=GLOB gave one name are fused as the files of several raters are."""
    counts = Counter((stream.sequence, stream.rater, *stream.values) for stream in streams)
    for number, stream in enumerate(streams if any("=" in text for text in kind.label) else ()):
        if len(stream) and counts[stream.sequence, stream.rater, *stream.values] > 1:
            stream.heading = replace(stream.heading, origin=f"{stream.heading.origin}, tier {number}")
            stream.rater = stream.heading.origin


def _name_actors(found: dict[Part, list[Stream]], findings: Findings) -> None:
    """Where a recording has several coded subjects, each has dimensions of their own in every recording."""
    kind = next(iter(found)).spec
    casts: dict[object, set[str]] = defaultdict(set)
    for part, streams in found.items():
        for stream in filter(_lasts, streams):
            casts[_recording(part, stream)].add(stream.actor or "")
    if not kind.actors and all(len(cast) < 2 for cast in casts.values()):
        for part, streams in found.items():
            # Anyone else has only point events, which label no unit.
            others = [s for s in streams if len(s) and casts[_recording(part, s)] - {s.actor or ""}]
            findings.warn(POINT_EVENTS, part.file_name, sum(map(len, others)))
            found[part] = [stream for stream in streams if not any(stream is other for other in others)]
        return
    actors = sorted(set().union(*casts.values()) - {""})
    findings.info(f"Several subjects are coded, so each has dimensions of their own: {listing(actors)}.")
    findings.learn(kind, "actors", actors)
    for dimension in kind.dimensions if not kind.actors else ():
        findings.changes[dimension] = f"it had one coded subject, and these files have {listing(actors)}"
    for stream in (stream for streams in found.values() for stream in streams if stream.actor):
        stream.values = {f"{stream.actor} {name}": raters for name, raters in stream.values.items()}
        stream.silent = {f"{stream.actor} {name}": mask for name, mask in stream.silent.items()}


def _lasts(stream: Stream) -> bool:
    return len(stream) > 0 and bool((np.asarray(stream.clock.end) > np.asarray(stream.clock.time)).any())


def _recording(part: Part, stream: Stream) -> object:
    return tuple(part.identity.items()), stream.sequence, stream.rater


def _include_last_frames(streams: list[Stream]) -> None:
    """An event includes its last frame or sample, unless events are seen to end where the next begins."""
    clocks = [(np.asarray(stream.clock.time), np.asarray(stream.clock.end)) for stream in streams]
    touching = sum(np.isin(end[end > start], start).sum() for start, end in clocks)
    if touching <= sum(np.isin(end + 1, start).sum() for start, end in clocks):
        for stream, (_, end) in zip(streams, clocks, strict=True):
            stream.clock = replace(stream.clock, end=end + 1)


def _read_values(dimension: str, streams: list[Stream], context: Context, findings: Findings) -> None:
    kind = streams[0].spec
    cells = np.concatenate([trace for stream in streams for trace in stream.values[dimension]])
    said = ~np.concatenate(
        [
            stream.silent.get(dimension, np.zeros(len(stream), bool))
            for stream in streams
            for _ in stream.values[dimension]
        ]
    )
    # A tier that has no value in any file only says when it is on.
    empty = np.array([isinstance(cell, _Unvalued) for cell in cells], bool)
    had_numbers = dimension in {*kind.dimensions} - context.text_dimensions and not context.options.replace
    cells[empty] = list(map(str, cells)) if empty.all() and not had_numbers else None
    with_commas = (s for s in streams if any("," in (cell or "") for t in s.values[dimension] for cell in t))
    decimal = kind.decimal or ("," if {s.heading.dialect.decimal for s in with_commas} == {","} else ".")
    reader = context.label_reader(dimension, kind, streams[0].heading, findings)
    read = reader.read_all(cells[said], decimal, grouping=bool(kind.decimal))
    if kind.background is not None and is_word(kind.background):
        read = as_text(read)
    values = np.full(len(cells), None).astype(read.dtype)
    values[said] = read
    start = 0
    for stream in streams:
        raters = len(stream.values[dimension])
        stream.values[dimension] = list(values[start : start + raters * len(stream)].reshape(raters, -1))
        start += raters * len(stream)


def _add_what_never_occurs(found: dict[Part, list[Stream]], types: dict[str, np.dtype]) -> None:
    """A coded recording that lacks a behaviour is all background, not unlabelled."""
    seen: dict[object, set[str]] = defaultdict(set)
    for part, streams in found.items():
        for stream in streams:
            seen[_recording(part, stream)].update(stream.values)
    for part, streams in found.items():
        for stream in [stream for stream in streams if not stream.values]:
            wanted = [part.names["dimension"]] if "dimension" in part.names else types
            lacking = [
                name for name in wanted if name in types and name not in seen[_recording(part, stream)]
            ]
            stream.values = {name: [np.empty(0, types[name])] for name in lacking}
            stream.clock = replace(stream.clock, end=np.empty(0))
            seen[_recording(part, stream)].update(lacking)
