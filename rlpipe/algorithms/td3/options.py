"""The keys of `agent=td3` and `agent=ddpg`."""

from collections.abc import Iterator
from typing import NamedTuple

from rlpipe.algorithms.options import CriticOptions, OffPolicyOptions
from rlpipe.core.fields import NonNegative, PositiveCount


class Additions(NamedTuple):
    """What TD3 adds to DDPG. The defaults are DDPG's."""

    critics: int = 1
    policy_delay: int = 1
    target_noise: float = 0.0
    target_noise_clip: float = 0.0


class DDPG(CriticOptions, OffPolicyOptions):
    LEARNERS = "td3"
    ACTIONS = ("bounded Box",)
    EXPLORATIONS = ("gaussian", "ornstein_uhlenbeck", "none")

    @property
    def additions(self) -> Additions:
        return Additions()


class TD3(DDPG):
    target_sync_interval: PositiveCount = 2
    policy_delay: PositiveCount = 2
    target_noise: NonNegative = 0.2
    target_noise_clip: NonNegative = 0.5

    @property
    def additions(self) -> Additions:
        return Additions(2, self.policy_delay, self.target_noise, self.target_noise_clip)

    def idle_keys(self) -> Iterator[tuple[tuple[str, ...], str]]:
        yield from super().idle_keys()
        if not self.target_noise:
            yield ("target_noise_clip",), "agent.target_noise is 0"


AGENTS = {"td3": TD3, "ddpg": DDPG}
