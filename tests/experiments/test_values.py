"""`--target value`. All the data is synthetic."""

import numpy as np
import polars as pl
import pytest
from scipy import signal
from sklearn.linear_model import LogisticRegression, PoissonRegressor

from affstore import InputError, OptionError

QUICK = {"target": "value", "system": "one-stage", "classifier": "logistic"}


def rated(subjects=8, units=200, *, delay=0, noise=1.0, seed=0):
    """A slow state, which the features show through noise, and which is rated `delay` units late."""
    random, parts = np.random.default_rng(seed), []
    for person in range(subjects):
        state = signal.lfilter([0.5], [1, -0.87], random.normal(size=units + delay))
        features = state[delay:, None] * [1, -1, 0.5] + noise * random.normal(size=(units, 3))
        keys = {"subject": f"P{person}", "split": "devel" if person >= subjects - 2 else "train"}
        columns = {"time": np.arange(units) / 10, "y": 500 + 20 * state[:units]}
        parts.append(pl.DataFrame(keys | columns | {f"f{n}": one for n, one in enumerate(features.T)}))
    return pl.concat(parts)


def ccc(truth, predicted):
    spread = truth.var() + predicted.var() + (truth.mean() - predicted.mean()) ** 2
    return 2 * np.cov(truth, predicted, ddof=0)[0, 1] / spread


def test_every_system_predicts_values_and_is_scored_on_all_held_out_units(lab, cli):
    lab.ingest(rated().with_columns(pl.when(pl.int_range(pl.len()) % 90 > 3).then("y")), "e", label="y")
    systems = [word for name in ("one-stage", "a", "b", "c", "pooled", "auto") for word in ("--system", name)]
    rows = cli("train", "e", "--target", "value", "--cv", 2, *systems, "--json").rows
    for row in rows:
        units = lab.sql(
            """select l.value, expected_value from predictions join labels l using (dataset, sequence, unit)
            where run_id = ? and l.value is not null""",
            [row["run_id"]],
        )
        truth, predicted = units.to_numpy().T
        assert (row["units"], "ua" in row) == (len(truth), False)
        expected = (
            ccc(truth, predicted),
            np.corrcoef(truth, predicted)[0, 1],
            np.mean((truth - predicted) ** 2),
        )
        assert (row["ccc"], row["pearson"], row["rmse"] ** 2) == pytest.approx(expected)
        assert row["ccc"] > 0.75


@pytest.mark.parametrize("classifier", ["knn", "logistic", "svm", "boosting", PoissonRegressor()])
def test_a_saved_regressor_gives_the_scored_values_with_the_ratings_spread(lab, classifier):
    table = rated(noise=3)
    lab.ingest(table, "e", label="y")
    (row,) = lab.train("e", **QUICK | {"classifier": classifier}).to_dicts()
    devel = table.filter(split="devel")
    predicted = lab.predict(row["run_id"], devel.drop("y"))
    assert predicted.columns == ["sequence", "unit", "time", "expected_value"]
    assert ccc(devel["y"].to_numpy(), predicted["expected_value"].to_numpy()) == pytest.approx(row["ccc"])
    others = lab.predict(row["run_id"], rated(20, noise=3, seed=1).drop("y"))["expected_value"]
    assert others.std() == pytest.approx(table.filter(split="train")["y"].std(), rel=0.25)
    # No function of one unit's features can correlate above 0.46 with the state, so the rest is smoothing.
    assert row["pearson"] > 0.5
    assert lab.score(row["run_id"], "e")["ccc"][0] == pytest.approx(row["ccc"])
    means = lab.predict(row["run_id"], dataset="e", split="devel", by="sequence")["expected_value"]
    assert means.to_list() == pytest.approx(
        predicted["expected_value"].to_numpy().reshape(2, -1).mean(axis=1)
    )


@pytest.mark.parametrize(("delay", "given", "found"), [(0, 0, 0), (23, 0, 23), (23, 2, 3)])
def test_the_raters_delay_is_found(lab, client, delay, given, found):
    lab.ingest(rated(delay=delay, noise=0.3), "e", label="y")
    (row,) = lab.train("e", delay=given, **QUICK).to_dicts()
    assert client.get_run(row["run_id"]).data.metrics["delay_units"] == found
    assert row["ccc"] > 0.8


@pytest.mark.parametrize(
    "spoil",
    [
        lambda table, draw: table.with_columns(pl.when(pl.Series(draw > 0.2)).then("y")),
        lambda table, draw: table.with_columns(pl.when(pl.int_range(pl.len()) % 5 == 0).then("y")),
        lambda table, draw: table.filter(draw > 0.03),
        lambda table, draw: table.with_columns(table["f0"].clone().scatter(300, 999)),
    ],
    ids=["unrated at random", "every fifth rated", "dropped frames", "one wild cell"],
)
def test_the_delay_and_the_spread_survive_untidy_data(store, spoil):
    table = rated(delay=8, noise=0.3)
    store.ingest(spoil(table, np.random.default_rng(0).random(len(table))), "e", label="y")
    (row,) = store.train("e", track=False, **QUICK).to_dicts()
    assert row["model"].pipeline.postprocessing.delay == 8
    assert row["ccc"] > 0.97 * row["pearson"] > 0.75


@pytest.mark.parametrize("target", ["level", "value"])
def test_no_held_out_rating_changes_any_prediction(lab, target):
    table = rated(6, 120, delay=5)
    others = pl.when(pl.col("subject").is_in(["P0", "P2", "P4"])).then(1000 - 3 * pl.col("y").reverse() % 700)
    for name, rows in (("e", table), ("f", table.with_columns(y=others.otherwise("y")))):
        lab.ingest(rows, name, label="y", levels="500")
        lab.train(name, system=["one-stage", "b", "auto"], target=target, cv=2)
    query = """select predicted, probabilities, expected_value from predictions
        where dataset = ? and fold = ? order by system, sequence, unit"""
    assert lab.sql(query, ["e", 0]).equals(lab.sql(query, ["f", 0]))
    assert not lab.sql(query, ["e", 1]).equals(lab.sql(query, ["f", 1]))


def test_promotion_goes_by_ccc_and_levels_play_no_part(lab):
    lab.ingest(rated(), "e", label="y")
    options = QUICK | {"register": "m", "holdout": "devel"}
    lab.train("e", columns="f2", **options)
    better, worse = (lab.train("e", **options, **more).row(0, named=True) for more in ({}, {"columns": "f0"}))
    assert (better["promoted"], worse["promoted"]) == (True, False)
    assert worse["reason"] == f"its CCC on devel is {worse['ccc']:.4f}, against {better['ccc']:.4f}."
    assert "another dimension, target" in lab.train("e", **options | {"target": "level"})["reason"][0]
    lab.levels("e", "y", "quantiles:3")
    assert lab.retrain("m@champion", if_changed=True)["status"][0] == "unchanged"
    assert lab.retrain("m@champion")["ccc"][0] == better["ccc"]
    lab.score("m@champion", "e")


def test_one_rating_a_clip_and_units_with_no_features_get_values(store):
    clips = rated(6, 80).with_columns(sequence=pl.int_range(pl.len()).cast(str)).drop("time")
    store.ingest(clips, "clips", label="y")
    rows = store.train("clips", target="value", system=["b", "auto"], track=False)
    assert rows["ccc"].min() > 0.5
    lost = rows["model"][1].predict(np.full((1, 3), np.nan))
    assert lost.expected_value == pytest.approx(clips.filter(split="train")["y"].mean())


def test_what_has_no_meaning_for_values_is_refused(store):
    table = rated(4, 60)
    store.ingest(table.with_columns(mood=(pl.col("y") > 500).cast(str) + "ly"), "e", label=["y", "mood"])
    options = {"dimension": "y", "track": False} | QUICK
    with pytest.raises(InputError, match="'mood' holds text"):
        store.train("e", **options | {"dimension": "mood"})
    with pytest.raises(OptionError, match="one-stage and auto take a regressor"):
        store.train("e", **options | {"classifier": LogisticRegression()})
    with pytest.raises(OptionError, match="A sweep scores levels"):
        store.sweep("e", target="value")
    (model,) = store.train("e", **options)["model"]
    with pytest.raises(OptionError, match="this model predicts values"):
        store.predict(model, dataset="e", segments=True)
    with pytest.raises(InputError, match="'mood' holds text"):
        store.score(model, "e", dimension="mood")
