import json
import os
import runpy
import shutil
import subprocess
import sys
import time
from importlib.metadata import entry_points
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

import numpy as np
import polars as pl
import pytest
from affstore_cli.main import main
from click.testing import CliRunner

from affstore import Store, make_dataset
from affstore.tracking.folder import RunsFolder
from affstore.tracking.tracker import tracking

if sys.platform == "win32":
    WINE = Path(__file__).with_name("wine")
    runpy.run_path(WINE / "sitecustomize.py")
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [str(WINE), os.environ.get("PYTHONPATH")]))


@pytest.fixture(scope="session", autouse=True)
def own_environment():
    """A developer's own store and tracking server must never be touched by a test."""
    for name in ("AFFSTORE_STORE", "MLFLOW_TRACKING_URI"):
        os.environ.pop(name, None)


@pytest.fixture(scope="session")
def shared():
    """Real datasets, kept beside the checkout."""
    folder = Path(__file__).resolve().parents[2] / "shared"
    if not folder.is_dir():
        pytest.skip("the real datasets are not beside this checkout")
    return folder


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path / "store")


@pytest.fixture
def cli(store):
    """Run the command line on `store`. It must exit with `code`; `.rows` is what `--json` printed."""

    def run(*arguments, code=0):
        words = ["--store", str(store.path), *map(str, arguments)]
        result = CliRunner().invoke(main, words, catch_exceptions=False)
        assert result.exit_code == code, result.output
        result.rows = json.loads(result.stdout) if "--json" in words and result.stdout else None
        return result

    return run


@pytest.fixture(scope="session")
def table():
    """Synthetic: 8 subjects (6 train, 2 devel), 24 sequences of 80 units, 10 features, two dimensions."""
    return make_dataset(units=80, features=10, mean_run=12)


@pytest.fixture(scope="session")
def _lab_template(tmp_path_factory, table):
    template = Store(tmp_path_factory.mktemp("lab"))
    template.ingest(table, "d", label=["arousal", "valence"])
    with tracking(RunsFolder(template.path / "mlruns"), create=True):
        return template.path


@pytest.fixture
def lab(store, _lab_template):
    """`store`, holding `table` as the dataset `d`, and an MLflow database, which is slow to create."""
    shutil.copytree(_lab_template, store.path)
    return Store(store.path)


@pytest.fixture
def client(lab):
    from mlflow import MlflowClient  # after affstore.tracking, which turns its telemetry off

    return MlflowClient(lab.tracking_uri)


@pytest.fixture
def saved(client):
    """A run's `model.json`, with each stored array as an array."""

    def read(run):
        (output,) = client.get_run(run).outputs.model_outputs
        location = client.get_logged_model(output.model_id).artifact_location
        folder = Path(url2pathname(urlsplit(location).path), "data")

        def array(stored):
            if "npy" in stored:
                return np.load(folder / stored["npy"])
            return np.reshape(stored["values"], stored["shape"]) if "dtype" in stored else stored

        return json.loads((folder / "model.json").read_text(), object_hook=array)

    return read


@pytest.fixture(scope="session")
def people():
    """Makes a table of `subjects`, each with `sequences` of `units`, four features and a slow label `y`.

    `signal` is how far the label moves every feature, and `offset` how far the person does.
    """

    def make(subjects=8, sequences=1, units=200, *, signal=1.5, offset=0.0, stay=0.95, seed=0, prefix="P"):
        random, parts = np.random.default_rng(seed), []
        for person in range(subjects):
            own = offset * random.normal(size=4)
            for take in range(sequences):
                y = (take + np.cumsum(random.random(units) > stay)) % 2
                features = random.normal(size=(units, 4)) + signal * y[:, None] + own
                keys = {"sequence": f"{prefix}{person:02}_{take:02}", "subject": f"{prefix}{person:02}"}
                columns = {f"f{place}": column for place, column in enumerate(features.T)}
                parts.append(pl.DataFrame(keys | {"time": np.arange(units) / 10, **columns, "y": y}))
        return pl.concat(parts)

    return make


@pytest.fixture(scope="session")
def program():
    """The words that start an installed command. On Windows its own file only launches another process."""

    def words(name):
        (entry,) = entry_points(group="console_scripts", name=name)
        return [sys.executable, "-P", "-c", f"from {entry.module} import {entry.attr} as run; run()"]

    return words


@pytest.fixture
def spawn(store, program):
    """Start the command line on `store` as a real process. Whatever still runs is killed after the test."""
    started = []

    def start(*arguments, **settings):
        words = [*program("affstore"), "--store", store.path, *arguments]
        # Input is a pipe too: Windows calls NUL, which pytest would hand down, a terminal.
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE) | {"encoding": "utf-8"}
        started.append(subprocess.Popen(list(map(str, words)), **pipes | settings))
        return started[-1]

    yield start
    for process in started:
        with process:
            process.kill()


@pytest.fixture(scope="session")
def until():
    def wait(condition, seconds=120, pause=0.002):
        deadline = time.monotonic() + seconds
        while not condition():
            assert time.monotonic() < deadline, "waited in vain"
            time.sleep(pause)

    return wait
