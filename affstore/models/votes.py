"""A vote among neighbours or among channels.

The observation that a vote passes on is the winning level with its count. The symbols are numbered so that,
with two levels, the symbol is the number of votes for level 0 (Meng & Bianchi-Berthouze 2014, Eq. 4).
"""

import math
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from affstore.compiled import compiled
from affstore.models.emissions import Categorical


@dataclass(frozen=True, eq=False)
class Vote:
    ballots: np.ndarray  # (voters, units) levels; -1 for a unit that has no features
    n_levels: int

    @cached_property
    def observation(self) -> np.ndarray:
        """Each unit's symbol, or -1."""
        table = _symbol_table(len(self.ballots), self.n_levels)
        return _look_up(table, *_leaders(self.ballots, np.ones(self.n_levels)))

    def winners(self, weights: np.ndarray) -> np.ndarray:
        """The level with the most weighted votes, or -1. A tie is the lower level (Eq. 3)."""
        return _leaders(self.ballots, weights)[0]

    def counts(self) -> np.ndarray:
        """(units, levels)"""
        return np.column_stack([(self.ballots == level).sum(axis=0) for level in range(self.n_levels)])

    def fit_emissions(self, levels: np.ndarray) -> Categorical:
        n_symbols = len(outcomes(len(self.ballots), self.n_levels))
        return Categorical.count(self.observation, levels, n_symbols, self.n_levels)


@cache
def outcomes(voters: int, n_levels: int) -> list[tuple[int, int]]:
    """Every (winner, count) that can occur, in the order of their symbols."""

    def counts(winner: int) -> range:
        # It must beat the levels below it, and at least tie with those above.
        return range(math.ceil((voters + winner) / n_levels), voters + 1)

    higher = [(winner, count) for winner in range(n_levels - 1, 0, -1) for count in reversed(counts(winner))]
    return higher + [(0, count) for count in counts(0)]


@cache
def _symbol_table(voters: int, n_levels: int) -> np.ndarray:
    """The symbol of each [winner, count]. A count of 0 has -1."""
    table = np.full((n_levels, voters + 1), -1, np.int32)
    for symbol, outcome in enumerate(outcomes(voters, n_levels)):
        table[outcome] = symbol
    return table


@compiled()
def _leaders(ballots: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each unit's winning level and its weighted votes. Units are innermost, so that the loops vectorise."""
    units = ballots.shape[1]
    winners, most, counts = np.full(units, -1, np.int8), np.zeros(units), np.empty(units, np.int16)
    for level in range(len(weights)):
        counts[:] = 0
        for voter in range(len(ballots)):
            for unit in range(units):
                counts[unit] += ballots[voter, unit] == np.int8(level)
        for unit in range(units):
            votes = counts[unit] * weights[level]
            winners[unit] = level if votes > most[unit] else winners[unit]
            most[unit] = max(votes, most[unit])
    return winners, most


@compiled()
def _look_up(table: np.ndarray, winners: np.ndarray, votes: np.ndarray) -> np.ndarray:
    symbols = np.empty(len(winners), np.int32)
    for unit in range(len(winners)):
        symbols[unit] = table[winners[unit], int(votes[unit])]
    return symbols
