"""A policy frozen at one step, with all it needs to act in the environment's own terms."""

import hashlib
import pkgutil
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from rlpipe.agents.blueprint import Head
from rlpipe.agents.exploration import Exploration, built_in
from rlpipe.core.errors import ConfigError
from rlpipe.core.files import read_archive, write_archive
from rlpipe.core.protocols import Actor, State, Weights
from rlpipe.envs.make import Env
from rlpipe.envs.normalize import Moments
from rlpipe.envs.spaces import Observations, action_kind, actions_for, describe, rebuild
from rlpipe.pipeline.backends import make_actor

POLICY_VERSION = 1


def sha256(groups: dict[str, Weights]) -> str:
    digest = hashlib.sha256()
    for group, arrays in sorted(groups.items()):
        for name, array in sorted(arrays.items()):
            digest.update(f"{group}.{name}{np.shape(array)}".encode())
            digest.update(np.asarray(array).tobytes())
    return digest.hexdigest()


@dataclass(frozen=True, kw_only=True)
class Snapshot:
    agent: str
    backend: str
    step: int
    weights: Weights
    observation_space: State
    action_space: State
    observation_moments: State | None
    head: State
    exploration: State  # `name`, final `rate` and `theta`, for when it is not deterministic
    encoder: State | None = None
    actor: str | None = None  # the class of a user's own
    trained_on: Sequence[str] = ()  # episodes, in an environment that names them

    @property
    def foreign_code(self) -> list[str]:
        """What acting may import."""
        specs = self.encoder or {}, self.exploration.get("plug_in", {})
        return [name for name in (self.actor, *(spec.get("_target_") for spec in specs)) if name]

    @cached_property
    def sha256(self) -> str:
        return sha256({"actor": self.weights, "moments": self.observation_moments or {}})

    def fits(self, env: Env) -> bool:
        if not action_kind(env.action_space):
            return False
        # Compared as stored, which leaves out what makes no difference to a policy.
        theirs = describe(env.observation_space), actions_for(env.action_space).description
        ours = self.observation_space, self.action_space
        return list(map(rebuild, theirs)) == list(map(rebuild, ours))

    def check_unseen(self, env: Env) -> None:
        if seen := set(self.trained_on) & set(getattr(env.unwrapped, "held_out_ids", ())):
            raise ConfigError(
                f"the policy was trained on {len(seen)} of the gate's episodes, such as "
                f"{min(seen)}. Use the data and the fold that it was trained with."
            )

    def make_actor(self, trusted: Sequence[str]) -> Actor:
        _check_trust(trusted, self.actor, (self.encoder or {}).get("_target_"))
        head = Head(**self.head)
        if not self.actor:
            return make_actor(self.backend, self.agent, self.weights, head, self.encoder)
        own: Actor = pkgutil.resolve_name(self.actor)(self.weights, head, "cpu", self.encoder)
        return own

    def make_moments(self) -> Moments | None:
        if not self.observation_moments:
            return None
        moments = Moments(len(self.observation_moments["mean"]))
        moments.load_state_dict(self.observation_moments)
        return moments

    def to_state(self) -> State:
        return {name: getattr(self, name) for name in self.__dataclass_fields__}

    def save(self, path: Path) -> None:
        write_archive(path, {"policy": self.to_state()}, POLICY_VERSION)

    @classmethod
    def load(cls, path: Path) -> "Snapshot":
        stored = read_archive(path, POLICY_VERSION)
        try:
            return cls(**stored["policy"])
        except (KeyError, TypeError):
            raise ConfigError(
                f"{path} is not a policy. Those are policy.npz and best-*.npz."
            ) from None


class Policy:
    """What `rlpipe.load_policy` returns."""

    def __init__(self, snapshot: Snapshot, trusted: Sequence[str] = ()) -> None:
        """`trusted` names the code that it may import."""
        self._trusted, self._strategy = trusted, snapshot.exploration
        self._actor, self._moments = snapshot.make_actor(trusted), snapshot.make_moments()
        self._observations = Observations(rebuild(snapshot.observation_space))
        self._actions = actions_for(rebuild(snapshot.action_space))
        self._rng = np.random.default_rng()

    def seed(self, seed: int | np.random.Generator) -> None:
        """Makes the actions taken with `deterministic=False` repeatable."""
        self._rng = np.random.default_rng(seed)
        vars(self).pop("_exploration", None)

    @cached_property
    def _exploration(self) -> Exploration:
        """Made on first use, so that a user's own need not be there for greedy actions."""
        if not (arguments := dict(self._strategy.get("plug_in", {}))):
            return built_in(self._strategy["name"], self._actions, self._strategy["theta"])
        _check_trust(self._trusted, target := arguments.pop("_target_"))
        own: Exploration = pkgutil.resolve_name(target)(self._actions, **arguments)
        return own

    def act(self, observation: Any, deterministic: bool = True) -> Any:
        """An action for the environment, given one observation as it leaves `env.wrappers`."""
        features = self._observations.encode(observation)
        if self._moments:
            features = self._moments.standardize(features)
        if deterministic:
            action = self._actor.act(features, None)
        else:
            rate = self._strategy["rate"]
            action = self._exploration.choose(self._actor, features, rate, self._rng)
        return self._actions.decode(action)


def _check_trust(trusted: Sequence[str], *names: str | None) -> None:
    if code := [name for name in names if name and name not in trusted]:
        raise ConfigError(
            f"This policy would import {', '.join(code)}. If you trust where it came from, "
            "add --trust-code, or trust_code=True in Python."
        )
