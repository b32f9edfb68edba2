"""`agent=auto` against other defaults, on held-out tasks: auto_held_out.py [SYSTEM ...].

Runs are kept in runs/bench-auto, so a repeated command goes on. It needs a clone with its history.
"""

import json
import os
import shutil
import subprocess
import sys
from itertools import product
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

import rlpipe

ROOT = Path("runs/bench-auto").absolute()
SEEDS, RELEASE = (7001, 7002, 7003), "f5fedfc"


class Task(NamedTuple):
    env: str
    steps: int
    solved_at: float  # the environment's registered threshold, unless a comment says otherwise
    is_discrete: bool = False
    overrides: tuple[str, ...] = ()


_BULLET = "pybullet_envs_gymnasium:"
_FLAT_VIEW = (
    "env.wrappers=[{_target_:minigrid.wrappers.ImgObsWrapper},"
    "{_target_:gymnasium.wrappers.FlattenObservation}]",
)
# These budgets and thresholds were fixed before the rules were tuned.
TASKS = {
    "acrobot": Task("Acrobot-v1", 50_000, -100, True),
    "cartpole": Task("CartPole-v1", 30_000, 475, True),
    "frozenlake": Task("FrozenLake-v1", 40_000, 0.7, True, ("gate.episodes=2000",)),
    # The shortest path, from Sutton and Barto's example 6.6.
    "cliffwalking": Task("CliffWalking-v1", 20_000, -13, True, ("env.step_limit=200",)),
    # What gym-minigrid registered for all its tasks.
    "empty_room": Task("minigrid:MiniGrid-Empty-Random-5x5-v0", 20_000, 0.95, True, _FLAT_VIEW),
    "door_and_key": Task("minigrid:MiniGrid-DoorKey-5x5-v0", 50_000, 0.95, True, _FLAT_VIEW),
    "pendulum": Task("InvertedPendulum-v5", 10_000, 950),
    "reacher": Task("Reacher-v5", 40_000, -3.75),
    "bullet_pendulum": Task(f"{_BULLET}InvertedPendulumBulletEnv-v0", 10_000, 950),
    "bullet_swing_up": Task(f"{_BULLET}InvertedPendulumSwingupBulletEnv-v0", 20_000, 800),
}
# The overrides for Discrete actions, and those for a Box.
SYSTEMS = {
    "auto": ("agent=auto", "agent=auto"),
    "released": ("agent=dqn", "agent=sac"),
    "sb3": ("trainer=sb3 trainer.algorithm=DQN", "trainer=sb3 trainer.algorithm=SAC"),
}


def released_code() -> Path:
    folder = ROOT / RELEASE
    if not folder.exists():
        subprocess.run(["git", "clone", "--quiet", "--no-checkout", ".", folder], check=True)
        subprocess.run(["git", "-C", folder, "checkout", "--quiet", RELEASE], check=True)
        (folder / "rlpipe/conf").symlink_to("../conf")  # or it would find the installed one
    return folder


def measure(system: str, name: str, seed: int) -> tuple[float, float]:
    """The gate's mean return, and the CPU seconds of the whole command."""
    task, run = TASKS[name], ROOT / system / f"{name}-{seed}"
    if not (timing := run / "cpu_seconds").exists():
        command = [sys.executable, "-m", "rlpipe", "train", *task.overrides]
        command += SYSTEMS[system][not task.is_discrete].split()
        command += [f"env.id={task.env}", f"train.steps={task.steps}", f"seed={seed}"]
        command += [f"run.dir={run}", "tracking.enabled=false"]
        shutil.rmtree(run, ignore_errors=True)  # a resumed run would seem quicker
        before = sum(os.times()[2:4])
        code = released_code() if system.startswith("released") else None
        subprocess.run(command, cwd=code, check=True, stdout=subprocess.DEVNULL)
        timing.write_text(str(sum(os.times()[2:4]) - before))
    return json.loads((run / "result.json").read_text())["gate"]["mean"], float(timing.read_text())


def main(systems: list[str]) -> None:
    turns = product(SEEDS, TASKS, systems)  # in turns, as a machine's speed drifts
    runs = {(system, name, seed): measure(system, name, seed) for seed, name, system in turns}
    print("| Task | Steps | Solved at |", " | ".join(systems), "|")
    for name, task in TASKS.items():
        means = (fmean(runs[system, name, seed][0] for seed in SEEDS) for system in systems)
        cells = " | ".join(f"{mean:,.4g}" for mean in means)
        print(f"| {task.env} | {task.steps:,} | {task.solved_at:,} | {cells} |")
    for system in systems:
        own = {key[1:]: run for key, run in runs.items() if key[0] == system}
        solved = sum(mean >= TASKS[name].solved_at for (name, _), (mean, _) in own.items())
        seconds = sum(seconds for _, seconds in own.values())
        print(f"{system}: {solved} of {len(own)} solved, in {seconds:,.0f} CPU seconds")
        if system != "auto" and "auto" in systems:
            pair = rlpipe.compare(str(ROOT / "auto"), str(ROOT / system)).pairs[0]
            wins = pair.probability_of_improvement
            print(f"  auto is {pair.verdict}: it wins {wins:.0%}, p = {pair.p_value:.2g}")


if __name__ == "__main__":
    main(sys.argv[1:] or list(SYSTEMS))
