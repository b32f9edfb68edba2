"""Which keys of the trainer, the agent, its replay and its exploration play no part in a run.

This works on plain values, so that it also serves stored configs, which may no longer validate.
"""

from collections.abc import Mapping
from typing import Any

from rlpipe.algorithms.registry import ALGORITHMS
from rlpipe.config.schema import DEFAULTS, GROUPS
from rlpipe.config.trainer_keys import BUILTIN, lacked_by
from rlpipe.core.trees import flatten, is_under

Values = Mapping[str, Any]  # by dotted key

SHAPE_OF_A_SCHEDULE = ("exploration.end", "exploration.decay", "exploration.unit")
_USED_BY_SOME = {key for options in ALGORITHMS.values() for key in options.USES}
_PRIORITIZED = [f"replay.{key}" for key in DEFAULTS["replay"] if key not in ("name", "capacity")]
_EVERY_KEY = flatten(DEFAULTS)
_OPTIONAL = [
    key
    for key in _EVERY_KEY
    if is_under(key, *_USED_BY_SOME, "replay", "exploration")
    and key.removesuffix(".name") not in GROUPS
]


def lacking(values: Values) -> dict[str, list[str]]:
    """The keys and sections that cannot apply, under the choice that lacks them."""
    agent, exploration = values.get("agent.name"), values.get("exploration.name")
    if agent not in ALGORITHMS:
        return {}
    found = {f"agent={agent}": sorted(_USED_BY_SOME - {*ALGORITHMS[agent].USES})}
    is_plug_in = "exploration._target_" in values
    if exploration != "ornstein_uhlenbeck" or is_plug_in:
        is_on = exploration != "none" or is_plug_in
        owner = f"{agent} with exploration={exploration}"
        found[owner] = ["exploration.theta" if is_on else "exploration"]
    if values.get("replay.name") == "uniform":
        found["replay=uniform"] = _PRIORITIZED
    return found


def inapplicable(values: Values) -> dict[str, str]:
    """Each key that can only have its default, with the reason."""
    of_the_agent = {
        key: f"{owner} has no such option"
        for owner, sections in reversed(lacking(values).items())
        for key in _OPTIONAL
        if is_under(key, *sections)
    }
    trainer = values.get("trainer.name", BUILTIN)
    lacked = lacked_by(trainer)
    keys = [key for key in {**_EVERY_KEY, **values} if is_under(key, *lacked)]
    return of_the_agent | dict.fromkeys(keys, f"trainer={trainer} has no such option")


def idle(values: Values) -> dict[str, str]:
    """Each key that may have any value, but that other values switch off, with the reason."""
    found: dict[str, str] = {}
    if values.get("exploration.schedule") == "constant":
        found |= dict.fromkeys(SHAPE_OF_A_SCHEDULE, "exploration.schedule is constant")
    options = ALGORITHMS.get(values.get("agent.name", ""))
    if options and "agent._target_" not in values:  # a plug-in may use any of them
        own = {k: values[f"agent.{k}"] for k in options.model_fields if f"agent.{k}" in values}
        for keys, reason in options.model_construct(**own).idle_keys():
            found |= {f"agent.{key}": reason for key in keys}
    return found


def unused(values: Values) -> dict[str, str]:
    return idle(values) | inapplicable(values)
