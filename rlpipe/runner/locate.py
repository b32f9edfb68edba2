"""Finds a run from a folder or an MLflow run id, and a policy from any `POLICY`."""

import tempfile
from collections.abc import Callable, Container, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from rlpipe.config.foreign_code import FUNCTION_NAME
from rlpipe.config.user_files import read_plain
from rlpipe.config.wrappers import judged_with
from rlpipe.core.errors import ConfigError
from rlpipe.core.policy import Policy, TrustAll, check_trust
from rlpipe.core.protocols import State
from rlpipe.core.secrets import scrub
from rlpipe.evaluation.experience import Experience
from rlpipe.policies.function import FunctionPolicy
from rlpipe.policies.loading import restore_policy, sb3_zip
from rlpipe.policies.onnx_model import OnnxPolicy
from rlpipe.policies.uniform import UniformPolicy
from rlpipe.store.policy_file import read_policy_file
from rlpipe.store.run_folder import RunFolder
from rlpipe.tracking.addresses import is_run_id, resolve_uri

# The files that are a policy and nothing more, by suffix. A reader also gets the trusted code.
_MODEL_READERS: dict[str, Callable[[Path, Container[str]], Policy]] = {
    ".onnx": OnnxPolicy.from_file,
    ".zip": sb3_zip,
}
NOT_STORED = (
    "The run's policy was not stored, so it cannot be loaded, exported or published. A loop's "
    "is stored if it is a torch.nn.Module, a script's with trainer.policy_file, and a heuristic "
    "if no trainer.kwargs are secret."
)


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


class Found(NamedTuple):
    policy: Policy
    address: str  # one that will keep meaning this policy
    wrappers: list[State] | None  # those that it was judged with, if that is known
    experience: Experience
    is_from_a_run: bool = True
    env_id: str | None = None  # where its experience is from


def is_python_function(address: str | Path) -> bool:
    """Whether an address is `module:name`, and no file."""
    fits = isinstance(address, str) and FUNCTION_NAME.fullmatch(address)
    return bool(fits and not Path(address).exists())


def find_policy(address: str | Path, uri: str | None, trusted: Container[str]) -> Found | None:
    """The policy with what was stored beside it. None for an alias not yet set."""
    if policy := _without_a_run(address, trusted):
        return Found(policy, str(address), None, Experience(), is_from_a_run=False)
    if (found := find_policy_file(address, uri)) is None:
        return None
    stored, versioned = found
    if "experience" not in stored:
        stored = _from_its_run(versioned, uri) | stored
    experience = Experience.from_state(stored.get("experience", {}))
    policy = restore_policy(stored["policy"], trusted)
    return Found(policy, versioned, stored.get("wrappers"), experience, True, stored.get("env_id"))


def _without_a_run(address: str | Path, trusted: Container[str]) -> Policy | None:
    """The policy of a function, of a model file or of `random`. None for any other address."""
    if is_python_function(address):
        check_trust(trusted, str(address))
        return FunctionPolicy.imported(str(address))
    if address == "random" and not RunFolder(address).manifest.exists():
        return UniformPolicy()
    file = Path(address).expanduser()
    read = _MODEL_READERS.get(file.suffix.lower())
    is_elsewhere = file.is_dir() or str(address).startswith("models:")
    return read(file, trusted) if read and not is_elsewhere else None


def find_policy_file(address: str | Path, uri: str | None) -> tuple[State, str] | None:
    """The content of the policy's file, and an address that will keep meaning it."""
    if str(address).startswith("models:"):
        from rlpipe.tracking import registry

        return registry.fetch(resolve_uri(uri), str(address))
    if (file := Path(address).expanduser()).is_file():
        return read_policy_file(file), str(address)
    with readable_folder(address, uri) as folder:
        if not folder.policy.exists():
            result = folder.read_result()
            if result and result.status == "finished" and result.policy_sha256 is None:
                raise ConfigError(NOT_STORED)
            raise ConfigError(
                f"The run has no {folder.policy.name}: it has not ended, or it diverged before "
                "its first evaluation. An unfinished run gets one from `rlpipe resume`."
            )
        return read_policy_file(folder.policy), str(address)


def require_policy(address: str | Path, uri: str | None, trust_code: bool) -> Found:
    trusted = TrustAll() if trust_code else [str(address)]  # whoever names a function trusts it
    if found := find_policy(address, uri, trusted):
        return found
    raise ConfigError(f"{address} is not in {scrub(resolve_uri(uri))}.")


def run_of(address: str, uri: str | None) -> str:
    """The run that made the policy at a `Found` address."""
    if address.startswith("models:"):
        from rlpipe.tracking import registry

        return registry.run_of(resolve_uri(uri), address)
    if (file := Path(address).expanduser()).is_file():
        return str(file.parent.parent if file.match("checkpoints/best-*") else file.parent)
    return address


def _from_its_run(address: str, uri: str | None) -> State:
    """What `best-*.npz` or a file of version 1 lacks, as far as its run can still tell."""
    if (file := Path(address).expanduser()).is_file() and not (
        file.name == "policy.npz" or file.match("checkpoints/best-*")
    ):
        return {}  # a copy, which says nothing of the folder that it is in
    with suppress(ConfigError), readable_folder(run_of(address, uri), uri) as folder:
        result = folder.read_result()
        worst = min(result.episode_rewards, default=None) if result else None
        wrappers = judged_with(read_plain(folder.config)[1])
        return {"wrappers": wrappers, "experience": {"worst_return": worst}}
    return {}


def _on_disk(run: str | Path, uri: str | None) -> RunFolder | None:
    folder = RunFolder(run)
    if folder.read_manifest():
        return folder
    if not is_run_id(str(run)):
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
