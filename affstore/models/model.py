"""A fitted pipeline with the names and records that make it usable: what a run saves."""

import logging
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from affstore.errors import InputError, listing
from affstore.models.data import Sequences
from affstore.models.inputs import Inputs
from affstore.models.pipeline import Pipeline, predict_pipelines
from affstore.models.ranges import Ranges
from affstore.models.scaling import match_subjects
from affstore.models.stream import Stream
from affstore.models.systems import AnyPrediction, ValuePrediction
from affstore.options.declaration import declared
from affstore.options.training import ModelOptions
from affstore.result_warnings import Warnings

log = logging.getLogger("affstore")


@dataclass(frozen=True)
class Target:
    """What a model predicts."""

    dimension: str
    level_names: list[str]  # none where the target is the value
    level_values: np.ndarray | None = None  # each level's mean training value, where ratings are numbers
    rule: dict[str, Any] = field(default_factory=dict)  # the level rule, as its dataset stores it
    delay: float = 0.0


@dataclass(frozen=True)
class Provenance:
    """What a model was fitted on."""

    dataset: str = ""
    sequences: Sequence[str] = ()
    subjects: Sequence[str] = ()
    # Hashes of the features, each with its sequence's name if that is known.
    recordings: Mapping[str, str] = field(default_factory=dict)
    search: dict[str, Any] = field(default_factory=dict)  # what auto chose, and why
    # Format 1 recorded no rate, no ranges and no subject's statistics.
    from_format_1: bool = False


@dataclass(frozen=True, repr=False)
class Model:
    pipeline: Pipeline
    inputs: Inputs
    target: Target
    provenance: Provenance

    def __repr__(self) -> str:
        target = "target='value'" if self.predicts_values else f"levels={len(self.level_names)}"
        return (
            f"Model(dimension={self.dimension!r}, system={self.system!r}, {target}, "
            f"features={len(self.feature_names)}, dataset={self.provenance.dataset!r})"
        )

    @property
    def dimension(self) -> str:
        return self.target.dimension

    @property
    def level_names(self) -> list[str]:
        return self.target.level_names

    @property
    def predicts_values(self) -> bool:
        return self.pipeline.postprocessing is not None

    @property
    def feature_names(self) -> list[str]:
        """In the order that arrays must have. A name that two sets share is written `set/name`."""
        return self.inputs.feature_names

    @property
    def system(self) -> str:
        return "auto" if self.provenance.search else self.pipeline.system.name

    def predict(
        self,
        features: Any,
        lengths: Sequence[int] | None = None,
        subjects: Sequence[Any] | None = None,
        *,
        calibration: Any = None,
    ) -> AnyPrediction:
        """Predict stacked sequences: a frame with the model's columns, or an array with them in order.

        `lengths` counts each sequence's units, and `subjects` names each one's subject. By default they come
        from a frame's `sequence` and `subject` columns. Without those, all rows are one sequence, and each
        sequence is its own subject. `calibration` holds more rows of the same person, in the same form.
        """
        more = None if calibration is None else self.inputs.sequences(calibration)
        return self.predict_sequences(self.inputs.sequences(features, lengths, subjects), more)

    def predict_sequences(
        self, data: Sequences, calibration: Sequences | None = None, warnings: Warnings | None = None
    ) -> AnyPrediction:
        """Check the data and predict it. Every way of predicting whole sequences ends here."""
        model = self
        self.inputs.check_rate(data)
        if calibration and self.pipeline.scaling.by == "subject":
            self.inputs.check_rate(calibration)
            data, calibration = match_subjects(data, calibration)
            model = self.without_subjects(calibration.subjects)
        elif calibration:
            log.info("This model does not scale by subject, so it needs no calibration.")
            calibration = None
        warnings = Warnings() if warnings is None else warnings
        model._check_amount(data, calibration, warnings)
        model._check_ranges(data, calibration, warnings)
        found = predict_pipelines({"y": [model.pipeline]}, data, data.everything(), calibration=calibration)
        (prediction,) = found["y"]
        warnings.add("featureless", featureless_warning(prediction.featureless, int(data.lengths.sum())))
        return prediction

    def columns(self, prediction: AnyPrediction) -> dict[str, np.ndarray]:
        """A prediction as columns: the level, its name, each level's probability, the expected value."""
        if isinstance(prediction, ValuePrediction):
            return {"expected_value": prediction.expected_value}
        levels, probabilities, _ = prediction
        assert probabilities is not None
        columns = {"predicted": levels.astype(np.int32), "name": np.array(self.level_names)[levels]}
        columns |= {f"p_{level}": column for level, column in enumerate(probabilities.T)}
        if self.target.level_values is not None:
            columns["expected_value"] = probabilities @ self.target.level_values
        return columns

    def online(self, lag: int = 0) -> "Model":
        """This model with the online decoder, which looks at most `lag` units ahead."""
        lag = declared(ModelOptions)["lag"].parse("lag", lag)
        return replace(self, pipeline=self.pipeline.online(lag))

    def stream(self, lag: int | None = None) -> Stream:
        """Start a live sequence, in constant memory. By default the lag is the training's."""
        return Stream(self.online(self.pipeline.lag if lag is None else lag).pipeline, self.inputs)

    def without_subjects(self, subjects: Collection[str]) -> "Model":
        """This model, taking these subjects for new people even if it was fitted on some of those names."""
        return replace(self, pipeline=replace(self.pipeline, scaling=self.pipeline.scaling.without(subjects)))

    def _check_amount(self, data: Sequences, calibration: Sequences | None, warnings: Warnings) -> None:
        """Scaled by its own mean, a short recording always looks average, so the answers would collapse."""
        scaling = self.pipeline.scaling
        if scaling.by == "subject":
            stored = np.flatnonzero(~scaling.uses_own_statistics(data)).tolist()
            if stored:
                known = sorted({str(data.subjects[place]) for place in stored})
                log.info("The model knows %s, and scales them as it did in training.", listing(known, 5))
        short = np.flatnonzero(scaling.too_little(data, data.everything(), calibration)).tolist()
        if not short:
            return
        if scaling.by == "subject":
            owners = (
                f"sequence {data.names[place]}" if data.subjects[place] is None else data.subjects[place]
                for place in short
            )
            problem = (
                f"This model scales each new subject by their own features, and needs {scaling.min_units:,} "
                f"units of each. There are fewer for {listing(dict.fromkeys(owners), 5)}. Give more "
                "recordings of the same person, as with `predict --calibration`, or train with --scale "
                "standard."
            )
        else:
            problem = (
                f"This model scales each sequence by its own features, and needs {scaling.min_units:,} units "
                f"of each. There are fewer in {listing((data.names[place] for place in short), 5)}. Train "
                "with --scale standard, or with --scale subject, whose models take --calibration."
            )
        if not self.provenance.from_format_1:
            raise InputError(problem)
        warnings.add("too_little_to_scale", problem)

    def _check_ranges(self, data: Sequences, calibration: Sequences | None, warnings: Warnings) -> None:
        # Features that are scaled by their own statistics may come in any unit.
        wanted = ~self.pipeline.scaling.uses_own_statistics(data)
        outside = [ranges.outliers(data, view, wanted) for view, ranges in enumerate(self.inputs.ranges)]
        warnings.add("outside_training_range", self.inputs.range_warning(outside))
        if calibration:
            inputs = replace(self.inputs, ranges=Ranges.measure(calibration, calibration.everything()))
            theirs = np.isin(np.array(data.subjects), calibration.subjects)
            outside = [ranges.outliers(data, view, theirs) for view, ranges in enumerate(inputs.ranges)]
            warnings.add("outside_calibration_range", inputs.range_warning(outside, "calibration"))


def featureless_warning(count: int, units: int) -> str | None:
    if not count:
        return None
    return (
        f"{count:,} of the {units:,} units to predict have no features. An HMM predicts them from their "
        "neighbours in time, and one-stage gives them the commonest level, or a value from those neighbours."
    )
