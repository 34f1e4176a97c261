"""Context. All the data is synthetic."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

from affstore import InputError, MultiStageClassifier, OptionError
from affstore.models import context as module
from affstore.models.context import Context
from affstore.models.readers import only


def by_pandas(vectors, stretches, width, lag):
    """The window is centred as pandas centres it, and cut at the lag."""
    frame, rows = pd.DataFrame(vectors).dropna(), []
    for unit in frame.index:
        window = frame.loc[unit - width // 2 : unit + min((width - 1) // 2, lag)]
        window = window[stretches[window.index] == stretches[unit]]
        slope = np.polyfit(window.index, window, 1)[0] if len(window) > 1 else np.zeros(window.shape[1])
        rows.append([*window.mean(), *window.std(ddof=0), *(slope * len(window) / 12**0.5)])
    return np.array(rows)


@pytest.mark.parametrize(("lag", "batch"), [(None, 1), (None, 500), (0, 7), (3, 13)])
def test_context_equals_pandas_whatever_the_batches(monkeypatch, lag, batch):
    monkeypatch.setattr(module, "BATCH_CELLS", 100)
    random, lengths = np.random.default_rng(0), [1, 40, 3, 56]
    vectors = random.normal(size=(100, 2)).astype(np.float32)
    vectors[random.random(100) < 0.15] = vectors[60:75] = np.nan
    present, wanted = np.flatnonzero(~np.isnan(vectors[:, 0])), random.random(100) < 0.4

    def read(mask):
        return only(
            mask, ((rows, vectors[rows]) for rows in np.split(present, range(batch, len(present), batch)))
        )

    batches = Context((4, 17), 2, lag).batches(read, wanted, np.cumsum([0, *lengths]))
    rows, found = map(np.concatenate, zip(*batches, strict=True))
    stretches = np.repeat(range(4), lengths)
    parts = [by_pandas(vectors, stretches, width, 99 if lag is None else lag) for width in (4, 17)]
    assert np.array_equal(rows, present[wanted[present]])
    np.testing.assert_allclose(found, np.hstack([vectors[present], *parts])[wanted[present]], atol=1e-5)


@pytest.fixture
def shaking(people):
    """The label changes only how much the features move, so one unit says next to nothing."""
    return people(signal=0, stay=0.98).with_columns(pl.col("^f.$") * (1 + pl.col("y")))


def test_context_finds_a_label_that_only_the_spread_shows(store, shaking):
    store.ingest(shaking, "d", label="y")
    options = {"system": "one-stage", "classifier": "logistic", "track": False}
    assert store.train("d", **options)["ua"][0] < 0.6
    assert store.train("d", context="9,17", **options)["ua"][0] > 0.85


def test_context_crosses_neither_a_gap_nor_a_sequences_end(shaking):
    table = shaking.with_columns(time=pl.col("time") + (pl.col("time") >= 10) * 5)
    model = MultiStageClassifier("one-stage", classifier="logistic", context=33).fit(
        table.drop("y"), table["y"]
    )
    kept = table.select((pl.col("subject") == "P03") & (pl.col("time") < 10)).to_series()
    changed = table.with_columns(pl.when(kept).then(pl.col("^f.$")).otherwise(0))
    before, after = (model.predict_proba(one.drop("y"))[kept] for one in (table, changed))
    np.testing.assert_allclose(before, after, atol=1e-6)


@pytest.mark.parametrize(
    "options",
    [
        {"system": "b", "k": "3:5", "lag": 2},
        {"system": "one-stage", "classifier": "boosting", "lag": 0},
        {"system": "pooled", "classifier": "logistic", "run_lengths": True, "smoothing": 0.5, "lag": 11},
        {"system": "a", "target": "value", "lag": 11},
        {"system": "auto", "target": "value", "scale": "subject", "lag": 3},
    ],
)
def test_a_saved_model_streams_what_was_scored_and_sees_nothing_past_the_lag(lab, shaking, options):
    y = (pl.int_range(pl.len()) + pl.col("y")) // 9 % 2  # regular runs, so that there are phases
    table = shaking.with_columns(y=y if "run_lengths" in options else pl.col("y")).head(800)
    lab.ingest(table, "e", label="y")
    (run,) = lab.train("e", context="4,17", decoder="online", cv=2, **options)["run_id"]
    model, features = lab.model(run), table.select("^f.$").head(80).to_numpy().copy()
    features[[0, 30, 31, 79]] = np.nan
    expected, stream, answers = model.predict(features), model.stream(), []
    for unit, row in enumerate(features):
        answers += stream.push(row)
        assert len(answers) >= unit + 1 - options["lag"]
    answers += stream.close()
    assert [answer.unit for answer in answers] == list(range(80))
    wanted = expected.expected_value if model.predicts_values else expected.probabilities
    np.testing.assert_allclose([answer[-1] for answer in answers], wanted, atol=1e-5)


def test_wide_features_take_their_context_after_pca(lab, client):
    table = lab.arrays("d", "arousal").features.astype(float)
    options = {"dimension": "arousal", "system": "a", "cv": 2, "components": 3, "context": [5]}
    (run,) = lab.train("d", **options)["run_id"]
    assert lab.model(run).pipeline.first_stages[0].classifiers[0].pool.vectors.shape[1] == 3 + 3 * 3
    variances = np.linalg.eigvalsh(np.corrcoef(table.T))
    explained = client.get_run(run).data.metrics["explained_variance"]
    assert explained == pytest.approx(variances[-3:].sum() / variances.sum())


@pytest.mark.parametrize("context", [1, "5;17", -3, 2.5, 10**9])
def test_a_bad_width_is_refused(lab, context):
    with pytest.raises(OptionError, match="--context is none, or numbers of units"):
        lab.train("d", context=context)


def test_very_many_features_get_no_context_without_pca():
    features, levels = np.random.default_rng(0).normal(size=(60, 1001)), np.arange(60) // 5 % 2
    options = {"components": "none", "classifier": "logistic"}
    assert MultiStageClassifier("auto", **options).fit(features, levels).choice_["context"] == []
    with pytest.raises(InputError, match="Reduce them with --components"):
        MultiStageClassifier(context=5, **options).fit(features, levels)
