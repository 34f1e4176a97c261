"""Runs' models in MLflow: logging them, finding them again, and the registry's champion."""

import json
from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory

import mlflow.pyfunc
import numpy as np
from mlflow.entities import LoggedModelOutput
from mlflow.entities.model_registry import ModelVersion
from mlflow.exceptions import MlflowException
from mlflow.utils.file_utils import local_file_uri_to_path

from affstore.errors import NotFoundError, OptionError
from affstore.models.model import Model
from affstore.models.serialize import save_model
from affstore.tracking import pyfunc
from affstore.tracking.tracker import Tracker

CHAMPION = "champion"
SHARED_BYTES = 4_000_000  # on a server, a larger array is uploaded once for all the runs of a call
_ABSENT = ("RESOURCE_DOES_NOT_EXIST", "INVALID_PARAMETER_VALUE")


def log_models(tracker: Tracker, experiment: str, models: Mapping[str, Model]) -> None:
    """Give each run its model. An array that several have, such as the pool, is stored once."""
    client = tracker.client
    first_copies: dict[str, str] = {}
    for run_id, model in models.items():
        record = client.create_logged_model(experiment, "model", source_run_id=run_id)
        if tracker.folder:
            _save(model, Path(local_file_uri_to_path(record.artifact_location)), partial(_link, first_copies))
        else:
            with TemporaryDirectory() as scratch:
                _save(model, Path(scratch), partial(_refer, first_copies, record.artifact_location))
                client.log_model_artifacts(record.model_id, scratch)
        client.finalize_logged_model(record.model_id, "READY")
        client.log_outputs(run_id, [LoggedModelOutput(record.model_id, 0)])


def aliased_run(tracker: Tracker, name: str, alias: str) -> str | None:
    return _registered_run(tracker.client.get_model_version_by_alias, name, alias)


def versioned_run(tracker: Tracker, name: str, version: str) -> str | None:
    return _registered_run(tracker.client.get_model_version, name, version)


def _registered_run(find: Callable[[str, str], ModelVersion], name: str, which: str) -> str | None:
    try:
        return find(name, which).run_id
    except MlflowException as error:
        if error.error_code not in _ABSENT:
            raise
        return None


def load(tracker: Tracker, run_id: str, trusted: Sequence[str] = ()) -> Model:
    location = tracker.client.get_logged_model(_model_id(tracker, run_id)).artifact_location
    return pyfunc.load_folder(tracker.download(location), trusted)


def check_model_name(name: str) -> None:
    if not name.strip() or set(name) & set("/:@"):
        raise OptionError(f"{name!r} cannot name a registered model: it must not be empty or hold / : or @.")


def add_version(tracker: Tracker, name: str, run_id: str) -> int:
    try:
        tracker.client.create_registered_model(name)
    except MlflowException as error:
        if error.error_code != "RESOURCE_ALREADY_EXISTS":
            raise
    model_id = _model_id(tracker, run_id)
    return int(
        tracker.client.create_model_version(name, f"models:/{model_id}", run_id, model_id=model_id).version
    )


def _model_id(tracker: Tracker, run_id: str) -> str:
    outputs = tracker.finished_run(run_id).outputs
    if not outputs or not outputs.model_outputs:
        raise NotFoundError(f"Run {run_id} holds no model. Only `train` and `retrain` save one.")
    return outputs.model_outputs[0].model_id


def _save(model: Model, folder: Path, write: partial) -> None:
    mlflow.pyfunc.save_model(folder, loader_module=pyfunc.__name__, pip_requirements=_requirements())
    save_model(model, folder / pyfunc.DATA, write)


def _link(first_copies: dict[str, str], path: Path, array: np.ndarray) -> None:
    """A hard link leaves each model whole, even when another run is deleted."""
    try:
        path.hardlink_to(first_copies.setdefault(path.name, str(path)))
    except OSError:  # it is the first copy, or the disk has no hard links
        if not path.exists():
            np.save(path, array)


def _refer(first_copies: dict[str, str], location: str, path: Path, array: np.ndarray) -> None:
    own = f"{location}/{pyfunc.DATA}/{path.name}"
    if array.nbytes < SHARED_BYTES or first_copies.setdefault(path.name, own) == own:
        np.save(path, array)
    else:
        path.with_suffix(pyfunc.REFERENCE).write_text(json.dumps(first_copies[path.name]))


@cache
def _requirements() -> list[str]:
    # affstore itself is left out: a package index might hold someone else's project under that name.
    needed = ("mlflow", "numba", "numpy", "scikit-learn", "scipy", "skops")
    return [f"{name}=={version(name)}" for name in needed]
