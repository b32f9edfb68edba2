"""Lets training, evaluation and the gate take turns at a simulator that can exist only once."""

import logging
from collections.abc import Callable
from typing import Any

import gymnasium as gym

from rlpipe.core import user_log
from rlpipe.core.protocols import Info
from rlpipe.envs.fingerprint import fingerprint
from rlpipe.envs.make import Env
from rlpipe.envs.masks import MaskReader
from rlpipe.envs.random_play import sample_allowed

log = logging.getLogger(__name__)


class Simulator:
    """The one instance. It is made again only for someone who needs it made differently."""

    def __init__(self) -> None:
        self.user: object = None  # whose episode it is in
        self.has_warned = False
        self._env: Env | None = None
        self._recipe: object = None

    def made_by(self, recipe: object, make: Callable[[], Env]) -> Env:
        if self._env is None or recipe != self._recipe:
            self.close()
            self._env, self._recipe = make(), recipe
        return self._env

    def close(self) -> None:
        env, self._env, self.user = self._env, None, None
        if env is not None:
            env.close()


class TakingTurns(gym.Env[Any, Any]):
    """Stands for an instance of its own. After another's turn, it replays its episode so far."""

    def __init__(
        self, simulator: Simulator, recipe: object, make: Callable[[], Env], is_masked: bool = False
    ) -> None:
        """Users whose `recipe`s are equal can share what `make` returns."""
        self._simulator, self._recipe, self._make = simulator, recipe, make
        self._is_masked, self._is_in_episode = is_masked, False
        env = self.instance()
        self.observation_space, self.action_space = env.observation_space, env.action_space
        self.metadata, self.render_mode = env.metadata, env.render_mode

    def instance(self) -> Env:
        return self._simulator.made_by(self._recipe, self._make)

    @property
    def unwrapped(self) -> Env:
        return self.instance().unwrapped

    def has_wrapper_attr(self, name: str) -> bool:
        return self.instance().has_wrapper_attr(name)

    def get_wrapper_attr(self, name: str) -> Any:
        """An attribute, such as `action_masks`, as it is in this user's own episode."""
        env = self.instance()
        if self._is_in_episode and self._simulator.user is not self:
            self._replay(env)
        return env.get_wrapper_attr(name)

    def render(self) -> Any:
        return self.instance().render()

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        observation, info = self.instance().reset(seed=seed, options=options)
        self._simulator.user, self._start, self._actions = self, (seed, options), list[Any]()
        self._last_seen, self._is_in_episode = fingerprint(observation), True
        return observation, info

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        env = self.instance()
        if self._simulator.user is not self:
            action = self._if_allowed(action, env, *self._replay(env))
        outcome = observation, _, terminated, truncated, _ = env.step(action)
        self._actions.append(action)
        self._last_seen = fingerprint(observation)
        self._is_in_episode = not (terminated or truncated)
        return outcome

    def _if_allowed(self, action: Any, env: Env, observation: Any, info: Info) -> Any:
        """A replay that goes otherwise may meet another mask. Then any allowed action must do."""
        if not self._is_masked:
            return action
        masks = MaskReader(env)
        mask = masks.read(observation, info)
        is_allowed = masks.allows_as_given(mask, action)
        return action if is_allowed else sample_allowed(env.action_space, mask)

    @user_log.muted()
    def _replay(self, env: Env) -> tuple[Any, Info]:
        """Takes the simulator back to where this user left it."""
        self._simulator.user, (seed, options) = self, self._start
        observation, info = env.reset(seed=seed, options=options)
        for action in self._actions:
            allowed = self._if_allowed(action, env, observation, info)
            observation, _, terminated, truncated, info = env.step(allowed)
            if terminated or truncated:  # it did not the first time
                observation, info = env.reset(seed=seed, options=options)
                break
        if fingerprint(observation) != self._last_seen and not self._simulator.has_warned:
            self._simulator.has_warned = True
            log.warning(
                "The environment did not repeat the training episode after an evaluation, so it "
                "goes on from another state. With eval.unit=episode, evaluations come between."
            )
        return observation, info
