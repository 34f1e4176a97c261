"""The estimators inside scikit-learn's model selection."""

import numpy as np
import polars as pl
import pytest
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    LeaveOneGroupOut,
    cross_val_predict,
    cross_val_score,
)

from affstore import InputError, MultiStageClassifier, SupervisedHMM


@pytest.fixture
def data(lab, people):
    """Six subjects with two sequences each, which have gaps and unlabelled stretches."""
    table = people(6, 2, 100, signal=0.8, offset=1).filter(pl.int_range(pl.len()) % 25 > 1)
    lab.ingest(table.with_columns(pl.when(pl.int_range(pl.len()) % 30 > 5).then("y")), "e", label="y")
    return lab.arrays("e", as_frame=True)


@pytest.mark.parametrize("convert", [pl.DataFrame, pl.DataFrame.to_pandas])
def test_cross_validation_gives_what_train_gives(lab, data, convert):
    features, model = convert(data.features), MultiStageClassifier(scale="subject")
    folds = {"groups": features["subject"], "cv": LeaveOneGroupOut()}
    lab.train("e", system="b", scale="subject", cv="subject")
    expected = lab.sql("select predicted from predictions order by sequence, unit").to_series()
    assert cross_val_predict(model, features, data.levels, **folds).tolist() == expected.to_list()
    scores = lab.sql("select wa from subject_scores order by subject").to_series().to_list()
    assert cross_val_score(model, features, data.levels, **folds) == pytest.approx(scores)


def test_a_grid_search_finds_the_hmm(data):
    grid = {"system": ["one-stage", "b"], "k": ["3:6", "9:20"]}
    search = GridSearchCV(MultiStageClassifier(), grid, cv=GroupKFold(3), error_score="raise")
    search.fit(data.features, data.levels, groups=data.features["subject"])
    assert (search.best_params_["system"], search.classes_.tolist()) == ("b", [0, 1])


def test_folds_that_cut_a_sequence_are_refused(data):
    with pytest.raises(InputError, match="GroupKFold"):
        cross_val_score(MultiStageClassifier(), data.features, data.levels, error_score="raise")


def test_a_subjects_number_and_the_time_are_no_features(people):
    table = people(3).drop("sequence").with_columns(pl.col("subject").str.slice(1).cast(int))
    model = MultiStageClassifier().fit(table.drop("y"), table["y"])
    assert model.feature_names_in_.tolist() == ["f0", "f1", "f2", "f3"]


def test_the_supervised_hmm_takes_a_frame_too(data):
    symbols = data.features.with_columns((pl.col("^f.$") > 0.4).cast(int))
    model = SupervisedHMM().fit(symbols, data.levels)
    pairs = pl.DataFrame({"a": data.levels[:-1], "b": data.levels[1:]})
    pairs = pairs.filter(
        (symbols["unit"] > 0)[1:] & ~symbols["after_gap"][1:], pl.min_horizontal("a", "b") >= 0
    )
    counts = pairs.group_by("a", "b").len().sort("a", "b")["len"].to_numpy().reshape(2, 2) + 1
    np.testing.assert_allclose(model.transitions_, counts / counts.sum(axis=1, keepdims=True))
    assert model.classes_.tolist() == [0, 1]


@pytest.mark.parametrize(
    ("values", "options", "classes"),
    [
        ([-1, 0, 1], {}, [0, 1]),
        ([-1, 0, 1], {"unlabelled": None}, [-1, 0, 1]),
        ([-1, 1], {}, [-1, 1]),
        ([-2, -1, 0], {}, [-2, -1, 0]),
        ([0, 1, 9], {"unlabelled": 9}, [0, 1]),
    ],
)
def test_minus_one_is_unlabelled_only_beside_levels(values, options, classes):
    y = np.repeat(values, 30)
    model = MultiStageClassifier("a", **options).fit(y[:, None], y)
    assert (model.classes_.tolist(), model.score(y[:, None], y)) == (classes, 1)
