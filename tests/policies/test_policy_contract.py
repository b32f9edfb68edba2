"""What holds for every policy."""

from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest

from rlpipe import ConfigError
from rlpipe.core.policy import PolicyInputs
from rlpipe.envs.masks import find_mask
from rlpipe.policies.loading import restore_policy
from rlpipe.store.policy_file import read_policy, write_policy
from support.trainers import TRAINERS, untrained


@pytest.fixture(params=TRAINERS)
def policy_and_envs(request):
    with untrained(request.param) as (trainer, make_env):
        yield trainer.policy(7), [make_env() for _ in range(3)]


def play(policy, envs, seeds, sampled):
    """Each episode's first five actions, with all the episodes in one batch."""
    observations, infos = zip(*(env.reset(seed=s) for env, s in zip(envs, seeds)), strict=True)  # noqa: B905
    rngs = list(map(np.random.default_rng, seeds)) if sampled else None
    memories, taken = [None] * len(seeds), []
    for _ in range(5):
        masks = list(map(find_mask, envs, observations, infos)) if policy.needs_masks else None
        actions, memories = policy.act(PolicyInputs(observations, infos, memories, masks, rngs))
        assert all(action in envs[0].action_space for action in actions)
        assert not masks or all(mask[action] for mask, action in zip(masks, actions, strict=True))
        outcomes = [envs[row].step(action) for row, action in enumerate(actions)]
        observations, *_, infos = zip(*outcomes, strict=True)
        taken.append(np.ravel(actions))
    return np.array(taken).T


@pytest.mark.parametrize("sampled", [False, True])
def test_an_episode_goes_alike_in_any_batch(policy_and_envs, sampled):
    policy, envs = policy_and_envs
    alone = [play(policy, envs, [seed], sampled)[0] for seed in (1, 2, 3)]
    assert play(policy, envs, [1, 2, 3], sampled) == pytest.approx(np.array(alone), abs=1e-5)


def test_it_samples_only_when_given_generators(policy_and_envs):
    policy, envs = policy_and_envs
    best, sampled = (play(policy, envs, [1, 2, 3], flag) for flag in (False, True))
    assert np.array_equal(best, play(policy, envs, [1, 2, 3], False))
    assert not np.array_equal(best, sampled)


def test_it_comes_back_from_a_file(policy_and_envs):
    policy, envs = policy_and_envs
    write_policy(Path("policy.npz"), policy)
    loaded = restore_policy(read_policy(Path("policy.npz")), policy.foreign_code)
    assert (loaded.step, loaded.sha256) == (7, policy.sha256)
    assert np.array_equal(*(play(own, envs, [1, 2, 3], True) for own in (policy, loaded)))


def test_it_refuses_an_environment_that_it_does_not_fit(policy_and_envs):
    policy, envs = policy_and_envs
    policy.check(envs[0])
    with pytest.raises(ConfigError, match="not made for"):
        policy.check(gym.make("Acrobot-v1"))
