"""Lines a sequence's streams up with its units: on time, on frame number, or row by row."""

from collections import defaultdict
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from affstore.errors import InputError, listing
from affstore.formats.table import Floats
from affstore.ingest.clocks import SUSPECT_STEP, UNIT_MISTAKE
from affstore.ingest.event_columns import HOW_LONG, has_a_rate
from affstore.ingest.events import POINT_EVENTS
from affstore.ingest.findings import Findings
from affstore.ingest.labels import Values, as_number, as_text, is_labelled, is_text, is_word, unlabelled
from affstore.ingest.streams import INSTANT, Clock, Stream
from affstore.ingest.windows import Windows, by_frame, by_time, every_row, one_to_one
from affstore.timeline import GAP, Timeline, mean_step
from affstore.warehouse.levels import looks_like_classes

MAX_UNITS = 100_000_000


def label_units(units: Clock, events: Stream, values: Values, dimension: str) -> Values:
    """Give each unit the value in force at its time, or for the longest part of its span."""
    background = events.spec.background
    if background is not None and is_word(background):
        values = as_text(values)
    between = unlabelled(1, values)
    if background is not None:
        between[0] = background if is_text(values) else as_number(background)
    edges, pieces = _partition(events, values, between)
    assert units.time is not None
    first = np.searchsorted(edges, units.time + INSTANT)
    labels = pieces[first]
    if units.end is not None:
        last = np.searchsorted(edges, units.end - INSTANT)
        for unit in np.flatnonzero(last > first):
            cuts = [units.time[unit], *edges[first[unit] : last[unit]], units.end[unit]]
            labels[unit] = _longest(pieces[first[unit] : last[unit] + 1], np.diff(cuts), between[0])
    # An event whose label is missing is not background.
    unknown = ~is_labelled(values) & ~events.silent.get(dimension, np.False_)
    if background is not None and unknown.any():
        moments = units.time + INSTANT if units.end is None else (units.time + units.end) / 2
        hidden = _covered(moments, events.clock[unknown]) & ~_covered(
            moments, events.clock[is_labelled(values)]
        )
        labels[hidden] = unlabelled(1, values)[0]
    return labels


def _covered(moments: Floats, events: Clock) -> NDArray[np.bool_]:
    assert events.time is not None and events.end is not None
    return np.searchsorted(np.sort(events.time), moments) > np.searchsorted(np.sort(events.end), moments)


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
                "labels. Put them on different tiers. With --tier-column and the column of labels, as in "
                "--tier-column Behavior, each label is a dimension."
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


class RowCountError(InputError):
    """Streams that can only be joined by row differ in length. The driver lists every case."""


@dataclass
class Aligned:
    count: int
    clock: Clock
    # Windows are None for events, which are looked up by time.
    streams: list[tuple[Stream, Windows | None]]
    # The clock that the first streams share, and how many they are. They were joined by row.
    rows: Clock = field(default_factory=Clock)
    by_row: int = 0

    def clock_of(self, stream: Stream) -> Clock:
        """The clock by which a stream's rows were placed."""
        return self.rows if any(stream is own for own, _ in self.streams[: self.by_row]) else stream.clock


def align(
    name: str, anchor: Stream, streams: list[Stream], seconds: float | None, findings: Findings
) -> Aligned:
    """The units are the anchor's rows, or steps of `seconds` along them."""
    others = [stream for stream in streams if stream is not anchor]
    keys = [_join_key(anchor, stream) for stream in others]
    by_row = [anchor, *(stream for stream, key in zip(others, keys, strict=True) if key == "row")]
    by_row = _trimmed(name, _sorted_alike(by_row), findings)
    count, clock = len(by_row[0]), _shared_clock(by_row, findings)
    rows, windows = clock, one_to_one(count)
    if seconds is not None:
        clock = _grid(anchor, rows, seconds)
        assert rows.time is not None and clock.time is not None
        count, windows = len(clock.time), by_time(clock, rows.time)
    joined: list[tuple[Stream, Windows | None]] = [(stream, windows) for stream in by_row]
    for stream, key in zip(others, keys, strict=True):
        if key == "row":
            continue
        if key == "frame" and seconds is None:
            found: Windows | None = _frame_windows(clock, by_row[0], stream)
        elif key == "frame" and stream.clock.time is None:
            raise stream.needs_times()
        else:
            found = _time_windows(clock, by_row[0], stream)
        if found is not None and stream.role == "labels" and not (stream.spec.align or stream.spec.rate):
            _refuse_possible_events(
                stream, clock, found, "frame" if seconds is None and key == "frame" else "time"
            )
        _report(name, stream, clock, found, key, findings)
        joined.append((stream, found))
    return Aligned(count, clock, joined, rows, len(by_row))


def as_one_unit(streams: list[Stream], findings: Findings) -> Aligned:
    """The unit takes all the rows of every stream, so they need no clock and may differ in length."""
    joined: list[tuple[Stream, Windows | None]] = []
    for stream in streams:
        if stream.role == "labels" and stream.clock.end is not None:
            joined.append((stream, None))
        else:
            _warn_of_ignored_clocks(stream, findings)
            joined.append((stream, every_row(len(stream))))
    events = [stream for stream, windows in joined if windows is None]
    if not events:
        return Aligned(1, Clock(), joined)
    # Which event lasts longest, or whether the background does, depends on how long the recording is.
    host = next((stream for stream in streams if stream.role == "features"), None)
    if host is None:
        raise InputError(
            f"{events[0].heading.origin} holds events, and only the feature files say how long the recording "
            "is. Give those too, with --feature-files."
        )
    if (time := host.clock.time) is None:
        raise host.needs_times()
    end = time.max() + mean_step(time) if host.clock.end is None else host.clock.end.max()
    for stream in events:
        _time_windows(host.clock, host, stream)  # refuses events that are on another clock
    return Aligned(1, Clock(time=np.array([time.min()]), end=np.array([end])), joined)


def on_rows_of(host: Stream, events: Stream) -> Stream:
    """Turn events that are timed in frames or samples into a label for each of the host's rows."""
    unit, start = events.clock.counted_in, np.asarray(events.clock.time)
    if unit == "frames" and host.clock.frame is not None:
        places = host.clock.frame
    elif unit != "frames":
        places = np.arange(len(host)) + (0 if unit == "samples0" else 1)
    else:
        raise InputError(
            f"{events.heading.origin} is timed in frames, but {host.heading.origin} has no frame numbers. "
            "Pass --label-time-unit samples if its first row is 1, or samples0 if it is 0."
        )
    if len(start) and (np.mean(start > places[-1]) > 0.5 or (unit == "samples" and start.min() < 1)):
        raise InputError(
            f"{host.heading.origin} runs from {places[0]} to {places[-1]}, but {events.heading.origin} from "
            f"{start.min():g} to {start.max():g}. "
            "Check --label-time-unit: samples count from 1, and samples0 from 0."
        )
    rows = Clock(time=places.astype(np.float64))
    values = {
        dimension: [label_units(rows, events, trace, dimension) for trace in raters]
        for dimension, raters in events.values.items()
    }
    return replace(events, lines=host.lines, clock=host.clock, values=values, silent={}, sorting=host.sorting)


def _join_key(anchor: Stream, stream: Stream) -> str:
    asked = stream.spec.align or "auto"
    one, other = anchor.clock, stream.clock
    if (
        asked == "row"
        or other is one
        or (asked != "frame" and _same_times(one, other) and not _has_breaks(stream))
    ):
        return "row"
    # Two files with a row for each frame and no frame numbers must agree in length, which rows check.
    pair = (anchor, stream)
    if all(s.spec.row_per_frame and s.clock.frame is None for s in pair) and not stream.spec.rate:
        return "row"
    usable = {
        "time": one.time is not None and other.time is not None,
        "frame": all(s.clock.frame is not None or s.spec.row_per_frame for s in pair),
    }
    for key in usable if asked == "auto" else [asked]:
        if usable[key]:
            return key
    if other.end is not None and stream.values and len(stream) != len(anchor):
        raise InputError(
            f"{anchor.needs_times()} If the events in {stream.heading.origin} are timed in frames or "
            "samples, pass --label-time-unit frames or --label-time-unit samples."
        )
    # Both files meant to be joined on a clock, so falling back to rows could shift them in silence.
    for key in usable:
        claimed = [getattr(clock, key) is not None or key in clock.faults for clock in (one, other)]
        if all(claimed) and (fault := one.faults.get(key) or other.faults.get(key)):
            raise InputError(
                f"{fault}, so it cannot join {anchor.heading.origin} and {stream.heading.origin}. "
                "Correct it, or pass --align row if their rows correspond one to one."
            )
    if asked == "frame":
        lacking = anchor if one.frame is None else stream
        raise InputError(
            f"{lacking.heading.origin} needs frame numbers. "
            f"Name them with {lacking.spec.flag('frame-column')}."
        )
    if asked == "time":
        raise (stream if one.time is not None else anchor).needs_times()
    return "row"


def _same_times(one: Clock, other: Clock) -> bool:
    return one.time is not None and other.time is not None and np.array_equal(one.time, other.time)


def _has_breaks(stream: Stream) -> bool:
    """Such rows need the background, which only a lookup by time gives them."""
    return stream.spec.background is not None and any(mask.any() for mask in stream.silent.values())


def _sorted_alike(streams: list[Stream]) -> list[Stream]:
    """Rows that have no clock of their own go where the rows that they are paired with were sorted to."""
    leader = next((stream for stream in streams if stream.sorting is not None), None)
    if leader is None or leader.sorting is None:
        return streams
    alike = []
    for stream in streams:
        keeps_its_order = stream.sorting is not None or stream.role == "stored"
        has_clock = (stream.clock.time is not None and not stream.spec.rate) or stream.clock.frame is not None
        if keeps_its_order or has_clock:
            alike.append(stream)
        elif len(stream) == len(leader):
            alike.append(replace(stream.take(leader.sorting), clock=stream.clock))
        else:
            raise InputError(
                f"The rows of {leader.heading.origin} were sorted, so {stream.heading.origin} needs a clock "
                f"or as many rows. They have {len(leader):,} and {len(stream):,}."
            )
    return alike


def _trimmed(name: str, streams: list[Stream], findings: Findings) -> list[Stream]:
    """Cut streams that are joined by row to the shortest, as far as the user allows."""
    count = min(map(len, streams))
    excess = max(map(len, streams)) - count
    if not excess:
        return streams
    trim, trim_start = max(s.spec.trim for s in streams), max(s.spec.trim_start for s in streams)
    shortens_stored = streams[0].role == "stored" and len(streams[0]) > count
    if excess > trim + trim_start or shortens_stored:
        origins = {len(stream): stream.heading.origin for stream in reversed(streams)}
        found = " but ".join(f"{origins[n]} has {n:,} rows" for n in dict.fromkeys(map(len, streams)))
        raise RowCountError(
            f"{name}: {found}" + (" (stored units are never trimmed)" if shortens_stored else "")
        )
    cut = []
    for stream in streams:
        leading = min(trim_start, len(stream) - count)
        trailing, what = len(stream) - count - leading, stream.role.removesuffix("s")
        findings.info(f"Dropped {{count}} leading {what} [row|rows] for --trim-start.", name, leading)
        findings.info(f"Dropped {{count}} trailing {what} [row|rows] for --trim.", name, trailing)
        cut.append(stream.take(slice(leading, leading + count)))
    return cut


def _shared_clock(streams: list[Stream], findings: Findings) -> Clock:
    """Rows that correspond one to one can borrow each other's clock."""
    clock = streams[0].clock
    if streams[0].role == "stored":
        return clock
    for stream in streams:
        _warn_of_ignored_clocks(stream, findings)
        if clock.time is None and stream.clock.time is not None:
            # The last row of a log never ends, so its rows are no spans.
            is_log = stream.clock.end is not None and np.isinf(stream.clock.end).any()
            clock = replace(clock, time=stream.clock.time, end=None if is_log else stream.clock.end)
        if clock.frame is None:
            clock = replace(clock, frame=stream.clock.frame)
    return clock


def _warn_of_ignored_clocks(stream: Stream, findings: Findings) -> None:
    for kind, fault in stream.clock.faults.items():
        text = f"Ignored the {kind} column of {{count}} [sequence|sequences], and kept the file's order."
        findings.warn(text, example=fault)


def _grid(anchor: Stream, rows: Clock, seconds: float) -> Clock:
    if rows.time is None:
        raise anchor.needs_times()
    if (np.diff(rows.time) < 0).any():
        raise InputError(f"{anchor.heading.origin}: the rows are not in order of time, which --units needs.")
    first, last = ((rows.time[[0, -1]] + INSTANT) // seconds).tolist()
    if last - first >= MAX_UNITS:
        raise InputError(
            f"--units {seconds:g} would cut {anchor.heading.origin} into more than {MAX_UNITS:,} units, "
            "which is the limit. Check the unit of its times, or choose longer units."
        )
    edges = np.round(np.arange(first, last + 2) * seconds, 9)
    return Clock(time=edges[:-1], end=edges[1:])


def _refuse_possible_events(stream: Stream, units: Clock, windows: Windows, key: str) -> None:
    """Classes that are slower than the units may be events, which reading them as samples would distort."""
    ticks, unit_ticks = getattr(stream.clock, key), getattr(units, key)
    if ticks is None or unit_ticks is None or stream.spec.layout:
        return
    if len(ticks) > 1 and np.diff(ticks).mean() <= GAP * mean_step(unit_ticks):
        return
    traces = [trace for raters in stream.values.values() for trace in raters]
    classes = [as_text(t) for t in traces if looks_like_classes(np.unique(t[is_labelled(t)]).tolist())]
    if len(classes) < len(traces) and not any(map(is_text, traces)):
        return
    never_repeats = np.any([trace[1:] != trace[:-1] for trace in classes], axis=0).all()
    is_uneven = key == "time" and len(ticks) > 2 and Timeline(len(ticks), time=ticks).step is None
    if (is_uneven and not has_a_rate(ticks)) or (never_repeats and np.mean(windows.size == 0) > 0.1):
        raise InputError(
            f"{stream.heading.origin} does not say how long each label lasts. {HOW_LONG} "
            f"Pass --align {key} if the rows are samples."
        )


def _time_windows(units: Clock, anchor: Stream, stream: Stream) -> Windows | None:
    clock, forced = stream.clock, stream.spec.align == "time"
    if clock.time is None or units.time is None:
        raise stream.needs_times()
    if units.spans_unknown:
        raise InputError(
            f"The units of {anchor.heading.origin} are words, whose ends are needed to line "
            f"{stream.heading.origin} up with them. Give them with --timing-files."
        )
    if clock.end is not None and stream.role == "labels":
        if len(stream) and not forced:
            latest = max(clock.time.max(), clock.end[np.isfinite(clock.end)].max(initial=0))
            too_long = latest > UNIT_MISTAKE * max(units.time.max(), 1)
            # One early event is no mistake, unless there is reason to doubt the unit of either clock.
            in_doubt = stream.spec.time_unit not in (None, "s") or mean_step(units.time) >= SUSPECT_STEP
            too_short = in_doubt and 0 < latest * UNIT_MISTAKE < np.ptp(units.time)
            if too_long or too_short or _outside(clock, units).mean() > 0.5:
                raise _different_clocks(anchor, stream, units)
        return None
    shorter, longer = sorted([np.ptp(units.time), np.ptp(clock.time)])
    windows = by_time(units, clock.time)
    if not windows.size.any() or (0 < shorter < longer / UNIT_MISTAKE and not forced):
        raise _different_clocks(anchor, stream, units)
    return windows


def _outside(intervals: Clock, units: Clock) -> NDArray[np.bool_]:
    """Mark the intervals that lie wholly before or after the units."""
    assert intervals.time is not None and intervals.end is not None and units.time is not None
    last = units.time.max() if units.end is None else units.end.max()
    return (intervals.time > last + INSTANT) | (intervals.end < units.time.min())


def _different_clocks(anchor: Stream, stream: Stream, units: Clock) -> InputError:
    assert units.time is not None and stream.clock.time is not None
    return InputError(
        f"{anchor.heading.origin} runs from {units.time.min():g} to {units.time.max():g} s, but "
        f"{stream.heading.origin} from {stream.clock.time.min():g} to {stream.clock.time.max():g} s. "
        "Give their units with --time-unit and --label-time-unit. Or pass --align time if these "
        "times are right, or --align row to pair the rows in order."
    )


def _frame_windows(units: Clock, anchor: Stream, stream: Stream) -> Windows:
    own, other = units.frame, stream.clock.frame
    # A file with a row for each frame counts from wherever its partner does.
    origin = min([1, *(int(frames[0]) for frames in (own, other) if frames is not None)])
    own = np.arange(len(anchor)) + origin if own is None else own
    other = np.arange(len(stream)) + origin if other is None else other
    shifted = {int(own[0]), int(other[0])} == {0, 1} and own[-1] != other[-1]
    windows = by_frame(own, other)
    if (shifted and stream.spec.align != "frame") or not windows.size.any():
        raise InputError(
            f"{anchor.heading.origin} has frames {own[0]} to {own[-1]}, but {stream.heading.origin} has "
            f"{other[0]} to {other[-1]}, so they may count differently. Pass --align row to pair their rows "
            "in order, or --align frame to trust the numbers."
        )
    return windows


def _report(
    name: str, stream: Stream, units: Clock, windows: Windows | None, key: str, findings: Findings
) -> None:
    what = stream.role.removesuffix("s")
    if windows is None:
        assert stream.clock.time is not None and stream.clock.end is not None
        points = ~(stream.clock.end > stream.clock.time)
        findings.warn(POINT_EVENTS, name, int(points.sum()))
        outside = int(_outside(stream.clock, units).sum())
        findings.warn("Left out {count} [event|events] before or after all the units.", name, outside)
        return
    how = ", with several rows to a unit" if windows.size.max() > 1 else ""
    findings.info(f"Joined {what} rows to the units on {key}{how}.", name)
    findings.warn(
        f"{{count}} [unit has|units have] no {what} row at their {key}.", name, int((windows.size == 0).sum())
    )
    unused = len(stream) - windows.rows_used(len(stream))
    findings.warn(
        f"{{count}} {what} [row falls|rows fall] in no unit, and [was|were] left out.", name, unused
    )
