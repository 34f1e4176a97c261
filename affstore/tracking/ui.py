"""The MLflow UI on a store's runs."""

import os
import socket
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import dataclass
from tempfile import TemporaryFile
from typing import Self

import psutil

from affstore.errors import OptionError, StoreError
from affstore.tracking.folder import RunsFolder
from affstore.tracking.tracker import Tracker, tracking

_HOST, _USUAL_PORT, _PATIENCE_SECONDS = "127.0.0.1", 5000, 120
# On Windows, Ctrl-C would otherwise end `mlflow ui` before `stop` could find its children.
_OWN_GROUP = getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0)


@dataclass
class Ui:
    """A running UI. Leaving a `with` block stops it."""

    url: str
    server: subprocess.Popen | None  # None for a team's server, which is running already

    def stop(self) -> None:
        if self.server is None or self.server.poll() is not None:
            return
        # `mlflow ui` serves from a child process, which on Windows it gets no chance to stop.
        children = psutil.Process(self.server.pid).children(recursive=True)
        self.server.terminate()
        for child in children:
            with suppress(psutil.NoSuchProcess):
                child.terminate()
        self.server.wait()
        psutil.wait_procs(children, _PATIENCE_SECONDS)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()


def start_ui(folder: RunsFolder, dataset: str | None, port: int | None) -> Ui:
    with tracking(folder) as tracker:
        page = _runs_page(tracker, dataset)
    if tracker.uri.startswith(("http://", "https://")):
        return Ui(tracker.uri.rstrip("/") + page, None)
    port = _free_port(port)
    command = [
        sys.executable,
        "-P",
        "-m",
        "mlflow",
        "ui",
        "--backend-store-uri",
        tracker.uri,
        "--workers",
        "1",
    ]
    command += ["--host", _HOST, "--port", str(port), "--default-artifact-root", folder.artifacts_uri]
    command += ["--no-serve-artifacts"]
    environment = os.environ | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}  # 2 processes instead of 16
    with TemporaryFile("w+", errors="replace") as log:
        server = subprocess.Popen(
            command,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            creationflags=_OWN_GROUP,
        )
        ui = Ui(f"http://{_HOST}:{port}{page}", server)
        try:
            deadline = time.monotonic() + _PATIENCE_SECONDS
            while not _listening(port):
                if server.poll() is not None or time.monotonic() > deadline:
                    log.seek(0)
                    raise StoreError(f"The MLflow UI did not start: {log.read()[-500:].strip()}")
                time.sleep(0.1)
        except BaseException:
            ui.stop()
            raise
    return ui


def _runs_page(tracker: Tracker, dataset: str | None) -> str:
    """Without `workflowType`, a fresh browser opens a view for language models, which shows no runs."""
    client, ids = tracker.client, tracker.experiments(dataset)
    if not ids:
        raise OptionError(f"Dataset {dataset!r} has no runs.")
    latest = client.search_runs(ids, max_results=1)
    experiment = latest[0].info.experiment_id if latest else ids[0]
    return f"/#/experiments/{experiment}/runs?workflowType=machine_learning&compareRunsMode=CHART"


def _free_port(wanted: int | None) -> int:
    try:
        with socket.create_server((_HOST, _USUAL_PORT if wanted is None else wanted)) as probe:
            return probe.getsockname()[1]
    except OSError as error:
        if wanted is None:
            return _free_port(0)
        reason = str(error.strerror).partition(" (while")[0]  # `os.strerror` lacks Windows' socket errors
        raise OptionError(f"Port {wanted} cannot be used ({reason}). Name another with --port.") from None


def _listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((_HOST, port)) == 0
