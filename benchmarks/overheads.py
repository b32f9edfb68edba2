"""Start-up time, the cost of tracking, and growth with the length of a run."""

import json
import subprocess
import sys
import tempfile
import time
from statistics import median

from workloads import WORKLOADS, overrides

CASES = [
    ("dqn-64", 100_000, []),
    ("dqn-64", 1_000_000, []),
    ("ppo-many", 1_000_000, ["env.vector=true"]),
]

# Runs commands in turn in a process of its own, and reports on its last line. They share one
# uploader, since the time of its start-up varies by more than tracking a whole run takes.
PROBE = """
import json, resource, sys, time
import psutil, rlpipe
from rlpipe.cli.main import main
from rlpipe.tracking.uploader_process import reusing_uploaders

class Probe(rlpipe.Callback):
    def on_step(self, event):
        seen.setdefault("first_step", time.time())

seen = {"own": [], "uploader": []}
with reusing_uploaders():
    for command in json.loads(sys.argv[1]):
        assert main(["train", "tracking.uri=sqlite:///mlflow.db", *command]) == 0
        (uploader,) = psutil.Process().children()
        seen["own"].append(time.process_time())
        seen["uploader"].append(sum(uploader.cpu_times()[:2]))
seen["megabytes"] = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
print(json.dumps(seen))
"""


def probe(folder: str, *commands: list[str]) -> dict:
    command = [sys.executable, "-c", PROBE, json.dumps(commands)]
    return json.loads(subprocess.check_output(command, cwd=folder).splitlines()[-1])


def first_step(folder: str) -> float:
    started, command = time.time(), overrides(WORKLOADS["dqn-64"], 512)
    seen = probe(folder, [*command, "+callbacks.probe._target_=__main__.Probe"])
    return seen["first_step"] - started


def import_torch() -> float:
    started = time.time()
    script = "import os, torch; os._exit(0)"  # without the time that it takes to exit
    subprocess.run([sys.executable, "-c", script], check=True)
    return time.time() - started


def print_marginal_costs(folder: str, name: str, steps: int, more: list[str]) -> None:
    workload = WORKLOADS[name]
    few = 2 * workload.rollout_steps  # so that the short run loads the update's kernels too
    short, long = ([*overrides(workload, n), *more] for n in (few, few + steps))
    seen = probe(folder, short, short, long)  # the first pays for the imports
    own, uploader = (
        ((after_long - after_short) - (after_short - before)) / steps * 1e6
        for before, after_short, after_long in (seen["own"], seen["uploader"])
    )
    print(
        f"{' '.join([name, *more])}, {steps:,} steps: {own:.1f} µs per step, and {uploader:.2f} "
        f"in the uploader ({uploader / own:.1%}); peak memory {seen['megabytes']:.0f} MB"
    )


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        first_step(folder)  # creates the store and the kernels' cache
        ours = median(first_step(folder) for _ in range(3))
        torch = median(import_torch() for _ in range(3))
        print(f"First step after {ours:.2f} s; `import torch` takes {torch:.2f} s")
        for case in CASES:
            print_marginal_costs(folder, *case)


if __name__ == "__main__":
    main()
