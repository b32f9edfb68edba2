"""What a user's own agent, replay buffer or exploration strategy is built on.

These names are public, with the attributes and methods that docs/plugins.md lists. They keep their
released form, one observation at a time, and this package adapts them to the rest of rlpipe.
"""

from rlpipe.core.protocols import Batch
from rlpipe.plugins.agent import Actor, DQNLearner, Learner
from rlpipe.plugins.blueprint import Blueprint
from rlpipe.plugins.exploration import Exploration
from rlpipe.plugins.replay import Replay

__all__ = ["Actor", "Batch", "Blueprint", "DQNLearner", "Exploration", "Learner", "Replay"]
