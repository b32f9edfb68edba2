"""No option is silently ignored: it is refused if it cannot apply, and warned of if idle."""

from collections.abc import Iterator

from rlpipe.config.algorithms import ALGORITHMS
from rlpipe.config.extension_needs import idle_with_extensions, refuse_extensions_that_do_not_fit
from rlpipe.config.schema import DEFAULTS, Config
from rlpipe.core.errors import ConfigError
from rlpipe.core.trees import flatten, is_under

_DEFAULT_VALUES = flatten(DEFAULTS)
_SOME_AGENTS_KEYS = {key for algorithm in ALGORITHMS.values() for key in algorithm.own_keys}


def refuse_what_the_agent_lacks(config: Config) -> None:
    """Apart from `validate`, so that an agent that does not fit the actions is reported first."""
    agent, exploration = config.agent.name, config.exploration.name
    lacking = {f"agent={agent}": sorted(_SOME_AGENTS_KEYS - {*ALGORITHMS[agent].own_keys})}
    if exploration != "ornstein_uhlenbeck" or config.exploration.plug_in:
        keys = ["exploration.theta" if config.exploration.is_on else "exploration"]
        lacking[f"{agent} with exploration={exploration}"] = keys
    if agent == "ppo" and config.exploration.plug_in:
        lacking["ppo, which learns from its own actions,"] = ["exploration._target_"]
    if config.replay.name == "uniform":
        lacking["replay=uniform"] = [f"replay.{k}" for k in DEFAULTS["replay"] if k != "capacity"]
    if config.agent.num_workers > 1:
        lacking["an agent with several workers"] = ["env.normalize_observations"]
    for owner, sections in lacking.items():
        if keys := _changed(config, *sections):
            raise ConfigError(
                f"{', '.join(keys)}: {owner} has no such option. Leave it at its default, "
                "and use no +exp that sets it."
            )
    refuse_extensions_that_do_not_fit(config)
    for name, section in config.extensions:
        if section.enabled is None and (keys := _changed(config, f"extensions.{name}")):
            raise ConfigError(f"{', '.join(keys)}: {name} is off. Add +extensions=[{name}].")
    if config.publish.model_name and not config.tracking.enabled:
        raise ConfigError(
            "publish.model_name needs tracking.enabled=true: the registry is MLflow's."
        )
    has_bar = config.gate.baseline or config.gate.min_return is not None
    if config.publish.model_name and has_bar and not config.gate.episodes:
        raise ConfigError(
            "gate.episodes=0 would publish without asking gate.baseline or gate.min_return."
        )
    if agent == "ppo" and config.train.batch_size > config.agent.rollout_steps:
        raise ConfigError("train.batch_size must be at most agent.rollout_steps.")
    is_stochastic = ALGORITHMS[agent].is_stochastic or config.agent.noisy or config.agent.plug_in
    if not (is_stochastic or config.exploration.is_on or config.eval.deterministic):
        raise ConfigError(f"eval.deterministic: {agent} with exploration=none is always greedy.")


def idle_keys(config: Config) -> Iterator[str]:
    """A warning for each."""
    train, stop, rollout = config.train, config.early_stop, config.agent.rollout_steps
    nothing_learned = f"train.steps={train.steps} ends within {{}}, so nothing is learned."
    if train.steps and train.steps <= train.warmup_steps:
        yield nothing_learned.format(f"train.warmup_steps={train.warmup_steps}")
    if config.agent.name == "ppo" and train.steps and train.steps < train.warmup_steps + rollout:
        yield nothing_learned.format(f"the first agent.rollout_steps={rollout}")

    conditions = [
        (
            config.exploration.schedule == "constant",
            "exploration.schedule is constant",
            ("exploration.end", "exploration.decay", "exploration.unit"),
        ),
        (
            not config.eval.enabled,
            "evaluation is off",
            ("eval.unit", "checkpoint.keep_best", *["early_stop"] * stop.watches_evaluations),
        ),
        (
            not config.eval.enabled and not config.gate.episodes,
            "evaluation and the gate are off",
            ("eval.env", "eval.deterministic"),
        ),
        (
            not config.gate.episodes,
            "gate.episodes is 0",
            ("gate.min_return", "gate.confidence", "gate.baseline"),
        ),
        (not config.gate.baseline, "gate.baseline is not set", ("gate.margin",)),
        (not config.publish.model_name, "publish.model_name is not set", ("publish.alias",)),
        (not config.weights.persist, "weights.persist is not set", ("weights.dir",)),
        (
            stop.reward_threshold is None,
            "early_stop.reward_threshold is not set",
            ("early_stop.confirmations", *["early_stop.monitor"] * (stop.patience is None)),
        ),
        (stop.patience is None, "early_stop.patience is not set", ("early_stop.min_improvement",)),
        (
            not config.agent.categorical,
            "agent.categorical is off",
            ("agent.atom_size", "agent.v_min", "agent.v_max"),
        ),
        (not config.agent.target_noise, "agent.target_noise is 0", ("agent.target_noise_clip",)),
        (config.agent.gradient_limit is None, "there is no limit", ("agent.gradient_clip",)),
        (
            not config.env.subprocess and config.agent.num_workers == 1,
            "there are no worker processes",
            ("env.worker_timeout",),
        ),
        (not config.checkpoint.every, "checkpoint.every is 0", ("checkpoint.unit",)),
    ]
    for key, reason in idle_with_extensions(config):
        yield f"{key}: no effect, since {reason}."
    for holds, reason, sections in conditions:
        if holds and (keys := _changed(config, *sections)):
            yield f"{', '.join(keys)}: no effect, since {reason}."


def _changed(config: Config, *sections: str) -> list[str]:
    return [
        key
        for key, value in flatten(config.model_dump(mode="json")).items()
        if is_under(key, *sections) and value != _DEFAULT_VALUES.get(key)
    ]
