"""A problem whose score is a known function of the swept values, and sweeps over it."""

import json
import os
import resource
import signal
import time
from pathlib import Path

import gymnasium as gym
import yaml

import rlpipe
from rlpipe.core.errors import Diverged, Interrupted
from support.envs import Steady


class Hill(Steady):
    """Pays `-(x - 0.3)²` for a one-step episode, unless it has a `fault`."""

    def __init__(self, x=0.9, fault=None, moves_to=None):
        if moves_to:
            os.chdir(moves_to)
        reward = float("nan") if fault == "nan" else -((x - 0.3) ** 2)
        super().__init__(reward=reward, terminates=True)
        self._fault = fault

    def step(self, action):
        if self._fault == "crash":
            raise ValueError("the simulator broke")
        if self._fault == "exit":
            os._exit(9)
        return super().step(action)


class Rough(Steady):
    """`Hill` with its top anywhere, on any scale, and with noise. `x` is also its cost."""

    def __init__(self, x=0.9, top=0.3, scale=1.0, noise=0.0, delay=0.0):
        super().__init__(reward=-((x - top) ** 2), terminates=True)
        self._x, self._scale, self._noise, self._delay = x, scale, noise, delay

    def step(self, action):
        time.sleep(self._delay)
        observation, reward, *ends, _ = super().step(action)
        reward += self._noise * self.np_random.normal()
        return observation, self._scale * reward, *ends, {"cost": self._x}


gym.register("Hill-v0", Hill, max_episode_steps=5)
gym.register("Rough-v0", Rough, max_episode_steps=5)
ROUGH = "env.id=support.sweeps:Rough-v0"

BASE = [
    *("env.id=support.sweeps:Hill-v0", "agent.hidden=[4]", "train.steps=20", "train.batch_size=4"),
    *("train.warmup_steps=5", "eval.every=10", "eval.episodes=2", "gate.episodes=2"),
    "tracking.enabled=false",
]
X = {"env.kwargs.x": {"low": 0.0, "high": 1.0}}


def sweep_file(base=(), **keys):
    small = {"trials": 3, "seeds": 2, "rungs": 2, "workers": 1, "confirm": {"top": 0}, "params": X}
    small |= {"racing": False, "sampler": "tpe"}  # the GP takes seconds to import
    content = {"base": [*BASE, *base], "dir": "study", **small, **keys}
    Path("sweep.yaml").write_text(yaml.safe_dump(content, sort_keys=False))
    return "sweep.yaml"


def report(folder="study"):
    return json.loads(Path(folder, "sweep.json").read_text())


def wait_for(condition):
    for _ in range(2400):
        if condition():
            return
        time.sleep(0.05)
    raise AssertionError("it never happened")


class Saboteur(rlpipe.Callback):
    """At step 15 of the first run under `folder`, signals its worker or the worker's parent."""

    def __init__(self, folder, victim, kind="SIGKILL"):
        self._folder, self._victim, self._kind = folder, victim, kind

    def on_training_start(self, event):
        self._is_target = f"/{self._folder}/" in str(event.run_dir)
        self._log = next(p for p in event.run_dir.parents if (p / "study.json").exists()).parent
        with (self._log / "starts").open("a") as starts:
            print(event.run_dir, event.total_steps, os.getpid(), file=starts)

    def on_step(self, event):
        if self._is_target and event.total_steps == 15 and not (self._log / "struck").exists():
            (self._log / "struck").write_text(str(os.getpid()))
            os.kill(
                os.getpid() if self._victim == "worker" else os.getppid(),
                signal.Signals[self._kind],
            )
            time.sleep(1.5)  # so that the signal lands while this run is under way


def saboteur(folder, victim, kind="SIGKILL"):
    spec = f"_target_:support.sweeps.Saboteur,folder:'{folder}',victim:{victim},kind:{kind}"
    return f"+callbacks.saboteur={{{spec}}}", "checkpoint.every=4"


def starts(folder):
    """The step that each invocation of a run under `folder` began at."""
    lines = [line.split() for line in Path("starts").read_text().splitlines()]
    return [int(step) for run, step, _ in lines if f"/{folder}" in run]


class Trouble(rlpipe.Callback):
    """Does to each run what the file `plan` says for a part of its path."""

    def __init__(self, plan):
        self._plan = Path(plan)

    def on_training_start(self, event):
        for part, kind in json.loads(self._plan.read_text()).items():
            if part not in str(event.run_dir):
                continue
            if kind == "full":  # for the rest of this worker's life
                resource.setrlimit(resource.RLIMIT_FSIZE, (1, 1))
            elif kind == "own file":
                try:
                    Path("/dev/full").write_text("a log")
                except OSError as error:
                    raise RuntimeError("cannot log") from error
            else:
                errors = {"nan": Diverged, "stop": Interrupted, "quit": SystemExit}
                raise errors.get(kind, ValueError)(kind)


def trouble(plan):
    """The override for a `Trouble`. A later call changes the plan, and not the override."""
    Path("trouble.json").write_text(json.dumps(plan))
    path = Path("trouble.json").resolve()
    return f"+callbacks.trouble={{_target_:support.sweeps.Trouble,plan:'{path}'}}"
