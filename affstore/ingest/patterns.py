"""Path patterns such as `{subject}/trial_{sequence}.csv`, and the listing that they search."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from affstore.errors import OptionError

_PIECE = re.compile(r"\{\{|\}\}|\*\*/|\*|\{(\w+)(?::([^{}]+))?\}|[{}]|[^{}*]+")
_STRAYS = ("__MACOSX", "Thumbs.db", "desktop.ini", "mlruns")

Names = dict[str, str]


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
            fullmatch = re.compile(_translate(self._file, repeated, self.text)).fullmatch
            for file in files:
                if inner := fullmatch(file):
                    yield file, known | inner.groupdict()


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


def list_folders(root: Path) -> list[Folder]:
    """List every file below the root, in order, except hidden ones and a store's own."""
    folders: list[Folder] = []

    def visit(path: Path, relative: str, above: frozenset[int]) -> None:
        # A link may lead back to a folder above it.
        if (inode := path.stat().st_ino) in above:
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
        for name in sorted(inner):
            visit(path / name, f"{relative}{name}/", above | {inode})

    visit(root, "", frozenset())
    return folders
