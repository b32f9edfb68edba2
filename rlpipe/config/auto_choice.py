"""Replaces `agent=auto` with an agent and its settings, around the keys that the user gave."""

from collections.abc import Callable, Collection
from dataclasses import replace

from rlpipe.algorithms.auto.rules import Candidate, Problem, candidates, typical_length
from rlpipe.config.coherence import changed_keys, refuse_what_the_agent_lacks
from rlpipe.config.schema import DEFAULTS
from rlpipe.config.settings import Settings
from rlpipe.config.unused_keys import unused
from rlpipe.core.errors import ConfigError
from rlpipe.core.protocols import State
from rlpipe.core.trees import flatten, is_under
from rlpipe.envs.actions import NO_AGENT_FITS
from rlpipe.envs.shape import Shape

ShapeOf = Callable[[Settings], Shape]  # makes the environment, so it runs the user's code


def with_agent_chosen(
    settings: Settings, shape_of: ShapeOf, given: Collection[str] = (), earlier: State | None = None
) -> Settings:
    """The settings as they are, unless they say `agent=auto`.

    `given` is further keys of the user's. `earlier` is the choice of a run that is going on, which
    stands whatever has become of the budget or the rules.
    """
    config = settings.config
    if config.agent.name != "auto" or not config.trainer.is_builtin:
        return settings
    foreign = flatten(config.agent.foreign_keys, "agent.")
    theirs = {*given, *settings.given, *changed_keys(config, *DEFAULTS), *foreign} - {"agent.name"}
    if earlier:
        return _applied(settings, earlier, theirs)
    shape, values = shape_of(settings), config.flat() | foreign
    budget = config.train.budget
    steps = budget.steps or (budget.episodes or 1) * typical_length(shape.episode_steps)
    own = {key: values[key] for key in theirs if key in values}
    if not (options := candidates(Problem(*shape, steps, own))):
        raise ConfigError(
            f"agent=auto cannot act in {config.env.id}, whose actions are {shape.actions}. "
            f"{NO_AGENT_FITS}"
        )
    refusals: list[ConfigError] = []
    for candidate in options:
        if refusals:
            cause = str(refusals[0]).split(". ")[0].rstrip(".")  # without its advice
            why = f"{options[0].agent} does not go with your keys ({cause})"
            candidate = candidate._replace(why=why)
        try:
            chosen = _applied(settings, _as_choice(candidate), theirs)
            refuse_what_the_agent_lacks(chosen.config)
        except ConfigError as refusal:
            refusals.append(refusal)
        else:
            return chosen
    raise ConfigError(f"agent=auto chose {options[0].agent}. {refusals[0]}")


def _as_choice(candidate: Candidate) -> State:
    """As `run.json` and `result.json` have it."""
    settings = [
        {"key": key, "value": value, "why": rule.why}
        for rule in candidate.rules
        for key, value in rule.values.items()
    ]
    return {"agent": candidate.agent, "why": candidate.why, "settings": settings}


def _applied(settings: Settings, choice: State, theirs: Collection[str]) -> Settings:
    """The settings with the choice, less what the user gave, and what that leaves unused."""
    name = {"agent.name": choice["agent"]}
    values = {
        own["key"]: own["value"] for own in choice["settings"] if not _is_given(own["key"], theirs)
    }
    idle = unused(settings.with_values(name | values).config.flat())
    values = {key: value for key, value in values.items() if key not in idle}
    used = choice | {"settings": [own for own in choice["settings"] if own["key"] in values]}
    return replace(settings.with_values(name | values), auto=used)


def _is_given(key: str, theirs: Collection[str]) -> bool:
    """A schedule may be given whole, as by `schedules.step_size=null`."""
    is_in_their_schedule = is_under(key, "schedules") and key.rpartition(".")[0] in theirs
    return is_in_their_schedule or any(is_under(own, key) for own in theirs)
