"""CPU time a step of PPO with masks or memory, and of sb3-contrib's at equal work.

Both run in this process, in turns, start-up aside. Neither evaluates.
"""

import io
import statistics
import tempfile
import time
from contextlib import redirect_stdout

import sb3_contrib
import torch
from gymnasium import Wrapper
from sb3_overhead import Clock
from stable_baselines3.common.env_util import make_vec_env

import rlpipe

TURNS, EPOCHS, WIDTH = 5, 10, 64
BLIND = "rlpipe/CartPoleNoVelocity-v0"
# The environment, how many, each one's steps in a rollout, the batch, and the rollouts.
MASKED = [("Taxi-v4", 1, 2048, 64, 2), ("Taxi-v4", 8, 256, 256, 4)]
RECURRENT = [(BLIND, 1, 128, 128, 8), (BLIND, 8, 128, 256, 4)]


class TaxiMasks(Wrapper):
    def action_masks(self):
        return self.unwrapped.action_mask(self.unwrapped.s)


def ours(env_id, envs, length, batch, rollouts):
    config = {"agent": "ppo", "env.id": env_id, "env.num_envs": envs, "train.batch_size": batch}
    config |= {"agent.rollout_steps": envs * length, "train.steps": envs * length * rollouts}
    config |= {"agent.hidden": [WIDTH] * 2, "agent.activation": "tanh", "agent.epochs": EPOCHS}
    config |= {"agent.target_kl": None, "agent.step_size": 3e-4, "device": "cpu"}
    if env_id == BLIND:  # RecurrentPPO's gradients go back through a whole rollout
        config |= {"agent.memory": WIDTH, "agent.sequence_length": length}
    else:
        config["env.action_mask"] = True
    off = {"eval.every": 0, "gate.episodes": 0, "train.log_frequency": 0, "tracking.enabled": False}
    with tempfile.TemporaryDirectory() as folder, redirect_stdout(io.StringIO()):
        rlpipe.train({**config, **off, "run.dir": folder}, [clock := Clock()])
    return clock.seconds


def theirs(env_id, envs, length, batch, rollouts):
    shared = {
        "n_steps": length,
        "batch_size": batch,
        "n_epochs": EPOCHS,
        "device": "cpu",
        "seed": 0,
    }
    if env_id == BLIND:
        sizes = {"lstm_hidden_size": WIDTH}
        vector = make_vec_env(env_id, envs)
        model = sb3_contrib.RecurrentPPO("MlpLstmPolicy", vector, policy_kwargs=sizes, **shared)
    else:
        vector = make_vec_env(env_id, envs, wrapper_class=TaxiMasks)
        model = sb3_contrib.MaskablePPO("MlpPolicy", vector, **shared)
    began = time.process_time()
    model.learn(envs * length * rollouts)
    return time.process_time() - began


if __name__ == "__main__":
    torch.set_num_threads(1)
    rows = []
    for workload in (*MASKED, *RECURRENT):
        env_id, envs, length, batch, rollouts = workload
        ours(env_id, envs, length, batch, 1)  # loads the kernels
        pairs = [(ours(*workload), theirs(*workload)) for _ in range(TURNS)]
        each = (statistics.median(own) for own in zip(*pairs, strict=True))
        micros = " | ".join(
            f"{seconds / (envs * length * rollouts) * 1e6:,.0f}" for seconds in each
        )
        ratios = sorted(slow / fast for fast, slow in pairs)
        spread = f"{statistics.median(ratios):.1f} ({ratios[0]:.1f} to {ratios[-1]:.1f})"
        rows.append(f"| {env_id} | {envs} of {length:,} | {batch} | {micros} | {spread} |")
    print("| Task | Rollout | Batch | Ours, µs a step | Theirs | Times as fast |", *rows, sep="\n")
