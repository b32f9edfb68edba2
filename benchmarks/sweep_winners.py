"""How good a winner each way of tuning finds in the same time: sweep_winners.py [TASK ...].

Each sweep has one worker and the standard space. Its winner then trains on seeds that no sweep
uses. All is kept under runs/bench-sweep, so a repeated command goes on from where it was.
"""

import json
import resource
import shutil
import subprocess
import sys
from itertools import product
from pathlib import Path
from statistics import fmean, stdev

from rlpipe.analysis.comparison import judge
from rlpipe.store.journal import read_series
from rlpipe.tuning.objectives import area

ROOT = Path("runs/bench-sweep")
SECONDS, REPEATS, FRESH_SEEDS = 120, range(1, 9), 5
TASKS = {  # the agent, the environment and the budget. All else is a default
    "acrobot_dqn": ("dqn", "Acrobot-v1", 16_000),
    "lunarlander_ppo": ("ppo", "LunarLander-v3", 24_000),
    "acrobot_ppo": ("ppo", "Acrobot-v1", 20_000),
    "pendulum_sac": ("sac", "Pendulum-v1", 5_000),
}
_ONE_SEED = ("racing=false", "seeds=1", "confirm.top=0", f"max_seconds={SECONDS}")
METHODS = {
    "untuned": (),
    "random": (*_ONE_SEED, "sampler=random", "pruner=none"),
    "tpe": (*_ONE_SEED, "sampler=tpe", "pruner=median"),
    "three_seeds": ("racing=false", "seeds=3", "objective=return", f"max_seconds={SECONDS}"),
    "default": (f"max_seconds={SECONDS}",),
    "default_in_half": (f"max_seconds={SECONDS // 2}",),
}


def cpu_seconds(*arguments: str) -> float:
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    subprocess.check_output([sys.executable, "-m", "rlpipe", *arguments])
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def measure(task: str, method: str, repeat: int) -> dict[str, float]:
    """The sweep's CPU seconds, and its winner's mean `area` on fresh seeds."""
    folder, (agent, env, steps) = ROOT / method / task / str(repeat), TASKS[task]
    if (record := folder / "measured.json").exists():
        return json.loads(record.read_text())
    config = [f"agent={agent}", f"env.id={env}", f"train.steps={steps}", "tracking.enabled=false"]
    config += [f"eval.every={steps // 4}", "eval.episodes=3", "gate.episodes=20"]
    seconds, study = 0.0, folder / "study"
    if options := METHODS[method]:
        shutil.rmtree(folder, ignore_errors=True)  # or one that was stopped would get more time
        seconds = cpu_seconds(
            "sweep", *config, *options, "workers=1", f"seed={repeat}", f"dir={study}"
        )
        config = ["--config-dir", str(study), "+exp=best"]
    first = 1_000_000 + repeat * FRESH_SEEDS
    seeds = f"seed=range({first},{first + FRESH_SEEDS})"
    cpu_seconds("train", "-m", *config, seeds, f"run.dir={folder / 'fresh'}")
    curves = [read_series(path, "eval/return") for path in folder.glob("fresh/*/metrics.jsonl")]
    measured = {"seconds": seconds, "score": fmean(area(curve, steps) for curve in curves)}
    record.write_text(json.dumps(measured))
    return measured


def main(tasks: list[str]) -> None:
    results: dict[str, dict[str, list[dict[str, float]]]] = {method: {} for method in METHODS}
    for repeat, task, method in product(REPEATS, tasks, METHODS):
        results[method].setdefault(task, []).append(own := measure(task, method, repeat))
        print(
            f"{task} {method} {repeat}: {own['score']:.1f}, in {own['seconds']:.0f} s", flush=True
        )
    scores = {
        method: [[own["score"] for own in repeats] for repeats in by_task.values()]
        for method, by_task in results.items()
    }
    print("| Method | CPU seconds |", " | ".join(tasks), "| Against tpe |")
    for method, by_task in scores.items():
        seconds = fmean(own["seconds"] for repeats in results[method].values() for own in repeats)
        means = (f"{fmean(own):.0f} ± {stdev(own) / len(own) ** 0.5:.0f}" for own in by_task)
        # The test of `rlpipe compare`, on one score a sweep: a winner's seeds are not independent.
        verdict = "{verdict}, wins {probabilityOfImprovement:.0%}, p = {pValue:.3f}".format(
            **judge(by_task, scores["tpe"])
        )
        print(f"| {method} | {seconds:.0f} | {' | '.join(means)} | {verdict} |")


if __name__ == "__main__":
    main(sys.argv[1:] or list(TASKS))
