"""Maps an environment's spaces to the flat vectors and indices that agents work with."""

from collections.abc import Iterator
from typing import Any, TypeAlias

import numpy as np
from gymnasium import spaces

from rlpipe.core.errors import ConfigError, Diverged
from rlpipe.core.protocols import Action, Array, State

Space: TypeAlias = spaces.Space[Any]


def _check_finite(values: Array | int, name: str) -> None:
    if 0 in np.isfinite(values).tobytes():  # a third of the cost of .all() on small arrays
        raise Diverged(f"non-finite {name}")


class Observations:
    """Flattens observations to float32, in the layout of `gymnasium.spaces.flatten`."""

    def __init__(self, space: Space) -> None:
        self.description = describe(space)
        self.size = spaces.flatdim(space)
        self.space = space
        self._is_box = isinstance(space, spaces.Box)
        is_bytes = self._is_box and space.dtype in (np.uint8, np.bool_)
        self.stored_as: type = np.uint8 if is_bytes else np.float32

    def encode(self, observation: Any) -> Array:
        if not self._is_box:
            observation = spaces.flatten(self.space, observation)
        # Always a copy, since an environment may reuse its array.
        features = np.array(observation, np.float32).ravel()
        if len(features) != self.size:
            raise ValueError(f"An observation of {len(features)} values is not in {self.space}.")
        _check_finite(features, "observation")
        return features


class DiscreteActions:
    def __init__(self, space: spaces.Discrete[Any]) -> None:
        self.description = describe(space)
        self.size = int(space.n)
        self.choices: tuple[int, ...] = (self.size,)
        self.shape: tuple[int, ...] = ()
        self.dtype: type = np.int64
        self._start = int(space.start)

    def decode(self, action: Action) -> Any:
        return self._start + action

    def random(self, rng: np.random.Generator) -> Action:
        return int(rng.random() * self.size)


class MultiDiscreteActions:
    def __init__(self, space: spaces.MultiDiscrete) -> None:
        self.description = describe(space)
        self.choices: tuple[int, ...] = tuple(space.nvec.ravel().tolist())
        self.size = sum(self.choices)
        self.shape: tuple[int, ...] = (len(self.choices),)
        self.dtype: type = np.int64
        self._space = space

    def decode(self, action: Action) -> Any:
        space = self._space
        return (space.start + np.reshape(action, space.shape)).astype(space.dtype)

    def random(self, rng: np.random.Generator) -> Action:
        return rng.integers(self.choices).squeeze()  # a lone choice is an index, as if Discrete


class BoxActions:
    """Agents act in [-1, 1]. This is the one place that maps that to the environment's bounds."""

    def __init__(self, space: spaces.Box) -> None:
        self.description = {**describe(space), "low": space.low, "high": space.high}
        self.size = space.low.size
        self.choices: tuple[int, ...] = ()
        self.shape: tuple[int, ...] = (self.size,)
        self.dtype: type = np.float32
        self._space = space
        self._whole = not np.issubdtype(space.low.dtype, np.floating)
        low, high = (bound.astype(np.float64).ravel() for bound in (space.low, space.high))
        self._centre, self._radius = (high + low) / 2, (high - low) / 2
        self._low, self._high = low, high

    def decode(self, action: Action) -> Any:
        _check_finite(action, "action")  # or the environment would take the blame for a weight
        # PPO's actions can lie outside, and rounding can push any action there.
        scaled = np.minimum(np.maximum(self._centre + self._radius * action, self._low), self._high)
        if self._whole:
            scaled = np.rint(scaled)
        return scaled.astype(self._space.dtype).reshape(self._space.shape)

    def random(self, rng: np.random.Generator) -> Action:
        return rng.uniform(-1, 1, self.size).astype(np.float32)


Actions: TypeAlias = DiscreteActions | MultiDiscreteActions | BoxActions


def action_kind(space: Space) -> str | None:
    if isinstance(space, spaces.Discrete):
        return "Discrete"
    if isinstance(space, spaces.MultiDiscrete):
        return "MultiDiscrete"
    if isinstance(space, spaces.Box) and space.is_bounded():
        return "bounded Box"
    return None


def actions_for(space: Space) -> Actions:
    if isinstance(space, spaces.Discrete):
        return DiscreteActions(space)
    if isinstance(space, spaces.MultiDiscrete):
        return MultiDiscreteActions(space)
    assert isinstance(space, spaces.Box)
    return BoxActions(space)


def describe(space: Space) -> State:
    """A space as plain data, so that a stored policy needs no environment."""
    match space:
        case spaces.Box():
            return {"type": "Box", "shape": list(space.shape), "dtype": str(space.dtype)}
        case spaces.Discrete():
            return {"type": "Discrete", "n": int(space.n), "start": int(space.start)}
        case spaces.MultiDiscrete():
            return {
                "type": "MultiDiscrete",
                "n": space.nvec.tolist(),
                "start": space.start.tolist(),
            }
        case spaces.MultiBinary():
            return {"type": "MultiBinary", "shape": list(space.shape)}
        case spaces.Tuple():
            return {"type": "Tuple", "parts": [describe(part) for part in space.spaces]}
        case spaces.Dict():
            parts = [describe(part) for part in space.spaces.values()]
            return {"type": "Dict", "keys": list(space.spaces), "parts": parts}
    raise ConfigError(
        f"env.id: observations in {space} are not supported. Use env.wrappers to turn them into "
        "Box, Discrete, MultiDiscrete, MultiBinary, Tuple or Dict."
    )


def rebuild(description: State) -> Space:
    """The inverse of `describe`. A Box stored without bounds gets placeholders."""
    match description:
        case {"type": "Box", "shape": shape, "dtype": dtype}:
            low, high = description.get("low", 0), description.get("high", 1)
            return spaces.Box(low, high, shape, dtype)
        case {"type": "Discrete", "n": n, "start": start}:
            return spaces.Discrete(n, start=start)
        case {"type": "MultiDiscrete", "n": n, "start": start}:
            return spaces.MultiDiscrete(n, start=start)
        case {"type": "MultiBinary", "shape": shape}:
            return spaces.MultiBinary(shape)
        case {"type": "Tuple", "parts": parts}:
            return spaces.Tuple(map(rebuild, parts))
        case {"type": "Dict", "keys": keys, "parts": parts}:
            return spaces.Dict(list(zip(keys, map(rebuild, parts), strict=True)))
    raise ConfigError(f"Unknown space {description}.")


def layout(space: Space) -> str:
    """In words, which columns each part of a flattened observation takes."""
    ranges, start = [], 0
    for name, part in _leaves(space, ""):
        last = start + spaces.flatdim(part) - 1
        is_one_hot = isinstance(part, spaces.Discrete | spaces.MultiDiscrete)
        columns = f"{start}" + f"-{last}" * (last > start) + " one-hot" * is_one_hot
        ranges.append(f"{name[1:]}: {columns}" if name else columns)
        start = last + 1
    return ", ".join(ranges)


def _leaves(space: Space, name: str) -> Iterator[tuple[str, Space]]:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        parts = space.items() if isinstance(space, spaces.Dict) else enumerate(space)
        for key, part in parts:
            yield from _leaves(part, f"{name}.{key}")
    else:
        yield name, space
