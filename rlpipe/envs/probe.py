"""Tries an environment for a few steps before a run, on instances that are then thrown away.

It refuses what could never train or be judged rightly. A crash in the environment's own code is
not its business: the run meets that too, and reports it with a traceback.
"""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import islice
from typing import Any, NamedTuple

import gymnasium as gym
from gymnasium import spaces

from rlpipe.core.errors import ConfigError, Diverged, EnvFault
from rlpipe.core.interrupts import Interrupt
from rlpipe.envs.actions import choices_in, is_nearly_unbounded
from rlpipe.envs.api_faults import api_fault, raised_at
from rlpipe.envs.beneath import BENEATH, layers
from rlpipe.envs.fingerprint import fingerprint
from rlpipe.envs.generators import OwnGlobals, global_states, globals_put_back, have_moved
from rlpipe.envs.make import FALLBACK_STEP_LIMIT, Env, inner_step_limit
from rlpipe.envs.masks import NO_MASK, MaskReader, has_mask
from rlpipe.envs.random_play import Moment, random_episode
from rlpipe.envs.spaces import Observations
from rlpipe.envs.task_metrics import numbers_in

_STEPS = 4  # of one episode
_REPEATS = 10  # before two instances are said to share a simulator
_BRIEF_SECONDS, _SLOW_SECONDS = 2.0, 5.0
_CRASHES = (Exception, SystemExit)

log = logging.getLogger(__name__)


class Traits(NamedTuple):
    """What a probe found out. A run stores them, so that it goes on as it began."""

    uses_global_generators: bool = False
    has_moving_rewards: bool = False  # a wrapper's scale depends on earlier episodes
    has_moving_observations: bool = False
    shares_state: bool | None = None  # with other instances, as through a global. None: not tried
    horizon: int | None = None  # the step at which it ends itself, if it has no step limit
    has_mask: bool = False

    @property
    def has_long_horizon(self) -> bool:
        return (self.horizon or 0) > FALLBACK_STEP_LIMIT


class Search(NamedTuple):
    """What may cut short the search for the end of an episode."""

    seconds: float
    interrupt: Interrupt
    steps: int


def probe(
    make: Callable[[], Env], search: Search | None = None, is_for_training: bool = True
) -> Traits:
    """Finds an environment's traits. With a `search`, it also looks for the end of an episode."""
    with globals_put_back(), throwaway(make) as env:
        if is_for_training:
            _refuse_what_is_plain_to_see(env)
        before = global_states()
        first = _opening(env, is_for_training)
        traits = Traits(uses_global_generators=have_moved(before))
        with suppress(*_CRASHES):
            if choices_in(env.action_space):
                traits = traits._replace(
                    has_mask=has_mask(env, first[0].observation, first[0].info)
                )
            alone = OwnGlobals(env)
            if BENEATH in first[-1].info:
                traits = traits._replace(**_what_wrappers_remember(alone))
            if search:
                played = alone if traits.uses_global_generators else env
                traits = traits._replace(horizon=_horizon(played, search))
    if search:
        search.interrupt.check()  # a search that was cut short must not be stored
    return traits


def try_masks(make: Callable[[], Env]) -> None:
    """Refuses an environment whose first steps have no masks that an agent could obey."""
    with globals_put_back(), throwaway(make) as env:
        if not choices_in(env.action_space):
            raise ConfigError(
                f"env.action_mask: {env.action_space} has no discrete choice to mask. agent=ppo "
                "and agent=dqn obey masks where there is one."
            )
        reader, step = MaskReader(env), 0
        try:
            for step, observation, info, _, *ends in islice(random_episode(env, 0), _STEPS + 1):
                if not (step or has_mask(env, observation, info)):
                    raise ConfigError(f"env.action_mask: after a reset, {NO_MASK}.")
                if not any(ends):
                    reader.read(observation, info)
        except EnvFault as fault:
            raise ConfigError(f"env.action_mask: {fault.at(step)}") from None
        except _CRASHES as error:
            if isinstance(error, ConfigError):
                raise


def share_state(make: Callable[[], Env], make_other: Callable[[], Env]) -> bool:
    """Whether one instance moves another's episode. It refuses if two cannot exist at once.

    Call it after `probe`, so that each is known to be possible alone.
    """
    with globals_put_back(), ExitStack() as both:
        try:
            env, other = (both.enter_context(throwaway(own)) for own in (make, make_other))
        except _CRASHES as error:
            raise ConfigError(
                f"env.id: a second instance cannot be made: {raised_at(error.__cause__ or error)}. "
                "Set env.single_instance=true, and training and evaluation take turns at one."
            ) from None
        return _disturbs(OwnGlobals(other), OwnGlobals(env))


def metrics_at_random(make: Callable[[], Env]) -> list[str]:
    """The task metrics of a random episode, or none if that takes long."""
    began = time.monotonic()
    with globals_put_back(), suppress(*_CRASHES), throwaway(make) as env:
        for moment in random_episode(env, 0):
            if moment.is_last:
                return list(numbers_in(moment.info))
            if time.monotonic() > began + _BRIEF_SECONDS:
                break
    return []


@contextmanager
def throwaway(make: Callable[[], Env]) -> Iterator[Env]:
    env = make()
    try:
        yield env
    finally:
        with suppress(*_CRASHES):
            env.close()


def _refuse_what_is_plain_to_see(env: Env) -> None:
    name = type(env.unwrapped).__name__
    for space in ("observation_space", "action_space"):
        if not isinstance(getattr(env, space, None), spaces.Space):
            raise ConfigError(f"env.id: {name} must set self.{space} to a gymnasium.spaces space.")
    if is_nearly_unbounded(env.action_space):
        raise ConfigError(
            f"env.id: the actions of {name}, {env.action_space}, are as good as unbounded. "
            "Give the Box the range that makes sense, since agents scale their actions to it."
        )
    if any(isinstance(layer, gym.wrappers.NormalizeObservation) for layer in layers(env)):
        raise ConfigError(
            "env.wrappers: the statistics of this NormalizeObservation would not be stored with "
            "the policy. Take it out, and set env.normalize_observations=true."
        )


def _opening(env: Env, is_for_training: bool) -> list[Moment]:
    """The first steps of an episode, as far as they go without a crash."""
    observations, moments = Observations(env.observation_space), list[Moment]()
    encode = observations.encode_for_replay if is_for_training else observations.encode
    try:
        for moment in islice(random_episode(env, 0), _STEPS + 1):
            encode([moment.observation])
            moments.append(moment)
    except Diverged:
        pass  # training reports it, with its own exit code
    except _CRASHES as error:
        if fault := api_fault(env):
            raise ConfigError(f"env.id: {fault}") from None
        if isinstance(error, EnvFault):
            raise ConfigError(f"env.id: {error.at(len(moments))}") from None
    if not all(isinstance(moment.info, dict) for moment in moments) and (fault := api_fault(env)):
        raise ConfigError(f"env.id: {fault}")
    return moments


def _what_wrappers_remember(env: Env) -> dict[str, Any]:
    """Plays one opening twice. What differs then, but not beneath the wrappers, is their doing."""
    first, second = (list(islice(random_episode(env, 0), 1, _STEPS + 1)) for _ in range(2))
    pairs = list(zip(first, second, strict=True))
    paid_alike = all(a.info[BENEATH] == b.info[BENEATH] for a, b in pairs)
    moved = sum(a.reward != b.reward for a, b in pairs)
    return {
        "has_moving_rewards": paid_alike and moved > len(pairs) / 2,
        "has_moving_observations": not _repeats(env) and _repeats(OwnGlobals(env.unwrapped)),
    }


def _horizon(env: Env, search: Search) -> int | None:
    """The step at which it ends whatever is done, such as at the end of its data.

    An end that random play merely stumbles on is no horizon: a greedy policy may never reach it.
    """
    if limit := inner_step_limit(env):
        return limit
    began, has_warned, ends = time.monotonic(), False, list[Moment]()
    for seed in (1, 2):
        for moment in random_episode(env, seed):
            spent = time.monotonic() - began
            if moment.step > search.steps or spent > search.seconds or search.interrupt.signalled:
                return None
            if spent > _SLOW_SECONDS and not has_warned:
                has_warned = True
                log.warning("Looking for the end of an episode. Set env.step_limit to skip this.")
        if moment.truncated:
            return moment.step
        ends.append(moment)
    return ends[0].step if ends[0].step == ends[1].step else None


def _trace(env: Env, between_steps: Callable[[], object] = lambda: None) -> int:
    trace = 0
    for moment in islice(random_episode(env, 0), _STEPS + 1):
        trace = fingerprint(moment.observation, trace)
        between_steps()
    return trace


def _repeats(env: Env) -> bool:
    with suppress(*_CRASHES):
        return _trace(env) == _trace(env)
    return False


def _disturbs(other: Env, env: Env) -> bool:
    """Whether an opening of `env` always repeats alone, and never while `other` is played."""

    def play_other() -> None:
        list(islice(random_episode(other, 1), 2))

    with suppress(*_CRASHES):
        alone = _trace(env)
        return all(_trace(env, play_other) != alone == _trace(env) for _ in range(_REPEATS))
    return False
