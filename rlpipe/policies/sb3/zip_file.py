"""Reads the policy out of an ordinary SB3 `.zip`, which holds pickles."""

import logging
import pickle
from pathlib import Path
from typing import Any

from stable_baselines3.common.save_util import load_from_zip_file

from rlpipe.core.errors import ConfigError
from rlpipe.core.policy import TrustAll
from rlpipe.policies.sb3.policy import SB3Policy, describe_for_sb3, normalizer_of, recipe_of

# Functions, which may not load under another Python, and are not needed to act.
_UNREAD = dict.fromkeys(("lr_schedule", "learning_rate", "clip_range", "exploration_schedule"))

log = logging.getLogger(__name__)


def normalizer_path(model: Path) -> Path:
    """Where `export` puts a model's `VecNormalize`."""
    return model.with_suffix(".vecnormalize.pkl")


def read_zip(path: Path) -> SB3Policy:
    """Call it only for a file that the user trusts."""
    try:
        loaded: Any = load_from_zip_file(path, custom_objects=_UNREAD, device="cpu")
        data, parameters, _ = loaded
        policy = SB3Policy(
            step=int(data["num_timesteps"]),
            recipe=recipe_of(data["policy_class"], data["policy_kwargs"], data["use_sde"]),
            weights={name: own.numpy() for name, own in parameters["policy"].items()},
            observation_space=describe_for_sb3(data["observation_space"]),
            action_space=describe_for_sb3(data["action_space"]),
            normalizer=normalizer_of(normalizer := _normalizer_beside(path)),
            exploration_rate=float(data.get("exploration_rate", 0)),
            trusted=TrustAll(),
        )
    except Exception as error:  # unpickling can fail in any way
        cause = f"{type(error).__name__}: {error}"
        raise ConfigError(f"{path} cannot be read as a Stable-Baselines3 model. {cause}") from error
    # An on-policy model keeps a raw observation only under VecNormalize. Others always do.
    if normalizer is None and "gae_lambda" in data and data.get("_last_original_obs") is not None:
        log.warning(
            "%s was trained under VecNormalize. If that normalised observations, put its file "
            "beside the model, as %s.",
            path,
            normalizer_path(path).name,
        )
    return policy


def _normalizer_beside(model: Path) -> Any:
    """The statistics of `VecNormalize`, from where rlpipe, RL Zoo or SB3's examples put them."""
    names = ("vecnormalize.pkl", "vec_normalize.pkl")
    places = [normalizer_path(model), *(model.with_name(name) for name in names)]
    places.append(model.with_suffix("") / names[0])
    if model.name == "best_model.zip":  # RL Zoo's, beside a folder named after the environment
        places += model.parent.glob(f"*/{names[0]}")
    if path := next(filter(Path.is_file, places), None):
        if path != places[0]:  # the others are not certainly this model's
            log.warning("%s normalises observations as %s says.", model.name, path)
        return pickle.loads(path.read_bytes())
    return None
