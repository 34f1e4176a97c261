"""The terms in which a corpus is described. Built-in layouts and users' patterns both use them."""

from dataclasses import dataclass, field
from typing import Literal

from affstore.formats.dialect import Dialect

Role = Literal["features", "labels", "timings", "stored", "skipped"]
DEFAULT_SET = "features"


@dataclass(frozen=True)
class Reading:
    """How to read one kind of file. A column is given by name, by glob or by position from 1."""

    dialect: Dialect = field(default_factory=Dialect)
    # Names for the leading columns of a file with no header.
    names: tuple[str, ...] = ()
    # Each is COLUMN, or DIMENSION=COLUMNS; several columns of one dimension are its raters.
    labels: tuple[str, ...] = ()
    columns: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    set_separator: str | None = None
    sequence_columns: tuple[str, ...] = ()
    subject_column: str | None = None
    split_column: str | None = None
    time_column: str | None = None
    frame_column: str | None = None
    tier_column: str | None = None
    # The first column is the time unless another is named as one.
    time_first: bool = False
    time_unit: str | None = None
    rate: float | None = None
    # Row n is the video's n-th frame, though the file does not say so.
    row_per_frame: bool = False
    missing: tuple[str, ...] = ()
    # What the label values 0, 1, ... stand for.
    class_names: tuple[str, ...] = ()
    feature_missing: tuple[str, ...] = ()
    face: str | None = None
    # What a file holds, where there is one for each frame.
    frame_content: Literal["values", "points", "action units"] = "values"


@dataclass(frozen=True)
class Files:
    """One kind of file. A file belongs to the first kind and pattern that it matches."""

    role: Role
    patterns: tuple[str, ...]
    reading: Reading = field(default_factory=Reading)
    # The feature set, which may use the patterns' names.
    set: str = "{set}"
    modality: str | None = None
    # Used only for a sequence and dimension that no other kind of file supplies.
    fallback: bool = False
    # Built-in patterns match at any depth. A user's start at the folder given.
    anchored: bool = False


@dataclass(frozen=True)
class Layout:
    name: str
    files: tuple[Files, ...]
    # Any one of these patterns tells that a folder has this layout. The surest comes first.
    signs: tuple[str, ...] = ()
    # The sequence's name, made of the patterns' names.
    sequence: str = "{sequence}"
    # Level rules by dimension, where "*" stands for any.
    levels: dict[str, str] = field(default_factory=dict)
    # What the units are, and what they are for a sequence with no labels.
    units: str = "features"
    unlabelled_units: str = "features"
    # A table whose first column is a sequence or subject and whose last is its split.
    partition_file: str | None = None
    # The test split has zeros in place of its withheld labels.
    zeros_withheld: bool = False
