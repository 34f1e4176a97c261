"""What an ingest takes over from the stored spec, and what it leaves in it for the next."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from affstore.errors import InputError, OptionError, unknown
from affstore.ingest.checks import Review
from affstore.ingest.findings import Findings
from affstore.ingest.labels import apply_map, as_text, is_labelled, matches_label
from affstore.ingest.options import SECONDS_PER_UNIT, Options
from affstore.ingest.plan import Plan
from affstore.ingest.sequences import Builder
from affstore.ingest.spec import FileSpec, IngestSpec, Summary, folder_hash, seconds_in, union
from affstore.ingest.streams import Context
from affstore.ingest.windows import SAME_RATE
from affstore.names import normalised
from affstore.warehouse.manifest import Dataset
from affstore.warehouse.rule_changes import KEEP, REFIT, Request
from affstore.warehouse.staging import Staged

_FOLDERS_REMEMBERED = 20


def spec_for(
    before: IngestSpec,
    options: Options,
    plan: Plan,
    steps: tuple[float, float] | None,
    findings: Findings,
    owner: str = "dataset",
) -> IngestSpec:
    """Lay the options over the stored spec, and note if that changes what a unit is."""
    given = options.units or ("words" if options.timing_files else None)
    units, change = given or before.units, None
    seconds = seconds_in(given)
    # An export's rows stay its units, unless they are to be taken together.
    is_cut = not plan.is_export or seconds or given == "sequence"
    _refuse_contradictions(before, options, plan)
    if plan.is_export:
        before = replace(before, summaries={})
    if plan.is_export and not seconds:
        units = given or (before.units if before.units in ("words", "sequence") else None)
        final = {name: replace(labels, missing=(), map=()) for name, labels in before.dimensions.items()}
        before = replace(before, dimensions=final)
    if seconds and not seconds_in(before.units) and steps:
        # Resampling new files to the rate of the stored rows changes nothing.
        if not steps[0] / SAME_RATE <= seconds <= steps[1] * SAME_RATE:
            change = f"has a unit every {sum(steps) / 2:.6g} s"
    elif given and (before.files or (steps and given == "sequence")) and is_cut:
        was = before.units or plan.layout.units
        # Rows that are units already may stand in for the labels that they were averaged over.
        if given != was and (given, was) != ("features", "labels"):
            change = f"was read with --units {was}"
    if before.modality and plan.modality != before.modality:
        change = f"was read with --modality {before.modality}"
    if change:
        again = (
            "" if owner == "model" else ", use another dataset, or ingest all its files again with --replace"
        )
        findings.changes[None] = (
            f"This would change what a unit is: the {owner} {change}. Leave the option out{again}."
        )
    if units is None and not (before.files or steps):
        units = _units_of_sound(options, plan, findings)
    table = before.sequence_table if options.sequence_table is None else options.sequence_table
    return replace(
        before,
        modality=plan.modality,
        units=units,
        subjects=options.subjects or before.subjects,
        sequence_table=str(Path(table).expanduser().absolute()) if table else None,
    )


def _units_of_sound(options: Options, plan: Plan, findings: Findings) -> str | None:
    """Ten milliseconds of sound say nothing, so a new dataset gets longer units unless it asks for those."""
    roles = {part.spec.role for part in plan.parts}
    if not any(one.hears for one in options.extractors.values()) or "timings" in roles:
        return None
    if plan.layout.units != "features":
        return None
    units, what = ("1", "a second") if "labels" in roles else ("sequence", "a whole recording")
    findings.info(f"A unit is {what}. Choose another with --units or --timing-files.")
    return units


def _refuse_unfit_extraction(before: IngestSpec, options: Options, plan: Plan) -> None:
    sets = {part.set for part in plan.parts if part.spec.role == "features"}
    extractors = (before.extractors(sets) | options.extractors).values()
    if options.extract and not sets:
        raise OptionError("--extract makes features, but these are only labels. Add --feature-files.")
    if options.fps and all(extractor.hears for extractor in extractors):
        raise OptionError("--fps goes with --extract lbp.")
    if any(extractor.summarises for extractor in extractors) and not plan.is_export:
        if options.functionals:
            raise OptionError("openSMILE's sets have their own functionals. Leave out --functionals.")
        if (options.units or before.units) == "features":
            raise OptionError("openSMILE summarises words, --units SECONDS or --units sequence. Choose one.")


def _refuse_contradictions(before: IngestSpec, options: Options, plan: Plan) -> None:
    _refuse_unfit_extraction(before, options, plan)
    units = options.units or before.units
    if units == "sequence" and any(part.spec.role == "timings" for part in plan.parts):
        raise OptionError("Timing files make a unit of each word, and --units sequence one of the recording.")
    if options.window and not seconds_in(units):
        raise OptionError("--window needs --units SECONDS, which says how often a window is taken.")
    if options.window and before.files and not (seconds_in(before.units) or options.replace):
        raise OptionError(
            "--window is for data that was first read with --units SECONDS, which this was not."
        )
    sets = {part.set for part in plan.parts if part.spec.role == "features"}
    if options.window or options.functionals:
        if not sets:
            raise OptionError("--functionals and --window summarise features, but these are only labels.")
        # The columns of an export may name any of the sets.
        named = before.summaries.keys() if plan.kinds[0].set_separator else sets & before.summaries.keys()
        if plan.is_export and named:
            raise OptionError("An export is summarised already. Leave out --functionals and --window.")


def _given_rule(options: Options, dimension: str) -> str | None:
    """A rule that names no dimension is for those that the call asks for, not for all that come along."""
    rule = options.levels.get("*")
    is_asked_for = not options.label or any(matches_label(dimension, label) for label in options.label)
    return options.levels.get(dimension, rule if is_asked_for or rule in (KEEP, REFIT) else None)


def votes(context: Context, plan: Plan, stored: Dataset) -> dict[str, bool]:
    """Say, where it is known before reading, whether a dimension's rows and raters vote or are averaged."""
    options = context.options
    given = {name: rule for name, rule in options.levels.items() if rule not in (KEEP, REFIT)}
    rules = given if "*" in given else plan.layout.levels | given
    decided = {name: rule.startswith("as-is") for name, rule in rules.items()}
    for name, rule in stored.dimensions.items():
        if stored.labelled(name) and not (options.replace and given.keys() & {name, "*"}):
            vote = context.label_spec(name).vote
            decided[name] = rule.rule == "as-is" if vote is None else vote and not rule.is_fitted
    return decided


def level_rules(
    staged: list[Staged], builder: Builder, plan: Plan, stored: Dataset, findings: Findings
) -> dict[str, Request]:
    """A stored rule outranks a layout's, and the classes that a file declares."""
    options = builder.context.options
    dimensions = union(name for new in staged for name in new.values)
    for name in options.levels.keys() - {"*", *dimensions, *stored.dimensions}:
        raise OptionError(f"--levels: {unknown('dimension', name, dimensions)}")
    rules: dict[str, Request] = dict(options.levels)
    rules.pop("*", None)
    for name in dimensions:
        rules[name] = _given_rule(options, name)
        if rules[name] in (None, KEEP, REFIT) and not stored.labelled(name):
            declared = _declared_classes(name, builder.context, findings)
            rules[name] = plan.layout.levels.get(name, plan.layout.levels.get("*")) or declared
    return rules


def _declared_classes(dimension: str, context: Context, findings: Findings) -> list[str] | None:
    if dimension not in findings.declared or dimension in findings.fused:
        return None
    reader = context.label_reader(dimension, FileSpec(), None, Findings())
    classes = reader.read_all(np.array(findings.declared[dimension], object))
    classes = apply_map(classes, dimension, reader.spec.map, Findings())
    return as_text(classes[is_labelled(classes)]).tolist()


def rule_names(rules: dict[str, Request], stored: Dataset) -> dict[str, str | None]:
    """Name the rule that each dimension will have, where it is known before the commit."""
    names: dict[str, str | None] = {name: rule.rule for name, rule in stored.dimensions.items()}
    for name, rule in rules.items():
        if rule not in (None, KEEP, REFIT):
            names[name] = rule if isinstance(rule, str) else "as-is:" + ",".join(rule or ())
    return names


def spec_to_store(review: Review, dataset: Dataset) -> dict[str, Any]:
    """Add this ingest to the dataset's spec as it is at the commit, which another may have changed."""
    context, findings = review.builder.context, review.findings
    latest, used = IngestSpec.from_dict(dataset.spec), context.spec
    has_timings = any(part.spec.role == "timings" for part in review.plan.parts)
    units = used.units or ("words" if has_timings else None)
    if review.stored.spec is None and latest.files and latest.units != units:
        raise InputError(
            f"Another ingest has just made dataset {dataset.name!r} with other units. Try again."
        )
    afresh = review.replaces_all() and not review.plan.is_export
    if latest.files and not afresh:
        units = latest.units
    dimensions = dict(latest.dimensions)
    for name, tally in review.tallies.items():
        if len(tally.values) and not (review.plan.is_export and name in dimensions):
            voted = tally.is_classes and name not in findings.fused | findings.averaged
            vote = review.builder.votes.get(name, review.builder.votes.get("*", voted))
            labels = context.label_spec(name)
            raters = labels.raters or ("mean" if name in findings.fused else None)
            dimensions[name] = replace(labels, vote=vote, raters=raters, constant=review.is_constant(name))
    sequence_labels = {
        name: source
        for name, source in latest.sequence_labels.items()
        if review.plan.is_export or not (name in review.tallies and review.replaces_all(name))
    }
    left_out, summaries = dict(latest.left_out), dict(latest.summaries)
    for key in {key for new in review.sequences for key in new.features}:
        kept = next(new.features[key].names for new in review.sequences if key in new.features)
        summary = review.summary(key)
        left_out[key] = tuple(
            sorted({*left_out.get(key, ()), *findings.left_out[key]} - set(summary.columns(kept)))
        )
        is_new = key not in review.stored.feature_sets
        if is_new and key in dataset.feature_sets and summary != latest.summary(key):
            raise InputError(
                f"Another ingest has just made the set {key!r} with {latest.summary(key).flags}."
            )
        # An export of a set does not say how it was summarised.
        if not (review.plan.is_export and list(kept) == dataset.feature_sets.get(key)):
            summaries[key] = summary
    kinds = [_to_remember(kind, findings, afresh) for kind in review.plan.kinds]
    if review.plan.is_export:
        # How an export is laid out says nothing of the raw files that may follow it.
        (kind,) = kinds
        described = {key for old in latest.files for key in old.sets}
        plain = FileSpec(label=kind.dimensions, dimensions=kind.dimensions)
        kinds = [replace(plain, set=key, sets=(key,)) for key in kind.sets if key not in described]
    folder = review.plan.folder
    return replace(
        used,
        files=tuple(_with_last_columns(kind, findings) for kind in latest.with_files(kinds).files),
        units=units,
        dimensions=dimensions,
        left_out=left_out,
        sequence_labels=sequence_labels | findings.sequence_labels,
        summaries={key: summary for key, summary in summaries.items() if summary != Summary()},
        # That two people's names look alike says nothing of the next two.
        subjects="same" if used.subjects == "same" else None,
        folders=union(latest.folders, [folder_hash(folder)] if folder else [])[-_FOLDERS_REMEMBERED:],
    ).to_dict()


def _to_remember(kind: FileSpec, findings: Findings, afresh: bool) -> FileSpec:
    """An option for one odd file must not become the rule, so a known kind of file keeps its own."""
    learnt: dict[str, Any] = {
        name: tuple(sorted({*getattr(kind, name), *findings.learnt[kind, name]}))
        for name in ("sets", "dimensions", "resampled", "actors", "trials")
    }
    learnt["state_log"] = kind.state_log or bool(findings.learnt[kind, "state_log"])
    if kind.remembered and not afresh:
        added = {name: getattr(kind, name) for name in ("label", "exclude", "feature_missing", "picked_sets")}
        return replace(kind.remembered, **learnt, **added, given=frozenset())
    steps = sorted(findings.learnt[kind, "steps"])
    clocks = tuple(sorted(findings.learnt[kind, "clocks"])) or kind.clocks
    return replace(kind, **learnt, clocks=clocks, steps=(*steps[:1], *steps[-1:]), given=frozenset())


def _with_last_columns(kind: FileSpec, findings: Findings) -> FileSpec:
    """Forget the column that a dimension came from, once all of it has been read from another."""
    last = {label.partition("=")[0]: label for label in kind.label}
    outdated = {label for label in kind.label if label.partition("=")[0] in findings.changes} - {
        *last.values()
    }
    return replace(kind, label=tuple(label for label in kind.label if label not in outdated))


def time_columns(stored: dict[str, Any] | None) -> dict[str, float]:
    """The normalised names that this dataset's time column may have, with the seconds in each's unit."""
    columns: dict[str, float] = {}
    usual = ("time", "timestamp", "frametime")
    for kind in IngestSpec.from_dict(stored).files:
        if kind.role == "features":
            named = [normalised(kind.time_column)] if kind.time_column else []
            meant = [*named, *(kind.clocks or (usual if kind.time_unit else ()))]
            columns |= dict.fromkeys(meant, SECONDS_PER_UNIT[kind.time_unit or "s"])
    return columns | {name: 1.0 for name in usual if name not in columns}
