"""Decides what each column of a file is: a name, a clock, a label, a feature or nothing."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase

from affstore.errors import InputError, listing, unknown
from affstore.formats.table import Block
from affstore.ingest import vocabulary
from affstore.ingest.description import Reading
from affstore.ingest.pairing import Part
from affstore.ingest.vocabulary import plain

_POSITIONS = re.compile(r"([0-9]+)(?:-([0-9]+))?")


class Columns:
    """A file's column names, and the ways a user can point at them."""

    def __init__(self, block: Block, reading: Reading) -> None:
        heading = block.heading
        self.origin, self.named = heading.origin, heading.named
        self.names = list(heading.names)
        if not self.named:
            self.names[: len(reading.names)] = reading.names[: len(self.names)]
        # A name that carries its set's is a feature's, whatever else it may look like.
        mark = reading.set_separator
        self.plain = ["" if mark and mark in name else plain(name) for name in self.names]
        self._places = _first_places(self.names)
        self._lower_places = _first_places(list(map(str.lower, self.names)))
        self._plain_places = _first_places(self.plain)

    def exactly(self, text: str) -> list[int]:
        """Find a column by its name, in any case, or by its position from 1."""
        if text in self._places:
            return [self._places[text]]
        if text.isdecimal():
            return [int(text) - 1] if 1 <= int(text) <= len(self.names) else []
        if text.lower() in self._lower_places:
            return [self._lower_places[text.lower()]]
        return [len(self.names) - 1] if text == "last" else []

    def matching(self, text: str) -> list[int]:
        """Find columns by name, position, range of positions or glob."""
        if found := self.exactly(text):
            return found
        if (span := _POSITIONS.fullmatch(text)) and span[2]:
            inside = int(span[1]) >= 1 and int(span[2]) <= len(self.names)
            return list(range(int(span[1]) - 1, int(span[2]))) if inside else []
        # openSMILE's names hold brackets, so try them as plain characters first.
        for glob in (text.replace("[", "[[]"), text) if set(text) & set("*?[") else ():
            if found := [c for c, name in enumerate(self.names) if fnmatchcase(name, glob)]:
                return found
        return []

    def require(self, text: str, option: str) -> int:
        if found := self.exactly(text):
            return found[0]
        raise InputError(f"{self.origin}, {option}: {unknown('column', text, self.names)}")

    def called(self, names: Iterable[str], taken: set[int]) -> int | None:
        """Find the first free column that has one of the usual names for something."""
        places = (self._plain_places.get(name) for name in names)
        return next((column for column in places if column is not None and column not in taken), None)


def _first_places(names: list[str]) -> dict[str, int]:
    return dict(zip(reversed(names), reversed(range(len(names))), strict=True))


@dataclass
class Roles:
    """Column positions, from 0."""

    columns: Columns
    # By role: subject, split, time, end, frame, tier, success, face, confidence, lacks.
    single: dict[str, int] = field(default_factory=dict)
    sequence: list[int] = field(default_factory=list)
    # Such as the session and trial. They help to divide a table that has no sequence column.
    recording: list[int] = field(default_factory=list)
    # By dimension; several columns are several raters.
    labels: dict[str, list[int]] = field(default_factory=dict)
    # By feature set, then by name.
    features: dict[str, dict[str, int]] = field(default_factory=dict)
    excluded: set[int] = field(default_factory=set)
    # Nameless and, so far, empty: what a separator at the end of each line leaves.
    blank: list[int] = field(default_factory=list)

    @property
    def taken(self) -> set[int]:
        labels = (column for columns in self.labels.values() for column in columns)
        return {*self.single.values(), *self.sequence, *labels, *self.excluded}


def find_roles(block: Block, part: Part) -> Roles:
    """Find everything but the features, and a label file's labels that nobody has named."""
    reading = part.reading
    columns = Columns(block, reading)
    # A glob only leaves features out. Naming a column outright also stops it being a clock or a name.
    roles = Roles(columns, excluded={c for text in reading.exclude for c in columns.exactly(text)})
    if "dimension" not in part.names or part.role == "features":
        roles.labels = _named_labels(columns, reading.labels)
    _find_names(roles, part)
    _find_clocks(roles, part)
    if part.role == "features":
        _find_faces(roles)
    if reading.set_separator:
        _assign(roles, "lacks", None, [vocabulary.LACKS])
    return roles


def _named_labels(columns: Columns, labels: Sequence[str]) -> dict[str, list[int]]:
    found = {}
    for label in labels:
        dimension, renamed, text = label.partition("=")
        if columns.exactly(label) and not label.isdecimal():
            found[label] = columns.exactly(label)
        elif renamed and (raters := columns.matching(text)):
            if not columns.exactly(text):
                raters = [c for c in raters if columns.plain[c] not in vocabulary.BOOKKEEPING]
            found[dimension] = raters
        elif not renamed:
            found |= {columns.names[column]: [column] for column in columns.matching(label)}
    return found


def _assign(roles: Roles, role: str, given: str | None, usual: Iterable[str], flag: str = "") -> None:
    columns = roles.columns
    column = columns.require(given, flag) if given else columns.called(usual, roles.taken)
    if column is not None:
        roles.single[role] = column


def _find_names(roles: Roles, part: Part) -> None:
    reading, columns = part.reading, roles.columns

    def given(text: str | None) -> str | None:
        # A label file need not repeat the columns that its feature file has.
        return text if part.role == "features" or (text and columns.named and columns.exactly(text)) else None

    # Where a path names the subject, a tool's own numbering of participants must not contradict it.
    is_table = part.role == "features" and not part.names
    usual = vocabulary.SUBJECT if is_table else ["subject"]
    _assign(roles, "subject", given(reading.subject_column), usual, "--subject-column")
    _assign(roles, "split", given(reading.split_column), ["split"], "--split-column")
    roles.sequence = [
        columns.require(text, "--sequence-column") for text in reading.sequence_columns if given(text)
    ]
    if not roles.sequence and (column := columns.called(["sequence"], roles.taken)) is not None:
        roles.sequence = [column]
    if not roles.sequence and "subject" in roles.single:
        found = (columns.called([name], roles.taken) for name in vocabulary.RECORDING)
        roles.recording = [column for column in found if column is not None]


def _find_clocks(roles: Roles, part: Part) -> None:
    reading, columns = part.reading, roles.columns
    flag = reading.dialect.flag
    _assign(roles, "frame", reading.frame_column, vocabulary.FRAME, flag("frame-column"))
    start, end = (columns.called(names, roles.taken) for names in (vocabulary.START, vocabulary.END))
    if start is None and part.role != "features":  # among features, these two are measurements
        start, end = (columns.called([name], roles.taken) for name in ("onset", "offset"))
    if start is not None and end is not None and not reading.time_column:
        roles.single |= {"time": start, "end": end}
    else:
        _assign(roles, "time", reading.time_column, vocabulary.TIME, flag("time-column"))
    if reading.time_first and "time" not in roles.single and 0 not in roles.taken:
        roles.single["time"] = 0


def _find_faces(roles: Roles) -> None:
    _assign(roles, "confidence", None, ["confidence", "facescore"])
    _assign(roles, "face", None, ["faceid", "face"] if "confidence" in roles.single else ["faceid"])
    # On its own, `success` may be about something other than face tracking.
    if "confidence" in roles.single:
        _assign(roles, "success", None, ["success"])


def find_label_columns(block: Block, roles: Roles, part: Part) -> None:
    """In a label file, work out the labels that `--label` has not named by their columns."""
    columns, taken = roles.columns, roles.taken
    free = [
        column
        for column, name in enumerate(columns.names)
        if column not in taken and name and columns.plain[column] not in vocabulary.BOOKKEEPING
    ]
    asked = [label for label in part.reading.labels if "=" not in label]
    if dimension := part.names.get("dimension"):
        roles.labels = {dimension: _raters(block, roles, part, dimension, free)}
    elif not part.reading.labels and (columns.named or part.reading.names):
        roles.labels = {columns.names[column]: [column] for column in free}
    elif not part.reading.labels:
        raise InputError(
            f"{columns.origin} does not name its labels. "
            "Name them with --label NAME, or with --label NAME=POSITION for each of several columns."
        )
    elif not roles.labels and len(asked) == len(part.reading.labels) == 1:
        if len(free) == 1 and columns.plain[free[0]] not in vocabulary.DIMENSIONS:
            roles.labels = {asked[0]: free}
        elif not columns.named and not part.reading.names:
            raise InputError(
                f"{columns.origin} has {len(free)} columns and no header. Say which is the label, as in "
                f"--label {asked[0]}={len(columns.names)}, and which is the clock, if any, with "
                "--label-time-column or --label-frame-column."
            )


def _raters(block: Block, roles: Roles, part: Part, dimension: str, free: list[int]) -> list[int]:
    columns = roles.columns
    named = _named_labels(columns, [*part.reading.labels, dimension])
    if dimension in named:
        return named[dimension]
    if len(free) > 1:
        free = [c for c, numeric in zip(free, block.are_numeric(free), strict=True) if numeric] or free
    if not free:
        raise InputError(f"{columns.origin} has no column for {dimension!r} among {listing(columns.names)}.")
    if len(free) > 1 and not columns.named:
        raise InputError(
            f"{columns.origin} has {len(free)} unnamed columns for {dimension!r}. Name a clock with "
            f"--label-time-column 1 or --label-frame-column 1, or raters with --label '{dimension}=*'."
        )
    return free
