"""Run lengths and the smoothing weight. All the data is synthetic."""

import numpy as np
import pytest
from scipy import stats

from affstore import MultiStageClassifier, OptionError
from affstore.models.hmm import HMM
from affstore.models.run_lengths import in_phases


def runs(lengths):
    return np.repeat(np.arange(len(lengths)) % 2, lengths).astype(np.int8)


def counted(levels):
    return HMM.count(levels, np.arange(len(levels)) > 0, 2, run_lengths=True)


def test_phases_recover_the_shape_of_the_run_lengths():
    random = np.random.default_rng(0)
    lengths = np.column_stack([random.geometric(0.05, 3000), 4 + random.negative_binomial(4, 0.2, 3000)])
    assert counted(runs(lengths.ravel())).phases.tolist() == [1, 4]
    assert counted(runs([20] * 12)).phases.tolist() == [1, 1]  # too few runs to tell


def test_a_run_through_the_phases_is_negative_binomial():
    start, chain = in_phases(np.array([0.5, 0.5]), np.array([[0.95, 0.05], [0.1, 0.9]]), np.array([3, 2]))
    ending = [np.linalg.matrix_power(chain[:3, :3], length - 1)[0] @ chain[:3, 3] for length in range(1, 40)]
    np.testing.assert_allclose(ending, stats.nbinom.pmf(np.arange(1, 40) - 3, 3, 0.15), atol=1e-12)
    np.testing.assert_allclose([start.sum(), *chain.sum(axis=1)], 1)


@pytest.fixture
def regular():
    random = np.random.default_rng(1)
    levels = runs(random.integers(12, 18, 400))
    return levels[:, None] + random.normal(0, 1.5, (len(levels), 1)), levels


@pytest.mark.parametrize("decoder", ["posterior", "viterbi"])
def test_regular_runs_are_decoded_better_with_their_lengths(regular, decoder):
    features, levels = regular
    options = {"classifier": "logistic", "evidence_weight": 1, "decoder": decoder}
    plain, timed = (
        MultiStageClassifier("pooled", run_lengths=use, **options)
        .fit(features[:2000], levels[:2000])
        .score(features[2000:], levels[2000:])
        for use in (False, True)
    )
    assert timed > plain + 0.02


def test_with_no_smoothing_a_unit_decides_alone_unless_it_has_no_features(regular):
    features, levels = regular
    options = {"classifier": "logistic", "balance": True}
    model = MultiStageClassifier("pooled", smoothing=0, **options).fit(features, levels)
    alone = MultiStageClassifier("one-stage", **options).fit(features, levels)
    assert np.array_equal(model.predict(features), alone.predict(features))
    assert model.predict([[-9], [np.nan], [-9], [9], [9], [np.nan], [9]]).tolist() == [0, 0, 0, 1, 1, 1, 1]
    with pytest.raises(OptionError, match="cannot go with decoder viterbi"):
        MultiStageClassifier(smoothing=0.5, decoder="viterbi").fit(features, levels)
