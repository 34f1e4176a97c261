"""The options of the smaller commands, and those that several commands share."""

from collections.abc import Sequence
from typing import Annotated, Literal, TypedDict

from affstore.options.checks import Names, PathLike
from affstore.options.declaration import Option

Grouping = Literal["subject", "sequence"]
FigureFormat = Literal["pdf", "png"]
TableFormat = Literal["csv", "latex"]


class WorkerOptions(TypedDict, total=False):
    jobs: Annotated[int, Option("Use at most N local cores.", "N", minimum=1)]
    scheduler: Annotated[str, Option("Work on this Dask cluster, which shares the folders.", "ADDRESS")]


class TrackOption(TypedDict, total=False):
    track: Annotated[
        bool,
        Option("Whether to log runs and store their results, as by default.", default=True, negatable=True),
    ]


class SequenceOptions(TypedDict, total=False):
    split: Annotated[Names, Option("Only the dataset's sequences in this split.", "NAME", ())]
    where: Annotated[str | None, Option("Only the dataset's sequences that meet this condition.", "SQL")]


class LoadOptions(TypedDict, total=False):
    trusted: Annotated[
        Names, Option("Your own classifier's class, as module.Class.", default=(), python_only=True)
    ]


class ScoreOptions(SequenceOptions, LoadOptions, TrackOption, total=False):
    dimension: Annotated[
        str | None, Option("The dataset's dimension, if not named as the model's is.", "NAME")
    ]


class ArraysOptions(SequenceOptions, total=False):
    set: Annotated[Names, Option("Only these feature sets.", default=())]
    columns: Annotated[Names, Option("Only these features, by name or pattern.", default=())]
    as_frame: Annotated[
        bool, Option("Give the features as a frame that also says whose each row is.", default=False)
    ]


class StatsOptions(TypedDict, total=False):
    by: Annotated[
        Literal["dataset", "subject", "sequence", "split"], Option("Describe each apart.", default="dataset")
    ]


class RemoveOptions(TypedDict, total=False):
    sequence: Annotated[Names | None, Option("Remove only this sequence.", "NAME")]
    subject: Annotated[
        Names | None, Option("Withdraw this person from the data, the predictions and the results.", "NAME")
    ]
    run: Annotated[Names | None, Option("Remove only this run, with its model and rows; or all.", "RUN|all")]
    results: Annotated[bool, Option("Remove only the dataset's results and predictions.", default=False)]


class ExportOptions(TypedDict, total=False):
    format: Annotated[Literal["csv", "parquet"], Option("Default: from the file's name.")]
    replace: Annotated[bool, Option("Overwrite the file if it exists.", default=False)]


class ReportOptions(TypedDict, total=False):
    output: Annotated[
        PathLike, Option("Default: DATASET-report.html in the current folder.", "FILE.html", short="-o")
    ]
    figures: Annotated[FigureFormat | Sequence[FigureFormat], Option("Also write each figure.", default=())]
    tables: Annotated[TableFormat | Sequence[TableFormat], Option("Also write each table.", default=())]
    dimension: Annotated[Names, Option("Default: all.", "NAME", ())]
    sequence: Annotated[Names, Option("Draw this one over time. Default: two typical ones.", "NAME", ())]
    run: Annotated[
        Names, Option("Show this run, and those with its options, in detail. Default: the latest.", "RUN", ())
    ]
    replace: Annotated[bool, Option("Overwrite files that no earlier report wrote.", default=False)]


class CompareOptions(TypedDict, total=False):
    group_by: Annotated[Grouping, Option("What counts as an independent sample.", default="subject")]


class UiOptions(TypedDict, total=False):
    port: Annotated[int | None, Option("Default: 5000, or a free one if that is taken.", "N", maximum=65535)]
