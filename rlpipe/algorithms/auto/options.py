"""`agent=auto` until its choice is made. It takes any key, which the chosen agent then checks."""

from typing import Self

from pydantic import model_validator

from rlpipe.algorithms.options import AgentOptions, OffPolicyOptions


class Auto(AgentOptions):
    ACTIONS = ("Discrete", "MultiDiscrete", "MultiBinary", "bounded Box", "Tuple or Dict")
    EXPLORATIONS = ("epsilon_greedy", "boltzmann", "gaussian", "ornstein_uhlenbeck", "none")
    USES = OffPolicyOptions.USES

    @model_validator(mode="after")
    def _refuse_a_plug_in(self) -> Self:
        if self.plug_in:
            raise ValueError(
                "agent._target_ needs the agent that it stands in for, as in agent=dqn"
            )
        return self


AGENTS = {"auto": Auto}
