"""The papers' first stage: k-NN, with a channel for each k. `neighbours` does the searching."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from affstore.errors import InputError
from affstore.models.channels import Estimates, Output
from affstore.models.emissions import Categorical
from affstore.models.hmm import Prior
from affstore.models.votes import Vote


@dataclass(frozen=True, eq=False)
class Pool:
    """The training vectors, and how many neighbours to find among them. Dimensions may share one."""

    vectors: np.ndarray
    k: int

    def __post_init__(self) -> None:
        if self.k > len(self.vectors):
            raise InputError(
                f"k = {self.k} needs that many usable training units, and there are {len(self.vectors)}. "
                "Lower k, or raise the sample."
            )


@dataclass(frozen=True)
class KNN:
    name = "knn"
    pool: Pool
    labels: np.ndarray  # the levels of the pool's vectors

    def blank(self, count: int) -> np.ndarray:
        """The answers for units that have no features."""
        return np.full((count, self.pool.k), -1, np.int8)

    def output(self, answers: np.ndarray, prior: Prior) -> Output:
        """`answers` holds the levels of each unit's neighbours, nearest first."""
        return Neighbours(np.ascontiguousarray(answers.T), prior)


class KNNRegressor(KNN):
    """Its labels are values, and its estimate is their mean over the neighbours."""

    def blank(self, count: int) -> np.ndarray:
        return np.full((count, self.pool.k), np.nan)

    def output(self, answers: np.ndarray, prior: Prior) -> Estimates:
        return Estimates(answers.mean(axis=1))


class Neighbours:
    """k-NN's output. It makes each channel once, so that the systems of a sweep share them."""

    def __init__(self, levels: np.ndarray, prior: Prior) -> None:
        n_levels = len(prior.counts)
        self.present = levels[0] >= 0
        self._channels = {
            k: KNNChannel(Vote(levels[:k], n_levels), prior, self.present) for k in range(1, len(levels) + 1)
        }

    def channels(self, ks: range) -> list["KNNChannel"]:
        return [self._channels[k] for k in ks]


@dataclass(frozen=True, eq=False)
class KNNChannel:
    """The vote of the k nearest neighbours."""

    vote: Vote
    prior: Prior
    present: np.ndarray

    @property
    def observation(self) -> np.ndarray:
        return self.vote.observation

    @cached_property
    def decision(self) -> np.ndarray:
        return self.vote.winners(self.prior.weights)

    def shares(self) -> np.ndarray:
        votes = self.vote.counts() * self.prior.weights
        return votes / np.where(self.present, votes.sum(axis=1), np.nan)[:, None]

    def log_ratios(self) -> np.ndarray:
        # Two votes of prior keep every ratio finite.
        ratios = (self.vote.counts() * self.prior.inverse + 2) / (len(self.vote.ballots) + 2)
        return np.where(self.present[:, None], np.log(ratios), np.nan)

    def fit_emissions(self, levels: np.ndarray, seed: int) -> Categorical:
        return self.vote.fit_emissions(levels)
