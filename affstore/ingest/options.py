"""The options of `ingest`, named like its flags. `predict` shares those that say how to read."""

import codecs
import math
import os
from collections.abc import Collection, Mapping
from dataclasses import dataclass, fields

from affstore.errors import OptionError
from affstore.formats.table import one_spelling

SECONDS_PER_UNIT = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "ns": 1e-9, "min": 60.0}
HEADERS = ("auto", "first", "none", "ignore")
CHOICES = {
    "modality": ("audio", "video"),
    "header": HEADERS,
    "label_header": HEADERS,
    "decimal": (".", ","),
    "empty_rows": ("skip", "keep"),
    "time_unit": tuple(SECONDS_PER_UNIT),
    "label_time_unit": tuple(SECONDS_PER_UNIT),
    "align": ("auto", "row", "frame", "time"),
    "raters": ("mean", "weighted"),
}
Words = tuple[str, ...]


@dataclass
class ReadingOptions:
    # Which files
    layout: str | None = None
    modality: str | None = None
    feature_files: Words = ()
    label_files: Words = ()
    timing_files: str | None = None
    set: Words = ()
    sequence_table: str | None = None
    sequence: str | None = None
    subject: str | None = None
    split: str | None = None
    # How they are written
    separator: str | None = None
    label_separator: str | None = None
    header: str | None = None
    label_header: str | None = None
    decimal: str | None = None
    encoding: str = "utf-8-sig"
    empty_rows: str | None = None
    sheet: str | None = None
    label_sheet: str | None = None
    variable: Words = ()
    label_variable: Words = ()
    transpose: bool = False
    # What their columns are
    label: Words = ()
    columns: Words = ()
    exclude: Words = ()
    set_separator: str | None = None
    sequence_column: Words = ()
    subject_column: str | None = None
    split_column: str | None = None
    time_column: str | None = None
    label_time_column: str | None = None
    frame_column: str | None = None
    label_frame_column: str | None = None
    tier_column: str | None = None
    face: str | None = None
    feature_missing: Words = ()
    # How rows line up
    align: str = "auto"
    units: str | None = None
    time_unit: str | None = None
    label_time_unit: str | None = None
    feature_rate: float | None = None
    label_rate: float | None = None
    trim: int = 0
    trim_start: int = 0
    # What the labels mean
    background: str | None = None
    missing: Words = ()
    map: Words = ()
    classes: Words = ()
    raters: str = "mean"

    def __post_init__(self) -> None:
        _refuse_label_values(self.label)
        for field in fields(self):
            value = getattr(self, field.name)
            if field.type == Words:
                setattr(self, field.name, _words(value))
            elif field.type == str | None and value is not None:
                setattr(self, field.name, _word(value))
        for name in ("label", "columns", "exclude", "map", "missing", "classes"):
            setattr(self, name, tuple(map(one_spelling, getattr(self, name))))
        self._check_choices()
        self._check_numbers()
        self._check_text()

    def _check_choices(self) -> None:
        for name, choices in CHOICES.items():
            if getattr(self, name) not in (None, *choices):
                valid = ", ".join(map(repr, choices))
                raise OptionError(f"{flag(name)} is {getattr(self, name)!r}. Choose from {valid}.")

    def _check_numbers(self) -> None:
        for name in ("trim", "trim_start"):
            value = getattr(self, name)
            if not isinstance(value, int) or value < 0:
                raise OptionError(f"{flag(name)} is a number of rows, not {value!r}.")
        for name in ("feature_rate", "label_rate"):
            if (value := getattr(self, name)) is not None:
                setattr(self, name, _positive(value, f"{flag(name)} is a number of rows a second"))
        if self.units not in (None, "features", "labels"):
            _positive(self.units, "--units is 'features', 'labels' or a number of seconds")

    def _check_text(self) -> None:
        try:
            "".encode(self.encoding)
        except LookupError as error:
            raise OptionError(f"--encoding {self.encoding!r} is not a text encoding.") from error
        if codecs.lookup(self.encoding).name == "utf-8":
            self.encoding = "utf-8-sig"
        for entry in self.map:
            if "=" not in entry:
                raise OptionError(f"--map takes OLD=NEW, not {entry!r}.")
        for name in ("separator", "label_separator", "set_separator"):
            if getattr(self, name) in ("", '"', "\n", "\r"):
                raise OptionError(f"{flag(name)} cannot be {getattr(self, name)!r}.")


@dataclass
class IngestOptions(ReadingOptions):
    levels: Words = ()
    replace: bool = False
    dry_run: bool = False
    jobs: int | None = None
    scheduler: str | None = None


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def _refuse_label_values(label: object) -> None:
    """The `y` of scikit-learn would be read as positions, and make labels of the features there."""
    entries = list(label) if isinstance(label, Collection) else []
    numbers = [str(entry) for entry in entries if not isinstance(entry, str)]
    if len(set(numbers)) < len(numbers) or not all(text.isdecimal() and int(text) for text in numbers):
        raise OptionError(
            "label takes the names of columns, or their positions from 1, not their values. "
            "Add the values to the table as a column, and name that."
        )


def _word(value: object) -> str:
    return os.fspath(value) if isinstance(value, os.PathLike) else str(value)


def _words(value: object) -> Words:
    """Take one value, several, or a mapping that stands for KEY=VALUE."""
    if isinstance(value, Mapping):
        return tuple(f"{key}={'' if new is None else new}" for key, new in value.items())
    if isinstance(value, str) or not hasattr(value, "__iter__"):
        return (_word(value),)
    return tuple(map(_word, value))


def _positive(value: object, meaning: str) -> float:
    try:
        number = float(str(value))
    except ValueError:
        number = math.nan
    if not 0 < number < math.inf:
        raise OptionError(f"{meaning}, above 0, not {value!r}.")
    return number
