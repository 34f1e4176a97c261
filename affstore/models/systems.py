"""The stages after the first (Meng & Bianchi-Berthouze 2014, Fig. 8). Each system is one class.

    one-stage   k-NN
    a           k-NN -> HMM
    b           k-NN at each k -> an HMM for each -> their vote -> HMM
    c           k-NN at each k -> their vote -> HMM
    pooled      the mean of several classifiers' log likelihoods -> HMM. It is not in the papers.

The papers have one classifier. With several, or with several views, each gives an `Output`. Lists here
then have an entry for each output, and the last HMM multiplies their likelihoods.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple, Self

import numpy as np

from affstore.models.channels import ChannelDecoder, Estimates, Output, Training
from affstore.models.config import ModelConfig
from affstore.models.emissions import Emissions
from affstore.models.hmm import HMM, LogLikelihood
from affstore.models.votes import Vote


class Prediction(NamedTuple):
    levels: np.ndarray
    probabilities: np.ndarray | None  # (units, levels)
    featureless: int = 0  # how many of the units had no features


class ValuePrediction(NamedTuple):
    expected_value: np.ndarray
    featureless: int = 0


AnyPrediction = Prediction | ValuePrediction


@dataclass(frozen=True)
class System(ABC):
    name: ClassVar[str]
    has_emissions: ClassVar[bool]  # if so, fitting it needs the first stage's outputs on the training units
    hmm: HMM
    ks: range

    @classmethod
    @abstractmethod
    def fit(cls, config: ModelConfig, training: Training) -> Self: ...

    @abstractmethod
    def predict(
        self, outputs: Sequence[Output], decoder: ChannelDecoder, probabilities: bool
    ) -> AnyPrediction: ...

    def decide(self, probabilities: np.ndarray) -> np.ndarray:
        """The level for each row of this system's probabilities, such as a sequence's mean."""
        return self.hmm.prior.decide(probabilities)


@dataclass(frozen=True)
class OneStage(System):
    """The first stage's own decision. A unit with no features gets the commonest training level."""

    name = "one-stage"
    has_emissions = False

    @classmethod
    def fit(cls, config: ModelConfig, training: Training) -> Self:
        return cls(training.hmm, config.ks)

    def predict(self, outputs: Sequence[Output], decoder: ChannelDecoder, probabilities: bool) -> Prediction:
        channels = [output.channels(self.ks)[0] for output in outputs]
        shares = None
        if probabilities or len(channels) > 1:
            shares = _mean_present([channel.shares() for channel in channels])
            shares[np.isnan(shares[:, 0])] = self.hmm.start
        levels = channels[0].decision if shares is None or len(channels) == 1 else shares.argmax(axis=1)
        return Prediction(np.where(levels < 0, self.hmm.start.argmax(), levels).astype(np.int8), shares)

    def decide(self, probabilities: np.ndarray) -> np.ndarray:
        """Under `balance`, the shares are weighted already."""
        return probabilities.argmax(axis=1).astype(np.int8)


@dataclass(frozen=True)
class Regression(System):
    """`one-stage` for values: the mean of the regressors' estimates, or NaN for a unit with no features."""

    name = "one-stage"
    has_emissions = False

    @classmethod
    def fit(cls, config: ModelConfig, training: Training) -> Self:
        return cls(training.hmm, config.ks)

    def predict(
        self, outputs: Sequence[Output], decoder: ChannelDecoder, probabilities: bool
    ) -> ValuePrediction:
        return ValuePrediction(_mean_present([one.values for one in outputs if isinstance(one, Estimates)]))


@dataclass(frozen=True)
class HMMSystem(System):
    """A system that ends in an HMM. Each says what that HMM observes."""

    @abstractmethod
    def log_likelihood(self, outputs: Sequence[Output], decoder: ChannelDecoder) -> LogLikelihood: ...

    def predict(self, outputs: Sequence[Output], decoder: ChannelDecoder, probabilities: bool) -> Prediction:
        observed = self.log_likelihood(outputs, decoder)
        posteriors = self.hmm.posteriors(observed, decoder.offsets) if probabilities else None
        return Prediction(self.hmm.decode(observed, decoder.offsets), posteriors)


@dataclass(frozen=True)
class SystemA(HMMSystem):
    """Fig. 8(a): an HMM observes k-NN's vote at one k."""

    name = "a"
    has_emissions = True
    emissions: list[Emissions]

    @classmethod
    def fit(cls, config: ModelConfig, training: Training) -> Self:
        channels = [output.channels(config.ks)[0] for output in training.outputs]
        return cls(training.hmm, config.ks, [training.emissions(channel) for channel in channels])

    def log_likelihood(self, outputs: Sequence[Output], decoder: ChannelDecoder) -> LogLikelihood:
        return _joint(self.emissions, [output.channels(self.ks)[0].observation for output in outputs])


@dataclass(frozen=True)
class SystemB(HMMSystem):
    """Fig. 8(b): an HMM decodes each k's channel, and a last HMM observes the vote of those HMMs."""

    name = "b"
    has_emissions = True
    channel_emissions: list[list[Emissions]]
    emissions: list[Emissions]

    @classmethod
    def fit(cls, config: ModelConfig, training: Training) -> Self:
        channel_emissions = [
            [training.emissions(channel) for channel in output.channels(config.ks)]
            for output in training.outputs
        ]
        votes = cls.votes(training.outputs, config.ks, channel_emissions, training.decoder)
        emissions: list[Emissions] = [vote.fit_emissions(training.levels) for vote in votes]
        return cls(training.hmm, config.ks, channel_emissions, emissions)

    def log_likelihood(self, outputs: Sequence[Output], decoder: ChannelDecoder) -> LogLikelihood:
        votes = self.votes(outputs, self.ks, self.channel_emissions, decoder)
        return _joint(self.emissions, [vote.observation for vote in votes])

    @staticmethod
    def votes(
        outputs: Sequence[Output],
        ks: range,
        channel_emissions: list[list[Emissions]],
        decoder: ChannelDecoder,
    ) -> list[Vote]:
        votes = []
        for output, emissions in zip(outputs, channel_emissions, strict=True):
            paths = [decoder.decode(*pair) for pair in zip(output.channels(ks), emissions, strict=True)]
            votes.append(Vote(np.stack(paths), decoder.hmm.n_levels))
        return votes


@dataclass(frozen=True)
class SystemC(HMMSystem):
    """Fig. 8(c): an HMM observes the vote of k-NN's decisions at each k."""

    name = "c"
    has_emissions = True
    emissions: list[Emissions]

    @classmethod
    def fit(cls, config: ModelConfig, training: Training) -> Self:
        votes = cls.votes(training.outputs, config.ks, training.hmm.n_levels)
        return cls(training.hmm, config.ks, [vote.fit_emissions(training.levels) for vote in votes])

    def log_likelihood(self, outputs: Sequence[Output], decoder: ChannelDecoder) -> LogLikelihood:
        votes = self.votes(outputs, self.ks, self.hmm.n_levels)
        return _joint(self.emissions, [vote.observation for vote in votes])

    @staticmethod
    def votes(outputs: Sequence[Output], ks: range, n_levels: int) -> list[Vote]:
        return [
            Vote(np.stack([channel.decision for channel in output.channels(ks)]), n_levels)
            for output in outputs
        ]


@dataclass(frozen=True)
class Pooled(HMMSystem):
    """An HMM takes the classifiers' own probabilities as its likelihoods, so it needs no emissions."""

    name = "pooled"
    has_emissions = False
    weight: float  # up to 1, because the units of a sequence are not independent observations

    @classmethod
    def fit(cls, config: ModelConfig, training: Training) -> Self:
        return cls(training.hmm, config.ks, config.evidence_weight)

    def log_likelihood(self, outputs: Sequence[Output], decoder: ChannelDecoder) -> LogLikelihood:
        ratios = [output.channels(self.ks)[0].log_ratios() for output in outputs]
        return LogLikelihood.of(_mean_present(ratios) * self.weight)


_CLASSES: dict[str, type[System]] = {
    "one-stage": OneStage,
    "a": SystemA,
    "b": SystemB,
    "c": SystemC,
    "pooled": Pooled,
}


def system_class(config: ModelConfig) -> type[System]:
    return Regression if config.regresses else _CLASSES[config.system]


def _joint(emissions: Sequence[Emissions], observations: Sequence[np.ndarray]) -> LogLikelihood:
    pairs = zip(emissions, observations, strict=True)
    return LogLikelihood.joint([own.log_likelihood(observation) for own, observation in pairs])


def _mean_present(parts: list[np.ndarray]) -> np.ndarray:
    """The mean over the outputs that have features for a unit; NaN where none has."""
    counts = np.sum([~np.isnan(part) for part in parts], axis=0)
    return np.nansum(parts, axis=0) / np.where(counts, counts, np.nan)
