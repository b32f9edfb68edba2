"""The asynchronous agents."""

import numpy as np
import pytest

from rlpipe.algorithms.asynchronous.agent import Entry, forward_view
from rlpipe.algorithms.blueprint import Blueprint
from rlpipe.core.protocols import Batch
from support import algorithms
from support.training import EVERY_AGENT, Recorder, env, last_checkpoint, signal_at, train

SEVERAL = (*EVERY_AGENT["async_q"], "agent.num_workers=3")


def test_the_forward_view_stops_at_an_episodes_end_and_at_the_windows():
    rows = [(1, 0.5, True), (2, 0, False), (4, 0.5, True), (8, 0.5, False), (16, 0.5, True)]
    window = [Entry(n, 0, r, n + 0.5, d, 0, goes_on) for n, (r, d, goes_on) in enumerate(rows)]
    seen = [(e.observation, e.reward, e.next_observation, e.discount) for e in forward_view(window)]
    assert seen == [
        *[(0, 2, 1.5, 0), (1, 2, 1.5, 0)],
        *[(2, 8, 3.5, 0.25), (3, 8, 3.5, 0.5)],
        (4, 16, 4.5, 0.5),
    ]


@pytest.mark.parametrize(("next_action", "error"), [(None, 5), (np.array([0]), 1)])
def test_sarsa_values_the_action_taken_and_q_learning_the_best(backend, next_action, error):
    plan = Blueprint(1, 2, (), 1, 1e-3, 1.0, "norm", 1.0)
    learner = algorithms.learner(backend, "dqn", plan)
    state = learner.state_dict()
    state["actor"]["weights"]["0.bias"] = np.float32([2, -9])
    state["actor"]["target"]["0.bias"] = np.float32([4, 12])
    learner.load_state_dict(state)
    zero = np.zeros((1, 1), np.float32)
    batch = Batch(zero, np.array([0]), np.float32([1]), zero, np.float32([0.5]))
    learner.update(batch, None, next_action)
    assert learner.errors().tolist() == [error]


@pytest.mark.parametrize(("agent", "best"), [("async_q", 2), ("async_sarsa", 1.5)])
def test_only_sarsa_learns_the_value_of_its_own_random_actions(agent, best):
    options = ("agent.discount=0.5", "exploration.schedule=constant", "agent.step_size=0.003")
    result = train(*EVERY_AGENT[agent], *env("Lever"), *options, "train.steps=9000", "eval.every=0")
    weights = last_checkpoint(result)["agent"]["learner"]["actor"]["weights"]
    values = algorithms.actor("fused", "dqn", weights).values(np.ones(1, np.float32), None)
    assert values == pytest.approx([best - 1, best], abs=0.15)


def test_workers_share_weights_and_a_target_and_explore_unequally(backend):
    heard = Recorder()
    options = (f"backend={backend}", "train.steps=4000", "eval.every=2000", "agent.discount=0.5")
    sync = ("agent.target_sync_interval=20", "agent.step_size=0.01")
    result = train(*SEVERAL, *env("Steady"), *options, *sync, callbacks=[heard])
    steps = heard.events("on_step")
    assert [event.total_steps for event in steps] == list(range(1, 4001))
    assert [event.total_steps for event in heard.events("on_evaluation")] == [2000, 4000]
    assert {event.exploration for event in steps[40:]} <= {0.01, 0.1325, 0.5}
    assert len({event.exploration for event in steps[40:]}) > 1

    first, *others = (w["agent"]["learner"] for w in last_checkpoint(result)["workers"]["each"])
    for other in others:
        for network in ("weights", "target"):
            assert np.array_equal(*(own["actor"][network]["1.bias"] for own in (first, other)))
    values = algorithms.actor(backend, "dqn", first["actor"]["target"])
    assert values.values(np.ones(1, np.float32), None).max() == pytest.approx(2, abs=0.1)


def test_several_workers_resume_and_say_that_it_is_inexact():
    options = (*SEVERAL, "run.dir=run", "eval.every=30")
    stopped = train(*options, callbacks=[signal_at(20)])
    assert (stopped.exit_code, stopped.exact) == (75, True)
    resumed = train(*options)
    assert (resumed.total_transitions, resumed.exact) == (60, False)
    assert resumed.episode_rewards[: stopped.episodes_completed] == stopped.episode_rewards


def test_a_budget_of_episodes_ends_the_workers():
    assert 9 <= train(*SEVERAL, "train.steps=null", "train.episodes=9").episodes_completed <= 11
