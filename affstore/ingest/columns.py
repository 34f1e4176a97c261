"""Decides what each column of a file is: a name, a clock, a label, a feature or nothing.

An option outranks a tool's conventions, and those outrank the usual names. Names are compared in their
normalised form, so `frameTime`, `Frame Time` and `frame_time` are one name.
"""

import re
from collections.abc import Container, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from enum import Enum, auto
from fnmatch import fnmatchcase
from functools import cached_property

import numpy as np

from affstore.errors import InputError, listing, unknown
from affstore.formats.clock import parse_seconds
from affstore.formats.table import Block, Floats
from affstore.formats.tools import Tool
from affstore.ingest.discovery import Part
from affstore.ingest.findings import Findings
from affstore.ingest.screening import is_clock
from affstore.names import normalised

_POSITIONS = re.compile(r"([0-9]+)(?:-([0-9]+))?")
_UNITS = {
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds", "inseconds"), "s"),
    **dict.fromkeys(("ms", "msec", "millis", "milliseconds"), "ms"),
    **dict.fromkeys(("min", "minutes"), "min"),
    # ELAN names the format of each time column.
    **dict.fromkeys(("ssmsec", "hhmmssms"), "s"),
}


def _timed(*names: str) -> dict[str, str | None]:
    """Map each name, with or without a unit after it, to that unit."""
    return {name + suffix: unit for name in names for suffix, unit in ({"": None} | _UNITS).items()}


def _counted(*names: str) -> dict[str, str | None]:
    """Samples have no unit here, as their name does not say whether they count from 0 or from 1."""
    units = {"frame": "frames", "sample": None}
    return {form: units[word] for word in units for name in names for form in (name + word, word + name)}


def _numbered(*names: str) -> tuple[str, ...]:
    """List each name with the endings that identifiers have, as in `trial_no`."""
    endings = ("", "id", "no", "nr", "num", "number", "index", "idx", "code")
    return tuple(name + ending for name in names for ending in endings)


FRAME = _numbered("frame")
TIME = _timed("time", "timestamp", "frametime")
START = _timed("start", "starttime", "timestart", "tstart", "begin", "begintime", "timestampstart")
END = _timed("end", "endtime", "timeend", "tend", "stop", "stoptime", "tstop", "timestampend")
# Among features these may be measurements, so they count in label files only.
EVENT_START = START | _timed("onset", "from") | _counted("start", "begin", "first", "onset")
EVENT_END = END | _timed("offset", "to") | _counted("end", "stop", "last", "offset")
DURATION = _timed("duration", "dur")
# These are the time only if they do not fall, as `Second` may also stand beside `Minute`.
_PERHAPS_TIME = _timed("videotime", "mediatime") | {
    prefix + suffix: unit
    for prefix in ("", "t", "elapsed")
    for suffix, unit in _UNITS.items()
    if prefix or len(suffix) > 1
}
TIME_UNITS = _PERHAPS_TIME | TIME | EVENT_START | EVENT_END | DURATION

SUBJECT = (*_numbered("subject", "participant", "patient", "subj", "ppt"), "pid")
# What tells one person's recordings apart, from the widest to the narrowest.
RECORDING = _numbered("visit", "session", "block", "recording", "video", "clip", "trial")
ACTOR = ("actor", "who", *SUBJECT)
_RATER = _numbered("rater", "coder", "annotator")
# In an export, the column that lists the feature sets which a sequence does not have.
LACKS = "lacks"
# What numbers the rows, and so remembers their order when a table is sorted by something else.
_COUNTERS = ("", "unnamed0", "index", "unit", "row", "sample", "step", "tick", "t")

CLOCKS = frozenset([*FRAME, *TIME, *START, *END, "date", "datetime", "framelength"])
IDENTIFIERS = frozenset(
    [
        *SUBJECT,
        *RECORDING,
        *_numbered("sequence", "segment", "speaker", "row", "fold"),
        *("split", "partition", "unit", "index", "idx", "id", "unnamed0", "indexlevel0"),
        *("name", "instancename", "file", "filename"),
    ]
)
DIMENSIONS = frozenset(["arousal", "valence", "expectancy", "dominance", "liking", "pain", "pspi"])
REMARKS = ("note", "notes", "comment", "comments", "remark", "remarks")


class Columns:
    """A file's columns, and the ways a user can point at them. `block` holds its first rows."""

    def __init__(self, block: Block, part: Part) -> None:
        heading, spec = block.heading, part.spec
        self.block, self.origin, self.named = block, heading.origin, heading.named
        self.tool = heading.tool or Tool("")
        self.names = list(heading.names)
        if not self.named:
            self.names[: len(spec.names)] = spec.names[: len(self.names)]
        # A name that carries its set's is a feature's, whatever else it may look like.
        mark = spec.set_separator
        self.plain = ["-" if mark and mark in name else normalised(name) for name in self.names]
        if spec.role != "features" and {"tmin", "tmax"} <= set(self.plain):
            # Praat's names for a start and an end.
            self.plain = [{"tmin": "tstart", "tmax": "tend"}.get(name, name) for name in self.plain]
        for column in (self.plain.index(name) for name in ("ts", "tmin") if name in self.plain):
            # `t_s` states a unit. `ts` may be any timestamp, and `tmin` any minimum.
            if len(words(self.names[column])) == 1:
                self.plain[column] = "t"
        self._places = _first_places(self.names)
        self._plain_places = _first_places(self.plain)

    @cached_property
    def _lower_places(self) -> dict[str, int]:
        return _first_places(list(map(str.lower, self.names)))

    def exactly(self, text: str) -> list[int]:
        """Find a column by its name, in any case, or by its position from 1."""
        if text in self._places:
            return [self._places[text]]
        if text.isdecimal():
            return [int(text) - 1] if 1 <= int(text) <= len(self.names) else []
        if text.lower() in self._lower_places:
            return [self._lower_places[text.lower()]]
        return [len(self.names) - 1] if text == "last" else []

    def outright(self, text: str) -> list[int]:
        """Find columns by name, position or range of positions."""
        span = _POSITIONS.fullmatch(text)
        if (found := self.exactly(text)) or not (span and span[2]):
            return found
        inside = int(span[1]) >= 1 and int(span[2]) <= len(self.names)
        return list(range(int(span[1]) - 1, int(span[2]))) if inside else []

    def matching(self, text: str) -> list[int]:
        """Find columns outright or by glob."""
        if (found := self.outright(text)) or not set(text) & set("*?["):
            return found
        # openSMILE's names hold brackets, so try them as plain characters first.
        for glob in (text.replace("[", "[[]"), text):
            if found := [column for column, name in enumerate(self.names) if fnmatchcase(name, glob)]:
                return found
        return []

    def called(self, names: Iterable[str], taken: set[int]) -> int | None:
        """Find the first free column that has one of the usual names for something."""
        places = [self._plain_places[name] for name in names if name in self._plain_places]
        return next((column for column in places if column not in taken), None)

    def no_such(self, text: str, option: str) -> InputError:
        return InputError(f"{self.origin}, {option}: {unknown('column', text, self.names)}")

    def numbers(self, column: int) -> Floats | None:
        """The first rows' numbers, or None if any of them holds text."""
        with suppress(InputError):
            return self.block.numbers([column])[:, 0] if self.block.are_numeric([column])[0] else None
        return None

    def has_numbers(self, column: int) -> bool:
        return column not in self.block.heading.declared_text and self.block.are_numeric([column])[0]

    def seconds(self, column: int) -> Floats | None:
        """The first rows as times, or None if some are not."""
        values = self.numbers(column)
        if values is None:
            values = np.array([parse_seconds(cell or "") for cell in self.block.text(column)], np.float64)
        return values if np.isfinite(values).all() else None

    def counts_rows(self, column: int) -> bool:
        values = self.numbers(column)
        if values is None or not np.isfinite(values).all():
            return False
        return is_clock(values, np.arange(len(values)), np.zeros(len(values), np.int64), self.plain[column])

    def is_identifier(self, column: int) -> bool:
        """It takes the name and the content: an `index` of 0.73 is a measurement."""
        if self.plain[column] not in IDENTIFIERS and words(self.names[column])[-1:] != ["id"]:
            return False
        cells = self.block.text(column)
        return not any(cell and re.fullmatch(r"-?\d*[.,]\d*[1-9]\d*(e.*)?", cell) for cell in cells.tolist())

    def is_the_tools_own(self, column: int) -> bool:
        return any(fnmatchcase(self.plain[column], glob) for glob in self.tool.bookkeeping)

    def is_bookkeeping(self, column: int) -> bool:
        return self.plain[column] in CLOCKS or self.is_the_tools_own(column) or self.is_identifier(column)


def _first_places(names: list[str]) -> dict[str, int]:
    return dict(zip(reversed(names), reversed(range(len(names))), strict=True))


def words(name: str) -> list[str]:
    """Split `musicId` or `Valence(mean)` into its words."""
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+|[^\W\d_]+", name)]


class Evidence(Enum):
    """What one file's content says of a guess at how events are written."""

    AGAINST = auto()
    OPEN = auto()
    FOR = auto()


@dataclass
class Roles:
    """Column positions, from 0."""

    columns: Columns
    part: Part
    # By role: subject, split, rater, time, frame, end, duration, status, actor, face, confidence,
    # success and lacks.
    single: dict[str, int] = field(default_factory=dict)
    sequence: list[int] = field(default_factory=list)
    # Such as the session and trial. They may divide a table that has no sequence column.
    recording: list[int] = field(default_factory=list)
    counter: int | None = None
    # By dimension; several columns are several raters.
    labels: dict[str, list[int]] = field(default_factory=dict)
    # Whether the rows are events. Their dimension may then be in `tiers`, and their label in `value`.
    events: bool = False
    tiers: list[int] = field(default_factory=list)
    value: int | None = None
    # Whether a row lasts until the next.
    log: bool = False
    # None where names or options say how the events are written.
    evidence: Evidence | None = None
    # By feature set, then by name.
    features: dict[str, dict[str, int]] = field(default_factory=dict)
    excluded: set[int] = field(default_factory=set)
    # Nameless and, so far, empty: what a separator at the end of each line leaves.
    blank: list[int] = field(default_factory=list)

    @property
    def taken(self) -> set[int]:
        labels = (column for columns in self.labels.values() for column in columns)
        return {*self.single.values(), *self.sequence, *self.tiers, *labels, *self.excluded}

    @property
    def free(self) -> list[int]:
        taken = self.taken
        return [column for column in range(len(self.columns.names)) if column not in taken]

    @property
    def unexplained(self) -> list[int]:
        """The free columns that could be labels."""
        return [c for c in self.free if self.columns.names[c] and not self.columns.is_bookkeeping(c)]

    def named_by(self, option: str, flag: str = "") -> list[int]:
        """Find the columns that a field of the spec names. With a `flag`, one given now must be there."""
        texts = getattr(self.part.spec, option) or ()
        found = []
        for text in [texts] if isinstance(texts, str) else texts:
            if not self.columns.exactly(text):
                if flag and option in self.part.spec.given:
                    raise self.columns.no_such(text, flag)
                return []
            found += self.columns.exactly(text)
        return found

    def assign(self, role: str, usual: Iterable[str] = (), named: Sequence[int] = ()) -> None:
        column = named[0] if named else None
        if column is None and role not in self.single:
            column = self.columns.called([*self.columns.tool.roles.get(role, ()), *usual], self.taken)
        if column is not None:
            self.single[role] = column

    def stated_unit(self, role: str) -> str | None:
        """The unit of a column of times, by its own name or else by the option."""
        spec, name = self.part.spec, self.columns.plain[self.single[role]]
        # A remembered unit was meant for the columns that it was first given for.
        applies = "time_unit" in spec.given or not spec.clocks or name in spec.clocks or role != "time"
        return TIME_UNITS.get(name) or (spec.time_unit if applies else None)


def find_roles(block: Block, part: Part, findings: Findings) -> Roles:
    """Find the names, the clocks and the labels that the user has named."""
    spec, columns = part.spec, Columns(block, part)
    # A glob only leaves features out. Naming a column outright also stops it being a clock or a name.
    roles = Roles(columns, part, excluded={c for text in spec.exclude for c in columns.exactly(text)})
    # In a tool's file of tiers, --label names a tier, even one that is called like a column.
    if spec.role == "features" or not ("dimension" in part.names or "tier" in columns.tool.roles):
        roles.labels = named_labels(columns, spec.label_columns or spec.label, findings)
    _find_names(roles)
    _find_clocks(roles)
    if spec.role == "features":
        roles.assign("face", ["faceid"])
        # Where rows are frames it is a tracker's. Elsewhere it may be an answer in a task.
        roles.assign("confidence", ["facescore", "confidence"] if "frame" in roles.single else ["facescore"])
        roles.assign("success")
    if spec.set_separator:
        roles.assign("lacks", [LACKS])
    return roles


def named_labels(columns: Columns, labels: Sequence[str], findings: Findings) -> dict[str, list[int]]:
    found: dict[str, list[int]] = {}
    for label in labels:
        dimension, renamed, text = label.partition("=")
        if columns.exactly(label) and not label.isdecimal():
            new = {label: columns.exactly(label)}
        elif renamed and columns.exactly(text):
            new = {dimension: columns.exactly(text)}
        elif renamed:
            raters = without_clocks(
                columns, [c for c in columns.matching(text) if not columns.is_bookkeeping(c)]
            )
            new = {dimension: raters} if raters else {}
        else:
            new = {columns.names[column]: [column] for column in columns.matching(label)}
        if new:
            findings.matched.add(("label", label))
        for name in new.keys() & found.keys():
            if found[name] != new[name]:
                findings.changes[name] = f"it was read from {listing(columns.names[c] for c in found[name])}"
        found |= new
    return found


def without_clocks(columns: Columns, raters: list[int]) -> list[int]:
    """Refuse to fuse a clock with ratings, whatever it is called."""
    clocks = [column for column in raters if len(raters) > 1 and columns.counts_rows(column)]
    if 0 < len(clocks) < len(raters):
        name = columns.names[clocks[0]]
        raise InputError(
            f"{columns.origin}: {name!r} rises as a clock does, so it was not read as labels. Name it with "
            f"--label-time-column or --label-frame-column, or name the labels with --label."
        )
    return raters


def _find_names(roles: Roles) -> None:
    part, columns = roles.part, roles.columns
    is_features = part.spec.role == "features"

    def named(option: str) -> list[int]:
        # A label file need not repeat the columns that its feature file has, nor have them in their places.
        if is_features:
            return roles.named_by(option, "--" + option.replace("_", "-"))
        return roles.named_by(option) if columns.named else []

    if part.spec.role == "labels" and not part.identity:
        roles.sequence = roles.named_by("sequence_column")
    else:
        roles.sequence = named("sequence_column")
    if not is_features:
        # Tools that code behaviour call whoever acts the subject.
        roles.assign("actor", ["subject"] if {"behavior", "behaviour"} & set(columns.plain) else [])
    # Where a path names the subject, a tool's own numbering of participants must not contradict it.
    is_table = is_features or (not part.identity and not roles.sequence)
    usual = SUBJECT if is_table and "subject" not in part.names else ["subject"]
    roles.assign("subject", usual, named("subject_column"))
    roles.assign("split", ["split"], named("split_column"))
    if not roles.sequence:
        column = columns.called(["sequence"], roles.taken)
        observation = columns.called(columns.tool.roles.get("recording", ()), roles.taken)
        if observation is not None and (not part.identity or len(set(columns.block.text(observation))) > 1):
            column = observation
        roles.sequence = [] if column is None else [column]
    if not roles.sequence and is_table:
        found = (columns.called([name], roles.taken) for name in RECORDING)
        roles.recording = [c for c in found if c is not None and not columns.is_the_tools_own(c)]
    rater = columns.called(_RATER, roles.taken)
    if part.spec.role == "labels" and rater is not None and len(roles.free) > 2:
        roles.single["rater"] = rater


def _find_clocks(roles: Roles) -> None:
    spec, columns = roles.part.spec, roles.columns
    is_features = spec.role == "features"
    roles.assign("frame", FRAME, roles.named_by("frame_column", spec.flag("frame-column")))
    roles.assign("time", named=roles.named_by("time_column", spec.flag("time-column")))
    start = columns.called(START if is_features else EVENT_START, roles.taken)
    end = columns.called(END if is_features else EVENT_END, roles.taken)
    lasts = end is not None or (not is_features and columns.called(DURATION, roles.taken) is not None)
    if (
        "time" not in roles.single
        and start is not None
        and (lasts or spec.end_column or spec.duration_column or spec.status_column)
    ):
        roles.single["time"] = start
        if is_features:
            roles.assign("end", END)
    roles.assign("time", TIME)
    perhaps = columns.called(_PERHAPS_TIME, roles.taken)
    if "time" not in roles.single and perhaps is not None and _is_time(columns, perhaps):
        roles.single["time"] = perhaps
    # Without an end, `onset` may also be a flag or a latency.
    is_untimed = not (is_features or roles.single.keys() & {"time", "frame"})
    if is_untimed and start is not None and _is_time(columns, start, least_rising=0.75):
        roles.single["time"] = start
    if spec.time_first and "time" not in roles.single and 0 not in roles.taken:
        roles.single["time"] = 0
    if not roles.single.keys() & {"time", "frame"} and columns.named:
        roles.counter = columns.called(_COUNTERS, roles.taken)


def _is_time(columns: Columns, column: int, least_rising: float = 0) -> bool:
    if {"minute", "minutes", "min", "max", "tmax"} & (set(columns.plain) - {columns.plain[column]}):
        return False
    values = columns.seconds(column)
    steps = np.zeros(1) if values is None else np.diff(values)
    return bool((steps > 0).any() and np.mean(steps > 0) >= least_rising and np.mean(steps < 0) <= 0.1)


def find_label_columns(roles: Roles, fuse: bool, elsewhere: Container[str], findings: Findings) -> None:
    """In a label file, work out the labels that `--label` has not named by their columns.

    The dimensions that are `elsewhere` do not compete to name the file's only column.
    """
    columns, spec = roles.columns, roles.part.spec
    free = roles.unexplained
    labels = spec.label_columns or spec.label
    labels = tuple(label for label in labels if label.partition("=")[0] not in elsewhere) or labels
    if dimension := roles.part.names.get("dimension"):
        named = named_labels(columns, [dimension, *labels], Findings())
        roles.labels = {dimension: named.get(dimension) or _raters(roles, dimension, free, fuse)}
    elif not labels and (columns.named or spec.names):
        has_clock = roles.single.keys() & {"time", "frame"}
        free = free if has_clock else without_clocks(columns, free)
        roles.labels = {columns.names[column]: [column] for column in free}
    elif not labels:
        raise InputError(
            f"{columns.origin} does not name its labels. Name them with --label NAME, or with "
            "--label NAME=POSITION for each of several columns."
        )
    elif not roles.labels and len(labels) == 1 and "=" not in labels[0]:
        if len(free) == 1 and columns.plain[free[0]] not in DIMENSIONS:
            roles.labels = {labels[0]: free}
        elif not columns.named and not spec.names:
            raise InputError(
                f"{columns.origin} has {len(free)} columns and no header. Say which is the label, as in "
                f"--label {labels[0]}={len(columns.names)}, and which is the clock, if any, with "
                "--label-time-column or --label-frame-column. For events, also give --end-column."
            )
    if not roles.single.keys() & {"time", "frame"}:
        for column in filter(columns.counts_rows, roles.free):
            findings.warn(
                f"The label files' column {columns.names[column]!r} rises as a clock does, but the rows were "
                "taken in order. If it is one, name it with --label-time-column or --label-frame-column."
            )


def _raters(roles: Roles, dimension: str, free: list[int], fuse: bool) -> list[int]:
    """Several columns are fused only if the user or the corpus's layout says that they are raters."""
    columns = roles.columns
    if len(free) > 1:
        free = [column for column in free if columns.plain[column] not in ("confidence", *REMARKS)]
    if not free:
        raise InputError(f"{columns.origin} has no column for {dimension!r} among {listing(columns.names)}.")
    if len(free) > 1 and not (fuse or roles.part.spec.layout):
        names = [columns.names[column] if columns.named else str(column + 1) for column in free]
        raise InputError(
            f"{columns.origin} has several columns for {dimension!r}: {listing(names)}. Choose one, as in "
            f"--label '{dimension}={names[-1]}', or pass --raters mean if they are raters. "
            "Name a clock with --label-time-column or --label-frame-column."
        )
    numeric = [column for column in free if len(free) > 1 and columns.numbers(column) is not None]
    return without_clocks(columns, numeric or free)
