"""What the later stages see of a classifier, and the work that the systems of a sweep share."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from affstore.models.emissions import Emissions
from affstore.models.hmm import HMM


class Channel(Protocol):
    """One first-stage answer for each unit: k-NN's at one k, or a learner's."""

    @property
    def present(self) -> np.ndarray:
        """Whether each unit has features."""

    @property
    def observation(self) -> np.ndarray:
        """What an HMM observes: the symbol of a vote, or decision values."""

    @property
    def decision(self) -> np.ndarray:
        """The winning level, or -1 where not present."""

    def shares(self) -> np.ndarray:
        """(units, levels) that sum to 1, or NaN where not present."""

    def log_ratios(self) -> np.ndarray:
        """log P(level | unit) / P(level) up to a constant, or NaN where not present."""

    def fit_emissions(self, levels: np.ndarray, seed: int) -> Emissions: ...


class Output(Protocol):
    """One classifier's answers on one view."""

    @property
    def present(self) -> np.ndarray: ...

    def channels(self, ks: range) -> Sequence[Channel]:
        """k-NN has a channel for each k. A learner has one, whatever the ks."""


@dataclass(frozen=True, eq=False)
class Estimates:
    """A regressor's output. No HMM observes it, so it has no channels."""

    values: np.ndarray  # NaN for a unit with no features

    @property
    def present(self) -> np.ndarray:
        return ~np.isnan(self.values)

    def channels(self, ks: range) -> Sequence[Channel]:
        return []


class ChannelDecoder:
    """Decodes channels over stacked sequences, each only once."""

    def __init__(self, hmm: HMM, offsets: np.ndarray) -> None:
        # Online, a channel's HMM looks no unit ahead. The lag and the smoothing weight are the last HMM's.
        self.hmm = replace(hmm, lag=0, smoothing=1.0)
        self.offsets = offsets
        self._paths: dict[tuple[Channel, Emissions], np.ndarray] = {}

    def decode(self, channel: Channel, emissions: Emissions) -> np.ndarray:
        """The channel's levels. Where a unit has no features the HMM only bridges it, so it gets -1."""
        if (channel, emissions) not in self._paths:
            path = self.hmm.decode(emissions.log_likelihood(channel.observation), self.offsets)
            self._paths[channel, emissions] = np.where(channel.present, path, np.int8(-1))
        return self._paths[channel, emissions]


class Training:
    """One dimension's training units as the later stages see them. It fits each channel's emissions once."""

    def __init__(
        self, hmm: HMM, outputs: Sequence[Output], levels: np.ndarray, offsets: np.ndarray, seed: int
    ) -> None:
        self.hmm = hmm
        self.outputs = outputs
        self.levels = levels
        self.decoder = ChannelDecoder(hmm, offsets)
        self._seed = seed
        self._emissions: dict[Channel, Emissions] = {}

    def emissions(self, channel: Channel) -> Emissions:
        if channel not in self._emissions:
            self._emissions[channel] = channel.fit_emissions(self.levels, self._seed)
        return self._emissions[channel]
