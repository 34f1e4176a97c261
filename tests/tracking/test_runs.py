import json
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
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
    cut = lab.stats("d")["threshold"][1]
    assert (run.info.status, run.info.run_name) == (
        "FINISHED",
        f"valence a k=4 cv=split scale=subject levels={cut:.4g}",
    )
    assert {
        "k": "4:7",
        "scale": "subject",
        "components": "100",
        "cv": "split",
        "seed": "0",
    }.items() <= run.data.params.items()
    assert run.data.metrics == {name: row[name] for name in ("wa", "ua", "majority_wa", "macro_f1", "ccc")}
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
    history = client.get_metric_history(child.info.run_id, "ua_by_k")
    assert sorted((metric.step, metric.value) for metric in history) == rows.select("k_min", "ua").rows()
    assert child.data.metrics["best_ua"] == rows["ua"].max()
    family = client.search_runs(
        [child.info.experiment_id], f"tags.`mlflow.parentRunId` = '{child.data.tags['mlflow.parentRunId']}'"
    )
    assert len(family) == 8
    assert "ua" not in child.data.metrics  # which the UI would sort by, at the last k
    pictures = [item.path for item in client.list_artifacts(child.data.tags["mlflow.parentRunId"])]
    assert {"ua_by_k.png", "wa_by_k.png"} <= set(pictures)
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


def test_a_run_says_what_it_was_fitted_and_scored_on(lab, client, tmp_path):
    run = client.get_run(lab.train("d", dimension="arousal", system="a")["run_id"][0])
    assert (run.data.params["fit_on"], run.data.params["score_on"]) == ("train", "devel")
    assert run.data.tags["mlflow.note.content"] == (
        "Fitted on train (18 sequences of 6 subjects), and scored on devel (6 sequences of 2 subjects)."
    )
    inputs = {one.tags[0].value: one.dataset for one in run.inputs.dataset_inputs}
    assert {key: (one.name, json.loads(one.profile)["num_rows"]) for key, one in inputs.items()} == {
        "training": ("d: train", 1440),
        "evaluation": ("d: devel", 480),
    }
    listed = json.loads(
        Path(client.download_artifacts(run.info.run_id, "sequences.json", tmp_path)).read_text()
    )
    assert [(listed[name]["fitted_on"], listed[name]["scored_in_fold"]) for name in ("S01_1", "S07_1")] == [
        (True, None),
        (False, 0),
    ]


def test_a_model_has_its_runs_name_and_scores_a_signature_and_its_version(lab, client):
    import mlflow

    (row,) = lab.train("d", dimension="arousal", system="b", register="m").to_dicts()
    run = client.get_run(row["run_id"])
    model = client.get_logged_model(run.outputs.model_outputs[0].model_id)
    assert model.name.startswith("arousal b k=9_20 cv=split")
    assert {metric.key: metric.value for metric in model.metrics} == run.data.metrics
    assert json.loads(model.tags["mlflow.modelVersions"]) == [{"name": "m", "version": 1}]
    served = mlflow.pyfunc.load_model(client.get_model_version_download_uri("m", "1"))
    answers = served.predict(lab.arrays("d", "arousal", where="sequence = 'S07_1'").features)
    assert answers.columns.tolist() == served.metadata.signature.outputs.input_names()


def test_a_score_on_training_data_does_not_sort_among_held_out_scores(lab, client):
    run = lab.train("d", dimension="arousal", system="a")["run_id"][0]
    metrics = client.get_run(lab.score(run, "d", split="train")["run_id"][0]).data.metrics
    assert ("ua" in metrics, "ua_seen" in metrics) == (False, True)


def test_runs_with_other_rules_or_conditions_have_other_names(lab, client):
    options = {"dimension": "arousal", "system": "one-stage"}
    start = "subject not in ('S01', 'S02') and subject <> "
    runs = [lab.train("d", where=start + name, **options) for name in ("'S03'", "'S04'")]
    lab.levels("d", "arousal", "0.5")
    runs.append(lab.train("d", where=start + "'S04'", **options))
    assert len({client.get_run(rows["run_id"][0]).info.run_name for rows in runs}) == 3


def test_emissions_of_five_levels_fit_on_a_screen(lab, client, tmp_path):
    lab.levels("d", "arousal", "quantiles:5")
    run = lab.train("d", dimension="arousal", system="b")["run_id"][0]
    with Image.open(client.download_artifacts(run, "emissions.png", tmp_path)) as picture:
        assert picture.width < 1000 and picture.height < 1200


def test_each_store_keeps_its_own_runs(lab, tmp_path, monkeypatch):
    import mlflow

    stores = [Store(shutil.copytree(lab.path, tmp_path / name)) for name in ("one store", "another")]
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "")  # so that what the next line exports is undone
    mlflow.set_tracking_uri(lab.tracking_uri)
    try:
        with ThreadPoolExecutor(2) as threads:
            trained = list(
                threads.map(lambda one: one.train("d", dimension="arousal", system="a", register="m"), stores)
            )
        assert mlflow.get_tracking_uri() == lab.tracking_uri
    finally:
        mlflow.set_tracking_uri(None)
    for store, rows in zip([lab, *stores], [None, *trained], strict=True):
        own = mlflow.MlflowClient(store.tracking_uri)
        runs = own.search_runs([experiment.experiment_id for experiment in own.search_experiments()])
        assert [run.info.run_id for run in runs] == ([] if rows is None else rows["run_id"].to_list())
        assert len(list(store.path.rglob("model.json"))) == len(runs)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["another", "one store", "store"]


def test_a_later_command_closes_the_runs_that_a_kill_left_running(lab, client):
    script = """import os, sys, affstore
from affstore.experiments import recording
commit = recording.commit_results
recording.commit_results = lambda *given: (sys.argv[2] == "late" and commit(*given), os._exit(9))
affstore.Store(sys.argv[1]).sweep("d", dimension="arousal", system="a", k="2:3")"""
    for moment in ("early", "late"):
        assert subprocess.run([sys.executable, "-c", script, lab.path, moment]).returncode == 9
    experiments = [client.get_experiment_by_name("d").experiment_id]
    assert [run.info.status for run in client.search_runs(experiments)] == ["RUNNING"] * 2 + ["KILLED"] * 2
    lab.train("d", dimension="arousal", system="a")
    assert [run.info.status for run in client.search_runs(experiments)] == ["FINISHED"] * 3 + ["KILLED"] * 2


def test_kernels_compile_where_no_cache_can_be_written(tmp_path):
    """A file stands where each cache folder would be, which stops even root."""
    package = Path(affstore.__file__).parent
    shutil.copytree(package, tmp_path / "affstore", ignore=shutil.ignore_patterns("__pycache__"))
    for blocked in ("affstore/models/__pycache__", "home"):
        (tmp_path / blocked).touch()
    homes = dict.fromkeys(("HOME", "XDG_CACHE_HOME"), str(tmp_path / "home"))
    script = "import numpy, affstore.models.moments as m; print(m.Moments.of(numpy.ones((3, 1))).count)"
    printed = subprocess.check_output(
        [sys.executable, "-c", script], cwd=tmp_path, env=os.environ | homes, text=True
    )
    assert printed.strip() == "[3.]"
    assert not list(tmp_path.rglob("*.nbi"))
