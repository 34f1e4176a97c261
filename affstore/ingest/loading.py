"""Reads a table once, from top to bottom, into a stream for each sequence in it."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing, contextmanager
from itertools import chain
from typing import Any

import numpy as np

from affstore.errors import InputError, listing
from affstore.formats.opening import open_table
from affstore.formats.table import Block, Table, Texts, no_rows
from affstore.formats.transcript import is_transcript, read_transcript
from affstore.ingest import clocks, grouping, intervals, vocabulary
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
    elif context.predicting:
        # The model has chosen its columns, so there is no need to say why others are no features.
        of_model = {name for names in context.wanted.values() for name in names}
        find_features(first, roles, part, of_model, context.rules, Notes())
        if not part.reading.set_separator:
            features_for_model(roles, part, context.wanted)
        _match_wanted(roles, context, notes)
    else:
        find_features(first, roles, part, (), context.rules, notes)
        _match_wanted(roles, context, notes)
    return roles


def _match_wanted(roles: Roles, context: Context, notes: Notes) -> None:
    wanted, origin = context.wanted, roles.columns.origin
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
    if "split" in cells:
        _respell_splits(whole, cells["split"])
    for name, rows in grouping.sequences(whole, cells, roles, notes):
        rows = grouping.one_face(whole, rows, cells, part, notes)
        stream = whole.take(rows)
        stream.subject = grouping.constant(stream, cells, rows, "subject", roles)
        stream.split = grouping.constant(stream, cells, rows, "split", roles)
        stream.clock = clocks.checked(stream, roles, part.reading)
        if "lacks" in cells:
            lacking = (cells["lacks"][rows][0] or "").split(part.reading.set_separator)
            stream.features = {key: spool for key, spool in stream.features.items() if key not in lacking}
        if "tier" in cells:
            yield from ((name, tier) for tier in intervals.by_tier(stream, cells["tier"][rows], part))
        else:
            yield name, stream


def _respell_splits(whole: Stream, splits: Texts) -> None:
    for spelling in dict.fromkeys(splits.tolist()):
        rows = splits == spelling
        splits[rows] = vocabulary.standard_split(spelling, whole.where(rows.argmax()))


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
    notes.tell("Passed over {count} empty [row|rows].", part.file_name, len(empty))
    notes.tell(
        "Passed over {count} [line|lines] of titles or notes.", part.file_name, table.heading.title_lines
    )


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
        for column in self.roles.sequence + self.roles.recording:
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
            text = "{count} [row has|rows have] success 0, so [it is a unit|they are units] with no features."
            self.notes.tell(text, self.part.file_name, int(lost.sum()))
        return features

    def finish(self, first: Block) -> tuple[Stream, grouping.Cells]:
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
