"""Begins a run from stored weights: another run's, or those that runs pass on under a name."""

import logging
from collections.abc import Callable
from typing import Protocol, runtime_checkable

from rlpipe.core.errors import ConfigError
from rlpipe.core.files import write_archive
from rlpipe.core.protocols import State, Weights
from rlpipe.core.trainer import Trainer
from rlpipe.core.trees import flatten
from rlpipe.envs.normalize import is_byte_scale
from rlpipe.store.policy_file import POLICY_VERSION, read_policy_file
from rlpipe.store.run_folder import RunFolder

_SCALED = "agent.scale_bytes"

log = logging.getLogger(__name__)


@runtime_checkable
class WarmStartable(Trainer, Protocol):
    """A trainer with network policies that can begin from another run's weights."""

    def begin_from(self, networks: dict[str, Weights], policy: State) -> None:
        """Takes these weights, and the normaliser of the policy with this state."""


def critics_of(trainer: Trainer) -> dict[str, Weights]:
    """The networks that a later run needs beside the policy's own, to begin from this one."""
    networks = trainer.weights() if isinstance(trainer, WarmStartable) else {}
    return {name: weights for name, weights in networks.items() if name != "actor"}


class WarmStart:
    """Gives a trainer stored weights. The run keeps a copy, in case the source changes."""

    def __init__(
        self, key: str, find: Callable[[], State | None], folder: RunFolder, trainer: Trainer
    ) -> None:
        """`find` gives a policy file's content, with its `networks` and `address`, or None."""
        if not isinstance(trainer, WarmStartable):
            raise ConfigError(f"{key}: {trainer.info.algorithm} cannot begin from weights.")
        self._key, self._folder, self._trainer = key, folder, trainer
        self._untrained = trainer.policy(0).state_dict(), trainer.weights()
        self.source: State | None = None
        if self.loaded is None:
            self.source = self._checked(find())
        elif self.loaded and folder.initial_weights.exists():
            self.source = read_policy_file(folder.initial_weights)

    @property
    def loaded(self) -> bool | None:
        """Whether the run began from stored weights, or None if it has not begun."""
        return (self._folder.read_manifest() or {}).get("weightsLoaded")

    def load(self) -> None:
        copy = self._folder.initial_weights
        if self.loaded is None:
            if self.source:
                write_archive(copy, self.source, POLICY_VERSION)
            self._folder.write_manifest({"weightsLoaded": bool(self.source)})
        if self.loaded:
            stored = read_policy_file(copy)
            self._trainer.begin_from(stored["networks"], stored["policy"])
            if self._untrained[1].keys() - stored["networks"].keys():
                why = stored.get("why_no_critics", "only the policy was stored")
                log.warning("%s: %s, so critics begin anew.", self._key, why)

    def _checked(self, stored: State | None) -> State | None:
        if stored is None:
            return None
        policy, networks = self._untrained
        if _shares_its_encoder_otherwise(stored["networks"], networks, policy):
            why = "its value network was trained with another agent.shared_encoder"
            stored = stored | {"networks": {"actor": stored["networks"]["actor"]}}
            stored["why_no_critics"] = why
        shared = {name: networks[name] for name in networks if name in stored["networks"]}
        theirs, ours = _layout(stored["policy"], stored["networks"]), _layout(policy, shared)
        if _SCALED not in theirs:  # they go on as they were trained, with bytes as they are
            ours = {key: value for key, value in ours.items() if key != _SCALED}
        if key := next((k for k in ours | theirs if ours.get(k) != theirs.get(k)), None):
            raise ConfigError(
                f"{self._key}: {stored['address']} has weights of another shape: {key} is "
                f"{theirs.get(key, 'absent')} there, and {ours.get(key, 'absent')} here. "
                "Use the config that stored them, or other weights."
            )
        return {key: value for key, value in stored.items() if key != "formatVersion"}


def _shares_its_encoder_otherwise(
    theirs: dict[str, Weights], ours: dict[str, Weights], policy: State
) -> bool:
    """Whether `agent.shared_encoder` differs, which shows in the shape of PPO's value network."""
    if not (policy["network"]["encoder"] and "value" in theirs and "value" in ours):
        return False
    first, second = ({k: v.shape for k, v in own["value"].items()} for own in (theirs, ours))
    return first != second


def _layout(policy: State, networks: dict[str, Weights]) -> dict[str, str]:
    """All that has to agree for weights to mean the same, by a name to show the user."""
    head = {} if policy["plug_in_actor"] else policy["head"]
    moments, network = policy["observation_moments"], policy["network"]
    described = {
        "the agent": policy["agent"],
        "env.normalize_observations": bool(moments) and not is_byte_scale(moments),
        "agent.activation": network["activation"],
        "agent.layer_norm": network.get("layer_norm", False),
        "agent.hidden": list(network["hidden"]),
        "agent.memory": network.get("memory", 0),
        "agent.cnn_for_parts": "images" in (network["encoder"] or {}),
        "the number of inputs": network["inputs"],
        **{key: array.shape for key, array in flatten(networks).items()},
        **flatten({"head": head, "network": network["encoder"] or {}}),
    }
    if is_byte_scale(moments) and len(moments["parts"]):
        described[_SCALED] = True
    return {key: str(value) for key, value in described.items()}
