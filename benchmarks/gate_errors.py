"""How often the gate passes a policy that is exactly at its threshold, and one clearly above."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import stats

from rlpipe.evaluation.interval import lower_bound

TRIALS = 10_000
SIZES = (10, 20, 100, 400)
rng = np.random.default_rng(0)


class Returns(NamedTuple):
    draw: Callable[[int], np.ndarray]
    mean: float
    worst: float  # as `gate.worst_return` would give it
    easy_threshold: float  # one that this policy is clearly above


def cartpole(failure_rate: float, size: int) -> np.ndarray:
    return np.where(rng.random(size) < failure_rate, rng.uniform(20, 480, size), 500.0)


def successes(rate: float, size: int) -> np.ndarray:
    return 1.0 * (rng.random(size) < rate)


def lander(size: int) -> np.ndarray:
    return np.where(rng.random(size) < 0.03, rng.normal(-100, 50, size), rng.normal(260, 20, size))


RETURNS = {
    "Normal, with a deviation of 1": Returns(lambda n: rng.normal(size=n), 0, -5, -0.5),
    "Pendulum-like: minus a gamma of shape 3": Returns(
        lambda n: -rng.gamma(3, 50, n), -150, -1700, -225
    ),
    "LunarLander-like: 260, but 3% crash": Returns(lander, 249.2, -500, 200),
    "CartPole-like: 500, but 10% fall early": Returns(lambda n: cartpole(0.1, n), 475, 8, 425),
    "CartPole-like: 500, but 2% fall early": Returns(lambda n: cartpole(0.02, n), 495, 8, 465),
    "CartPole-like: 500, but 0.2% fall early": Returns(lambda n: cartpole(0.002, n), 499.5, 8, 475),
    "Success or failure, 90% success": Returns(lambda n: successes(0.9, n), 0.9, 0, 0.75),
    "Success or failure, 98% success": Returns(lambda n: successes(0.98, n), 0.98, 0, 0.9),
}


def bounds(samples: np.ndarray, worst: Callable[[], float | None]) -> np.ndarray:
    return np.array([lower_bound(sample.tolist(), 0.95, worst()) for sample in samples])


def row(name: str, returns: Returns, size: int) -> str:
    """The worst that a run has seen is taken from 2,000 more episodes like the gate's."""
    samples = np.array([returns.draw(size) for _ in range(TRIALS)])
    errors = samples.std(axis=1, ddof=1) / size**0.5
    student = samples.mean(axis=1) - stats.t.ppf(0.95, size - 1) * errors
    unseen = bounds(samples, lambda: None)
    seen = bounds(samples, lambda: float(returns.draw(2000).min()))
    given = bounds(samples, lambda: returns.worst)
    false = [f"{(own >= returns.mean).mean():.1%}" for own in (student, unseen, seen, given)]
    power = f"{(given >= returns.easy_threshold).mean():.1%}"
    label = f"{name}. Clearly above {returns.easy_threshold:g}" if size == SIZES[0] else ""
    return f"| {' | '.join([label, str(size), *false, power])} |".replace("|  |", "| |")


def main() -> None:
    columns = "Student's t | Nothing worse seen | Worst seen | Worst given | Clearly good passes"
    print(f"| Returns | Episodes | {columns} |\n|{'---|' * 7}")
    for name, returns in RETURNS.items():
        for size in SIZES:
            print(row(name, returns, size), flush=True)


if __name__ == "__main__":
    main()
