"""The ranges that algorithms' standard search spaces share, written as in a sweep file."""

from collections.abc import Mapping
from typing import Any

Ranges = dict[str, dict[str, Any]]  # by config key
STEPS_AN_EPISODE = 200  # a guess, for a budget that has only one of the two


def log_range(low: float, high: float) -> dict[str, Any]:
    return {"low": low, "high": high, "log": True}


def step_sizes(steps: int) -> dict[str, Any]:
    """A long run has time for small steps, and more time to be harmed by large ones."""
    return log_range(1e-4, 1e-2) if steps < 500_000 else log_range(2e-5, 2e-3)


def discounts(steps: int) -> dict[str, Any]:
    return {"low": 0.9 if steps < 100_000 else 0.95 if steps < 1_000_000 else 0.98, "high": 0.999}


def rhos(sync_interval: int) -> dict[str, Any]:
    """A target that moves seldom has to move further each time."""
    return log_range(min(sync_interval / 500, 0.05), min(sync_interval / 5, 1.0))


def steps_of(config: Mapping[str, Any]) -> int:
    """About how many steps the budget has."""
    return int(config["train.steps"] or config["train.episodes"] * STEPS_AN_EPISODE)


def exploration(config: Mapping[str, Any]) -> Ranges:
    """The exploration schedule, if the run has one."""
    name, start = config["exploration.name"], config["exploration.start"]
    if name == "none" or not start:
        return {}
    budget = steps_of(config)
    if config["exploration.unit"] == "episode":
        budget = config["train.episodes"] or budget // STEPS_AN_EPISODE
    schedules = ["linear", "cosine", *(["exponential"] if config["exploration.end"] else [])]
    is_noise = name in ("gaussian", "ornstein_uhlenbeck")
    return {
        "exploration.schedule": {"choices": schedules},
        **({"exploration.start": log_range(0.05, 1.0)} if is_noise else {}),
        "exploration.end": log_range(0.01, 0.3) if is_noise else log_range(start / 200, start / 5),
        "exploration.decay": log_range(max(budget // 50, 1), max(budget * 2 // 3, 2)),
    }
