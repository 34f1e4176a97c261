"""The options of `ingest`, checked and sorted by what they describe. `predict` shares most of them."""

import codecs
import math
import os
import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

from affstore.errors import OptionError, unknown
from affstore.formats.table import one_spelling
from affstore.ingest.spec import Words

SECONDS_PER_UNIT = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "ns": 1e-9, "min": 60.0}
# Events may also be timed by the feature file's frame numbers, or by its rows from 1 or from 0.
ROW_UNITS = ("frames", "samples", "samples0")

Check = Callable[[str, Any], Any]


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


def parse_options(options: Mapping[str, Any], *, predicting: bool = False) -> Options:
    """Check keyword options. None, or an empty list, is an option that was not given."""
    valid = [name for name in OPTIONS if not (predicting and name in _STORING)]
    for name in options:
        if name not in valid:
            raise OptionError(unknown("option", name, valid))
    checked = {
        name: OPTIONS[name](flag(name), value)
        for name, value in options.items()
        if value is not None and not (isinstance(value, list | tuple | dict) and not value)
    }

    def among(group: Mapping[str, Check], prefix: str = "") -> dict[str, Any]:
        return {name.removeprefix(prefix): checked[name] for name in group if name in checked}

    features = among(_ALL_FILES) | among(_FEATURE_FILES)
    if "feature_rate" in features:
        features["rate"] = features.pop("feature_rate")
    labels = among(_ALL_FILES) | among(_LABEL_FILES, "label_")
    return Options(features, labels, among(_VALUES), **among(_CALL), **among(_STORING))


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def _text(option: str, value: Any) -> str | None:
    """Empty text clears what is remembered."""
    return (os.fspath(value) if isinstance(value, os.PathLike) else str(value)) or None


def _texts(option: str, value: Any) -> Words:
    """Take one value, several, or a mapping that stands for KEY=VALUE."""
    if isinstance(value, Mapping):
        value = [f"{key}={'' if new is None else new}" for key, new in value.items()]
    elif isinstance(value, str) or not hasattr(value, "__iter__"):
        value = [value]
    return tuple(text for entry in value if (text := _text(option, entry)))


def _names(option: str, value: Any) -> Words:
    return tuple(map(one_spelling, _texts(option, value)))


def _labels(option: str, value: Any) -> Words:
    """The `y` of scikit-learn would be read as positions, and make labels of the features there."""
    entries = list(value) if isinstance(value, Collection) else []
    numbers = [str(entry) for entry in entries if not isinstance(entry, str)]
    if len(set(numbers)) < len(numbers) or not all(text.isdecimal() and int(text) for text in numbers):
        raise OptionError(
            "label takes the names of columns, or their positions from 1, not their values. "
            "Add the values to the table as a column, and name that."
        )
    return _names(option, value)


def _respellings(option: str, value: Any) -> Words:
    entries = _names(option, value)
    for entry in entries:
        if "=" not in entry:
            raise OptionError(f"{option} takes OLD=NEW, not {entry!r}.")
    return entries


def _level_rules(option: str, value: Any) -> dict[str, str]:
    """Each is `RULE` for every dimension, or `DIMENSION=RULE`."""
    rules: dict[str, str] = {}
    for entry in _texts(option, value):
        named = None if entry.startswith("as-is:") else re.fullmatch(r"(.+?)=(as-is:.*|[^=]*)", entry, re.S)
        dimension, rule = named.groups() if named else ("*", entry)
        if rules.setdefault(dimension, rule) != rule:
            raise OptionError(
                f"{option} gives both {rules[dimension]!r} and {rule!r}. "
                "Write cut points as one rule, such as 0,2,5, and one dimension's rule as DIMENSION=RULE."
            )
    return rules


def _one_of(*choices: str) -> Check:
    def check(option: str, value: Any) -> str | None:
        if value not in ("", *choices):
            raise OptionError(f"{option} is {value!r}. Choose from {', '.join(map(repr, choices))}.")
        return value or None

    return check


def _header(option: str, value: Any) -> str:
    text = str(value)
    if text not in ("auto", "first", "none", "ignore") and not (text.isdecimal() and int(text)):
        raise OptionError(
            f"{option} is {value!r}. Choose from 'auto', 'first', 'none' and 'ignore', "
            "or give the header's line, counted from 1."
        )
    return text


def _separator(option: str, value: Any) -> str:
    if value in ("", '"', "\n", "\r"):
        raise OptionError(f"{option} cannot be {value!r}.")
    return str(value)


def _encoding(option: str, value: Any) -> str:
    try:
        "".encode(str(value))
    except LookupError as error:
        raise OptionError(f"{option} {value!r} is not a text encoding.") from error
    return "utf-8-sig" if codecs.lookup(value).name == "utf-8" else str(value)


def _rows(option: str, value: Any) -> int:
    if isinstance(value, str) or not str(value).isdecimal():
        raise OptionError(f"{option} is a number of rows, not {value!r}.")
    return int(value)


def _positive(value: Any, meaning: str) -> float:
    try:
        number = float(str(value))
    except ValueError:
        number = math.nan
    if not 0 < number < math.inf:
        raise OptionError(f"{meaning}, above 0, not {value!r}.")
    return number


def _rate(option: str, value: Any) -> float:
    return _positive(value, f"{option} is a number of rows a second")


def _units(option: str, value: Any) -> str:
    if value in ("features", "labels", "words"):
        return str(value)
    seconds = _positive(value, f"{option} is 'features', 'labels', 'words' or a number of seconds")
    return repr(seconds).removesuffix(".0")


def _switch(option: str, value: Any) -> bool:
    return bool(value)


_CALL: dict[str, Check] = {
    "layout": _text,
    "modality": _one_of("audio", "video"),
    "feature_files": _texts,
    "label_files": _texts,
    "timing_files": _text,
    "set": _texts,
    "label": _labels,
    "units": _units,
    "subjects": _one_of("same", "different"),
    "sequence_table": lambda option, value: _text(option, value) or "",
    "sequence": _text,
    "subject": _text,
    "split": _text,
}
_STORING: dict[str, Check] = {
    "levels": _level_rules,
    "replace": _switch,
    "dry_run": _switch,
    "jobs": lambda option, value: int(value),
    "scheduler": _text,
}
_ALL_FILES: dict[str, Check] = {
    "encoding": _encoding,
    "decimal": _one_of(".", ","),
    "empty_rows": _one_of("skip", "keep"),
    "sequence_column": _names,
    "subject_column": _text,
    "split_column": _text,
    "time_unit": _one_of(*SECONDS_PER_UNIT),
    "order": _one_of("sort", "split", "file"),
    "align": _one_of("auto", "row", "frame", "time"),
    "trim": _rows,
    "trim_start": _rows,
}
_FEATURE_FILES: dict[str, Check] = {
    "separator": _separator,
    "header": _header,
    "sheet": _text,
    "variable": _texts,
    "transpose": _switch,
    "columns": _names,
    "exclude": _names,
    "feature_missing": _names,
    "set_separator": _separator,
    "face": _text,
    "time_column": _text,
    "frame_column": _text,
    "feature_rate": _rate,
}
_LABEL_FILES: dict[str, Check] = {
    "label_separator": _separator,
    "label_header": _header,
    "label_encoding": _encoding,
    "label_sheet": _text,
    "label_variable": _texts,
    "label_time_column": _text,
    "label_frame_column": _text,
    "label_time_unit": _one_of(*SECONDS_PER_UNIT, *ROW_UNITS),
    "label_rate": _rate,
    "end_column": _text,
    "duration_column": _text,
    "status_column": _text,
    "tier_column": _names,
    "background": _text,
}
_VALUES: dict[str, Check] = {
    "missing": _names,
    "map": _respellings,
    "classes": _names,
    "raters": _one_of("mean", "weighted"),
}
OPTIONS = _CALL | _STORING | _ALL_FILES | _FEATURE_FILES | _LABEL_FILES | _VALUES
