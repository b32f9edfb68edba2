"""The keys of `agent=dqn` and `agent=rainbow`."""

from collections.abc import Iterator
from typing import Annotated, Self

from pydantic import Field, model_validator

from rlpipe.agents.off_policy import OffPolicyAgent
from rlpipe.algorithms import search
from rlpipe.algorithms.dqn.network import Head, Switches
from rlpipe.algorithms.dqn.support_check import SupportCheck
from rlpipe.algorithms.options import AgentSetup, ConfigValues, OffPolicyOptions, Rho
from rlpipe.core.fields import Count, Number, PositiveCount, Repeats, at_most
from rlpipe.core.limits import MAX_WIDTH


class DQN(OffPolicyOptions):
    LEARNERS = "dqn"
    ACTIONS = ("Discrete",)
    EXPLORATIONS = ("epsilon_greedy", "boltzmann", "none")
    HAS_Q_VALUES = True

    target_sync_interval: PositiveCount = 250
    rho: Rho = 1.0
    double: bool = False
    dueling: bool = False
    noisy: bool = False
    categorical: bool = False
    atom_size: Annotated[Count, Field(ge=2), at_most(MAX_WIDTH)] = 51
    v_min: Number = 0.0
    v_max: Number = 200.0

    @model_validator(mode="after")
    def _check_support(self) -> Self:
        if self.v_min >= self.v_max:
            raise ValueError("agent.v_min must be below agent.v_max")
        return self

    @property
    def switches(self) -> Switches:
        support = (self.atom_size, self.v_min, self.v_max) if self.categorical else ()
        return Switches(Head(self.dueling, *support), self.double, self.noisy)

    @property
    def samples_actions(self) -> bool:
        return self.noisy

    def idle_keys(self) -> Iterator[tuple[tuple[str, ...], str]]:
        yield from super().idle_keys()
        if not self.categorical:
            yield ("atom_size", "v_min", "v_max"), "agent.categorical is off"

    def search_space(self, config: ConfigValues) -> search.Ranges:
        return super().search_space(config) | {"agent.n_step": search.log_range(1, 10)}

    def make_agent(self, setup: AgentSetup) -> OffPolicyAgent:
        agent = super().make_agent(setup)
        if self.categorical:
            agent.watch_rewards = SupportCheck(self.v_min, self.v_max, self.discount).watch
        return agent


class Rainbow(DQN):
    n_step: Repeats = 3
    double: bool = True
    dueling: bool = True
    noisy: bool = True
    categorical: bool = True


AGENTS = {"dqn": DQN, "rainbow": Rainbow}
