"""The stages after the first (Meng & Bianchi-Berthouze 2014, Fig. 8).

one-stage  the vote
a          the observation at one k -> HMM
b          each channel's observation -> HMM; the vote of the decoded channels -> HMM
c          each channel's decision; their vote -> HMM
auto       the mean of each source's log evidence, weighted -> HMM

A *source* is one classifier on one view. With several, the last HMM multiplies their emissions.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from affstore.models.channels import Source, count_votes, sources
from affstore.models.emissions import Emissions, Table
from affstore.models.hmm import Chain, Evidence
from affstore.models.recipe import Trial
from affstore.models.votes import tally

# Decodes the evidence of the channels of one source, given that source's place.
DecodeChannels = Callable[[int, list[Evidence]], np.ndarray]


class Prediction(NamedTuple):
    levels: np.ndarray
    probabilities: np.ndarray | None  # (units, levels)
    featureless: int = 0  # how many of the units had no features


@dataclass
class LaterStages:
    """One dimension's tables, for trials that share their channels."""

    chain: Chain
    trials: list[Trial]
    k_max: int
    channels: list[dict[int, Emissions]] = field(default_factory=list)  # per source, by k
    fusion: list[list[Table]] = field(default_factory=list)  # per trial and source; for b and c
    weight: float = 1.0  # of auto's evidence

    def fit(self, outputs: Sequence[np.ndarray], levels: np.ndarray, bounds: np.ndarray, seed: int) -> None:
        """Count the emissions from the training units' outputs."""
        seen = sources(outputs, self.chain)
        ks = {trial.k_min for trial in self.trials if trial.system == "a"} | {*self._ks("b")}
        self.channels = [
            {k: source.fit_emissions(k, levels, seed) for k in source.channels(sorted(ks))} if ks else {}
            for source in seen
        ]
        votes, n_levels = self._channel_votes(seen, self._decoding(bounds)), len(self.chain.start)
        self.fusion = [
            [count_votes(*vote, levels, n_levels) for vote in votes.get(trial, [])] for trial in self.trials
        ]

    def predict(
        self, outputs: Sequence[np.ndarray], bounds: np.ndarray, *, probabilities: bool
    ) -> dict[Trial, Prediction]:
        seen = sources(outputs, self.chain)
        evidence = self.evidence(seen, self._decoding(bounds))
        paths = list(self.chain.decode(list(evidence.values()), bounds)) if evidence else []
        predictions = {
            trial: Prediction(path, self.chain.posteriors(evidence[trial], bounds) if probabilities else None)
            for trial, path in zip(evidence, paths, strict=True)
        }
        featureless = int((~np.any([source.present for source in seen], axis=0)).sum())
        return {
            trial: (predictions.get(trial) or self.vote(seen, trial.k_min, probabilities))._replace(
                featureless=featureless
            )
            for trial in self.trials
        }

    def vote(self, seen: list[Source], k: int, probabilities: bool) -> Prediction:
        """The one-stage system. A unit with no features gets the commonest training level."""
        shares = None
        if probabilities or len(seen) > 1:
            shares = _mean_present([source.shares(k) for source in seen])
            shares[np.isnan(shares[:, 0])] = self.chain.start
        levels = seen[0].decision(k) if shares is None or len(seen) == 1 else shares.argmax(axis=1)
        return Prediction(np.where(levels < 0, self.chain.start.argmax(), levels).astype(np.int8), shares)

    def evidence(self, seen: list[Source], decode: DecodeChannels) -> dict[Trial, Evidence]:
        """What the last HMM of each trial observes."""
        votes, evidence = self._channel_votes(seen, decode), {}
        for place, trial in enumerate(self.trials):
            if trial.system == "auto":
                evidence[trial] = self.pooled([one.output for one in seen]).times(self.weight)
            elif trial.system != "one-stage":
                observed = (
                    [symbols for symbols, _ in votes[trial]]
                    if trial in votes
                    else [one.observation(trial.k_min) for one in seen]
                )
                tables = self.last_emissions(place)
                evidence[trial] = Evidence.together(
                    [one.evidence(found) for one, found in zip(tables, observed, strict=True)]
                )
        return evidence

    def pooled(self, outputs: Sequence[np.ndarray]) -> Evidence:
        """The mean of the sources' log evidence."""
        return Evidence.of(_mean_present([source.log_ratios() for source in sources(outputs, self.chain)]))

    def last_emissions(self, place: int) -> Sequence[Emissions]:
        """The emissions of the last HMM of `trials[place]`, per source."""
        system, k = self.trials[place]
        if system == "a":
            return [by_k[k if k in by_k else 0] for by_k in self.channels]
        return self.fusion[place] if system in ("b", "c") else []

    def only(self, trial: Trial) -> "LaterStages":
        """Just what one trial needs."""
        place = self.trials.index(trial)
        ks = {"a": [0, trial.k_min], "b": [0, *range(trial.k_min, self.k_max + 1)]}.get(trial.system, [])
        channels = [{k: by_k[k] for k in ks if k in by_k} for by_k in self.channels]
        return replace(self, trials=[trial], channels=channels, fusion=self.fusion[place : place + 1])

    def _channel_votes(
        self, seen: list[Source], decode: DecodeChannels
    ) -> dict[Trial, list[tuple[np.ndarray, int]]]:
        """For each trial of b and c, and each source: the symbols of its channels' vote, and their number."""
        votes: dict[Trial, list[tuple[np.ndarray, int]]] = {}
        for system in {"b", "c"} & {trial.system for trial in self.trials}:
            for place, source in enumerate(seen):
                ks = source.channels(self._ks(system))
                if system == "c":
                    said = np.stack([source.decision(k) for k in ks])
                else:
                    said = decode(
                        place, [self.channels[place][k].evidence(source.observation(k)) for k in ks]
                    )
                    said[:, ~source.present] = -1  # a channel that only bridged a unit knows nothing of it
                # The channels run from k_max down, so one tally serves every k_min.
                symbols = tally(said.T, np.ones(len(self.chain.start))).symbols
                for trial in self.trials:
                    if trial.system == system:
                        voters = min(len(ks), self.k_max - trial.k_min + 1)
                        votes.setdefault(trial, []).append((symbols[voters - 1], voters))
        return votes

    def _ks(self, system: str) -> range:
        lowest = min((trial.k_min for trial in self.trials if trial.system == system), default=self.k_max + 1)
        return range(self.k_max, lowest - 1, -1)

    def _decoding(self, bounds: np.ndarray) -> DecodeChannels:
        return lambda _, evidence: self.chain.filtering().decode(evidence, bounds)


def _mean_present(parts: list[np.ndarray]) -> np.ndarray:
    """The mean over the sources that have features for a unit; NaN where none has."""
    counts = np.sum([~np.isnan(part) for part in parts], axis=0)
    return np.nansum(parts, axis=0) / np.where(counts, counts, np.nan)
