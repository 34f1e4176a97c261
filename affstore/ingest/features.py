"""Chooses a file's feature columns by their names and types. `screening` then judges their content."""

import re
from collections.abc import Iterable, Mapping, Sequence

from affstore.errors import InputError, listing
from affstore.ingest.columns import (
    CLOCKS,
    DIMENSIONS,
    IDENTIFIERS,
    LACKS,
    REMARKS,
    TIME_UNITS,
    Columns,
    Roles,
    words,
)
from affstore.ingest.findings import Findings
from affstore.ingest.spec import Summary
from affstore.ingest.streams import Context
from affstore.names import normalised

_LABELS = DIMENSIONS | {
    "class",
    "classid",
    "label",
    "labels",
    "target",
    "emotion",
    "goldstandard",
    "unusedtargetlabel",
}
# With these around it, a label's name still names a rating, as in `Valence(mean)`.
_OF_A_RATING = frozenset(
    ["mean", "avg", "median", "sd", "std", "rating", "label", "level", "class", "gold", "true"]
)
# What an index is called once R has read it back.
_ROW_NAMES = ("X", "X.1", "...1", "V1")
_TRACKING = ("face", "confidence", "success")
_SOMETIMES_RESERVED = ("power", "face", "confidence", "success", "facescore", LACKS)
_NAMES = "they are ID or time columns"
_LIKE_LABELS = "they are named like labels"
_TEXT = "they hold text or classes"
HOW_TO_KEEP = "To keep one, pass --columns '*' --columns NAME."


def find_features(roles: Roles, context: Context, findings: Findings) -> None:
    """Choose all the numbers that are nothing else. Once a set's columns are decided, files follow that."""
    columns, spec, key = roles.columns, roles.part.spec, roles.part.set
    excluded, summary = set(), context.summary(key)
    for text in spec.exclude:
        excluded.update(found := columns.matching(text))
        if found or _summaries_named(columns, [text], summary):
            findings.matched.add(("exclude", text))
    free = [column for column in roles.free if column not in excluded]
    roles.blank = [c for c in free if not columns.names[c] and not any(columns.block.text(c))]
    free = [column for column in free if column not in roles.blank]
    if spec.set_separator and any(spec.set_separator in name for name in columns.names):
        for column in free:
            name, separator, feature = columns.names[column].partition(spec.set_separator)
            if separator:
                roles.features.setdefault(name, {})[feature] = column
                findings.samples[name].kept.add(feature)
    elif context.predicting:
        _features_for_model(roles, free, context.sets)
    elif chosen := _choose(roles, free, context, findings):
        roles.features[key] = {columns.names[c] or f"column_{c + 1}": c for c in chosen}
        if summary.renames and (spec.columns or spec.exclude):
            needed = summary.columns(feature_names(roles, key, summary))
            roles.features[key] = {name: roles.features[key][name] for name in needed}
            if not needed:
                raise InputError(f"--columns and --exclude leave no feature of {columns.origin}.")
    for key in roles.features.keys() & context.sets.keys():
        roles.features[key] = in_order(columns.origin, roles.features[key], key, context, findings)
    if not roles.features and not roles.labels:
        separator = ", or what separates its values with --separator" if len(columns.names) == 1 else ""
        raise InputError(
            f"{columns.origin} has no columns of numbers to be features, among {listing(columns.names, 6)}. "
            f"Name its labels with --label{separator}."
        )


def feature_names(roles: Roles, key: str, summary: Summary) -> list[str]:
    """Name what the functionals make of a set's columns, as far as --columns and --exclude want it."""
    columns, spec = roles.columns, roles.part.spec
    picked, excluded = (_summaries_named(columns, texts, summary) for texts in (spec.columns, spec.exclude))
    only_some = {c for c, _ in picked} - {c for text in spec.columns for c in columns.matching(text)}
    return [
        summary.name(name, functional)
        for name, column in roles.features[key].items()
        for functional in summary.functionals
        if (column, functional) not in excluded
        and (column not in only_some or (column, functional) in picked)
    ]


def _summaries_named(columns: Columns, texts: Iterable[str], summary: Summary) -> set[tuple[int, str]]:
    """Read `x_sd` or `AU*_p90` as columns and a functional, unless the file has a column of that name."""
    sources = (summary.source(text) for text in texts if summary.renames and not columns.exactly(text))
    return {
        (column, functional)
        for text, functional in sources
        if functional in summary.functionals
        for column in columns.matching(text)
    }


def _choose(roles: Roles, free: list[int], context: Context, findings: Findings) -> list[int]:
    columns, spec, key = roles.columns, roles.part.spec, roles.part.set
    # A column that the user names outright is a feature whatever it is called.
    insisted = {column for text in spec.columns for column in columns.exactly(text)}
    if spec.columns:
        chosen: set[int] = set()
        for text in spec.columns:
            summarised = (column for column, _ in _summaries_named(columns, [text], context.summary(key)))
            chosen.update(found := [*columns.matching(text), *summarised])
            if "columns" in spec.given and not found:
                raise columns.no_such(text, "--columns")
            findings.samples[key].kept.update(columns.names[c] for c in columns.outright(text))
        if "*" in spec.columns and not columns.named:
            findings.samples[key].kept.add(columns.names[0])  # the answer to `_check_for_unnamed_clock`
        free = sorted((chosen & set(free)) | (insisted & set(roles.single.values())))
    decided, left_before = set(context.sets.get(key, ())), set(context.spec.left_out.get(key, ()))
    doubtful = [c for c in free if c not in insisted and columns.names[c] not in decided]
    left_out = {column: "they were before" for column in doubtful if columns.names[column] in left_before}
    left_out |= _reasons(roles, [column for column in doubtful if column not in left_out], context.dimensions)
    features = [column for column in free if column not in left_out]
    findings.left_out[key].update(columns.names[column] for column in left_out if columns.named)
    if context.deciding and key not in context.sets:
        tracking = {roles.single[role] for role in _TRACKING if role in roles.single} - insisted
        _report(columns, left_out | dict.fromkeys(sorted(tracking), "they describe the tracking"), findings)
        _check_for_unnamed_clock(roles, features)
        _warn_of_namesakes([columns.names[c] for c in features if c not in insisted], roles.labels, findings)
    return features


def _reasons(roles: Roles, doubtful: list[int], dimensions: Iterable[str]) -> dict[int, str]:
    columns = roles.columns
    row_names = _row_names(columns)
    labels = (
        _LABELS | set(map(normalised, dimensions)) | ({"power"} if "expectancy" in columns.plain else set())
    )
    reasons = {}
    for column in doubtful:
        name = columns.plain[column]
        if columns.is_the_tools_own(column):
            reasons[column] = f"they are the bookkeeping of {columns.tool.name}"
        elif column in row_names or columns.is_bookkeeping(column):
            reasons[column] = _NAMES
        elif (name in labels or _is_rating(columns.names[column])) and name not in columns.tool.estimates:
            reasons[column] = _LIKE_LABELS
        # Left empty, a remark is text that nobody wrote, not a feature that is all missing.
        elif not columns.has_numbers(column) or (name in REMARKS and not any(columns.block.text(column))):
            reasons[column] = _TEXT
    return reasons


def tracked_nothing(roles: Roles) -> bool:
    """Say whether a tool failed on every row, so that its columns of text look like those of numbers."""
    block, markers = roles.columns.block, roles.columns.tool.markers
    first = [next(iter(found.values())) for found in roles.features.values() if found]
    return bool(markers and first) and set(block.text(first[0]).tolist()) <= set(markers)


def is_plainly_a_feature(name: str) -> bool:
    """Say whether no table could take a column of this name for anything else."""
    plain = normalised(name)
    reserved = (CLOCKS, IDENTIFIERS, TIME_UNITS, _LABELS, REMARKS, _SOMETIMES_RESERVED)
    is_id = words(name)[-1:] == ["id"] or plain.startswith("identity")
    return not (is_id or _is_rating(name) or any(plain in names for names in reserved))


def _is_rating(name: str) -> bool:
    return "".join(word for word in words(name) if word not in _OF_A_RATING) in DIMENSIONS


def _report(columns: Columns, left_out: Mapping[int, str], findings: Findings) -> None:
    for reason in dict.fromkeys(left_out.values()):
        names = [columns.names[c] or f"column {c + 1}" for c in left_out if left_out[c] == reason]
        text = f"Left out of the features, as {reason}: {listing(names)}."
        # A tool's own columns, and the names of the rows, are no surprise.
        surprising = [c for c in left_out if left_out[c] == reason and columns.names[c]]
        if reason == _TEXT:
            findings.warn(text)
        elif reason in (_NAMES, _LIKE_LABELS) and any(map(columns.has_numbers, surprising)):
            findings.warn(f"{text} {HOW_TO_KEEP}")
        else:
            findings.info(text)


def _row_names(columns: Columns) -> set[int]:
    """Find leading columns that only count or time the rows, though no usable name says so."""
    if columns.names[0] == "" or (columns.names[0] in _ROW_NAMES and columns.counts_rows(0)):
        return {0}
    # An ignored header is not trusted to name columns, but its first names cannot have shifted.
    leading = [normalised(name) in CLOCKS | IDENTIFIERS for name in columns.block.heading.ignored]
    return set(range([*leading, False].index(False)))


def _check_for_unnamed_clock(roles: Roles, features: list[int]) -> None:
    """Leaving it out would not do, as the rows could then be joined to the wrong labels."""
    columns = roles.columns
    if columns.named or roles.part.spec.columns or features[:1] != [0]:
        return
    if columns.counts_rows(0) and not columns.counts_rows(features[-1]):
        raise InputError(
            f"{columns.origin} does not name its columns, and the first rises in even steps, as a clock "
            "does. Pass --time-column 1, --frame-column 1 or --exclude 1, or keep it as a feature with "
            "--columns '*'."
        )


def _warn_of_namesakes(features: list[str], dimensions: Iterable[str], findings: Findings) -> None:
    for dimension in dimensions:
        word = re.compile(rf"(?<![a-z]){re.escape(dimension)}(?![a-z])", re.IGNORECASE)
        if len(dimension) > 2 and (alike := list(filter(word.search, features))):
            findings.warn(
                f"The features {listing(alike)} are named after the label {dimension!r}. "
                "If they were derived from it, leave them out with --exclude."
            )


def _features_for_model(roles: Roles, free: list[int], wanted: Mapping[str, Sequence[str]]) -> None:
    """A file need not say which of a model's feature sets it holds, so go by its columns."""
    columns, own = roles.columns, roles.part.set
    usable = range(len(columns.names)) if columns.named else free
    places = {columns.names[column]: column for column in usable}
    shares = {key: len(places.keys() & set(names)) for key, names in wanted.items()}
    complete = [key for key in wanted if shares[key] == len(wanted[key])]
    first = own if own in wanted else max(complete or wanted, key=shares.__getitem__)
    claimed: set[str] = set()
    for key in dict.fromkeys([first, *complete]):
        if claimed.isdisjoint(wanted[key]):
            claimed.update(wanted[key])
            roles.features[key] = {name: places[name] for name in wanted[key] if name in places}
    extra = [column for column in free if columns.names[column] not in claimed]
    if texts := roles.part.spec.columns:
        extra = sorted(set(extra) & {column for text in texts for column in columns.matching(text)})
    no_features = _reasons(roles, extra, ())
    roles.features[first] |= {columns.names[c]: c for c in extra if c not in no_features}


def in_order(
    origin: str, found: dict[str, int], key: str, context: Context, findings: Findings
) -> dict[str, int]:
    """Match columns by name to those that a feature set already has."""
    wanted, owner = context.sets[key], "the model" if context.predicting else f"the feature set {key!r}"
    lacking = [name for name in wanted if name not in found]
    extra = sorted(found.keys() - {*wanted, *context.spec.left_out.get(key, ())}, key=found.__getitem__)
    if lacking or (extra and key not in context.open_sets):
        advice = (
            ""
            if context.predicting
            else " Choose with --columns or --exclude, or name another set with --set."
        )
        raise InputError(
            f"{origin} does not have the columns of {owner}. "
            f"It lacks: {listing(lacking)}. It adds: {listing(extra)}.{advice}"
        )
    last = max(found[name] for name in wanted)
    if beyond := [
        found[name] + 1 for name in extra if found[name] > last and name == f"column_{found[name] + 1}"
    ]:
        raise InputError(
            f"{origin} has unnamed columns beyond column {last + 1}, where those of {key!r} end, so they may "
            f"all be other ones. If they are the same, leave out the rest with "
            f"--exclude {beyond[0]}-{beyond[-1]}."
        )
    if extra:
        say = findings.info if context.predicting else findings.warn
        say(f"Ignored columns that {owner} does not use: {listing(extra)}.")
    return {name: found[name] for name in wanted}
