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
    _sequence_confusions: list[np.ndarray | None] = field(default_factory=list, init=False)

    @cached_property
    def row(self) -> dict[str, Any]:
        subjects = sorted((name for name, counts in self._confusions.items() if counts.any()), key=str)
        return {
            "dimension": self.dimension,
            "target": "level",
            "scored": self._scored(self.truth.levels),
            **metrics.summary(np.sum(list(self._confusions.values()), axis=0)),
            **self._sequence_scores(),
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
        names, groups = _by_subject(part)
        counts = metrics.confusions(levels, prediction.levels, groups, len(self.level_names))
        for name, confusion in zip(names, counts, strict=True):
            self._confusions[name] = self._confusions.get(name, 0) + confusion
        self._sequence_confusions.append(self._count_sequences(levels, part.lengths, prediction, system))
        if not self.keep or prediction.probabilities is None:
            return {}
        return {
            "level": pl.Series(levels).replace(-1, None),
            "predicted": prediction.levels,
            "probabilities": prediction.probabilities.astype(np.float32),
            "expected_value": None if level_values is None else prediction.probabilities @ level_values,
        }

    def _count_sequences(
        self, levels: np.ndarray, lengths: np.ndarray, prediction: Prediction, system: System
    ) -> np.ndarray | None:
        truth = sequence_levels(levels, offsets_of(lengths))
        if truth is None or prediction.probabilities is None:
            return None
        answers = system.decide(sequence_means(prediction.probabilities, lengths))
        return metrics.confusions(truth, answers, np.zeros(len(truth), int), len(self.level_names))[0]

    def _sequence_scores(self) -> dict[str, float]:
        counted = [counts for counts in self._sequence_confusions if counts is not None]
        if len(counted) < len(self._sequence_confusions):
            return {}
        scores = metrics.summary(np.sum(counted, axis=0))
        return {"sequence_wa": scores["wa"], "sequence_ua": scores["ua"]}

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
