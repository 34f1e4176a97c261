"""A store that release 0.1.0 wrote, from synthetic data, must open whole in every release."""

import errno
import os
import shutil
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from filelock import FileLock

from affstore import InputError, Store


def test_a_store_of_format_1_opens_whole(store):
    shutil.unpack_archive(Path(__file__).with_name("store-v1.zip"), store.path)
    source = pl.read_parquet(store.path / "source.parquet")
    assert store.check().is_empty()
    assert store.ls()["fingerprint"].to_list() == ["71a1b966269add7906f65e0d1e17a934"]
    assert np.array_equal(store.arrays("study", "arousal").features, source.select("^f.$"))
    labels = store.sql("from labels order by sequence, unit")
    assert labels.filter(dimension="arousal")["value"].to_list() == source["arousal"].to_list()
    assert labels.filter(dimension="mood")["value_text"].to_list() == source["mood"].to_list()
    assert store.stats("study")["units"].to_list() == [180, source["mood"].count()]
    assert len(store.sql("from results")) == 4

    trained = store.sql("from predictions order by unit").partition_by("run_id")
    assert len(trained) == 2
    for scored in trained:
        found = store.predict(scored["run_id"][0], dataset="study", split="devel")
        assert found["predicted"].equals(scored["predicted"])
        np.testing.assert_allclose(found["p_1"], scored["probabilities"].list.last(), atol=1e-6)
    assert store.retrain("first@champion", if_changed=True)["status"][0] == "unchanged"

    store.ingest(
        source.drop("f3"), "study", label=["arousal", "mood"], set="audio"
    )  # the same content, so no conflict
    assert store.ls()["fingerprint"].to_list() == ["71a1b966269add7906f65e0d1e17a934"]


def test_a_model_of_format_1_takes_its_rate_from_its_dataset(store, commit, sequence, caplog):
    shutil.unpack_archive(Path(__file__).with_name("store-v1.zip"), store.path)
    source = pl.read_parquet(store.path / "source.parquet").with_columns(pl.col("time") * 10)
    store.ingest(
        source.select("sequence", "time", "f0", "f1", "f2", "arousal"), "slow", label="arousal", set="audio"
    )
    store.ingest(source.select("sequence", "time", "f3"), "slow", set="video")
    for refused in (
        lambda: store.predict("first@champion", dataset="slow"),
        lambda: store.score("first@champion", "slow"),
    ):
        with pytest.raises(InputError, match=r"25 Hz.*2\.5 Hz"):
            refused()
    assert "cannot be checked" not in caplog.text
    store.rm("study")
    commit(sequence("S01_1", np.zeros(9), time=np.arange(9) / 500), dataset="study")  # only a namesake
    assert len(store.predict("first@champion", dataset="slow")) == 180
    assert "the rate cannot be checked" in caplog.text


def test_a_read_only_store_of_format_1_predicts(store, warehouse, monkeypatch, caplog):
    def refuse(*_, **__):
        raise OSError(errno.EROFS, "Read-only file system")

    shutil.unpack_archive(Path(__file__).with_name("store-v1.zip"), store.path)
    store, before = Store(store.path), warehouse.manifest_path.read_bytes()  # points the runs at this folder
    monkeypatch.setattr(FileLock, "acquire", refuse)
    access = os.access  # root may write anywhere, so permissions alone would show nothing
    monkeypatch.setattr(
        os, "access", lambda path, mode, **more: mode != os.W_OK and access(path, mode, **more)
    )
    run = store.sql("select min(run_id) from predictions").item()
    scored = store.sql("select predicted from predictions where run_id = ? order by unit", [run])
    assert store.predict(run, dataset="study", split="devel").select("predicted").equals(scored)
    assert warehouse.manifest_path.read_bytes() == before
    assert "cannot be" not in caplog.text
