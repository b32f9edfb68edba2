"""Finds a run from a folder or an MLflow run id, and a policy from those or the registry."""

import re
import tempfile
from collections.abc import Container, Iterator
from contextlib import contextmanager
from pathlib import Path

from rlpipe.core.errors import ConfigError
from rlpipe.core.policy import Policy, TrustAll
from rlpipe.core.protocols import State
from rlpipe.core.secrets import scrub
from rlpipe.policies.loading import restore_policy
from rlpipe.store.policy_file import read_policy
from rlpipe.store.run_folder import RunFolder
from rlpipe.tracking.addresses import resolve_uri


def local_folder(run: str | Path, uri: str | None) -> RunFolder:
    folder = _on_disk(run, uri)
    if folder is None:
        raise ConfigError(
            f"The folder of MLflow run {run} is not on this machine. Name it by path."
        )
    return folder


@contextmanager
def readable_folder(run: str | Path, uri: str | None) -> Iterator[RunFolder]:
    """The run's own folder, or else a temporary one with its config and policy from MLflow."""
    if folder := _on_disk(run, uri):
        yield folder
        return
    from rlpipe.tracking.store import download

    with tempfile.TemporaryDirectory() as scratch:
        folder = RunFolder(scratch)
        download(resolve_uri(uri), str(run), [folder.config.name, folder.policy.name], folder.path)
        yield folder


def find_policy(
    address: str | Path, uri: str | None, trusted: Container[str]
) -> tuple[Policy, str] | None:
    """The policy, and an address that will keep meaning it. None for an alias not yet set."""
    found = find_stored_policy(address, uri)
    return found and (restore_policy(found[0], trusted), found[1])


def find_stored_policy(address: str | Path, uri: str | None) -> tuple[State, str] | None:
    """`find_policy`, with the policy left as plain data."""
    if str(address).startswith("models:"):
        from rlpipe.tracking import registry

        return registry.fetch(resolve_uri(uri), str(address))
    if (file := Path(address).expanduser()).is_file():
        return read_policy(file), str(address)
    with readable_folder(address, uri) as folder:
        return _policy_in(folder), str(address)


def require_policy(address: str | Path, uri: str | None, trust_code: bool) -> tuple[Policy, str]:
    if found := find_policy(address, uri, _trusted(trust_code)):
        return found
    raise ConfigError(f"{address} is not in {scrub(resolve_uri(uri))}.")


@contextmanager
def policy_and_folder(
    run: str, uri: str | None, trust_code: bool
) -> Iterator[tuple[Policy, RunFolder]]:
    """A run's policy and folder. For `models:/`, the policy is the one that was published."""
    published = None
    if run.startswith("models:"):
        from rlpipe.tracking import registry

        published, versioned = require_policy(run, uri, trust_code)
        run = registry.run_of(resolve_uri(uri), versioned)
    with readable_folder(run, uri) as folder:
        yield published or restore_policy(_policy_in(folder), _trusted(trust_code)), folder


def _trusted(trust_code: bool) -> Container[str]:
    return TrustAll() if trust_code else ()


def _policy_in(folder: RunFolder) -> State:
    if not folder.policy.exists():
        raise ConfigError(
            f"The run has no {folder.policy.name}: it has not ended, or it diverged before its "
            "first evaluation. An unfinished run gets one from `rlpipe resume`."
        )
    return read_policy(folder.policy)


def _on_disk(run: str | Path, uri: str | None) -> RunFolder | None:
    folder = RunFolder(run)
    if folder.read_manifest():
        return folder
    if not re.fullmatch(r"[0-9a-f]{32}", str(run)):
        inside = sorted(path.parent for path in folder.path.glob(f"*/{folder.manifest.name}"))
        hint = f" Did you mean one inside it, such as {inside[-1]}?" if inside else ""
        raise ConfigError(f"{run} is neither a run folder nor an MLflow run id.{hint}")
    from rlpipe.tracking import records, store

    tags = store.fetch_run(resolve_uri(uri), str(run))[1].data.tags
    if records.KEY_TAG not in tags:
        raise ConfigError(f"MLflow run {run} is not an rlpipe run.")
    folder = RunFolder(tags.get(records.FOLDER_TAG, ""))
    manifest = folder.read_manifest()
    return folder if manifest and manifest["key"] == tags[records.KEY_TAG] else None
