"""Judges an ingest as a whole: what is refused before the commit, and what deserves a look after it."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from affstore.errors import InputError, listing
from affstore.formats.numerals import spell
from affstore.ingest.findings import Findings
from affstore.ingest.grouping import spelt_alike
from affstore.ingest.labels import apply_map, as_number, far_values, matches_label
from affstore.ingest.likeness import refuse_other_slopes, refuse_other_summaries
from affstore.ingest.plan import Plan
from affstore.ingest.sequences import Builder
from affstore.ingest.spec import LabelSpec, Summary
from affstore.timeline import rate_differs, step_range
from affstore.warehouse.levels import labelled, looks_like_classes
from affstore.warehouse.manifest import Dataset
from affstore.warehouse.rule_changes import KEEP, REFIT
from affstore.warehouse.staging import Staged

_RARE_SHARE = 0.005
_ROUNDING = 1e-12


@dataclass
class Tally:
    """A dimension's distinct values in the new sequences, with their counts."""

    values: np.ndarray
    counts: np.ndarray
    # The sequences in which it never changes.
    flat: list[str]
    # Whether it changes in any, by more than averaging rounds it.
    varies: bool

    @classmethod
    def of(cls, dimension: str, sequences: Iterable[Staged]) -> "Tally":
        traces = {new.name: new.traces[dimension].load() for new in sequences if new.values.get(dimension)}
        known = {name: trace[labelled(trace)] for name, trace in traces.items()}
        flat = [name for name, trace in known.items() if len(trace) > 1 and (trace == trace[0]).all()]
        values, counts = np.unique(np.concatenate([*known.values()] or [[]]), return_counts=True)
        return cls(values, counts, flat, any(_varies(trace) for trace in known.values() if len(trace) > 1))

    @property
    def is_text(self) -> bool:
        return self.values.dtype.kind == "U"

    @property
    def is_classes(self) -> bool:
        return self.is_text or looks_like_classes(self.values[:100])


def _varies(trace: np.ndarray) -> bool:
    if trace.dtype.kind == "U":
        return bool((trace != trace[0]).any())
    return bool(np.ptp(trace) > _ROUNDING * abs(trace[0]))


def point_out_skipped(plan: Plan, findings: Findings) -> None:
    skipped = listing((Path(path).name for path in plan.skipped), 4)
    findings.info(f"Skipped {{count}} [file|files]: {skipped}.", count=len(plan.skipped))


def refuse_row_counts(findings: Findings) -> None:
    if findings.row_counts:
        cases = "".join(f"\n  {case}" for case in findings.row_counts)
        count = "1 sequence" if len(findings.row_counts) == 1 else f"{len(findings.row_counts):,} sequences"
        raise InputError(
            f"Files that are joined by row differ in length, in {count}:{cases}\n"
            "Pass --trim N to drop up to N trailing rows, or --trim-start N to drop leading ones. If they "
            "run at different rates, give those with --feature-rate and --label-rate. If a first row is a "
            "header, pass --header first or --label-header first."
        )


def refuse_twins(findings: Findings) -> None:
    origins: dict[str, str] = {}
    for new, origin in findings.staged:
        if new.name in origins:
            raise InputError(
                f"{origins[new.name]} and {origin} both hold a sequence {new.name!r}. Tell them apart, as "
                "with --sequence-column subject --sequence-column sequence, or with a pattern such as "
                "--feature-files '{file}.csv'. If they are feature sets of one sequence, give each its own "
                "--feature-files and --set."
            )
        origins[new.name] = origin


def refuse_subjects_spelt_alike(sequences: list[Staged], stored: Dataset) -> None:
    """One person under two names would end up on both sides of a fold."""
    known = {entry.subject for entry in stored.sequences.values() if entry.subject}
    subjects = {new.subject for new in sequences if new.subject}
    doubtful = [names for names in spelt_alike(subjects | known) if len(names) > 1 and set(names) - known]
    if doubtful:
        raise InputError(
            f"These subjects are spelt nearly alike: {listing(map(' / '.join, doubtful), 4)}. "
            "Pass --subjects same if each group is one person, or --subjects different if not. "
            "--sequence-table can give each sequence's subject instead."
        )


@dataclass
class Review:
    sequences: list[Staged]
    builder: Builder
    plan: Plan
    findings: Findings
    # The dataset as it was, which is empty if it is new.
    stored: Dataset
    # The level rules that will hold, where they are known.
    rules: Mapping[str, str | None]

    @cached_property
    def tallies(self) -> dict[str, Tally]:
        dimensions = dict.fromkeys(name for new in self.sequences for name in new.values)
        return {name: Tally.of(name, self.sequences) for name in dimensions}

    def replaces_all(self, dimension: str | None = None) -> bool:
        """Say whether nothing that is stored will be left, or nothing of one dimension."""
        if dimension is None:
            stored = {
                (name, key) for name, old in self.stored.sequences.items() for key in (*old.features, "")
            }
            new = {(new.name, key) for new in self.sequences for key in (*new.features, "")}
        else:
            stored = {(name, dimension) for name in self.stored.labelled(dimension)}
            new = {(new.name, key) for new in self.sequences for key in new.values}
        return not stored or (self.builder.context.options.replace and stored <= new)

    def is_constant(self, dimension: str) -> bool:
        """Say whether no sequence, stored or new, has more than one value."""
        was = self.replaces_all(dimension) or self.builder.context.label_spec(dimension).constant
        return was and not self.tallies[dimension].varies

    def summary(self, key: str) -> Summary:
        """How a set was summarised, with what reading showed."""
        summary = self.builder.context.summary(key)
        known = summary.slope_per if "slope" in summary.functionals else None
        return replace(
            summary, slope_per=next((per for own, per in self.findings.slopes if own == key), known)
        )

    def refuse_faults(self) -> None:
        self._refuse_unmatched_options()
        if not self.sequences:
            raise InputError("The files hold no features and no labels.")
        self._refuse_unknown_names()
        self._refuse_other_division()
        self._refuse_other_units()
        self._refuse_other_summaries()
        for dimension in self.stored.dimensions.keys() & {*self.tallies, *self.findings.changes}:
            if not self.replaces_all(dimension):
                self._refuse_other_meaning(dimension)
        for dimension, tally in self.tallies.items():
            self._refuse_far_values(dimension, tally)

    def _refuse_unmatched_options(self) -> None:
        """A misspelt --label or --exclude would leave its column among the features."""
        options, matched = self.builder.context.options, self.findings.matched
        for label in options.label:
            by_name = not label.isdecimal() and any(matches_label(name, label) for name in self.tallies)
            if not (by_name or ("label", label) in matched):
                raise InputError(
                    f"--label {label} matches nothing. "
                    f"The files offer: {listing(self.findings.offered, 30)}. "
                    "To take a column under another name, write --label NAME=COLUMN."
                )
        for text in options.features.get("exclude", ()):
            if ("exclude", text) not in matched:
                raise InputError(f"--exclude {text} matches no column of any feature file.")
        for name in options.values.get("classes", ()):
            if name not in self.tallies:
                raise InputError(f"--classes {name} is not among the dimensions: {listing(self.tallies)}.")

    def _refuse_unknown_names(self) -> None:
        """Catch names that were meant to match stored sequences, the sequence table's or a label file's."""
        known, names = self.stored.sequences, [new.name for new in self.sequences]
        unknown = [new.name for new in self.sequences if new.name not in known and not new.features]
        if unknown and any(entry.features for entry in known.values()):
            raise InputError(
                f"There are labels but no features for {listing(unknown, 5)}, which the dataset does not "
                f"hold. Its sequences are named like {listing(known, 3)}."
            )
        given = self.builder.table.subjects if self.builder.context.options.sequence_table else {}
        shared = self.builder.shared if self.builder.context.options.label_files else {}
        for what, listed in (("sequence table", given), ("label file", shared)):
            if listed and listed.keys().isdisjoint(names):
                raise InputError(
                    f"The {what} lists {listing(listed, 3)}, but the sequences are named "
                    f"{listing(names, 3)}. A pattern such as 'rec{{sequence}}.csv' can shorten them."
                )

    def _refuse_other_division(self) -> None:
        """Rows that are stored as one sequence must not be stored again as several, nor the other way."""
        known, names = self.stored.sequences, {new.name for new in self.sequences}
        pieces: dict[str, list[str]] = defaultdict(list)
        for name in known.keys() - names:
            pieces[name.rpartition("_")[0]].append(name)
        for new in self.sequences:
            whole = self.findings.wholes.get(new.name, "")
            rivals = [whole] if whole in known and whole not in names else []
            if sum(known[name].units for name in pieces[new.name]) == new.units and len(pieces[new.name]) > 1:
                rivals = sorted(pieces[new.name])
            if rivals and new.name not in known:
                raise InputError(
                    f"The rows of sequence {new.name!r} seem to be stored already, as {listing(rivals, 3)}, "
                    "because they were divided differently then. Remove what is stored with "
                    "`affstore rm --sequence`, or name the sequences with --sequence-column."
                )

    def _refuse_other_units(self) -> None:
        if None in self.findings.changes and not self.replaces_all():
            raise InputError(self.findings.changes[None])
        steps = step_range(new.step for new in self.sequences)
        if steps is None or not rate_differs(steps[1], (steps[0], steps[0])):
            return
        text = f"The sequences differ in rate: a unit lasts from {steps[0]:.3g} to {steps[1]:.3g} s."
        advice = "--units SECONDS gives all the same units."
        # Some were averaged over their labels, and those that have none were not.
        if any(found for (_, name), found in self.findings.learnt.items() if name == "resampled"):
            units = self.builder.context.spec.units or self.builder.layout.units
            if units == "labels" and not all(new.values for new in self.sequences):
                raise InputError(f"{text} Those with no labels have nothing to be averaged over. {advice}")
        self.findings.warn(f"{text} {advice}")

    def _refuse_other_summaries(self) -> None:
        context, options = self.builder.context, self.builder.context.options
        new = {(new.name, key) for new in self.sequences for key in new.features}
        stored = {(name, key) for name, old in self.stored.sequences.items() for key in old.features}
        sets = {key for _, key in new}
        staying = sets & {key for _, key in (stored - new if options.replace else stored)}
        refuse_other_summaries(context, staying)
        refuse_other_slopes(context, staying, self.findings)
        afresh = [key for key in sets - staying if not context.summary(key).is_default]
        if afresh and not self.findings.summarised:
            raise InputError(
                f"No unit has more than one row of features, so {context.summary(afresh[0]).flags} would "
                "have nothing to summarise. Choose longer units, with --units SECONDS, --units labels, "
                "--units sequence or --timing-files."
            )

    def _refuse_other_meaning(self, dimension: str) -> None:
        context = self.builder.context
        reason, before = self.findings.changes.get(dimension), context.spec.dimensions.get(dimension)
        if reason is None and before is not None:
            reason = self._other_meaning(dimension, before, context.label_spec(dimension))
        if reason:
            raise InputError(
                f"This would change what the label {dimension!r} is, as {reason}. Leave the option out, use "
                "another dataset, or ingest all of the dataset's files again with --replace."
            )

    def _other_meaning(self, dimension: str, before: LabelSpec, after: LabelSpec) -> str | None:
        """A further marker or respelling is welcome if it would have changed nothing that is stored."""
        if after.raters != (before.raters or after.raters):
            return f"--raters was {before.raters}"
        if after.classes != before.classes:
            return "--classes was not given"
        if (before.missing, before.map) == (after.missing, after.map):
            return None
        stored = self._stored_values(dimension)
        for option, old, new in (
            ("--missing", before.missing, after.missing),
            ("--map", before.map, after.map),
        ):
            was = f"{option} was {listing(old) if old else 'not given'}"
            added = [f"{entry}=" if option == "--missing" else entry for entry in new if entry not in old]
            respelt = {entry.partition("=")[0] for entry in old}
            if not set(old) <= set(new) or any(entry.partition("=")[0] in respelt for entry in added):
                return was
            if not np.array_equal(apply_map(stored, dimension, added, Findings()), stored):
                return f"{was}, and stored labels would change"
        return None

    def _stored_values(self, dimension: str) -> np.ndarray:
        snapshot = self.builder.stored
        if snapshot is None or self.replaces_all(dimension):
            return np.empty(0)
        values = np.concatenate(snapshot.values(self.stored.labelled(dimension), dimension))
        distinct = np.unique(values[labelled(values)])
        return distinct.astype(object) if distinct.dtype.kind == "U" else distinct

    def _refuse_far_values(self, dimension: str, tally: Tally) -> None:
        """A marker such as -999 would drag a threshold, or be given a level."""
        rule, options = self.rules.get(dimension), self.builder.context.options
        given = options.levels.get(dimension, options.levels.get("*", ""))
        sets_threshold = given.partition(":")[0] in ("", "mean", "sequence-mean", "quantiles", KEEP, REFIT)
        read = self.findings.extremes.get(dimension, ())
        if tally.is_text or not len(read) or not sets_threshold or (rule or "").startswith("as-is:"):
            return
        stored = self._stored_values(dimension)
        if stored.dtype.kind == "O":
            return
        values = np.union1d(read, stored)
        entries = (
            entry.removeprefix(f"{dimension}:") for entry in self.builder.context.label_spec(dimension).map
        )
        vouched_for = {as_number(entry.partition("=")[2]) for entry in entries}
        far = [value for value in far_values(values) if value not in vouched_for and value not in stored]
        if far:
            rest, value = values[~np.isin(values, far)], spell(far[0])
            raise InputError(
                f"{dimension!r} has the value {value}, far from its other values, which run from "
                f"{rest[0]:g} to {rest[-1]:g}. If that marks a missing label, pass --missing={value}. "
                f"If it is a real rating, pass --map={value}={value}."
            )

    def point_out(self) -> None:
        """Note what is allowed but deserves a look."""
        findings, options = self.findings, self.builder.context.options
        point_out_skipped(self.plan, findings)
        were_read = any(
            findings.learnt[kind, "dimensions"] for kind in self.plan.kinds if kind.role == "labels"
        )
        if options.label_files and findings.sequence_labels and not were_read:
            findings.warn("--label picks nothing from the label files. Name their labels with it too.")
        for entry in options.values.get("map", ()):
            if ("map", entry) not in findings.matched:
                findings.warn(f"--map {entry} matched no label.")
        sets = dict.fromkeys(key for new in self.sequences for key in new.features)
        for new in self.sequences:
            self._point_out_lacks(new, sets)
        for name in sorted(self.builder.shared.keys() - {new.name for new in self.sequences}):
            findings.warn("Skipped the labels of {count} [sequence|sequences] with no features.", name)
        if not any(new.subject or new.name in self.stored.sequences for new in self.sequences):
            findings.info(
                "No subjects are known. Cross-validation needs --subject-column or --sequence-table."
            )
        if any(old.subject for old in self.stored.sequences.values()):
            for new in self.sequences:
                if not new.subject and new.name not in self.stored.sequences:
                    findings.warn(
                        "{count} new [sequence has|sequences have] no subject, unlike the stored ones.",
                        new.name,
                    )
        if not sets and not self.stored.sequences:
            findings.warn("No features were found, so the dataset holds only labels.")
        if alike := _differ_only_in_case({*self.tallies, *self.stored.dimensions}):
            findings.warn(f"These dimensions differ only in case, and were kept apart: {listing(alike)}.")
        self._point_out_copies()
        for dimension, tally in self.tallies.items():
            self._point_out_odd_labels(dimension, tally)
        for key in sets:
            self._point_out_features(key, [new for new in self.sequences if key in new.features])

    def _point_out_lacks(self, new: Staged, sets: Iterable[str]) -> None:
        findings, table = self.findings, self.builder.table.subjects
        # Labels that came with these features before are expected with them again.
        usual = (
            name
            for names in (
                *(kind.dimensions for kind in self.plan.kinds),
                self.builder.context.sequence_labels,
            )
            for name in names
            if new.name not in self.stored.sequences
        )
        if lacking := [name for name in dict.fromkeys([*self.tallies, *usual]) if not new.values.get(name)]:
            say = findings.info if new.split == "test" else findings.warn
            say(
                f"{{count}} [sequence has|sequences have] no {listing(lacking)} labels, "
                "and [is|are] kept for prediction.",
                new.name,
            )
        for key in sets:
            if key not in new.features:
                findings.warn(
                    f"{{count}} [sequence has|sequences have] no file for the feature set {key!r}.", new.name
                )
        if table and new.name not in table:
            findings.warn("{count} [sequence is|sequences are] not in the sequence table.", new.name)
        findings.info(
            "The clocks have {count} [gap|gaps], where statistics and models start afresh.",
            new.name,
            new.gaps,
        )

    def _point_out_copies(self) -> None:
        """A recording under two names can end up on both sides of a split."""
        names = {new.name for new in self.sequences}
        first = {
            frozenset(old.features.values()): (name, old.split)
            for name, old in self.stored.sequences.items()
            if name not in names
        }
        for new in self.sequences:
            parts = new.features.values()
            if any(part.empty_units < new.units for part in parts):
                name, split = first.setdefault(
                    frozenset(part.content for part in parts), (new.name, new.split)
                )
                where = ", which is in another split" if split != new.split else ""
                if name != new.name:
                    text = (
                        f"{{count}} [sequence has|sequences have] the very same features as another{where}."
                    )
                    self.findings.warn(text, f"{new.name} = {name}")

    def _point_out_odd_labels(self, dimension: str, tally: Tally) -> None:
        findings = self.findings
        # One value in all may be a stuck slider. Several, each for a whole sequence, are the labels of clips.
        are_clips = dimension in findings.sequence_labels or (
            self.is_constant(dimension) and (len(tally.values) > 1 or dimension in self.stored.dimensions)
        )
        if are_clips and self.rules.get(dimension) == "sequence-mean":
            findings.warn(
                f"Each sequence has one value of {dimension!r}, so sequence-mean makes all of them low."
            )
        for name in () if are_clips else tally.flat:
            say = findings.info if tally.is_text else findings.warn
            say(f"{dimension!r} is flat, never changing, in {{count}} [sequence|sequences].", name)
        if not tally.is_classes or not (self.rules.get(dimension) or "as-is").startswith("as-is"):
            return
        if tally.is_text and (alike := _differ_only_in_case(tally.values.tolist())):
            findings.warn(
                f"{dimension!r} has classes that differ only in case: {listing(alike)}. "
                "If they are one class, merge them with --map OLD=NEW."
            )
        total = int(tally.counts.sum())
        classes = zip(tally.values.tolist(), tally.counts.tolist(), strict=True)
        if rare := [f"{name!r} ({count:,})" for name, count in classes if count < _RARE_SHARE * total]:
            findings.warn(
                f"{dimension!r} has very rare classes, among {total:,} labels: {listing(rare)}. "
                "If one is a misspelling, correct it with --map OLD=NEW."
            )

    def _point_out_features(self, key: str, sequences: list[Staged]) -> None:
        findings, parts = self.findings, [new.features[key] for new in sequences]
        names = parts[0].names
        findings.info(
            f"The set {key!r} has {{count}} [feature|features]: {listing(names, 40)}.", count=len(names)
        )
        for new, part in zip(sequences, parts, strict=True):
            findings.info(
                f"{{count}} [unit is|units are] empty in the feature set {key!r}.", new.name, part.empty_units
            )
        present = sum(new.units for new in sequences) - sum(part.empty_units for part in parts)
        missing = np.sum([part.missing for part in parts], axis=0)
        mostly = [f"{names[c]} ({missing[c] / present:.0%})" for c in np.flatnonzero(2 * missing > present)]
        if mostly:
            findings.warn(f"These columns are mostly missing or infinite: {listing(mostly)}.")


def _differ_only_in_case(names: Iterable[str]) -> list[str]:
    names = sorted(names)
    spellings = Counter(name.casefold() for name in names)
    return [name for name in names if spellings[name.casefold()] > 1]
