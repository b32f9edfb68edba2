"""Warns, once, when a categorical agent meets returns that its atoms cannot express."""

import logging
from dataclasses import dataclass

log = logging.getLogger(__name__)


@dataclass
class SupportCheck:
    v_min: float
    v_max: float
    discount: float
    _return: float = 0.0
    _weight: float = 1.0
    _has_warned: bool = False

    def add(self, reward: float) -> None:
        self._return += self._weight * reward
        self._weight *= self.discount

    def end_episode(self) -> None:
        has_steps = self._weight != 1 or self._return
        if has_steps and not (self._has_warned or self.v_min <= self._return <= self.v_max):
            self._has_warned = True
            log.warning(
                "An episode's discounted return of %.4g is outside the categorical support. "
                "Widen agent.v_min=%g and agent.v_max=%g.",
                *(self._return, self.v_min, self.v_max),
            )
        self._return, self._weight = 0.0, 1.0
