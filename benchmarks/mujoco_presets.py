"""The MuJoCo presets on fresh seeds: mujoco_presets.py [PRESET ...].

Runs are kept in runs/bench-mujoco, so a repeated command goes on.
"""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from statistics import fmean

from rlpipe.store.journal import read_series

ROOT = Path("runs/bench-mujoco")
SEEDS = (5001, 5002, 5003)
PRESETS = ("hopper_tqc", "walker2d_tqc", "halfcheetah_tqc", "ant_tqc")


def measure(preset: str, seed: int) -> tuple[float, float, float]:
    """The gate's mean, the last evaluation's mean, and the CPU minutes of the whole command."""
    run = ROOT / f"{preset}-{seed}"
    if not (timing := run / "cpu_seconds").exists():
        shutil.rmtree(run, ignore_errors=True)  # a resumed run would seem quicker
        overrides = f"+exp={preset}", f"seed={seed}", f"run.dir={run}", "tracking.enabled=false"
        before = sum(os.times()[2:4])
        done = subprocess.run([sys.executable, "-m", "rlpipe", "train", *overrides], check=False)
        if done.returncode != 3:  # a failed gate is a result too
            done.check_returncode()
        timing.write_text(str(sum(os.times()[2:4]) - before))
    gate = json.loads((run / "result.json").read_text())["gate"]
    _, last = read_series(run / "metrics.jsonl", "eval/return")[-1]
    return gate["mean"], last, float(timing.read_text()) / 60


def main(presets: list[str]) -> None:
    runs = {preset: [measure(preset, seed) for seed in SEEDS] for preset in presets}
    print("| Preset | Last evaluation | The gate | Most minutes |")
    for preset, own in runs.items():
        gates, lasts, minutes = zip(*own, strict=True)
        cells = [f"{fmean(x):,.0f} ({min(x):,.0f} to {max(x):,.0f})" for x in (lasts, gates)]
        print(f"| `{preset}` | {' | '.join(cells)} | {max(minutes):.1f} |")


if __name__ == "__main__":
    main(sys.argv[1:] or list(PRESETS))
