"""Commands that bring raw files in and take tables out."""

from typing import Any

import click
from affstore_cli.printing import print_rows
from affstore_cli.shared import GroupedCommand, flags, given, open_store, output_options

from affstore.options.commands import ExportOptions
from affstore.options.ingest import IngestOptions


@click.command(cls=GroupedCommand)
@click.argument("path")
@click.option("--dataset", metavar="NAME", required=True, help="The dataset to create or add to.")
@flags(IngestOptions)
@output_options
def ingest(path: str, dataset: str, output: str | None, **options: Any) -> None:
    """Store a table, a folder of tables or recordings, a corpus, or files that patterns pair up.

    The dataset remembers how its files were read, so a later ingest needs no option again.

    \b
    Examples:
      affstore ingest ratings.csv --dataset study --label arousal --label valence
      affstore ingest imu --dataset moves --label state --units 0.5 --window 2 --functionals mean,sd
      affstore ingest clips --dataset speech --extract voice --sequence-table clips.csv --label emotion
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
@flags(ExportOptions)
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
