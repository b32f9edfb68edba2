"""Makes the agent from a config, and snapshots of its policy."""

import math
from collections.abc import Callable
from dataclasses import asdict

from rlpipe.agents.blueprint import Blueprint, Head
from rlpipe.agents.exploration import STRATEGIES
from rlpipe.agents.off_policy import OffPolicyAgent
from rlpipe.agents.support_check import SupportCheck
from rlpipe.config.algorithms import ALGORITHMS
from rlpipe.config.schema import Agent, Config
from rlpipe.core.schedules import Schedule
from rlpipe.core.seeds import generator
from rlpipe.envs.collector import Collector
from rlpipe.envs.normalize import Moments, RewardScale
from rlpipe.pipeline.backends import make_learner, replay_class
from rlpipe.pipeline.policy import Snapshot
from rlpipe.replay.n_step import NStep
from rlpipe.replay.uniform import UniformReplay


def build_agent(config: Config, seed: int, collector: Collector) -> OffPolicyAgent:
    features, options, plan = collector.observations.size, config.agent, config.exploration
    module, blueprint = ALGORITHMS[options.name].module, _blueprint(config, collector)
    replay = _replay(config, seed, collector)
    schedule = Schedule(plan.schedule, plan.start, plan.end, plan.decay, plan.unit)
    support_check = SupportCheck(options.v_min, options.v_max, options.discount)
    return OffPolicyAgent(
        learner=make_learner(config.backend, module, blueprint, generator(seed, "learner")),
        replay=replay,
        n_step=NStep(replay, options.n_step, options.discount),
        exploration=STRATEGIES[plan.name](collector.actions, plan.theta),
        schedule=None if plan.name == "none" else schedule,
        actions=collector.actions,
        rng=generator(seed, "exploration"),
        warmup_steps=config.train.warmup_steps,
        batch_size=config.train.batch_size,
        frequency=config.train.frequency,
        gradient_steps=config.train.gradient_steps,
        target_sync_interval=options.target_sync_interval,
        reward_clip=config.env.reward_clip,
        observation_moments=Moments(features) if config.env.normalize_observations else None,
        reward_scale=RewardScale(options.discount) if config.env.normalize_rewards else None,
        support_check=support_check if options.categorical else None,
    )


def _blueprint(config: Config, collector: Collector) -> Blueprint:
    options = config.agent
    is_td3 = options.name == "td3"
    return Blueprint(
        features=collector.observations.size,
        actions=collector.actions.size,
        hidden=tuple(options.hidden),
        batch_size=config.train.batch_size,
        step_size=options.step_size,
        gradient_limit=options.gradient_limit or math.inf,
        gradient_clip=options.gradient_clip,
        rho=options.rho,
        device=config.device,
        double=options.double,
        noisy=options.noisy,
        head=_head(options),
        twin=is_td3,
        policy_delay=options.policy_delay if is_td3 else 1,
        target_noise=options.target_noise if is_td3 else 0.0,
        target_noise_clip=options.target_noise_clip,
    )


def _head(options: Agent) -> Head:
    atoms = options.atom_size if options.categorical else 1
    return Head(options.dueling, atoms, options.v_min, options.v_max)


def _replay(config: Config, seed: int, collector: Collector) -> UniformReplay:
    options, actions, rng = config.replay, collector.actions, generator(seed, "replay")
    uniform = (options.capacity, collector.observations.size, actions.shape, actions.dtype, rng)
    if options.name == "uniform":
        return replay_class(config.backend)(*uniform)
    from rlpipe.fused.prioritized import PrioritizedReplay  # imports Numba

    beta = Schedule("linear", options.beta_start, options.beta_end, options.beta_steps)
    return PrioritizedReplay(
        *uniform, alpha=options.alpha, beta=beta, epsilon=options.priority_epsilon
    )


def snapshots(
    config: Config, collector: Collector, agent: OffPolicyAgent
) -> Callable[[int], Snapshot]:
    def snapshot(step: int) -> Snapshot:
        moments, plan = agent.observation_moments, config.exploration
        rate = agent.schedule.final if agent.schedule else 0.0
        return Snapshot(
            agent=ALGORITHMS[config.agent.name].module,
            backend=config.backend,
            step=step,
            weights=agent.learner.weights()["actor"],
            observation_space=collector.observations.description,
            action_space=collector.actions.description,
            observation_moments=moments.state_dict() if moments else None,
            head=asdict(_head(config.agent)),
            exploration={"name": plan.name, "rate": rate, "theta": plan.theta},
        )

    return snapshot
