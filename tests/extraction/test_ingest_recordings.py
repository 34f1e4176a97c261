"""Recordings through ingest, training and prediction."""

import os
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose

from affstore import InputError, OptionError
from affstore.extraction import extractors
from affstore.ingest import read_features


def test_from_a_folder_of_clips_to_a_prediction(cli, clips, wav, vowel, monkeypatch):
    folder, given = clips
    options = [
        "--dataset",
        "d",
        "--extract",
        "voice",
        "--units",
        "sequence",
        "--label",
        "tone",
        "--sequence-table",
    ]
    assert cli("ingest", folder, *options, given["sequence_table"], "--json").rows[0]["features"] == 606
    cli("train", "d", "--system", "one-stage", "--k", "3", "--cv", "2", "--register", "tone")
    for name, hertz in (("low", 125), ("high", 255)):
        sound = vowel(hertz, rate=44_100) + np.random.default_rng(1).normal(0, 0.005, 22_050)
        new = wav(sound, "new/x.flac", 44_100, "PCM_16")
        assert [row["name"] for row in cli("predict", "tone@champion", new, "--json").rows] == [name]
    assert cli("predict", "tone@champion", new.parent, "--json").rows[0]["name"] == "high"
    monkeypatch.setitem(extractors.VERSIONS, "voice", "2")
    for command in (("predict", "tone@champion", new), ("ingest", new, "--dataset", "d")):
        assert "made by version 1 of --extract voice, and this is version 2" in cli(*command, code=1).output
    cli("ingest", folder, "--dataset", "d", "--replace")
    cli("ingest", new, "--dataset", "d")


def test_later_recordings_need_no_option(store, clips, wav, vowel, manifest, exported):
    first = store.ingest(clips[0], "d", extract="voice", exclude=["mfcc*", "*_slope"], **clips[1])
    assert store.ingest(clips[0], "d")["fingerprint"][0] == first["fingerprint"][0]
    store.ingest(wav(vowel(300), "more/z.wav").parent, "d")
    assert manifest.read()["spec"]["summaries"]["voice"]["extractor"] == {"name": "voice", "version": "1"}
    table = exported()
    assert table["pitch_p50"][-1] == pytest.approx(300, abs=1)
    assert not [name for name in table.columns if "mfcc" in name or "slope" in name]


@pytest.mark.parametrize(
    ("options", "pitches"),
    [
        ({"units": 1}, [150, 250]),
        ({"units": 0.5, "window": 0.6}, [150, 150, 250, 250]),
        ({"timing_files": "{sequence}.words"}, [150, 250, 250]),
        ({"label_files": "{sequence}.csv", "label": "y"}, [150, 250]),
        ({"units": "labels", "label_files": "{sequence}.csv", "label": "y"}, [150, 150, 250, 250]),
    ],
)
def test_sound_is_summarised_over_any_units(store, wav, vowel, exported, options, pitches):
    path = wav(np.concatenate([vowel(150, 1), vowel(250, 1)]))
    path.with_suffix(".words").write_text("start,end\n0.1,0.6\n1.1,1.3\n1.5,1.9\n")
    path.with_suffix(".csv").write_text("time,y\n0,0\n0.5,0\n1,1\n1.5,1\n")
    store.ingest(path.parent, "d", feature_files="{sequence}.wav", extract="voice", **options)
    assert_allclose(exported()["pitch_p50"], pitches, rtol=0.01)


def test_the_rows_themselves_can_be_the_units(store, wav, vowel, exported):
    store.ingest(wav(vowel()), "d", extract="voice", units="features", columns=["pitch", "energy"])
    assert exported().columns[6:] == ["energy", "pitch"]
    assert_allclose(exported()["time"], np.arange(50) / 100)


@pytest.mark.parametrize("pattern", [None, "{sequence}.mkv"])
@pytest.mark.parametrize("calls", [[["voice", "lbp"]], [["voice"], ["lbp"]]])
def test_one_video_gives_two_sets(store, movie, scene, vowel, manifest, exported, calls, pattern):
    path = movie([scene((80, 160))] * 12, sound=[(0, vowel())])
    for names in calls:
        fps = 10 if "lbp" in names else None
        store.ingest(path.parent, "d", extract=names, units=0.25, fps=fps, feature_files=pattern)
    dataset, table = manifest.read(), exported()
    assert {key: len(names) for key, names in dataset["feature_sets"].items()} == {"voice": 606, "lbp": 5900}
    # A model reads a new file in the same way, whatever it is called, and may want only some columns.
    wanted = {"lbp": ["lbp_4_4_58"], "voice": ["pitch_p50", "energy_sd"]}
    new = movie([scene((80, 160))] * 12, sound=[(0, vowel())], name="new/b.mov")
    for source, given in ((path, {}), (new, {}), (new.parent, {}), (new.parent, {"feature_files": "*.mov"})):
        (sequence,) = read_features(source, given, wanted, dataset["spec"])
        for key, names in wanted.items():
            expected = table.select(f"{key}:{name}" for name in names).to_numpy()
            assert_allclose(np.vstack(list(sequence.features[key].batches)), expected)


def test_one_set_never_mixes_two_ways(store, movie, scene, vowel, tmp_path):
    path = movie([scene((80, 160))] * 12, sound=[(0, vowel())])
    (table := tmp_path / "t.csv").write_text("x\n1\n5\n2\n")
    store.ingest(path, "d", extract="lbp", fps=5, units="sequence")
    store.ingest(table, "t", units="sequence")
    for source, dataset, options, message in (
        (path, "d", {"fps": 10}, "made with --extract lbp --fps 5"),
        (path, "d", {"fps": 10, "replace": True}, "made with --extract lbp --fps 5"),
        (path, "d", {"extract": "voice", "set": "lbp"}, "made with --extract lbp --fps 5"),
        (table, "d", {}, "cannot be opened as a recording"),
        (np.ones((3, 2)), "d", {}, "needs a file for each recording"),
        (path, "t", {"extract": "lbp", "set": "features"}, "from tables"),
        (path, "t", {}, "is a recording. Make features of recordings with --extract"),
        (path.parent, "t", {}, "Make features of recordings with --extract"),
    ):
        with pytest.raises(InputError, match=message):
            store.ingest(source, dataset, sequence="other", **options)
    assert store.ingest(table, "d", set="more", sequence="a")["features"][0] == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"extract": "mfcc"}, "Choose from voice, lbp"),
        ({"extract": "voice", "fps": 5}, "--fps goes with --extract lbp"),
        ({"extract": "voice", "feature_rate": 5}, "--feature-rate is for tables"),
        ({"extract": ["voice", "lbp"], "set": "x"}, "a --set of its own"),
        ({"extract": "lbp", "face": "left"}, "--face is best, or a number"),
    ],
)
def test_options_that_do_not_fit_are_refused(store, wav, vowel, options, message):
    with pytest.raises(OptionError, match=message):
        store.ingest(wav(vowel()), "d", **options)


def test_the_core_needs_no_media_library_and_says_how_to_get_them(wav, vowel, tmp_path):
    (tmp_path / "t.csv").write_text("x\n1\n5\n2\n")
    script = f"""
import sys, affstore
sys.modules.update(av=None, skimage=None, opensmile=None)
affstore.Store().ingest("t.csv", "t")
for name in ("voice", "lbp", "opensmile:eGeMAPSv02"):
    try:
        affstore.Store().ingest({os.fspath(wav(vowel()))!r}, "d", extract=name)
    except affstore.OptionError as error:
        print(str(error).rpartition(": ")[2])
"""
    said = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
    assert said.splitlines() == ["pip install 'affstore[media]'"] * 2 + ["pip install opensmile"]


def test_emodbs_men_speak_lower_than_its_women(store, shared, exported):
    store.ingest(shared / "data/emodb/clips", "d", extract="voice", feature_files="{subject:2}a02N{take}.wav")
    for subject, hertz in exported().select("subject", "pitch_p50").rows():
        assert 85 < hertz < 150 if subject in ("03", "10", "11", "12", "15") else 150 < hertz < 230


@pytest.mark.parametrize(("extract", "units"), [(["voice", "lbp"], 2), (["lbp", "voice"], 3)])
def test_the_first_set_keeps_deciding_the_units(store, movie, scene, vowel, manifest, extract, units):
    path = movie([scene((70, 150))] * 6, range(0, 1200, 200), [(0, vowel(seconds=0.9))])
    first = store.ingest(path, "d", extract=extract, units=0.5)
    assert first["units"][0] == units
    for given in ({}, {"extract": extract[::-1]}):
        assert store.ingest(path, "d", **given)["fingerprint"][0] == first["fingerprint"][0]
    dataset = manifest.read()
    for keys in (extract, extract[::-1]):
        wanted = {key: extractors.Extractor(key).columns()[:1] for key in keys} | {"voice": ["pitch_p50"]}
        (sequence,) = read_features(path, {}, wanted, dataset["spec"])
        assert sequence.timeline.units == units


def test_rows_of_sound_are_not_taken_for_words(store, wav, vowel, manifest):
    folder = wav(vowel()).parent
    (folder / "a.csv").write_text("word,start,end\nyes,0.1,0.2\nno,0.25,0.45\n")
    store.ingest(folder, "d", extract="voice", feature_files="{sequence}.wav", timing_files="{sequence}.csv")
    new = wav(vowel(300), "new/b.wav")
    for given in ({}, {"units": "words"}):
        with pytest.raises(InputError, match="Give their times with --timing-files"):
            store.ingest(new, "d", **given)
        with pytest.raises(InputError, match="Give their times with --timing-files"):
            list(read_features(new, given, {"voice": ["pitch_p50"]}, manifest.read()["spec"]))
    with pytest.raises(InputError, match="would be 10 ms"):
        store.ingest(new, "e", extract="voice", units="labels")


def test_an_export_of_windows_is_not_averaged_into_clips(store, wav, vowel, manifest, exported, tmp_path):
    path = wav(vowel((120, 240)))
    store.ingest(path, "d", extract="voice", units="sequence")
    store.ingest(path, "w", extract="voice", units=0.1)
    before, spec = exported(), manifest.read()["spec"]
    exported("w")
    with pytest.raises(InputError, match="cannot be resampled"):
        store.ingest(tmp_path / "w.parquet", "d", replace=True)
    with pytest.raises(InputError, match="cannot be resampled"):
        list(read_features(tmp_path / "w.parquet", {}, {"voice": ["pitch_sd"]}, spec))
    assert exported().equals(before)
    assert len(list(read_features(tmp_path / "d.parquet", {}, {"voice": ["pitch_sd"]}, spec))) == 1
