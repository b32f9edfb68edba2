"""The standard search spaces of Stable-Baselines3's algorithms."""

import inspect
from collections.abc import Mapping
from typing import Any

from rlpipe.algorithms import search


def search_space(algorithm: type, config: Mapping[str, Any]) -> search.Ranges:
    """A range for each of these arguments that the algorithm takes."""
    steps, defaults = search.steps_of(config), default_arguments(algorithm)
    interval = "trainer.kwargs.target_update_interval"
    ranges = {
        "learning_rate": search.step_sizes(steps),
        "gamma": search.discounts(steps),
        "tau": search.rhos(config.get(interval) or defaults.get("target_update_interval") or 1),
    }
    if "exploration_fraction" in defaults:
        ranges["target_update_interval"] = search.log_range(max(steps // 500, 1), steps // 10 + 2)
        ranges["exploration_fraction"] = search.log_range(0.02, 0.6)
        ranges["exploration_final_eps"] = search.log_range(0.005, 0.2)
    if "gae_lambda" in defaults:
        ranges["gae_lambda"] = {"low": 0.8, "high": 1.0}
        ranges["ent_coef"] = {"low": 0.0, "high": 0.02}
        ranges["n_epochs"] = search.log_range(3, 20)
        ranges["clip_range"] = {"low": 0.1, "high": 0.4}
    return {f"trainer.kwargs.{name}": own for name, own in ranges.items() if name in defaults}


def default_arguments(algorithm: type) -> dict[str, Any]:
    """Each argument's default. A subclass with `**kwargs` has its parent's arguments too."""
    found: dict[str, Any] = {}
    for own in (own for own in algorithm.__mro__ if "__init__" in vars(own)):
        parameters = list(inspect.signature(vars(own)["__init__"]).parameters.values())[1:]
        named = [p for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
        found = {p.name: p.default for p in named if not p.name.startswith("_")} | found
        if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters):
            break
    return found
