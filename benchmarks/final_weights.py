"""What a run's final weights score, with and without one key. docs/agents.md has the figures.

python benchmarks/final_weights.py [CASE ...]
"""

import contextlib
import io
import logging
import sys
import tempfile
from pathlib import Path

import rlpipe

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

TASK = "env.id=support.learning_tasks:"
FIRST_SEED = 100  # the defaults were chosen on seeds below 10
NO_LIMIT, RAW, MLP = "agent.target_kl=null", "agent.scale_bytes=false", "agent.network=mlp"
PICTURES = {
    "dim": "Camera-v0",
    "noisy": "Camera-v0 +env.kwargs.low=0 +env.kwargs.high=256",
    "lamp": "Camera-v0 +env.kwargs.lamp=20",
}
BREAKOUT = (
    "agent=ppo env.id=MinAtar/Breakout-v1 env.num_envs=16 agent.hidden=[128] agent.step_size=1e-3 "
    "agent.rollout_steps=1024 agent.epochs=4 train.batch_size=256 agent.entropy_weight=0.01"
)
# Each has its overrides, what they are compared with, and the number of seeds.
CASES = {
    "lock": (f"agent=ppo {TASK}Lock-v0 train.steps=1e5", NO_LIMIT, 10),
    "cartpole": ("agent=ppo env.id=CartPole-v1 train.steps=1e5", NO_LIMIT, 10),
    "hopper": ("agent=ppo env.id=Hopper-v5 train.steps=2e5", NO_LIMIT, 2),
    "breakout": (f"{BREAKOUT} train.steps=1e5", "agent.shared_encoder=true", 5),
    **{
        f"{name}-{agent}": (f"agent={agent} {TASK}{task} train.steps={steps} {MLP}", RAW, 2)
        for name, task in PICTURES.items()
        for agent, steps in (("dqn", 5000), ("ppo", 16384))
    },
}


def final_return(overrides: str, seed: int) -> float:
    quiet = "eval.every=0 gate.episodes=20 train.log_frequency=0 tracking.enabled=false"
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(io.StringIO()):
        words = [*overrides.split(), *quiet.split(), f"seed={seed}", f"run.dir={folder}/run"]
        gate = rlpipe.train(words).gate
    assert gate is not None
    return gate.mean


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    for name in sys.argv[1:] or CASES:
        overrides, other, seeds = CASES[name]
        for change in ("", other):
            returns = [final_return(f"{overrides} {change}", FIRST_SEED + n) for n in range(seeds)]
            print(name, change or "defaults", *(f"{value:.1f}" for value in returns), flush=True)
