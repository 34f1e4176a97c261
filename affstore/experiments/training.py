"""`train` and `sweep`."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace

import polars as pl
from threadpoolctl import threadpool_limits

from affstore.errors import OptionError
from affstore.experiments.entries import CONFIG, NOTES, curves, swept_entries, trained_entry
from affstore.experiments.evaluation import Outcome, evaluate
from affstore.experiments.experiment import Experiment, prepare
from affstore.experiments.final_models import final_models
from affstore.experiments.recording import Entry, Recorder
from affstore.experiments.request import Request
from affstore.models.config import ModelConfig
from affstore.tracking.runs import NewRun
from affstore.workers import cores

log = logging.getLogger("affstore")


def train(recorder: Recorder, request: Request, tags: Mapping[str, str] | None = None) -> pl.DataFrame:
    with _prepared(recorder, request) as (request, experiments):
        if request.register and len(request.dimension) * len(request.system) > 1:
            raise OptionError("--register takes one model. Name one --dimension and one --system.")
        entries = []
        for experiment, outcomes in _evaluate(recorder, request, experiments, request.configs()):
            for outcome, model in zip(outcomes, final_models(experiment, outcomes, request), strict=True):
                entries.append(trained_entry(experiment, outcome, request, model, tags or {}))
        return _record(recorder, request, experiments, entries)


def sweep(recorder: Recorder, request: Request) -> pl.DataFrame:
    configs = request.configs()
    if {"auto", "pooled"} & set(request.system) or "knn" not in configs[0].classifier:
        raise OptionError(
            "A sweep varies k for k-NN in the papers' systems, and saves no model. Use `train`."
        )
    if request.target == "value":
        raise OptionError("A sweep scores levels, as the papers do. Use `train` for --target value.")
    lowest, highest = configs[0].k
    configs = [replace(config, k=(k, highest)) for config in configs for k in range(lowest, highest + 1)]
    with _prepared(recorder, request) as (request, experiments):
        entries = []
        for experiment, outcomes in _evaluate(recorder, request, experiments, configs):
            for dimension in experiment.truths:
                own = [outcome for outcome in outcomes if outcome.held_out.dimension == dimension]
                entries += swept_entries(experiment, own, request)
        log.info("Each best k was chosen on the scored data, so its score is optimistic.")
        parent = NewRun(
            f"sweep k={lowest}:{highest} cv={request.cv}", request.params(), dict(entries[0].run.tags)
        )
        parent.texts[CONFIG] = request.toml()
        parent.description, parent.inputs = entries[0].run.description, entries[0].run.inputs
        parent.curves = {f"{metric}_by_k": curves(entries, metric) for metric in ("ua", "wa")}
        return _record(recorder, request, experiments, entries, parent)


@contextmanager
def _prepared(recorder: Recorder, request: Request) -> Iterator[tuple[Request, list[Experiment]]]:
    """Choose the data, and keep its files in place until the block ends."""
    limit = nullcontext() if request.jobs is None else threadpool_limits(cores(request.jobs))
    with recorder.warehouse.snapshot(request.dataset) as snapshot, limit:
        yield prepare(snapshot, request)


def _evaluate(
    recorder: Recorder, request: Request, experiments: Sequence[Experiment], configs: Sequence[ModelConfig]
) -> list[tuple[Experiment, list[Outcome]]]:
    if recorder.track:
        recorder.connection.folder.check_room(request.dataset)  # now, rather than after hours of fitting
    # MLflow can load meanwhile, unless the fitting uses scikit-learn or has no second core.
    only_neighbours = configs[0].classifier == ("knn",) and "auto" not in request.system
    alongside = only_neighbours and not request.scheduler and request.jobs != 1
    with recorder.connection.opening(alongside=alongside) if recorder.track else nullcontext():
        with_models = recorder.command == "train"
        return [(one, evaluate(one, request, configs, with_models=with_models)) for one in experiments]


def _record(
    recorder: Recorder,
    request: Request,
    experiments: Sequence[Experiment],
    entries: list[Entry],
    parent: NewRun | None = None,
) -> pl.DataFrame:
    for note in dict.fromkeys(entry.run.tags.get(kind) for entry in entries for kind in NOTES):
        if note:
            log.info("%s", note)
    entries.sort(key=lambda entry: request.dimension.index(entry.run.params["dimension"]))
    return recorder.record(experiments[0].plan.selection.dataset, entries, parent)
