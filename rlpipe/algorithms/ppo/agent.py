"""PPO's agent: it fills a rollout, and goes over it for some epochs."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Protocol

import numpy as np

from rlpipe.agents.agent import Agent
from rlpipe.agents.protocols import Learner
from rlpipe.algorithms.ppo.rollout import Minibatch, Rollout
from rlpipe.core.protocols import Array, Batch, Metrics, State, Transitions, Weights

if TYPE_CHECKING:
    from rlpipe.algorithms.ppo.options import PPO

_MOST_HALVINGS = 20  # rounding may keep the KL above a tiny limit
_GAUGE_ROWS = 256  # the least on which the KL is estimated where it is only reported


class OnPolicyLearner(Learner, Protocol):
    def log_probs_and_values(self, observation: Array, action: Array) -> Array:
        """For at most a batch, as [2, sample]: the actions' log-probabilities, and the values."""

    def log_probs(self, observation: Array, action: Array) -> Array:
        """The first of those, without the cost of the second."""

    def set_loss(self, clip_range: float, entropy_weight: float) -> None:
        """Sets these two for the updates to come."""

    def update(self, batch: Minibatch) -> Metrics:
        """Takes one gradient step, and returns what it measured."""


def advantages(errors: Array, decay: Array, envs: int) -> Array:
    """Generalised advantage estimates (Schulman et al. 2016, equation 16).

    Each environment's TD `errors` are summed backward in time. All arrays are by rollout row.
    A pass doubles the ticks that every sum covers, so a few passes do for any rollout.
    """
    sums, decay, reach = errors.astype(np.float64), decay.astype(np.float64), envs
    while reach < len(sums):
        sums[:-reach] += decay[:-reach] * sums[reach:]
        decay[:-reach] *= decay[reach:]
        reach *= 2
    return sums.astype(np.float32)


@dataclass(kw_only=True)
class OnPolicyAgent(Agent):
    learner: OnPolicyLearner
    replay: Rollout
    batch_size: int
    options: "PPO"
    _gauges: Metrics = field(default_factory=dict)  # of the latest rollout
    _holds_raw_rows: bool = False  # only while it finishes a rollout that rlpipe 0.1.0 began
    _full_at: int = 0  # the step that last filled the rollout

    def _store(self, transitions: Transitions, rewards: Sequence[float], steps: int) -> None:
        if steps >= self.warmup_steps:  # the warm-up's actions are not the policy's
            observations, actions = transitions.observations, transitions.actions
            next_observations, terminated = transitions.next_observations, transitions.terminated
            if not self._holds_raw_rows:  # later statistics would change the policy that acted
                observations = self.normalized(observations)
                next_observations = self.normalized(next_observations)
            if self.actions.shape:
                actions = actions.reshape(self.envs, -1)
            discounts = np.where(terminated, 0.0, self.options.discount)
            self.replay.add_batch((observations, actions, rewards, next_observations, discounts))
            for env in transitions.idle:
                self.replay.mark_idle(env)
            if self.replay.added % self.replay.capacity == 0:
                self._full_at = steps + self.envs - len(transitions.idle)

    def learn(self, step: int) -> Sequence[Metrics]:
        if step != self._full_at:
            return ()
        self.follow_schedules(step)
        return self._learn_from_rollout()

    def _apply_schedules(self) -> None:
        super()._apply_schedules()
        clip_range = self._scheduled.get("clip_range", self.options.clip_range)
        entropy_weight = self._scheduled.get("entropy_weight", self.options.entropy_weight)
        self.learner.set_loss(clip_range, entropy_weight)

    def steps_to_learn_at(self, steps: range) -> Iterable[int]:
        return [self._full_at] if self._full_at in steps else []

    def _learn_from_rollout(self) -> list[Metrics]:
        rollout, batch = self.replay, self._take_rollout()
        action = batch.action.reshape(rollout.capacity, -1).astype(np.float32)
        log_prob, value, next_value = self._assess(batch, action)
        with np.errstate(all="ignore"):  # the loss reports a divergence
            errors = batch.reward + batch.discount * next_value - value
            decay = self.options.gae_lambda * batch.discount * rollout.continues
            advantage = advantages(errors, decay, rollout.envs)
            target = value + advantage
            real, real_target = advantage[rollout.is_step], target[rollout.is_step]
            standard = (advantage - real.mean()) / (real.std() + 1e-8)

        updates, kl = self._improve(
            Minibatch(batch.observation, action, log_prob, standard, target)
        )
        with np.errstate(all="ignore"):
            gauges = {"kl": kl, "explained_variance": 1 - real.var() / real_target.var()}
        self._gauges = {name: float(value) for name, value in gauges.items() if np.isfinite(value)}
        return updates

    def _assess(self, batch: Batch, action: Array) -> tuple[Array, Array, Array]:
        """For each row of the rollout: the log-probability, the value, and the next value."""
        assess, ends = self.learner.log_probs_and_values, self.replay.open_ends()
        log_prob, value = self._log_probs_and_values(batch.observation, action)
        next_value = np.roll(value, -self.envs)  # a terminated row's is wrong, but has no weight
        if len(ends):
            beyond = batch.next_observation[ends]
            next_value[ends] = self._in_batches(assess, beyond, action[ends])[1]
        return log_prob, value, next_value

    def _log_probs_and_values(self, observation: Array, action: Array) -> Array:
        return self._in_batches(self.learner.log_probs_and_values, observation, action)

    def _improve(self, whole: Minibatch) -> tuple[list[Metrics], float]:
        """Goes over the rollout. Returns each update's metrics, and how far the policy moved."""
        limit, updates = self.options.target_kl, list[Metrics]()
        if not limit:
            for _ in range(self.options.epochs):
                updates += self._epoch(whole)
            return updates, self._rough_kl(whole)
        # A value that reads the policy's trunk has to go back with it.
        held = ("actor", "value") if self.options.shared_encoder else ("actor",)
        acted_with = {name: own for name, own in self.learner.weights().items() if name in held}
        for _ in range(self.options.epochs):
            updates += self._epoch(whole)
            if (kl := self._kl(whole)) > 2 * limit:
                break
        # Stopping is not enough: once a task is solved, a few updates can undo it.
        halvings = 0
        while kl > limit and halvings < _MOST_HALVINGS:
            self._go_halfway_back(acted_with)
            kl, halvings = self._kl(whole), halvings + 1
        return updates, kl

    def _epoch(self, whole: Minibatch) -> Iterator[Metrics]:
        steps, size = np.flatnonzero(self.replay.is_step), self.batch_size
        # A few come twice, in place of idle rows, so that every batch is full.
        order = np.resize(self.rng.permutation(steps), len(whole.action))
        for start in range(0, len(order) - size + 1, size):
            yield self.learner.update(whole.select(order[start : start + size]))

    def _log_probs(self, whole: Minibatch) -> Array:
        return self._in_batches(self.learner.log_probs, whole.observation, whole.action)

    def _kl(self, whole: Minibatch) -> float:
        """An estimate of the divergence from the policy that acted to the present one."""
        with np.errstate(all="ignore"):
            change = self._log_probs(whole) - whole.log_prob
            return float(np.mean(np.expm1(change) - change))

    def _rough_kl(self, whole: Minibatch) -> float:
        """`_kl` on one batch of evenly spread rows, which is enough for a plot."""
        rows = len(whole.action)
        count = min(max(self.batch_size, _GAUGE_ROWS), rows)
        return self._kl(whole.select(np.linspace(0, rows - 1, count, dtype=np.intp)))

    def _go_halfway_back(self, networks: dict[str, Weights]) -> None:
        state = self.learner.state_dict()
        for network, earlier in networks.items():
            now = state[network]["weights"]
            state[network]["weights"] = {name: (now[name] + earlier[name]) / 2 for name in now}
        self.learner.load_state_dict(state)

    def _take_rollout(self) -> Batch:
        batch = self.replay.everything()
        if self._holds_raw_rows:
            self._holds_raw_rows = False
            return self._normalized_batch(batch)
        return self._with_scaled_rewards(batch)

    def _in_batches(
        self, assess: Callable[[Array, Array], Array], observation: Array, action: Array
    ) -> Array:
        """Applies one of the learner's methods to any number of rows, and joins the results."""
        results = []
        for start in range(0, len(observation), self.batch_size):
            rows = slice(start, start + self.batch_size)
            results.append(assess(np.ascontiguousarray(observation[rows]), action[rows]))
        return np.concatenate(results, axis=-1)

    def _update_on_any_data(self) -> None:
        batch = self.replay.at(np.zeros(self.batch_size, np.intp))
        action = batch.action.reshape(self.batch_size, -1).astype(np.float32)
        log_prob = self.learner.log_probs(batch.observation, action)
        value = self.learner.log_probs_and_values(batch.observation, action)[1]
        self.learner.update(Minibatch(batch.observation, action, log_prob, value, value))

    def end_episode(self, env: int) -> None:
        super().end_episode(env)
        self.replay.end_episode(env)

    def gauges(self) -> Metrics:
        return super().gauges() | self._gauges

    def state_dict(self) -> State:
        return {**super().state_dict(), "gauges": self._gauges, "raw_rows": self._holds_raw_rows}

    def load_state_dict(self, state: State) -> None:
        super().load_state_dict(state)
        self._gauges = state["gauges"]
        self._holds_raw_rows = state.get("raw_rows", self.replay.added % self.replay.capacity > 0)
