"""openSMILE, where it is installed."""

import json

import numpy as np
import pytest
from numpy.testing import assert_allclose

from affstore import InputError, OptionError
from affstore.ingest import read_features

opensmile = pytest.importorskip("opensmile")

# As written for openSMILE's own program: it reads a WAV file, and writes a table.
CONFIG = r"""
[componentInstances:cComponentManager]
instance[dataMemory].type=cDataMemory
\{../shared/standard_wave_input.conf.inc}
[componentInstances:cComponentManager]
instance[frames].type=cFramer
instance[level].type=cEnergy
instance[summary].type=cFunctionals
instance[table].type=cArffSink
\{frames.inc}
[level:cEnergy]
reader.dmLevel = frames
writer.dmLevel = level
writer.levelconf.growDyn = 1
writer.levelconf.isRb = 0
rms = 1
log = 0
[summary:cFunctionals]
reader.dmLevel = level
writer.dmLevel = summary
frameMode = full
functionalsEnabled = Means
[table:cArffSink]
reader.dmLevel = summary
filename = \cm[output(O){written.arff}:the table]
"""
FRAMES = "[frames:cFramer]\nreader.dmLevel=wave\nwriter.dmLevel=frames\nframeSize=0.02\nframeStep=0.01\n"


@pytest.fixture
def config(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "frames.inc").write_text(FRAMES)
    (tmp_path / "mine.conf").write_text(CONFIG)
    return tmp_path / "mine.conf"


def test_a_set_equals_opensmiles_own_on_each_window(store, wav, vowel, exported, caplog):
    sound = 4 * vowel((100, 250), 1.02).astype(np.float32)  # loud enough to clip
    store.ingest(wav(sound), "d", extract="opensmile:egemapsv02", units=0.5)
    smile, found = opensmile.Smile(opensmile.FeatureSet.eGeMAPSv02), exported()[:, 6:]
    assert found.columns == smile.feature_names
    for unit, piece in enumerate(np.clip(sound[:16_000], -1, 32767 / 32768).reshape(2, -1)):
        assert_allclose(found.row(unit), smile(piece, 16_000).ravel())
    assert "1 unit is too short for openSMILE" in caplog.text


def test_a_config_is_known_by_its_content_and_is_never_run_unasked(store, wav, manifest, exported, config):
    path = wav(0.5 * np.sin(2 * np.pi * 500 * np.arange(8000) / 16_000))
    store.ingest(path, "d", extract=config, columns="*_amean")
    assert_allclose(exported()[0, 6], 0.5 / np.sqrt(2), rtol=1e-3)
    assert not list(config.parent.rglob("*.arff"))
    spec, wanted = manifest.read()["spec"], manifest.read()["feature_sets"]
    assert config.parent.name not in json.dumps(spec)

    def predict(**given):
        return [list(one.features["opensmile"].batches) for one in read_features(path, given, wanted, spec)]

    with pytest.raises(OptionError, match=r"config 'mine.conf', which is not stored.*opensmile:PATH"):
        predict()
    (copy := config.with_name("copy.conf")).write_text(f"; my copy\n{CONFIG}")
    assert predict(extract=f"opensmile:{copy}")[0][0] == exported()[0, 6]
    config.with_name("frames.inc").write_text(FRAMES.replace("0.02", "0.03"))
    with pytest.raises(InputError, match=r"made with --extract opensmile:mine.conf \(hash"):
        predict(extract=copy)
    spec["summaries"]["opensmile"]["extractor"]["smile_set"] = str(config)
    with pytest.raises(OptionError, match="Unknown openSMILE set"):
        predict()


def test_a_config_with_options_and_includes_equals_its_set(store, wav, vowel, exported):
    path = opensmile.Smile(opensmile.FeatureSet.eGeMAPSv02).config_path
    store.ingest(wav(vowel((100, 250))), "set", extract="opensmile:eGeMAPSv02")
    store.ingest(wav(vowel((100, 250))), "config", extract=path)
    assert exported("config").equals(exported("set"))


def test_mistakes_are_explained(store, wav, vowel, config):
    config.write_text(CONFIG.replace("cEnergy", "cEnergie"))
    for options, message in (
        ({"extract": "opensmile:egemap"}, "Unknown openSMILE set"),
        ({"extract": "none.conf"}, "There is no openSMILE config"),
        ({"extract": config}, "openSMILE cannot run.*cEnergie"),
        ({"extract": "opensmile:IS09", "functionals": "sd"}, "their own functionals"),
        ({"extract": "opensmile:IS09", "units": "features"}, "summarises words"),
    ):
        with pytest.raises((InputError, OptionError), match=message):
            store.ingest(wav(vowel()), "d", **options)
