"""Sees what an environment showed and paid, and when it ended, beneath its wrappers."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from rlpipe.core.errors import EnvFault
from rlpipe.core.protocols import Metrics
from rlpipe.envs.fingerprint import fingerprint
from rlpipe.envs.task_metrics import declared_in

# A key in `info`. After a reset it holds the fingerprint of the environment's own observation,
# and after a step the fields of `OwnStep`, as a plain tuple.
BENEATH = "rlpipe.beneath"


class OwnStep(NamedTuple):
    """What happened beneath one step, which a wrapper may have made of several."""

    reward: float
    steps: int  # as the step limit counts them
    has_ended: bool
    seen: int  # the fingerprint of the observation, in an environment that is judged
    is_moving: bool  # a wrapper's scale for rewards moves, so returns must be made of `reward`
    inner_steps: Sequence[Metrics] = ()  # each one's values for `env.metrics`, if there are several


def layers(env: gym.Env[Any, Any]) -> Iterator[gym.Env[Any, Any]]:
    """The environment's wrappers from the outermost in, and then the environment itself."""
    while isinstance(env, gym.Wrapper):
        yield env
        env = env.env
    yield env


def as_reward(value: Any) -> float:
    """A reward as a float. An array of one number counts as that number."""
    try:
        return float(value.item() if isinstance(value, np.ndarray) else value)
    except (TypeError, ValueError):
        raise EnvFault(f"The reward {value!r:.80} is not one number") from None


class Beneath(gym.Wrapper[Any, Any, Any, Any]):
    """Adds `BENEATH` to `info`. `limited` is the layer of `env` that has the step limit.

    It listens in on the inner layers' methods. One more wrapper among them could break a user's
    own that reaches into `self.env`.
    """

    def __init__(
        self,
        env: gym.Env[Any, Any],
        limited: gym.Env[Any, Any],
        is_moving: bool = False,
        is_judged: bool = False,
        metric_names: Collection[str] = (),
    ) -> None:
        super().__init__(env)
        self._metric_names, self._inner_steps = metric_names, list[Metrics]()
        self._is_moving, self._is_judged = is_moving, is_judged
        self._observation: Any = None
        self._rewards: list[Any] = []
        self._steps, self._has_ended = 0, False
        core: Any = env.unwrapped
        self._core_reset, core.reset = core.reset, self._hear_reset
        self._core_step, core.step = core.step, self._hear_core_step
        self._limited_step = limited.step
        limited.step = self._hear_limited_step  # type: ignore[method-assign]

    def _hear_reset(self, *arguments: Any, **named: Any) -> Any:
        outcome = self._core_reset(*arguments, **named)
        self._observation = outcome[0] if isinstance(outcome, tuple) else outcome
        return outcome

    def _hear_core_step(self, action: Any) -> Any:
        outcome = self._core_step(action)
        self._observation = outcome[0]
        self._rewards.append(outcome[1])
        if self._metric_names:
            self._inner_steps.append(declared_in(outcome[-1], self._metric_names))
        return outcome

    def _hear_limited_step(self, action: Any) -> Any:
        outcome = _, _, terminated, truncated, _ = self._limited_step(action)
        self._steps, self._has_ended = self._steps + 1, bool(terminated or truncated)
        return outcome

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(seed=seed, options=options)
        return observation, {**info, BENEATH: fingerprint(self._observation)}

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        self._rewards, self._steps, self._has_ended = [], 0, False
        self._inner_steps = []
        observation, reward, terminated, truncated, info = self.env.step(action)
        own = as_reward(reward)
        with suppress(EnvFault):  # a wrapper may make one reward out of several objectives
            own = sum(map(as_reward, self._rewards), 0.0)
        seen = fingerprint(self._observation) if self._is_judged else 0
        inner_steps = self._inner_steps if len(self._inner_steps) > 1 else ()
        beneath = own, self._steps, self._has_ended, seen, self._is_moving, inner_steps
        return observation, reward, terminated, truncated, {**info, BENEATH: beneath}
