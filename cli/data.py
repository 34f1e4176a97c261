"""Commands that list, describe, query and maintain stored data."""

import shlex
import sys
from typing import TYPE_CHECKING, Any, TextIO

import click
from affstore_cli.printing import print_rows
from affstore_cli.shared import flags, given, open_store, output_options

from affstore.options.commands import RemoveOptions, StatsOptions

if TYPE_CHECKING:
    import polars as pl


@click.command()
@click.argument("dataset", required=False)
@output_options
def ls(dataset: str | None, output: str | None) -> None:
    """List the datasets, or one dataset's sequences.

    \b
    Example:
      affstore ls demo-pain
    """
    print_rows(open_store().ls(dataset), output)


@click.command()
@click.argument("dataset")
@flags(StatsOptions)
@output_options
def stats(dataset: str, output: str | None, **options: Any) -> None:
    """Describe a dataset's labels.

    For each dimension: level shares, entropy rate in bits a unit, the probability of each next level, and
    the lengths of label runs in units.

    \b
    Example:
      affstore stats demo-pain --by subject
    """
    rows = open_store().stats(dataset, **given(options))
    by = None if options["by"] == "dataset" else options["by"]
    print_rows(rows if output else per_level(rows, by), output)


def per_level(rows: "pl.DataFrame", by: str | None = None) -> "pl.DataFrame":
    """Unfold the rows of `stats` into a line for each level, which reads better than nested lists."""
    import polars as pl

    lines = []
    for row in rows.to_dicts():
        runs = {found.pop("level"): found for found in row["run_lengths"]}
        head = {key: row[key] for key in ("dimension", by, "rule", "entropy_rate") if key}
        lines += [
            head | {"level": name, "share": row["shares"][level], "transitions": row["transitions"][level]}
            | runs.get(level, {})
            for level, name in enumerate(row["levels"])
        ] or [head]  # fmt: skip
    return pl.DataFrame(lines, infer_schema_length=None) if lines else rows


@click.command()
@click.argument("query", required=False)
@click.option("-f", "--file", type=click.File(encoding="utf-8-sig"), help="Read the query from a file, or -.")
@output_options
def sql(query: str | None, file: TextIO | None, output: str | None) -> None:
    """Query the store's views with DuckDB's SQL, read-only.

    \b
    Examples:
      affstore sql "select * from label_entropy"
      affstore sql "show tables"
    """
    if (query is None) == (file is None):
        raise click.UsageError("Give either a query or -f FILE.")
    try:
        text = file.read() if file else str(query)
    except UnicodeDecodeError:
        raise click.ClickException("The query file is not UTF-8. Save it as UTF-8.") from None
    print_rows(open_store().sql(text), output)


@click.command(context_settings={"ignore_unknown_options": True})  # a cut point may be negative
@click.argument("dataset")
@click.argument("dimension")
@click.argument("rule")
@output_options
def levels(dataset: str, dimension: str, rule: str, output: str | None) -> None:
    """Change how a dimension's values become levels.

    RULE is as-is, as-is:A,B,... (classes in your order), mean, sequence-mean, quantiles:N, or cut points such
    as 0 or 0,2,5. The values stay as they are.

    \b
    Example:
      affstore levels demo-pain pain 0,2
    """
    print_rows(open_store().levels(dataset, dimension, rule), output)


@click.command()
@click.argument("dataset")
@flags(RemoveOptions)
@click.option("--yes", is_flag=True, help="Do not ask before removing a whole dataset.")
@output_options
def rm(dataset: str, yes: bool, output: str | None, **options: Any) -> None:
    """Remove a dataset, or some of it. Runs and models stay in MLflow, unless --run names them.

    \b
    Examples:
      affstore rm demo-audio --sequence train001
      affstore rm demo-pain --run all
    """
    store, chosen = open_store(), given(options)
    if not chosen and not yes and sys.stdin.isatty():
        question = f"Remove all {len(store.ls(dataset)):,} sequence(s) of {dataset!r}, and its results?"
        click.confirm(question, abort=True, err=True)
    rows = store.rm(dataset, **chosen)
    removed = [f"{len(rows)} {'run' if 'run' in chosen else 'sequence'}(s)"] if len(rows) else []
    if "results" in chosen or "subject" in chosen:
        removed.append("the results" if "results" in chosen else "the subject's results")
    click.echo(f"Removed {' and '.join(removed) or 'nothing'} of {dataset!r}.", err=True)
    if not chosen:
        command = shlex.join(["affstore", "rm", dataset, "--run", "all"])
        click.echo(
            f"Any runs stay in MLflow, and their models hold data. To remove them: {command}", err=True
        )
    if output:
        print_rows(rows, output)


@click.command()
@output_options
def check(output: str | None) -> None:
    """Verify every stored file against the manifest. Exits with 1 if any has a problem.

    \b
    Example:
      affstore check
    """
    problems = open_store().check()
    if output or len(problems):
        print_rows(problems, output)
    if len(problems):
        raise click.ClickException(f"{len(problems)} file(s) need attention.")
    click.echo("No problems found.", err=True)
