"""Brings a new vectorised environment to where an earlier one was, in bounded time.

Its episodes share one stream of random numbers, so none can be replayed by itself. Instead, its
attributes are copied now and then. A resumed run puts a copy back and replays the actions since,
which shows whether the copy held everything.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from rlpipe.core.packing import pack, unpack
from rlpipe.core.protocols import Array, State
from rlpipe.envs.fingerprint import fingerprint
from rlpipe.envs.generators import GlobalsCopy
from rlpipe.envs.vector.attributes import Attributes, Copy
from rlpipe.envs.vector.autoreset import Autoreset, Tick

# Between copies. They are further apart while no episode ends, as a reset may need hidden state.
_FEWEST_TICKS, _MOST_TICKS = 200, 2_000
_MOST_STEPS_FROM_THE_SEED = 100_000  # that are replayed if a copy does not do


class Mark(NamedTuple):
    """A point to replay from. The default is just after the first reset."""

    ticks: int = 0
    checksum: int = 0  # of all that the environment had given
    attributes: Copy = []
    generators: Any = None  # the global ones, if the environment draws from them


class Tape:
    """Records an environment that has just been reset."""

    def __init__(self, env: Autoreset, generators: GlobalsCopy | None) -> None:
        self._attributes, self._generators = Attributes(env), generators
        self._ticks = self._checksum = 0
        self._older = self._newer = Mark()
        self._actions: list[Array] = []  # of the latest ticks, at least since the older mark
        self._has_reset = False  # since the newer mark

    def record(self, actions: Array, tick: Tick) -> None:
        self._actions.append(actions.copy())
        self._ticks += 1
        self._checksum = _continued(self._checksum, tick)
        self._has_reset = self._has_reset or bool(tick.idle or tick.beginnings)
        if self._ticks - self._newer.ticks >= (_FEWEST_TICKS if self._has_reset else _MOST_TICKS):
            generators = self._generators and pack(self._generators.states)
            mark = Mark(self._ticks, self._checksum, self._attributes.copy(), generators)
            self._older, self._newer, self._has_reset = self._newer, mark, False
            if self._ticks * len(actions) > _MOST_STEPS_FROM_THE_SEED:
                del self._actions[: self._older.ticks - self._ticks]

    def state_dict(self) -> State:
        return {
            "ticks": self._ticks,
            "checksum": self._checksum,
            "older": self._older,
            "newer": self._newer,
            "actions": np.array(self._actions),
            "has_reset": self._has_reset,
        }

    @staticmethod
    def marks_in(state: State) -> list[Mark]:
        """The marks that `replay` can begin at, the quickest first."""
        older = Mark(*state["older"])
        is_whole = len(state["actions"]) == state["ticks"]
        return [older, Mark()] if is_whole and older.ticks else [older]

    def replay(self, state: State, mark: Mark, play: Callable[[Array], Tick]) -> bool:
        """Whether the environment repeats a stored tape from that mark. If so, it goes on."""
        actions, checksum = list(state["actions"]), mark.checksum
        try:
            self._attributes.restore(mark.attributes)
            if self._generators and mark.generators:
                self._generators.states = unpack(mark.generators)
            for own in actions[len(actions) - (state["ticks"] - mark.ticks) :]:
                checksum = _continued(checksum, play(own))
        except Exception:  # with half of its state put back, it may fail in any way
            return False
        if checksum != state["checksum"]:
            return False
        self._ticks, self._checksum, self._actions = state["ticks"], checksum, actions
        self._older, self._newer = Mark(*state["older"]), Mark(*state["newer"])
        self._has_reset = state["has_reset"]
        return True


def _continued(checksum: int, tick: Tick) -> int:
    checksum = fingerprint(tick.rewards, fingerprint(tick.observations, checksum))
    for observation, _ in tick.beginnings.values():
        checksum = fingerprint(observation, checksum)
    return checksum
