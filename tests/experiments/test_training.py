import numpy as np
import polars as pl
import pytest

from affstore import InputError, MultiStageClassifier, NotFoundError, OptionError

LABELS = {"label": ["arousal", "valence"]}
ONE = {"dimension": "arousal", "system": "a"}


def predictions(store, rows):
    query = """select * exclude (run_id, dataset) from predictions where run_id in ?
        order by dimension, system, sequence, unit"""
    return store.sql(query, [rows["run_id"].to_list()])


def test_changing_the_devel_ratings_changes_no_prediction(lab, table):
    devel = pl.col("split") == "devel"
    lab.ingest(
        table.with_columns(arousal=pl.when(devel).then(9 - pl.col("arousal") * 9).otherwise("arousal")),
        "e",
        **LABELS,
    )
    options = {"dimension": "arousal", "system": ["one-stage", "a", "b", "c", "auto"], "components": 4}
    before, after = (predictions(lab, lab.train(name, **options)) for name in "de")
    assert not before["level"].equals(after["level"])
    assert before.drop("level", "value").equals(after.drop("level", "value"))


def test_nothing_is_fitted_on_held_out_features(lab, table):
    lab.ingest(
        table.with_columns(f0=pl.when(subject="S08").then(pl.col("f0") * 50).otherwise("f0")), "e", **LABELS
    )
    before, after = (predictions(lab, lab.train(name, components=4)).filter(subject="S07") for name in "de")
    assert before.equals(after)


def test_a_subject_on_both_sides_is_scaled_by_the_training_side(lab, table):
    lab.ingest(
        table.with_columns(f0=pl.when(sequence="S02_2").then(pl.col("f0") * 50).otherwise("f0")),
        "e",
        **LABELS,
    )
    options = {"cv": 4, "group_by": "sequence", "scale": "subject"}
    before, after = (
        predictions(lab, lab.train(name, **options, **ONE)).filter(sequence="S01_1") for name in "de"
    )
    assert before.equals(after)


def test_held_out_units_with_no_features_are_counted_or_refused(lab, table, cli):
    lab.ingest(table.filter(pl.col("subject") < "S08").select("sequence", "time", g="f0"), "d", set="more")
    assert "240 of the 480 units" in cli("train", "d", "--set", "more", "--system", "a").stderr
    with pytest.raises(InputError, match="None of the 240 held-out units"):
        lab.train("d", set="more", where="subject <> 'S07'")


def test_a_level_that_training_never_saw_is_never_predicted(lab):
    lab.levels("d", "arousal", "0,99")
    for decoder in ("viterbi", "posterior"):
        found = predictions(lab, lab.train("d", dimension="arousal", decoder=decoder, sample=0.2))
        assert found["predicted"].max() == 1
        assert found["probabilities"].list.last().max() == 0


def test_subjects_are_dealt_to_folds_in_name_order_and_test_is_left_out(lab, table):
    lab.ingest(table.with_columns(split=pl.when(subject="S02").then(pl.lit("test"))), "e", **LABELS)
    for cv, folds in (
        (None, [0, 1, 2, 3, 4, 0, 1]),
        (3, [0, 1, 2, 0, 1, 2, 0]),
        ("subject", range(7)),
        (99, range(7)),
    ):
        found = (
            predictions(lab, lab.train("e", cv=cv, **ONE)).select("subject", "fold").unique().sort("subject")
        )
        assert found.rows() == list(
            zip([f"S0{number}" for number in (1, 3, 4, 5, 6, 7, 8)], folds, strict=True)
        )
    assert (
        predictions(lab, lab.train("e", cv=2, fit_on="test", group_by="sequence", **ONE))["subject"]
        .unique()
        .item()
        == "S02"
    )


@pytest.mark.parametrize(
    "options",
    [
        {"scale": "none"},
        {"scale": "subject"},
        {"scale": "sequence", "components": 0.8},
        {"sample": 0.3, "seed": 4},
    ],
)
def test_each_fold_is_what_the_estimator_gives_on_its_arrays(lab, options):
    found = predictions(lab, lab.train("d", dimension="valence", system="b", cv=4, **options)).filter(fold=1)
    train, held_out = (
        lab.arrays("d", "valence", where=f"subject {test} ('S02', 'S06')") for test in ("not in", "in")
    )
    model = MultiStageClassifier(**options).fit(*train[:4])
    assert np.array_equal(
        found["predicted"], model.predict(held_out.features, held_out.lengths, held_out.subjects)
    )


def test_the_sample_is_seeded_and_the_hmm_still_counts_every_unit(lab, saved):
    runs = [lab.train("d", sample=0.1, seed=seed, **ONE) for seed in (1, np.int64(1), 2)]
    first, again, other = (predictions(lab, rows) for rows in runs)
    assert first.equals(again)
    assert not first.equals(other)
    model = saved(runs[0]["run_id"][0])
    assert (len(model["classifiers"][0][0]["vectors"]), model["hmm"]["level_counts"].sum()) == (144, 1440)


@pytest.mark.parametrize("options", [{}, {"cv": 3, "scale": "none", "balance": True}])
def test_a_sweep_equals_training_one_k_at_a_time(lab, options):
    swept = lab.sweep("d", k="2:5", **options).drop("run_id")
    trained = pl.concat(lab.train("d", k=(k, 5), **options) for k in range(2, 6)).select(swept.columns)
    assert len(swept) == 32
    assert swept.sort("dimension", "system", "k_min").equals(trained.sort("dimension", "system", "k_min"))


def test_where_and_columns_equal_ingesting_less(lab, table):
    lab.ingest(table.drop("^f[3-9]$").filter(pl.col("subject") != "S01"), "e", **LABELS, levels="0")
    lab.levels("d", "arousal", "0")
    chosen = lab.train("d", where="subject <> 'S01' -- why", columns=["f[01]", "f2"], **ONE)
    assert predictions(lab, chosen).equals(predictions(lab, lab.train("e", **ONE)))


def test_unlabelled_units_are_predicted_but_not_scored(lab, table, saved):
    lab.ingest(table.with_columns(arousal=pl.when(pl.col("time") > 0.39).then("arousal")), "e", **LABELS)
    rows = lab.train("e", system="b")
    assert rows["units"].to_list() == [6 * 70, 6 * 80]
    assert predictions(lab, rows)["predicted"].count() == 2 * 6 * 80
    assert len(saved(rows["run_id"][0])["classifiers"][0][0]["vectors"]) == 18 * 70
    assert rows["confusion"][1].equals(lab.train("d", dimension="valence", system="b")["confusion"][0])


def test_unknown_subjects_stop_cross_validation(lab, table):
    lab.ingest(table.drop("subject", "split"), "e", **LABELS)
    with pytest.raises(InputError, match="--group-by sequence"):
        lab.train("e")
    assert lab.train("e", group_by="sequence", **ONE)["units"][0] == len(table)


def test_a_subject_or_recording_on_both_sides_is_reported(lab, table, cli, client):
    twin = table.filter(sequence="S01_1").with_columns(sequence=pl.lit("again"), split=pl.lit("devel"))
    lab.ingest(twin, "d", **LABELS)
    result = cli("train", "d", "--dimension", "arousal", "--system", "a", "--json")
    tags = client.get_run(result.rows[0]["run_id"]).data.tags
    for key, name in (("subjects_on_both_sides", "(S01)"), ("recordings_on_both_sides", "S01_1 = again")):
        assert name in tags[key]
        assert tags[key] in result.stderr


def test_delay_undoes_a_late_rater_and_leaves_the_store_alone(lab, table):
    noise = np.random.default_rng(0).normal(size=len(table))
    late = table.select("subject", "sequence", "split", "time", x=noise).with_columns(
        y=(pl.col("x") > 0).cast(int).shift(5).over("sequence")
    )
    lab.ingest(late, "e", label="y")
    before = lab.ls()
    plain, shifted = (lab.train("e", system="one-stage", delay=delay) for delay in (0, 0.2))
    assert plain["ua"][0] < 0.6 < 0.97 < shifted["ua"][0]
    assert shifted["units"][0] == 6 * 75
    assert lab.score(shifted["run_id"][0], "e")["ua"][0] == shifted["ua"][0]
    assert lab.ls().equals(before)
    lab.ingest(late.drop("time"), "untimed", label="y")
    with pytest.raises(InputError, match="--delay needs times"):
        lab.train("untimed", delay=1)


@pytest.mark.parametrize("system", ["one-stage", "a", "b", "c"])
def test_late_fusion_takes_a_missing_set_as_no_evidence(lab, table, system):
    keys, level = ["subject", "sequence", "split", "time"], (pl.col("arousal") > 0).cast(int)
    lab.ingest(table.select(*keys, "f0", "f1", y=level), "e", label="y", set="audio")
    lab.ingest(
        table.filter(pl.col("subject") != "S08").select(*keys, v=level + pl.col("f9") / 99), "e", set="video"
    )
    late, audio = (
        predictions(lab, lab.train("e", system=system, **options))
        for options in ({"fuse": "late"}, {"set": "audio"})
    )
    assert late.filter(subject="S08").equals(audio.filter(subject="S08"))
    assert late.filter(subject="S07").select((pl.col("level") == pl.col("predicted")).mean()).item() > 0.97


def test_expected_values_and_ccc(lab):
    lab.levels("d", "arousal", "quantiles:4")
    rows = lab.train("d", decoder="posterior", **ONE)
    found = predictions(lab, rows)
    means = lab.sql(
        "select avg(value) from labels where split = 'train' and dimension = 'arousal' "
        "group by level order by level"
    )
    guess = found["expected_value"].to_numpy()
    np.testing.assert_allclose(
        guess, np.stack(found["probabilities"]) @ means.to_series().to_numpy(), atol=1e-6
    )
    truth = (
        lab.sql(
            "select value from labels where split = 'devel' and dimension = 'arousal' order by sequence, unit"
        )
        .to_series()
        .to_numpy()
    )
    covariance = np.cov(truth, guess, ddof=0)
    assert rows["ccc"][0] == pytest.approx(
        2 * covariance[0, 1] / (covariance.trace() + (truth.mean() - guess.mean()) ** 2)
    )


def test_runs_say_when_they_sampled_or_used_held_out_statistics(lab, people, cli, client):
    lab.ingest(people(3, units=2600, signal=9), "e", label="y")
    words = ("--system", "one-stage", "--classifier", "svm", "--scale", "subject", "--json")
    result = cli("train", "e", *words)
    tags = client.get_run(result.rows[0]["run_id"]).data.tags
    assert "svm at most 5,000" in tags["sampled"]
    assert "subject's own feature means" in tags["own_statistics"]
    assert tags["sampled"] in result.stderr and tags["own_statistics"] in result.stderr
    assert (
        not {"sampled", "own_statistics"}
        & client.get_run(lab.train("d", **ONE)["run_id"][0]).data.tags.keys()
    )


def test_without_tracking_nothing_is_written_and_the_rows_hold_the_models(lab, cli):
    files = sorted(lab.path.rglob("*"))
    rows, swept = lab.train("d", track=False), lab.sweep("d", k="8:20", track=False)
    model = rows["model"][2]
    assert lab.score(model, "d", track=False)["confusion"][0].equals(rows["confusion"][2])
    assert cli("train", "d", "--no-track", "--json").rows[0]["ua"] == rows["ua"][0]
    assert sorted(lab.path.rglob("*")) == files
    assert rows.drop("model", "run_id").equals(lab.train("d").drop("run_id"))
    assert rows.drop("model", "ccc").equals(swept.filter(k_min=9))
    assert repr(model) == "Model(dimension='arousal', system='b', levels=2, features=10, dataset='d')"


AWKWARD = {
    "a level in one subject only": lambda table: table.with_columns(
        arousal=(pl.col("arousal") > 0).cast(int) + pl.col("subject").eq("S01") * 2
    ),
    "one level on a training side": lambda table: table.with_columns(
        arousal=((pl.col("arousal") > 0) & pl.col("subject").eq("S01")).cast(int)
    ),
    "one-unit sequences": lambda table: table.gather_every(20).with_columns(
        sequence=pl.int_range(pl.len()).cast(str)
    ),
    "constant features": lambda table: table.with_columns(pl.col("^f.*$") * 0 + 1),
    "a column that is all missing": lambda table: table.with_columns(f0=np.nan),
    "a subject with no features": lambda table: table.with_columns(
        pl.col("^f.*$") * pl.when(subject="S02").then(np.nan).otherwise(1)
    ),
}


@pytest.mark.parametrize("kind", AWKWARD)
def test_awkward_data_still_gets_every_unit_predicted(lab, table, kind):
    data = AWKWARD[kind](table)
    lab.ingest(data.drop("valence"), "e", label="arousal")
    rows = lab.train(
        "e",
        cv=2,
        system=["one-stage", "a", "b", "c", "auto"],
        classifier=["knn", "logistic"],
        components=3,
        k="3:5",
    )
    assert rows["units"].to_list() == [len(data)] * 5
    np.testing.assert_allclose(predictions(lab, rows)["probabilities"].list.sum(), 1, atol=1e-5)


def test_a_dimension_with_no_labels_is_left_out_or_refused_by_name(lab, table, cli):
    lab.ingest(table.with_columns(valence=pl.lit(None, float)), "e", **LABELS)
    result = cli("train", "e", "--system", "a", "--json")
    assert [row["dimension"] for row in result.rows] == ["arousal"]
    assert "'valence' has no labels" in result.stderr
    assert "'valence' has no labels" in cli("train", "e", "--dimension", "valence", code=1).stderr
    assert cli("stats", "e", "--json").rows[1]["units"] == 0


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"dimension": "arosal"}, NotFoundError, "Did you mean 'arousal'"),
        ({"componets": 3}, OptionError, "Did you mean 'components'"),
        ({"k": "20:9"}, OptionError, "MIN:MAX"),
        ({"k": 10**9}, OptionError, "limit of 500"),
        ({"k": 400, "sample": 0.1}, InputError, "there are 144"),
        ({"jobs": "2"}, OptionError, "--jobs is a whole number"),
        ({"sample": True}, OptionError, "--sample is a number"),
        ({"system": [["a"]]}, OptionError, "Choose from 'one-stage'"),
        ({"delay": 1000}, OptionError, "longer than every sequence"),
        ({"cv": 1}, OptionError, "--cv is"),
        ({"sample": 3}, OptionError, "--sample"),
        ({"components": 1.5}, OptionError, "--components"),
        ({"lag": 2}, OptionError, "--decoder online"),
        ({"set": "video"}, NotFoundError, "Unknown feature set"),
        ({"columns": "x*"}, OptionError, "Unknown feature"),
        ({"where": "false"}, NotFoundError, "No sequence"),
        ({"where": "nope = 1"}, OptionError, "nope"),
        ({"where": "subject = 'S01'"}, InputError, "two subjects or more"),
        ({"fit_on": "devel"}, OptionError, "leaves nothing"),
        ({"register": "m"}, OptionError, "one model"),
        ({"register": "m", "track": False}, OptionError, "needs a run"),
    ],
)
def test_bad_options_are_refused_and_log_nothing(lab, options, error, message):
    with pytest.raises(error, match=message):
        lab.train("d", **options)
    assert lab.sql("from results").is_empty()


def test_an_experiment_file_is_logged_and_repeats_the_run(lab, cli, client, tmp_path):
    (config := tmp_path / "a.toml").write_text(
        'dataset = "d"\nsystem = "c"\nk = "3:6"\ngroup-by = "sequence"\ncv = 2\nbalance = true\n'
    )
    (first,) = cli("train", "--config", config, "--dimension", "valence", "--k", "4:6", "--json").rows
    assert (first["system"], first["k_min"], first["units"]) == ("c", 4, 1920)
    (second,) = cli(
        "train", "--config", client.download_artifacts(first["run_id"], "options.toml", tmp_path), "--json"
    ).rows
    assert second["confusion"] == first["confusion"]
    config.write_text('dataset = "d"\nsytem = "c"\n')
    assert "Did you mean 'system'" in cli("train", "--config", config, code=1).stderr
