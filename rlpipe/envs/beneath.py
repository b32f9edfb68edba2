"""Sees what an environment showed and paid, and when it ended, beneath its wrappers."""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from rlpipe.core.errors import EnvFault
from rlpipe.envs.fingerprint import fingerprint
from rlpipe.envs.task_metrics import StepValues, values_in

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
    values: StepValues = {}  # of the metrics that are watched, those of skipped steps included
    changed_values: Sequence[str] = ()  # the names of those that a wrapper changed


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


class _LayerValues:
    """Hears the values of some names in the `info` that each layer of an environment returns."""

    def __init__(self, env: gym.Env[Any, Any], names: Collection[str]) -> None:
        self._names = names
        self._heard: list[StepValues] = []  # from the outermost layer in
        for layer in layers(env):
            self._heard.append({})
            layer.step = partial(self._hear, layer.step, self._heard[-1])  # type: ignore[method-assign]

    def _hear(self, step: Callable[[Any], Any], heard: StepValues, action: Any) -> Any:
        outcome = step(action)
        for name, value in values_in(outcome[-1], self._names).items():
            heard.setdefault(name, []).extend(value)
        return outcome

    def take(self) -> tuple[StepValues, list[str]]:
        """The values since the last call, and the names of those that a wrapper changed."""
        values, changed = {}, []
        for name in self._names:
            if by_layer := [heard.pop(name) for heard in self._heard if name in heard]:
                counted = by_layer[0]
                for inner in by_layer[1:]:
                    # A wrapper that skips frames passes on only the last one's `info`.
                    if len(inner) > len(counted) and repr(inner[-1]) == repr(counted[-1]):
                        counted = inner
                values[name] = counted
                if abs(sum(counted) - sum(by_layer[-1])) > 1e-6 * (1 + abs(sum(counted))):
                    changed.append(name)
        return values, changed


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
        self._is_moving, self._is_judged = is_moving, is_judged
        self._observation: Any = None
        self._rewards: list[Any] = []
        self._steps, self._has_ended = 0, False
        core: Any = env.unwrapped
        self._core_reset, core.reset = core.reset, self._hear_reset
        self._core_step, core.step = core.step, self._hear_core_step
        self._limited_step = limited.step
        limited.step = self._hear_limited_step  # type: ignore[method-assign]
        self._metrics = _LayerValues(env, metric_names) if metric_names else None

    def mask_in_own_observation(self) -> Any:
        """The `action_mask` of the environment's latest observation, if that is a Dict with one."""
        seen = self._observation
        return seen.get("action_mask") if isinstance(seen, dict) else None

    def a_wrapper_gives_masks(self) -> bool:
        wrappers = (layer for layer in layers(self) if isinstance(layer, gym.Wrapper))
        return any(callable(getattr(own, "action_masks", None)) for own in wrappers)

    def _hear_reset(self, *arguments: Any, **named: Any) -> Any:
        outcome = self._core_reset(*arguments, **named)
        self._observation = outcome[0] if isinstance(outcome, tuple) else outcome
        return outcome

    def _hear_core_step(self, action: Any) -> Any:
        outcome = self._core_step(action)
        self._observation = outcome[0]
        self._rewards.append(outcome[1])
        return outcome

    def _hear_limited_step(self, action: Any) -> Any:
        outcome = _, _, terminated, truncated, _ = self._limited_step(action)
        self._steps, self._has_ended = self._steps + 1, bool(terminated or truncated)
        return outcome

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(seed=seed, options=options)
        if self._metrics:
            self._metrics.take()  # of the steps that a wrapper takes to reset
        return observation, {**info, BENEATH: fingerprint(self._observation)}

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        self._rewards, self._steps, self._has_ended = [], 0, False
        observation, reward, terminated, truncated, info = self.env.step(action)
        own = as_reward(reward)
        with suppress(EnvFault):  # a wrapper may make one reward out of several objectives
            own = sum(map(as_reward, self._rewards), 0.0)
        seen = fingerprint(self._observation) if self._is_judged else 0
        metrics = self._metrics.take() if self._metrics else ()
        beneath = own, self._steps, self._has_ended, seen, self._is_moving, *metrics
        return observation, reward, terminated, truncated, {**info, BENEATH: beneath}
