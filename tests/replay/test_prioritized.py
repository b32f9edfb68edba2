import numpy as np
import pytest

from rlpipe.core.schedules import Schedule
from rlpipe.replay.prioritized import PrioritizedReplay

ZERO = np.zeros((1, 1), np.float32)


def filled(errors, capacity=None, alpha=1.0):
    """Transition n has the reward n, and the error `errors[n]`. Beta is 0.5 at four of them."""
    uniform = (capacity or len(errors), 1, (), np.int64, np.random.default_rng(0))
    replay = PrioritizedReplay(
        *uniform, alpha=alpha, beta=Schedule("linear", 0.0, 1.0, 8), epsilon=1e-9
    )
    for index in range(len(errors)):
        replay.add_batch((ZERO, [0], [index], ZERO, [1]))
    replay.prioritize(np.float32(errors)[numbers(replay, len(errors))])  # one from each share
    return replay


def numbers(replay, size):
    return replay.sample(size).reward.astype(int)


def shares(replay):
    return np.bincount(numbers(replay, 20_000)) / 20_000


@pytest.mark.parametrize("capacity", [1, 2, 7, 64, 100])
def test_sampling_follows_the_priorities(capacity):
    errors = np.random.default_rng(capacity).uniform(0.1, 5, max(capacity - 2, 1))
    expected = errors**0.6 / (errors**0.6).sum()
    assert shares(filled(errors, capacity, alpha=0.6)) == pytest.approx(expected, abs=2e-4)


def test_importance_undoes_the_priorities_by_beta():
    replay = filled([1, 4, 16, 4])
    drawn = numbers(replay, 100)
    assert replay.importance == pytest.approx(np.array([1, 0.5, 0.25, 0.5])[drawn])


def test_a_new_transition_enters_at_the_maximum_after_a_restore_too():
    original = filled([100, 20, 30], capacity=4)
    replay = filled([1, 1, 1], capacity=4)
    replay.load_state_dict(original.state_dict())
    replay.add_batch((ZERO, [0], [3], ZERO, [1]))
    assert shares(replay) == pytest.approx([0.4, 0.08, 0.12, 0.4], abs=2e-4)
