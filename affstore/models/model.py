"""A fitted system with the names that make it usable: what a run saves."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from affstore.errors import InputError, listing
from affstore.models.pipeline import Fitted, predict_all
from affstore.models.readers import ArrayReader, Reader
from affstore.models.recipe import Recipe
from affstore.models.streaming import Stream
from affstore.models.systems import Prediction
from affstore.models.units import array_units


@dataclass(frozen=True)
class Model:
    fitted: Fitted
    feature_sets: dict[str, list[str]]
    level_names: list[str]
    level_values: np.ndarray | None  # each level's mean training value, where the ratings are numbers
    about: dict[str, Any]  # the level rule, the delay, what it was fitted on
    spec: dict[str, Any] | None = None  # how its dataset's files were read; only ingest looks inside
    steps: tuple[float, float] | None = None  # the lowest and highest seconds a unit that it was fitted on
    steps_recorded: bool = True  # False from format 1, where `steps` is None even if the clock was regular

    @property
    def dimension(self) -> str:
        return self.fitted.dimension

    @property
    def feature_names(self) -> list[str]:
        """In the order that arrays must have. A name that two sets share is written `set/name`."""
        counts = Counter(name for names in self.feature_sets.values() for name in names)
        return [
            name if counts[name] == 1 else f"{key}/{name}"
            for key, names in self.feature_sets.items()
            for name in names
        ]

    @property
    def views(self) -> list[dict[str, list[str]]]:
        """The columns that each first stage reads."""
        return split_views(self.feature_sets, late=len(self.fitted.first) > 1)

    def predict(
        self, features: Any, lengths: Sequence[int] | None = None, subjects: Sequence[Any] | None = None
    ) -> Prediction:
        """Predict stacked sequences: a frame with the model's columns, or an array with them in order.

        `lengths` counts each sequence's units, and `subjects` names each one's subject. By default they come
        from a frame's `sequence` and `subject` columns. Without those, all rows are one sequence, and each
        sequence is its own subject.
        """
        matrix = self._matrix(features)
        if lengths is None and "sequence" in (columns := getattr(features, "columns", ())) and len(matrix):
            starts = _starts(np.asarray(features["sequence"]).astype(str))
            lengths = np.diff(starts, append=len(matrix)).tolist()
            if subjects is None and "subject" in columns:
                subjects = [
                    name if name == name else None for name in np.asarray(features["subject"])[starts]
                ]
        views: list[Reader] = [ArrayReader(part) for part in self._split(matrix)]
        return predict_all(self.fitted, array_units(views, len(matrix), lengths, subjects))

    def columns(self, prediction: Prediction) -> dict[str, np.ndarray]:
        """A prediction as columns: the level, its name, each level's probability, the expected value."""
        levels, probabilities, _ = prediction
        assert probabilities is not None
        columns = {"predicted": levels.astype(np.int32), "name": np.array(self.level_names)[levels]}
        columns |= {f"p_{level}": column for level, column in enumerate(probabilities.T)}
        return (
            columns
            if self.level_values is None
            else columns | {"expected_value": probabilities @ self.level_values}
        )

    def online(self, lag: int = 0) -> "Model":
        """This model with the online decoder, which looks at most `lag` units ahead."""
        Recipe(decoder="online", lag=lag)  # checks the lag
        later = replace(self.fitted.later, chain=replace(self.fitted.later.chain, decoder="online", lag=lag))
        own_scale = self.fitted.own_scale and "running"
        return replace(self, fitted=replace(self.fitted, later=later, own_scale=own_scale))

    def stream(self, lag: int | None = None) -> Stream:
        """Start a live sequence, in constant memory. By default the lag is the training's."""
        model = self.online(self.fitted.later.chain.lag if lag is None else lag)
        return Stream(model.fitted, lambda features: self._split(self._matrix(features)))

    def _matrix(self, features: Any) -> np.ndarray:
        given = features.keys() if hasattr(features, "keys") else getattr(features, "columns", None)
        if given is not None:
            if lacking := [name for name in self.feature_names if name not in given]:
                others = [name for name in given if name not in self.feature_names]
                raise InputError(
                    f"The model's features {listing(lacking)} are missing. Other columns: {listing(others)}."
                )
            features = [features[name] for name in self.feature_names]
        try:
            matrix = np.asarray(features, np.float32)
        except (TypeError, ValueError) as error:
            raise InputError(f"Features must be numbers: {error}") from None
        matrix = np.atleast_2d(matrix if given is None else matrix.T)
        width = sum(map(len, self.feature_sets.values()))
        if matrix.ndim != 2 or matrix.shape[1] != width:
            raise InputError(
                f"The model takes rows of {width} features, and was given the shape {matrix.shape}."
            )
        parts = np.hsplit(matrix, np.cumsum([len(names) for names in self.feature_sets.values()])[:-1])
        return np.hstack(list(map(self.without_markers, self.feature_sets, parts)))

    def without_markers(self, feature_set: str, rows: np.ndarray) -> np.ndarray:
        """Make NaN of infinities, and of the numbers that meant "missing" in the training files."""
        markers = np.array([np.inf, -np.inf, *self.about["markers"].get(feature_set, ())], np.float32)
        return np.where(np.isin(rows, markers), np.float32(np.nan), rows)

    def _split(self, matrix: np.ndarray) -> list[np.ndarray]:
        widths = [len(stage.projection.mean) for stage in self.fitted.first]
        return np.hsplit(matrix, np.cumsum(widths)[:-1])


def _starts(sequences: np.ndarray) -> np.ndarray:
    starts = np.flatnonzero(np.append(True, sequences[1:] != sequences[:-1]))
    if len(starts) > len(set(sequences[starts])):
        raise InputError("Each sequence's rows must stand together, in time order.")
    return starts


def split_views(feature_sets: dict[str, list[str]], *, late: bool) -> list[dict[str, list[str]]]:
    return [{name: columns} for name, columns in feature_sets.items()] if late else [feature_sets]
