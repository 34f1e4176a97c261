"""The part of an ingest that only the driver does: merge staged sequences into a dataset, and commit."""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from affstore.errors import InputError, StoreError, listing
from affstore.warehouse.files import check_name, draft_labels, partition, set_stem
from affstore.warehouse.manifest import Dataset, Sequence
from affstore.warehouse.rule_changes import Labels, Request, label_state, update_rule
from affstore.warehouse.snapshots import Snapshot
from affstore.warehouse.staging import Staged
from affstore.warehouse.transactions import Transaction
from affstore.workers import run_tasks


@dataclass
class Outcome:
    """The dataset as committed, and what became of each staged sequence."""

    dataset: Dataset
    added: list[str] = field(default_factory=list)
    extended: list[str] = field(
        default_factory=list
    )  # gained a set, labels, a subject, a split or other gaps
    replaced: list[str] = field(default_factory=list)
    unchanged: list[str] = field(default_factory=list)


def commit_sequences(
    tx: Transaction,
    name: str,
    staged: Iterable[Staged],
    *,
    rules: Mapping[str, Request] | None = None,
    spec: Callable[[Dataset], dict[str, Any] | None] | None = None,
    markers: Mapping[str, Collection[float]] | None = None,
    replace: bool = False,
    jobs: int | None = None,
) -> Outcome:
    """Store the sequences, all or none.

    `rules` has for each dimension None, a rule, "keep", "refit", or the classes that its file declares, which
    count only if it has no rule yet. `spec` is called under the commit lock with the dataset as it is stored.
    It may raise, and what it returns is stored. `markers` are the numbers that mean missing, by feature set.
    """
    check_name("dataset", name)
    staged = sorted(staged, key=lambda new: new.name)
    _check_distinct("sequence", [new.name for new in staged])
    with tx.commit(name) as dataset:
        if spec is not None:
            dataset.spec = spec(dataset)
        _check_distinct("dataset", {name, *tx.warehouse.manifest()})
        _check_distinct("sequence", {*dataset.sequences, *(new.name for new in staged)})
        outcome, old_rules = Outcome(dataset), dict(dataset.dimensions)
        dimensions = sorted({*old_rules, *(key for new in staged for key in new.values)})
        before = {key: label_state(dataset, key) for key in dimensions}
        _merge_feature_names(dataset, staged, replace)
        for key in {key for new in staged for key in new.features}:
            dataset.markers[key] = sorted({*dataset.markers.get(key, ()), *(markers or {}).get(key, ())})
        conflicts = {new.name: _conflicts(dataset.sequences.get(new.name), new) for new in staged}
        if not replace and (
            refused := [f"{key!r} ({', '.join(why)})" for key, why in conflicts.items() if why]
        ):
            raise StoreError(
                f"Dataset {name!r} already holds different content for {listing(refused, 5)}. "
                "Pass --replace to overwrite it."
            )
        stale = set(dataset.sequences) if len(dimensions) > len(old_rules) else set()
        for new in staged:
            old = dataset.sequences.get(new.name)
            entry = dataset.sequences[new.name] = _merge_sequence(tx, name, old, new, replace)
            if not entry.features and not dimensions:
                raise InputError(f"Sequence {new.name!r} has no features and no labels.")
            # With --replace the labels are written again in any case, which mends a damaged file.
            if old is None or replace or (entry.values, entry.gaps) != (old.values, old.gaps):
                stale.add(new.name)
            if old is None:
                outcome.added.append(new.name)
            elif conflicts[new.name]:
                outcome.replaced.append(new.name)
            elif (entry.content, entry.gaps) == (old.content, old.gaps):
                outcome.unchanged.append(new.name)
            else:
                outcome.extended.append(new.name)
        by_name = {new.name: new for new in staged}
        for key in dimensions:
            labels = Labels(Snapshot(tx.warehouse.root, dataset), key, by_name)
            update_rule(labels, (rules or {}).get(key), before[key], replace=replace)
            if key in old_rules and dataset.dimensions[key].relabels(old_rules[key]):
                stale.update(dataset.labelled(key))
        write_labels(tx, dataset, sorted(stale), by_name, jobs)
    return outcome


def write_labels(
    tx: Transaction, dataset: Dataset, names: list[str], staged: Mapping[str, Staged], jobs: int | None = None
) -> None:
    """Give the named sequences new label files, from their staged values over their stored ones."""
    stored = Snapshot(tx.warehouse.root, dataset)

    def write(name: str) -> None:
        entry, new = dataset.sequences[name], staged.get(name)
        timeline, given = new.load() if new else stored.traces(name)
        if new and entry.values.keys() - given.keys():
            given = stored.traces(name)[1] | given
        given = {key: trace for key, trace in given.items() if key in entry.values}
        draft = draft_labels(tx.folder, timeline, given, dataset.dimensions)
        entry.label_file = tx.add(draft, partition("labels", dataset.name, name), "labels")

    if dataset.dimensions:
        list(run_tasks(write, names, jobs=jobs))


def _conflicts(old: Sequence | None, new: Staged) -> list[str]:
    """What the new sequence would overwrite. Adding to a stored sequence is no conflict."""
    if old is None:
        return []
    pairs = [("subject", old.subject, new.subject), ("split", old.split, new.split)]
    pairs += [("units or times", old.timeline, new.timeline)]
    pairs += [
        (f"feature set {key!r}", old.features.get(key), part.content) for key, part in new.features.items()
    ]
    pairs += [
        (f"{key!r} labels", old.values.get(key), content or "none") for key, content in new.values.items()
    ]
    return [what for what, before, after in pairs if None not in (before, after) and before != after]


def _merge_sequence(
    tx: Transaction, dataset: str, old: Sequence | None, new: Staged, replace: bool
) -> Sequence:
    old = old or Sequence(None, None, new.units, new.timeline)
    kept = [*(old.features.keys() - new.features.keys()), *(old.values.keys() - new.values.keys())]
    if kept and old.timeline != new.timeline:
        raise StoreError(
            f"Sequence {new.name!r} has {old.units} stored units, and the new {new.units} differ in "
            f"number or time, so its stored {listing(sorted(kept))} would not line up. Ingest all together, "
            "or remove the sequence first with `affstore rm`."
        )
    origin = old.origin if old.timeline == new.timeline else None  # it was the origin of the old times
    if new.origin is not None and (origin is None or replace):
        origin = new.origin
    folder = partition("features", dataset, new.name)
    return Sequence(
        old.subject if new.subject is None else new.subject,
        old.split if new.split is None else new.split,
        new.units,
        new.timeline,
        old.features | {key: part.content for key, part in new.features.items()},
        {key: content for key, content in (old.values | new.values).items() if content},
        old.feature_files | {key: tx.add(draft, folder, set_stem(key)) for key, draft in new.drafts.items()},
        old.label_file,
        spans=new.spans,
        origin=origin,
        step=new.step,
        gaps=new.gaps,
    )


def _merge_feature_names(dataset: Dataset, staged: list[Staged], replace: bool) -> None:
    for key in {key for new in staged for key in new.features}:
        given = {new.name: new.features[key].names for new in staged if key in new.features}
        if replace and all(name in given for name, old in dataset.sequences.items() if key in old.features):
            dataset.feature_sets.pop(key, None)
            dataset.markers.pop(key, None)
        for name, names in given.items():
            if names != (known := dataset.feature_sets.setdefault(key, names)):
                raise InputError(
                    f"Sequence {name!r} does not have the columns of the set {key!r}, in their order. "
                    f"It lacks: {listing(sorted({*known} - {*names}))}. "
                    f"It adds: {listing(sorted({*names} - {*known}))}. Choose columns with --columns or "
                    "--exclude, or name another feature set with --set."
                )
    _check_distinct("feature set", dataset.feature_sets)


def _check_distinct(kind: str, names: Iterable[str]) -> None:
    seen: dict[str, str] = {}
    for name in sorted(names):
        if (twin := seen.get(name.casefold())) is not None:
            why = (
                "are the same" if twin == name else "differ only in case, which many disks cannot tell apart"
            )
            raise InputError(f"The {kind} names {twin!r} and {name!r} {why}. Rename one.")
        seen[name.casefold()] = name
