"""The share of a run that default checkpointing takes, with a million transitions in the buffer.

Saves are timed inside the run, over the steps after the buffer has filled.
"""

import sys
import tempfile
import time

import numpy as np

import rlpipe
from rlpipe.runner.supervisor import Supervisor

CAPACITY, MEASURED = 1_000_000, 200_000


def clocks() -> np.ndarray:
    return np.array([time.perf_counter(), time.process_time()])


def main() -> None:
    saves: list[tuple[np.ndarray, np.ndarray]] = []
    checkpoint = Supervisor.checkpoint

    def timed(supervisor: Supervisor) -> None:
        began = clocks()
        checkpoint(supervisor)
        if supervisor.progress.steps >= CAPACITY:
            saves.append((began, clocks()))

    Supervisor.checkpoint = timed
    with tempfile.TemporaryDirectory(dir=".") as folder:  # /tmp may not be a disk
        # The warm-up fills the buffer quickly, and with more episodes to save than learning would.
        overrides = [f"replay.capacity={CAPACITY}", f"train.warmup_steps={CAPACITY}"]
        overrides += [f"train.steps={CAPACITY + MEASURED}", f"run.dir={folder}"]
        overrides += ["tracking.enabled=false", "train.log_frequency=0", "eval.every=0"]
        result = rlpipe.train([*overrides, "gate.episodes=0", *sys.argv[1:]])
        size = sum(path.stat().st_size for path in result.run_dir.rglob("*.npz"))
    whole = saves[-1][1] - saves[0][1]
    saving = sum(ended - began for began, ended in saves[1:])
    for name, part, total in zip(("Wall", "CPU"), saving, whole, strict=True):
        each = part / (len(saves) - 1) * 1000
        print(f"{name} time: {part / total:.2%} of {total:.1f} s, {each:.1f} ms a save")
    print(f"Checkpoints and buffer on disk: {size / 1e6:.0f} MB")


if __name__ == "__main__":
    main()
