"""The paths of a run's files, and the lock that allows only one process to write them."""

import errno
import fcntl
import os
import re
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from rlpipe.core.disk import delete
from rlpipe.core.errors import CannotWrite, ConfigError, DamagedFile
from rlpipe.core.files import check_version, read_json, write_json
from rlpipe.core.result import RESULT_VERSION, TrainResult
from rlpipe.store.result_file import read_without_episodes

RUN_VERSION = 1
_LOCK = ".lock"
_LOOKER_SECONDS = 10.0  # how long to wait for processes that only look at the lock
_PARTIAL = ".*.partial"
DISK_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class RunFolder:
    KEY, KIND = "run.dir", "run"  # the config key and the noun that error messages use

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path).expanduser().resolve()
        self.manifest = self.path / "run.json"
        self.config = self.path / "config.yaml"
        self.result = self.path / "result.json"
        self.policy = self.path / "policy.npz"
        self.journal = self.path / "metrics.jsonl"
        self.checkpoints = self.path / "checkpoints"
        self.replay = self.path / "replay"
        self.initial_weights = self.path / "initial_weights.npz"
        self.tensorboard = self.path / "tensorboard"
        self.script_out = self.path / "out"
        self.script_output = self.path / "output.log"
        self.curve = self.path / "curve.png"
        self.clip = self.path / "clip.gif"
        self.mlflow_link = self.path / "mlflow.json"
        self.cleaned_mark = self.path / "checkpoints.cleaned"

    def step_checkpoints(self) -> dict[Path, int]:
        """The checkpoints that training can continue from, each with its step."""
        named = _named(self.checkpoints, r"step-([0-9]{9,})\.npz")
        return {path: int(match[1]) for path, match in named.items()}

    def replay_segments(self) -> list[Path]:
        return list(_named(self.replay, r"[0-9]{9,}-[0-9]{9,}\.npz"))

    def read_manifest(self) -> dict[str, Any] | None:
        return read_json(self.manifest, RUN_VERSION) if self.manifest.exists() else None

    def write_manifest(self, fields: dict[str, Any]) -> None:
        """Merges `fields` into `run.json`.

        The file's `key` identifies the run in MLflow, so a copied run folder gets a new key.
        """
        stored = self.read_manifest()
        key = stored["key"] if stored and not self._is_copy(stored) else uuid.uuid4().hex
        own = {"formatVersion": RUN_VERSION, "key": key, "path": str(self.path)}
        if stored and key != stored["key"]:
            stored.pop("replacedKeys", None)
        before = stored or {"createdAt": int(time.time() * 1000)}
        write_json(self.manifest, {**own, **before, **fields, **own})

    def renew_key(self) -> None:
        """Makes it another run in MLflow, which cannot take back the points that it was sent."""
        if stored := self.read_manifest():
            earlier = [*stored.get("replacedKeys", ()), stored["key"]]
            replaced = [] if self._is_copy(stored) else earlier
            own = {"key": uuid.uuid4().hex, "path": str(self.path), "replacedKeys": replaced}
            write_json(self.manifest, stored | own)

    def _is_copy(self, stored: dict[str, Any]) -> bool:
        original = type(self)(stored["path"])
        try:
            theirs = read_json(original.manifest, RUN_VERSION)
        except ConfigError:
            return False
        return theirs["key"] == stored["key"] and not original.path.samefile(self.path)

    def read_result(self) -> TrainResult | None:
        try:
            return TrainResult.from_json(read_json(self.result, RESULT_VERSION), self.path)
        except (DamagedFile, KeyError, TypeError):
            return None  # it can be rebuilt from the last checkpoint

    def read_outcome(self) -> TrainResult | None:
        """The result without its lists of episodes. Never write it back, or they are lost."""
        try:
            stored = read_without_episodes(self.result)
            check_version(self.result, stored, RESULT_VERSION)
            return TrainResult.from_json(stored, self.path)
        except (OSError, DamagedFile, KeyError, TypeError):
            return None

    def write_result(self, result: TrainResult) -> None:
        write_json(self.result, result.to_json())

    def check_usable(self) -> None:
        if not self.path.exists() or self.manifest.exists():
            return
        if not self.path.is_dir() or not all(
            entry.name == _LOCK or entry.match(_PARTIAL) for entry in self.path.iterdir()
        ):
            raise ConfigError(
                f"{self.KEY}: {self.path} is not a {self.KIND} and not an empty folder. "
                "Choose another."
            )

    def check_not_cleaned(self, damaged: Path | None = None) -> None:
        """Refuses to train a cleaned run, which would start again and overwrite its result."""
        if not self.cleaned_mark.exists():
            return
        if self.read_result() is None:
            damaged = self.result
        lost = "it cannot be trained further"
        if damaged:
            lost = f"its {damaged.name}, which is missing or damaged, cannot be made again"
        raise ConfigError(
            f"`rlpipe clean` deleted the checkpoints of {self.path}, so {lost}. Start a new run "
            f"in another run.dir. With weights.init={self.path} it begins from this run's policy."
        )

    def is_in_use(self) -> bool:
        """Whether a live process holds the lock. This writes nothing, not even a lock file."""
        try:
            descriptor = os.open(self.path / _LOCK, os.O_RDONLY | os.O_NONBLOCK)
        except OSError:
            return False
        try:
            # Shared, so that those who only look are told apart from a holder.
            fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except OSError as error:
            return isinstance(error, BlockingIOError)
        finally:
            os.close(descriptor)
        return False

    @contextmanager
    def lock(self) -> Iterator[None]:
        """Holds the folder's lock, which the operating system frees however its holder dies."""
        lock = FileLock(self.path / _LOCK, timeout=0)
        deadline = time.monotonic() + _LOOKER_SECONDS
        while not lock.is_locked:
            try:
                self.path.mkdir(parents=True, exist_ok=True)
                lock.acquire()
            except Timeout:
                if self.is_in_use() or time.monotonic() > deadline:
                    raise ConfigError(
                        f"{self.KEY}: {self.path} is in use by another process. "
                        "Wait for it, or choose another folder."
                    ) from None
                time.sleep(0.01)  # it is only another process's `is_in_use`
            except OSError as error:
                if error.errno in DISK_FULL:
                    raise CannotWrite(f"Cannot write to {self.path}: {error.strerror}.") from error
                raise self._read_only(self.path, error.strerror) from None
        try:
            yield
        finally:
            lock.release()

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Holds the lock, to write. It clears half-written files, and explains a full disk."""
        with self.lock():
            try:
                for folder in (self.path, self.checkpoints, self.replay):
                    if folder.exists() and not os.access(folder, os.W_OK):
                        raise self._read_only(folder, "it is read-only")
                    for leftover in folder.glob(_PARTIAL):
                        delete(leftover)
                yield
            except OSError as error:
                if not self._is_about_the_disk(error):
                    raise
                raise CannotWrite(
                    f"Cannot write to {self.path}: {error.strerror}. Its last checkpoint is whole. "
                    f"Once that is put right, repeat the command with {self.KEY}={self.path}"
                ) from error

    def _read_only(self, folder: Path, reason: str | None) -> ConfigError:
        return ConfigError(
            f"{self.KEY}: cannot write to {folder}: {reason}. Choose or copy to another."
        )

    def _is_about_the_disk(self, error: OSError) -> bool:
        """Whether `error` is about this folder's disk, not an environment's or callback's file."""
        if isinstance(error.filename, str):
            is_ours = Path(error.filename).is_relative_to(self.path)
            return is_ours and error.errno in (*DISK_FULL, errno.EROFS, errno.EACCES)
        return error.errno in DISK_FULL


def _named(folder: Path, pattern: str) -> dict[Path, re.Match[str]]:
    """The entries of a folder, if it can be read, whose whole names match `pattern`."""
    try:
        paths = sorted(folder.iterdir())
    except OSError:
        return {}
    return {path: match for path in paths if (match := re.fullmatch(pattern, path.name))}
