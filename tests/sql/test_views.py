from itertools import groupby

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import balanced_accuracy_score, cohen_kappa_score

from affstore import OptionError


@pytest.mark.parametrize(("clock", "scale"), [("frame", 1), ("time", 0.01)])
def test_statistics_match_plain_python_with_gaps_and_unlabelled_units(store, clock, scale):
    random = np.random.default_rng(0)
    traces = {}
    for name in "abc":
        levels = np.repeat(random.integers(-1, 3, 40), random.integers(1, 6, 40))
        # The usual step is 4, so 1 and 6 are no gap, and 7 is one.
        traces[name] = (levels, np.cumsum(random.choice([1, 4, 4, 4, 4, 4, 6, 7], len(levels))))
    rows = [
        pl.DataFrame({"sequence": name, clock: frames * scale, "x": 0.5, "y": levels})
        for name, (levels, frames) in traces.items()
    ]
    store.ingest(pl.concat(rows).with_columns(pl.col("y").replace(-1, None)), "d", label="y")
    pairs, runs = np.zeros((3, 3), int), []
    for name, (levels, frames) in traces.items():
        for unit in range(1, len(levels)):
            if frames[unit] - frames[unit - 1] < 7 and min(levels[unit - 1 : unit + 1]) >= 0:
                pairs[levels[unit - 1], levels[unit]] += 1
        start, stretches = 0, np.cumsum(np.diff(frames, prepend=0) == 7)
        for (level, _), units in groupby(zip(levels, stretches, strict=True)):
            length = len(list(units))
            runs += [(name, level, start, length)] if level >= 0 else []
            start += length
    every = np.concatenate([levels for levels, _ in traces.values()])
    shares, steps = (
        np.bincount(every[every >= 0]) / (every >= 0).sum(),
        pairs / pairs.sum(axis=1, keepdims=True),
    )
    (found,) = store.stats("d").to_dicts()
    assert found["transition_counts"] == pairs.tolist()
    assert found["shares"] == pytest.approx(shares)
    assert found["entropy_rate"] == pytest.approx(-(shares[:, None] * steps * np.log2(steps)).sum())
    assert (
        store.sql("select sequence, level, start_unit, length from label_runs order by 1, 3").rows() == runs
    )
    for row in found["run_lengths"]:
        lengths = [length for _, level, _, length in runs if level == row["level"]]
        assert [row["runs"], row["mean_length"], row["sd_length"]] == pytest.approx(
            [len(lengths), np.mean(lengths), np.std(lengths, ddof=1)]
        )


@pytest.mark.parametrize(("by", "part"), [("subject", "S02"), ("sequence", "S03_2"), ("split", "devel")])
def test_a_parts_statistics_are_those_of_the_part_by_itself(store, table, by, part):
    store.ingest(table, "all", label="arousal", levels="0")
    store.ingest(table.filter(pl.col(by) == part), "part", label="arousal", levels="0")
    (found,), (expected,) = (
        store.stats("all", by=by).filter(pl.col(by) == part).to_dicts(),
        store.stats("part").to_dicts(),
    )
    assert found["transition_counts"] == expected["transition_counts"]
    assert found["entropy_rate"] == pytest.approx(expected["entropy_rate"])
    assert found["run_lengths"] == [pytest.approx(row) for row in expected["run_lengths"]]


def test_agreement_between_dimensions(lab):
    (found,) = lab.sql("from dimension_agreement").to_dicts()
    first, second = (
        lab.sql("from labels where dimension = ? order by sequence, unit", [name])
        for name in ("arousal", "valence")
    )
    assert found["kappa"] == pytest.approx(cohen_kappa_score(first["level"], second["level"]))
    assert found["correlation"] == pytest.approx(np.corrcoef(first["value"], second["value"])[0, 1])


def test_subject_scores_agree_with_the_predictions(lab):
    lab.train("d", dimension="arousal", system="a", cv=3)
    scores = lab.sql("from subject_scores")
    assert len(scores) == 8
    for row in scores.to_dicts():
        own = lab.sql("from predictions where subject = ?", [row["subject"]])
        assert row["ua"] == pytest.approx(balanced_accuracy_score(own["level"], own["predicted"]))
        assert row["wa"] == pytest.approx((own["level"] == own["predicted"]).mean())


def test_a_run_on_values_has_its_own_columns_after_those_of_levels(lab, table):
    flat = pl.when(subject="S01").then(0.1).otherwise("arousal")
    lab.ingest(table.with_columns(arousal=flat).drop("valence"), "e", label="arousal")
    lab.train("e", system="one-stage", cv=2, target="value")
    units, (result,), scores = (
        lab.sql("from predictions"),
        lab.sql("from results").to_dicts(),
        lab.sql("from subject_scores"),
    )
    assert scores.columns[7:] == ["wa", "ua", "units", "levels", "ccc", "pearson", "rmse"]
    assert (units.columns[-1], list(result)[18], result["target"]) == ("value", "target", "value")
    assert sorted(units["value"]) == sorted(lab.sql("from labels where dataset = 'e'")["value"])
    assert len(scores) == 8 and lab.sql("from subject_confusions").is_empty()
    for row in [result, *scores.to_dicts()]:
        own = units.filter(subject=row["subject"]) if "subject" in row else units
        x, y = own["value"].to_numpy(), own["expected_value"].to_numpy()
        ccc = 2 * np.cov(x, y, ddof=0)[0, 1] / (x.var() + y.var() + (x.mean() - y.mean()) ** 2)
        pearson = np.corrcoef(x, y)[0, 1] if np.ptp(x) else None
        assert [row[name] for name in ("wa", "ua", "units", "ccc", "pearson", "rmse")] == pytest.approx(
            [None, None, len(x), ccc, pearson, np.sqrt(np.mean((x - y) ** 2))]
        )


def test_a_missing_cell_is_null_so_averages_are_right(store):
    store.ingest(pl.DataFrame({"a": [1.0, np.nan, 3.0, np.inf], "b": 1.5}), "d")
    assert store.sql("select avg(vector[1]), count(vector[1]) from features('d')").row(0) == (2, 2)
    assert store.sql("select position, name from feature_names order by 1").rows() == [(1, "a"), (2, "b")]


def test_pivots_and_scripts_work(lab):
    assert lab.sql("pivot label_shares on level using first(units) group by dimension").width == 3
    assert lab.sql("create temp view s as from sequences; select count(*) from s").item() == 24


@pytest.mark.parametrize(
    "query",
    [
        "from read_text('{outside}')",
        "from '{outside}'",
        "from glob('{outside}')",
        "copy (select 1) to '{outside}'; select 1",
        "copy (select 1) to '{stored}'; select 1",
        "copy (pivot sequences on split) to '{stored}'",
        "with done as (copy (select 1) to '{stored}') select 1",
        "attach '{outside}.db'; select 1",
        "set enable_external_access = true; from '{outside}'",
        "delete from labels",
        "create table kept as select 1",
        "",
    ],
)
def test_sql_cannot_write_or_read_outside(lab, tmp_path, query):
    (outside := tmp_path / "outside.csv").write_text("a\n1\n")
    with pytest.raises(OptionError):
        lab.sql(query.format(outside=outside, stored=next(lab.path.rglob("labels.*.parquet"))))
    assert outside.read_text() == "a\n1\n"
    assert sorted(path.name for path in tmp_path.iterdir()) == ["outside.csv", "store"]
    assert lab.check().is_empty()
