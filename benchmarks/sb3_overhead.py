"""What a step of Stable-Baselines3 costs through rlpipe, and alone, start-up aside.

They take turns of a tenth of a second. rlpipe has its default checkpoints and journal, and neither
evaluates. MLflow's uploader is another process, which `overheads.py` measures.
"""

import io
import statistics
import tempfile
import time
from contextlib import redirect_stdout
from functools import partial

import stable_baselines3
import torch
from stable_baselines3.common.env_util import make_vec_env
from turns import in_turns

import rlpipe

REPEATS = 5
# The algorithm, its environment, how many of those, and the steps. All else is SB3's default.
WORKLOADS = [
    ("PPO", "CartPole-v1", 1, 4096),
    ("PPO", "CartPole-v1", 8, 16384),
    ("DQN", "CartPole-v1", 1, 6000),
    ("SAC", "Pendulum-v1", 1, 300),
]


class Clock(rlpipe.Callback):
    def on_training_start(self, event):
        self.began = time.process_time()

    def on_checkpoint(self, event):  # the last one comes when training has ended
        self.seconds = time.process_time() - self.began


def through_rlpipe(name, env_id, envs, steps):
    with tempfile.TemporaryDirectory() as folder, redirect_stdout(io.StringIO()):
        config = {"trainer": "sb3", "trainer.algorithm": name, "run.dir": folder, "device": "cpu"}
        config |= {"env.id": env_id, "env.num_envs": envs, "train.steps": steps}
        off = {"eval.every": 0, "gate.episodes": 0, "train.log_frequency": 0}
        rlpipe.train({**config, **off, "tracking.enabled": False}, [clock := Clock()])
    return clock.seconds


def alone(name, env_id, envs, steps):
    algorithm = getattr(stable_baselines3, name)
    model = algorithm("MlpPolicy", make_vec_env(env_id, envs), seed=0, device="cpu")
    began = time.process_time()
    model.learn(steps)
    return time.process_time() - began


if __name__ == "__main__":
    torch.set_num_threads(1)
    rows = []
    for workload in WORKLOADS:
        name, env_id, envs, steps = workload
        through_rlpipe(name, env_id, envs, 200)  # imports what the forked jobs will need
        jobs = partial(alone, *workload), partial(through_rlpipe, *workload)
        pairs = [in_turns(*jobs) for _ in range(REPEATS)]
        ratios = sorted(ours / theirs - 1 for theirs, ours in pairs)
        micros = statistics.median(theirs for theirs, _ in pairs) / steps * 1e6
        spread = f"{statistics.median(ratios):+.1%} ({ratios[0]:+.0%} to {ratios[-1]:+.0%})"
        rows.append(f"| {name} | {envs} | {micros:,.0f} | {spread} |")
    print("| Algorithm | Environments | µs a step, alone | Through rlpipe |", *rows, sep="\n")
