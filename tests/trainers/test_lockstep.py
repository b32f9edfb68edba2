"""Several environments."""

import pytest

from rlpipe.algorithms.reference import TorchLearner
from support.training import (
    EVERY_AGENT,
    Recorder,
    env,
    outcome,
    signal_at,
    stored_transitions,
    train,
)


@pytest.mark.parametrize("subprocess", ["false", "true"])
def test_n_step_returns_cross_no_episode_environment_or_write_pointer(subprocess):
    options = ("env.num_envs=2", f"env.subprocess={subprocess}", "agent.n_step=3")
    sizes = ("agent.discount=0.5", "replay.capacity=5", "env.step_limit=2", "train.steps=8")
    result = train(*env("Counter"), *options, *sizes)
    rows = {name: column.ravel().tolist() for name, column in stored_transitions(result).items()}
    assert rows["observation"] == [1, 0, 1, 0, 1]
    assert rows["next_observation"] == [2] * 5
    assert rows["reward"] == [2, 1 + 0.5 * 2, 2, 1 + 0.5 * 2, 2]
    assert rows["discount"] == [0.5, 0.25, 0.5, 0.25, 0.5]
    assert result.episode_steps == [2] * 4  # no reset counts as a step


@pytest.mark.slow
@pytest.mark.parametrize("agent", ["dqn", "ppo", "ddpg"])
def test_subprocesses_change_nothing_even_across_a_resume(agent):
    options = (*EVERY_AGENT[agent], "env.num_envs=3")
    whole = train(*options)
    train(*options, "env.subprocess=true", "run.dir=run", callbacks=[signal_at(31)])
    train(*options, "run.dir=run", callbacks=[signal_at(40)])
    assert outcome(train(*options, "env.subprocess=true", "run.dir=run")) == outcome(whole)


def test_periods_count_the_steps_of_all_environments(monkeypatch):
    heard, synced = Recorder(), []
    monkeypatch.setattr(TorchLearner, "sync_target", lambda _: synced.append(heard.heard[-1][1]))
    options = ("env.num_envs=4", "agent.target_sync_interval=501", "train.frequency=10")
    options += ("train.steps=1599", "eval.every=801", "run.dir=run", "backend=torch")
    for stop in (498, 1003, 1300, None):
        result = train(*options, callbacks=[heard, signal_at(stop)])
    assert [before.total_steps + 1 for before in synced] == [501, 1002, 1503]
    assert [event.total_steps for event in heard.events("on_step")] == list(range(1, 1601))
    assert [event.total_steps for event in heard.events("on_evaluation")] == [804, 1600]
    assert result.summary.total_updates == 159


@pytest.mark.parametrize(
    "how",
    [
        ("env.num_envs=2",),
        ("env.subprocess=true",),
        (*EVERY_AGENT["async_q"], "agent.num_workers=2"),
    ],
)
def test_each_steps_info_reaches_the_callbacks(how):
    train(
        "env.id=Taxi-v4", *how, "eval.every=0", "gate.episodes=0", callbacks=[heard := Recorder()]
    )
    assert {event.info["action_mask"].shape for event in heard.events("on_step")} == {(6,)}


def test_no_two_environments_play_the_same_episode():
    first_seen = stored_transitions(train("env.num_envs=4", "env.step_limit=1"))["observation"]
    assert len(set(first_seen[:, 0])) == 60


def test_evaluation_plays_the_same_episodes_with_any_number_of_environments():
    untrained = ("train.warmup_steps=60", "gate.episodes=20")
    assert train(*untrained, "env.num_envs=6").gate == train(*untrained).gate
