"""Scaling each subject's or sequence's features by their own means and SDs."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise

import numpy as np

from affstore.errors import InputError, listing
from affstore.models.data import Sequences, number_subjects
from affstore.models.hmm import HMM
from affstore.models.moments import Moments, standardise_groups
from affstore.models.readers import Batches, Reader, only, with_features

_ENOUGH_LABEL_RUNS = 20


@dataclass(frozen=True, eq=False)
class GroupScaling:
    by: str | None = None  # as `ModelConfig.scale_by`; None leaves the features as they are
    # The training subjects, and for each view their (subjects, features) means and 1 / SDs.
    subjects: Sequence[str] = ()
    means: list[np.ndarray] = field(default_factory=list)
    factors: list[np.ndarray] = field(default_factory=list)
    # Fewer units than this cannot show what is usual for a new subject or sequence.
    min_units: int = 1

    @classmethod
    def fit(cls, by: str | None, data: Sequences, train: np.ndarray) -> "GroupScaling":
        """Measure the subjects of the sequences in the mask `train`, on those sequences alone."""
        named = train & np.array([subject is not None for subject in data.subjects])
        if by != "subject" or not named.any():
            return cls(by)
        subjects, groups = np.unique([str(subject) for subject in data.subjects], return_inverse=True)
        moments = [_measure(view, data, named, groups, len(subjects)) for view in data.views]
        kept = np.unique(groups[named])
        return cls(
            by,
            subjects[kept].tolist(),
            [own.mean[kept] for own in moments],
            [own.inverse_sd()[kept] for own in moments],
        )

    def with_min_units(self, data: Sequences, train: np.ndarray, hmm: HMM) -> "GroupScaling":
        """Ask of new data half of what training had of each group, or else enough to span many label runs."""
        if self.by is None:
            return self
        sizes = np.bincount(self._groups(data)[train], data.lengths[train])
        sizes = sizes[sizes > 0]
        # Sequences differ widely in length, and the model has learnt from the short ones too.
        usual = np.median(sizes) if self.by == "subject" else sizes.min()
        units = hmm.prior.counts.sum()
        mean_run = units / (units - np.trace(hmm.transition_counts))
        needed = 0 if self.by == "running" else min(usual / 2, _ENOUGH_LABEL_RUNS * mean_run)
        # One unit scaled by itself is all zeros.
        return replace(self, min_units=math.ceil(max(needed, min(2, usual))))

    def without(self, subjects: Collection[str]) -> "GroupScaling":
        """The same, with these subjects as new people."""
        kept = [place for place, name in enumerate(self.subjects) if name not in subjects]
        return replace(
            self,
            subjects=[self.subjects[place] for place in kept],
            means=[means[kept] for means in self.means],
            factors=[factors[kept] for factors in self.factors],
        )

    def running(self) -> "GroupScaling":
        """The scaling for the online decoder, which must use no later unit."""
        return self if self.by is None else GroupScaling("running", min_units=min(self.min_units, 2))

    def uses_own_statistics(self, data: Sequences) -> np.ndarray:
        """For each sequence, whether it is scaled by the data given, not by what training stored."""
        known = set(self.subjects)
        is_new = [subject is None or str(subject) not in known for subject in data.subjects]
        return np.array(is_new) & (self.by is not None)

    def too_little(
        self, data: Sequences, wanted: np.ndarray, calibration: Sequences | None = None
    ) -> np.ndarray:
        """Which `wanted` sequences have too few units, with their subject's, to be scaled by their own."""
        own = wanted & self.uses_own_statistics(data)
        if not own.any():
            return own
        checksums, units = _amounts(data, own)
        if calibration:
            more_checksums, more = _amounts(calibration, calibration.everything())
            # A recording that the calibration holds too counts once.
            units = np.concatenate([units, np.where(np.isin(more_checksums, checksums[own]), 0, more)])
        groups = self._groups(data, calibration)
        sizes = np.bincount(groups, units)
        return own & (sizes[groups[: len(own)]] < self.min_units)

    def views(
        self, data: Sequences, wanted: np.ndarray, calibration: Sequences | None = None
    ) -> list[Reader]:
        """Scaled readers for the sequences in the mask `wanted`. No other sequence's features are read."""
        if self.by is None:
            return data.views
        groups, more_groups = np.split(self._groups(data, calibration), [len(data.lengths)])
        if self.by == "running":
            return [_RunningScaled(view, data.per_unit(groups)) for view in data.views]
        own, count = self.uses_own_statistics(data), max(groups.max(), more_groups.max(initial=0)) + 1
        places = {name: place for place, name in enumerate(self.subjects)}
        stored = [places[str(data.subjects[sequence])] for sequence in np.flatnonzero(~own).tolist()]
        readers: list[Reader] = []
        for place, view in enumerate(data.views):
            moments = _measure(view, data, wanted & own, groups, count)
            if calibration:
                everything = calibration.everything()
                moments.merge(_measure(calibration.views[place], calibration, everything, more_groups, count))
            means, factors = moments.mean, moments.inverse_sd()
            if stored:
                means[groups[~own]] = self.means[place][stored]
                factors[groups[~own]] = self.factors[place][stored]
            readers.append(_GroupScaled(view, data.per_unit(groups), means, factors))
        return readers

    def _groups(self, data: Sequences, calibration: Sequences | None = None) -> np.ndarray:
        """A group number for each sequence, and then for each of the calibration's."""
        if self.by != "subject":
            return np.arange(len(data.lengths))
        subjects = [*data.subjects, *(calibration.subjects if calibration else ())]
        return np.unique(number_subjects(subjects), return_inverse=True)[1]


def match_subjects(data: Sequences, calibration: Sequences) -> tuple[Sequences, Sequences]:
    """Calibration is of the same person, so sequences with no subject belong to the one who is named."""
    subjects = [*data.subjects, *calibration.subjects]
    named = sorted({str(subject) for subject in subjects if subject is not None})
    if None in subjects and len(named) > 1:
        raise InputError(
            f"With a calibration of several subjects ({listing(named, 5)}), every sequence needs a subject."
        )
    person = named[0] if named else "the calibrated person"
    data, calibration = (
        replace(part, subjects=[person if subject is None else str(subject) for subject in part.subjects])
        for part in (data, calibration)
    )
    if set(data.subjects).isdisjoint(calibration.subjects):
        raise InputError(
            f"The calibration is of {listing(sorted(set(calibration.subjects)), 5)}, but the sequences to "
            f"predict are of {listing(sorted(set(data.subjects)), 5)}."
        )
    return data, calibration


def scale_running(batch: np.ndarray, seen: Moments) -> np.ndarray:
    """Add each row to `seen`, and scale it by what `seen` then holds."""
    return _keep_featureless(seen.add_and_scale(batch), batch)


@dataclass(frozen=True)
class _GroupScaled:
    reader: Reader
    groups: np.ndarray  # per unit
    means: np.ndarray
    factors: np.ndarray

    @property
    def width(self) -> int:
        return self.reader.width

    def batches(self, wanted: np.ndarray) -> Batches:
        for rows, batch in self.reader.batches(wanted):
            scaled = standardise_groups(batch, self.groups[rows], self.means, self.factors)
            yield rows, _keep_featureless(scaled, batch)


@dataclass(frozen=True)
class _RunningScaled:
    reader: Reader
    sequences: np.ndarray  # per unit

    @property
    def width(self) -> int:
        return self.reader.width

    def batches(self, wanted: np.ndarray) -> Batches:
        return only(wanted, self._whole(np.isin(self.sequences, self.sequences[wanted])))

    def _whole(self, wanted: np.ndarray) -> Batches:
        current, seen = -1, Moments(self.width)
        for rows, batch in self.reader.batches(wanted):
            sequences, parts = self.sequences[rows], []
            for start, end in pairwise([0, *np.flatnonzero(np.diff(sequences)) + 1, len(rows)]):
                if sequences[start] != current:
                    current, seen = sequences[start], Moments(self.width)
                parts.append(scale_running(batch[start:end], seen))
            yield rows, np.concatenate(parts)


def _measure(view: Reader, data: Sequences, wanted: np.ndarray, groups: np.ndarray, count: int) -> Moments:
    moments, per_unit = Moments(count, view.width), data.per_unit(groups)
    for rows, batch in view.batches(data.per_unit(wanted)):
        moments.add(batch, per_unit[rows])
    return moments


def _amounts(data: Sequences, wanted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each sequence, a checksum of its features, and how many of its units have any."""
    units, owners = data.per_unit(wanted), data.per_unit(np.arange(len(wanted)))
    sums, present = np.zeros(len(units)), np.zeros(len(units), bool)
    for view in data.views:
        for rows, batch in with_features(view.batches(units)):
            sums[rows] += np.nansum(batch, axis=1, dtype=float)
            present[rows] = True
    return np.bincount(owners, sums), np.bincount(owners, present)


def _keep_featureless(scaled: np.ndarray, batch: np.ndarray) -> np.ndarray:
    scaled[np.isnan(batch).all(axis=1)] = np.nan
    return scaled
