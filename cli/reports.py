"""Commands that turn stored results into figures, tables and tests."""

from typing import Any

import click
from affstore_cli.printing import print_rows
from affstore_cli.shared import flags, given, open_store, output_options

from affstore.options.commands import CompareOptions, ReportOptions


@click.command()
@click.argument("dataset")
@flags(ReportOptions)
def report(dataset: str, **options: Any) -> None:
    """Write one offline HTML file on a dataset's labels and runs, and print its path.

    Figures and tables for a paper go into a folder beside it, of the same name.

    \b
    Example:
      affstore report demo-pain --figures pdf --tables latex
    """
    click.echo(open_store().report(dataset, **given(options)))


@click.command()
@click.argument("run")
@click.argument("other")
@flags(CompareOptions)
@output_options
def compare(run: str, other: str, output: str | None, **options: Any) -> None:
    """Test RUN minus OTHER over subjects, for two runs on the same units.

    RUN:K chooses a k of a sweep's run. low and high bound 95% intervals, p is from a paired test that allows
    for cross-validation, and better and worse count subjects. Runs on levels have a row for WA and UA, and
    runs on values for CCC, Pearson's r and RMSE.

    \b
    Example:
      affstore compare 3f2a9c1e 8b07d455
    """
    print_rows(open_store().compare(run, other, **given(options)), output)
