"""Tunes an agent with and without each extension, and compares the winners on fresh seeds.

python -m extension_gains [NAME ...] [--ordinary] [--first-seed N]. It keeps its work in
runs/bench-extensions, so a repeated command goes on.
"""

import argparse
import contextlib
import io
import re
import shutil
import time
from pathlib import Path
from statistics import median
from typing import Any

import yaml

import rlpipe
from extension_gains.cases import CASES, ORDINARY, Case, Ranges

ROOT = Path("runs/bench-extensions")
TUNING = {"trials": 16, "seeds": 4, "confirm": {"top": 0}, "workers": 1}  # on seeds 1000 to 1003
SEED_COUNT = 12
INTERRUPTED = 75
UNTRACKED = "tracking.enabled=false"


def unless_interrupted(outcome: Any) -> Any:
    if outcome.exit_code == INTERRUPTED:
        raise SystemExit(INTERRUPTED)
    return outcome


def tuned(name: str, base: list[str], params: Ranges) -> list[str]:
    """The base with the values that won its sweep, or as it is if there is nothing to search."""
    if not params:
        return base
    study = TUNING | {
        "base": [*base, UNTRACKED],
        "params": params,
        "dir": str(ROOT / name / "study"),
    }
    (file := ROOT / name / "sweep.yaml").parent.mkdir(parents=True, exist_ok=True)
    file.write_text(yaml.safe_dump(study, sort_keys=False))
    best = unless_interrupted(rlpipe.sweep(file)).best.params
    return [*base, *(f"{key}={value}" for key, value in best.items())]


def train_seeds(folder: Path, overrides: list[str], seeds: range) -> float:
    """Trains each of the seeds in the folder, and returns a run's median CPU seconds."""
    timings = [folder / str(seed) / "cpu_seconds" for seed in seeds]
    for seed, timing in zip(seeds, timings, strict=True):
        if not timing.exists():
            shutil.rmtree(timing.parent, ignore_errors=True)  # a resumed run would seem quicker
            started, own = time.process_time(), [f"seed={seed}", f"run.dir={timing.parent}"]
            unless_interrupted(rlpipe.train([*overrides, UNTRACKED, *own]))
            timing.write_text(str(time.process_time() - started))
    return median(float(timing.read_text()) for timing in timings)


def compared(sides: dict[str, list[str]], seeds: range) -> list[str]:
    """A row's cells, given the names and overrides of the runs with an extension and without."""
    folders = {ROOT / f"seeds-from-{seeds.start}" / name: own for name, own in sides.items()}
    with_it, without = (train_seeds(folder, own, seeds) for folder, own in folders.items())
    found = rlpipe.compare(*folders)
    scores = [f"{group.iqm:.3g} ({group.lower:.3g} to {group.upper:.3g})" for group in found.groups]
    (pair,) = found.pairs
    verdict = f"{pair.verdict} (p = {pair.p_value:.2g})"
    return [*scores, verdict, f"{with_it / without:.1f}", f"{with_it:.0f}"]


def on_its_task(name: str, case: Case, seeds: range) -> list[str]:
    task = case.task
    on = tuned(name, [*task.base, *case.overrides(name)], task.params | case.ranges(name))
    plain = "plain-" + "-".join(re.findall(r"\w+", task.name))  # shared by the task's extensions
    off = tuned(plain, task.base, task.params)
    return [task.name, *compared({name: on, plain: off}, seeds)]


def on_the_ordinary_task(name: str, case: Case, seeds: range) -> list[str]:
    """Nothing is tuned here: it shows what comes of just turning the extension on."""
    on = [*ORDINARY.base, *case.on_ordinary(name)]
    sides = {f"ordinary/{name}": on, "ordinary/plain": ORDINARY.base}
    return [ORDINARY.name, *compared(sides, seeds)]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(CASES))
    parser.add_argument("--ordinary", action="store_true", help="on a task that needs none")
    parser.add_argument("--first-seed", type=int, default=201, help="of those that are compared")
    arguments = parser.parse_args()
    final_seeds = range(arguments.first_seed, arguments.first_seed + SEED_COUNT)
    measure = on_the_ordinary_task if arguments.ordinary else on_its_task
    print("| Extension | Task | With | Without | Verdict | Times the CPU | CPU seconds |")
    for extension in arguments.names:
        with contextlib.redirect_stdout(io.StringIO()):
            cells = measure(extension, CASES[extension], final_seeds)
        print(f"| `{extension}` | {' | '.join(cells)} |", flush=True)
