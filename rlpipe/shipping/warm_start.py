"""Weights that one run leaves under a name, and the next begins from."""

import os
from pathlib import Path
from typing import Protocol, runtime_checkable

from filelock import FileLock

from rlpipe.core.errors import CannotWrite, ConfigError
from rlpipe.core.files import write_archive
from rlpipe.core.policy import Policy, sha256
from rlpipe.core.protocols import State, Weights
from rlpipe.core.trainer import Trainer
from rlpipe.core.trees import flatten
from rlpipe.envs.normalize import is_byte_scale
from rlpipe.store.policy_file import POLICY_VERSION, read_policy_file, write_policy
from rlpipe.store.run_folder import RunFolder

_SCALED = "agent.scale_bytes"


@runtime_checkable
class WarmStartable(Trainer, Protocol):
    """A trainer with network policies that can begin from another run's weights."""

    def begin_from(self, networks: dict[str, Weights], policy: State) -> None:
        """Takes these weights, and the normaliser of the policy with this state."""


class WarmStart:
    """Loads and stores `weights.persist`, which is a policy file with every network beside it.

    A run keeps a copy of what it loaded, so that it resumes alike whatever is stored later.
    """

    def __init__(self, path: Path, folder: RunFolder, trainer: Trainer) -> None:
        if not isinstance(trainer, WarmStartable):
            raise ConfigError(
                f"weights.persist: {trainer.info.algorithm} cannot begin from weights."
            )
        self._path, self._folder, self._trainer = path, folder, trainer
        self._layout = _layout(trainer.policy(0).state_dict(), trainer.weights())
        nearest = next(parent for parent in path.resolve().parents if parent.exists())
        if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
            raise ConfigError(f"weights.dir: cannot write to {nearest}. Choose another folder.")
        if self.loaded is None and path.exists():
            self._read(path)

    @property
    def loaded(self) -> bool | None:
        """Whether the run began from stored weights, or None if it has not begun."""
        return (self._folder.read_manifest() or {}).get("weightsLoaded")

    def load(self) -> None:
        copy = self._folder.initial_weights
        if self.loaded is None:
            if found := self._path.exists():
                write_archive(copy, self._read(self._path), POLICY_VERSION)
            self._folder.write_manifest({"weightsLoaded": found})
        if self.loaded:
            self._trainer.begin_from(**self._read(copy))

    def store(self, policy: Policy) -> None:
        """Stores the run's policy, with the other networks as they are at the end."""
        networks = self._trainer.weights() | {"actor": policy.state_dict()["weights"]}
        digest = sha256(networks)
        if digest == (self._folder.read_manifest() or {}).get("weightsStored"):
            return  # a run that is only being repaired must not undo a later one
        try:
            with FileLock(self._path.with_name(f".{self._path.name}.lock")):
                write_policy(self._path, policy, networks=networks)
        except OSError as error:
            raise CannotWrite(
                f"Cannot write {self._path}: {error.strerror}. Put that right, and resume the run."
            ) from error
        self._folder.write_manifest({"weightsStored": digest})

    def _read(self, path: Path) -> State:
        stored = read_policy_file(path)
        if "networks" not in stored:
            raise ConfigError(f"weights.persist: {path} was not stored by weights.persist.")
        theirs, ours = _layout(stored["policy"], stored["networks"]), self._layout
        if _SCALED not in theirs:  # they go on as they were trained, with bytes as they are
            ours = {key: value for key, value in ours.items() if key != _SCALED}
        if key := next((k for k in ours | theirs if ours.get(k) != theirs.get(k)), None):
            raise ConfigError(
                f"weights.persist: {path} has weights of another shape: {key} is "
                f"{theirs.get(key, 'absent')} there, and {ours.get(key, 'absent')} here. "
                "Use the config that stored them, or another name."
            )
        return {"policy": stored["policy"], "networks": stored["networks"]}


def _layout(policy: State, networks: dict[str, Weights]) -> dict[str, str]:
    """All that has to agree for weights to mean the same, by a name to show the user."""
    head = {} if policy["plug_in_actor"] else policy["head"]
    moments = policy["observation_moments"]
    described = {
        "the agent": policy["agent"],
        "env.normalize_observations": bool(moments) and not is_byte_scale(moments),
        "agent.activation": policy["network"]["activation"],
        **{key: array.shape for key, array in flatten(networks).items()},
        **flatten({"head": head, "network": policy["network"]["encoder"] or {}}),
    }
    if is_byte_scale(moments) and len(moments["parts"]):
        described[_SCALED] = True
    return {key: str(value) for key, value in described.items()}
