"""The keys of `agent=ppo`."""

import logging
from collections.abc import Iterator
from typing import Annotated

import numpy as np
from pydantic import Field

from rlpipe.algorithms import search
from rlpipe.algorithms.options import BATCHED_KEYS, AgentSetup, ConfigValues, CriticOptions
from rlpipe.algorithms.ppo.agent import OnPolicyAgent
from rlpipe.algorithms.ppo.one_pass import OnePassAgent
from rlpipe.algorithms.ppo.recurrent import RecurrentAgent
from rlpipe.algorithms.ppo.rollout import Rollout
from rlpipe.core.errors import ConfigError
from rlpipe.core.fields import (
    Added,
    Count,
    Fraction,
    NonNegative,
    Number,
    Positive,
    PositiveCount,
    Repeats,
)
from rlpipe.core.protocols import State

_LARGEST_MEMORY = 4096
_SEQUENCE_LENGTH = 32  # by default. A smaller batch shortens it

log = logging.getLogger(__name__)


class PPO(CriticOptions):
    LEARNERS = "ppo"
    ACTIONS = ("Discrete", "MultiDiscrete", "MultiBinary", "bounded Box", "Tuple or Dict")
    EXPLORATIONS = ("none",)
    USES = BATCHED_KEYS
    KNOWN_AS = {
        "n_steps": "rollout_steps",
        "n_epochs": "epochs",
        "ent_coef": "entropy_weight",
        "log_std_init": "initial_log_std",
    }
    SCHEDULED = ("step_size", "entropy_weight", "clip_range")

    rollout_steps: Annotated[Count, Field(ge=2)] = 2048
    epochs: Repeats = 10
    clip_range: Positive = 0.2
    target_kl: Annotated[Positive | None, Added(before=None)] = 0.02
    gae_lambda: Fraction = 0.95
    entropy_weight: NonNegative = 0.0
    initial_log_std: Annotated[Number, Field(ge=-20, le=5), Added(before=0.0)] = 0.0
    memory: Annotated[Count, Field(le=_LARGEST_MEMORY), Added(before=0)] = 0
    sequence_length: Annotated[PositiveCount, Added(before=_SEQUENCE_LENGTH)] = _SEQUENCE_LENGTH
    shared_encoder: Annotated[bool, Added(before=False)] = False

    @property
    def samples_actions(self) -> bool:
        return True

    def check_encoder(self, encoder: State | None) -> None:
        if self.shared_encoder and not encoder:
            raise ConfigError(
                "agent.shared_encoder: this run has no CNN or other encoder to share. Leave the "
                "key out, or choose one with agent.network. backend=fused has none."
            )

    def needs_torch(self) -> list[str]:
        return ["agent.memory"] if self.memory else []

    def idle_keys(self) -> Iterator[tuple[tuple[str, ...], str]]:
        yield from super().idle_keys()
        if not self.memory:
            yield ("sequence_length",), "agent.memory is 0"

    def check(self, config: ConfigValues) -> None:
        if "exploration._target_" in config:
            raise ConfigError(
                "exploration._target_: PPO learns only from its own policy's actions."
            )
        if config["train.batch_size"] > self.rollout_steps:
            raise ConfigError("train.batch_size must be at most agent.rollout_steps.")
        shares_a_layer = self.shared_encoder and not self.memory and self.hidden
        if (
            shares_a_layer
            and self.critic_hidden is not None
            and self.critic_hidden[:1] != self.hidden[:1]
        ):
            raise ConfigError(
                f"agent.critic_hidden must begin with {self.hidden[0]}, as agent.hidden does, "
                "since agent.shared_encoder shares that layer."
            )
        is_given = self.memory and self.sequence_length != _SEQUENCE_LENGTH  # the default shrinks
        if is_given and self.sequence_length > config["train.batch_size"]:
            raise ConfigError("agent.sequence_length must be at most train.batch_size.")

    def warnings(self, config: ConfigValues) -> Iterator[str]:
        steps = config["train.steps"]
        if steps and steps < config["train.warmup_steps"] + self.rollout_steps:
            yield (
                f"train.steps={steps} ends within the first "
                f"agent.rollout_steps={self.rollout_steps}, so nothing is learned."
            )

    def search_space(self, config: ConfigValues) -> search.Ranges:
        steps = search.steps_of(config)
        shortest = max(
            config["train.batch_size"], config["env.num_envs"], min(steps // 200, 512), 2
        )
        longest = max(min(steps // 10, 8192), 2 * shortest)
        return super().search_space(config) | {
            "agent.rollout_steps": search.log_range(shortest, longest),
            "agent.epochs": search.log_range(3, 20),
            "agent.gae_lambda": {"low": 0.8, "high": 1.0},
            "agent.entropy_weight": {"low": 0.0, "high": 0.02},
        }

    def make_agent(self, setup: AgentSetup) -> OnPolicyAgent:
        actions = setup.common["actions"]
        if self.initial_log_std and actions.size == sum(actions.choices):
            log.warning("agent.initial_log_std: no effect, since no action is a Box.")
        # Both are rounded up to whole ticks, so that one policy chose all of a rollout's actions.
        envs, warmup = setup.common["envs"], setup.common["warmup_steps"]
        length, warmup = (steps + -steps % envs for steps in (self.rollout_steps, warmup))
        layout = setup.replay_layout
        if setup.common["observation_moments"]:  # they give plain floats, whatever the space
            layout = layout._replace(observation_dtype=np.float32, packing=None)
        elif not setup.has_encoder:  # only an encoder takes bytes
            layout = layout._replace(observation_dtype=np.float32)
        without_memory = OnePassAgent if self.shared_encoder else OnPolicyAgent
        return (RecurrentAgent if self.memory else without_memory)(
            **setup.common | {"warmup_steps": warmup},
            replay=Rollout(length, *layout, envs=envs),
            batch_size=setup.batch_size,
            options=self,
        )


AGENTS = {"ppo": PPO}
