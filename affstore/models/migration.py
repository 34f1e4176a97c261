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
    chain = later["chain"]
    return {
        "format_version": 2,
        "inputs": {
            "feature_sets": [{"name": key, "columns": own} for key, own in model["feature_sets"].items()],
            "missing_markers": about["markers"],
            "spec": None,
            "clocks": {},
            "steps": None,
            "ranges": [],
        },
        "target": {
            "dimension": dimension,
            "rule": about["levels"],
            "level_names": model["level_names"],
            "level_values": model["level_values"],
            "delay": about["delay"],
        },
        "preprocess": {
            "group_scaling": _group_scaling(fitted["own_scale"], chain, about),
            "views": [_view(stage["projection"], chain) for stage in fitted["first"]],
        },
        "classifiers": [_classifiers(stage, dimension) for stage in fitted["first"]],
        "system": _system(later, max(stage["k"] for stage in fitted["first"])),
        "hmm": {
            "level_counts": chain["level_counts"],
            "transition_counts": chain["pair_counts"],
            "decoder": chain["decoder"],
            "lag": chain["lag"],
            "balance": chain["balance"],
            "smoothing": 1.0,
            "phases": None,
        },
        "postprocess": None,
        "provenance": {
            "dataset": about["dataset"],
            "sequences": about["sequences"],
            "subjects": about["subjects"],
            "recordings": dict.fromkeys(about["recordings"], ""),
            "search": fitted["choice"],
            "from_format_1": True,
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


def _view(projection: Document, chain: Document) -> Document:
    return {
        "mean": projection["mean"],
        "scale": projection["factor"],
        "components": projection["axes"],
        "explained_variance": None,
        "context": {
            "widths": [],
            "columns": 0,
            "lag": chain["lag"] if chain["decoder"] == "online" else None,
        },
    }


def _group_scaling(by: str | None, chain: Document, about: Document) -> Document:
    """Format 1 has no subject's statistics. Half of the mean subject's units is the nearest to a minimum."""
    groups = len(about["subjects"] or about["sequences"])
    min_units = sum(chain["level_counts"]["values"]) // groups // 2 if by == "subject" else 2
    return {"by": by, "subjects": [], "means": [], "scales": [], "min_units": max(2, min_units)}


def _system(later: Document, neighbours: int) -> Document:
    ((trial,), k_max) = later["trials"], later["k_max"]
    name, k_min = trial["system"], trial["k_min"]
    if name == "auto":
        k = neighbours or k_max
        return {"name": "pooled", "k_min": k, "k_max": k, "evidence_weight": later["weight"]}
    # Channels were stored by their k, and a learner's only one as 0.
    channels = [[_emissions(by_k[k]) for k in sorted(by_k)] for by_k in later["channels"]]
    fusion = [_emissions(table) for tables in later["fusion"] for table in tables]
    return {
        "name": name,
        "k_min": k_min,
        "k_max": k_max if name in ("b", "c") else k_min,
        "emissions": [own[0] for own in channels] if name == "a" else fusion,
        "channel_emissions": channels,
    }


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
