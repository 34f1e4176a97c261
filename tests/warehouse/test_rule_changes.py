import numpy as np
import pytest

from affstore import InputError
from affstore.warehouse.levels import looks_like_classes
from affstore.warehouse.snapshots import Snapshot

RAMP = (np.arange(100) + 0.5) / 100  # mean 0.5


def cuts(store, dataset="d"):
    return store.sql("select cuts from dimensions where dataset = ?", [dataset]).item().to_list()


def levels(store):
    return store.sql("select level from labels where dataset = 'd' order by sequence, unit")[
        "level"
    ].to_list()


def test_drift_is_refused_with_both_cut_points_and_the_share_moved(store, commit, sequence):
    commit(sequence("a", RAMP))
    # Against a mean of 1, the upper half of `a` moves: a quarter of all units.
    with pytest.raises(InputError, match=r"mean \(0\.5\).*mean \(1\).*25\.0%.*--levels keep.*--levels refit"):
        commit(sequence("b", RAMP + 1))
    assert len(store.ls("d")) == 1


@pytest.mark.parametrize("rule", ["mean", "quantiles:4"])
def test_refitting_gives_what_one_ingest_gives(store, commit, sequence, rule):
    parts = [sequence("a", RAMP), sequence("b", RAMP + 1)]
    commit(*parts, dataset="once", rule=rule)
    commit(parts[0], rule=rule)
    with pytest.raises(InputError, match="y=refit"):
        commit(parts[1], rule=rule)
    commit(parts[1], rule="refit")
    assert store.ls()["fingerprint"].n_unique() == 1
    assert store.stats("d").equals(store.stats("once"))
    assert store.check().is_empty()


def test_small_drifts_add_up(store, commit, sequence):
    commit(sequence("a", RAMP))
    # The mean rises by 0.03 each time, and 0.12 is the first rise that moves over a tenth.
    for number in (1, 2, 3):
        commit(sequence(f"s{number}", RAMP + 0.06 * number))
    with pytest.raises(InputError, match=r"12\.0%"):
        commit(sequence("s4", RAMP + 0.24))
    assert cuts(store) == [0.5]


def test_accepted_drift_is_not_asked_about_again(store, commit, sequence):
    commit(sequence("a", RAMP))
    commit(sequence("b", RAMP + 0.8), rule="keep")  # the mean is 0.9
    commit(sequence("c", RAMP + 0.45))  # a little further
    commit(sequence("d", RAMP - 0.2), sequence("e", RAMP))  # half the way back
    with pytest.raises(InputError, match="--levels keep"):
        commit(sequence("f", RAMP + 5))
    with pytest.raises(InputError, match="--levels keep"):
        commit(sequence("f", RAMP - 3))
    assert cuts(store) == [0.5]


def test_the_first_train_sequences_are_asked_about_once(store, commit, sequence):
    for dataset, answer, expected in (("d", "keep", 0.5), ("e", "refit", 0.51)):
        commit(sequence("a", RAMP, split="devel"), dataset=dataset)
        with pytest.raises(InputError, match="first train sequences"):
            commit(sequence("b", RAMP + 0.01, split="train"), dataset=dataset)
        commit(sequence("b", RAMP + 0.01, split="train"), dataset=dataset, rule=answer)
        later = sequence("c", RAMP + 0.02, split="train"), sequence("d", RAMP + 9, split="test")
        commit(*later, dataset=dataset)
        assert cuts(store, dataset) == pytest.approx([expected])


def test_unchanged_content_is_never_refused(store, warehouse, commit, sequence):
    commit(sequence("a", RAMP), sequence("b", RAMP + 2), sequence("c", RAMP + 4))
    store.rm("d", sequence="c")  # leaves the rule far from the mean
    manifest = warehouse.manifest_path.read_bytes()
    for options in ({}, {"rule": "mean"}, {"rule": "keep"}, {"rule": "mean", "replace": True}):
        assert commit(sequence("a", RAMP), sequence("b", RAMP + 2), **options).unchanged == ["a", "b"]
        assert warehouse.manifest_path.read_bytes() == manifest


def test_a_rule_is_fitted_again_when_its_labels_are_gone(store, commit, sequence, caplog):
    commit(sequence("a", RAMP), sequence("b", RAMP[::-1]))
    commit(sequence("c", RAMP + 2), rule="keep")
    store.rm("d", sequence="a")
    assert (cuts(store), caplog.text) == ([0.5], "")
    store.rm("d", sequence="b")
    assert (cuts(store), levels(store)) == ([2.5], [0] * 50 + [1] * 50)
    assert "mean (0.5) becomes mean (2.5)" in caplog.text
    commit(sequence("c", RAMP + 7), replace=True)
    assert (cuts(store), levels(store)) == ([7.5], [0] * 50 + [1] * 50)
    assert "becomes mean (7.5)" in caplog.text
    commit(sequence("c", RAMP), replace=True, rule="keep")
    assert cuts(store) == [7.5]


def test_another_rule_applies_only_if_no_stored_label_is_left(store, commit, sequence):
    parts = [sequence("a", [0.5, 1.5]), sequence("b", [2.5, 3.5])]
    commit(parts[0], rule="1,2")
    commit(parts[1], rule="1.0, 2")
    for given, replace in (([sequence("c", [0.5])], False), (parts[:1], True), (parts, False)):
        with pytest.raises(InputError, match="`levels` command"):
            commit(*given, rule="3", replace=replace)
    assert levels(store) == [0, 1, 2, 2]
    commit(*parts, rule="3", replace=True)
    assert levels(store) == [0, 0, 0, 1]


def test_a_given_rule_may_add_classes_at_the_end(store, commit, sequence):
    commit(sequence("a", ["low", "mid"]), rule="as-is:low,mid")
    commit(sequence("b", ["high"]), rule="as-is:low,mid,high")
    with pytest.raises(InputError, match="`levels` command"):
        commit(sequence("c", ["low"]), rule="as-is:high,mid,low")
    assert levels(store) == [0, 1, 2]


@pytest.mark.parametrize(
    ("declared", "values"),
    [(["low", "so, so", "high"], ["high", "low"]), (["9", "unrated", "0.5", "1"], [1.0, 9.0])],
)
def test_declared_classes_give_the_order_of_a_new_dimension(store, commit, sequence, declared, values):
    with pytest.raises(InputError, match="declared classes"):
        commit(sequence("a", values), rule=declared[1:])
    commit(sequence("a", values), rule=declared)
    commit(sequence("b", values), rule=declared[::-1])
    assert levels(store) == [2, 0, 2, 0]


def test_the_stored_labels_are_scanned_once(commit, sequence, monkeypatch):
    commit(*(sequence(f"s{number}", RAMP) for number in range(20)))
    scans, real = [], Snapshot.labels
    monkeypatch.setattr(Snapshot, "labels", lambda *given: scans.append(given) or real(*given))
    commit(sequence("new", RAMP + 0.01))
    assert len(scans) == 1


def test_what_looks_like_classes():
    cases = [["a"] * 40, np.arange(16.0), np.arange(16), np.arange(17.0), [0, 0.5]]
    assert [looks_like_classes(values) for values in cases] == [True, True, True, False, False]
