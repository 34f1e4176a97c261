"""Chooses a layout for a folder, and lays the user's options over it."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from typing import Any

from affstore.errors import InputError, OptionError
from affstore.ingest.description import Files, Layout, Reading, Role
from affstore.ingest.layouts import ALIASES, LAYOUTS
from affstore.ingest.options import ReadingOptions
from affstore.ingest.patterns import Folder, Names, Pattern

TABLES = Layout("table", ())
PATTERNS = Layout("patterns", ())


def choose_layout(root: Path, folders: list[Folder], options: ReadingOptions) -> Layout:
    if options.layout is not None:
        return layout_named(options.layout)
    candidates = list(LAYOUTS.values())
    if options.feature_files or options.label_files:
        # Only a corpus that comes without features expects patterns beside it.
        candidates = [
            layout
            for layout in candidates
            if not options.label_files and all(kind.role == "labels" for kind in layout.files)
        ]
    signs = [(rank, sign, layout) for layout in candidates for rank, sign in enumerate(layout.signs)]
    for _, sign, layout in sorted(signs, key=lambda entry: entry[0]):
        if next(search(root, folders, sign), None):
            return layout
    return PATTERNS if options.feature_files or options.label_files else TABLES


def layout_named(name: str) -> Layout:
    known = {**LAYOUTS, TABLES.name: TABLES}
    name = ALIASES.get(name.lower(), name.lower())
    if name not in known:
        raise OptionError(f"No layout {name!r}. The layouts are: {', '.join([*known, *ALIASES])}.")
    return known[name]


def search(root: Path, folders: list[Folder], text: str) -> Iterator[tuple[Folder, str, Names]]:
    """Find a built-in pattern at any depth, whether or not unzipping has doubled a level."""
    pattern, top = Pattern("**/" + text), root.resolve().name
    for folder in folders:
        if folder.files:
            levels = [level for level, _ in groupby(f"{top}/{folder.relative}".split("/")) if level]
            for file, names in pattern.matches("".join(f"{level}/" for level in levels), folder.files):
                yield folder, file, names


def kinds_of_file(layout: Layout, options: ReadingOptions, modality: str | None) -> list[Files]:
    """Return the layout's kinds of file, with the user's patterns in place of its own."""
    kinds = list(layout.files)
    timings = (options.timing_files,) if options.timing_files else ()
    given: dict[Role, tuple[str, ...]] = {
        "features": options.feature_files,
        "labels": options.label_files,
        "timings": timings,
    }
    for role, patterns in given.items():
        if patterns:
            own = [kind for kind in kinds if kind.role == role and kind.modality in (None, modality)]
            model = own[0] if own else Files(role, ())
            # The user's come first, to have first pick of the files.
            kinds = [
                *(replace(model, patterns=(text,), anchored=True) for text in patterns),
                *(kind for kind in kinds if kind not in own),
            ]
    return kinds


def choose_modality(layout: Layout, found: set[str], options: ReadingOptions) -> str | None:
    """`found` holds the modalities for which the folder has files."""
    if not any(kind.modality for kind in layout.files):
        if options.modality:
            raise OptionError("--modality is for AVEC 2011 and 2012. Choose features with --set.")
        return None
    if options.modality or len(found) == 1:
        return options.modality or next(iter(found))
    raise InputError(
        f"The {layout.name} layout holds two datasets: audio by word and video by frame. "
        f"Files were found for {' and '.join(sorted(found)) or 'neither'}. "
        "Choose with --modality audio or --modality video."
    )


def apply_options(kind: Files, options: ReadingOptions, labels_elsewhere: bool) -> Reading:
    """Say how to read one kind of file: as the layout does, except where the user says otherwise."""
    side = "label_" if kind.role == "labels" else ""

    def own(name: str) -> Any:
        return getattr(options, side + name)

    dialect = _overlay(
        kind.reading.dialect,
        encoding=options.encoding,
        decimal=options.decimal,
        empty_rows=options.empty_rows,
    )
    if kind.role == "timings":
        return replace(kind.reading, dialect=dialect)
    dialect = _overlay(
        dialect,
        separator=own("separator"),
        header=own("header"),
        sheet=own("sheet"),
        variables=own("variable"),
        transpose=not side and options.transpose,
        flag_prefix="--" + side.replace("_", "-"),
    )
    reading = _overlay(
        kind.reading,
        dialect=dialect,
        sequence_columns=options.sequence_column,
        subject_column=options.subject_column,
        split_column=options.split_column,
        time_column=own("time_column"),
        frame_column=own("frame_column"),
        time_unit=own("time_unit") or options.time_unit,
        rate=options.label_rate if side else options.feature_rate,
        missing=kind.reading.missing + options.missing,
    )
    # A layout that names its label columns keeps them, and --label then picks among dimensions.
    if not reading.labels and (side or not labels_elsewhere):
        reading = replace(reading, labels=options.label)
    if side:
        return _overlay(reading, tier_column=options.tier_column)
    return _overlay(
        reading,
        columns=options.columns,
        exclude=reading.exclude + options.exclude,
        set_separator=options.set_separator,
        feature_missing=options.feature_missing,
        face=options.face,
    )


def _overlay(original: Any, **changes: Any) -> Any:
    return replace(original, **{name: value for name, value in changes.items() if value})
