import tracemalloc
import unicodedata

import numpy as np
import pandas as pd
import polars as pl
import pytest

from affstore import InputError, OptionError, StoreError
from affstore.formats import lines
from affstore.ingest import streams

CLEAN = """subject,sequence,split,time,pitch,energy,arousal
001,a,train,0,1.5,-2,0.25
001,a,train,0.5,2.5,,0.75
Zoë,b,devel,0,3.5,4,0.5
Zoë,b,devel,0.5,4.5,5,
"""
HEAD, *BODY = CLEAN.splitlines()
AS_SAVED = {
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "BOM and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "bare CR": CLEAN.replace("\n", "\r"),
    "tabs": CLEAN.replace(",", "\t"),
    "title": "Pilot study, wave 2\n\n" + CLEAN,
    "padded title": "Pilot study,,,,,,\n,,,,,,\n" + CLEAN,
    "empty rows": CLEAN.replace("\n", "\n,,,,,,\n\n"),
    "capitals": CLEAN.replace("subject,sequence,split,time", "Subject,SEQUENCE,Split,Time").replace(
        "devel", "Dev"
    ),
    "a split spelt in two ways": CLEAN.replace("train", "TRAIN", 1),
    "stray spaces": CLEAN.replace(",", " , "),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "all quoted": "".join('"' + line.replace(",", '","') + '"\n' for line in CLEAN.splitlines()),
    "pandas row names": "\n".join([f",{HEAD}", *(f"{row},{line}" for row, line in enumerate(BODY))]),
    "pandas twice": "\n".join([f",Unnamed: 0,{HEAD}", *(f"{n},{n},{line}" for n, line in enumerate(BODY))]),
    "R row names": "\n".join([HEAD, *(f'"{row}",{line}' for row, line in enumerate(BODY, 1))]),
    "split accents": unicodedata.normalize("NFD", CLEAN),
    "interleaved": "\n".join([HEAD, BODY[0], BODY[2], BODY[1], BODY[3]]),
}


def fingerprint(store, source, **options):
    return store.ingest(source, "d", dry_run=True, **{"label": "arousal", **options})["fingerprint"][0]


def test_a_table_is_stored_as_given(cli, raw, stored):
    path = raw({"t.csv": CLEAN}) / "t.csv"
    (row,) = cli("ingest", path, "--dataset", "d", "--label", "arousal", "--json").rows
    counts = [row[name] for name in ("sequences", "subjects", "units", "features", "missing_cells")]
    assert (counts, row["levels"]) == ([2, 2, 4, 2, 1], "arousal: mean (0.5)")
    first, second = stored("a"), stored("b")
    assert (first.subject, first.split, first.time) == ("001", "train", [0, 0.5])
    assert first.names == {"features": ["pitch", "energy"]}
    assert first.features == {"features": [[1.5, -2], [2.5, None]]}
    assert (second.values, second.split) == ({"arousal": [0.5, None]}, "devel")


@pytest.mark.parametrize("variant", AS_SAVED)
def test_a_table_as_people_save_it_has_the_clean_fingerprint(store, raw, variant):
    folder = raw({"clean.csv": CLEAN, "saved.csv": AS_SAVED[variant]})
    assert fingerprint(store, folder / "saved.csv") == fingerprint(store, folder / "clean.csv")


def test_every_container_has_the_same_fingerprint(store, raw):
    folder = raw({"t.csv": CLEAN, "wide.csv": CLEAN.encode("utf-16")})
    frame = pl.read_csv(folder / "t.csv", schema_overrides={"subject": pl.String})
    frame.write_parquet(folder / "t.parquet")
    frame.to_pandas().to_excel(folder / "t.xlsx", engine="openpyxl")
    sources = [folder / "t.csv", frame, frame.to_pandas(), folder / "t.parquet", folder / "t.xlsx"]
    prints = {fingerprint(store, source) for source in sources}
    assert prints == {fingerprint(store, folder / "wide.csv", encoding="utf-16")}


def test_an_array_with_columns_by_position(store, stored):
    array = np.array([[0.5, 7, 8, 0], [1.5, 9, 3, 1]])
    store.ingest(array, "d", label="pain=4", time_column=1, sequence="007", subject=12, split="test")
    found = stored("007")
    assert (found.subject, found.split, found.time) == ("12", "test", [0.5, 1.5])
    assert (found.features["features"], found.values) == ([[7, 8], [9, 3]], {"pain": [0, 1]})


def test_a_folder_of_tables_matches_columns_by_name(store, raw, stored, notes):
    files = {"one.csv": "a,b,y\n1,2,0\n", "more/two.tsv": "y\tb\ta\n1\t4\t3\n", "test.csv": "a,b\n5,6\n"}
    row = store.ingest(raw(files | {"README.txt": "Hello", ".DS_Store": b"\0"}), "d", label="y")
    assert (stored().sequences, row["skipped_files"][0]) == (["more_two", "one", "test"], 1)
    assert stored("more_two").features["features"] == [[3, 4]]
    assert stored("test").values == {"y": [None]}
    assert "kept for prediction (test)" in notes.text


def test_different_columns_show_the_difference_and_store_nothing(store, raw):
    folder = raw({"one.csv": "a,b\n1,2\n", "two.csv": "a,c\n3,4\n"})
    with pytest.raises(InputError, match=r"two\.csv.*It lacks: b\. It adds: c\."):
        store.ingest(folder, "d")
    assert store.ls().is_empty()
    assert not list(store.path.rglob("*.par*"))


def test_later_ingests_take_the_stored_order_and_need_replace_to_differ(store, raw, stored):
    folder = raw({"one.csv": "a,b\n1,2\n", "two.csv": "b,a\n4,3\n"})
    store.ingest(folder / "one.csv", "d")
    before = store.ingest(folder / "two.csv", "d")["fingerprint"][0]
    assert stored("two").features["features"] == [[3, 4]]
    assert store.ingest(folder, "d")["fingerprint"][0] == before
    raw({"two.csv": "b,a\n4,3\n6,5\n"})
    with pytest.raises(StoreError, match="--replace"):
        store.ingest(folder, "d")
    store.ingest(folder, "d", replace=True)
    assert stored("two").features["features"] == [[3, 4], [5, 6]]


@pytest.mark.parametrize("name", ["001", "1e5", "a/b", "..", "NULL", "NA", "被験者", "a=b", "-1"])
def test_awkward_ids_stay_text(store, raw, stored, name):
    store.ingest(raw({"t.csv": f"subject,sequence,x\n{name},{name},1\n"}) / "t.csv", "d")
    assert stored(name).subject == name


def test_sequences_that_repeat_across_subjects(store, raw, stored):
    path = raw({"t.csv": "who,sequence,x\nP1,V1,1\nP2,V1,2\n"}) / "t.csv"
    with pytest.raises(InputError, match=r"line 3.*--sequence-column who --sequence-column sequence"):
        store.ingest(path, "d", subject_column="who")
    store.ingest(path, "d", subject_column="who", sequence_column=["who", "sequence"])
    assert stored("P2_V1").subject == "P2"


def test_a_sequence_table_gives_subjects_and_splits(store, raw, stored, notes):
    folder = raw(
        {"001.csv": "x\n1\n", "002.csv": "x\n2\n", "who.csv": "Sequence;Subject;Split\n001;07;Test\n"}
    )
    store.ingest(folder, "d", sequence_table=folder / "who.csv")
    assert (stored("001").subject, stored("001").split, stored("002").subject) == ("07", "test", None)
    assert "not in the sequence table (002)" in notes.text
    raw({"who.csv": "sequence,subject\n1,07\n"})
    with pytest.raises(InputError, match="lists 1, but the sequences are named 001, 002"):
        store.ingest(folder, "e", sequence_table=folder / "who.csv")


def test_a_dry_run_shows_the_pairs_and_creates_no_store(cli, raw, store):
    folder = raw({f"{kind}_P{n}.txt": "1.5\n2.5\n" for kind in "xy" for n in range(5)})
    patterns = ["--feature-files", "x_{subject}.txt", "--label-files", "y_{subject}.txt", "--label", "y"]
    result = cli("ingest", folder, "--dataset", "d", *patterns, "--dry-run")
    assert "P4, subject P4: x_P4.txt (features) + y_P4.txt (labels)" in result.stderr
    assert "units          10" in result.stdout
    assert not store.path.exists()


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (CLEAN, {"label": "arosal"}, "--label arosal matches nothing.*arousal"),
        (CLEAN, {"exclude": "pich"}, "--exclude pich matches no column"),
        (CLEAN, {"columns": "pich"}, "Did you mean 'pitch'"),
        (CLEAN, {"time_column": "t"}, "--time-column: Unknown column 't'"),
        (CLEAN.replace("devel", "fold2"), {}, "line 4: the split 'fold2' is not train, devel or test"),
        (CLEAN + "Total,,,,12,7,\n", {}, "line 6 has no sequence name"),
        (CLEAN.replace("2.5", "2.5x"), {}, "line 3: '2.5x' in column 'pitch' is not a number"),
        ("share,x\n12%,1\n15%,2\n", {}, "line 2: '12%' in column 'share' is not a number"),
        ("1_2_3\n4_5_6\n1_2_3\n", {}, "no columns of numbers.*--separator"),
        ("subject,x\nP1,1\n,2\nP2,3\n", {}, "line 3 has no subject. Fill in 'subject'"),
        (HEAD, {}, "has no data rows"),
    ],
)
def test_bad_input_is_refused(store, raw, text, options, message):
    with pytest.raises(InputError, match=message):
        store.ingest(raw({"t.csv": text}) / "t.csv", "d", **options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"lable": "y"}, "Did you mean 'label'"),
        ({"header": "yes"}, "--header is 'yes'"),
        ({"trim": -1}, "--trim is a whole number from 0"),
        ({"units": "clips"}, "--units is"),
        ({"feature_rate": 0}, "above 0"),
        ({"encoding": "klingon"}, "not a text encoding"),
        ({"map": "old"}, "OLD=NEW"),
        ({"layout": "avec1999"}, "The layouts are"),
        ({"label": "arousal", "levels": "valence=mean"}, "Unknown dimension 'valence'"),
        ({"label": "arousal", "levels": [0, 2]}, "such as 0,2,5"),
    ],
)
def test_bad_options_are_refused(store, raw, options, message):
    with pytest.raises(OptionError, match=message):
        store.ingest(raw({"t.csv": CLEAN}) / "t.csv", "d", **options)


def test_an_error_is_a_short_message_on_the_command_line(cli, tmp_path):
    result = cli("ingest", tmp_path / "absent.csv", "--dataset", "d", code=1)
    assert result.stderr.startswith("Error: There is no file or folder")


def test_a_long_file_is_never_whole_in_memory(store, tmp_path, monkeypatch):
    monkeypatch.setattr(streams, "MEMORY_BYTES", 1 << 18)
    monkeypatch.setattr(lines, "CHUNK", 1 << 17)
    monkeypatch.setattr("affstore.formats.table.BLOCK_CELLS", 1 << 14)
    matrix = np.random.default_rng(0).integers(0, 99, (8_000, 400)).astype(np.float32)
    pl.from_numpy(matrix, orient="row").write_csv(tmp_path / "long.csv")
    store.ingest(pd.DataFrame({"x": [1]}), "imports")
    tracemalloc.start()
    store.ingest(tmp_path / "long.csv", "d")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < matrix.nbytes / 2
    (file,) = store.path.glob("warehouse/features/dataset=d/*/*.parquet")
    np.testing.assert_array_equal(pl.read_parquet(file)["vector"].to_numpy(), matrix)


def test_a_recording_under_two_names_is_pointed_out(store, raw, notes):
    store.ingest(raw({"t.csv": "sequence,split,x\na,train,1\nb,devel,1\nc,devel,2\n"}) / "t.csv", "d")
    assert "same features as another, which is in another split (b = a)" in notes.text


def test_times_typed_as_durations_or_written_as_clocks(store, raw, stored):
    frame = pd.DataFrame(
        {"start": pd.to_timedelta([0, 20], "ms"), "end": pd.to_timedelta([20, 40], "ms"), "f0": 1.5}
    )
    indexed = frame.assign(file="a.wav").set_index(["file", "start", "end"])
    for dataset, source in (("frame", indexed), ("text", raw({"t.csv": indexed.to_csv()}) / "t.csv")):
        store.ingest(source, dataset, sequence_column="file")
        found = stored("a.wav", dataset)
        assert (found.time, found.names) == ([0, 0.02], {"features": ["f0"]})


@pytest.mark.parametrize(
    ("header", "row", "expected"),
    [
        ("Subject", "{p}", {"01": 4, "02": 4}),
        ("participant_id,trial", "{p},{t}", {"01_1": 2, "01_2": 2, "02_1": 2, "02_2": 2}),
        ("subj,Trial No,time", "{p},{t},{i}", {"01_1": 2, "01_2": 2, "02_1": 2, "02_2": 2}),
        ("subject,trial,time", "{p},{t},{t}.{i}", {"01": 4, "02": 4}),
        ("subject,trial", "{p},{t}{i}", {"01": 4, "02": 4}),
    ],
    ids=["people", "trials", "the clock starts again", "one clock", "a row for each trial"],
)
def test_several_people_are_never_one_sequence(store, raw, stored, header, row, expected):
    rows = [row.format(p=p, t=t, i=i) + f",{t}" for t in (1, 2) for p in ("01", "02") for i in (0, 1)]
    store.ingest(raw({"t.csv": "\n".join([f"{header},hr", *rows])}) / "t.csv", "d")
    assert {name: len(stored(name).time) for name in stored().sequences} == expected
    assert [stored(name).subject for name in expected] == [name[:2] for name in expected]
    assert stored().names == {"features": ["hr"]}


def test_a_path_outranks_a_tools_participant_number(store, raw, stored):
    store.ingest(raw({"P07.csv": "participant,x\n7,1\n"}), "d", feature_files="{subject}.csv")
    assert stored().subject == "P07"


def test_a_dry_run_meets_what_is_stored_and_changes_nothing(store, raw):
    folder = raw({"one.csv": "x,y\n1,0\n2,1\n"})
    store.ingest(folder, "d", label="y")
    before = {path: path.read_bytes() for path in store.path.rglob("*") if path.is_file()}
    raw({"one.csv": "x,y\n1,0\n3,1\n"})
    with pytest.raises(StoreError, match="--replace"):
        store.ingest(folder, "d", label="y", dry_run=True)
    foreseen = store.ingest(folder, "d", label="y", dry_run=True, replace=True)
    assert {path: path.read_bytes() for path in store.path.rglob("*") if path.is_file()} == before
    assert foreseen.equals(store.ingest(folder, "d", label="y", replace=True))


@pytest.mark.parametrize("values", [np.array([0, 1, 2]), [1, 2, 1], pd.Series([0.5, 1, 2])])
def test_label_values_are_not_taken_for_positions(store, values):
    with pytest.raises(OptionError, match="not their values"):
        store.ingest(np.eye(3), "d", label=values)
