"""Logging runs, so that one which failed or was interrupted never looks finished."""

import getpass
import json
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

from affstore.models.model import Model
from affstore.tracking.pictures import Curves, Matrix, draw_curves, draw_matrix
from affstore.version import __version__

if TYPE_CHECKING:
    from mlflow.entities import RunInfo

    from affstore.tracking.tracker import Tracker


class DataInput(NamedTuple):
    """Some of a dataset's sequences, as MLflow lists them under a run's datasets."""

    name: str
    digest: str
    context: str  # training or evaluation
    profile: dict[str, Any]


@dataclass
class NewRun:
    name: str
    params: dict[str, str]
    tags: dict[str, str]
    description: str = ""
    inputs: list[DataInput] = field(default_factory=list)
    metrics: list[tuple[str, float, int]] = field(default_factory=list)  # name, value, step
    texts: dict[str, str] = field(default_factory=dict)  # artifacts, by file name
    matrices: dict[str, Matrix] = field(default_factory=dict)
    curves: dict[str, Curves] = field(default_factory=dict)
    model: Model | None = None


@contextmanager
def logged(
    tracker: "Tracker",
    dataset: str,
    runs: list[NewRun],
    *,
    parent: NewRun | None,
    store_id: str,
    started: float,
) -> Iterator[list[str]]:
    """Log the runs and give their ids. They are marked finished only if the block ends well."""
    client, experiment = tracker.client, tracker.experiment(dataset)
    ids: list[str] = []
    try:
        for run in [parent, *runs] if parent else runs:
            run.tags |= {"affstore_version": __version__, "store": store_id, "mlflow.user": _user()}
            tags = run.tags | {"mlflow.note.content": _as_plain_markdown(run.description)}
            if parent and ids:
                tags["mlflow.parentRunId"] = ids[0]
            start = int(started * 1000) - len(ids)  # the UI lists the latest first, and so keeps this order
            info = client.create_run(experiment, start, tags, run.name).info
            ids.append(info.run_id)
            _log_contents(tracker, info, run)
        own = dict(zip(ids[-len(runs) :], runs, strict=True))
        if any(run.model for run in runs):
            from affstore.tracking.saved_models import log_models

            log_models(tracker, experiment, own)
        yield list(own)
    except BaseException as error:
        # What stopped the runs may stop this too, and is the error to show. A later command closes them.
        with suppress(Exception):
            _close(tracker, ids, "KILLED" if isinstance(error, KeyboardInterrupt) else "FAILED")
        raise
    _close(tracker, ids, "FINISHED")


def close_abandoned(tracker: "Tracker", store_id: str, stored: Callable[[], Collection[str]]) -> None:
    """Close the store's runs that a killed command left running. No other may be logging meanwhile."""
    running = tracker.search("attributes.status = 'RUNNING' AND tags.affstore_version LIKE '%'")
    ours = [run for run in running if tracker.folder or run.data.tags.get("store") == store_id]
    # A command's results are stored last, and all at once.
    with_results = stored() if ours else ()
    complete = {run.data.tags.get("call_id") for run in ours if run.info.run_id in with_results}
    for run in ours:
        _close(
            tracker, [run.info.run_id], "FINISHED" if run.data.tags.get("call_id") in complete else "KILLED"
        )


def _close(tracker: "Tracker", ids: list[str], status: str) -> None:
    for run_id in ids:  # a sweep's parent first, as only its children have results to show that it ended well
        tracker.client.set_terminated(run_id, status)


def _log_contents(tracker: "Tracker", info: "RunInfo", run: NewRun) -> None:
    from mlflow.entities import Dataset, DatasetInput, InputTag, Metric, Param

    now = int(time.time() * 1000)
    # A model's metrics are logged with it, and are its run's too.
    metrics = [] if run.model else [Metric(name, value, now, step) for name, value, step in run.metrics]
    tracker.client.log_batch(info.run_id, metrics, [Param(*item) for item in run.params.items()])
    inputs = [
        DatasetInput(
            Dataset(one.name, one.digest, "affstore", "{}", profile=json.dumps(one.profile)),
            [InputTag("mlflow.data.context", one.context)],
        )
        for one in run.inputs
    ]
    tracker.client.log_inputs(info.run_id, inputs)
    with tracker.writing(info.artifact_uri, partial(tracker.client.log_artifacts, info.run_id)) as folder:
        for name, text in run.texts.items():
            (folder / name).write_text(text, encoding="utf-8")
        for name, matrix in run.matrices.items():
            (folder / f"{name}.json").write_text(json.dumps(matrix._asdict(), indent=1))
            draw_matrix(matrix, folder / f"{name}.png")
        for name, curves in run.curves.items():
            draw_curves(curves, folder / f"{name}.png")


def _user() -> str:
    try:
        return getpass.getuser()
    except (ImportError, KeyError, OSError):  # a container may run as a user who has no name
        return "unknown"


def _as_plain_markdown(text: str) -> str:
    """The UI shows a description as Markdown, and a dataset's name is only text."""
    return "".join(
        f"&#{ord(character)};" if character in "\\`*_[]<>&#!|~" else character for character in text
    )
