"""Where a config does not suit what the probe found in its environment."""

import logging

from rlpipe.config.schema import Config
from rlpipe.core.policy import Policy
from rlpipe.core.result import Note
from rlpipe.envs.make import FALLBACK_STEP_LIMIT
from rlpipe.runner.assembly.environments import Environments

_WAYS_TO_MASK = {
    "builtin": "env.action_mask=true",
    "sb3": "env.action_mask=true and trainer.algorithm=MaskablePPO",
}

log = logging.getLogger(__name__)


def warn_about(environments: Environments) -> None:
    for find in (_limit_warning, sharing_warning, mask_warning):
        if warning := find(environments):
            log.warning("%s", warning)


def _limit_warning(environments: Environments) -> str | None:
    env = environments.config.env
    if not environments.is_open_ended:
        return None
    if env.vector:
        return f"{env.id} has no step limit, so it must end its episodes itself."
    return (
        f"{env.id} has no step limit, so training cuts episodes at {FALLBACK_STEP_LIMIT} steps. "
        "See env.step_limit."
    )


def sharing_warning(environments: Environments) -> str | None:
    env = environments.config.env
    shared = f"The instances of {env.id} share their state, so"
    if environments.takes_turns and not env.single_instance:
        return f"{shared} training and evaluation take turns, as with env.single_instance=true."
    is_apart = env.subprocess or env.vector
    if environments.training_traits.shares_state and env.num_envs > 1 and not is_apart:
        return f"{shared} each moves the others' episodes. Set env.subprocess=true."
    return None


def mask_warning(environments: Environments) -> str | None:
    config = environments.config
    is_unused = environments.training_traits.has_mask and not config.env.action_mask
    if not (is_unused and config.trainer.is_builtin and _way_to_mask(config)):
        return None
    return (
        f"{config.env.id} has an action mask. Set env.action_mask=true, or its step() "
        "must take any action."
    )


def notes_on_masks(environments: Environments, policy: Policy) -> list[Note]:
    """A note if the environment has a mask that this trained policy does not obey."""
    way = _way_to_mask(environments.config)
    if policy.needs_masks or not (way and environments.training_traits.has_mask):
        return []
    text = "The environment has an action mask, which this run does not use."
    return [Note("unused_mask", f"{text} Set {way} to take only the actions that it allows.")]


def _way_to_mask(config: Config) -> str | None:
    """The keys that turn masks on. None if the user's code acts, since it may read them."""
    is_plug_in = config.agent.plug_in or config.exploration.plug_in
    return None if is_plug_in else _WAYS_TO_MASK.get(config.trainer.name)
