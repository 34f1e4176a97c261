"""Real processes that are killed, starved of disk, or run side by side.

AFFSTORE_KILLS sets how many times each command is killed; the default keeps the suite quick.
"""

import errno
import os
import random
import shutil
import sqlite3
import time
from contextlib import closing
from pathlib import Path

import polars as pl
import pytest

from affstore import Store
from affstore.warehouse import claims, transactions

LABELS = ("--label", "arousal", "--label", "valence")
KILLS = int(os.environ.get("AFFSTORE_KILLS", "2"))


@pytest.fixture
def changed(table, tmp_path):
    table.with_columns(pl.col("f0", "arousal") + 1).write_csv(tmp_path / "changed.csv")
    return tmp_path / "changed.csv"


def state(store):
    return (
        store.ls().select("dataset", "fingerprint").rows(),
        len(store.sql("from results")),
        len(store.sql("from predictions")),
    )


def assert_whole(store):
    """Sound, tidy, and with nothing for a plain glob to find but the live files."""
    assert store.check().is_empty()
    assert [path.name for path in (store.path / "warehouse/.work").glob("*-*")] == []


@pytest.mark.parametrize("command", ["ingest", "rm", "train"])
def test_kill_leaves_the_old_state_or_the_new(lab, changed, spawn, tmp_path, until, command):
    words = {
        "ingest": ("ingest", changed, "--dataset", "d", "--replace", *LABELS),
        "rm": ("rm", "d"),
        "train": ("train", "d"),
    }[command]
    start = shutil.copytree(lab.path, tmp_path / "start")

    def begin():
        """Start afresh, and wait for a first mark on the disk: a kill while it loads tests nothing."""
        shutil.rmtree(lab.path)
        shutil.copytree(start, lab.path)
        process = spawn(*words)
        marks = "mlruns/artifacts" if command == "train" else "warehouse/.work/write-*"
        until(lambda: any(lab.path.glob(marks)) or process.poll() is not None, pause=0.0005)
        return process

    old, process, began = state(lab), begin(), time.monotonic()
    until(lambda: not any(lab.path.glob("warehouse/.work/*-*.lock")) or process.poll() is not None)
    window = time.monotonic() - began
    assert process.wait() == 0
    new, moments, outcomes = state(lab), random.Random(0), []
    assert new != old
    for _ in range(KILLS):
        process = begin()
        time.sleep(moments.uniform(0, window * 1.1))
        process.kill()
        process.wait()
        outcomes.append(state(lab))
        assert outcomes[-1] in (old, new)
        assert_whole(lab)
        if command == "train":
            with closing(sqlite3.connect(lab.path / "mlruns/mlflow.db")) as database:
                finished = database.execute("SELECT run_uuid FROM runs WHERE status = 'FINISHED'").fetchall()
            assert set(finished) <= set(lab.sql("select run_id from results").rows())
    print(f"{command}: {outcomes.count(old)} kills left the old state and {outcomes.count(new)} the new")
    assert spawn(*(words if outcomes[-1] == old else ("ls",))).wait() == 0


def test_a_crash_at_each_step_of_a_commit_is_cleaned_up_by_the_next_command(
    lab, table, tmp_path, monkeypatch
):
    old, start = state(lab), shutil.copytree(lab.path, tmp_path / "start")
    snapshots = []
    for real in (Path.replace, Path.unlink):

        def copying(path, *arguments, _real=real, **settings):
            snapshots.append(
                shutil.copytree(lab.path / "warehouse", tmp_path / f"crash{len(snapshots)}/warehouse").parent
            )
            return _real(path, *arguments, **settings)

        monkeypatch.setattr(Path, real.__name__, copying)
    lab.ingest(
        table.head(160).with_columns(pl.col("f0", "arousal") + 1),
        "d",
        label=["arousal", "valence"],
        replace=True,
        jobs=1,
    )
    monkeypatch.undo()
    states = [state(Store(path)) for path in snapshots]
    assert (states[0], states[-1], state(Store(start))) == (old, state(lab), old)
    assert states == sorted(states, key=lambda found: found != old)
    for path in snapshots:
        assert_whole(Store(path))


@pytest.mark.parametrize("room", [1000, 5000, 12_000])
def test_a_disk_that_fills_loses_nothing(lab, changed, spawn, room):
    resource = pytest.importorskip("resource", reason="Windows cannot limit the size of a process's files")
    old = state(lab)
    full = {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))}
    process = spawn("ingest", changed, "--dataset", "e", *LABELS, **full)
    message = process.communicate()[1]
    assert process.returncode == 1
    assert "too large" in message
    assert "Traceback" not in message
    assert state(lab) == old
    assert_whole(lab)


def test_writers_and_readers_share_a_new_store(store, table, tmp_path, spawn, until):
    writers = []
    for number, part in enumerate(table.partition_by("subject")[:4]):
        part.write_csv(tmp_path / f"{number}.csv")
        writers.append(
            spawn("ingest", tmp_path / f"{number}.csv", "--dataset", "d", "--levels", "0", *LABELS)
        )
    until((store.path / "warehouse/manifest.json").exists)
    while any(writer.poll() is None for writer in writers):
        counts = store.sql("select (select count(*) from labels), (select count(*) from features('d'))").row(
            0
        )
        assert counts in [(480 * done, 240 * done) for done in range(5)]
    assert [writer.returncode for writer in writers] == [0] * 4
    trainers = [
        spawn("train", "d", "--system", system, "--cv", 2, "--group-by", "sequence") for system in "ac"
    ]
    assert [trainer.wait() for trainer in trainers] == [0, 0]
    assert (len(store.ls("d")), len(store.sql("from results"))) == (12, 4)
    assert_whole(store)


def test_a_read_only_store_answers(lab, monkeypatch):
    def refuse(*_, **__):  # root may write anywhere, so permissions alone would show nothing
        raise OSError(errno.EROFS, "Read-only file system")

    expected = lab.stats("d")
    for module in (claims, transactions):
        monkeypatch.setattr(module.FileLock, "acquire", refuse)
    assert lab.stats("d").equals(expected)
    assert lab.sql("select count(*) from labels").item() == 3840
