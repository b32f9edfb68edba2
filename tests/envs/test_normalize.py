import numpy as np
import pytest

from rlpipe.envs.normalize import Moments, RewardScale
from support.training import env, last_checkpoint, stored_transitions, train


def test_moments_hold_far_from_zero_and_clip_outliers():
    moments = Moments(2)
    for batch in ([2], [4, 4, 4], [5, 5, 7, 9]):  # mean 5, deviation 2
        moments.update(np.array([[1e9 + value, 3] for value in batch]))
    scaled = moments.standardize(np.array([[1e9 + 9, 3], [0, 4]]))
    np.testing.assert_allclose(scaled, [[2, 0], [-10, 10]], atol=1e-6)
    assert scaled.dtype == np.float32


def test_rewards_are_divided_by_the_deviation_of_returns_that_end_with_their_episode():
    scale = RewardScale(discount=0.5, envs=1)
    for reward, over in [(2, False), (5, True)] * 2:  # returns 2, 6, 2, 6
        scale.update([reward])
        if over:
            scale.end_episode(0)
    assert scale.scale(np.array([3.0, -100.0])) == pytest.approx([1.5, -10])


def test_the_learner_gets_clipped_rewards_and_the_discount_but_reports_are_raw():
    options = ("env.reward_clip=[1.5,2.5]", "env.normalize_rewards=true", "agent.discount=0.5")
    result = train(*env("Counter"), *options, "train.steps=14")
    assert result.episode_rewards == [6] * 4
    assert result.gate.mean == 6
    assert stored_transitions(result)["reward"][:3].tolist() == [1.5, 2, 2.5]
    assert last_checkpoint(result)["agent"]["reward_scale"]["returns"] == [0.5 * 1.5 + 2]


def test_only_training_moves_the_observation_statistics():
    result = train(*env("Counter"), "env.normalize_observations=true")
    moments = last_checkpoint(result)["agent"]["observation_moments"]
    assert (moments["count"], moments["mean"]) == (60, pytest.approx([1]))
