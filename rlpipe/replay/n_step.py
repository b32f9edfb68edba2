"""Turns single steps into n-step transitions on their way into replay."""

from collections import deque

from rlpipe.core.protocols import Action, Array, State
from rlpipe.replay.uniform import UniformReplay


class NStep:
    """Rewards are summed before they are stored, so no sum crosses the write pointer."""

    def __init__(self, replay: UniformReplay, steps: int, discount: float) -> None:
        self._replay = replay
        self._steps = steps
        self._discount = discount
        self._waiting: deque[tuple[Array, Action, float]] = deque()

    def add(
        self,
        observation: Array,
        action: Action,
        reward: float,
        next_observation: Array,
        terminated: bool,
        truncated: bool,
    ) -> None:
        waiting = self._waiting
        waiting.append((observation, action, reward))
        while len(waiting) == self._steps or (waiting and (terminated or truncated)):
            total, discount = 0.0, 1.0
            for _, _, later_reward in waiting:
                total += discount * later_reward
                discount *= self._discount
            first_observation, first_action, _ = waiting.popleft()
            discount = 0.0 if terminated else discount  # a cut-off episode still has a future
            self._replay.add(first_observation, first_action, total, next_observation, discount)

    def end_episode(self) -> None:
        """Drops the steps of an episode that was abandoned."""
        self._waiting.clear()

    def state_dict(self) -> State:
        return {"waiting": list(self._waiting)}

    def load_state_dict(self, state: State) -> None:
        self._waiting = deque(map(tuple, state["waiting"]))
