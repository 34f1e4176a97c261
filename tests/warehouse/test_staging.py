from dataclasses import replace

import numpy as np
import pytest

from affstore import InputError
from affstore.timeline import Timeline
from affstore.warehouse import snapshots
from affstore.warehouse.staging import FeatureRows, NewSequence, stage, with_values, without_columns


@pytest.mark.parametrize("kept", ["ac", "b"])
def test_dropping_columns_equals_never_staging_them(tmp_path, monkeypatch, kept):
    monkeypatch.setattr(snapshots, "BATCH_CELLS", 20)
    random = np.random.default_rng(0)
    matrix = np.where(random.random((50, 3)) < 0.4, np.nan, random.normal(size=(50, 3)))

    def staged(names):
        rows = FeatureRows(list(names), [matrix[:, ["abc".index(name) for name in names]]])
        return stage(tmp_path, NewSequence("s", None, None, Timeline(50, time=np.arange(50.0)), {"f": rows}))

    wide, expected = staged("abc"), staged(kept)
    assert without_columns(tmp_path, wide, "f", ["other"]) is wide
    found = without_columns(tmp_path, wide, "f", set("abc") - set(kept))
    np.testing.assert_equal(vars(found.features["f"]), vars(expected.features["f"]))
    assert expected.features["f"].empty_units > wide.features["f"].empty_units
    assert found.drafts["f"].sha256 == expected.drafts["f"].sha256
    assert not wide.drafts["f"].path.exists()
    empty = without_columns(tmp_path, found, "f", list(kept))
    assert (empty.features, empty.drafts, found.drafts["f"].path.exists()) == ({}, {}, False)


def test_adding_values_equals_staging_them(tmp_path, sequence):
    first = sequence("s", [0.0, 1.0, 2.0])
    values = {"y": np.full(3, np.nan), "mood": np.array(["sad", None, "calm"], object)}
    found = with_values(tmp_path, stage(tmp_path, first), values)
    expected = stage(tmp_path, replace(first, values=values))
    assert found.values == expected.values
    np.testing.assert_equal(found.load()[1], expected.load()[1])
    with pytest.raises(InputError, match="3 units but 2"):
        with_values(tmp_path, found, {"y": np.zeros(2)})


def test_spans_and_origin_are_kept_outside_the_hashes(store, warehouse, commit, sequence, tmp_path):
    def recording(**clock):
        return sequence("s", np.zeros(5), time=np.array([0, 1, 2, 9, 10.0]), **clock)

    def stored():
        with warehouse.snapshot("d") as snapshot:
            timeline, steps = snapshot.timeline("s"), snapshot.dataset.steps
        return timeline.spans, timeline.origin, steps, store.stats("d")["transition_counts"][0].to_list()

    first = commit(recording(origin=1.6e9)).dataset.fingerprint
    assert stored() == (False, 1.6e9, (1, 1), [[3]])
    outcome = commit(recording(spans=True))
    assert stored() == (True, 1.6e9, None, [[4]])
    assert (outcome.dataset.fingerprint, outcome.extended) == (first, ["s"])
    commit(sequence("s", np.zeros(5), time=np.arange(5) / 2), replace=True)
    assert stored() == (False, None, (0.5, 0.5), [[4]])
    timeline, _ = stage(tmp_path, recording(spans=True, origin=5)).load()
    assert (timeline.spans, timeline.origin) == (True, 5)


def test_the_spec_sees_the_stored_dataset_and_may_refuse(warehouse, commit, sequence):
    def spec(dataset):
        if len(dataset.sequences) == 2:
            raise InputError("enough")
        return {"saw": list(dataset.sequences), "before": dataset.spec, "by": {10: "a", 9: "b"}}

    commit(sequence("a", [0.0]), spec=lambda _: {"first": True})
    commit(sequence("b", [0.0]), spec=spec)
    with pytest.raises(InputError, match="enough"):
        commit(sequence("c", [0.0]), spec=spec)
    commit(sequence("d", [0.0]))
    dataset = warehouse.manifest()["d"]
    assert list(dataset.sequences) == ["a", "b", "d"]
    assert dataset.spec == {"saw": ["a"], "before": {"first": True}, "by": {"10": "a", "9": "b"}}
