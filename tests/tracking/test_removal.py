"""Deleting: through `rm`, and through MLflow's own UI and `gc`."""

import os
import shlex
import shutil
import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import f1_score

from affstore import NotFoundError, Store

ONE = {"dimension": "arousal", "system": "b"}


def gc(uri):
    words = ["gc", "--backend-store-uri", uri, "--tracking-uri", uri]
    subprocess.run([sys.executable, "-m", "mlflow", *words], check=True, capture_output=True)


def with_results(store):
    runs = set(store.sql("select run_id from results")["run_id"])
    assert runs >= set(store.sql("select run_id from predictions")["run_id"])
    return runs


def mentioning(store, text):
    """The files and folders that have the text in their name or in their bytes."""
    paths = store.path.rglob("*")
    return [
        path for path in paths if text in path.name or (path.is_file() and text.encode() in path.read_bytes())
    ]


def test_rm_run_leaves_no_trace_and_its_sibling_whole(lab, cli, client):
    first, second = lab.train("d", dimension="arousal", system=["a", "b"])["run_id"]
    expected = lab.predict(second, dataset="d")
    cli("rm", "d", "--run", first[:10])
    assert [path.name for path in mentioning(lab, first)] in ([], ["mlflow.db"])
    assert (with_results(lab), len(list(lab.path.rglob("*.npy")))) == ({second}, 1)
    assert [model.source_run_id for model in client.search_logged_models(["1"])] == [second]
    assert lab.predict(second, dataset="d").equals(expected)
    assert lab.check().is_empty()
    with pytest.raises(NotFoundError, match="No run"):
        lab.model(first)


def test_rm_run_takes_registered_versions_and_a_sweeps_family_even_after_the_dataset(lab, cli, client):
    lab.train("d", register="m", **ONE)
    assert "Removed version 1" in cli("rm", "d", "--run", "m@champion").stderr
    assert not client.search_model_versions()
    first, second = lab.sweep("d", dimension="arousal", system=["a", "b"], k=3)["run_id"]
    assert (len(lab.rm("d", run=first)), len(lab.rm("d", run=second))) == (1, 2)
    lab.train("d", **ONE)
    assert "affstore rm d --run all" in cli("rm", "d").stderr
    cli("rm", "d", "--run", "all")
    assert [path for path in (lab.path / "mlruns/artifacts").rglob("*") if path.is_file()] == []


def test_a_run_deleted_in_the_ui_is_hidden_until_it_is_restored_or_collected(lab, client, tmp_path):
    first, second = lab.train("d", dimension="arousal", system=["a", "b"])["run_id"]
    client.delete_run(first)
    assert with_results(lab) == {second}
    page = lab.report("d", dimension="arousal", output=tmp_path / "r.html").read_text("utf-8")
    assert (first[:12] in page, second[:12] in page) == (False, True)
    with pytest.raises(NotFoundError, match="was deleted"):
        lab.model(first)
    client.restore_run(first)
    assert with_results(lab) == {first, second}
    assert lab.retrain(first, if_changed=True)["status"][0] == "unchanged"
    client.delete_run(first)
    gc(lab.tracking_uri)
    assert with_results(lab) == {second}
    assert with_results(Store(lab.path)) == {second}  # opening it tidies up
    assert [len(list(lab.path.rglob(name))) for name in ("*.npy", "confusion.png")] == [1, 1]


def test_tidying_breaks_neither_the_champion_nor_the_nightly_retraining(lab, table, client):
    champion = lab.train("d", register="m", **ONE)["run_id"][0]
    expected = lab.predict(champion, dataset="d", split="devel")
    misleading = table.filter(split="train").with_columns(
        ("x" + pl.col("sequence", "subject")).name.keep(), -pl.col("arousal"), pl.col("^f.$") + 0.01
    )
    lab.ingest(misleading, "d", levels="keep")
    nightly = {"if_changed": True, "register": "m", "holdout": "devel"}
    (challenger,) = lab.retrain("m@champion", **nightly).to_dicts()
    assert not challenger["promoted"]
    for run in (champion, challenger["run_id"]):
        client.delete_run(run)
    gc(lab.tracking_uri)
    lab = Store(lab.path)
    assert lab.retrain("m@champion", **nightly)["status"][0] == "unchanged"
    assert lab.predict("m@champion", dataset="d", split="devel").equals(expected)
    lab.rm("d", sequence="S01_1")
    assert lab.retrain("m@champion", **nightly)["removed"].to_list() == [["S01_1"]]
    lab.rm("d", run="all")
    assert not list(lab.path.rglob("*.npy"))


def test_deleting_in_a_fresh_copy_leaves_the_original_alone(lab, client, tmp_path):
    from mlflow.exceptions import MlflowException

    first, second = lab.train("d", dimension="arousal", system=["a", "b"])["run_id"]
    client.delete_run(first)
    files = sorted((lab.path / "mlruns/artifacts").rglob("*"))
    copy = shutil.copytree(lab.path, tmp_path / "copy")
    uri = f"sqlite:///{copy.as_posix()}/mlruns/mlflow.db"
    type(client)(uri).delete_run(second)
    with pytest.raises(MlflowException, match="moved or copied"):
        type(client)(uri).delete_experiment("1")
    gc(uri)
    assert with_results(Store(copy)) == set()
    assert not list(copy.rglob("*.npy"))
    assert sorted((lab.path / "mlruns/artifacts").rglob("*")) == files
    type(client)(uri).delete_experiment("1")


def test_training_restores_no_deleted_experiment(lab, client):
    old = lab.train("d", **ONE)["run_id"][0]
    client.delete_experiment(client.get_experiment_by_name("d").experiment_id)
    new = lab.train("d", **ONE)["run_id"][0]
    assert (client.get_run(old).info.lifecycle_stage, with_results(lab)) == ("deleted", {new})
    assert len(lab.rm("d", run="all")) == 2
    assert not list(lab.path.rglob("*.npy"))


@pytest.mark.parametrize("deleted", ["model", "experiment"])
def test_a_model_that_mlflow_hides_still_serves_as_champion_and_is_still_found_and_removed(
    lab, cli, client, deleted
):
    run = lab.train("d", register="m", **ONE)["run_id"][0]
    expected = lab.predict(run, dataset="d")
    if deleted == "model":
        client.delete_logged_model(client.get_run(run).outputs.model_outputs[0].model_id)
    else:
        client.delete_experiment("1")
    gc(lab.tracking_uri)
    lab = Store(lab.path)
    assert lab.predict("m@champion", dataset="d").equals(expected)
    assert lab.retrain("m@champion", if_changed=True)["status"][0] == "unchanged"
    lab.rm("d")
    assert f"affstore rm d --run {run}" in cli("rm", "d", "--subject", "S01").stderr
    lab.rm("d", run=run)
    assert (list(lab.path.rglob("*.npy")), list(client.search_model_versions())) == ([], [])


def test_a_damaged_or_hand_registered_model_does_not_stand_in_the_way(lab, cli, client):
    run = lab.train("d", **ONE)["run_id"][0]
    (document,) = lab.path.rglob("model.json")
    client.create_registered_model("z")
    client.create_model_version("z", document.parents[1].as_uri())
    document.unlink()
    assert f"--run {run}" in cli("rm", "d", "--subject", "S08").stderr
    lab.rm("d", run=run)
    assert (list(lab.path.rglob("*.npy")), list(client.search_model_versions())) == ([], [])


def test_a_withdrawn_subject_is_in_no_table_and_the_models_that_hold_them_are_named(lab, cli):
    holding = lab.train("d", cv=2, dimension="arousal", system=["a", "b"])["run_id"].to_list()
    other = lab.train("d", **ONE)["run_id"][0]
    lab.sweep("d", cv=2, k=3, **ONE)
    query = "select avg((level = predicted)::int) from predictions where run_id = ? and subject <> 'S07'"
    expected = [lab.sql(query, [run]).item() for run in (*holding, other)]
    message = cli("rm", "d", "--subject", "S07").stderr
    for path in (lab.path / "warehouse").rglob("*.parquet"):
        assert "S07" not in f"{path.relative_to(lab.path)}{pl.read_parquet(path).to_dicts()}"
    assert [
        lab.sql("select wa from results where run_id = ?", [run]).item() for run in (*holding, other)
    ] == expected
    assert lab.compare(*holding)["subjects"].to_list() == [7, 7]
    assert lab.check().is_empty()
    command = shlex.split(message.partition("To remove them: ")[2].splitlines()[0])
    assert command[4::2] == sorted(holding)
    cli(*command[1:])
    assert len(list(lab.path.rglob("model.json"))) == 1
    assert "Unknown subject 'S007'" in cli("rm", "d", "--subject", "S007", code=1).stderr


def test_no_score_of_values_or_of_clips_keeps_a_withdrawn_subject(lab, table):
    clips = table.drop("valence").with_columns(pl.col("arousal").first().over("sequence"))
    lab.ingest(clips, "e", label="arousal")
    assert lab.train("e", cv=2, system="one-stage")["sequence_ua"].item() is not None
    lab.train("e", cv=2, system="one-stage", target="value")
    lab.rm("e", subject="S07")
    levels, values = lab.sql("from stored_results order by target").to_dicts()
    units = lab.sql("from predictions where run_id = ?", [levels["run_id"]])
    assert levels["macro_f1"] == pytest.approx(f1_score(units["level"], units["predicted"], average="macro"))
    assert (levels["ccc"], np.sum(levels["subject_sequence_confusions"])) == (None, 7 * 3)
    units = lab.sql("from predictions where run_id = ?", [values["run_id"]])
    x, y = units["value"].to_numpy(), units["expected_value"].to_numpy()
    ccc = 2 * np.cov(x, y, ddof=0)[0, 1] / (x.var() + y.var() + (x.mean() - y.mean()) ** 2)
    assert [values[name] for name in ("units", "ccc", "pearson", "rmse")] == pytest.approx(
        [7 * 240, ccc, np.corrcoef(x, y)[0, 1], np.sqrt(np.mean((x - y) ** 2))]
    )
    means = units.group_by("subject").agg(pl.col("value").mean())
    found = {name: own[1] for name, own in zip(values["subjects"], values["subject_moments"], strict=True)}
    assert "S07" not in found and found == pytest.approx(dict(means.rows()))


@pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")
@pytest.mark.parametrize(("answer", "left"), [(b"n\n", 1), (b"y\n", 0)])
def test_removing_a_whole_dataset_asks_first_on_a_terminal(lab, spawn, answer, left):
    keyboard, terminal = os.openpty()
    process = spawn("rm", "d", stdin=terminal)
    os.write(keyboard, answer)
    assert "Remove all 24 sequence(s)" in process.communicate()[1]
    assert len(lab.ls()) == left
    for end in (keyboard, terminal):
        os.close(end)
