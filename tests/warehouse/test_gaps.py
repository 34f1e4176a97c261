"""A sequence with gaps must behave as its stretches do when each is a sequence of its own."""

import re

import numpy as np
import polars as pl
import pytest

from affstore import InputError
from affstore.ingest.spec import IngestSpec

STRETCH, STRETCHES = 10, 12
UNITS = np.arange(STRETCH * STRETCHES)
TICKS = UNITS + 3 * (UNITS // STRETCH)


@pytest.fixture
def corpus(commit, sequence):
    """The dataset `gaps`, the same units cut at the gaps as `cut`, and with the gaps closed as `closed`."""

    def make(clock):
        random, found = np.random.default_rng(0), {"gaps": [], "cut": [], "closed": []}
        for number in range(7):
            y = np.repeat(random.integers(0, 2, 2 * STRETCHES), STRETCH // 2).astype(float)
            x = y + random.normal(size=len(y))
            facts = {"subject": f"p{number}", "split": "train" if number < 5 else "devel"}
            for key, ticks in (("gaps", TICKS), ("closed", UNITS)):
                own = {"time": ticks / 10} if clock == "time" else {"frame": ticks * 5}
                found[key].append(sequence(f"s{number}", y, x=x, **facts, **own))
            for start in range(0, len(y), STRETCH):
                part = slice(start, start + STRETCH)
                found["cut"].append(sequence(f"s{number}_{start:03}", y[part], x=x[part], **facts))
        for key, sequences in found.items():
            commit(*sequences, dataset=key)

    return make


@pytest.mark.parametrize("clock", ["time", "frame"])
def test_statistics_end_at_gaps(store, corpus, clock):
    corpus(clock)
    assert store.stats("gaps").equals(store.stats("cut"))
    assert np.sum(store.stats("gaps")["transition_counts"].to_list()) == 7 * STRETCHES * (STRETCH - 1)
    assert np.sum(store.stats("closed")["transition_counts"].to_list()) == 7 * (len(UNITS) - 1)


@pytest.mark.parametrize(
    ("clock", "options"),
    [
        ("time", {"system": "b"}),
        ("frame", {"system": "a", "classifier": "logistic"}),
        ("time", {"system": "b", "decoder": "online", "lag": 3}),
    ],
)
def test_training_and_decoding_restart_at_gaps(store, corpus, clock, options):
    corpus(clock)
    runs = {name: store.train(name, **options) for name in ("gaps", "cut")}
    query = "select probabilities[2] from predictions where dataset = ? order by sequence, unit"
    expected = store.sql(query, ["cut"]).to_series()
    np.testing.assert_allclose(store.sql(query, ["gaps"]).to_series(), expected, atol=1e-6)
    run = runs["gaps"]["run_id"][0]
    np.testing.assert_allclose(store.predict(run, dataset="gaps", split="devel")["p_1"], expected, atol=1e-6)
    assert np.abs(store.predict(run, dataset="closed", split="devel")["p_1"] - expected).max() > 0.1
    for scored in (runs["gaps"], store.score(run, "gaps")):
        assert scored["confusion"].equals(runs["cut"]["confusion"])


def test_auto_validates_with_restarts_at_gaps(store, corpus):
    corpus("time")
    models = [store.model(store.train(name, system="auto")["run_id"][0]) for name in ("gaps", "cut")]
    found, expected = (re.search(r"has UA \S{5}", model.provenance.search["reason"])[0] for model in models)
    assert found == expected


def test_segments_end_at_gaps_but_words_have_none(store, corpus, commit, sequence):
    corpus("time")
    model = store.model(store.train("gaps", system="a")["run_id"][0])
    flat = {"y": np.ones(6), "x": np.full(6, 3.0)}
    time = np.array([0, 0.1, 0.2, 0.4, 0.5, 0.6])
    commit(
        sequence("frames", frame=np.array([0, 2, 4, 6, 10, 12]), **flat),
        sequence("times", time=time, **flat),
        sequence("words", time=time + (time > 0.3) * 50, spans=True, **flat),
    )
    found = store.predict(model, dataset="d", segments=True)
    assert found.select("sequence", "start_unit", "length", pl.col("start", "end").round(6)).rows() == [
        ("frames", 0, 4, None, None),
        ("frames", 4, 2, None, None),
        ("times", 0, 3, 0, 0.3),
        ("times", 3, 3, 0.4, 0.7),
        ("words", 0, 6, 0, 50.7),
    ]
    assert store.predict(model, dataset="d").columns == [
        *("sequence", "unit", "time", "predicted", "name", "p_0", "p_1")
    ]


def test_a_delay_pairs_units_that_share_a_time_in_order(store, commit, sequence):
    y = np.random.default_rng(0).integers(0, 3, 60).astype(float)
    commit(*(sequence(name, y, split=name, time=np.arange(60) // 2 / 10) for name in ("train", "devel")))
    store.train("d", system="one-stage", delay=0.2)
    scored = store.sql("select level from predictions order by unit").to_series().to_list()
    assert scored == [*y[4:], None, None, None, None]


def test_a_model_refuses_a_plainly_different_rate(store, commit, sequence):
    y = np.arange(60) // 10 % 2.0

    def at(step, name, split="devel"):
        return sequence(name, y, x=y + len(name), split=split, time=np.arange(60) * step)

    spec = IngestSpec(units="1").to_dict()
    commit(at(1, "a", "train"), at(0.8, "bb", "train"), at(1.4, "ccc"), spec=lambda _: spec)
    run = store.train("d", system="a", columns="x", register="m")["run_id"][0]
    model = store.model(run)
    assert (model.inputs.steps, model.inputs.spec) == (pytest.approx((0.8, 1)), spec)
    assert len(store.predict(run, dataset="d")) == 180
    commit(at(0.02, "fast"))
    message = r"0\.8 to 1 s \(1 to 1\.25 Hz\).*0\.02 s \(50 Hz\) in fast\. .*--units SECONDS"
    for refused in (lambda: store.predict(run, dataset="d"), lambda: store.score(run, "d")):
        with pytest.raises(InputError, match=message):
            refused()
    assert len(store.predict(run, dataset="d", where="sequence <> 'fast'")) == 180
    (row,) = store.retrain(run, register="m", holdout="devel").to_dicts()
    assert not row["promoted"]
    assert "50 Hz" in row["reason"]
