"""One episode of a policy in an environment, a step at a time."""

from typing import Any

from rlpipe.core.errors import ConfigError, EnvFault
from rlpipe.core.metric_names import NameLimit
from rlpipe.core.policy import Policy, PolicyInputs
from rlpipe.core.protocols import Metrics, State
from rlpipe.core.seeds import generator
from rlpipe.envs.beneath import BENEATH, OwnStep, as_reward
from rlpipe.envs.fingerprint import fingerprint
from rlpipe.envs.make import Env
from rlpipe.envs.masks import MaskReader
from rlpipe.envs.task_metrics import MetricPlan, Tally, numbers_in, values_in
from rlpipe.evaluation.metric_watch import MetricWatch


class Episode:
    """Making one resets the environment. What is called `own` is from beneath its wrappers."""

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
        self._rngs = None if action_seed is None else [generator(action_seed, "actions")]
        self._episode_rngs = [generator(seed, "actions")]
        self._memories: Any = [None]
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
            self._step()
        except EnvFault as fault:
            raise fault.at(self.steps, "an episode of evaluation") from None

    def _step(self) -> None:
        observation, info, rngs = self._observation, self._info, (self._rngs, self._episode_rngs)
        masks = [self._masks.read(observation, info)] if self._masks else None
        inputs = PolicyInputs([observation], [info], self._memories, masks, *rngs)
        actions, self._memories = self._policy.act(inputs)
        if self._masks and masks and not self._masks.allows_as_given(masks[0], actions[0]):
            raise ConfigError(
                f"The policy chose the action {actions[0]!s:.80}, which the mask forbids, at step "
                f"{self.steps + 1} of an episode. Only a policy that was trained with masks "
                "is given one, or a function with a parameter `mask` that has no default."
            )
        self._observation, raw, terminated, truncated, self._info = self.env.step(actions[0])
        self.steps += 1
        self.terminated, self.is_over = bool(terminated), bool(terminated or truncated)
        reward, beneath = as_reward(raw), self._take_beneath()
        own = OwnStep(*beneath or (reward, 1, self.is_over, fingerprint(self._observation), False))
        reward = own.reward if own.is_moving else reward
        self.total_reward += reward
        self.own_reward += own.reward
        self.own_steps += own.steps
        self.trajectory = fingerprint((own.seen, reward), self.trajectory)
        self.ended_by_wrapper = self.is_over and not own.has_ended
        if self._plan.wanted:
            values = own.values if beneath else values_in(self._info, self._plan.wanted)
            self._tally.add(values)
            self.watch.add(values, own.changed_values)

    def metrics(self) -> Metrics:
        """Its task metrics, if it ended here."""
        found = numbers_in(self._info) | self._tally.totals()
        return NameLimit(self._plan.wanted).admitted(found)

    def _take_beneath(self) -> Any:
        return self._info.pop(BENEATH) if self._info and BENEATH in self._info else None
