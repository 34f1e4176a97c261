import json
import shutil
import sys
import threading

import duckdb
import polars as pl
import pytest

from affstore import NotFoundError, Store, StoreError
from affstore.warehouse import Warehouse

LABELS = {"label": ["arousal", "valence"]}


def files(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_plain_glob_reads_exactly_the_current_data(lab, table):
    lab.ingest(table.with_columns(f0=1.5).filter(subject="S01"), "d", replace=True, **LABELS)
    lab.rm("d", sequence="S02_1")
    lab.levels("d", "arousal", "9")
    root = lab.path / "warehouse"
    features = pl.read_parquet(f"{root}/features/*/*/features.*.parquet", hive_partitioning=True)
    assert len(features) == len(table) - 80
    assert features.filter(sequence="S01_2")["vector"].arr.first().unique().to_list() == [1.5]
    query = f"SELECT count(*), max(level) FROM '{root}/labels/**/*.parquet' WHERE dimension = 'arousal'"
    assert duckdb.sql(query).fetchall() == [(len(table) - 80, 0)]
    left = [] if sys.platform == "win32" else ["commit.lock"]  # there, releasing a lock deletes its file
    assert [path.name for path in (root / ".work").iterdir()] == left


def test_replacing_waits_for_readers_of_that_dataset_only(lab, table, until):
    lab.ingest(table.head(80), "other", **LABELS)
    writer = threading.Thread(target=lab.rm, args=["d"])
    with Warehouse(lab.path / "warehouse").snapshot("d") as old:
        lab.rm("other")
        writer.start()
        until(lambda: lab.ls().is_empty())
        writer.join(0.3)
        assert writer.is_alive()
        assert sum(len(rows) for rows, _ in old.features(list(old.dataset.sequences)).batches()) == len(table)
    writer.join()
    assert not list((lab.path / "warehouse").rglob("*.parquet"))


def test_reading_creates_no_store(store):
    for read in (
        store.ls,
        store.check,
        lambda: store.sql("select 1"),
        lambda: store.train("d"),
        lambda: store.rm("d"),
    ):
        with pytest.raises(NotFoundError, match="no store"):
            read()
    with pytest.raises(NotFoundError, match="no runs"):
        store.model("a@b")
    assert not store.path.exists()


def test_someone_elses_folders_are_left_alone(store, table):
    for name, write in (
        ("warehouse", lambda: store.ingest(table, "d", **LABELS)),
        ("mlruns", lambda: store.train("d")),
    ):
        (store.path / name).mkdir(parents=True)
        (store.path / name / "mine.txt").write_text("keep")
        with pytest.raises(StoreError, match=r"mine\.txt.*left alone"):
            write()
        assert [path.name for path in (store.path / name).iterdir()] == ["mine.txt"]
        shutil.rmtree(store.path / name)
        store.ingest(table.filter(subject="S01"), "d", **LABELS)


DAMAGE = {
    "no manifest.json": lambda path: path.unlink(),
    "damaged .Expecting": lambda path: path.write_text(""),
    "damaged .'format_version'": lambda path: path.write_text("{}"),
    "checksum": lambda path: path.write_text(path.read_text().replace('"S01"', '"S02"')),
    "Upgrade affstore": lambda path: path.write_text(json.dumps({"format_version": 3})),
}


@pytest.mark.parametrize("message", DAMAGE)
def test_a_missing_damaged_or_newer_manifest_is_refused_untouched(lab, table, message):
    DAMAGE[message](lab.path / "warehouse/manifest.json")
    before = files(lab.path)
    for command in (
        lab.ls,
        lab.check,
        lambda: lab.ingest(table, "e", **LABELS),
        lambda: lab.rm("d"),
        lambda: lab.train("d"),
    ):
        with pytest.raises(StoreError, match=message):
            command()
    assert files(lab.path) == before


def test_clean_up_spares_files_that_the_store_did_not_write(lab):
    stray = lab.path / "warehouse/labels/dataset=d/sequence=S01_1/mine.parquet"
    stray.write_text("keep")
    lab.rm("d")
    assert stray.read_text() == "keep"
    assert lab.check()["problem"].to_list() == ["unknown"]


@pytest.mark.parametrize("kind", ["features", "labels"])
def test_a_truncated_file_is_named_and_mended_by_ingesting_again(lab, table, cli, kind):
    (path,) = (lab.path / f"warehouse/{kind}/dataset=d/sequence=S03_1").iterdir()
    path.write_bytes(path.read_bytes()[:200])
    query = "select sum(vector[1]) from features('d')" if kind == "features" else "from label_entropy"
    for command in (("train", "d"), ("sql", query)):
        assert "`affstore check`" in cli(*command, code=1).stderr
    (problem,) = cli("check", "--json", code=1).rows
    assert (problem["problem"], problem["file"].split("/")[-1]) == ("damaged", path.name)
    lab.ingest(table, "d", replace=True, **LABELS)
    cli("check")


def test_a_store_works_under_an_awkward_path_with_awkward_names(tmp_path, table):
    mark = "#" if sys.platform == "win32" else "?"  # no folder on Windows can have a question mark
    store = Store(tmp_path / f"a [b] = 50%{mark} dataset=x" / "ü")
    names = ["001", "1", "1e5", "a/b", "..", "NULL", "痛み", "a b=c%20", "'; drop", "*"]
    rows = table.head(800).with_columns(sequence=pl.Series(names).gather(pl.int_range(800, eager=True) // 80))
    store.ingest(
        rows.with_columns(subject="sequence").drop("split"), "../x y", subjects="different", **LABELS
    )
    for view in ("labels", "features('../x y')", "label_runs"):
        assert set(store.sql(f"select distinct sequence from {view}").to_series()) == set(names)
    run = store.train("../x y", dimension="arousal", system="a", cv=2)["run_id"][0]
    assert set(store.predict(run, dataset="../x y")["sequence"]) == set(names)
    assert store.sql("select distinct dataset from predictions").item() == "../x y"
    assert [path.name for path in tmp_path.iterdir()] == [store.path.parent.name]
