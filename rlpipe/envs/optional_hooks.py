"""What an environment may offer beyond Gymnasium's API. Most offer none of it."""

from collections.abc import Collection, Sequence
from typing import NamedTuple, Protocol

from rlpipe.core.errors import ConfigError
from rlpipe.core.protocols import State, Stateful
from rlpipe.core.trainer import Step
from rlpipe.envs.make import Env


class EpisodeSplit(NamedTuple):
    """The names of an environment's episodes, if they come from a data set.

    `reset(options={"held_out": n})` begins the nth held-out one. The gate plays each of those once.
    """

    training: Sequence[str] = ()
    held_out: Sequence[str] = ()


class TrainingMonitor(Stateful, Protocol):
    """Hears each training step once: never an evaluation's, nor one that a resume replays."""

    def record(self, step: Step) -> None: ...

    def report(self) -> State:
        """Extra fields for the run's result, in snake_case."""


def episode_split(env: Env) -> EpisodeSplit:
    """From the environment's lists `training_ids` and `held_out_ids`, if it has them."""
    own = env.unwrapped
    return EpisodeSplit(getattr(own, "training_ids", ()), getattr(own, "held_out_ids", ()))


def refuse_trained_on(trained_on: Collection[str], env: Env) -> None:
    """Refuses to judge a policy by named episodes that it was trained on."""
    if seen := set(trained_on) & set(episode_split(env).held_out):
        raise ConfigError(
            f"the policy was trained on {len(seen)} of the gate's episodes, such as "
            f"{min(seen)}. Use the data and the fold that it was trained with."
        )


def training_monitor(env: Env) -> TrainingMonitor | None:
    return getattr(env.unwrapped, "rlpipe_training_monitor", None)
