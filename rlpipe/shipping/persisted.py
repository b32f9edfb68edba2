"""The weights that runs pass on to each other under the name in `weights.persist`."""

import os
import zlib
from pathlib import Path

from filelock import FileLock

from rlpipe.core.errors import CannotWrite, ConfigError
from rlpipe.core.policy import Policy, sha256
from rlpipe.core.protocols import State
from rlpipe.core.trainer import Trainer
from rlpipe.store.policy_file import read_policy_file, write_policy
from rlpipe.store.run_folder import RunFolder


class Persisted:
    """The file of `weights.persist`, which is a policy file with every network beside it."""

    def __init__(self, path: Path, folder: RunFolder) -> None:
        self._path, self._folder = path, folder
        nearest = next(parent for parent in path.resolve().parents if parent.exists())
        if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
            raise ConfigError(f"weights.dir: cannot write to {nearest}. Choose another folder.")

    def find(self) -> State | None:
        if not self._path.exists():
            return None
        stored = read_policy_file(self._path)
        if "networks" not in stored:
            raise ConfigError(f"weights.persist: {self._path} was not stored by weights.persist.")
        return {**stored, "address": str(self._path)}

    def store(self, policy: Policy, trainer: Trainer, beside: State) -> None:
        """Stores the run's policy, with the other networks as they are at the end."""
        networks = trainer.weights() | {"actor": policy.state_dict()["weights"]}
        digest, manifest = sha256(networks), self._folder.read_manifest() or {}
        if digest == manifest.get("weightsStored"):
            return  # a run that is only being repaired must not undo a later one
        try:
            with FileLock(self._path.with_name(f".{self._path.name}.lock")):
                # If an earlier try was cut short and the file has changed since, that was this
                # run's doing or a later one's. Both stand.
                attempt = {"weights": digest, "replaces": self._checksum()}
                earlier = manifest.get("storingWeights") or attempt
                if earlier["weights"] != digest or earlier == attempt:
                    self._folder.write_manifest({"storingWeights": attempt})
                    write_policy(self._path, policy, networks=networks, **beside)
        except OSError as error:
            raise CannotWrite(
                f"Cannot write {self._path}: {error.strerror}. Put that right, and resume the run."
            ) from error
        self._folder.write_manifest({"weightsStored": digest, "storingWeights": None})

    def _checksum(self) -> int | None:
        return zlib.crc32(self._path.read_bytes()) if self._path.exists() else None
