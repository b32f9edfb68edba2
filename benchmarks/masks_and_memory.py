"""How masks, memory and mixed actions learn, beside sb3-contrib. docs/results.md has the figures.

python benchmarks/masks_and_memory.py [TASK ...]. Repeating it goes on from where it was.
"""

import contextlib
import io
import logging
import sys
from pathlib import Path
from statistics import median
from typing import NamedTuple

import rlpipe

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

SEEDS = range(8001, 8006)  # the settings were chosen on seeds below 10
FOLDER = Path("runs/masks_and_memory")
NO_MEMORY = "agent.memory=0"
SB3 = "trainer=sb3 env.num_envs=8 env.normalize_rewards=true trainer.algorithm="
# As in sb3-contrib's own test on CartPole without velocities.
RECURRENT = (
    f"{SB3}RecurrentPPO trainer.kwargs={{n_steps:128,batch_size:256,learning_rate:7e-4,"
    "max_grad_norm:1,gae_lambda:0.98,policy_kwargs:{lstm_hidden_size:64,ortho_init:false,"
    "net_arch:{pi:[],vf:[64]}}}"
)
SMALL_GRU = (
    "agent=ppo env.num_envs=8 agent.memory=32 agent.hidden=[64] agent.rollout_steps=1024 "
    "agent.step_size=3e-3 train.batch_size=256"
)


class Task(NamedTuple):
    shared: str
    goal: float  # a run ends at the first evaluation that reaches it
    ways: dict[str, str]


TASKS = {
    "taxi": Task(
        "env.id=Taxi-v4 train.steps=400000 eval.every=16384 eval.episodes=300",
        7,
        {
            "PPO, masks": "+exp=taxi_masks",
            "PPO": "+exp=taxi_masks env.action_mask=false",
            "MaskablePPO": (  # with the preset's values
                f"{SB3}MaskablePPO env.num_envs=16 trainer.kwargs={{n_steps:128,batch_size:256,"
                "n_epochs:4,learning_rate:3e-3,gamma:0.97,ent_coef:0.02,policy_kwargs:{net_arch:[64]}}"
            ),
        },
    ),
    "invalid_actions": Task(
        "env.id=sb3_contrib.common.envs:InvalidActionEnvDiscrete +env.kwargs.dim=80 "
        "+env.kwargs.n_invalid_actions=60 train.steps=5000 eval.every=5000 eval.episodes=20",
        90,
        {
            "PPO, masks": (
                "agent=ppo env.action_mask=true agent.rollout_steps=1666 agent.discount=0.4 "
                "agent.gae_lambda=0 agent.activation=tanh agent.hidden=[256] agent.target_kl=null"
            ),
            "MaskablePPO": (  # as in its own test, whose 5,000 steps are three whole rollouts
                "trainer=sb3 trainer.algorithm=MaskablePPO trainer.kwargs.gamma=0.4 "
                "train.steps=6144 eval.every=6144"
            ),
        },
    ),
    "cartpole": Task(
        "env.id=rlpipe/CartPoleNoVelocity-v0 env.normalize_observations=true train.steps=50000 "
        "eval.every=4096 eval.episodes=10",
        450,
        {
            "PPO, memory": "+exp=cartpole_memory",
            "PPO": f"+exp=cartpole_memory {NO_MEMORY}",
            "RecurrentPPO": RECURRENT,
        },
    ),
    "recall": Task(
        "env.id=support.choosy:Recall +env.kwargs.delay=10 env.action_mask=true train.steps=20000 "
        "eval.every=1024 eval.episodes=100",
        1,
        {
            "PPO, masks, memory": SMALL_GRU,
            "PPO, masks": f"{SMALL_GRU} {NO_MEMORY}",
            "MaskablePPO": f"{SB3}MaskablePPO trainer.kwargs={{n_steps:128,batch_size:256}}",
        },
    ),
    "popgym": Task(
        "env.id=popgym:popgym-RepeatPreviousEasy-v0 train.steps=60000 eval.every=4096",
        0.9,
        {
            "PPO, memory": "+exp=popgym_memory",
            "PPO": f"+exp=popgym_memory {NO_MEMORY}",
            "RecurrentPPO": (  # with the preset's step size and discount
                f"{RECURRENT} trainer.kwargs.gamma=0.5 trainer.kwargs.learning_rate=3e-3"
            ),
        },
    ),
    "pendulum": Task(
        "train.steps=120000 eval.every=8192 eval.episodes=50",
        -200,
        {
            "PPO, Dict actions": "+exp=pendulum_mixed",
            "SB3's PPO, on Pendulum-v1": (  # it refuses a Dict. The values are the preset's
                f"{SB3}PPO env.id=Pendulum-v1 trainer.kwargs={{n_steps:256,batch_size:128,"
                "learning_rate:1e-3,gamma:0.95}"
            ),
        },
    ),
}


def measure(name: str, way: str) -> str:
    task, steps, means = TASKS[name], [], []
    stop = f"early_stop.reward_threshold={task.goal} early_stop.confirmations=1"
    rest = "gate.episodes=100 gate.min_return=null train.log_frequency=0 tracking.enabled=false"
    for seed in SEEDS:
        folder = FOLDER / name / "_".join(filter(str.isalnum, way.replace(",", "").split()))
        words = f"{task.shared} {stop} {rest} {task.ways[way]} seed={seed} run.dir={folder}/{seed}"
        with contextlib.redirect_stdout(io.StringIO()):
            result = rlpipe.train(list({w.partition("=")[0]: w for w in words.split()}.values()))
        means.append(result.gate.mean)
        if result.summary.early_stop_triggered:
            steps.append(result.total_transitions)
    taken = f"{median(steps):,.0f} ({min(steps):,} to {max(steps):,})" if steps else ""
    gated = f"{median(means):.3g} ({min(means):.3g} to {max(means):.3g})"
    return f"| {name} | {way} | {len(steps)} | {taken} | {gated} |"


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    print("| Task | Agent | Seeds that reach the goal | Their steps | The gate's mean |")
    for name in sys.argv[1:] or TASKS:
        for way in TASKS[name].ways:
            print(measure(name, way), flush=True)
