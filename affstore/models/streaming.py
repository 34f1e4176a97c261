"""Live prediction: the online decoder, one unit at a time."""

from collections import deque
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from affstore.models.channels import sources
from affstore.models.hmm import Evidence
from affstore.models.pipeline import Fitted
from affstore.models.readers import with_features
from affstore.models.scaling import Moments, scale_running

_ONE_UNIT = np.array([0, 1])


class Answer(NamedTuple):
    unit: int
    level: int
    probabilities: np.ndarray


class Stream:
    """One live sequence. It holds the last `lag` units' evidence and nothing older."""

    def __init__(self, fitted: Fitted, views: Callable[[Any], list[np.ndarray]]) -> None:
        self._fitted, self._views, self._chain = fitted, views, fitted.later.chain
        self._restart()
        # Loads the compiled code and the search's tables, so that the first real unit need not wait.
        self.push(np.concatenate([stage.projection.mean for stage in fitted.first]))
        self.close()

    def push(self, features: Any) -> list[Answer]:
        """Take one unit's features, or several units'. Returns the answers that are now due."""
        views, answers = self._views(features), []
        for row in range(len(views[0])):
            answers += self._step([view[row : row + 1] for view in views])
        return answers

    def close(self) -> list[Answer]:
        """End the sequence and return the answers still waiting. The next push starts a new sequence."""
        answers = [self._answer_oldest() for _ in range(len(self._waiting))]
        self._restart()
        return answers

    def _restart(self) -> None:
        self._answered = 0
        self._waiting: deque[np.ndarray] = deque()
        self._belief = self._chain.start  # about the oldest waiting unit, before its evidence
        self._channel_beliefs: dict[tuple[int, int], np.ndarray] = {}
        self._seen = [Moments(len(stage.projection.mean)) for stage in self._fitted.first]

    def _step(self, views: list[np.ndarray]) -> list[Answer]:
        later, outputs = self._fitted.later, []
        for stage, batch, moments in zip(self._fitted.first, views, self._seen, strict=True):
            batch = scale_running(batch, moments) if self._fitted.own_scale else batch
            found, row = stage.blank(1), np.zeros(1, int)
            stage.fill(
                found, row, ((row, stage.projection(unit)) for _, unit in with_features(iter([(row, batch)])))
            )
            outputs += found[self._fitted.dimension]
        seen, (trial,) = sources(outputs, self._chain), later.trials
        if trial.system == "one-stage":
            levels, probabilities, _ = later.vote(seen, trial.k_min, probabilities=True)
            assert probabilities is not None
            return [self._answer(levels[0], probabilities[0])]
        table, symbols = later.evidence(seen, self._filter_channels)[trial]
        self._waiting.append(table[symbols[0]])
        return [self._answer_oldest()] if len(self._waiting) > self._chain.lag else []

    def _filter_channels(self, source: int, channels: list[Evidence]) -> np.ndarray:
        said = []
        for channel, evidence in enumerate(channels):
            belief = self._chain.posteriors(evidence, _ONE_UNIT, self._channel_beliefs.get((source, channel)))
            self._channel_beliefs[source, channel] = belief[0] @ self._chain.transitions
            said.append(self._chain.decide(belief))
        return np.stack(said)

    def _answer_oldest(self) -> Answer:
        chain, window = self._chain, np.array(self._waiting)
        smoothed = chain.posteriors(Evidence.of(window), np.array([0, len(window)]), self._belief)[:1]
        self._belief = (
            chain.posteriors(Evidence.of(window[:1]), _ONE_UNIT, self._belief)[0] @ chain.transitions
        )
        self._waiting.popleft()
        return self._answer(chain.decide(smoothed)[0], smoothed[0])

    def _answer(self, level: int, probabilities: np.ndarray) -> Answer:
        self._answered += 1
        return Answer(self._answered - 1, int(level), probabilities)
