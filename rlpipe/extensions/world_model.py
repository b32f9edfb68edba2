"""An ensemble that predicts the next observation, the reward and termination.

`imagination` and `deliberation` share it.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from rlpipe.core.errors import Diverged
from rlpipe.core.protocols import Array, Batch, State
from rlpipe.envs.normalize import Moments
from rlpipe.extensions.base import Extension, Transition
from rlpipe.extensions.regressor import Regressor
from rlpipe.extensions.side_buffer import SideBuffer

_CAPACITY = 50_000
_BATCH = 64
_HOLD_OUT = 10  # every tenth transition is never trained on


class Prediction(NamedTuple):
    next_observation: Array
    reward: Array
    termination: Array  # its probability


@dataclass(kw_only=True)
class WorldModel(Extension):
    ensemble: int
    hidden: list[int]
    step_size: float
    frequency: int
    SAVED = ("rng", "seen", "_held_out", "_inputs", "_changes", "updates_done", "loss_sum")

    def __post_init__(self) -> None:
        features, actions = self.host.features, self.host.actions
        sizes = (features + actions.size, *self.hidden, features + 2)
        self.members = [
            Regressor(sizes, _BATCH, self.step_size, self.rng) for _ in range(self.ensemble)
        ]
        # Single steps, whatever the agent's n-step buffer holds. The discount is 0 or 1.
        self.seen = SideBuffer(_CAPACITY, self.host, self.rng)
        self._held_out = SideBuffer(_CAPACITY // _HOLD_OUT, self.host, self.rng)
        self._inputs, self._changes = Moments(features), Moments(features + 1)
        self.updates_done, self.loss_sum = 0, 0.0

    @property
    def is_ready(self) -> bool:
        return bool(self.updates_done and self._held_out.added)

    def after_step(self, transition: Transition, env: int, step: int, updates: int) -> None:
        observation, action, reward, following, terminated, _ = transition
        buffer = self.seen if step % _HOLD_OUT else self._held_out
        buffer.add_batch(([observation], [action], [reward], [following], [1.0 - terminated]))
        self._inputs.update(observation[None])
        self._changes.update(np.append(following - observation, reward)[None])
        if step % self.frequency == 0 and self.seen.added >= _BATCH:
            factor = self.host.factor("model")
            for member in self.members:
                member.scale_step_sizes(factor, factor)
                self.loss_sum += (
                    member.fit(*self._examples(self.seen.sample(_BATCH))) / self.ensemble
                )
            self.updates_done += 1
            if not np.isfinite(self.loss_sum):
                raise Diverged("non-finite loss in the world model")

    def _encoded(self, observation: Array, action: Array) -> Array:
        if not self.host.actions.shape:
            action = action[:, None] == np.arange(self.host.actions.size)
        return np.concatenate([self._inputs.standardize(observation), action], 1, dtype=np.float32)

    def _examples(self, batch: Batch) -> tuple[Array, Array]:
        changes = np.column_stack([batch.next_observation - batch.observation, batch.reward])
        targets = np.column_stack([self._changes.standardize(changes), 1 - batch.discount])
        return self._encoded(batch.observation, batch.action), targets

    def held_out_error(self) -> float:
        """The mean squared error of the standardised outputs, on unseen transitions."""
        inputs, targets = self._examples(self._held_out.sample(4 * _BATCH))
        return float(np.mean([np.square(m.predict(inputs) - targets) for m in self.members]))

    def predict(self, observation: Array, action: Array, sampled: bool) -> Prediction:
        """What follows each row: by the ensemble's mean, or if `sampled`, by a random member."""
        inputs = self._encoded(observation, action)
        each = np.array([member.predict(inputs) for member in self.members])
        if sampled:
            outputs = each[self.rng.integers(self.ensemble, size=len(inputs)), range(len(inputs))]
        else:
            outputs = each.mean(axis=0)
        changes = (outputs[:, :-1] * self._changes.deviation + self._changes.mean).astype("f")
        following = observation + changes[:, :-1]
        if size := self.host.actions.mask_size:  # it allows the likely actions, and at least one
            likelihood = following[:, -size:]
            following[:, -size:] = likelihood >= likelihood.max(axis=1, keepdims=True).clip(max=0.5)
        return Prediction(following, changes[:, -1], outputs[:, -1].clip(0, 1))

    def state_dict(self) -> State:
        return super().state_dict() | {"members": [m.state_dict() for m in self.members]}

    def load_state_dict(self, state: State) -> None:
        super().load_state_dict(state)
        for member, own in zip(self.members, state["members"], strict=True):
            member.load_state_dict(own)
