"""Says which rows of a table make up each sequence, whose it is and in which split."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from affstore.errors import InputError, listing
from affstore.formats.table import Integers
from affstore.ingest.columns import Roles
from affstore.ingest.findings import Findings
from affstore.ingest.streams import Cells, Context, Stream
from affstore.names import normalised

_SPLITS = {
    "train": ("train", "training", "trainset"),
    "devel": ("devel", "dev", "development", "val", "valid", "validation", "validationset"),
    "test": ("test", "tests", "testing", "testset"),
}


def divided(
    whole: Stream, cells: Cells, roles: Roles, context: Context, findings: Findings, by_trial: bool
) -> Iterator[tuple[Stream, Cells]]:
    """Yield each sequence's rows, and each rater's, in the file's order, even where they interleave."""
    part = roles.part
    if "split" in cells:
        splits = cells["split"]
        for spelling in dict.fromkeys(splits.tolist()):
            rows = splits == spelling
            splits[rows] = standard_split(spelling, whole.where(rows.argmax()))
    if "subject" in cells and context.spec.subjects == "same":
        spellings = one_spelling_each(set(cells["subject"].tolist()) - {None})
        cells["subject"] = np.array([spellings.get(name) for name in cells["subject"].tolist()], object)
    naming, trials = _dividing_columns(whole, cells, roles, findings, by_trial)
    raters = [cells["rater"]] if "rater" in cells and _tells_apart(cells["rater"]) else []
    for key, rows in _groups(whole, [*naming, *trials, *raters]).items():
        rows = _one_face(whole, rows, cells, roles, findings)
        everything = len(rows) == len(whole)
        stream = whole if everything else whole.take(rows)
        own = cells if everything else {role: column[rows] for role, column in cells.items()}
        stream.sequence = "_".join(key[: len(naming)]) or None
        stream.suffix = "".join(f"_{name}" for name in key[len(naming) : len(naming) + len(trials)] if name)
        stream.rater = key[-1] if raters else part.names.get("rater")
        stream.trials = {
            roles.columns.names[c]: own[c][0] for c in roles.recording if not _tells_apart(own[c])
        }
        stream.subject = _constant(stream, own, "subject", roles)
        stream.split = _constant(stream, own, "split", roles)
        if "lacks" in own:
            lacking = (own["lacks"][0] or "").split(part.spec.set_separator)
            stream.features = {key: spool for key, spool in stream.features.items() if key not in lacking}
        yield stream, own


def _dividing_columns(
    whole: Stream, cells: Cells, roles: Roles, findings: Findings, by_trial: bool
) -> tuple[list[NDArray[Any]], list[NDArray[Any]]]:
    """Return the columns that name the sequences, and those that divide them further.

    Several people are never one recording. Nor are their trials, unless one clock runs through them.
    """
    if roles.sequence:
        return [cells[column] for column in roles.sequence], []
    is_table = whole.role == "features" or not roles.part.identity
    people = [cells["subject"]] if is_table and "subject" in cells and _tells_apart(cells["subject"]) else []
    trials: dict[str, NDArray[Any]] = {}
    for column in roles.recording if people or by_trial else ():
        name, groups = roles.columns.names[column], [*people, *trials.values()]
        is_usual = name in roles.part.spec.trials
        own = _without_continued(whole, cells, column, groups, is_usual)
        # A table with a row for each trial has trials for its units.
        has_rows = len(_groups(whole, [*groups, own])) <= len(whole) / 2 if None not in own else False
        if has_rows and any(own) and (is_usual or _tells_apart(cells[column])):
            trials[name] = own
    findings.learn(roles.part.spec, "trials", trials)
    if people or trials:
        names = [roles.columns.names[roles.single["subject"]], *trials] if people else trials
        findings.info(
            f"Made a sequence of each {' and '.join(names)}. Choose otherwise with --sequence-column."
        )
    if trials and "subject" in cells and not roles.part.identity and None not in cells["subject"]:
        people = [cells["subject"]]  # one person's file gives the names that the whole table would
    return people, list(trials.values())


def _without_continued(
    whole: Stream, cells: Cells, column: int, people: list[NDArray[Any]], is_usual: bool
) -> NDArray[Any]:
    """Return a column of trials, blanked for each person whose clock runs on through them.

    A person with one trial is named as the others are, or as is usual in the dataset.
    """
    trials, clock = cells[column].copy(), cells.get("time", cells.get("frame"))
    if clock is None:
        return trials
    groups = _groups(whole, people).values()
    restarts = [_restarts(clock[rows], trials[rows]) for rows in groups]
    for rows, restarted in zip(groups, restarts, strict=True):
        if not restarted and (len(set(trials[rows])) > 1 or not (any(restarts) or is_usual)):
            trials[rows] = ""
    return trials


def _restarts(ticks: NDArray[Any], trials: NDArray[Any]) -> bool:
    steps = np.diff(ticks)
    return bool((steps < 0).any() or ((steps == 0) & (trials[1:] != trials[:-1])).any())


def _tells_apart(column: NDArray[Any]) -> bool:
    return bool((column != column[0]).any()) and None not in column


def _groups(whole: Stream, columns: list[NDArray[Any]]) -> dict[tuple[str, ...], Integers]:
    if not columns:
        return {(): np.arange(len(whole))}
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


def _constant(stream: Stream, cells: Cells, role: str, roles: Roles) -> str | None:
    """Return the one subject or split that a sequence's rows have."""
    if role not in cells:
        return None
    own = cells[role]
    if (other := own != own[0]).any():
        row, name = int(other.argmax()), roles.columns.names[roles.single[role]]
        if None in (own[0], own[row]):
            blank = 0 if own[0] is None else row
            raise InputError(f"{stream.where(blank)} has no {role}. Fill in {name!r} on every row.")
        parts = [name, *(roles.columns.names[column] for column in roles.sequence)]
        coded = f" If it says who acts in each event, pass --tier-column {name}." if roles.events else ""
        raise InputError(
            f"{stream.where(row)}: the {role} changes from {own[0]!r} to {own[row]!r} within a sequence. "
            "Correct it, or say which columns tell sequences apart, as in "
            f"{' '.join(f'--sequence-column {part}' for part in parts)}.{coded}"
        )
    return None if own[0] is None else str(own[0])


def _one_face(whole: Stream, rows: Integers, cells: Cells, roles: Roles, findings: Findings) -> Integers:
    """Keep the rows of the face that the user chose, where a frame can have several."""
    if "face" not in cells and "confidence" not in cells:
        return rows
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
    choice = roles.part.spec.face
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
    findings.info("Left out {count} [row|rows] of other faces.", roles.part.file_name, len(rows) - len(keep))
    return rows[keep]


def standard_split(name: str | None, where: str) -> str | None:
    if name is None:
        return None
    for split, spellings in _SPLITS.items():
        if normalised(name) in spellings:
            return split
    raise InputError(
        f"{where}: the split {name!r} is not train, devel or test. "
        "Rename it, or leave it out and give the splits with --sequence-table."
    )


def spelt_alike(subjects: Iterable[str]) -> list[list[str]]:
    """Group the names that differ only in case, punctuation or leading zeros, as P1, p_1 and P01 do."""
    groups = defaultdict(list)
    for name in sorted(subjects):
        pieces = re.findall(r"\d+|[^\W\d_]+", re.sub(r"(?<=\d)\.0+$", "", name.casefold()))
        groups[tuple(piece.lstrip("0") for piece in pieces) or name].append(name)
    return list(groups.values())


def one_spelling_each(subjects: Iterable[str], stored: Collection[str] = ()) -> dict[str, str]:
    """Map each name to the one that stands for its person: a stored one if there is any."""
    spellings: dict[str, str] = {}
    for names in spelt_alike({*subjects, *stored}):
        chosen = next((name for name in names if name in stored), names[0])
        spellings |= {name: name if name in stored else chosen for name in names}
    return spellings
