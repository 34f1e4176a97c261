"""Clips: one label for a whole sequence, from its path or from the sequence table."""

import shlex

import numpy as np
import pytest

from affstore.errors import InputError

PATTERN = "{subject}_{emotion}_{take}.csv"


def clip(seed, level=0, rows=30, **constants):
    cells = np.random.default_rng(seed).normal(level, 1, (rows, 2)).round(3)
    return [("time", "x", "z", *constants), *((n / 10, *cells[n], *constants.values()) for n in range(rows))]


def warnings(notes):
    return [record.getMessage() for record in notes.records if record.levelname == "WARNING"]


@pytest.fixture
def corpus(raw):
    names = [(person, emotion) for person in range(4) for emotion in ("calm", "fear")]
    return raw(
        {f"P{p}_{emotion}_1.csv": clip(n, 3 * (emotion == "fear")) for n, (p, emotion) in enumerate(names)}
    )


@pytest.mark.parametrize(("units", "count"), [("features", 30), (1, 3), ("sequence", 1)])
def test_a_name_in_the_path_labels_every_unit(cli, store, corpus, stored, notes, tmp_path, units, count):
    first = store.ingest(corpus, "d", feature_files=PATTERN, label="emotion", units=units)
    assert stored("P2_fear_1").values == {"emotion": ["fear"] * count}
    assert stored("P2_fear_1").subject == "P2"
    assert cli("stats", "d", "--json").rows[0]["shares"] == [0.5, 0.5]
    cli("check")
    _, _, path, _, _, *flags = shlex.split(store.export("d", tmp_path / "d.csv")["command"][0])
    for dataset in ("copy", "d"):
        (row,) = cli("ingest", path, "--dataset", dataset, *flags, "--json").rows
        assert row["fingerprint"] == first["fingerprint"][0]
    assert not warnings(notes) and "flat" not in notes.text


def test_later_files_are_labelled_alike_and_a_new_one_needs_no_label(store, corpus, raw, stored, notes):
    options = {"units": "sequence", "functionals": "mean,sd", "map": "calm=rest"}
    store.ingest(corpus, "d", feature_files=PATTERN, label="mood=emotion", **options)
    store.ingest(raw({"P9_calm_1.csv": clip(20)}), "d")
    assert stored("P9_calm_1").values == {"mood": ["rest"]}
    (model,) = store.train("d", system="one-stage", classifier="logistic", cv=2, track=False)["model"]
    answers = store.predict(model, raw({"new/one.csv": clip(21, 3)}) / "new/one.csv")
    assert answers.select("sequence", "name").rows() == [("one", "fear")]
    with pytest.raises(InputError, match="change what the label 'mood' is, as it was read from emotion"):
        store.ingest(corpus, "d", label="mood=take")


def test_the_sequence_table_gives_numbers_and_classes(store, raw, stored, notes):
    table = "sequence;Pain Score;code\na;0,5;01\nb;-1;1\nc;7,25;NA\nunused;3;1\n"
    folder = raw({"t.csv": table} | {f"{name}.csv": clip(n) for n, name in enumerate("abcd")})
    options = {"label": ["pain=pain_score", "code"], "missing": -1, "classes": "code", "levels": {"pain": 5}}
    store.ingest(folder, "d", feature_files="{sequence}.csv", sequence_table=folder / "t.csv", **options)
    found = [{key: set(values) for key, values in stored(name).values.items()} for name in "abcd"]
    assert found == [
        {"pain": {0.5}, "code": {"01"}},
        {"pain": {None}, "code": {"1"}},
        {"pain": {7.25}, "code": {"NA"}},
        {"pain": {None}, "code": {None}},
    ]
    assert set(stored("c").levels["pain"]) == {1}
    assert "1 sequence is not in the sequence table (d)" in notes.text
    store.ingest(raw({"t.csv": table + "d;2;1\n"}), "d")
    assert set(stored("d").values["pain"]) == {2}


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("sequence,y\na,1\na,2\nb,1\n", "lists 'a' again, with another 'y'"),
        ("sequence,y\na.csv,1\nb.csv,2\n", "lists a.csv, b.csv, but the sequences are named a, b"),
        ("sequence,y,Y\na,1,2\nb,1,2\n", "several columns called y"),
        ("sequence,subject,w\na,P1,1\nb,P2,2\n", "--label y matches nothing. The files offer: .*w"),
        ("sequence,y\na,1\nb,2\nc,1 or 2\n", "line 4: '1 or 2' .* pass --missing"),
        ("sequence,y\na,1\nb,-999\n", "far from its other values"),
    ],
)
def test_a_faulty_sequence_table_is_refused(store, raw, table, message):
    folder = raw({"t.csv": table, "a.csv": clip(0), "b.csv": clip(1)})
    with pytest.raises(InputError, match=message):
        store.ingest(folder, "d", sequence_table=folder / "t.csv", label="y")


def test_a_label_inside_the_files_outranks_their_names(store, raw, stored, notes):
    folder = raw({"P1_calm_1.csv": clip(0, emotion="joy")})
    store.ingest(folder, "d", feature_files=PATTERN, label="emotion")
    assert set(stored().values["emotion"]) == {"joy"}
    assert "'emotion' was read from inside the files" in notes.text


def test_a_label_file_may_stand_beside_a_label_in_the_path(store, raw, stored):
    folder = raw({"fear/a.csv": clip(0, rows=3), "a.txt": [0.5, 0.25, 1]})
    patterns = {"feature_files": "{emotion}/{sequence}.csv", "label_files": "{sequence}.txt"}
    store.ingest(folder, "d", label=["emotion", "rating"], **patterns)
    assert stored().values == {"emotion": ["fear"] * 3, "rating": [0.5, 0.25, 1]}


def test_a_copy_of_a_clips_label_is_no_feature(store, raw, stored):
    files = {f"P{n}_{'ab'[n % 2]}_1.csv": clip(n, leak=n % 2 + 0.5) for n in range(12)}
    store.ingest(raw(files), "d", feature_files=PATTERN, label="emotion", units="sequence", functionals="max")
    assert stored().names == {"features": ["x_max", "z_max"]}


def test_a_flat_trace_is_odd_only_among_traces_that_change(store, raw, notes):
    folder = raw({f"{n}.csv": clip(n, rows=23, y=n / 10) for n in range(3)})
    store.ingest(folder, "d", label="y", units=1, levels=0.15)
    store.ingest(raw({"3.csv": clip(3, y=0.5)}) / "3.csv", "d")
    assert "flat" not in notes.text
    store.ingest(raw({"4.csv": [*clip(4, y=0.5), (3, 0, 0, 0.1)]}), "d")
    assert "'y' is flat" in notes.text
