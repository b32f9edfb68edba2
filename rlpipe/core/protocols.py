"""The kinds of data that every package passes around, and the smallest interfaces."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol, TypeAlias

from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Weights: TypeAlias = dict[str, Array]
State: TypeAlias = dict[str, Any]  # arrays and JSON data only
Info: TypeAlias = dict[str, Any]  # as Gymnasium's `reset` and `step` return it
Metrics: TypeAlias = dict[str, float]  # each is logged as `step/NAME`


class Transitions(NamedTuple):
    """One step of each environment. Every field up to `infos` is indexed by environment."""

    observations: Array  # flat float32, not normalised
    actions: Array  # the agent's form: indices from 0, or flat vectors in [-1, 1]
    env_actions: Sequence[Any]  # the same, as the environments were given them
    rewards: Sequence[float]  # the environment's own
    next_observations: Array  # at an episode's end, its last one
    terminated: Sequence[bool]
    truncated: Sequence[bool]
    infos: Sequence[Info]
    ended: Sequence[int] = ()  # the environments whose step was terminated or truncated
    # Those that only reset, as vectorised ones do after an end. Their rows are no transitions.
    idle: Sequence[int] = ()

    @property
    def moved(self) -> Sequence[int]:
        """The environments that took a step, in order. There is at least one."""
        if not self.idle:
            return range(len(self.rewards))
        envs = list(range(len(self.rewards)))
        for env in reversed(self.idle):
            del envs[env]
        return envs


class Batch(NamedTuple):
    """Transitions as replay holds them. Every field is indexed by sample."""

    observation: Array
    action: Array
    reward: Array
    next_observation: Array
    discount: Array  # the weight of the next observation's value: 0 after termination


class Stateful(Protocol):
    def state_dict(self) -> State: ...

    def load_state_dict(self, state: State) -> None: ...


class Reporter(Protocol):
    def gauges(self) -> Metrics:
        """Current values that are worth plotting."""

    def report(self) -> State:
        """Extra fields for the run's result, in snake_case."""


class Ring(Protocol):
    """A large buffer in which new rows overwrite the oldest, so that only new ones need saving."""

    capacity: int
    row_bytes: int

    @property
    def added(self) -> int:
        """How many rows it has had, overwritten ones included."""

    def rows(self, start: int, stop: int) -> dict[str, Array]:
        """The columns of these rows, which are numbered in their order of arrival."""

    def restore_rows(self, start: int, rows: dict[str, Array]) -> None: ...
