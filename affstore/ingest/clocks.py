"""Reads frame numbers and times, and sets aside a clock that cannot be trusted. Nothing is sorted."""

from dataclasses import replace

import numpy as np

from affstore.errors import InputError
from affstore.formats.clock import parse_seconds
from affstore.formats.table import Block, Floats
from affstore.ingest import vocabulary
from affstore.ingest.columns import Roles
from affstore.ingest.description import Reading
from affstore.ingest.options import SECONDS_PER_UNIT
from affstore.ingest.streams import Clock, Stream

# Whole-number timestamps this far apart are rarely seconds.
_SUSPECT_STEP = 4
_FASTEST_VIDEO = 500
# Unix time in seconds is far below this, and in milliseconds far above.
_LATEST_SECOND = 1e11


def time_unit(roles: Roles, role: str, reading: Reading) -> str | None:
    """The unit that the user, the layout or the column's own name gives."""
    name = roles.columns.plain[roles.single[role]]
    return (vocabulary.TIME | vocabulary.START | vocabulary.END).get(name) or reading.time_unit


def read_seconds(block: Block, column: int, unit: str | None) -> Floats:
    if (typed := block.seconds(column)) is not None:
        return typed
    if block.are_numeric([column])[0]:
        numbers = block.numbers([column])[:, 0]
        scale = SECONDS_PER_UNIT[unit or "s"]
        # Dividing keeps 10230 ms the same number as 10.23 s.
        return numbers * scale if scale >= 1 else numbers / round(1 / scale)
    cells = block.text(column)
    seconds = [np.nan if cell is None else parse_seconds(cell) for cell in cells]
    if None in seconds:
        row, name = seconds.index(None), block.heading.names[column]
        raise InputError(
            f"{block.where(row)}: {cells[row][:40]!r} in column {name!r} is not a time. "
            "Write seconds, h:mm:ss.sss or an ISO date and time, or leave the column out with --exclude."
        )
    return np.array(seconds, np.float64)


def checked(stream: Stream, roles: Roles, reading: Reading) -> Clock:
    """Return the stream's clock without its faulty parts, and with times if a rate gives them."""
    clock = stream.clock
    if clock.end is not None and clock.time is not None and stream.role != "features":
        _check_intervals(stream, clock.time, clock.end)
        return replace(clock, frame=None)
    frame, time, end = (
        None if ticks is None or np.isnan(ticks).all() else ticks.astype(np.float64, copy=False)
        for ticks in (clock.frame, clock.time, clock.end)
    )
    faults = {}
    if frame is not None and (fault := _order_fault(stream, "frame", frame)):
        frame, faults["frame"] = None, fault
    if time is not None and (
        fault := _order_fault(stream, "time", time) or _unit_fault(stream, roles, reading, time)
    ):
        time, faults["time"] = None, fault
    if time is None or end is None or not (end > time).all():
        end = None
    numbers = None if frame is None else frame.astype(np.int64)
    return with_rate(Clock(numbers, time, end, faults, reading.row_per_frame), len(stream), reading)


def with_rate(clock: Clock, rows: int, reading: Reading) -> Clock:
    if reading.rate is None or clock.time is not None:
        return clock
    steps = np.arange(rows) if clock.frame is None else clock.frame - min(1, clock.frame[0])
    faults = {kind: fault for kind, fault in clock.faults.items() if kind != "time"}
    return replace(clock, time=steps / reading.rate, faults=faults)


def _order_fault(stream: Stream, kind: str, ticks: Floats) -> str | None:
    what = "frame number" if kind == "frame" else "time"
    if (absent := ~np.isfinite(ticks)).any():
        return f"{stream.where(absent.argmax())}: the {what} is missing"
    if (steps := np.diff(ticks)).size and steps.min() <= 0:
        row = int((steps <= 0).argmax())
        trouble = "stands still" if steps[row] == 0 else "runs backwards"
        if steps[row] < 0 and ticks[row + 1] <= ticks[0]:
            trouble += " (if another recording starts there, tell them apart with --sequence-column)"
        return f"{stream.where(row + 1)}: the {what} {trouble}"
    if kind == "frame" and (odd := (ticks % 1 != 0) | (np.abs(ticks) > 2**53)).any():
        return f"{stream.where(odd.argmax())}: the frame number is not a whole number"
    return None


def _unit_fault(stream: Stream, roles: Roles, reading: Reading, time: Floats) -> str | None:
    """`time` is in seconds unless it cannot be, but a `timestamp` is in whatever its writer chose."""
    if len(time) < 2 or time_unit(roles, "time", reading):
        return None
    if time[0] < _LATEST_SECOND and roles.columns.plain[roles.single["time"]] != "timestamp":
        return None
    step = float(np.median(np.diff(time)))
    too_slow = step >= _SUSPECT_STEP and not (time % 1).any()
    too_fast = "success" in roles.single and step < 1 / _FASTEST_VIDEO
    if not (too_slow or too_fast or time[0] >= _LATEST_SECOND):
        return None
    return (
        f"{stream.heading.origin}: timestamps {step:g} apart are unlikely to be seconds "
        f"(give their unit with {reading.dialect.flag('time-unit')}, or {stream.role[:-1]} rows a second "
        f"with --{stream.role[:-1]}-rate)"
    )


def _check_intervals(stream: Stream, start: Floats, end: Floats) -> None:
    # A point event has no end.
    if (bad := ~np.isfinite(start) | (end < start)).any():
        raise InputError(f"{stream.where(bad.argmax())}: the interval has no start, or ends before it.")
