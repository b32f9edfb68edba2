"""What the checks of each step, and the seeding of the global generators, add to a fused step.

Each is switched off in turns within one run, so that the machine's drift cancels. The step size is
almost 0, which keeps episodes short: that is the worst case for work done at each reset.
"""

import io
import statistics
import tempfile
import time
from contextlib import redirect_stdout
from itertools import cycle

import numpy as np
from workloads import WORKLOADS, overrides

import rlpipe
from rlpipe.algorithms.fused import FusedActor
from rlpipe.envs import generators, spaces

STEPS = {"dqn-64": 100_000, "ppo-64": 300_000, "td3-64": 60_000, "sac-64": 60_000}
CHECKED = spaces.Observations.encode.__code__, FusedActor.admit.__code__
SEEDED = generators.SeededGlobals.reset


def encode_unchecked(self, observations):
    features = np.array(observations, np.float32)
    require_finite(features, "observation")  # noqa: F821  it detects divergence, and so stays
    return features


def admit_unchecked(self, observations):
    return observations


def reset_unseeded(self, *, seed=None, options=None):
    return self.env.reset(seed=seed, options=options)


def switch_off(part):
    """The checks' code is swapped in place, since a wrapper would cost as much as they do."""
    unchecked = encode_unchecked.__code__, admit_unchecked.__code__
    code = unchecked if part == "checks" else CHECKED
    spaces.Observations.encode.__code__, FusedActor.admit.__code__ = code
    generators.SeededGlobals.reset = reset_unseeded if part == "seeding" else SEEDED


class Turns(rlpipe.Callback):
    """Ends a turn with the first episode after 100 steps, and keeps its µs a step."""

    def __init__(self):
        self.without = {"nothing": [], "checks": [], "seeding": []}
        self._parts = cycle(self.without)
        self._begin(0)

    def _begin(self, step):
        self._part = next(self._parts)
        switch_off(self._part)
        self._step, self._time = step, time.perf_counter()

    def on_episode(self, event):
        if (steps := event.total_steps - self._step) >= 100:
            self.without[self._part].append((time.perf_counter() - self._time) / steps * 1e6)
            self._begin(event.total_steps)

    def cost_of(self, part):
        pairs = zip(self.without["nothing"], self.without[part], strict=False)
        return statistics.median(whole - less for whole, less in pairs)


def measure(name, folder):
    lines = [*overrides(WORKLOADS[name], STEPS[name]), "agent.step_size=1e-9"]
    lines += ["tracking.enabled=false", "train.log_frequency=0", f"run.dir={folder}/{name}"]
    turns = Turns()
    result = rlpipe.train(list({line.partition("=")[0]: line for line in lines}.values()), [turns])
    whole = result.summary.total_time / STEPS[name] * 1e6
    shares = " | ".join(f"{turns.cost_of(part) / whole:.1%}" for part in ("checks", "seeding"))
    return f"| {name} | {STEPS[name] / result.episodes_completed:.0f} | {whole:.0f} | {shares} |"


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, redirect_stdout(io.StringIO()):
        rows = [measure(name, scratch) for name in STEPS]
    print("| Workload | Steps an episode | µs a step | Checks | Seeding |", *rows, sep="\n")
