"""Commands that bring raw files in and take tables out."""

from typing import Any

import click
from affstore_cli.printing import print_rows
from affstore_cli.shared import Decorator, given, open_store, output_options, together, worker_options


def _one(flag: str, metavar: str, help: str, **settings: Any) -> Decorator:
    return click.option(flag, metavar=metavar, help=help, **settings)


def _many(flag: str, metavar: str, help: str) -> Decorator:
    return click.option(flag, metavar=f"{metavar}...", help=help, multiple=True)


_which_files = together(
    _one(
        "--layout",
        "NAME",
        "avec2011, avec2012, unbc, recola, avec2016, sewa, muse, muse-humor, affwild2 or table. "
        "Default: recognised from the files.",
    ),
    _one("--modality", "audio|video", "Which of AVEC 2011's or 2012's two datasets to read."),
    _many("--feature-files", "PATTERN", "Feature files, such as '{subject}/{sequence}.csv'."),
    _many("--label-files", "PATTERN", "Label files, such as '{sequence}_{dimension}.txt'."),
    _one("--timing-files", "PATTERN", "Files with each word's start and end. The words become the units."),
    _many("--set", "NAME", "Names the feature set, or picks among those that the paths name."),
    _one("--sequence-table", "FILE", "A table of sequence, subject and split."),
    _one("--sequence", "NAME", "Names the one sequence of a file."),
    _one("--subject", "NAME", "The subject of every sequence."),
)
_which_columns = together(
    _many("--label", "COLUMN", "A label column, a name for a label file's only one, or NAME=COLUMN."),
    _many("--columns", "GLOB", "Take only these features: a name, glob, position from 1 or range like 1-66."),
    _many("--exclude", "GLOB", "Leave these columns of the feature files out."),
    _many("--sequence-column", "COLUMN", "The column that names sequences. Several are joined by _."),
    _one("--subject-column", "COLUMN", "Default: subject, else participant or the like."),
    _one("--split-column", "COLUMN", "Default: split."),
    _one("--time-column", "COLUMN", "Default: time, timestamp or frameTime."),
    _one("--frame-column", "COLUMN", "Default: frame, frameId or frameIndex."),
    _one("--label-time-column", "COLUMN", "The same, in label files."),
    _one("--label-frame-column", "COLUMN", "The same, in label files."),
    _one("--tier-column", "COLUMN", "In interval labels, the column that names dimensions. Default: tier."),
    _one("--set-separator", "TEXT", "Feature columns are named SET, TEXT, NAME, as `export` writes them."),
    _one("--face", "ID|best", "The face to keep where a frame has several."),
    _many("--feature-missing", "VALUE", "A number that marks a missing feature cell."),
)
_how_written = together(
    _one("--separator", "TEXT", "What separates cells, or tab or space. Default: worked out."),
    _one(
        "--header",
        "auto|first|none|ignore",
        "Whether the first row names the columns, is data or is skipped.",
    ),
    _one("--label-separator", "TEXT", "The same, in label files."),
    _one("--label-header", "MODE", "The same, in label files."),
    _one("--decimal", ".|,", "The decimal mark. The other one may then group thousands."),
    _one("--encoding", "NAME", "Such as utf-16 or cp1252. Default: utf-8."),
    _one("--empty-rows", "skip|keep", "Whether an empty row is nothing, or a unit with missing values."),
    _one("--sheet", "NAME", "The sheet of a workbook."),
    _many("--variable", "NAME", "The variable of a MAT file. Several go side by side."),
    _one("--label-sheet", "NAME", "The same, in label files."),
    _many("--label-variable", "NAME", "The same, in label files."),
    click.option("--transpose", is_flag=True, help="A feature matrix has a column for each unit."),
)
_how_aligned = together(
    _one("--units", "features|labels|SECONDS", "What a unit is. Default: a row of the first feature set."),
    _one("--align", "auto|row|frame|time", "What files are joined on. Default: time, else frame, else row."),
    _one("--feature-rate", "HZ", "Rows a second of feature files that have no times.", type=float),
    _one("--label-rate", "HZ", "Rows a second of label files that have no times.", type=float),
    _one("--time-unit", "s|ms|us|ns|min", "The unit of time columns. Default: s."),
    _one("--label-time-unit", "UNIT", "The same, where label files differ."),
    _one("--trim", "N", "Allow dropping up to N trailing rows of the longer file.", type=int),
    _one("--trim-start", "N", "Allow dropping up to N leading rows of the longer file.", type=int),
)
_what_labels_mean = together(
    _one("--background", "VALUE", "The label between intervals. Default: unlabelled."),
    _many("--missing", "VALUE", "A label that means unlabelled, such as -5."),
    _many("--map", "OLD=NEW", "Respell or merge classes. DIMENSION:OLD=NEW applies to one dimension."),
    _many("--classes", "DIMENSION", "Read these labels as text, even where they look like numbers."),
    _one("--raters", "mean|weighted", "How several raters are fused. Default: mean."),
)
reading_options = together(_which_files, _which_columns, _how_written, _how_aligned, _what_labels_mean)


@click.command()
@click.argument("path")
@click.option("--dataset", required=True, metavar="NAME", help="The dataset to create or add to.")
@_many("--levels", "RULE", "as-is, mean, sequence-mean or cut points; DIMENSION=RULE for one dimension.")
@_one("--split", "train|devel|test", "The split of every sequence.")
@click.option("--replace", is_flag=True, help="Overwrite sequences that are stored with other content.")
@click.option("--dry-run", is_flag=True, help="Read everything and show how it pairs up, but store nothing.")
@reading_options
@worker_options
@output_options
def ingest(path: str, dataset: str, output: str | None, **options: Any) -> None:
    """Store a table, a folder of tables, a corpus, or files that patterns pair up.

    Options marked ... can be given several times.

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
