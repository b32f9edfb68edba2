"""CPU time and peak memory at a size and at ten times it: growth.py [CASE ...]."""

import json
import multiprocessing
import random
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import chdir
from dataclasses import replace
from pathlib import Path

from sweep_costs import EMPTY_RUNS, STUDY

from rlpipe.store.run_folder import RunFolder

# A child's peak starts from its parent's size, so this process must stay small.
METERED = """
import json, resource, sys
from rlpipe.cli.main import main
code = main(sys.argv[1:])
own, children = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
megabyte = 1e6 if sys.platform == "darwin" else 1e6 / 1024
seconds = sum(own[:2] + children[:2])
print(json.dumps([seconds, own.ru_maxrss / megabyte, children.ru_maxrss / megabyte]))
sys.exit(code)
"""
TINY = ["train.steps=200", "train.warmup_steps=100", "eval.every=100", "gate.episodes=4"]
Costs = Iterator[tuple[str, list[float]]]


def cost(*arguments: str) -> list[float]:
    """A command's CPU seconds with its children's, its peak MB, and its largest child's."""
    printed = subprocess.check_output([sys.executable, "-c", METERED, *arguments])
    return json.loads(printed.splitlines()[-1])


def steps(count: int) -> Costs:
    full_buffer = "replay.capacity=50000"  # at both sizes
    yield f"train, {count:,} steps", cost("train", f"train.steps={count}", full_buffer)


def episodes(count: int) -> Costs:
    """Episodes of one step and no learning, so that keeping them is most of the work."""
    short = ["env.step_limit=1", f"train.warmup_steps={count - 1}", "replay.capacity=50000"]
    quiet = ["train.log_frequency=0", "tracking.enabled=false", "run.dir=run"]
    yield f"train, {count:,} episodes", cost("train", f"train.episodes={count}", *short, *quiet)
    yield "resume for one more", cost("resume", "run", f"train.episodes={count + 1}")


def sync(count: int) -> Costs:
    cost("train", *TINY, "tracking.enabled=false", "run.dir=run")
    writer = multiprocessing.Process(target=invent_episodes, args=(RunFolder("run"), count))
    writer.start()
    writer.join()
    yield f"sync, {count:,} episodes", cost("sync", "run")
    yield "sync again", cost("sync", "run")
    yield "runs", cost("runs", "run")


def invent_episodes(folder: RunFolder, count: int) -> None:
    """Adds them to the journal and the result, which is far quicker than training them."""
    result = folder.read_result()
    returns, start = [random.gauss(400, 50) for _ in range(count)], result.total_transitions
    now = int(time.time() * 1000)
    with folder.journal.open("a") as journal:
        for step, value in enumerate(returns, start + 1):
            metrics = {"episode/return": value, "episode/length": 1}
            print(json.dumps({"step": step, "time": now, "metrics": metrics}), file=journal)
    lists = {"episode_rewards": returns, "episode_steps": [1] * count}
    folder.write_result(replace(result, total_transitions=start + count, **lists))


def runs(count: int) -> Costs:
    grid = ["-m", f"seed=range({count})", "run.dir=grid"]
    yield f"train -m, {count:,} runs", cost("train", *grid, *TINY)
    original, count = Path("grid/seed=0"), count * 10  # reading is cheap, so it gets more
    result = json.loads((original / "result.json").read_text())
    for seed in range(count):
        copy = Path("copies", "ab"[seed % 2], str(seed))
        shutil.copytree(original, copy, ignore=shutil.ignore_patterns("*.npz"))
        own = {"seed": seed, "gate": {**result["gate"], "mean": random.gauss(400, 50)}}
        (copy / "result.json").write_text(json.dumps(result | own, indent=2))
    yield f"runs, {count:,} runs", cost("runs", "copies")
    yield "compare", cost("compare", "copies/a", "copies/b")
    yield "compare --report", cost("compare", "copies/a", "copies/b", "--report", "report.html")


def trials(count: int) -> Costs:
    empty = [line for line in EMPTY_RUNS if not line.startswith("trials=")]
    yield f"sweep, {count:,} trials", cost("sweep", STUDY, f"trials={count}", *empty)


USUAL_SIZES = {steps: 100_000, episodes: 30_000, sync: 100_000, runs: 10, trials: 30}

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        cost("train", *TINY)  # compiles the kernels, if need be
    print(f"{'':30} CPU s  own MB  child MB")
    for case, usual in USUAL_SIZES.items():
        for size in (usual, usual * 10) if case.__name__ in sys.argv or not sys.argv[1:] else ():
            with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
                for name, (seconds, own, child) in case(size):
                    print(f"{name:30}{seconds:6.1f}{own:8.0f}{child:10.0f}", flush=True)
