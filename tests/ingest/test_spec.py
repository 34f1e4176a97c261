"""A dataset and its models remember how their files were read."""

import json
import shlex
from dataclasses import fields

import numpy as np
import polars as pl
import pytest

from affstore import InputError
from affstore.extraction.extractors import Extractor
from affstore.ingest import read_features
from affstore.ingest.spec import FileSpec, IngestSpec, LabelSpec, Summary

FIRST = {
    "feature_files": "imu/{subject}_{take}.txt",
    "label_files": "codes/{subject}_{take}.txt",
    "label": "mood=2",
    "separator": "_",
    "feature_rate": 10,
    "feature_missing": "lost",
    "label_time_column": 1,
    "label_time_unit": "ms",
    "units": 1,
    "missing": 9,
    "map": {0: "calm", 1: "tense"},
}


@pytest.fixture
def wave(raw, recording):
    """A folder that cannot be read without many options."""

    def write(folder, *people):
        for person in people:
            table = recording(seed=person, signal=3)
            signal = table.select("f", "g").write_csv(separator="_", include_header=False) + "lost_1.5\n"
            codes = table.select((pl.col("time") * 1000).round(), "y").write_csv(include_header=False)
            root = raw(
                {
                    f"{folder}/imu/P{person}_a.txt": signal,
                    f"{folder}/codes/P{person}_a.txt": codes + "20000,9\n",
                }
            )
        return root / folder

    return write


def stored_spec(store, dataset="d"):
    entry = json.loads((store.path / "warehouse/manifest.json").read_text())["datasets"][dataset]
    return entry["spec"], entry["feature_sets"]


def test_a_later_ingest_needs_no_option(store, wave):
    whole = store.ingest(wave("all", 1, 2, 3, 4), "whole", **FIRST)["fingerprint"][0]
    store.ingest(wave("first", 1), "d", **FIRST)
    store.ingest(wave("second", 2), "d")
    store.ingest(wave("third", 3), "d", **FIRST)
    assert store.ingest(wave("all", 4) / "imu/P4_a.txt", "d")["fingerprint"][0] == whole
    assert len(stored_spec(store)[0]["files"]) == 2


def test_a_model_reads_raw_files_as_its_dataset_did(lab, wave):
    lab.ingest(wave("all", 1, 2, 3), "imu", **FIRST)
    run = lab.train("imu", system="a", k=3, cv=2)["run_id"][0]
    expected = lab.predict(run, dataset="imu", where="subject = 'P2'")
    lab.rm("imu")
    folder = wave("new", 2)
    assert lab.predict(run, folder).equals(expected)
    loose = (folder / "imu/P2_a.txt").rename(folder / "loose.dat")
    assert lab.predict(run, loose).drop("sequence").equals(expected.drop("sequence"))
    with pytest.raises(InputError, match="change what a unit is"):
        lab.predict(run, loose, units=0.5)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"units": 2}, "what a unit is: the dataset was read with --units 1"),
        ({"units": "features"}, "what a unit is"),
        ({"map": {0: "tense"}}, "what the label 'mood' is, as --map was 0=calm"),
        ({"map": ""}, "what the label 'mood' is|stored as text"),
        ({"missing": "calm"}, "stored labels would change"),
        ({"label": "mood=1"}, "it was read from column_2"),
    ],
)
def test_an_option_that_would_change_a_unit_or_a_label_is_refused(store, wave, options, message):
    store.ingest(wave("first", 1, 3), "d", **FIRST)
    for folder, replace in (wave("second", 2), False), (wave("part", 1), True):
        with pytest.raises(InputError, match=message):
            store.ingest(folder, "d", replace=replace, **options)


def test_replacing_everything_may_change_the_units(store, wave):
    store.ingest(wave("first", 1), "d", **FIRST)
    assert store.ingest(wave("first", 1), "d", replace=True, units=2)["units"][0] == 11
    assert store.ingest(wave("second", 2), "d")["units"][0] == 11


def test_a_respelling_that_touches_nothing_stored_is_welcome(store, stored):
    store.ingest(pl.DataFrame({"x": [1, 2], "y": ["a", "B"]}), "d", label="y", map="B=b", sequence="s1")
    store.ingest(pl.DataFrame({"x": [3, 4], "y": ["A", "B"]}), "d", map="A=a", sequence="s2")
    assert stored("s2").values == {"y": ["a", "b"]}


def test_a_new_dimension_or_set_does_not_inherit_anothers_options(store, raw, stored):
    folder = raw(
        {"a/s.csv": "time|x|y\n0|1|5\n500|2|1\n", "v/s.csv": "time,v\n0,7\n0.5,8\n", "p/s.txt": [5, 1]}
    )
    store.ingest(
        folder / "a", "d", set="audio", separator="|", time_unit="ms", label="y", missing=5, map="1=2"
    )
    store.ingest(folder / "v", "d", set="video")
    store.ingest(folder, "d", label_files="p/{sequence}.txt", label="pain")
    assert (stored().values, stored().features["video"]) == ({"pain": [5, 1], "y": [None, 2]}, [[7], [8]])
    raw({"a2/t.csv": "time|x|y\n0|3|1\n500|4|5\n", "v2/t.csv": "time,v\n0,1\n0.5,2\n"})
    store.ingest(folder / "a2", "d")
    store.ingest(folder / "v2", "d")
    assert (stored("t").features, stored("t").values["y"]) == (
        {"audio": [[3], [4]], "video": [[1], [2]]},
        [2, None],
    )


def test_rows_at_another_rate_are_refused_until_they_are_resampled(store, recording):
    store.ingest(recording(rate=1), "d", label="y", levels=0.5, sequence="a")
    with pytest.raises(InputError, match=r"every 0.02 s, and the dataset has one every 1 s.*--units 1"):
        store.ingest(recording(rate=50, seed=1), "d", sequence="b")
    assert store.ingest(recording(rate=50, seed=1), "d", sequence="b", units=1)["units"][0] == 4
    assert store.ingest(recording(rate=1.2, seed=2), "d", sequence="c", units="features")["units"][0] == 200


def test_what_has_no_spec_refuses_another_rate(recording):
    wanted = {"features": ["f", "g"]}
    with pytest.raises(InputError, match="the model has one every 1 s"):
        list(read_features(recording(rate=50), {}, wanted, None, (1, 1)))
    for table, options in ((recording(rate=50), {"units": 1}), (recording(4, rate=1.1), {})):
        (sequence,) = read_features(table, options, wanted, None, (1, 1))
        assert sequence.timeline.units == 4


def test_times_in_another_unit_are_noticed_even_when_resampled(store, recording):
    store.ingest(recording(), "d", label="y", units=1, sequence="a")
    in_ms = recording(seed=1).with_columns(pl.col("time") * 1000)
    with pytest.raises(InputError, match="--time-unit"):
        store.ingest(in_ms, "d", sequence="b")
    assert store.ingest(in_ms, "d", sequence="b", time_unit="ms")["units"][0] == 20


def test_features_that_were_averaged_over_labels_are_averaged_without_them(store, paired, recording):
    table = recording()
    found = paired(table.drop("y").write_csv(), table.select("time", "y")[::5].write_csv(), units="labels")
    (sequence,) = read_features(table.drop("y"), {}, *stored_spec(store)[::-1], (0.5, 0.5))
    np.testing.assert_allclose(
        np.concatenate(list(sequence.features["features"].batches)), found.features["features"]
    )


def test_features_that_were_averaged_over_words_need_the_words(store, raw, recording):
    folder = raw({"x_s.csv": recording().write_csv(), "t_s.csv": "start,end\n0,1.5\n2,2.4\n7,9\n"})
    store.ingest(folder, "d", feature_files="x_{sequence}.csv", timing_files="t_{sequence}.csv", label="y")
    spec, sets = stored_spec(store)
    assert [new.timeline.units for new in read_features(folder, {}, sets, spec)] == [3]
    with pytest.raises(InputError, match="--timing-files"):
        list(read_features(recording(), {}, sets, spec))


def test_one_pattern_that_gave_two_dimensions_does_not_give_both_again(store, raw):
    folder = raw({"x/s.csv": "f\n1\n2\n", "y/s.txt": [0, 1], "z/s.txt": [1, 1], "w/s.txt": [0, 0]})
    store.ingest(folder / "x", "d")
    for name in "yz":
        store.ingest(folder / name, "d", label_files="{sequence}.txt", label=name)
    raw({"w/s.csv": "f\n1\n2\n"})
    with pytest.raises(InputError, match="Say which these files hold"):
        store.ingest(folder / "w", "d", feature_files="{sequence}.csv")


def test_every_field_of_a_spec_is_stored():
    def filled(kind):
        values = {bool: True, int: 2}
        names = {
            field.name: field.type for field in fields(kind) if field.name not in ("given", "remembered")
        }
        return kind(
            **{
                name: values.get(hint, ("a",) if "tuple" in str(hint) else "a")
                for name, hint in names.items()
            }
        )

    spec = IngestSpec(
        *(
            (filled(FileSpec),),
            "audio",
            "1",
            {"y": filled(LabelSpec)},
            {"s": ("id",)},
            {"s": Summary(**vars(filled(Summary)) | {"extractor": filled(Extractor)})},
        ),
        *("same", "t.csv", ("f",), {"y": "code"}),
    )
    assert IngestSpec.from_dict(json.loads(json.dumps(spec.to_dict()))) == spec


def test_the_help_groups_the_options_under_headings(cli):
    text = cli("ingest", "--help").stdout
    assert text.index("Common options:") < text.index("--label COLUMN") < text.index("Time and alignment:")


def test_an_option_for_one_odd_file_does_not_become_the_rule(store, recording):
    store.ingest(recording().drop("time"), "d", label="y", feature_rate=10, units=1, sequence="a")
    assert store.ingest(recording(seed=1).drop("time"), "d", feature_rate=50, sequence="b")["units"][0] == 4
    assert store.ingest(recording(seed=2).drop("time"), "d", sequence="c")["units"][0] == 20


def test_other_units_need_every_set_again(store, recording):
    store.ingest(recording(), "d", label="y", units=1)
    store.ingest(recording(seed=1).select("time", v="f"), "d", set="video")
    with pytest.raises(InputError, match="what a unit is"):
        store.ingest(recording(), "d", units=2, replace=True)


def test_a_label_can_be_moved_to_another_column(store, stored, recording):
    table = recording().with_columns(z=recording(seed=5)["y"])
    store.ingest(table, "d", label="pain=y", exclude="z", sequence="a")
    store.ingest(table, "d", label="pain=z", exclude="y", sequence="a", replace=True)
    store.ingest(table.with_columns(pl.col("f") + 1), "d", sequence="b")
    assert stored("b").values == {"pain": table["z"].to_list()}


@pytest.mark.parametrize("sets", [1, 2])
def test_an_export_is_read_as_it_is_and_leaves_the_spec_alone(cli, store, recording, tmp_path, sets):
    def raw_table(seed):
        return recording(seed=seed).with_columns(pl.col("time") * 1000, pl.col("y") + 1)

    store.ingest(raw_table(0), "d", label="y", time_unit="ms", units=1, map={1: 0, 2: 1}, sequence="a")
    if sets == 2:
        store.ingest(recording(seed=1).select("time", v="f"), "d", set="video", sequence="a")
    before, (spec, wanted) = store.ls()["fingerprint"][0], stored_spec(store)
    command = shlex.split(store.export("d", tmp_path / "d.csv")["command"][0])[1:]
    assert cli(*command, "--replace", "--json").rows[0]["fingerprint"] == before
    assert store.ingest(tmp_path / "d.csv", "d", replace=True)["fingerprint"][0] == before
    assert stored_spec(store)[0]["files"] == spec["files"]
    assert [new.timeline.units for new in read_features(tmp_path / "d.csv", {}, wanted, spec)] == [20]
    assert store.ingest(raw_table(2), "d", sequence="b")["units", "features"].row(0) == (20, 2)


def test_sets_with_the_same_columns_must_be_named(store, recording):
    for seed, side in enumerate(["left", "right"]):
        store.ingest(recording(seed=seed).drop("y"), "d", set=side)
    with pytest.raises(InputError, match="columns of the sets left, right"):
        store.ingest(recording(seed=3).drop("y"), "d", sequence="2")


@pytest.mark.parametrize(
    "options", [{"feature_files": "{subject}/{take}.csv"}, {}], ids=["pattern", "tables"]
)
def test_a_file_of_an_ingested_folder_keeps_its_name(store, raw, options):
    folder = raw({"P1/rest.csv": "x\n1\n", "P2/rest.csv": "x\n2\n"})
    before = store.ingest(folder, "d", **options)["fingerprint"][0]
    assert store.ingest(folder / "P1/rest.csv", "d")["fingerprint"][0] == before
    assert str(folder) not in json.dumps(stored_spec(store)[0])


def test_a_remembered_sequence_table_gives_way_and_is_missed(store, raw, stored, notes):
    folder = raw(
        {
            "who.csv": "sequence,subject\na,P1\nb,P2\nc,P3\n",
            **{f"x/{n}.csv": f"x\n{ord(n)}\n" for n in "abcd"},
        }
    )
    store.ingest(folder / "x/a.csv", "d", sequence_table=folder / "who.csv")
    store.ingest(folder / "x/b.csv", "d")
    store.ingest(folder / "x/c.csv", "d", subject="P9")
    (folder / "who.csv").unlink()
    store.ingest(folder / "x/d.csv", "d")
    assert store.ls("d")["subject"].to_list() == ["P1", "P2", "P9", None]
    assert "is gone" in notes.text and "no subject, unlike the stored ones (d)" in notes.text


def test_a_remembered_unit_of_time_does_not_shrink_a_file_in_seconds(store, recording):
    in_ms = recording().with_columns(pl.col("time") * 1000)
    store.ingest(in_ms, "d", label="y", time_unit="ms", units=1, sequence="a")
    with pytest.raises(InputError, match="--time-unit"):
        store.ingest(recording(rate=1, seed=1), "d", sequence="b")
    assert store.ingest(recording(rate=1, seed=1), "d", sequence="b", time_unit="s")["units"][0] == 200
    assert store.ingest(in_ms, "d", sequence="c")["units"][0] == 20
