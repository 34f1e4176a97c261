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
from affstore.models.postprocessing import raw_estimates
from affstore.models.ranges import FEWEST_UNITS
from affstore.models.readers import Batches
from affstore.models.scaling import scale_running
from affstore.models.systems import AnyPrediction, HMMSystem, Prediction

log = logging.getLogger("affstore")
_ONE_UNIT = np.array([0, 1])


class Answer(NamedTuple):
    unit: int
    level: int
    probabilities: np.ndarray


class ValueAnswer(NamedTuple):
    unit: int
    expected_value: float


class Stream:
    """One live sequence. It holds only what its lag, its context and its smoothing span."""

    def __init__(self, pipeline: Pipeline, inputs: Inputs) -> None:
        self._pipeline, self._inputs, self._hmm = pipeline, inputs, pipeline.system.hmm
        self._classifiers = [Classifiers(stage.classifiers) for stage in pipeline.first_stages]
        self._restart()
        # Loads the compiled code and the search's tables, so that the first real unit need not wait.
        self.push(np.concatenate([stage.projection.mean for stage in pipeline.first_stages]))
        self.close()

    def push(self, features: Any) -> list[Any]:
        """Take one unit's features, or several units'. Returns the answers that are now due.

        Each is an `Answer`, or a `ValueAnswer` where the target is the value.
        """
        views, answers = self._inputs.split(features), []
        for row in range(len(views[0])):
            self._take([view[row : row + 1] for view in views])
            if self._pushed - self._classified > self._ahead:
                answers += self._step()
        return answers

    def close(self) -> list[Any]:
        """End the sequence and return the answers still waiting. The next push starts a new sequence."""
        answers = [answer for _ in range(self._pushed - self._classified) for answer in self._step()]
        answers += [self._answer_oldest() for _ in range(len(self._waiting))]
        self._restart()
        return answers

    def _restart(self) -> None:
        stages, finish = self._pipeline.first_stages, self._pipeline.postprocessing
        self._pushed = self._classified = self._answered = 0
        back, self._ahead = stages[0].context.reach
        # For each view, the last units that had features, by number and vector.
        self._recent: list[deque[tuple[int, np.ndarray]]] = [
            deque(maxlen=back + self._ahead + 1) for _ in stages
        ]
        self._waiting: deque[np.ndarray] = deque()
        self._raw: deque[float] = deque(maxlen=finish.delay + finish.reach + 1 if finish else 0)
        self._belief: np.ndarray | None = None  # about the oldest waiting unit, before it is observed
        self._decoder = _LiveDecoder(self._hmm)
        self._moments = [Moments(len(stage.projection.mean)) for stage in stages]

    def _take(self, views: list[np.ndarray]) -> None:
        for view, stage in enumerate(self._pipeline.first_stages):
            scaled = scale_running(views[view], self._moments[view])
            if not np.isnan(views[view]).all():
                unit = scaled if self._pipeline.scaling.by else views[view]
                self._recent[view].append((self._pushed, stage.projection(unit)[0]))
        self._pushed += 1
        if self._pushed == FEWEST_UNITS and self._pipeline.scaling.by is None:
            self._check_ranges()

    def _step(self) -> list[Answer | ValueAnswer]:
        """Classify the oldest unit that waits for its context."""
        system, answers = self._pipeline.system, []
        for view, classifiers in enumerate(self._classifiers):
            answers += classifiers.answer(self._next_vector(view), np.ones(1, bool))
        outputs = as_outputs(self._pipeline.first_stages, answers, self._hmm)
        self._classified += 1
        if not isinstance(system, HMMSystem):
            return [self._answer(system.predict(outputs, self._decoder, probabilities=True))]
        table, symbols = system.log_likelihood(outputs, self._decoder)
        self._waiting.append(table[symbols[0]])
        return [self._answer_oldest()] if len(self._waiting) > self._hmm.lag else []

    def _next_vector(self, view: int) -> Batches:
        rows = np.array([row for row, _ in self._recent[view]], int)
        place = np.flatnonzero(rows == self._classified)
        if len(place):
            vectors = np.array([vector for _, vector in self._recent[view]])
            context = self._pipeline.first_stages[view].context
            yield np.zeros(1, int), context.add(rows, vectors, place, np.array([0, self._pushed]))

    def _check_ranges(self) -> None:
        outside = [ranges.far_outside(self._moments[view]) for view, ranges in enumerate(self._inputs.ranges)]
        warning = self._inputs.range_warning(outside)
        if warning:
            log.warning("%s", warning)

    def _answer_oldest(self) -> Answer | ValueAnswer:
        hmm, window = self._hmm, np.array(self._waiting)
        smoothed = hmm.posteriors(LogLikelihood.of(window), np.array([0, len(window)]), self._belief)[:1]
        self._belief = hmm.advance(self._belief, LogLikelihood.of(window[:1]))
        self._waiting.popleft()
        return self._answer(Prediction(hmm.prior.decide(smoothed), smoothed))

    def _answer(self, prediction: AnyPrediction) -> Answer | ValueAnswer:
        unit, finish = self._answered, self._pipeline.postprocessing
        self._answered += 1
        if finish:
            self._raw.append(raw_estimates(prediction, finish.level_values)[0])
            return ValueAnswer(unit, float(finish(np.array(self._raw), np.array([0, len(self._raw)]))[-1]))
        assert isinstance(prediction, Prediction) and prediction.probabilities is not None
        return Answer(unit, int(prediction.levels[0]), prediction.probabilities[0])


class _LiveDecoder(ChannelDecoder):
    """Decodes one unit of a channel, and carries that channel's belief on to the next unit."""

    def __init__(self, hmm: HMM) -> None:
        super().__init__(hmm, _ONE_UNIT)
        self._beliefs: dict[Emissions, np.ndarray] = {}

    def decode(self, channel: Channel, emissions: Emissions) -> np.ndarray:
        observed = emissions.log_likelihood(channel.observation)
        filtered = self.hmm.posteriors(observed, self.offsets, self._beliefs.get(emissions))
        self._beliefs[emissions] = self.hmm.advance(self._beliefs.get(emissions), observed)
        return np.where(channel.present, self.hmm.prior.decide(filtered), np.int8(-1))
