import math

import numpy as np
import pytest
from gymnasium import spaces

from rlpipe.agents.exploration import built_in
from rlpipe.envs.actions import actions_for
from support import algorithms
from support.training import Recorder, train


def draws(backend, name, agent, bias, space, rate):
    """From an actor whose outputs are `bias`."""
    weights = {"0.weight": np.zeros((len(bias), 1), np.float32), "0.bias": np.float32(bias)}
    actor, rng = algorithms.actor(backend, agent, weights), np.random.default_rng(0)
    strategy = built_in(name, actions_for(space), theta=0.2, envs=1)
    return np.array(
        [strategy.choose(actor, np.ones((1, 1), np.float32), [rate], rng)[0] for _ in range(5000)]
    )


@pytest.mark.parametrize(("temperature", "share"), [(1, 0.9), (2, 0.75), (0, 1)])
def test_boltzmann_follows_the_values(backend, temperature, share):
    values = [5, 5 + math.log(9)]
    actions = draws(backend, "boltzmann", "dqn", values, spaces.Discrete(2), temperature)
    assert actions.mean() == pytest.approx(share, abs=0.02)


def test_the_temperature_does_not_reset_with_the_episode():
    heard = Recorder()
    train("exploration=boltzmann", "exploration.start=8", "exploration.decay=60", callbacks=[heard])
    rates = [event.exploration for event in heard.events("on_step")]
    assert len(heard.events("on_episode")) > 2
    assert rates == pytest.approx(np.linspace(8, 0.01, 61)[:-1])


@pytest.mark.parametrize(
    ("name", "deviation", "correlation"),
    [("gaussian", 0.06, 0), ("ornstein_uhlenbeck", 0.06 / math.sqrt(1 - 0.8**2), 0.8)],
)
def test_action_noise(name, deviation, correlation):
    actions = draws("fused", name, "td3", [0, 9], spaces.Box(-1, 1, (2,)), 0.06)
    free, at_the_bound = actions.T
    assert free.std() == pytest.approx(deviation, rel=0.06)
    assert np.corrcoef(free[1:], free[:-1])[0, 1] == pytest.approx(correlation, abs=0.04)
    assert at_the_bound.min() < at_the_bound.max() == 1
