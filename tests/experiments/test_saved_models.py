import gc
import sys
import tracemalloc

import numpy as np
import polars as pl
import pytest
from sklearn.naive_bayes import GaussianNB

from affstore import InputError, NotFoundError, OptionError, StoreError

LABELS = {"label": ["arousal", "valence"]}


def train(store, dataset="d", **options):
    return store.train(dataset, **{"dimension": "arousal", "system": "b"} | options)["run_id"][0]


def scored(store, run):
    return store.sql("from predictions where run_id = ? order by sequence, unit", [run])


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"system": "one-stage", "components": 3},
        {"system": "a", "scale": "subject", "classifier": ["knn", "svm"], "sample": 0.5},
        {"system": "c", "classifier": ["boosting", GaussianNB()], "decoder": "online", "lag": 2},
        {"system": "auto"},
    ],
)
def test_a_loaded_model_predicts_exactly_what_was_scored(lab, table, tmp_path, options):
    run = train(lab, **options)
    expected = scored(lab, run)
    table.filter(split="devel").select(reversed(table.columns)).write_csv(tmp_path / "devel.csv")
    for found in (lab.predict(run, dataset="d", split="devel"), lab.predict(run, tmp_path / "devel.csv")):
        assert found.select("sequence", "unit", "predicted").equals(
            expected.select("sequence", "unit", "predicted")
        )
        np.testing.assert_allclose(found.select("p_0", "p_1"), np.stack(expected["probabilities"]), atol=1e-6)
    assert not [path for path in lab.path.rglob("*") if path.suffix in (".pkl", ".pickle", ".joblib")]


def test_what_the_saved_model_is_fitted_on(lab, saved):
    for options, sequences in (({}, 18), ({"cv": 2}, 24), ({"fit_on": "train,devel"}, 24)):
        run = train(lab, **options)
        assert len(saved(run)["classifiers"][0][0]["vectors"]) == sequences * 80
    assert scored(lab, run)["predicted"].equals(scored(lab, train(lab))["predicted"])


def test_runs_of_one_call_share_one_copy_of_the_pool(lab):
    lab.train("d")
    pools = list(lab.path.rglob("*.npy"))
    assert (len(pools), len({path.stat().st_ino for path in pools})) == (8, 1)


def test_segments_and_challenge_files(lab, cli, tmp_path):
    run, devel = train(lab), ("--dataset", "d", "--split", "devel")
    units = lab.predict(run, dataset="d", split="devel").filter(sequence="S07_2")
    parts = pl.DataFrame(cli("predict", run, *devel, "--segments", "--json").rows).filter(sequence="S07_2")
    assert np.repeat(parts["predicted"].to_numpy(), parts["length"]).tolist() == units["predicted"].to_list()
    assert [*parts["start"], 80 / 25] == pytest.approx([0, *parts["end"]])
    cli("predict", run, *devel, "--avec", tmp_path / "out")
    assert np.loadtxt(tmp_path / "out/S07_2_arousal.dat").tolist() == units["predicted"].to_list()


def test_challenge_files_overwrite_only_when_told_to(lab, cli, tmp_path):
    words = ("predict", train(lab), "--dataset", "d", "--split", "devel", "--avec", tmp_path / "out")
    (tmp_path / "out").mkdir()
    (truth := tmp_path / "out/S08_3_arousal.dat").write_text("mine")
    assert "--replace" in cli(*words, code=1).stderr
    assert [path.read_text() for path in truth.parent.iterdir()] == ["mine"]
    cli(*words, "--replace")
    assert len(np.loadtxt(truth)) == 80
    cli(*words)  # the same content again loses nothing


def test_a_mismatch_of_features_shows_the_difference(lab, table):
    run, renamed = train(lab), table.rename({"f3": "pitch"})
    lab.ingest(renamed, "e", **LABELS)
    for predict in (
        lambda: lab.predict(run, renamed),
        lambda: lab.predict(run, dataset="e"),
        lambda: lab.model(run).predict(renamed),
    ):
        with pytest.raises(InputError, match=r"(?s)f3.*pitch"):
            predict()


def test_score_leaves_out_what_the_model_was_fitted_on(lab, table, client):
    trained = lab.train("d", dimension="arousal", system="b")
    run = trained["run_id"][0]
    lab.ingest(
        table.with_columns(sequence="copy of " + pl.col("sequence"))
        .drop("split")
        .rename({"arousal": "energy"}),
        "e",
        label=["energy", "valence"],
        set="other",
        levels=str(lab.stats("d")["threshold"][0]),
    )
    for rows in (lab.score(run, "d"), lab.score(run, "e", dimension="energy")):
        assert rows["confusion"].equals(trained["confusion"])
        assert client.get_run(rows["run_id"][0]).data.tags["model_run"] == run
    assert (
        "recordings_on_both_sides"
        in client.get_run(lab.score(run, "d", split="train")["run_id"][0]).data.tags
    )
    with pytest.raises(InputError, match="--split names"):
        lab.score(train(lab, cv=2), "d")
    for rule in ("1", "quantiles:3"):
        lab.levels("d", "arousal", rule)
        with pytest.raises(InputError, match="levels do not match"):
            lab.score(run, "d")


@pytest.mark.parametrize("lag", [0, 4])
@pytest.mark.parametrize("system", ["one-stage", "a", "b", "c", "auto"])
def test_a_stream_agrees_with_the_online_decoder(lab, table, system, lag):
    lab.ingest(
        table.select("sequence", "time", g=pl.when(pl.col("time") > 0.5).then(pl.col("f0") ** 2)),
        "d",
        set="more",
    )
    options = {
        "scale": "subject",
        "fuse": "late",
        "classifier": ["knn", "logistic"],
        "where": "subject > 'S03'",
    }
    run = train(lab, system=system, decoder="online", lag=lag, **options)
    stream = lab.model(run).stream()
    for sequence in ("S07_1", "S08_2"):
        answers = []
        for unit, row in enumerate(lab.arrays("d", "arousal", where=f"sequence = '{sequence}'").features):
            answers += stream.push(row)
            assert len(answers) == (unit + 1 if system == "one-stage" else max(0, unit + 1 - lag))
        units, levels, probabilities = zip(*answers, *stream.close(), strict=True)
        expected = scored(lab, run).filter(sequence=sequence)
        assert (list(units), list(levels)) == (expected["unit"].to_list(), expected["predicted"].to_list())
        np.testing.assert_allclose(probabilities, np.stack(expected["probabilities"]), atol=1e-6)


def test_a_stream_does_not_grow(lab, table):
    stream, rows = lab.model(train(lab, system="c")).stream(lag=3), table.head(300).to_dicts()
    tracemalloc.start()
    sizes = []
    for _ in range(6):  # the first thousand calls also fill the libraries' own small caches
        assert sum(len(stream.push(row)) for row in rows) >= 297
        sys._clear_type_cache()  # it keeps a name that C code looks up, until its few thousand slots are full
        gc.collect()
        sizes.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert sizes[-1] - sizes[-2] < 300 * 8


class Own(GaussianNB):
    pass


def test_a_users_own_class_loads_only_when_trusted(lab):
    run = train(lab, classifier=Own())
    with pytest.raises(StoreError, match="trusted="):
        lab.model(run)
    assert lab.model(run, trusted=f"{__name__}.Own").level_names == lab.stats("d")["levels"][0].to_list()
    with pytest.raises(OptionError, match="Pass it again"):
        lab.retrain(run)


def test_retrain_repeats_the_run_and_names_what_changed(lab, table, cli, client):
    run = train(lab, cv=3, sample=0.5, seed=7, columns="f[0-6]", where="subject <> 'S05'", k="3:9")
    (same,) = cli("retrain", run, "--json").rows
    assert scored(lab, same["run_id"]).drop("run_id").equals(scored(lab, run).drop("run_id"))
    assert client.get_run(same["run_id"]).data.tags["retrained_from"] == run
    assert client.get_run(run).data.tags["retrained_as"] == same["run_id"]
    lab.rm("d", sequence="S05_1")  # outside --where
    assert cli("retrain", run, "--if-changed", "--json").rows[0]["status"] == "unchanged"
    assert len(lab.sql("from results")) == 2
    lab.rm("d", sequence="S01_1")
    edits = table.filter(subject="S02").with_columns(
        pl.col("sequence").replace("S02_3", "S02_4"), f0=pl.when(sequence="S02_1").then(0).otherwise("f0")
    )
    lab.ingest(edits, "d", replace=True, **LABELS)
    lab.levels("d", "arousal", "0.2")
    (new,) = cli("retrain", run, "--if-changed", "--json").rows
    found = [new[key] for key in ("status", "added", "changed", "removed", "levels_changed")]
    assert found == ["retrained", ["S02_4"], ["S02_1"], ["S01_1"], True]


def test_the_champion_moves_only_for_a_fair_win(lab, client):
    def register(**options):
        (row,) = lab.train("d", dimension="arousal", system="a", register="m", **options).to_dicts()
        champion = int(client.get_model_version_by_alias("m", "champion").version)
        assert row["promoted"] == (champion == row["version"])
        return champion, row["reason"]

    weak = {"columns": "f0", "k": 1}
    assert register(**weak)[0] == 1
    assert register() == (1, "without --holdout SPLIT there is nothing to compare the two models on.")
    assert "the new model was fitted on devel" in register(holdout="devel", cv=2)[1]
    assert register(holdout="devel")[0] == 4
    assert register(holdout="devel", **weak)[0] == 4
    assert lab.retrain("m@champion", register="m", holdout="devel")["promoted"][0]
    assert len(lab.model("m@champion").feature_names) == 10


def test_unknown_models_are_named(lab):
    for reference, message in (
        ("nope", "No run"),
        ("a@b", "No registered"),
        (lab.sweep("d", k=2)["run_id"][0], "holds no model"),
    ):
        with pytest.raises(NotFoundError, match=message):
            lab.model(reference)


def test_a_model_remembers_the_missing_marker_and_reads_a_frames_sequences(lab, table):
    marked = table.with_columns(f0=pl.when(pl.col("f1").rank() % 5 == 0).then(-999).otherwise("f0"))
    lab.ingest(marked, "e", feature_missing=-999, **LABELS)
    run, devel = train(lab, "e", scale="subject"), marked.filter(split="devel")
    expected = scored(lab, run)["predicted"].to_list()
    assert lab.predict(run, devel)["predicted"].to_list() == expected
    assert lab.model(run).predict(devel).levels.tolist() == expected
    with pytest.raises(InputError, match="must stand together"):
        lab.model(run).predict(devel.sort("time"))


def test_a_set_that_is_alike_in_many_sequences_does_not_make_them_one_recording(lab, table, client):
    lab.ingest(table.select("sequence", "time", age=30.5), "d", set="age")
    run = train(lab)
    assert "recordings_on_both_sides" not in client.get_run(run).data.tags
    assert lab.score(run, "d")["units"][0] == 480


def test_a_segment_ends_at_a_gap_in_time(lab, table):
    rows = table.head(80).with_columns(time=pl.col("time") + (pl.col("time") > 1.99) * 1000)
    parts = lab.predict(train(lab), rows, segments=True)
    assert (parts["end"] - parts["start"]).sum() == pytest.approx(80 / 25)


def test_a_champion_that_lacks_a_new_class_can_be_beaten_but_not_challenged_twice(lab, table):
    rated = table.with_columns(y=(pl.col("arousal") > 0).cast(int) + (pl.col("arousal") > 0.8))
    lab.ingest(rated.filter(subject="S01").with_columns(pl.col("y").clip(0, 1)), "e", label="y")
    lab.ingest(rated.filter(subject="S07").with_columns(pl.col("y").clip(0, 1)), "e", label="y")
    first = train(lab, "e", dimension="y", register="m", where="subject <> 'S07' or sequence = 'S07_1'")
    lab.ingest(rated.filter(~pl.col("subject").is_in(["S01", "S07"])), "e", label="y")
    again = {"if_changed": True, "register": "m", "holdout": "devel"}
    (row,) = lab.retrain(first, **again).to_dicts()
    assert row["promoted"]
    assert f"{row['ua']:.4f}" in row["reason"]
    assert lab.retrain(first, **again).select("status", "run_id").row(0) == ("unchanged", row["run_id"])
