"""Labels that come as events. Every way of writing them is read into intervals with a start and an end."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from affstore.errors import InputError, listing
from affstore.formats.clock import parse_seconds
from affstore.formats.numerals import parse_number
from affstore.formats.table import Floats, Texts, normalised
from affstore.ingest.columns import (
    ACTOR,
    DIMENSIONS,
    DURATION,
    END,
    EVENT_END,
    EVENT_START,
    REMARKS,
    TIME_UNITS,
    Columns,
    Evidence,
    Roles,
)
from affstore.ingest.discovery import Part
from affstore.ingest.findings import Findings
from affstore.ingest.labels import as_number, as_text, is_word, matches_label
from affstore.ingest.spec import FileSpec, union
from affstore.ingest.streams import INSTANT, Cells, Context, Stream
from affstore.warehouse.levels import looks_like_classes

_VALUE_NAMES = ("value", "annotation", "behavior", "behaviour")
_EDGES = {
    **dict.fromkeys(
        ("start", "started", "starts", "begin", "began", "begins", "onset", "statestart"), "start"
    ),
    **dict.fromkeys(("stop", "stopped", "stops", "end", "ended", "ends", "offset", "statestop"), "stop"),
    **dict.fromkeys(("point", "statepoint"), "point"),
}
# These words are also classes, so they take more to be read as a status.
_SWITCHES = _EDGES | {"on": "start", "off": "stop"}
_STATUSES = {
    **_SWITCHES,
    **dict.fromkeys(("1", "1.0", "true", "yes", "down", "pressed"), "start"),
    **dict.fromkeys(("0", "0.0", "false", "no", "up", "released"), "stop"),
}
_NOBODY = ("nofocalsubject", "")
_MOST_UNNAMED_COLUMNS = 16
_ROWS_TO_JUDGE = 2000
POINT_EVENTS = "{count} [event has|events have] no duration, so [it labels|they label] no unit."
HOW_LONG = (
    "Pass --end-column next if a row lasts until the next, or name the column that tells with "
    "--end-column, --duration-column or --status-column."
)


def find_timing_columns(roles: Roles) -> None:
    roles.assign("end", EVENT_END)
    if not {"time", "end"} <= roles.single.keys():
        if roles.columns.named or len(roles.columns.names) < 2:
            raise InputError(f"{roles.columns.origin} needs the columns start and end to give timings.")
        roles.single |= {"time": 0, "end": 1}


def find_event_columns(roles: Roles, context: Context, findings: Findings, trust: bool) -> bool:
    """Find when a label file's events start and end, and what they are. Say if that settles its labels.

    What only the content suggests is noted in `roles.evidence`, and is acted on only with `trust`.
    """
    columns, spec = roles.columns, roles.part.spec
    roles.tiers = roles.named_by("tier_column", "--tier-column")
    roles.single = {role: column for role, column in roles.single.items() if column not in roles.tiers}
    roles.log = columns.tool.state_log or (spec.end_column == "next" and not columns.exactly("next"))
    start = roles.single.get("time", roles.single.get("frame"))
    _find_ends(roles, start, findings)
    if start is None and not (columns.named or spec.names or roles.labels):
        _find_by_content(roles, findings, trust)
    elif start is not None and not (_has_ends(roles) or spec.layout):
        _guess_ends(roles, start, context, findings, trust)
    roles.events = _has_ends(roles)
    if not roles.events:
        if "tier_column" in spec.given and spec.tier_column:
            raise InputError(f"{columns.origin} has tiers, but no ends. Name their column with --end-column.")
        return False
    if not roles.single.keys() & {"time", "frame"}:
        raise InputError(f"{columns.origin} has events with no start. Name it with --label-time-column.")
    if start is not None and "sample" in columns.plain[start] and not (spec.time_unit or spec.frame_column):
        raise InputError(
            f"{columns.origin} is timed in samples. Pass --label-time-unit samples if the first is 1, or "
            "--label-time-unit samples0 if it is 0."
        )
    roles.excluded |= {column for column, name in enumerate(columns.plain) if name in TIME_UNITS}
    return _find_values(roles, findings)


def _has_ends(roles: Roles) -> bool:
    return roles.log or bool(roles.single.keys() & {"end", "duration", "status"})


def _find_ends(roles: Roles, start: int | None, findings: Findings) -> None:
    """Find the columns that options, names or words such as STOP show to end the events."""
    columns, spec = roles.columns, roles.part.spec
    if roles.log:
        if (status := _status_column(roles)) is not None and not columns.tool.state_log:
            raise InputError(
                f"{columns.origin} has START and STOP rows in {columns.names[status]!r}, so a row does not "
                "last until the next. Leave out --end-column next, or name that column with --label."
            )
        return
    for role in ("end", "duration", "status"):
        roles.assign(role, named=roles.named_by(f"{role}_column", f"--{role}-column"))
    if start is None:
        return
    if not _has_ends(roles):
        is_start = columns.plain[start] in EVENT_START or bool(spec.time_column or spec.frame_column)
        roles.assign("end", EVENT_END if is_start else END)
    if "end" in roles.single:
        return
    # A file's only other column is its label, whatever it is called.
    if len(roles.free) + len(roles.labels) + len(roles.tiers) > 1:
        roles.assign("duration", DURATION)
    if "status" not in roles.single and (status := _status_column(roles)) is not None:
        roles.single["status"] = status
        findings.info(f"Read the labels as events that start and stop by {columns.names[status]!r}.")


def _status(cell: str | None, words: dict[str, str]) -> str | None:
    return words.get((cell or "").lower().replace(" ", "").replace("_", ""))


def _status_column(roles: Roles) -> int | None:
    """Find a column of START and STOP, or one in which such words take turns for each label."""
    columns, part = roles.columns, roles.part
    is_alone = len(roles.free) + len(roles.labels) + len(roles.tiers) == 1
    if is_alone and not (part.spec.label or "dimension" in part.names):
        return None
    for column in (column for column in roles.free[:50] if not columns.has_numbers(column)):
        cells = _first_cells(columns, column)
        edges = {_status(cell, _EDGES) for cell in set(cells) if cell}
        if "start" in edges and None not in edges and not is_alone:
            return column
        turns = [_status(cell, _EDGES if is_alone else _SWITCHES) for cell in cells]
        if not (roles.log or part.spec.align) and _take_turns(roles, column, turns, "start", "stop"):
            return column
    return None


def _take_turns(
    roles: Roles, column: int, cells: Sequence[str | None], on: str | None, off: str | None
) -> bool:
    """Say whether most cells are `on` or `off`, and run on, off, on, off for each label of some column."""
    if on == off or off not in cells or 2 * (cells.count(on) + cells.count(off)) <= len(cells):
        return False
    others = [c for c in [*_named_labels(roles), *roles.tiers, *roles.unexplained[:50]] if c != column]
    for keys in [[other] for other in others] or [[]]:
        groups = _rows_by(roles.columns, [*_whose(roles), *keys])
        runs = [[cells[row] for row in rows if cells[row] in (on, off)] for rows in groups]
        if all(run == [on, off] * (len(run) // 2) for run in runs):
            return True
    return False


def _first_cells(columns: Columns, column: int) -> list[str | None]:
    return list(columns.block.text(column)[:_ROWS_TO_JUDGE].tolist())


def _rows_by(columns: Columns, keys: Iterable[int]) -> list[list[int]]:
    """Group the first rows by what some columns hold."""
    cells = [_first_cells(columns, column) for column in keys]
    groups = defaultdict(list)
    for row in range(min(len(columns.block), _ROWS_TO_JUDGE)):
        groups[tuple(column[row] for column in cells)].append(row)
    return list(groups.values())


def _named_labels(roles: Roles) -> list[int]:
    return [column for found in roles.labels.values() for column in found if column not in roles.tiers]


def _whose(roles: Roles, kinds: Sequence[str] = ("subject", "rater", "actor")) -> list[int]:
    return [*roles.sequence, *(roles.single[role] for role in kinds if role in roles.single)]


def _guess_ends(roles: Roles, start: int, context: Context, findings: Findings, trust: bool) -> None:
    """Judge whether the column after the start is an end, or else whether the rows are a log."""
    columns, spec, follows = roles.columns, roles.part.spec, start + 1
    # A name that is not an end's says that the column is something else.
    could_end = not columns.named and follows in roles.free and (roles.labels or len(roles.free) > 1)
    if could_end and _ends_each_row(columns, start, follows):
        roles.evidence = Evidence.FOR
        if trust:
            roles.single["end"] = follows
            findings.info(f"Read the labels as events that end at {columns.names[follows]!r}.")
        return
    # Files whose steps were remembered held samples.
    is_sampled = spec.align or spec.rate or spec.steps or context.spec.units == "labels"
    roles.evidence = Evidence.AGAINST if is_sampled else _evidence_of_a_log(roles, start)
    if trust and roles.evidence != Evidence.AGAINST:
        roles.log = True
        findings.info(
            "Read {count} [file|files] as a log of state changes: a row lasts until the next. "
            "If the rows are samples, pass --align time."
        )


def _ends_each_row(columns: Columns, start: int, end: int) -> bool:
    """A column that always lies between its row's time and the next row's is no rating."""
    starts, ends = columns.seconds(start), columns.seconds(end)
    if starts is None or ends is None:
        return False
    return bool((ends > starts).all() and (ends[:-1] <= starts[1:]).all())


def _evidence_of_a_log(roles: Roles, start: int) -> Evidence:
    """In a log of state changes, classes come at no rate, each row is new, and nothing else could end it."""
    columns = roles.columns
    times = columns.seconds(start) if "time" in roles.single else None
    if times is None or (len(times) > _ROWS_TO_JUDGE and has_a_rate(times)):
        return Evidence.AGAINST
    as_events = replace(roles, single=dict(roles.single))
    _find_actor_and_tier(as_events)
    spare = [column for column in as_events.unexplained if columns.plain[column] not in REMARKS]
    labels = _named_labels(roles) or [column for column in spare if columns.plain[column] not in TIME_UNITS]
    cells = [_first_cells(columns, column) for column in labels]
    if not labels or not all(_are_classes(column, _decimal_mark(roles)) for column in cells):
        return Evidence.AGAINST
    states = list(zip(*cells, strict=True))
    tracks = _rows_by(columns, [*_whose(as_events), *as_events.tiers])
    is_mixed = len(tracks) > len(_rows_by(columns, _whose(roles, ("subject", "rater"))))
    are_new = all(
        times[a] < times[b] and states[a] != states[b] for rows in tracks for a, b in pairwise(rows)
    )
    if are_new and not any(_could_end_rows(as_events, column, labels) for column in spare):
        is_uneven = any(len(rows) > 2 and not has_a_rate(times[rows]) for rows in tracks)
        return Evidence.FOR if is_mixed or is_uneven else Evidence.OPEN
    if is_mixed and ("actor" in roles.single or as_events.tiers or not has_a_rate(np.unique(times))):
        raise InputError(
            f"{columns.origin} has several subjects or tiers, but does not say how long each label lasts. "
            f"{HOW_LONG}"
        )
    return Evidence.AGAINST


def _could_end_rows(roles: Roles, column: int, labels: list[int]) -> bool:
    """Say whether a column that the user has not named may be an end, a length or a status."""
    columns = roles.columns
    if labels == [column] or columns.plain[column] in DIMENSIONS:
        return False
    if column not in labels or columns.has_numbers(column):
        return True
    cells = _first_cells(columns, column)
    return _take_turns(roles, column, cells, cells[0], cells[-1])


def _are_classes(cells: list[str | None], decimal: str) -> bool:
    numbers = {parse_number(cell or "", decimal, grouping=False) for cell in set(cells)}
    known = [number for number in numbers if number is not None and not np.isnan(number)]
    # A word among ratings is a marker, and does not make them classes.
    return looks_like_classes(known)


def has_a_rate(time: Floats) -> bool:
    steps = np.diff(time)
    return not len(steps) or bool(np.mean(np.abs(steps - np.median(steps)) <= 0.1 * np.median(steps)) >= 0.75)


def _decimal_mark(roles: Roles) -> str:
    """A comma marks decimals only if the user or the file's times say so, or else its semicolons."""
    clocks = [roles.single[role] for role in ("time", "end", "duration") if role in roles.single]
    times = "".join(cell or "" for column in clocks for cell in _first_cells(roles.columns, column))
    has_semicolons = roles.columns.block.heading.separator == ";"
    return roles.part.spec.decimal or ("," if "," in times or (has_semicolons and "." not in times) else ".")


class _Span(NamedTuple):
    """Columns of a file with no header."""

    start: int
    end: int
    # The last column of times, and whether that is a duration.
    last: int
    has_duration: bool


def _find_by_content(roles: Roles, findings: Findings, trust: bool) -> None:
    """Read a file with no header, where it can mean only one thing. ELAN and Audacity export such files."""
    columns, width = roles.columns, len(roles.columns.names)
    if not 3 <= width <= _MOST_UNNAMED_COLUMNS or all(map(columns.has_numbers, range(width))):
        return
    cells = {column: columns.block.text(column)[:_ROWS_TO_JUDGE] for column in range(width)}
    seconds = {column: np.array([_seconds(cell) for cell in cells[column]]) for column in cells}
    times = {column: found for column, found in seconds.items() if np.isfinite(found).all()}
    texts = [c for c in range(width) if c not in times and any(cells[c]) and not _are_file_names(cells[c])]
    if not texts:
        return
    lasts = roles.single.get("duration", -1)
    if "end" not in roles.single and {lasts - 1, lasts} <= times.keys() and lasts - 2 not in times:
        spans = [_Span(lasts - 1, lasts, lasts, False)]
    else:
        spans = _possible_spans(times, cells[texts[0]])
    spans = [span for span in spans if span.end == roles.single.get("end", span.end)]
    if not spans:
        _refuse_bad_times(columns, seconds, cells[texts[0]])
        return
    start, end, last, has_duration = spans[0]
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
    is_value_or_name = (
        len(names) == 2 and names[1] in times and not (is_elan or is_tier or (is_tabbed and last > end))
    )
    # ELAN writes a value even if it is empty, so a duration in its place may be one.
    is_value_or_duration = (
        is_elan and has_duration and all(_are_file_names(cells[c]) for c in cells if c > last)
    )
    if len(spans) > 1 or len(names) > 2 or names[0] in times or is_value_or_name or is_value_or_duration:
        raise InputError(
            f"{columns.origin} has no header, and its {width} columns could be read as events in more than "
            "one way. Give their positions with --label-time-column, --end-column and --label NAME=POSITION, "
            "and with --tier-column or --sequence-column if it has those."
        )
    # ELAN may write a duration in place of the end. That would show, as a tier's events never overlap.
    if is_elan and not (has_duration or _has_ends(roles)):
        overlaps = _overlaps(times[start], times[start] + times[end], cells[0])
        roles.evidence = Evidence.FOR if overlaps.any() else Evidence.OPEN
        if roles.evidence == Evidence.OPEN and not trust:
            raise InputError(
                f"{columns.origin} has no header, and column {end + 1} could hold ends or durations. "
                f"Pass --end-column {end + 1} or --duration-column {end + 1}."
            )
    roles.single |= {"time": start} if end == lasts else {"time": start, "end": end}
    roles.excluded |= set(range(width)) - {*names, start, end}
    if is_elan or len(names) == 2:
        roles.tiers = names[:1]


def _seconds(cell: str | None) -> float:
    number = as_number(cell or "")
    seconds = parse_seconds(cell or "") if number is None else number
    return np.nan if seconds is None else seconds


def _refuse_bad_times(columns: Columns, seconds: dict[int, Floats], names: Texts) -> None:
    """Name the cell, if the file would hold events but for it."""
    times = {column: found for column, found in seconds.items() if np.isfinite(found).mean() >= 0.5}
    whole = np.all([np.isfinite(found) for found in times.values()], axis=0)
    if not whole.any() or whole.all():
        return
    for span in _possible_spans({column: found[whole] for column, found in times.items()}, names[whole]):
        for column in range(span.start, span.last + 1):
            for row in np.flatnonzero(~np.isfinite(times[column])).tolist():
                raise InputError(
                    f"{columns.block.where(row)}: column {column + 1} should hold a time, but holds "
                    f"{columns.block.text(column)[row] or 'nothing'}. Correct it, or remove the row."
                )


def _possible_spans(times: dict[int, Floats], names: Texts) -> list[_Span]:
    """List the columns that may be a start and an end."""
    formats: dict[int, int] = {}  # from the first to the last of the columns that give the same times
    for column, seconds in times.items():
        first = next((c for c, last in formats.items() if last == column - 1), column)
        same = any(np.allclose(seconds / scale, times[first], atol=2e-3, rtol=0) for scale in (1, 1000))
        formats[first if same else column] = column
    pairs = [(a, b) for a, b in pairwise(formats) if formats[a] + 1 == b and (times[b] >= times[a]).all()]
    with_duration = [
        _Span(start, end, formats[duration], True)
        for start, end in pairs
        if (duration := formats[end] + 1) in formats
        and np.allclose(times[end] - times[start], times[duration], atol=3e-3, rtol=0)
    ]
    # Events of one name seldom overlap, where a time and a large rating would seem to.
    overlaps = {(start, end): _overlaps(times[start], times[end], names) for start, end in pairs}
    return with_duration or [
        _Span(start, end, formats[end], False)
        for (start, end), found in overlaps.items()
        if 2 * found.sum() <= len(found)
    ]


def _overlaps(starts: Floats, ends: Floats, names: Texts) -> np.ndarray:
    """For each event that another of its name follows, say whether they overlap."""
    order = np.lexsort((starts, names.astype(str)))
    same_name = names[order][1:] == names[order][:-1]
    return np.asarray((ends[order][:-1] > starts[order][1:] + INSTANT)[same_name])


def _are_file_names(cells: Texts) -> bool:
    return all(cell and cell.lower().endswith(".eaf") for cell in cells)


def _is_code(numbers: Floats, names: Texts) -> bool:
    """Say whether the numbers only count the rows or their classes, from 0 or 1."""
    pairs = set(zip(names.tolist(), numbers.tolist(), strict=True))
    counts_rows = (np.diff(numbers) == 1).all()
    distinct = np.unique(numbers)
    is_count = len(distinct) > 1 and distinct[0] in (0, 1) and (np.diff(distinct) == 1).all()
    return bool(is_count and (counts_rows or len(pairs) == len(distinct) == len(set(names))))


def _find_actor_and_tier(roles: Roles) -> None:
    """With nothing else to be the label, such a column is the label."""
    columns = roles.columns
    tier = columns.called([*columns.tool.roles.get("tier", ()), "tier"], roles.taken)
    if not roles.tiers and tier is not None:
        roles.tiers = [tier]
    if roles.labels or roles.tiers or any(columns.plain[c] not in ACTOR for c in roles.unexplained):
        roles.assign("actor", ACTOR)


def _find_values(roles: Roles, findings: Findings) -> bool:
    columns, part = roles.columns, roles.part
    _find_actor_and_tier(roles)
    free = [column for column in roles.unexplained if not _are_file_names(columns.block.text(column))]
    free = [column for column in free if columns.plain[column] not in REMARKS] or free
    unused = {c for c in roles.free if columns.plain[c] not in columns.tool.roles.get("recording", ())}
    roles.excluded |= set(roles.free) - set(free)
    usual = [*columns.tool.roles.get("value", ()), *_VALUE_NAMES, *(["label", "text"] if roles.tiers else [])]
    free = [column for column in free if columns.named or any(columns.block.text(column))]
    value = columns.called(usual, roles.taken) if columns.named else next(iter(free), None)
    if not (columns.named or roles.labels) and len(free) > 1:
        raise InputError(
            f"{columns.origin} has no header. Say which is the label with --label NAME=POSITION."
        )
    if roles.labels and not roles.tiers:
        return True
    asked = [label for label in part.spec.label if "=" not in label]
    dimension = part.names.get("dimension") or (asked[0] if len(asked) == 1 else None)
    if roles.tiers:
        if value is None and len(free) == 1 and not columns.tool.name:
            value = free[0]
        roles.value, roles.labels = next(iter(_named_labels(roles)), value), {}
        unused.discard(roles.value)
    elif value is not None:
        roles.labels = {dimension or (columns.plain[value] if columns.named else "label"): [value]}
        if not (dimension or columns.tool.name):
            roles.labels |= {columns.names[column]: [column] for column in free if column != value}
        unused -= set(_named_labels(roles))
    elif free:
        unused -= set(free)  # they are found as in any other label file
    elif dimension is None:
        raise InputError(f"{columns.origin} holds only times. Name what happens in them with --label NAME.")
    else:
        roles.labels = {dimension: []}
    left_out = [c for c in sorted(unused) if not columns.is_the_tools_own(c) and any(columns.block.text(c))]
    if left_out and columns.named:
        findings.info(f"Left out of the events' labels: {listing(columns.names[c] for c in left_out)}.")
    return bool(roles.tiers or roles.labels)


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
    dialect = replace(stream.heading.dialect, decimal=_decimal_mark(roles))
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
    statuses = [_status(cell, _STATUSES) for cell in cells.get("status", [None] * len(start))]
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
