"""Recognises a tool by its whole signature: its column names, or the rows above its data."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import accumulate, islice, takewhile, zip_longest

from affstore.formats import tools
from affstore.formats.clock import parse_seconds
from affstore.formats.dialect import Dialect
from affstore.formats.header import Header, Row
from affstore.formats.numerals import is_number
from affstore.formats.table import positional_names
from affstore.formats.tools import Tool
from affstore.names import normalised

_LONGEST_PREAMBLE = 1000
_OPENFACE_FEATURE = re.compile(
    r"AU\d\d_[rc]|gaze_(0|1|angle)_[xyz]|pose_[TR][xyz]|(eye_lmk_)?[xyz]_\d+|p_scale", re.IGNORECASE
)
# A signature lists the normalised names that must all be there. `a|b` is either.
_SIGNATURES = (
    (tools.PY_FEAT, "facescore facerectx|facerecty|facerectwidth|facerectheight|au01|approxtime|identity"),
    (tools.FACEREADER, "videotime neutral happy sad angry surprised scared disgusted"),
    (tools.FACEREADER_STATES, "videotime dominantexpression"),
    (tools.IMOTIONS, "timestamp eventsource studyname|stimulusname|sourcestimuliname"),
    (tools.BORIS_AGGREGATED, "observationid subject behavior starts stops"),
    (tools.BORIS_TABULAR, "observationid|mediafilepath subject behavior time behaviortype|status"),
    (tools.OBSERVER, "timerelativesf|timerelativehmsf behavior eventtype|durationsf|durationhmsf"),
    (tools.CARMA, "filename numberofsteps second rating"),
)
# The E4's signals, by their number of columns: heart rate, EDA or temperature, pulse; acceleration.
_E4_RATES = {1: (1, 4, 64), 3: (32,)}
_E4_LARGEST_SAMPLE = 1e5


@lru_cache(maxsize=32)  # every file of a corpus repeats the same header
def tool_with_columns(names: tuple[str, ...]) -> Tool | None:
    present = set(map(normalised, names))
    video = _has(present, "confidence success frame|timestamp")
    still = names[:2] == ("face", "confidence")
    if (video or still) and any(map(_OPENFACE_FEATURE.fullmatch, names)):
        return tools.OPENFACE
    return next((tool for tool, signature in _SIGNATURES if _has(present, signature)), None)


def _has(present: set[str], signature: str) -> bool:
    return all(not present.isdisjoint(choice.split("|")) for choice in signature.split())


def may_open_preamble(cell: str) -> bool:
    """Judge a file's first cell, which spares nearly every other file the search."""
    return _reader(cell) is not None


def tool_header(rows: Iterable[Row], dialect: Dialect) -> Header | None:
    """Read the top of a tool's file, unless the user has said that the header is elsewhere."""
    if dialect.header in ("none", "ignore"):
        return None
    filled = (_trimmed(row) for row in islice(rows, _LONGEST_PREAMBLE) if any(row.cells))
    first = next(filled, None)
    if first is None or (read := _reader(first.cells[0])) is None:
        return None
    header = read(first, filled)
    if header is None or dialect.header_line not in (None, *range(header.line, header.start)):
        return None
    return header


def _trimmed(row: Row) -> Row:
    """A spreadsheet pads every row to the width of the widest."""
    last = max(column for column, cell in enumerate(row.cells) if cell)
    return Row(row.line, row.cells[: last + 1])


def _key(row: Row) -> str:
    return normalised(row.cells[0])


def _header(row: Row, tool: Tool) -> Header:
    return Header(row.cells, row.line, row.line + 1, tool)


def _facereader(first: Row, rows: Iterator[Row]) -> Header | None:
    row = next((row for row in rows if _key(row) == "videotime"), None)
    tool = tools.FACEREADER_STATES if "state log" in first.cells[0] else tools.FACEREADER
    return _header(row, tool) if row else None


def _imotions(first: Row, rows: Iterator[Row]) -> Header | None:
    if first.cells[0] == "#INFO":
        above = (row for row in rows if row.cells[0] == "#DATA")
        row, signature = next(rows, None) if next(above, None) else None, "timestamp"
    else:
        below = (row for row in rows if not row.cells[0].startswith("#"))
        row, signature = next(below, None), "timestamp eventsource"
    if row is None or not _has(set(map(normalised, row.cells)), signature):
        return None
    return _header(Row(row.line, _numbered(row.cells)), tools.IMOTIONS)


def _numbered(names: list[str]) -> list[str]:
    """iMotions repeats a name for each sensor that has it, and for a score's thresholded copy."""
    seen: Counter[str] = Counter()
    distinct = []
    for name in names:
        seen[name] += 1
        distinct.append(f"{name}_{seen[name]}" if name and seen[name] > 1 else name)
    return distinct


def _boris(first: Row, rows: Iterator[Row]) -> Header | None:
    if len(first.cells) > 2:
        return None
    row = next((row for row in rows if _key(row) == "time" and len(row.cells) > 2), None)
    if row is None or not _has(set(map(normalised, row.cells)), "subject behavior status"):
        return None
    return _header(row, tools.BORIS_TABULAR)


def _carma(first: Row, rows: Iterator[Row]) -> Header | None:
    keys = set()
    for row in rows:
        if _key(row) == "second" and "multimediafile" in keys:
            header = _header(row, tools.DARMA if "magnitude" in keys else tools.CARMA)
            rule = next(rows, None)
            return header._replace(start=rule.line + 1) if rule and set(rule.cells[0]) == {"%"} else header
        keys.add(_key(row))
    return None


def _deeplabcut(first: Row, rows: Iterator[Row]) -> Header | None:
    levels = list(takewhile(lambda row: row.cells[0] in ("individuals", "bodyparts", "coords"), rows))
    if [row.cells[0] for row in levels[-2:]] != ["bodyparts", "coords"]:
        return None
    # In a workbook, a body part stands once, in a cell that is merged across its coordinates.
    columns = zip_longest(*(row.cells[1:] for row in levels), fillvalue="")
    parts = accumulate(columns, lambda left, own: tuple(b or a for a, b in zip(left, own, strict=True)))
    names = ["_".join(filter(None, part)) for part in parts]
    return Header(["frame", *names], first.line, levels[-1].line + 1, tools.DEEPLABCUT)


def _e4(first: Row, rows: Iterator[Row]) -> Header | None:
    stamp, width = first.cells[0], len(first.cells)
    start_time = float(stamp) if is_number(stamp) else parse_seconds(stamp)
    if start_time is None:
        return None
    if first.cells[1:] == ["IBI"]:
        return Header(["time", "IBI"], first.line, first.line + 1, tools.E4_BEATS, start_time=start_time)
    second = next(rows, None) if first.cells == [stamp] * width else None
    if second is None or second.cells != second.cells[:1] * width:
        return None
    rate, *samples = _numbers([row.cells[0] for row in (second, *islice(rows, 20))])
    if rate not in _E4_RATES.get(width, ()) or any(abs(x) > _E4_LARGEST_SAMPLE for x in samples):
        return None
    names = positional_names(width)
    return Header(names, first.line, second.line + 1, tools.E4, False, rate, start_time)


def _numbers(cells: Sequence[str]) -> list[float]:
    plain = (cell.replace(",", ".").replace("\N{MINUS SIGN}", "-") for cell in cells)
    return [float(cell) if is_number(cell) else float("nan") for cell in plain]


_Reader = Callable[[Row, Iterator[Row]], Header | None]
# Each preamble, by the first cell of the file.
_OPENINGS: tuple[tuple[re.Pattern[str], _Reader], ...] = (
    (re.compile(r"Video analysis (detailed|state) log.*"), _facereader),
    (re.compile(r"#INFO|#Study.*"), _imotions),
    (re.compile(r"Observation id"), _boris),
    (re.compile(r"Time of Rating"), _carma),
    (re.compile(r"scorer"), _deeplabcut),
    (re.compile(r"[12]\d{9}(\.\d+)?|\d{4}-\d\d-\d\d[ T]\d\d:\d\d\S*", re.ASCII), _e4),
)


def _reader(cell: str) -> _Reader | None:
    return next((read for opening, read in _OPENINGS if opening.fullmatch(cell)), None)
