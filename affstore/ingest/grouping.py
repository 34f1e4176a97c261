"""Says which rows of a table make up each sequence, whose it is, and which face it follows."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from affstore.errors import InputError, listing
from affstore.formats.table import Integers
from affstore.ingest.columns import Roles
from affstore.ingest.notes import Notes
from affstore.ingest.pairing import Part
from affstore.ingest.streams import Stream

# Whole columns, by their role or their position.
Cells = dict[str | int, NDArray[Any]]
Rows = slice | Integers


def sequences(whole: Stream, cells: Cells, roles: Roles, notes: Notes) -> Iterator[tuple[str | None, Rows]]:
    """Group the rows by sequence. They keep the file's order, even where sequences interleave."""
    if roles.sequence:
        columns = [cells[column] for column in roles.sequence]
    elif whole.role == "features" and "subject" in cells and _tells_apart(cells["subject"]):
        columns = _by_subject(whole, cells, roles, notes)
    else:
        yield None, slice(None)
        return
    for key, rows in _groups(whole, columns).items():
        yield "_".join(key), rows


def _tells_apart(column: NDArray[Any]) -> bool:
    return bool((column != column[0]).any()) and None not in column


def _by_subject(whole: Stream, cells: Cells, roles: Roles, notes: Notes) -> list[NDArray[Any]]:
    """Several people are never one recording. Nor are their trials, unless one clock runs through them."""
    names, columns = [roles.columns.names[roles.single["subject"]]], [cells["subject"]]
    clock = cells.get("time", cells.get("frame"))
    for column in roles.recording:
        groups = _groups(whole, columns)
        if clock is not None and not any((np.diff(clock[rows]) <= 0).any() for rows in groups.values()):
            break
        # A table with a row for each trial has trials for its units.
        if _tells_apart(cells[column]) and len(_groups(whole, [*columns, cells[column]])) <= len(whole) / 2:
            names.append(roles.columns.names[column])
            columns.append(cells[column])
    notes.tell(f"Made a sequence of each {' and '.join(names)}. Choose otherwise with --sequence-column.")
    return columns


def _groups(whole: Stream, columns: list[NDArray[Any]]) -> dict[tuple[str, ...], Integers]:
    changes = np.logical_or.reduce([column[1:] != column[:-1] for column in columns])
    starts = [0, *(np.flatnonzero(changes) + 1).tolist(), len(whole)]
    stretches: dict[tuple[str, ...], list[Integers]] = defaultdict(list)
    for start, stop in pairwise(starts):
        key = tuple(column[start] for column in columns)
        if None in key:
            raise InputError(
                f"{whole.where(start)} has no sequence name. Fill it in on every row, or remove the row."
            )
        stretches[key].append(np.arange(start, stop))
    return {key: np.concatenate(parts) for key, parts in stretches.items()}


def constant(stream: Stream, cells: Cells, rows: Rows, role: str, roles: Roles) -> str | None:
    """Return the one subject or split that a sequence's rows have."""
    if role not in cells:
        return None
    own = cells[role][rows]
    if (other := own != own[0]).any():
        row, name = int(other.argmax()), roles.columns.names[roles.single[role]]
        if None in (own[0], own[row]):
            blank = 0 if own[0] is None else row
            raise InputError(f"{stream.where(blank)} has no {role}. Fill in {name!r} on every row.")
        parts = [name, *(roles.columns.names[column] for column in roles.sequence)]
        raise InputError(
            f"{stream.where(row)}: the {role} changes from {own[0]!r} to {own[row]!r} within a sequence. "
            "Correct it, or say which columns tell sequences apart, as in "
            f"{' '.join(f'--sequence-column {part}' for part in parts)}."
        )
    return str(own[0]) if own[0] is not None else None


def one_face(whole: Stream, rows: Rows, cells: Cells, part: Part, notes: Notes) -> Rows:
    """Keep the rows of the face that the user chose, where a frame can have several."""
    if "face" not in cells and "confidence" not in cells:
        return rows
    rows = np.arange(len(whole)) if isinstance(rows, slice) else rows
    ticks = [cells[kind][rows] for kind in ("frame", "time") if kind in cells]
    repeats = [tick[1:] == tick[:-1] for tick in ticks or [np.zeros(len(rows))]]
    same_frame = np.append(False, np.logical_and.reduce(repeats))
    frames = np.cumsum(~same_frame) - 1
    if "face" in cells:
        faces = cells["face"][rows]
        several = bool((same_frame[1:] & (faces[1:] != faces[:-1])).any())
    else:
        # py-feat does not number its faces, so count them within each frame.
        faces = (np.arange(len(rows)) - np.flatnonzero(~same_frame)[frames]).astype(str)
        several = "frame" in cells and "success" not in cells and bool(same_frame.any())
    choice = part.reading.face
    if not several and (choice in (None, "best") or "face" not in cells):
        return rows
    if choice == "best" and "confidence" in cells:
        order = np.lexsort((-np.nan_to_num(cells["confidence"][rows]), frames))
        keep = order[np.unique(frames[order], return_index=True)[1]]
    else:
        keep = np.flatnonzero(faces == choice) if choice else np.empty(0, np.int64)
    if not keep.size:
        found = listing(dict.fromkeys(faces.tolist()))
        problem = f"there is no face {choice}" if choice else "a frame has several faces"
        raise InputError(
            f"{whole.where(rows[same_frame.argmax()])}: {problem}. Choose one of {found} with --face ID, "
            "or each frame's most confident with --face best."
        )
    notes.tell("Left out {count} [row|rows] of other faces.", part.file_name, len(rows) - len(keep))
    return rows[keep]
