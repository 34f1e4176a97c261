"""Removing runs from MLflow with all that they hold, and finding the models that hold a subject's data."""

import json
import logging
from collections.abc import Collection, Sequence
from functools import partial

from mlflow.entities import LoggedModel, Run
from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

from affstore.errors import StoreError, listing
from affstore.tracking import pyfunc, saved_models
from affstore.tracking.tracker import Tracker, all_pages

log = logging.getLogger("affstore")


def logged_models(tracker: Tracker, dataset: str) -> list[LoggedModel]:
    """All of a dataset's, including those whose run was deleted."""
    experiments = tracker.experiments(dataset, deleted_too=True)
    return all_pages(partial(tracker.client.search_logged_models, experiments)) if experiments else []


def subjects_held(tracker: Tracker, model: LoggedModel, subjects: Collection[str]) -> set[str]:
    """Those of the subjects that the model was fitted on."""
    if model.status != "READY":  # It was cut short, and may hold anyone's data.
        return set(subjects)
    return set(subjects) & set(saved_models.SavedModel(tracker, model, None).provenance().subjects)


def remove_runs(
    tracker: Tracker, run_ids: Collection[str], runs: Sequence[Run], models: Sequence[LoggedModel]
) -> None:
    """`runs` and `models` are all of the dataset's. In a store, `RunsFolder.tidy` must then follow."""
    own = [model for model in models if model.source_run_id in run_ids]
    if not tracker.folder:
        _check_not_needed(tracker, own, [model for model in models if model not in own])
    for run_id in run_ids:
        for version in saved_models.versions(tracker, run_id):
            tracker.client.delete_model_version(version.name, version.version)
            log.warning("Removed version %s of the registered model %r.", version.version, version.name)
    if tracker.folder:
        tracker.folder.purge(run_ids)
        return
    for model in own:
        get_artifact_repository(model.artifact_location, tracking_uri=tracker.uri).delete_artifacts()
        tracker.client.delete_logged_model(model.model_id)
    for run in runs:
        if run.info.run_id in run_ids:
            get_artifact_repository(run.info.artifact_uri, tracking_uri=tracker.uri).delete_artifacts()
            if run.info.lifecycle_stage == "active":
                tracker.client.delete_run(run.info.run_id)
    log.info("The server keeps the runs' parameters and scores in its trash, until it runs `mlflow gc`.")


def _check_not_needed(tracker: Tracker, doomed: Sequence[LoggedModel], kept: Sequence[LoggedModel]) -> None:
    """On a server, 0.1.0 left a large array with one model, for the others of its command to refer to."""
    locations = tuple(model.artifact_location for model in doomed if not model.params)
    needing = []
    for model in kept:
        if locations and not model.params:
            repository = get_artifact_repository(model.artifact_location, tracking_uri=tracker.uri)
            references = [one.path for one in repository.list_artifacts(pyfunc.DATA)]
            for name in (name for name in references if name.endswith(pyfunc.REFERENCE)):
                with tracker.fetched(f"{model.artifact_location}/{name}") as path:
                    if json.loads(path.read_bytes()).startswith(locations):
                        needing.append(model.source_run_id)
    if needing:
        raise StoreError(
            f"The models of {listing(dict.fromkeys(needing))} need an array that is kept with these runs. "
            "Nothing was removed. Remove them all in one command."
        )
