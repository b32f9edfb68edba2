"""What a prioritised batch costs, by the size of the buffer."""

import timeit

import numpy as np

from rlpipe.core.schedules import Schedule
from rlpipe.replay.prioritized import PrioritizedReplay


def microseconds(capacity: int) -> float:
    """To sample 64 CartPole transitions, and to update their priorities."""
    rng, beta = np.random.default_rng(0), Schedule("constant", 0.5, 0.5, 1)
    replay = PrioritizedReplay(capacity, 4, (), np.int64, rng, alpha=0.6, beta=beta, epsilon=1e-6)
    observation, errors = np.ones(4, np.float32), rng.random(64, np.float32)
    replay.add_batch((observation, 0, np.ones(capacity), observation, 0.99))

    def sample_and_update() -> None:
        replay.sample(64)
        replay.prioritize(errors)

    return float(np.median(timeit.repeat(sample_and_update, number=2000, repeat=9))) / 2000 * 1e6


if __name__ == "__main__":
    for capacity in (10_000, 1_000_000):
        print(f"{capacity:>9,} transitions: {microseconds(capacity):.1f} µs a batch")
