from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from hmmlearn.hmm import CategoricalHMM

from affstore.models.emissions import Mixtures, Table
from affstore.models.hmm import Chain, Evidence, bounds_of
from affstore.models.votes import outcomes, tally


def random_hmm(seed, levels):
    random = np.random.default_rng(seed)
    chain = Chain(random.random(levels) * 50, random.random((levels, levels)) * 30 + 40 * np.eye(levels))
    return chain, Table(random.dirichlet(np.ones(5), levels)), random


@pytest.mark.parametrize("levels", [2, 4])
def test_viterbi_and_posteriors_match_hmmlearn(levels):
    chain, table, random = random_hmm(levels, levels)
    peer = CategoricalHMM(levels)
    peer.startprob_, peer.transmat_, peer.emissionprob_ = chain.start, chain.transitions, table.probabilities
    lengths, channels = [1, 300, 2, 2000], random.integers(0, 5, (3, 2303))
    paths = chain.decode([table.evidence(symbols) for symbols in channels], bounds_of(lengths))
    for path, symbols in zip(paths, channels, strict=True):
        assert np.array_equal(path, peer.predict(symbols[:, None], lengths))
        found = chain.posteriors(table.evidence(symbols), bounds_of(lengths))
        np.testing.assert_allclose(found, peer.predict_proba(symbols[:, None], lengths), atol=1e-9)


@pytest.mark.parametrize("seed", range(10))
def test_viterbi_finds_the_best_of_every_path(seed):
    chain, _, random = random_hmm(seed, 3)
    logs = random.normal(size=(6, 3))
    logs[2] = np.nan  # a unit with no features

    def score(path):
        steps = chain.transitions[path[:-1], path[1:]]
        return np.log(chain.start[path[0]]) + np.log(steps).sum() + np.nansum(logs[range(6), path])

    assert tuple(chain.decode([Evidence.of(logs)], bounds_of([6]))[0]) == max(
        product(range(3), repeat=6), key=score
    )


@pytest.mark.parametrize("lag", [0, 1, 4, 50])
def test_online_is_the_posterior_of_the_sequence_cut_after_the_lag(lag):
    chain, table, random = random_hmm(0, 3)
    symbols = random.integers(0, 5, 20)
    found = replace(chain, decoder="online", lag=lag).posteriors(table.evidence(symbols), bounds_of([20]))
    for unit in range(20):
        seen = symbols[: unit + lag + 1]
        np.testing.assert_allclose(
            found[unit], chain.posteriors(table.evidence(seen), bounds_of([len(seen)]))[unit]
        )


def test_tables_are_counts_plus_one_and_skip_unlabelled_units_and_breaks():
    levels = np.array([0, 0, 1, -1, 1, 1, 0], "i1")
    chain = Chain.count(levels, np.array([0, 1, 1, 1, 1, 1, 0], bool), 2)
    np.testing.assert_allclose(chain.start, [4 / 8, 4 / 8])
    np.testing.assert_allclose(chain.transitions, [[2 / 4, 2 / 4], [1 / 3, 2 / 3]])
    table = Table.count(np.array([2, 2, 0, 1, -1, 0, 1]), levels, 3, 2)
    np.testing.assert_allclose(table.probabilities, [[1 / 6, 2 / 6, 3 / 6], [3 / 5, 1 / 5, 1 / 5]])


def test_with_two_levels_the_symbol_counts_level_zero_and_a_tie_is_low():
    votes = np.random.default_rng(0).integers(0, 2, (200, 20)).astype("i1")
    winners, symbols = tally(votes, np.ones(2))
    ones, k = votes.cumsum(axis=1), np.arange(1, 21)
    assert np.array_equal(symbols.T, k - ones)
    assert np.array_equal(winners.T, ones > k / 2)


@pytest.mark.parametrize(("voters", "levels"), [(1, 3), (4, 3), (5, 4), (3, 6)])
def test_symbols_number_exactly_the_outcomes_that_can_occur(voters, levels):
    votes = np.array(list(product(range(levels), repeat=voters)), "i1")
    symbols = tally(votes, np.ones(levels)).symbols[-1]
    assert set(symbols) == set(range(len(outcomes(voters, levels))))
    for row, symbol in zip(votes, symbols, strict=True):
        assert outcomes(voters, levels)[symbol] == (np.bincount(row).argmax(), np.bincount(row).max())


def test_mixtures_recover_the_likelihood_ratio_of_known_gaussians():
    levels = np.repeat(np.int8([0, 1]), 8000)
    odds = np.random.default_rng(0).normal(levels * 2.0 - 1)
    mixtures = Mixtures.fit(np.column_stack([-odds / 2, odds / 2]), levels, 0)
    table, _ = mixtures.evidence(np.array([[0, -1], [0, 0], [0, 0.5], [np.nan, np.nan]]))
    np.testing.assert_allclose(table[:4, 1] - table[:4, 0], [-2, 0, 1, 0], atol=0.15)
