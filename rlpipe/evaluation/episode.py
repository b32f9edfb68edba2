"""One episode of a policy in an environment, a step at a time."""

from collections.abc import Sequence
from typing import Any
from zlib import crc32

from rlpipe.core.errors import ConfigError, EnvFault
from rlpipe.core.metric_names import NameLimit
from rlpipe.core.policy import Policy, PolicyInputs
from rlpipe.core.protocols import Array, Metrics, State
from rlpipe.core.seeds import generator
from rlpipe.envs.beneath import BENEATH, OwnStep, as_reward
from rlpipe.envs.fingerprint import fingerprint
from rlpipe.envs.make import Env
from rlpipe.envs.masks import MaskReader
from rlpipe.envs.task_metrics import MetricPlan, StepValues, Tally, numbers_in, values_in
from rlpipe.evaluation.metric_watch import MetricWatch


class Episode:
    """An episode that begins when this is made. What is called `own` is from beneath wrappers."""

    def __init__(
        self,
        env: Env,
        policy: Policy,
        seed: int,
        action_seed: int | None,
        options: State | None = None,
        plan: MetricPlan = MetricPlan(),  # noqa: B008
        is_masked: bool = False,
    ) -> None:
        """`action_seed` is for sampling actions. Without it, the policy takes its best ones.

        If `is_masked`, even a policy that takes no mask must keep to the environment's.
        """
        self.env, self._policy = env, policy
        self._rng = None if action_seed is None else generator(action_seed, "actions")
        self._episode_rng = generator(seed, "actions")
        self._memory: Any = None
        self._masks = MaskReader(env) if policy.needs_masks or is_masked else None
        self._plan, self._tally = plan, Tally(plan.reductions)
        self.watch = MetricWatch(plan)
        self._observation, self._info = env.reset(seed=seed, options=options)
        start = self._take_beneath()  # where there are wrappers, since they may add noise
        self.start = self.trajectory = fingerprint(self._observation) if start is None else start
        self.total_reward, self.steps = 0.0, 0
        self.own_reward, self.own_steps = 0.0, 0
        self.terminated = self.is_over = self.ended_by_wrapper = False

    def step(self) -> None:
        try:
            masks = [self._read_mask()] if self._masks else None
            seen = [self._observation], [self._info], [self._memory], masks
            rngs = [self._rng] if self._rng else None, [self._episode_rng]
            actions, (self._memory,) = self._policy.act(PolicyInputs(*seen, *rngs))
            self._take(actions[0])
        except EnvFault as fault:
            raise fault.at(self.steps, "an episode of evaluation") from None

    @staticmethod
    def step_together(episodes: Sequence["Episode"]) -> None:
        """Steps episodes that share a policy, with one call to it."""
        first = episodes[0]
        inputs = PolicyInputs(
            [episode._observation for episode in episodes],
            [episode._info for episode in episodes],
            [episode._memory for episode in episodes],
            [episode._read_mask() for episode in episodes] if first._masks else None,
            [episode._rng for episode in episodes if episode._rng] or None,
            [episode._episode_rng for episode in episodes],
        )
        for episode, action, memory in zip(episodes, *first._policy.act(inputs), strict=True):
            episode._memory = memory
            episode._take(action)

    def _read_mask(self) -> Array:
        assert self._masks
        self._mask = self._masks.read(self._observation, self._info)
        return self._mask

    def _take(self, action: Any) -> None:
        if self._masks and not self._masks.allows_as_given(self._mask, action):
            raise ConfigError(
                f"The policy chose the action {action!s:.80}, which the mask forbids, at step "
                f"{self.steps + 1} of an episode. Only a policy that was trained with masks "
                "is given one, or a function with a parameter `mask` that has no default."
            )
        self._observation, raw, terminated, truncated, self._info = self.env.step(action)
        self.steps += 1
        if terminated or truncated:
            self.terminated, self.is_over = bool(terminated), True
        reward = float(raw) if isinstance(raw, float) else as_reward(raw)
        if self._info and (beneath := self._take_beneath()):
            self._count_wrapped_step(reward, OwnStep(*beneath))
            return
        self._count(reward, reward, 1, fingerprint(self._observation))
        if self._plan.wanted:
            self._add_values(values_in(self._info, self._plan.wanted), ())

    def _count_wrapped_step(self, reward: float, own: OwnStep) -> None:
        self._count(own.reward if own.is_moving else reward, own.reward, own.steps, own.seen)
        self.ended_by_wrapper = self.is_over and not own.has_ended
        if self._plan.wanted:
            self._add_values(own.values, own.changed_values)

    def _count(self, reward: float, own_reward: float, own_steps: int, seen: int) -> None:
        self.total_reward += reward
        self.own_reward += own_reward
        self.own_steps += own_steps
        # This is `fingerprint((seen, reward), self.trajectory)`, without its three calls.
        self.trajectory = crc32(b"%d%r" % (seen, reward), self.trajectory)

    def _add_values(self, values: StepValues, changed_by_wrappers: Sequence[str]) -> None:
        self._tally.add(values)
        self.watch.add(values, changed_by_wrappers)

    def metrics(self) -> Metrics:
        """Its task metrics, if it ended here."""
        found = numbers_in(self._info) | self._tally.totals()
        return NameLimit(self._plan.wanted).admitted(found)

    def _take_beneath(self) -> Any:
        return self._info.pop(BENEATH) if self._info and BENEATH in self._info else None
