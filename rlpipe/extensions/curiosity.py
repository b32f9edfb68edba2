"""Random network distillation (Burda et al. 2019): a bonus where a predictor is still wrong."""

from dataclasses import dataclass

import numpy as np

from rlpipe.core.protocols import Array, Batch, Metrics
from rlpipe.envs.normalize import Moments
from rlpipe.extensions.base import Extension, Transition
from rlpipe.extensions.regressor import Regressor

_SIZES = (64, 64, 32)
_BATCH = 64
_EVERY = 4  # environment steps for each update of the predictor
_MEMORY = 0.99  # of the running mean of the predictor's error
_LARGEST = 5.0  # novelty


@dataclass(kw_only=True)
class Curiosity(Extension):
    """Adds a bonus for novelty when a transition is sampled, so that the bonus is never stale."""

    weight: float
    step_size: float
    SAVED = ("rng", "_moments", "_predictor", "_usual")

    def __post_init__(self) -> None:
        sizes = (self.host.features, *_SIZES)
        self._target = Regressor(sizes, _BATCH, self.step_size, self.rng)
        self._predictor = Regressor(sizes, _BATCH, self.step_size, self.rng)
        self._moments = Moments(self.host.features)
        self._usual = 0.0

    def after_step(self, transition: Transition, env: int, step: int, updates: int) -> None:
        self._moments.update(transition.next_observation[None])
        replay = self.host.replay
        if step % _EVERY == 0 and replay.added:
            slots = self.rng.integers(min(replay.added, replay.capacity), size=_BATCH)
            self._fit_predictor(replay.at(slots).next_observation)

    def _fit_predictor(self, observations: Array) -> None:
        seen = self._moments.standardize(observations)
        error = self._predictor.fit(seen, self._target.predict(seen))
        self._usual = _MEMORY * self._usual + (1 - _MEMORY) * error if self._usual else error

    def novelty(self, observations: Array) -> Array:
        """How far each error is above the usual one. It may be negative: lingering never pays."""
        seen = self._moments.standardize(observations)
        errors = np.square(self._predictor.predict(seen) - self._target.predict(seen)).mean(axis=1)
        relative: Array = np.minimum(np.sqrt(errors / (self._usual or np.inf)) - 1, _LARGEST)
        return relative

    def shape(self, batch: Batch) -> Batch:
        bonus = self.weight * self.novelty(batch.next_observation)
        return batch._replace(reward=batch.reward + bonus)

    def gauges(self) -> Metrics:
        return {"curiosity_error": self._usual}
