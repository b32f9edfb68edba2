"""One episode of a policy in an environment, a step at a time."""

from typing import Any

from rlpipe.core.errors import ConfigError
from rlpipe.core.policy import Policy, PolicyInputs
from rlpipe.core.protocols import Array, State
from rlpipe.core.seeds import generator
from rlpipe.envs.make import Env
from rlpipe.envs.masks import PLACES, find_mask


class Episode:
    """Making one resets the environment. The seed also decides any actions that are sampled."""

    def __init__(
        self, env: Env, policy: Policy, seed: int, deterministic: bool, options: State | None = None
    ) -> None:
        self._env, self._policy = env, policy
        self._rngs = None if deterministic else [generator(seed, "actions")]
        self._memories: Any = [None]
        self._observation, self._info = env.reset(seed=seed, options=options)
        self.total_reward, self.steps = 0.0, 0
        self.terminated = self.is_over = False

    def step(self) -> None:
        masks = [self._mask()] if self._policy.needs_masks else None
        inputs = PolicyInputs([self._observation], [self._info], self._memories, masks, self._rngs)
        actions, self._memories = self._policy.act(inputs)
        self._observation, reward, terminated, truncated, self._info = self._env.step(actions[0])
        self.total_reward += float(reward)
        self.steps += 1
        self.terminated, self.is_over = bool(terminated), bool(terminated or truncated)

    def _mask(self) -> Array:
        mask = find_mask(self._env, self._observation, self._info)
        if mask is None:
            raise ConfigError(f"The policy needs an action mask, and there is none in {PLACES}.")
        return mask
