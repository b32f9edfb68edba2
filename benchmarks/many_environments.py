"""PPO on many CartPoles, stepped in each way: many_environments.py [growth] [scores].

`growth` is time and memory from 64 environments to 640. `scores` is what each way learns.
"""

import io
import os
import subprocess
import sys
import tempfile
from contextlib import redirect_stdout
from dataclasses import replace

from workloads import WORKLOADS, overrides

import rlpipe

WAYS = {
    "separate": [],
    "torch": ["backend=torch"],
    "subprocess": ["env.subprocess=true"],
    "vector": ["env.vector=true"],
}
TICKS_IN_A_ROLLOUT = 128
SHORT, LONG = 81_920, 819_200  # whole rollouts, for either number of environments
SEEDS, STEPS_TO_LEARN = range(9001, 9006), 204_800


def cost(way: str, envs: int, steps: int, folder: str) -> tuple[float, float]:
    """The CPU seconds of the command and its children, and its largest process's megabytes."""
    workload = replace(WORKLOADS["ppo-many"], envs=envs, rollout_steps=envs * TICKS_IN_A_ROLLOUT)
    arguments = [*overrides(workload, steps), *WAYS[way], "seed=0", "tracking.enabled=false"]
    command = [sys.executable, "-m", "rlpipe", "train", *arguments]
    child = subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL)
    _, child.returncode, usage = os.wait4(child.pid, 0)
    assert child.returncode == 0, command
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def growth(folder: str) -> None:
    cost("separate", 64, 8192, folder)  # fills the kernels' cache
    print(f"| Way | Environments | µs per step | MB at {SHORT:,} steps | MB at {LONG:,} |")
    for way in ("separate", "subprocess", "vector"):
        for envs in (64, 640):
            (short, small), (long, large) = (cost(way, envs, n, folder) for n in (SHORT, LONG))
            each = (long - short) / (LONG - SHORT) * 1e6
            print(f"| {way} | {envs} | {each:.1f} | {small:.0f} | {large:.0f} |", flush=True)


def scores(folder: str) -> None:
    os.chdir(folder)
    common = [*overrides(WORKLOADS["ppo-many"], STEPS_TO_LEARN), "gate.episodes=100"]
    for way in ("separate", "torch", "vector"):  # subprocesses give the same bits as `separate`
        arguments = [*common, *WAYS[way], "tracking.enabled=false"]
        with redirect_stdout(io.StringIO()):
            means = [rlpipe.train([*arguments, f"seed={seed}"]).gate.mean for seed in SEEDS]
        print(f"{way}: {', '.join(f'{mean:.0f}' for mean in means)}", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for part in sys.argv[1:] or ("growth", "scores"):
            {"growth": growth, "scores": scores}[part](scratch)
