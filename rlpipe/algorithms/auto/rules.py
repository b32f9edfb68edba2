"""What `agent=auto` chooses, and why. The rules see an environment's shape, and never its name."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from rlpipe.algorithms.options import ConfigValues
from rlpipe.algorithms.search import STEPS_AN_EPISODE
from rlpipe.envs.actions import action_kind
from rlpipe.envs.columns import parts_of
from rlpipe.envs.images import is_image
from rlpipe.envs.shape import RandomPlay
from rlpipe.envs.spaces import Space

_MOST_STEPS_FOR_REPLAY = 1_000_000
_SHORT_EPISODE = 100  # a step limit up to this counts as short
_QUICK_END = 50  # steps, within which random actions end an episode of a balancing task
_SIZE = "large enough for most tasks, and quick on a CPU"
_PACE = "the fewer the steps, the more updates each gets"


class Problem(NamedTuple):
    observations: Space
    actions: Space
    has_mask: bool
    episode_steps: int | None  # the most that an episode has, if that is known
    random_play: RandomPlay
    steps: int  # the budget
    given: ConfigValues  # the user's own values, which win

    @property
    def has_images(self) -> bool:
        return any(is_image(part) for part, _ in parts_of(self.observations))

    def number(self, key: str, default: Any) -> Any:
        """The user's value. One that is no number is left for the chosen agent to refuse."""
        return value if isinstance(value := self.given.get(key), int | float) else default

    def in_exploration_units(self, steps: int) -> int:
        is_by_episode = self.given.get("exploration.unit") == "episode"
        return max(steps // typical_length(self.episode_steps) if is_by_episode else steps, 1)


class Rule(NamedTuple):
    why: str
    values: dict[str, Any]  # by dotted key


class Candidate(NamedTuple):
    agent: str
    why: str
    rules: list[Rule]


def typical_length(episode_steps: int | None) -> int:
    """A guess at an episode's steps, given the most that it can have."""
    return min(episode_steps or STEPS_AN_EPISODE, STEPS_AN_EPISODE)


def candidates(problem: Problem) -> list[Candidate]:
    """The agents that can act here, best first. A later one serves if it has the user's keys."""
    kind, shared = action_kind(problem.actions), list(_for_every_agent(problem))
    why = f"only PPO takes {kind} actions"
    if kind not in ("Discrete", "bounded Box"):
        return [Candidate("ppo", why, [*shared, *_ppo(problem)])] if kind else []
    agent, rules = ("dqn", _dqn) if kind == "Discrete" else ("tqc", _tqc)
    why = f"the actions are {kind}, and the budget is small enough to replay"
    replays = Candidate(agent, why, [*shared, *_replay(problem), *rules(problem)])
    why = "the budget is over a million steps, and PPO takes least time for each"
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
        share = 4 if isinstance(problem.actions, spaces.Box) else 2
        ahead = round(_within(length / share, 10, 100))
        why = f"episodes have up to {length:,} steps"
        yield Rule(why, {"agent.discount": round(1 - 1 / ahead, 3)})
    if length and length <= 250 and "eval.every" not in problem.given:
        why = "short episodes are cheap, and more of them keep a lucky policy from being chosen"
        yield Rule(why, {"eval.episodes": min(5000 // length, 50)})


def _replay(problem: Problem) -> Iterator[Rule]:
    steps = problem.steps
    if problem.has_images:
        yield Rule("more images would take too much memory", {"replay.capacity": 100_000})
    else:
        capacity = int(_within(steps, 100_000, _MOST_STEPS_FOR_REPLAY))
        yield Rule("to keep all of the run's steps", {"replay.capacity": capacity})
    warmup = int(_within(steps // 50, min(steps // 4, 250), 5000))
    yield Rule("learning begins early in the budget", {"train.warmup_steps": warmup})


def _for_long_episodes(problem: Problem) -> Iterator[Rule]:
    """On short episodes, layer norm and n-step returns both measured worse."""
    if problem.episode_steps and problem.episode_steps <= _SHORT_EPISODE:
        return
    yield Rule("it keeps values steady over long episodes", {"agent.layer_norm": True})
    if (soon := problem.random_play.steps_to_end) and soon <= _QUICK_END:
        why = f"random play ends in about {soon} steps, so it keeps practising how to recover"
        yield Rule(why, {"agent.target_entropy": 0.0})
    else:  # where a few noisy steps are fatal, they would mislead such a target
        yield Rule("rewards have far to travel back through long episodes", {"agent.n_step": 3})


def _falling_step_size(problem: Problem, start: float) -> Iterator[Rule]:
    yield Rule("it suits the network and the budget", {"agent.step_size": start})
    end = float(f"{problem.number('agent.step_size', start) / 10:.3g}")
    schedule = {"schedules.step_size.end": end, "schedules.step_size.decay": problem.steps}
    yield Rule("the step size falls to a tenth, so that the policy settles", schedule)


def _dqn(problem: Problem) -> Iterator[Rule]:
    is_table = isinstance(problem.observations, spaces.Discrete)
    is_table = is_table and not problem.given.get("agent.hidden")
    yield from _q_table(problem) if is_table else _q_network(problem)
    yield Rule("so that values are not overestimated", {"agent.double": True})
    exploration = {
        "exploration.name": "epsilon_greedy",
        "exploration.end": min(0.1 if is_table else 0.05, problem.number("exploration.start", 1)),
        "exploration.decay": problem.in_exploration_units(problem.steps // 5),
    }
    yield Rule("it explores widely for a fifth of the budget, and a little after", exploration)


def _q_table(problem: Problem) -> Iterator[Rule]:
    why = "a Discrete observation has nothing to generalise from, so its values are a table"
    yield Rule(why, {"agent.hidden": []})
    yield Rule("a table's updates are cheap", {"train.batch_size": 128})
    yield Rule("a table is stable, so its target follows fast", {"agent.target_sync_interval": 20})
    yield Rule(_PACE, {"train.frequency": 1 if problem.steps <= 50_000 else 2})
    # Each entry has to move by several units, however few steps there are.
    yield from _falling_step_size(problem, round(_within(40 / problem.steps, 2e-3, 0.1), 4))


def _q_network(problem: Problem) -> Iterator[Rule]:
    steps = problem.steps
    yield Rule("so that actions share what is learned of a state", {"agent.dueling": True})
    if problem.has_images:
        size = {"agent.hidden": [128], "train.batch_size": 32, "train.frequency": 4}
        yield Rule("updates on images are slow", size)
    else:
        yield Rule(_SIZE, {"agent.hidden": [128, 64], "train.batch_size": 128})
        frequency = 1 if steps <= 20_000 else 2 if steps <= 200_000 else 4
        yield Rule(_PACE, {"train.frequency": frequency})
    interval = {"agent.target_sync_interval": int(_within(steps // 500, 50, 1000))}
    yield Rule("values spread by one target update at a time, so a run needs hundreds", interval)
    yield from _for_long_episodes(problem)
    yield from _falling_step_size(problem, 5e-4 if problem.has_images else 1e-3)


def _tqc(problem: Problem) -> Iterator[Rule]:
    is_brief = problem.steps <= 100_000
    yield Rule(_SIZE, {"agent.hidden": [128, 128], "train.batch_size": 128})
    why = "the fewer the steps, the faster the targets have to follow"
    yield Rule(why, {"agent.rho": 0.02 if is_brief else 0.01})
    yield Rule("normalised rewards are small", {"agent.initial_temperature": 0.01})
    yield from _for_long_episodes(problem)
    yield from _falling_step_size(problem, 3e-3 if is_brief and not problem.has_images else 1e-3)
    if problem.random_play.gets_nowhere:
        yield _drift(problem)


def _drift(problem: Problem) -> Rule:
    """It is only for where it may be needed, since it slows learning from dense rewards."""
    length = int(_within(problem.steps // 20, min(problem.steps // 4 + 1, 3000), 10_000))
    noise = {
        "exploration.name": "ornstein_uhlenbeck",
        "exploration.theta": 0.03,
        "exploration.schedule": "cosine",
        "exploration.start": 0.25,
        "exploration.end": 0.0,
        "exploration.decay": problem.in_exploration_units(length),
    }
    return Rule("random play reached no end, so early noise looks for a distant goal", noise)


def _ppo(problem: Problem) -> Iterator[Rule]:
    batch = problem.number("train.batch_size", 64 if problem.steps < 500_000 else 256)
    rollout = 2 ** round(np.log2(_within(problem.steps / 100, 128, 4096)))
    pace = {
        "agent.rollout_steps": max(rollout, batch),
        "train.batch_size": min(batch, problem.number("agent.rollout_steps", batch)),
        "train.warmup_steps": 0,
    }
    yield Rule("the smaller the budget, the sooner each round of updates comes", pace)
    yield Rule("so that signals keep their size through the layers", {"agent.init": "orthogonal"})


def _within(value: float, low: float, high: float) -> float:
    return min(max(value, low), high)
