"""The options of one call, sorted by what they describe. `predict` shares most of them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields
from typing import Any

from affstore.extraction.extractors import Extractor
from affstore.ingest.spec import Words
from affstore.options.declaration import declared, parse
from affstore.options.ingest import IngestOptions, LabelFileOptions, LabelValueOptions, ReadOptions

SECONDS_PER_UNIT = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "ns": 1e-9, "min": 60.0}
# Events may also be timed by the feature file's frame numbers, or by its rows from 1 or from 0.
ROW_UNITS = ("frames", "samples", "samples0")

# These describe the label files as well as the feature files.
_FOR_ALL_FILES = (
    *("encoding", "decimal", "empty_rows", "sequence_column", "subject_column", "split_column"),
    *("time_unit", "order", "align", "trim", "trim_start"),
)


@dataclass(frozen=True)
class Options:
    """What one call says. Whatever it leaves unsaid comes from the stored spec or the layout."""

    # Fields of the feature files' and the label files' `FileSpec`, and of each dimension's `LabelSpec`.
    features: dict[str, Any] = field(default_factory=dict)
    labels: dict[str, Any] = field(default_factory=dict)
    values: dict[str, Any] = field(default_factory=dict)

    layout: str | None = None
    modality: str | None = None
    feature_files: Words = ()
    # Empty, unlike None, leaves the remembered label files out.
    label_files: Words | None = None
    timing_files: str | None = None
    set: Words = ()
    label: Words = ()
    units: str | None = None
    functionals: Words = ()
    window: float | None = None
    extract: Words = ()
    # What `extract` stands for, by feature set, where "*" stands for any.
    extractors: dict[str, Extractor] = field(default_factory=dict)
    fps: float | None = None
    subjects: str | None = None
    sequence_table: str | None = None
    sequence: str | None = None
    subject: str | None = None
    split: str | None = None
    # By dimension, where "*" stands for any.
    levels: dict[str, str] = field(default_factory=dict)
    replace: bool = False
    dry_run: bool = False
    jobs: int | None = None
    scheduler: str | None = None


def parse_options(given: Mapping[str, Any], *, predicting: bool = False) -> Options:
    """Check keyword options. None, or an empty list, is an option that was not given."""
    given = {
        name: None if isinstance(value, list | tuple | dict) and not value else value
        for name, value in given.items()
    }
    checked = parse(ReadOptions if predicting else IngestOptions, given)
    # Empty text clears what is remembered, which for a file or a layout is to set it to None.
    checked = {
        name: None if value == "" and name != "sequence_table" else value for name, value in checked.items()
    }

    def take(names: Iterable[str]) -> dict[str, Any]:
        return {name: checked.pop(name) for name in names if name in checked}

    call = take(field.name for field in fields(Options))
    values, shared = take(declared(LabelValueOptions)), take(_FOR_ALL_FILES)
    labels = {name.removeprefix("label_"): value for name, value in take(declared(LabelFileOptions)).items()}
    features = {"rate" if name == "feature_rate" else name: value for name, value in checked.items()}
    return Options(shared | features, shared | labels, values, **call)
