"""`train` and `sweep`."""

import json
import logging
from collections.abc import Mapping
from copy import deepcopy
from dataclasses import replace

import polars as pl

from affstore.errors import OptionError, listing
from affstore.experiments.evaluation import Experiment, Key, experiment
from affstore.experiments.options import TrainOptions
from affstore.experiments.recording import Call, Result
from affstore.experiments.scoring import Scored
from affstore.experiments.selection import Selection
from affstore.models.learners import most_units
from affstore.models.model import Model
from affstore.models.pipeline import Fitted
from affstore.models.recipe import Trial
from affstore.tracking.runs import NewRun

log = logging.getLogger("affstore")
_OWN_STATISTICS = {
    "subject": "each subject's own feature means and SDs",
    "sequence": "each sequence's own feature means and SDs",
    "running": "each sequence's own feature means and SDs so far",
}
CONFIG, SEQUENCES = "options.toml", "sequences.json"


def train(call: Call, options: TrainOptions, tags: Mapping[str, str] | None = None) -> pl.DataFrame:
    with experiment(call.warehouse, options) as setup:
        if options.register and len(setup.truths) * len(options.system) > 1:
            raise OptionError("--register takes one model. Name one --dimension and one --system.")
        trials = [options.trial(system) for system in options.system]
        scored, fitted = _evaluate(call, setup, trials, detailed=True)
        notes, runs = _notes(setup) | dict(tags or {}), []
        for (dimension, trial), one in scored.items():
            model = _model(setup, fitted[dimension, trial].only(trial))
            result = Result(one, trial, model.fitted.later)
            run = _run(setup, result, notes, result.name)
            run.metrics, run.matrices, run.model = result.metrics(), result.matrices(), model
            run.texts[SEQUENCES] = json.dumps(contents(setup.offered), indent=1)
            if trial.system == "auto":
                _explain_auto(run, result, model.fitted)
            runs.append((run, [result]))
        return call.record(setup.offered.dataset, runs)


def sweep(call: Call, options: TrainOptions) -> pl.DataFrame:
    if "auto" in options.system or "knn" not in options.classifier or options.register:
        raise OptionError(
            "A sweep varies k for k-NN in the papers' systems, and saves no model. Use `train`."
        )
    ks = range(options.k_min, options.k_max + 1)
    with experiment(call.warehouse, options) as setup:
        scored, fitted = _evaluate(
            call, setup, [Trial(system, k) for system in options.system for k in ks], detailed=False
        )
        notes, runs = _notes(setup) | {"best_k": "chosen on the scored data, so best_ua is optimistic"}, []
        for dimension in setup.truths:
            bests = []
            for system in options.system:
                keys = [(dimension, Trial(system, k)) for k in ks]
                results = [Result(scored[key], key[1], fitted[key].later) for key in keys]
                best = max(results, key=lambda result: result.scored.row["ua"])
                run = _run(setup, best, notes, f"{dimension} {system} sweep k={options.k}")
                run.metrics = [metric for result in results for metric in result.metrics(result.trial.k_min)]
                run.metrics += [("best_ua", best.scored.row["ua"], 0), ("best_k", best.trial.k_min, 0)]
                runs.append((run, results))
                bests.append(f"{system} {best.scored.row['ua']:.3f} (k={best.trial.k_min})")
            log.info("Best UA for %s: %s.", dimension, listing(bests))
        log.info("Each best k was chosen on the scored data, so its score is optimistic.")
        parent = NewRun(f"sweep k={options.k} cv={setup.plan.cv}", setup.options.params(), dict(notes))
        parent.texts[CONFIG] = setup.options.toml()
        return call.record(setup.offered.dataset, runs, parent)


def _evaluate(
    call: Call, setup: Experiment, trials: list[Trial], *, detailed: bool
) -> tuple[dict[Key, Scored], dict[Key, Fitted]]:
    options = setup.options
    only_neighbours = (
        options.classifier == ("knn",) and "auto" not in options.system and not options.scheduler
    )
    with call.connection.opening(alongside=only_neighbours and options.jobs != 1):
        return setup.evaluate(trials, detailed=detailed)


def contents(selection: Selection) -> dict[str, str]:
    return {name: selection.dataset.sequences[name].content for name in selection.names}


def _run(setup: Experiment, result: Result, tags: Mapping[str, str], name: str) -> NewRun:
    dimension = result.scored.dimension
    options = replace(setup.options, dimension=dimension, system=result.trial.system)
    params, usual = options.params(), TrainOptions(dataset=options.dataset).params()
    # Whatever is not the default goes into the name, so that runs can be told apart in a list.
    unusual = [
        key for key in params if params[key] != usual[key] and key not in ("dimension", "system", "k", "set")
    ]
    if len(setup.columns) < len(setup.offered.dataset.feature_sets):
        unusual.append("set")
    rule = setup.offered.dataset.rule(dimension)
    return NewRun(
        " ".join([name, *(f"{key}={params[key][:30]}" for key in unusual)]),
        params | {"levels": rule.resolved, "level_rule": rule.rule},
        dict(tags),
        texts={CONFIG: options.toml()},
    )


def _notes(setup: Experiment) -> dict[str, str]:
    """What a reader of the scores should know. Each is shown, and logged as a tag."""
    options, notes = setup.options, {}
    largest = max(setup.units.lengths[fold.train].sum() for fold in setup.plan.folds) * options.sample
    limits = {
        str(one): most_units(one) for one in options.classifier if one != "knn" and most_units(one) < largest
    }
    if limits:
        sampled = listing(f"{name} at most {limit:,}" for name, limit in limits.items())
        notes["sampled"] = (
            f"Learners that cannot stream take a seeded sample of the training units: {sampled}."
        )
    if options.own_scale and options.system != ("auto",):
        notes["own_statistics"] = f"Held-out data was scaled by {_OWN_STATISTICS[options.own_scale]}."
    for note in notes.values():
        log.info("%s", note)
    return notes | setup.plan.warnings | {"folds": str(len(setup.plan.folds))}


def _explain_auto(run: NewRun, result: Result, final: Fitted) -> None:
    choices, choice = result.scored.choices, final.choice
    run.texts["auto.json"] = json.dumps({"model": choice, "folds": choices}, indent=1)
    chosen = {key: "+".join(value) if key == "channels" else str(value) for key, value in choice.items()}
    run.tags |= {f"auto_{key}": value for key, value in chosen.items()}
    summary = ", ".join(f"{key} {value}" for key, value in chosen.items() if key != "reason")
    log.info("auto for %s: %s. %s", result.scored.dimension, summary, choice["reason"])
    scales = [
        "running" if one["decoder"] == "online" else one["scale"]
        for one in choices
        if one["scale"] != "standard"
    ]
    if scales:
        ways = " or ".join(_OWN_STATISTICS[scale] for scale in dict.fromkeys(scales))
        note = f"In {len(scales)} of {len(choices)} fold(s), auto scaled the held-out data by {ways}."
        run.tags["own_statistics"] = note
        log.info("%s", note)


def _model(setup: Experiment, fitted: Fitted) -> Model:
    dimension, final = fitted.dimension, setup.plan.selection.part(setup.plan.final)
    about = {
        "levels": final.dataset.rule(dimension).to_dict(),
        "delay": setup.options.delay,
        "dataset": final.dataset.name,
        "sequences": final.names,
        "subjects": sorted(filter(None, set(final.subjects))),
        "recordings": sorted(filter(None, final.recordings(setup.columns))),
        "markers": final.dataset.markers,
    }
    return Model(
        fitted,
        setup.columns,
        setup.level_names(dimension),
        setup.level_values(dimension, setup.plan.final),
        about,
        spec=deepcopy(final.dataset.spec),
        steps=final.steps,
    )
