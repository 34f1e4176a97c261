"""Turns a group of files into sequences that are ready to store. Workers run this."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from affstore.errors import InputError, listing
from affstore.formats.table import Heading
from affstore.ingest import reader
from affstore.ingest.alignment import Aligned, RowCountError, align, as_one_unit, label_units, on_rows_of
from affstore.ingest.discovery import Group, Part
from affstore.ingest.findings import Findings
from affstore.ingest.grouping import standard_split
from affstore.ingest.labels import Values, apply_map, commonest, fuse, is_labelled, is_text, unlabelled
from affstore.ingest.layouts import Layout
from affstore.ingest.screening import Sample
from affstore.ingest.sequence_table import SequenceTable
from affstore.ingest.spec import FileSpec, seconds_in
from affstore.ingest.streams import Clock, Context, Spool, Stream
from affstore.ingest.summaries import feature_rows
from affstore.ingest.windows import SAME_RATE, Windows, means
from affstore.label_copies import rows_to_sample
from affstore.timeline import Timeline, mean_step, rate_differs
from affstore.warehouse.levels import looks_like_classes
from affstore.warehouse.snapshots import Snapshot
from affstore.warehouse.staging import NewSequence

# Later times than this are dates, in Unix seconds.
_UNIX_TIME = 1e9


@dataclass(frozen=True)
class Builder:
    context: Context
    layout: Layout
    # The shortest and longest step of the dataset's or the model's units.
    steps: tuple[float, float] | None = None
    # By dimension, where "*" stands for any: whether rows and raters vote. Otherwise their values decide.
    votes: Mapping[str, bool] = field(default_factory=dict)
    # The sets whose columns are still to be judged by their content.
    screened: frozenset[str] = frozenset()
    table: SequenceTable = field(default_factory=SequenceTable)
    partitions: Mapping[str, str | None] = field(default_factory=dict)
    # By sequence, the labels from files that serve several.
    shared: Mapping[str, list[Stream]] = field(default_factory=dict)
    # The dataset as it is stored, whose units a further feature set or new labels must fit.
    stored: Snapshot | None = None

    def sequences(self, group: Group, findings: Findings) -> Iterator[NewSequence]:
        streams = [stream for part in group.parts for stream in self._read(part, group, findings)]
        for name, own in self._named(group, streams, findings).items():
            try:
                yield self._sequence(name, own + self.shared.get(name, []), findings)
            except RowCountError as error:
                findings.row_counts.append(str(error))

    def _read(self, part: Part, group: Group, findings: Findings) -> list[Stream]:
        streams = part.streams
        if streams is None:
            streams = reader.read(
                [part], self.context, findings, divide=self._may_divide(group), whole_kind=False
            )[part]
        for stream in streams:
            stream.subject = stream.subject or part.names.get("subject")
            stream.split = stream.split or standard_split(part.names.get("split"), stream.heading.origin)
        return [stream for stream in streams if stream.values or stream.role != "labels"]

    def _may_divide(self, group: Group) -> bool:
        """A file that something else takes to be one sequence is not divided by a guess."""
        name = group.name or group.default
        is_known = name in self.shared or name in self.table.subjects
        is_stored = self.stored is not None and name in self.stored.dataset.sequences
        is_named = "sequence" in group.parts[0].names or self.context.options.sequence is not None
        own = group.parts[0].set
        pairs_up = any(kind.role != "features" and own in kind.sets for kind in self.context.spec.files)
        return len(group.parts) == 1 and not (is_known or is_stored or is_named or pairs_up)

    def _named(self, group: Group, streams: list[Stream], findings: Findings) -> dict[str, list[Stream]]:
        """Combine the name that the paths give with those that columns give."""
        given = self.context.options.sequence
        inner = list(dict.fromkeys(stream.sequence for stream in streams if stream.sequence is not None))
        nameless = next((stream for stream in streams if stream.sequence is None), None)
        if len(inner) > 1 and (nameless or given):
            origin = next(stream.heading.origin for stream in streams if stream.sequence)
            lacking = (
                f"{nameless.heading.origin} has no sequence column" if nameless else "--sequence names one"
            )
            raise InputError(f"{origin} holds several sequences ({listing(inner, 3)}), but {lacking}.")
        by_column = len(inner) > 1 or (bool(inner) and not given and "sequence" not in group.parts[0].names)
        named: dict[str, list[Stream]] = defaultdict(list)
        whole: dict[str, Stream] = {}
        for stream in sorted(streams, key=lambda stream: bool(stream.suffix)):
            name = given or group.name or group.default
            if by_column:
                name = "_".join(filter(None, [group.name, stream.sequence or inner[0]]))
            if not stream.suffix:
                whole[name] = stream
            elif name in whole:
                raise InputError(
                    f"{stream.heading.origin} starts again, which makes several sequences of {name!r}, but "
                    f"{whole[name].heading.origin} does not."
                )
            named[name + stream.suffix].append(stream)
            if stream.suffix:
                findings.wholes[name + stream.suffix] = name
            elif stream.trials and not stream.sequence and self._may_divide(group):
                findings.trials[name] = stream.trials
        if group.parts[0].spec.role == "features":
            for name in [name for name, own in named.items() if all(s.role != "features" for s in own)]:
                findings.warn("Skipped the labels of {count} [sequence|sequences] with no features.", name)
                del named[name]
        return named

    def _sequence(self, name: str, streams: list[Stream], findings: Findings) -> NewSequence:
        options = self.context.options
        subjects = [self.table.subjects.get(name), options.subject]
        splits = [self.table.splits.get(name), standard_split(options.split, "--split")]
        if not options.sequence_table:  # what is said now outranks a table that is only remembered
            subjects, splits = subjects[::-1], splits[::-1]
        subject = subjects[0] or subjects[1] or _agreed(name, streams, "subject")
        split = (
            splits[0]
            or splits[1]
            or _agreed(name, streams, "split")
            or self.partitions.get(name)
            or self.partitions.get(subject or "")
        )
        stored = self._stored_units(name, streams)
        streams, origin = _on_one_clock(streams, stored)
        streams = self._with_counted_events(streams, stored)
        aligned, timeline = self._aligned(name, streams, stored, findings)
        values = self._values(name, aligned, findings)
        if self.layout.zeros_withheld and split == "test" and not self.context.predicting:
            values = _without_zeros(name, values, findings)
        features = {}
        for stream, windows in aligned.streams:
            findings.learn(stream.spec, "dimensions", stream.values)
            findings.learn(
                stream.spec,
                "sets",
                [key for s in streams for key in s.features] if stream.role == "labels" else stream.features,
            )
            for key, spool in stream.features.items():
                assert windows is not None
                features[key] = feature_rows(name, key, stream, windows, aligned, self.context, findings)
                if _is_resampled(stream, windows):
                    findings.learn(stream.spec, "resampled", [key])
                if key in self.screened:
                    findings.samples[key].add(_sample(name, stream, spool, aligned, values))
        return NewSequence(name, subject, split, replace(timeline, origin=origin), features, values)

    def _aligned(
        self, name: str, streams: list[Stream], stored: Timeline | None, findings: Findings
    ) -> tuple[Aligned, Timeline]:
        if self.context.spec.units == "sequence":
            return as_one_unit(streams, findings), Timeline(1)
        anchor, seconds = self._anchor(name, streams, stored, findings)
        aligned = align(name, anchor, streams, seconds, findings)
        kept = stored if anchor.role == "stored" else None
        return aligned, self._timeline(name, aligned, kept, seconds, findings)

    def _stored_units(self, name: str, streams: list[Stream]) -> Timeline | None:
        """New files are lined up with the stored units, unless they replace all that those were made from."""
        entry = self.stored.dataset.sequences.get(name) if self.stored else None
        if self.stored is None or entry is None:
            return None
        if entry.features:
            has_come_again = entry.features.keys() <= {key for stream in streams for key in stream.features}
        else:
            has_come_again = entry.values.keys() <= {key for stream in streams for key in stream.values}
        return None if has_come_again else self.stored.timeline(name)

    def _stored_stream(self, name: str, stored: Timeline) -> Stream:
        seconds = seconds_in(self.context.spec.units)
        end = stored.time + seconds if seconds and stored.time is not None else None
        clock = Clock(stored.frame, stored.time, end, spans_unknown=stored.spans)
        heading = Heading(f"the stored sequence {name!r}", [], row_word="unit")
        return Stream(heading, FileSpec("stored"), np.arange(stored.units), clock)

    def _with_counted_events(self, streams: list[Stream], stored: Timeline | None) -> list[Stream]:
        counted = next((stream for stream in streams if stream.clock.counted_in), None)
        if counted is None:
            return streams
        host = next((stream for stream in streams if stream.role == "features"), None)
        if host is None and stored is not None and self.context.spec.units in (None, "features"):
            host = self._stored_stream(counted.sequence or "", stored)
        if host is None:
            raise InputError(
                f"{counted.heading.origin} counts in the rows of feature files. "
                "Give those too, with --feature-files."
            )
        return [on_rows_of(host, stream) if stream.clock.counted_in else stream for stream in streams]

    def _anchor(
        self, name: str, streams: list[Stream], stored: Timeline | None, findings: Findings
    ) -> tuple[Stream, float | None]:
        """Choose the stream whose rows are the units, and the length of a unit if that is fixed."""
        first = {stream.role: stream for stream in reversed(streams) if len(stream)}
        if "timings" in first and self.context.spec.units in (None, "words"):
            return first["timings"], None
        if stored is not None:
            findings.info("{count} [sequence was|sequences were] lined up with the stored units.")
            return self._stored_stream(name, stored), None
        units = self.context.spec.units or self.layout.units
        if units == "labels" and "labels" in first:
            return first["labels"], None
        anchor = self._leading(first.get("features", streams[0]), streams)
        seconds = seconds_in(self.layout.unlabelled_units if units == "labels" else units)
        is_raw = not set(anchor.spec.resampled).isdisjoint(anchor.features)
        if seconds is None and is_raw and self.context.options.units not in ("features", "words"):
            seconds = self._usual_seconds(anchor)
        if seconds is None:
            self._refuse_rows_as_units(anchor)
        return anchor, seconds

    def _refuse_rows_as_units(self, anchor: Stream) -> None:
        """A table's rows may be summaries already, but a recording's never are."""
        for summary in map(self.context.summary, anchor.features):
            if summary.extractor and self.context.spec.units == "words":
                raise InputError(
                    f"A unit is a word, and nothing says where those of {anchor.heading.origin} are. Give "
                    "their times with --timing-files."
                )
            if (one := summary.extractor) and one.hears and (summary.renames or one.summarises):
                rows = "" if one.summarises else " To store the rows themselves, pass --functionals mean."
                raise InputError(
                    f"A unit of {anchor.heading.origin} would be 10 ms, so {one.flags} would have nothing to "
                    "summarise. Give longer units with --units SECONDS, --units sequence, --timing-files or "
                    f"--label-files.{rows}"
                )

    def _leading(self, first: Stream, streams: list[Stream]) -> Stream:
        """Sound and picture differ in rate and length, so the set that was stored first keeps the lead."""
        spec = self.context.spec
        if not spec.extractors(first.features):
            return first
        own = {key: stream for stream in streams for key in spec.extractors(stream.features)}
        stored = (key for kind in spec.files if kind.role == "features" for key in kind.sets)
        return next((own[key] for key in stored if key in own), first)

    def _usual_seconds(self, anchor: Stream) -> float | None:
        """The files that set the units are absent, so resample these rows as they were before."""
        if self.steps is None or self.steps[1] > SAME_RATE * self.steps[0]:
            self._refuse_rows_as_units(anchor)
            rows = "words" if self.context.spec.units == "words" else "features"
            raise InputError(
                f"Files like {anchor.heading.origin} were averaged over the units of other files, which are "
                "not among these. Give those too, as with --timing-files or --label-files. If each row is "
                f"already a unit, pass --units {rows}."
            )
        seconds = float(f"{sum(self.steps) / 2:.6g}")
        step = mean_step(anchor.clock.time) if anchor.clock.time is not None else 0
        return None if seconds / SAME_RATE <= step <= seconds * SAME_RATE else seconds

    def _timeline(
        self, name: str, aligned: Aligned, stored: Timeline | None, seconds: float | None, findings: Findings
    ) -> Timeline:
        if stored is not None:
            return stored
        clock, anchor = aligned.clock, aligned.streams[0][0]
        if clock.time is not None and (np.diff(clock.time) < 0).any():
            if not (anchor.spec.layout or any(stream.spec.order == "file" for stream, _ in aligned.streams)):
                raise InputError(
                    f"The units of sequence {name!r} are not in time order. Pass --order sort to sort them, "
                    "or --order file to keep the files' order."
                )
            findings.warn("Some units start before the one before, so their times were not stored.", name)
            clock = replace(clock, time=None)
        spans = seconds is None and (clock.end is not None or self.context.spec.units == "words")
        timeline = Timeline(aligned.count, clock.frame, clock.time, spans)
        is_checked = self.steps is not None and self.context.options.units not in ("features", "labels")
        if is_checked and rate_differs(timeline.step, self.steps):
            assert timeline.step is not None and self.steps is not None
            usual = sum(self.steps) / 2
            findings.changes.setdefault(
                None,
                f"Sequence {name!r} has a unit every {timeline.step:.3g} s, and the "
                f"{'model' if self.context.predicting else 'dataset'} has one every {usual:.3g} s. Pass "
                f"--units {usual:.6g} to resample it, --time-unit if its times are in another unit, or "
                "--units features to take its rows as they are.",
            )
        return timeline

    def _values(self, name: str, aligned: Aligned, findings: Findings) -> dict[str, Values]:
        raters: dict[str, list[tuple[Stream, Values, Windows | None]]] = defaultdict(list)
        for stream, windows in aligned.streams:
            for dimension, traces in stream.values.items():
                self._check_rivals(name, dimension, stream, [rival for rival, _, _ in raters[dimension]])
                respellings = self.context.label_spec(dimension).map
                raters[dimension] += [
                    (stream, apply_map(trace, dimension, respellings, findings), windows) for trace in traces
                ]
        values, is_whole = {}, self.context.spec.units == "sequence"
        for dimension, sources in raters.items():
            vote = self.votes.get(dimension, self.votes.get("*", None if len(sources) == 1 else False))
            traces = []
            for stream, trace, windows in sources:
                if not is_text(trace):
                    findings.add_numbers(dimension, trace)
                if windows is None:
                    traces.append(label_units(aligned.clock, stream, trace, dimension))
                elif (windows.size == 1).all():
                    traces.append(trace[windows.first])
                elif is_whole and len(distinct := np.unique(trace[is_labelled(trace)])) == 1:
                    traces.append(distinct)  # the mean of equal numbers may be rounded to another
                elif is_text(trace) or vote or (vote is None and _could_be_classes(trace)):
                    units, rows = windows.pairs()
                    traces.append(commonest(units, trace[rows], aligned.count))
                    if is_whole and is_labelled(trace).any():
                        text = "changes within {count} [sequence|sequences], though each is one unit."
                        findings.warn(f"{dimension!r} {text}", name)
                    if vote is None and not is_text(trace):
                        findings.means[name, dimension] = _mean_values(trace, windows)
                else:
                    findings.averaged.add(dimension)
                    traces.append(_mean_values(trace, windows))
            weighted = self.context.label_spec(dimension).raters == "weighted"
            values[dimension] = fuse(traces, bool(vote), weighted, dimension, findings)
        return values

    def _check_rivals(self, name: str, dimension: str, stream: Stream, rivals: list[Stream]) -> None:
        for rival in rivals:
            if rival.rater == stream.rater:
                raise InputError(
                    f"{rival.heading.origin} and {stream.heading.origin} both give {dimension!r} for "
                    f"sequence {name!r}. Remove one, or tell raters apart with {{rater}} in the pattern."
                )
            if (
                rival.heading.origin == stream.heading.origin
                and not self.context.label_spec(dimension).raters
            ):
                raise InputError(
                    f"{stream.heading.origin} has {dimension!r} from the raters {rival.rater} and "
                    f"{stream.rater}. Pass --raters mean to fuse them."
                )


def _agreed(name: str, streams: list[Stream], fact: str) -> str | None:
    given = {getattr(stream, fact): stream.heading.origin for stream in streams if getattr(stream, fact)}
    if len(given) > 1:
        claims = " but ".join(f"{origin} says {value!r}" for value, origin in given.items())
        raise InputError(
            f"The files of sequence {name!r} disagree on its {fact}: {claims}. "
            "Choose among the labels with --label, or settle it with --sequence-table."
        )
    return next(iter(given), None)


def _on_one_clock(streams: list[Stream], stored: Timeline | None) -> tuple[list[Stream], float | None]:
    """Where files say when they started, count time from the earliest. Returns that moment too."""
    starts = [stream.heading.start_time for stream in streams if stream.heading.start_time is not None]
    origin = stored.origin if stored and stored.origin is not None else min(starts, default=None)
    if origin is None:
        return streams, None
    if stored is not None and _is_dated(stored.time):
        origin = 0
    shifted = []
    for stream in streams:
        start = 0 if _is_dated(stream.clock.time) else stream.heading.start_time
        shifted.append(
            stream if start is None else replace(stream, clock=stream.clock.shifted(start - origin))
        )
    return shifted, origin or None


def _is_dated(time: np.ndarray | None) -> bool:
    return time is not None and len(time) > 0 and time[0] > _UNIX_TIME


def _could_be_classes(trace: Values) -> bool:
    return looks_like_classes(np.unique(trace[is_labelled(trace)]))


def _mean_values(trace: Values, windows: Windows) -> Values:
    return np.concatenate(list(means(windows, lambda rows: trace[rows, None], 1)))[:, 0]


def _without_zeros(name: str, values: dict[str, Values], findings: Findings) -> dict[str, Values]:
    zeros = [key for key, trace in values.items() if set(trace[is_labelled(trace)].tolist()) == {0}]
    text = "Test labels that are all zero are withheld ones, and were read as unlabelled."
    findings.info(text, name, len(zeros))
    return values | {key: np.full(len(values[key]), np.nan) for key in zeros}


def _is_resampled(stream: Stream, windows: Windows) -> bool:
    reached = np.count_nonzero(windows.size)
    if not reached or (reached == len(stream) and windows.size.max() == 1):
        return False
    return not 1 / SAME_RATE < windows.rows_used(len(stream)) / reached < SAME_RATE


def _sample(name: str, stream: Stream, spool: Spool, aligned: Aligned, values: dict[str, Values]) -> Sample:
    """Sample the rows as they were read, before averaging blurs a copy of a label."""
    windows = next(windows for other, windows in aligned.streams if other is stream)
    assert windows is not None
    same_rows = [other for other, own in aligned.streams if own is windows and other.rater is None]
    labels = {
        key: raters[0] for other in same_rows for key, raters in other.values.items() if len(raters) == 1
    }
    units, rows = windows.pairs()
    for dimension in values.keys() - labels.keys():
        trace = values[dimension]
        # The rows of a unit in which the label changes may not have the unit's label.
        changes = np.flatnonzero(trace[1:] != trace[:-1])
        sure = (windows.size[units] == 1) | ~np.isin(units, [changes, changes + 1])
        labels[dimension] = unlabelled(len(stream), trace)
        labels[dimension][rows[sure]] = trace[units[sure]]
    chosen = rows_to_sample(len(stream), len(spool.names), labels.values())
    sampled = {key: labels[key][chosen] for key in sorted(labels)}
    return Sample(name, chosen, spool.read(stream.places[chosen]).copy(), sampled)
