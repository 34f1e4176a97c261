"""Against MLflow's real servers and a real Dask cluster, all on loopback."""

import ctypes
import getpass
import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import ProxyHandler, Request, build_opener

import psutil
import pytest

from affstore import NotFoundError, OptionError, Store, make_dataset
from affstore.tracking import database

fetch = build_opener(ProxyHandler({})).open
UNDER_WINE = sys.platform == "win32" and hasattr(ctypes.windll.ntdll, "wine_get_version")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def family(process):
    parent = psutil.Process(process.pid)
    return [parent, *parent.children(recursive=True)]


def kill(processes):
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.kill()


@contextmanager
def running(module, *words, cwd, **environment):
    environment = (
        os.environ | environment | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    )
    with subprocess.Popen(
        [sys.executable, "-m", module, *map(str, words)], cwd=cwd, env=environment
    ) as process:
        try:
            yield process
        finally:
            with suppress(psutil.NoSuchProcess):
                kill(family(process))


def test_stopping_the_ui_leaves_no_server(lab):
    run = lab.train("d", dimension="arousal", system="a")["run_id"][0]
    with lab.ui(port=0) as ui:
        link, started = urlsplit(ui.url), family(ui.server)
        assert (
            fetch(f"http://{link.netloc}/get-artifact?run_id={run}&path=confusion.png").read(4) == b"\x89PNG"
        )
        with pytest.raises(OptionError, match=rf"Port {link.port} cannot be used \((?!Unknown)"):
            lab.ui(port=link.port)
    left = [process for process in started if process.is_running()]
    kill(left)
    assert len(started) > 1 and not left and not listening(link.port)
    ui.stop()


def test_ctrl_c_leaves_no_server(lab, program):
    """The command raises the signal itself when its input ends, as Windows cannot send it to one process."""
    lab.train("d", dimension="arousal", system="a")
    *python, script = program("affstore")
    interrupt = """import click, signal, sys, threading
echo = click.echo
def echoing(text, err=False):
    echo(text, err=err)
    if "Ctrl-C" in text:
        threading.Thread(target=lambda: (sys.stdin.read(), signal.raise_signal(signal.SIGINT))).start()
click.echo = echoing
signal.signal(signal.SIGINT, signal.default_int_handler)
"""
    words = [*python, interrupt + script, "--store", lab.path, "ui", "--port", "0"]
    with subprocess.Popen(words, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        link, started = urlsplit(process.stdout.readline().strip()), family(process)
        try:
            assert listening(link.port)
            process.stdin.close()
            assert process.wait(60) == 0
            assert not [one for one in started[1:] if one.is_running()] and not listening(link.port)
        finally:
            kill(started)


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no SIGTERM that a process can handle")
def test_ui_serves_the_runs_and_stops_with_the_command(lab, spawn, until):
    run = lab.train("d", dimension="arousal", system="a")["run_id"][0]
    process = spawn("ui", "--port", 0)
    link = urlsplit(process.stdout.readline().strip())
    try:
        assert (link.hostname, link.fragment) == (
            "127.0.0.1",
            "/experiments/1/runs?workflowType=machine_learning&compareRunsMode=CHART",
        )
        assert (
            fetch(f"http://{link.netloc}/get-artifact?run_id={run}&path=confusion.png").read(4) == b"\x89PNG"
        )
    finally:
        process.terminate()
    assert process.wait() == 0
    until(lambda: not listening(link.port), 20, 0.1)


@pytest.mark.skipif(UNDER_WINE and not shutil.which("uvicorn"), reason="MLflow starts uvicorn.exe")
def test_pyfunc_and_the_model_server_give_the_scored_predictions(lab, table, tmp_path, monkeypatch, until):
    import mlflow

    lab.train("d", dimension="arousal", system="b", scale="subject", register="m")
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
        monkeypatch.setenv("MLFLOW_TRACKING_URI", lab.tracking_uri)
        loaded = mlflow.pyfunc.load_model("models:/m@champion")
        assert loaded.predict(devel.to_pandas())["predicted"].tolist() == expected
        until(lambda: listening(port), pause=0.1)
        body = json.dumps({"dataframe_records": devel.to_dicts()}).encode()
        answer = json.load(
            fetch(Request(f"http://127.0.0.1:{port}/invocations", body, {"Content-Type": "application/json"}))
        )
    assert [row["predicted"] for row in answer["predictions"]] == expected


@pytest.fixture(scope="module")
def _server(tmp_path_factory, _lab_template, until):
    port, folder = free_port(), tmp_path_factory.mktemp("team")
    shutil.copy(_lab_template / "mlruns/mlflow.db", folder)
    with database.connect(folder / "mlflow.db") as connection:
        database.drop_triggers(connection)
    command = ("mlflow", "server", "--host", "127.0.0.1", "--port", port, "--workers", 1)
    with running(*command, cwd=folder, MLFLOW_SERVER_ENABLE_JOB_EXECUTION="false"):
        until(lambda: listening(port), pause=0.1)
        yield f"http://127.0.0.1:{port}", folder


@pytest.fixture
def team(_server, monkeypatch):
    """A team's server, which `MLFLOW_TRACKING_URI` names: its client, and its folder."""
    from mlflow import MlflowClient

    monkeypatch.setenv("MLFLOW_TRACKING_URI", _server[0])
    return MlflowClient(_server[0]), _server[1]


def test_runs_go_to_a_team_server_when_one_is_named(store, table, cli, team, tmp_path, monkeypatch):
    (scratch := tmp_path / "temp").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    store.ingest(table, "d", label=["arousal", "valence"])
    last = cli("train", "d", "--system", "c", "--json").rows[-1]
    assert cli("score", last["run_id"], "d", "--json").rows[0]["confusion"] == last["confusion"]
    assert cli("retrain", last["run_id"], "--register", "m", "--json").rows[0]["promoted"]
    assert store.ui("d").url.startswith(f"{team[0].tracking_uri}/#/experiments/")
    assert not (store.path / "mlruns").exists()
    assert not [path for path in scratch.rglob("*") if path.is_file()]
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{free_port()}")
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
    assert "MLflow failed at http://127.0.0.1:" in cli("train", "d", code=1).stderr
    assert len(cli("sql", "from results", "--json").rows) == 4


def test_on_a_server_a_store_removes_the_runs_that_it_logged_and_no_others(store, table, cli, team, tmp_path):
    client, folder = team
    store.ingest(table, "own", label="arousal")
    store.train("own", system="one-stage")
    store.rm("own", run="all")
    copy = Store(shutil.copytree(store.path, tmp_path / "copy"))
    copy_run = copy.train("own", system="a")["run_id"][0]
    before = set(folder.rglob("model.json"))
    run = store.train("own", system="a", where="subject = 'S01'", cv=3, group_by="sequence")["run_id"][0]
    client.delete_logged_model(client.get_run(run).outputs.model_outputs[0].model_id)
    for _ in range(2):  # the first takes the run's only rows
        assert f"affstore rm own --run {run}\n" in cli("rm", "own", "--subject", "S01").stderr
    assert store.rm("own", run="all")["run_id"].to_list() == [run]
    assert set(folder.rglob("model.json")) == before
    assert client.get_run(copy_run).info.lifecycle_stage == "active"


def test_rm_says_when_a_model_is_not_where_runs_now_go(lab, cli, _server, monkeypatch):
    run = lab.train("d", dimension="arousal", system="a")["run_id"][0]
    monkeypatch.setenv("MLFLOW_TRACKING_URI", _server[0])
    assert "must be unset" in cli("rm", "d", "--run", run, code=1).stderr
    assert "Some models were not searched" in cli("rm", "d", "--subject", "S01").stderr


def test_a_colleagues_champion_is_neither_judged_nor_retrained_unasked(team, tmp_path):
    ours, theirs, rebuilt = (Store(tmp_path / name) for name in ("ours", "theirs", "rebuilt"))
    for store, seed in ((ours, 1), (theirs, 2), (rebuilt, 2)):
        store.ingest(make_dataset(units=40, seed=seed), "study", label="arousal")
    options = {"system": "a", "register": "study", "holdout": "devel"}
    champion = theirs.train("study", k=1, columns="f0", **options)["run_id"][0]
    (row,) = ours.train("study", **options).to_dicts()
    assert not row["promoted"] and f"from another store, of user {getpass.getuser()!r}" in row["reason"]
    tags = [team[0].get_run(run).data.tags for run in (champion, row["run_id"])]
    assert tags[0]["store"] != tags[1]["store"] and tags[0]["mlflow.user"] == getpass.getuser()
    with pytest.raises(OptionError, match="name the dataset with --dataset"):
        ours.retrain("study@champion")
    assert ours.retrain("study@champion", dataset="study")["status"][0] == "retrained"
    assert rebuilt.retrain("study@champion", register="study", holdout="devel")["promoted"][0]
    with pytest.raises(NotFoundError, match="of this store has no run"):
        ours.rm("study", run=champion)
    assert len(ours.rm("study", run="all")) == 2
    assert team[0].get_run(champion).info.lifecycle_stage == "active"


def test_on_a_server_a_removed_run_takes_its_files_and_leaves_its_siblings_whole(store, table, team):
    client, folder = team
    store.ingest(table, "tidy", label="arousal")
    before = set(folder.rglob("*.npy"))
    first, second, third = store.train("tidy", system=["a", "b", "c"])["run_id"]
    expected = store.predict(second, dataset="tidy")
    store.rm("tidy", run=first)
    assert len(set(folder.rglob("*.npy")) - before) == 2
    assert store.predict(second, dataset="tidy").equals(expected)
    client.delete_run(third)
    assert store.sql("select run_id from results")["run_id"].to_list() == [second]
    store.rm("tidy", run="all")
    assert set(folder.rglob("*.npy")) == before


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


@pytest.mark.skipif(UNDER_WINE, reason="Dask's scheduler never starts listening under Wine 8")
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
