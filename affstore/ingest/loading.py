"""Reads a table once, from top to bottom, into a stream for each sequence in it."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing, contextmanager
from itertools import chain, pairwise
from pathlib import Path
from typing import Any

import numpy as np

from affstore.errors import InputError, listing
from affstore.formats.opening import open_table
from affstore.formats.table import Block, Integers, Table, Texts, no_rows
from affstore.formats.transcript import is_transcript, read_transcript
from affstore.ingest import clocks, intervals, vocabulary
from affstore.ingest.columns import Roles, find_label_columns, find_roles
from affstore.ingest.features import features_for_model, find_features, in_order
from affstore.ingest.notes import Notes
from affstore.ingest.pairing import Part
from affstore.ingest.spool import Spool
from affstore.ingest.streams import Clock, Context, Stream
from affstore.ingest.values import LabelColumn, as_number

_HEADER_NAMES = frozenset(["time", "timestamp", "frame", "subject", "sequence", "name", "label", "value"])


@contextmanager
def opened(part: Part, context: Context, notes: Notes) -> Iterator[tuple[Table, Block, Roles]]:
    """Open a part's table, and decide from its first block what the columns are."""
    reading = part.reading
    if part.role == "timings" and is_transcript(part.source, reading.dialect.encoding):
        table = read_transcript(part.source, reading.dialect)
    else:
        named = (*reading.labels, *reading.columns, *reading.exclude, part.names.get("dimension", ""))
        table = open_table(part.source, reading.dialect, _HEADER_NAMES | {name.lower() for name in named})
    with closing(table.blocks):
        first = next(table.blocks, None)
        if first is None:
            raise no_rows(table.heading.origin)
        yield table, first, _roles(first, part, context, notes)


def _roles(first: Block, part: Part, context: Context, notes: Notes) -> Roles:
    roles = find_roles(first, part)
    if part.role == "timings":
        intervals.find_timing_columns(roles)
    elif part.role == "labels":
        if not intervals.find_annotation_columns(first, roles, part):
            find_label_columns(first, roles, part)
    else:
        of_model = {name for names in context.wanted.values() for name in names} if context.predicting else ()
        find_features(first, roles, part, of_model, context.rules, notes)
        _match_wanted(roles, part, context, notes)
    return roles


def _match_wanted(roles: Roles, part: Part, context: Context, notes: Notes) -> None:
    wanted, origin = context.wanted, roles.columns.origin
    if context.predicting and not part.reading.set_separator:
        features_for_model(roles, part, wanted)
    for key in [key for key in roles.features if key in wanted]:
        roles.features[key] = in_order(origin, roles.features[key], wanted[key], context.predicting, notes)
    if not roles.features and not roles.labels:
        names = roles.columns.names
        raise InputError(
            f"{origin} has no columns of numbers to be features, among {listing(names, 6)}. Name its labels "
            "with --label" + (", or what separates its values with --separator." if len(names) == 1 else ".")
        )


def load(part: Part, context: Context, notes: Notes) -> Iterator[tuple[str | None, Stream]]:
    """Yield the streams of a file, each with its sequence's name if a column gives one."""
    with opened(part, context, notes) as (table, first, roles):
        gathered = _Gathered(roles, part, context, notes)
        for block in chain([first], table.blocks):
            gathered.read(block)
    whole, cells = gathered.finish(first)
    _account_for_lines(table, int(whole.lines[-1]), roles, part, notes)
    for name, rows in _sequences(whole, [cells[column] for column in roles.sequence]):
        rows = _one_face(whole, rows, cells, part, notes)
        stream = whole.take(rows)
        stream.subject = _constant(stream, cells, rows, "subject", roles)
        split = _constant(stream, cells, rows, "split", roles)
        stream.split = vocabulary.standard_split(split, stream.where(0))
        stream.clock = clocks.checked(stream, roles, part.reading)
        if "tier" in cells:
            yield from ((name, tier) for tier in intervals.by_tier(stream, cells["tier"][rows], part))
        else:
            yield name, stream


def _account_for_lines(table: Table, last: int, roles: Roles, part: Part, notes: Notes) -> None:
    """Count the lines passed over. An empty one matters where only its place says what a row is."""
    empty = [line for line in table.empty_lines if line < last]
    self_contained = (
        roles.single or roles.sequence or (roles.features and roles.labels and not part.reading.rate)
    )
    if empty and not self_contained and part.reading.dialect.empty_rows is None:
        raise InputError(
            f"{table.heading.where(empty[0])} is empty. It may be a unit with missing values or nothing at "
            "all, and the rows below it shift accordingly. Pass --empty-rows keep or --empty-rows skip."
        )
    notes.tell("Passed over {count} empty rows.", _place(part), len(empty))
    notes.tell("Passed over {count} lines of titles or notes.", _place(part), table.heading.title_lines)


class _Gathered:
    """Keeps the few columns that name, time and label the rows, and spools the features."""

    def __init__(self, roles: Roles, part: Part, context: Context, notes: Notes) -> None:
        self.roles, self.part, self.notes = roles, part, notes
        self.parts: dict[str | int, list[Any]] = defaultdict(list)
        self.spools = {key: Spool(list(found), context.scratch) for key, found in roles.features.items()}
        self.labels = {
            dimension: [
                LabelColumn(
                    column, part.reading, "tier" in roles.single or dimension in context.options.classes
                )
                for column in columns
            ]
            for dimension, columns in roles.labels.items()
        }

    def read(self, block: Block) -> None:
        self.parts["lines"].append(block.lines)
        for column in self.roles.blank:
            if (filled := block.text(column).astype(bool)).any():
                raise InputError(
                    f"{block.where(int(filled.argmax()))} has a value in column {column + 1}, which has "
                    "no name and is empty above. Name the column, or leave it out with --exclude "
                    f"{column + 1}."
                )
        for column in self.roles.sequence:
            self.parts[column].append(block.text(column))
        for role, column in self.roles.single.items():
            self.parts[role].append(self._cells(block, role, column))
        for column_reader in chain.from_iterable(self.labels.values()):
            column_reader.read(block)
        for key, found in self.roles.features.items():
            self.spools[key].append(self._features(block, list(found.values())))

    def _cells(self, block: Block, role: str, column: int) -> Any:
        if role in ("time", "end"):
            return clocks.read_seconds(block, column, clocks.time_unit(self.roles, role, self.part.reading))
        if role in ("frame", "success", "confidence"):
            numeric = block.are_numeric([column])[0]
            return block.numbers([column])[:, 0].copy() if numeric else np.full(len(block), np.nan)
        return block.text(column)

    def _features(self, block: Block, columns: list[int]) -> Any:
        numbers = block.numbers(columns)
        with np.errstate(over="ignore"):  # too large for float32 is infinite, and so missing
            features = numbers.astype(np.float32)
        for marker in self.part.reading.feature_missing:
            features[numbers == as_number(marker)] = np.nan
        if "success" in self.parts:
            lost = self.parts["success"][-1] == 0
            features[lost] = np.nan
            text = "{count} rows have success 0, so they are units with no features."
            self.notes.tell(text, _place(self.part), int(lost.sum()))
        return features

    def finish(self, first: Block) -> tuple[Stream, dict[str | int, Any]]:
        cells = {key: np.concatenate(self.parts.pop(key)) for key in list(self.parts)}
        stream = Stream(
            first.heading,
            self.part.role,
            cells["lines"],
            Clock(cells.get("frame"), cells.get("time"), cells.get("end")),
            self.spools,
            np.arange(len(cells["lines"])),
            {name: [column.values() for column in columns] for name, columns in self.labels.items()},
        )
        return stream, cells


def _place(part: Part) -> str:
    return part.source.name if isinstance(part.source, Path) else ""


def _sequences(whole: Stream, columns: list[Texts]) -> Iterator[tuple[str | None, Any]]:
    """Group the rows by sequence. They keep the file's order, even where sequences interleave."""
    if not columns:
        yield None, slice(None)
        return
    changes = np.logical_or.reduce([cells[1:] != cells[:-1] for cells in columns])
    starts = [0, *(np.flatnonzero(changes) + 1).tolist(), len(whole)]
    stretches: dict[tuple[str, ...], list[Integers]] = defaultdict(list)
    for start, stop in pairwise(starts):
        key = tuple(cells[start] for cells in columns)
        if None in key:
            raise InputError(
                f"{whole.where(start)} has no sequence name. Fill it in on every row, or remove the row."
            )
        stretches[key].append(np.arange(start, stop))
    for key, parts in stretches.items():
        yield "_".join(key), np.concatenate(parts)


def _constant(stream: Stream, cells: dict[str | int, Any], rows: Any, role: str, roles: Roles) -> str | None:
    if role not in cells:
        return None
    own = cells[role][rows]
    if (other := own != own[0]).any():
        row, name = int(other.argmax()), roles.columns.names[roles.single[role]]
        parts = [name, *(roles.columns.names[column] for column in roles.sequence)]
        raise InputError(
            f"{stream.where(row)}: the {role} changes from {own[0]!r} to {own[row]!r} within a sequence. "
            "Correct it, or say which columns tell sequences apart, as in "
            f"{' '.join(f'--sequence-column {part}' for part in parts)}."
        )
    return str(own[0]) if own[0] is not None else None


def _one_face(whole: Stream, rows: Any, cells: dict[str | int, Any], part: Part, notes: Notes) -> Any:
    """Keep the rows of the face that the user chose, where a frame can have several."""
    if "face" not in cells and "confidence" not in cells:
        return rows
    rows = np.arange(len(whole))[rows]
    ticks = [cells[kind][rows] for kind in ("frame", "time") if kind in cells]
    repeats = [tick[1:] == tick[:-1] for tick in ticks or [np.zeros(len(rows))]]
    same_frame = np.append(False, np.logical_and.reduce(repeats))
    frames = np.cumsum(~same_frame) - 1
    if "face" in cells:
        faces = cells["face"][rows]
        several = bool((same_frame[1:] & (faces[1:] != faces[:-1])).any())
    else:
        # py-feat does not number its faces, so count them within each frame.
        faces = (np.arange(len(rows)) - np.flatnonzero(~same_frame)[frames]).astype(str)
        several = "frame" in cells and "success" not in cells and bool(same_frame.any())
    choice = part.reading.face
    if not several and (choice in (None, "best") or "face" not in cells):
        return rows
    if choice == "best" and "confidence" in cells:
        order = np.lexsort((-np.nan_to_num(cells["confidence"][rows]), frames))
        keep = order[np.unique(frames[order], return_index=True)[1]]
    else:
        keep = np.flatnonzero(faces == choice) if choice else np.empty(0, np.int64)
    if not keep.size:
        found = listing(dict.fromkeys(faces.tolist()))
        problem = f"there is no face {choice}" if choice else "a frame has several faces"
        raise InputError(
            f"{whole.where(rows[same_frame.argmax()])}: {problem}. Choose one of {found} with --face ID, "
            "or each frame's most confident with --face best."
        )
    notes.tell("Left out {count} rows of other faces.", _place(part), len(rows) - len(keep))
    return rows[keep]
