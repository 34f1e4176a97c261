"""What a model takes, and the checks that new data is like its training data."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from affstore.errors import InputError, listing
from affstore.models.data import Sequences
from affstore.models.frames import Clocks, column_names, find_sequences
from affstore.models.ranges import Ranges
from affstore.models.readers import ArrayReader, Reader
from affstore.timeline import rate_differs, step_range

Columns = dict[str, list[str]]  # by feature set


@dataclass(frozen=True)
class Inputs:
    feature_sets: Columns
    late_fusion: bool = False
    # For each feature set, the numbers that meant "missing" in the training files.
    markers: dict[str, list[float]] = field(default_factory=dict)
    spec: dict[str, Any] | None = None  # how its dataset's files were read; only ingest looks inside
    clocks: Clocks = field(default_factory=dict)
    steps: tuple[float, float] | None = None  # the lowest and highest seconds a unit in training
    ranges: list[Ranges] = field(default_factory=list)  # for each view

    @cached_property
    def feature_names(self) -> list[str]:
        return qualified_names(self.feature_sets)

    @property
    def views(self) -> list[Columns]:
        return split_views(self.feature_sets, late_fusion=self.late_fusion)

    def sequences(self, features: Any, lengths: Any = None, subjects: Any = None) -> Sequences:
        """Read an array with the features in order, or a frame with them by name."""
        parts, features_named = self.split(features), set(self.feature_names)
        keys = {name: features[name] for name in column_names(features) or () if name not in features_named}
        views: list[Reader] = [ArrayReader(part) for part in parts]
        return find_sequences(views, len(parts[0]), keys, lengths, subjects, self.clocks)

    def split(self, features: Any) -> list[np.ndarray]:
        """Each view's float32 rows, from an array, a frame, or a dict for one unit."""
        widths = [len(names) for names in self.feature_sets.values()]
        sets = np.hsplit(self._matrix(features), np.cumsum(widths)[:-1])
        sets = [self.without_markers(name, rows) for name, rows in zip(self.feature_sets, sets, strict=True)]
        return sets if self.late_fusion else [np.hstack(sets)]

    def without_markers(self, feature_set: str, rows: np.ndarray) -> np.ndarray:
        """Make NaN of infinities, and of the numbers that meant "missing" in the training files."""
        markers = np.array([np.inf, -np.inf, *self.markers.get(feature_set, ())], np.float32)
        return np.where(np.isin(rows, markers), np.float32(np.nan), rows)

    def check_rate(self, data: Sequences) -> None:
        """On units of another length, the features and the transitions would mean something else."""
        pairs = zip(data.names, data.steps, strict=True)
        others = {name: step for name, step in pairs if rate_differs(step, self.steps)}
        found = step_range(others.values())
        if found and self.steps:
            raise InputError(
                f"The model was fitted on {_rate(self.steps)}, but was given {_rate(found)} in "
                f"{listing(others, 5)}. Ingest or predict those sequences with --units SECONDS, such as "
                f"--units {self.steps[1]:.3g}."
            )

    def range_warning(self, outside: Sequence[np.ndarray], whose: str = "training") -> str | None:
        """Word the warning for the features that `outside` marks, in a mask for each view."""
        places = np.flatnonzero(np.concatenate(outside)) if outside else ()
        if not len(places):
            return None
        low = np.concatenate([view.low for view in self.ranges])
        high = np.concatenate([view.high for view in self.ranges])
        named = (f"{self.feature_names[place]} ({low[place]:.3g} to {high[place]:.3g})" for place in places)
        return (
            f"These features are far outside their {whose} range: {listing(named, 8)}. The predictions may "
            "mean nothing. Check the units, such as seconds for milliseconds, and the recording setup. If "
            "it is the person who differs, --scale subject allows for that."
        )

    def _matrix(self, features: Any) -> np.ndarray:
        given = column_names(features)
        if given is not None:
            present = set(given)
            lacking = [name for name in self.feature_names if name not in present]
            if lacking:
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
        width = len(self.feature_names)
        if matrix.ndim != 2 or matrix.shape[1] != width:
            raise InputError(
                f"The model takes rows of {width} features, and was given the shape {matrix.shape}."
            )
        return matrix


def split_views(feature_sets: Columns, *, late_fusion: bool) -> list[Columns]:
    """The columns that each first stage reads."""
    return [{name: columns} for name, columns in feature_sets.items()] if late_fusion else [feature_sets]


def qualified_names(feature_sets: Columns) -> list[str]:
    """The features in order. A name that two sets share is written `set/name`."""
    counts = Counter(name for names in feature_sets.values() for name in names)
    return [
        name if counts[name] == 1 else f"{key}/{name}"
        for key, names in feature_sets.items()
        for name in names
    ]


def _rate(steps: tuple[float, float]) -> str:
    low, high = steps
    seconds = " to ".join(dict.fromkeys([f"{low:.4g}", f"{high:.4g}"]))
    hertz = " to ".join(dict.fromkeys([f"{1 / high:.4g}", f"{1 / low:.4g}"]))
    return f"units of {seconds} s ({hertz} Hz)"
