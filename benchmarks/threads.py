"""What a second thread gives one fused run, beside what a second independent run gives.

Two virtual cores may share their arithmetic units, so the second is the most that the first can be.
"""

import argparse
import io
import multiprocessing
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import redirect_stdout
from statistics import median

from workloads import WORKLOADS, overrides

import rlpipe

STEPS = {"sac-256": 1200, "dqn-256": 10_000, "sac-64": 6000, "dqn-64": 20_000}
CASES = {"one thread": (1, 1), "two threads": (2, 1), "two runs": (1, 2)}  # threads and runs


class Stopwatch(rlpipe.Callback):
    """Notes the step and the time at the end of each episode."""

    def __init__(self) -> None:
        self.marks: list[tuple[int, float]] = []

    def on_episode(self, event: rlpipe.EpisodeEvent) -> None:
        self.marks.append((event.total_steps, time.perf_counter()))


def steps_a_second(name: str, steps: int, threads: int) -> float:
    """Of one run, without its first quarter, which holds the start-up and the warm-up."""
    watch = Stopwatch()
    with tempfile.TemporaryDirectory() as folder, redirect_stdout(io.StringIO()):
        own = [f"threads={threads}", f"run.dir={folder}/run", "seed=0", "tracking.enabled=false"]
        rlpipe.train([*overrides(WORKLOADS[name], steps), *own], callbacks=[watch])
    (first, began), *_, (last, ended) = (mark for mark in watch.marks if mark[0] > steps / 4)
    return (last - first) / (ended - began)


def together(name: str, threads: int, runs: int) -> float:
    with ProcessPoolExecutor(runs, multiprocessing.get_context("fork")) as pool:
        started = [pool.submit(steps_a_second, name, STEPS[name], threads) for _ in range(runs)]
        return sum(run.result() for run in started)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", default=list(STEPS))
    parser.add_argument("--repeats", type=int, default=5)
    arguments = parser.parse_args()
    for name in arguments.workloads:
        steps_a_second(name, 600, 2)  # loads the kernels, for the forks to inherit
        rounds = [
            [together(name, *case) for case in CASES.values()] for _ in range(arguments.repeats)
        ]
        for case, speeds in zip(CASES, zip(*rounds, strict=True), strict=True):
            gains = [speed / one for speed, (one, *_) in zip(speeds, rounds, strict=True)]
            print(
                f"{name}, {case}: {median(speeds):,.0f} steps/s, "
                f"{median(gains):.2f} times ({min(gains):.2f}-{max(gains):.2f})"
            )
