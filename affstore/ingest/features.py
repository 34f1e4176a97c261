"""Chooses a file's feature columns. A clock, a name or a label must never be among them."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence

import numpy as np

from affstore.errors import InputError, listing, unknown
from affstore.formats.table import Block, Floats
from affstore.ingest import vocabulary
from affstore.ingest.columns import Columns, Roles
from affstore.ingest.notes import Notes
from affstore.ingest.pairing import Part
from affstore.ingest.vocabulary import plain

_FEWEST_ROWS = 8
# A clock may start again where no column says that a new recording does.
_RISING_SHARE = 0.9


def find_features(
    block: Block,
    roles: Roles,
    part: Part,
    insisted_names: Collection[str],
    dimensions: Iterable[str],
    notes: Notes,
) -> None:
    """Choose the feature columns: all the numbers that are nothing else, unless the user says."""
    columns, reading, taken = roles.columns, part.reading, roles.taken
    for text in reading.exclude:
        taken.update(found := columns.matching(text))
        notes.used.update([text] if found else [])
    free = [column for column in range(len(columns.names)) if column not in taken]
    roles.blank = [column for column in free if not columns.names[column] and not any(block.text(column))]
    free = [column for column in free if column not in roles.blank]
    if reading.set_separator:
        for column in free:
            name, separator, feature = columns.names[column].partition(reading.set_separator)
            if separator:
                roles.features.setdefault(name, {})[feature] = column
        return
    # A column that the user names outright is a feature whatever it is called.
    insisted = {c for text in reading.columns for c in columns.exactly(text)}
    if reading.columns:
        chosen = {c for text in reading.columns for c in _require_matches(columns, text)}
        free = sorted((chosen & set(free)) | (insisted & set(roles.single.values())))
    insisted |= {column for column in free if columns.names[column] in insisted_names}
    reasons = _reasons_to_leave_out(block, roles, [c for c in free if c not in insisted], dimensions)
    tracking = [roles.single[role] for role in ("face", "confidence", "success") if role in roles.single]
    reasons["describe the tracking"] = [column for column in tracking if column not in insisted]
    for reason, left in reasons.items():
        if left:
            say = notes.warn if "text" in reason else notes.tell
            names = listing(columns.names[c] or f"column {c + 1}" for c in left)
            say(f"Not features, as they {reason}: {names}.")
    left_out = {column for left in reasons.values() for column in left}
    features = [column for column in free if column not in left_out]
    if features and features[0] not in insisted and not reading.columns:
        _check_for_unnamed_clock(block, columns, features, notes)
    _point_out_namesakes([columns.names[c] for c in features if c not in insisted], roles.labels, notes)
    if features:
        roles.features[part.set] = {columns.names[c] or f"column_{c + 1}": c for c in features}


def _point_out_namesakes(features: list[str], dimensions: Iterable[str], notes: Notes) -> None:
    for dimension in dimensions:
        word = re.compile(rf"(?<![a-z]){re.escape(dimension)}(?![a-z])", re.IGNORECASE)
        if len(dimension) > 2 and (alike := list(filter(word.search, features))):
            notes.warn(
                f"The features {listing(alike)} are named after the label {dimension!r}. "
                "If they were derived from it, leave them out with --exclude."
            )


def _require_matches(columns: Columns, text: str) -> list[int]:
    if found := columns.matching(text):
        return found
    raise InputError(f"{columns.origin}, --columns: {unknown('column', text, columns.names)}")


def _reasons_to_leave_out(
    block: Block, roles: Roles, free: list[int], dimensions: Iterable[str]
) -> dict[str, list[int]]:
    columns = roles.columns
    labels = vocabulary.LABELS | {plain(name) for name in dimensions}
    if "expectancy" in columns.plain:
        labels |= {"power"}
    if "facescore" in columns.plain:
        labels -= {"valence", "arousal"}  # py-feat's own estimates
    bookkeeping = {c for c in free if columns.plain[c] in vocabulary.BOOKKEEPING}
    bookkeeping |= _row_names(block, columns) & set(free)
    suspects = (
        c for c in free if c not in bookkeeping and vocabulary.PERHAPS_CLOCK.fullmatch(columns.plain[c])
    )
    bookkeeping |= {column for column in suspects if _keeps_rising(block, roles, column)}
    rest = [c for c in free if c not in bookkeeping and columns.plain[c] not in labels]
    numeric = block.are_numeric(rest)
    remarks = {c for c in rest if columns.plain[c] in vocabulary.REMARKS and not any(block.text(c))}
    text = block.heading.declared_text | remarks
    return {
        "name, count or time the rows": sorted(bookkeeping),
        "are named like labels (--label or --columns takes one by name)": [
            c for c in free if c not in bookkeeping and columns.plain[c] in labels
        ],
        "hold text or classes": [c for c, ok in zip(rest, numeric, strict=True) if not ok or c in text],
    }


def _row_names(block: Block, columns: Columns) -> set[int]:
    """Find leading columns that only count or time the rows, though no usable name says so."""
    if columns.names[0] == "" or (columns.names[0] in vocabulary.ROW_NAMES and _rises_evenly(block, 0)):
        return {0}
    # An ignored header is not trusted to name columns, but its first names cannot have shifted.
    leading = [plain(name) in vocabulary.BOOKKEEPING for name in block.heading.ignored]
    return set(range([*leading, False].index(False)))


def _check_for_unnamed_clock(block: Block, columns: Columns, features: list[int], notes: Notes) -> None:
    first, last = features[0], features[-1]
    if first != 0 or not _rises_evenly(block, first) or _rises_evenly(block, last):
        return
    if columns.named:
        notes.warn(
            f"The feature {columns.names[first]!r} rises in even steps, as a clock does. "
            "If it is one, name it with --time-column or --frame-column."
        )
        return
    raise InputError(
        f"{columns.origin} does not name its columns, and the first rises in even steps, as a clock does. "
        "Pass --time-column 1, --frame-column 1 or --exclude 1, or keep it as a feature with --columns '*'."
    )


def _keeps_rising(block: Block, roles: Roles, column: int) -> bool:
    """Judge by the whole block, as a slow signal such as a stress index may rise for a while."""
    steps = _steps(block, column)
    if not steps.any():
        return False
    subject = [roles.single["subject"]] if "subject" in roles.single else []
    within = np.ones(len(steps), bool)
    for names in map(block.text, roles.sequence + roles.recording + subject):
        within &= names[1:] == names[:-1]
    return bool(np.mean((steps[within] if within.any() else steps) > 0) >= _RISING_SHARE)


def _rises_evenly(block: Block, column: int) -> bool:
    steps = _steps(block, column)
    return bool(steps.min() > 0 and steps.max() <= 1.1 * steps.min())


def _steps(block: Block, column: int) -> Floats:
    """The changes from row to row, or just 0 where there is too little to judge by."""
    if len(block) < _FEWEST_ROWS or not block.are_numeric([column])[0]:
        return np.zeros(1)
    with np.errstate(invalid="ignore"):
        return np.diff(block.numbers([column])[:, 0])


def features_for_model(roles: Roles, part: Part, wanted: Mapping[str, Sequence[str]]) -> None:
    """A file need not say which of a model's feature sets it holds, so go by its columns."""
    columns = roles.columns
    found = roles.features.pop(part.set, {})
    places = {name: column for column, name in enumerate(columns.names) if column not in roles.excluded}
    shares = {key: len(places.keys() & set(names)) for key, names in wanted.items()}
    complete = [key for key in wanted if shares[key] == len(wanted[key])]
    first = part.set if part.set in wanted else max(complete or wanted, key=shares.__getitem__)
    claimed: set[str] = set()
    for key in dict.fromkeys([first, *complete]):
        if claimed.isdisjoint(wanted[key]):
            claimed.update(wanted[key])
            roles.features[key] = {name: places[name] for name in wanted[key] if name in places}
    extra = {name: column for name, column in found.items() if name not in claimed}
    last = max(roles.features[first].values(), default=0)
    if not columns.named and first in complete and any(column > last for column in extra.values()):
        raise InputError(
            f"{columns.origin} has {len(columns.names)} unnamed columns, and the model's end at column "
            f"{last + 1}, so they may be other ones. If they are the same, leave out the rest with "
            f"--exclude {last + 2}-{len(columns.names)}."
        )
    roles.features[first] |= extra


def in_order(
    origin: str, found: dict[str, int], wanted: Sequence[str], ignore_extra: bool, notes: Notes
) -> dict[str, int]:
    """Match columns by name to those that a feature set already has."""
    lacking = [name for name in wanted if name not in found]
    extra = sorted(found.keys() - set(wanted), key=found.__getitem__)
    if lacking or (extra and not ignore_extra):
        raise InputError(
            f"{origin} does not have the columns of {'the model' if ignore_extra else 'its feature set'}. "
            f"It lacks: {listing(lacking)}. It adds: {listing(extra)}."
            + ("" if ignore_extra else " Choose with --columns or --exclude, or name another set with --set.")
        )
    if extra:
        notes.tell(f"Ignored columns that the model does not use: {listing(extra)}.")
    return {name: found[name] for name in wanted}
