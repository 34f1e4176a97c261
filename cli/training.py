"""Commands that train systems and show their runs."""

import signal
import sys
import time
from typing import TYPE_CHECKING, Any

import click
from affstore_cli.data import per_level
from affstore_cli.printing import print_rows
from affstore_cli.shared import GroupedCommand, flags, given, open_store, output_options

from affstore.options.commands import UiOptions
from affstore.options.training import SweepOptions, TrainOptions

if TYPE_CHECKING:
    import polars as pl


def print_scores(rows: "pl.DataFrame", output: str | None) -> None:
    """A table leaves out the confusion matrices, which would not fit, and the warnings, which were shown."""
    rows = rows.drop("model", strict=False)
    print_rows(rows if output else rows.drop("confusion", "warnings", strict=False), output)


@click.command(cls=GroupedCommand)
@click.argument("dataset", required=False)
@flags(TrainOptions)
@output_options
def train(output: str | None, **options: Any) -> None:
    """Fit and score systems, and log each as a run with its model.

    wa is the share of held-out units that are right, ua the mean recall of the levels, and majority_wa the wa
    of always answering the commonest level. With --target value, ccc is the concordance with the ratings.

    \b
    Example:
      affstore train demo-pain --cv subject --system b --k 9:20
    """
    print_scores(open_store().train(**given(options)), output)


@click.command(cls=GroupedCommand)
@click.argument("dataset", required=False)
@flags(SweepOptions)
@output_options
def sweep(output: str | None, **options: Any) -> None:
    """Score the systems for every k_min in a range, as the paper's trials do.

    \b
    Example:
      affstore sweep demo-audio --k 2:20
    """
    print_scores(open_store().sweep(**given(options)), output)


@click.command()
@click.argument("dataset", required=False)
@flags(UiOptions)
def ui(dataset: str | None, **options: Any) -> None:
    """Start the MLflow UI on this machine, and print a link to DATASET's runs or the latest ones.

    \b
    Example:
      affstore ui demo-pain --port 5001
    """
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))  # so that the server is stopped on the way out
    with open_store().ui(dataset, **given(options)) as running:
        click.echo(running.url)
        if running.server:
            click.echo("Open that link in a browser. Ctrl-C stops the UI.", err=True)
            try:
                while running.server.poll() is None:  # on Windows, Ctrl-C does not interrupt `wait`
                    time.sleep(0.2)
                sys.exit(running.server.returncode)
            except KeyboardInterrupt:
                return


@click.command()
@output_options
def demo(output: str | None) -> None:
    """Ingest, describe and model two small synthetic corpora.

    \b
    Example:
      affstore demo
    """
    store = open_store()
    click.echo("The demo's data is synthetic: its scores say nothing about real recordings.", err=True)
    rows = store.demo()
    if not output:
        for dataset in rows["dataset"].unique(maintain_order=True):
            click.echo(f"\nLabels of {dataset}")
            print_rows(per_level(store.stats(dataset)), None)
        click.echo("\nScores on synthetic data")
    print_scores(rows if output else rows.drop("ccc", "run_id"), output)
    click.echo(
        f"\nThe store is {store.path}. Next, with the same store, try:\n"
        '  affstore sql "select * from label_entropy"\n'
        "  affstore sweep demo-audio --k 2:20\n"
        "  affstore report demo-audio\n"
        "  affstore ui\n"
        "  affstore ingest --help",
        err=True,
    )
