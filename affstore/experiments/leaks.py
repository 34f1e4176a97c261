"""The two leaks that flatter a score: scoring what a model was fitted on, and a feature that is the label."""

import hashlib
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np

from affstore import label_copies
from affstore.errors import InputError, listing
from affstore.experiments.columns import without
from affstore.experiments.selection import Selection, Truth
from affstore.models.data import offsets_of
from affstore.models.inputs import Columns
from affstore.models.model import Provenance
from affstore.models.readers import collect
from affstore.names import normalised
from affstore.result_warnings import Warnings


@dataclass
class Overlap:
    """What a model was fitted on, among some sequences."""

    # The sequences whose recording it has seen, each with the name that it had then.
    recordings: dict[str, str] = field(default_factory=dict)
    subjects: set[str] = field(default_factory=set)

    def update(self, other: "Overlap") -> None:
        self.recordings |= other.recordings
        self.subjects |= other.subjects

    def warn(self, warnings: Warnings, other_dataset: str | None = None) -> None:
        """`other_dataset` is the model's, if that is not the one that is scored."""
        if self.subjects:
            doubt = (
                f" That is, unless these are other people than in {other_dataset!r}." if other_dataset else ""
            )
            warnings.add(
                "subjects_on_both_sides",
                f"{len(self.subjects)} subject(s) are both fitted on and scored "
                f"({listing(sorted(self.subjects), 5)}), so the scores do not show how new people would "
                f"fare.{doubt}",
            )
        if self.recordings:
            names = {" = ".join(sorted({name, then or name})) for name, then in self.recordings.items()}
            warnings.add(
                "recordings_on_both_sides",
                "These recordings are both fitted on and scored, which inflates the scores: "
                f"{listing(sorted(names), 5)}.",
            )


def provenance_of(selection: Selection, columns: Columns, *, portable: bool = False) -> Provenance:
    """What a model of these sequences is fitted on. A `portable` one can be checked in other datasets too."""
    recordings = dict(zip(_set_hashes(selection, columns), selection.names, strict=True))
    if portable:
        recordings |= zip(_column_hashes(selection, columns), selection.names, strict=True)
    recordings.pop("", None)  # sequences that have none of these feature sets
    subjects = sorted(filter(None, set(selection.subjects)))
    return Provenance(selection.dataset.name, selection.names, subjects, recordings)


def find_overlap(fitted: Provenance, selection: Selection, columns: Columns) -> Overlap:
    """A recording is known by its features. In its own dataset also by name, as it may have been replaced.

    A subject is known by name, and by having a known recording anywhere in the dataset.
    """
    dataset = selection.dataset
    everything = Selection(selection.snapshot, list(dataset.sequences))
    seen = _known_recordings(fitted, everything, _set_hashes(everything, columns))
    if dataset.name != fitted.dataset or not seen:
        # The dataset may hold the same recordings with further columns.
        seen |= _known_recordings(fitted, everything, _column_hashes(everything, columns))
    if dataset.name == fitted.dataset:
        seen |= {name: name for name in fitted.sequences if name in dataset.sequences}
    subjects = {*fitted.subjects, *(dataset.sequences[name].subject for name in seen)}
    return Overlap(
        {name: seen[name] for name in selection.names if name in seen},
        {subject for subject in selection.subjects if subject is not None and subject in subjects},
    )


def _known_recordings(fitted: Provenance, selection: Selection, hashes: list[str]) -> dict[str, str]:
    pairs = zip(selection.names, hashes, strict=True)
    return {name: fitted.recordings[own] for name, own in pairs if own in fitted.recordings}


def features_to_leave_out(
    selection: Selection, columns: Columns, named: Collection[str], warnings: Mapping[str, Warnings]
) -> dict[str, tuple[str, ...]]:
    """For each dimension in `warnings`, the features that give it away, but for those that were `named`."""
    left_out = {}
    for name, copies in label_features(selection, columns, selection.truths(list(warnings))).items():
        left_out[name] = tuple(column for column in copies if column not in named)
        kept = [column for column in copies if column in named]
        if not without(columns, left_out[name]):
            raise InputError(
                f"Every feature gives away {name!r}: {listing(left_out[name])}. "
                "To use one all the same, name it with --columns."
            )
        if left_out[name]:
            warnings[name].add(
                "features_left_out",
                f"Left out of the features for {name!r}, as they give it away: {listing(left_out[name])}. "
                "To keep one, name it: --columns '*' --columns NAME.",
            )
        if kept:
            warnings[name].add("label_features", label_features_warning(name, kept))
    return left_out


def label_features(
    selection: Selection, columns: Columns, truths: Mapping[str, Truth]
) -> dict[str, list[str]]:
    """For each dimension, the features that alone determine it, by their name or on a sample of the units."""
    names = [name for own in columns.values() for name in own]
    wanted = _sample(selection, len(names), truths)
    reader = selection.snapshot.features(selection.names, columns)
    rows, features = collect(reader.batches(wanted), wanted, len(names))
    owner = np.searchsorted(offsets_of(selection.lengths), rows, side="right")
    found = {}
    for dimension, truth in truths.items():
        is_text = np.isnan(truth.values).all()
        labels = np.where(truth.levels < 0, np.nan, truth.levels) if is_text else truth.values
        ordered = not is_text or truth.levels.max() <= 1
        copies = set(label_copies.copies_of_label(features, labels[rows], owner, ordered))
        copies |= {place for place, name in enumerate(names) if _same_name(name, dimension)}
        found[dimension] = list(dict.fromkeys(names[place] for place in sorted(copies)))
    return found


def label_features_warning(dimension: str, features: list[str]) -> str:
    return f"These features give away {dimension!r}, which inflates the scores: {listing(features)}."


def _same_name(feature: str, dimension: str) -> bool:
    return (normalised(feature) or feature) == (normalised(dimension) or dimension)


def _sample(selection: Selection, width: int, truths: Mapping[str, Truth]) -> np.ndarray:
    """A mask of units, from a seeded choice of each dimension's labelled sequences."""
    offsets, wanted = offsets_of(selection.lengths), np.zeros(selection.lengths.sum(), bool)
    order = np.random.default_rng(0).permutation(len(selection.names))
    for dimension, truth in truths.items():
        cells = 0
        for count, sequence in enumerate(order[selection.labelled(dimension)[order]]):
            enough = cells >= label_copies.SAMPLE_CELLS and count >= label_copies.FEWEST_SEQUENCES
            if enough or count >= label_copies.MOST_SEQUENCES:
                break
            start, end = offsets[sequence : sequence + 2]
            rows = label_copies.rows_to_sample(end - start, width, [truth.levels[start:end]])
            wanted[start + rows] = True
            cells += len(rows) * width
    return wanted


def _set_hashes(selection: Selection, columns: Columns) -> list[str]:
    """Each sequence's stored hashes of those feature sets, whole."""
    return [selection.dataset.sequences[name].recording(columns) for name in selection.names]


def _column_hashes(selection: Selection, columns: Columns) -> list[str]:
    """What `_set_hashes` would be if the sets held only these columns, in this order."""
    entries = [selection.dataset.sequences[name] for name in selection.names]
    hashes: list[list[str]] = [[] for _ in entries]
    for key, names in columns.items():
        if names == selection.dataset.feature_sets[key]:
            found = [entry.features.get(key, "") for entry in entries]
        else:
            found = _hash_features(selection, {key: names})
        for own, entry, digest in zip(hashes, entries, found, strict=True):
            if key in entry.features:
                own.append(digest)
    return ["".join(sorted(own)) for own in hashes]


def _hash_features(selection: Selection, columns: Columns) -> list[str]:
    contents = [hashlib.sha256() for _ in selection.names]
    owners = np.repeat(np.arange(len(contents)), selection.lengths)
    for rows, batch in selection.snapshot.features(selection.names, columns).batches():
        for start, end in pairwise([0, *np.flatnonzero(np.diff(owners[rows])) + 1, len(rows)]):
            contents[owners[rows[start]]].update(batch[start:end].tobytes())
    return [content.hexdigest()[:32] for content in contents]
