"""The options of `predict`."""

from typing import Annotated, Any, Literal, TypedDict

from affstore.options.checks import PathLike
from affstore.options.commands import LoadOptions, SequenceOptions
from affstore.options.declaration import Option
from affstore.options.ingest import ReadOptions


def _any_source(option: str, value: Any) -> Any:
    """A path, a frame or an array. Reading it is the check."""
    return value


class _OwnOptions(TypedDict, total=False):
    dataset: Annotated[str | None, Option("Predict a stored dataset instead of PATH.", "NAME")]
    calibration: Annotated[
        Any,
        Option(
            "More recordings of the same person, for a model that scales by subject.",
            "PATH",
            check=_any_source,
        ),
    ]
    by: Annotated[Literal["unit", "sequence"], Option("What gets one answer.", default="unit")]
    segments: Annotated[
        bool, Option("Give stretches of one level, with start and end, instead of units.", default=False)
    ]
    avec: Annotated[
        PathLike | None, Option("Write a file for each sequence there, with one answer a line.", "DIR")
    ]
    replace: Annotated[
        bool, Option("Overwrite other files of those names in the --avec folder.", default=False)
    ]


class PredictOptions(_OwnOptions, SequenceOptions, LoadOptions, ReadOptions, total=False):
    pass
