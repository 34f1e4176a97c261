import numpy as np
import pytest
from hmmlearn.hmm import CategoricalHMM
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier, NearestNeighbors
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.utils.estimator_checks import check_estimator

from affstore import InputError, MultiStageClassifier, SupervisedHMM, make_dataset
from affstore.models.trees import Trees

UNITS = 150


@pytest.fixture(scope="module")
def data():
    """Features and ratings of 18 training and 6 held-out sequences."""
    table = make_dataset(units=UNITS, features=8, signal=1.0, seed=3)
    return (
        *np.split(table.select("^f.*$").to_numpy(), [18 * UNITS]),
        *np.split(table["arousal"].to_numpy(), [18 * UNITS]),
    )


def fit_predict(data, cuts=(0,), **options):
    train, held_out, ratings, truth = data
    model = MultiStageClassifier(**options).fit(
        train, np.digitize(ratings, cuts), [UNITS] * 18, np.arange(18) // 3
    )
    return model.predict(held_out, [UNITS] * 6, np.arange(6) // 3), np.digitize(truth, cuts)


def counted_hmm(symbols, levels, n_symbols):
    """The method's HMM, built apart from the package."""
    pairs, emissions, by_sequence = np.ones((2, 2)), np.ones((2, n_symbols)), levels.reshape(-1, UNITS)
    np.add.at(pairs, (by_sequence[:, :-1], by_sequence[:, 1:]), 1)
    np.add.at(emissions, (levels, symbols), 1)
    hmm = CategoricalHMM(2)
    hmm.startprob_ = (np.bincount(levels) + 1) / (len(levels) + 2)
    hmm.transmat_, hmm.emissionprob_ = (
        table / table.sum(axis=1, keepdims=True) for table in (pairs, emissions)
    )
    return lambda seen: hmm.predict(seen[:, None], [UNITS] * (len(seen) // UNITS))


def test_the_four_systems_match_scikit_learn_with_hmmlearn(data):
    train, held_out, ratings, _ = data
    levels, count = (ratings > 0).astype(int), len(train)
    scaled = (
        StandardScaler()
        .fit(train.astype(float))
        .transform(np.vstack([train, held_out]).astype(float))
        .astype("f4")
    )
    found = NearestNeighbors(n_neighbors=8, algorithm="ball_tree").fit(scaled[:count]).kneighbors(scaled)[1]
    zeros = {k: (levels[found[:, :k]] == 0).sum(axis=1) for k in range(4, 9)}
    votes = {k: (k - zeros[k] > k / 2).astype(int) for k in zeros}
    paths = {k: counted_hmm(zeros[k][:count], levels, k + 1)(zeros[k]) for k in zeros}
    expected = {"one-stage": votes[4], "a": paths[4]}
    for system, channels in (("b", paths), ("c", votes)):
        said = 5 - sum(channels.values())
        expected[system] = counted_hmm(said[:count], levels, 6)(said)
    for system, levels in expected.items():
        assert np.array_equal(fit_predict(data, system=system, k="4:8")[0], levels[count:]), system


@pytest.mark.parametrize("system", ["one-stage", "a", "b", "c", "pooled", "auto"])
def test_every_system_takes_four_levels(data, system):
    predicted, truth = fit_predict(data, (-0.7, 0, 0.7), system=system)
    assert set(predicted) == {0, 1, 2, 3}
    # Moving the answers along in time keeps their shares and runs, and leaves only chance.
    by_chance = [balanced_accuracy_score(truth, np.roll(predicted, shift)) for shift in range(50, 850, 10)]
    assert balanced_accuracy_score(truth, predicted) > max(by_chance)


@pytest.mark.parametrize(
    ("classifier", "peer"),
    [
        ("logistic", LogisticRegression(tol=1e-8)),
        ("svm", SVC()),
        (GaussianNB(), GaussianNB()),
        ("knn", KNeighborsClassifier(9)),
    ],
)
def test_one_stage_is_the_plain_classifier(data, classifier, peer):
    train, held_out, ratings, _ = data
    scaler, cuts = StandardScaler().fit(train), (-0.5, 0.5)
    expected = peer.fit(scaler.transform(train), np.digitize(ratings, cuts)).predict(
        scaler.transform(held_out)
    )
    assert np.mean(fit_predict(data, cuts, system="one-stage", classifier=classifier)[0] == expected) > 0.995


@pytest.mark.parametrize(
    ("peer", "cuts"), [(LGBMClassifier, (0,)), (LGBMClassifier, (0, 1)), (LGBMRegressor, (-1, 0, 1))]
)
def test_trees_answer_as_lightgbms_do(data, peer, cuts):
    train, held_out, ratings, _ = data
    booster = peer(n_estimators=8, n_jobs=1, verbosity=-1).fit(train, np.digitize(ratings, cuts)).booster_
    np.testing.assert_allclose(
        Trees.of(booster).decision_function(held_out).squeeze(), booster.predict(held_out, raw_score=True)
    )


@pytest.mark.parametrize("classifier", ["logistic", "boosting", ["knn", "logistic"]])
@pytest.mark.parametrize("system", ["a", "b", "c"])
def test_an_hmm_steadies_any_first_stage(data, classifier, system):
    alone, truth = fit_predict(data, system="one-stage", classifier=classifier)
    decoded, _ = fit_predict(data, system=system, classifier=classifier)
    assert np.count_nonzero(np.diff(decoded)) < 0.8 * np.count_nonzero(np.diff(alone))
    assert np.mean(decoded == truth) > 0.7


@pytest.mark.parametrize(
    "options", [{"emissions": "held-out", "k": 1}, {"classifier": KNeighborsClassifier(1), "k": 1}]
)
def test_held_out_emissions_expose_a_first_stage_that_only_memorises(options):
    random = np.random.default_rng(0)
    features, levels = random.normal(size=(1200, 3)), np.arange(1200) // 50 % 2
    sure = MultiStageClassifier("a", k=1).fit(features, levels, [200] * 6).predict_proba(features + 0.01)
    honest = (
        MultiStageClassifier("c", **options).fit(features, levels, [200] * 6).predict_proba(features + 0.01)
    )
    assert sure.max(axis=1).mean() > 0.95
    assert honest.max(axis=1).mean() < 0.75


@pytest.mark.parametrize(
    "options",
    [{"system": "one-stage"}, {"system": "c"}, {"system": "a", "decoder": "viterbi"}]
    + [{"system": "one-stage", "classifier": one} for one in ("logistic", KNeighborsClassifier(15))],
)
def test_balance_finds_a_rare_level(data, options):
    plain, truth = fit_predict(data, (1.2,), **options)
    balanced, _ = fit_predict(data, (1.2,), balance=True, **options)
    assert balanced[truth == 1].mean() > plain[truth == 1].mean()


def test_the_posterior_decoder_takes_each_units_likeliest_level(data):
    train, held_out, ratings, _ = data
    model = MultiStageClassifier("a", decoder="posterior").fit(train, ratings > 0)
    assert np.array_equal(model.predict(held_out), model.predict_proba(held_out).argmax(axis=1))
    assert not np.array_equal(
        model.predict(held_out),
        clone(model).set_params(decoder="viterbi").fit(train, ratings > 0).predict(held_out),
    )


@pytest.mark.parametrize("system", ["a", "b", "c", "auto"])
def test_online_answers_ignore_what_comes_after_the_lag(data, system):
    train, held_out, ratings, _ = data
    model = MultiStageClassifier(system, scale="subject", decoder="online", lag=3).fit(
        train, ratings > 0, [UNITS * 6] * 3
    )
    changed = held_out.copy()
    changed[100:] = changed[100:][::-1] * 5
    before, after = model.predict_proba(held_out), model.predict_proba(changed)
    assert np.array_equal(before[:97], after[:97])
    assert not np.array_equal(before[97:110], after[97:110])


def test_units_with_no_features_are_bridged_or_take_the_commonest_level():
    levels = np.repeat([0, 1, 0], [60, 30, 60])
    features = levels[:, None] + np.random.default_rng(0).normal(0, 0.1, (150, 2))
    lost = features.copy()
    lost[70:75] = np.nan
    for system, level in (("one-stage", 0), ("a", 1), ("b", 1), ("c", 1), ("auto", 1)):
        assert set(MultiStageClassifier(system).fit(lost, levels).predict(lost)[70:75]) == {level}


def test_the_supervised_hmm_matches_counted_tables_in_hmmlearn():
    random = np.random.default_rng(0)
    levels = np.arange(UNITS * 4) // 23 % 2
    symbols = levels + random.integers(0, 4, len(levels))
    model = SupervisedHMM().fit(symbols[:, None], np.array(["calm", "tense"])[levels], [UNITS] * 4)
    assert np.array_equal(
        model.predict(symbols[:, None], [UNITS] * 4) == "tense", counted_hmm(symbols, levels, 5)(symbols)
    )
    with pytest.raises(InputError, match="add up to the 600 rows"):
        model.predict(symbols[:, None], [10, 20])
    with pytest.raises(InputError, match="whole numbers"):
        model.predict([[0.5]])


ORDERED = dict.fromkeys(
    ["check_methods_sample_order_invariance", "check_methods_subset_invariance"],
    "a row's answer depends on its neighbours in time",
)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("estimator", "inapplicable"),
    [
        (MultiStageClassifier("one-stage", k=3), {}),
        (MultiStageClassifier(k="2:3", decoder="posterior"), ORDERED),
        (SupervisedHMM(decoder="posterior"), ORDERED),
    ],
)
def test_scikit_learns_checks(estimator, inapplicable):
    results = check_estimator(estimator, expected_failed_checks=inapplicable, on_fail=None)
    assert len(results) > 40
    assert [(one["check_name"], one["exception"]) for one in results if one["status"] == "failed"] == []
