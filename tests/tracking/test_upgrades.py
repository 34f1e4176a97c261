"""`mlflow-3.18.zip` is a store that release 0.1.0 made with MLflow 3.18.2, from synthetic data."""

import json
import shutil
from pathlib import Path

import pytest

from affstore import Store, StoreError
from affstore.tracking import database


def revision(path):
    with database.connect(path) as connection:
        return connection.execute("SELECT version_num FROM alembic_version").fetchone()[0]


def claim_release(store, release):
    marker = store.path / "mlruns/affstore.json"
    marker.write_text(json.dumps(json.loads(marker.read_text()) | {"mlflow": release}))


@pytest.fixture
def old(store):
    shutil.unpack_archive(Path(__file__).with_name("mlflow-3.18.zip"), store.path)
    return Store(store.path)


def test_an_older_mlflows_store_is_backed_up_and_upgraded(old, monkeypatch):
    # As in a release that adds no table, where MLflow would refuse the database rather than migrate it.
    monkeypatch.setattr("mlflow.store.db.utils._all_tables_exist", lambda engine: True)
    runs = old.path / "mlruns"
    before = revision(runs / "mlflow.db")
    scored = old.sql("select predicted from predictions order by sequence, unit")
    assert old.predict("m@champion", dataset="d", split="devel").select("predicted").equals(scored)
    assert revision(runs / "mlflow-3.18.2.db.backup") == before != revision(runs / "mlflow.db")
    assert old.retrain("m@champion", register="m", holdout="devel")["version"][0] == 2
    assert len(old.rm("d", run="m/1")) == 1
    assert len(list(runs.rglob("model.json"))) == 1


def test_an_earlier_backup_is_never_overwritten(old):
    old.model("m@champion")
    first = (old.path / "mlruns/mlflow-3.18.2.db.backup").read_bytes()
    claim_release(old, "3.18.2")
    old.model("m@champion")
    assert (old.path / "mlruns/mlflow-3.18.2.db.backup").read_bytes() == first
    assert (old.path / "mlruns/mlflow-3.18.2-2.db.backup").exists()


def test_a_newer_mlflows_store_is_refused_and_left_as_it_is(lab):
    with database.connect(lab.path / "mlruns/mlflow.db") as connection:
        connection.execute("UPDATE alembic_version SET version_num = 'from the future'")
    claim_release(lab, "3.99.0")
    files = {path: path.read_bytes() for path in (lab.path / "mlruns").glob("[!.]*")}
    with pytest.raises(StoreError, match="Upgrade MLflow"):
        lab.train("d")
    assert {path: path.read_bytes() for path in (lab.path / "mlruns").glob("[!.]*")} == files
