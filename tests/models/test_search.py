"""`auto`. All the data is synthetic."""

import json
import tomllib
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from affstore import MultiStageClassifier

SEARCHED = {"scale", "context", "classifier", "evidence_weight", "smoothing", "decoder", "balance"}


def choice(table, **options):
    model = MultiStageClassifier("auto", **options).fit(table.drop("y", "time"), table["y"])
    return model.choice_.pop("reason"), model.choice_


@pytest.mark.parametrize(
    ("subjects", "offset", "scale"), [(2, 9, "subject"), (4, 0, "standard"), (1, 9, "standard")]
)
def test_scaling_by_subject_is_taken_only_where_it_wins(people, subjects, offset, scale):
    reason, chosen = choice(people(subjects, offset=offset, signal=1), classifier="logistic")
    assert chosen["scale"] == scale
    assert reason.startswith(
        "Validated on stretches of one sequence" if subjects == 1 else f"Validated on {subjects} training"
    )


def test_a_model_of_one_person_is_scaled_by_subject_only_if_it_is_scored_on_others(store, people):
    table = people(2, 2, 100, offset=9)
    store.ingest(table, "d", label="y")
    options = {"system": "auto", "classifier": "logistic", "context": "none", "track": False}
    assert store.train("d", **options)["ua"][0] > 0.9
    (personal,) = store.train("d", where="subject = 'P00'", group_by="sequence", **options)["model"]
    calm = table.filter(subject="P00", y=0).drop("subject", "time")
    assert store.predict(personal, calm)["predicted"].mean() < 0.05


def test_scaling_that_would_erase_a_label_for_each_person_is_not_taken(people):
    odd = pl.col("subject").str.slice(1).cast(int) % 2
    table = people(12, units=60, signal=0).with_columns(pl.col("^f.$") + odd, y=odd)
    assert choice(table)[1]["scale"] == "standard"


def test_a_gain_within_its_standard_error_is_not_taken(people):
    """On noise, one of the two configs is ahead half of the time, and by a standard error far less often."""
    bound = {
        "classifier": "logistic",
        "evidence_weight": 1,
        "context": "none",
        "smoothing": 1,
        "run_lengths": False,
    }
    scales = [choice(people(12, units=40, signal=0, seed=seed), **bound)[1]["scale"] for seed in range(40)]
    assert scales.count("subject") <= 11


def test_validation_holds_out_whole_subjects(people):
    """The features say only who someone is. Split by sequence, validation would find them perfect."""
    table = people(12, 4, 20, signal=0, offset=5).with_columns(y=pl.col("subject").str.slice(1).cast(int) % 2)
    reason, _ = choice(table, scale="standard", classifier="knn")
    assert float(reason.partition("has UA ")[2][:5]) < 0.8


def test_held_out_emissions_hold_out_whole_subjects(people):
    table = people(12, 4, 20, signal=0, offset=5).with_columns(y=pl.col("subject").str.slice(1).cast(int) % 2)
    features = table.drop("y", "time")
    model = MultiStageClassifier("a", emissions="held-out").fit(features, table["y"])
    assert model.score(features, table["y"]) < 0.8


@pytest.mark.parametrize(
    "given", [{"scale": "none"}, {"classifier": ["svm"], "balance": False}, {"decoder": "online"}]
)
def test_options_that_are_given_bind_the_search(people, given):
    assert given.items() <= choice(people(4, units=80, offset=9), **given)[1].items()


def test_what_auto_logs_is_an_ordinary_config_that_gives_the_same_model(lab, people, client, tmp_path):
    table = people(5, offset=9)
    lab.ingest(table, "e", label="y")
    run = lab.train("e", system="auto", cv=2, evidence_weight=0.8)["run_id"][0]
    params = client.get_run(run).data.params
    assert [params[name] for name in ("scale", "balance", "evidence_weight")] == ["subject", "True", "0.8"]
    assert json.loads(lab.sql("select options from results").item()) == params
    options = {"classifier": params["classifier"].split(","), "decoder": params["decoder"], "balance": True}
    options |= {"context": params["context"], "smoothing": float(params["smoothing"])}
    pooled = lab.train(
        "e", system="pooled", cv=2, scale="subject", evidence_weight=0.8, track=False, **options
    )
    np.testing.assert_array_equal(*(lab.predict(one, table)["p_1"] for one in (run, pooled["model"][0])))
    logged = tomllib.loads(Path(client.download_artifacts(run, "options.toml", tmp_path)).read_text())
    assert logged.keys() & SEARCHED == {"evidence_weight"}


def test_the_defaults_that_another_system_logged_do_not_bind_a_retraining(lab, people):
    lab.ingest(people(4, units=80, offset=9), "e", label="y")
    run = lab.train("e", system="a", cv=2)["run_id"][0]
    assert lab.model(lab.retrain(run, system="auto")["run_id"][0]).provenance.search["scale"] == "subject"
