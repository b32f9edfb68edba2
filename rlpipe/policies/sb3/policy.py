"""An SB3 policy with its normaliser, as plain data until it first acts."""

import inspect
from collections.abc import Container, Sequence
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.preprocessing import is_image_space

from rlpipe.core.errors import ConfigError
from rlpipe.core.policy import PolicyInputs, check_trust, sha256
from rlpipe.core.protocols import State, Weights
from rlpipe.envs.actions import describe_actions
from rlpipe.envs.make import Env
from rlpipe.envs.optional_hooks import refuse_trained_on
from rlpipe.envs.spaces import Space, rebuild
from rlpipe.policies.exported import Exported
from rlpipe.policies.sb3.classes import foreign_classes, import_classes, name_classes

KIND = "sb3"
WHOLE = ""  # the key of an observation that is no Dict


def describe_for_sb3(space: Space) -> State:
    """A space with its bounds and dtypes. SB3 goes by those of observations too, as for images."""
    return describe_actions(space)


def rebuild_for_sb3(description: State) -> Space:
    """`rebuild`, but a flat MultiBinary has a number for its size, which SB3 needs."""
    if description["type"] == "MultiBinary" and len(description["shape"]) == 1:
        return spaces.MultiBinary(description["shape"][0])
    if description["type"] == "Dict":
        parts = map(rebuild_for_sb3, description["parts"])
        return spaces.Dict(list(zip(description["keys"], parts, strict=True)))
    return rebuild(description)


def normalizer_of(env: Any) -> State | None:
    """What a `VecNormalize` does to observations, by their keys. None if it does nothing."""
    if env is None or not env.norm_obs:
        return None
    each = env.obs_rms if isinstance(env.obs_rms, dict) else {WHOLE: env.obs_rms}
    return {
        "clip": float(env.clip_obs),
        "means": {key: own.mean.copy() for key, own in each.items()},
        "deviations": {key: np.sqrt(own.var + env.epsilon) for key, own in each.items()},
    }


def takes_masks(network: Any) -> bool:
    return "action_masks" in inspect.signature(network.predict).parameters


def recipe_of(policy_class: type, arguments: State, use_sde: bool) -> State:
    """How to make the network again, without its optimiser. It may raise `TypeError`."""
    arguments = {key: own for key, own in arguments.items() if not key.startswith("optimizer_")}
    if use_sde:
        arguments["use_sde"] = True
    recipe: State = name_classes({"policy_class": policy_class, "arguments": arguments})
    return recipe


@dataclass(frozen=True, kw_only=True)
class SB3Policy:
    """The `Policy` of an SB3 model. Its memory of an episode is a recurrent network's state."""

    step: int
    recipe: State
    weights: Weights
    observation_space: State  # as the network takes it, with images' channels first
    action_space: State
    normalizer: State | None
    seen_space: State | None = None  # as the environment gives it, if that is known
    exploration_rate: float = 0.0  # DQN's, for when it is not deterministic
    trained_on: Sequence[str] = ()  # the names of episodes, in an environment that names them
    trusted: Container[str] = field(default=(), compare=False)  # code that it may import

    @property
    def foreign_code(self) -> list[str]:
        return foreign_classes(self.recipe)

    @cached_property
    def sha256(self) -> str:
        normalizer = self.normalizer or {}
        statistics = {key: normalizer.get(key, {}) for key in ("means", "deviations")}
        return sha256({"policy": self.weights, **statistics})

    @cached_property
    def needs_masks(self) -> bool:
        return takes_masks(self.network)

    @cached_property
    def network(self) -> Any:
        recipe = import_classes(self.recipe, self.trusted)
        both = rebuild_for_sb3(self.observation_space), rebuild_for_sb3(self.action_space)
        with torch.random.fork_rng(devices=[]):  # its first weights are drawn, and not needed
            network = recipe["policy_class"](*both, lambda _: 0.0, **recipe["arguments"])
        network.load_state_dict({name: torch.tensor(own) for name, own in self.weights.items()})
        network.set_training_mode(False)
        return network

    def check(self, env: Env) -> None:
        ours, theirs = self.network.observation_space, env.observation_space
        if not _takes(ours, theirs) or self.network.action_space != env.action_space:
            raise ConfigError(
                f"the policy was not made for observations in {env.observation_space} and "
                f"actions in {env.action_space}. Keep the spaces that it was trained in."
            )
        refuse_trained_on(self.trained_on, env)

    def act(self, inputs: PolicyInputs) -> tuple[Sequence[Any], Sequence[Any]]:
        outcomes = [self._act(inputs, row) for row in range(len(inputs.observations))]
        return [action for action, _ in outcomes], [memory for _, memory in outcomes]

    def _act(self, inputs: PolicyInputs, row: int) -> tuple[Any, Any]:
        network, observation = self.network, self._normalized(inputs.observations[row])
        named = {"state": inputs.memories[row], "deterministic": inputs.rngs is None}
        if self.needs_masks and inputs.masks is not None:
            named["action_masks"] = inputs.masks[row]
        if inputs.rngs is None:
            action, memory = network.predict(observation, **named)
        else:
            rng = inputs.rngs[row]
            with torch.random.fork_rng(devices=[]):
                torch.default_generator.manual_seed(int(rng.integers(2**63)))
                if self.recipe["arguments"].get("use_sde"):
                    network.reset_noise()
                action, memory = network.predict(observation, **named)
            if rng.random() < self.exploration_rate:
                action = rng.integers(network.action_space.n)
        is_discrete = isinstance(network.action_space, spaces.Discrete)
        return int(action) if is_discrete else action.astype(network.action_space.dtype), memory

    def _normalized(self, observation: Any) -> Any:
        if not (own := self.normalizer):
            return observation
        parts = dict(observation) if WHOLE not in own["means"] else {WHOLE: observation}
        for key, mean in own["means"].items():
            standard = (parts[key] - mean) / own["deviations"][key]
            parts[key] = np.clip(standard, -own["clip"], own["clip"]).astype(np.float32)
        return parts.get(WHOLE, parts)

    def exported(self) -> Exported:
        from rlpipe.policies.sb3.graph import export  # imports ONNX

        return export(self)

    def state_dict(self) -> State:
        stored = (own.name for own in fields(self) if own.name != "trusted")
        return {"kind": KIND, **{name: getattr(self, name) for name in stored}}

    @classmethod
    def from_state(cls, state: State, trusted: Container[str]) -> "SB3Policy":
        check_trust(trusted, *foreign_classes(state["recipe"]))
        return cls(**{name: state[name] for name in state if name != "kind"}, trusted=trusted)


def _takes(ours: Space, theirs: Space) -> bool:
    """Whether a network for the one space takes observations from the other."""
    if isinstance(ours, spaces.Dict) and isinstance(theirs, spaces.Dict):
        return {*ours} == {*theirs} and all(_takes(ours[key], theirs[key]) for key in ours)
    if isinstance(ours, spaces.Box) and isinstance(theirs, spaces.Box):
        is_turned = is_image_space(ours) and (*ours.shape[1:], ours.shape[0]) == theirs.shape
        return is_turned or ours.shape == theirs.shape
    return ours == theirs
