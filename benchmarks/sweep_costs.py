"""What a sweep costs beside its training: sweep_costs.py [workers] [coordinator]."""

import os
import resource
import subprocess
import sys
import tempfile
import time
from contextlib import chdir, redirect_stdout
from pathlib import Path

import rlpipe
from rlpipe.cli.main import main as rlpipe_main

STUDY = str(Path(__file__).resolve().with_name("study.yaml"))
FIVE_SECOND_RUNS = [
    *("trials=8", "seeds=3", "racing=false", "sampler=random", "pruner=none", "confirm.top=0"),
    *("train.steps=36000", "eval.every=9000", "early_stop.reward_threshold=null"),
    *("early_stop.confirmations=2", "+callbacks.meter._target_=sweep_costs.Meter"),
]
EMPTY_RUNS = [
    *("trials=1000", "seeds=1", "rungs=1", "confirm.top=0", "workers=1", "objective=return"),
    *("train.steps=20", "eval.episodes=1", "sampler=tpe"),
]


class Meter(rlpipe.Callback):
    """Logs the CPU time from the start of each rung to its last step or evaluation."""

    def on_training_start(self, event: rlpipe.TrainingStartEvent) -> None:
        self._started = self._latest = time.process_time()

    def on_evaluation(self, event: rlpipe.EvaluationEvent) -> None:
        self._latest = time.process_time()

    def on_training_end(self, event: rlpipe.TrainingEndEvent) -> None:
        with Path("training_seconds").open("a") as log:
            print(self._latest - self._started, file=log)


def workers() -> None:
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
    walls = []
    for count in (1, 2):
        with tempfile.TemporaryDirectory() as folder:
            before, started = resource.getrusage(resource.RUSAGE_CHILDREN), time.monotonic()
            command = ["-m", "rlpipe", "sweep", STUDY, *FIVE_SECOND_RUNS, f"workers={count}"]
            subprocess.check_output([sys.executable, *command], cwd=folder, env=environment)
            walls.append(time.monotonic() - started)
            cpu = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - sum(before[:2])
            training = sum(map(float, Path(folder, "training_seconds").read_text().split()))
        print(
            f"workers={count}: {walls[-1]:.0f} s, {cpu:.0f} s of CPU, {training / 24:.1f} s a run, "
            f"{1 - training / cpu:.1%} outside training",
            flush=True,
        )
    print(f"Two workers give {walls[0] / walls[1]:.2f} times the throughput of one")


class Stopwatch:
    """Stands in for stdout, and notes this process's CPU time as each trial is reported."""

    def __init__(self) -> None:
        self.times: list[float] = []

    def write(self, text: str) -> None:
        if text.startswith("["):
            self.times.append(time.process_time())

    def flush(self) -> None:
        pass


def coordinator() -> None:
    with (
        tempfile.TemporaryDirectory() as folder,
        chdir(folder),
        redirect_stdout(Stopwatch()) as watch,
    ):
        rlpipe_main(["sweep", STUDY, *EMPTY_RUNS])
    for last in (100, 1000):
        each = (watch.times[last - 1] - watch.times[last - 51]) / 50
        print(f"The coordinator takes {each * 1000:.0f} ms a trial at trial {last}")


if __name__ == "__main__":
    for name in sys.argv[1:] or ("workers", "coordinator"):
        {"workers": workers, "coordinator": coordinator}[name]()
