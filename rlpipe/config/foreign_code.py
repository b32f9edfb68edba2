"""Which code from outside rlpipe a config names."""

import re
import shlex
from typing import Any

from rlpipe.config.schema import Config
from rlpipe.config.trainer_keys import sb3_imports

FUNCTION_NAME = re.compile(r"(?!models:)[\w.]+:[\w.]+")  # module:name
_GYMNASIUM_WRAPPER = re.compile(r"gymnasium\.wrappers\.[A-Z]\w*")


def foreign_code(config: Config, training: bool = True) -> list[str]:
    """What the config would import or run beyond rlpipe and Gymnasium, to train or to play."""
    agent, explores = config.agent, training or not config.eval.deterministic
    specs: list[Any] = [config.env.wrappers, config.eval.env.wrappers, agent.network, agent.plug_in]
    specs += [config.exploration.plug_in] if explores else []
    specs += [config.callbacks, config.replay.plug_in] if training else []
    trainer = config.trainer
    specs += [trainer.kwargs] if training and trainer.name == "sb3" else []
    names = foreign_targets(specs)
    if training and trainer.name == "sb3":
        names += sb3_imports(trainer)
    elif training and trainer.command:
        names.append(shlex.join(trainer.command))
    elif training and trainer.target and FUNCTION_NAME.fullmatch(trainer.target):
        names.append(trainer.target)
    if FUNCTION_NAME.fullmatch(baseline := config.gate.baseline or ""):
        names.append(baseline)
    return [config.env.id, *names] if ":" in config.env.id else names


def foreign_targets(node: Any) -> list[str]:
    """Each `_target_` in a part of a config, except for Gymnasium's wrappers."""
    return [name for name in _targets(node) if not _GYMNASIUM_WRAPPER.fullmatch(name)]


def _targets(node: Any) -> list[str]:
    if isinstance(node, dict):
        own = [str(node["_target_"])] if "_target_" in node else []
        return own + _targets(list(node.values()))
    return [name for item in node for name in _targets(item)] if isinstance(node, list) else []
