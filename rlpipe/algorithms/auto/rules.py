"""What `agent=auto` chooses, and why. The rules see an environment's shape, and never its name."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from rlpipe.algorithms.options import ConfigValues
from rlpipe.envs.actions import action_kind
from rlpipe.envs.columns import parts_of
from rlpipe.envs.images import is_image
from rlpipe.envs.spaces import Space

_MOST_STEPS_FOR_REPLAY = 1_000_000


class Problem(NamedTuple):
    observations: Space
    actions: Space
    has_mask: bool
    episode_steps: int | None  # the most that an episode has, if that is known
    steps: int  # the budget
    given: ConfigValues  # the user's own values, which win

    @property
    def has_images(self) -> bool:
        return any(is_image(part) for part, _ in parts_of(self.observations))


class Rule(NamedTuple):
    why: str
    values: dict[str, Any]  # by dotted key


class Candidate(NamedTuple):
    agent: str
    why: str
    rules: list[Rule]


def candidates(problem: Problem) -> list[Candidate]:
    """The agents that can act here, best first. A later one serves if it has the user's keys."""
    kind, shared = action_kind(problem.actions), list(_for_every_agent(problem))
    why = f"only PPO takes {kind} actions"
    if kind not in ("Discrete", "bounded Box"):
        return [Candidate("ppo", why, [*shared, *_ppo(problem)])] if kind else []
    agent, rules = ("dqn", _dqn) if kind == "Discrete" else ("tqc", _tqc)
    why = f"the actions are {kind}, and {problem.steps:,} steps are few enough to replay"
    replays = Candidate(agent, why, [*shared, *_replay(problem), *rules(problem)])
    why = f"{problem.steps:,} steps are many, and PPO takes least time for each"
    ppo = Candidate("ppo", why, [*shared, *_ppo(problem)])
    return [replays, ppo] if problem.steps <= _MOST_STEPS_FOR_REPLAY else [ppo, replays]


def _for_every_agent(problem: Problem) -> Iterator[Rule]:
    yield Rule("so that the scale of rewards does not matter", {"env.normalize_rewards": True})
    boxes = [part for part, _ in parts_of(problem.observations) if isinstance(part, spaces.Box)]
    if any(box.dtype not in (np.uint8, np.bool_) for box in boxes):
        why = "so that the scale of observations does not matter"
        yield Rule(why, {"env.normalize_observations": True})
    if problem.has_mask:
        yield Rule("the environment has an action mask", {"env.action_mask": True})
    if length := problem.episode_steps:
        discount = round(_within(1 - 2 / length, 0.9, 0.99), 3)
        yield Rule(f"an episode has at most {length:,} steps", {"agent.discount": discount})


def _replay(problem: Problem) -> Iterator[Rule]:
    steps = problem.steps
    capacity = 100_000 if problem.has_images else max(steps, 100_000)  # a run may be extended
    capacity = min(capacity, _MOST_STEPS_FOR_REPLAY)
    warmup = int(_within(steps // 50, min(steps // 4, 500), 5000))
    yield Rule("by the budget", {"replay.capacity": capacity, "train.warmup_steps": warmup})


def _dqn(problem: Problem) -> Iterator[Rule]:
    steps, is_slow = problem.steps, problem.has_images
    switches = {"agent.double": True, "agent.dueling": True, "agent.n_step": 5}
    yield Rule("so that values spread quickly, and are not overestimated", switches)
    size = {"agent.hidden": [128], "agent.step_size": 5e-4, "train.batch_size": 32}
    if not is_slow:
        size = {"agent.hidden": [128, 128], "agent.step_size": 1e-3, "train.batch_size": 128}
    yield Rule(f"the observations have {'' if is_slow else 'no '}images", size)
    pace = {
        "train.frequency": 4 if is_slow or steps > 100_000 else 2 if steps > 20_000 else 1,
        "agent.target_sync_interval": int(_within(steps // 200, 50, 1000)),
        "exploration.name": "epsilon_greedy",
        "exploration.end": 0.02,
        "exploration.decay": max(steps // 5, 1),
    }
    yield Rule("by the budget", pace)


def _tqc(problem: Problem) -> Iterator[Rule]:
    steady = {"agent.layer_norm": True, "agent.n_step": 3, "agent.initial_temperature": 0.02}
    yield Rule("so that critics learn quickly and steadily, from scaled rewards", steady)
    size = {"agent.hidden": [128, 128], "train.batch_size": 128, "agent.rho": 0.01}
    yield Rule("what a CPU trains quickly", size)


def _ppo(problem: Problem) -> Iterator[Rule]:
    batch = problem.given.get("train.batch_size", 64 if problem.steps < 500_000 else 256)
    rollout = 2 ** round(np.log2(_within(problem.steps / 100, 128, 4096)))
    pace = {
        "agent.rollout_steps": max(rollout, batch),
        "train.batch_size": min(batch, problem.given.get("agent.rollout_steps", batch)),
        "train.warmup_steps": 0,
    }
    yield Rule("by the budget", pace)
    yield Rule("so that the policy starts even", {"agent.init": "orthogonal"})


def _within(value: float, low: float, high: float) -> float:
    return min(max(value, low), high)
