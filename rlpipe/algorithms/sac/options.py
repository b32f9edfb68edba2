"""The keys of `agent=sac`."""

from rlpipe.algorithms.options import OffPolicyOptions

LOG_STD_RANGE = (-20.0, 2.0)  # the policy's log-deviations are clamped to this


class SAC(OffPolicyOptions):
    LEARNERS = "sac"
    ACTIONS = ("bounded Box",)
    EXPLORATIONS = ("gaussian", "ornstein_uhlenbeck", "none")

    @property
    def samples_actions(self) -> bool:
        return True


AGENTS = {"sac": SAC}
