"""The time of `rlpipe runs` on 1,000 copies of one real run, by their number of episodes."""

import json
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

RUNS, REPEATS = 1000, 5


def seconds(folder: Path, *arguments: str) -> float:
    started = time.monotonic()
    command = [sys.executable, "-m", "rlpipe", *arguments]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)
    return time.monotonic() - started


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        seconds(folder, "train", "train.steps=500", "run.dir=one", "tracking.enabled=false")
        result = json.loads((folder / "one/result.json").read_text())
        copies = [folder / f"runs/grid-{number // 20}/seed={number}" for number in range(RUNS)]
        for copy in copies:
            shutil.copytree(folder / "one", copy, ignore=shutil.ignore_patterns("*.npz"))
        for episodes in (2_000, 20_000):
            result["episodeRewards"] = [random.gauss(400, 50) for _ in range(episodes)]
            result["episodeSteps"] = [random.randrange(500) for _ in range(episodes)]
            text = json.dumps(result, indent=2)
            for copy in copies:
                (copy / "result.json").write_text(text)
            table, as_json = (
                statistics.median(seconds(folder, "runs", *flags) for _ in range(REPEATS))
                for flags in ([], ["--json"])
            )
            print(
                f"{RUNS:,} runs of {episodes:,} episodes ({len(text) // 1000} kB each): "
                f"{table:.2f} s, or {as_json:.2f} s as JSON",
                flush=True,
            )
