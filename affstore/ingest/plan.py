"""Decides which files to read and how: as the stored spec or a layout says, under the call's options."""

import math
import os
import string
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from affstore.errors import InputError, OptionError, listing
from affstore.extraction.extractors import HOW_TO_EXTRACT, SUFFIXES, is_recording
from affstore.formats.opening import open_table
from affstore.ingest.discovery import Folder, Group, Part, find_parts, list_folders, pair, search
from affstore.ingest.findings import Findings
from affstore.ingest.labels import matches_label
from affstore.ingest.layouts import LAYOUTS, NO_LAYOUT, Layout, layout_named
from affstore.ingest.options import Options
from affstore.ingest.spec import (
    DEFAULT_SET,
    EXPORT_COLUMNS,
    SET_SEPARATORS,
    FileSpec,
    IngestSpec,
    Role,
    folder_hash,
    union,
)
from affstore.names import one_spelling

_TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".dat", ".arff", ".mat", ".npy", ".parquet", ".xlsx")
_DOCUMENTS = ("readme", "license", "licence", "notice", "citation")


@dataclass
class Plan:
    groups: list[Group]
    # Label files that may serve several groups.
    shared: list[Part] = field(default_factory=list)
    # Every kind of file that was looked for, in order.
    kinds: list[FileSpec] = field(default_factory=list)
    modality: str | None = None
    skipped: list[str] = field(default_factory=list)
    partition_file: Path | None = None
    folder: Path | None = None
    # The rows of an export are units already, and its values are final.
    is_export: bool = False

    @property
    def parts(self) -> list[Part]:
        return [part for group in self.groups for part in group.parts] + self.shared

    @property
    def layout(self) -> Layout:
        return next((LAYOUTS[kind.layout] for kind in self.kinds if kind.layout), NO_LAYOUT)


@dataclass(frozen=True)
class _Scope:
    """A folder to search. With `only`, the features are limited to that file or folder inside it."""

    root: Path
    folders: list[Folder]
    only: Path | None = None

    def files(
        self, kinds: list[FileSpec], modality: str | None, table: Path | None
    ) -> dict[FileSpec, list[Part]]:
        """Kinds that are skipped, or of the other modality, claim their files but give none.

        The sequence `table` holds no features, even if their pattern matches it.
        """
        found = dict(zip(kinds, find_parts(self.root, self.folders, kinds), strict=True))
        for kind, parts in found.items():
            if kind.role == "skipped" or kind.modality not in (None, modality):
                found[kind] = []
            elif kind.role == "features":
                found[kind] = [
                    part
                    for part in parts
                    if (self.only is None or part.source.is_relative_to(self.only))
                    and not _is_same_file(part.source, table)
                ]
        return found


@dataclass(frozen=True)
class Planner:
    options: Options
    stored: IngestSpec
    # The features of the dataset's or the model's feature sets.
    sets: Mapping[str, Sequence[str]]
    findings: Findings
    predicting: bool = False
    sequences: Collection[str] = ()

    @property
    def _sequence_table(self) -> Path | None:
        path = self.options.sequence_table or self.stored.sequence_table
        return Path(path).expanduser() if path else None

    @property
    def _extracted(self) -> list[str]:
        """The sets that a recording gives in this call."""
        known = [*self.stored.extractors(self.sets), *self.options.extractors]
        return [key for key in self.options.set or union(known) if key in known]

    def plan(self, source: Any) -> Plan:
        options = self.options
        if not isinstance(source, str | os.PathLike):
            if options.feature_files or options.label_files or options.timing_files:
                raise OptionError("Patterns search a folder. Give one, and name this file in a pattern.")
            return self._export(source) or self._tables([("1", source)])
        path = Path(source).expanduser()
        if not path.exists():
            raise InputError(f"There is no file or folder {path}.")
        if path.is_dir():
            folders = list_folders(path)
            plan = self._by_patterns(_Scope(path, folders))
            if plan is None and (plan := self._within_known_folder(path)):
                return plan
            return replace(plan or self._folder_of_tables(path, folders), folder=path)
        if not path.is_file():
            raise InputError(f"{path} is a pipe or device. Save it as a file first.")
        if options.feature_files:
            raise OptionError(f"--feature-files searches a folder, but {path} is a file.")
        if plan := self._export(path):
            return plan
        plan = self._within_known_folder(path) or self._by_patterns(self._around(path))
        return plan or self._tables([(path.stem, path)])

    def _export(self, source: Any) -> Plan | None:
        """An export says all about itself, so nothing that is remembered of raw files applies to it."""
        names = list(getattr(source, "columns", ()))
        if isinstance(source, Path) and source.suffix.lower() in (".csv", ".parquet"):
            with suppress(InputError):
                names = open_table(source, FileSpec().dialect()).heading.names
        if tuple(names[: len(EXPORT_COLUMNS)]) != EXPORT_COLUMNS or self.options.label_files:
            return None
        marks = (
            m for m in SET_SEPARATORS if any(f"{key}{m}{own[0]}" in names for key, own in self.sets.items())
        )
        only_set = next(iter(self.sets)) if len(self.sets) == 1 else DEFAULT_SET
        name = next(iter(self.options.set), only_set)
        labels = () if self.options.label else tuple(self.stored.dimensions)
        kind = FileSpec(set=_literal(name), set_separator=next(marks, None), label=labels)
        part = Part(source, self._with_options(kind, labels_elsewhere=False), set=name)
        return Plan([Group(None, [part])], kinds=[part.spec], modality=self.stored.modality, is_export=True)

    def _within_known_folder(self, path: Path) -> Plan | None:
        """Read some of a folder that was ingested before as they would be read among the rest."""
        options, path = self.options, path.resolve()
        root = next((folder for folder in path.parents if folder_hash(folder) in self.stored.folders), None)
        if (
            root is None
            or options.layout
            or options.feature_files
            or options.label_files
            or options.timing_files
        ):
            return None
        if remembered := [kind for kind in self.stored.files if kind.patterns]:
            return self._with_kinds(_Scope(root, list_folders(root), path), remembered, NO_LAYOUT)
        name = "_".join(path.relative_to(root).with_suffix("").parts)
        return self._tables([(name, path)]) if path.is_file() and name in self.sequences else None

    def _around(self, file: Path) -> _Scope:
        """One file of a corpus is read as it would be among the others, so find the corpus's folder."""
        if self.options.label_files or self.options.timing_files:
            return _Scope(file.parent, list_folders(file.parent), file)
        patterns = [
            (kind.role, text) for kind in self.stored.files if kind.anchored for text in kind.patterns
        ]
        root = file.parent
        for role, text in patterns:
            folder = Path(text).parent.parts
            if role == "features" and folder and file.parent.parts[-len(folder) :] == folder:
                root = file.parents[len(folder)]
        if not patterns:
            return _Scope(root, [Folder(str(root / "_")[:-1], "", [file.name])], file)
        depth = max(math.inf if "**" in text else text.count("/") for _, text in patterns)
        return _Scope(root, list_folders(root, depth), file)

    def _folder_of_tables(self, root: Path, folders: list[Folder]) -> Plan:
        tables, skipped = [], []
        sequence_table = (self._sequence_table or Path()).name
        has_recordings = any(is_recording(Path(file)) for folder in folders for file in folder.files)
        wants_recordings = bool(self.options.extract or (self._extracted and has_recordings))
        suffixes = SUFFIXES if wants_recordings else _TABLE_SUFFIXES
        for folder in folders:
            for file in folder.files:
                path = Path(folder.prefix + file)
                is_table = path.suffix.lower() in suffixes and path.stem.lower() not in _DOCUMENTS
                if is_table and file != sequence_table:
                    tables.append((folder.relative.replace("/", "_") + path.stem, path))
                elif not _is_same_file(path, self._sequence_table):
                    skipped.append(str(path))
        what = "recordings" if wants_recordings else "tables"
        if not tables:
            advice = (
                HOW_TO_EXTRACT if has_recordings else "Say which files to read with --feature-files PATTERN."
            )
            raise InputError(
                f"{root} matches no known layout and holds no {what} ({', '.join(suffixes)}). {advice}"
            )
        remembered = [text for kind in self.stored.files for text in kind.patterns]
        if remembered and not (self.options.set or self.options.layout):
            patterns = listing(remembered, 3)
            self.findings.warn(
                f"No file matches the remembered patterns {patterns}, so all were read as {what}."
            )
        return replace(self._tables(tables), skipped=skipped)

    def _tables(self, named: list[tuple[str, Any]]) -> Plan:
        if self.options.timing_files:
            raise OptionError("--timing-files needs --feature-files, to pair the files up.")
        firsts = self._parts(named[0][1], labels_elsewhere=False)
        groups = [
            Group(None, [replace(first, source=source) for first in firsts], one_spelling(name).strip())
            for name, source in named
        ]
        return Plan(groups, kinds=[first.spec for first in firsts], modality=self.stored.modality)

    def _parts(self, source: Any, *, labels_elsewhere: bool) -> list[Part]:
        """A table is one feature set, and a recording one for each extractor."""
        names: Sequence[str | None] = self.options.set or [None]
        if self._extracted and (self.options.extract or is_recording(source)):
            names = self.options.set or self._extracted
        elif len(names) > 1:
            raise OptionError("A table is one feature set, so give --set once.")
        return [self._part(source, name, labels_elsewhere) for name in names]

    def _part(self, source: Any, name: str | None, labels_elsewhere: bool) -> Part:
        kind, name = self._remembered_features(name, source)
        kind = replace(kind or FileSpec(), patterns=(), anchored=False, set=_literal(name))
        return Part(source, self._with_options(kind, labels_elsewhere), set=name)

    def _remembered_features(self, name: str | None, source: Any) -> tuple[FileSpec | None, str]:
        """Find how a feature set was read before. With no name, the source's columns tell the set."""
        known = [
            (kind, key)
            for kind in sorted(self.stored.files, key=lambda kind: bool(kind.patterns))
            for key in kind.sets
            if kind.role == "features" and key in self.sets and name in (None, key)
        ]
        if len(known) > 1 and (held := [entry for entry in known if self._holds(source, *entry)]):
            columns = self.stored.columns(self.sets)
            width = max(len(columns[key]) for _, key in held)
            known = [(kind, key) for kind, key in held if len(columns[key]) == width]
            if len(sets := union(key for _, key in known)) > 1 and not self.predicting:
                raise InputError(
                    f"These files have the columns of the sets {listing(sets)}. Name one with --set."
                )
        return known[0] if known else (None, name or DEFAULT_SET)

    def _holds(self, source: Any, kind: FileSpec, key: str) -> bool:
        if self.stored.summary(key).extractor:
            return is_recording(source)
        try:
            heading = open_table(source, kind.with_options(self.options.features).dialect()).heading
        except InputError:
            return False  # it is written in another set's way
        return set(self.stored.summary(key).columns(self.sets[key])) <= set(heading.names)

    def _by_patterns(self, scope: _Scope) -> Plan | None:
        """Try the remembered kinds of file, and then a layout's. None means that the files are tables."""
        options, layout = self.options, self._recognise(scope)
        remembered = [kind for kind in self.stored.files if kind.patterns]
        if layout is not NO_LAYOUT or options.layout:
            remembered = remembered if any(kind.layout == layout.name for kind in remembered) else []
        elif options.label_files and not options.feature_files:
            remembered = [kind for kind in remembered if kind.role != "features"]
        plan = self._with_kinds(scope, remembered, layout) if remembered else None
        if plan is None and (layout.files or options.feature_files or options.label_files):
            plan = self._with_kinds(scope, list(layout.files), layout, last_try=True)
        return plan

    def _recognise(self, scope: _Scope) -> Layout:
        options = self.options
        if options.layout is not None:
            return layout_named(options.layout)
        if options.label_files or (options.extract and not options.feature_files):
            return NO_LAYOUT
        root, folders = scope.root, scope.folders
        if scope.only:
            root, folders = scope.only.parent, [Folder("", "", [scope.only.name])]
        signs = [
            (rank, sign, layout)
            for layout in LAYOUTS.values()
            for rank, sign in enumerate(layout.signs)
            # Only a corpus that comes without features expects patterns beside it.
            if not options.feature_files or all(kind.role == "labels" for kind in layout.files)
        ]
        signs.sort(key=lambda entry: entry[0])
        return next((layout for _, sign, layout in signs if any(search(root, folders, sign))), NO_LAYOUT)

    def _with_kinds(
        self, scope: _Scope, kinds: list[FileSpec], layout: Layout, *, last_try: bool = False
    ) -> Plan | None:
        """Find the files of these kinds. Unless it is the last try, finding no features gives None."""
        modality = self._modality(scope, kinds)
        kinds = self._with_given_patterns(scope, kinds, layout, modality)
        found = self._name_sets(scope.files(kinds, modality, self._sequence_table), last_try)
        features = self._chosen_features(found)
        has_label_patterns = any(kind.role == "labels" and kind.anchored for kind in found)
        if not features and has_label_patterns and scope.only and scope.only.is_file():
            # A file that no pattern matches is a table, and may still have label files beside it.
            features = self._parts(scope.only, labels_elsewhere=bool(self.options.label_files))
            others = {kind: parts for kind, parts in found.items() if kind.role != "features"}
            found = {part.spec: [part] for part in features} | others
        if not (features or last_try or self.options.label_files):
            return None
        parts = features + self._chosen_others(found, {part.set for part in features}, scope.only)
        in_play = self._apply_options(list(found), parts)
        groups, shared = pair(parts, self.findings, whole_folder=scope.only is None)
        if not groups:
            raise InputError(
                f"{scope.root} has no files of the {layout.name} layout that were asked for. It looks for: "
                f"{listing([text for kind in kinds for text in kind.patterns], 12)}. "
                "Give other names with --feature-files and --label-files."
            )
        plan = Plan(groups, shared, in_play, modality)
        if plan.layout.partition_file:
            tables = search(scope.root, scope.folders, plan.layout.partition_file)
            plan.partition_file = next((Path(path) for path, _ in tables), None)
        plan.skipped = [] if scope.only else _unused(scope.folders, plan, self._sequence_table)
        return plan

    def _apply_options(self, kinds: list[FileSpec], parts: list[Part]) -> list[FileSpec]:
        """Give each part its final spec. Returns the kinds to remember: a layout's, and those with files."""
        labels = [part for part in parts if part.spec.role == "labels"]
        final = {kind: self._with_options(kind, labels_elsewhere=bool(labels)) for kind in kinds}
        if any(not part.identity for part in labels):
            # One label file serves all. Where paths name the sequences, --sequence-column is about that file.
            for kind in {part.spec for part in parts if part.spec.role == "features" and part.identity}:
                final[kind] = replace(final[kind], sequence_column=())
        used = {part.spec for part in parts}
        for part in parts:
            part.spec = final[part.spec]
            part.names = _with_sequence(part)
        return [final[kind] for kind in kinds if kind in used or not kind.anchored]

    def _modality(self, scope: _Scope, kinds: list[FileSpec]) -> str | None:
        chosen = self.options.modality or self.stored.modality
        if not any(kind.modality for kind in kinds):
            if self.options.modality and not self.stored.modality:
                raise OptionError("--modality is for AVEC 2011 and 2012. Choose features with --set.")
            return chosen
        if chosen:
            return chosen
        telling = "labels" if self.options.feature_files else "features"
        found = zip(kinds, find_parts(scope.root, scope.folders, kinds), strict=True)
        present = {str(kind.modality) for kind, parts in found if parts and kind.role == telling}
        present = present & set(self.sets) or present
        if len(present) != 1:
            raise InputError(
                f"The {kinds[0].layout} layout holds two datasets: audio by word and video by frame. "
                f"Files were found for {' and '.join(sorted(present)) or 'neither'}. "
                "Choose with --modality audio or --modality video."
            )
        return present.pop()

    def _with_given_patterns(
        self, scope: _Scope, kinds: list[FileSpec], layout: Layout, modality: str | None
    ) -> list[FileSpec]:
        """The user's patterns replace the others of their role, and come first to have first pick."""
        options = self.options
        given: dict[Role, Sequence[str] | None] = {
            "timings": [options.timing_files] if options.timing_files else None,
            "labels": options.label_files,
            "features": options.feature_files or None,
        }
        for role, patterns in given.items():
            if patterns is None:
                continue
            new = []
            for turn, text in enumerate(patterns):
                own = (
                    kind for kind in layout.files if kind.role == role and kind.modality in (None, modality)
                )
                kind = next(own, FileSpec(role)).with_options({"patterns": (text,), "anchored": True})
                if role == "features":
                    kind = self._features_as_before(
                        kind, turn, find_parts(scope.root, scope.folders, [kind])[0]
                    )
                elif role == "labels":
                    kind = self._labels_as_before(kind)
                new.append(kind)
            kinds = new + [
                kind for kind in kinds if kind.role != role or kind.modality not in (None, modality)
            ]
        return kinds

    def _features_as_before(self, kind: FileSpec, turn: int, parts: list[Part]) -> FileSpec:
        names, where = self.options.set, {"patterns": kind.patterns, "anchored": True}
        name = parts[0].names.get("set") or (names[turn % len(names)] if names else None)
        before, name = self._remembered_features(name, parts[0].source)
        if before is None:
            # The sets of one recording have one pattern, so only their names tell their kinds apart.
            return replace(kind, set=_literal(name)) if name in self.options.extractors else kind
        return replace(before, set=_literal(name)).with_options(where)

    def _labels_as_before(self, kind: FileSpec) -> FileSpec:
        """New names for label files bring new dimensions, unless --label or new features say otherwise."""
        known = [old for old in self.stored.files if old.role == "labels" and old.dimensions]
        same = [old for old in known if old.patterns == kind.patterns]
        if self.options.label:
            known = [old for old in same + known if self._is_asked_for(old)]
        elif not self.options.feature_files or same:
            known = same
        if not known:
            return kind
        return replace(known[0], fallback=False).with_options({"patterns": kind.patterns, "anchored": True})

    def _is_asked_for(self, kind: FileSpec) -> bool:
        return any(matches_label(name, label) for name in kind.dimensions for label in self.options.label)

    def _name_sets(self, found: dict[FileSpec, list[Part]], last_try: bool) -> dict[FileSpec, list[Part]]:
        """`--set` picks among sets that the paths name, and otherwise names them in turn."""
        kinds = [kind for kind, parts in found.items() if kind.role == "features" and parts]
        for kind in kinds:
            for part in found[kind]:
                template = "{set}" if kind.anchored and "set" in part.names else kind.set
                part.set = template.format_map(defaultdict(lambda: DEFAULT_SET, part.names))
        names, sets = self.options.set, union(part.set for kind in kinds for part in found[kind])
        if set(names) <= set(sets) or not (last_try or self.options.feature_files):
            return found
        unnamed = all("set" not in found[kind][0].names for kind in kinds)
        if not (unnamed and (len(names) == len(kinds) or len(names) == len(sets) == 1)):
            raise OptionError(f"--set {listing(names)}: the feature sets found are {listing(sets, 30)}.")
        renamed = {}
        for turn, kind in enumerate(kinds):
            name = names[turn % len(names)]
            renamed[kind] = replace(kind, set=_literal(name))
            for part in found[kind]:
                part.spec, part.set = renamed[kind], name
        return {renamed.get(kind, kind): parts for kind, parts in found.items()}

    def _chosen_features(self, found: dict[FileSpec, list[Part]]) -> list[Part]:
        parts = [part for kind, parts in found.items() if kind.role == "features" for part in parts]
        parts = [
            part for part in parts if part.set in (self.options.set or part.spec.picked_sets or [part.set])
        ]
        if self.predicting:
            parts = [part for part in parts if part.set in self.sets] or parts
        # Two sets that were read from different folders may have been found by the same pattern.
        firsts = {part.set: part for part in reversed(parts)}.values()
        rivals = [part for part in firsts if sum(other.source == part.source for other in firsts) > 1]
        absent = {p.set for p in rivals if p.set in p.spec.sets and not self._holds(p.source, p.spec, p.set)}
        return [part for part in parts if part.set not in absent]

    def _chosen_others(
        self, found: dict[FileSpec, list[Part]], sets: set[str], only: Path | None
    ) -> list[Part]:
        """Remembered label files come along only with the features that they came with before."""
        options, chosen = self.options, []
        is_stranger = not any(
            kind.patterns and parts for kind, parts in found.items() if kind.role == "features"
        )
        for kind, parts in found.items():
            if kind.role == "labels" and kind.dimensions and "patterns" not in kind.given:
                belongs = sets & set(kind.sets) if kind.sets else not options.set
                if not belongs or (self.predicting and self.stored.units != "labels" and not kind.layout):
                    continue
                if options.label and kind.anchored and not self._is_asked_for(kind):
                    continue
                # A label file that names no sequence was another feature file's.
                parts = [part for part in parts if part.identity or not only or not is_stranger]
            if kind.role != "features":
                chosen += parts
        sources = [part.source for part in chosen if part.spec.dimensions]
        if len(set(sources)) < len(sources):
            raise InputError(
                "The same pattern has given this dataset different labels before. Say which these files "
                f"hold with --label: {listing(union(*(part.spec.dimensions for part in chosen)))}."
            )
        return [part for part in chosen if _is_picked(part, options.label or part.spec.label)]

    def _with_options(self, kind: FileSpec, labels_elsewhere: bool) -> FileSpec:
        options = self.options
        if kind.role == "timings":
            written = ("encoding", "decimal", "empty_rows", "order")
            return kind.with_options(
                {name: options.features[name] for name in written if name in options.features}
            )
        changes = dict(options.labels if kind.role == "labels" else options.features)
        for name in ("exclude", "feature_missing"):
            if changes.get(name):
                changes[name] = union(getattr(kind, name), changes[name])
        if options.set and kind.role == "features" and kind.patterns:
            changes["picked_sets"] = options.set
        if options.label and (kind.role == "labels" or kind.label_columns):
            # What said which column a dimension is still holds.
            asked = {label.partition("=")[0] for label in options.label}
            changes["label"] = union(
                [old for old in kind.label if old.partition("=")[0] in asked], options.label
            )
        elif options.label and not labels_elsewhere:
            changes["label"] = union(kind.label, options.label)
        if kind.dimensions and changes.get("background", kind.background) != kind.background:
            for dimension in kind.dimensions:
                self.findings.changes[dimension] = f"--background was {kind.background or 'not given'}"
        is_known = not kind.patterns or any(old.patterns == kind.patterns for old in self.stored.files)
        was_read = bool(kind.sets or kind.dimensions)
        return replace(
            kind.with_options(changes),
            remembered=kind.remembered or (kind if is_known and was_read else None),
        )


def _is_same_file(path: Path, other: Path | None) -> bool:
    return other is not None and path.name == other.name and path.resolve() == other.resolve()


def _literal(name: str) -> str:
    return name.replace("{", "{{").replace("}", "}}")


def _is_picked(part: Part, labels: Sequence[str]) -> bool:
    dimension = part.names.get("dimension")
    return not (dimension and labels) or any(matches_label(dimension, label) for label in labels)


def _with_sequence(part: Part) -> dict[str, str]:
    """Give a layout's files the sequence name on which they pair up."""
    names, template = part.names, LAYOUTS.get(part.spec.layout or "", NO_LAYOUT).sequence
    needed = {name for _, name, _, _ in string.Formatter().parse(template) if name}
    if "sequence" in names or not needed <= set(names):
        return names
    spelt = {**names, "split": "test"} if names.get("split") == "tests" else names
    return {**names, "sequence": template.format_map(spelt)}


def _unused(folders: list[Folder], plan: Plan, table: Path | None) -> list[str]:
    used = {str(plan.partition_file)}
    for part in plan.parts:
        used.update(part.frames.values() or [str(part.source)])
    paths = (folder.prefix + file for folder in folders for file in folder.files)
    return [path for path in paths if path not in used and not _is_same_file(Path(path), table)]
