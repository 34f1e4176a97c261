"""Decides whether a label file holds events, and which columns say when they start and end."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from affstore.errors import InputError, listing
from affstore.formats.clock import parse_seconds
from affstore.formats.numerals import parse_number
from affstore.formats.table import Floats, Texts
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
from affstore.ingest.findings import Findings
from affstore.ingest.labels import as_number
from affstore.ingest.streams import INSTANT, Context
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
STATUSES = {
    **_SWITCHES,
    **dict.fromkeys(("1", "1.0", "true", "yes", "down", "pressed"), "start"),
    **dict.fromkeys(("0", "0.0", "false", "no", "up", "released"), "stop"),
}
_MOST_UNNAMED_COLUMNS = 16
_ROWS_TO_JUDGE = 2000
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


def edge_of(cell: str | None, words: dict[str, str]) -> str | None:
    return words.get((cell or "").lower().replace(" ", "").replace("_", ""))


def _status_column(roles: Roles) -> int | None:
    """Find a column of START and STOP, or one in which such words take turns for each label."""
    columns, part = roles.columns, roles.part
    is_alone = len(roles.free) + len(roles.labels) + len(roles.tiers) == 1
    if is_alone and not (part.spec.label or "dimension" in part.names):
        return None
    for column in (column for column in roles.free[:50] if not columns.has_numbers(column)):
        cells = _first_cells(columns, column)
        edges = {edge_of(cell, _EDGES) for cell in set(cells) if cell}
        if "start" in edges and None not in edges and not is_alone:
            return column
        turns = [edge_of(cell, _EDGES if is_alone else _SWITCHES) for cell in cells]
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
    is_sampled = spec.align or spec.rate or context.spec.units == "labels"
    roles.evidence = Evidence.AGAINST if is_sampled else _evidence_of_a_log(roles, start)
    if trust and roles.evidence != Evidence.AGAINST:
        roles.log = True
        if "dimension" not in roles.part.names:
            findings.learn(spec, "state_log", [True])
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
    if not labels or not all(_are_classes(column, decimal_mark(roles)) for column in cells):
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


def decimal_mark(roles: Roles) -> str:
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
