"""Reads times and frame numbers, puts rows in time order, and ignores a clock that cannot be trusted."""

from dataclasses import replace

import numpy as np

from affstore.errors import InputError
from affstore.formats.clock import parse_seconds
from affstore.formats.table import Block, Floats
from affstore.ingest.columns import Roles
from affstore.ingest.findings import Findings
from affstore.ingest.options import SECONDS_PER_UNIT
from affstore.ingest.streams import Clock, Stream
from affstore.timeline import mean_step, usual_step

# Two clocks whose steps or spans differ this much are in different units.
UNIT_MISTAKE = 200
# Timestamps this far apart are rarely seconds.
SUSPECT_STEP = 4
# Rows that seem this many times faster than before may be in seconds, and not in the remembered unit.
_SUSPECT_SPEED = 20
_FASTEST_VIDEO = 500
# Unix time in seconds is far below this, and in milliseconds far above.
_LATEST_SECOND = 1e11
_FEWEST_COUNTED_ROWS = 8


def read_seconds(block: Block, column: int, unit: str | None) -> Floats:
    """Frames and samples stay as they are."""
    if (typed := block.seconds(column)) is not None:
        return typed
    if block.are_numeric([column])[0]:
        numbers = block.numbers([column])[:, 0]
        scale = SECONDS_PER_UNIT.get(unit or "s", 1.0)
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


def in_time_order(stream: Stream, counter: Floats | None, roles: Roles, findings: Findings) -> list[Stream]:
    """Return the stream with its rows in order, or one for each restart. Otherwise it is refused."""
    order, tool = stream.spec.order, roles.columns.tool
    column, ticks = _ordering_column(stream.clock, counter, roles)
    known = np.flatnonzero(np.isfinite(ticks))
    resets = known[1:][np.diff(ticks[known]) < 0]
    if not resets.size or order == "file":
        return [stream]
    if order == "split":
        findings.info("Started a new sequence at {count} [reset|resets] of the clock.", count=len(resets))
        pieces = np.split(np.arange(len(stream)), resets)
        return [replace(stream.take(rows), suffix=f"{stream.suffix}_{n}") for n, rows in enumerate(pieces, 1)]
    name = roles.columns.names[column] or f"column {column + 1}"
    if order != "sort" and not tool.interleaved:
        raise InputError(
            f"{stream.where(resets[0])}: {name!r} runs backwards, so the rows are not in time order. Pass "
            "--order sort to sort them, --order split to start a new sequence at each reset, or --order file "
            f"to keep the file's order.{_another_way(stream, int(resets[0]), roles)}"
        )
    if len(known) < len(ticks):
        raise InputError(
            f"{stream.where((~np.isfinite(ticks)).argmax())} has no {name!r}, so it cannot be sorted."
        )
    say = findings.info if "order" in stream.spec.given or tool.interleaved else findings.warn
    say(f"Sorted the rows of {{count}} [sequence|sequences] by {name!r}.")
    return [stream.sorted_by(ticks)]


def _ordering_column(clock: Clock, counter: Floats | None, roles: Roles) -> tuple[int, Floats]:
    """Choose the column that says what order the rows belong in. With none, there are no ticks."""
    if clock.time is not None and _moves(clock.time):
        return roles.single["time"], clock.time
    if clock.frame is not None and _moves(clock.frame) and not (clock.frame % 1 > 0).any():
        return roles.single["frame"], clock.frame.astype(np.float64)
    if roles.counter is not None and counter is not None and len(counter) >= _FEWEST_COUNTED_ROWS:
        steps = np.diff(np.sort(counter))
        if steps[0] > 0 and np.allclose(steps, steps[0], rtol=0.01):
            return roles.counter, counter
    return 0, np.empty(0)


def _moves(ticks: np.ndarray) -> bool:
    known = ticks[np.isfinite(ticks)]
    return len(known) > 1 and bool(np.ptp(known))


def _another_way(stream: Stream, row: int, roles: Roles) -> str:
    """Name a column that changes where the clock is reset, if the first rows show one."""
    columns = roles.columns
    place = int(np.searchsorted(columns.block.lines, stream.lines[row]))
    for column in roles.free[:50]:
        if columns.is_identifier(column) or columns.numbers(column) is None:
            cells = columns.block.text(column)
            if place >= len(cells) or cells[place] != cells[place - 1]:
                return (
                    f" If {columns.names[column]!r} tells recordings apart, name it with --sequence-column."
                )
    return " If a column tells recordings apart, name it with --sequence-column."


def checked(stream: Stream, roles: Roles, findings: Findings) -> Clock:
    """Return the stream's clock without its faulty parts, and with times if a rate gives them."""
    frame, time, end = (
        None if ticks is None or np.isnan(ticks).all() else ticks.astype(np.float64, copy=False)
        for ticks in (stream.clock.frame, stream.clock.time, stream.clock.end)
    )
    faults = {}
    if frame is not None and (fault := _frame_fault(stream, frame)):
        frame, faults["frame"] = None, fault
    if time is not None and (fault := _time_fault(stream, time) or _unit_fault(stream, roles, time)):
        time, faults["time"] = None, fault
    if time is None or end is None or not (end > time).all():
        end = None
    if time is not None and stream.role == "features":
        _check_step(stream, roles, time, findings)
    clock = Clock(None if frame is None else frame.astype(np.int64), time, end, faults=faults)
    return clock.with_rate(stream.heading.rate or stream.spec.rate, len(stream))


def _frame_fault(stream: Stream, frames: Floats) -> str | None:
    if (absent := ~np.isfinite(frames)).any():
        return f"{stream.where(absent.argmax())}: the frame number is missing"
    if (odd := (frames % 1 != 0) | (np.abs(frames) > 2**53)).any():
        return f"{stream.where(odd.argmax())}: the frame number is not a whole number"
    if (late := np.diff(frames) <= 0).any():
        return f"{stream.where(late.argmax() + 1)}: the frame number does not rise"
    return None


def _time_fault(stream: Stream, time: Floats) -> str | None:
    if (absent := ~np.isfinite(time)).any():
        return f"{stream.where(absent.argmax())}: the time is missing"
    steps = np.diff(time)
    if (steps < 0).any():
        return f"{stream.where((steps < 0).argmax() + 1)}: the time runs backwards"
    if steps.size and not steps.any():
        return f"{stream.heading.origin}: the time is the same in every row"
    # Joining these on time would average them, and they may be different raters' or dimensions'.
    if (
        stream.role == "labels"
        and len(time) >= 4
        and 2 * (steps == 0).sum() >= len(time)
        and stream.spec.align != "time"
    ):
        return (
            f"{stream.heading.origin}: most times stand in several rows (to average those, pass --align time)"
        )
    return None


def _unit_fault(stream: Stream, roles: Roles, time: Floats) -> str | None:
    """`time` is in seconds unless it cannot be, but a `timestamp` is in whatever its writer chose."""
    column = roles.single["time"]
    if len(time) < 2 or roles.stated_unit("time"):
        return None
    if time[0] < _LATEST_SECOND and roles.columns.plain[column] != "timestamp":
        return None
    step, is_video = usual_step(time), "success" in roles.single
    if roles.columns.tool.time_unit and not is_video:
        return None
    if step < SUSPECT_STEP and time[0] < _LATEST_SECOND and not (is_video and step < 1 / _FASTEST_VIDEO):
        return None
    if roles.columns.numbers(column) is None:  # written as h:mm:ss or as dates
        return None
    side = stream.role.removesuffix("s")
    return (
        f"{stream.heading.origin}: timestamps {step:g} apart are unlikely to be seconds (give their unit "
        f"with {stream.spec.flag('time-unit')}, or {side} rows a second with --{side}-rate)"
    )


def _check_step(stream: Stream, roles: Roles, time: Floats, findings: Findings) -> None:
    """Remember the step, so that a later file in another unit of time is noticed even if it is resampled."""
    spec, step = stream.spec, mean_step(time)
    if not step:
        return
    findings.learn(spec, "steps", [step])
    fastest = _SUSPECT_SPEED if spec.time_unit else UNIT_MISTAKE
    if "time_unit" in spec.given or (spec.time_unit and not spec.clocks):
        findings.learn(spec, "clocks", [roles.columns.plain[roles.single["time"]]])
    elif spec.steps and not min(spec.steps) / fastest < step < max(spec.steps) * UNIT_MISTAKE:
        raise InputError(
            f"{stream.heading.origin} has rows {step:g} s apart, where earlier files had "
            f"{spec.steps[0]:g} s. Give the unit of its times with --time-unit."
        )
    repeats = int((np.diff(time) == 0).sum())
    say = findings.info if roles.columns.tool.interleaved else findings.warn
    say("{count} [row has|rows have] the same time as the row before.", roles.part.file_name, repeats)
