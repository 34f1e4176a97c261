"""Scores and answers for clips. All the data is synthetic."""

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import accuracy_score, balanced_accuracy_score, f1_score

from affstore import OptionError


@pytest.fixture
def clips(people):
    """Clips of 2 to 8 units, of which a quarter have level 1."""
    table = people(6, 16, 8, signal=0, stay=1)
    take = pl.col("sequence").str.slice(-2).cast(int)
    table = table.with_columns(y=(take % 4 == 0).cast(int)).filter(pl.col("time") * 10 < 2 + take % 7)
    split = pl.when(pl.col("subject") < "P03").then(pl.lit("train")).otherwise(pl.lit("devel"))
    return table.with_columns(pl.col("^f.$") + 0.4 * pl.col("y"), split=split)


@pytest.mark.parametrize("system", ["one-stage", "b"])
def test_a_sequence_takes_the_level_with_the_highest_mean_probability(lab, cli, clips, system):
    lab.ingest(clips, "e", label="y")
    (row,) = lab.train("e", system=system, k="3:5").to_dicts()
    units = lab.predict(row["run_id"], dataset="e", split="devel")
    means = units.group_by("sequence").agg(pl.col("p_1").mean()).sort("sequence")["p_1"].to_numpy()
    found = cli("predict", row["run_id"], "--dataset", "e", "--split", "devel", "--by", "sequence", "--json")
    answers = pl.DataFrame(found.rows)
    np.testing.assert_allclose(answers["p_1"], means)
    assert answers["predicted"].to_list() == (means > 0.5).tolist()
    devel = clips.filter(split="devel")
    truth = devel.unique("sequence").sort("sequence")["y"]
    assert row["sequence_wa"] == pytest.approx(accuracy_score(truth, answers["predicted"]))
    assert row["sequence_ua"] == pytest.approx(balanced_accuracy_score(truth, answers["predicted"]))
    assert row["macro_f1"] == pytest.approx(f1_score(devel["y"], units["predicted"], average="macro"))
    assert lab.sweep("e", system=system, k="3:5", track=False)["sequence_ua"][0] == row["sequence_ua"]
    with pytest.raises(OptionError, match="cannot go with --by sequence"):
        lab.predict(row["run_id"], dataset="e", by="sequence", segments=True)


def test_a_balanced_model_gives_a_clip_of_one_unit_that_units_answer(store, clips):
    store.ingest(clips, "e", label="y", units="sequence")
    for row in store.train("e", system=["one-stage", "a", "auto"], balance=True, track=False).to_dicts():
        assert (row["sequence_wa"], row["sequence_ua"]) == (row["wa"], row["ua"])
        units, whole = (store.predict(row["model"], dataset="e", by=by) for by in ("unit", "sequence"))
        assert units["predicted"].equals(whole["predicted"])


def test_compare_and_withdrawal_work_by_sequence_too(lab, clips):
    lab.ingest(clips, "e", label="y")
    runs = lab.train("e", system=["one-stage", "b"], cv=2)
    tested = lab.compare(*runs["run_id"]).filter(score="sequence_ua").row(0, named=True)
    assert tested["difference"] == pytest.approx(runs["sequence_ua"][0] - runs["sequence_ua"][1])
    assert tested["run_low"] < runs["sequence_ua"][0] < tested["run_high"]
    lab.rm("e", subject="P02")
    left = lab.sql(
        """select mode(level) as level, avg(probabilities[2]) > 0.5 as answer
        from predictions where system = 'b' group by sequence"""
    )
    stored = lab.sql("select sequence_ua from results where system = 'b'").item()
    assert stored == pytest.approx(balanced_accuracy_score(left["level"], left["answer"]))


def test_labels_that_change_within_a_sequence_have_no_scores_by_sequence(lab):
    assert "sequence_ua" not in lab.train("d", system="a", track=False).columns
