"""Steps a vectorised environment, and gives the same `Tick` in each of its autoreset modes."""

from collections.abc import Sequence
from copy import deepcopy
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space, concatenate, create_empty_array, iterate

from rlpipe.core.errors import ConfigError, EnvFault
from rlpipe.core.protocols import Array, Info
from rlpipe.envs.fingerprint import fingerprint
from rlpipe.envs.vector.infos import Infos, part_of

Vector: TypeAlias = VectorEnv[Any, Any, Any]
Beginnings: TypeAlias = dict[int, tuple[Any, Info]]  # what `reset` would give, by environment
_SAY_THE_MODE = 'Give metadata["autoreset_mode"] the gymnasium.vector.AutoresetMode that it follows'


class Tick(NamedTuple):
    """What one step of all the environments gave. Fields up to `infos` are by environment."""

    observations: Sequence[Any]  # where an episode ended, its true last one
    rewards: Array
    terminated: Array
    truncated: Array
    infos: Infos
    ended: list[int]
    idle: list[int]  # they ignored their actions and reset, so their rows begin an episode
    beginnings: Beginnings  # of those that ended, unless they will be idle in the next tick


class Autoreset:
    def __init__(self, env: Vector, count: int, masked: bool = False) -> None:
        """If `masked`, what a method `action_masks()` gives goes into each `info`."""
        self.env, self._count = env, count
        self._mode = _mode_of(env)
        self._observation_space = batch_space(env.single_observation_space, count)
        self._has_mask_method = masked and hasattr(env.unwrapped, "action_masks")
        self._waiting: list[int] = []  # for the next step to reset them

    def reset(self, seed: int | None) -> Beginnings:
        self._waiting = []
        return self._beginnings(*self.env.reset(seed=seed), range(self._count))

    def step(self, actions: Sequence[Any]) -> Tick:
        """Takes each environment's action. At least one environment is not idle."""
        batch = self._batched(actions)
        observations, paid, has_ended, is_cut, info = self.env.step(batch)
        rewards = self._column("rewards", paid, np.float64)
        terminated = self._column("terminations", has_ended, bool)
        truncated = self._column("truncations", is_cut, bool)
        ended = (terminated | truncated).nonzero()[0].tolist()
        seen, infos, idle = self._rows(observations), self._infos(info), self._waiting
        self._waiting, beginnings = [], Beginnings()
        if self._mode is AutoresetMode.NEXT_STEP:
            _check_that_they_only_reset(idle, rewards, ended, info)
            if len(ended) < self._count:
                self._waiting = ended
            else:  # or the next tick would have no step at all
                infos.replaced = dict(enumerate(infos))
                firsts, paid, _, _, info = self.env.step(batch)
                _check_that_they_only_reset(ended, np.ravel(paid), [], info)
                beginnings = self._beginnings(firsts, info, ended)
        elif ended and self._mode is AutoresetMode.SAME_STEP:
            beginnings = self._beginnings(observations, info, ended)
            _put_back_the_ends(seen, infos, info, ended)
        elif ended:
            infos.replaced = dict(enumerate(infos))  # the reset may write to the same arrays
            beginnings = self._reset_only(terminated | truncated, seen)
        return Tick(seen, rewards, terminated, truncated, infos, ended, idle, beginnings)

    def _reset_only(self, mask: Array, before: Sequence[Any]) -> Beginnings:
        observations, info = self.env.reset(options={"reset_mask": mask.copy()})
        after, others = self._rows(observations), np.flatnonzero(~mask).tolist()
        if any(fingerprint(after[env]) != fingerprint(before[env]) for env in others):
            raise EnvFault(
                "A reset changed environments that had not ended",
                'With AutoresetMode.DISABLED, reset only those in options["reset_mask"]',
            )
        return self._beginnings(observations, info, np.flatnonzero(mask).tolist())

    def _beginnings(self, observations: Any, info: Info, envs: Sequence[int]) -> Beginnings:
        rows, infos = self._rows(observations), self._infos(info)
        return {env: (rows[env], infos[env]) for env in envs}

    def _batched(self, actions: Sequence[Any]) -> Any:
        space = self.env.single_action_space
        if isinstance(space, spaces.Dict | spaces.Tuple):
            empty: Any = create_empty_array(space, self._count)
            return concatenate(space, actions, empty)
        return np.array(actions, space.dtype)

    def _rows(self, observations: Any) -> Any:
        """Each environment's observation, in a copy, since it may reuse its arrays."""
        if isinstance(self.env.single_observation_space, spaces.Dict | spaces.Tuple):
            rows: Any = list(iterate(self._observation_space, deepcopy(observations)))
        else:
            rows = np.atleast_1d(observations).copy()
        if len(rows) != self._count:
            raise EnvFault(f"{self._count} environments gave {len(rows)} observations")
        return rows

    def _column(self, name: str, values: Any, dtype: type) -> Array:
        column: Array = np.array(values, dtype).ravel()
        if len(column) != self._count:
            raise EnvFault(f"{self._count} environments gave {len(column)} {name}")
        return column

    def _infos(self, info: Info) -> Infos:
        if not isinstance(info, dict):
            raise EnvFault(f"A vectorised environment's info is a dict, and not {info!r:.80}")
        if self._has_mask_method:
            own: Any = self.env.unwrapped
            info = {"action_mask": np.array(own.action_masks()), **info}
        return Infos(info, self._count)


def _mode_of(env: Vector) -> AutoresetMode:
    try:
        return AutoresetMode(env.metadata["autoreset_mode"])
    except (KeyError, ValueError):
        name = type(env.unwrapped).__name__
        raise ConfigError(f"env.id: {name} does not say when it resets. {_SAY_THE_MODE}.") from None


def _check_that_they_only_reset(
    idle: list[int], rewards: Array, ended: list[int], info: Info
) -> None:
    """An environment that resets sooner than it says would join two episodes in one transition."""
    if "final_obs" in info or any(rewards[env] or env in ended for env in idle):
        raise EnvFault(
            "The environment does not spend the step after an end on a reset, as NEXT_STEP means",
            _SAY_THE_MODE,
        )


def _put_back_the_ends(seen: Any, infos: Infos, info: Info, ended: list[int]) -> None:
    for env in ended:
        if "final_obs" not in info or info["final_obs"][env] is None:
            raise EnvFault(
                'An episode ended without info["final_obs"]',
                "With AutoresetMode.SAME_STEP, that holds the last observation",
            )
        seen[env] = info["final_obs"][env]
        if "final_info" in info:
            infos.replaced[env] = part_of({"own": info["final_info"]}, env)["own"]
