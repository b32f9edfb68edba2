"""What `agent=auto` is told of an environment."""

from typing import NamedTuple

from rlpipe.envs.spaces import Space


class RandomPlay(NamedTuple):
    """How episodes went under random actions."""

    steps_to_end: int | None = None  # of an episode, if any ended before its limit
    gets_nowhere: bool = False  # none ended, and they are long or every step pays the same


class Shape(NamedTuple):
    """All that `agent=auto` knows of an environment."""

    observations: Space
    actions: Space
    has_mask: bool
    episode_steps: int | None  # its step limit, or the step at which it ends itself
    random_play: RandomPlay  # tried only with Box actions
