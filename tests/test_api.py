import subprocess
import sys
from statistics import fmean

import gymnasium as gym
import numpy as np
import pytest

import rlpipe
from rlpipe.core.files import write_archive
from rlpipe.core.seeds import EpisodeSeeds
from support.training import AGENTS, env, train

FAR_FROM_ZERO = (*env("Walk", offset=1000), "env.normalize_observations=true")


def gate_mean(run, continuous=False):
    """Plays the gate's episodes as a user would."""
    policy, returns = rlpipe.load_policy(run), []
    walk = gym.make("support.envs:Walk-v0", offset=1000, continuous=continuous)
    for episode in range(4):
        observation, _ = walk.reset(seed=EpisodeSeeds(0, "gate")[episode])
        returns.append(0.0)
        over = ()
        while not any(over):
            observation, reward, *over, _ = walk.step(policy.act(observation))
            returns[-1] += reward
    return fmean(returns)


def test_a_loaded_dqn_policy_earns_what_it_did_in_the_gate(backend):
    result = train(*FAR_FROM_ZERO, f"backend={backend}", "agent.step_size=0.05")
    assert gate_mean(result.run_dir.rename("moved")) == result.gate.mean


@pytest.mark.slow
def test_a_sac_policy_brings_its_normaliser_to_a_new_process():
    result = train(*FAR_FROM_ZERO, *AGENTS["sac"], "run.dir=run")
    script = "from test_api import gate_mean; print(gate_mean('run', continuous=True))"
    printed = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert float(printed) == result.gate.mean


@pytest.mark.parametrize("agent", [("exploration.end=0.5",), AGENTS["sac"]], ids=["dqn", "sac"])
def test_sampled_actions_vary_and_can_be_seeded(agent):
    policy = rlpipe.load_policy(train(*agent).run_dir)

    def actions(seed, deterministic):
        policy.seed(seed)
        return [np.ravel(policy.act([0, 0], deterministic)).item() for _ in range(30)]

    assert len(set(actions(0, True))) == 1
    assert actions(0, False) == actions(0, False) != actions(1, False)


def test_a_best_file_loads_by_path():
    result = train(*FAR_FROM_ZERO, *AGENTS["sac"])
    path = result.run_dir / f"checkpoints/best-{result.policy_step:09d}.npz"
    assert gate_mean(path, continuous=True) == result.gate.mean


def test_bad_observations_are_refused():
    policy = rlpipe.load_policy(train().run_dir)
    with pytest.raises(ValueError, match="3 values"):
        policy.act([0, 0, 0])
    with pytest.raises(ValueError, match="non-finite"):
        policy.act([0, np.nan])


def test_what_is_not_a_policy_is_refused():
    folder = train().run_dir
    (folder / "policy.npz").write_bytes(b"PK")
    write_archive(folder / "partial.npz", {"policy": {"agent": "dqn"}}, 1)
    for run, message in [
        ("nowhere", "neither a run folder"),
        (folder, "damaged"),
        (folder / "checkpoints/step-000000060.npz", "not a policy"),
        (folder / "partial.npz", "not a policy"),
    ]:
        with pytest.raises(rlpipe.ConfigError, match=message):
            rlpipe.load_policy(run)


def test_a_callback_class_is_not_an_instance(tmp_path):
    with pytest.raises(rlpipe.ConfigError, match="not an instance"):
        train(callbacks=[rlpipe.Callback])
    assert not list(tmp_path.iterdir())
