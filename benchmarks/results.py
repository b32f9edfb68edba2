"""The presets on fresh seeds, timed against RL Zoo's: results.py ZOO_PYTHON [PRESET ...]."""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median
from typing import NamedTuple

from rlpipe.evaluation.interval import estimate

SEEDS = range(5001, 5011)  # no study or earlier choice has used them
# The mean to reach, and RL Zoo's preset for the task.
AGAINST_THE_ZOO = {
    "cartpole_dqn": (495, "dqn", "CartPole-v1"),
    "acrobot_dqn": (-82, "dqn", "Acrobot-v1"),
    "mountaincar_dqn": (-108, "dqn", "MountainCar-v0"),
    "lunarlander_dqn": (200, "dqn", "LunarLander-v3"),
    "pendulum_sac": (-160, "sac", "Pendulum-v1"),
    "pendulum_td3": (-160, "td3", "Pendulum-v1"),
    "cartpole_ppo": (495, "ppo", "CartPole-v1"),
}
LONG = ("breakout_minatar", "halfcheetah_sac")


class Timed(NamedTuple):
    code: int
    seconds: float
    peak_megabytes: float  # of its largest process


def timed(command: list[str], folder: Path) -> Timed:
    environment = {**os.environ, "MLFLOW_TRACKING_URI": "sqlite:///mlflow.db"}
    with (folder / "log").open("w") as log:
        started = time.monotonic()
        child = subprocess.Popen(command, cwd=folder, env=environment, stdout=log, stderr=log)
        _, status, usage = os.wait4(child.pid, 0)
    seconds, child.returncode = time.monotonic() - started, os.waitstatus_to_exitcode(status)
    if child.returncode not in (0, 3):
        sys.exit(f"{' '.join(command)} failed:\n{(folder / 'log').read_text()[-2000:]}")
    return Timed(child.returncode, seconds, usage.ru_maxrss / 1000)


def ours(preset: str, seed: int, folder: Path, *overrides: str) -> tuple[Timed, dict]:
    run = folder / f"{preset}-{seed}"
    arguments = [f"+exp={preset}", f"seed={seed}", f"run.dir={run}", *overrides]
    cost = timed([sys.executable, "-m", "rlpipe", "train", *arguments], folder)
    return cost, json.loads((run / "result.json").read_text())


def against_the_zoo(preset: str, zoo_python: str, folder: Path) -> None:
    target, algorithm, env = AGAINST_THE_ZOO[preset]
    zoo = [zoo_python, "-m", "rl_zoo3.train", "--algo", algorithm, "--env", env, "--seed", "0"]
    # Untimed: these fill the kernels' cache and the disk's, and create the MLflow store.
    ours(preset, 0, folder, "train.steps=10", "gate.episodes=2")
    timed([*zoo, "--n-timesteps", "10"], folder)

    # The Zoo's turn is in the middle, so that a machine whose speed drifts favours neither.
    half = len(SEEDS) // 2
    runs = [ours(preset, seed, folder) for seed in SEEDS[:half]]
    zoo_seconds = timed(zoo, folder).seconds
    runs += [ours(preset, seed, folder) for seed in SEEDS[half:]]

    means = [result["gate"]["mean"] for _, result in runs]
    seconds = [cost.seconds for cost, _ in runs]
    print(
        f"{preset}: {sum(mean >= target for mean in means)} of {len(runs)} reach {target}, "
        f"and {sum(cost.code == 0 for cost, _ in runs)} exit 0",
        "  mean {:.1f} ({:.1f} to {:.1f})".format(*estimate(means, 0.975)),
        f"  each {', '.join(f'{mean:.1f}' for mean in means)}",
        f"  median {median(result['totalTransitions'] for _, result in runs):,.0f} steps",
        f"  median {median(seconds):.1f} s ({min(seconds):.1f} to {max(seconds):.1f})",
        f"  RL Zoo {zoo_seconds:.0f} s, so {zoo_seconds / median(seconds):.1f} times sooner",
        sep="\n",
        flush=True,
    )


def long_job(preset: str, folder: Path) -> None:
    cost, result = ours(preset, SEEDS[0], folder)
    print(
        f"{preset}: exit {cost.code}, synced {result['synced']}",
        "  mean {mean:.1f} ({lower:.1f} to {upper:.1f})".format(**result["gate"]),
        f"  {result['totalTransitions']:,} steps, {cost.seconds:.0f} s, "
        f"{cost.peak_megabytes:.0f} MB",
        sep="\n",
        flush=True,
    )


if __name__ == "__main__":
    python, *presets = sys.argv[1:]
    with tempfile.TemporaryDirectory() as scratch:
        for name in presets or (*AGAINST_THE_ZOO, *LONG):
            if name in LONG:
                long_job(name, Path(scratch))
            else:
                against_the_zoo(name, str(Path(python).absolute()), Path(scratch))
