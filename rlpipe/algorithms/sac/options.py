"""The keys of `agent=sac`."""

from collections.abc import Iterator
from typing import Annotated, Literal

from rlpipe.algorithms.options import CriticOptions, OffPolicyOptions
from rlpipe.core.fields import Added, NonNegative, Number, Positive, or_auto

LOG_STD_RANGE = (-20.0, 2.0)  # the policy's log-deviations are clamped to this
Temperature = Annotated[NonNegative | Literal["auto"], or_auto("a number of 0 or more")]
Entropy = Annotated[Number | Literal["auto"], or_auto("a number")]


class SAC(CriticOptions, OffPolicyOptions):
    LEARNERS = "sac"
    ACTIONS = ("bounded Box",)
    EXPLORATIONS = ("gaussian", "ornstein_uhlenbeck", "none")

    entropy_temperature: Annotated[Temperature, Added(before="auto")] = "auto"
    initial_temperature: Annotated[Positive, Added(before=1.0)] = 1.0
    target_entropy: Annotated[Entropy, Added(before="auto")] = "auto"

    @property
    def samples_actions(self) -> bool:
        return True

    @property
    def fixed_temperature(self) -> float | None:
        """None if it is learned."""
        return None if self.entropy_temperature == "auto" else float(self.entropy_temperature)

    def target_entropy_for(self, actions: int) -> float:
        return float(-actions if self.target_entropy == "auto" else self.target_entropy)

    def idle_keys(self) -> Iterator[tuple[tuple[str, ...], str]]:
        yield from super().idle_keys()
        if self.entropy_temperature != "auto":
            yield ("initial_temperature", "target_entropy"), "agent.entropy_temperature is fixed"


AGENTS = {"sac": SAC}
