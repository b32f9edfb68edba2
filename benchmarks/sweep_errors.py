"""How often a sweep calls its winner clearly better, when its true mean is the baseline's.

The scoring seeds play no part in choosing the winner, so only that last stage is simulated.
"""

import numpy as np
from compare_errors import capped, normal, rng, two_peaked

from rlpipe.tuning.confirmation import paired_gain

SWEEPS, SEEDS = 10_000, (4, 10, 30)


def steady(size: tuple[int, ...]) -> np.ndarray:
    return 0.1 * normal(size)


def one_in_ten_fails(size: tuple[int, ...]) -> np.ndarray:
    return np.where(rng.random(size) < 0.1, -3, 1 / 3) + steady(size)


ALIKE = [(draw, draw) for draw in (normal, two_peaked, capped, one_in_ten_fails)]
UNLIKE = [(two_peaked, steady), (one_in_ten_fails, normal), (one_in_ten_fails, steady)]

if __name__ == "__main__":
    print("| Winner | Baseline |", *(f"{seeds} seeds |" for seeds in SEEDS))
    for winner, baseline in ALIKE + UNLIKE:
        print(f"| {winner.__name__} | {baseline.__name__} |", end="")
        for seeds in SEEDS:
            sweeps = zip(winner((SWEEPS, seeds)), baseline((SWEEPS, seeds)), strict=True)
            print(f" {np.mean([paired_gain(*own).lower > 0 for own in sweeps]):.1%} |", end="")
        print(flush=True)
