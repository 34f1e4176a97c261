from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from hmmlearn.hmm import CategoricalHMM

from affstore.models.data import offsets_of
from affstore.models.emissions import Categorical, GaussianMixtures
from affstore.models.hmm import HMM, LogLikelihood, Prior
from affstore.models.votes import Vote, outcomes


def random_hmm(seed, levels):
    random = np.random.default_rng(seed)
    hmm = HMM(Prior(random.random(levels) * 50), random.random((levels, levels)) * 30 + 40 * np.eye(levels))
    return hmm, Categorical(random.dirichlet(np.ones(5), levels)), random


@pytest.mark.parametrize("levels", [2, 4])
def test_viterbi_and_posteriors_match_hmmlearn(levels):
    hmm, table, random = random_hmm(levels, levels)
    peer = CategoricalHMM(levels)
    peer.startprob_, peer.transmat_, peer.emissionprob_ = hmm.start, hmm.transitions, table.probabilities
    lengths, channels = [1, 300, 2, 2000], random.integers(0, 5, (3, 2303))
    for symbols in channels:
        path = hmm.decode(table.log_likelihood(symbols), offsets_of(lengths))
        assert np.array_equal(path, peer.predict(symbols[:, None], lengths))
        found = hmm.posteriors(table.log_likelihood(symbols), offsets_of(lengths))
        np.testing.assert_allclose(found, peer.predict_proba(symbols[:, None], lengths), atol=1e-9)


@pytest.mark.parametrize("seed", range(10))
def test_viterbi_finds_the_best_of_every_path(seed):
    hmm, _, random = random_hmm(seed, 3)
    logs = random.normal(size=(6, 3))
    logs[2] = np.nan  # a unit with no features

    def score(path):
        steps = hmm.transitions[path[:-1], path[1:]]
        return np.log(hmm.start[path[0]]) + np.log(steps).sum() + np.nansum(logs[range(6), path])

    best = max(product(range(3), repeat=6), key=score)
    assert tuple(hmm.decode(LogLikelihood.of(logs), offsets_of([6]))) == best


@pytest.mark.parametrize("lag", [0, 1, 4, 50])
def test_online_is_the_posterior_of_the_sequence_cut_after_the_lag(lag):
    hmm, table, random = random_hmm(0, 3)
    symbols = random.integers(0, 5, 20)
    found = replace(hmm, decoder="online", lag=lag).posteriors(
        table.log_likelihood(symbols), offsets_of([20])
    )
    for unit in range(20):
        seen = symbols[: unit + lag + 1]
        np.testing.assert_allclose(
            found[unit], hmm.posteriors(table.log_likelihood(seen), offsets_of([len(seen)]))[unit]
        )


def test_tables_are_counts_plus_one_and_skip_unlabelled_units_and_breaks():
    levels = np.array([0, 0, 1, -1, 1, 1, 0], "i1")
    hmm = HMM.count(levels, np.array([0, 1, 1, 1, 1, 1, 0], bool), 2)
    np.testing.assert_allclose(hmm.start, [4 / 8, 4 / 8])
    np.testing.assert_allclose(hmm.transitions, [[2 / 4, 2 / 4], [1 / 3, 2 / 3]])
    table = Categorical.count(np.array([2, 2, 0, 1, -1, 0, 1]), levels, 3, 2)
    np.testing.assert_allclose(table.probabilities, [[1 / 6, 2 / 6, 3 / 6], [3 / 5, 1 / 5, 1 / 5]])


def test_with_two_levels_the_symbol_counts_level_zero_and_a_tie_is_low():
    votes = np.random.default_rng(0).integers(0, 2, (200, 20)).astype("i1")
    for k in range(1, 21):
        vote, ones = Vote(votes.T[:k].copy(), 2), votes[:, :k].sum(axis=1)
        assert np.array_equal(vote.observation, k - ones)
        assert np.array_equal(vote.winners(np.ones(2)), ones > k / 2)


@pytest.mark.parametrize(("voters", "levels"), [(1, 3), (4, 3), (5, 4), (3, 6)])
def test_symbols_number_exactly_the_outcomes_that_can_occur(voters, levels):
    votes = np.array(list(product(range(levels), repeat=voters)), "i1")
    symbols = Vote(votes.T.copy(), levels).observation
    assert set(symbols) == set(range(len(outcomes(voters, levels))))
    for row, symbol in zip(votes, symbols, strict=True):
        assert outcomes(voters, levels)[symbol] == (np.bincount(row).argmax(), np.bincount(row).max())


def test_mixtures_recover_the_likelihood_ratio_of_known_gaussians():
    levels = np.repeat(np.int8([0, 1]), 8000)
    odds = np.random.default_rng(0).normal(levels * 2.0 - 1)
    mixtures = GaussianMixtures.fit(np.column_stack([-odds / 2, odds / 2]), levels, 0)
    table, _ = mixtures.log_likelihood(np.array([[0, -1], [0, 0], [0, 0.5], [np.nan, np.nan]]))
    np.testing.assert_allclose(table[:4, 1] - table[:4, 0], [-2, 0, 1, 0], atol=0.15)
