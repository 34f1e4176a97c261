"""Logging runs, so that one which failed or was interrupted never looks finished."""

import json
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout, suppress
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from affstore.models.model import Model
from affstore.tracking.pictures import Matrix, draw_matrix
from affstore.version import __version__

if TYPE_CHECKING:
    from affstore.tracking.tracker import Tracker


@dataclass
class NewRun:
    name: str
    params: dict[str, str]
    tags: dict[str, str]
    metrics: list[tuple[str, float, int]] = field(default_factory=list)  # name, value, step
    texts: dict[str, str] = field(default_factory=dict)  # artifacts, by file name
    matrices: dict[str, Matrix] = field(default_factory=dict)
    model: Model | None = None


@contextmanager
def logged(
    tracker: "Tracker", dataset: str, runs: list[NewRun], *, parent: NewRun | None = None, started: float
) -> Iterator[list[str]]:
    """Log the runs and give their ids. They are marked finished only if the block ends well."""
    client, experiment = tracker.client, tracker.experiment(dataset)
    ids: list[str] = []
    status = "FAILED"
    try:
        for run in [parent, *runs] if parent else runs:
            tags = run.tags | {"affstore_version": __version__}
            if parent and ids:
                tags["mlflow.parentRunId"] = ids[0]
            start = int(started * 1000) - len(ids)  # the UI lists the latest first, and so keeps this order
            ids.append(client.create_run(experiment, start, tags, run.name).info.run_id)
            _log_contents(tracker, ids[-1], run)
        own = ids[1:] if parent else ids
        if models := {run_id: run.model for run_id, run in zip(own, runs, strict=True) if run.model}:
            from affstore.tracking.saved_models import log_models

            log_models(tracker, experiment, models)
        yield own
        status = "FINISHED"
    except KeyboardInterrupt:
        status = "KILLED"
        raise
    finally:
        # What stopped the runs may stop this too, and is the error to show. They then stay RUNNING.
        # With a server, MLflow prints a link for each run that ends, and stdout is for rows.
        with suppress(*(() if status == "FINISHED" else (Exception,))), redirect_stdout(sys.stderr):
            for run_id in reversed(ids):
                client.set_terminated(run_id, status)


def _log_contents(tracker: "Tracker", run_id: str, run: NewRun) -> None:
    from mlflow.entities import Metric, Param

    now = int(time.time() * 1000)
    metrics = [Metric(name, value, now, step) for name, value, step in run.metrics]
    tracker.client.log_batch(run_id, metrics, [Param(*item) for item in run.params.items()])
    if not run.texts and not run.matrices:
        return
    with TemporaryDirectory() as scratch:
        for name, text in run.texts.items():
            (Path(scratch) / name).write_text(text, encoding="utf-8")
        for name, matrix in run.matrices.items():
            (Path(scratch) / f"{name}.json").write_text(json.dumps(matrix._asdict(), indent=1))
            draw_matrix(matrix, Path(scratch) / f"{name}.png")
        tracker.client.log_artifacts(run_id, scratch)
