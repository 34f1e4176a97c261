"""A store that release 0.1.0 wrote, from synthetic data, must open whole in every release."""

import shutil
from pathlib import Path

import numpy as np
import polars as pl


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
