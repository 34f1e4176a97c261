"""A first-stage output seen as channels: k-NN has one for each k, and a learner has one."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from affstore.models.emissions import Emissions, Mixtures, Table
from affstore.models.hmm import Chain
from affstore.models.votes import Tally, outcomes, tally


@dataclass
class Neighbours:
    output: np.ndarray
    chain: Chain

    @property
    def present(self) -> np.ndarray:
        return self.output[:, 0] >= 0

    @cached_property
    def _tally(self) -> Tally:
        return tally(self.output, self.chain.weights)

    def channels(self, ks: Sequence[int]) -> list[int]:
        return list(ks)

    def observation(self, k: int) -> np.ndarray:
        return self._tally.symbols[k - 1]

    def decision(self, k: int) -> np.ndarray:
        return self._tally.winners[k - 1]

    def shares(self, k: int) -> np.ndarray:
        votes = self._counts(k) * self.chain.weights
        return votes / np.where(self.present, votes.sum(axis=1), np.nan)[:, None]

    def log_ratios(self) -> np.ndarray:
        """log P(level | unit) / P(level), with two votes of prior so that none is infinite."""
        k = self.output.shape[1]
        ratios = np.log((self._counts(k) / np.maximum(self.chain.start, 1e-300) + 2) / (k + 2))
        return np.where(self.present[:, None], ratios, np.nan)

    def fit_emissions(self, k: int, levels: np.ndarray, seed: int) -> Emissions:
        return count_votes(self.observation(k), k, levels, len(self.chain.start))

    def _counts(self, k: int) -> np.ndarray:
        return np.column_stack(
            [(self.output[:, :k] == level).sum(axis=1) for level in range(len(self.chain.start))]
        )


@dataclass
class Decisions:
    output: np.ndarray
    chain: Chain

    @property
    def present(self) -> np.ndarray:
        return ~np.isnan(self.output[:, 0])

    def channels(self, ks: Sequence[int]) -> list[int]:
        return [0]

    def observation(self, k: int) -> np.ndarray:
        return self.output

    def decision(self, k: int) -> np.ndarray:
        return np.where(self.present, self.output.argmax(axis=1), -1).astype(np.int8)

    def shares(self, k: int) -> np.ndarray:
        odds = np.exp(self.output - self.output.max(axis=1, keepdims=True))
        return odds / odds.sum(axis=1, keepdims=True)

    def log_ratios(self) -> np.ndarray:
        """For a learner that was fitted with balanced weights. One unit's say is bounded, as k-NN's is."""
        return np.log(self.shares(0) + 0.01)

    def fit_emissions(self, k: int, levels: np.ndarray, seed: int) -> Emissions:
        return Mixtures.fit(self.output, levels, seed)


Source = Neighbours | Decisions


def sources(outputs: Sequence[np.ndarray], chain: Chain) -> list[Source]:
    return [(Neighbours if output.dtype == np.int8 else Decisions)(output, chain) for output in outputs]


def count_votes(symbols: np.ndarray, voters: int, levels: np.ndarray, n_levels: int) -> Table:
    return Table.count(symbols, levels, len(outcomes(voters, n_levels)), n_levels)
