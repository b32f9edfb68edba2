"""Maps the indices and vectors that agents choose to actions in an environment's own space.

With `env.action_mask`, the mask is the last `mask_size` columns of each flat observation. So it
goes wherever the observation goes: into replay, a rollout, a checkpoint or another process.
"""

import math
from collections.abc import Iterator
from typing import Any, TypeAlias

import numpy as np
from gymnasium import spaces
from numpy.random import Generator

from rlpipe.core.protocols import Array, State
from rlpipe.envs.spaces import Space, describe, leaves, require_finite

NO_AGENT_FITS = (
    "No agent fits it: actions are Discrete, MultiDiscrete, MultiBinary, a bounded Box, or a Tuple "
    "or Dict of those."
)
_HUGE = 1e12  # a bound that stands for infinity
_FEW = 4  # values, which plain Python scales sooner than NumPy does


class DiscreteActions:
    """For Discrete. An agent's action is an index from 0, whatever the space starts at."""

    def __init__(self, space: spaces.Discrete[Any], masked: bool = False) -> None:
        self.description = describe(space)
        self.size = int(space.n)
        self.mask_size = self.size if masked else 0
        self.choices: tuple[int, ...] = (self.size,)
        self.shape: tuple[int, ...] = ()
        self.dtype: type = np.int64
        self._start = int(space.start)

    def decode(self, actions: Array) -> list[Any]:
        """The environments' actions, from a batch of the agent's."""
        decoded: list[int] = (actions + self._start if self._start else actions).tolist()
        return decoded

    def random(self, rng: Generator, observation: Any = None) -> Any:
        """One action in the agent's form, drawn uniformly from those that the mask allows."""
        if not self.mask_size:
            return int(rng.random() * self.size)
        (allowed,) = observation[-self.mask_size :].nonzero()
        return int(allowed[int(rng.random() * len(allowed))])


class MultiDiscreteActions:
    """For MultiDiscrete. An agent's action is a flat row of indices from 0."""

    def __init__(self, space: spaces.MultiDiscrete, masked: bool = False) -> None:
        self.description = describe(space)
        self.choices = choices_in(space)
        self.size = sum(self.choices)
        self.mask_size = self.size if masked else 0
        self.shape: tuple[int, ...] = (len(self.choices),)
        self.dtype: type = np.int64
        self._space = space

    def decode(self, actions: Array) -> list[Any]:
        space = self._space
        return list((space.start + actions.reshape(-1, *space.shape)).astype(space.dtype))

    def random(self, rng: Generator, observation: Any = None) -> Any:
        # A lone choice is an index, as if Discrete.
        return _random_choices(self, rng, observation).squeeze()


class BoxActions:
    """Agents act in [-1, 1]. This is the one place that maps that to the environment's bounds."""

    mask_size = 0

    def __init__(self, space: spaces.Box) -> None:
        self.description = describe_actions(space)
        self.size = space.low.size
        self.choices: tuple[int, ...] = ()
        self.shape: tuple[int, ...] = (self.size,)
        self.dtype: type = np.float32
        self._space, self._batch_shape = space, (-1, *space.shape)
        self._whole = not np.issubdtype(space.low.dtype, np.floating)
        low, high = (bound.astype(np.float64).reshape(1, -1) for bound in (space.low, space.high))
        self._centre, self._radius = (high + low) / 2, (high - low) / 2
        self._low, self._high = low, high
        self._is_few = self.size <= _FEW and not self._whole
        self._scales = np.vstack([self._centre, self._radius, low, high]).T[:_FEW].tolist()

    def decode(self, actions: Array) -> list[Any]:
        require_finite(actions, "action")  # or the environment would take the blame for a weight
        if self._is_few and actions.size == self.size:
            return [self._decode_few(actions.ravel().tolist())]
        scaled = self._centre + self._radius * actions.astype(np.float64)
        # PPO's actions can lie outside, and rounding can push any action there.
        scaled = np.minimum(np.maximum(scaled, self._low), self._high)
        if self._whole:
            scaled = np.rint(scaled)
        decoded = scaled.astype(self._space.dtype).reshape(self._batch_shape)
        return [decoded[env, ...] for env in range(len(decoded))]

    def _decode_few(self, action: list[float]) -> Array:
        """What `decode` gives for one action, to the same bits, in plain Python."""
        for index, (centre, radius, low, high) in enumerate(self._scales):
            scaled = centre + radius * action[index]
            action[index] = low if scaled < low else high if scaled > high else scaled
        return np.array(action, self._space.dtype).reshape(self._batch_shape[1:])

    def random(self, rng: Generator, observation: Any = None) -> Any:
        return rng.uniform(-1, 1, self.size).astype(np.float32)


class MixedActions:
    """For MultiBinary, Tuple and Dict. An agent's action is a flat row of float32.

    It has an index for each discrete choice of all the parts, and then the values of their Boxes.
    """

    def __init__(self, space: Space, masked: bool = False) -> None:
        self.description = describe_actions(space)
        self.choices = choices_in(space)
        self._space, self._parts = space, list(columns_of_parts(space))
        self._boxes = [BoxActions(p) if isinstance(p, spaces.Box) else None for p, _ in self._parts]
        self._continuous = sum(box.size for box in self._boxes if box)
        self.size = sum(self.choices) + self._continuous
        self.mask_size = sum(self.choices) if masked else 0
        self.shape: tuple[int, ...] = (len(self.choices) + self._continuous,)
        self.dtype: type = np.float32

    def decode(self, actions: Array) -> list[Any]:
        rows, by_part = actions.reshape(-1, *self.shape), []
        for (part, columns), box in zip(self._parts, self._boxes, strict=True):
            if box:
                by_part.append(box.decode(rows[:, columns]))
            else:
                indices = rows[:, columns].astype(np.int64).reshape(-1, *part.shape)
                by_part.append(list((getattr(part, "start", 0) + indices).astype(part.dtype)))
        return [nested(self._space, iter(values)) for values in zip(*by_part, strict=True)]

    def random(self, rng: Generator, observation: Any = None) -> Any:
        indices = _random_choices(self, rng, observation)
        row = np.append(indices, rng.uniform(-1, 1, self._continuous)).astype(np.float32)
        return row if self._continuous else row.squeeze()


Actions: TypeAlias = DiscreteActions | MultiDiscreteActions | BoxActions | MixedActions


def actions_for(space: Space, masked: bool = False) -> Actions:
    if isinstance(space, spaces.Discrete):
        return DiscreteActions(space, masked)
    if isinstance(space, spaces.MultiDiscrete):
        return MultiDiscreteActions(space, masked)
    return BoxActions(space) if isinstance(space, spaces.Box) else MixedActions(space, masked)


def _random_choices(actions: Actions, rng: Generator, observation: Any) -> Array:
    if not actions.mask_size:
        return rng.integers(np.array(actions.choices, np.int64))
    scores = rng.random(actions.mask_size) + observation[-actions.mask_size :]
    return np.array([group.argmax() for group in np.split(scores, np.cumsum(actions.choices[:-1]))])


def action_kind(space: Space) -> str | None:
    """The name by which algorithms list this kind of action space, or None if none takes it."""
    if isinstance(space, spaces.Tuple | spaces.Dict):
        kinds = [action_kind(part) for _, part in leaves(space)]
        return "Tuple or Dict" if kinds and all(kinds) else None
    if isinstance(space, spaces.Box):
        return "bounded Box" if space.is_bounded() else None
    discrete = spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary
    return next((kind.__name__ for kind in discrete if isinstance(space, kind)), None)


def is_nearly_unbounded(space: Space) -> bool:
    """Whether a Box has a huge number, or its dtype's limit, in place of an infinite bound."""
    if isinstance(space, spaces.Tuple | spaces.Dict):
        return any(is_nearly_unbounded(part) for _, part in leaves(space))
    if not (isinstance(space, spaces.Box) and space.is_bounded()):
        return False
    reach = max(np.abs(bound.astype(float)).max(initial=0) for bound in (space.low, space.high))
    return bool(reach >= (_HUGE if space.low.dtype.kind == "f" else 2**31 - 1))


def choices_in(space: Space) -> tuple[int, ...]:
    """How many options each discrete choice of an action has. A mask has an entry for each."""
    choices: list[int] = []
    for _, part in leaves(space):
        if isinstance(part, spaces.Discrete):
            choices.append(int(part.n))
        elif isinstance(part, spaces.MultiDiscrete):
            choices += part.nvec.ravel().tolist()
        elif isinstance(part, spaces.MultiBinary):
            choices += [2] * math.prod(part.shape)
    return tuple(choices)


def columns_of_parts(space: Space) -> Iterator[tuple[Any, slice]]:
    """Every part that is no Tuple or Dict, with its columns in the agent's form of an action."""
    starts = {False: 0, True: len(choices_in(space))}
    for _, part in leaves(space):
        is_box = isinstance(part, spaces.Box)
        start = starts[is_box]
        starts[is_box] += math.prod(part.shape or ())
        yield part, slice(start, starts[is_box])


def nested(space: Space, values: Iterator[Any]) -> Any:
    """Puts a value for each of a space's `leaves` into the space's own tuples and dicts."""
    if isinstance(space, spaces.Dict):
        return {key: nested(part, values) for key, part in space.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(nested(part, values) for part in space)
    return next(values)


def describe_actions(space: Space) -> State:
    """As `describe`, with each Box's bounds, since agents scale their actions to those."""
    if isinstance(space, spaces.Box):
        return describe(space) | {"low": space.low, "high": space.high}
    if isinstance(space, spaces.Tuple | spaces.Dict):
        parts = space.values() if isinstance(space, spaces.Dict) else space
        return describe(space) | {"parts": list(map(describe_actions, parts))}
    is_usual = isinstance(space, spaces.MultiBinary) or space.dtype == np.int64
    return describe(space) | ({} if is_usual else {"dtype": str(space.dtype)})
