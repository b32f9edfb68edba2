"""How often a sweep calls its winner clearly better, when its true mean is the baseline's.

The scoring seeds play no part in choosing the winner, so only the last stages are simulated.
"""

import numpy as np
from compare_errors import capped, normal, rng, two_peaked

from rlpipe.tuning.confirmation import paired_gain

SWEEPS, SEEDS = 10_000, (4, 10, 30)
RACE = (8, 8, 4, 4, 2, 2, 2, 2)  # the seeds of the trials that earn more, in a race of about 40


def steady(size: tuple[int, ...]) -> np.ndarray:
    return 0.1 * normal(size)


def one_in_ten_fails(size: tuple[int, ...]) -> np.ndarray:
    return np.where(rng.random(size) < 0.1, -3, 1 / 3) + steady(size)


def share_called_better(winner, baseline, seeds: int, rivals=RACE, gap: float = 0.0) -> float:
    """The `rivals` are trials that score as the winner does, each on so many seeds."""

    def is_called_better() -> bool:
        theirs = [winner((count,)) + gap for count in rivals]
        return paired_gain(winner((seeds,)) + gap, baseline((seeds,)), rivals=theirs).lower > 0

    return np.mean([is_called_better() for _ in range(SWEEPS)])


CASES = [
    *((draw, draw, {}) for draw in (normal, two_peaked, capped, one_in_ten_fails)),
    *((two_peaked, steady, {}), (one_in_ten_fails, normal, {}), (one_in_ten_fails, steady, {})),
    (one_in_ten_fails, steady, {"rivals": ()}),
    *((normal, normal, {"gap": 2}), (normal, normal, {"gap": 2, "rivals": ()})),
]

if __name__ == "__main__":
    print("| Winner | Baseline | |", *(f"{seeds} seeds |" for seeds in SEEDS))
    for winner, baseline, options in CASES:
        shares = (share_called_better(winner, baseline, seeds, **options) for seeds in SEEDS)
        cells = [winner.__name__, baseline.__name__, str(options), *(f"{x:.1%}" for x in shares)]
        print("|", " | ".join(cells), "|", flush=True)
