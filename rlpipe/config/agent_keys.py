"""The `agent` section, whose keys and defaults depend on the algorithm that it names."""

from typing import Annotated, Any, Literal

from omegaconf import MISSING, DictConfig, OmegaConf, open_dict
from pydantic import BaseModel

from rlpipe.algorithms.options import AgentOptions
from rlpipe.algorithms.registry import ALGORITHMS
from rlpipe.core.fields import AnyCase, added_keys

AGENT_KEYS = tuple({key: None for options in ALGORITHMS.values() for key in options.model_fields})
# Hydra is told of every algorithm's keys, but of no values, until the algorithm is known. The
# exception is a list that an override may index, as in `agent.hidden.0=32`.
HYDRAS_AGENT_SECTION = {
    **dict.fromkeys(AGENT_KEYS, MISSING),
    "name": "dqn",
    "hidden": AgentOptions.model_fields["hidden"].default,
}
# rlpipe 0.1.0 stored all of these keys for every agent. It let any agent be given them at these
# values, and gave none of them to a plug-in. So that stays true.
ONCE_SHARED = {
    **{"target_sync_interval": 1, "rho": 1.0, "n_step": 1, "num_workers": 1, "update_interval": 5},
    **{"double": False, "dueling": False, "noisy": False, "categorical": False},
    **{"atom_size": 51, "v_min": 0.0, "v_max": 200.0},
    **{"policy_delay": 2, "target_noise": 0.2, "target_noise_clip": 0.5},
    **{"rollout_steps": 2048, "epochs": 10, "clip_range": 0.2, "gae_lambda": 0.95},
    "entropy_weight": 0.0,
}


class _Choice(BaseModel):
    name: Annotated[Literal[*ALGORITHMS], AnyCase] = "dqn"  # type: ignore[valid-type]


def agent_options(values: Any) -> AgentOptions:
    """Validates the section as its algorithm's options, and sets other algorithms' keys aside."""
    name = _Choice.model_validate(values).name
    known = ONCE_SHARED if "_target_" in values else AGENT_KEYS
    foreign = {k: v for k, v in values.items() if k in known and k not in own_keys(name)}
    own = {key: value for key, value in values.items() if key not in foreign}
    options = ALGORITHMS[name].model_validate({**own, "name": name})
    options.foreign_keys.update(foreign)
    return options


def own_keys(name: str) -> dict[str, Any]:
    """An algorithm's keys with their defaults, or nothing if there is no such algorithm."""
    if (options := ALGORITHMS.get(name.lower())) is None:
        return {}
    return {key: field.default for key, field in options.model_fields.items()} | {"name": name}


def fill_in_agent_defaults(composed: DictConfig) -> None:
    """Gives the keys that nothing has set their algorithm's defaults, and removes the others."""
    if not isinstance(section := composed.get("agent"), DictConfig):
        return
    name = str(section.get("name"))
    defaults = own_keys(name)
    if defaults and "_target_" in section:  # a plug-in may have its own default for one of these
        for added in added_keys(ALGORITHMS[name.lower()]):
            del defaults[added]
    with open_dict(section):
        for key in [key for key in section if OmegaConf.is_missing(section, key)]:
            if key in defaults:
                section[key] = defaults[str(key)]
            else:
                del section[key]
