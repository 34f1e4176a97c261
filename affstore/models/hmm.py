"""An HMM whose states are the levels, counted from labels (Meng & Bianchi-Berthouze 2014, IV-E)."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from affstore.models import recursions


class Evidence(NamedTuple):
    """Unit t's log likelihood under each level is `table[symbols[t]]`. The symbol -1 is no evidence."""

    table: np.ndarray  # its last row is zeros
    symbols: np.ndarray

    @classmethod
    def of(cls, log_likelihoods: np.ndarray) -> "Evidence":
        """From (units, levels) values, where NaN is no evidence."""
        table = np.vstack([np.nan_to_num(log_likelihoods), np.zeros(log_likelihoods.shape[1])])
        return cls(table, np.arange(len(log_likelihoods), dtype=np.int32))

    @classmethod
    def together(cls, parts: Sequence["Evidence"]) -> "Evidence":
        """Sources that are taken to be independent, given the level."""
        return (
            parts[0]
            if len(parts) == 1
            else cls.of(np.sum([part.table[part.symbols] for part in parts], axis=0))
        )

    def times(self, weight: float) -> "Evidence":
        return Evidence(self.table * weight, self.symbols)

    def likelihoods(self) -> np.ndarray:
        """Up to a factor for each unit. None is 0, as the chain may rule out the likeliest level."""
        return np.exp(np.maximum(self.table - self.table.max(axis=1, keepdims=True), -300))[self.symbols]


@dataclass(frozen=True)
class Chain:
    """How levels follow one another, and how a sequence of evidence is decoded."""

    level_counts: np.ndarray
    pair_counts: np.ndarray
    decoder: str = "viterbi"
    lag: int = 0
    balance: bool = False

    @classmethod
    def count(cls, levels: np.ndarray, follows: np.ndarray, n_levels: int) -> "Chain":
        """`follows` says whether each unit comes straight after the one before it in the same sequence."""
        previous = np.where(follows, np.roll(levels, 1), -1)
        level_counts = np.bincount(levels[levels >= 0], minlength=n_levels)
        return cls(level_counts, count_table(previous, levels, n_levels, n_levels))

    @property
    def start(self) -> np.ndarray:
        return self._possible(self.level_counts)

    @property
    def transitions(self) -> np.ndarray:
        return self._possible(self.pair_counts)

    @property
    def weights(self) -> np.ndarray:
        """What a vote or a probability for each level is worth. Dividing by the prior decides for UA."""
        if not self.balance:
            return np.ones(len(self.level_counts))
        return np.divide(1, self.start, out=np.zeros(len(self.start)), where=self.level_counts > 0)

    def filtering(self) -> "Chain":
        """The chain for an inner stage. Online it looks no unit ahead: the last stage spends the lag."""
        return replace(self, lag=0)

    def decode(self, channels: Sequence[Evidence], bounds: np.ndarray) -> np.ndarray:
        """The levels of each channel's units: (channels, units)."""
        if self.decoder != "viterbi":
            return np.stack([self.decide(self.posteriors(evidence, bounds)) for evidence in channels])
        tables = np.zeros((len(channels), max(len(evidence.table) for evidence in channels), len(self.start)))
        for table, evidence in zip(tables, channels, strict=True):
            table[: len(evidence.table)] = evidence.table
        symbols = np.stack([evidence.symbols for evidence in channels], dtype=np.int32)
        with np.errstate(divide="ignore"):
            start, transitions = map(np.log, self._even() if self.balance else (self.start, self.transitions))
        return recursions.viterbi(start, transitions, tables, symbols, bounds)

    def posteriors(
        self, evidence: Evidence, bounds: np.ndarray, start: np.ndarray | None = None
    ) -> np.ndarray:
        """P(level | what the decoder may see): (units, levels)."""
        lag = self.lag if self.decoder == "online" else -1
        start = self.start if start is None else start
        return recursions.posteriors(start, self.transitions, evidence.likelihoods(), bounds, lag)

    def decide(self, probabilities: np.ndarray) -> np.ndarray:
        return (probabilities * self.weights).argmax(axis=1).astype(np.int8)

    def _possible(self, counts: np.ndarray) -> np.ndarray:
        """Smoothing must not invent a level that training never saw: its flat emissions would often win."""
        table = (counts + 1) * (self.level_counts > 0)
        return table / table.sum(axis=-1, keepdims=True)

    def _even(self) -> tuple[np.ndarray, np.ndarray]:
        """A chain that changes level as often as this one, but favours no level that it has seen."""
        seen = self.level_counts > 0
        changes = (self.pair_counts + self.pair_counts.T) / 2 + 1
        np.fill_diagonal(changes, 0)
        stays = (np.trace(self.pair_counts) / seen.sum() + 1) * np.eye(len(seen))
        table = (changes + stays) * seen
        return seen / seen.sum(), table / table.sum(axis=1, keepdims=True)


def count_table(rows: np.ndarray, columns: np.ndarray, n_rows: int, n_columns: int) -> np.ndarray:
    """Count the (row, column) pairs, leaving out any with a -1."""
    cells = (rows.astype(np.intp) + 1) * (n_columns + 1) + columns + 1
    return np.bincount(cells, minlength=(n_rows + 1) * (n_columns + 1)).reshape(n_rows + 1, -1)[1:, 1:]


def smoothed(counts: np.ndarray) -> np.ndarray:
    """Probabilities along the last axis, after adding 1 to every cell."""
    return (counts + 1) / (counts + 1).sum(axis=-1, keepdims=True)


def bounds_of(lengths: np.ndarray) -> np.ndarray:
    return np.concatenate([[0], np.cumsum(lengths)]).astype(np.int64)
