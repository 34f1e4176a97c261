"""Turning the outcomes of `train` and `sweep` into runs, with their names, parameters and notes."""

import json
import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace

from affstore.errors import listing
from affstore.experiments import descriptions
from affstore.experiments.evaluation import Outcome
from affstore.experiments.experiment import Experiment
from affstore.experiments.recording import Entry, Result
from affstore.experiments.request import Request
from affstore.models.learners import most_units
from affstore.models.model import Model
from affstore.models.search import CANDIDATES, searchable
from affstore.result_warnings import Warnings
from affstore.tracking.pictures import Curves
from affstore.tracking.runs import NewRun

log = logging.getLogger("affstore")
CONFIG, SEQUENCES = "options.toml", "sequences.json"
NOTES = ("pca", "sampled", "own_statistics")  # the tags that are also said
_OWN_STATISTICS = {
    "subject": "each subject's own feature means and SDs",
    "sequence": "each sequence's own feature means and SDs",
    "running": "each sequence's own feature means and SDs so far",
}


def trained_entry(
    experiment: Experiment, outcome: Outcome, request: Request, model: Model, tags: Mapping[str, str]
) -> Entry:
    result = Result(outcome.held_out, outcome.config.system, outcome.system)
    entry = _entry(experiment, outcome, request, [result], result.name)
    run = entry.run
    run.tags |= tags
    run.metrics += result.metrics()
    run.matrices, run.model = result.matrices(), model
    run.texts[SEQUENCES] = descriptions.sequence_list(experiment.plan)
    _describe_fit(run, model)
    if outcome.choices:
        chosen = model.provenance.search
        by_fold = [choice.as_dict() for choice in outcome.choices[: len(experiment.plan.folds)]]
        run.texts["auto.json"] = json.dumps({"model": chosen, "folds": by_fold}, indent=1)
        run.tags["auto_reason"] = chosen["reason"]
        summary = ", ".join(f"{name} {run.params[name] or 'none'}" for name in searchable(request.target))
        log.info("auto for %s: %s. %s", model.dimension, summary, chosen["reason"])
    return entry


def _describe_fit(run: NewRun, model: Model) -> None:
    """Note what the saved model found besides its weights."""
    finish, steps = model.pipeline.postprocessing, model.inputs.steps
    if finish:
        seconds = f" ({finish.delay * sum(steps) / 2:.3g} s)" if steps else ""
        run.metrics += [("delay_units", finish.delay, 0), ("smoothing_units", 2 * finish.reach + 1, 0)]
        log.info(
            "%s for %s finds the ratings %d unit(s) late%s, and averages its estimates over %d unit(s).",
            *(model.system, model.dimension, finish.delay, seconds, 2 * finish.reach + 1),
        )


def swept_entries(experiment: Experiment, outcomes: Sequence[Outcome], request: Request) -> list[Entry]:
    """One dimension's run for each system."""
    entries, bests, dimension = [], [], outcomes[0].held_out.dimension
    for system in request.system:
        own = [outcome for outcome in outcomes if outcome.config.system == system]
        results = [Result(outcome.held_out, system, outcome.system) for outcome in own]
        best = max(results, key=lambda result: result.held_out.row["ua"])
        best_ua, best_k = best.held_out.row["ua"], best.system.ks[0]
        name = "{} {} sweep k={}:{}".format(dimension, system, *own[0].config.k)
        entry = _entry(experiment, own[0], request, results, name)
        entry.run.metrics += [
            metric for result in results for metric in result.metrics(result.system.ks[0], "_by_k")
        ]
        entry.run.metrics += [("best_ua", best_ua, 0), ("best_k", best_k, 0)]
        entry.run.tags["best_k"] = "chosen on the scored data, so best_ua is optimistic"
        entries.append(entry)
        bests.append(f"{system} {best_ua:.3f} (k={best_k})")
    log.info("Best UA for %s: %s.", dimension, listing(bests))
    return entries


def curves(entries: Sequence[Entry], metric: str) -> Curves:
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
    levels = {"levels": rule.resolved, "level_rule": rule.rule} if request.target == "level" else {}
    asked = request.params() | levels
    params, searched, unbound = asked, [], []
    if outcome.choices:
        unbound = [option for option in CANDIDATES if option not in request.model_options]
        searched = [option for option in unbound if option in searchable(request.target)]
        params = request.params(outcome.choices[-1].config) | levels | {"searched": ",".join(searched)}
    plan = experiment.plan
    run = NewRun(
        descriptions.run_name(name, asked, searched, dataset),
        params | descriptions.splits_used(plan),
        _notes(experiment, outcome),
        descriptions.describe_plan(plan, request.group_by),
        descriptions.plan_inputs(plan),
        texts={CONFIG: request.toml(without=unbound)},
    )
    for view, projection in enumerate(outcome.projections):
        if projection.explained_variance is not None:
            run.metrics.append(
                ("explained_variance" + (f"_{view + 1}" if view else ""), projection.explained_variance, 0)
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
    kept = [
        f"{one.width:,} components of {len(one.mean):,} features keep {one.explained_variance:.1%}"
        for one in outcome.projections
        if one.explained_variance is not None
    ]
    if kept:
        notes["pca"] = f"PCA: {'; '.join(kept)} of the training variance."
    return notes
