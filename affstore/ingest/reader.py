"""Reads a table, from top to bottom, into a stream for each sequence in it."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from affstore.errors import InputError
from affstore.extraction.extractors import HOW_TO_EXTRACT, is_recording
from affstore.formats.opening import open_table
from affstore.formats.table import (
    Block,
    Heading,
    Table,
    no_rows,
)
from affstore.formats.transcript import is_transcript, read_transcript
from affstore.ingest import clocks, event_columns, events, grouping
from affstore.ingest.columns import Evidence, Roles, find_label_columns, find_roles
from affstore.ingest.discovery import Part
from affstore.ingest.features import find_features
from affstore.ingest.findings import Findings
from affstore.ingest.frame_files import read_frames
from affstore.ingest.labels import as_number, matches_label
from affstore.ingest.options import ROW_UNITS
from affstore.ingest.recordings import read_recording
from affstore.ingest.streams import Cells, Clock, Context, Spool, Stream

_HEADER_NAMES = frozenset(["time", "timestamp", "frame", "subject", "sequence", "name", "label", "value"])
_TIMES = ("time", "end", "duration")
_NUMBERS = ("frame", "success", "confidence")


@contextmanager
def opened(
    part: Part, context: Context, findings: Findings, trust: bool = True
) -> Iterator[tuple[Table, Roles | None]]:
    """Open a part's table, and decide from its first rows what the columns are. With no rows, none is.

    With `trust`, a label file that may hold events by its content is taken to.
    """
    spec = part.spec
    if spec.role == "features" and is_recording(part.source):
        advice = "The model was trained on tables." if context.predicting else HOW_TO_EXTRACT
        raise InputError(f"{part.source} is a recording. {advice}")
    markers = context.options.values.get("missing", ()) if spec.role == "labels" else spec.feature_missing
    dialect = spec.dialect(marker for marker in markers if as_number(marker) is None)
    if spec.role == "labels" and isinstance(part.source, Path) and _is_blank(part.source):
        blocks: list[Block] = []
        yield Table(Heading(str(part.source), []), (block for block in blocks)), None
        return
    if spec.role == "timings" and is_transcript(part.source, dialect.encoding, dialect.flag("encoding")):
        table = read_transcript(part.source, dialect)
    else:
        named = (
            *spec.label,
            *spec.label_columns,
            *spec.columns,
            *spec.exclude,
            part.names.get("dimension", ""),
        )
        table = open_table(part.source, dialect, _HEADER_NAMES | {name.lower() for name in named})
    with closing(table.blocks):
        first = next(table.blocks, None)
        if first is None and spec.role != "labels":
            raise no_rows(table.heading.origin)
        yield table, None if first is None else _roles(first, part, context, findings, trust)


def _is_blank(path: Path) -> bool:
    return path.stat().st_size < 8 and not path.read_bytes().strip(b"\xef\xbb\xbf\r\n\t ")


def _roles(first: Block, part: Part, context: Context, findings: Findings, trust: bool) -> Roles:
    roles = find_roles(first, part, findings)
    if part.spec.role == "timings":
        event_columns.find_timing_columns(roles)
    elif part.spec.role == "features":
        find_features(roles, context, findings)
    elif not event_columns.find_event_columns(roles, context, findings, trust):
        dimension = part.names.get("dimension", "")
        fuse = context.label_spec(dimension).raters is not None
        find_label_columns(roles, fuse, context.sequence_labels, findings)
    findings.offered |= dict.fromkeys([*roles.labels, *first.heading.names[-30:]])
    if picks := part.spec.label:
        roles.labels = {
            name: columns
            for name, columns in roles.labels.items()
            if any(matches_label(name, p) for p in picks)
        }
    return roles


def read(
    parts: list[Part], context: Context, findings: Findings, *, divide: bool = False, whole_kind: bool = True
) -> dict[Part, list[Stream]]:
    """Read files of one kind. With `divide`, trial and session columns may make several sequences of one.

    Without `whole_kind`, these are some files of a kind that holds samples.
    """
    samples, coded = {}, {}
    alike: dict[str | None, list[Part]] = defaultdict(list)
    for part in parts:
        alike[part.names.get("dimension")].append(part)
    trusted = {name for name in alike if (whole_kind or name) and _confirm_guess(alike[name], context)}
    for part in parts:
        streams, are_events = _read(part, context, findings, divide, part.names.get("dimension") in trusted)
        if are_events:
            coded[part] = streams
        else:
            samples[part] = streams
    if coded and not any(stream.values for streams in coded.values() for stream in streams):
        empty = next((part for part in coded if not len(coded[part][0].heading.names)), None)
        if not parts[0].spec.background and empty:
            raise no_rows(str(empty.source))
    return samples | (events.finish(coded, context, findings) if coded else {})


def _confirm_guess(parts: list[Part], context: Context) -> bool:
    """A guess at how events are written holds for all the files of a kind, or for none."""
    if parts[0].spec.role != "labels" or parts[0].spec.layout or parts[0].frames:
        return False
    first: dict[Evidence, Part] = {}
    for part in parts:
        with opened(part, context, Findings()) as (_, roles):
            if roles and roles.evidence:
                first.setdefault(roles.evidence, part)
    if Evidence.FOR in first and Evidence.AGAINST in first:
        raise InputError(
            f"{first[Evidence.FOR].source} seems to hold events, but {first[Evidence.AGAINST].source} does "
            f"not, and they must be read alike. {event_columns.HOW_LONG} "
            "Pass --align time if the rows are samples."
        )
    return Evidence.FOR in first or (parts[0].spec.state_log and Evidence.AGAINST not in first)


def _read(
    part: Part, context: Context, findings: Findings, divide: bool, trust: bool
) -> tuple[list[Stream], bool]:
    """Return a file's streams, and whether they hold events. A label file with no rows holds no event."""
    if part.spec.role == "features" and (extractor := context.summary(part.set).extractor):
        return [read_recording(part, extractor, context, findings)], False
    if part.frames:
        return [read_frames(part, context, findings)], False
    with opened(part, context, findings, trust) as (table, roles):
        if roles is None:
            heading = replace(table.heading, names=[])
            nothing = Stream(heading, part.spec, np.empty(0, np.int64), Clock(time=np.empty(0)))
            return [replace(nothing, rater=part.names.get("rater"))], True
        gatherer = _Gatherer(roles, context, findings)
        for block in chain([roles.columns.block], table.blocks):
            gatherer.read(block)
    whole, cells = gatherer.finish()
    _account_for_lines(table, int(whole.lines[-1]), roles, findings)
    streams: list[Stream] = []
    for stream, own in grouping.divided(whole, cells, roles, context, findings, divide):
        if roles.events or stream.role == "timings":
            spans = events.intervals(stream, own, roles, findings) if roles.events else [stream]
            streams += [_sorted_if_asked(one) for one in spans]
        else:
            for piece in clocks.in_time_order(stream, own.get("counter"), roles, findings):
                streams.append(replace(piece, clock=clocks.checked(piece, roles, findings)))
    return streams, roles.events


def _sorted_if_asked(spans: Stream) -> Stream:
    """Intervals may come in any order, unless they are to be the units."""
    start = spans.clock.time
    if spans.spec.order != "sort" or start is None or (np.diff(start) >= 0).all():
        return spans
    return spans.sorted_by(start)


def _account_for_lines(table: Table, last: int, roles: Roles, findings: Findings) -> None:
    """Count the lines that were skipped. An empty one matters where only its place says what a row is."""
    part, heading = roles.part, table.heading
    empty = [line for line in table.empty_lines if line < last]
    timed_by_place = part.spec.rate or heading.rate
    self_contained = (
        roles.single or roles.sequence or (roles.features and roles.labels and not timed_by_place)
    )
    if empty and not self_contained and part.spec.empty_rows is None:
        raise InputError(
            f"{heading.where(empty[0])} is empty. It may be a unit with missing values or nothing at "
            "all, and the rows below it shift accordingly. Pass --empty-rows keep or --empty-rows skip."
        )
    findings.info("Skipped {count} empty [row|rows].", part.file_name, len(empty))
    if heading.tool:
        findings.info(f"Recognised {{count}} [file|files] from {heading.tool.name}.", part.file_name)
    else:
        findings.info("Skipped {count} [line|lines] of titles or notes.", part.file_name, heading.title_lines)


class _Gatherer:
    """Keeps the few columns that name, time and label the rows, and spools the features."""

    def __init__(self, roles: Roles, context: Context, findings: Findings) -> None:
        self.roles, self.findings, part = roles, findings, roles.part
        heading = roles.columns.block.heading
        self.blocks: dict[str | int, list[Any]] = defaultdict(list)
        self.spools = {key: Spool(list(found), context.scratch) for key, found in roles.features.items()}
        labels = [(name, column) for name, columns in roles.labels.items() for column in columns]
        # Events are read as text, as their dimensions are settled only once all their files are read.
        self.texts = {*roles.sequence, *roles.recording, *roles.tiers}
        self.readers = {}
        if roles.events:
            self.texts |= {column for _, column in labels} | (
                {roles.value} if roles.value is not None else set()
            )
        else:
            for name, column in labels:
                self.readers[name, column] = context.label_reader(
                    name, part.spec, heading, findings, part.file_name
                )
                if column in heading.classes:
                    findings.declared[name] = heading.classes[column]

    def read(self, block: Block) -> None:
        roles = self.roles
        self.blocks["lines"].append(block.lines)
        for column in roles.blank:
            if (filled := block.text(column).astype(bool)).any():
                raise InputError(
                    f"{block.where(int(filled.argmax()))} has a value in column {column + 1}, which has "
                    f"no name and is empty above. Name it, or leave it out with --exclude {column + 1}."
                )
        for column in self.texts:
            self.blocks[column].append(block.text(column))
        for role, column in roles.single.items():
            self.blocks[role].append(self._cells(block, role, column))
        if roles.counter is not None:
            self.blocks["counter"].append(_numbers_or_nan(block, roles.counter))
        for (_, column), reader in self.readers.items():
            reader.read(block, column)
        for key, found in roles.features.items():
            self.spools[key].append(self._features(block, list(found.values())))

    def _cells(self, block: Block, role: str, column: int) -> NDArray[Any]:
        if role in _TIMES:
            return clocks.read_seconds(block, column, self._unit(role))
        return _numbers_or_nan(block, column) if role in _NUMBERS else block.text(column)

    def _unit(self, role: str) -> str | None:
        """Events that start at a frame number are timed in frames throughout."""
        roles = self.roles
        if "time" not in roles.single or (roles.events and roles.part.spec.frame_column):
            return "frames"
        return roles.stated_unit(role) or roles.stated_unit("time") or roles.columns.tool.time_unit

    def _features(self, block: Block, columns: list[int]) -> NDArray[np.float32]:
        numbers = block.numbers(columns)
        with np.errstate(over="ignore"):
            features = numbers.astype(np.float32)
        if not np.isfinite(features).all():
            self._count("[is|are] empty or marked as missing", np.isnan(features).sum())
            self._count("[is|are] infinite or too large to store", np.isinf(features).sum())
        for marker in self.roles.part.spec.feature_missing:
            marked = numbers == as_number(marker)
            features[marked] = np.nan
            self._count(f"[holds|hold] {marker}", marked.sum())
        if "success" in self.blocks:
            lost = self.blocks["success"][-1] == 0
            features[lost] = np.nan
            text = "{count} [row has|rows have] success 0, so [it is a unit|they are units] with no features."
            self.findings.info(text, self.roles.part.file_name, lost.sum())
        return features

    def _count(self, state: str, count: Any) -> None:
        text = f"{{count}} feature [cell|cells] {state}, and so [has|have] no value."
        self.findings.info(text, self.roles.part.file_name, count)

    def finish(self) -> tuple[Stream, Cells]:
        roles, spec = self.roles, self.roles.part.spec
        cells = {key: np.concatenate(self.blocks.pop(key)) for key in list(self.blocks)}
        clock = Clock(cells.get("frame"), cells.get("time"), cells.get("end"))
        if roles.events and (unit := self._unit("time")) in ROW_UNITS:
            start = cells["frame"] if spec.frame_column or "time" not in cells else cells["time"]
            counted_in = spec.time_unit if spec.time_unit in ROW_UNITS else unit
            clock = Clock(None, start, clock.end, counted_in, names_last=clock.end is not None)
        elif spec.time_unit in ROW_UNITS and not roles.events:
            raise InputError(
                f"{roles.columns.origin} holds no events, so they cannot be timed in {spec.time_unit}. "
                "Name their ends with --end-column, or the frame of each row with --label-frame-column."
            )
        values = {
            name: [
                cells[column] if roles.events else self.readers[name, column].values(spec.class_names)
                for column in columns
            ]
            for name, columns in roles.labels.items()
        }
        lines = cells.pop("lines")
        heading = roles.columns.block.heading
        return Stream(heading, spec, lines, clock, self.spools, np.arange(len(lines)), values), cells


def _numbers_or_nan(block: Block, column: int) -> NDArray[np.float64]:
    if not block.are_numeric([column])[0]:
        return np.full(len(block), np.nan)
    return block.numbers([column])[:, 0].copy()
