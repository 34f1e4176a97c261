"""Each corpus as a generated folder, with the quirks that its documentation and loaders describe."""

import io

import numpy as np
import pytest
import scipy.io

from affstore import InputError
from affstore.ingest import read_features

DIMENSIONS = ["arousal", "expectancy", "power", "valence"]
TRANSCRIPT = (
    "---recording 7 turn 1---\n100 400 WELL\n400 500\n500 900 <LAUGH>\n.\n---recording 7 turn 2---\n.\n"
)


def arff(names, rows):
    kinds = {"name": "string", "Instance_name": "string", "emotion": "{0,1,2,3}"}
    header = "".join(f"@attribute {name} {kinds.get(name, 'numeric')}\n" for name in names)
    return f"@relation r\n\n{header}\n@data\n\n" + "".join(",".join(map(str, row)) + "\n" for row in rows)


def mat(matrix):
    buffer = io.BytesIO()
    scipy.io.savemat(buffer, {"lbp": np.array(matrix, float)})
    return buffer.getvalue()


@pytest.fixture
def avec2011():
    words = arff(["name", "f0", "mfcc[1]", "emotion"], [("'w'", 1, 2, 0), ("'w'", 3, 4, 0)])
    files = {f"audio/{split}_audio001.arff": words for split in ("train", "devel", "tests")}
    for split in ("train", "devel"):
        for place, name in enumerate(DIMENSIONS):
            files[f"labels/labels/audio_labels_{split}001_{name}.dat"] = f"{place % 2}.000000 \r\n1\r\n"
    return files | {
        "train_transcript001.txt": TRANSCRIPT,
        "train_audio001.wav": b"RIFF",
        "audio/.DS_Store": b"\0",
    }


def test_avec2011_audio(store, raw, stored, avec2011):
    store.ingest(raw(avec2011), "d")
    train, test = stored("train001"), stored("test001")
    assert train.sequences == ["devel001", "test001", "train001"]
    assert (train.names, train.features["audio"]) == ({"audio": ["f0", "mfcc[1]"]}, [[1, 2], [3, 4]])
    assert (train.subject, train.split, train.time) == (None, "train", [0.1, 0.5])
    assert train.levels == {"arousal": [0, 1], "expectancy": [1, 1], "power": [0, 1], "valence": [1, 1]}
    assert (test.split, test.values["power"]) == ("test", [None, None])


def test_avec2011_counts_that_differ_give_both(store, raw, avec2011):
    folder = raw(avec2011 | {"labels/labels/audio_labels_devel001_power.dat": "0\n1\n1\n"})
    with pytest.raises(InputError, match=r"devel001: .*arff has 2 rows but .*power\.dat has 3 rows"):
        store.ingest(folder, "d", layout="avec2011")


def test_avec2011_video_is_a_second_dataset(store, raw, stored, avec2011):
    frames = [[1, 2], [3, 4], [5, 6]]
    video = {"video/train_video001.mat": mat(frames), "video/train_video001.avi": b"RIFF"}
    folder = raw(
        avec2011 | video | {"video_labels_train001_power.dat": [0, 0, 1], "own/train-1.txt": "9\n7\n8\n"}
    )
    with pytest.raises(InputError, match="found for audio and video"):
        store.ingest(folder, "d")
    store.ingest(folder, "d", modality="video")
    found = stored("train001")
    assert (found.features, found.values) == ({"video": frames}, {"power": [0, 0, 1]})
    assert found.time == pytest.approx([0, 1 / 49.979, 2 / 49.979])
    store.ingest(folder, "e", layout="avec2011", modality="video", feature_files="own/{split}-{number}.txt")
    assert stored("train001", "e").features == {"video": [[9], [7], [8]]}
    assert [new.name for new in read_features(folder, {}, {"video": ["column_1", "column_2"]})] == [
        "train001"
    ]


def test_a_model_reads_one_file_of_a_corpus(raw, avec2011):
    (sequence,) = read_features(raw(avec2011) / "audio/tests_audio001.arff", {}, {"audio": ["mfcc[1]", "f0"]})
    assert sequence.name == "test001"
    assert np.concatenate(list(sequence.features["audio"].batches)).tolist() == [[2, 1], [4, 3]]


def test_avec2012(store, raw, stored):
    names = ["name", "frameTime", "duration", "f0", *DIMENSIONS]

    def words(*labels):
        return arff(
            names, [(f"'a.seg{n}.start1.5'", 0.1, 0.3, n + 5, *[x] * 4) for n, x in enumerate(labels)]
        )

    folder = raw(
        {
            "arff/train_words001.arff": words(-0.25, 0.5),
            "arff/tests_words001.arff": words(0.0, 0.0),
            "arff/train_segments001.arff": words(1, 1, 1),
            "audio/train/words/train_wordTimings001.txt": "100 400\n500 900\n",
            "audio/train/labels/labels_continuous_train001_arousal.dat": [-0.5, 0.25, 0.5],
        }
    )
    store.ingest(folder, "d", label=["arousal", "valence"])
    train = stored("train001")
    assert (train.features, train.time) == ({"audio": [[5], [6]]}, [0.1, 0.5])
    assert train.values == {"arousal": [-0.25, 0.5], "valence": [-0.25, 0.5]}
    assert stored("test001").values == {"arousal": [None, None], "valence": [None, None]}
    store.ingest(raw({"train_video001.txt": "3 1.5\n1 2\n2 3\n"}), "e", modality="video")
    assert stored("train001", "e").values == {"arousal": [-0.5, 0.25, 0.5]}


SEQUENCE = "042-ll042/ll042t1aaaff/ll042t1aaaff"
FACS = {1: "", 2: "4 2 0 0\n", 3: "6 1 0 0\n7 3 0 0\n9 2 0 0\n10 1 0 0\n43 0 0 0\n25 5 0 0\n", 5: "43 5 0 0"}
PSPI = {1: 0, 2: 2, 3: 6, 5: 1}


@pytest.fixture
def unbc():
    files = {f"Images/Images/{SEQUENCE}001.png": b"PNG", "AAM_landmarks/042-ll042/.DS_Store": b"\0"}
    for frame in FACS:
        points = "".join(f"   {frame:.7e}   {point:.7e}\r\n" for point in range(66))
        files[f"AAM_landmarks/{SEQUENCE}{frame:03}_aam.txt"] = points
        files[f"Frame_Labels/Frame_Labels/FACS/{SEQUENCE}{frame:03}_facs.txt"] = FACS[frame]
    return files


@pytest.mark.parametrize("pspi", [True, False], ids=["PSPI", "only FACS"])
def test_unbc(store, raw, stored, unbc, pspi):
    # One PSPI differs from its FACS file, to show which was read.
    values = PSPI | {5: 9} if pspi else PSPI
    for frame, value in values.items() if pspi else ():
        unbc[f"Frame_Labels/Frame_Labels/PSPI/{SEQUENCE}{frame:03}_facs.txt"] = f"   {value:.7e}\n"
    store.ingest(raw(unbc), "d")
    found = stored("ll042t1aaaff")
    assert (found.subject, found.split, found.frame) == ("042-ll042", None, [1, 2, 3, 5])
    assert (found.values, found.levels) == ({"pain": list(values.values())}, {"pain": [0, 1, 1, 1]})
    assert found.names["landmarks"][:4] == ["x_0", "y_0", "x_1", "y_1"]
    assert found.features["landmarks"][3] == [value for point in range(66) for value in (5, point)]


def test_unbc_joins_on_frames_and_refuses_a_misshapen_file(store, raw, stored, unbc):
    del unbc[f"Frame_Labels/Frame_Labels/FACS/{SEQUENCE}002_facs.txt"]
    store.ingest(raw(unbc | {f"AAM_landmarks/{SEQUENCE}001_aam.txt": "\n"}), "d")
    assert (stored().values["pain"], stored().features["landmarks"][0]) == ([0, None, 6, 1], [None] * 132)
    with pytest.raises(InputError, match=r"003_aam\.txt holds 4 numbers where the other frames hold 132"):
        store.ingest(raw({f"AAM_landmarks/{SEQUENCE}003_aam.txt": "1 2\n3 4\n"}), "e")
    with pytest.raises(InputError, match=r"003_aam\.txt, line 2: 'x'"):
        store.ingest(raw({f"AAM_landmarks/{SEQUENCE}003_aam.txt": "1 2\n3 x\n4 5\n"}), "e")


RATERS = "time;FM1 ;FM2 \r\n0.00;0;0\r\n0.04;0.25;0.75\r\n0.08;-0.5;0\r\n0.12;1;1\r\n"


def test_recola(store, raw, stored):
    files = {
        "RECOLA-Annotation/emotional_behaviour/arousal/P16.csv": RATERS,
        "RECOLA-Audio-features/P16.arff": arff(["t", "f0"], [(0.04, 7), (0.08, 5)]),
        "RECOLA-Audio_timings/P16.csv": "start;stop\n0;1\n",
    }
    store.ingest(raw(files), "d")
    found = stored("P16")
    assert (found.subject, found.time, found.features) == ("P16", [0.04, 0.08], {"audio": [[7], [5]]})
    assert found.values == {"arousal": [0.5, -0.25]}


def test_avec2016(store, raw, stored):
    def grid(name, column, values):
        return arff(
            ["Instance_name", "frameTime", column], [(name, n * 4 / 100, x) for n, x in enumerate(values)]
        )

    files = {"ratings_gold_standard/arousal/dev_3.arff": grid("dev_3", "GoldStandard", [0.1, 0.2, 0.3, 0.4])}
    for name in ("train_1", "dev_3", "test_2"):
        files[f"features_audio/arousal/{name}.arff"] = grid(name, "f0", [3, "?", 1, 2])
        files[f"features_ECG/{name}.arff"] = grid(name, "hr", [60, 62, 61, 60])
    files |= {f"ratings_individual/arousal/{name}.csv": RATERS for name in ("train_1", "dev_3")}
    store.ingest(raw(files), "d")
    found = stored("dev_3")
    assert (found.split, found.names) == ("devel", {"ECG": ["hr"], "audio_arousal": ["f0"]})
    assert (found.values["arousal"], found.features["audio_arousal"][1]) == ([0.1, 0.2, 0.3, 0.4], [None])
    assert stored("train_1").values["arousal"] == [0, 0.5, -0.25, 1]
    assert stored("test_2").values["arousal"] == [None] * 4


def test_avec2018_ges_has_a_longer_hop(store, raw, stored):
    gold = arff(
        ["Instance_name", "frameTime", "GoldStandard"], [("a", n * 4 / 100, n / 2) for n in range(20)]
    )
    features = arff(["name", "frametime", "f0", "class"], [("a", 0, 3, "?"), ("a", 0.4, 1, "?")])
    files = {"labels/gs_1/valence/train_1.arff": gold, "features/audio/egemaps/train_1.arff": features}
    store.ingest(raw(files), "d", layout="avec2018-ges")
    assert (stored().features, stored().values) == ({"audio_egemaps": [[3], [1]]}, {"valence": [2.25, 7.25]})


@pytest.mark.parametrize(
    ("train", "test", "header"),
    [("Train_01", "Test_01", ""), ("Train_DE_01", "Test_CN_70", "name;timestamp;arousal;valence;liking\n")],
)
def test_sewa(store, raw, stored, train, test, header):
    files = {f"labels/{train}.csv": header + "'a';0.000000;0.5;-0.5;0\n'a';0.100000;0.25;0.75;0\n"}
    for name in (train, test):
        files[f"audio/{name}.csv"] = [
            ("name", "frameTime", "f0"),
            *(("'a'", n / 20, n * n) for n in range(6)),
        ]
        files[f"xbow/{name}.csv"] = "'a';0.0;7;1\n'a';0.1;8;1\n'a';0.2;9;1\n"
        files[f"turns/{name}.csv"] = "0.0;1.5\n"
    store.ingest(raw(files), "d")
    found = stored(train)
    assert found.features == {"audio": [[0.5], [6.5]], "xbow": [[7, 1], [8, 1]]}
    assert found.values == {"arousal": [0.5, 0.25], "liking": [0, 0], "valence": [-0.5, 0.75]}
    assert (stored(test).split, stored(test).time) == ("test", [0, 0.1, 0.2])


@pytest.mark.parametrize("year", [2020, 2022])
def test_muse(store, raw, stored, year):
    level = "label_aligned/" if year == 2020 else ""
    files = {"c3/metadata/partition.csv": "Id,Proposal\n1,train\n2,test\n"}
    for name, values in (("1", [0.5, -0.5]), ("2", [0, 0])):
        rows = [("timestamp", "value", "segment_id"), *zip([250, 500], values, [1, 1], strict=True)]
        files[f"c3/label_segments/physio-arousal/{name}.csv"] = [
            (t, v, s) if year == 2020 else (t, s, v) for t, v, s in rows
        ]
        features = "timestamp,segment_id,0,1\n0,1,9,9\n250,1,1,2\n500,1,,4\n"
        files[f"c3/feature_segments/{level}vggface/{name}.csv"] = features
    store.ingest(raw(files), "d")
    found = stored("1")
    assert (found.split, found.time, found.features) == (
        "train",
        [0.25, 0.5],
        {"vggface": [[1, 2], [None, 4]]},
    )
    assert (found.values, stored("2").values) == (
        {"physio-arousal": [0.5, -0.5]},
        {"physio-arousal": [None] * 2},
    )


def test_muse_humor(store, raw, stored):
    files = {
        "metadata/partition.csv": "Id,Partition\nbaum,devel\n",
        "feature_segments/ds/baum/baum_01.csv": [
            ("timestamp", "segment_id", "f"),
            *((n * 500, "s", n * n) for n in range(6)),
        ],
        "label_segments/baum/baum_01.csv": "timestamp_start,timestamp_end,segment_id,label\n"
        "0,2000,s,0\n1000,3000,s,1\n9000,11000,t,0\n",
    }
    store.ingest(raw(files), "d")
    found = stored("baum_01")
    assert (found.subject, found.split, found.values) == ("baum", "devel", {"humor": [0, 1, 0]})
    assert found.features == {"ds": [[3.5], [13.5], [None]]}


@pytest.mark.parametrize("first", [0, 1], ids=["py-feat", "OpenFace"])
def test_aff_wild2_labels_beside_own_features(store, raw, stored, first):
    classes = "Neutral,Anger,Disgust,Fear,Happiness,Sadness,Surprise,Other\n"
    files = {
        "VA_Estimation_Challenge/Train_Set/7_left.txt": "valence,arousal\n-1,0.5\n0,0\n-5,-5\n0.25,-1\n",
        "EXPR_Recognition_Challenge/Train_Set/7_left.txt": classes + "4\n0\n1\n-1\n",
        "AU_Detection_Challenge/Validation_Set/7_left.txt": "AU1,AU2\n0,1\n0,0\n-1,-1\n1,0\n",
        "own/7_left.csv": [("frame", "x"), (first, 5), (first + 2, 6), (first + 3, 7)],
    }
    with pytest.raises(InputError, match=r"disagree on its split.*--label"):
        store.ingest(raw(files), "d", feature_files="own/{sequence}.csv")
    store.ingest(raw(files), "d", feature_files="own/{sequence}.csv", label=["valence", "expression"])
    assert stored().values == {"valence": [-1, None, 0.25], "expression": ["Happiness", "Anger", None]}
    store.ingest(raw(files), "e", feature_files="own/{sequence}.csv", label="AU*")
    assert (stored(None, "e").split, stored(None, "e").values["AU1"]) == ("devel", [0, None, 1])


@pytest.mark.parametrize(
    "name", ["train_words001.arff", "x/avec2011-train-1.arff", "video_and_more/train_audio001.arff"]
)
def test_avec2011_takes_any_name_with_a_partition_and_a_number(store, raw, stored, name):
    store.ingest(raw({name: arff(["a", "b", "c"], [(1, 2, 3)]), "audio_labels_train001_power.dat": [1]}), "d")
    assert (stored("train001").features, stored("train001").levels) == (
        {"audio": [[1, 2, 3]]},
        {"power": [1]},
    )
    before = store.ls()["fingerprint"][0]
    assert store.ingest(raw({}) / name, "d")["fingerprint"][0] == before


def test_the_documented_patterns_for_disfa_and_emopain(store, raw, stored):
    files = {
        "openface/SN001.csv": "frame,x\n1,5\n2,7\n",
        "ActionUnit_Labels/SN001/SN001_au12.txt": "1,0\n2,0\n3,4\n4,5\n",
        "validation/C202N.mat": mat(np.arange(156).reshape(2, 78) % 5),
    }
    labels = "ActionUnit_Labels/{subject}/{subject}_{dimension}.txt"
    store.ingest(
        raw(files), "d", feature_files="openface/{subject}.csv", label_files=labels, label_frame_column=1
    )
    assert stored("SN001").values == {"au12": [0, 0]}
    store.ingest(
        raw(files), "e", feature_files="{split}/{subject}{trial:1}.mat", columns="1-70", label="protective=73"
    )
    found = stored(None, "e")
    assert (found.subject, found.split, found.values) == ("C202", "devel", {"protective": [2, 0]})
    assert len(found.names["features"]) == 70
