"""Finds files by path patterns such as `{subject}/trial_{sequence}.csv`, and pairs them up."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

from affstore.errors import InputError, OptionError, listing
from affstore.ingest.findings import Findings
from affstore.ingest.spec import DEFAULT_SET, FileSpec
from affstore.ingest.streams import Stream
from affstore.names import one_spelling

_PIECE = re.compile(r"\{\{|\}\}|\*\*/|\*|\{(\w+)(?::([^{}]+))?\}|[{}]|[^{}*]+")
_STRAYS = ("__MACOSX", "Thumbs.db", "desktop.ini", "mlruns")
_MEDIA = (".avi", ".mp4", ".mov", ".mkv", ".wav", ".flac", ".mp3", ".png", ".jpg", ".zip", ".pdf")
# Names that tell a sequence's files apart, and so are no part of its name.
WITHIN_SEQUENCE = ("dimension", "set", "rater", "frame")

Names = dict[str, str]


@dataclass(eq=False)
class Part:
    """What is read in one go: a file, a frame or array, or one sequence's file for each frame."""

    source: Any
    spec: FileSpec
    names: Names = field(default_factory=dict)
    set: str = DEFAULT_SET
    frames: dict[int, str] = field(default_factory=dict)
    # What it holds, if it had to be read ahead of the workers.
    streams: list[Stream] | None = None

    @property
    def file_name(self) -> str:
        return self.source.name if isinstance(self.source, Path) else ""

    @property
    def identity(self) -> Names:
        """The names in its path that say which sequence it belongs to."""
        if "sequence" in self.names:
            return {"sequence": self.names["sequence"]}
        return {name: value for name, value in self.names.items() if name not in WITHIN_SEQUENCE}

    @property
    def slot(self) -> tuple[str, ...]:
        """What the part supplies to its sequence."""
        given = self.set if self.spec.role == "features" else self.names.get("dimension", "")
        return self.spec.role, given, self.names.get("rater", "")


@dataclass
class Group:
    """Parts that belong together. They hold one sequence, or several if a column says so."""

    # None where only a column can name the sequences, or failing that the `default` name.
    name: str | None
    parts: list[Part]
    default: str = "1"


class Folder(NamedTuple):
    # What goes before a file's name to make its path.
    prefix: str
    # From the root of the search, with a / after each level; empty for the root itself.
    relative: str
    files: list[str]


class Pattern:
    """Each name takes the shortest match, from the left, within one path segment."""

    def __init__(self, text: str) -> None:
        self.text = text
        folder, slash, self._file = text.rpartition("/")
        self._folder = re.compile(_translate(folder + slash, {}, text))
        _translate(self._file, {}, text)  # refuses a stray brace even if no folder matches

    def matches(self, folder: str, files: list[str]) -> Iterator[tuple[str, Names]]:
        """Yield each matching file of a folder, with what its path gives the names."""
        if outer := self._folder.fullmatch(folder):
            known = outer.groupdict()
            repeated = {name: value for name, value in known.items() if name in self._file}
            inner = re.compile(_translate(self._file, repeated, self.text))
            for match in filter(None, map(inner.fullmatch, files)):
                yield match.string, known | match.groupdict()


def _translate(text: str, known: Names, whole: str) -> str:
    parts, seen = [], set()
    for piece in _PIECE.finditer(text):
        name, spec = piece.groups()
        if piece[0] in ("{", "}") or (name and not name.isidentifier()):
            raise OptionError(
                f"The pattern {whole!r} has a brace that is not part of a name such as "
                "{sequence}. Write {{ or }} for a brace in a file name."
            )
        if name is None:
            wildcards = {"**/": "(?:[^/]+/)*?", "*": "[^/]*?", "{{": r"\{", "}}": r"\}"}
            parts.append(wildcards.get(piece[0]) or re.escape(piece[0]))
        elif name in known:
            parts.append(re.escape(known[name]))
        else:
            parts.append(f"(?P={name})" if name in seen else f"(?P<{name}>{_shape(spec)})")
            seen.add(name)
    return "".join(parts)


def _shape(spec: str | None) -> str:
    if spec is None:
        return "[^/]+?"
    if spec == "digits":
        return r"[0-9]+(?![0-9])"
    if spec.isdecimal():
        return f"[^/]{{{int(spec)}}}"
    return "|".join(map(re.escape, spec.split("|")))


def split_start(root: Path, text: str) -> tuple[Path, str]:
    """Let a pattern that is absolute, or starts with `..`, lead out of the root."""
    text = text.replace(os.sep, "/").removeprefix("./")
    if not (Path(text).is_absolute() or text.startswith("../")):
        return root, text
    fixed = re.split(r"[{*]", text)[0].rpartition("/")[0] + "/"
    return root / fixed, text.removeprefix(fixed)


def list_folders(root: Path, depth: float = float("inf")) -> list[Folder]:
    """List every file below the root, in order, except hidden ones and a store's own."""
    folders: list[Folder] = []

    def visit(path: Path, relative: str, above: frozenset[Path]) -> None:
        # A link may lead back to a folder above it. Inode numbers cannot tell, as some drives have none.
        if (real := path.resolve()) in above:
            return
        files: list[str] = []
        inner: list[str] = []
        with os.scandir(path) as entries:
            for entry in entries:
                if not entry.name.startswith((".", "~$")) and entry.name not in _STRAYS:
                    (inner if entry.is_dir() else files).append(entry.name)
        if path.name == "warehouse" and "manifest.json" in files:
            return
        folders.append(Folder(str(path / "_")[:-1], relative, sorted(files)))
        if len(above) < depth:
            for name in sorted(inner):
                visit(path / name, f"{relative}{name}/", above | {real})

    visit(root, "", frozenset())
    return folders


def search(root: Path, folders: list[Folder], text: str) -> Iterator[tuple[str, Names]]:
    """Find a layout's pattern at any depth, whether or not unzipping has doubled a level."""
    pattern, top = Pattern("**/" + text), root.resolve().name
    for folder in folders:
        if folder.files:
            levels = [level for level, _ in groupby(f"{top}/{folder.relative}".split("/")) if level]
            for file, names in pattern.matches("".join(f"{level}/" for level in levels), folder.files):
                if not file.lower().endswith(_MEDIA):
                    yield folder.prefix + file, names


def find_parts(root: Path, folders: list[Folder], kinds: list[FileSpec]) -> list[list[Part]]:
    """Return the files of each kind."""
    taken: set[str] = set()
    found = []
    for kind in kinds:
        parts: dict[object, Part] = {}
        for text in kind.patterns:
            matches = _match(root, folders, kind, text) if kind.anchored else search(root, folders, text)
            for path, names in matches:
                # The user may point at one file for both features and labels.
                if path in taken and not kind.anchored:
                    continue
                taken.add(path)
                frame = names.pop("frame", None)
                key = path if frame is None else tuple(names.values())
                if key not in parts:
                    spelt = {name: one_spelling(value).strip() for name, value in names.items()}
                    parts[key] = Part(Path(path), kind, spelt)
                if frame is not None:
                    _add_frame(parts[key], frame, path)
        found.append(list(parts.values()))
    return found


def _add_frame(part: Part, frame: str, path: str) -> None:
    if not frame.isdecimal():
        raise InputError(f"{path}: {{frame}} matches {frame!r}. Use {{frame:digits}}.")
    if part.frames.setdefault(int(frame), path) != path:
        raise InputError(f"{part.frames[int(frame)]} and {path} are the same frame. Remove one.")


def _match(root: Path, folders: list[Folder], kind: FileSpec, text: str) -> list[tuple[str, Names]]:
    """Match a user's pattern. One that is only remembered need not match anything."""
    start, rest = split_start(root, text)
    if start != root:
        folders = list_folders(start) if start.is_dir() else []
    pattern = Pattern(rest)
    matches = [
        (folder.prefix + file, names)
        for folder in folders
        for file, names in pattern.matches(folder.relative, folder.files)
    ]
    if not matches and "patterns" in kind.given:
        files = [folder.relative + file for folder in folders for file in folder.files]
        raise InputError(
            f"--{kind.role.removesuffix('s')}-files {text!r} matches nothing in {start}, which "
            f"holds {listing(files, 4)}. A pattern gives the whole path below that folder."
        )
    return matches


def pair(parts: list[Part], findings: Findings, *, whole_folder: bool) -> tuple[list[Group], list[Part]]:
    """Make a group for each sequence with features, and attach the other files to the groups.

    Also returns the label files whose paths name no sequence, so that their rows have to.
    """
    lead = "features" if any(part.spec.role == "features" for part in parts) else "labels"
    leading = [part for part in parts if part.spec.role == lead and not part.spec.fallback]
    others = [part for part in parts if part.spec.role != lead or part.spec.fallback]
    groups = _groups(leading)
    if not groups:
        return [], []
    shared = [part for part in others if part.spec.role == "labels" and not part.identity]
    others = sorted((part for part in others if part not in shared), key=lambda part: part.spec.fallback)
    orphans = _attach(groups, others)
    paired = any(part.spec.role == "labels" for group in groups for part in group.parts)
    if orphans and not paired and (whole_folder or "patterns" in orphans[0].spec.given):
        raise InputError(
            f"No label file pairs with a feature file: compare {orphans[0].source} with "
            f"{groups[0].parts[0].source}. A name must match the same text in both patterns."
        )
    if whole_folder:
        for part in orphans:
            text = "Skipped {count} label [file that pairs|files that pair] with no feature file."
            findings.warn(text, str(part.source))
    return groups, shared


def _groups(parts: list[Part]) -> list[Group]:
    groups: dict[object, Group] = {}
    nameless = Counter(part.slot for part in parts if not part.names)
    for part in parts:
        # With nothing but wildcards in its pattern, each file is a sequence of its own.
        alone = not part.names and nameless[part.slot] > 1
        key = part if alone else frozenset(part.identity.items())
        new = Group("_".join(part.identity.values()) or None, [], one_spelling(part.source.stem).strip())
        _add(groups.setdefault(key, new), part)
    return list(groups.values())


def _attach(groups: list[Group], parts: list[Part]) -> list[Part]:
    """Add each part to the group that shares its names. Returns the label files that have none."""
    indexes: dict[tuple[str, ...], dict[tuple[str, ...], list[Group]]] = {}
    orphans = []
    for part in parts:
        shared = tuple(name for name in part.identity if name in _names_of(groups[0]))
        if shared not in indexes:
            indexes[shared] = defaultdict(list)
            for group in groups:
                names = _names_of(group)
                indexes[shared][tuple(names.get(name, "") for name in shared)].append(group)
        partners = indexes[shared][tuple(part.names[name] for name in shared)]
        if len(partners) > 1 and shared:
            raise InputError(
                f"{part.source} pairs with {len(partners)} sequences "
                f"({listing([group.name or group.default for group in partners])}), as the patterns "
                f"share only {', '.join(shared)}. Use the same names in both patterns."
            )
        if len(partners) > 1:
            raise InputError(
                f"{part.source} cannot be paired, as the patterns share no name. "
                "Use the same name, such as {sequence}, in both."
            )
        if partners:
            _add(partners[0], part)
        elif part.spec.role == "labels" and not part.spec.fallback:
            orphans.append(part)
    return orphans


def _names_of(group: Group) -> Names:
    return {"sequence": group.name or group.default, **group.parts[0].names}


def _add(group: Group, part: Part) -> None:
    rivals = [other for other in group.parts if other.slot == part.slot]
    if rivals and part.spec.fallback:
        return
    # Label files that name their own dimensions are checked against each other once read.
    if rivals and not (part.spec.role == "labels" and "dimension" not in part.names):
        raise InputError(
            f"{rivals[0].source} and {part.source} both give the {part.spec.role} of "
            f"sequence {group.name or group.default!r}. Remove one, or tell them apart in the "
            "pattern with {sequence}, {set}, {dimension} or {rater}, or with --set. If {sequence} is only "
            "part of a sequence's name, call it something else, such as {take}."
        )
    group.parts.append(part)
