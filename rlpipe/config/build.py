"""Makes the parts of a run from its config. Nothing here writes a file."""

import logging
import math
from collections.abc import Callable
from functools import partial
from typing import Any

from rlpipe.agents.blueprint import Blueprint
from rlpipe.agents.exploration import EpsilonGreedy, Exploration, NoExploration
from rlpipe.agents.off_policy import OffPolicyAgent
from rlpipe.config import targets
from rlpipe.config.schema import Config
from rlpipe.core.errors import ConfigError
from rlpipe.core.events import Callback
from rlpipe.core.schedules import Schedule
from rlpipe.core.seeds import generator
from rlpipe.envs.collector import Collector
from rlpipe.envs.make import FALLBACK_STEP_LIMIT, Env, make_env, own_step_limit
from rlpipe.envs.normalize import Moments, RewardScale
from rlpipe.envs.spaces import action_kind
from rlpipe.pipeline.backends import has_cuda, make_learner, replay_class
from rlpipe.pipeline.policy import Snapshot

_ACTION_KINDS = {"dqn": "Discrete", "sac": "bounded Box"}

log = logging.getLogger(__name__)


def choose_backend(config: Config) -> tuple[str, str, str]:
    """The backend, the device, and why."""
    if config.device == "cuda" and config.backend == "fused":
        raise ConfigError("backend=fused runs on a CPU only. Use backend=torch with device=cuda.")
    if config.device == "cuda" and not has_cuda():
        raise ConfigError("device=cuda: torch finds no GPU here. Use device=cpu.")
    if config.backend == "torch":
        device = "cuda" if config.device != "cpu" and has_cuda() else "cpu"
        return "torch", device, "backend=torch was asked for"
    if config.device == "cuda":
        return "torch", "cuda", "device=cuda needs it"
    if config.threads > 1:
        log.warning("threads: no effect, since the fused backend uses one. See backend=torch.")
    if config.backend == "fused":
        return "fused", "cpu", "backend=fused was asked for"
    return "fused", "cpu", f"it covers {config.agent.name} with MLPs on a CPU"


def training_env(config: Config) -> Env:
    limit = config.env.step_limit
    if limit is None:
        limit = own_step_limit(config.env.id) or _fallback_step_limit(config, "env.step_limit")
    env = _env(config, config.env.kwargs, "env.wrappers", config.env.wrappers, limit)
    agent, kind = config.agent.name, action_kind(env.action_space)
    if kind != _ACTION_KINDS[agent]:
        env.close()
        fitting = [f"agent={name}" for name, fits in _ACTION_KINDS.items() if fits == kind]
        needs = "; ".join(f"{name} needs {fits}" for name, fits in _ACTION_KINDS.items())
        hint = f"Use {' or '.join(fitting)}." if fitting else f"No agent fits it: {needs}."
        raise ConfigError(
            f"agent={agent} cannot act in {config.env.id}, whose actions are "
            f"{env.action_space}. {hint}"
        )
    return env


def evaluation_env(config: Config, like: Snapshot) -> Env:
    own = config.eval.env
    limit = own.step_limit or config.env.step_limit or own_step_limit(config.env.id)
    if limit is None and config.env.step_limit == 0:  # otherwise training has warned already
        limit = _fallback_step_limit(config, "eval.env.step_limit")
    key, wrappers = "env.wrappers", config.env.wrappers
    if own.wrappers is not None:
        key, wrappers = "eval.env.wrappers", own.wrappers
    env = _env(config, config.env.kwargs | own.kwargs, key, wrappers, limit or FALLBACK_STEP_LIMIT)
    if not like.fits(env):
        env.close()
        raise ConfigError(
            f"eval.env: the policy was not made for observations in {env.observation_space} and "
            f"actions in {env.action_space}. Keep the spaces that it was trained in."
        )
    return env


def _fallback_step_limit(config: Config, key: str) -> int:
    log.warning("%s has no step limit, so %s is %d.", config.env.id, key, FALLBACK_STEP_LIMIT)
    return FALLBACK_STEP_LIMIT


def _env(
    config: Config, kwargs: dict[str, Any], key: str, wrappers: list[dict[str, Any]], limit: int
) -> Env:
    own_step_limit(config.env.id)  # explains an unknown id
    wrap = [partial(targets.create, key, spec) for spec in wrappers]
    return make_env(config.env.id, kwargs, wrap, limit)


def agent(config: Config, seed: int, collector: Collector) -> OffPolicyAgent:
    features, actions, options = collector.observations.size, collector.actions, config.agent
    blueprint = Blueprint(
        features=features,
        actions=actions.size,
        hidden=tuple(options.hidden),
        batch_size=config.train.batch_size,
        step_size=options.step_size,
        gradient_limit=options.gradient_limit or math.inf,
        gradient_clip=options.gradient_clip,
        rho=options.rho,
        device=config.device,
    )
    exploration: Exploration = NoExploration()
    if config.exploration.name == "epsilon_greedy":
        plan = config.exploration
        schedule = Schedule(plan.schedule, plan.start, plan.end, plan.decay, plan.unit)
        exploration = EpsilonGreedy(schedule, actions)
    return OffPolicyAgent(
        learner=make_learner(config.backend, options.name, blueprint, generator(seed, "learner")),
        replay=replay_class(config.backend)(
            config.replay.capacity,
            features,
            actions.shape,
            actions.dtype,
            generator(seed, "replay"),
        ),
        exploration=exploration,
        actions=actions,
        rng=generator(seed, "exploration"),
        discount=options.discount,
        warmup_steps=config.train.warmup_steps,
        batch_size=config.train.batch_size,
        frequency=config.train.frequency,
        gradient_steps=config.train.gradient_steps,
        target_sync_interval=options.target_sync_interval,
        reward_clip=config.env.reward_clip,
        observation_moments=Moments(features) if config.env.normalize_observations else None,
        reward_scale=RewardScale(options.discount) if config.env.normalize_rewards else None,
    )


def snapshots(
    config: Config, collector: Collector, agent: OffPolicyAgent
) -> Callable[[int], Snapshot]:
    def snapshot(step: int) -> Snapshot:
        moments = agent.observation_moments
        return Snapshot(
            agent=config.agent.name,
            backend=config.backend,
            step=step,
            weights=agent.learner.weights()["actor"],
            observation_space=collector.observations.description,
            action_space=collector.actions.description,
            observation_moments=moments.state_dict() if moments else None,
            epsilon=agent.exploration.final_epsilon,
        )

    return snapshot


def callbacks(config: Config) -> list[Callback]:
    made = []
    for name, spec in config.callbacks.items():
        if spec is not None:
            made.append(targets.create(f"callbacks.{name}", spec))
            if not isinstance(made[-1], Callback):
                raise ConfigError(f"callbacks.{name}: {spec['_target_']} is no rlpipe.Callback.")
    return made
