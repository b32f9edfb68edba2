import numpy as np
import pytest

from rlpipe import ConfigError
from rlpipe.replay.uniform import UniformReplay


def filled(count, capacity=5):
    replay = UniformReplay(capacity, 2, (), np.int64, np.random.default_rng(0))
    for n in np.array_split(np.arange(1, count + 1), count // 3 + 1):  # some cross the ring's end
        replay.add_batch((np.c_[n, n], n, n, -np.c_[n, n], n / 8))
    return replay


@pytest.mark.parametrize(("count", "held"), [(1, [1]), (3, [1, 2, 3]), (12, [8, 9, 10, 11, 12])])
def test_samples_are_whole_transitions_drawn_evenly_from_the_latest(count, held):
    batch = filled(count).sample(5000)
    numbers, counts = np.unique(batch.action, return_counts=True)
    assert numbers.tolist() == held
    assert counts == pytest.approx(5000 / len(held), rel=0.1)
    for column in (
        batch.observation.T,
        batch.reward,
        -batch.next_observation.T,
        batch.discount * 8,
    ):
        assert (column == batch.action).all()


def test_rows_keep_their_order_of_arrival_across_the_write_pointer():
    assert filled(7).rows(3, 7)["action"].tolist() == [4, 5, 6, 7]


@pytest.mark.parametrize("capacity", [10**17, 10**30])
def test_a_capacity_beyond_memory_is_bad_input(capacity):
    with pytest.raises(ConfigError, match=r"replay\.capacity"):
        filled(0, capacity)
