"""Each cycle, a bandit picks how to spend it, by how much each mode has improved the policy."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from statistics import fmean, pstdev
from typing import Any

from rlpipe.core.protocols import Array, Metrics, State
from rlpipe.extensions.base import Extension, Transition

MODES = ("explore", "exploit", "observe", "consolidate")
_TAIL = 1.5  # a random action lasts n steps with a probability that follows n to minus this


def pick(recent: list[tuple[int, float]], arms: int, optimism: float) -> int:
    """Sliding-window UCB (Garivier and Moulines 2011), with payoffs in their own deviations."""
    payoffs = [[payoff for pulled, payoff in recent if pulled == arm] for arm in range(arms)]
    if [] in payoffs:
        return payoffs.index([])
    spread = pstdev(payoff for _, payoff in recent) or 1.0
    bounds = [
        fmean(own) + optimism * spread * math.sqrt(math.log(len(recent)) / len(own))
        for own in payoffs
    ]
    return bounds.index(max(bounds))


@dataclass(kw_only=True)
class MetaController(Extension):
    score: Callable[[], float]
    cycle_steps: int
    window: int
    optimism: float
    random_actions: float
    longest_repeat: int
    consolidation: int
    ADDED = ("_repeated", "_repeats_left")
    SAVED = ("rng", "_mode", "_score", "_recent", "_counts", *ADDED)

    def __post_init__(self) -> None:
        self._mode: str | None = None  # until the warm-up is over
        self._score = 0.0
        self._recent: list[tuple[int, float]] = []
        self._counts = dict.fromkeys(MODES, 0)
        self._repeated: list[Any] = [None] * self.host.envs  # each environment's random action
        self._repeats_left = [0] * self.host.envs

    def choose(self, features: Array) -> Any:
        if self._mode == "exploit":
            return self.host.actor.act(features, None)
        return self._explore(features, self.host.env) if self._mode == "explore" else None

    def _explore(self, features: Array, env: int) -> Any:
        """Now and then a random action, held for a heavy-tailed time (Dabney et al. 2021)."""
        mask_size = self.host.actions.mask_size
        if self._repeats_left[env] and (not mask_size or features[self._repeated[env] - mask_size]):
            self._repeats_left[env] -= 1
        elif self.rng.random() < self.random_actions:
            self._repeated[env] = self.host.actions.random(self.rng, features)
            if self.longest_repeat > 1:  # or a draw would change how older runs go on
                self._repeats_left[env] = min(int(self.rng.zipf(_TAIL)), self.longest_repeat) - 1
        else:
            self._repeats_left[env] = 0
            return None
        return self._repeated[env]

    def updates(self, planned: int) -> int:
        return planned * {"observe": 0, "consolidate": self.consolidation}.get(self._mode or "", 1)

    def after_step(self, transition: Transition, env: int, step: int, updates: int) -> None:
        if transition.terminated or transition.truncated:
            self._repeats_left[env] = 0
        if step >= self.host.warmup_steps and step % self.cycle_steps == 0:
            before, self._score = self._score, self.score()
            if self._mode:
                self._counts[self._mode] += 1
                self._recent.append((MODES.index(self._mode), self._score - before))
                del self._recent[: -self.window]
            self._mode = MODES[pick(self._recent, len(MODES), self.optimism)]

    def gauges(self) -> Metrics:
        return {f"cycles_{mode}": count for mode, count in self._counts.items()}

    def report(self) -> State:
        counts = dict(self._counts)
        return {"cognitive_cycles_run": sum(counts.values()), "mode_distribution": counts}
