"""One system's held-out predictions on one dimension, gathered over the folds and scored together."""

import hashlib
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from affstore.errors import InputError
from affstore.experiments.selection import Selection, Truth
from affstore.models import metrics
from affstore.models.systems import Prediction
from affstore.warehouse.manifest import digest


@dataclass
class HeldOut:
    selection: Selection
    dimension: str
    truth: Truth
    level_names: list[str]
    units: int = 0
    featureless: int = 0
    _held_out: list[np.ndarray] = field(default_factory=list)
    _by_subject: dict[str | None, np.ndarray] = field(default_factory=dict)
    _parts: list[pl.DataFrame] = field(default_factory=list)

    def add(
        self,
        held_out: np.ndarray,
        prediction: Prediction,
        level_values: np.ndarray | None,
    ) -> None:
        """Count one fold's predictions of the masked sequences. Those with probabilities are also kept."""
        part = self.selection.part(held_out)
        wanted = np.repeat(held_out, self.selection.lengths)
        subjects = {name: place for place, name in enumerate(dict.fromkeys(part.subjects))}
        groups = np.repeat([subjects[name] for name in part.subjects], part.lengths)
        counts = metrics.confusions(
            self.truth.levels[wanted], prediction.levels, groups, len(self.level_names)
        )
        for name, confusion in zip(subjects, counts, strict=True):
            self._by_subject[name] = self._by_subject.get(name, 0) + confusion
        if prediction.probabilities is not None:
            columns = {
                "row": np.flatnonzero(wanted),
                "fold": len(self._held_out),
                "predicted": prediction.levels,
                "probabilities": prediction.probabilities.astype(np.float32),
                "expected_value": None if level_values is None else prediction.probabilities @ level_values,
            }
            self._parts.append(pl.DataFrame(columns))
        self._held_out.append(held_out)
        self.units += len(prediction.levels)
        self.featureless += prediction.featureless

    def check_features(self) -> None:
        if self.featureless == self.units:
            raise InputError(f"None of the {self.units:,} held-out units has any of the chosen features.")

    @cached_property
    def row(self) -> dict[str, Any]:
        """The columns of the stored results that are about the scores."""
        confusion = np.sum(list(self._by_subject.values()), axis=0)
        subjects = sorted((name for name, counts in self._by_subject.items() if counts.any()), key=str)
        held_out = np.any(self._held_out, axis=0)
        levels = self.truth.levels[np.repeat(held_out, self.selection.lengths)]
        return {
            "dimension": self.dimension,
            "scored": digest([self.selection.part(held_out).names, hashlib.sha256(levels.data).hexdigest()]),
            **metrics.summary(confusion),
            "ccc": self._concordance(),
            "level_names": self.level_names,
            "subjects": subjects,
            "subject_confusions": [self._by_subject[name].tolist() for name in subjects],
        }

    def predictions(self) -> pl.DataFrame:
        table = pl.concat(self._parts).sort("row")
        rows = table["row"].to_numpy()
        owners = np.repeat(np.arange(len(self.selection.names)), self.selection.lengths)[rows]
        return self.selection.units.select("sequence", "unit")[rows].with_columns(
            *table.drop("row"),
            subject=pl.Series(self.selection.subjects, dtype=pl.String).gather(owners),
            dimension=pl.lit(self.dimension),
            level=pl.Series(self.truth.levels[rows]).replace(-1, None),
        )

    def _concordance(self) -> float | None:
        if not self._parts or self._parts[0]["expected_value"].dtype == pl.Null:
            return None
        table = pl.concat(self._parts)
        return metrics.concordance(
            self.truth.values[table["row"].to_numpy()], table["expected_value"].to_numpy()
        )
