"""Counting votes, of neighbours or of channels, for every number of voters at once.

The observation that a vote passes on is the winning level with its count. The symbols are numbered so that,
with two levels, the symbol is the number of votes for level 0 (Meng & Bianchi-Berthouze 2014, Eq. 4).
"""

from functools import cache
from typing import NamedTuple

import numpy as np
from numba import njit


class Tally(NamedTuple):
    """Row m - 1 is for the first m voters. A unit with no votes has -1."""

    winners: np.ndarray  # (voters, units), by weighted votes; a tie is the lower level (Eq. 3)
    symbols: np.ndarray  # (voters, units)


def tally(votes: np.ndarray, weights: np.ndarray) -> Tally:
    """`votes` is (units, voters) levels, with a row of -1 for a unit that has none."""
    return Tally(*_tally(np.ascontiguousarray(votes), weights, _numbering(votes.shape[1], len(weights))))


@cache
def outcomes(voters: int, n_levels: int) -> list[tuple[int, int]]:
    """Every (winner, count) that can occur, in the order of their symbols."""

    def counts(winner: int) -> range:  # it must beat the levels below it, and tie with those above
        return range(-(-(voters + winner) // n_levels), voters + 1)

    higher = [(winner, count) for winner in range(n_levels - 1, 0, -1) for count in reversed(counts(winner))]
    return higher + [(0, count) for count in counts(0)]


@cache
def _numbering(most_voters: int, n_levels: int) -> np.ndarray:
    """(voters - 1, winner): the symbol of a unanimous vote. Other counts follow on from it."""
    unanimous = np.zeros((most_voters, n_levels), np.int32)
    for voters in range(1, most_voters + 1):
        sizes = voters + 1 + (voters + np.arange(n_levels)) // -n_levels
        unanimous[voters - 1] = np.cumsum(sizes[::-1])[::-1] - sizes
        unanimous[voters - 1, 0] = sizes.sum() - 1
    return unanimous


@njit(cache=True, nogil=True)
def _tally(votes: np.ndarray, weights: np.ndarray, unanimous: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    units, voters = votes.shape
    winners, symbols = np.full((voters, units), -1, np.int8), np.full((voters, units), -1, np.int32)
    counts = np.empty(len(weights), np.int64)
    for unit in range(units):
        if votes[unit, 0] < 0:
            continue
        counts[:] = 0
        most = winner = 0
        for voter in range(voters):
            level = votes[unit, voter]
            counts[level] += 1
            if counts[level] > counts[most] or (counts[level] == counts[most] and level < most):
                most = level
            worth, leading = counts[level] * weights[level], counts[winner] * weights[winner]
            if worth > leading or (worth == leading and level < winner):
                winner = level
            dissent = voter + 1 - counts[most]
            winners[voter, unit] = winner
            symbols[voter, unit] = unanimous[voter, most] + (dissent if most else -dissent)
    return winners, symbols
