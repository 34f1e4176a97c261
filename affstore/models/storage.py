"""A model as files, without pickle: `model.json`, `.npy` arrays, and skops files for scikit-learn learners.

The keys written here are the stored format. The names of classes and fields are not.
"""

import hashlib
import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from affstore.errors import StoreError, listing
from affstore.models.emissions import Emissions, Mixtures, Table
from affstore.models.first_stage import FirstStage
from affstore.models.hmm import Chain
from affstore.models.learners import Learner, Linear
from affstore.models.migration import from_format_1
from affstore.models.model import Model
from affstore.models.pipeline import Fitted
from affstore.models.projection import Projection
from affstore.models.recipe import Trial
from affstore.models.systems import LaterStages
from affstore.models.trees import Trees

MODEL_FORMAT = 2
_INLINE_CELLS = 2000
_TRUSTED = ("sklearn.", "numpy.", "scipy.")
Document = dict[str, Any]


def save_model(model: Model, folder: Path, write: Callable[[Path, np.ndarray], None] = np.save) -> None:
    """Arrays are named by their content, so `write` can tell one that it has already written elsewhere."""
    folder.mkdir(parents=True, exist_ok=True)
    document = {"format_version": MODEL_FORMAT, **_Writer(folder, write).model(model)}
    (folder / "model.json").write_text(json.dumps(document))


def load_model(locate: Callable[[str], Path], trusted: Sequence[str] = ()) -> Model:
    """`locate` gives the path of each file by its name. `trusted` names classes from outside scikit-learn."""
    try:
        document = json.loads(locate("model.json").read_bytes())
        if document["format_version"] > MODEL_FORMAT:
            raise StoreError("This model was saved by a newer affstore. Upgrade affstore to load it.")
        if document["format_version"] == 1:
            document = from_format_1(document)
        return _Reader(locate, trusted).model(document)
    except (OSError, EOFError, ValueError, LookupError, TypeError) as error:
        raise StoreError(
            f"The model's files are missing or damaged ({error}). `retrain` rebuilds it."
        ) from None


@dataclass(frozen=True)
class _Writer:
    folder: Path
    write: Callable[[Path, np.ndarray], None]

    def model(self, model: Model) -> Document:
        fitted, later, about = model.fitted, model.fitted.later, model.about
        (trial,) = later.trials
        return {
            "inputs": {
                "feature_sets": [{"name": key, "columns": own} for key, own in model.feature_sets.items()],
                "missing_markers": about["markers"],
                "spec": model.spec,
                "steps": model.steps,
                "steps_recorded": model.steps_recorded,
            },
            "target": {
                "dimension": fitted.dimension,
                "rule": about["levels"],
                "level_names": model.level_names,
                "level_values": self.array(model.level_values),
                "delay": float(about["delay"]),
            },
            "preprocess": {
                "normalise_by": fitted.own_scale,
                "views": [self.projection(stage.projection) for stage in fitted.first],
            },
            "classifiers": [self.classifiers(stage, fitted.dimension) for stage in fitted.first],
            "system": {
                "name": trial.system,
                "k_min": int(trial.k_min),
                "k_max": int(later.k_max),
                "evidence_weight": later.weight,
            },
            "hmm": {
                "level_counts": self.array(later.chain.level_counts),
                "transition_counts": self.array(later.chain.pair_counts),
                "decoder": later.chain.decoder,
                "lag": int(later.chain.lag),
                "balance": later.chain.balance,
            },
            "emissions": {
                "channels": [
                    [{"k": int(k), **self.emissions(one)} for k, one in by_k.items()]
                    for by_k in later.channels
                ],
                "fusion": [self.emissions(table) for tables in later.fusion for table in tables],
            },
            "provenance": {
                "dataset": about["dataset"],
                "sequences": about["sequences"],
                "subjects": about["subjects"],
                "recordings": about["recordings"],
                "search": fitted.choice,
            },
        }

    def projection(self, projection: Projection) -> Document:
        return {
            "mean": self.array(projection.mean),
            "scale": self.array(projection.factor),
            "components": self.array(projection.axes),
        }

    def classifiers(self, stage: FirstStage, dimension: str) -> list[Document]:
        learners = [self.learner(learner) for learner in stage.learners[dimension]]
        if not stage.k:
            return learners
        pool = {"vectors": self.array(stage.vectors), "levels": self.array(stage.levels[dimension])}
        return [{"type": "knn", "k": int(stage.k), **pool}, *learners]

    def learner(self, learner: Learner) -> Document:
        estimator, common = learner.estimator, {"levels": self.array(learner.seen)}
        if isinstance(estimator, Linear):
            return common | {
                "type": "linear",
                "coefficients": self.array(estimator.coefficients),
                "intercepts": self.array(estimator.intercepts),
            }
        if isinstance(estimator, Trees):
            return common | {
                "type": "trees",
                "baseline": self.array(estimator.baseline),
                "roots": self.array(estimator.roots),
                "nodes": self.array(estimator.links),
                "node_values": self.array(estimator.numbers),
            }
        import skops.io

        path = self.folder / f"learner{len(list(self.folder.glob('*.skops')))}.skops"
        skops.io.dump(estimator, path)
        return common | {"type": "skops", "file": path.name}

    def emissions(self, emissions: Emissions) -> Document:
        if isinstance(emissions, Table):
            return {"type": "categorical", "probabilities": self.array(emissions.probabilities)}
        return {
            "type": "gaussian_mixture",
            "weights": self.array(emissions.weights),
            "means": self.array(emissions.means),
            "precisions_cholesky": self.array(emissions.whiteners),
            "low": self.array(emissions.low),
            "high": self.array(emissions.high),
        }

    def array(self, array: np.ndarray | None) -> Any:
        if array is None:
            return None
        if array.size <= _INLINE_CELLS:
            return {"values": array.ravel().tolist(), "dtype": array.dtype.name, "shape": array.shape}
        content = hashlib.sha256(f"{array.dtype}{array.shape}".encode())
        content.update(np.ascontiguousarray(array).data)
        path = self.folder / f"{content.hexdigest()[:24]}.npy"
        self.write(path, array)
        return {"npy": path.name}


@dataclass(frozen=True)
class _Reader:
    locate: Callable[[str], Path]
    trusted: Sequence[str]

    def model(self, document: Document) -> Model:
        inputs, target, provenance = document["inputs"], document["target"], document["provenance"]
        views = zip(document["preprocess"]["views"], document["classifiers"], strict=True)
        fitted = Fitted(
            dimension=target["dimension"],
            own_scale=document["preprocess"]["normalise_by"],
            first=[self.first_stage(view, classifiers, target) for view, classifiers in views],
            later=self.later_stages(document["system"], document["hmm"], document["emissions"]),
            choice=provenance["search"],
        )
        return Model(
            fitted=fitted,
            feature_sets={one["name"]: one["columns"] for one in inputs["feature_sets"]},
            level_names=target["level_names"],
            level_values=self.array(target["level_values"]),
            about={
                "levels": target["rule"],
                "delay": target["delay"],
                "dataset": provenance["dataset"],
                "sequences": provenance["sequences"],
                "subjects": provenance["subjects"],
                "recordings": provenance["recordings"],
                "markers": inputs["missing_markers"],
            },
            spec=inputs["spec"],
            steps=tuple(inputs["steps"]) if inputs["steps"] else None,
            steps_recorded=inputs["steps_recorded"],
        )

    def first_stage(self, view: Document, classifiers: list[Document], target: Document) -> FirstStage:
        projection = Projection(
            mean=self.array(view["mean"]),
            factor=self.array(view["scale"]),
            axes=self.array(view["components"]),
        )
        k, vectors, levels = 0, np.empty((0, projection.width), np.float32), np.empty(0, np.int8)
        learners = []
        for stored in classifiers:
            if stored["type"] == "knn":
                k, vectors, levels = stored["k"], self.array(stored["vectors"]), self.array(stored["levels"])
            else:
                seen = self.array(stored["levels"])
                learners.append(Learner(self.estimator(stored), seen, len(target["level_names"])))
        dimension = target["dimension"]
        return FirstStage(projection, k, vectors, {dimension: levels}, {dimension: learners})

    def estimator(self, stored: Document) -> Any:
        if stored["type"] == "linear":
            return Linear(self.array(stored["coefficients"]), self.array(stored["intercepts"]))
        if stored["type"] == "trees":
            return Trees(*(self.array(stored[key]) for key in ("baseline", "roots", "nodes", "node_values")))
        return _load_learner(self.locate(stored["file"]), self.trusted)

    def later_stages(self, system: Document, hmm: Document, emissions: Document) -> LaterStages:
        chain = Chain(
            level_counts=self.array(hmm["level_counts"]),
            pair_counts=self.array(hmm["transition_counts"]),
            decoder=hmm["decoder"],
            lag=hmm["lag"],
            balance=hmm["balance"],
        )
        return LaterStages(
            chain=chain,
            trials=[Trial(system["name"], system["k_min"])],
            k_max=system["k_max"],
            channels=[{one["k"]: self.emissions(one) for one in source} for source in emissions["channels"]],
            fusion=[[Table(self.array(one["probabilities"])) for one in emissions["fusion"]]],
            weight=system["evidence_weight"],
        )

    def emissions(self, stored: Document) -> Emissions:
        if stored["type"] == "categorical":
            return Table(self.array(stored["probabilities"]))
        keys = ("weights", "means", "precisions_cholesky", "low", "high")
        return Mixtures(*(self.array(stored[key]) for key in keys))

    def array(self, stored: Document | None) -> Any:
        if stored is None:
            return None
        if "npy" in stored:
            return np.load(self.locate(stored["npy"]), allow_pickle=False)
        return np.array(stored["values"], stored["dtype"]).reshape(stored["shape"])


def _load_learner(path: Path, trusted: Sequence[str]) -> Any:
    import skops.io

    needed = skops.io.get_untrusted_types(file=path)
    if others := [name for name in needed if not name.startswith(_TRUSTED) and name not in trusted]:
        raise StoreError(
            f"Loading this model would run {listing(others)}. If you trust that code, "
            f"load it with store.model(..., trusted={others})."
        )
    return skops.io.load(path, trusted=needed)
