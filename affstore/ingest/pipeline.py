"""The driver: plans an ingest, hands its groups of files to workers, and commits what they stage."""

import logging
import math
import os
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import polars as pl

from affstore.errors import InputError, listing
from affstore.formats.dialect import Dialect
from affstore.ingest import checks, likeness, memory, reader
from affstore.ingest.discovery import Group, Part
from affstore.ingest.features import HOW_TO_KEEP, feature_names, tracked_nothing
from affstore.ingest.findings import Findings
from affstore.ingest.frame_files import frame_feature_names
from affstore.ingest.grouping import one_spelling_each, spelt_alike
from affstore.ingest.labels import as_number
from affstore.ingest.options import Options, parse_options
from affstore.ingest.plan import Plan, Planner
from affstore.ingest.recordings import extracted_names, with_extractors
from affstore.ingest.screening import screen
from affstore.ingest.sequence_labels import asked_for, find_sources, with_sequence_labels
from affstore.ingest.sequence_table import SequenceTable, read_partition_file, read_sequence_table
from affstore.ingest.sequences import Builder
from affstore.ingest.spec import FileSpec, IngestSpec, union
from affstore.ingest.streams import Context, Stream
from affstore.progress import track
from affstore.warehouse import Transaction, Warehouse
from affstore.warehouse.files import check_name
from affstore.warehouse.manifest import Dataset
from affstore.warehouse.merging import Outcome, commit_sequences
from affstore.warehouse.staging import NewSequence, Staged, stage, with_values, without_columns
from affstore.workers import run_tasks

log = logging.getLogger("affstore")
_GROUPS_SHOWN = 3


def ingest(warehouse: Warehouse, source: Any, dataset: str, given: Mapping[str, Any]) -> pl.DataFrame:
    """Store a file, folder, frame or array as sequences of `dataset`. Returns one row that sums it up."""
    options, findings = parse_options(given), Findings()
    check_name("dataset", dataset)
    if options.scheduler and isinstance(source, str | os.PathLike):
        source = Path(source).expanduser().absolute()  # a cluster's workers are in other folders
    stored = warehouse.datasets().get(dataset, Dataset(dataset))
    before = IngestSpec.from_dict(stored.spec)
    options = with_extractors(options, before, stored.feature_sets)
    plan = Planner(options, before, stored.feature_sets, findings, sequences=stored.sequences).plan(source)
    spec = memory.spec_for(before, options, plan, stored.steps, findings)
    if None in findings.changes and not options.replace:
        raise InputError(findings.changes[None])
    _show(plan, every=options.dry_run)
    with _transaction(warehouse, options.dry_run) as tx:
        # The snapshot ends before the commit, which waits for the readers of what it replaces.
        with warehouse.snapshot(dataset) if stored.sequences else nullcontext() as snapshot:
            context = _context(plan, spec, options, stored, tx.folder, findings)
            builder = replace(
                _builder(plan, context, findings),
                steps=stored.steps,
                votes=memory.votes(context, plan, stored),
                # What an extractor measures is no clock, id or copy of a label.
                screened=frozenset(
                    key
                    for key in context.sets
                    if (options.replace or key not in stored.feature_sets)
                    and not context.summary(key).extractor
                ),
                stored=snapshot,
            )
            _stage_all(plan, builder, findings)
            checks.refuse_row_counts(findings)
            checks.refuse_twins(findings)
            likeness.refuse_resampled_export(before, plan, findings)
            staged = _settled([new for new, _ in findings.staged], builder, stored, findings)
            rules = memory.level_rules(staged, builder, plan, stored, findings)
            review = checks.Review(staged, builder, plan, findings, stored, memory.rule_names(rules, stored))
            review.refuse_faults()
            backfill = _never_occurred(plan, builder, staged, findings)
        outcome = commit_sequences(
            tx,
            dataset,
            staged + backfill,
            rules=rules,
            spec=partial(memory.spec_to_store, review),
            markers=_numeric_markers(plan, context),
            replace=options.replace,
            jobs=options.jobs,
        )
        review.point_out()
    findings.log()
    log.info("%s", _what_happened(outcome, options.dry_run))
    return _summary(outcome.dataset, review)


def read_features(
    source: Any,
    given: Mapping[str, Any],
    wanted: Mapping[str, Sequence[str]],
    spec: Mapping[str, Any] | None = None,
    steps: tuple[float, float] | None = None,
) -> Iterator[NewSequence]:
    """Yield the sequences that `ingest` would store, with exactly a model's `wanted` sets and columns."""
    options, findings = parse_options(given, predicting=True), Findings()
    before = IngestSpec.from_dict(spec)
    options = with_extractors(options, before, wanted, predicting=True)
    plan = Planner(options, before, wanted, findings, predicting=True).plan(source)
    context = Context(
        options,
        memory.spec_for(before, options, plan, steps, findings, owner="model"),
        open_sets=frozenset(wanted),
        predicting=True,
        features=wanted,
    )
    context = replace(context, sets=context.spec.columns(wanted))
    if None in findings.changes:
        raise InputError(findings.changes[None])
    likeness.refuse_other_summaries(context, wanted)
    builder = replace(_builder(plan, context, findings), steps=steps)
    sequences = (sequence for group in plan.groups for sequence in builder.sequences(group, findings))
    for sequence in sequences:
        if None in findings.changes:
            raise InputError(findings.changes[None])
        likeness.refuse_other_slopes(context, wanted, findings)
        likeness.refuse_resampled_export(before, plan, findings)
        if lacking := [key for key in wanted if key not in sequence.features]:
            raise InputError(
                f"Sequence {sequence.name!r} has no file for the model's feature sets "
                f"{listing(lacking)}. Give each set's files with --feature-files and --set."
            )
        yield replace(sequence, features={key: sequence.features[key] for key in wanted}, values={})
    checks.refuse_row_counts(findings)
    checks.point_out_skipped(plan, findings)
    findings.log()


def _show(plan: Plan, every: bool) -> None:
    """Say what was recognised, and how the first few sequences' files pair up."""
    if plan.layout.files:
        log.info("Reading the %s layout.", plan.layout.name)
    if not every and not any(kind.patterns for kind in plan.kinds):
        return
    shown = plan.groups if every else plan.groups[:_GROUPS_SHOWN]
    for group in shown:
        names = group.parts[0].names
        facts = "".join(f", {name} {names[name]}" for name in ("subject", "split") if name in names)
        files = " + ".join(map(_describe, group.parts + plan.shared))
        log.info("%s%s: %s", group.name or group.default, facts, files)
    if len(shown) < len(plan.groups):
        log.info("... and %d more; --dry-run lists them all.", len(plan.groups) - len(shown))


def _describe(part: Part) -> str:
    name = part.file_name or type(part.source).__name__
    more = f" and {len(part.frames) - 1:,} more frames" if part.frames else ""
    what = part.set if part.spec.role == "features" else part.names.get("dimension", part.spec.role)
    return f"{name}{more} ({what})"


def _context(
    plan: Plan, spec: IngestSpec, options: Options, stored: Dataset, scratch: Path, findings: Findings
) -> Context:
    """Decide each new feature set's columns, from its first file. With --replace, a set may change them."""
    from_paths = (part.names["dimension"] for part in plan.parts if "dimension" in part.names)
    asked = (label.partition("=")[0] for label in options.label)
    text = (name for name, rule in stored.dimensions.items() if any(isinstance(c, str) for c in rule.classes))
    described = {key for kind in spec.files for key in kind.sets}
    stored_columns = spec.columns(stored.feature_sets)
    context = Context(
        options,
        spec,
        {} if options.replace else stored_columns,
        frozenset([*stored.dimensions, *plan.layout.levels, *from_paths, *asked]),
        frozenset(() if options.replace else text),
        # Nothing says which columns were left out of a set that was stored without a spec.
        open_sets=frozenset(() if options.replace else stored.feature_sets.keys() - described),
        deciding=True,
        scratch=scratch,
    )
    features: dict[str, Sequence[str]] = {}
    parts = [part for part in plan.parts if part.spec.role == "features"]
    for key in union(part.set for part in parts):
        if key in stored_columns and context.summary(key).extractor and not options.replace:
            likeness.refuse_other_summaries(context, [key])  # which says more than a difference in columns
        features |= _first_features([part for part in parts if part.set == key], context, findings)
    if not options.replace:
        likeness.refuse_other_summaries(context, features.keys() & stored_columns.keys())
    for key, names in stored.feature_sets.items():
        if set(names) == set(features.get(key, ())):
            features[key] = names
    sets = {key: context.summary(key).columns(names) for key, names in features.items()}
    if not options.replace:
        sets |= stored_columns
    left_out = {
        key: union(spec.left_out.get(key, ()), sorted(names)) for key, names in findings.left_out.items()
    }
    spec = replace(spec, left_out={**spec.left_out, **left_out})
    return replace(context, spec=spec, sets=sets, features=features, deciding=False)


def _first_features(parts: list[Part], context: Context, findings: Findings) -> dict[str, Sequence[str]]:
    if context.summary(parts[0].set).extractor:
        return {parts[0].set: extracted_names(parts[0], context, findings)}
    if parts[0].frames:
        return {parts[0].set: context.summary(parts[0].set).names(frame_feature_names(parts[0]))}
    for part in parts:
        own = Findings()
        with reader.opened(part, context, own) as (_, roles):
            assert roles is not None
            features = {key: feature_names(roles, key, context.summary(key)) for key in roles.features}
            if not tracked_nothing(roles):
                break
    findings.update(own)
    return dict(features)


def _builder(plan: Plan, context: Context, findings: Findings) -> Builder:
    given = context.options.features
    encoding = given.get("encoding") or plan.kinds[0].encoding or "utf-8-sig"
    dialect = Dialect(header="first", encoding=encoding)
    path, table = context.spec.sequence_table, SequenceTable()
    if path and (context.options.sequence_table or Path(path).is_file()):
        labels = {**context.spec.sequence_labels, **asked_for(context)}.values()
        table = read_sequence_table(Path(path), dialect, labels)
        # Only its labels are numbers, so only they depend on the decimal mark.
        table.dialect = replace(dialect, decimal=plan.kinds[0].decimal, flag_prefix="--label-")
    elif path and not context.predicting:
        findings.warn(f"The remembered sequence table {path} is gone. Give it again with --sequence-table.")
    partitions = read_partition_file(plan.partition_file, dialect) if plan.partition_file else {}
    context = replace(context, sequence_labels=find_sources(plan, context, table, findings))
    shared = _read_ahead(plan, context, findings)
    return Builder(context, plan.layout, table=table, partitions=partitions, shared=shared)


def _read_ahead(plan: Plan, context: Context, findings: Findings) -> dict[str, list[Stream]]:
    """Read the label files that must be seen together: events, and files that serve several sequences.

    Returns the streams of the latter, by sequence.
    """
    kinds: dict[FileSpec, list[Part]] = defaultdict(list)
    for part in plan.parts:
        if part.spec.role == "labels" and not part.frames:
            kinds[part.spec].append(part)
    for parts in kinds.values():
        with reader.opened(parts[0], context, Findings()) as (_, roles):
            are_events = roles is None or roles.events
        for part, streams in reader.read(
            parts if are_events else [part for part in parts if part in plan.shared], context, findings
        ).items():
            part.streams = streams
    shared: dict[str, list[Stream]] = defaultdict(list)
    # A number that a file name pads, as in exp01, is seldom padded in a column.
    files = [group.name or group.default for group in plan.groups]
    padded = {
        names[0].lstrip("0"): names[0]
        for names in spelt_alike(files)
        if len(names) == 1 and names[0].isdecimal()
    }
    for part in plan.shared:
        names = {stream.sequence for stream in part.streams or ()}
        if len(plan.groups) == 1 and (names <= {None} or (len(names) == 1 and not plan.groups[0].name)):
            plan.groups[0].parts.append(part)
        elif None in names:
            raise InputError(
                f"{part.source} cannot be paired, as the patterns share no name. Use the same name, such as "
                "{sequence}, in both, or name its column of sequences with --sequence-column."
            )
        else:
            for stream in part.streams or ():
                name = f"{stream.sequence}{stream.suffix}"
                if stream.values:
                    shared[padded.get(name, name)].append(stream)
    return dict(shared)


class _DryRun(Transaction):
    """Lets a dry run meet every check against the stored dataset, and then commits nothing."""

    @contextmanager
    def commit(self, name: str) -> Iterator[Dataset]:
        with self.warehouse.reading(name) as manifest:
            yield manifest.get(name, Dataset(name))


@contextmanager
def _transaction(warehouse: Warehouse, dry_run: bool) -> Iterator[Transaction]:
    """A dry run goes all the way, but writes only to a store that is thrown away."""
    if not dry_run:
        with warehouse.transaction() as tx:
            yield tx
        return
    with TemporaryDirectory() as folder, Warehouse(Path(folder)).transaction() as tx:
        yield _DryRun(warehouse if warehouse.exists() else tx.warehouse, tx.folder)


def _stage_all(plan: Plan, builder: Builder, findings: Findings) -> None:
    options = builder.context.options
    # One table may hold thousands of sequences, which can then be written side by side.
    outer, inner = (1, options.jobs) if len(plan.groups) == 1 else (options.jobs, 1)
    # A dry run's scratch folder is not shared with a cluster.
    scheduler = None if options.dry_run else options.scheduler
    results: Any = run_tasks(
        partial(_stage_group, builder, inner), plan.groups, jobs=outer, scheduler=scheduler
    )
    # Closed on failure too, so that no worker is still writing when the scratch folder goes.
    with closing(results):
        for result in track(results, "Reading", len(plan.groups)):
            findings.update(result)


def _stage_group(builder: Builder, jobs: int | None, group: Group) -> Findings:
    findings, source = Findings(), group.parts[0].source
    origin = str(source) if isinstance(source, Path) else "The data"
    staged = run_tasks(partial(stage, _scratch(builder)), builder.sequences(group, findings), jobs=jobs)
    findings.staged += [(new, origin) for new in staged]
    in_paths = {entry for part in group.parts for entry in part.names.items()}
    findings.in_paths = {new.name: in_paths for new, _ in findings.staged}
    return findings


def _scratch(builder: Builder) -> Path:
    assert builder.context.scratch is not None
    return builder.context.scratch


def _settled(staged: list[Staged], builder: Builder, stored: Dataset, findings: Findings) -> list[Staged]:
    """Take the decisions that need all the sequences. None of them reads a file again."""
    scratch, context = _scratch(builder), builder.context
    names = {new.name for new in staged}
    staged = with_sequence_labels(staged, context, builder.table, scratch, findings)
    for key, pool in findings.samples.items():
        if not pool.samples or any(
            key in old.features for name, old in stored.sequences.items() if name not in names
        ):
            continue
        verdicts = screen(pool, list(context.sets[key]))
        for reason, columns in verdicts.items():
            findings.warn(f"Left out of the features, as {reason}: {listing(columns)}. {HOW_TO_KEEP}")
        if left_out := union(*verdicts.values()):
            findings.left_out[key].update(left_out)
            narrowed = partial(_without, scratch, key, context.summary(key).names(left_out))
            staged = list(run_tasks(narrowed, staged, jobs=context.options.jobs))
    for dimension in {dimension for _, dimension in findings.means}:
        if (
            dimension in findings.averaged | findings.fused
            or not checks.Tally.of(dimension, staged).is_classes
        ):
            findings.averaged.add(dimension)
            means = {name: {key: trace} for (name, key), trace in findings.means.items() if key == dimension}
            staged = [
                with_values(scratch, new, means[new.name]) if new.name in means else new for new in staged
            ]
    staged = _named_alike(staged, findings)
    if context.spec.subjects is None:
        checks.refuse_subjects_spelt_alike(staged, stored)
    elif context.spec.subjects == "same":
        known = {entry.subject for entry in stored.sequences.values() if entry.subject}
        spellings = one_spelling_each({new.subject for new in staged if new.subject}, known)
        respelt = [f"{name} as {chosen}" for name, chosen in spellings.items() if name != chosen]
        findings.info(f"Stored the [subject|subjects] {listing(respelt)}.", count=len(respelt))
        staged = [replace(new, subject=spellings.get(new.subject or "")) for new in staged]
    return staged


def _named_alike(staged: list[Staged], findings: Findings) -> list[Staged]:
    """Where other files were divided by trial, a file of one trial gets the name that it would in a table."""
    columns = {name for (_, what), names in findings.learnt.items() if what == "trials" for name in names}
    taken, renamed = {new.name for new in staged}, []
    for new in staged:
        trials = [
            trial for name, trial in findings.trials.get(new.name, {}).items() if name in columns and trial
        ]
        name = "_".join([new.subject or new.name, *trials])
        if trials and name not in taken:
            taken.add(name)
            new = replace(new, name=name)
        renamed.append(new)
    return renamed


def _without(scratch: Path, key: str, columns: Sequence[str], staged: Staged) -> Staged:
    return without_columns(scratch, staged, key, columns) if key in staged.features else staged


def _never_occurred(plan: Plan, builder: Builder, staged: list[Staged], findings: Findings) -> list[Staged]:
    """A behaviour that is first seen now never occurred in the recordings that were coded before."""
    stored = builder.stored
    if stored is None or not any(new.features for new in staged):
        return []
    names = {new.name for new in staged}
    backfill: dict[str, dict[str, Any]] = defaultdict(dict)
    for kind in plan.kinds:
        if kind.background is None or kind.label or any("{dimension" in text for text in kind.patterns):
            continue
        for dimension in findings.learnt[kind, "dimensions"] - stored.dataset.dimensions.keys():
            is_text = checks.Tally.of(dimension, staged).is_text
            for name, entry in stored.dataset.sequences.items():
                if name not in names and not entry.values.keys().isdisjoint(kind.dimensions):
                    background = kind.background if is_text else as_number(kind.background)
                    backfill[name][dimension] = np.full(entry.units, background)
    return [
        stage(_scratch(builder), NewSequence(name, None, None, stored.timeline(name), values=values))
        for name, values in backfill.items()
    ]


def _numeric_markers(plan: Plan, context: Context) -> dict[str, list[float]]:
    """A model applies these to arrays and frames too. But an SD of 0 is not missing where a cell of 0 is."""
    numbers = (as_number(marker) for kind in plan.kinds for marker in kind.feature_missing)
    markers = [number for number in numbers if number is not None and math.isfinite(number)]
    return {key: markers for key in context.sets if context.summary(key).is_default}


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


def _summary(dataset: Dataset, review: checks.Review) -> pl.DataFrame:
    sequences = review.sequences
    units = sum(new.units for new in sequences)
    sets = {key: len(part.names) for new in sequences for key, part in new.features.items()}
    row = {
        "dataset": dataset.name,
        "sequences": len(sequences),
        "subjects": len({new.subject for new in sequences} - {None}),
        "units": units,
        "features": sum(sets.values()),
        "levels": "; ".join(f"{name}: {dataset.dimensions[name]}" for name in review.tallies),
        "missing_cells": sum(int(part.missing.sum()) for new in sequences for part in new.features.values()),
        "unlabelled": sum(units - int(tally.counts.sum()) for tally in review.tallies.values()),
        "gaps": sum(new.gaps for new in sequences),
        "skipped_files": len(review.plan.skipped),
        "fingerprint": dataset.fingerprint,
    }
    return pl.DataFrame([row])
