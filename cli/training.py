"""Commands that train systems and show their runs."""

import signal
import sys
from typing import TYPE_CHECKING, Any

import click
from affstore_cli.data import per_level
from affstore_cli.printing import print_rows
from affstore_cli.shared import given, open_store, output_options, together, worker_options

from affstore.models.recipe import CLASSIFIERS, SCALES, SYSTEMS

if TYPE_CHECKING:
    import polars as pl

_option = click.option
_training_options = together(
    click.argument("dataset", required=False),
    _option(
        "--config", type=click.Path(dir_okay=False), help="Read options from a TOML file. Flags override it."
    ),
    _option("--dimension", multiple=True, metavar="NAME", help="Repeatable. Default: all."),
    _option("--system", multiple=True, type=click.Choice(SYSTEMS), help="Repeatable. Default: all but auto."),
    _option(
        "--k", metavar="MIN:MAX", help="one-stage and a use MIN; b and c a channel for each k. Default: 9:20."
    ),
    _option("--cv", metavar="split|subject|N", help="Default: split if train and devel have labels, else 5."),
    _option(
        "--group-by",
        type=click.Choice(["subject", "sequence"]),
        help="What folds hold out. Default: subject.",
    ),
    _option(
        "--fit-on",
        metavar="SPLITS",
        help="The splits that the saved model is fitted on, such as train,devel.",
    ),
    _option("--score-on", metavar="SPLITS", help="The splits that --cv split scores. Default: devel."),
    _option(
        "--where", metavar="SQL", help="Use only the sequences that meet this, such as \"subject <> 'P07'\"."
    ),
    _option("--set", multiple=True, metavar="NAME", help="Feature set. Repeatable. Default: all."),
    _option("--columns", multiple=True, metavar="GLOB", help="Features. Repeatable. Default: all."),
    _option("--scale", type=click.Choice(SCALES), help="Default: standard."),
    _option(
        "--components", metavar="N|FRACTION|none", help="PCA, where there are more features. Default: 100."
    ),
    _option(
        "--sample",
        type=float,
        metavar="FRACTION",
        help="Scale, project and pool this share of training units.",
    ),
    _option("--seed", type=int, metavar="N", help="Default: 0."),
    _option("--classifier", multiple=True, type=click.Choice(CLASSIFIERS), help="Repeatable. Default: knn."),
    _option("--emissions", type=click.Choice(["training", "held-out"]), help="k-NN's. Default: training."),
    _option("--balance/--no-balance", help="Weight the levels equally, and decide for UA."),
    _option("--fuse", type=click.Choice(["early", "late"]), help="late gives each set its own channels."),
    _option(
        "--delay", type=float, metavar="SECONDS", help="Pair each unit with the rating made this much later."
    ),
    _option(
        "--decoder",
        type=click.Choice(["viterbi", "posterior", "online"]),
        help="Default: viterbi, or posterior with --balance.",
    ),
    _option(
        "--lag", type=int, metavar="N", help="How many later units the online decoder may see. Default: 0."
    ),
    worker_options,
    output_options,
)
registry_options = together(
    _option(
        "--register", metavar="NAME", help="Add the model to MLflow's registry, as a new version of NAME."
    ),
    _option("--holdout", metavar="SPLIT", help="Make it NAME@champion if its UA on this split is no worse."),
)


def print_scores(rows: "pl.DataFrame", output: str | None) -> None:
    """A table leaves out the confusion matrices, which would not fit."""
    print_rows(rows if output else rows.drop("confusion", strict=False), output)


@click.command()
@_training_options
@registry_options
def train(output: str | None, **options: Any) -> None:
    """Fit and score systems, and log each as a run with its model.

    wa is the share of held-out units that are right, ua the mean recall of the levels, and majority_wa the wa
    of always answering the commonest level.

    \b
    Example:
      affstore train demo-pain --cv subject --system b --k 9:20
    """
    print_scores(open_store().train(**given(options)), output)


@click.command()
@_training_options
def sweep(output: str | None, **options: Any) -> None:
    """Score the systems for every k_min in a range, as the paper's trials do.

    \b
    Example:
      affstore sweep demo-audio --k 2:20
    """
    print_scores(open_store().sweep(**given(options)), output)


@click.command()
@click.argument("dataset", required=False)
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    metavar="N",
    help="Default: 5000, or a free one if that is taken.",
)
def ui(dataset: str | None, port: int | None) -> None:
    """Start the MLflow UI on this machine, and print a link to DATASET's runs or the latest ones.

    \b
    Example:
      affstore ui demo-pain --port 5001
    """
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))  # so that the server is stopped on the way out
    with open_store().ui(dataset, port=port) as running:
        click.echo(running.url)
        if running.server:
            click.echo("Open that link in a browser. Ctrl-C stops the UI.", err=True)
            try:
                sys.exit(running.server.wait())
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
    for dataset in () if output else rows["dataset"].unique(maintain_order=True):
        click.echo(f"\nLabels of {dataset}")
        print_rows(per_level(store.stats(dataset)), None)
    if not output:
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
