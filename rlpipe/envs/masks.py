"""Finds an environment's action mask, wherever people put it and wrappers leave it."""

import textwrap
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import reduce
from operator import getitem
from typing import Any

import numpy as np
from gymnasium import spaces

from rlpipe.core.errors import ConfigError, EnvFault
from rlpipe.core.protocols import Array, Info
from rlpipe.envs.actions import choices_in
from rlpipe.envs.make import Env
from rlpipe.envs.spaces import Space, leaves

PLACES = 'info["action_mask"], a Dict observation\'s action_mask, or a method action_masks()'
NO_MASK = f"there is no action mask in {PLACES}"
_KEY = "action_mask"

Place = Callable[[Env, Any, Info], Any]  # gives the mask as it is there, or None


def _in_info(env: Env, observation: Any, info: Info) -> Any:
    return info.get(_KEY)


def _in_observation(env: Env, observation: Any, info: Info) -> Any:
    return observation.get(_KEY) if isinstance(observation, dict) else None


def _from_method(env: Env, observation: Any, info: Info) -> Any:
    try:
        return env.get_wrapper_attr("action_masks")()
    except (TypeError, NotImplementedError) as error:
        raise EnvFault(f"Calling action_masks() raised {error!r}") from error


def _beneath_wrappers(env: Env, observation: Any, info: Info) -> Any:
    """The mask in a Dict observation that a wrapper has since flattened or filtered."""
    return env.get_wrapper_attr("mask_in_own_observation")()


def place_of_mask(env: Env, observation: Any, info: Info) -> Place | None:
    """The first place whose mask fits the actions. If none does, the first that has a mask."""
    first, actions = None, env.action_space
    for place in _places_with_masks(env, observation, info):
        first = first or place
        with suppress(EnvFault):
            checked_mask(place(env, observation, info), actions, sum(choices_in(actions)))
            return place
    return first


def has_mask(env: Env, observation: Any, info: Info) -> bool:
    """Whether there is a mask. It never calls `action_masks()`, so an episode may be over."""
    return any(_places_with_masks(env, observation, info))


def _places_with_masks(env: Env, observation: Any, info: Info) -> Iterator[Place]:
    is_wrapped = env.has_wrapper_attr("mask_in_own_observation")
    if is_wrapped and env.get_wrapper_attr("a_wrapper_gives_masks")():
        yield _from_method  # such a wrapper may change the actions, and pass `info` on as it is
    for place in (_in_info, _in_observation):
        if place(env, observation, info) is not None:
            yield place
    if _has_method(env):
        yield _from_method
    if is_wrapped and _beneath_wrappers(env, observation, info) is not None:
        yield _beneath_wrappers


def _has_method(env: Env) -> bool:
    return env.has_wrapper_attr("action_masks") and callable(env.get_wrapper_attr("action_masks"))


def only_the_env_knows_its_mask(env: Env) -> bool:
    """Whether it has a mask that comes from a method, or from a Dict that its wrappers hide."""
    own, shown = (
        isinstance(space, spaces.Dict) and _KEY in space.keys()  # noqa: SIM118  `in` tests a sample
        for space in (env.unwrapped.observation_space, env.observation_space)
    )
    return _has_method(env) or (own and not shown)


class MaskReader:
    """Reads one environment's masks, always from where the first was, and checks each."""

    def __init__(self, env: Env) -> None:
        self._env, self._actions = env, env.action_space
        choices = choices_in(self._actions)
        self.size, self._starts = sum(choices), np.cumsum([0, *choices[:-1]])
        self._place: Place | None = None

    def read(self, observation: Any, info: Info) -> Array:
        """True for each action that is allowed after the latest reset or step."""
        self._place = self._place or place_of_mask(self._env, observation, info)
        if self._place is None:
            raise ConfigError(f"The policy needs a mask, but {NO_MASK}.")
        if (given := self._place(self._env, observation, info)) is None:
            raise EnvFault("The action mask, which was there before, is missing")
        mask = checked_mask(given, self._actions, self.size)
        if len(self._starts) == 1 and not np.count_nonzero(mask):
            raise EnvFault("The action mask allows no action, though the episode goes on")
        if len(self._starts) > 1 and not np.logical_or.reduceat(mask, self._starts).all():
            raise EnvFault("The action mask allows nothing for one of the action's choices")
        return mask

    def read_next(self, observation: Any, info: Info, terminated: bool, truncated: bool) -> Array:
        """As `read`, but at an episode's end, where nobody acts, it may be missing or empty."""
        if not (terminated or truncated):
            return self.read(observation, info)
        with suppress(EnvFault, LookupError):  # such as a method's, past the end of its data
            if not terminated:  # a cut-off episode's value still depends on it
                return self.read(observation, info)
        return np.ones(self.size, bool)

    def allows(self, mask: Array, action: Array) -> bool:
        """Whether `mask` allows an action that is in the agent's form."""
        indices = np.ravel(action)[: len(self._starts)].astype(int)
        return bool(mask[self._starts + indices].all())

    def allows_as_given(self, mask: Array, action: Any) -> bool:
        """Whether `mask` allows an action that is in the environment's form."""
        indices = [
            np.ravel(reduce(getitem, path, action)) - np.ravel(getattr(part, "start", 0))
            for path, part in leaves(self._actions)
            if not isinstance(part, spaces.Box)
        ]
        return self.allows(mask, np.concatenate(indices))


def read_next_masks(
    readers: Sequence[MaskReader],
    observations: Sequence[Any],
    infos: Sequence[Info],
    terminated: Sequence[bool],
    truncated: Sequence[bool],
) -> Array:
    """`read_next` for each environment. Flat masks in `info` are checked all at once."""
    first = readers[0]
    if len(readers) > 1 and len(first._starts) == 1 and first._place is _in_info:
        with suppress(KeyError, TypeError, ValueError):
            given = np.array([info[_KEY] for info in infos])
            masks = given.astype(bool)
            is_binary = given.shape == (len(infos), first.size) and (masks == given).all()
            if is_binary and masks.any(axis=1).all():
                masks[np.array(terminated)] = True
                return masks
    return np.array(
        [*map(MaskReader.read_next, readers, observations, infos, terminated, truncated)]
    )


def checked_mask(given: Any, actions: Space | None, size: int | None = None) -> Array:
    """A mask as one row of booleans. Raises `EnvFault` unless it is `size` zeros and ones."""
    try:
        values = _flat(given, actions)
        mask = values.astype(bool)
        is_binary = values.dtype == bool or not np.count_nonzero(mask != values)
    except (TypeError, ValueError, LookupError):
        is_binary = False
    if not is_binary:
        text = textwrap.shorten(repr(given), 80, placeholder=" …")
        raise EnvFault(f"The action mask {text} is not made of 0 and 1, or False and True")
    if size is not None and len(mask) != size:
        raise EnvFault(f"The action mask has {len(mask)} entries, but {actions} needs {size}")
    return mask


def _flat(mask: Any, actions: Space | None) -> Array:
    """A mask may come in parts, nested as the actions are. A Box's part is None, or left out."""
    if isinstance(mask, np.ndarray) and not mask.dtype.hasobject:
        return mask.ravel()
    if isinstance(mask, dict):
        parts = actions if isinstance(actions, spaces.Dict) else dict.fromkeys(sorted(mask))
        return np.concatenate([_flat(mask.get(key), part) for key, part in parts.items()])
    if mask is None:
        return np.zeros(0, bool)
    if np.isscalar(mask[0]) or getattr(mask[0], "ndim", None) == 0:
        return np.array(mask)
    is_alike = isinstance(actions, spaces.Tuple) and len(actions) == len(mask)
    each: Any = actions if is_alike else [None] * len(mask)
    return np.concatenate(list(map(_flat, mask, each)))


def find_mask(env: Env, observation: Any, info: Info) -> Array | None:
    """The mask, or None if there is none that can be read."""
    with suppress(EnvFault):
        if place := place_of_mask(env, observation, info):
            return _or_none(place(env, observation, info), env.action_space)
    return None


def mask_in(observation: Any, info: Info, actions: Space | None) -> Array | None:
    """As `find_mask`, but without asking the environment."""
    holders = (own for own in (info, observation) if isinstance(own, dict) and _KEY in own)
    return next((_or_none(holder[_KEY], actions) for holder in holders), None)


def _or_none(given: Any, actions: Space | None) -> Array | None:
    with suppress(EnvFault):
        return None if given is None else checked_mask(given, actions)
    return None
