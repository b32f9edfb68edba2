"""Warns, once, when a categorical agent meets returns that its atoms cannot express."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field

from rlpipe.core.protocols import Transitions

log = logging.getLogger(__name__)


@dataclass
class SupportCheck:
    v_min: float
    v_max: float
    discount: float
    # For each environment: its episode's discounted return so far, and the next reward's weight.
    _episodes: dict[int, tuple[float, float]] = field(default_factory=dict)
    _has_warned: bool = False

    def watch(self, transitions: Transitions, rewards: Sequence[float]) -> None:
        for env in transitions.moved:
            total, weight = self._episodes.pop(env, (0.0, 1.0))
            total += weight * rewards[env]
            if not (transitions.terminated[env] or transitions.truncated[env]):
                self._episodes[env] = total, weight * self.discount
            elif not (self._has_warned or self.v_min <= total <= self.v_max):
                self._has_warned = True
                log.warning(
                    "An episode's discounted return of %.4g is outside the categorical support. "
                    "Widen agent.v_min=%g and agent.v_max=%g.",
                    *(total, self.v_min, self.v_max),
                )
