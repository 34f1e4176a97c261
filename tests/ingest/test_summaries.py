"""Raw signals: --functionals, --window and --units sequence, against pandas."""

import json
import shlex
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest

from affstore.errors import InputError, OptionError
from affstore.ingest import read_features, summaries

EVERY = "mean,sd,min,max,slope,p90"


def signal(seed=0, rows=240, rate=20):
    """Two noisy columns with missing cells, and a class that changes every three seconds."""
    random, time = np.random.default_rng(seed), np.arange(rows) / rate
    cells = random.normal(size=(rows, 2)).astype(np.float32).astype(float)
    cells[random.random(cells.shape) < 0.1] = np.nan
    return pd.DataFrame({"time": time, "x": cells[:, 0], "z": cells[:, 1], "y": time // 3 % 2})


def by_pandas(rows, ticks="time"):
    found = []
    for name in ("x", "z"):
        column = rows[name].dropna()
        slope = np.polyfit(rows[ticks][column.index], column, 1)[0] if len(column) > 1 else np.nan
        found += [column.mean(), column.std(ddof=0), column.min(), column.max(), slope, column.quantile(0.9)]
    return found


def between(rows, starts, length):
    return [by_pandas(rows[(rows.time > t - 1e-6) & (rows.time < t + length - 1e-6)]) for t in starts]


def assert_features(found, expected, key="features"):
    np.testing.assert_allclose(np.array(found.features[key], float), expected, rtol=1e-5, atol=1e-6)


def csv(rows):
    return rows.to_csv(index=False)


def test_windows_end_with_their_recording_and_labels_stay_on_the_unit(cli, raw, stored):
    one, other = signal(0), signal(1)
    one = one[(one.time < 4) | (one.time >= 8)]  # a gap that is longer than a window
    table = pd.concat([one.assign(sequence="a"), other.assign(sequence="b")]).sort_values("time")
    options = ["--units", 0.5, "--window", 2, "--functionals", EVERY, "--label", "y"]
    cli("ingest", raw({"t.csv": csv(table)}), "--dataset", "d", *options)
    starts = np.arange(24) / 2
    for name, rows in (("a", one), ("b", other)):
        assert_features(stored(name), between(rows, starts - 0.75, 2))
    assert stored("b").names["features"][:3] == ["x_mean", "x_sd", "x_min"]
    assert (stored("b").time, stored("b").values["y"]) == (list(starts), list(starts // 3 % 2))
    assert stored("a").values["y"][8:16] == [None] * 8


@pytest.mark.parametrize("options", [{"units": 0.5, "window": 3}, {"units": "sequence"}])
@pytest.mark.parametrize("cells", [30, 200])
def test_small_batches_give_the_same_features(store, stored, monkeypatch, options, cells):
    rows = signal().assign(w=signal(1).x)
    store.ingest(rows, "d", functionals=EVERY, label="y", **options)
    monkeypatch.setattr(summaries, "BATCH_CELLS", cells)
    store.ingest(rows, "small", functionals=EVERY, label="y", **options)
    assert_features(stored(dataset="small"), np.array(stored().features["features"], float))


def test_words_and_slower_labels_are_summarised_too(store, raw, stored):
    rows = signal().drop(columns="y")
    words, ratings = "start,end\n1,2.5\n7,8.5\n", [("time", "y"), *((t, t % 5 / 7) for t in range(12))]
    folder = raw({"x_s.csv": csv(rows), "w_s.csv": words, "y_s.csv": ratings})
    options = {"feature_files": "x_{sequence}.csv", "functionals": EVERY.split(",")}
    store.ingest(folder, "words", timing_files="w_{sequence}.csv", **options)
    assert_features(stored(dataset="words"), between(rows, [1, 7], 1.5))
    store.ingest(folder, "d", label_files="y_{sequence}.csv", units="labels", **options)
    assert_features(stored(), between(rows, range(12), 1))
    assert stored().values == {"y": [y for _, y in ratings[1:]]}


def test_a_whole_recording_needs_no_clock(store, stored):
    rows = signal().drop(columns="time").assign(y=0.1)
    store.ingest(rows, "d", units="sequence", functionals=EVERY, label="y", sequence="a")
    assert_features(stored(), [by_pandas(rows.reset_index(), "index")])
    assert (stored().time, stored().values) == ([None], {"y": [0.1]})
    with pytest.raises(InputError, match="are per frame, but those of sequence 'b' would be per second"):
        store.ingest(signal().assign(y=0.2), "d", sequence="b")


def test_a_whole_recording_takes_the_commonest_class_or_the_longest_event(paired, notes):
    features = csv(signal().drop(columns="y"))
    assert paired(features, ["y", "a", "b", "b"], label="y", units="sequence").values == {"y": ["b"]}
    assert "'y' changes within 1 sequence" in notes.text
    events = "start,end,y\n0,1,a\n2,3,a\n4,7,b\n"
    assert paired(features, events, units="sequence").values == {"y": ["b"]}
    assert paired(features, events, units="sequence", background="rest").values == {"y": ["rest"]}


def test_later_files_repeat_the_summary_and_cannot_change_it(store, stored):
    store.ingest(signal(0), "d", sequence="a", label="y", units=1, window=2, functionals=EVERY)
    store.ingest(signal(1), "d", sequence="b")
    assert_features(stored("b"), between(signal(1), np.arange(12) - 0.5, 2))
    store.ingest(signal(1), "d", sequence="b", functionals=EVERY.split(",")[::-1], window=2)
    for change in ({"window": 3}, {"window": 1, "replace": True}, {"functionals": "mean"}):
        with pytest.raises(InputError, match=f"made with --functionals {EVERY} --window 2"):
            store.ingest(signal(1), "d", sequence="b", **change)
    with pytest.raises(InputError, match="change what a unit is"):
        store.ingest(signal(1), "d", sequence="c", units="sequence")
    both = pd.concat([signal(0).assign(sequence="a"), signal(1).assign(sequence="b")])
    store.ingest(both, "d", functionals="mean", window=1, replace=True)
    store.ingest(signal(2), "d", sequence="c")
    assert stored("c").names == {"features": ["x", "z"]}


def test_each_set_has_its_own_summary(store, stored):
    rows = signal().drop(columns="y")
    store.ingest(rows.rename(columns={"x": "u", "z": "v"}), "d", set="plain", units=1)
    store.ingest(rows, "d", set="wide", window=3, functionals=EVERY)
    store.ingest(rows, "d", sequence="2")  # its columns tell its set
    assert stored("1").names["plain"] == ["u", "v"]
    for name in ("1", "2"):
        assert_features(stored(name), between(rows, np.arange(12) - 1, 3), "wide")


@pytest.mark.parametrize(
    ("options", "names"),
    [
        ({"exclude": "x"}, ["z_mean", "z_sd"]),
        ({"exclude": "*_sd"}, ["x_mean", "z_mean"]),
        ({"exclude": ["x_sd", "x_mean"]}, ["z_mean", "z_sd"]),
        ({"columns": ["x_sd", "z"]}, ["x_sd", "z_mean", "z_sd"]),
    ],
)
def test_columns_are_chosen_by_either_name(store, stored, options, names):
    store.ingest(signal(0), "d", sequence="a", label="y", units=1, functionals="mean,sd", **options)
    store.ingest(signal(1), "d", sequence="b")
    expected = pd.DataFrame(between(signal(1), range(12), 1)).iloc[:, [0, 1, 6, 7]]
    expected.columns = ["x_mean", "x_sd", "z_mean", "z_sd"]
    assert stored("b").names == {"features": names}
    assert_features(stored("b"), expected[names])


def test_no_functional_of_a_clock_or_of_a_copy_of_the_label_is_kept(store, stored):
    rows = signal().assign(code=lambda rows: 3 * rows.y + 1, beat=np.arange(240))
    for name in ("a", "b"):
        store.ingest(rows, "d", sequence=name, label="y", units=1, window=4, functionals="sd,max")
    assert stored("b").names == {"features": ["x_sd", "x_max", "z_sd", "z_max"]}


def test_a_model_reads_raw_files_and_exports_as_its_dataset_did(store, raw, stored, tmp_path):
    """A marker of 0 makes cells missing, but not an SD of 0."""
    rows = signal().assign(x=lambda rows: np.where(rows.time < 5, 2, rows.x.fillna(0)))
    store.ingest(rows, "d", label="y", units=1, window=2, functionals="mean,sd", feature_missing=0)
    dataset = json.loads((store.path / "warehouse/manifest.json").read_text())["datasets"]["d"]
    assert dataset["markers"] == {"features": []}
    store.export("d", tmp_path / "d.csv")
    for source in (raw({"new.csv": csv(rows[["time", "x"]])}), tmp_path / "d.csv"):
        (new,) = read_features(source, {}, {"features": ["x_sd"]}, dataset["spec"], (1, 1))
        found = np.concatenate(list(new.features["features"].batches))[:, 0]
        assert found.tolist() == [row[1] for row in stored().features["features"]]
    with pytest.raises(InputError, match="made with --functionals mean,sd --window 2"):
        list(read_features(rows, {"window": 4}, {"features": ["x_sd"]}, dataset["spec"]))


@pytest.mark.parametrize("options", [{"units": 1, "window": 2}, {"units": "sequence"}])
def test_an_export_is_not_summarised_again(store, cli, tmp_path, options):
    first = store.ingest(signal(), "d", label="y", functionals=EVERY, **options)
    _, _, path, _, _, *flags = shlex.split(store.export("d", tmp_path / "d.csv")["command"][0])
    for dataset in ("copy", "d"):
        (row,) = cli("ingest", path, "--dataset", dataset, *flags, "--json").rows
        assert row["fingerprint"] == first["fingerprint"][0]
    assert store.ingest(signal(1), "d", sequence="b")["features"][0] == 12


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"functionals": "mean,std", "units": 1}, "--functionals has no 'std'"),
        ({"functionals": "p101", "units": 1}, "p0 to p100"),
        ({"window": 0, "units": 1}, "--window is a number of seconds"),
        ({"window": 2}, "--window needs --units SECONDS"),
        ({"window": 2, "units": "sequence"}, "--window needs --units SECONDS"),
        ({"functionals": "sd"}, "nothing to summarise"),
        ({"functionals": "sd", "units": 1, "exclude": "*_sd"}, "leave no feature"),
        ({"functionals": "sd", "units": 1, "exclude": "x_max"}, "matches no column"),
    ],
)
def test_bad_options_name_their_cause(store, options, message):
    with pytest.raises((InputError, OptionError), match=message):
        store.ingest(signal(), "d", label="y", **options)


def test_plain_means_keep_their_last_bit_and_need_no_numba(tmp_path):
    """Sums of a sine cancel, so they show the order of addition. This fingerprint is in users' stores."""
    steps = np.arange(400)
    rows = {"time": steps / 100, "x": np.sin(steps * np.pi / 50)}
    pl.DataFrame(rows | {"y": steps * 37 % 103 / 100}).write_csv(tmp_path / "t.csv")
    script = (
        "import sys, affstore;"
        "row = affstore.Store('s').ingest('t.csv', 'd', label='y', columns='x', units=1, levels=0.5);"
        "print(row['fingerprint'][0], 'numba' in sys.modules)"
    )
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout.split() == ["229f963240c369a0e9330c10754fc9f3", "False"], done.stderr
