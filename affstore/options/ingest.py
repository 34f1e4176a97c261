"""The options of `ingest`, and of `predict`, which reads files in the same way.

Empty text clears an option that a dataset remembers.
"""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Annotated, Any, Literal, TypedDict

from affstore.options import ingest_checks as check
from affstore.options.checks import Names, PathLike
from affstore.options.commands import WorkerOptions
from affstore.options.declaration import Option

Column = str | int  # a name, or a position from 1
Columns = Column | Sequence[Column]
Values = str | float | Sequence[str | float]
TimeUnit = Literal["s", "ms", "us", "ns", "min", ""]

_common = partial(Option, heading="Common options")
_recordings = partial(Option, heading="Sound and video")
_sequences = partial(Option, heading="Sequences and subjects")
_time = partial(Option, heading="Time and alignment")
_values = partial(Option, heading="Label values")
_events = partial(Option, heading="Events, which start at --label-time-column")
_written = partial(Option, heading="How files are written")
_labels = partial(Option, heading="Label files, where they differ from the feature files")
_corpora = partial(Option, heading="Challenge corpora")


class _Files(TypedDict, total=False):
    label: Annotated[
        Columns | Mapping[str, Column],
        _common(
            "A label column, a name for a label file's only one, or NAME=COLUMN. A {NAME} of a pattern or a "
            "column of --sequence-table labels the whole sequence.",
            "COLUMN",
            check=check.labels,
        ),
    ]
    feature_files: Annotated[
        Names, _common("Feature files, such as '{subject}/{sequence}.csv'.", "PATTERN", check=check.texts)
    ]
    label_files: Annotated[
        Names, _common("Label files, such as '{sequence}_{dimension}.txt'.", "PATTERN", check=check.texts)
    ]
    set: Annotated[
        Names,
        _common(
            "Names the feature set, or picks among those that the paths name.", "NAME", check=check.texts
        ),
    ]
    columns: Annotated[
        Columns,
        _common(
            "Take only these features: a name, glob, position from 1 or range like 1-66.",
            "GLOB",
            check=check.names,
        ),
    ]
    exclude: Annotated[
        Columns, _common("Leave these columns of the feature files out.", "GLOB", check=check.names)
    ]
    units: Annotated[
        str | float,
        _common(
            "What a unit is: features (a row of the first feature set, the default), labels, words, "
            "sequence (the whole recording) or SECONDS.",
            "UNIT",
            check=check.units,
        ),
    ]
    functionals: Annotated[
        Names,
        _common(
            "What summarises the rows of a unit: mean, sd, min, max, slope, or a percentile such as p90. "
            "Default: mean, or for --extract voice mean,sd,p10,p50,p90,slope.",
            "NAME,NAME",
            check=check.functionals,
        ),
    ]
    window: Annotated[
        float,
        _common(
            "With --units SECONDS, the length that is summarised around a unit's centre. Default: the unit.",
            "SECONDS",
            check=check.seconds,
        ),
    ]


class _Recordings(TypedDict, total=False):
    extract: Annotated[
        PathLike | Sequence[PathLike],
        _recordings(
            "The feature files are recordings, and this makes their features: voice, lbp, opensmile:SET or "
            "an openSMILE .conf file. Each gives a feature set.",
            "EXTRACTOR",
            check=check.extractors,
        ),
    ]
    fps: Annotated[
        float,
        _recordings(
            "With --extract lbp, take this many frames a second. Default: all.", "N", check=check.rate
        ),
    ]


class _Sequences(TypedDict, total=False):
    sequence_column: Annotated[
        Columns,
        _sequences("The column that names sequences. Several are joined by _.", "COLUMN", check=check.names),
    ]
    subject_column: Annotated[Column, _sequences("Default: subject, else participant or the like.", "COLUMN")]
    split_column: Annotated[Column, _sequences("Default: split.", "COLUMN")]
    sequence_table: Annotated[PathLike, _sequences("A table of sequence, subject, split and labels.", "FILE")]
    subjects: Annotated[
        Literal["same", "different", ""],
        _sequences("Whether subjects spelt like P1, p1 and P01 are one person."),
    ]
    sequence: Annotated[str, _sequences("Names the one sequence of a file.", "NAME")]
    subject: Annotated[str, _sequences("The subject of every sequence.", "NAME")]


class _Time(TypedDict, total=False):
    time_column: Annotated[Column, _time("Default: time, timestamp or frameTime.", "COLUMN")]
    frame_column: Annotated[Column, _time("Default: frame, frameId or frameIndex.", "COLUMN")]
    time_unit: Annotated[TimeUnit, _time("The unit of time columns. Default: s.")]
    feature_rate: Annotated[
        float, _time("Rows a second of feature files that have no times.", "HZ", check=check.rate)
    ]
    order: Annotated[
        Literal["sort", "split", "file", ""],
        _time("Where a clock runs backwards: sort the rows, start a new sequence, or keep the file's order."),
    ]
    align: Annotated[
        Literal["auto", "row", "frame", "time", ""],
        _time("What files are joined on. Default: time, else frame, else row."),
    ]
    trim: Annotated[int, _time("Allow dropping up to N trailing rows of the longer file.", "N")]
    trim_start: Annotated[int, _time("Allow dropping up to N leading rows of the longer file.", "N")]
    timing_files: Annotated[
        str, _time("Files with each word's start and end. The words become the units.", "PATTERN")
    ]


class LabelValueOptions(TypedDict, total=False):
    missing: Annotated[
        Values, _values("A label that means unlabelled, such as -5.", "VALUE", check=check.names)
    ]
    map: Annotated[
        Names | Mapping[Any, Any],
        _values(
            "Rename or merge classes. DIMENSION:OLD=NEW applies to one dimension.",
            "OLD=NEW",
            check=check.renamings,
        ),
    ]
    classes: Annotated[
        Names,
        _values("Read every cell of these labels as a class, even 01 or NA.", "DIMENSION", check=check.names),
    ]
    raters: Annotated[
        Literal["mean", "weighted", ""], _values("Fuse a label's several columns as raters, and say how.")
    ]


class _Events(TypedDict, total=False):
    end_column: Annotated[
        Column, _events("Where an event ends. With next, a row lasts until the next.", "COLUMN|next")
    ]
    duration_column: Annotated[Column, _events("How long an event lasts.", "COLUMN")]
    status_column: Annotated[Column, _events("The column that says START or STOP.", "COLUMN")]
    tier_column: Annotated[
        Columns,
        _events("The column that names dimensions, or who acts. Default: tier.", "COLUMN", check=check.names),
    ]
    background: Annotated[str | float, _events("The label between events. Default: unlabelled.", "VALUE")]


class _Dialect(TypedDict, total=False):
    separator: Annotated[
        str,
        _written(
            "What separates cells, or tab or space. Default: worked out.", "TEXT", check=check.separator
        ),
    ]
    header: Annotated[
        str | int,
        _written(
            "The first row names the columns (first), is data (none) or is skipped (ignore). "
            "Or give the header's line.",
            "MODE|LINE",
            check=check.header,
        ),
    ]
    decimal: Annotated[
        Literal[".", ",", ""], _written("The decimal mark. The other one may then group thousands.")
    ]
    encoding: Annotated[
        str, _written("Such as utf-16 or cp1252. Default: utf-8.", "NAME", check=check.encoding)
    ]
    feature_missing: Annotated[
        Values, _written("A number or text that marks a missing feature cell.", "VALUE", check=check.names)
    ]
    empty_rows: Annotated[
        Literal["skip", "keep", ""],
        _written("Whether an empty row is nothing, or a unit with missing values."),
    ]
    sheet: Annotated[str, _written("The sheet of a workbook.", "NAME")]
    variable: Annotated[
        Names,
        _written("The variable of a MAT or HDF5 file. Several go side by side.", "NAME", check=check.texts),
    ]
    transpose: Annotated[bool, _written("A feature matrix has a column for each unit.")]
    face: Annotated[str | int, _written("The face to keep where a frame has several.", "ID|best")]
    set_separator: Annotated[
        str,
        _written(
            "Feature columns are named SET, TEXT, NAME, as `export` writes them.",
            "TEXT",
            check=check.separator,
        ),
    ]


class _LabelDialect(TypedDict, total=False):
    label_time_column: Annotated[Column, _labels("As --time-column.", "COLUMN")]
    label_frame_column: Annotated[Column, _labels("As --frame-column.", "COLUMN")]
    label_time_unit: Annotated[
        Literal[TimeUnit, "frames", "samples", "samples0"],
        _labels(
            "As --time-unit. For events also frames, samples (rows from 1) or samples0 (rows from 0).", "UNIT"
        ),
    ]
    label_rate: Annotated[float, _labels("As --feature-rate.", "HZ", check=check.rate)]
    label_separator: Annotated[str, _labels("As --separator.", "TEXT", check=check.separator)]
    label_header: Annotated[str | int, _labels("As --header.", "MODE|LINE", check=check.header)]
    label_encoding: Annotated[str, _labels("As --encoding.", "NAME", check=check.encoding)]
    label_sheet: Annotated[str, _labels("As --sheet.", "NAME")]
    label_variable: Annotated[Names, _labels("As --variable.", "NAME", check=check.texts)]


class LabelFileOptions(_Events, _LabelDialect, total=False):
    """The options that describe only the label files."""


class _Corpora(TypedDict, total=False):
    layout: Annotated[
        str,
        _corpora(
            "avec2011, avec2012, unbc, recola, avec2016, sewa, muse, muse-humor, affwild2 or table. "
            "Default: recognised from the files.",
            "NAME",
        ),
    ]
    modality: Annotated[
        Literal["audio", "video", ""], _corpora("Which of AVEC 2011's or 2012's two datasets to read.")
    ]


class ReadOptions(
    _Files,
    _Recordings,
    _Sequences,
    _Time,
    LabelValueOptions,
    _Dialect,
    LabelFileOptions,
    _Corpora,
    total=False,
):
    """How files are found and read."""


class IngestOptions(ReadOptions, WorkerOptions, total=False):
    levels: Annotated[
        Values | Mapping[str, str | float],
        _common(
            "as-is, mean, sequence-mean, quantiles:N or cut points; keep or refit for a stored rule. "
            "DIMENSION=RULE is for one dimension.",
            "RULE",
            check=check.level_rules,
        ),
    ]
    replace: Annotated[
        bool, _common("Overwrite sequences that are stored with other content.", default=False)
    ]
    dry_run: Annotated[
        bool, _common("Read everything and show how it pairs up, but store nothing.", default=False)
    ]
    split: Annotated[str, _sequences("The split of every sequence.", "train|devel|test")]
