"""The base class of a user's own replay buffer."""

from collections.abc import Sequence
from typing import Any

from rlpipe.core.protocols import Array
from rlpipe.replay.uniform import UniformReplay


class Replay(UniformReplay):
    """Override `sample`. Transitions arrive one at a time, through `add`."""

    def add(
        self,
        observation: Array,
        action: Any,
        reward: float,
        next_observation: Array,
        discount: float,
    ) -> None:
        super().add_batch(([observation], [action], [reward], [next_observation], [discount]))

    def add_batch(self, columns: Sequence[Any]) -> None:
        for transition in zip(*columns, strict=True):
            self.add(*transition)
