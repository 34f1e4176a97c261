"""Runs' models in MLflow: logging them, finding them again, and the registry's champion.

A model holds all that loading and retraining need, so a registered one outlives its run.
"""

import json
import re
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, cached_property, partial
from importlib.metadata import version
from pathlib import Path

import mlflow.pyfunc
import numpy as np
from mlflow.entities import LoggedModel, LoggedModelOutput, Metric, Run
from mlflow.entities.model_registry import ModelVersion
from mlflow.exceptions import MlflowException
from mlflow.models import ModelSignature
from mlflow.types import ColSpec, Schema

from affstore.errors import NotFoundError, OptionError
from affstore.models.model import Model, Provenance
from affstore.models.serialize import load_provenance, save_model
from affstore.tracking import pyfunc
from affstore.tracking.runs import NewRun
from affstore.tracking.tracker import Tracker, unless_absent

CHAMPION = "champion"
_PARAMS = "params.json"
_VERSIONS_TAG = "mlflow.modelVersions"  # from which the UI says that a model is registered


@dataclass(frozen=True)
class SavedModel:
    tracker: Tracker
    run_id: str
    location: str
    # A registered model outlives both of these.
    run: Run | None
    record: LoggedModel | None

    @classmethod
    def of(cls, tracker: Tracker, run_id: str) -> "SavedModel":
        run = unless_absent(tracker.client.get_run, run_id)
        is_live = run is not None and run.info.lifecycle_stage == "active"
        registered = tracker.client.search_model_versions(f"run_id = '{run_id}'")
        if registered:
            location = tracker.client.get_model_version_download_uri(
                registered[0].name, registered[0].version
            )
            model_id = re.search(r"m-[0-9a-f]{32}", location)
            return cls(
                tracker,
                run_id,
                location,
                run if is_live else None,
                unless_absent(tracker.client.get_logged_model, model_id[0]) if model_id else None,
            )
        run = tracker.finished_run(run_id)
        if not run.outputs or not run.outputs.model_outputs:
            raise NotFoundError(f"Run {run_id} holds no model. Only `train` and `retrain` save one.")
        record = unless_absent(tracker.client.get_logged_model, run.outputs.model_outputs[0].model_id)
        if record is None:
            raise NotFoundError(f"The model of run {run_id} was deleted.")
        return cls(tracker, run_id, record.artifact_location, run, record)

    @cached_property
    def params(self) -> dict[str, str]:
        if self.run:
            return self.run.data.params
        with self.file(_PARAMS) as path:
            return json.loads(path.read_bytes())

    @property
    def tags(self) -> dict[str, str]:
        return self.record.tags if self.record else {}

    def load(self, trusted: Sequence[str] = ()) -> Model:
        with self.tracker.fetched(self.location) as folder:
            return pyfunc.load_folder(folder, trusted)

    @contextmanager
    def file(self, name: str) -> Iterator[Path]:
        """One of its run's texts. A model from 0.1.0 has no copy of them."""
        if not self.run and read_provenance(self.tracker, self.location).from_format_1:
            raise NotFoundError(
                f"Run {self.run_id} was deleted, and with it the options of this model. "
                "Restore the run in `affstore ui`, or train anew."
            )
        with self.tracker.fetched(
            f"{self.run.info.artifact_uri if self.run else self.location}/{name}"
        ) as path:
            yield path

    def set_tags(self, tags: dict[str, str]) -> None:
        if self.record:
            self.tracker.client.set_logged_model_tags(self.record.model_id, tags)


def read_provenance(tracker: Tracker, location: str) -> Provenance:
    with tracker.fetched(f"{location}/{pyfunc.DATA}/model.json") as path:
        return load_provenance(path)


def log_models(tracker: Tracker, experiment: str, runs: Mapping[str, NewRun]) -> None:
    """Give each run its model. In a store, an array that several have, such as the pool, is stored once."""
    client = tracker.client
    first_copies: dict[str, Path] = {}
    for run_id, run in runs.items():
        name = re.sub(r"[/:.%\"']", "_", run.name)[:200]  # MLflow refuses these in a model's name
        tags = {key: run.tags[key] for key in ("store", "mlflow.user")}
        record = client.create_logged_model(experiment, name, run_id, tags, run.params)
        upload = partial(client.log_model_artifacts, record.model_id)
        with tracker.writing(record.artifact_location, upload) as folder:
            _save(run, folder, partial(_link, first_copies) if tracker.folder else np.save)
        client.finalize_logged_model(record.model_id, "READY")
        client.log_outputs(run_id, [LoggedModelOutput(record.model_id, 0)])
        now, scored = int(time.time() * 1000), run.inputs[-1]
        about = {"model_id": record.model_id, "dataset_name": scored.name, "dataset_digest": scored.digest}
        client.log_batch(run_id, [Metric(key, value, now, step, **about) for key, value, step in run.metrics])


def aliased_run(tracker: Tracker, name: str, alias: str) -> str | None:
    return _registered_run(tracker.client.get_model_version_by_alias, name, alias)


def versioned_run(tracker: Tracker, name: str, version: str) -> str | None:
    return _registered_run(tracker.client.get_model_version, name, version)


def check_model_name(name: str) -> None:
    if not name.strip() or set(name) & set("/:@"):
        raise OptionError(f"{name!r} cannot name a registered model: it must not be empty or hold / : or @.")


def add_version(tracker: Tracker, name: str, run_id: str) -> int:
    try:
        tracker.client.create_registered_model(name)
    except MlflowException as error:
        if error.error_code != "RESOURCE_ALREADY_EXISTS":
            raise
    saved = SavedModel.of(tracker, run_id)
    record = saved.record
    assert record
    # A `models:/` source would be looked up through MLflow's global tracking URI.
    added = tracker.client.create_model_version(
        name, record.artifact_location, run_id, model_id=record.model_id
    )
    saved.set_tags({_VERSIONS_TAG: json.dumps([{"name": name, "version": int(added.version)}])})
    return int(added.version)


def _registered_run(find: Callable[[str, str], ModelVersion], name: str, which: str) -> str | None:
    found = unless_absent(find, name, which)
    return found.run_id if found else None


def _save(run: NewRun, folder: Path, write: Callable[[Path, np.ndarray], None]) -> None:
    assert run.model
    mlflow.pyfunc.save_model(
        folder,
        loader_module=pyfunc.__name__,
        pip_requirements=_requirements(),
        mlflow_model=mlflow.models.Model(signature=_signature(run.model)),
    )
    save_model(run.model, folder / pyfunc.DATA, write)
    for name, text in {**run.texts, _PARAMS: json.dumps(run.params)}.items():
        (folder / name).write_text(text, encoding="utf-8")


def _signature(model: Model) -> ModelSignature:
    """Only the outputs. MLflow would enforce named inputs, and so refuse arrays and drop `sequence`."""
    if model.predicts_values:
        return ModelSignature(outputs=Schema([ColSpec("double", "expected_value")]))
    numbers = [f"p_{level}" for level in range(len(model.level_names))]
    if model.target.level_values is not None:
        numbers.append("expected_value")
    columns = [ColSpec("integer", "predicted"), ColSpec("string", "name")]
    return ModelSignature(outputs=Schema([*columns, *(ColSpec("double", name) for name in numbers)]))


def _link(first_copies: dict[str, Path], path: Path, array: np.ndarray) -> None:
    """A hard link leaves each model whole, even when another run is deleted."""
    try:
        path.hardlink_to(first_copies.setdefault(path.name, path))
    except OSError:  # it is the first copy, or the disk has no hard links
        if not path.exists():
            np.save(path, array)


@cache
def _requirements() -> list[str]:
    # affstore itself is left out: a package index might hold someone else's project under that name.
    needed = ("mlflow", "numba", "numpy", "scikit-learn", "scipy", "skops")
    return [f"{name}=={version(name)}" for name in needed]
