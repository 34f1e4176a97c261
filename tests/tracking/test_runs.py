import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import affstore
from affstore import NotFoundError, Store
from affstore.experiments import recording


def test_a_run_holds_its_parameters_scores_and_matrices(lab, client, tmp_path):
    rows = lab.train("d", k="4:7", scale="subject")
    runs = client.search_runs([client.get_experiment_by_name("d").experiment_id])
    assert len({run.info.run_name for run in runs}) == 8
    (row,) = rows.filter(dimension="valence", system="a").to_dicts()
    run = client.get_run(row["run_id"])
    assert (run.info.status, run.info.run_name) == ("FINISHED", "valence a k=4 cv=split scale=subject")
    assert {
        "k": "4:7",
        "scale": "subject",
        "components": "100",
        "cv": "split",
        "seed": "0",
    }.items() <= run.data.params.items()
    assert run.data.metrics == {name: row[name] for name in ("wa", "ua", "majority_wa", "ccc")}
    assert (run.data.tags["fingerprint"], run.data.tags["affstore_version"]) == (
        lab.ls()["fingerprint"][0],
        affstore.__version__,
    )
    folder = Path(client.download_artifacts(row["run_id"], "", tmp_path))
    matrices = {
        name: json.loads((folder / f"{name}.json").read_text())
        for name in ("confusion", "transitions", "emissions")
    }
    assert matrices["confusion"]["values"] == row["confusion"]
    assert matrices["emissions"]["columns"] == ["0", "1", "2", "3", "4"]
    assert matrices["emissions"]["values"][0][0] < 0.01  # a unit is its own neighbour
    np.testing.assert_allclose(np.sum(matrices["transitions"]["values"], axis=1), 1)
    for name, matrix in matrices.items():
        assert matrix["rows"] == lab.stats("d")["levels"][1].to_list()
        with Image.open(folder / f"{name}.png") as picture:
            assert picture.width > 200


def test_a_sweep_is_a_parent_with_k_as_its_childrens_step(lab, client):
    rows = lab.sweep("d", k="2:6").filter(dimension="arousal", system="c")
    child = client.get_run(rows["run_id"][0])
    history = client.get_metric_history(child.info.run_id, "ua")
    assert sorted((metric.step, metric.value) for metric in history) == rows.select("k_min", "ua").rows()
    assert child.data.metrics["best_ua"] == rows["ua"].max()
    family = client.search_runs(
        [child.info.experiment_id], f"tags.`mlflow.parentRunId` = '{child.data.tags['mlflow.parentRunId']}'"
    )
    assert len(family) == 8
    assert lab.sql("from predictions").is_empty()


@pytest.mark.parametrize(("error", "status"), [(OSError, "FAILED"), (KeyboardInterrupt, "KILLED")])
def test_a_run_that_is_cut_short_never_looks_finished(lab, client, monkeypatch, error, status):
    def fail(*_):
        raise error

    monkeypatch.setattr(recording, "commit_results", fail)
    with pytest.raises(error):
        lab.train("d", system="a")
    runs = client.search_runs([client.get_experiment_by_name("d").experiment_id])
    assert [run.info.status for run in runs] == [status] * 2
    with pytest.raises(NotFoundError, match="did not finish"):
        lab.model(runs[0].info.run_id)


@pytest.mark.parametrize("relocate", [shutil.move, shutil.copytree])
def test_a_moved_or_copied_store_keeps_its_artifacts_and_models(lab, client, tmp_path, relocate):
    run = lab.train("d", dimension="arousal", system="a", register="m")["run_id"][0]
    expected = lab.predict(run, dataset="d")
    moved = Store(relocate(lab.path, tmp_path / "new 100% [place]"))
    left = sorted(lab.path.rglob("*"))
    moved_client = type(client)(moved.tracking_uri)
    assert "confusion.png" in [item.path for item in moved_client.list_artifacts(run)]
    moved.retrain("m@champion", register="m")
    assert sorted(lab.path.rglob("*")) == left
    shutil.rmtree(lab.path, ignore_errors=True)
    assert moved.predict("m@champion", dataset="d").equals(expected)
    assert Path(moved_client.get_model_version_download_uri("m", "1")).is_relative_to(
        Path((moved.path / "mlruns").as_uri())
    )


def test_nothing_is_left_in_the_current_folder_or_the_environment(store, table, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    store.ingest(table, "Default", label="arousal")
    store.model(store.train("Default", system="a", register="m")["run_id"][0])
    assert [path.name for path in tmp_path.iterdir()] == ["store"]
    assert "MLFLOW_TRACKING_URI" not in os.environ
    assert os.environ["MLFLOW_DISABLE_TELEMETRY"] == "true"


def test_the_database_is_backed_up_before_another_mlflow_opens_it(lab):
    marker = lab.path / "mlruns/affstore.json"
    marker.write_text(json.dumps(json.loads(marker.read_text()) | {"mlflow": "3.0.0"}))
    lab.train("d", system="one-stage")
    assert (lab.path / "mlruns/mlflow-3.0.0.db.backup").stat().st_size > 0


def test_training_goes_on_after_the_experiment_was_deleted_in_the_ui(lab, client):
    lab.train("d", system="one-stage")
    client.delete_experiment(client.get_experiment_by_name("d").experiment_id)
    assert client.get_run(lab.train("d", system="one-stage")["run_id"][0]).info.status == "FINISHED"
