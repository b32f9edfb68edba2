"""Which code from outside rlpipe a config names."""

import re
import shlex
from typing import Any

from rlpipe.config.schema import Config
from rlpipe.config.trainer_keys import TrainerSection, names_a_class
from rlpipe.core.trees import flatten

FUNCTION_NAME = re.compile(r"(?!models:)[\w.]+:[\w.]+")  # module:name
_IN_SB3_OR_TORCH = re.compile(
    r"(torch\.(nn|optim)|stable_baselines3|sb3_contrib)[.:][\w.:]+|(nn\.)?[\w-]+"
)
_GYMNASIUM_WRAPPER = re.compile(r"gymnasium\.wrappers\.[A-Z]\w*")


def foreign_code(config: Config, training: bool = True) -> list[str]:
    """What the config would import or run beyond rlpipe and Gymnasium, to train or to play."""
    agent, explores = config.agent, training or not config.eval.deterministic
    specs: list[Any] = [config.env.wrappers, config.eval.env.wrappers, agent.network, agent.plug_in]
    specs += [config.exploration.plug_in] if explores else []
    specs += [config.callbacks, config.replay.plug_in] if training else []
    trainer = config.trainer
    names = foreign_targets(specs)
    if training and trainer.name == "sb3":
        names += sb3_code(trainer)
    elif training and trainer.command:
        names.append(shlex.join(trainer.command))
    elif training and trainer.target and FUNCTION_NAME.fullmatch(trainer.target):
        names.append(trainer.target)
    if FUNCTION_NAME.fullmatch(baseline := config.gate.baseline or ""):
        names.append(baseline)
    return [config.env.id, *names] if ":" in config.env.id else names


def sb3_code(section: TrainerSection) -> list[str]:
    """What `trainer=sb3` would import from outside SB3 and torch."""
    classes = [x for key, x in flatten(section.kwargs).items() if names_a_class(key)]
    named = [
        name for name in (section.algorithm, section.policy, *classes) if isinstance(name, str)
    ]
    return [n for n in named if not _IN_SB3_OR_TORCH.fullmatch(n)] + foreign_targets(section.kwargs)


def foreign_targets(node: Any) -> list[str]:
    """Each `_target_` in a part of a config, except for Gymnasium's wrappers."""
    return [name for name in _targets(node) if not _GYMNASIUM_WRAPPER.fullmatch(name)]


def _targets(node: Any) -> list[str]:
    if isinstance(node, dict):
        own = [str(node["_target_"])] if "_target_" in node else []
        return own + _targets(list(node.values()))
    return [name for item in node for name in _targets(item)] if isinstance(node, list) else []
