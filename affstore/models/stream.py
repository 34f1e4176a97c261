"""Live prediction: the online decoder, one unit at a time."""

import logging
from collections import deque
from typing import Any, NamedTuple

import numpy as np

from affstore.models.channels import Channel, ChannelDecoder
from affstore.models.emissions import Emissions
from affstore.models.first_stage import Classifiers
from affstore.models.hmm import HMM, LogLikelihood
from affstore.models.inputs import Inputs
from affstore.models.moments import Moments
from affstore.models.pipeline import Pipeline, as_outputs
from affstore.models.ranges import FEWEST_UNITS
from affstore.models.readers import with_features
from affstore.models.scaling import scale_running
from affstore.models.systems import HMMSystem

log = logging.getLogger("affstore")
_ONE_UNIT = np.array([0, 1])


class Answer(NamedTuple):
    unit: int
    level: int
    probabilities: np.ndarray


class Stream:
    """One live sequence. It holds the last `lag` units' log likelihoods and nothing older."""

    def __init__(self, pipeline: Pipeline, inputs: Inputs) -> None:
        self._pipeline, self._inputs, self._hmm = pipeline, inputs, pipeline.system.hmm
        self._classifiers = [Classifiers(stage.classifiers) for stage in pipeline.first_stages]
        self._restart()
        # Loads the compiled code and the search's tables, so that the first real unit need not wait.
        self.push(np.concatenate([stage.projection.mean for stage in pipeline.first_stages]))
        self.close()

    def push(self, features: Any) -> list[Answer]:
        """Take one unit's features, or several units'. Returns the answers that are now due."""
        views, answers = self._inputs.split(features), []
        for row in range(len(views[0])):
            answers += self._step([view[row : row + 1] for view in views])
        return answers

    def close(self) -> list[Answer]:
        """End the sequence and return the answers still waiting. The next push starts a new sequence."""
        answers = [self._answer_oldest() for _ in range(len(self._waiting))]
        self._restart()
        return answers

    def _restart(self) -> None:
        self._pushed = self._answered = 0
        self._waiting: deque[np.ndarray] = deque()
        self._belief = self._hmm.start  # about the oldest waiting unit, before it is observed
        self._decoder = _LiveDecoder(self._hmm)
        self._moments = [Moments(len(stage.projection.mean)) for stage in self._pipeline.first_stages]

    def _step(self, views: list[np.ndarray]) -> list[Answer]:
        system = self._pipeline.system
        outputs = as_outputs(self._pipeline.first_stages, self._classify(views), self._hmm)
        self._pushed += 1
        if self._pushed == FEWEST_UNITS and self._pipeline.scaling.by is None:
            self._check_ranges()
        if not isinstance(system, HMMSystem):
            levels, probabilities, _ = system.predict(outputs, self._decoder, probabilities=True)
            assert probabilities is not None
            return [self._answer(levels[0], probabilities[0])]
        table, symbols = system.log_likelihood(outputs, self._decoder)
        self._waiting.append(table[symbols[0]])
        return [self._answer_oldest()] if len(self._waiting) > self._hmm.lag else []

    def _classify(self, views: list[np.ndarray]) -> list[np.ndarray]:
        answers = []
        for view, stage in enumerate(self._pipeline.first_stages):
            scaled = scale_running(views[view], self._moments[view])
            unit = scaled if self._pipeline.scaling.by else views[view]
            batches = with_features(iter([(np.zeros(1, int), unit)]))
            vectors = ((rows, stage.projection(batch)) for rows, batch in batches)
            answers += self._classifiers[view].answer(vectors, np.ones(1, bool))
        return answers

    def _check_ranges(self) -> None:
        outside = [ranges.far_outside(self._moments[view]) for view, ranges in enumerate(self._inputs.ranges)]
        warning = self._inputs.range_warning(outside)
        if warning:
            log.warning("%s", warning)

    def _answer_oldest(self) -> Answer:
        hmm, window = self._hmm, np.array(self._waiting)
        smoothed = hmm.posteriors(LogLikelihood.of(window), np.array([0, len(window)]), self._belief)[:1]
        filtered = hmm.posteriors(LogLikelihood.of(window[:1]), _ONE_UNIT, self._belief)
        self._belief = filtered[0] @ hmm.transitions
        self._waiting.popleft()
        return self._answer(hmm.prior.decide(smoothed)[0], smoothed[0])

    def _answer(self, level: int, probabilities: np.ndarray) -> Answer:
        self._answered += 1
        return Answer(self._answered - 1, int(level), probabilities)


class _LiveDecoder(ChannelDecoder):
    """Decodes one unit of a channel, and carries that channel's belief on to the next unit."""

    def __init__(self, hmm: HMM) -> None:
        super().__init__(hmm, _ONE_UNIT)
        self._beliefs: dict[Emissions, np.ndarray] = {}

    def decode(self, channel: Channel, emissions: Emissions) -> np.ndarray:
        observed = emissions.log_likelihood(channel.observation)
        filtered = self.hmm.posteriors(observed, self.offsets, self._beliefs.get(emissions))
        self._beliefs[emissions] = filtered[0] @ self.hmm.transitions
        return np.where(channel.present, self.hmm.prior.decide(filtered), np.int8(-1))
