"""Real datasets and real tool output, against what NumPy, pandas and SciPy read."""

import h5py
import numpy as np
import pandas as pd
import pytest
import scipy.io

from affstore import InputError
from affstore.formats.dialect import Dialect
from affstore.formats.opening import open_table


def assert_features(found, expected):
    expected = np.where(np.isfinite(expected), expected, np.nan).astype(np.float32)
    np.testing.assert_array_equal(np.array(found.features["features"], np.float32), expected)


def counts(summary):
    return summary["sequences", "subjects", "units", "features"].row(0)


def test_ceap(store, stored, shared):
    path = shared / "data/ceap-360vr/ceap.csv"
    assert counts(store.ingest(path, "d", label=["arousal", "valence"])) == (256, 32, 15_104, 12)
    rows = pd.read_csv(path).query("sequence == 'P30_V2'")
    assert_features(stored("P30_V2"), rows.iloc[:, 4:16].to_numpy())
    assert stored("P30_V2").values["valence"] == rows["valence"].tolist()


def test_pad_game(store, stored, shared):
    folder, name = shared / "data/pad-game/Arousal", "Level1_06-05-2021_13-34-01_322"
    options = {
        "feature_files": "Traces_Perceptor_{round}_{subject}.txt",
        "label_files": "Traces_Arousal_{round}_{subject}.txt",
        "label": "arousal",
        "separator": "_",
    }
    with pytest.raises(InputError, match="differ in length, in 35 sequences"):
        store.ingest(folder, "d", **options)
    assert counts(store.ingest(folder, "d", **options, trim=1)) == (93, 31, 30_359, 20)
    trace = np.loadtxt(folder / f"Traces_Arousal_{name}.txt")
    assert (stored(name).subject, stored(name).values["arousal"]) == (
        "06-05-2021_13-34-01_322",
        trace.tolist(),
    )
    assert_features(
        stored(name), np.loadtxt(folder / f"Traces_Perceptor_{name}.txt", delimiter="_")[: len(trace)]
    )


@pytest.mark.parametrize("expression", ["affirmative", "doubt_question"])
def test_face_grammar(store, stored, shared, expression):
    folder, file = shared / "data/face-grammar", f"{{subject}}_{expression}.txt"
    options = {"feature_files": f"datapoints/{file}", "label_files": f"targets/{file}", "label": "y"}
    if expression == "doubt_question":
        with pytest.raises(
            InputError, match=r"b_doubt_question.txt, line 1.*302 names.*301.*--header ignore"
        ):
            store.ingest(folder, "d", **options)
        options["header"] = "ignore"
    store.ingest(folder, "d", **options)
    assert_features(stored("b"), np.loadtxt(folder / f"datapoints/b_{expression}.txt", skiprows=1)[:, 1:])
    assert stored("b").values["y"] == np.loadtxt(folder / f"targets/b_{expression}.txt").tolist()


def test_gesture_phase(store, stored, shared):
    folder, raw = shared / "data/gesture-phase", "raw/{subject:1}{story}_raw.csv"
    options = {"label": "phase", "time_unit": "ms", "map": "Preparação=Preparation"}
    assert counts(store.ingest(folder, "raw", feature_files=raw, **options)) == (7, 3, 9_901, 18)
    processed = "processed/{subject:1}{story}_va3.csv"
    store.ingest(folder, "d", feature_files=processed, label_files=raw, trim_start=4, **options)
    rows = pd.read_csv(folder / "processed/a1_va3.csv")
    assert_features(stored("a_1"), rows.iloc[:, :32].to_numpy())
    letters = {"Rest": "D", "Preparation": "P", "Stroke": "S", "Hold": "H", "Retraction": "R"}
    assert [letters[word] for word in stored("a_1").values["phase"]] == rows["Phase"].tolist()


@pytest.mark.parametrize(
    ("name", "clocks"),
    [
        ("openface/v1_double_spaces.csv", (2, 0.0336111)),
        ("openface/v1_no_spaces_in_rows.csv", (2, None)),
        ("openface/v2_face_id_frame_zero.csv", (None, 0.04)),
        ("py-feat/video_173_columns.csv", (1, None)),
        ("py-feat/image_frame_first.csv", (0, None)),
    ],
)
def test_face_trackers(store, stored, shared, name, clocks):
    store.ingest(shared / "samples" / name, "d")
    rows = pd.read_csv(shared / "samples" / name, skipinitialspace=True)
    others = ["frame", "face_id", "timestamp", "confidence", "success", "FaceScore", "input"]
    rows, found = rows.drop(columns=others, errors="ignore"), stored()
    assert found.names["features"] == list(rows.columns)
    assert_features(found, rows.to_numpy(float))
    assert (found.frame[:2][-1], found.time[:2][-1]) == clocks


@pytest.mark.parametrize(("name", "skip", "width"), [("compare2016", 1, 6373), ("emobase", 2, 988)])
def test_opensmile(store, stored, shared, name, skip, width):
    path = shared / f"samples/opensmile/{name}_arff_named_csv.csv"
    assert store.ingest(path, "d")["features"][0] == width
    rows = path.read_text().partition("@data")[2].split()
    assert_features(stored(), np.array([row.split(",")[skip:-1] for row in rows], float))


@pytest.mark.parametrize(
    ("name", "column", "cells"),
    [
        ("many_types", 4, ["2001-04-03 12:12:12", "2001-05-03 12:59:55"]),
        ("missing", 1, ["5", "4", None]),
        ("string_special_chars", 0, ["h\\j", "f\n", "b's", 'ä"', 'ä"']),
        ("quoted_nominal_spaces", 1, ["no  ", "  yes", "no  ", "no  ", "  yes", "no  "]),
        ("quotes_in_factor_levels", 0, ["'B1of3'", "'B3of3'"]),
        ("issue69", 1, ['\\"mean\\"', '\\"median\\"', '\\"most_frequent\\"', '\\"mean\\"']),
    ],
)
def test_arff_text(shared, name, column, cells):
    (block,) = open_table(shared / f"samples/arff/{name}.arff", Dialect()).blocks
    assert block.text(column).tolist() == cells


def test_sparse_and_empty_arff(store, stored, shared):
    path = shared / "samples/arff/sparse_australian.arff"
    store.ingest(path, "d", label="Y")
    rows = [line.strip("{}") for line in path.read_text().splitlines() if line.startswith("{")]
    dense = np.zeros((len(rows), 15))
    dense[:, 0] = 1
    for row, entries in zip(dense, rows, strict=True):
        for index, value in map(str.split, entries.split(",")):
            row[int(index)] = value
    assert_features(stored(), dense[:, 1:])
    assert stored().values["Y"] == dense[:, 0].tolist()
    with pytest.raises(InputError, match="has no data rows"):
        store.ingest(shared / "samples/arff/nodata.arff", "e")


def test_matlab(store, stored, shared):
    hdf5, matrix, multi = (
        shared / f"samples/matlab/test{n}_7.4_GLNX86.mat" for n in ("hdf5", "matrix", "multi")
    )
    store.ingest(hdf5, "hdf5")
    with h5py.File(hdf5) as file:
        assert_features(stored(None, "hdf5"), file["testdouble"][:])
    store.ingest(matrix, "matrix")
    assert_features(stored(None, "matrix"), scipy.io.loadmat(matrix)["testmatrix"])
    with pytest.raises(InputError, match="--variable"):
        store.ingest(multi, "multi")
    store.ingest(multi, "multi", variable="a")
    assert_features(stored(None, "multi"), scipy.io.loadmat(multi)["a"])
