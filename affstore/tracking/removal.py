"""Finding every model that holds a dataset's data, and removing runs with all that they hold."""

import json
import logging
import os
from collections.abc import Collection, Iterator, Sequence
from functools import partial
from typing import NamedTuple

from mlflow.entities import Run
from mlflow.exceptions import MlflowException
from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

from affstore.errors import StoreError, listing
from affstore.models.model import Provenance
from affstore.tracking import database, pyfunc
from affstore.tracking.folder import RunsFolder
from affstore.tracking.saved_models import read_provenance
from affstore.tracking.tracker import Tracker, all_pages, unless_absent

log = logging.getLogger("affstore")


class ModelFiles(NamedTuple):
    model_id: str
    run_id: str  # the model's own id, if nothing records its run
    location: str


def find_models(tracker: Tracker, dataset: str, runs: Sequence[Run]) -> list[ModelFiles]:
    """MLflow's own search hides deleted models, whose files remain. `runs` are all of the dataset's."""
    if tracker.folder:
        return list(_on_disk(tracker, tracker.folder, dataset))
    experiments = tracker.experiments(dataset, deleted_too=True)
    listed = all_pages(partial(tracker.client.search_logged_models, experiments)) if experiments else []
    found = {
        one.model_id: ModelFiles(one.model_id, one.source_run_id, one.artifact_location) for one in listed
    }
    homes = {one: tracker.client.get_experiment(one).artifact_location for one in experiments}
    for run in runs:
        for output in run.outputs.model_outputs if run.outputs else []:
            location = f"{homes[run.info.experiment_id]}/models/{output.model_id}/artifacts"
            if output.model_id not in found and _files(tracker, location):
                found[output.model_id] = ModelFiles(output.model_id, run.info.run_id, location)
    return list(found.values())


def subjects_held(tracker: Tracker, model: ModelFiles, subjects: Collection[str]) -> set[str]:
    """Those of the subjects that the model was fitted on. One that cannot be read may hold any."""
    provenance = _provenance(tracker, model.location)
    return set(subjects) if provenance is None else set(subjects) & set(provenance.subjects)


def remove_runs(
    tracker: Tracker, run_ids: Collection[str], runs: Sequence[Run], models: Sequence[ModelFiles]
) -> None:
    """`runs` and `models` are all of the dataset's. In a store, `RunsFolder.tidy` must then follow."""
    own = [model for model in models if model.run_id in run_ids]
    if not tracker.folder:
        _check_not_needed(tracker, own, [model for model in models if model not in own])
    elif not os.access(tracker.folder.root, os.W_OK):
        raise StoreError(f"{tracker.folder.root} is read-only, so no run can be removed.")
    _unregister(tracker, run_ids, own)
    if tracker.folder:
        tracker.folder.purge(run_ids, {model.model_id: model.location for model in own})
        return
    for model in own:
        get_artifact_repository(model.location, tracking_uri=tracker.uri).delete_artifacts()
        unless_absent(tracker.client.delete_logged_model, model.model_id)
    for run in runs:
        if run.info.run_id in run_ids:
            get_artifact_repository(run.info.artifact_uri, tracking_uri=tracker.uri).delete_artifacts()
            if run.info.lifecycle_stage == "active":
                tracker.client.delete_run(run.info.run_id)
    log.info("The server keeps the runs' parameters and scores in its trash, until it runs `mlflow gc`.")


def _on_disk(tracker: Tracker, folder: RunsFolder, dataset: str) -> Iterator[ModelFiles]:
    with database.connect(folder.database) as connection:
        owners = database.model_runs(connection)
    homes = [
        tracker.client.get_experiment(one).artifact_location
        for one in tracker.experiments(dataset, deleted_too=True)
    ]
    for path in sorted(folder.root.glob("artifacts/*/models/m-*/artifacts")):
        location, model_id = path.as_uri(), path.parent.name
        provenance = _provenance(tracker, location)
        is_its = path.parents[2].as_uri() in homes if provenance is None else provenance.dataset == dataset
        if is_its:
            yield ModelFiles(model_id, owners.get(model_id) or model_id, location)


def _provenance(tracker: Tracker, location: str) -> Provenance | None:
    try:
        return read_provenance(tracker, location)
    except (OSError, ValueError, LookupError, MlflowException, StoreError):
        return None


def _unregister(tracker: Tracker, run_ids: Collection[str], models: Sequence[ModelFiles]) -> None:
    """A version that was registered by hand may name only the model's files."""
    for version in all_pages(tracker.client.search_model_versions):
        if version.run_id in run_ids or any(model.model_id in version.source for model in models):
            tracker.client.delete_model_version(version.name, version.version)
            log.warning("Removed version %s of the registered model %r.", version.version, version.name)


def _files(tracker: Tracker, location: str) -> list[str]:
    repository = get_artifact_repository(location, tracking_uri=tracker.uri)
    return [one.path for one in repository.list_artifacts(pyfunc.DATA)]


def _check_not_needed(tracker: Tracker, doomed: Sequence[ModelFiles], kept: Sequence[ModelFiles]) -> None:
    """On a server, 0.1.0 left a large array with one model, for the others of its command to refer to."""
    locations, needing = tuple(model.location for model in doomed), []
    for model in kept:
        for name in _files(tracker, model.location):
            if name.endswith(pyfunc.REFERENCE):
                with tracker.fetched(f"{model.location}/{name}") as path:
                    if json.loads(path.read_bytes()).startswith(locations):
                        needing.append(model.run_id)
    if needing:
        raise StoreError(
            f"The models of {listing(dict.fromkeys(needing))} need an array that is kept with these runs. "
            "Nothing was removed. Remove them all in one command."
        )
