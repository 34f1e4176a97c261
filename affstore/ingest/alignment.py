"""Lines a sequence's streams up with its units: on time, on frame number, or row by row."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from affstore.errors import InputError
from affstore.ingest.intervals import INSTANT
from affstore.ingest.notes import Notes
from affstore.ingest.options import ReadingOptions
from affstore.ingest.streams import Clock, Stream
from affstore.ingest.windows import Windows, by_frame, by_time, one_to_one

MAX_UNITS = 100_000_000
# Two clocks whose spans differ this much are in different units.
_UNIT_MISTAKE = 200


class RowCountError(InputError):
    """Streams that can only be joined by row differ in length. The driver lists every case."""


@dataclass
class Aligned:
    count: int
    clock: Clock
    # Windows are None for labels on intervals, which are looked up by time.
    streams: list[tuple[Stream, Windows | None]]


def align(
    name: str,
    anchor: Stream,
    streams: list[Stream],
    seconds: float | None,
    options: ReadingOptions,
    notes: Notes,
) -> Aligned:
    """The units are the anchor's rows, or steps of `seconds` along them."""
    others = [stream for stream in streams if stream is not anchor]
    keys = [_join_key(anchor, stream, options) for stream in others]
    by_row = [anchor, *(stream for stream, key in zip(others, keys, strict=True) if key == "row")]
    by_row = _trimmed(name, by_row, options, notes)
    count, clock = len(by_row[0]), _shared_clock(by_row, notes)
    joined: list[tuple[Stream, Windows | None]] = [(stream, one_to_one(count)) for stream in by_row]
    if seconds is not None:
        rows, clock = clock, _grid(anchor, clock, seconds)
        assert rows.time is not None and clock.time is not None
        count, windows = len(clock.time), by_time(clock, rows.time)
        joined = [(stream, windows) for stream in by_row]
    for stream, key in zip(others, keys, strict=True):
        if key != "row":
            found = _windows(clock, by_row[0], stream, "time" if seconds else key, options.align == key)
            _report(name, stream, clock, found, key, notes)
            joined.append((stream, found))
    return Aligned(count, clock, joined)


def _join_key(anchor: Stream, stream: Stream, options: ReadingOptions) -> str:
    if options.align == "row":
        return "row"
    one, other = anchor.clock, stream.clock
    if _same_times(one, other) and options.align != "frame":
        return "row"
    # Two files with a row for each frame and no frame numbers must agree in length, which rows check.
    unnumbered = all(clock.row_per_frame and clock.frame is None for clock in (one, other))
    if unnumbered and not options.label_rate:
        return "row"
    framed = [clock.frame is not None or clock.row_per_frame for clock in (one, other)]
    usable = {"time": one.time is not None and other.time is not None, "frame": all(framed)}
    for key in usable if options.align == "auto" else [options.align]:
        if usable[key]:
            return key
    # Both files meant to be joined on a clock, so falling back to rows could shift them in silence.
    for key in usable:
        claimed = [getattr(clock, key) is not None or key in clock.faults for clock in (one, other)]
        if all(claimed) and (fault := one.faults.get(key) or other.faults.get(key)):
            raise InputError(
                f"{fault}, so it cannot join {anchor.heading.origin} and {stream.heading.origin}. "
                "Correct it, or pass --align row if their rows correspond one to one."
            )
    if options.align != "auto" or (other.end is not None and len(stream) != len(anchor) and stream.values):
        raise _needs_clock(stream if one.time is not None else anchor, options.align)
    return "row"


def _same_times(one: Clock, other: Clock) -> bool:
    return one.time is not None and other.time is not None and np.array_equal(one.time, other.time)


def _needs_clock(stream: Stream, key: str) -> InputError:
    side = "label-" if stream.role == "labels" else ""
    if key == "frame":
        return InputError(
            f"{stream.heading.origin} needs frame numbers. Name them with --{side}frame-column."
        )
    return InputError(
        f"{stream.clock.faults.get('time', stream.heading.origin + ' has no times')}, and times are "
        f"needed to line it up. Pass --{side or 'feature-'}rate ROWS_A_SECOND, or --{side}time-column."
    )


def _trimmed(name: str, streams: list[Stream], options: ReadingOptions, notes: Notes) -> list[Stream]:
    """Cut streams that are joined by row to the shortest, as far as the user allows."""
    count = min(map(len, streams))
    excess = max(map(len, streams)) - count
    shortens_stored = streams[0].role == "stored" and len(streams[0]) > count
    if excess > options.trim + options.trim_start or shortens_stored:
        origins = {len(stream): stream.heading.origin for stream in reversed(streams)}
        found = " but ".join(f"{origins[n]} has {n:,} rows" for n in dict.fromkeys(map(len, streams)))
        raise RowCountError(f"{name}: {found}" + " (stored units are never trimmed)" * shortens_stored)
    cut = []
    for stream in streams:
        leading = min(options.trim_start, len(stream) - count)
        what = stream.role.removesuffix("s")
        notes.tell(f"Dropped {{count}} leading {what} [row|rows] for --trim-start.", name, leading)
        notes.tell(
            f"Dropped {{count}} trailing {what} [row|rows] for --trim.", name, len(stream) - count - leading
        )
        cut.append(stream.take(slice(leading, leading + count)))
    return cut


def _shared_clock(streams: list[Stream], notes: Notes) -> Clock:
    """Rows that correspond one to one can borrow each other's clock."""
    clock = streams[0].clock
    if streams[0].role == "stored":
        return clock
    for stream in streams:
        for kind, fault in stream.clock.faults.items():
            notes.warn(
                f"Set aside the {kind} column of {{count}} [sequence|sequences], keeping the file's order.",
                example=fault,
            )
        if clock.time is None and stream.clock.time is not None:
            clock = replace(clock, time=stream.clock.time, end=stream.clock.end)
        if clock.frame is None:
            clock = replace(clock, frame=stream.clock.frame)
    return clock


def _grid(anchor: Stream, rows: Clock, seconds: float) -> Clock:
    if rows.time is None:
        raise _needs_clock(anchor, "time")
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


def _windows(units: Clock, anchor: Stream, stream: Stream, key: str, forced: bool) -> Windows | None:
    clock = stream.clock
    if key == "frame":
        return _frame_windows(units, anchor, stream, forced)
    if clock.time is None or units.time is None:
        raise _needs_clock(stream, "time")
    if clock.end is not None and stream.role == "labels":
        too_long = np.nanmax(clock.end, initial=0) > _UNIT_MISTAKE * max(units.time.max(), 1)
        if not forced and (too_long or _outside(clock, units).mean() > 0.5):
            raise _different_clocks(anchor, stream, units)
        return None
    shorter, longer = sorted([np.ptp(units.time), np.ptp(clock.time)])
    windows = by_time(units, clock.time)
    if not windows.size.any() or (0 < shorter < longer / _UNIT_MISTAKE and not forced):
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


def _frame_windows(units: Clock, anchor: Stream, stream: Stream, forced: bool) -> Windows:
    own, other = units.frame, stream.clock.frame
    # A file with a row for each frame counts from wherever its partner does.
    origin = min([1, *(int(frames[0]) for frames in (own, other) if frames is not None)])
    own = np.arange(len(anchor)) + origin if own is None else own
    other = np.arange(len(stream)) + origin if other is None else other
    shifted = {int(own[0]), int(other[0])} == {0, 1} and own[-1] != other[-1]
    windows = by_frame(own, other)
    if (shifted and not forced) or not windows.size.any():
        raise InputError(
            f"{anchor.heading.origin} has frames {own[0]} to {own[-1]}, but {stream.heading.origin} has "
            f"{other[0]} to {other[-1]}, so they may count differently. Pass --align row to pair their rows "
            "in order, or --align frame to trust the numbers."
        )
    return windows


def _report(name: str, stream: Stream, units: Clock, windows: Windows | None, key: str, notes: Notes) -> None:
    what = stream.role.removesuffix("s")
    if windows is None:
        assert stream.clock.time is not None and stream.clock.end is not None
        points = ~(stream.clock.end > stream.clock.time)
        notes.warn(
            "{count} [event has|events have] no duration, so [it labels|they label] no unit.",
            name,
            int(points.sum()),
        )
        outside = int(_outside(stream.clock, units).sum())
        notes.warn("Left out {count} [interval|intervals] before or after all the units.", name, outside)
        return
    how = ", averaging rows within a unit" if windows.size.max() > 1 else ""
    notes.tell(f"Joined {what} rows to the units on {key}{how}.", name)
    notes.warn(
        f"{{count}} [unit has|units have] no {what} row at their {key}.", name, int((windows.size == 0).sum())
    )
    unused = len(stream) - windows.rows_used(len(stream))
    notes.warn(f"{{count}} {what} [row falls|rows fall] in no unit, and [was|were] left out.", name, unused)
