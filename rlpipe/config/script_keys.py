"""What the rest of a config has to fit with `trainer=script`."""

from collections.abc import Collection, Iterator

from omegaconf import DictConfig, OmegaConf

from rlpipe.config.schema import DEFAULTS, Config
from rlpipe.core.errors import ConfigError
from rlpipe.core.trees import flatten, is_under

UNNAMED_ENV = "(unnamed)"
_OWN_PLACEHOLDERS = ("out", "here", "seed", "steps")


def forget_default_env(composed: DictConfig, given: Collection[str]) -> None:
    """A script chooses its own environment, so the default `env.id` would be a false claim."""
    tree = OmegaConf.to_container(composed)
    assert isinstance(tree, dict)
    values = flatten(tree)
    is_default = values.get("env.id") == DEFAULTS["env"]["id"] and not is_under("env.id", *given)
    if is_default and str(values.get("trainer.name")).lower() == "script":
        composed.env.id = UNNAMED_ENV


def refuse_what_a_script_cannot_do(config: Config) -> None:
    trainer, gate = config.trainer, config.gate
    if taken := [name for name in _OWN_PLACEHOLDERS if name in trainer.kwargs]:
        raise ConfigError(
            f"trainer.kwargs.{taken[0]}: {{{taken[0]}}} is rlpipe's to fill in. "
            f"To pass it on, put --{taken[0]} and {{{taken[0]}}} in trainer.command."
        )
    texts = *(trainer.command or ()), trainer.folder, trainer.policy_file or ""
    if not config.train.steps and any("{steps}" in text for text in texts):
        raise ConfigError("train.steps is needed, to fill in {steps}.")
    if trainer.policy_file and config.env.id == UNNAMED_ENV:
        raise ConfigError("env.id is needed with trainer.policy_file: the gate plays it there.")
    for_a_policy = {
        "gate.min_return": gate.min_return is not None,
        "gate.require": gate.require,
        "gate.baseline": gate.baseline,
        "publish.model_name": config.publish.model_name,
        "eval.metric": config.eval.metric != "return",
        "eval.video": config.eval.video,
    }
    if not trainer.policy_file and (keys := [key for key, on in for_a_policy.items() if on]):
        raise ConfigError(
            f"{', '.join(keys)}: there is no policy to play, and a score from training cannot "
            "stand in for one. Name the file that the script saves in trainer.policy_file."
        )


def values_not_passed_on(config: Config, given: Collection[str]) -> Iterator[str]:
    """A warning for a seed or a budget that the script never hears of."""
    wanted = {"seed": "seed" in given, "train.steps": config.train.steps}
    for key, is_set in wanted.items():
        placeholder = f"{{{key.removeprefix('train.')}}}"
        if is_set and not any(placeholder in word for word in config.trainer.command or ()):
            yield f"{key} does not reach the script, since trainer.command has no {placeholder}."
