"""Bringing a store of format 1 up to date.

Format 1 did not record clocks' steps or where a rule came from, and its label files hold pairs by an older
rule for gaps. Features, content hashes and fingerprints stay as they are.
"""

import logging
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from affstore.errors import StoreError
from affstore.timeline import Timeline
from affstore.warehouse.files import Draft, draft_labels, file_hash
from affstore.warehouse.manifest import Dataset
from affstore.warehouse.rule_changes import set_rule
from affstore.warehouse.snapshots import Snapshot

log = logging.getLogger("affstore")
_SEQUENCES_AT_ONCE = 200


def upgrade_dataset(root: Path, dataset: Dataset) -> list[str]:
    """Fill in what format 1 lacks, writing nothing. Returns the sequences whose stored pairs are outdated."""
    for name, rule in dataset.dimensions.items():
        set_rule(dataset, name, rule)
    snapshot, outdated = Snapshot(root, dataset), []
    for name, timeline in _timelines(snapshot):
        # Format 1 does not say which sequences are words, but they have irregular times and no frames.
        timed = timeline.time is not None and timeline.frame is None and timeline.units > 2
        timeline = replace(timeline, spans=timed and timeline.step is None)
        entry = dataset.sequences[name]
        entry.spans, entry.step, entry.gaps = timeline.spans, timeline.step, timeline.gaps
        if _pairs_change(snapshot, name, timeline):
            outdated.append(name)
    return outdated


def redraft_labels(scratch: Path, root: Path, dataset: Dataset, sequence: str) -> Draft:
    timeline, values = Snapshot(root, dataset).traces(sequence)
    return draft_labels(scratch, timeline, values, dataset.dimensions)


def _timelines(snapshot: Snapshot) -> Iterator[tuple[str, Timeline]]:
    """A damaged file must not stop the migration, or nothing could open the store to mend it."""
    names = list(snapshot.dataset.sequences)
    groups = [names[start : start + _SEQUENCES_AT_ONCE] for start in range(0, len(names), _SEQUENCES_AT_ONCE)]
    while groups:
        group = groups.pop(0)
        try:
            yield from zip(group, snapshot.timelines(group), strict=True)
        except StoreError:
            if len(group) > 1:
                groups += [[name] for name in group]
            else:
                _warn_of_damage(snapshot, group[0])


def _pairs_change(snapshot: Snapshot, name: str, timeline: Timeline) -> bool:
    file = snapshot.dataset.sequences[name].label_file
    changed = timeline.follows() != _followed_in_format_1(timeline)
    if file is None or not changed.any():
        return False
    # Rewriting an altered file would give it a right hash, and hide the damage from `check`.
    if file_hash(snapshot.root / file.path) != file.sha256:
        _warn_of_damage(snapshot, name)
        return False
    known = snapshot.labels([name], ["level"])["level"].is_not_null().to_numpy().reshape(-1, timeline.units)
    return bool((changed & known & np.roll(known, 1, axis=1)).any())


def _followed_in_format_1(timeline: Timeline) -> np.ndarray:
    """A gap was any step in the frame numbers above the shortest."""
    follows = np.arange(timeline.units) > 0
    if timeline.frame is not None:
        steps = np.diff(timeline.frame)
        follows[1:] = steps <= (steps[steps > 0].min() if (steps > 0).any() else 0)
    return follows


def _warn_of_damage(snapshot: Snapshot, sequence: str) -> None:
    log.warning(
        "Sequence %r of dataset %r has a damaged file, so its gaps were not updated. "
        "Ingest it again with --replace.",
        sequence,
        snapshot.dataset.name,
    )
