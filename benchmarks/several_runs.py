"""What running several runs in one command costs: several_runs.py [further] [parallel]."""

import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

REPEATS = 3
FEW, MANY = 2, 6
TINY = ["train.steps=200", "train.warmup_steps=50", "eval.episodes=2", "gate.episodes=5"]
LONG = ["train.steps=200000", "eval.every=50000"]
ENVIRONMENT = {**os.environ, "MLFLOW_TRACKING_URI": "sqlite:///mlflow.db"}


def seconds(folder: str, *commands: list[str]) -> tuple[float, float]:
    """The wall time of commands that start together, and the CPU time of all their processes."""
    before, started = resource.getrusage(resource.RUSAGE_CHILDREN), time.monotonic()
    options = {"cwd": folder, "env": ENVIRONMENT, "stdout": subprocess.DEVNULL}
    running = [subprocess.Popen([sys.executable, "-m", "rlpipe", *c], **options) for c in commands]
    codes = [process.wait() for process in running]
    if any(codes):
        sys.exit("A command failed.")
    cpu = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - sum(before[:2])
    return time.monotonic() - started, cpu


def further(folder: str) -> None:
    for flags in ([], ["--jobs=2"]):
        grids = [["train", "-m", *flags, *TINY, f"seed=range({n})"] for n in (FEW, MANY)]
        rounds = [[seconds(folder, grid)[1] for grid in grids] for _ in range(REPEATS)]
        each = median((many - few) / (MANY - FEW) for few, many in rounds)
        print(f"Each further run of {' '.join(['train -m', *flags])}: {each:.2f} s of CPU")


def parallel(folder: str) -> None:
    """The same two runs in each case. A sweep's first trial has the base's values."""
    study = {"base": LONG, "params": {"agent.step_size": {"choices": [1e-3]}}, "workers": 2}
    study |= {"trials": 1, "seeds": 2, "rungs": 1, "confirm": {"top": 0}}
    study["racing"] = False  # in a race, the second seed would wait for the first
    Path(folder, "two.yaml").write_text(json.dumps(study))
    seeds, walls = (1000, 1001), dict[str, list[float]]()
    for repeat in range(REPEATS):
        cases = {
            "Two commands": [["train", *LONG, "gate.episodes=0", f"seed={n}"] for n in seeds],
            "--jobs 2": [["train", "-m", "--jobs=2", *LONG, "gate.episodes=0", "seed=1000,1001"]],
            "Two sweep workers": [["sweep", "two.yaml", f"dir=study-{repeat}"]],
        }
        for name, commands in cases.items():
            walls.setdefault(name, []).append(seconds(folder, *commands)[0])
    for name, own in walls.items():
        ratio = median(own) / median(walls["Two commands"])
        print(f"{name}: {median(own):.1f} s ({min(own):.1f} to {max(own):.1f}), {ratio:.2f} times")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        seconds(temporary, ["train", *TINY])  # creates the store and the kernels' cache
        wall, cpu = seconds(temporary, ["train", *TINY])
        print(f"A tiny tracked run takes {wall:.1f} s, and {cpu:.1f} s of CPU")
        for part in sys.argv[1:] or ("further", "parallel"):
            {"further": further, "parallel": parallel}[part](temporary)
