"""Makes the learner that a config describes, with its blueprint and its encoder."""

import inspect
import math
import pkgutil
from contextlib import suppress
from typing import Any

import numpy as np
from gymnasium import spaces

from rlpipe.agents.protocols import Learner
from rlpipe.algorithms.blueprint import Blueprint
from rlpipe.algorithms.options import AgentOptions, OffPolicyOptions
from rlpipe.algorithms.registry import make_learner
from rlpipe.config.schema import Config
from rlpipe.config.validate import validate_agent
from rlpipe.core.errors import ConfigError
from rlpipe.core.fields import added_keys
from rlpipe.core.machine import memory_left
from rlpipe.core.protocols import State
from rlpipe.core.seeds import generator
from rlpipe.core.text import format_bytes, shorten
from rlpipe.envs import images
from rlpipe.envs.actions import Actions
from rlpipe.envs.columns import parts_of
from rlpipe.envs.spaces import Observations, Space
from rlpipe.runner.assembly import targets


def encoder(config: Config, space: Space) -> State | None:
    """What comes before the dense layers, as `rlpipe.networks.encoders` takes it, if anything."""
    options, is_scaled = options_and_plug_in(config)[0], config.env.normalize_observations
    network, shape = options.network, list(_shape(space))
    # The fused backend has no CNN, and takes the images in a Tuple or Dict as plain numbers.
    wants_cnns = network == "cnn" or (network == "auto" and config.backend != "fused")
    if wants_cnns and options.cnn_for_parts and isinstance(space, spaces.Dict | spaces.Tuple):
        pictures = [
            {"start": columns.start, **_cnn(options, part, is_scaled or options.measures_bytes)}
            for part, columns in parts_of(space)
            if images.is_image(part) or (network == "cnn" and len(_shape(part)) > 2)
        ]
        if pictures:
            return {"shape": shape, "images": pictures}
    if network == "cnn" or (network == "auto" and images.is_image(space)):
        return _cnn(options, space, is_scaled)
    if options.convolutions:
        raise ConfigError("agent.convolutions: this run has no CNN. Set agent.network=cnn.")
    return {**network, "shape": shape} if isinstance(network, dict) else None


def _cnn(options: AgentOptions, space: Space, is_scaled: bool) -> State:
    shape = _shape(space)
    convolutions = options.convolutions or images.default_convolutions(shape)
    side = images.shorter_side(shape)
    for _, kernel, stride in convolutions:
        if kernel > side:
            raise ConfigError(
                f"agent.convolutions={[list(layer) for layer in convolutions]} do not fit "
                f"observations of shape {shape}. Choose smaller kernels, or agent.network=mlp."
            )
        side = (side - kernel) // stride + 1
    scale = 1.0
    if isinstance(space, spaces.Box) and space.dtype == np.uint8 and not is_scaled:
        scale = 1 / max(int(space.high.max()), 1)
    return {"shape": list(shape), "scale": scale, "convolutions": list(map(list, convolutions))}


def _shape(space: Space) -> tuple[int, ...]:
    is_box = isinstance(space, spaces.Box)
    return space.shape if is_box and space.shape else (spaces.flatdim(space),)


def blueprint(config: Config, observations: Observations, actions: Actions) -> Blueprint:
    options, _ = options_and_plug_in(config)
    values: dict[str, Any] = {"batch_size": config.train.batch_size, "rho": 1.0}
    options.check_encoder(own_encoder := encoder(config, observations.space))
    return Blueprint(
        features=observations.size,
        actions=actions.size,
        choices=actions.choices,
        mask_size=actions.mask_size,
        hidden=tuple(options.hidden),
        activation=options.activation,
        layer_norm=options.layer_norm,
        init=options.init,
        encoder=own_encoder,
        step_size=options.step_size,
        gradient_limit=options.gradient_limit or math.inf,
        gradient_clip=options.gradient_clip,
        device=config.device,
        shared=options.workers > 1,
        **values | options.blueprint_values(),
    )


def build_learner(config: Config, plan: Blueprint, seed: int) -> Learner:
    left = memory_left()
    for key, own in {"hidden": plan, "critic_hidden": plan.for_critics}.items():
        if own.fewest_bytes > left:
            raise ConfigError(
                f"agent.{key}={shorten(str(list(own.hidden)))} with train.batch_size="
                f"{own.batch_size} does not fit in memory: it needs more than "
                f"{format_bytes(own.fewest_bytes)}, and {format_bytes(left)} is left. Lower either."
            )
    rng, (options, plug_in) = generator(seed, "learner"), options_and_plug_in(config)
    if not plug_in:
        return make_learner(config.backend, plan, options, rng)
    from rlpipe.plugins import agent  # imports torch
    from rlpipe.plugins.blueprint import for_plug_in

    made = targets.create_a(agent.Learner, "agent", plug_in, for_plug_in(plan, options), rng)
    if "actor" not in made.weights() or not hasattr(made, "actor"):
        raise ConfigError(
            f"agent: {plug_in['_target_']} must set self.actor, and add its network as `actor`."
        )
    return agent.AdaptedLearner(made)


def options_and_plug_in(config: Config) -> tuple[AgentOptions, dict[str, Any] | None]:
    """Splits `agent` into our options and the plug-in, which gets an `Added` key if it takes it."""
    options, plug_in = config.agent, config.agent.plug_in
    if not plug_in:
        return options, None
    # The base classes obey these for it. One algorithm's own keys would have no effect.
    ours = added_keys(OffPolicyOptions).keys() & plug_in.keys()
    with suppress(ImportError, AttributeError, TypeError, ValueError):  # creating it will say why
        takes = inspect.signature(pkgutil.resolve_name(plug_in["_target_"])).parameters
        takes_any = any(parameter.kind is parameter.VAR_KEYWORD for parameter in takes.values())
        ours = set() if takes_any else ours - takes.keys()
    values = {k: v for k, v in options.model_dump().items() if k in ours or k not in plug_in}
    values = added_keys(type(options)) | values  # a newer default must not change a plug-in's runs
    return validate_agent(values), {k: v for k, v in plug_in.items() if k not in ours}
