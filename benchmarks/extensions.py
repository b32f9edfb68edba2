"""Each extension on and off, judged by `rlpipe compare`: extensions.py [NAME ...]."""

import contextlib
import io
import json
import subprocess
import sys
import tempfile
import time
from functools import cache
from pathlib import Path
from statistics import median

import rlpipe

SEEDS = range(101, 113)  # tuning used 1 to 8
TASKS = {
    "maze 10": "+exp=gridworld_dqn env.kwargs.size=10 train.steps=20000",
    "maze 9": "+exp=gridworld_dqn env.kwargs.size=9 train.steps=12000",
    "maze 7": "+exp=gridworld_dqn env.kwargs.size=7 train.steps=6000 eval.every=1000",
    "pendulum": "agent=sac env.id=Pendulum-v1 agent.step_size=3e-3 agent.discount=0.98 "
    "agent.rho=0.02 train.batch_size=100 train.steps=1600 train.warmup_steps=200 eval.every=0",
    "dialogue": "+exp=conversation_dqn train.steps=1500 train.warmup_steps=300 eval.every=0 "
    "exploration.decay=1000",
}
IMAGINED = {"updates_each": 4}
# The task, the extension's own keys, and what else the runs without it get.
CASES = {
    "curriculum": (
        "maze 10",
        {"stages": "[{size:3},{size:5},{size:7},{size:8},{size:10}]", "promote_at": 0.9},
        "",
    ),
    "curiosity": ("maze 10", {}, ""),
    "imagination": ("pendulum", IMAGINED, ""),
    "imagination, against as many real updates": ("pendulum", IMAGINED, "train.gradient_steps=5"),
    "contrastive": ("dialogue", {}, "backend=torch"),
    "deliberation": ("maze 7", {}, ""),
    "sorts": ("dialogue", {}, ""),
    "meta_controller": ("maze 9", {}, ""),
    "plasticity": (
        "dialogue",
        {"phases": "[{name:a,value:0.5,encoder:2,steps:1100},{name:b,value:0.3,encoder:0.3}]"},
        "",
    ),
    "expert_gate": ("dialogue", {"temperature": 0.3, "every": 20}, ""),
    "self_play": ("maze 7", {"population": 2, "round_steps": 250}, ""),
}


@cache
def group(root: str, overrides: str) -> tuple[str, float]:
    """Its folder, and a run's median CPU seconds."""
    folder, seconds = tempfile.mkdtemp(dir=root), []
    for seed in SEEDS:
        own = [f"seed={seed}", f"run.dir={Path(folder, str(seed))}", "tracking.enabled=false"]
        started = time.process_time()
        with contextlib.redirect_stdout(io.StringIO()):
            rlpipe.train([*overrides.split(), *own])
        seconds.append(time.process_time() - started)
    return folder, median(seconds)


def row(root: str, case: str) -> str:
    name, (task, keys, without) = case.partition(",")[0], CASES[case]
    own = " ".join(f"extensions.{name}.{key}={value}" for key, value in keys.items())
    on, on_seconds = group(root, f"{TASKS[task]} +extensions=[{name}] {own}")
    off, off_seconds = group(root, f"{TASKS[task]} {without}")
    command = [sys.executable, "-m", "rlpipe", "compare", on, off, "--json"]
    found = json.loads(subprocess.run(command, check=True, capture_output=True).stdout)
    scores = [f"{g['iqm']:.3g} ({g['lower']:.3g} to {g['upper']:.3g})" for g in found["groups"]]
    (pair,) = found["pairs"]
    cells = [case, task, *scores, f"{pair['probabilityOfImprovement']:.2f}", pair["verdict"]]
    return f"| {' | '.join(cells)} | {on_seconds / off_seconds:.1f} |"


if __name__ == "__main__":
    print("| Extension | Task | On | Off | P(on beats off) | Verdict | Times the CPU |")
    print("|---" * 7 + "|")
    with tempfile.TemporaryDirectory() as scratch:
        for case in sys.argv[1:] or CASES:
            print(row(scratch, case), flush=True)
