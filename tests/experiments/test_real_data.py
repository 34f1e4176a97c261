import json

import pytest

from affstore import Store


@pytest.fixture(scope="module")
def ceap(shared, tmp_path_factory):
    store = Store(tmp_path_factory.mktemp("ceap"))
    store.ingest(shared / "data/ceap-360vr/ceap.csv", "ceap", label=["arousal", "valence"])
    return store


@pytest.fixture(scope="module")
def expected(shared):
    return json.loads((shared / "expected/ceap.json").read_text())


def test_label_statistics(ceap, expected):
    for found, known in zip(ceap.stats("ceap").to_dicts(), expected["label_statistics"], strict=True):
        assert (found["dimension"], found["transition_counts"]) == (
            known["dimension"],
            known["transition_counts"],
        )
        for key in ("threshold", "entropy_rate"):
            assert found[key] == pytest.approx(known[key], abs=1e-9)
        assert found["run_lengths"] == [pytest.approx(row, abs=1e-9) for row in known["run_lengths"]]


@pytest.mark.parametrize("cv", ["split", "subject"])
def test_scores(ceap, expected, cv):
    rows = ceap.sweep("ceap", k="2:20", cv=cv)
    assert len(rows) == 152
    for known in (one for one in expected["results"] if one["cv"] == cv):
        (found,) = rows.filter(
            dimension=known["dimension"], system=known["system"], k_min=int(known["k"][0])
        ).to_dicts()
        assert (found["wa"], found["ua"]) == pytest.approx((known["wa"], known["ua"]), abs=0.002)


def test_five_levels_of_gesture_phase(shared, lab):
    lab.ingest(
        shared / "data/gesture-phase/processed",
        "phases",
        feature_files="{subject:1}{story}_va3.csv",
        label="Phase",
    )
    rows = lab.train("phases")
    assert rows["confusion"].list.len().to_list() == [5] * 4
    assert rows["ua"].min() > 0.25
