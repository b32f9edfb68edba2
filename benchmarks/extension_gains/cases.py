"""Each extension's task and keys, and what is searched for it and for the plain agent."""

from dataclasses import dataclass, field
from typing import Any

Ranges = dict[str, dict[str, Any]]  # as under `params` in a sweep file


def between(low: float, high: float) -> dict[str, Any]:
    return {"low": low, "high": high, "log": True}


@dataclass(frozen=True)
class Task:
    name: str
    overrides: str
    params: Ranges = field(default_factory=dict)  # searched with the extension and without

    @property
    def base(self) -> list[str]:
        return [*self.overrides.split(), "eval.episodes=3", "gate.episodes=20"]


@dataclass(frozen=True)
class Case:
    task: Task
    keys: dict[str, Any] = field(default_factory=dict)  # the extension's own
    params: Ranges = field(default_factory=dict)  # those of them that are searched too
    # If it plays episodes for scores, it trains for as much less as those can take at most.
    steps: int | None = None
    for_its_task: dict[str, Any] = field(default_factory=dict)  # keys that fit no other

    def on_ordinary(self, name: str) -> list[str]:
        return [f"+extensions=[{name}]", *_overrides(name, self.keys)]

    def overrides(self, name: str) -> list[str]:
        shorter = [f"train.steps={self.steps}"] if self.steps else []
        return [*self.on_ordinary(name), *_overrides(name, self.for_its_task), *shorter]

    def ranges(self, name: str) -> Ranges:
        return {f"extensions.{name}.{key}": own for key, own in self.params.items()}


def _overrides(name: str, keys: dict[str, Any]) -> list[str]:
    return [f"extensions.{name}.{key}={value}" for key, value in keys.items()]


def wrapped(target: str, **arguments: Any) -> str:
    given = ",".join(f"{key}:{value}" for key, value in arguments.items())
    return f"env.wrappers=[{{_target_:{target},{given}}}]"


OURS = "extension_gains.wrappers"
DQN = (
    "agent=dqn agent.double=true agent.target_sync_interval=1 agent.rho=0.03 agent.step_size=2e-3 "
    "agent.discount=0.98 agent.n_step=3 exploration.end=0.05 train.warmup_steps=200"
)
OF_DQN = {
    "agent.step_size": between(5e-4, 1e-2),
    "agent.rho": between(0.01, 0.3),
    "agent.n_step": between(1, 10),
    "exploration.end": between(0.01, 0.8),
}
LAYER_NORM = {"agent.layer_norm": {"choices": [False, True]}}
NORMALIZED = "env.normalize_observations=true"

FEW_STEPS = Task(
    "CartPole in 1,500 steps",
    f"{DQN} {NORMALIZED} env.id=CartPole-v1 train.steps=1500 eval.every=250 exploration.decay=500 "
    "train.gradient_steps=2",
    OF_DQN | {"train.gradient_steps": between(1, 16)},
)
DECEPTIVE = Task(
    "MountainCar with costly pushes",
    f"{DQN} {NORMALIZED} env.id=MountainCarContinuous-v0 env.step_limit=400 train.steps=24000 "
    f"{wrapped('gymnasium.wrappers.DiscretizeAction', bins=3)} eval.every=4000 "
    "exploration.decay=1000 train.frequency=2",
    OF_DQN | {"exploration.decay": between(500, 24000)},
)
RARE = Task(
    "CartPole that is seldom reversed",
    f"{DQN} {NORMALIZED} env.id=CartPole-v1 train.steps=16000 eval.every=4000 train.frequency=4 "
    f"{wrapped(f'{OURS}.SometimesReversed', share=0.1)} exploration.decay=1000 "
    f"eval.{wrapped(f'{OURS}.SometimesReversed', share=1)} agent.n_step=7 agent.step_size=6e-3",
    OF_DQN,
)
DISTRACTING = Task(
    "CartPole among 100 noise values",
    f"{DQN} {NORMALIZED} env.id=CartPole-v1 train.steps=6000 eval.every=1000 train.frequency=2 "
    f"{wrapped(f'{OURS}.Distracted', count=100)} exploration.decay=1000 agent.n_step=7 "
    "agent.rho=0.05 agent.layer_norm=true",
    OF_DQN | LAYER_NORM,
)
EASY_TO_OVERFIT = Task(
    "CartPole among 32 noise values",
    f"{DQN} {NORMALIZED} env.id=CartPole-v1 train.steps=4000 eval.every=1000 agent.n_step=9 "
    f"{wrapped(f'{OURS}.Distracted', count=32)} exploration.decay=1000 agent.step_size=3e-3 "
    "agent.rho=0.05 agent.layer_norm=true train.gradient_steps=4",
    OF_DQN | LAYER_NORM | {"train.gradient_steps": between(1, 8)},
)
MAZE = Task("maze of 10 by 10", "+exp=gridworld_dqn env.kwargs.size=10 train.steps=20000")
ORDINARY = Task(
    "Acrobot",
    f"{DQN} {NORMALIZED} env.id=Acrobot-v1 train.steps=8000 eval.every=2000 exploration.decay=2000",
)

CASES = {
    "deliberation": Case(
        FEW_STEPS,
        {"threshold": 1.0, "depth": 5},
        {"threshold": between(0.3, 5.0), "depth": between(2, 10)},
    ),
    "imagination": Case(
        FEW_STEPS,
        {"updates_each": 3, "frequency": 1, "max_steps": 10, "tolerance": 2.0},
        {"max_steps": between(3, 20)},
    ),
    "expert_gate": Case(
        EASY_TO_OVERFIT,
        {"shrink_inputs": 0.2, "every": 20, "temperature": 10},
        {"shrink_inputs": between(0.05, 0.5)},
    ),
    "self_play": Case(
        DECEPTIVE,
        {
            "shared_replay": True,
            "random_rewards": 0.2,
            "population": 2,
            "episodes": 1,
            "round_steps": 2000,
        },
        {"random_rewards": between(0.03, 1.0)},
        steps=20_000,  # and five rounds, of two episodes of 400 steps
    ),
    "meta_controller": Case(
        DECEPTIVE,
        {
            "longest_repeat": 60,
            "episodes": 1,
            "cycle_steps": 1000,
            "window": 4,
            "random_actions": 0.8,
        },
        {"longest_repeat": between(20, 200), "window": between(4, 20)},
        steps=17_000,  # and 17 episodes of 400 steps
    ),
    "contrastive": Case(
        DISTRACTING, {"weight": 2.0, "frequency": 1}, {"weight": between(0.5, 5.0)}
    ),
    "sorts": Case(RARE, {}, {"share": between(0.2, 1.0)}),
    "plasticity": Case(
        EASY_TO_OVERFIT,
        {"reset_every": 250, "reset_share": 0.6, "phases": "[{name:steady}]"},
        {"reset_share": between(0.3, 1.0)},
    ),
    "curiosity": Case(MAZE),
    "curriculum": Case(
        MAZE,
        for_its_task={
            "stages": "[{size:3},{size:5},{size:7},{size:8},{size:10}]",
            "promote_at": 0.9,
        },
    ),
}
