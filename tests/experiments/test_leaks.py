"""Scores that would flatter. All the data is synthetic."""

import numpy as np
import polars as pl
import pytest

from affstore import InputError, NotFoundError

B = {"system": "b", "track": False}


def with_splits(table, first_devel="P06"):
    is_train = pl.col("subject") < first_devel
    return table.with_columns(split=pl.when(is_train).then(pl.lit("train")).otherwise(pl.lit("devel")))


@pytest.mark.parametrize(
    "options",
    [
        {"system": ["one-stage", "a", "b", "c"]},
        {"system": ["one-stage", "a", "b", "c"], "scale": "none", "cv": "subject"},
        {"system": ["a", "pooled"], "classifier": ["knn", "boosting"], "scale": "subject", "balance": True},
        {"system": "auto", "cv": 2},
    ],
)
def test_shuffled_labels_score_at_chance(store, people, options):
    """Features that drift let k-NN recall any unit that it has seen, so a leak would show."""
    table = people(16, units=150, signal=0).with_columns(pl.col("^f.$").cum_sum().over("sequence"))
    shuffled = table.with_columns(
        y=np.random.default_rng(1).permutation(table["y"].to_numpy().reshape(-1, 5)).ravel()
    )
    store.ingest(shuffled, "d", label="y")
    assert store.train("d", k="1:5", track=False, **options)["ua"].to_numpy() == pytest.approx(0.5, abs=0.05)


@pytest.mark.parametrize(
    ("name", "copy"),
    [
        ("workload", pl.col("y") + pl.col("f0") / 3),
        ("copy", pl.col("y")),
        ("recoded", pl.col("y").replace_strict({0: 7, 1: 2, 2: 5})),
        ("monotone", (-pl.col("y")).exp()),
    ],
)
def test_a_stored_feature_that_becomes_a_dimension_is_left_out(store, people, name, copy):
    table = people(signal=0).with_columns(y=pl.col("y") + people(seed=5)["y"], stress=people(seed=6)["y"])
    store.ingest(table.with_columns(copy.alias(name)).drop("y"), "d", label="stress")
    store.ingest(table.select("sequence", "time", workload="y"), "d", label="workload")
    stress, workload = store.train("d", **B).to_dicts()
    assert workload["ua"] == pytest.approx(1 / 3, abs=0.08)
    assert f"as they give it away: {name}." in workload["warnings"][0]
    assert (name in workload["model"].feature_names, name in stress["model"].feature_names) == (False, True)
    assert stress["warnings"] == []
    assert store.train("d", dimension="workload", columns="*", **B)["ua"][0] == workload["ua"]
    (named,) = store.train("d", dimension="workload", columns=["*", name], **B).to_dicts()
    assert named["ua"] > 0.7
    assert "inflates the scores" in named["warnings"][0]
    assert store.arrays("d", "workload").feature_names == workload["model"].feature_names
    with pytest.raises(InputError, match="Every feature gives away"):
        store.train("d", dimension="workload", columns=f"{name[:-1]}?", **B)


def test_a_rating_that_the_levels_are_cut_from_is_left_out_and_a_strong_feature_is_not(store, people):
    table = people(signal=12).with_columns(rating=people(seed=3)["f0"])
    store.ingest(table.with_columns(score=pl.col("rating") * 7 + 1).drop("rating"), "d", label="y")
    store.ingest(table.select("sequence", "time", "rating"), "d", label="rating")
    rating, y = store.train("d", **B)["model"]
    assert (rating.feature_names, y.feature_names) == (
        ["f0", "f1", "f2", "f3"],
        ["f0", "f1", "f2", "f3", "score"],
    )


@pytest.mark.parametrize("copied_in", ["train", "devel"])
def test_only_the_training_labels_decide_which_features_are_left_out(store, people, copied_in):
    table = with_splits(people(units=100))
    copy = pl.when(split=copied_in).then("y").otherwise(people(units=100, seed=1)["y"])
    store.ingest(table.with_columns(copy=copy), "d", label="y")
    (model,) = store.train("d", **B)["model"]
    assert ("copy" in model.feature_names) == (copied_in == "devel")


@pytest.mark.parametrize("options", [{}, {"columns": ["f1", "f3"]}])
def test_score_knows_training_recordings_under_other_names_and_among_other_columns(store, people, options):
    table = with_splits(people(signal=0.7))
    store.ingest(table, "v1", label="y")
    renamed = table.with_columns(("x" + pl.col("sequence", "subject")).name.keep(), extra=pl.col("f0") * 2)
    store.ingest(renamed.select(reversed(renamed.columns)), "v2", label="y")
    (trained,) = store.train("v1", **B, **options).to_dicts()
    (scored,) = store.score(trained["model"], "v2", track=False).to_dicts()
    assert (scored["confusion"], scored["warnings"]) == (trained["confusion"], [])
    (asked,) = store.score(trained["model"], "v2", split="train", track=False).to_dicts()
    assert "P00_00 = xP00_00" in asked["warnings"][1]


@pytest.mark.parametrize("dataset", ["pilot", "full"])
def test_whoever_has_a_seen_recording_is_a_seen_subject_under_any_name(store, people, dataset):
    table = people(4, 2, 60)
    store.ingest(table.filter(pl.col("sequence").str.ends_with("00")), "pilot", label="y")
    (model,) = store.train("pilot", **B)["model"]
    store.rm("pilot")
    renamed = table.with_columns(("x" + pl.col("sequence", "subject")).name.keep(), extra=pl.col("f0") ** 2)
    store.ingest(renamed, dataset, label="y")
    (row,) = store.score(model, dataset, track=False).to_dicts()
    assert row["units"] == 4 * 60
    assert "4 subject(s) are both fitted on and scored (xP00" in row["warnings"][0]


def test_warnings_are_stored_with_the_result_and_shown_wherever_it_is(lab, people, cli, client, tmp_path):
    table = people(sequences=2, units=40)
    lab.ingest(table, "e", label="y")
    first, second = lab.train("e", group_by="sequence", system=["a", "b"])["run_id"]
    lab.ingest(people(2, seed=4), "other", label="y")
    scored = lab.score(first, "other")["run_id"][0]
    stored = dict(lab.sql("select run_id, warnings[1] from results").rows())
    assert "8 subject(s) are both fitted on and scored" in stored[first]
    assert "(P00, P01)" in stored[scored] and "other people than in 'e'" in stored[scored]
    assert client.get_run(scored).data.tags["subjects_on_both_sides"] == stored[scored]
    assert stored[first] in cli("compare", first, second).stderr
    assert "(P00, P01)" in lab.report("other", output=tmp_path / "r.html").read_text("utf-8")


def test_no_champion_is_chosen_on_subjects_that_a_model_was_fitted_on(lab, people):
    """The features say only who someone is, and each person has one label."""
    number = pl.col("subject").str.slice(1).cast(int)
    table = people(18, 2, 40, signal=0, offset=3).with_columns(y=number % 2)
    first, second = (table.filter(pl.col("sequence").str.ends_with(take)) for take in "01")
    split = pl.when(number < 8).then(pl.lit("train")).when(number < 12).then(pl.lit("devel"))
    lab.ingest(first.with_columns(split=split.otherwise(pl.lit("test"))), "e", label="y")
    lab.train("e", system="b", register="m")
    lab.ingest(second.filter(number >= 14), "e", split="train")
    (partly,) = lab.retrain("m/1", register="m", holdout="test").to_dicts()
    unseen = lab.score(partly["run_id"], "e", split="test", where="subject < 'P14'")["ua"][0]
    assert f"is {unseen:.4f}" in partly["reason"] and "leaves out 4 sequence(s)" in partly["reason"]
    lab.ingest(second.filter(number.is_in([12, 13])), "e", split="train")
    (wholly,) = lab.retrain("m/1", register="m", holdout="test").to_dicts()
    assert not wholly["promoted"]
    assert "the new model was fitted on subjects of test (P12, P13" in wholly["reason"]


def test_a_champion_is_not_scored_on_what_it_was_fitted_on(lab, people):
    """With one neighbour it recalls those units perfectly, so no honest model could ever replace it."""
    lab.ingest(with_splits(people(units=60, signal=0.7), "P04"), "e", label="y")
    lab.train("e", system="one-stage", k=1, cv=2, where="subject < 'P06'", register="m")
    (row,) = lab.train("e", system="b", register="m", holdout="devel").to_dicts()
    new, old = (lab.score(one, "e", where="subject >= 'P06'", track=False)["ua"][0] for one in ("m/2", "m/1"))
    assert f"is {new:.4f}, against {old:.4f}" in row["reason"]
    assert "leaves out 2 sequence(s), as the champion was fitted on devel (P04_00, P05_00)" in row["reason"]


def test_retrain_calls_added_only_what_it_uses(lab, people, cli):
    lab.ingest(with_splits(people(units=40)), "e", label="y")
    run = lab.train("e", system="a")["run_id"][0]
    lab.ingest(people(2, units=40, seed=1, prefix="N"), "e")
    lab.ingest(people(1, units=40, seed=2, prefix="T"), "e", split="test")
    result = cli("retrain", run, "--if-changed", "--json")
    assert [result.rows[0][key] for key in ("status", "added", "unused")] == [
        "unchanged",
        [],
        ["N00_00", "N01_00"],
    ]
    assert "2 sequence(s) have no split" in result.stderr
    lab.ingest(people(1, units=40, seed=1, prefix="N"), "e", split="train", replace=True)
    (row,) = lab.retrain(run, if_changed=True).to_dicts()
    assert (row["added"], row["unused"]) == (["N00_00"], ["N01_00"])
    assert "N00_00" in lab.model(row["run_id"]).provenance.sequences
    assert "N01_00" in row["warnings"][0]


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ("subject <> 'P7'", "Unknown subject 'P7'. Did you mean 'P07'?"),
        ("SUBJECT not in ('P01', 'P99')", "Unknown subject 'P99'"),
        ("subject not in ['P01', 'P99']", "Unknown subject 'P99'"),
        ("'x' is distinct from sequences.sequence", "Unknown sequence 'x'"),
        ("split <> 'devel'", "leaves out 2 sequence(s) only because their subject or split is NULL: P06_00"),
        ("split is distinct from 'devel' and subject > 'P' and sequence like 'P%'", None),
        ("upper(subject) <> 'P01' and units > 3", None),
    ],
)
def test_where_says_when_it_names_no_one_or_meets_a_null(store, people, where, message):
    table = with_splits(people(units=30), "P05")
    store.ingest(table.with_columns(pl.when(pl.col("subject") < "P06").then("split")), "d", label="y")
    (warnings,) = store.train("d", where=where, cv=2, **B)["warnings"].to_list()
    assert [message in warning for warning in warnings] == ([True] if message else [])


def test_where_that_selects_nothing_names_the_misspelling(store, people):
    store.ingest(people(units=30), "d", label="y")
    with pytest.raises(NotFoundError, match="Did you mean 'P07'"):
        store.arrays("d", where="subject = 'P7'")
