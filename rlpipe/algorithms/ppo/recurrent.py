"""PPO's agent with memory. It learns from sequences of steps, and not from single ones."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from rlpipe.algorithms.ppo.agent import OnPolicyAgent, OnPolicyLearner
from rlpipe.algorithms.ppo.rollout import Minibatch
from rlpipe.algorithms.ppo.sequences import Sequences, cut, pack
from rlpipe.core.protocols import Array, Batch, Metrics, State

_POLICY, _VALUE = 0, 1


class RecurrentLearner(OnPolicyLearner, Protocol):
    def replay(
        self, observation: Array, action: Array, sequences: Sequences
    ) -> tuple[Array, Array]:
        """For the rows of `sequences`: `log_probs_and_values`, and the states after each."""

    def update(self, batch: Minibatch, sequences: Sequences | None = None) -> Metrics: ...


@dataclass(kw_only=True)
class RecurrentAgent(OnPolicyAgent):
    """It keeps only the states from before a rollout, and works out the rest when it learns."""

    learner: RecurrentLearner

    def __post_init__(self) -> None:
        # Both are [policy or value, environment, unit]. The value's moves only between rollouts.
        self._states = np.zeros((2, self.envs, self.options.memory), np.float32)
        self._first_states = self._states.copy()

    def _choose(self, features: Array, rates: Sequence[Any]) -> Array:
        if self.replay.added % self.replay.capacity == 0:
            self._first_states = self._states.copy()
        act = self.learner.actor.act_and_remember
        actions, self._states[_POLICY] = act(features, self._states[_POLICY], self.rng)
        return actions

    def _assess(self, batch: Batch, action: Array) -> tuple[Array, Array, Array]:
        envs, rows, continues = self.envs, len(action), self.replay.continues
        before = np.zeros((2, rows, self.options.memory), np.float32)
        before[:, :envs] = self._first_states
        episodes = pack(*cut(continues, envs, rows), envs, before)
        (log_prob, value), after = self._replay(batch.observation, action, episodes)
        next_value, ends = np.roll(value, -envs), self.replay.open_ends()
        if len(ends):
            each_alone = Sequences(np.arange(len(ends)), np.array([len(ends)]), after[:, ends])
            beyond = batch.next_observation[ends]
            next_value[ends] = self._replay(beyond, action[ends], each_alone)[0][1]

        carried = after * continues[:, None]
        before[:, envs:], self._states[_VALUE] = carried[:, :-envs], carried[_VALUE, -envs:]
        longest = min(self.options.sequence_length, self.batch_size)
        self._before, (self._firsts, self._lengths) = before, cut(continues, envs, longest)
        return log_prob, value, next_value

    def _replay(
        self, observation: Array, action: Array, sequences: Sequences
    ) -> tuple[Array, Array]:
        """The learner's `replay` of a whole rollout, in the rollout's own order."""
        rows, back = sequences.rows, np.argsort(sequences.rows)
        both, states = self.learner.replay(observation[rows], action[rows], sequences)
        return both[:, back], states[:, back]

    def _log_probs(self, whole: Minibatch) -> Array:
        sequences = pack(self._firsts, self._lengths, self.envs, self._before)
        log_probs: Array = self._replay(whole.observation, whole.action, sequences)[0][0]
        return log_probs

    def _rough_kl(self, whole: Minibatch) -> float:
        return self._kl(whole)  # a row cannot be taken out of its sequence

    def _epoch(self, whole: Minibatch) -> Iterator[Metrics]:
        """Deals whole sequences into batches, which so have only about `batch_size` steps."""
        order = self.rng.permutation(np.flatnonzero(self.replay.is_step[self._firsts]))
        steps, lengths = len(whole.action), self._lengths[order]
        batch_of = (np.cumsum(lengths) - lengths) * (steps // self.batch_size) // steps
        for chosen in np.split(order, np.flatnonzero(np.diff(batch_of)) + 1):
            sequences = pack(self._firsts[chosen], self._lengths[chosen], self.envs, self._before)
            yield self.learner.update(whole.select(sequences.rows), sequences)

    def end_episode(self, env: int) -> None:
        super().end_episode(env)
        self._states[:, env] = 0

    def state_dict(self) -> State:
        own = {"states": self._states.copy(), "first_states": self._first_states}
        return super().state_dict() | own

    def load_state_dict(self, state: State) -> None:
        super().load_state_dict(state)
        self._states, self._first_states = state["states"].copy(), state["first_states"]
