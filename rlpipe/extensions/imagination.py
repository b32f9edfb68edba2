"""Short rollouts in the world model, from real states, as more experience (Janner et al. 2019)."""

from dataclasses import dataclass

import numpy as np

from rlpipe.core.protocols import Array, Metrics, State
from rlpipe.extensions.base import Extension, Transition
from rlpipe.extensions.side_buffer import SideBuffer
from rlpipe.extensions.world_model import WorldModel

_EVERY = 25  # steps between batches of rollouts
_STARTS = 128
_CAPACITY = 10_000  # small, so that an early model's mistakes soon leave
_RANDOM_ACTIONS = 0.3


@dataclass(kw_only=True)
class Imagination(Extension):
    model: WorldModel
    max_steps: int
    tolerance: float
    updates_each: int
    SAVED = ("rng", "_buffer", "_steps", "_error", "_losses", "_model_was")

    def __post_init__(self) -> None:
        self._buffer = SideBuffer(_CAPACITY, self.host, self.rng)
        self._steps, self._error = 0, 1.0
        self._losses: list[float | None] = []
        self._model_was = (0, 0.0)

    def after_step(self, transition: Transition, env: int, step: int, updates: int) -> None:
        if step % _EVERY == 0 and step >= self.host.warmup_steps and self.model.is_ready:
            self._error = self.model.held_out_error()
            self._steps = rollout_length(self._error, self.tolerance, self.max_steps)
            self._imagine()
        for _ in range(updates * self.updates_each if self._buffer.added else 0):
            self.host.extra_update(self._buffer.sample(self.host.batch_size))

    def _imagine(self) -> None:
        observation = self.model.seen.sample(_STARTS).observation.copy()
        for _ in range(self._steps):
            action = self._act(self.host.normalized(observation))
            following, reward, termination = self.model.predict(observation, action, sampled=True)
            # By its probability, since a rare ending is seldom predicted as more likely than not.
            discount = (1 - termination) * self.host.discount
            self._buffer.add_batch((observation, action, reward, following, discount))
            if not len(observation := following[termination < 0.5]):
                break

    def _act(self, features: Array) -> Array:
        actions = self.host.learner.actor.act_batch(features, self.rng)
        for row in np.flatnonzero(self.rng.random(len(features)) < _RANDOM_ACTIONS):
            actions[row] = self.host.actions.random(self.rng, features[row])
        return actions

    def after_episode(self, total_reward: float) -> None:
        now = self.model.updates_done, self.model.loss_sum
        count, total = now[0] - self._model_was[0], now[1] - self._model_was[1]
        self._losses.append(total / count if count else None)
        self._model_was = now

    def gauges(self) -> Metrics:
        return {"model_error": self._error, "imagination_steps": self._steps} if self._steps else {}

    def report(self) -> State:
        return {
            "dynamics_losses": list(self._losses),
            "imagination_transitions": self._buffer.added,
            "final_imagination_steps": self._steps,
        }


def rollout_length(error: float, tolerance: float, longest: int) -> int:
    """As many steps as keep the summed error within `tolerance`, but at least one."""
    return longest if error * longest <= tolerance else max(int(tolerance / error), 1)
