"""Turns a group of files into sequences that are ready to store. Workers run this."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from affstore.errors import InputError, listing
from affstore.formats.table import Heading
from affstore.ingest.alignment import Aligned, RowCountError, align
from affstore.ingest.description import Layout
from affstore.ingest.frame_files import load_frames
from affstore.ingest.intervals import label_units
from affstore.ingest.loading import load
from affstore.ingest.notes import Notes
from affstore.ingest.pairing import Group
from affstore.ingest.planning import is_asked_for
from affstore.ingest.sequence_table import SequenceTable
from affstore.ingest.spool import Spool
from affstore.ingest.streams import Clock, Context, Stream, Values
from affstore.ingest.values import apply_map, commonest, fuse, is_labelled, is_text
from affstore.ingest.vocabulary import standard_split
from affstore.ingest.windows import Windows, means
from affstore.warehouse.files import Timeline
from affstore.warehouse.snapshots import Snapshot
from affstore.warehouse.staging import FeatureRows, NewSequence

MOST_CLASSES = 16


@dataclass
class Findings:
    """What reading a group brought to light, for the driver to judge across all groups."""

    notes: Notes = field(default_factory=Notes)
    row_counts: list[str] = field(default_factory=list)
    # The names that --label could have picked.
    offered: dict[str, None] = field(default_factory=dict)
    # Dimensions with no level rule whose rows were put to a vote, as they looked like classes.
    voted: set[str] = field(default_factory=set)

    def update(self, other: "Findings") -> None:
        self.notes.update(other.notes)
        self.row_counts += other.row_counts
        self.offered |= other.offered
        self.voted |= other.voted


@dataclass(frozen=True)
class Assembler:
    layout: Layout
    context: Context
    table: SequenceTable = field(default_factory=SequenceTable)
    partitions: dict[str, str | None] = field(default_factory=dict)
    # The dataset as it is stored, whose units a further feature set or new labels must fit.
    stored: Snapshot | None = None

    def sequences(self, group: Group, findings: Findings) -> Iterator[NewSequence]:
        for name, streams in self._streams(group, findings).items():
            try:
                yield self._sequence(name, streams, findings)
            except RowCountError as error:
                findings.row_counts.append(str(error))

    def _streams(self, group: Group, findings: Findings) -> dict[str, list[Stream]]:
        found: dict[str | None, list[Stream]] = defaultdict(list)
        notes = findings.notes
        for part in group.parts:
            whole = [(None, load_frames(part, self.context, notes))] if part.frames else None
            for inner, stream in whole or load(part, self.context, notes):
                stream.subject = stream.subject or part.names.get("subject")
                stream.split = stream.split or standard_split(part.names.get("split"), stream.heading.origin)
                findings.offered |= dict.fromkeys([*stream.values, *stream.heading.names[-30:]])
                stream.rater = part.names.get("rater")
                stream.values = {
                    name: raters
                    for name, raters in stream.values.items()
                    if is_asked_for(name, self.context.options)
                }
                if stream.values or stream.role != "labels":
                    found[inner].append(stream)
        return self._named(group, found, notes)

    def _named(
        self, group: Group, found: dict[str | None, list[Stream]], notes: Notes
    ) -> dict[str, list[Stream]]:
        """Combine the name that the paths give with those that a sequence column gives."""
        inner = [name for name in found if name is not None]
        given = self.context.options.sequence
        if len(inner) > 1 and (None in found or given):
            lacking = f"{found[None][0].heading.origin} has no sequence column" if None in found else None
            raise InputError(
                f"{found[inner[0]][0].heading.origin} holds several sequences ({listing(inner, 3)}), "
                f"but {lacking or '--sequence names one'}."
            )
        path_names_it = "sequence" in group.parts[0].names
        if len(inner) <= 1 and (given or path_names_it or not inner):
            streams = [stream for some in found.values() for stream in some]
            return {given or group.name or group.default: streams} if streams else {}
        prefix = f"{group.name}_" if group.name else ""
        named = {prefix + name: found[name] + found.get(None, []) for name in inner}
        if any(part.role == "features" for part in group.parts):
            for name in [name for name, some in named.items() if all(s.role != "features" for s in some)]:
                notes.warn(
                    "Skipped the labels of {count} [sequence that has|sequences that have] no features.", name
                )
                del named[name]
        return named

    def _sequence(self, name: str, streams: list[Stream], findings: Findings) -> NewSequence:
        options, notes = self.context.options, findings.notes
        subject = self.table.subjects.get(name) or options.subject or _agreed(name, streams, "subject")
        split = (
            self.table.splits.get(name)
            or standard_split(options.split, "--split")
            or _agreed(name, streams, "split")
            or self.partitions.get(name)
            or self.partitions.get(subject or "")
        )
        anchor, seconds = self._anchor(name, streams, notes)
        aligned = align(name, anchor, streams, seconds, options, notes)
        values = self._values(name, aligned, findings)
        if self.layout.zeros_withheld and split == "test" and not self.context.predicting:
            values = _without_zeros(name, values, notes)
        features = {
            key: FeatureRows(spool.names, _batches(spool, stream, windows))
            for stream, windows in aligned.streams
            for key, spool in stream.features.items()
            if windows is not None
        }
        return NewSequence(name, subject, split, _timeline(name, aligned, notes), features, values)

    def _anchor(self, name: str, streams: list[Stream], notes: Notes) -> tuple[Stream, float | None]:
        """Choose the stream whose rows are the units, and the length of a unit if that is fixed."""
        first = {stream.role: stream for stream in reversed(streams)}
        given = self.context.options.units
        if "timings" in first and given is None:
            return first["timings"], None
        if stored := self._stored_units(name, streams):
            notes.tell("{count} [sequence was|sequences were] lined up with the stored units.")
            return stored, None
        units = given or self.layout.units
        if units == "labels" and "labels" not in first:
            units = self.layout.unlabelled_units
        if units in ("labels", "features"):
            return first.get("labels" if units == "labels" else "features", streams[0]), None
        return first.get("features", streams[0]), float(units)

    def _stored_units(self, name: str, streams: list[Stream]) -> Stream | None:
        """Stored units stand, unless what they were made from has come again."""
        if self.stored is None or (entry := self.stored.dataset.sequences.get(name)) is None:
            return None
        sets = {key for stream in streams for key in stream.features}
        dimensions = {key for stream in streams for key in stream.values}
        if entry.features.keys() <= sets if entry.features else entry.values.keys() <= dimensions:
            return None
        timeline = self.stored.timeline(name)
        heading = Heading(f"the stored sequence {name!r}", [], row_word="unit")
        return Stream(heading, "stored", np.arange(timeline.units), Clock(timeline.frame, timeline.time))

    def _values(self, name: str, aligned: Aligned, findings: Findings) -> dict[str, Values]:
        options = self.context.options
        raters: dict[str, list[Values]] = defaultdict(list)
        sources: dict[tuple[str, str | None], Stream] = {}
        for stream, windows in aligned.streams:
            for dimension, traces in stream.values.items():
                if (rival := sources.setdefault((dimension, stream.rater), stream)) is not stream:
                    raise InputError(
                        f"{rival.heading.origin} and {stream.heading.origin} both give {dimension!r} for "
                        f"sequence {name!r}. Remove one, or tell raters apart with {{rater}} in the pattern."
                    )
                for trace in traces:
                    trace = apply_map(trace, dimension, options.map, findings.notes.used)
                    if windows is None:
                        trace = label_units(aligned.clock, stream, trace, options.background)
                    else:
                        trace = self._at_units(dimension, trace, windows, findings)
                    raters[dimension].append(trace)
        weighted = options.raters == "weighted"
        return {
            dimension: fuse(traces, self._is_as_is(dimension), weighted, dimension, findings.notes)
            for dimension, traces in raters.items()
        }

    def _is_as_is(self, dimension: str) -> bool:
        return (self.context.rule(dimension) or "").startswith("as-is")

    def _at_units(self, dimension: str, trace: Values, windows: Windows, findings: Findings) -> Values:
        if (windows.size == 1).all():
            return trace[windows.first]
        is_classes = is_text(trace) or self._is_as_is(dimension)
        if not is_classes and self.context.rule(dimension) is None and looks_like_classes(trace):
            is_classes = True
            if windows.size.max() > 1 and len(np.unique(trace[is_labelled(trace)])) > 1:
                findings.voted.add(dimension)
        if is_classes:
            units, rows = windows.pairs()
            return commonest(units, trace[rows], len(windows.first))
        return np.concatenate(list(means(windows, lambda rows: trace[rows, None], 1)))[:, 0]


def looks_like_classes(trace: Values) -> bool:
    known = trace[is_labelled(trace)]
    return is_text(trace) or (not (known % 1).any() and len(np.unique(known)) <= MOST_CLASSES)


def _agreed(name: str, streams: list[Stream], fact: str) -> str | None:
    given = {getattr(stream, fact): stream.heading.origin for stream in streams if getattr(stream, fact)}
    if len(given) > 1:
        claims = " but ".join(f"{origin} says {value!r}" for value, origin in given.items())
        raise InputError(
            f"The files of sequence {name!r} disagree on its {fact}: {claims}. "
            "Choose among the labels with --label, or settle it with --sequence-table."
        )
    return next(iter(given), None)


def _without_zeros(name: str, values: dict[str, Values], notes: Notes) -> dict[str, Values]:
    zeros = [key for key, trace in values.items() if set(trace[is_labelled(trace)].tolist()) == {0}]
    notes.tell(
        "Test labels that are all zero are withheld ones, and were read as unlabelled.", name, len(zeros)
    )
    return values | {key: np.full(len(values[key]), np.nan) for key in zeros}


def _batches(spool: Spool, stream: Stream, windows: Windows) -> Iterator[np.ndarray]:
    for batch in means(windows, lambda rows: spool.read(stream.places[rows]), len(spool.names)):
        yield batch.astype(np.float32, copy=False)


def _timeline(name: str, aligned: Aligned, notes: Notes) -> Timeline:
    clock = aligned.clock
    if clock.time is not None and (np.diff(clock.time) <= 0).any():
        notes.warn("Some units do not start after the one before, so their times were not stored.", name)
        clock = replace(clock, time=None)
    return Timeline(aligned.count, clock.frame, clock.time)
