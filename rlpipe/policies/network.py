"""The policy of one of rlpipe's own agents: a network, its normaliser and its spaces."""

import pkgutil
from collections.abc import Container, Sequence
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any

import numpy as np

from rlpipe.agents.exploration import Exploration, built_in
from rlpipe.agents.protocols import Actor
from rlpipe.algorithms.registry import make_actor
from rlpipe.core.errors import ConfigError
from rlpipe.core.policy import PolicyInputs, check_trust, sha256
from rlpipe.core.protocols import Array, State, Weights
from rlpipe.envs.actions import Actions, action_kind, actions_for
from rlpipe.envs.make import Env
from rlpipe.envs.normalize import Moments, restore_moments
from rlpipe.envs.optional_hooks import refuse_trained_on
from rlpipe.envs.spaces import Observations, describe, rebuild
from rlpipe.networks.spec import NetworkSpec

KIND = "network"


@dataclass(frozen=True, kw_only=True)
class NetworkPolicy:
    """Plain data until it first acts. Its memory is an episode's exploration, or a GRU's state."""

    agent: str  # the folder in `rlpipe.algorithms` that has its actor
    backend: str
    step: int
    network: State  # the fields of a `NetworkSpec`
    weights: Weights
    head: State  # what the network's outputs mean, in the algorithm's own terms
    observation_space: State
    action_space: State
    observation_moments: State | None
    exploration: State  # `name`, final `rate` and `theta`, for when it is not deterministic
    plug_in_actor: str | None = None  # the class, if the actor is a user's own
    trained_on: Sequence[str] = ()  # the names of episodes, in an environment that names them
    trusted: Container[str] = field(default=(), compare=False)  # code that it may import

    @property
    def needs_masks(self) -> bool:
        return bool(self.spec.mask_size)

    @property
    def is_exact_in_batches(self) -> bool:
        """Whether an action has the same bits in any batch or fork. Torch's products may not."""
        return self.backend == "fused" and not self.foreign_code

    @cached_property
    def spec(self) -> NetworkSpec:
        return NetworkSpec(**self.network)

    @property
    def foreign_code(self) -> list[str]:
        plug_in = self.exploration.get("plug_in", {})
        names = self.plug_in_actor, self._encoder_class, plug_in.get("_target_")
        return [name for name in names if name]

    @property
    def _encoder_class(self) -> str | None:
        return (self.network["encoder"] or {}).get("_target_")

    @cached_property
    def sha256(self) -> str:
        return sha256({"actor": self.weights, "moments": self.observation_moments or {}})

    def check(self, env: Env) -> None:
        if not self._fits(env):
            raise ConfigError(
                f"the policy was not made for observations in {env.observation_space} and "
                f"actions in {env.action_space}. Keep the spaces that it was trained in."
            )
        refuse_trained_on(self.trained_on, env)
        self.actor  # noqa: B018  making it may be refused too

    def _fits(self, env: Env) -> bool:
        if not action_kind(env.action_space):
            return False
        # Compared as stored, which leaves out what makes no difference to a policy.
        theirs = describe(env.observation_space), actions_for(env.action_space).description
        ours = self.observation_space, self.action_space
        return list(map(rebuild, theirs)) == list(map(rebuild, ours))

    def act(self, inputs: PolicyInputs) -> tuple[Sequence[Any], Sequence[Any]]:
        features = self._observations.encode(inputs.observations)
        if self.moments:
            features = self.moments.standardize(features)
        if self.spec.mask_size:
            features = np.concatenate([features, np.array(inputs.masks, bool)], axis=1)
        if self.spec.memory:
            return self._act_and_remember(features, inputs)
        if inputs.rngs is None:
            return self._actions.decode(self.actor.act_batch(features, None)), inputs.memories
        actions, rates = [], [self.exploration["rate"]]
        memories = [memory or self._new_exploration() for memory in inputs.memories]
        for row, exploration, rng in zip(features, memories, inputs.rngs, strict=True):
            actions += self._actions.decode(exploration.choose(self.actor, row[None], rates, rng))
        return actions, memories

    def _act_and_remember(
        self, features: Array, inputs: PolicyInputs
    ) -> tuple[list[Any], list[Any]]:
        actions, states, blank = [], [], np.zeros((1, self.spec.memory), np.float32)
        for row, state in enumerate(inputs.memories):
            before = blank if state is None else state
            rng = inputs.rngs[row] if inputs.rngs else None
            chosen, after = self.actor.act_and_remember(features[row, None], before, rng)
            actions += self._actions.decode(chosen)
            states.append(after)
        return actions, states

    def state_dict(self) -> State:
        stored = (own.name for own in fields(self) if own.name != "trusted")
        return {"kind": KIND, **{name: getattr(self, name) for name in stored}}

    @classmethod
    def from_state(cls, state: State, trusted: Container[str]) -> "NetworkPolicy":
        return cls(**{name: state[name] for name in state if name != "kind"}, trusted=trusted)

    @cached_property
    def actor(self) -> Actor:
        check_trust(self.trusted, self.plug_in_actor, self._encoder_class)
        spec = self.spec
        if not self.plug_in_actor:
            return make_actor(self.backend, self.agent, spec, self.weights, self.head)
        from rlpipe.plugins.blueprint import Head  # imports torch

        make = pkgutil.resolve_name(self.plug_in_actor)
        own: Actor = make(self.weights, Head(**self.head), "cpu", spec.encoder)
        return own

    @cached_property
    def moments(self) -> Moments | None:
        return restore_moments(self.observation_moments) if self.observation_moments else None

    @cached_property
    def _observations(self) -> Observations:
        return Observations(rebuild(self.observation_space))

    @cached_property
    def _actions(self) -> Actions:
        return actions_for(rebuild(self.action_space), self.needs_masks)

    def _new_exploration(self) -> Exploration:
        if not (arguments := dict(self.exploration.get("plug_in", {}))):
            return built_in(self.exploration["name"], self._actions, self.exploration["theta"], 1)
        check_trust(self.trusted, target := arguments.pop("_target_"))
        from rlpipe.plugins.exploration import AdaptedExploration  # imports torch

        return AdaptedExploration([pkgutil.resolve_name(target)(self._actions, **arguments)])
