"""The keys of `agent=async_q`, `agent=async_sarsa` and `agent=async_n_step_q`."""

from dataclasses import replace
from typing import Annotated, Any

from pydantic import Field

from rlpipe.algorithms import search
from rlpipe.algorithms.asynchronous.agent import OnlineAgent
from rlpipe.algorithms.dqn.network import Head, Switches
from rlpipe.algorithms.options import AgentOptions, AgentSetup, ConfigValues, Rho
from rlpipe.core.errors import ConfigError
from rlpipe.core.fields import PositiveCount, Repeats
from rlpipe.core.limits import MAX_PROCESSES

_HIGHEST_FINAL_EPSILON = 0.5  # as in Mnih et al. 2016


class Asynchronous(AgentOptions):
    LEARNERS = "dqn"
    ACTIONS = ("Discrete",)
    EXPLORATIONS = ("epsilon_greedy",)
    HAS_Q_VALUES = True

    target_sync_interval: PositiveCount = 500
    rho: Rho = 1.0
    dueling: bool = False
    num_workers: Annotated[PositiveCount, Field(le=MAX_PROCESSES)] = 4
    update_interval: Repeats = 5

    @property
    def switches(self) -> Switches:
        return Switches(Head(self.dueling))

    @property
    def workers(self) -> int:
        return self.num_workers

    def check(self, config: ConfigValues) -> None:
        if self.num_workers == 1:
            return
        if config["device"] == "cuda" or config["threads"] > 1:
            raise ConfigError(
                "agent.num_workers: each worker has one CPU thread. Leave out device and threads."
            )
        for key in ("env.normalize_observations", "extensions.curriculum.enabled"):
            if config[key]:
                raise ConfigError(
                    f"{key} needs agent.num_workers=1, since workers cannot share it."
                )

    def search_space(self, config: ConfigValues) -> search.Ranges:
        return super().search_space(config) | {"agent.rho": search.rhos(self.target_sync_interval)}

    def blueprint_values(self) -> dict[str, Any]:
        return {"rho": self.rho, "batch_size": self.update_interval}

    def make_agent(self, setup: AgentSetup) -> OnlineAgent:
        # The first worker ends at `exploration.end`, and each of the others explores more.
        schedule, share = setup.common["schedule"], setup.worker / max(self.num_workers - 1, 1)
        end = schedule.end + (_HIGHEST_FINAL_EPSILON - schedule.end) * share**2
        return OnlineAgent(
            **setup.common | {"schedule": replace(schedule, end=end)},
            discount=self.discount,
            update_interval=self.update_interval,
            target_sync_interval=self.target_sync_interval,
            sarsa=self.name == "async_sarsa",
            n_step=self.name == "async_n_step_q",
        )


AGENTS = dict.fromkeys(("async_q", "async_sarsa", "async_n_step_q"), Asynchronous)
