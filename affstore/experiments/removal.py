"""`rm --run` and `rm --subject`, which reach into both the warehouse and MLflow."""

import logging
import shlex
from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from affstore.errors import NotFoundError, unknown
from affstore.experiments.references import Runs
from affstore.tracking.folder import RunsFolder
from affstore.warehouse import Warehouse, results, upkeep
from affstore.warehouse.manifest import digest, find_dataset

if TYPE_CHECKING:
    from affstore.tracking.removal import ModelFiles
    from affstore.tracking.tracker import Run

log = logging.getLogger("affstore")
_WITHDRAWN = "A subject was withdrawn after this run, so its scores here are over the others."
# A run on levels keeps nothing for each subject from which that could be worked out again.
_WITHDRAWN_FROM_LEVELS = f"{_WITHDRAWN} It has no CCC."


def remove_runs(runs: Runs, dataset: str, references: Sequence[str]) -> pl.DataFrame:
    """Remove runs with their models, files and rows. The dataset itself may be gone already."""
    from affstore.tracking import removal

    tracker, stored = runs.connection.open(), results.logged_runs(runs.warehouse, dataset)
    logged, models = _logged(runs, dataset)
    parents = {run.info.run_id: run.data.tags.get("mlflow.parentRunId", "") for run in logged}
    known = {*stored, *parents, *(model.run_id for model in models)}
    doomed: set[str] = set()
    for reference in references:
        # A registered model may have outlived its run, which then has only this id to be found by.
        found = known if reference == "all" else {reference if reference in known else runs.find(reference)}
        if not found or not found <= known:
            raise NotFoundError(f"Dataset {dataset!r} of this store has no run {reference!r}.")
        doomed |= found
    # A sweep's parent goes with its children, and they with it.
    doomed |= {child for child, parent in parents.items() if parent in doomed}
    needed = {parent for child, parent in parents.items() if child not in doomed}
    doomed |= {parent for child, parent in parents.items() if parent in known and child in doomed} - needed
    for run, place in _elsewhere(runs, dataset, parents).items():
        if run in doomed:
            raise NotFoundError(f"Run {run} is {place}. Nothing was removed.")
    removal.remove_runs(tracker, doomed, logged, models)
    if tracker.folder:
        tidy(runs.warehouse, tracker.folder, doomed)
    else:
        results.remove_runs(runs.warehouse, doomed)
    results.remember_runs(runs.warehouse, dataset, without=doomed)
    return pl.DataFrame({"dataset": dataset, "run_id": pl.Series(sorted(doomed), dtype=pl.String)})


def tidy(warehouse: Warehouse, folder: RunsFolder, run_ids: Collection[str]) -> None:
    """Finish with runs that are gone from the store's database, which remembers them until this is done."""
    results.remove_runs(warehouse, run_ids)
    folder.tidy(run_ids)


def withdraw(runs: Runs, name: str, subjects: Sequence[str]) -> pl.DataFrame:
    """Remove people's sequences, predictions and scores. Returns the sequences, and names the models left."""
    warehouse = runs.warehouse
    holders = _models_holding(runs, name, subjects)
    if not any(holders.values()):  # models may outlast their dataset
        find_dataset(warehouse.manifest(), name)
    results.remember_runs(warehouse, name)
    with warehouse.transaction() as tx, tx.commit(name) as dataset:
        theirs = [key for key, entry in dataset.sequences.items() if entry.subject in subjects]
        present = {entry.subject for entry in dataset.sequences.values()}
        scored: set[str | None] = set()

        def without_scores(table: pl.DataFrame) -> pl.DataFrame:
            scored.update(*table["subjects"].to_list())
            rows = (_without(row, subjects) for row in table.to_dicts())
            return pl.DataFrame([row for row in rows if row["subjects"]], results.RESULTS)

        def without_predictions(table: pl.DataFrame) -> pl.DataFrame:
            is_theirs = pl.col("subject").is_in(subjects).fill_null(False) | pl.col("sequence").is_in(theirs)
            return table.filter(~is_theirs)

        results.rewrite(tx, dataset, without_scores, without_predictions)
        for subject in subjects:
            if subject not in present | scored and not holders[subject]:
                raise NotFoundError(unknown("subject", subject, sorted(filter(None, present))))
        rows = upkeep.remove_sequences(tx, dataset, theirs)
    _say_what_is_left(warehouse, name, subjects, sorted({run for own in holders.values() for run in own}))
    return rows


def _without(row: dict[str, Any], subjects: Collection[str]) -> dict[str, Any]:
    """A result over its other subjects. The old totals would give a person's counts away."""
    from affstore.models import agreement, metrics

    kept = [place for place, name in enumerate(row["subjects"]) if name not in subjects]
    if len(kept) == len(row["subjects"]) or not kept:
        return row | {"subjects": row["subjects"] if kept else []}
    names = [row["subjects"][place] for place in kept]
    if row["target"] == "value":
        moments, warning = np.array(row["subject_moments"])[kept], _WITHDRAWN
        scores = agreement.summary(moments) | {"subject_moments": moments.tolist()}
    else:
        confusions, warning = np.array(row["subject_confusions"])[kept], _WITHDRAWN_FROM_LEVELS
        scores = metrics.summary(confusions.sum(axis=0)) | {
            "subject_confusions": confusions.tolist(),
            "ccc": None,
        }
        if row["subject_sequence_confusions"]:
            clips = np.array(row["subject_sequence_confusions"])[kept]
            scores |= metrics.sequence_summary(clips.sum(axis=0))
            scores["subject_sequence_confusions"] = clips.tolist()
    return (
        row
        | scores
        | {
            "subjects": names,
            "scored": digest([row["scored"], names]),
            "warnings": list(dict.fromkeys([*(row["warnings"] or ()), warning])),
        }
    )


def _logged(runs: Runs, dataset: str) -> tuple[list["Run"], list["ModelFiles"]]:
    """The dataset's runs and models in MLflow, deleted or not. On a server, only those from this store."""
    from affstore.tracking import removal

    tracker = runs.connection.open()
    logged = tracker.search(dataset=dataset, deleted_too=True)
    models = removal.find_models(tracker, dataset, logged)
    if tracker.folder:
        return logged, models
    # The store's tag alone is not enough, as a copy has it too. But a run that failed has nothing else.
    store, own = runs.warehouse.identity(), set(results.logged_runs(runs.warehouse, dataset))
    for run in logged:
        if run.info.run_id in own:
            own.add(run.data.tags.get("mlflow.parentRunId", ""))
        elif run.data.tags.get("store") == store and run.info.status in ("FAILED", "KILLED"):
            own.add(run.info.run_id)
    return [run for run in logged if run.info.run_id in own], [
        model for model in models if model.run_id in own
    ]


def _elsewhere(runs: Runs, dataset: str, found: Collection[str]) -> dict[str, str]:
    """Where those runs are that have results here, and were not `found` where runs now go."""
    folder, places = runs.connection.folder, {}
    current = runs.connection.open().server if folder.server else None
    for run, server in results.logged_runs(runs.warehouse, dataset).items():
        if run in found or server == current:
            continue
        if server:
            places[run] = f"on {server}, which MLFLOW_TRACKING_URI must name"
        elif folder.database.exists():
            places[run] = "in the store's own MLflow database, for which MLFLOW_TRACKING_URI must be unset"
    return places


def _models_holding(runs: Runs, dataset: str, subjects: Sequence[str]) -> dict[str, list[str]]:
    """For each subject, the runs whose models were fitted on them."""
    holders: dict[str, list[str]] = {subject: [] for subject in subjects}
    folder = runs.connection.folder
    logged: list[Run] = []
    if folder.server or folder.database.exists():
        from affstore.tracking.removal import subjects_held

        logged, models = _logged(runs, dataset)
        for model in models:
            for subject in subjects_held(runs.connection.open(), model, subjects):
                holders[subject].append(model.run_id)
    found = {*(run.info.run_id for run in logged), *folder.deleted_runs()}
    places = set(_elsewhere(runs, dataset, found).values())
    if not folder.server and not places and results.stored_runs(runs.warehouse, dataset).keys() - found:
        places.add(
            "not in the store's own MLflow database. If they are on a server, name it in MLFLOW_TRACKING_URI"
        )
    for place in places:
        log.warning("Some models were not searched, as they are %s.", place)
    return holders


def _say_what_is_left(
    warehouse: Warehouse, name: str, subjects: Collection[str], holders: Sequence[str]
) -> None:
    if holders:
        words = [word for run in holders for word in ("--run", run)]
        log.warning(
            "%d model(s) were fitted on that data, and still hold some of it. To remove them: %s",
            len(holders),
            shlex.join(["affstore", "rm", name, *words]),
        )
    for other, dataset in warehouse.datasets().items():
        if any(entry.subject in subjects for entry in dataset.sequences.values()):
            log.warning("Dataset %r has a subject of that name too, and was left as it is.", other)
