"""The report's statistics of label runs, against label runs counted here."""

from itertools import groupby

import numpy as np
import pingouin
import polars as pl
import pytest
from statsmodels.duration.survfunc import SurvfuncRight


@pytest.fixture
def labels(store, table):
    """Two dimensions of two levels and one of three, with unlabelled stretches."""
    labelled = pl.int_range(pl.len()) % 110 > 6
    labels = table.select(
        "sequence",
        "f0",
        x=pl.when(labelled).then(pl.col("arousal") > 0).cast(int),
        y=(pl.col("valence") > 0.5).cast(int),
        z=(pl.col("valence") > -0.5).cast(int) + (pl.col("arousal") > 0),
    )
    store.ingest(labels, "d", label=["x", "y", "z"])
    return labels


def label_runs(labels, dimension, levels):
    """Lengths, and whether each label run was seen to end."""
    found = []
    for sequence in labels.partition_by("sequence"):
        runs = [(level, len(list(units))) for level, units in groupby(sequence[dimension])]
        for (level, length), (following, _) in zip(runs, [*runs[1:], (None, 0)], strict=True):
            found += [(length, following is not None)] if level in levels else []
    return np.array(found).T


def test_survival_and_its_distance_agree_with_statsmodels(store, labels):
    curves, distances = store.sql("FROM run_survival"), store.sql("FROM geometric_distance")
    assert len(distances) == 7
    for _, dimension, level, distance in distances.rows():
        lengths, ended = label_runs(labels, dimension, [level])
        seen = lengths - 1 + ended  # one cut short at 5 units is known only to outlast 4
        fit = SurvfuncRight(seen, ended)
        grid = np.arange(seen.max() + 1)
        survival = np.r_[1, fit.surv_prob][np.searchsorted(fit.surv_times, grid, "right")]
        geometric = (1 - ended.sum() / seen.sum()) ** grid
        curve = curves.filter(dimension=dimension, level=level)
        assert curve["survival"].to_numpy() == pytest.approx(survival[curve["length"]])
        assert curve["geometric"].to_numpy() == pytest.approx(geometric[curve["length"]])
        assert distance == pytest.approx(np.abs(survival - geometric)[: np.sort(seen)[-10] + 1].max())


def test_short_sequences_of_a_true_chain_are_near_geometric(store):
    levels = (np.random.default_rng(0).random(3000) < 0.05).cumsum() % 2
    frames = np.arange(3000) + np.arange(3000) // 15  # a gap after every 15
    table = pl.DataFrame({"sequence": "s", "frame": frames, "f": 0.5, "x": levels, "clock": frames // 8 % 2})
    store.ingest(table, "d", label=["x", "clock"])
    distances = store.sql("FROM geometric_distance")
    assert distances.filter(dimension="x")["distance"].max() < 0.1
    assert distances.filter(dimension="clock")["distance"].max() > 0.25


def test_mann_whitney_agrees_with_pingouin(store, labels, tmp_path):
    store.report("d", output=tmp_path / "r.html", tables="csv")
    rows = pl.read_csv(tmp_path / "r/label-run-tests.csv")
    assert rows["label runs"].to_list() == ["higher level", "all levels", "all levels"]
    for row, levels in zip(rows.to_dicts(), ([1], [0, 1, 2], [0, 1, 2]), strict=True):
        ours, others = (label_runs(labels, row[side], levels)[0] for side in ("dimension", "other"))
        theirs = pingouin.mwu(ours, others).rename(columns=lambda name: name.replace("-", "_")).iloc[0]
        assert (row["U"], row["p"]) == pytest.approx((theirs["U_val"], theirs["p_val"]))
        assert (row["median"], row["other median"]) == (np.median(ours), np.median(others))
    assert rows["p (Holm)"].to_numpy() == pytest.approx(pingouin.multicomp(rows["p"].to_numpy())[1])
