"""Reads a recording as a stream of its extractor's rows, and decides which feature sets recordings give."""

from array import array
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from affstore.errors import InputError, OptionError, listing
from affstore.extraction.extractors import Extractor, Matrix, is_recording
from affstore.formats.opening import open_table
from affstore.formats.table import Heading, Integers, positional_names
from affstore.ingest.columns import Columns, Roles
from affstore.ingest.discovery import Part
from affstore.ingest.features import feature_names, find_features
from affstore.ingest.findings import Findings
from affstore.ingest.options import Options
from affstore.ingest.spec import FileSpec, IngestSpec
from affstore.ingest.streams import Clock, Context, Spool, Stream
from affstore.options.declaration import flag

# These would change the cells or the times of a table, and a recording's are not the user's to change.
_FOR_TABLES = {"rate": "feature_rate", **{n: n for n in ("feature_missing", "time_column", "frame_column")}}


def with_extractors(
    options: Options, stored: IngestSpec, sets: Collection[str], *, predicting: bool = False
) -> Options:
    """Give each `--extract` its feature set, and let one pattern serve all the sets of its recordings."""
    known, given = stored.extractors(sets), [Extractor.named(text) for text in options.extract]
    patterns = options.feature_files
    if any("{set" in text for text in patterns):
        if len(given) > 1:
            raise OptionError("Where the paths name the feature sets, give --extract once.")
        return replace(options, extractors={"*": given[0]} if given else {})
    names = options.set or tuple(_set_for(extractor, known) for extractor in given)
    if len(given) == 1:
        given *= len(names)
    if given and not len(given) == len(names) == len(set(names)):
        raise OptionError("Give each --extract a --set of its own.")
    extractors = dict(zip(names, given, strict=False))
    if predicting:
        for key in extractors.keys() - known.keys():
            raise OptionError(
                f"The model has no features from {extractors[key].flags}. Leave the option out."
            )
    if not options.set and (predicting or not given):
        names = tuple(known) if len(patterns) == 1 and is_recording(Path(patterns[0])) else ()
    if len(patterns) == 1 and names and set(names) <= {*extractors, *known}:
        patterns *= len(names)
    return replace(options, extractors=extractors, set=names, feature_files=patterns)


def _set_for(extractor: Extractor, known: dict[str, Extractor]) -> str:
    """The stored set that this extractor made, else one that is named after it."""
    alike = [key for key, old in known.items() if old.name == extractor.name]
    same = [key for key in alike if replace(known[key], version="", fps=None) == extractor]
    if len(same or alike) > 1:
        raise OptionError(
            f"The sets {listing(same or alike)} came from {extractor.name}. Name one with --set."
        )
    return next(iter(same or alike), extractor.name)


def extracted_names(part: Part, context: Context, findings: Findings) -> list[str]:
    """Name a set's features. `--columns` and `--exclude` choose among them as they would in a table."""
    summary = context.summary(part.set)
    assert summary.extractor is not None
    heading = Heading(summary.extractor.flags, summary.extractor.columns())
    block = next(open_table(np.zeros((2, len(heading.names))), FileSpec().dialect()).blocks)
    block.heading = heading
    roles = Roles(Columns(block, part), part)
    find_features(roles, context, findings)
    return feature_names(roles, part.set, summary)


def read_recording(part: Part, extractor: Extractor, context: Context, findings: Findings) -> Stream:
    if not isinstance(part.source, Path) or part.frames:
        raise InputError(
            f"The set {part.set!r} is made with {extractor.flags}, which needs a file for each recording."
        )
    for name in sorted(_FOR_TABLES.keys() & part.spec.given):
        raise OptionError(f"{flag(_FOR_TABLES[name])} is for tables, and {part.source} is a recording.")
    wanted = list(context.sets[part.set])
    chosen = slice(None) if extractor.summarises else _places(wanted, extractor)
    notes: Counter[str] = Counter()
    spool, times, frames = None, array("d"), array("q")
    for rows in extractor.rows(part.source, part.spec.face, notes):
        values = rows.values[:, chosen]
        spool = spool or Spool(
            positional_names(values.shape[1]) if extractor.summarises else wanted, context.scratch
        )
        spool.append(values)
        times.extend(rows.time.tolist())
        frames.extend(() if rows.frame is None else rows.frame.tolist())
    assert spool is not None
    for text, count in notes.items():
        findings.warn(text, part.file_name, count)
    heading, places = Heading(str(part.source), [], row_word="row"), np.arange(len(times))
    clock = Clock(np.array(frames) if frames else None, np.array(times))
    return Stream(heading, part.spec, places + 1, clock, {part.set: spool}, places)


def summarised_by(
    extractor: Extractor, pieces: Iterable[Matrix], features: Sequence[str], name: str, findings: Findings
) -> Iterator[Matrix]:
    """Yield a batch of one unit for each piece of sequence `name`."""
    chosen = _places(features, extractor)
    for row in extractor.summaries(pieces):
        text = "{count} [unit is|units are] too short for openSMILE, and so [has|have] no features."
        findings.warn(text, name, int(np.isnan(row).all()))
        yield row[None, chosen]


def _places(wanted: Sequence[str], extractor: Extractor) -> Integers:
    places = {name: place for place, name in enumerate(extractor.columns())}
    if lacking := [name for name in wanted if name not in places]:
        raise InputError(f"{extractor.flags} does not give the columns {listing(lacking)}.")
    return np.array([places[name] for name in wanted])
