"""A small replay buffer beside the agent's own."""

from typing import Any

from numpy.random import Generator

from rlpipe.core.protocols import State
from rlpipe.extensions.base import ExtendedAgent
from rlpipe.replay.fused import FusedReplay
from rlpipe.replay.uniform import UniformReplay


class SideBuffer(FusedReplay):
    """A buffer small enough that its `state_dict` holds its transitions too."""

    KEY = "an extension's capacity"

    def __init__(self, capacity: int, host: ExtendedAgent, rng: Generator) -> None:
        super().__init__(capacity, host.features, host.actions.shape, host.actions.dtype, rng)

    def state_dict(self) -> State:
        return super().state_dict() | all_rows(self)

    def load_state_dict(self, state: State) -> None:
        super().load_state_dict(state)
        self.restore_rows(state["start"], state["rows"])


def all_rows(replay: UniformReplay) -> dict[str, Any]:
    start = max(replay.added - replay.capacity, 0)
    return {"start": start, "rows": replay.rows(start, replay.added)}
