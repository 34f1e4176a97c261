"""One system's held-out predictions on one dimension, gathered over the folds and scored together."""

import hashlib
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from affstore.errors import InputError
from affstore.experiments.selection import Selection, Truth
from affstore.models import agreement, metrics
from affstore.models.data import offsets_of, sequence_levels, sequence_means
from affstore.models.systems import AnyPrediction, Prediction, System, ValuePrediction
from affstore.warehouse.manifest import digest


@dataclass
class HeldOut(ABC):
    selection: Selection
    dimension: str
    truth: Truth
    units: int = field(default=0, init=False)
    featureless: int = field(default=0, init=False)
    _held_out: list[np.ndarray] = field(default_factory=list, init=False)
    _parts: list[pl.DataFrame] = field(default_factory=list, init=False)

    def add(
        self, held_out: np.ndarray, prediction: AnyPrediction, system: System, level_values: np.ndarray | None
    ) -> None:
        """Take one fold's predictions of the masked sequences."""
        rows = np.flatnonzero(np.repeat(held_out, self.selection.lengths))
        columns = self._take(held_out, rows, prediction, system, level_values)
        if columns:
            self._parts.append(pl.DataFrame({"row": rows, "fold": len(self._held_out), **columns}))
        self._held_out.append(held_out)
        self.units += len(rows)
        self.featureless += prediction.featureless

    def check_features(self) -> None:
        if self.featureless == self.units:
            raise InputError(f"None of the {self.units:,} held-out units has any of the chosen features.")

    @property
    @abstractmethod
    def row(self) -> dict[str, Any]:
        """The columns of the stored results that are about the scores."""

    def predictions(self) -> pl.DataFrame:
        table = pl.concat(self._parts).sort("row")
        rows = table["row"].to_numpy()
        owners = np.repeat(np.arange(len(self.selection.names)), self.selection.lengths)[rows]
        return self.selection.units.select("sequence", "unit")[rows].with_columns(
            *table.drop("row"),
            subject=pl.Series(self.selection.subjects, dtype=pl.String).gather(owners),
            dimension=pl.lit(self.dimension),
            value=pl.Series(self.truth.values[rows]).fill_nan(None),
        )

    @abstractmethod
    def _take(
        self,
        held_out: np.ndarray,
        rows: np.ndarray,
        prediction: AnyPrediction,
        system: System,
        level_values: np.ndarray | None,
    ) -> dict[str, Any]:
        """Count a fold's predictions, and return the columns of them to keep."""

    def _scored(self, truth: np.ndarray) -> str:
        held_out = np.any(self._held_out, axis=0)
        truth = truth[np.repeat(held_out, self.selection.lengths)]
        return digest([self.selection.part(held_out).names, hashlib.sha256(truth.data).hexdigest()])

    def _subject_moments(self) -> dict[str | None, np.ndarray]:
        table, (names, groups) = pl.concat(self._parts), _by_subject(self.selection)
        rows = table["row"].to_numpy()
        found = agreement.moments(self.truth.values[rows], table["expected_value"].to_numpy(), groups[rows])
        return {name: own for name, own in zip(names, found, strict=False) if own[0]}


@dataclass
class HeldOutLevels(HeldOut):
    level_names: list[str]
    keep: bool = True  # the predictions, and not only their counts
    _confusions: dict[str | None, np.ndarray] = field(default_factory=dict, init=False)
    # None once a sequence has shown several levels.
    _sequence_confusions: dict[str | None, np.ndarray] | None = field(default_factory=dict, init=False)

    @cached_property
    def row(self) -> dict[str, Any]:
        subjects = sorted((name for name, counts in self._confusions.items() if counts.any()), key=str)
        return {
            "dimension": self.dimension,
            "target": "level",
            "scored": self._scored(self.truth.levels),
            **metrics.summary(np.sum(list(self._confusions.values()), axis=0)),
            **self._sequence_scores(subjects),
            "ccc": self._concordance(),
            "level_names": self.level_names,
            "subjects": subjects,
            "subject_confusions": [self._confusions[name].tolist() for name in subjects],
        }

    def _take(
        self,
        held_out: np.ndarray,
        rows: np.ndarray,
        prediction: AnyPrediction,
        system: System,
        level_values: np.ndarray | None,
    ) -> dict[str, Any]:
        assert isinstance(prediction, Prediction)
        part, levels = self.selection.part(held_out), self.truth.levels[rows]
        (names, groups), offsets = _by_subject(part), offsets_of(part.lengths)

        def count(
            totals: dict[str | None, np.ndarray], truth: np.ndarray, answers: np.ndarray, owners: np.ndarray
        ) -> None:
            counts = metrics.confusions(truth, answers, owners, len(self.level_names))
            for name, confusion in zip(names, counts, strict=True):
                totals[name] = totals.get(name, 0) + confusion

        count(self._confusions, levels, prediction.levels, groups)
        clip_levels = sequence_levels(levels, offsets)
        if clip_levels is None or prediction.probabilities is None:
            self._sequence_confusions = None
        elif self._sequence_confusions is not None:
            clip_answers = system.decide(sequence_means(prediction.probabilities, part.lengths))
            count(self._sequence_confusions, clip_levels, clip_answers, groups[offsets[:-1]])
        if not self.keep or prediction.probabilities is None:
            return {}
        return {
            "level": pl.Series(levels).replace(-1, None),
            "predicted": prediction.levels,
            "probabilities": prediction.probabilities.astype(np.float32),
            "expected_value": None if level_values is None else prediction.probabilities @ level_values,
        }

    def _sequence_scores(self, subjects: list[str | None]) -> dict[str, Any]:
        if self._sequence_confusions is None:
            return {}
        counts = np.array([self._sequence_confusions[name] for name in subjects])
        return metrics.sequence_summary(counts.sum(axis=0)) | {"subject_sequence_confusions": counts.tolist()}

    def _concordance(self) -> float | None:
        if not self._parts or self._parts[0]["expected_value"].dtype == pl.Null:
            return None
        return agreement.summary(np.array(list(self._subject_moments().values())))["ccc"]


class HeldOutValues(HeldOut):
    @cached_property
    def row(self) -> dict[str, Any]:
        by_subject = self._subject_moments()
        subjects = sorted(by_subject, key=str)
        moments = np.array([by_subject[name] for name in subjects])
        return {
            "dimension": self.dimension,
            "target": "value",
            "scored": self._scored(np.nan_to_num(self.truth.values, nan=np.inf)),  # NaN has many bit patterns
            **agreement.summary(moments),
            "subjects": subjects,
            "subject_moments": moments.tolist(),
        }

    def _take(
        self,
        held_out: np.ndarray,
        rows: np.ndarray,
        prediction: AnyPrediction,
        system: System,
        level_values: np.ndarray | None,
    ) -> dict[str, Any]:
        assert isinstance(prediction, ValuePrediction)
        return {"expected_value": prediction.expected_value}


def _by_subject(selection: Selection) -> tuple[list[str | None], np.ndarray]:
    """The subjects, and each unit's place among them. All who are unknown count as one."""
    places = {name: place for place, name in enumerate(dict.fromkeys(selection.subjects))}
    return list(places), np.repeat([places[name] for name in selection.subjects], selection.lengths)
