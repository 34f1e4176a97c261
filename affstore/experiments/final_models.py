"""Giving an experiment's final pipelines the names and records that make them models."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import replace

from affstore.experiments.evaluation import Outcome
from affstore.experiments.experiment import Experiment
from affstore.experiments.leaks import provenance_of
from affstore.experiments.request import Request
from affstore.experiments.selection import Selection
from affstore.models.frames import Clocks
from affstore.models.inputs import Inputs
from affstore.models.model import Model, Provenance, Target
from affstore.models.ranges import Ranges
from affstore.timeline import step_range


def final_models(experiment: Experiment, outcomes: Sequence[Outcome], request: Request) -> list[Model]:
    trained = experiment.plan.selection.part(experiment.plan.final)
    inputs = _inputs(experiment, trained, request)
    provenance = provenance_of(trained, experiment.columns, portable=True)
    return [_model(experiment, outcome, request, inputs, provenance) for outcome in outcomes]


def _model(
    experiment: Experiment, outcome: Outcome, request: Request, inputs: Inputs, provenance: Provenance
) -> Model:
    dimension = outcome.held_out.dimension
    target = Target(dimension, [], delay=request.delay)
    if outcome.config.target == "level":
        target = replace(
            target,
            level_names=experiment.level_names(dimension),
            level_values=experiment.level_values(dimension, experiment.plan.final),
            rule=experiment.plan.selection.dataset.rule(dimension).to_dict(),
        )
    if outcome.choices:
        provenance = replace(provenance, search=outcome.choices[-1].as_dict())
    assert outcome.pipeline
    return Model(outcome.pipeline, inputs, target, provenance)


def _inputs(experiment: Experiment, trained: Selection, request: Request) -> Inputs:
    dataset = trained.dataset
    return Inputs(
        feature_sets=experiment.columns,
        late_fusion=request.fuse == "late",
        markers=dataset.markers,
        spec=deepcopy(dataset.spec),
        clocks=_clocks(experiment.plan.selection),
        steps=step_range(dataset.sequences[name].step for name in trained.names),
        ranges=Ranges.measure(experiment.data, experiment.plan.final),
    )


def _clocks(selection: Selection) -> Clocks:
    """The columns in which a frame given to the model can show its gaps and rate."""
    from affstore.ingest import time_columns

    timelines = selection.timelines
    clocks: dict[str, float | None] = {}
    if any(timeline.spans for timeline in timelines):
        return clocks
    if any(timeline.time is not None for timeline in timelines):
        clocks |= time_columns(selection.dataset.spec)
    if any(timeline.frame is not None for timeline in timelines):
        clocks["frame"] = None
    return clocks
