"""What `rlpipe check` finds by playing an environment at random, for longer than the probe."""

import re
import time
import warnings
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from gymnasium.utils.env_checker import check_env

from rlpipe.core.errors import ConfigError, Diverged, EnvFault
from rlpipe.core.protocols import Array
from rlpipe.envs.api_faults import method_of, raised_at
from rlpipe.envs.columns import parts_of
from rlpipe.envs.fingerprint import fingerprint
from rlpipe.envs.make import Env
from rlpipe.envs.masks import MaskReader
from rlpipe.envs.random_play import allowed_action, random_episode
from rlpipe.envs.spaces import Observations
from rlpipe.envs.task_metrics import numbers_in, values_in

_SECONDS, _MOST_STEPS = 2.0, 20_000
_REPEATED_STEPS = 20
_ENOUGH_EPISODES = 10  # to say that their returns never differ
_LARGE = 100.0  # of an observation or a reward. Networks learn best from values near 1
_LARGE_ACTION = 1e4
# Gymnasium's findings that rlpipe has itself, or that make no difference to it.
_NOT_OURS = re.compile(
    "unwrapped version|infinity|symmetric and normalized|not within the observation space"
    "|eterministic|not equal although|random number generator|np_random|share an object"
    "|expected to be `?(bool|float)|reward returned by|dtype|truncates after 1 step",
)


@dataclass
class Sample:
    """What random play saw."""

    steps: int = 0
    seconds: float = 0.0
    lengths: list[int] = field(default_factory=list)  # of the episodes that ended
    returns: list[float] = field(default_factory=list)
    trajectories: list[int] = field(default_factory=list)
    rewards: set[float] = field(default_factory=set)
    lowest: Array = field(default_factory=lambda: np.array(np.inf))  # of each feature
    highest: Array = field(default_factory=lambda: np.array(-np.inf))
    misfit: str | None = None  # how the first observation that was not in its space differed
    metric_names: set[str] = field(default_factory=set)


def play_at_random(env: Env, declared: Collection[str] = (), masked: bool = False) -> Sample:
    """Raises `ConfigError` for what would end a run. `declared` is the names in `env.metrics`."""
    sample, encoder, began = Sample(), Observations(env.observation_space), time.monotonic()
    step, masks = 0, MaskReader(env) if masked else None
    try:
        while True:
            total, trajectory, step, before = 0.0, 0, 0, time.monotonic()
            for moment in random_episode(env, seed=len(sample.lengths)):
                sample.seconds += time.monotonic() - before
                step, total = moment.step, total + moment.reward
                sample.steps += step > 0
                features = encoder.encode_for_replay([moment.observation])[0]
                if not np.isfinite(total):
                    raise Diverged("non-finite reward")
                trajectory = fingerprint((moment.observation, moment.reward), trajectory)
                sample.lowest = np.minimum(sample.lowest, features)
                sample.highest = np.maximum(sample.highest, features)
                sample.rewards |= {moment.reward} if step else set()
                sample.misfit = sample.misfit or _misfit(env.observation_space, moment.observation)
                if masks and not moment.is_last:
                    masks.read(moment.observation, moment.info)
                sample.metric_names.update(values_in(moment.info, declared))
                is_enough = sample.steps >= _MOST_STEPS or time.monotonic() > began + _SECONDS
                if moment.is_last or (is_enough and not sample.lengths):
                    sample.metric_names.update(numbers_in(moment.info))
                if moment.is_last:
                    sample.lengths.append(step)
                    sample.returns.append(total)
                    sample.trajectories.append(trajectory)
                before, step = time.monotonic(), step + 1
                if sample.steps and is_enough:
                    return sample
    except EnvFault as fault:
        raise ConfigError(f"env.id: {fault.at(step)}") from None
    except Diverged as fault:
        raise ConfigError(f"env.id: it gave a {fault}, at step {step} of an episode.") from None
    except (Exception, SystemExit) as error:
        raise ConfigError(f"env.id: at step {step} of an episode, {raised_at(error)}") from None


def _misfit(space: spaces.Space[Any], observation: Any) -> str | None:
    if isinstance(space, spaces.Dict):
        parts = ((key, _misfit(part, observation[key])) for key, part in space.items())
        return next((f"in `{key}`, {misfit}" for key, misfit in parts if misfit), None)
    if not isinstance(space, spaces.Box):
        return None
    values = np.asarray(observation)
    if values.shape != space.shape:
        return f"its shape is {values.shape}, and not {space.shape}"
    outside = (values < space.low - 1e-6) | (values > space.high + 1e-6)
    if outside.any():
        at = tuple(np.argwhere(outside)[0].tolist())
        return f"{values[at]:.4g} at {list(at)} is outside {space.low[at]:g} to {space.high[at]:g}"
    if not np.can_cast(values.dtype, space.low.dtype):
        return f"its dtype is {values.dtype}, and not {space.dtype}"
    return None


def findings(env: Env, sample: Sample, is_normalized: bool, scales_rewards: bool) -> Iterator[str]:
    """What would not stop a run, but may spoil it. Each names what to change."""
    own = env.unwrapped
    if sample.misfit:
        yield (
            f"An observation does not fit observation_space: {sample.misfit}. It trains all the "
            f"same. See {method_of(own, 'step')}."
        )
    is_bytes = _is_bytes(env.observation_space)
    reach = np.maximum(np.abs(sample.lowest), np.abs(sample.highest))[~is_bytes].max(initial=0)
    if reach > _LARGE and not is_normalized:
        yield f"Observations reach {reach:.3g}. Set env.normalize_observations=true."
    if (sample.lowest == sample.highest).all():
        yield f"The observation never changed. See {method_of(own, 'step')}."
    if (largest := max(map(abs, sample.rewards))) > _LARGE and not scales_rewards:
        yield f"Rewards reach {largest:.3g}. Set env.normalize_rewards=true."
    if len(sample.returns) >= _ENOUGH_EPISODES and len(set(sample.returns)) == 1:
        yield (
            f"Every random episode returned {sample.returns[0]:g}, so an agent may never see what "
            "to aim for. If it does not learn, reward progress toward the goal."
        )
    actions = env.action_space
    if (
        isinstance(actions, spaces.Box)
        and np.abs([actions.low, actions.high]).max() > _LARGE_ACTION
    ):
        yield f"Agents explore all of action_space, {actions}. Narrow it if less makes sense."
    yield from _on_seeds(env, sample)
    yield from _gymnasiums_findings(env)


def _is_bytes(space: spaces.Space[Any]) -> Array:
    """For each feature, whether it is from a Box of bytes, which the networks scale."""
    is_bytes = np.zeros(spaces.flatdim(space), bool)
    for part, columns in parts_of(space):
        is_bytes[columns] = isinstance(part, spaces.Box) and part.dtype == np.uint8
    return is_bytes


def _on_seeds(env: Env, sample: Sample) -> Iterator[str]:
    def opening(seed: int, steps: int) -> int:
        moments = islice(random_episode(env, seed, action_seed=0), steps + 1)
        return fingerprint([fingerprint(moment.observation) for moment in moments])

    reset = method_of(env.unwrapped, "reset")
    if opening(0, _REPEATED_STEPS) != opening(0, _REPEATED_STEPS):
        yield (
            f"A seed does not repeat an episode, so neither can a run. In {reset}, call "
            "super().reset(seed=seed), and draw from self.np_random."
        )
    elif len({opening(seed, min(sample.steps // 20, 200) + 1) for seed in range(8)}) == 1:
        yield (
            "Every seed begins the same episode, so the gate would replay what was trained on. "
            f"Draw a start in {reset}, or give the gate other data with gate.env.kwargs."
        )


class _Masked(gym.Wrapper[Any, Any, Any, Any]):
    """Takes an allowed action in place of each of the checker's, which knows of no masks."""

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        self._seen = self.env.reset(seed=seed, options=options)
        self.action_space.seed(0)
        return self._seen

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        outcome = self.env.step(allowed_action(self.env, self.action_space, *self._seen))
        self._seen = outcome[0], outcome[-1]
        return outcome


def _gymnasiums_findings(env: Env) -> Iterator[str]:
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            check_env(_Masked(env), skip_render_check=True, skip_close_check=True)
        except Exception as error:
            warnings.warn(str(error) or raised_at(error), stacklevel=1)
    texts = (re.sub(r"\x1b\[[\d;]*m|WARN: ", "", str(each.message)) for each in caught)
    for text in dict.fromkeys(texts):
        if not _NOT_OURS.search(text):
            yield f"Gymnasium's checker, on {method_of(env.unwrapped, 'step')}: {text:.300}"
