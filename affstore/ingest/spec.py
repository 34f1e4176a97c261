"""The spec: how a dataset's files are read. It is stored with the dataset and copied into its models."""

import hashlib
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

from affstore.extraction.extractors import Extractor
from affstore.formats.dialect import Dialect
from affstore.options.ingest_checks import NAMED_UNITS

Role = Literal["features", "labels", "timings", "stored", "skipped"]
Words = tuple[str, ...]
DEFAULT_SET = "features"
# An export starts with these columns, and may name its features SET, a separator, NAME.
EXPORT_COLUMNS = ("sequence", "subject", "split", "unit", "frame", "time")
SET_SEPARATORS = (":", "::", "|", "~~")


@dataclass(frozen=True)
class FileSpec:
    """One kind of file. A column is given by name, by glob or by position from 1."""

    role: Role = "features"
    # With no pattern, the source is a table or a folder of tables.
    patterns: Words = ()
    # A user's pattern starts at the folder given. A layout's matches at any depth.
    anchored: bool = False
    layout: str | None = None
    modality: str | None = None
    # Used only for a sequence and dimension that no other kind of file supplies.
    fallback: bool = False
    # The feature set, as a template that may use the patterns' names, and the sets picked with --set.
    set: str = "{set}"
    picked_sets: Words = ()

    separator: str | None = None
    header: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    empty_rows: str | None = None
    sheet: str | None = None
    variable: Words = ()
    transpose: bool = False
    # What a file holds where there is one for each frame: any values, "points" or "action units".
    frame_content: str | None = None

    # Names for the leading columns of a file with no header.
    names: Words = ()
    # Each is COLUMN or DIMENSION=COLUMNS. Where a layout has `label_columns`, `label` picks among them.
    label: Words = ()
    label_columns: Words = ()
    # What a layout's label values 0, 1, ... stand for, and which ones mean unlabelled.
    class_names: Words = ()
    label_missing: Words = ()
    columns: Words = ()
    exclude: Words = ()
    feature_missing: Words = ()
    set_separator: str | None = None
    face: str | None = None
    sequence_column: Words = ()
    subject_column: str | None = None
    split_column: str | None = None

    time_column: str | None = None
    frame_column: str | None = None
    # The first column is the time unless another is named as one.
    time_first: bool = False
    time_unit: str | None = None
    rate: float | None = None
    # Row n is the video's n-th frame, though the file does not say so.
    row_per_frame: bool = False
    order: str | None = None
    align: str | None = None
    trim: int = 0
    trim_start: int = 0

    end_column: str | None = None
    duration_column: str | None = None
    status_column: str | None = None
    tier_column: Words = ()
    background: str | None = None

    # The rest is learnt by reading. For a label file, `sets` are those that it was read with.
    sets: Words = ()
    dimensions: Words = ()
    # The time columns that `time_unit` was meant for, and the shortest and longest step in them.
    clocks: Words = ()
    steps: tuple[float, ...] = ()
    # The sets whose rows were averaged or held to make units.
    resampled: Words = ()
    # The coded subjects of events, where each has dimensions of their own.
    actors: Words = ()
    # The columns, such as `trial`, that divided files into sequences.
    trials: Words = ()
    # The files were seen to be logs of state changes, which a later one may be too short to show.
    state_log: bool = False

    # The fields that this call's options set. A column that is only remembered may be absent.
    given: frozenset[str] = frozenset()
    # The same files as they are remembered, if they are, without this call's options.
    remembered: "FileSpec | None" = field(default=None, compare=False)

    def dialect(self, markers: Iterable[str] = ()) -> Dialect:
        return Dialect(
            separator=self.separator,
            header=self.header or "auto",
            decimal=self.decimal,
            encoding=self.encoding or "utf-8-sig",
            empty_rows=self.empty_rows,
            sheet=self.sheet,
            variables=self.variable,
            transpose=self.transpose,
            missing=tuple(markers),
            flag_prefix=self.flag(""),
        )

    def flag(self, option: str) -> str:
        """Spell the option that a message should suggest for this kind of file."""
        return f"--label-{option}" if self.role == "labels" else f"--{option}"

    def with_options(self, changes: Mapping[str, Any]) -> "FileSpec":
        return replace(self, **changes, given=self.given | set(changes))

    def replaces(self, old: "FileSpec") -> bool:
        """Say whether this is a newer description of the same files."""
        if (self.role, self.modality) != (old.role, old.modality):
            return False
        if not (self.anchored and old.patterns):
            return (self.patterns, self.set) == (old.patterns, old.set)
        if self.role == "features":
            return not set(self.sets).isdisjoint(old.sets)
        return self.role == "timings" or not set(self.dimensions).isdisjoint(old.dimensions)


@dataclass(frozen=True)
class LabelSpec:
    """How the cells of one dimension become its values."""

    missing: Words = ()
    map: Words = ()
    # Every cell that is not empty is a class, even `01` or `NA`.
    classes: bool = False
    raters: str | None = None
    # Whether several rows or raters give their commonest value rather than their mean. None is undecided.
    vote: bool | None = None
    # Learnt by reading: no sequence has had more than one value, as in a corpus of clips.
    constant: bool = False

    def with_options(self, dimension: str, options: Mapping[str, Any]) -> "LabelSpec":
        """Markers and respellings add to those that are known, unless an empty one clears them."""
        missing, respellings = options.get("missing", self.missing), options.get("map", self.map)
        return replace(
            self,
            missing=union(self.missing, missing) if missing else (),
            map=union(self.map, respellings) if respellings else (),
            classes=self.classes or dimension in options.get("classes", ()),
            raters=options.get("raters", self.raters),
        )


@dataclass(frozen=True)
class Summary:
    """How the rows of one feature set become a unit's features. By default they are averaged."""

    functionals: Words = ("mean",)
    # In seconds, around the unit's centre. None is the unit itself.
    window: float | None = None
    # Learnt by reading: whether slopes are per "second" or per "frame".
    slope_per: str | None = None
    # What makes the rows, if the files are recordings.
    extractor: Extractor | None = None

    @property
    def renames(self) -> bool:
        return self.functionals != ("mean",)

    @property
    def is_default(self) -> bool:
        return not self.renames and self.window is None

    @property
    def flags(self) -> str:
        window = f" --window {self.window:g}" if self.window else ""
        functionals = f"--functionals {','.join(self.functionals)}"
        if self.extractor is None:
            return functionals + window
        return f"{self.extractor.flags}{f' {functionals}' if self.renames else ''}{window}"

    def name(self, column: str, functional: str) -> str:
        return f"{column}_{functional}" if self.renames else column

    def names(self, columns: Iterable[str]) -> list[str]:
        return [self.name(column, functional) for column in columns for functional in self.functionals]

    def source(self, feature: str) -> tuple[str, str]:
        """The column and the functional that a feature is made of. No functional's name has a `_`."""
        column, _, functional = feature.rpartition("_")
        return (column, functional) if self.renames else (feature, "mean")

    def columns(self, features: Iterable[str]) -> list[str]:
        """The columns that files must have to make these features."""
        return list(dict.fromkeys(self.source(feature)[0] for feature in features))

    def with_extractor(self, given: Extractor | None, fps: float | None, units: str | None) -> "Summary":
        """An extractor that is new to the set brings its own functionals, unless its rows are the units."""
        old, new = self.extractor, given or self.extractor
        if new is None:
            return self
        if old and old.name == new.name:
            return replace(self, extractor=new.as_installed(fps or old.fps))
        functionals = ("mean",) if units == "features" else new.functionals
        return replace(self, extractor=new.as_installed(fps), functionals=functionals)

    def with_options(self, functionals: Words, window: float | None, seconds: float | None) -> "Summary":
        """Another order of the same functionals, or a window as long as the unit, is no other setting."""
        window = window or self.window
        return replace(
            self,
            functionals=self.functionals
            if set(functionals or self.functionals) == set(self.functionals)
            else functionals,
            window=None if seconds in (None, window) else window,
        )


@dataclass(frozen=True)
class IngestSpec:
    files: tuple[FileSpec, ...] = ()
    modality: str | None = None
    # "features", "labels", "words", "sequence" or a number of seconds. None leaves it to the layout.
    units: str | None = None
    dimensions: Mapping[str, LabelSpec] = field(default_factory=dict)
    # By feature set, the columns that were judged to be no features.
    left_out: Mapping[str, Words] = field(default_factory=dict)
    # By feature set, where it is not the default.
    summaries: Mapping[str, Summary] = field(default_factory=dict)
    # Whether subjects spelt alike, such as P1 and p01, are the "same" person or "different" ones.
    subjects: str | None = None
    sequence_table: str | None = None
    # Hashes of the folders that were ingested, by which a file inside one is known to be part of it.
    folders: Words = ()
    # By dimension, the name in the paths or the column of the sequence table that labels whole sequences.
    sequence_labels: Mapping[str, str] = field(default_factory=dict)

    def summary(self, key: str) -> Summary:
        return self.summaries.get(key, Summary())

    def extractors(self, sets: Iterable[str]) -> dict[str, Extractor]:
        """Those of the sets that are made of recordings."""
        return {key: extractor for key in sets if (extractor := self.summary(key).extractor)}

    def columns(self, sets: Mapping[str, Iterable[str]]) -> dict[str, list[str]]:
        """By feature set, the columns of the files that its features are made of."""
        return {key: self.summary(key).columns(features) for key, features in sets.items()}

    def with_files(self, files: Iterable[FileSpec]) -> "IngestSpec":
        """Add kinds of file, each in the place of the one that it replaces."""
        merged = list(self.files)
        for new in files:
            older = [old for old in merged if old in self.files and new.replaces(old)]
            place = merged.index(older[0]) if older else len(merged)
            merged = [kind for kind in merged if kind not in older]
            merged.insert(place, _with_earlier_picks(new, older[0]) if older else new)
        return replace(self, files=tuple(merged))

    def to_dict(self) -> dict[str, Any]:
        return _written(self, _SPEC_KEYS) | {
            "files": [_written(kind, _FILE_KEYS) for kind in self.files],
            "dimensions": {name: _written(spec, _LABEL_KEYS) for name, spec in self.dimensions.items()},
            "left_out": {name: list(columns) for name, columns in self.left_out.items()},
            "summaries": {key: _written_summary(summary) for key, summary in self.summaries.items()},
            "sequence_labels": dict(self.sequence_labels),
        }

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any] | None) -> "IngestSpec":
        """What was stored without a spec gets an empty one."""
        if stored is None:
            return cls()
        return cls(
            tuple(FileSpec(**_read(kind, _FILE_KEYS)) for kind in stored["files"]),
            dimensions={
                name: LabelSpec(**_read(spec, _LABEL_KEYS)) for name, spec in stored["dimensions"].items()
            },
            left_out={name: tuple(columns) for name, columns in stored["left_out"].items()},
            summaries={key: _read_summary(summary) for key, summary in stored.get("summaries", {}).items()},
            sequence_labels=dict(stored.get("sequence_labels", {})),
            **_read(stored, _SPEC_KEYS),
        )


def union(*lists: Iterable[Any]) -> tuple[Any, ...]:
    """Join lists in order. An entry that is repeated keeps its last place, where it has the last word."""
    entries = [entry for some in lists for entry in some]
    return tuple(reversed(dict.fromkeys(reversed(entries))))


def folder_hash(path: Path) -> str:
    """The path itself stays out of the spec, as models are shared."""
    return hashlib.sha256(os.fsencode(path.resolve())).hexdigest()[:16]


def seconds_in(units: str | None) -> float | None:
    return None if units is None or units in NAMED_UNITS else float(units)


def _with_earlier_picks(new: FileSpec, old: FileSpec) -> FileSpec:
    """Picking a further set or dimension from the same files does not forget the first. No pick is all."""
    picked_sets = union(old.picked_sets, new.picked_sets) if old.picked_sets and new.picked_sets else ()
    if new.role == "features" and not new.label_columns:
        return replace(new, picked_sets=picked_sets)
    label = union(old.label, new.label) if old.label and new.label else ()
    return replace(new, picked_sets=picked_sets, label=label)


# The stored keys. They belong to the store's format: a field that is renamed must keep its key here.
_SPEC_KEYS = ("modality", "units", "subjects", "sequence_table", "folders")
_LABEL_KEYS = ("missing", "map", "classes", "raters", "vote", "constant")
_SUMMARY_KEYS = ("functionals", "window", "slope_per")
_EXTRACTOR_KEYS = ("name", "version", "fps", "smile_set", "config_hash", "config_name")
_FILE_KEYS = (
    *("role", "patterns", "anchored", "layout", "modality", "fallback", "set", "picked_sets"),
    *("separator", "header", "decimal", "encoding", "empty_rows", "sheet", "variable", "transpose"),
    *("frame_content", "names", "label", "label_columns", "class_names", "label_missing"),
    *("columns", "exclude", "feature_missing", "set_separator", "face"),
    *("sequence_column", "subject_column", "split_column"),
    *("time_column", "frame_column", "time_first", "time_unit", "rate", "row_per_frame"),
    *("order", "align", "trim", "trim_start"),
    *("end_column", "duration_column", "status_column", "tier_column", "background"),
    *("sets", "dimensions", "clocks", "steps", "resampled", "actors", "trials", "state_log"),
)


def _written_summary(summary: Summary) -> dict[str, Any]:
    extractor = {"extractor": _written(summary.extractor, _EXTRACTOR_KEYS)} if summary.extractor else {}
    return _written(summary, _SUMMARY_KEYS) | extractor


def _read_summary(stored: Mapping[str, Any]) -> Summary:
    extractor = Extractor(**_read(stored["extractor"], _EXTRACTOR_KEYS)) if "extractor" in stored else None
    return Summary(**_read(stored, _SUMMARY_KEYS), extractor=extractor)


def _written(spec: object, keys: Words) -> dict[str, Any]:
    values = {key: getattr(spec, key) for key in keys}
    return {
        key: list(value) if isinstance(value, tuple) else value
        for key, value in values.items()
        if value not in (None, ())
    }


def _read(stored: Mapping[str, Any], keys: Words) -> dict[str, Any]:
    values = {key: stored[key] for key in keys if key in stored}
    return {key: tuple(value) if isinstance(value, list) else value for key, value in values.items()}
