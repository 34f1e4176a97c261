"""Finds the files of a folder, and says how each is to be read. Nothing here opens one."""

import os
import string
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from affstore.errors import InputError, OptionError, listing
from affstore.formats.table import one_spelling
from affstore.ingest.choosing import (
    TABLES,
    apply_options,
    choose_layout,
    choose_modality,
    kinds_of_file,
    search,
)
from affstore.ingest.description import DEFAULT_SET, Files, Layout
from affstore.ingest.notes import Notes
from affstore.ingest.options import ReadingOptions
from affstore.ingest.pairing import Group, Part, pair
from affstore.ingest.patterns import Folder, Names, Pattern, list_folders, split_start

_TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".dat", ".arff", ".mat", ".npy", ".parquet", ".xlsx")
_DOCUMENTS = ("readme", "license", "licence", "notice", "citation")
_MEDIA = (".avi", ".mp4", ".mov", ".mkv", ".wav", ".flac", ".mp3", ".png", ".jpg", ".zip", ".pdf")


@dataclass
class Plan:
    layout: Layout
    groups: list[Group]
    skipped: list[str] = field(default_factory=list)
    partition_file: Path | None = None


def make_plan(source: Any, options: ReadingOptions, notes: Notes, wanted: Collection[str] = ()) -> Plan:
    """`wanted` names a model's feature sets, which choose among those of a corpus."""
    if not isinstance(source, str | os.PathLike):
        return _plan_one(source, "1", options)
    root = Path(source).expanduser()
    if not root.exists():
        raise InputError(f"There is no file or folder {root}.")
    if not root.is_dir() and not root.is_file():
        raise InputError(f"{root} is a pipe or device. Save it as a file first.")
    if root.is_file() and not (options.feature_files or options.label_files):
        # One file of a corpus is read as it would be among the others.
        folders = [Folder(str(root).removesuffix(root.name), "", [root.name])]
        layout = choose_layout(root.parent, folders, options)
        if layout is TABLES:
            return _plan_one(root, root.stem, options)
        return _plan_patterns(root.parent, folders, layout, options, notes, wanted)
    if root.is_file():
        if options.feature_files:
            raise OptionError(f"--feature-files searches a folder, but {root} is a file.")
        literal = root.name.replace("{", "{{").replace("}", "}}")
        root, options = root.parent, replace(options, feature_files=(literal,))
    folders = list_folders(root)
    layout = choose_layout(root, folders, options)
    if layout is TABLES:
        return _plan_tables(root, folders, options)
    return _plan_patterns(root, folders, layout, options, notes, wanted)


def _table(source: Any, default: str, options: ReadingOptions) -> Group:
    if len(options.set) > 1:
        raise OptionError("A table is one feature set, so give --set once.")
    reading = apply_options(Files("features", ()), options, labels_elsewhere=False)
    part = Part(source, "features", reading, set=options.set[0] if options.set else DEFAULT_SET)
    return Group(None, [part], one_spelling(default).strip())


def _plan_one(source: Any, default: str, options: ReadingOptions) -> Plan:
    if options.feature_files or options.label_files or options.timing_files:
        raise OptionError("Patterns search a folder. Give one, and name this file in a pattern.")
    return Plan(TABLES, [_table(source, default, options)])


def _plan_tables(root: Path, folders: list[Folder], options: ReadingOptions) -> Plan:
    if options.timing_files:
        raise OptionError("--timing-files needs --feature-files, to pair the files up.")
    plan = Plan(TABLES, [])
    for folder in folders:
        for file in folder.files:
            path = Path(folder.prefix + file)
            is_table = path.suffix.lower() in _TABLE_SUFFIXES and path.stem.lower() not in _DOCUMENTS
            if is_table and not _is_sequence_table(path, options):
                name = folder.relative.replace("/", "_") + path.stem
                plan.groups.append(_table(path, name, options))
            else:
                plan.skipped.append(str(path))
    if not plan.groups:
        raise InputError(
            f"{root} matches no known layout and holds no tables ({', '.join(_TABLE_SUFFIXES)}). "
            "Say which files to read with --feature-files PATTERN."
        )
    return plan


def _is_sequence_table(path: Path, options: ReadingOptions) -> bool:
    table = options.sequence_table
    return table is not None and path.name == Path(table).name and path.samefile(table)


def _plan_patterns(
    root: Path,
    folders: list[Folder],
    layout: Layout,
    options: ReadingOptions,
    notes: Notes,
    wanted: Collection[str],
) -> Plan:
    present = _modalities(root, folders, layout, options)
    modality = choose_modality(layout, present & set(wanted) or present, options)
    kinds = kinds_of_file(layout, options, modality)
    found = [
        (kind, parts)
        for kind, parts in zip(kinds, _find_parts(root, folders, kinds), strict=True)
        if kind.modality in (None, modality) and kind.role != "skipped"
    ]
    labels_elsewhere = any(kind.role == "labels" and parts for kind, parts in found)
    for kind, parts in found:
        reading = apply_options(kind, options, labels_elsewhere)
        for part in parts:
            part.reading = reading
            spelt = {name: one_spelling(text).strip() for name, text in part.names.items()}
            part.names = _with_sequence(spelt, layout)
    _name_sets([(kind, parts) for kind, parts in found if kind.role == "features"], options)
    chosen = [part for _, parts in found for part in parts if _is_chosen(part, options)]
    if any(part.role == "features" and part.set in wanted for part in chosen):
        chosen = [part for part in chosen if part.role != "features" or part.set in wanted]
    groups = pair(chosen, notes)
    if not groups:
        expected = listing([text for kind, _ in found for text in kind.patterns], 12)
        raise InputError(
            f"{root} has no files of the {layout.name} layout that were asked for. It looks for: "
            f"{expected}. Give other names with --feature-files and --label-files."
        )
    table = layout.partition_file and next(search(root, folders, layout.partition_file), None)
    partition_file = Path(table[0].prefix + table[1]) if table else None
    return Plan(layout, groups, _unused(folders, groups, partition_file), partition_file)


def _modalities(root: Path, folders: list[Folder], layout: Layout, options: ReadingOptions) -> set[str]:
    if options.modality or not any(k.modality for k in layout.files):
        return set()
    found = zip(layout.files, _find_parts(root, folders, list(layout.files)), strict=True)
    telling = "labels" if options.feature_files else "features"
    return {str(kind.modality) for kind, parts in found if parts and kind.role == telling}


def _find_parts(root: Path, folders: list[Folder], kinds: list[Files]) -> list[list[Part]]:
    taken: set[str] = set()
    found = []
    for kind in kinds:
        parts: dict[object, Part] = {}
        for path, names in _matches(root, folders, kind):
            # The user may point at one file for both features and labels.
            if path in taken and not kind.anchored:
                continue
            taken.add(path)
            frame = names.pop("frame", None)
            key = path if frame is None else tuple(names.values())
            if key not in parts:
                parts[key] = Part(Path(path), kind.role, kind.reading, names, fallback=kind.fallback)
            if frame is not None:
                _add_frame(parts[key], frame, path)
        found.append(list(parts.values()))
    return found


def _add_frame(part: Part, frame: str, path: str) -> None:
    if not frame.isdecimal():
        raise InputError(f"{path}: {{frame}} matches {frame!r}. Use {{frame:digits}}.")
    if part.frames.setdefault(int(frame), path) != path:
        raise InputError(f"{part.frames[int(frame)]} and {path} are the same frame. Remove one.")


def _matches(root: Path, folders: list[Folder], kind: Files) -> Iterator[tuple[str, Names]]:
    for text in kind.patterns:
        if kind.anchored:
            yield from _user_matches(root, folders, kind, text)
            continue
        for folder, file, names in search(root, folders, text):
            if not file.lower().endswith(_MEDIA):
                yield folder.prefix + file, names


def _user_matches(root: Path, folders: list[Folder], kind: Files, text: str) -> list[tuple[str, Names]]:
    start, rest = split_start(root, text)
    if start != root:
        folders = list_folders(start) if start.is_dir() else []
    pattern = Pattern(rest)
    matches = [
        (folder.prefix + file, names)
        for folder in folders
        for file, names in pattern.matches(folder.relative, folder.files)
    ]
    if not matches:
        files = [folder.relative + file for folder in folders for file in folder.files]
        raise InputError(
            f"--{kind.role.removesuffix('s')}-files {text!r} matches nothing in {start}, which "
            f"holds {listing(files, 4)}. A pattern gives the whole path below that folder."
        )
    return matches


def _with_sequence(names: Names, layout: Layout) -> Names:
    """Give a layout's files the sequence name on which they pair up."""
    needed = {name for _, name, _, _ in string.Formatter().parse(layout.sequence) if name}
    if "sequence" in names or not needed <= set(names):
        return names
    spelt = {**names, "split": "test"} if names.get("split") == "tests" else names
    return {**names, "sequence": layout.sequence.format_map(spelt)}


def _name_sets(found: list[tuple[Files, list[Part]]], options: ReadingOptions) -> None:
    """`--set` picks among sets that the paths name, and otherwise names them in turn."""
    found = [(kind, parts) for kind, parts in found if parts]
    for kind, parts in found:
        for part in parts:
            template = "{set}" if kind.anchored and "set" in part.names else kind.set
            part.set = template.format_map(defaultdict(lambda: DEFAULT_SET, part.names))
    sets = list(dict.fromkeys(part.set for _, parts in found for part in parts))
    if not options.set or set(options.set) <= set(sets):
        return
    unnamed = all("set" not in parts[0].names for _, parts in found)
    if not (unnamed and len(options.set) in (1, len(found)) and len(sets) == 1):
        raise OptionError(f"--set {listing(options.set)}: the feature sets found are {listing(sets, 30)}.")
    for turn, (_, parts) in enumerate(found):
        for part in parts:
            part.set = options.set[turn % len(options.set)]


def _is_chosen(part: Part, options: ReadingOptions) -> bool:
    if part.role == "features":
        return not options.set or part.set in options.set
    if "dimension" in part.names and options.label:
        return is_asked_for(part.names["dimension"], options)
    return True


def is_asked_for(dimension: str, options: ReadingOptions) -> bool:
    return not options.label or any(matches_label(dimension, label) for label in options.label)


def matches_label(dimension: str, label: str) -> bool:
    """Say whether `--label` could have given this dimension. A position could have given any."""
    name, asked = dimension.lower(), label.lower()
    by_position = asked.replace("-", "").isdecimal() or asked == "last"
    return by_position or name in (asked, asked.partition("=")[0]) or fnmatchcase(name, asked)


def _unused(folders: list[Folder], groups: list[Group], partition_file: Path | None) -> list[str]:
    used = {str(partition_file)}
    for part in (part for group in groups for part in group.parts):
        used.update(part.frames.values() or [str(part.source)])
    paths = (folder.prefix + file for folder in folders for file in folder.files)
    return [path for path in paths if path not in used]
