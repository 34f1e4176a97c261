import shutil

import numpy as np
import polars as pl
import pytest
from scipy import stats

from affstore import AffstoreError, Store
from affstore.experiments.results import usual_k


@pytest.fixture(scope="module")
def study(tmp_path_factory, _lab_template):
    """A store, and its rows of results by command."""
    store = Store(shutil.copytree(_lab_template, tmp_path_factory.mktemp("compare") / "store"))
    two = {"system": ["one-stage", "a"], "dimension": "arousal"}
    return store, {
        "folds": store.train("d", cv=2, system=two["system"]),
        "sweep": store.sweep("d", cv=2, k="7:10", **two),
        "values": store.train("d", cv=2, target="value", **two),
        "split": store.train("d", **two),
    }


@pytest.fixture
def store(study):
    return study[0]


@pytest.fixture
def ids(study):
    return {name: rows["run_id"].unique(maintain_order=True).to_list() for name, rows in study[1].items()}


@pytest.mark.parametrize("group", ["subject", "sequence"])
def test_wa_is_tested_as_scipy_tests_the_predictions(store, cli, ids, group):
    first, second = ids["folds"][:2]
    query = f"""SELECT avg((level = predicted)::INT) FROM predictions WHERE run_id = ?
    GROUP BY {group} ORDER BY {group}"""
    run, other = (store.sql(query, [one]).to_series().to_numpy() for one in (first, second))
    result = cli("compare", first[:8], second[:8], "--group-by", group, "--json")
    row, gains = result.rows[0], (run - other).round(12)
    assert (row["run"], row["other"], row["difference"]) == pytest.approx(
        (run.mean(), other.mean(), gains.mean())
    )
    assert (row["better"], row["worse"], row[f"{group}s"]) == (sum(gains > 0), sum(gains < 0), len(gains))
    theirs = stats.permutation_test((gains,), np.mean, permutation_type="samples", n_resamples=50_000, rng=0)
    sampling_error = 1e-9 if group == "subject" else 0.02  # 8 subjects are enumerated, 24 sequences are not
    ranks = np.sign(gains) * (stats.rankdata(abs(gains)) - sum(gains == 0))
    t, t_of_ranks = (  # with 2.25 times the variance, as these runs are cross-validated
        2 * stats.t.sf(abs(stats.ttest_1samp(values, 0).statistic) / 1.5, len(values) - 1)
        for values in (gains, ranks)
    )
    assert row["p"] == pytest.approx(max(theirs.pvalue, t), abs=sampling_error)
    assert row["p_wilcoxon"] == pytest.approx(max(stats.wilcoxon(gains[gains != 0]).pvalue, t_of_ranks))
    assert row["low"] < row["difference"] < row["high"]
    assert ("several sequences" in result.stderr) == (group == "sequence")


@pytest.mark.parametrize("group", ["subject", "sequence"])
def test_runs_on_values_are_compared_as_their_predictions_are(store, cli, ids, group):
    query = f"""SELECT {group}, corr(value, expected_value) AS pearson,
        2 * covar_pop(value, expected_value)
            / (var_pop(value) + var_pop(expected_value) + avg(value - expected_value) ^ 2) AS ccc,
        sqrt(avg((value - expected_value) ^ 2)) AS rmse
    FROM predictions WHERE run_id = ? GROUP BY ROLLUP ({group}) ORDER BY {group} NULLS FIRST"""
    run, other = (store.sql(query, [one]) for one in ids["values"])
    rows = cli("compare", *ids["values"], "--group-by", group, "--json").rows
    assert [row["score"] for row in rows] == ["ccc", "pearson", "rmse"]
    for row in rows:
        ours, theirs = run[row["score"]], other[row["score"]]
        assert (row["run"], row["other"], row["difference"]) == pytest.approx(
            (ours[0], theirs[0], ours[0] - theirs[0])
        )
        gains = (theirs - ours if row["score"] == "rmse" else ours - theirs)[1:]
        assert (row["better"], row["worse"], row[f"{group}s"]) == (sum(gains > 0), sum(gains < 0), len(gains))
        assert row["run_low"] < row["run"] < row["run_high"] and row["low"] < row["difference"] < row["high"]
        assert 0 < row["p"] <= 1


def test_a_fixed_split_is_tested_without_the_allowance_for_cross_validation(store, ids):
    row = store.compare(*ids["split"], group_by="sequence").row(0, named=True)
    query = """SELECT avg((level = predicted)::INT) FROM predictions WHERE run_id = ?
    GROUP BY sequence ORDER BY sequence"""
    run, other = (store.sql(query, [one]).to_series().to_numpy() for one in ids["split"])
    assert row["p"] == pytest.approx(
        stats.permutation_test((run - other,), np.mean, permutation_type="samples").pvalue
    )


def test_a_k_of_a_sweep_is_chosen_after_a_colon(study, store, ids):
    swept = ids["sweep"][1]
    scores = study[1]["sweep"].filter(pl.col("k_min").is_in([7, 10]), run_id=swept)["ua"]
    assert store.compare(f"{swept}:7", f"{swept[:8]}:10").select("run", "other").row(1) == tuple(scores)
    same = store.compare(swept, ids["folds"][1])  # a sweep stands at train's k
    assert same.select("difference", "p").rows() == [(0, 1), (0, 1)]


def test_too_few_subjects_give_no_p(cli, ids):
    result = cli("compare", *ids["split"], "--json")
    assert "too few subjects" in result.stderr
    for row in result.rows:
        assert [row[name] for name in ("p", "p_wilcoxon", "low", "run_low")] == [None] * 4
        assert row["difference"] == pytest.approx(row["run"] - row["other"])


@pytest.mark.parametrize(
    ("run", "other", "group_by", "message"),
    [
        ("{folds[0]}", "{split[0]}", "subject", r"same units.*cv \(2 against split\)"),
        ("{folds[0]}", "{folds[2]}", "subject", "one dimension"),
        ("{folds[0]}", "{values[0]}", "subject", "levels and the other values.*--target"),
        ("{folds[0]}", "{folds[0]}", "subject", "same run twice"),
        ("{folds[0]}", "nothing", "subject", "No run 'nothing'"),
        ("{folds[0]}", "", "subject", "No run ''"),
        ("{folds[0]}", "{sweep[0]}:3", "subject", "It has: 7, 8, 9, 10"),
        ("{folds[0]}", "{sweep[1]}", "sequence", "no counts for each sequence"),
    ],
)
def test_runs_that_cannot_be_paired_are_refused(store, ids, run, other, group_by, message):
    with pytest.raises(AffstoreError, match=message):
        store.compare(run.format(**ids), other.format(**ids), group_by=group_by)


def test_a_sweep_stands_at_a_k_that_leaves_channels_to_fuse():
    assert [usual_k(range(*ends)) for ends in ((2, 21), (12, 21), (2, 9))] == [9, 12, 5]
