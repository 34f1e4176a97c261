"""Commands that bring raw files in and take tables out."""

from typing import Any

import click
from affstore_cli.printing import print_rows
from affstore_cli.shared import (
    Decorator,
    GroupedCommand,
    given,
    open_store,
    output_options,
    together,
    under,
    worker_options,
)


def _one(flag: str, metavar: str, help: str, **settings: Any) -> Decorator:
    return click.option(flag, metavar=metavar, help=help, **settings)


def _many(flag: str, metavar: str, help: str) -> Decorator:
    return _one(flag, f"{metavar}...", help, multiple=True)


def _switch(flag: str, help: str) -> Decorator:
    return click.option(flag, is_flag=True, help=help)


_common = together(
    _many("--label", "COLUMN", "A label column, a name for a label file's only one, or NAME=COLUMN."),
    _many("--feature-files", "PATTERN", "Feature files, such as '{subject}/{sequence}.csv'."),
    _many("--label-files", "PATTERN", "Label files, such as '{sequence}_{dimension}.txt'."),
    _many("--set", "NAME", "Names the feature set, or picks among those that the paths name."),
    _many("--columns", "GLOB", "Take only these features: a name, glob, position from 1 or range like 1-66."),
    _many("--exclude", "GLOB", "Leave these columns of the feature files out."),
    _one(
        "--units",
        "UNIT",
        "What a unit is: features (a row of the first feature set, the default), labels, words or SECONDS.",
    ),
)
_corpora = under(
    "Challenge corpora",
    _one(
        "--layout",
        "NAME",
        "avec2011, avec2012, unbc, recola, avec2016, sewa, muse, muse-humor, affwild2 or table. "
        "Default: recognised from the files.",
    ),
    _one("--modality", "audio|video", "Which of AVEC 2011's or 2012's two datasets to read."),
)
_sequences = together(
    _many("--sequence-column", "COLUMN", "The column that names sequences. Several are joined by _."),
    _one("--subject-column", "COLUMN", "Default: subject, else participant or the like."),
    _one("--split-column", "COLUMN", "Default: split."),
    _one("--sequence-table", "FILE", "A table of sequence, subject and split."),
    _one("--subjects", "same|different", "Whether subjects spelt like P1, p1 and P01 are one person."),
    _one("--sequence", "NAME", "Names the one sequence of a file."),
    _one("--subject", "NAME", "The subject of every sequence."),
)
_time = under(
    "Time and alignment",
    _one("--time-column", "COLUMN", "Default: time, timestamp or frameTime."),
    _one("--frame-column", "COLUMN", "Default: frame, frameId or frameIndex."),
    _one("--time-unit", "s|ms|us|ns|min", "The unit of time columns. Default: s."),
    _one("--feature-rate", "HZ", "Rows a second of feature files that have no times.", type=float),
    _one(
        "--order",
        "sort|split|file",
        "Where a clock runs backwards: sort the rows, start a new sequence, or keep the file's order.",
    ),
    _one("--align", "auto|row|frame|time", "What files are joined on. Default: time, else frame, else row."),
    _one("--trim", "N", "Allow dropping up to N trailing rows of the longer file.", type=int),
    _one("--trim-start", "N", "Allow dropping up to N leading rows of the longer file.", type=int),
    _one("--timing-files", "PATTERN", "Files with each word's start and end. The words become the units."),
)
_values = under(
    "Label values",
    _many("--missing", "VALUE", "A label that means unlabelled, such as -5."),
    _many("--map", "OLD=NEW", "Respell or merge classes. DIMENSION:OLD=NEW applies to one dimension."),
    _many("--classes", "DIMENSION", "Read every cell of these labels as a class, even 01 or NA."),
    _one("--raters", "mean|weighted", "Fuse a label's several columns as raters, and say how."),
)
_events = under(
    "Events, which start at --label-time-column",
    _one("--end-column", "COLUMN|next", "Where an event ends. With next, a row lasts until the next."),
    _one("--duration-column", "COLUMN", "How long an event lasts."),
    _one("--status-column", "COLUMN", "The column that says START or STOP."),
    _many("--tier-column", "COLUMN", "The column that names dimensions, or who acts. Default: tier."),
    _one("--background", "VALUE", "The label between events. Default: unlabelled."),
)
_written = under(
    "How files are written",
    _one("--separator", "TEXT", "What separates cells, or tab or space. Default: worked out."),
    _one(
        "--header",
        "MODE|LINE",
        "The first row names the columns (first), is data (none) or is skipped (ignore). "
        "Or give the header's line.",
    ),
    _one("--decimal", ".|,", "The decimal mark. The other one may then group thousands."),
    _one("--encoding", "NAME", "Such as utf-16 or cp1252. Default: utf-8."),
    _many("--feature-missing", "VALUE", "A number or text that marks a missing feature cell."),
    _one("--empty-rows", "skip|keep", "Whether an empty row is nothing, or a unit with missing values."),
    _one("--sheet", "NAME", "The sheet of a workbook."),
    _many("--variable", "NAME", "The variable of a MAT or HDF5 file. Several go side by side."),
    _switch("--transpose", "A feature matrix has a column for each unit."),
    _one("--face", "ID|best", "The face to keep where a frame has several."),
    _one("--set-separator", "TEXT", "Feature columns are named SET, TEXT, NAME, as `export` writes them."),
)
_label_files = under(
    "Label files, where they differ from the feature files",
    _one("--label-time-column", "COLUMN", "As --time-column."),
    _one("--label-frame-column", "COLUMN", "As --frame-column."),
    _one(
        "--label-time-unit",
        "UNIT",
        "As --time-unit. For events also frames, samples (rows from 1) or samples0 (rows from 0).",
    ),
    _one("--label-rate", "HZ", "As --feature-rate.", type=float),
    _one("--label-separator", "TEXT", "As --separator."),
    _one("--label-header", "MODE|LINE", "As --header."),
    _one("--label-encoding", "NAME", "As --encoding."),
    _one("--label-sheet", "NAME", "As --sheet."),
    _many("--label-variable", "NAME", "As --variable."),
)
_SEQUENCES = "Sequences and subjects"
_rarer = together(_time, _values, _events, _written, _label_files, _corpora)
reading_options = together(under("Reading PATH", _common), under(_SEQUENCES, _sequences), _rarer)


@click.command(cls=GroupedCommand)
@click.argument("path")
@under(
    "Common options",
    _one("--dataset", "NAME", "The dataset to create or add to.", required=True),
    _common,
    _many(
        "--levels",
        "RULE",
        "as-is, mean, sequence-mean, quantiles:N or cut points; keep or refit for a stored rule. "
        "DIMENSION=RULE is for one dimension.",
    ),
    _switch("--replace", "Overwrite sequences that are stored with other content."),
    _switch("--dry-run", "Read everything and show how it pairs up, but store nothing."),
)
@under(_SEQUENCES, _sequences, _one("--split", "train|devel|test", "The split of every sequence."))
@_rarer
@worker_options
@output_options
def ingest(path: str, dataset: str, output: str | None, **options: Any) -> None:
    """Store a table, a folder of tables, a corpus, or files that patterns pair up.

    The dataset remembers how its files were read, so a later ingest needs no option again. Options
    marked ... can be given several times.

    \b
    Examples:
      affstore ingest ratings.csv --dataset study --label arousal --label valence
      affstore ingest UNBC-McMaster --dataset pain
      affstore ingest lab --dataset lab --feature-files 'face/{subject}_{trial}.csv' \\
          --label-files 'ratings/{subject}_{trial}_{dimension}.txt' --dry-run
    """
    rows = open_store().ingest(path, dataset, **given(options))
    if output:
        print_rows(rows, output)
        return
    for name, value in rows.row(0, named=True).items():
        shown = f"{value:,}" if isinstance(value, int) else value or "none"
        click.echo(f"{name.replace('_', ' '):<14} {shown}")


@click.command()
@click.argument("dataset")
@click.argument("path")
@click.option("--format", type=click.Choice(["csv", "parquet"]), help="Default: from the file's name.")
@click.option("--replace", is_flag=True, help="Overwrite the file if it exists.")
@output_options
def export(dataset: str, path: str, output: str | None, **options: Any) -> None:
    """Write a dataset as CSV or Parquet, and print the command that ingests it back.

    \b
    Example:
      affstore export demo-pain pain.parquet
    """
    rows = open_store().export(dataset, path, **given(options))
    if output:
        print_rows(rows, output)
        return
    click.echo(f"Wrote {rows['units'][0]:,} units to {rows['path'][0]}. To bring them back:", err=True)
    click.echo(rows["command"][0])
