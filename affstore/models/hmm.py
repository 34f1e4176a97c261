"""An HMM whose states are the levels, counted from labels (Meng & Bianchi-Berthouze 2014, IV-E)."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from affstore.models import _hmm_kernels
from affstore.models.run_lengths import count_phases, in_phases


class LogLikelihood(NamedTuple):
    """Unit t's log likelihood under each level is `table[symbols[t]]`.

    The table's last row is zeros, so the symbol -1 says nothing about the level.
    """

    table: np.ndarray
    symbols: np.ndarray

    @classmethod
    def of(cls, values: np.ndarray, symbols: np.ndarray | None = None) -> "LogLikelihood":
        """From a row of values for each symbol, or by default for each unit. NaN says nothing."""
        table = np.zeros((len(values) + 1, values.shape[1]))
        np.copyto(table[:-1], values, where=~np.isnan(values))
        return cls(table, np.arange(len(values)) if symbols is None else symbols)

    @classmethod
    def joint(cls, parts: Sequence["LogLikelihood"]) -> "LogLikelihood":
        """Of observations that are taken to be independent, given the level."""
        if len(parts) == 1:
            return parts[0]
        return cls.of(np.sum([part.table[part.symbols] for part in parts], axis=0))

    def likelihoods(self) -> np.ndarray:
        """Up to a factor for each unit. None is 0, as the transitions may rule out the likeliest level."""
        return np.exp(np.maximum(self.table - self.table.max(axis=1, keepdims=True), -300))[self.symbols]


@dataclass(frozen=True, eq=False)
class Prior:
    """How common each level was in training."""

    counts: np.ndarray
    balance: bool = False

    @cached_property
    def probabilities(self) -> np.ndarray:
        return _smoothed(self.counts, self.counts > 0)

    @cached_property
    def inverse(self) -> np.ndarray:
        """1 / probability, and 0 for a level that training never saw."""
        return np.divide(1, self.probabilities, out=np.zeros(len(self.counts)), where=self.counts > 0)

    @cached_property
    def weights(self) -> np.ndarray:
        """What a vote or a probability for each level is worth. Dividing by the prior decides for UA."""
        return self.inverse if self.balance else np.ones(len(self.counts))

    def decide(self, probabilities: np.ndarray) -> np.ndarray:
        return (probabilities * self.weights).argmax(axis=1).astype(np.int8)


@dataclass(frozen=True, eq=False)
class HMM:
    """The start and transition probabilities, and the decoder. Emissions belong to what is observed."""

    prior: Prior
    transition_counts: np.ndarray
    decoder: str = "viterbi"
    lag: int = 0
    smoothing: float = 1.0  # the weight of the other units' evidence, against a unit's own
    phases: np.ndarray | None = None  # for each level, where the lengths of label runs count

    @classmethod
    def count(
        cls,
        levels: np.ndarray,
        contiguous: np.ndarray,
        n_levels: int,
        *,
        decoder: str = "viterbi",
        lag: int = 0,
        balance: bool = False,
        smoothing: float = 1.0,
        run_lengths: bool = False,
    ) -> "HMM":
        """`contiguous` says whether each unit comes straight after the one before it in its sequence."""
        previous = np.where(contiguous, np.roll(levels, 1), -1)
        prior = Prior(np.bincount(levels[levels >= 0], minlength=n_levels), balance)
        phases = count_phases(levels, contiguous, n_levels) if run_lengths else None
        return cls(prior, count_table(previous, levels, n_levels, n_levels), decoder, lag, smoothing, phases)

    @property
    def n_levels(self) -> int:
        return len(self.prior.counts)

    @property
    def start(self) -> np.ndarray:
        return self.prior.probabilities

    @cached_property
    def transitions(self) -> np.ndarray:
        return _smoothed(self.transition_counts, self.prior.counts > 0)

    def decode(self, observed: LogLikelihood, offsets: np.ndarray) -> np.ndarray:
        """Each unit's level. Decoding starts afresh at each of the offsets."""
        if self.decoder != "viterbi":
            return self.prior.decide(self.posteriors(observed, offsets))
        symbols, table = observed.symbols.astype(np.int32, copy=False), self._by_state(observed.table)
        path = _hmm_kernels.viterbi(*self._viterbi_logs, table, symbols, offsets)
        return (
            path
            if self.phases is None
            else np.repeat(np.arange(self.n_levels, dtype=np.int8), self.phases)[path]
        )

    def posteriors(
        self, observed: LogLikelihood, offsets: np.ndarray, belief: np.ndarray | None = None
    ) -> np.ndarray:
        """P(level | what the decoder may see): (units, levels). A `belief` comes from `advance`."""
        lag, likelihoods = self.lag if self.decoder == "online" else -1, observed.likelihoods()
        start, transitions = self._chain
        start = start if belief is None else belief
        found = _hmm_kernels.posteriors(start, transitions, self._by_state(likelihoods), offsets, lag)
        if self.phases is not None:
            found = np.add.reduceat(found, np.cumsum(self.phases) - self.phases, axis=1)
        if self.smoothing == 1:
            return found
        mixed = found**self.smoothing * (self.start * likelihoods) ** (1 - self.smoothing)
        # A unit with no evidence of its own is still bridged.
        return np.where((likelihoods == 1).all(axis=1)[:, None], found, mixed / mixed.sum(axis=1)[:, None])

    def advance(self, belief: np.ndarray | None, observed: LogLikelihood) -> np.ndarray:
        """The belief about the next unit's state, from that about this one unit, or None at the start."""
        start, transitions = self._chain
        filtered = (start if belief is None else belief) * self._by_state(observed.likelihoods())[0]
        return filtered / filtered.sum() @ transitions

    def _by_state(self, by_level: np.ndarray) -> np.ndarray:
        return by_level if self.phases is None else np.repeat(by_level, self.phases, axis=1)

    @cached_property
    def _chain(self) -> tuple[np.ndarray, np.ndarray]:
        """The start and transition probabilities of the states, which are the levels or their phases."""
        return in_phases(self.start, self.transitions, self.phases)

    @cached_property
    def _viterbi_logs(self) -> tuple[np.ndarray, ...]:
        """Log start and log transitions. Under `balance` the level changes as often, but none is favoured."""
        start, transitions = self.start, self.transitions
        if self.prior.balance:
            seen, counts = self.prior.counts > 0, self.transition_counts
            even = (counts + counts.T) / 2
            np.fill_diagonal(even, np.trace(counts) / seen.sum())
            start, transitions = seen / seen.sum(), _smoothed(even, seen)
        with np.errstate(divide="ignore"):
            return tuple(map(np.log, in_phases(start, transitions, self.phases)))


def count_table(rows: np.ndarray, columns: np.ndarray, n_rows: int, n_columns: int) -> np.ndarray:
    """Count the (row, column) pairs, leaving out any with a -1."""
    cells = (rows.astype(np.intp) + 1) * (n_columns + 1) + columns + 1
    return np.bincount(cells, minlength=(n_rows + 1) * (n_columns + 1)).reshape(n_rows + 1, -1)[1:, 1:]


def _smoothed(counts: np.ndarray, seen: np.ndarray) -> np.ndarray:
    """Add 1 to the count of each level that training saw. An unseen one's flat emissions would often win."""
    table = np.where(seen, counts + 1, 0)
    return table / table.sum(axis=-1, keepdims=True)
