"""Tries a policy on one observation, so that a misfit is refused before any work is done."""

from rlpipe.core import user_log
from rlpipe.core.errors import ConfigError
from rlpipe.core.policy import Policy, PolicyInputs
from rlpipe.core.seeds import generator
from rlpipe.envs.beneath import BENEATH
from rlpipe.envs.generators import globals_put_back
from rlpipe.envs.make import Env
from rlpipe.envs.masks import MaskReader


def try_first_action(policy: Policy, name: str, env: Env) -> None:
    """Raises `ConfigError` if it cannot act after a reset. `policy.check` must have seen `env`."""
    with globals_put_back(), user_log.muted():
        observation, info = env.reset(seed=0, options=None)
        info.pop(BENEATH, None)
        masks = [MaskReader(env).read(observation, info)] if policy.needs_masks else None
        rngs = [generator(0, "actions")]
        try:
            policy.act(PolicyInputs([observation], [info], [None], masks, None, rngs))
        except (LookupError, TypeError, ValueError) as error:
            if isinstance(error, ConfigError):
                raise
            raise ConfigError(
                f"{name} fails on an observation in {env.observation_space}: "
                f"{type(error).__name__}: {error}"
            ) from error
