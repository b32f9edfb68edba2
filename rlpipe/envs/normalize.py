"""Scales what the learner sees. Replay buffers and reports keep the unscaled values."""

import math
from collections.abc import Sequence

import numpy as np

from rlpipe.core.protocols import Array, State

CLIP = 10.0
_EPSILON = 1e-8  # added to a variance, unless the state has another
ANY_SCALE = 1e-20  # an epsilon that hides rounding errors, but no real scale
_LARGEST_CODE = 16  # maps of object types and colours are learned faster as they are
_LARGEST_SUM = 128  # Adam moves all weights alike, so a part's effect grows with its inputs' sum


class Moments:
    """Running mean and variance by Welford's method, which holds up far from zero."""

    limit = CLIP  # on the size of a standardised value

    def __init__(self, size: int, epsilon: float = _EPSILON) -> None:
        self._count, self._epsilon = 0, epsilon
        self.mean = np.zeros(size)
        self._squares = np.zeros(size)

    def update(self, rows: Array) -> None:
        """Takes in a batch of shape [sample, size]."""
        self._count += len(rows)
        change = rows - self.mean
        self.mean += change.sum(axis=0) / self._count
        self._squares += (change * (rows - self.mean)).sum(axis=0)

    @property
    def deviation(self) -> Array:
        if self._count < 2:
            return np.ones_like(self.mean)
        return np.sqrt(self._squares / self._count + self._epsilon)

    def standardize(self, values: Array) -> Array:
        return _clipped((values - self.mean) / self.deviation)

    def state_dict(self) -> State:
        state = {"count": self._count, "mean": self.mean.copy(), "squares": self._squares.copy()}
        # A policy from before that key keeps its checksum.
        return state if self._epsilon == _EPSILON else state | {"epsilon": self._epsilon}

    def load_state_dict(self, state: State) -> None:
        self._count, self.mean, self._squares = state["count"], state["mean"], state["squares"]
        self._epsilon = state.get("epsilon", _EPSILON)


class ByteScale(Moments):
    """Shrinks each part that holds bytes by its largest value so far, and a large part further.

    Small codes stay as they are. Nothing is centred, since DQN does far worse on noisy pictures
    that are.
    """

    limit = math.inf  # the other columns pass unchanged

    def __init__(self, size: int, parts: Sequence[Sequence[int]] = ()) -> None:
        """Each of the `parts` is the start and the stop of its columns, and 1 if a CNN takes it."""
        super().__init__(size)
        self._parts, self._divisors = parts, np.ones(size, np.float32)

    def update(self, rows: Array) -> None:
        for start, stop, *has_cnn in self._parts:
            peak = rows[:, start:stop].max().item()
            divisor = peak if any(has_cnn) else peak * max(1, (stop - start) / _LARGEST_SUM)
            if peak > _LARGEST_CODE and divisor > self._divisors[start]:
                self._divisors[start:stop] = divisor

    @property
    def deviation(self) -> Array:
        return self._divisors

    def standardize(self, values: Array) -> Array:
        return values / self._divisors

    def state_dict(self) -> State:
        return {"parts": np.array(self._parts, np.int64), "divisors": self._divisors.copy()}

    def load_state_dict(self, state: State) -> None:
        self._parts, self._divisors = state["parts"].tolist(), state["divisors"].copy()


class BeforeMask:
    """Applies `moments` to observations that end in an action mask, which stays as it is."""

    def __init__(self, moments: Moments, mask_size: int) -> None:
        self._moments, self._end = moments, -mask_size
        self.state_dict, self.load_state_dict = moments.state_dict, moments.load_state_dict

    def update(self, rows: Array) -> None:
        self._moments.update(rows[:, : self._end])

    def standardize(self, rows: Array) -> Array:
        scaled = self._moments.standardize(rows[:, : self._end])
        return np.concatenate([scaled, rows[:, self._end :]], axis=1)


def is_byte_scale(state: State | None) -> bool:
    return state is not None and "divisors" in state


def restore_moments(state: State) -> Moments:
    is_bytes = is_byte_scale(state)
    moments = ByteScale(len(state["divisors"])) if is_bytes else Moments(len(state["mean"]))
    moments.load_state_dict(state)
    return moments


class RewardScale:
    """Divides rewards by the deviation of the discounted return (Engstrom et al. 2020)."""

    def __init__(self, discount: float, envs: int) -> None:
        self._discount = discount
        self._returns = np.zeros(envs)  # of each environment's episode so far
        self._moments = Moments(1, ANY_SCALE)

    def update(self, rewards: Sequence[float], idle: Sequence[int] = ()) -> None:
        """Takes in one reward from each environment. Those that were `idle` do not count."""
        self._returns = self._discount * self._returns + rewards
        self._moments.update((np.delete(self._returns, idle) if idle else self._returns)[:, None])

    def end_episode(self, env: int) -> None:
        self._returns[env] = 0.0

    def scale(self, rewards: Array) -> Array:
        return _clipped(rewards / self._moments.deviation)

    def state_dict(self) -> State:
        return {"returns": self._returns.tolist(), "moments": self._moments.state_dict()}

    def load_state_dict(self, state: State) -> None:
        self._returns = np.array(state["returns"])
        self._moments.load_state_dict(state["moments"])


def _clipped(values: Array) -> Array:
    clipped: Array = np.minimum(np.maximum(values, -CLIP), CLIP)
    return clipped.astype(np.float32)
