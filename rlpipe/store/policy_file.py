"""The file that holds a policy: `policy.npz` and `best-*.npz`."""

from pathlib import Path
from typing import Any

from rlpipe.core.errors import ConfigError
from rlpipe.core.files import check_version, read_archive_of_any_version, write_archive
from rlpipe.core.policy import Policy
from rlpipe.core.protocols import State
from rlpipe.store.migrations import policy_from_version_1

POLICY_VERSION = 2


def write_policy(path: Path, policy: Policy, **beside: Any) -> None:
    write_archive(path, {"policy": policy.state_dict(), **beside}, POLICY_VERSION)


def read_policy_file(path: Path) -> State:
    """All that `write_policy` wrote, in today's format. Reading it imports nothing."""
    stored = read_archive_of_any_version(path)
    try:
        if "segments" not in stored:  # a checkpoint's version is of another format
            check_version(path, stored, POLICY_VERSION)
        if stored["formatVersion"] == 1:
            stored["policy"] = policy_from_version_1(stored["policy"])
        if isinstance(stored["policy"]["kind"], str):
            return stored
    except (KeyError, TypeError):
        pass
    raise ConfigError(f"{path} is not a policy. Those are policy.npz and best-*.npz.")


def read_policy(path: Path) -> State:
    """The state for `rlpipe.policies.loading.restore_policy`."""
    state: State = read_policy_file(path)["policy"]
    return state
