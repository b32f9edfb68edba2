"""Flattens observations for agents, and describes spaces as plain data."""

import math
from collections.abc import Iterator, Sequence
from functools import reduce
from operator import getitem
from typing import Any, TypeAlias

import numpy as np
from gymnasium import spaces

from rlpipe.core.errors import ConfigError, Diverged, EnvFault
from rlpipe.core.protocols import Array, State

Space: TypeAlias = spaces.Space[Any]
_ONE_HOT = (spaces.Discrete, spaces.MultiDiscrete)
_SUPPORTED = (*_ONE_HOT, spaces.Box, spaces.MultiBinary)
_FEW = 32  # for fewer numbers than this, plain Python is quicker than calls into NumPy


def require_finite(values: Array, name: str) -> None:
    """Raises `Diverged` if any value is NaN or infinite."""
    is_small = values.size < _FEW
    if not (math.isfinite(sum(values.ravel().tolist())) if is_small else np.isfinite(values).all()):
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
        self._may_lose_values = is_bytes
        # As `encode`, but it also refuses values that `stored_as` would ruin.
        self.encode_for_replay = self._encode_bytes if is_bytes else self.encode
        self._discrete_parts = [
            (path, part) for path, part in leaves(space) if isinstance(part, _ONE_HOT)
        ]

    def encode(self, observations: Sequence[Any]) -> Array:
        """A new array of shape [observation, feature]. An environment may reuse its own."""
        try:
            rows = observations if self._is_box else self._flattened(observations)
            features = np.array(rows, np.float32, order="C")
            if features.shape != (len(rows), self.size):
                features = features.reshape(len(rows), self.size)
        except (ValueError, TypeError, LookupError):
            if len(observations) > 1:  # one by one, which also names the one at fault
                return np.concatenate([self.encode([each]) for each in observations])
            misfit = _brief(observations[0])
            raise EnvFault(f"The observation {misfit} is not in {self.space}") from None
        require_finite(features, "observation")
        return features

    def _flattened(self, observations: Sequence[Any]) -> Any:
        if isinstance(self.space, spaces.Discrete):  # Gymnasium's `flatten` takes far longer
            rows, first = np.zeros((len(observations), self.size), np.float32), self.space.start
            for row, value in enumerate(observations):
                if value < first:
                    raise ValueError("out of range")
                rows[row, value - first] = 1
            return rows
        for path, part in self._discrete_parts:  # or an index would land in another's columns
            for each in observations:
                _check_range(reduce(getitem, path, each), part)
        return [spaces.flatten(self.space, each) for each in observations]

    def _encode_bytes(self, observations: Sequence[Any]) -> Array:
        features = self.encode(observations)
        if self._may_lose_values:
            dtype = np.asarray(observations[0]).dtype
            if dtype not in (np.uint8, np.bool_):
                lost = np.abs(features - features.astype(np.int64) % 256).sum()
                if lost > 0.1 * np.abs(features).sum():
                    raise EnvFault(
                        f"An observation has {dtype} values from {features.min():.3g} to "
                        f"{features.max():.3g}, but its space is {self.space}",
                        "Give the space dtype=np.float32, or return whole numbers from 0 to 255",
                    )
            # On the scale of bytes, fractions make no difference.
            self._may_lose_values = dtype not in (np.uint8, np.bool_) and features.max() < 32
        return features


def _check_range(value: Any, space: Any) -> None:
    if isinstance(space, spaces.Discrete):
        fits = 0 <= value - space.start < space.n
    else:
        fits = ((value >= space.start) & (value < space.start + space.nvec)).all()
    if not fits:
        raise ValueError("out of range")


def _size(value: Any) -> int:
    if isinstance(value, np.ndarray):
        return value.size
    return len(value) if isinstance(value, list) else 1


def _brief(value: Any) -> str:
    with np.printoptions(threshold=12, precision=4):
        text = f"{' '.join(str(value).split()):.200}"
    return f"{text}, of {size} values," if (size := _size(value)) > 1 else text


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
            _refuse_unsupported_parts(space)
            parts = [describe(part) for part in space.spaces.values()]
            return {"type": "Dict", "keys": list(space.spaces), "parts": parts}
    raise ConfigError(
        f"env.id: observations in {space} are not supported. Use env.wrappers to turn them into "
        "Box, Discrete, MultiDiscrete, MultiBinary, Tuple or Dict."
    )


def _refuse_unsupported_parts(space: spaces.Dict) -> None:
    refused = {path: part for path, part in leaves(space) if not isinstance(part, _SUPPORTED)}
    for path, part in refused.items():
        others = ",".join(key for key in space if all(key != own[0] for own in refused))
        wrapper = f"{{_target_:gymnasium.wrappers.FilterObservation,filter_keys:[{others}]}}"
        raise ConfigError(
            f"env.id: the observation's part `{'.'.join(map(str, path))}` is a "
            f"{type(part).__name__}, which no network takes. "
            f"Leave it out with 'env.wrappers=[{wrapper}]'."
        )


def rebuild(description: State) -> Space:
    """The inverse of `describe`. A Box stored without bounds gets placeholders."""
    match description:
        case {"type": "Box", "shape": shape, "dtype": dtype}:
            low = np.full(shape, description.get("low", 0), dtype)
            high = np.full(shape, description.get("high", 1), dtype)
            return spaces.Box(low, high, shape, dtype)
        case {"type": "Discrete", "n": n, "start": start}:
            return spaces.Discrete(n, start=start, dtype=description.get("dtype", np.int64))
        case {"type": "MultiDiscrete", "n": n, "start": start}:
            return spaces.MultiDiscrete(n, description.get("dtype", np.int64), start=start)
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
    for path, part in leaves(space):
        last = start + spaces.flatdim(part) - 1
        columns = f"{start}-{last}" if last > start else f"{start}"
        if isinstance(part, _ONE_HOT):
            columns += " one-hot"
        ranges.append(f"{'.'.join(map(str, path))}: {columns}" if path else columns)
        start = last + 1
    return ", ".join(ranges)


def leaves(space: Space, path: tuple[Any, ...] = ()) -> Iterator[tuple[tuple[Any, ...], Space]]:
    """The spaces inside Dicts and Tuples, each with the keys that lead to it."""
    if isinstance(space, spaces.Dict | spaces.Tuple):
        parts = space.items() if isinstance(space, spaces.Dict) else enumerate(space)
        for key, part in parts:
            yield from leaves(part, (*path, key))
    else:
        yield path, space
