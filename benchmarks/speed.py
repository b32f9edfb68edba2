"""Marginal CPU time per step of whole commands: speed.py [WORKLOAD ...]."""

import os
import resource
import subprocess
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path
from statistics import median

from workloads import WORKLOADS, overrides

REPEATS = 3
SHORT = 512  # past the warm-up, so that both runs have compiled and loaded everything
# Each is several seconds more than the short run.
LONG = {
    "dqn-64": {"fused": 150_000, "torch": 8_704, "sb3": 4_608, "sbx": 4_608},
    "sac-64": {"fused": 40_000, "sb3": 1_792, "sbx": 4_096},
    "td3-64": {"fused": 50_000, "sb3": 2_560},
    "ppo-64": {"fused": 204_800, "sb3": 12_800},
    "dqn-256": {"fused": 50_176, "sb3": 6_656, "sbx": 8_704},
    "sac-256": {"fused": 2_560, "sb3": 1_024, "sbx": 1_280},
    "tqc-64": {"fused": 30_000, "sb3": 1_536},
    "tqc-256": {"fused": 2_560, "sb3": 1_024},
    "ppo-many": dict.fromkeys(("fused", "torch", "vector", "sb3"), 524_288),
    "ppo-pixels": dict.fromkeys(("torch", "sb3"), 4_096),
}
OURS = {
    "fused": ["backend=fused"],
    "torch": ["backend=torch"],
    "vector": ["backend=fused", "env.vector=true"],
}
HERE = Path(__file__).resolve().parent
ONE_THREAD = {
    "OMP_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "XLA_FLAGS": "--xla_cpu_multi_thread_eigen=false",
    "NPROC": "1",  # sizes XLA's thread pools
    "JAX_PLATFORMS": "cpu",
}


def cpu_seconds(system: str, name: str, steps: int, folder: str) -> float:
    """Of the command and all its children."""
    if system in OURS:
        command = ["-m", "rlpipe", "train", *OURS[system], *overrides(WORKLOADS[name], steps)]
    else:
        command = [str(HERE / "peer.py"), system, name, str(steps)]
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    environment = {**os.environ, **ONE_THREAD, "MLFLOW_TRACKING_URI": "sqlite:///mlflow.db"}
    environment["PYTHONPATH"] = os.pathsep.join([str(HERE), str(HERE.parent)])  # for `catch`
    subprocess.run(
        [sys.executable, *command], cwd=folder, env=environment, check=True, capture_output=True
    )
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def measure(name: str, folder: str) -> dict[str, list[float]]:
    """Microseconds per step. Systems take turns, so that a slow minute slows them all."""
    systems = {own: steps for own, steps in LONG[name].items() if own != "sbx" or find_spec("sbx")}
    costs: dict[str, list[float]] = {system: [] for system in systems}
    fewest = max(SHORT, WORKLOADS[name].rollout_steps)
    cpu_seconds(next(iter(costs)), name, fewest, folder)  # creates the store and the kernels' cache
    for repeat in range(REPEATS):
        for system, steps in systems.items():
            if repeat and system == "sbx":  # it compiles anew in every run, and is far behind
                continue
            short, long = (cpu_seconds(system, name, n, folder) for n in (fewest, steps))
            costs[system].append((long - short) / (steps - fewest) * 1e6)
    return costs


def main(names: list[str]) -> None:
    if not find_spec("stable_baselines3"):
        sys.exit('The peers are an extra. In a clone of rlpipe, run: pip install ".[bench]"')
    print(
        "| Workload | System | µs per step | Range | Times as fast as SB3 |\n|---|---|---|---|---|"
    )
    with tempfile.TemporaryDirectory() as folder:
        for name in names or WORKLOADS:
            costs = measure(name, folder)
            for system, runs in costs.items():
                print(
                    f"| {name} | {system} | {median(runs):,.1f} | {min(runs):,.1f} to "
                    f"{max(runs):,.1f} | {median(costs['sb3']) / median(runs):.1f} |",
                    flush=True,
                )


if __name__ == "__main__":
    main(sys.argv[1:])
