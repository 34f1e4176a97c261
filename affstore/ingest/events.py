"""Labels that come as events. Every way of writing them is read into intervals with a start and an end."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise

import numpy as np

from affstore.errors import InputError, listing
from affstore.formats.table import Floats, Texts, normalised
from affstore.ingest.columns import DURATION, END, EVENT_END, EVENT_START, TIME_UNITS, Columns, Roles
from affstore.ingest.discovery import Part
from affstore.ingest.findings import Findings
from affstore.ingest.labels import as_number, as_text, matches_label
from affstore.ingest.spec import union
from affstore.ingest.streams import Cells, Context, Stream

_VALUE_NAMES = ("value", "annotation", "behavior", "behaviour")
_STARTS = ("start", "begin", "onset", "statestart")
_STOPS = ("stop", "end", "offset", "statestop")
_POINTS = ("point", "statepoint")
_NOBODY = ("nofocalsubject", "")
_MOST_UNNAMED_COLUMNS = 16
POINT_EVENTS = "{count} [event has|events have] no duration, so [it labels|they label] no unit."


def find_timing_columns(roles: Roles) -> None:
    roles.assign("end", EVENT_END)
    if not {"time", "end"} <= roles.single.keys():
        if roles.columns.named or len(roles.columns.names) < 2:
            raise InputError(f"{roles.columns.origin} needs the columns start and end to give timings.")
        roles.single |= {"time": 0, "end": 1}


def find_event_columns(roles: Roles, findings: Findings) -> bool:
    """Find when a label file's events start and end, and what they are. Say if that settles its labels."""
    columns, spec = roles.columns, roles.part.spec
    roles.tiers = roles.named_by("tier_column", "--tier-column")
    roles.single = {role: column for role, column in roles.single.items() if column not in roles.tiers}
    _find_ends(roles, findings)
    has_start = roles.single.keys() & {"time", "frame"}
    if not (columns.named or spec.names or roles.labels or has_start):
        _find_by_content(roles, findings)
    roles.events = lasts_until_next(roles) or bool(roles.single.keys() & {"end", "duration", "status"})
    if not roles.events:
        if "tier_column" in spec.given and spec.tier_column:
            raise InputError(f"{columns.origin} has tiers, but no ends. Name their column with --end-column.")
        return False
    if not roles.single.keys() & {"time", "frame"}:
        raise InputError(f"{columns.origin} has events with no start. Name it with --label-time-column.")
    roles.excluded |= {column for column, name in enumerate(columns.plain) if name in TIME_UNITS}
    return _find_values(roles)


def lasts_until_next(roles: Roles) -> bool:
    asked = roles.part.spec.end_column == "next" and not roles.columns.exactly("next")
    return asked or roles.columns.tool.state_log


def _find_ends(roles: Roles, findings: Findings) -> None:
    columns, spec = roles.columns, roles.part.spec
    if lasts_until_next(roles):
        return
    for role in ("end", "duration", "status"):
        if named := roles.named_by(f"{role}_column", f"--{role}-column"):
            roles.single[role] = named[0]
    start = roles.single.get("time", roles.single.get("frame"))
    if start is None:
        return
    if not roles.single.keys() & {"end", "duration", "status"}:
        is_start = columns.plain[start] in EVENT_START or bool(spec.time_column or spec.frame_column)
        roles.assign("end", EVENT_END if is_start else END)
    if "end" in roles.single:
        return
    # A file's only other column is its label, whatever it is called or holds.
    if len(roles.free) + len(roles.labels) + len(roles.tiers) > 1:
        roles.assign("duration", DURATION)
        roles.assign("status", named=[] if "status" in roles.single else _status_columns(roles))
    follows = start + 1
    if roles.single.keys() & {"duration", "status"} or follows not in roles.free:
        return
    if (roles.labels or len(roles.free) > 1) and _ends_each_row(columns, start, follows):
        roles.single["end"] = follows
        findings.info(f"Read the labels as events that end at {columns.names[follows]!r}.")


def _status_columns(roles: Roles) -> list[int]:
    texts = [column for column in roles.free[:50] if roles.columns.numbers(column) is None]
    found = {c: {normalised(cell or "") for cell in set(roles.columns.block.text(c))} for c in texts}
    return [c for c, cells in found.items() if cells & {*_STARTS} and cells <= {*_STARTS, *_STOPS, *_POINTS}]


def _ends_each_row(columns: Columns, start: int, end: int) -> bool:
    """A column that always lies between its row's time and the next row's is no rating."""
    starts, ends = columns.seconds(start), columns.seconds(end)
    if starts is None or ends is None or (columns.named and len(starts) < 3):
        return False
    return bool((ends > starts).all() and (ends[:-1] <= starts[1:]).all())


def _find_by_content(roles: Roles, findings: Findings) -> None:
    """Read a file with no header, where it can mean only one thing. ELAN and Audacity export such files."""
    columns, width = roles.columns, len(roles.columns.names)
    if not 3 <= width <= _MOST_UNNAMED_COLUMNS:
        return
    times = {c: seconds for c in range(width) if (seconds := columns.seconds(c)) is not None}
    cells = {column: columns.block.text(column) for column in range(width)}
    texts = [c for c in range(width) if c not in times and any(cells[c]) and not _are_file_names(cells[c])]
    spans = _possible_spans(times, cells[texts[0]]) if texts else []
    if not spans:
        return
    start, end, last = spans[0]
    before = [c for c in range(start) if any(cells[c])]
    after = [c for c in sorted([*times, *texts]) if c > last]
    # ELAN writes a tier, a participant, times in one or more formats, a value and a file, with tabs.
    is_tabbed = columns.block.heading.separator == "\t" and texts[0] == 0
    is_elan = is_tabbed and (start == 2 or (not after and last < width - 1))
    names = [column for column in before if not (is_elan and column == 1)] + after
    if not is_elan and len(names) == 2 and names[1] in times and _is_code(times[names[1]], cells[names[0]]):
        findings.info(
            f"Left out column {names.pop() + 1} of the label files, as it only numbers the classes."
        )
    is_tier = names[0] in roles.tiers or not set(roles.part.spec.label).isdisjoint(cells[names[0]])
    two_meanings = (
        len(names) == 2 and names[1] in times and not (is_elan or is_tier or (is_tabbed and last > end))
    )
    if len(spans) > 1 or len(names) > 2 or names[0] in times or two_meanings:
        raise InputError(
            f"{columns.origin} has no header, and its {width} columns could be read as events in more than "
            "one way. Give their positions with --label-time-column, --end-column and --label NAME=POSITION, "
            "and with --tier-column or --sequence-column if it has those."
        )
    roles.single |= {"time": start, "end": end}
    roles.excluded |= set(range(width)) - {*names, start, end}
    if is_elan or len(names) == 2:
        roles.tiers = names[:1]


def _possible_spans(times: dict[int, Floats], names: Texts) -> list[tuple[int, int, int]]:
    """List the columns that may be a start and an end, each with the last column of times after them."""
    formats: dict[int, int] = {}  # from the first to the last of the columns that give the same times
    for column, seconds in times.items():
        first = next((c for c, last in formats.items() if last == column - 1), column)
        same = any(np.allclose(seconds / scale, times[first], atol=2e-3, rtol=0) for scale in (1, 1000))
        formats[first if same else column] = column
    pairs = [(a, b) for a, b in pairwise(formats) if formats[a] + 1 == b and (times[b] >= times[a]).all()]
    with_duration = [
        (start, end, formats[duration])
        for start, end in pairs
        if (duration := formats[end] + 1) in formats
        and np.allclose(times[end] - times[start], times[duration], atol=3e-3, rtol=0)
    ]
    return with_duration or [
        (start, end, formats[end])
        for start, end in pairs
        if not _mostly_overlap(times[start], times[end], names)
    ]


def _mostly_overlap(starts: Floats, ends: Floats, names: Texts) -> bool:
    """Events of one name seldom overlap, where a time and a large rating would seem to."""
    order = np.lexsort((starts, names.astype(str)))
    same_name = names[order][1:] == names[order][:-1]
    return bool(2 * (ends[order][:-1] > starts[order][1:])[same_name].sum() > same_name.sum())


def _are_file_names(cells: Texts) -> bool:
    return all(cell and cell.lower().endswith(".eaf") for cell in cells)


def _is_code(numbers: Floats, names: Texts) -> bool:
    """Say whether the numbers only count the rows or their classes, from 0 or 1."""
    pairs = set(zip(names.tolist(), numbers.tolist(), strict=True))
    counts_rows = (np.diff(numbers) == 1).all()
    distinct = np.unique(numbers)
    is_count = len(distinct) > 1 and distinct[0] in (0, 1) and (np.diff(distinct) == 1).all()
    return bool(is_count and (counts_rows or len(pairs) == len(distinct) == len(set(names))))


def _find_values(roles: Roles) -> bool:
    columns, part = roles.columns, roles.part
    tier = columns.called([*columns.tool.roles.get("tier", ()), "tier"], roles.taken)
    if not roles.tiers and tier is not None:
        roles.tiers = [tier]
    free = [column for column in roles.free if columns.names[column] and not columns.is_bookkeeping(column)]
    usual = [*columns.tool.roles.get("value", ()), *_VALUE_NAMES, *(["label"] if roles.tiers else [])]
    value = columns.called(usual, roles.taken) if columns.named else next(iter(free), None)
    if not (columns.named or roles.labels) and len(free) > 1:
        raise InputError(
            f"{columns.origin} has no header. Say which is the label with --label NAME=POSITION."
        )
    if roles.tiers:
        named = [column for found in roles.labels.values() for column in found if column not in roles.tiers]
        if value is None and len(free) == 1 and not columns.tool.name:
            value = free[0]
        roles.value, roles.labels = named[0] if named else value, {}
        return True
    if roles.labels or (value is None and free):
        return bool(roles.labels)
    asked = [label for label in part.spec.label if "=" not in label]
    dimension = part.names.get("dimension") or (asked[0] if len(asked) == 1 else None)
    if value is not None:
        dimension = dimension or (columns.plain[value] if columns.named else "label")
    elif dimension is None:
        raise InputError(f"{columns.origin} holds only times. Name what happens in them with --label NAME.")
    roles.labels = {dimension: [] if value is None else [value]}
    return True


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
    picks = [text for text in stream.spec.label if not roles.columns.matching(text.rpartition("=")[2])]
    findings.matched |= {("label", text) for text in stream.spec.label if text not in picks}
    yield replace(stream.take(slice(0, 0)), values={})  # shows that the sequence was coded
    for (actor, *tiers), rows in rows_of.items():
        own = replace(
            stream.take(np.array(rows)), actor=None if normalised(actor or "") in _NOBODY else actor
        )
        if tiers:
            name = " ".join(map(str, tiers))
            findings.offered[name] = None
            if picks and not any(matches_label(n, text) for text in picks for n in (name, f"{actor} {name}")):
                continue
            values = cells[roles.value][rows] if roles.value is not None else none[rows]
            # A tier whose events have no values only says when it is on.
            own.values = {name: [values if any(values) else np.full(len(rows), tiers[-1], object)]}
        else:
            own.values = {
                key: raters or [np.full(len(rows), key, object)] for key, raters in own.values.items()
            }
            if not lasts_until_next(roles):
                own.silent = {
                    key: ~np.any([t.astype(bool) for t in raters], axis=0)
                    for key, raters in own.values.items()
                }
        yield _with_ends(own, {role: column[rows] for role, column in cells.items()}, roles)


def _with_ends(stream: Stream, cells: Cells, roles: Roles) -> Stream:
    start = stream.clock.time
    assert start is not None
    if (absent := ~np.isfinite(start)).any():
        raise InputError(f"{stream.where(absent.argmax())}: the event has no start.")
    end = start + cells["duration"] if "duration" in cells else np.full(len(start), np.nan)
    rows = np.arange(len(start))
    if stream.clock.end is not None:
        end = stream.clock.end
    elif lasts_until_next(roles):
        order = np.argsort(start, kind="stable")
        end[order] = np.append(start[order][1:], np.inf)
    elif "status" in cells:
        rows = _pair_starts_and_stops(stream, cells["status"], end)
    if (backwards := end < start).any():
        raise InputError(f"{stream.where(backwards.argmax())}: the event ends before it starts.")
    # A point event has no end.
    clock = replace(stream.clock, end=np.where(np.isnan(end), start, end), frame=None)
    return replace(stream, clock=clock).take(rows)


def _pair_starts_and_stops(stream: Stream, statuses: Texts, ends: Floats) -> np.ndarray:
    """Fill in the end of each START from the STOP of the same label. Returns the rows that are events."""
    times = stream.clock.time
    assert times is not None
    labels = list(zip(*(trace for raters in stream.values.values() for trace in raters), strict=True))
    started: dict[object, list[int]] = defaultdict(list)
    events = []
    for row in np.argsort(times, kind="stable").tolist():
        status = normalised(statuses[row] or "")
        if status in _STOPS and started[labels[row]]:
            ends[started[labels[row]].pop(0)] = times[row]
        elif status in _STOPS:
            raise InputError(f"{stream.where(row)}: {listing(labels[row])} stops, but has not started.")
        elif status in _STARTS or status in _POINTS:
            events.append(row)
            if status in _STARTS:
                started[labels[row]].append(row)
        else:
            raise InputError(
                f"{stream.where(row)}: the status {statuses[row]!r} is not START, STOP or POINT."
            )
    for row in (row for rows in started.values() for row in rows if np.isnan(ends[row])):
        raise InputError(
            f"{stream.where(row)}: {listing(labels[row])} starts, but never stops. Add its STOP."
        )
    return np.array(events, np.int64)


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
        for name in () if is_other_pass else kind.dimensions:
            if not kind.label or any(matches_label(name, label) for label in kind.label):
                types.setdefault(name, np.dtype(object if name in context.text_dimensions else float))
        _add_what_never_occurs(found, types)
    return {part: [stream for stream in some if stream.values] for part, some in found.items()}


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
    read = context.label_reader(dimension, kind, streams[0].heading, findings).read_all(cells[said])
    if kind.background is not None and as_number(kind.background) is None:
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
