import shlex

import numpy as np
import polars as pl
import pytest

from affstore import OptionError


def awkward(store):
    """Two feature sets, names that mean something elsewhere, and every kind of gap."""
    random = np.random.default_rng(0)
    units = {
        "sequence": ["=SUM(A1)", "=SUM(A1)", "001", "001", 'a,"b";c'],
        "subject": ["-x", "-x", None, None, "NULL"],
        "split": ["train", "train", None, None, "test"],
        "frame": [3, 9, None, None, 1],
        "time": [0.1, 1 / 3, 0, 1e-7, None],
    }
    labels = {
        "time of day": [0.1, None, 1 / 3, 5.5, None],
        "mood": ["@home", "so so", None, "語", None],
        "code": ["01", "1", "1", None, None],
        "later": [None] * 5,
    }
    audio = {"confidence": random.normal(size=5), "-x": [1e-40, None, 3e38, 0, 1], "mood 2": [1, 2, 3, 4, 5]}
    options = {"label": list(labels), "classes": "code", "levels": "mood=as-is:語,so so,@home"}
    store.ingest(pl.DataFrame(units | audio | labels), "d", set="audio", columns=list(audio), **options)
    store.ingest(pl.DataFrame(units | {"id": random.normal(size=5)}), "d", set="face", columns="id")


def plain(store):
    frame = pl.DataFrame({"sequence": ["a", "a", "b"], "1": [0.1, 0.2, 0.3], "pain": [0, 3, 1]})
    store.ingest(frame, "d", label="pain", levels="0", set="landmarks")


def incomplete(store):
    """Sequence a has the set `face`, b has it with every value missing, and c does not have it."""
    store.ingest(pl.DataFrame({"sequence": ["a", "b", "c"], "x": [1, 2, 3], "lacks": 1}), "d", label="lacks")
    store.ingest(pl.DataFrame({"sequence": ["a", "b"], "y": [1, None]}), "d", set="face")


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
@pytest.mark.parametrize("fill", [awkward, plain, incomplete])
def test_the_printed_command_brings_back_the_same_fingerprint(cli, store, tmp_path, fill, suffix):
    fill(store)
    words = shlex.split(cli("export", "d", tmp_path / f"my [1] data.{suffix}").stdout)[1:]
    words[words.index("--dataset") + 1] = "copy"
    cli(*words)
    copy, original = store.ls()["fingerprint"]
    assert copy == original


def test_columns_are_named_and_text_cannot_become_a_formula(store, tmp_path):
    awkward(store)
    store.export("d", tmp_path / "d.csv")
    table = pl.read_csv(tmp_path / "d.csv", infer_schema=False)
    assert table.columns[:8] == [
        "sequence",
        "subject",
        "split",
        "unit",
        "frame",
        "time",
        "audio:confidence",
        "audio:-x",
    ]
    assert (
        table.row(2, named=True).items() >= {"sequence": "'=SUM(A1)", "mood": "'@home", "frame": "3"}.items()
    )


def test_an_export_overwrites_nothing_unasked(store, tmp_path):
    plain(store)
    (target := tmp_path / "d.csv").write_text("mine")
    with pytest.raises(OptionError, match="--replace"):
        store.export("d", target)
    with pytest.raises(OptionError, match="--format"):
        store.export("d", tmp_path / "d.txt")
    with pytest.raises(OptionError, match="inside the store"):
        store.export("d", store.path / "warehouse" / "d.parquet")
    assert target.read_text() == "mine"
    store.export("d", target, replace=True)
    assert target.read_text().splitlines()[:2] == [
        "sequence,subject,split,unit,frame,time,1,pain",
        "a,,,0,,,0.1,0.0",
    ]


def test_an_export_keeps_what_ingest_would_otherwise_question(cli, store, tmp_path):
    table = pl.DataFrame({"start": np.arange(24) ** 2, "n": np.arange(24), "f": np.arange(24) * 7 % 5})
    table = table.with_columns(
        end=pl.col("start") + 1,
        subject=pl.Series(["P1"] * 12 + ["p1"] * 12),
        sequence=pl.Series(["a"] * 12 + ["b"] * 12),
        y=pl.Series(["NA", "PA"] * 12),
    )
    store.ingest(table, "d", label="y", classes="y", columns=["n", "f"], subjects="different")
    words = shlex.split(cli("export", "d", tmp_path / "d.csv").stdout)[1:]
    words[words.index("--dataset") + 1] = "copy"
    (row,) = cli(*words, "--json").rows
    assert (row["fingerprint"], row["gaps"]) == (store.ls()["fingerprint"][1], 0)
