"""The part of an experiment that is the same for every trainer: its environment and its budget."""

from typing import Any

from rlpipe.config.schema import DEFAULTS
from rlpipe.core.errors import ConfigError
from rlpipe.zoo.draft import Draft
from rlpipe.zoo.entries import is_atari
from rlpipe.zoo.recipes import Recipe

_EVALUATIONS = 20  # in a run, unless rlpipe's default gives fewer
_GYMNASIUM = "gymnasium.wrappers"


def add(draft: Draft, recipe: Recipe, env_id: str) -> None:
    normalize = recipe.normalize
    draft.values |= {
        "env.id": env_id,
        "env.kwargs": dict(recipe.env_kwargs),
        "env.wrappers": [],
        "env.num_envs": recipe.n_envs,
        "env.normalize_observations": normalize.norm_obs,
        "env.normalize_rewards": normalize.norm_reward,
        "train.steps": recipe.n_timesteps,
        "eval.every": max(recipe.n_timesteps // _EVALUATIONS, DEFAULTS["eval"]["every"]),
    }
    for key, value in normalize.others.items():
        draft.leave_out(f"normalize.{key}", value)
    for wrapper in recipe.env_wrapper:
        _add_wrapper(draft, *_name_and_arguments(wrapper))
    if recipe.frame_stack:
        _stack_frames(draft, recipe.frame_stack, recipe.has_cnn)


def _name_and_arguments(wrapper: Any) -> tuple[str, dict[str, Any]]:
    if isinstance(wrapper, dict) and len(wrapper) == 1:
        ((name, arguments),) = wrapper.items()
    else:
        name, arguments = wrapper, None
    if not (isinstance(name, str) and "." in name and isinstance(arguments, dict | None)):
        raise ConfigError(
            "env_wrapper: each is module.Class, with any arguments indented further below it."
        )
    return name, dict(arguments or {})


def _add_wrapper(draft: Draft, name: str, arguments: dict[str, Any]) -> None:
    wrappers, own_name = draft.values["env.wrappers"], name.rpartition(".")[2]
    if own_name == "AtariWrapper" and not arguments and is_atari(draft.values["env.id"]):
        # SB3's own goes on with a game when it is reset, so an episode could not be replayed.
        wrappers.append({"_target_": f"{_GYMNASIUM}.AtariPreprocessing"})
        draft.values["env.kwargs"].setdefault("frameskip", 1)
        draft.values["env.reward_clip"] = [-1, 1]
        instead = "The rest of it is AtariPreprocessing and env.reward_clip."
        draft.leave_out(
            "env_wrapper", "AtariWrapper's FIRE at a reset and end at a lost life", instead
        )
    elif own_name == "TimeLimit" and not wrappers and "max_episode_steps" in arguments:
        draft.values["env.step_limit"] = arguments["max_episode_steps"]
    elif name.startswith(f"{_GYMNASIUM}."):  # whose modules have been renamed
        wrappers.append({"_target_": f"{_GYMNASIUM}.{own_name}", **arguments})
    else:
        wrappers.append({"_target_": name, **arguments})
        draft.notes.append(f"Training imports {name}, so {name.split('.')[0]} must be installed.")


def _stack_frames(draft: Draft, count: int, has_cnn: bool) -> None:
    """RL Zoo joins frames along their channels, and Gymnasium along a new first axis."""
    wrappers = draft.values["env.wrappers"]
    if has_cnn and "trainer" in draft.groups:  # SB3's CNN takes three axes, so frames need two
        last = wrappers[-1]["_target_"] if wrappers else ""
        if not last.endswith(("GrayscaleObservation", "AtariPreprocessing")):
            draft.leave_out("frame_stack", count, "SB3 takes a stack only of grey frames.")
            return
        wrappers[-1].pop("keep_dim", None)
    own = {"stack_size": count, "padding_type": "zero"}
    wrappers.append({"_target_": f"{_GYMNASIUM}.FrameStackObservation", **own})
