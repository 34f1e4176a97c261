"""Commands that use a saved model. MODEL is a run id, or name@alias from the registry."""

from typing import Any

import click
from affstore_cli.ingest import reading_options
from affstore_cli.printing import print_rows
from affstore_cli.shared import (
    GroupedCommand,
    given,
    open_store,
    output_options,
    together,
    under,
    worker_options,
)
from affstore_cli.training import print_scores, registry_options

_which_sequences = together(
    click.option(
        "--split",
        multiple=True,
        metavar="NAME",
        help="Only the dataset's sequences in this split. Repeatable.",
    ),
    click.option("--where", metavar="SQL", help="Only the dataset's sequences that meet this condition."),
)


@click.command(cls=GroupedCommand)
@click.argument("model")
@click.argument("path", required=False)
@under(
    "Common options",
    click.option("--dataset", metavar="NAME", help="Predict a stored dataset instead of PATH."),
    _which_sequences,
    click.option(
        "--segments", is_flag=True, help="Give stretches of one level, with start and end, instead of units."
    ),
    click.option(
        "--avec", metavar="DIR", help="Write a file for each sequence there, with one level a line."
    ),
)
@reading_options
@output_options
def predict(output: str | None, **options: Any) -> None:
    """Predict raw feature files or a stored dataset with MODEL, a run id or name@alias.

    PATH is read as the model's training files were, and its columns are matched to the model's by name.

    \b
    Example:
      affstore predict arousal@champion --dataset demo-audio --split test --segments
    """
    rows = open_store().predict(**given(options))
    if output or not options["avec"]:
        print_rows(rows, output)


@click.command()
@click.argument("model")
@click.argument("dataset")
@click.option("--dimension", metavar="NAME", help="The dataset's dimension, if not named as the model's is.")
@_which_sequences
@output_options
def score(output: str | None, **options: Any) -> None:
    """Score MODEL, a run id or name@alias, on a dataset, and log that as a run.

    Test sequences, and those that the model was fitted on, are left out unless --split names them.

    \b
    Example:
      affstore score arousal@champion demo-audio --split devel
    """
    print_scores(open_store().score(**given(options)), output)


@click.command()
@click.argument("run")
@click.option(
    "--if-changed", is_flag=True, help="Do nothing if the run's sequences and level rule are as they were."
)
@registry_options
@worker_options
@output_options
def retrain(output: str | None, **options: Any) -> None:
    """Repeat RUN, a run id or name@alias, on today's data.

    Exits with 0 whether or not it retrained or moved the alias; `status` and `promoted` in the row say which.

    \b
    Example:
      affstore retrain arousal@champion --if-changed --register arousal --holdout devel --json
    """
    print_scores(open_store().retrain(**given(options)), output)
