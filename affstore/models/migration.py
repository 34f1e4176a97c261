"""Reading a model of format 1, which was stored under the class and field names of release 0.1.0.

Those names live on only here. The saved files are never rewritten. Both formats store arrays alike.
"""

from typing import Any

Document = dict[str, Any]


def from_format_1(document: Document) -> Document:
    """The same model as a document of format 2."""
    model = _plain(document["model"])
    fitted, about = model["fitted"], model["about"]
    later, dimension = fitted["later"], fitted["dimension"]
    chain, (trial,) = later["chain"], later["trials"]
    projections = [stage["projection"] for stage in fitted["first"]]
    return {
        "format_version": 2,
        "inputs": {
            "feature_sets": [{"name": key, "columns": own} for key, own in model["feature_sets"].items()],
            "missing_markers": about["markers"],
            "spec": None,
            "steps": None,
            "steps_recorded": False,
        },
        "target": {
            "dimension": dimension,
            "rule": about["levels"],
            "level_names": model["level_names"],
            "level_values": model["level_values"],
            "delay": about["delay"],
        },
        "preprocess": {
            "normalise_by": fitted["own_scale"],
            "views": [
                {"mean": one["mean"], "scale": one["factor"], "components": one["axes"]}
                for one in projections
            ],
        },
        "classifiers": [_classifiers(stage, dimension) for stage in fitted["first"]],
        "system": {
            "name": trial["system"],
            "k_min": trial["k_min"],
            "k_max": later["k_max"],
            "evidence_weight": later["weight"],
        },
        "hmm": {
            "level_counts": chain["level_counts"],
            "transition_counts": chain["pair_counts"],
            "decoder": chain["decoder"],
            "lag": chain["lag"],
            "balance": chain["balance"],
        },
        "emissions": {
            "channels": [
                [{"k": k, **_emissions(one)} for k, one in by_k.items()] for by_k in later["channels"]
            ],
            "fusion": [_emissions(table) for tables in later["fusion"] for table in tables],
        },
        "provenance": {
            "dataset": about["dataset"],
            "sequences": about["sequences"],
            "subjects": about["subjects"],
            "recordings": about["recordings"],
            "search": fitted["choice"],
        },
    }


def _plain(value: Any) -> Any:
    """Unwrap objects and dicts. An object becomes its fields, with its class under `kind`."""
    match value:
        case {"kind": kind, "fields": fields}:
            return {"kind": kind} | {name: _plain(item) for name, item in fields.items()}
        case {"items": items}:
            return {key: _plain(item) for key, item in items}
        case list():
            return [_plain(item) for item in value]
    return value


def _classifiers(stage: Document, dimension: str) -> list[Document]:
    learners = [
        {"levels": one["seen"], **_estimator(one["estimator"])} for one in stage["learners"][dimension]
    ]
    if not stage["k"]:
        return learners
    pool = {"vectors": stage["vectors"], "levels": stage["levels"][dimension]}
    return [{"type": "knn", "k": stage["k"], **pool}, *learners]


def _estimator(stored: Document) -> Document:
    if "skops" in stored:
        return {"type": "skops", "file": stored["skops"]}
    if stored["kind"] == "Linear":
        return {"type": "linear", "coefficients": stored["coefficients"], "intercepts": stored["intercepts"]}
    return {
        "type": "trees",
        "baseline": stored["baseline"],
        "roots": stored["roots"],
        "nodes": stored["links"],
        "node_values": stored["numbers"],
    }


def _emissions(stored: Document) -> Document:
    if stored["kind"] == "Table":
        return {"type": "categorical", "probabilities": stored["probabilities"]}
    return {
        "type": "gaussian_mixture",
        "weights": stored["weights"],
        "means": stored["means"],
        "precisions_cholesky": stored["whiteners"],
        "low": stored["low"],
        "high": stored["high"],
    }
