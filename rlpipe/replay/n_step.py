"""Turns single steps into n-step transitions on their way into replay."""

from collections import deque
from collections.abc import Sequence
from typing import Any

import numpy as np

from rlpipe.core.protocols import State, Transitions
from rlpipe.replay.uniform import UniformReplay


class NStep:
    """Holds each environment's latest steps until their n rewards are known, and stores the sum."""

    def __init__(self, replay: UniformReplay, steps: int, discount: float, envs: int) -> None:
        self._replay = replay
        self._steps = steps
        self._discount = discount
        self._discount_each = [discount] * envs
        self._waiting: list[deque[Any]] = [deque() for _ in range(envs)]

    def add(self, transitions: Transitions, rewards: Sequence[float]) -> None:
        """Takes one step of each environment, with the rewards to learn from."""
        observations, actions, _, _, next_observations, terminated, truncated, _, _, _ = transitions
        if self._steps == 1:  # nothing has to wait
            discounts = self._discount_each
            if True in terminated:
                discounts = [0.0 if is_last else self._discount for is_last in terminated]
            columns: Any = observations, actions, rewards, next_observations, discounts
            if transitions.idle:
                columns = [np.delete(column, transitions.idle, axis=0) for column in columns]
            self._replay.add_batch(columns)
            return
        ready = []
        for env in transitions.moved:
            waiting = self._waiting[env]
            waiting.append((observations[env], actions[env], rewards[env]))
            while len(waiting) == self._steps or (waiting and (terminated[env] or truncated[env])):
                total, discount = 0.0, 1.0
                for _, _, reward in waiting:
                    total += discount * reward
                    discount *= self._discount
                observation, action, _ = waiting.popleft()
                discount = 0.0 if terminated[env] else discount  # a cut-off episode has a future
                ready.append((observation, action, total, next_observations[env], discount))
        if ready:
            self._replay.add_batch(list(zip(*ready, strict=True)))

    def end_episode(self, env: int) -> None:
        """Drops the steps that still wait, which happens only if the episode was abandoned."""
        self._waiting[env].clear()

    def state_dict(self) -> State:
        return {"waiting": list(map(list, self._waiting))}

    def load_state_dict(self, state: State) -> None:
        self._waiting = [deque(map(tuple, own)) for own in state["waiting"]]
