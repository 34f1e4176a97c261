"""`models-v1.zip` holds models that release 0.1.0 fitted on synthetic data, and their predictions."""

import json
import shutil
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from affstore import StoreError
from affstore.models.serialize import load_model, save_model


@pytest.fixture
def old(tmp_path):
    shutil.unpack_archive(Path(__file__).with_name("models-v1.zip"), tmp_path / "old")
    return tmp_path / "old"


@pytest.mark.parametrize(
    "name", ["one-stage", "a", "b", "c", "logistic", "boosting", "svm", "auto", "late-fusion"]
)
def test_a_model_of_format_1_predicts_as_it_did_and_again_as_format_2(old, tmp_path, name):
    expected = pl.read_csv(old / name / "predicted.csv").drop("sequence", "unit", "time")
    first = load_model((old / name).joinpath)
    save_model(first, tmp_path / "new")
    second = load_model((tmp_path / "new").joinpath)
    for model in (first, second):
        found = pl.DataFrame(model.columns(model.predict(pl.read_parquet(old / "input.parquet"))))
        assert found.select("predicted", "name").rows() == expected.select("predicted", "name").rows()
        np.testing.assert_allclose(found.drop("name"), expected.drop("name"), atol=1e-6)
        assert (model.inputs.spec, model.inputs.steps) == (None, None)
    assert second.provenance == first.provenance
    assert first.target.delay == (0.08 if name == "late-fusion" else 0)
    assert list(json.loads((tmp_path / "new/model.json").read_text())) == [
        *("format_version", "inputs", "target", "preprocess", "classifiers"),
        *("system", "hmm", "postprocess", "provenance"),
    ]


@pytest.mark.parametrize(("version", "message"), [(3, "newer affstore"), (2, "damaged"), (1, "damaged")])
def test_a_newer_or_damaged_model_is_refused(tmp_path, version, message):
    (tmp_path / "model.json").write_text(json.dumps({"format_version": version}))
    with pytest.raises(StoreError, match=message):
        load_model(tmp_path.joinpath)
