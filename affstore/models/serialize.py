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
from affstore.models.context import Context
from affstore.models.emissions import Categorical, Emissions, GaussianMixtures
from affstore.models.first_stage import Classifier, FirstStage
from affstore.models.hmm import HMM, Prior
from affstore.models.inputs import Inputs
from affstore.models.knn import KNN, KNNRegressor, Pool
from affstore.models.learners import Learner
from affstore.models.linear import Linear
from affstore.models.migration import from_format_1
from affstore.models.model import Model, Provenance, Target
from affstore.models.pipeline import Pipeline
from affstore.models.postprocessing import Postprocessing
from affstore.models.projection import Projection
from affstore.models.ranges import Ranges
from affstore.models.regressors import Regressor
from affstore.models.scaling import GroupScaling
from affstore.models.systems import OneStage, Pooled, Regression, System, SystemA, SystemB, SystemC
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
        return _Reader(locate, trusted).model(_read_document(locate("model.json")))
    except (OSError, EOFError, ValueError, LookupError, TypeError) as error:
        raise StoreError(
            f"The model's files are missing or damaged ({error}). `retrain` rebuilds it."
        ) from None


def load_provenance(path: Path) -> Provenance:
    """From `model.json` alone, without loading the model."""
    return _provenance(_read_document(path)["provenance"])


def _provenance(stored: Document) -> Provenance:
    return Provenance(
        dataset=stored["dataset"],
        sequences=stored["sequences"],
        subjects=stored["subjects"],
        recordings=stored["recordings"],
        search=stored["search"],
        from_format_1=stored["from_format_1"],
    )


def _read_document(path: Path) -> Document:
    document = json.loads(path.read_bytes())
    if document["format_version"] > MODEL_FORMAT:
        raise StoreError("This model was saved by a newer affstore. Upgrade affstore to load it.")
    return from_format_1(document) if document["format_version"] == 1 else document


@dataclass(frozen=True)
class _Writer:
    folder: Path
    write: Callable[[Path, np.ndarray], None]

    def model(self, model: Model) -> Document:
        pipeline, target, provenance = model.pipeline, model.target, model.provenance
        hmm = pipeline.system.hmm
        return {
            "inputs": self.inputs(model.inputs),
            "target": {
                "dimension": target.dimension,
                "rule": target.rule,
                "level_names": target.level_names,
                "level_values": self.array(target.level_values),
                "delay": target.delay,
            },
            "preprocess": {
                "group_scaling": self.scaling(pipeline.scaling),
                "views": list(map(self.view, pipeline.first_stages)),
            },
            "classifiers": [list(map(self.classifier, stage.classifiers)) for stage in pipeline.first_stages],
            "system": self.system(pipeline.system),
            "hmm": {
                "level_counts": self.array(hmm.prior.counts),
                "transition_counts": self.array(hmm.transition_counts),
                "decoder": hmm.decoder,
                "lag": hmm.lag,
                "balance": hmm.prior.balance,
                "smoothing": hmm.smoothing,
                "phases": self.array(hmm.phases),
            },
            "postprocess": pipeline.postprocessing and self.postprocessing(pipeline.postprocessing),
            "provenance": {
                "dataset": provenance.dataset,
                "sequences": provenance.sequences,
                "subjects": provenance.subjects,
                "recordings": provenance.recordings,
                "search": provenance.search,
                "from_format_1": provenance.from_format_1,
            },
        }

    def inputs(self, inputs: Inputs) -> Document:
        return {
            "feature_sets": [{"name": key, "columns": own} for key, own in inputs.feature_sets.items()],
            "missing_markers": inputs.markers,
            "spec": inputs.spec,
            "clocks": inputs.clocks,
            "steps": inputs.steps,
            "ranges": [
                {"low": self.array(view.low), "high": self.array(view.high), "rms": self.array(view.rms)}
                for view in inputs.ranges
            ],
        }

    def scaling(self, scaling: GroupScaling) -> Document:
        return {
            "by": scaling.by,
            "subjects": scaling.subjects,
            "means": list(map(self.array, scaling.means)),
            "scales": list(map(self.array, scaling.factors)),
            "min_units": scaling.min_units,
        }

    def system(self, system: System) -> Document:
        stored: Document = {"name": system.name, "k_min": system.ks[0], "k_max": system.ks[-1]}
        if isinstance(system, SystemA | SystemB | SystemC):
            stored["emissions"] = list(map(self.emissions, system.emissions))
        if isinstance(system, SystemB):
            stored["channel_emissions"] = [list(map(self.emissions, own)) for own in system.channel_emissions]
        if isinstance(system, Pooled):
            stored["evidence_weight"] = system.weight
        return stored

    def postprocessing(self, postprocessing: Postprocessing) -> Document:
        return {
            "level_values": self.array(postprocessing.level_values),
            "causal": postprocessing.causal,
            "delay_units": postprocessing.delay,
            "reach": postprocessing.reach,
            "raw_mean": postprocessing.raw_mean,
            "mean": postprocessing.mean,
            "low": postprocessing.low,
            "high": postprocessing.high,
            "gain": postprocessing.gain,
        }

    def view(self, stage: FirstStage) -> Document:
        projection, context = stage.projection, stage.context
        return {
            "mean": self.array(projection.mean),
            "scale": self.array(projection.factor),
            "components": self.array(projection.axes),
            "explained_variance": projection.explained_variance,
            "context": {"widths": context.widths, "columns": context.columns, "lag": context.lag},
        }

    def classifier(self, classifier: Classifier) -> Document:
        if isinstance(classifier, Learner):
            return {"levels": self.array(classifier.seen), **self.estimator(classifier.estimator)}
        if isinstance(classifier, Regressor):
            scale = {"value_mean": classifier.mean, "value_sd": classifier.sd}
            return scale | self.estimator(classifier.estimator)
        pool = {"k": classifier.pool.k, "vectors": self.array(classifier.pool.vectors)}
        if isinstance(classifier, KNNRegressor):
            return {"type": "knn_regressor", **pool, "values": self.array(classifier.labels)}
        return {"type": "knn", **pool, "levels": self.array(classifier.labels)}

    def estimator(self, estimator: Any) -> Document:
        if isinstance(estimator, Linear):
            return {
                "type": "linear",
                "coefficients": self.array(estimator.coefficients),
                "intercepts": self.array(estimator.intercepts),
            }
        if isinstance(estimator, Trees):
            return {
                "type": "trees",
                "baseline": self.array(estimator.baseline),
                "roots": self.array(estimator.roots),
                "nodes": self.array(estimator.nodes),
                "node_values": self.array(estimator.node_values),
            }
        import skops.io

        path = self.folder / f"learner{len(list(self.folder.glob('*.skops')))}.skops"
        skops.io.dump(estimator, path)
        return {"type": "skops", "file": path.name}

    def emissions(self, emissions: Emissions) -> Document:
        if isinstance(emissions, Categorical):
            return {"type": "categorical", "probabilities": self.array(emissions.probabilities)}
        return {
            "type": "gaussian_mixture",
            "weights": self.array(emissions.weights),
            "means": self.array(emissions.means),
            "precisions_cholesky": self.array(emissions.precisions_cholesky),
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
        target, preprocess = document["target"], document["preprocess"]
        postprocessing = document["postprocess"] and self.postprocessing(document["postprocess"])
        system = self.system(document["system"], self.hmm(document["hmm"]), for_values=bool(postprocessing))
        stages = tuple(
            FirstStage(
                self.projection(view),
                Context(tuple(view["context"]["widths"]), view["context"]["columns"], view["context"]["lag"]),
                [self.classifier(one, system.hmm.n_levels) for one in own],
            )
            for view, own in zip(preprocess["views"], document["classifiers"], strict=True)
        )
        return Model(
            Pipeline(self.scaling(preprocess["group_scaling"]), stages, system, postprocessing),
            self.inputs(document["inputs"], late_fusion=len(stages) > 1),
            Target(
                dimension=target["dimension"],
                level_names=target["level_names"],
                level_values=self.array(target["level_values"]),
                rule=target["rule"],
                delay=target["delay"],
            ),
            _provenance(document["provenance"]),
        )

    def inputs(self, stored: Document, late_fusion: bool) -> Inputs:
        return Inputs(
            feature_sets={one["name"]: one["columns"] for one in stored["feature_sets"]},
            late_fusion=late_fusion,
            markers=stored["missing_markers"],
            spec=stored["spec"],
            clocks=stored["clocks"],
            steps=tuple(stored["steps"]) if stored["steps"] else None,
            ranges=[
                Ranges(self.array(view["low"]), self.array(view["high"]), self.array(view["rms"]))
                for view in stored["ranges"]
            ],
        )

    def scaling(self, stored: Document) -> GroupScaling:
        return GroupScaling(
            by=stored["by"],
            subjects=stored["subjects"],
            means=list(map(self.array, stored["means"])),
            factors=list(map(self.array, stored["scales"])),
            min_units=stored["min_units"],
        )

    def projection(self, stored: Document) -> Projection:
        return Projection(
            mean=self.array(stored["mean"]),
            factor=self.array(stored["scale"]),
            axes=self.array(stored["components"]),
            explained_variance=stored["explained_variance"],
        )

    def classifier(self, stored: Document, n_levels: int) -> Classifier:
        if stored["type"] == "knn":
            return KNN(Pool(self.array(stored["vectors"]), stored["k"]), self.array(stored["levels"]))
        if stored["type"] == "knn_regressor":
            return KNNRegressor(
                Pool(self.array(stored["vectors"]), stored["k"]), self.array(stored["values"])
            )
        if "value_sd" in stored:
            return Regressor(self.estimator(stored), stored["value_mean"], stored["value_sd"])
        return Learner(self.estimator(stored), self.array(stored["levels"]), n_levels)

    def estimator(self, stored: Document) -> Any:
        if stored["type"] == "linear":
            return Linear(self.array(stored["coefficients"]), self.array(stored["intercepts"]))
        if stored["type"] == "trees":
            return Trees(*(self.array(stored[key]) for key in ("baseline", "roots", "nodes", "node_values")))
        return _load_learner(self.locate(stored["file"]), self.trusted)

    def hmm(self, stored: Document) -> HMM:
        prior = Prior(self.array(stored["level_counts"]), stored["balance"])
        counts = self.array(stored["transition_counts"])
        return HMM(
            prior, counts, stored["decoder"], stored["lag"], stored["smoothing"], self.array(stored["phases"])
        )

    def postprocessing(self, stored: Document) -> Postprocessing:
        return Postprocessing(
            level_values=self.array(stored["level_values"]),
            causal=stored["causal"],
            delay=stored["delay_units"],
            reach=stored["reach"],
            raw_mean=stored["raw_mean"],
            mean=stored["mean"],
            low=stored["low"],
            high=stored["high"],
            gain=stored["gain"],
        )

    def system(self, stored: Document, hmm: HMM, *, for_values: bool) -> System:
        ks = range(stored["k_min"], stored["k_max"] + 1)
        if stored["name"] == "one-stage":
            return Regression(hmm, ks) if for_values else OneStage(hmm, ks)
        if stored["name"] == "pooled":
            return Pooled(hmm, ks, stored["evidence_weight"])
        emissions = list(map(self.emissions, stored["emissions"]))
        if stored["name"] == "b":
            channels = [list(map(self.emissions, own)) for own in stored["channel_emissions"]]
            return SystemB(hmm, ks, channels, emissions)
        return {"a": SystemA, "c": SystemC}[stored["name"]](hmm, ks, emissions)

    def emissions(self, stored: Document) -> Emissions:
        if stored["type"] == "categorical":
            return Categorical(self.array(stored["probabilities"]))
        keys = ("weights", "means", "precisions_cholesky", "low", "high")
        return GaussianMixtures(*(self.array(stored[key]) for key in keys))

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
