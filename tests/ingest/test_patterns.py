import os

import pytest

from affstore import InputError, OptionError
from affstore.ingest.discovery import Pattern, list_folders


@pytest.mark.parametrize(
    ("pattern", "path", "names"),
    [
        ("T_{round}_{subject}.txt", "T_L1_06_13_322.txt", {"round": "L1", "subject": "06_13_322"}),
        ("{subject:1}{story}_raw.csv", "a12_raw.csv", {"subject": "a", "story": "12"}),
        ("{subject}/{subject}_{trial}.csv", "P_1/P_1_2.csv", {"subject": "P_1", "trial": "2"}),
        ("**/{split:train|devel}*{n:digits}.x", "a/b/devel_audio012.x", {"split": "devel", "n": "012"}),
        ("run[1] (a+b) {{{n}}}.csv", "run[1] (a+b) {7}.csv", {"n": "7"}),
        ("{sequence}.csv", "a/b.csv", None),
        ("{subject}/{subject}.csv", "a/b.csv", None),
    ],
)
def test_what_a_pattern_matches(pattern, path, names):
    folder, slash, file = path.rpartition("/")
    assert dict(Pattern(pattern).matches(folder + slash, [file])).get(file) == names


def test_a_stray_brace_is_refused():
    with pytest.raises(OptionError, match="brace"):
        Pattern("{sequence.csv")


def test_files_pair_on_the_names_they_share(store, raw, stored, notes):
    files = {}
    for n, name in enumerate(["one", "two"]):
        files |= {
            f"{key}/train/P{n}/{name}.txt": [n + 0.5, n + width]
            for width, key in enumerate(["audio", "video"])
        }
        files |= {f"y/{name}_{dimension}.txt": [n, place] for place, dimension in enumerate(["joy", "fear"])}
    folder = raw(files | {"y/three_joy.txt": [1]})
    patterns = {
        "feature_files": "{set}/{split}/{subject}/{sequence}.txt",
        "label_files": "y/{sequence}_{dimension}.txt",
    }
    store.ingest(folder, "d", **patterns)
    found = stored("two")
    assert (found.subject, found.split, found.values) == ("P1", "train", {"fear": [1, 1], "joy": [1, 0]})
    assert found.features == {"audio": [[1.5], [1]], "video": [[1.5], [2]]}
    assert "1 label file that pairs with no feature file" in notes.text
    store.ingest(folder, "e", **patterns, set="video", label="fear")
    assert (list(stored("two", "e").features), list(stored("two", "e").values)) == (["video"], ["fear"])


def test_each_pattern_has_its_own_set_and_may_lie_outside_the_folder(store, raw, stored):
    folder = raw({"in/P1_2.csv": "a\n1\n", "out/2-P1.csv": "b\n2\n"})
    patterns = ["{subject}_{trial}.csv", "../out/{trial}-{subject}.csv"]
    store.ingest(folder / "in", "d", feature_files=patterns, set=["voice", "face"])
    assert stored("P1_2").features == {"face": [[2]], "voice": [[1]]}


def test_two_tables_pair_on_their_sequence_columns(store, raw, stored):
    folder = raw({"x.csv": "sequence,f\na,1\nb,2\nb,3\n", "y.csv": "sequence,y\nb,0\nb,1\na,1\n"})
    store.ingest(folder / "x.csv", "d", label_files="y.csv")
    assert (stored("b").features["features"], stored("b").values) == ([[2], [3]], {"y": [0, 1]})


def test_a_file_for_each_frame_in_any_format(store, raw, stored):
    folder = raw({"s/10.csv": "5,6\n7,8.5\n", "s/9.csv": "1,2\n3,4.5\n", "s.txt": "frame,y\n9,1\n10,0\n"})
    store.ingest(folder, "d", feature_files="{sequence}/{frame}.csv", label_files="{sequence}.txt")
    found = stored("s")
    assert (found.frame, found.values) == ([9, 10], {"y": [1, 0]})
    assert found.features["features"] == [[1, 2, 3, 4.5], [5, 6, 7, 8.5]]


@pytest.mark.parametrize(
    ("features", "labels", "message"),
    [
        ("z_{sequence}.txt", "y_{sequence}.txt", "matches nothing in .* which holds x_a_1.txt"),
        ("x_{subject}_*.txt", "y_{subject}.txt", "both give the features of sequence 'a'"),
        ("x_{subject}_{trial}.txt", "y_{subject}.txt", "pairs with 2 sequences"),
        ("x_{subject}_{trial}.txt", "y_{name}.txt", "share no name"),
        ("x_{sequence}.txt", "y_{sequence}.txt", "No label file pairs with a feature file"),
    ],
)
def test_patterns_that_do_not_pair_up_are_refused(store, raw, features, labels, message):
    folder = raw({"x_a_1.txt": [1], "x_a_2.txt": [2], "y_a.txt": [0]})
    with pytest.raises(InputError, match=message):
        store.ingest(folder, "d", feature_files=features, label_files=labels, label="y")


def test_subfolders_are_read_on_a_drive_with_no_inode_numbers(store, raw, monkeypatch):
    folder = raw({"a/one.csv": "x\n1\n", "a/b/two.csv": "x\n2\n"})
    (folder / "a/b/loop").symlink_to(folder / "a")
    stat = os.stat

    def without_inode(*arguments, **options):
        facts = list(stat(*arguments, **options))
        return os.stat_result([facts[0], 0, *facts[2:]])

    with monkeypatch.context() as patch:
        patch.setattr(os, "stat", without_inode)
        found = list_folders(folder)
    assert [one.relative + file for one in found for file in one.files] == ["a/one.csv", "a/b/two.csv"]


def test_a_label_table_need_not_pad_the_numbers_that_file_names_do(store, raw, stored):
    folder = raw({"exp09.csv": "f\n1\n", "exp10.csv": "f\n2\n", "y.txt": "sequence,y\n9,a\n10,b\n"})
    store.ingest(folder, "d", feature_files="exp{sequence}.csv", label_files="y.txt")
    assert (stored("09").values, stored("10").values) == ({"y": ["a"]}, {"y": ["b"]})
