"""Commands that use a saved model."""

from typing import Any

import click
from affstore_cli.printing import print_rows
from affstore_cli.shared import GroupedCommand, flags, given, open_store, output_options
from affstore_cli.training import print_scores

from affstore.options.commands import ScoreOptions
from affstore.options.prediction import PredictOptions
from affstore.options.training import RetrainOptions


@click.command(cls=GroupedCommand)
@click.argument("model")
@click.argument("path", required=False)
@flags(PredictOptions)
@output_options
def predict(output: str | None, **options: Any) -> None:
    """Predict raw feature files or a stored dataset with the model of the run MODEL.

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
@flags(ScoreOptions)
@output_options
def score(output: str | None, **options: Any) -> None:
    """Score the model of the run MODEL on a dataset, and log that as a run.

    Test sequences, and those that the model was fitted on, are left out unless --split names them.

    \b
    Example:
      affstore score arousal@champion demo-audio --split devel
    """
    print_scores(open_store().score(**given(options)), output)


@click.command(cls=GroupedCommand)
@click.argument("run")
@flags(RetrainOptions)
@output_options
def retrain(output: str | None, **options: Any) -> None:
    """Repeat RUN on today's data.

    An option that is not given is as the run had it, not its default.

    Exits with 0 whether or not it retrained or moved the alias; `status` and `promoted` in the row say which.

    \b
    Example:
      affstore retrain arousal@champion --if-changed --register arousal --holdout devel --json
    """
    print_scores(open_store().retrain(**given(options)), output)
