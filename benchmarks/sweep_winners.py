"""How good a winner each way of tuning finds in the same time: sweep_winners.py [METHOD ...].

Each sweep has two workers, the standard space and the same evaluations. Its winner then trains on
seeds that no sweep uses. Results are kept in runs/bench-sweep, so a repeated command goes on.
"""

import json
import resource
import subprocess
import sys
import tempfile
from concurrent.futures import Executor, ProcessPoolExecutor
from contextlib import redirect_stdout
from functools import partial
from io import StringIO
from itertools import product
from pathlib import Path
from statistics import fmean, stdev

import rlpipe
from rlpipe.analysis.comparison import judge
from rlpipe.store.journal import read_series
from rlpipe.tuning.objectives import area

ROOT = Path("runs/bench-sweep")
WORKERS, SECONDS, REPEATS, FRESH_SEEDS = 2, 60, range(1, 9), 6
# The agent, the environment, the steps, and the episodes of an evaluation. All else is a default.
# The search was designed on other tasks: CartPole and InvertedPendulum.
TASKS = {
    "frozenlake_dqn": ("dqn", "FrozenLake-v1", 8000, 10),
    "acrobot_ppo": ("ppo", "Acrobot-v1", 6000, 3),
    "double_pendulum_ppo": ("ppo", "InvertedDoublePendulum-v5", 6000, 3),
    "pendulum_sac": ("sac", "Pendulum-v1", 3000, 3),
}
_PLAIN = ("racing=false", "objective=return", f"max_seconds={SECONDS}")
_ONE_SEED = (*_PLAIN, "seeds=1", "confirm.top=0")
METHODS = {
    "untuned": (),
    "random": (*_ONE_SEED, "sampler=random", "pruner=none"),
    "tpe": (*_ONE_SEED, "sampler=tpe", "pruner=median"),
    "three_seeds": (*_PLAIN, "seeds=3", "sampler=tpe", "pruner=median"),
    "default": (f"max_seconds={SECONDS}",),
    "default_in_half": (f"max_seconds={SECONDS // 2}",),
}
Record = dict[str, float]


def overrides_of(task: str) -> list[str]:
    agent, env, steps, episodes = TASKS[task]
    return [
        *(f"agent={agent}", f"env.id={env}", f"train.steps={steps}", "tracking.enabled=false"),
        *(f"eval.every={steps // 4}", f"eval.episodes={episodes}", f"gate.episodes={5 * episodes}"),
    ]


def cpu_seconds(*arguments: str) -> float:
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    subprocess.check_output([sys.executable, "-m", "rlpipe", *arguments])
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def train(overrides: list[str], seed: int) -> tuple[float, float]:
    """The gate's mean return, and the area under the learning curve."""
    with tempfile.TemporaryDirectory() as folder, redirect_stdout(StringIO()):
        result = rlpipe.train([*overrides, f"seed={seed}", f"run.dir={folder}/run"])
        curve = read_series(Path(folder, "run/metrics.jsonl"), "eval/return")
    return result.gate.mean, area(curve, result.total_transitions)


def measure(task: str, method: str, repeat: int, pool: Executor) -> Record:
    if (stored := ROOT / f"{task}-{method}-{repeat}.json").exists():
        return json.loads(stored.read_text())
    overrides, record = overrides_of(task), {"seconds": 0.0, "trials": 0}
    if options := METHODS[method]:
        with tempfile.TemporaryDirectory() as folder:
            own = f"workers={WORKERS}", f"seed={repeat}", f"dir={folder}/study"
            seconds = cpu_seconds("sweep", *overrides, *options, *own)
            study = json.loads(Path(folder, "study/sweep.json").read_text())
        record = {"seconds": seconds, "trials": len(study["trials"]), **study["best"]["params"]}
        overrides += [f"{key}={value}" for key, value in study["best"]["params"].items()]
    seeds = [1_000_000 + repeat * FRESH_SEEDS + index for index in range(FRESH_SEEDS)]
    returns, areas = zip(*pool.map(partial(train, overrides), seeds), strict=True)
    record |= {"return": fmean(returns), "area": fmean(areas)}
    stored.write_text(json.dumps(record))
    print(task, method, repeat, f"{record['return']:.4g} in {record['seconds']:.0f} s", flush=True)
    return record


def print_table(records: dict[str, dict[str, list[Record]]], score: str) -> None:
    scores = {
        method: [[record[score] for record in by_task[task]] for task in TASKS]
        for method, by_task in records.items()
    }
    print(f"\n| By {score} | CPU seconds | Trials |", " | ".join(TASKS), "| Against tpe |")
    for method, by_task in scores.items():
        every = [record for repeats in records[method].values() for record in repeats]
        cells = [f"{fmean(record[key] for record in every):.0f}" for key in ("seconds", "trials")]
        cells += [f"{fmean(own):.3g} ± {stdev(own) / len(own) ** 0.5:.2g}" for own in by_task]
        # The test of `rlpipe compare`, on one score a sweep: a winner's seeds are not independent.
        verdict = "{verdict}, wins {probabilityOfImprovement:.0%}, p = {pValue:.2g}"
        print(
            "|", " | ".join([method, *cells, verdict.format(**judge(by_task, scores["tpe"]))]), "|"
        )


def main(methods: list[str]) -> None:
    ROOT.mkdir(parents=True, exist_ok=True)
    records = {method: {task: list[Record]() for task in TASKS} for method in methods}
    with ProcessPoolExecutor(WORKERS) as pool:
        for repeat, task, method in product(REPEATS, TASKS, methods):  # in turns, as speeds drift
            records[method][task].append(measure(task, method, repeat, pool))
    for score in ("return", "area"):
        print_table(records, score)


if __name__ == "__main__":
    main([method for method in METHODS if method in ("tpe", *(sys.argv[1:] or METHODS))])
