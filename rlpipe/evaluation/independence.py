"""Whether an environment's episodes are the same in any instance, and in any order.

No probe can show that. Something that `reset` leaves behind may take hundreds of episodes to
matter, and spreading those over young instances would hide it from the gate. So it must be known.
"""

import pkgutil
from collections.abc import Sequence
from typing import Any

from rlpipe.envs.beneath import Beneath, layers
from rlpipe.envs.generators import SeededGlobals
from rlpipe.envs.make import Env

_DECLARATION = "rlpipe_independent_episodes"
# Gymnasium's own. FrozenLake may draw a map for each instance, and BipedalWalker reuses its world.
_KNOWN_MODULES = (
    "gymnasium.envs.classic_control.",
    "gymnasium.envs.box2d.lunar_lander",
    "gymnasium.envs.mujoco.",
    "gymnasium.envs.toy_text.blackjack",
    "gymnasium.envs.toy_text.cliffwalking",
    "gymnasium.envs.toy_text.taxi",
)
_KNOWN_WRAPPERS = (
    "ClipAction",
    "FlattenObservation",
    "FrameStackObservation",
    "OrderEnforcing",
    "RescaleAction",
    "RescaleObservation",
    "TimeAwareObservation",
    "TimeLimit",
)


def has_independent_episodes(env: Env, makers: Sequence[Any]) -> bool:
    """Whether the environment and each of its wrappers is known, or declared, to have them.

    `makers` are what made those, or their names. A function might make each instance differently.
    """
    if env.render_mode is not None or not all(_forgets(type(layer)) for layer in layers(env)):
        return False
    return all(map(_is_a_class, makers))


def _is_a_class(maker: Any) -> bool:
    return isinstance(pkgutil.resolve_name(maker) if isinstance(maker, str) else maker, type)


def _forgets(kind: type) -> bool:
    return (
        vars(kind).get(_DECLARATION) is True  # not inherited, since a subclass may add a memory
        or kind in (Beneath, SeededGlobals)
        or kind.__module__.startswith(_KNOWN_MODULES)
        or (kind.__module__.startswith("gymnasium.wrappers.") and kind.__name__ in _KNOWN_WRAPPERS)
    )
