"""Whether `agent=auto` scores the same when observations or rewards are scaled: auto_scales.py."""

from contextlib import redirect_stdout
from functools import partial
from io import StringIO
from statistics import fmean
from tempfile import TemporaryDirectory

import gymnasium as gym
import numpy as np

import rlpipe
from rlpipe.analysis.comparison import judge

SEEDS = range(7101, 7106)
STEPS = {"Acrobot-v1": 12_000, "Pendulum-v1": 4_000}
SCALES = ((1, 1), (1000, 1), (0.001, 1), (1, 1000), (1, 0.001))  # of observations, and of rewards


def scaled(env_id: str, observations: float, rewards: float) -> gym.Env:
    env = gym.wrappers.TransformReward(gym.make(env_id), lambda reward: rewards * reward)
    space = gym.spaces.Box(-np.inf, np.inf, env.observation_space.shape)
    return gym.wrappers.TransformObservation(env, lambda seen: observations * seen, space)


def score(env_id: str, scales: tuple[float, float], seed: int) -> float:
    """The gate's mean, in the environment's own units."""
    config = {"agent": "auto", "train.steps": STEPS[env_id], "tracking.enabled": False}
    with TemporaryDirectory() as folder, redirect_stdout(StringIO()):
        config |= {"seed": seed, "run.dir": f"{folder}/run"}
        return rlpipe.train(config, env=partial(scaled, env_id, *scales)).gate.mean / scales[1]


def main() -> None:
    print("| Observations times | Rewards times |", " | ".join(STEPS), "| Against unscaled |")
    scores = {}
    for scales in SCALES:
        scores[scales] = [[score(env_id, scales, seed) for seed in SEEDS] for env_id in STEPS]
        cells = [f"{fmean(x):.1f} ({min(x):.1f} to {max(x):.1f})" for x in scores[scales]]
        verdict = "{verdict}, p = {pValue:.2g}".format(**judge(scores[scales], scores[1, 1]))
        print("| {} | {} |".format(*scales), " | ".join(cells), f"| {verdict} |", flush=True)


if __name__ == "__main__":
    main()
