"""Against MLflow's real servers and a real Dask cluster, all on loopback."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import ProxyHandler, Request, build_opener

import pytest

from affstore.tracking import saved_models
from affstore.tracking.folder import RunsFolder
from affstore.tracking.tracker import tracking

fetch = build_opener(ProxyHandler({})).open


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def running(*words, cwd, **environment):
    environment = (
        os.environ | environment | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    )
    process = subprocess.Popen(list(map(str, words)), cwd=cwd, env=environment, start_new_session=True)
    try:
        yield process
    finally:
        os.killpg(process.pid, signal.SIGKILL)  # the group that was started just above
        process.wait()


def test_ui_serves_the_runs_and_stops_with_the_command(lab, spawn, until):
    run = lab.train("d", dimension="arousal", system="a")["run_id"][0]
    process = spawn("ui", "--port", 0)
    link = urlsplit(process.stdout.readline().strip())
    try:
        assert (link.hostname, link.fragment) == (
            "127.0.0.1",
            "/experiments/1/runs?workflowType=machine_learning",
        )
        assert (
            fetch(f"http://{link.netloc}/get-artifact?run_id={run}&path=confusion.png").read(4) == b"\x89PNG"
        )
    finally:
        process.terminate()
    assert process.wait() == 0
    until(lambda: not listening(link.port), 20, 0.1)


def test_pyfunc_and_the_model_server_give_the_scored_predictions(lab, table, tmp_path, until):
    import mlflow

    run = lab.train("d", dimension="arousal", system="b", scale="subject", register="m")["run_id"][0]
    expected = lab.sql("select predicted from predictions order by sequence, unit").to_series().to_list()
    devel, port = table.filter(split="devel").drop("arousal", "valence"), free_port()
    command = (
        "mlflow",
        "models",
        "serve",
        "-m",
        "models:/m@champion",
        "--env-manager",
        "local",
        "-h",
        "127.0.0.1",
        "-p",
        port,
    )
    with running(*command, cwd=tmp_path, MLFLOW_TRACKING_URI=lab.tracking_uri):
        with tracking(RunsFolder(lab.path / "mlruns")):
            loaded = mlflow.pyfunc.load_model(f"runs:/{run}/model")
        assert loaded.predict(devel.to_pandas())["predicted"].tolist() == expected
        until(lambda: listening(port), pause=0.1)
        body = json.dumps({"dataframe_records": devel.to_dicts()}).encode()
        answer = json.load(
            fetch(Request(f"http://127.0.0.1:{port}/invocations", body, {"Content-Type": "application/json"}))
        )
    assert [row["predicted"] for row in answer["predictions"]] == expected


def test_runs_go_to_a_team_server_when_one_is_named(lab, cli, tmp_path, monkeypatch, until):
    port, team = free_port(), tmp_path / "team"
    team.mkdir()
    shutil.move(lab.path / "mlruns/mlflow.db", team)
    shutil.rmtree(lab.path / "mlruns")
    monkeypatch.setattr(saved_models, "SHARED_BYTES", 1000)
    command = ("mlflow", "server", "--host", "127.0.0.1", "--port", port, "--workers", 1)
    with running(*command, cwd=team, MLFLOW_SERVER_ENABLE_JOB_EXECUTION="false"):
        until(lambda: listening(port), pause=0.1)
        monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{port}")
        last = cli("train", "d", "--system", "c", "--json").rows[-1]
        assert len(list(team.rglob("*.npy"))) == 1
        assert cli("score", last["run_id"], "d", "--json").rows[0]["confusion"] == last["confusion"]
        assert cli("retrain", last["run_id"], "--register", "m", "--json").rows[0]["promoted"]
        assert lab.ui().url.startswith(f"http://127.0.0.1:{port}/#/experiments/1/")
    assert not (lab.path / "mlruns").exists()
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
    assert f"MLflow failed at http://127.0.0.1:{port}" in cli("train", "d", code=1).stderr


@pytest.fixture
def cluster(tmp_path, until):
    port = free_port()
    address, local = (
        f"tcp://127.0.0.1:{port}",
        ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"),
    )
    worker = ("dask", "worker", address, *local, "--nthreads", 1, "--no-nanny")
    with (
        running("dask", "scheduler", *local, "--port", port, cwd=tmp_path),
        running(*worker, cwd=tmp_path) as first,
        running(*worker, cwd=tmp_path),
    ):
        from distributed import Client

        until(lambda: listening(port), pause=0.1)
        with Client(address, set_as_default=False) as dask:
            dask.wait_for_workers(2, 120)
            yield address, dask, first


def test_a_cluster_gives_the_local_results_even_when_a_worker_is_killed(lab, table, cluster, tmp_path, until):
    from concurrent.futures import ThreadPoolExecutor

    address, dask, worker = cluster
    (raw := tmp_path / "raw").mkdir()
    for (name,), rows in table.group_by("sequence"):
        rows.write_csv(raw / f"{name}.csv")
    lab.ingest(raw, "spread", label=["arousal", "valence"], scheduler=address)
    assert lab.ls()["fingerprint"].n_unique() == 1

    def scores(**options):
        return lab.train("spread", components=4, **options).drop("run_id")

    assert scores(scheduler=address, sample=0.5).equals(scores(sample=0.5))
    with ThreadPoolExecutor(1) as background:
        spread = background.submit(scores, scheduler=address, cv="subject")
        until(lambda: spread.done() or all(dask.processing().values()))
        assert not spread.done()
        worker.kill()
        assert spread.result().equals(scores(cv="subject", jobs=1))
