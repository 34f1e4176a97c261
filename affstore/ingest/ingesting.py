"""The driver: plans an ingest, hands its groups of files to workers, and commits what they stage."""

import logging
import math
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import polars as pl

from affstore.errors import InputError, OptionError, listing, unknown
from affstore.ingest import review
from affstore.ingest.assembling import Assembler, Findings
from affstore.ingest.choosing import TABLES
from affstore.ingest.frame_files import frame_feature_names
from affstore.ingest.loading import opened
from affstore.ingest.notes import Notes
from affstore.ingest.options import IngestOptions, ReadingOptions
from affstore.ingest.pairing import Group, Part
from affstore.ingest.planning import Plan, make_plan
from affstore.ingest.sequence_table import read_partition_file, read_sequence_table
from affstore.ingest.streams import Context
from affstore.ingest.values import as_number
from affstore.options import build
from affstore.progress import track
from affstore.warehouse import Transaction, Warehouse
from affstore.warehouse.files import check_name
from affstore.warehouse.manifest import Dataset
from affstore.warehouse.merging import Outcome, commit_sequences
from affstore.warehouse.staging import NewSequence, Staged, stage
from affstore.workers import run_tasks

log = logging.getLogger("affstore")
_MATCHES_SHOWN = 3


@dataclass
class _Result:
    findings: Findings = field(default_factory=Findings)
    facts: list[review.Facts] = field(default_factory=list)
    staged: list[Staged] = field(default_factory=list)


class _Rehearsal(Transaction):
    """Lets a dry run meet every check against the stored dataset, and then commits nothing."""

    @contextmanager
    def commit(self, name: str) -> Iterator[Dataset]:
        with self.warehouse.reading(name) as manifest:
            yield manifest.get(name, Dataset(name))


def ingest(warehouse: Warehouse, source: Any, dataset: str, options: Mapping[str, Any]) -> pl.DataFrame:
    """Store a file, folder, frame or array as sequences of `dataset`. Returns one row that sums it up."""
    settings = build(IngestOptions, options)
    check_name("dataset", dataset)
    if settings.scheduler and isinstance(source, str | os.PathLike):
        source = Path(source).expanduser().absolute()  # a cluster's workers are in other folders
    pairing_notes = Notes()
    plan = make_plan(source, settings, pairing_notes)
    _show(plan, settings.dry_run)
    stored = warehouse.datasets().get(dataset)
    assembler = _assembler(plan, _context(plan, settings, stored))
    with _transaction(warehouse, settings.dry_run) as tx:
        # The snapshot ends before the commit, which waits for the readers of what it replaces.
        with warehouse.snapshot(dataset) if stored else nullcontext() as snapshot:
            assembler = replace(
                assembler, context=replace(assembler.context, scratch=tx.folder), stored=snapshot
            )
            result = _stage_all(plan, assembler, settings)
            # One sequence of a slider's trace can look like classes, which only the others disprove.
            if traces := review.mistaken_for_classes(result.facts, result.findings, stored):
                known = {**assembler.context.rules, **dict.fromkeys(traces, "mean")}
                assembler = replace(assembler, context=replace(assembler.context, rules=known))
                result = _stage_all(plan, assembler, settings)
        result.findings.notes.update(pairing_notes)
        review.refuse_faults(result.facts, assembler, result.findings)
        rules = _rules_to_fit(result.facts, assembler.context, settings, stored)
        outcome = commit_sequences(
            tx,
            dataset,
            result.staged,
            rules=rules,
            markers=[
                number
                for word in settings.feature_missing
                if (number := as_number(word)) is not None and math.isfinite(number)
            ],
            replace=settings.replace,
            jobs=settings.jobs,
        )
    review.point_out(result.facts, assembler, plan, result.findings)
    result.findings.notes.log()
    log.info("%s", _what_happened(outcome, settings.dry_run))
    return review.summary(outcome.dataset, result.facts, plan)


def read_features(
    source: Any, options: Mapping[str, Any], wanted: Mapping[str, Sequence[str]]
) -> Iterator[NewSequence]:
    """Yield the sequences that `ingest` would store, with exactly the `wanted` sets and columns."""
    settings = build(ReadingOptions, options)
    findings = Findings()
    plan = make_plan(source, settings, findings.notes, wanted=wanted)
    rules = _known_dimensions(plan, settings) | plan.layout.levels
    assembler = _assembler(plan, Context(settings, wanted, predicting=True, rules=rules))
    for group in plan.groups:
        for sequence in assembler.sequences(group, findings):
            if lacking := [key for key in wanted if key not in sequence.features]:
                raise InputError(
                    f"Sequence {sequence.name!r} has no file for the model's feature sets "
                    f"{listing(lacking)}. Give each set's files with --feature-files and --set."
                )
            yield replace(sequence, features={key: sequence.features[key] for key in wanted})
    review.refuse_row_counts(findings)
    findings.notes.log()


def _show(plan: Plan, every: bool) -> None:
    """Say what was recognised, and how the first few sequences' files pair up."""
    if plan.layout.files:
        log.info("Reading the %s layout.", plan.layout.name)
    if plan.layout is TABLES and not every:
        return
    shown = plan.groups if every else plan.groups[:_MATCHES_SHOWN]
    for group in shown:
        names = group.parts[0].names
        facts = "".join(f", {name} {names[name]}" for name in ("subject", "split") if name in names)
        log.info("%s%s: %s", group.name or group.default, facts, " + ".join(map(_describe, group.parts)))
    if len(shown) < len(plan.groups):
        log.info("... and %d more; --dry-run lists them all.", len(plan.groups) - len(shown))


def _describe(part: Part) -> str:
    name = part.file_name or type(part.source).__name__
    more = f" and {len(part.frames) - 1:,} more frames" if part.frames else ""
    what = part.set if part.role == "features" else part.names.get("dimension", part.role)
    return f"{name}{more} ({what})"


def _context(plan: Plan, settings: IngestOptions, stored: Dataset | None) -> Context:
    given = _given_rules(settings)
    rules = dict.fromkeys(stored.dimensions if stored else ()) | _known_dimensions(plan, settings)
    context = Context(settings, rules=rules | ({} if "*" in given else plan.layout.levels) | given)
    wanted = _first_columns(plan, context)
    for key, names in stored.feature_sets.items() if stored else ():
        # With --replace, a feature set may come back with other columns.
        if not settings.replace or set(names) == set(wanted.get(key, ())):
            wanted[key] = names
    return replace(context, wanted=wanted)


def _given_rules(settings: IngestOptions) -> dict[str, str]:
    """Each is `RULE` for every dimension, or `DIMENSION=RULE`."""
    rules: dict[str, str] = {}
    for entry in settings.levels:
        named = None if entry.startswith("as-is:") else re.fullmatch(r"(.+?)=(as-is:.*|[^=]*)", entry, re.S)
        dimension, rule = named.groups() if named else ("*", entry)
        if rules.setdefault(dimension, rule) != rule:
            raise OptionError(
                f"--levels gives both {rules[dimension]!r} and {rule!r}. "
                "Write cut points as one rule, such as 0,2,5, and one dimension's rule as DIMENSION=RULE."
            )
    return rules


def _known_dimensions(plan: Plan, settings: ReadingOptions) -> dict[str, str | None]:
    from_paths = (part.names.get("dimension") for group in plan.groups for part in group.parts)
    return dict.fromkeys([*filter(None, from_paths), *(label.partition("=")[0] for label in settings.label)])


def _first_columns(plan: Plan, context: Context) -> dict[str, Sequence[str]]:
    """The first file of each feature set fixes the order of its columns for the others."""
    parts = [part for group in plan.groups for part in group.parts if part.role == "features"]
    columns: dict[str, Sequence[str]] = {}
    for part in {part.set: part for part in reversed(parts)}.values():
        if part.frames:
            columns[part.set] = frame_feature_names(part)
            continue
        with opened(part, context, Notes()) as (_, _, roles):
            columns |= {key: list(found) for key, found in roles.features.items()}
    return columns


def _assembler(plan: Plan, context: Context) -> Assembler:
    options, assembler = context.options, Assembler(plan.layout, context)
    if options.sequence_table:
        table = read_sequence_table(Path(options.sequence_table).expanduser(), options.encoding)
        assembler = replace(assembler, table=table)
    if plan.partition_file:
        assembler = replace(assembler, partitions=read_partition_file(plan.partition_file, options.encoding))
    return assembler


@contextmanager
def _transaction(warehouse: Warehouse, dry_run: bool) -> Iterator[Transaction]:
    """A dry run goes all the way, but writes only to a store that is thrown away."""
    if not dry_run:
        with warehouse.transaction() as tx:
            yield tx
        return
    with TemporaryDirectory() as folder, Warehouse(Path(folder)).transaction() as tx:
        yield _Rehearsal(warehouse if warehouse.exists() else tx.warehouse, tx.folder)


def _stage_all(plan: Plan, assembler: Assembler, settings: IngestOptions) -> _Result:
    total = _Result()
    # One table may hold thousands of sequences, which can then be written side by side.
    outer, inner = (1, settings.jobs) if len(plan.groups) == 1 else (settings.jobs, 1)
    # A dry run's scratch folder is not shared with a cluster.
    scheduler = None if settings.dry_run else settings.scheduler
    task = partial(_stage_group, assembler, settings.dry_run, inner)
    results: Any = run_tasks(task, plan.groups, jobs=outer, scheduler=scheduler)
    # Closed on failure too, so that no worker is still writing when the scratch folder goes.
    with closing(results):
        for result in track(results, "Reading", len(plan.groups)):
            total.findings.update(result.findings)
            total.facts += result.facts
            total.staged += result.staged
    return total


def _stage_group(assembler: Assembler, dry_run: bool, jobs: int | None, group: Group) -> _Result:
    result, scratch = _Result(), assembler.context.scratch
    source = group.parts[0].source
    origin = str(source) if isinstance(source, Path) else "The data"

    def write(sequence: NewSequence) -> tuple[NewSequence, Staged]:
        assert scratch is not None
        staged = stage(scratch, sequence)
        for draft in staged.drafts.values() if dry_run else ():
            draft.path.unlink()
        return sequence, replace(staged, drafts={}) if dry_run else staged

    for sequence, staged in run_tasks(write, assembler.sequences(group, result.findings), jobs=jobs):
        result.staged.append(staged)
        result.facts.append(review.describe(sequence, origin, staged.features, result.findings.notes))
    return result


def _rules_to_fit(
    sequences: list[review.Facts], context: Context, settings: IngestOptions, stored: Dataset | None
) -> dict[str, str | None]:
    dimensions = review.dimensions_of(sequences)
    given = _given_rules(settings)
    if lost := sorted(given.keys() - {"*", *dimensions}):
        raise OptionError(f"--levels: {unknown('dimension', lost[0], dimensions)}")
    # A stored rule outranks a layout's, with no need for a warning.
    settled = {name for entry in stored.sequences.values() for name in entry.values} if stored else set()
    return {
        name: given.get(name, given.get("*")) if name in settled else context.rule(name)
        for name in dimensions
    }


def _what_happened(outcome: Outcome, dry_run: bool) -> str:
    done = {
        "added": outcome.added,
        "extended": outcome.extended,
        "replaced": outcome.replaced,
        "already stored, and unchanged": outcome.unchanged,
    }
    counts = ", ".join(f"{len(names):,} {how}" for how, names in done.items() if names)
    if dry_run:
        return f"This was a dry run: nothing was stored. Sequences would be: {counts}."
    return f"Sequences: {counts}."
