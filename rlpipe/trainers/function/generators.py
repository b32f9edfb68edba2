"""Every random generator that a user's loop is likely to draw from."""

import numpy as np

from rlpipe.core.protocols import State
from rlpipe.core.seeds import generator
from rlpipe.envs.generators import global_states, restore_global_states, seed_globals
from rlpipe.envs.spaces import Space, leaves


class Generators:
    """`run.rng`, the global ones of Python, NumPy and torch, and those of the action spaces."""

    def __init__(self, seed: int) -> None:
        self.rng = generator(seed, "loop")
        self._seed = seed
        self._spaces: list[Space] = []

    def seed_globals(self) -> None:
        seed_globals(int(generator(self._seed, "loop's globals").integers(2**32)))

    def adopt(self, space: Space) -> None:
        """Seeds an action space, whose samples are then saved and restored with the rest."""
        if any(own is space for own in self._spaces):
            return
        space.seed(int(generator(self._seed, f"space {len(self._spaces)}").integers(2**32)))
        self._spaces.append(space)

    def capture(self) -> State:
        own = [each.bit_generator.state for each in self._all()]
        return {"globals": global_states(), "own": own}

    def restore(self, captured: State) -> None:
        """Leaves out the spaces that have not been adopted yet."""
        restore_global_states(captured["globals"])
        for each, state in zip(self._all(), captured["own"], strict=False):
            each.bit_generator.state = state

    def _all(self) -> list[np.random.Generator]:
        return [self.rng, *(part.np_random for own in self._spaces for _, part in leaves(own))]
