"""Finds a run from a folder or an MLflow run id, and a policy from those or the registry."""

import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from rlpipe.core.errors import ConfigError
from rlpipe.core.secrets import scrub
from rlpipe.pipeline.policy import Snapshot
from rlpipe.pipeline.run_folder import RunFolder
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


def find_policy(address: str | Path, uri: str | None) -> tuple[Snapshot, str] | None:
    """With an address that will keep meaning it. None is an alias that is not set yet."""
    if str(address).startswith("models:"):
        from rlpipe.tracking import registry

        return registry.fetch(resolve_uri(uri), str(address))
    if (file := Path(address).expanduser()).is_file():
        return Snapshot.load(file), str(address)
    with readable_folder(address, uri) as folder:
        return stored_policy(folder), str(address)


def require_policy(address: str | Path, uri: str | None) -> tuple[Snapshot, str]:
    if found := find_policy(address, uri):
        return found
    raise ConfigError(f"{address} is not in {scrub(resolve_uri(uri))}.")


@contextmanager
def policy_and_folder(run: str, uri: str | None) -> Iterator[tuple[Snapshot, RunFolder]]:
    """A published model has its own policy, since its run may have been extended since."""
    published = None
    if run.startswith("models:"):
        from rlpipe.tracking import registry

        published, versioned = require_policy(run, uri)
        run = registry.run_of(resolve_uri(uri), versioned)
    with readable_folder(run, uri) as folder:
        yield published or stored_policy(folder), folder


def stored_policy(folder: RunFolder) -> Snapshot:
    if not folder.policy.exists():
        raise ConfigError(
            f"The run has no {folder.policy.name}: it has not ended, or it diverged before its "
            "first evaluation. An unfinished run gets one from `rlpipe resume`."
        )
    return Snapshot.load(folder.policy)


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
