"""Makes the agent around a learner, and freezes its policy."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from functools import partial
from typing import Any

import numpy as np
from gymnasium import spaces

from rlpipe.agents.agent import Agent
from rlpipe.agents.exploration import Exploration, built_in
from rlpipe.agents.off_policy import OffPolicyAgent
from rlpipe.agents.protocols import Learner
from rlpipe.algorithms.options import AgentOptions, AgentSetup
from rlpipe.config.schema import Config
from rlpipe.core.schedules import Schedule
from rlpipe.core.seeds import generator
from rlpipe.envs.actions import Actions
from rlpipe.envs.columns import parts_of
from rlpipe.envs.normalize import ANY_SCALE, BeforeMask, ByteScale, Moments, RewardScale
from rlpipe.envs.spaces import Observations
from rlpipe.extensions.base import ExtendedAgent
from rlpipe.networks.spec import infer_spec
from rlpipe.policies.network import NetworkPolicy
from rlpipe.replay.frames import Frames, blocks_of
from rlpipe.replay.packing import Packing
from rlpipe.replay.uniform import Layout, UniformReplay
from rlpipe.runner.assembly import targets
from rlpipe.runner.assembly.learner import encoder, options_and_plug_in


def build_agent(
    config: Config,
    seed: int,
    observations: Observations,
    actions: Actions,
    learner: Learner,
    worker: int = 0,
) -> Agent:
    options, _ = options_and_plug_in(config)
    env, train, plan = config.env, config.train, config.exploration
    schedule = Schedule(plan.schedule, plan.start, plan.end, plan.decay, plan.unit)
    reward_scale = RewardScale(config.agent.discount, env.num_envs)
    features, moments = (
        observations.size + actions.mask_size,
        _moments(config, options, observations),
    )
    common = {
        "learner": learner,
        "exploration": _exploration(config, actions),
        "schedule": schedule if plan.is_on else None,
        "schedules": {
            key: Schedule(own.schedule, getattr(options, key), own.end, own.decay)
            for key, own in config.schedules.items()
        },
        "envs": env.num_envs,
        "features": features,
        "actions": actions,
        "rng": generator(seed, f"exploration{worker or ''}"),
        "warmup_steps": train.warmup_steps,
        "reward_clip": env.reward_clip,
        "reward_scale": reward_scale if env.normalize_rewards else None,
        "observation_moments": (
            BeforeMask(moments, actions.mask_size) if moments and actions.mask_size else moments
        ),
    }
    rng = generator(seed, "replay")
    layout = (features, actions.shape, actions.dtype, rng, observations.stored_as)
    mask = [spaces.MultiBinary(actions.mask_size)] if actions.mask_size else []
    with_mask = spaces.Tuple([observations.space, *mask])
    packing = Packing(with_mask)
    # A plug-in's buffer takes the released arguments only.
    packed = (packing,) if packing.is_worthwhile and not config.replay.plug_in else ()
    storage: tuple[Any, ...] = packed
    if not config.replay.plug_in and (blocks := blocks_of(packing.space if packed else with_mask)):
        storage = (packing if packed else None, Frames(blocks, observations.stored_as))
    is_extended = set(config.extensions.on) - {"curriculum"}  # which wraps the environment instead
    setup = AgentSetup(
        common=common,
        batch_size=train.batch_size,
        frequency=train.frequency,
        gradient_steps=train.gradient_steps,
        replay_layout=Layout(*layout, packing if packed else None),
        make_replay=partial(_replay, config, config.replay.capacity, *layout, *storage),
        off_policy_agent=ExtendedAgent if is_extended else OffPolicyAgent,
        worker=worker,
        has_encoder=bool(encoder(config, observations.space)),
    )
    return options.make_agent(setup)


def _moments(config: Config, options: AgentOptions, observations: Observations) -> Moments | None:
    if config.env.normalize_observations:
        return Moments(observations.size, ANY_SCALE)
    own = encoder(config, observations.space)
    encoder_scales = own and "images" not in own  # as one for the whole observation does
    if not options.measures_bytes or encoder_scales:
        return None
    convolved = [image["start"] for image in own["images"]] if own else []
    parts = [
        (columns.start, columns.stop, columns.start in convolved)
        for part, columns in parts_of(observations.space)
        if isinstance(part, spaces.Box) and part.dtype == np.uint8 and (part.high > 1).any()
    ]
    return ByteScale(observations.size, parts) if parts else None


def _exploration(config: Config, actions: Actions) -> Exploration:
    plan, envs = config.exploration, config.env.num_envs
    if not plan.plug_in:
        return built_in(plan.name, actions, plan.theta, envs)
    from rlpipe.plugins import exploration  # imports torch

    make = partial(targets.create_a, exploration.Exploration, "exploration", plan.plug_in, actions)
    return exploration.AdaptedExploration([make() for _ in range(envs)])


def _replay(config: Config, *uniform: Any) -> UniformReplay:
    """The imports wait, since they bring torch or Numba."""
    options = config.replay
    if options.plug_in:
        from rlpipe.plugins import Replay

        return targets.create_a(Replay, "replay", options.plug_in, *uniform)
    if options.name == "prioritized":
        from rlpipe.replay.prioritized import PrioritizedReplay

        beta = Schedule("linear", options.beta_start, options.beta_end, options.beta_steps)
        epsilon = options.priority_epsilon
        return PrioritizedReplay(*uniform, alpha=options.alpha, beta=beta, epsilon=epsilon)
    if config.backend == "fused":
        from rlpipe.replay.fused import FusedReplay

        return FusedReplay(*uniform)
    return UniformReplay(*uniform)


def freeze(
    config: Config, observations: Observations, trained_on: Sequence[str], agent: Agent, step: int
) -> NetworkPolicy:
    """The agent's policy as it is now. It may import the code that the config named."""
    learner: Any = agent.learner
    actor, weights, plug_in_actor = learner.actor, learner.weights()["actor"], None
    if type(actor).__module__.startswith("rlpipe."):
        spec, head = actor.spec, actor.head
    else:
        plug_in_actor = f"{type(actor).__module__}.{type(actor).__qualname__}"
        plan = learner.blueprint
        spec, head = infer_spec(weights, plan.encoder, plan.activation), asdict(plan.head)
    strategy, moments = config.exploration, agent.observation_moments
    policy = NetworkPolicy(
        agent=config.agent.LEARNERS,
        backend=config.backend,
        step=step,
        network=asdict(spec),
        weights=weights,
        head=head,
        observation_space=observations.description,
        action_space=agent.actions.description,
        observation_moments=moments.state_dict() if moments else None,
        exploration={
            "name": strategy.name,
            "rate": agent.schedule.final if agent.schedule else 0.0,
            "theta": strategy.theta,
            **({"plug_in": strategy.plug_in} if strategy.plug_in else {}),
        },
        plug_in_actor=plug_in_actor,
        trained_on=trained_on,
    )
    return replace(policy, trusted=policy.foreign_code)
