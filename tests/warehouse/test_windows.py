"""What Windows refuses and other systems allow. Elsewhere, its rules are imitated."""

import errno
import sys
import threading
from contextlib import contextmanager
from pathlib import Path, PureWindowsPath

import polars as pl
import pytest

from affstore import Store, StoreError
from affstore.warehouse import files, sharing

LABELS = {"label": ["arousal", "valence"]}


@pytest.fixture
def holding(monkeypatch):
    """Keep a file open as another program would, so that it can be neither replaced nor deleted."""
    held = set()

    def refusing(real):
        def call(*paths, **settings):
            if held.intersection(paths):
                raise PermissionError(errno.EACCES, "The file is in use")
            return real(*paths, **settings)

        return call

    if sys.platform != "win32":
        for real in (Path.replace, Path.unlink):
            monkeypatch.setattr(Path, real.__name__, refusing(real))

    @contextmanager
    def hold(path):
        with path.open("rb"):
            held.add(path)
            yield
            held.remove(path)

    return hold


def stored_file(store):
    (path,) = store.path.glob("warehouse/features/dataset=d/sequence=S01_1/*")
    return path


def test_a_commit_outwaits_a_reader_of_the_manifest(lab, holding, until):
    writer = threading.Thread(target=lab.rm, args=["d"])
    with holding(lab.path / "warehouse/manifest.json"):
        writer.start()
        until(lambda: any(lab.path.glob("warehouse/.work/write-*/manifest.json.part")))
        writer.join(0.3)
        assert writer.is_alive()
    writer.join()
    assert lab.ls().is_empty()


def test_a_manifest_that_stays_open_leaves_the_old_state(lab, table, holding, monkeypatch):
    monkeypatch.setattr(sharing, "PATIENCE_SECONDS", 0.1)
    with (
        holding(lab.path / "warehouse/manifest.json"),
        pytest.raises(StoreError, match=r"manifest\.json.*another program"),
    ):
        lab.ingest(table, "e", **LABELS)
    assert lab.ls()["dataset"].to_list() == ["d"]
    assert not list(lab.path.glob("warehouse/*/dataset=e"))


def test_a_reader_outwaits_the_replacing_of_the_manifest(lab, monkeypatch):
    real, calls = Path.open, []

    def every_other_time(path, *arguments, **settings):
        if path.name == "manifest.json":
            calls.append(path)
            if len(calls) % 2:
                raise PermissionError(errno.EACCES, "The file is being replaced")
        return real(path, *arguments, **settings)

    monkeypatch.setattr(Path, "open", every_other_time)
    assert lab.sql("select count(*) from labels").item() == 3840
    assert calls


def test_a_retired_file_that_is_open_is_deleted_by_a_later_command(lab, table, holding, caplog):
    with holding(path := stored_file(lab)):
        lab.rm("d")
        assert path.name in caplog.text
        assert list(lab.path.rglob("*.parquet")) == [path]
        lab.ingest(table, "e", **LABELS)
        assert lab.check().is_empty()
    assert lab.sql("select distinct dataset from labels").item() == "e"
    assert not path.exists()
    assert not list(lab.path.glob("warehouse/.work/*-*"))


def test_a_file_that_is_open_can_be_stored_again(lab, table, holding):
    with holding(path := stored_file(lab)):
        lab.ingest(table, "d", replace=True, **LABELS)
        lab.rm("d")
        lab.ingest(table, "d", **LABELS)
    assert lab.check().is_empty()
    assert path.exists()


def test_no_name_is_one_that_windows_changes_or_reserves(store, table):
    names = ["a", "a.", "a..", "nul"]
    rows = table.head(320).with_columns(sequence=pl.Series(names).gather(pl.int_range(320, eager=True) // 80))
    rows = rows.with_columns(subject="sequence").drop("split")
    store.ingest(rows, "con", set="aux", subjects="different", **LABELS)
    run = store.train("con", dimension="arousal", system="a", cv=2)["run_id"][0]
    assert set(store.predict(run, dataset="con")["sequence"]) == set(names)
    assert set(store.sql("select sequence from features('con')").to_series()) == set(names)
    assert store.check().is_empty()
    for path in store.path.rglob("*"):
        assert not path.name.endswith(".") and not PureWindowsPath(path.name).is_reserved()


@pytest.fixture
def deep(tmp_path, monkeypatch):
    """Makes a store whose path has that many characters, under the limit of Windows."""
    monkeypatch.setattr(files, "LONGEST_PATH", 259)

    def make(length):
        if (room := length - len(str(tmp_path)) - 1) < 1:
            pytest.skip("the temporary folder is itself too deep")
        return Store(tmp_path / ("x" * room))

    return make


def test_a_store_works_right_up_to_the_longest_path(deep, table):
    store = deep(145)
    store.ingest(table.with_columns(pl.col("sequence").str.pad_end(32, "s")), "d" * 10, **LABELS)
    run = store.train("d" * 10, dimension="arousal", system="a")["run_id"][0]
    assert len(store.predict(run, dataset="d" * 10)) == len(table)
    for folder in ("warehouse", "mlruns"):
        assert max(len(str(path)) for path in (store.path / folder).rglob("*")) == 259


@pytest.mark.parametrize(("dataset", "sequence"), [("e" * 100, 5), ("e", 100), ("痛" * 12, 5)])
def test_names_that_are_too_long_for_the_folder_are_refused_whole(deep, table, dataset, sequence):
    store = deep(145)
    store.ingest(table, "d", **LABELS)
    before = sorted(store.path.rglob("*"))
    with pytest.raises(StoreError, match=r"over the limit of 259.*shorter"):
        store.ingest(table.with_columns(pl.col("sequence").str.pad_end(sequence, "s")), dataset, **LABELS)
    assert sorted(store.path.rglob("*")) == before


def test_a_folder_that_is_too_deep_gets_no_store(deep, table):
    store = deep(200)
    with pytest.raises(StoreError, match="over the limit of 259"):
        store.ingest(table, "d", **LABELS)
    assert not store.path.exists()


def test_models_that_would_lie_too_deep_are_refused_before_training(deep, table):
    store = deep(145)
    store.ingest(table, "d" * 11, **LABELS)
    with pytest.raises(StoreError, match=r" 1 character\(s\) over the limit"):
        store.train("d" * 11)
    assert not (store.path / "mlruns").exists()
