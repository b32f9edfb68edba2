"""No option is silently ignored: it is refused if it cannot apply, and warned of if idle."""

from collections.abc import Collection, Iterator, Sequence

from rlpipe.algorithms.registry import ALGORITHMS
from rlpipe.config import script_keys, unused_keys
from rlpipe.config.agent_keys import ONCE_SHARED, own_keys
from rlpipe.config.extension_needs import idle_with_extensions, refuse_extensions_that_do_not_fit
from rlpipe.config.origin import PACKAGED, Origin
from rlpipe.config.schema import DEFAULTS, Config
from rlpipe.config.trainer_keys import FOR_OWN_AGENTS, lacked_by
from rlpipe.core.errors import ConfigError
from rlpipe.core.trees import flatten, is_under


def refuse_what_the_trainer_lacks(config: Config, origin: Origin | None) -> None:
    """Refuses keys that cannot apply to this trainer, and options that do not go together."""
    name = config.trainer.name
    if config.trainer.is_builtin:
        if keys := changed_keys(config, *lacked_by(name)):
            raise ConfigError(
                f"{', '.join(keys)}: choose a trainer that has it, as in trainer=sb3."
            )
    elif name != "fixed" or not (origin and origin.experiment):  # it may borrow an experiment
        _refuse_keys_of_other_trainers(config, origin or Origin(frozenset()))
    if config.trainer.is_script:
        script_keys.refuse_what_a_script_cannot_do(config)
    if config.publish.model_name and not config.tracking.enabled:
        raise ConfigError(
            "publish.model_name needs tracking.enabled=true: the registry is MLflow's."
        )
    if config.publish.model_name and config.gate.has_bar and not config.gate.episodes:
        raise ConfigError(
            "gate.episodes=0 would publish without asking gate.baseline, gate.min_return or "
            "gate.require."
        )


def _refuse_keys_of_other_trainers(config: Config, origin: Origin) -> None:
    name = config.trainer.name
    keys = [key for key in sorted(origin.given) if is_under(key, *FOR_OWN_AGENTS)]
    if origin.experiment and config.agent.name == "auto":  # such a file prefers no algorithm
        keys = [key for key in keys if key != "agent.name"]
    if "extensions.curriculum.enabled" in keys:  # choosing one gives the switches of all
        keys = [key for key in keys if not is_under(key, "extensions")] + ["extensions"]
    if origin.experiment and (PACKAGED / "exp" / f"{origin.experiment}.yaml").is_file():
        keys.append(f"+exp={origin.experiment}")
    if keys:
        raise ConfigError(
            f"{', '.join(key.removesuffix('.name') for key in keys)}: that is for rlpipe's own "
            f"agents. trainer={name} takes its settings from trainer.kwargs."
            + (f" See also the experiment {origin.experiment}." if origin.experiment else "")
        )
    if config.env.action_mask and "env.action_mask" in lacked_by(name):
        raise ConfigError(
            f"env.action_mask: with trainer={name}, your own code chooses the actions. "
            "agent=ppo and agent=dqn obey a mask."
        )
    if keys := changed_keys(config, *{*lacked_by(name)} - {*FOR_OWN_AGENTS}):
        raise ConfigError(f"{', '.join(keys)}: trainer={name} has no such option.")


def refuse_what_the_agent_lacks(config: Config) -> None:
    """Refuses keys that cannot apply to this agent, replay buffer or exploration.

    It is apart from `validate`, so that an agent that does not fit the actions is reported first.
    """
    if not config.trainer.is_builtin:
        return
    agent, exploration = config.agent, config.exploration
    foreign = [
        f"agent.{key}"
        for key, value in agent.foreign_keys.items()
        if key not in ONCE_SHARED or value != ONCE_SHARED[key]
    ]
    for owner, sections in unused_keys.lacking(config.flat()).items():
        keys = (foreign if owner == f"agent={agent.name}" else []) + changed_keys(config, *sections)
        if keys:
            raise ConfigError(
                f"{', '.join(keys)}: {owner} has no such option. Leave it out, "
                f"and use no +exp that sets it.{_who_has(keys[0])}"
            )
    for section in ("agent", "exploration"):
        if config.env.action_mask and getattr(config, section).plug_in:
            raise ConfigError(
                f"env.action_mask: {section}._target_ chooses actions without one. agent=dqn and "
                "agent=ppo obey a mask, with rlpipe's own exploration."
            )
    agent.check(config.flat())
    _refuse_schedules_that_do_not_fit(config)
    refuse_extensions_that_do_not_fit(config)
    for name, section in config.extensions:
        if section.enabled is None and (keys := changed_keys(config, f"extensions.{name}")):
            raise ConfigError(f"{', '.join(keys)}: {name} is off. Add +extensions=[{name}].")
    is_random = agent.samples_actions or agent.plug_in or exploration.is_on
    if not (is_random or config.eval.deterministic):
        raise ConfigError(
            f"eval.deterministic: {agent.name} with exploration=none is always greedy."
        )


def _refuse_schedules_that_do_not_fit(config: Config) -> None:
    agent = config.agent
    for key, own in config.schedules.items():
        if key not in agent.SCHEDULED:
            raise ConfigError(
                f"schedules.{key}: agent={agent.name} can schedule only "
                f"{', '.join(agent.SCHEDULED)}."
            )
        if own.schedule == "exponential" and not (getattr(agent, key) and own.end):
            raise ConfigError(
                f"agent.{key} and schedules.{key}.end must be above 0 for an exponential schedule."
            )


def _who_has(key: str) -> str:
    section, _, name = key.partition(".")
    owners = [f"agent={own}" for own in ALGORITHMS if section == "agent" and name in own_keys(own)]
    return f" It is for {' and '.join(owners)}." if 0 < len(owners) < 3 else ""


def idle_keys(config: Config, given: Collection[str] = ()) -> Iterator[str]:
    """A warning for each key that is set but has no effect, and if nothing would be learned.

    `given` is the keys that the user set, perhaps to their defaults.
    """
    agent, train, stop = config.agent, config.train, config.early_stop
    if not config.trainer.is_builtin:
        lacked = lacked_by(config.trainer.name)
        if keys := sorted(key for key in given if is_under(key, *lacked)):
            yield f"{', '.join(keys)}: no effect with trainer={config.trainer.name}."
        if config.trainer.is_script:
            yield from script_keys.values_not_passed_on(config, given)
        given = ()
    elif train.steps and train.steps <= train.warmup_steps:
        yield (
            f"train.steps={train.steps} ends within train.warmup_steps={train.warmup_steps}, "
            "so nothing is learned."
        )
    bar = config.gate.require.get(config.eval.metric)
    if bar and getattr(bar, "min" if config.eval.goal == "max" else "max") is None:
        yield (
            f"eval.goal={config.eval.goal} chooses the policy that is furthest from "
            f"gate.require.{config.eval.metric}."
        )
    yield from agent.warnings(config.flat())
    if foreign := [f"agent.{key}" for key in agent.foreign_keys]:
        yield f"{', '.join(foreign)}: no effect, since agent={agent.name} has no such option."
    for key, reason in unused_keys.unused(config.flat()).items():
        if key in given and not changed_keys(config, key):  # another value is refused, or warned of
            yield f"{key}: no effect, since {reason}."

    conditions: list[tuple[bool, str, Sequence[str]]] = [
        (
            config.exploration.schedule == "constant",
            "exploration.schedule is constant",
            unused_keys.SHAPE_OF_A_SCHEDULE,
        ),
        (
            not config.eval.enabled,
            "evaluation is off",
            ("eval.unit", "checkpoint.keep_best"),
        ),
        (
            not config.eval.enabled and stop.monitor != "train",
            "evaluation is off",
            ("eval.metric", "eval.goal"),
        ),
        (
            not config.eval.enabled and stop.watches_evaluations,
            "evaluation is off",
            ("early_stop",),
        ),
        (
            not config.eval.enabled and not config.gate.episodes,
            "evaluation and the gate are off",
            ("eval.env", "eval.deterministic"),
        ),
        (
            not config.gate.episodes,
            "gate.episodes is 0",
            (
                "gate.min_return",
                "gate.worst_return",
                "gate.require",
                "gate.confidence",
                "gate.baseline",
                "gate.env",
            ),
        ),
        (
            not config.trainer.gives_policy,
            "trainer.policy_file is not set",
            ("gate", "eval.env", "eval.deterministic", "env.wrappers", "env.metrics"),
        ),
        (not config.gate.baseline, "gate.baseline is not set", ("gate.margin",)),
        (not config.publish.model_name, "publish.model_name is not set", ("publish.alias",)),
        (not config.weights.persist, "weights.persist is not set", ("weights.dir",)),
        (
            stop.reward_threshold is None,
            "early_stop.reward_threshold is not set",
            ("early_stop.confirmations", *([] if stop.patience else ["early_stop.monitor"])),
        ),
        (stop.patience is None, "early_stop.patience is not set", ("early_stop.min_improvement",)),
        *((True, why, [f"agent.{key}" for key in keys]) for keys, why in agent.idle_keys()),
        (
            not config.env.subprocess and agent.workers == 1,
            "there are no worker processes",
            ("env.worker_timeout",),
        ),
        (not config.env.subprocess, "env.subprocess is off", ("env.processes",)),
        (
            config.env.subprocess and (config.env.processes or 0) > config.env.num_envs,
            "it is more than env.num_envs",
            ("env.processes",),
        ),
        (not config.checkpoint.every, "checkpoint.every is 0", ("checkpoint.unit",)),
    ]
    for key, own in config.schedules.items():
        if own.end == getattr(agent, key, None):
            yield f"schedules.{key}: no effect, since it ends at agent.{key}, where it starts."
    if agent.name == "auto" and config.trainer.name not in ("builtin", "fixed"):
        yield f"agent=auto: no effect, since trainer={config.trainer.name} trains instead."
    gate = config.extensions.expert_gate
    if gate.enabled and gate.shrink_inputs and not agent.layer_norm:
        yield "extensions.expert_gate.shrink_inputs weakens every input. Set agent.layer_norm=true."
    for key, reason in idle_with_extensions(config):
        yield f"{key}: no effect, since {reason}."
    for holds, reason, sections in conditions:
        if holds and (keys := changed_keys(config, *sections)):
            yield f"{', '.join(keys)}: no effect, since {reason}."


def changed_keys(config: Config, *sections: str) -> list[str]:
    """The keys in these sections whose values are not their defaults."""
    defaults = flatten({**DEFAULTS, "agent": own_keys(config.agent.name)})
    values = config.flat()
    return [key for key in values if values[key] != defaults.get(key) and is_under(key, *sections)]
