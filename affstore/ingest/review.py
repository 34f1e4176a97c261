"""Judges an ingest as a whole before it is committed, and sums it up afterwards."""

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import polars as pl

from affstore.errors import InputError, listing
from affstore.ingest.assembling import MOST_CLASSES, Assembler, Findings, looks_like_classes
from affstore.ingest.notes import Notes
from affstore.ingest.options import ReadingOptions
from affstore.ingest.planning import Plan, matches_label
from affstore.ingest.values import is_labelled, is_text
from affstore.warehouse.manifest import Dataset
from affstore.warehouse.staging import NewSequence, StagedSet

_RARE_SHARE = 0.005


@dataclass
class Facts:
    """The little that is kept of a sequence once it is staged."""

    name: str
    origin: str
    subject: str | None
    split: str | None
    units: int
    features: dict[str, StagedSet]
    labelled: dict[str, int] = field(default_factory=dict)
    # Units per class; None for a dimension whose values are not classes.
    classes: dict[str, Counter[object] | None] = field(default_factory=dict)


def describe(sequence: NewSequence, origin: str, features: dict[str, StagedSet], notes: Notes) -> Facts:
    facts = Facts(sequence.name, origin, sequence.subject, sequence.split, sequence.timeline.units, features)
    for dimension, trace in sequence.values.items():
        known = trace[is_labelled(trace)]
        facts.labelled[dimension] = len(known)
        facts.classes[dimension] = Counter(known.tolist()) if looks_like_classes(known) else None
        if len(known) > 1 and (known == known[0]).all():
            say = notes.tell if is_text(known) else notes.warn
            say(f"{dimension!r} is flat, never changing, in {{count}} [sequence|sequences].", sequence.name)
    return facts


def dimensions_of(sequences: list[Facts]) -> list[str]:
    return list(dict.fromkeys(name for facts in sequences for name in facts.labelled))


def _class_counts(dimension: str, sequences: list[Facts]) -> Counter[object] | None:
    """Count the units of each class in all the sequences, or give None if the values are not classes."""
    total: Counter[object] = Counter()
    for facts in sequences:
        if (counts := facts.classes.get(dimension, Counter())) is None:
            return None
        total.update(counts)
    return total


def mistaken_for_classes(sequences: list[Facts], findings: Findings, stored: Dataset | None) -> list[str]:
    """Find the dimensions that were voted on in some sequence, though as a whole they are traces."""
    rules = stored.dimensions if stored else {}
    return [
        name
        for name in findings.voted
        if (counts := _class_counts(name, sequences)) is None
        or len(counts) > MOST_CLASSES
        or (name in rules and rules[name].rule == "mean")
    ]


def refuse_row_counts(findings: Findings) -> None:
    if count := len(findings.row_counts):
        cases = "".join(f"\n  {case}" for case in findings.row_counts)
        raise InputError(
            f"Files that are joined by row differ in length, in {count:,} sequence{'s' * (count > 1)}:"
            f"{cases}\nPass --trim N to drop up to N trailing rows, or --trim-start N to drop "
            "leading ones. If they run at different rates, give those with --feature-rate and "
            "--label-rate. If a first row is a header, pass --header first or --label-header first."
        )


def refuse_faults(sequences: list[Facts], assembler: Assembler, findings: Findings) -> None:
    refuse_row_counts(findings)
    _refuse_twins(sequences)
    _refuse_unmatched_options(sequences, assembler.context.options, findings)
    if not sequences:
        raise InputError("The files hold no features and no labels.")
    _refuse_strangers(sequences, assembler)


def _refuse_unmatched_options(sequences: list[Facts], options: ReadingOptions, findings: Findings) -> None:
    """A misspelt --label or --exclude would leave its column among the features."""
    dimensions = dimensions_of(sequences)
    if lost := [label for label in options.label if not any(matches_label(d, label) for d in dimensions)]:
        raise InputError(
            f"--label {lost[0]} matches nothing. The files offer: {listing(findings.offered, 30)}. "
            "To take a column under another name, write --label NAME=COLUMN."
        )
    if lost := [text for text in options.exclude if text not in findings.notes.used]:
        raise InputError(f"--exclude {lost[0]} matches no column of any feature file.")
    if lost := [name for name in options.classes if name not in dimensions]:
        raise InputError(f"--classes {lost[0]} is not among the dimensions: {listing(dimensions)}.")


def _refuse_strangers(sequences: list[Facts], assembler: Assembler) -> None:
    """Catch names that were meant to match stored sequences, or those of the sequence table."""
    known = assembler.stored.dataset.sequences if assembler.stored else {}
    strangers = [facts.name for facts in sequences if facts.name not in known and not facts.features]
    if strangers and any(entry.features for entry in known.values()):
        raise InputError(
            f"There are labels but no features for {listing(strangers, 5)}, which the dataset does not hold. "
            f"Its sequences are named like {listing(known, 3)}."
        )
    table = assembler.table.subjects
    if table and not any(facts.name in table for facts in sequences):
        raise InputError(
            f"The sequence table lists {listing(table, 3)}, but the sequences are named "
            f"{listing((facts.name for facts in sequences), 3)}."
        )


def _refuse_twins(sequences: list[Facts]) -> None:
    origins: dict[str, str] = {}
    for facts in sequences:
        if facts.name in origins:
            raise InputError(
                f"{origins[facts.name]} and {facts.origin} both hold a sequence {facts.name!r}. Tell them "
                "apart, as with --sequence-column subject --sequence-column sequence, or with a pattern. "
                "If they are feature sets of one sequence, give each its own --feature-files and --set."
            )
        origins[facts.name] = facts.origin


def point_out(sequences: list[Facts], assembler: Assembler, plan: Plan, findings: Findings) -> None:
    """Note what is allowed but deserves a look."""
    notes, options = findings.notes, assembler.context.options
    skipped = listing((Path(path).name for path in plan.skipped), 4)
    notes.tell(f"Skipped {{count}} [file|files]: {skipped}.", count=len(plan.skipped))
    for entry in options.map:
        notes.warn(f"--map {entry} matched no label.", count=entry not in notes.used)
    dimensions = dimensions_of(sequences)
    sets = dict.fromkeys(key for facts in sequences for key in facts.features)
    stored = assembler.stored.dataset.sequences if assembler.stored else {}
    for facts in sequences:
        say = notes.tell if facts.split == "test" else notes.warn
        lacking = [name for name in dimensions if not facts.labelled.get(name)]
        say(
            f"{{count}} [sequence has|sequences have] no {listing(lacking)} labels, "
            "and [is|are] kept for prediction.",
            facts.name,
            bool(lacking),
        )
        for key in sets.keys() - facts.features.keys():
            notes.warn(
                f"{{count}} [sequence has|sequences have] no file for the feature set {key!r}.", facts.name
            )
        if assembler.table.subjects and facts.name not in assembler.table.subjects:
            notes.warn("{count} [sequence is|sequences are] not in the sequence table.", facts.name)
    if not any(facts.subject or facts.name in stored for facts in sequences):
        notes.tell("No subjects are known. Cross-validation needs --subject-column or --sequence-table.")
    if not sets and not stored:
        notes.warn("No features were found, so the dataset holds only labels.")
    _point_out_copies(sequences, notes)
    for dimension in dimensions:
        _point_out_odd_classes(dimension, sequences, assembler.context.rule(dimension), notes)
    for key in sets:
        _point_out_missing(key, [facts for facts in sequences if key in facts.features], notes)


def _point_out_copies(sequences: list[Facts], notes: Notes) -> None:
    """A recording under two names can end up on both sides of a split."""
    first: dict[tuple[str, ...], Facts] = {}
    for facts in sequences:
        parts = facts.features.values()
        if any(part.empty_units < facts.units for part in parts):
            original = first.setdefault(tuple(sorted(part.content for part in parts)), facts)
            where = ", which is in another split" if original.split != facts.split else ""
            text = f"{{count}} [sequence has|sequences have] the very same features as another{where}."
            notes.warn(text, f"{facts.name} = {original.name}", original is not facts)


def _point_out_odd_classes(dimension: str, sequences: list[Facts], rule: str | None, notes: Notes) -> None:
    total = _class_counts(dimension, sequences)
    if total is None or not (rule or "as-is").startswith("as-is"):
        return
    spellings = Counter(name.casefold() for name in total if isinstance(name, str))
    if alike := sorted(name for name in map(str, total) if spellings[name.casefold()] > 1):
        notes.warn(
            f"{dimension!r} has classes that differ only in case: {listing(alike)}. "
            "If they are one class, merge them with --map OLD=NEW."
        )
    limit = _RARE_SHARE * total.total()
    if rare := [f"{name!r} ({count:,})" for name, count in total.items() if count < limit]:
        notes.warn(
            f"{dimension!r} has very rare classes, among {total.total():,} labels: {listing(rare)}. "
            "If one is a misspelling, correct it with --map OLD=NEW."
        )


def _point_out_missing(key: str, sequences: list[Facts], notes: Notes) -> None:
    parts = [facts.features[key] for facts in sequences]
    for facts, part in zip(sequences, parts, strict=True):
        notes.tell(
            f"{{count}} [unit is|units are] empty in the feature set {key!r}.", facts.name, part.empty_units
        )
    present = sum(facts.units for facts in sequences) - sum(part.empty_units for part in parts)
    missing = np.sum([part.missing for part in parts], axis=0)
    if mostly := [
        f"{parts[0].names[c]} ({missing[c] / present:.0%})" for c in np.flatnonzero(2 * missing > present)
    ]:
        notes.warn(f"These columns are mostly missing or infinite: {listing(mostly)}.")


def summary(dataset: Dataset, sequences: list[Facts], plan: Plan) -> pl.DataFrame:
    sets = {key: len(part.names) for facts in sequences for key, part in facts.features.items()}
    parts = [part for facts in sequences for part in facts.features.values()]
    row = {
        "dataset": dataset.name,
        "sequences": len(sequences),
        "subjects": len({facts.subject for facts in sequences} - {None}),
        "units": sum(facts.units for facts in sequences),
        "features": sum(sets.values()),
        "levels": "; ".join(f"{name}: {dataset.dimensions[name]}" for name in dimensions_of(sequences)),
        "missing_cells": sum(int(part.missing.sum()) for part in parts),
        "skipped_files": len(plan.skipped),
        "fingerprint": dataset.fingerprint,
    }
    return pl.DataFrame([row])
