import pytest

from rlpipe import ConfigError
from rlpipe.envs.make import make_env, own_step_limit
from support.training import env, train


@pytest.mark.parametrize(
    ("limit", "lengths", "gate_mean"), [("null", [5] * 4, 5), (8, [8] * 2, 8), (0, [], 5)]
)
def test_step_limits(limit, lengths, gate_mean):
    result = train(*env("Steady"), f"env.step_limit={limit}", "train.steps=20")
    assert (result.episode_steps, result.gate.mean) == (lengths, gate_mean)


def test_evaluation_has_its_own_settings():
    own = ("eval.env.step_limit=7", "+eval.env.kwargs.reward=2")
    result = train(*env("Steady"), *own, "train.steps=5")
    assert (result.episode_rewards, result.gate.mean) == ([5], 14)


@pytest.mark.slow
def test_an_untrained_policy_is_cut_off_where_there_is_no_time_limit(caplog):
    result = train("env.id=CliffWalking-v1", "train.steps=1", "eval.every=0", "gate.episodes=2")
    assert result.gate.cut_off == 2
    assert result.gate.mean <= -500
    assert "no step limit" in caplog.text


@pytest.mark.parametrize(
    ("env_id", "message"),
    [
        ("CartPole", "Did you mean CartPole-v1"),
        ("Pendulom-v1", "Did you mean Pendulum-v1"),
        ("nowhere:Env-v0", "cannot import nowhere"),
        (".nowhere:Env-v0", "cannot import .nowhere"),
    ],
)
def test_unknown_ids(env_id, message):
    with pytest.raises(ConfigError, match=message):
        own_step_limit(env_id)


def test_unknown_kwargs():
    with pytest.raises(ConfigError, match=r"env\.kwargs.*colour"):
        make_env("CartPole-v1", {"colour": 1}, [], 0)
