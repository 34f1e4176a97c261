"""Commands that turn stored results into figures, tables and tests."""

from typing import Any

import click
from affstore_cli.printing import print_rows
from affstore_cli.shared import given, open_store, output_options


@click.command()
@click.argument("dataset")
@click.option(
    "-o", "--output", metavar="FILE.html", help="Default: DATASET-report.html in the current folder."
)
@click.option(
    "--figures", multiple=True, type=click.Choice(["pdf", "png"]), help="Also write each figure. Repeatable."
)
@click.option(
    "--tables", multiple=True, type=click.Choice(["csv", "latex"]), help="Also write each table. Repeatable."
)
@click.option("--dimension", multiple=True, metavar="NAME", help="Repeatable. Default: all.")
@click.option(
    "--sequence",
    multiple=True,
    metavar="NAME",
    help="Draw this one over time. Repeatable. Default: two typical ones.",
)
@click.option(
    "--run",
    multiple=True,
    metavar="RUN",
    help="Show this run, and those with its options, in detail. Repeatable. Default: the latest.",
)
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
@click.option(
    "--group-by",
    type=click.Choice(["subject", "sequence"]),
    help="What counts as an independent sample. Default: subject.",
)
@output_options
def compare(run: str, other: str, output: str | None, **options: Any) -> None:
    """Test RUN minus OTHER over subjects, for two runs on the same units.

    Each is a run id or its start; RUN:K chooses a k of a sweep's run. low and high bound 95% bootstrap
    intervals, p is from a paired permutation test, and better and worse count subjects.

    \b
    Example:
      affstore compare 3f2a9c1e 8b07d455
    """
    print_rows(open_store().compare(run, other, **given(options)), output)
