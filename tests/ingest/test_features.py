"""Only features are features."""

import pytest

from affstore import InputError
from affstore.ingest import read_features

OPENFACE = "frame, face_id, timestamp, confidence, success, x_0, X_0\n"


@pytest.fixture
def one(store, raw, stored):
    def ingest(text, **options):
        store.ingest(raw({"s.csv": text}) / "s.csv", "d", replace=True, **options)
        return stored()

    return ingest


def test_names_clocks_and_labels_are_left_out(one, notes):
    header = "name,frameIndex,frameTime,frameLength,Participant ID,f0,word,valence,arousal,class\n"
    found = one(header + "'a',0,0.0,1,7,120,so,0.1,0.2,?\n'a',1,0.5,1,7,130,no,0.3,0.4,?\n", label="arousal")
    assert found.names == {"features": ["f0"]}
    assert (found.frame, found.time, found.subject) == ([0, 1], [0, 0.5], "7")
    assert "hold text or classes: word" in notes.text
    assert "named like labels: valence, class" in notes.text


def test_a_label_in_the_feature_file_stays_out_when_labels_come_from_elsewhere(paired):
    assert paired("x,Stress\n1,0\n2,1\n", "0\n1\n", label="stress").names == {"features": ["x"]}


def test_an_arff_class_is_no_feature_though_it_looks_like_a_number(one):
    found = one("@relation r\n@attribute x real\n@attribute kind {0,1}\n@data\n1.5,0\n2.5,1\n")
    assert found.names == {"features": ["x"]}


@pytest.mark.parametrize(
    ("options", "names"),
    [
        ({"columns": "mfcc[*"}, ["mfcc[1]", "mfcc[2]"]),
        ({"columns": "mfcc[1]"}, ["mfcc[1]"]),
        ({"exclude": ["AU*", "2"]}, ["mfcc[2]"]),
        ({"columns": "3-5"}, ["mfcc[2]", "AU01"]),
        ({"columns": ["AU*", "confidence"]}, ["AU01", "confidence"]),
        ({"columns": "*"}, ["mfcc[1]", "mfcc[2]", "AU01"]),
    ],
)
def test_columns_by_glob_and_position(one, options, names):
    assert one("frame,mfcc[1],mfcc[2],AU01,confidence\n1,2,3,4,5\n", **options).names == {"features": names}


def test_an_unnamed_clock_is_not_taken_for_a_feature(one):
    text = "".join(f"{row * 0.04:.2f},{row * 7 % 5}\n" for row in range(9))
    with pytest.raises(InputError, match="rises in even steps"):
        one(text)
    assert one(text, columns="*").names == {"features": ["column_1", "column_2"]}
    timed = one(text, time_column=1)
    assert (timed.names, timed.time[-1]) == ({"features": ["column_2"]}, 0.32)


def test_an_ignored_header_still_keeps_its_leading_clock_out(one):
    found = one("FrameId 0.0 0x 0y\n12.916 3 4\n12.99 5 6\n", header="ignore")
    assert found.features == {"features": [[3, 4], [5, 6]]}


def test_a_lost_face_is_a_unit_with_no_features(one):
    found = one(OPENFACE + "1, 0, 0.00, 0.9, 1, 1, 2\n2, 0, 0.04, 0.1, 0, 8, 9\n")
    assert found.names == {"features": ["x_0", "X_0"]}
    assert found.features["features"] == [[1, 2], [None, None]]


@pytest.mark.parametrize(
    "text",
    [
        OPENFACE + "1,0,0.00,0.9,1,1,1\n1,1,0.00,0.8,1,2,2\n2,0,0.04,0.5,1,3,3\n2,1,0.04,0.7,1,4,4\n",
        "FaceScore,x_0,y_0,input,frame\n0.9,1,1,a.mp4,1\n0.8,2,2,a.mp4,1\n0.5,3,3,a.mp4,2\n0.7,4,4,a.mp4,2\n",
    ],
    ids=["OpenFace", "py-feat"],
)
def test_several_faces_need_a_choice(one, text):
    with pytest.raises(
        InputError, match=r"line 3: a frame has several faces. Choose one of 0, 1 with --face"
    ):
        one(text)
    assert one(text, face=1).features["features"] == [[2, 2], [4, 4]]
    best = one(text, face="best")
    assert (best.features["features"], best.frame) == ([[1, 1], [4, 4]], [1, 2])


def test_py_feat_estimates_are_features(one):
    assert one("frame,FaceScore,valence,approx_time\n0,0.9,0.5,00:00\n").names == {"features": ["valence"]}


def test_missing_cells_are_counted_and_mostly_missing_columns_named(one, notes):
    found = one("a,b\n1,inf\n2,-999\n1e39,5\n", feature_missing=-999)
    assert found.features["features"] == [[1, None], [2, None], [None, 5]]
    assert "mostly missing or infinite: b (67%)" in notes.text


def predicted(source, wanted, **options):
    return {
        sequence.name: {
            key: [row for b in rows.batches for row in b.tolist()] for key, rows in sequence.features.items()
        }
        for sequence in read_features(source, options, wanted)
    }


def test_a_model_gets_its_columns_by_name(raw, notes):
    path = raw({"new.csv": "time,b,extra,a,c\n0,2,9,1,3\n"}) / "new.csv"
    assert predicted(path, {"audio": ["a", "b"], "video": ["c"]}) == {
        "new": {"audio": [[1, 2]], "video": [[3]]}
    }
    assert "does not use: extra" in notes.text
    with pytest.raises(InputError, match=r"It lacks: z. It adds: b, extra, c"):
        predicted(path, {"audio": ["a", "z"]})
    with pytest.raises(InputError, match="no file for the model's feature sets video"):
        predicted(path, {"audio": ["a"], "video": ["z"]})


def test_a_model_refuses_unnamed_columns_of_another_width(raw):
    path = raw({"new.txt": "1.5 2 3\n"}) / "new.txt"
    wanted = {"features": ["column_1", "column_2"]}
    with pytest.raises(InputError, match="--exclude 3-3"):
        predicted(path, wanted)
    assert predicted(path, wanted, exclude="3-3") == {"new": {"features": [[1.5, 2]]}}


def test_a_feature_named_after_a_label_is_pointed_out(one, notes):
    one("joy,joy_z,enjoyment\n1,0.5,2\n", label="joy")
    assert "The features joy_z are named after the label 'joy'" in notes.text


def test_a_column_named_somewhat_like_a_clock_is_one_only_if_it_rises(one):
    rows = "".join(f"{row * 7 % 5},{row * row},{row * 3 % 4}\n" for row in range(9))
    assert one("x,Unix Time,reaction_time\n" + rows).names == {"features": ["x", "reaction_time"]}


def test_numbered_names_and_counters_of_short_sequences_are_no_features(one):
    rows = "".join(f"{row // 4},{row // 4},3,{row % 4},{row * 7 % 5}\n" for row in range(12))
    assert one("sequence,trial_no,Block,sample,hr\n" + rows).names == {"features": ["hr"]}


def test_a_slow_signal_is_no_clock_for_rising_at_first(one):
    rows = "".join(f"{-abs(row - 30)}\n" for row in range(60))
    assert one("stress_index\n" + rows).names == {"features": ["stress_index"]}


def test_remarks_are_no_feature_in_a_file_that_has_none(store, raw, stored):
    store.ingest(raw({"a.csv": "hr,Notes\n1,\n", "b.csv": "hr,Notes\n2,moved\n"}), "d")
    assert stored().names == {"features": ["hr"]}


def test_a_time_is_in_the_unit_that_its_name_gives(one):
    found = one("Time (min),hr\n0,1\n2,1\n")
    assert (found.time, found.names) == ([0, 120], {"features": ["hr"]})


def test_unix_milliseconds_are_not_taken_for_seconds(one, notes):
    text = "time,hr\n1700000000000,1\n1700000000500,1\n"
    assert one(text).time == [None, None]
    assert "unlikely to be seconds" in notes.text
    assert one(text, time_unit="ms").time == [1700000000, 1700000000.5]
