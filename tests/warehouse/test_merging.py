import numpy as np
import polars as pl
import pytest

from affstore import InputError, NotFoundError, OptionError, StoreError
from affstore.warehouse import Warehouse


def ratings(values, sequence="s", **columns):
    return pl.DataFrame({"sequence": sequence, "x": np.arange(len(values)) * 1.5, "y": values, **columns})


def levels(store):
    return store.sql("select level from labels order by sequence, unit").to_series().to_list()


def test_the_same_content_again_changes_nothing(lab, table):
    manifest = (lab.path / "warehouse/manifest.json").read_bytes()
    lab.ingest(table, "d", label=["arousal", "valence"])
    assert (lab.path / "warehouse/manifest.json").read_bytes() == manifest


def test_different_content_needs_replace(store):
    store.ingest(ratings([0, 1]), "d", label="y")
    before = store.ls()
    with pytest.raises(StoreError, match=r"'s' \('y' labels\).*--replace"):
        store.ingest(pl.concat([ratings([1, 1], "new"), ratings([1, 1])]), "d", label="y")
    assert store.ls().equals(before)
    store.ingest(ratings([1, 1]), "d", label="y", replace=True)
    assert levels(store) == [1, 1]
    assert store.ls()["fingerprint"][0] != before["fingerprint"][0]


def test_one_call_or_many_give_the_same_store(store, table):
    store.ingest(table, "one", label=["arousal", "valence"], levels="0")
    for part in reversed(table.partition_by("subject")):
        store.ingest(part, "many", label=["arousal", "valence"], levels="0")
    assert store.ls()["fingerprint"].n_unique() == 1
    assert store.stats("one").equals(store.stats("many"))


@pytest.mark.parametrize("stored", [(), "y"])
def test_a_dimension_can_be_added_to_some_sequences(store, stored):
    store.ingest(pl.concat([ratings([0, 1], "a"), ratings([1, 0], "b")]), "d", label=stored, columns="x")
    store.ingest(ratings([0, 1], "a").rename({"y": "fear"}), "d", label="fear")
    found = store.sql("select level from labels where dimension = 'fear' order by sequence, unit")
    assert found.to_series().to_list() == [0, 1, None, None]


def test_names_that_differ_only_in_case_are_refused(store):
    store.ingest(ratings([0, 1], "a"), "d", label="y")
    for sequence, dataset in (("A", "d"), ("a", "D")):
        with pytest.raises(InputError, match="only in case"):
            store.ingest(ratings([0, 1], sequence), dataset, label="y")


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        ("as-is", [0, 1, 2, None, 3]),
        ("as-is:9,2,0.5,0", [3, 2, 1, None, 0]),
        ("mean", [0, 0, 0, None, 1]),
        ("0", [0, 1, 1, None, 1]),
        ("-1,0.5,5", [1, 1, 2, None, 3]),
        ("quantiles:2", [0, 0, 1, None, 1]),
    ],
)
def test_level_rules(store, cli, rule, expected):
    store.ingest(ratings([0.0, 0.5, 2.0, None, 9.0]), "d", label="y", levels="100")
    cli("levels", "d", "y", rule)
    assert levels(store) == expected
    assert store.sql("select value from labels order by unit").to_series().to_list() == [0, 0.5, 2, None, 9]


@pytest.mark.parametrize("rule", ["median", "2,1", "quantiles:1", "nan", "as-is:1,1", ""])
def test_bad_rules_are_refused(lab, rule):
    with pytest.raises(OptionError):
        lab.levels("d", "arousal", rule)


def test_quantiles_leave_no_level_empty_and_levels_have_distinct_names(store):
    store.ingest(
        ratings([1e6, 1e6 + 0.25, 1e6 + 0.5, 1e6 + 1, 1e6 + 1, 1e6 + 1]), "d", label="y", levels="quantiles:6"
    )
    (found,) = store.stats("d").to_dicts()
    assert len(set(found["levels"])) == len(found["levels"]) == 4
    assert min(found["shares"]) > 0


def test_the_mean_is_the_training_splits_and_stays_fixed(store):
    store.ingest(
        pl.concat([ratings([0.5, 1.5], "a", split="train"), ratings([7.5, 9.5], "b", split="devel")]),
        "d",
        label="y",
    )
    store.ingest(ratings([2.5, 90.5], "c", split="train"), "d", label="y", levels="keep")
    assert store.stats("d")["threshold"][0] == 1
    assert levels(store) == [0, 1, 1, 1, 1, 1]


def test_a_flat_trace_is_never_above_its_own_mean(store):
    store.ingest(
        pl.concat(ratings([value] * 49, str(value)) for value in (0.1, 0.7, 1 / 3)),
        "d",
        label="y",
        levels="sequence-mean",
    )
    assert set(levels(store)) == {0}


def test_a_later_class_is_added_only_if_that_relabels_nothing(store):
    store.ingest(ratings(["b", "c"], "1"), "d", label="y")
    store.ingest(ratings(["d", "b"], "2"), "d", label="y")
    with pytest.raises(InputError, match="'as-is:a,b,c,d'"):
        store.ingest(ratings(["a", "b"], "3"), "d", label="y")
    assert levels(store) == [0, 1, 2, 0]
    store.levels("d", "y", "as-is:a,b,c,d")
    store.ingest(ratings(["a", "b"], "3"), "d", label="y")
    assert levels(store) == [1, 2, 3, 1, 0, 1]


def test_too_many_levels_are_refused(store):
    with pytest.raises(InputError, match="more than 100 levels"):
        store.ingest(ratings(list(range(101))), "d", label="y", levels="as-is")


def test_rm(lab, cli):
    lab.train("d", system="one-stage")
    with pytest.raises(NotFoundError, match="Unknown sequence 'nope'"):
        lab.rm("d", sequence=["S01_1", "nope"])
    assert lab.rm("d", sequence=[]).is_empty()
    assert lab.rm("d", sequence=lab.ls("d")["sequence"][:0]).is_empty()
    cli("rm", "d", "--sequence", "S01_1")
    cli("rm", "d", "--results")
    assert (len(lab.ls("d")), len(lab.sql("from results")), len(lab.sql("from predictions"))) == (23, 0, 0)
    cli("rm", "d")
    assert lab.ls().is_empty()


def test_features_are_read_in_bounded_batches_across_sets(lab, table, monkeypatch):
    from affstore.warehouse import snapshots

    lab.ingest(
        table.filter(pl.col("subject") != "S02").select("sequence", "time", g=pl.col("f0") + 1),
        "d",
        set="extra",
    )
    expected = table.select(
        pl.when(pl.col("subject") != "S02").then(pl.col("f0") + 1).alias("g"), "f1", "f7"
    ).to_numpy()
    for cells in (300, 2000):
        monkeypatch.setattr(snapshots, "BATCH_CELLS", cells)
        with Warehouse(lab.path / "warehouse").snapshot("d") as snapshot:
            assert (
                max(batch.size for _, batch in snapshot.features(list(snapshot.dataset.sequences)).batches())
                <= cells
            )
        found = lab.arrays("d", "arousal", columns=["g", "f[17]"])
        np.testing.assert_array_equal(found.features, expected)
    assert (found.feature_names, found.subjects[3], found.lengths.sum()) == (
        ["g", "f1", "f7"],
        "S02",
        len(table),
    )
    vectors = lab.sql(
        "select vector[1], vector[3] as b, vector[9] as c from features('d') order by sequence, unit"
    )
    np.testing.assert_array_equal(vectors.to_numpy(), expected)


def test_long_and_short_sequences_read_back_together(store, table, monkeypatch):
    monkeypatch.setattr("affstore.warehouse.files.ROW_GROUP_CELLS", 300)
    rows = table.filter((pl.col("subject") > "S04") | (pl.col("time") < 1))
    rows = rows.with_columns(f0=pl.when(pl.col("f1").rank() % 9 > 0).then("f0"))
    store.ingest(rows, "d", label="arousal")
    np.testing.assert_array_equal(store.arrays("d").features, rows.select("^f.$").to_numpy())
    found = store.sql("select vector[1] from features('d', 'features') order by sequence, unit")
    assert found.to_series().to_list() == rows["f0"].to_list()
