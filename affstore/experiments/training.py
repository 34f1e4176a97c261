"""`train` and `sweep`."""

import json
import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace

import polars as pl
from threadpoolctl import threadpool_limits

from affstore.errors import OptionError, listing
from affstore.experiments import descriptions
from affstore.experiments.evaluation import Outcome, evaluate
from affstore.experiments.experiment import Experiment, prepare
from affstore.experiments.final_models import final_models
from affstore.experiments.recording import Entry, Recorder, Result
from affstore.experiments.request import Request
from affstore.models.config import ModelConfig
from affstore.models.learners import most_units
from affstore.models.model import Model
from affstore.models.search import CANDIDATES
from affstore.result_warnings import Warnings
from affstore.tracking.pictures import Curves
from affstore.tracking.runs import NewRun
from affstore.workers import cores

log = logging.getLogger("affstore")
CONFIG, SEQUENCES = "options.toml", "sequences.json"
_OWN_STATISTICS = {
    "subject": "each subject's own feature means and SDs",
    "sequence": "each sequence's own feature means and SDs",
    "running": "each sequence's own feature means and SDs so far",
}


def train(recorder: Recorder, request: Request, tags: Mapping[str, str] | None = None) -> pl.DataFrame:
    with _prepared(recorder, request) as (request, experiments):
        if request.register and len(request.dimension) * len(request.system) > 1:
            raise OptionError("--register takes one model. Name one --dimension and one --system.")
        entries = []
        for experiment, outcomes in _evaluate(recorder, request, experiments, request.configs()):
            for outcome, model in zip(outcomes, final_models(experiment, outcomes, request), strict=True):
                entries.append(_trained_entry(experiment, outcome, request, model, tags or {}))
        return _record(recorder, request, experiments, entries)


def sweep(recorder: Recorder, request: Request) -> pl.DataFrame:
    configs = request.configs()
    if {"auto", "pooled"} & set(request.system) or "knn" not in configs[0].classifier:
        raise OptionError(
            "A sweep varies k for k-NN in the papers' systems, and saves no model. Use `train`."
        )
    lowest, highest = configs[0].k
    configs = [replace(config, k=(k, highest)) for config in configs for k in range(lowest, highest + 1)]
    with _prepared(recorder, request) as (request, experiments):
        entries = []
        for experiment, outcomes in _evaluate(recorder, request, experiments, configs):
            for dimension in experiment.truths:
                own = [outcome for outcome in outcomes if outcome.held_out.dimension == dimension]
                entries += _swept_entries(experiment, own, request)
        log.info("Each best k was chosen on the scored data, so its score is optimistic.")
        parent = NewRun(
            f"sweep k={lowest}:{highest} cv={request.cv}", request.params(), dict(entries[0].run.tags)
        )
        parent.texts[CONFIG] = request.toml()
        parent.description, parent.inputs = entries[0].run.description, entries[0].run.inputs
        parent.curves = {f"{metric}_by_k": _curves(entries, metric) for metric in ("ua", "wa")}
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
    for note in dict.fromkeys(
        entry.run.tags.get(kind) for entry in entries for kind in ("sampled", "own_statistics")
    ):
        if note:
            log.info("%s", note)
    entries.sort(key=lambda entry: request.dimension.index(entry.run.params["dimension"]))
    return recorder.record(experiments[0].plan.selection.dataset, entries, parent)


def _trained_entry(
    experiment: Experiment, outcome: Outcome, request: Request, model: Model, tags: Mapping[str, str]
) -> Entry:
    result = Result(outcome.held_out, outcome.config.system, outcome.system)
    entry = _entry(experiment, outcome, request, [result], result.name)
    run = entry.run
    run.tags |= tags
    run.metrics, run.matrices, run.model = result.metrics(), result.matrices(), model
    run.texts[SEQUENCES] = descriptions.sequence_list(experiment.plan)
    if outcome.choices:
        chosen = model.provenance.search
        by_fold = [choice.as_dict() for choice in outcome.choices[: len(experiment.plan.folds)]]
        run.texts["auto.json"] = json.dumps({"model": chosen, "folds": by_fold}, indent=1)
        run.tags["auto_reason"] = chosen["reason"]
        summary = ", ".join(f"{name} {run.params[name]}" for name in CANDIDATES)
        log.info("auto for %s: %s. %s", model.dimension, summary, chosen["reason"])
    return entry


def _swept_entries(experiment: Experiment, outcomes: Sequence[Outcome], request: Request) -> list[Entry]:
    """One dimension's run for each system."""
    entries, bests, dimension = [], [], outcomes[0].held_out.dimension
    for system in request.system:
        own = [outcome for outcome in outcomes if outcome.config.system == system]
        results = [Result(outcome.held_out, system, outcome.system) for outcome in own]
        best = max(results, key=lambda result: result.held_out.row["ua"])
        best_ua, best_k = best.held_out.row["ua"], best.system.ks[0]
        name = "{} {} sweep k={}:{}".format(dimension, system, *own[0].config.k)
        entry = _entry(experiment, own[0], request, results, name)
        entry.run.metrics = [
            metric for result in results for metric in result.metrics(result.system.ks[0], "_by_k")
        ]
        entry.run.metrics += [("best_ua", best_ua, 0), ("best_k", best_k, 0)]
        entry.run.tags["best_k"] = "chosen on the scored data, so best_ua is optimistic"
        entries.append(entry)
        bests.append(f"{system} {best_ua:.3f} (k={best_k})")
    log.info("Best UA for %s: %s.", dimension, listing(bests))
    return entries


def _curves(entries: Sequence[Entry], metric: str) -> Curves:
    panels: dict[str, dict[str, list[float]]] = {}
    for entry in entries:
        scores = [result.held_out.row[metric] for result in entry.results]
        panels.setdefault(entry.run.params["dimension"], {})[entry.run.params["system"]] = scores
    ks = [result.system.ks[0] for result in entries[0].results]
    return Curves(f"Held-out {metric.upper()} against k", "lowest k", ks, panels)


def _entry(
    experiment: Experiment, outcome: Outcome, request: Request, results: list[Result], name: str
) -> Entry:
    dimension, dataset = outcome.held_out.dimension, experiment.plan.selection.dataset
    request = replace(request, dimension=(dimension,), system=(outcome.config.system,))
    rule = dataset.rule(dimension)
    levels = {"levels": rule.resolved, "level_rule": rule.rule}
    asked = request.params() | levels
    params, searched = asked, []
    if outcome.choices:
        searched = [option for option in CANDIDATES if option not in request.model_options]
        params = request.params(outcome.choices[-1].config) | levels | {"searched": ",".join(searched)}
    plan = experiment.plan
    run = NewRun(
        descriptions.run_name(name, asked, searched, dataset),
        params | descriptions.splits_used(plan),
        _notes(experiment, outcome),
        descriptions.describe_plan(plan, request.group_by),
        descriptions.plan_inputs(plan),
        texts={CONFIG: request.toml(without=searched)},
    )
    warnings = Warnings(experiment.warnings[dimension])
    if outcome.too_little:
        warnings.add(
            "too_little_to_scale",
            f"For {name}, {len(outcome.too_little):,} held-out sequence(s) were scaled by too few units of "
            f"their own, which lowers the scores: {listing(sorted(outcome.too_little), 5)}.",
        )
    return Entry(run, results, warnings, asked)


def _notes(experiment: Experiment, outcome: Outcome) -> dict[str, str]:
    """What else a reader of the scores should know, as tags."""
    folds = experiment.plan.folds
    used = [choice.config for choice in outcome.choices[: len(folds)]] or [outcome.config] * len(folds)
    notes = {"folds": str(len(folds))}
    largest = max(experiment.data.lengths[fold.train].sum() for fold in folds) * outcome.config.sample
    learners = {str(one): most_units(one) for config in used for one in config.classifier if one != "knn"}
    sampled = [f"{name} at most {limit:,}" for name, limit in learners.items() if limit < largest]
    if sampled:
        notes["sampled"] = (
            f"Learners that cannot stream take a seeded sample of the training units: {listing(sampled)}."
        )
    scaled = [_OWN_STATISTICS[config.scale_by] for config in used if config.scale_by]
    if scaled:
        notes["own_statistics"] = (
            f"In {len(scaled)} of {len(folds)} fold(s), the held-out data was scaled by "
            f"{' or '.join(dict.fromkeys(scaled))}."
        )
    return notes
