"""Time order, gaps, and which rows and people make a sequence."""

import numpy as np
import polars as pl
import pytest

from affstore import InputError


@pytest.mark.parametrize("clock", ["time", "frame"])
def test_a_table_sorted_by_class_is_refused_and_can_be_sorted_back(store, recording, clock):
    table = recording() if clock == "time" else recording().drop("time").with_row_index("frame")
    by_class = table.sort("y", maintain_order=True)
    with pytest.raises(
        InputError, match=f"'{clock}' runs backwards.*--order sort.*--order split.*--order file"
    ):
        store.ingest(by_class, "d", label="y")
    assert (
        store.ingest(by_class, "d", label="y", order="sort")["fingerprint"][0]
        == (store.ingest(table, "e", label="y")["fingerprint"][0])
    )


def test_a_missing_time_does_not_hide_disorder(store, recording):
    table = recording().with_columns(time=pl.when(pl.col("time") != 1).then("time"))
    with pytest.raises(InputError, match="runs backwards"):
        store.ingest(table.sort("y", maintain_order=True), "d", label="y")


def test_row_names_remember_the_order_of_a_table_with_no_clock(store, raw, recording):
    table = recording().drop("time").to_pandas()
    store.ingest(raw({"a.csv": table.to_csv()}) / "a.csv", "d", label="y")
    with pytest.raises(InputError, match="'column 1' runs backwards"):
        store.ingest(raw({"b.csv": table.sort_values("y").to_csv()}) / "b.csv", "e", label="y")


RESTARTS = "take_id,time,x\n4,0,5\n4,1,3\n7,0,6\n7,1,2\n"


def test_a_clock_that_restarts(store, raw, stored):
    path = raw({"s.csv": RESTARTS}) / "s.csv"
    with pytest.raises(InputError, match=r"line 4.*If 'take_id' tells recordings apart"):
        store.ingest(path, "d")
    store.ingest(path, "d", order="split")
    assert (stored().sequences, stored("s_2").features) == (["s_1", "s_2"], {"features": [[6], [2]]})
    store.ingest(path, "e", order="file")
    assert (stored("s", "e").time, stored("s", "e").features["features"]) == (
        [None] * 4,
        [[5], [3], [6], [2]],
    )


def test_labels_with_no_clock_are_sorted_with_their_rows(paired):
    found = paired("time,x\n2,7\n0,5\n1,3\n", "y\nc\na\nb\n", order="sort", label_header="first")
    assert (found.time, found.values, found.features["features"]) == (
        [0, 1, 2],
        {"y": [*"abc"]},
        [[5], [3], [7]],
    )


def test_a_repeated_timestamp_does_not_spoil_a_clock(paired, notes):
    features = "time,x\n0,5\n0.5,3\n0.5,7\n1,2\n1.5,4\n"
    assert paired(features, "time,y\n0,a\n1,b\n").time == [0, 0.5, 0.5, 1, 1.5]
    assert "1 row has the same time as the row before" in notes.text
    assert paired(features, "time,y\n0,a\n1,b\n", units=1).features == {"features": [[5], [3]]}


def test_gaps_are_counted(store, recording, notes):
    table = recording().filter(~pl.col("time").is_between(5, 6) & (pl.col("time") != 9))
    assert store.ingest(table, "d", label="y")["gaps"][0] == 2
    assert "The clocks have 2 gaps" in notes.text
    assert store.ingest(table, "words", label="y", units="words")["gaps"][0] == 0


@pytest.mark.parametrize("clock", [True, False], ids=["times", "no clock"])
@pytest.mark.parametrize("files", [["subject"], ["subject", "trial"]])
def test_one_table_and_many_files_give_the_same_sequences(store, recording, tmp_path, files, clock):
    table = pl.concat(
        recording(30, seed=2 * p + t).with_columns(subject=pl.lit(f"P{p}"), trial=t)
        for p in (1, 2)
        for t in (1, 2)
    ).drop([] if clock else ["time"])
    (tmp_path / "many").mkdir()
    for key, rows in table.group_by(files):
        rows.write_csv(tmp_path / "many" / f"{'_'.join(map(str, key))}.csv")
    one = store.ingest(table, "one", label="y")["fingerprint"][0]
    assert store.ingest(tmp_path / "many", "many", label="y")["fingerprint"][0] == one
    assert store.ls("many")["sequence"].to_list() == ["P1_1", "P1_2", "P2_1", "P2_2"]


def people(*subjects):
    random = np.random.default_rng(0)
    names = [f"s{random.integers(10**9)}{len(name)}{name.encode().hex()}" for name in subjects]
    return pl.DataFrame({"sequence": names, "subject": subjects, "x": random.normal(size=len(names))})


def test_subjects_spelt_alike_are_refused_until_the_user_says(store):
    table = people("P1", "p1", "P01", "P2")
    with pytest.raises(InputError, match=r"P01 / P1 / p1.*--subjects same.*--subjects different"):
        store.ingest(table, "d")
    assert store.ingest(table, "apart", subjects="different")["subjects"][0] == 4
    store.ingest(table, "d", subjects="same")
    store.ingest(people("p_2", "P3"), "d")
    assert sorted(store.ls("d")["subject"]) == ["P01"] * 3 + ["P2"] * 2 + ["P3"]


def test_a_new_spelling_of_a_stored_subject_is_refused(store):
    store.ingest(people("007"), "d")
    with pytest.raises(InputError, match="007 / 7"):
        store.ingest(people("7"), "d")


def test_different_people_are_not_asked_about(store):
    assert store.ingest(people("P1", "P10", "P1a", "1_11", "11_1", "C1", "0"), "d")["subjects"][0] == 7


def test_two_people_spelt_alike_do_not_excuse_the_next_two(store):
    store.ingest(people("A1", "a1", "P7"), "d", subjects="different")
    with pytest.raises(InputError, match="P7 / p07"):
        store.ingest(people("p07"), "d")


def trial(recording, person, number, start=0):
    rows = recording(30, seed=10 * person + number)
    return rows.with_columns(pl.col("time") + start, subject=pl.lit(f"P{person}"), trial=number)


def test_uneven_designs_give_the_same_sequences_in_one_table_many_files_and_many_calls(
    store, recording, tmp_path
):
    tables = {
        "P1": pl.concat([trial(recording, 1, 1), trial(recording, 1, 2)]),
        "P2": pl.concat([trial(recording, 2, 1), trial(recording, 2, 2, start=3)]),
        "P3": trial(recording, 3, 2),
    }
    (tmp_path / "many").mkdir()
    for name, rows in tables.items():
        rows.write_csv(tmp_path / f"many/{name}.csv")
        store.ingest(tmp_path / f"many/{name}.csv", "calls", label="y")
    store.ingest(pl.concat(tables.values()), "one", label="y")
    store.ingest(tmp_path / "many", "many", label="y")
    assert store.ls("one")["sequence"].to_list() == ["P1_1", "P1_2", "P2", "P3_2"]
    assert store.ls()["fingerprint"].n_unique() == 1


def test_stored_rows_are_not_stored_again_in_other_pieces(store, raw, recording):
    first = pl.concat([trial(recording, person, 1) for person in (1, 2)])
    store.ingest(first, "d", label="y")
    with pytest.raises(InputError, match="'P1_1' seem to be stored already, as P1"):
        store.ingest(pl.concat([first, *(trial(recording, person, 2) for person in (1, 2))]), "d")
    path = raw({"s.csv": RESTARTS}) / "s.csv"
    store.ingest(path, "e", order="split")
    with pytest.raises(InputError, match="'s' seem to be stored already, as s_1, s_2"):
        store.ingest(path, "e", order="sort", replace=True)
