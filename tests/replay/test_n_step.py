import numpy as np
import pytest

from support.training import env, signal_at, stored_transitions, train


def stored(*overrides):
    rows = stored_transitions(train("agent.n_step=3", "agent.discount=0.5", *overrides))
    columns = (
        rows[name].ravel() for name in ("observation", "reward", "next_observation", "discount")
    )
    return np.column_stack(list(columns)).tolist()


def test_returns_stay_within_their_episode_and_wrap_around_whole():
    # Episodes pay 1 and then 2. Six steps in a buffer of five lose the first.
    options = (*env("Counter"), "env.step_limit=2", "train.steps=6", "replay.capacity=5")
    first, second = [0, 1 + 0.5 * 2, 2, 0.25], [1, 2, 2, 0.5]
    assert stored(*options) == [second, first, second, first, second]


@pytest.mark.parametrize(
    ("end", "last"), [("env.step_limit=4", 1), ("+env.kwargs.terminate_at=4", 0)]
)
def test_only_termination_ends_the_future(end, last):
    assert stored(*env("Counter"), "env.step_limit=9", end, "train.steps=4") == [
        [0, 1 + 2 / 2 + 3 / 4, 3, 0.125],
        [1, 2 + 3 / 2 + 4 / 4, 4, 0.125 * last],
        [2, 3 + 4 / 2, 4, 0.25 * last],
        [3, 4, 4, 0.5 * last],
    ]


def test_an_abandoned_episode_leaves_nothing_waiting():
    options = ("+env.kwargs.repeatable=false", "agent.n_step=3", "train.steps=4", "run.dir=run")
    train(*options, callbacks=[signal_at(2)])
    result = train(*options)
    assert not result.exact
    assert not list(result.run_dir.glob("replay/*"))  # two steps of each episode make no three
