"""The labs' tools load with the plain command. The files are generated in the forms that they write."""

import numpy as np
import pytest

from affstore import InputError
from affstore.ingest.discovery import Part
from affstore.ingest.features import tracked_nothing
from affstore.ingest.findings import Findings
from affstore.ingest.options import Options
from affstore.ingest.reader import opened
from affstore.ingest.spec import FileSpec, IngestSpec
from affstore.ingest.streams import Context

FRAMES = "time,x\n0,5\n1,3\n2,6\n3,2\n"


@pytest.fixture
def one(store, raw, stored):
    def ingest(text, **options):
        store.ingest(raw({"s.txt": text}) / "s.txt", "d", **options)
        return stored()

    return ingest


def facereader(kind, rows):
    facts = "Face Model\tGeneral\nFilename\tv.mp4\nFrame rate\t25"
    return f"Video analysis {kind} log\n\n{facts}\n\nVideo Time\t{rows}"


def test_facereader(one, notes):
    rows = (
        "Happy\tValence\n00:00:00.000\t0.5\t0.25\n00:00:00.040\tFIT_FAILED\tFIT_FAILED\n00:00:00.080\t1\t0\n"
    )
    found = one(facereader("detailed", rows))
    assert (found.names["features"], found.time) == (["Happy", "Valence"], [0, 0.04, 0.08])
    assert found.features["features"] == [[0.5, 0.25], [None, None], [1, 0]]
    assert "from FaceReader" in notes.text and "2 feature cells are empty or marked" in notes.text


def test_facereaders_state_log(paired):
    rows = "Dominant Expression\n00:00:00.000\tSad\n00:00:02.000\tHappy\n00:00:02.500\tEND\n"
    assert paired(FRAMES, facereader("state", rows)).values == {
        "Dominant Expression": ["Sad", "Sad", "Happy", None]
    }


def test_imotions_sensors_interleave(one):
    head = "#Study : S\n#Version : 6\n\n"
    head += "StudyName\tExportDate\tName\tEventSource\tTimestamp\tGazeX\tJoy Evidence\n"
    rows = [(0, "", 1), (60, 4, ""), (40, "", 3), (60, 6, ""), (120, 8, 5)]
    found = one(
        head + "".join(f"S\t20240301\tr\tET\t{t}\t{gaze}\t{joy}\n" for t, gaze, joy in rows), units=0.1
    )
    assert (found.time, found.features["features"]) == ([0, 0.1], [[5, 2], [8, 5]])


def test_empatica_files_that_start_at_different_moments_line_up(store, raw, stored):
    files = {"p/EDA.csv": [1.6e9, 4.0, *[0.25] * 8, *[0.5] * 8], "p/HR.csv": [1.6e9 + 2, 1.0, 70, 75]}
    folder = raw(files | {"p/y.csv": "start,end,y\n1600000001,1600000003,a\n"})
    store.ingest(
        folder, "d", feature_files="{subject}/{set:EDA|HR}.csv", label_files="{subject}/y.csv", units=1
    )
    found = stored()
    assert (found.time, found.values) == ([0, 1, 2, 3], {"y": [None, "a", "a", None]})
    assert found.features == {"EDA": [[0.25], [0.25], [0.5], [0.5]], "HR": [[None], [None], [70], [75]]}
    store.ingest(folder, "later", feature_files="{subject}/EDA.csv", set="EDA", units=1)
    store.ingest(folder, "later", feature_files="{subject}/HR.csv", set="HR")
    assert stored("p", "later").features == found.features


def test_empaticas_beats(one):
    found = one("1600000000.000000, IBI\n2.5,0.75\n3.25,0.5\n")
    assert (found.time, found.names) == ([2.5, 3.25], {"features": ["IBI"]})


def test_deeplabcut(one):
    found = one(
        "scorer,net,net,net\nbodyparts,nose,nose,nose\ncoords,x,y,likelihood\n0,1.5,2,0.9\n1,3,4,0.8\n"
    )
    assert (found.frame, found.names) == ([0, 1], {"features": ["nose_x", "nose_y"]})


def test_carma_and_darma(paired, notes):
    head = (
        "Time of Rating,today\nMultimedia File,v.mp4\nLower Label,low\nUpper Label,high\nMinimum Value,-1\n"
    )
    carma = head + "Maximum Value,1\nNumber of Steps,9\nSecond,Rating\n%%%%%%,%%%%%%\n1,0.5\n2,-0.5\n3,0.25\n"
    assert paired(FRAMES, carma).values == {"Rating": [None, 0.5, -0.5, 0.25]}
    darma = "Time of Rating,today,,\nMultimedia File,v.mp4,,\nMagnitude,100,,\nSecond,Communion,Agency,B\n"
    darma += "%%%%%%,%%%%%%,%%%%%%,%%%%%%\n1,1.5,2.5,0\n2,3.5,0.5,1\n3,2.5,1.5,0\n"
    found = paired(FRAMES, darma, label=["Communion", "Agency"]).values
    assert (found["Communion"], found["Agency"]) == ([None, 1.5, 3.5, 2.5], [None, 2.5, 0.5, 1.5])
    assert "from CARMA" in notes.text and "from DARMA" in notes.text


def test_a_tasks_own_success_blanks_nothing(one):
    pulse = np.random.default_rng(0).integers(60, 90, 6).tolist()
    found = one([("pulse", "success", "confidence"), *((beats, n % 2, 3) for n, beats in enumerate(pulse))])
    assert [row[0] for row in found.features["features"]] == pulse


def test_second_beside_minute_is_no_clock(one):
    assert one("Minute,Second,x\n0,58,5\n0,59,3\n1,0,6\n").time == [None] * 3


def test_a_header_line_and_text_markers(one):
    text = "device,1,2\n3,4,5\nrate,fast,\na,b,c\n1,off,3\n4,5,6\n"
    with pytest.raises(InputError):
        one(text)
    assert one(text, header=4, feature_missing="off").features == {"features": [[1, None, 3], [4, 5, 6]]}


def test_labels_have_their_own_encoding(paired):
    labels = "start,end,y\n1,3,fröhlich\n".encode("utf-16")
    with pytest.raises(InputError, match="--label-encoding utf-16"):
        paired(FRAMES, labels, encoding="utf-16")
    assert paired(FRAMES, labels, label_encoding="utf-16").values["y"] == [None, "fröhlich", "fröhlich", None]


def test_arff_classes_keep_their_declared_order(one, store):
    arff = "@relation r\n@attribute x real\n@attribute y {low,mid,high,other}\n@data\n1,high\n2,low\n3,?\n"
    assert one(arff, label="y", map="other=").levels == {"y": [2, 0, None]}
    assert store.stats("d")["levels"][0].to_list() == ["low", "mid", "high"]


@pytest.mark.parametrize(("cells", "expected"), [("FIND_FAILED\tFIND_FAILED", True), ("0.5\tFemale", False)])
def test_a_file_in_which_nothing_was_tracked_cannot_decide_the_columns(raw, cells, expected):
    text = facereader("detailed", f"Happy\tGender\n00:00:00.000\t{cells}\n")
    part = Part(raw({"s.txt": text}) / "s.txt", FileSpec(), set="features")
    with opened(part, Context(Options(), IngestSpec()), Findings()) as (_, roles):
        assert tracked_nothing(roles) == expected


def test_a_first_file_with_no_face_does_not_decide_what_is_text(store, raw, stored):
    head = "Happy\tGender\n"
    failed = head + "00:00:00.000\tFIND_FAILED\tFIND_FAILED\n00:00:00.040\tFIND_FAILED\tFIND_FAILED\n"
    found = head + "00:00:00.000\t0.5\tFemale\n00:00:00.040\t0.25\tFemale\n"
    store.ingest(raw({"a.txt": facereader("detailed", failed), "b.txt": facereader("detailed", found)}), "d")
    assert [stored(name).features["features"] for name in "ab"] == [[[None], [None]], [[0.5], [0.25]]]
