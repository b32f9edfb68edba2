"""How often the gate passes a policy whose true mean is exactly at its threshold."""

import numpy as np
from scipy import stats

from rlpipe.evaluation.interval import lower_bound

TRIALS = 10_000
rng = np.random.default_rng(0)


def cartpole(failure_rate: float, size: int) -> np.ndarray:
    return np.where(rng.random(size) < failure_rate, rng.uniform(20, 480, size), 500.0)


# Each with its true mean.
RETURNS = {
    "Normal": (0.0, lambda size: rng.normal(size=size)),
    "Pendulum-like: minus a gamma of shape 3": (-150.0, lambda size: -rng.gamma(3, 50, size)),
    "CartPole-like: 500, but 10% fall early": (475.0, lambda size: cartpole(0.1, size)),
    "CartPole-like: 500, but 2% fall early": (495.0, lambda size: cartpole(0.02, size)),
    "Success or failure, 90% success": (0.9, lambda size: 1.0 * (rng.random(size) < 0.9)),
}


def main() -> None:
    print("| Returns | Episodes | Student's t | rlpipe |\n|---|---|---|---|")
    for name, (mean, draw) in RETURNS.items():
        for size in (20, 100, 400):
            samples = np.array([draw(size) for _ in range(TRIALS)])
            errors = samples.std(axis=1, ddof=1) / size**0.5
            student = samples.mean(axis=1) - stats.t.ppf(0.95, size - 1) * errors
            ours = np.array([lower_bound(sample.tolist(), 0.95) for sample in samples])
            passed = " | ".join(f"{(bound >= mean).mean():.1%}" for bound in (student, ours))
            print(f"| {name} | {size} | {passed} |")


if __name__ == "__main__":
    main()
