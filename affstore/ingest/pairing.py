"""Pairs up the files that belong to one sequence, on the names that their paths share."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from affstore.errors import InputError, listing
from affstore.formats.table import one_spelling
from affstore.ingest.description import DEFAULT_SET, Reading, Role
from affstore.ingest.notes import Notes
from affstore.ingest.patterns import Names

# Names that tell a sequence's files apart, and so are no part of its name.
_WITHIN_SEQUENCE = ("dimension", "set", "rater", "frame")


@dataclass
class Part:
    """What is read in one go: a file, a frame or array, or one sequence's file for each frame."""

    source: Any
    role: Role
    reading: Reading
    names: Names = field(default_factory=dict)
    set: str = DEFAULT_SET
    frames: dict[int, str] = field(default_factory=dict)
    fallback: bool = False

    @property
    def file_name(self) -> str:
        return self.source.name if isinstance(self.source, Path) else ""

    @property
    def slot(self) -> tuple[str, ...]:
        """What the part supplies to its sequence."""
        given = self.set if self.role == "features" else self.names.get("dimension", "")
        return self.role, given, self.names.get("rater", "")


@dataclass
class Group:
    """Parts that belong together. They hold one sequence, or several if a column says so."""

    # None where only a column can name the sequences, or failing that the `default` name.
    name: str | None
    parts: list[Part]
    default: str = "1"


def _identity(part: Part) -> Names:
    if "sequence" in part.names:
        return {"sequence": part.names["sequence"]}
    return {name: value for name, value in part.names.items() if name not in _WITHIN_SEQUENCE}


def pair(parts: list[Part], notes: Notes) -> list[Group]:
    """Make a group for each sequence with features, and attach the other files to the groups."""
    lead: Role = "features" if any(part.role == "features" for part in parts) else "labels"
    groups: dict[object, Group] = {}
    leading = [part for part in parts if part.role == lead and not part.fallback]
    nameless = Counter(part.slot for part in leading if not part.names)
    for part in leading:
        identity = _identity(part)
        # With nothing but wildcards in its pattern, each file is a sequence of its own.
        key = id(part) if not part.names and nameless[part.slot] > 1 else frozenset(identity.items())
        new = Group("_".join(identity.values()) or None, [], one_spelling(part.source.stem))
        _add(groups.setdefault(key, new), part)
    others = [part for part in parts if part.role != lead or part.fallback]
    _attach(list(groups.values()), sorted(others, key=lambda part: part.fallback), notes)
    return list(groups.values())


def _attach(groups: list[Group], parts: list[Part], notes: Notes) -> None:
    indexes: dict[tuple[str, ...], dict[tuple[str, ...], list[Group]]] = {}
    orphans = []
    for part in parts if groups else []:
        shared = _shared_names(part, groups[0])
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
        elif part.role == "labels" and not part.fallback:
            orphans.append(str(part.source))
    if orphans and not any(part.role == "labels" for group in groups for part in group.parts):
        raise InputError(
            f"No label file pairs with a feature file: compare {orphans[0]} with "
            f"{groups[0].parts[0].source}. A name must match the same text in both patterns."
        )
    for orphan in orphans:
        notes.warn("Skipped {count} label [file that pairs|files that pair] with no feature file.", orphan)


def _names_of(group: Group) -> Names:
    return {"sequence": group.name or group.default, **group.parts[0].names}


def _shared_names(part: Part, group: Group) -> tuple[str, ...]:
    if "sequence" in part.names:
        return ("sequence",)
    return tuple(name for name in _identity(part) if name in _names_of(group))


def _add(group: Group, part: Part) -> None:
    rivals = [other for other in group.parts if other.slot == part.slot]
    if rivals and part.fallback:
        return
    # Label files that name their own dimensions are checked against each other once read.
    if rivals and not (part.role == "labels" and "dimension" not in part.names):
        raise InputError(
            f"{rivals[0].source} and {part.source} both give the {part.role} of "
            f"sequence {group.name or group.default!r}. Remove one, or tell them apart in the "
            "pattern with {sequence}, {set}, {dimension} or {rater}, or with --set."
        )
    group.parts.append(part)
