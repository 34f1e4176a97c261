"""How a run explains itself in MLflow: its name, and what it was fitted and scored on."""

import json
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from affstore.experiments.folds import Plan
from affstore.experiments.request import default_params
from affstore.experiments.selection import Selection
from affstore.tracking.runs import DataInput
from affstore.warehouse.manifest import Dataset, digest

_LONGEST_VALUE = 30


def run_name(start: str, params: Mapping[str, str], searched: Collection[str], dataset: Dataset) -> str:
    """Whatever is not the default goes into the name, so that runs can be told apart in a list."""
    usual = default_params(dataset.name) | {"set": ",".join(dataset.feature_sets)}
    named = ("dimension", "system", "k", *searched)
    shown = {key: params[key] for key in usual if params[key] != usual[key] and key not in named}
    if "levels" in params:
        rule = dataset.rule(params["dimension"])
        shown["levels"] = ",".join(f"{cut:.4g}" for cut in rule.cuts) or rule.rule
    return " ".join([start, *(f"{key}={_shortened(value)}" for key, value in shown.items())])


def describe(selection: Selection) -> str:
    """Such as `devel (64 sequences of 8 subjects)`."""
    subjects = len(set(selection.subjects) - {None})
    people = _counted(subjects, "subject") if subjects else "unknown subjects"
    return f"{_splits(selection)} ({_counted(len(selection.names), 'sequence')} of {people})"


def describe_plan(plan: Plan, group_by: str) -> str:
    fitted, scored = _sides(plan)
    if plan.cv != "split":
        return f"Cross-validated in {len(plan.folds)} folds by {group_by} on {describe(scored)}."
    trained = plan.selection.part(plan.folds[0].train)
    refitted = "" if fitted.names == trained.names else f" The saved model is fitted on {_splits(fitted)}."
    return f"Fitted on {describe(trained)}, and scored on {describe(scored)}.{refitted}"


def splits_used(plan: Plan) -> dict[str, str]:
    fitted, scored = _sides(plan)
    return {"fit_on": _splits(fitted), "score_on": _splits(scored)}


def plan_inputs(plan: Plan) -> list[DataInput]:
    fitted, scored = _sides(plan)
    if plan.cv != "split":
        return [data_input(scored, "cross-validation")]
    return [data_input(fitted, "training"), data_input(scored, "evaluation")]


def data_input(selection: Selection, context: str) -> DataInput:
    profile = {
        "num_rows": int(selection.lengths.sum()),
        "sequences": len(selection.names),
        "subjects": len(set(selection.subjects) - {None}),
    }
    name = f"{selection.dataset.name}: {_splits(selection)}"[:200]
    return DataInput(name, digest(contents(selection))[:8], context, profile)


def contents(selection: Selection) -> dict[str, str]:
    """A hash of each sequence, by which `retrain` knows what has changed."""
    return {name: selection.dataset.sequences[name].content for name in selection.names}


def sequence_list(plan: Plan) -> str:
    """`sequences.json`: whether the saved model is fitted on each sequence, and the fold that scored it."""
    entries: dict[str, Any] = {}
    for place, (name, content) in enumerate(contents(plan.selection).items()):
        fold = next((number for number, one in enumerate(plan.folds) if one.held_out[place]), None)
        entries[name] = {"fitted_on": bool(plan.final[place]), "scored_in_fold": fold, "content": content}
    return json.dumps(entries, indent=1)


def listed_contents(text: bytes) -> dict[str, str]:
    """Read `sequences.json`, in which 0.1.0 wrote only the hashes."""
    return {
        name: entry if isinstance(entry, str) else entry["content"]
        for name, entry in json.loads(text).items()
    }


def _sides(plan: Plan) -> tuple[Selection, Selection]:
    """What the saved model is fitted on, and what is scored."""
    scored = np.any([fold.held_out for fold in plan.folds], axis=0)
    return plan.selection.part(plan.final), plan.selection.part(scored)


def _splits(selection: Selection) -> str:
    return ",".join(sorted({split or "no split" for split in selection.splits}))


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + ("" if count == 1 else "s")


def _shortened(value: str) -> str:
    """A long value's start, and a hash that tells it from another with that start."""
    return value if len(value) <= _LONGEST_VALUE else f"{value[: _LONGEST_VALUE - 5]}…{digest(value)[:4]}"
