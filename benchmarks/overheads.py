"""Start-up time, the cost of tracking, and growth with the length of a run."""

import json
import subprocess
import sys
import tempfile
import time
from statistics import median

from workloads import WORKLOADS, overrides

# Runs in a process of its own, and reports on its last line.
PROBE = """
import json, os, resource, sys, time
import rlpipe
from rlpipe.cli.main import main

class Probe(rlpipe.Callback):
    def on_step(self, event):
        if event.total_steps == 1:
            seen["first_step"] = time.time()

seen = {}
main(["train", "+callbacks.probe._target_=__main__.Probe", *sys.argv[1:]])
own, children = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
seen |= {"own": sum(own[:2]), "uploader": sum(children[:2]), "megabytes": own.ru_maxrss / 1024}
print(json.dumps(seen))
"""


def run(folder: str, steps: int) -> dict[str, float]:
    started = time.time()
    command = [sys.executable, "-c", PROBE, *overrides(WORKLOADS["dqn-64"], steps)]
    command.append("tracking.uri=sqlite:///mlflow.db")
    seen = json.loads(subprocess.check_output(command, cwd=folder).splitlines()[-1])
    return seen | {"first_step": seen["first_step"] - started}


def import_torch() -> float:
    started = time.time()
    script = "import os, torch; os._exit(0)"  # without the time that it takes to exit
    subprocess.run([sys.executable, "-c", script], check=True)
    return time.time() - started


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        run(folder, 512)  # creates the store and the kernels' cache
        short = [run(folder, 512) for _ in range(3)]
        base = {key: median(seen[key] for seen in short) for key in short[0]}
        torch = median(import_torch() for _ in range(3))
        print(f"First step after {base['first_step']:.2f} s; `import torch` takes {torch:.2f} s")
        for steps in (100_000, 1_000_000):
            seen = run(folder, steps)
            own, uploader = ((seen[key] - base[key]) / steps * 1e6 for key in ("own", "uploader"))
            print(
                f"{steps:>9,} steps: {own:.1f} µs per step, and {uploader:.1f} in the uploader "
                f"({uploader / own:.1%}); peak memory {seen['megabytes']:.0f} MB"
            )


if __name__ == "__main__":
    main()
