import numpy as np
import polars as pl
import pytest

from affstore import InputError


def timed(name, times, values):
    return [("time", name), *zip(times, values, strict=True)]


def column(found, key="features"):
    return [row[0] for row in found.features[key]]


def test_every_sequence_with_unequal_rows_is_listed(store, raw):
    files = {f"x_{n}.txt": [1.5] * (3 + n % 2) for n in range(30)} | {
        f"y_{n}.txt": [0] * 3 for n in range(30)
    }
    with pytest.raises(InputError, match="--trim N") as error:
        store.ingest(
            raw(files), "d", feature_files="x_{sequence}.txt", label_files="y_{sequence}.txt", label="y"
        )
    for n in range(30):
        assert (f"x_{n}.txt has 4 rows but" in str(error.value)) == bool(n % 2)


def test_trimming(paired, notes):
    features, labels = ["x", 4, 1, 3, 2], ["y", 0, 1]
    with pytest.raises(InputError, match=r"has 4 rows but .* has 2 rows"):
        paired(features, labels, trim=1)
    assert column(paired(features, labels, trim=5)) == [4, 1]
    assert "Dropped 2 trailing feature rows" in notes.text
    assert column(paired(features, labels, trim_start=2)) == [3, 2]
    assert column(paired(features, labels, trim=1, trim_start=1)) == [1, 3]
    assert paired(["x", 4], labels, trim_start=1).values == {"y": [1]}


def test_frames_join_on_their_numbers(paired, notes):
    found = paired("frame,x\n1,5\n2,6\n4,7\n", "frame,y\n2,0\n3,0\n4,1\n")
    assert (found.frame, found.values) == ([1, 2, 4], {"y": [None, 0, 1]})
    assert "1 unit has no label row" in notes.text
    assert "1 label row falls in no unit" in notes.text


def test_frames_counted_from_zero_and_from_one_are_not_joined_in_silence(paired):
    features, labels = "frame,x\n0,5\n1,6\n", "frame,y\n1,0\n2,1\n"
    with pytest.raises(InputError, match="may count differently"):
        paired(features, labels)
    assert paired(features, labels, align="row").values == {"y": [0, 1]}
    assert paired(features, labels, align="frame").values == {"y": [None, 0]}


def test_a_faster_stream_is_averaged_and_classes_take_the_commonest(paired):
    labels = [("time", "y", "phase", "code")]
    labels += zip(np.arange(6) / 3, [0.5, 1, 3, "", 2, 3], "abbcca", [0, 2, 2, 1, 1, 0], strict=True)
    found = paired(timed("x", [0, 1], [7, 8]), labels)
    assert found.values == {"y": [1.5, 2.5], "phase": ["b", "c"], "code": [2, 1]}


def test_a_slower_stream_is_held_for_one_of_its_steps(paired):
    found = paired(
        timed("x", np.arange(12) / 2, [1] * 12), timed("y", [0.5, 1.5, 2.5, 4.5], [1.5, 2.5, 3.5, 4.5])
    )
    assert found.values["y"] == [None, 1.5, 1.5, 2.5, 2.5, 3.5, 3.5, None, None, 4.5, 4.5, None]


def test_one_rate_with_different_rounding_pairs_one_to_one(paired):
    frames = np.arange(300)
    found = paired(timed("x", (frames / 30).round(2), frames % 7), timed("y", frames / 30, frames + 0.5))
    assert found.values["y"] == (frames + 0.5).tolist()


def test_units_of_a_fixed_length_agree_with_a_group_by(paired):
    random = np.random.default_rng(1)
    times, x, y = np.cumsum(random.uniform(0.02, 0.06, 400)), random.normal(size=400), random.normal(size=400)
    found = paired(timed("x", times, x), ["y", *y], units=0.5)
    rows = pl.DataFrame({"step": times // 0.5, "x": x, "y": y}).group_by("step").mean().sort("step")
    assert found.time == (rows["step"] / 2).to_list()
    assert column(found) == pytest.approx(rows["x"].to_list(), abs=1e-6)
    assert found.values["y"] == pytest.approx(rows["y"].to_list())


def test_rates_time_units_and_labels_as_the_units(paired):
    features, labels = ["x", 1, 3, 6, 8], "time,y\n0,0.5\n500,1.5\n"
    found = paired(features, labels, feature_rate=4, label_time_unit="ms", units="labels")
    assert (found.time, column(found)) == ([0, 0.5], [2, 7])
    found = paired(features, ["y", 0.5, 1.5], feature_rate=4, label_rate=2, units="features")
    assert found.values["y"] == [0.5, 0.5, 1.5, 1.5]


def test_clocks_in_different_units_are_refused(paired):
    with pytest.raises(InputError, match=r"from 0 to 2 s, but .* from 0 to 2000 s.*--label-time-unit"):
        paired(timed("x", [0, 1, 2], [5, 7, 6]), timed("y", [0, 1000, 2000], [0, 1, 0]))


def test_a_timestamp_that_cannot_be_seconds_needs_its_unit(paired, notes):
    features = "timestamp,x\n5000,1\n5032,2\n"
    assert paired(features, ["y", 0, 1]).time == [None, None]
    assert "32 apart are unlikely to be seconds" in notes.text
    assert paired(features, ["y", 0, 1], time_unit="ms").time == [5, 5.032]


@pytest.mark.parametrize(("labels", "kept"), [("1\n\n0\n", [1, None, 0]), ("\n1\n0\n", [None, 1, 0])])
def test_an_empty_line_in_a_file_joined_by_row_is_doubtful(paired, labels, kept):
    with pytest.raises(InputError, match=r"line \d is empty.*--empty-rows"):
        paired(["x", 4, 1, 3], labels, label="y", trim=1)
    assert paired(["x", 4, 1, 3], labels, label="y", empty_rows="keep").values["y"] == kept
    assert paired(["x", 4, 1], labels, label="y", empty_rows="skip").values["y"] == [1, 0]


def test_words_are_the_units_when_timings_are_given(store, raw, stored):
    files = {"x_s.txt": [4, 2, 9, 1, 5, 3], "y_s.txt": [1, 0], "t_s.txt": "start;stop\n0;0,2\n0,3;0,6\n"}
    patterns = {
        f"{role}_files": f"{c}_{{sequence}}.txt"
        for role, c in [("feature", "x"), ("label", "y"), ("timing", "t")]
    }
    store.ingest(raw(files), "d", **patterns, label="y", feature_rate=10)
    found = stored()
    assert (found.time, column(found), found.values) == ([0, 0.3], [3, 3], {"y": [1, 0]})


def test_a_feature_set_and_labels_are_added_to_stored_units(store, raw, stored):
    folder = raw(
        {
            "audio/s.csv": "time,subject,a,y\n0,P1,1,0\n1,P1,2,1\n",
            "video/s.csv": timed("v", [0, 0.5, 1, 1.5], [2, 4, 6, 9]),
            "pain/s.txt": [3, 0],
            "late/t.txt": [3, 0],
        }
    )
    store.ingest(folder / "audio", "d", label="y", set="audio")
    added = store.ingest(folder / "video", "d", set="video")
    assert store.ingest(folder / "video", "d", set="video").equals(added)
    store.ingest(folder, "d", label_files="pain/{sequence}.txt", label="pain")
    found = stored()
    assert (found.subject, found.time, found.values) == ("P1", [0, 1], {"pain": [3, 0], "y": [0, 1]})
    assert found.features == {"audio": [[1], [2]], "video": [[3], [7.5]]}
    with pytest.raises(InputError, match="labels but no features for t"):
        store.ingest(folder, "d", label_files="late/{sequence}.txt", label="pain")
    with pytest.raises(InputError, match="stored sequence 's' has 2 rows"):
        store.ingest(raw({"short/s.txt": [1]}), "d", label_files="short/{sequence}.txt", label="z", trim=1)


def test_a_trace_is_averaged_even_in_a_sequence_where_it_looks_like_classes(store, raw, stored):
    def files(name, trace):
        times = [["time", "x"], *([second, 1] for second in range(len(trace) // 2))]
        return {
            f"x_{name}": times,
            f"y_{name}": [["time", "vas"], *([n / 2, v] for n, v in enumerate(trace))],
        }

    patterns = {"feature_files": "x_{sequence}", "label_files": "y_{sequence}"}
    folder = raw(files("calm", [0, 50, 50, 60]) | files("lively", range(40)))
    store.ingest(folder, "d", **patterns)
    assert stored("calm").values == {"vas": [25, 55]}
    raw({f"later/{name}": rows for name, rows in files("new", [0, 10, 10, 10]).items()})
    store.ingest(folder / "later", "d", **patterns)
    assert stored("new").values == {"vas": [5, 10]}
