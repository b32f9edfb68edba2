"""MLflow's model registry: publishing a policy, and getting one back."""

import logging
import re
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path

import mlflow
import numpy as np
from mlflow import MlflowClient
from mlflow.exceptions import MlflowException
from mlflow.models import ModelSignature
from mlflow.types import Schema, TensorSpec

from rlpipe.core.errors import ConfigError
from rlpipe.core.policy import Policy
from rlpipe.core.protocols import Array, State
from rlpipe.core.secrets import scrub
from rlpipe.policies.exported import EXPORT_VERSION, Exported
from rlpipe.store.policy_file import read_policy_file, write_policy
from rlpipe.tracking import artifacts, records, store
from rlpipe.tracking.addresses import is_missing, registry_uri
from rlpipe.tracking.turn import Turn

_POLICY_TAG = "rlpipe.policy_sha256"
_POLICY_FILE = "policy.npz"
_DESCRIPTION_LIMIT = 5000
_REQUIREMENTS = ("mlflow", "numpy", "onnxruntime")


class Registry:
    def __init__(self, uri: str) -> None:
        """`uri` is the tracking URI."""
        self._client = store.open_store(uri)

    def register(
        self, name: str, run_id: str, policy: Policy, onnx: Exported, beside: State
    ) -> int:
        """Adds the policy as a version, unless it is one already, and returns its number."""
        client = self._client
        try:
            client.create_registered_model(name)
        except MlflowException as error:
            if error.error_code != "RESOURCE_ALREADY_EXISTS":
                raise
        for model in client.search_model_versions(f"run_id = '{run_id}'"):
            if (model.name, model.tags.get(_POLICY_TAG)) == (name, policy.sha256):
                return int(model.version)
        source, tags = _upload(client, run_id, policy, onnx, beside), {_POLICY_TAG: policy.sha256}
        with store.without_retries():
            return int(client.create_model_version(name, source, run_id, tags).version)

    def explain(self, name: str, version: int, description: str, tags: dict[str, object]) -> None:
        self._client.update_model_version(name, str(version), description[:_DESCRIPTION_LIMIT])
        for tag in records.tags(tags | {"rlpipe.user": records.user_name()}):
            self._client.set_model_version_tag(name, str(version), tag.key, tag.value)

    def turn(self, name: str, version: int) -> Turn:
        return Turn(self._client, name, version)

    def set_alias(self, name: str, alias: str, version: int) -> None:
        self._client.set_registered_model_alias(name, alias, str(version))

    def holder(self, name: str, alias: str) -> int | None:
        """The version that has the alias, if any."""
        with store.unless_missing():
            number = self._client.get_registered_model(name).aliases.get(alias)
            return int(number) if number else None
        return None

    def policy_of(self, name: str, version: int) -> str | None:
        """The hash of that version's policy, or None if there is no such version."""
        with store.unless_missing():
            tags: dict[str, str] = self._client.get_model_version(name, str(version)).tags
            return tags.get(_POLICY_TAG)
        return None

    def resolve(self, address: str) -> str | None:
        """The address as `models:/NAME/VERSION`, or None for an alias that is not yet set."""
        name, alias, number = _parts_of(address)
        version = self.holder(name, alias) if alias else number
        return f"models:/{name}/{version}" if version else None

    def source(self, versioned: str) -> str | None:
        """Where that version's files are, or None if there is no such version."""
        name, _, number = _parts_of(versioned)
        with store.unless_missing():
            return self._client.get_model_version_download_uri(name, number)
        return None


@contextmanager
def looking_up(uri: str, subject: str) -> Iterator[Registry]:
    """Within it, a failure of the registry raises `ConfigError`."""
    with store.explaining_failures(registry_uri(uri), subject):
        yield Registry(uri)


def _parts_of(address: str) -> tuple[str, str, str]:
    """The model's name, and its alias or its version. The other is empty."""
    if not (match := re.fullmatch(r"models:/([^/@]+)(?:@([\w\-]+)|/(\d+))", address)):
        raise ConfigError(f"{address}: write models:/NAME@ALIAS or models:/NAME/VERSION.")
    name, alias, number = match.groups("")
    return name, alias, number


def _upload(
    client: MlflowClient, run_id: str, policy: Policy, onnx: Exported, beside: State
) -> str:
    """Uploads the policy as an MLflow model, and returns its artifact URI."""
    logging.getLogger("mlflow").setLevel(logging.ERROR)
    # MLflow asks for type hints where the model has a signature, in a warning that no filter stops.
    with tempfile.TemporaryDirectory() as scratch, warnings.catch_warnings(record=True):
        files = {"onnx": Path(scratch, "policy.onnx"), "policy": Path(scratch, _POLICY_FILE)}
        files["onnx"].write_bytes(onnx.model)
        write_policy(files["policy"], policy, **beside)
        inputs = {"observation": np.zeros((1, *onnx.observation_shape), np.float32)}
        outputs = {"action": np.zeros((1, *onnx.action_shape), onnx.action_dtype)}
        if onnx.mask_size:
            inputs["action_mask"] = np.ones((1, onnx.mask_size), bool)
        if onnx.state_size:
            inputs["state"] = outputs["next_state"] = np.zeros((1, onnx.state_size), np.float32)
        mlflow.pyfunc.save_model(
            Path(scratch, "model"),
            python_model=str(Path(__file__).with_name("pyfunc_model.py")),
            artifacts={key: str(path) for key, path in files.items()},
            signature=ModelSignature(_schema(inputs), _schema(outputs)),
            input_example=inputs if len(inputs) > 1 else inputs["observation"],
            pip_requirements=[f"{package}=={version(package)}" for package in _REQUIREMENTS],
            metadata={"rlpipe_format_version": EXPORT_VERSION},
        )
        # Named by the policy's hash, so that extending the run cannot alter an older version.
        folder, uri = f"model-{policy.sha256[:12]}", client.tracking_uri
        home = artifacts.address(uri, client.get_run(run_id).info.artifact_uri)
        with artifacts.opened(uri, home) as stored:
            stored.log_artifacts(str(Path(scratch, "model")), folder)
    return f"{home}/{folder}"


def _schema(examples: dict[str, Array]) -> Schema:
    """A lone tensor has no name, so that it is passed as a plain array."""
    names = examples if len(examples) > 1 else [None]
    pairs = zip(examples.values(), names, strict=True)
    return Schema([TensorSpec(own.dtype, (-1, *own.shape[1:]), name) for own, name in pairs])


def fetch(uri: str, address: str) -> tuple[State, str] | None:
    """The policy file at `address` and its versioned address, or None for an alias not yet set."""
    _, alias, _ = _parts_of(address)
    if not is_missing(registry_uri(uri)):
        with looking_up(uri, address) as models:
            if (versioned := models.resolve(address)) and (source := models.source(versioned)):
                return _download(uri, source, address), versioned
    if alias:
        return None
    raise ConfigError(f"{address} is not in {scrub(registry_uri(uri))}.")


def run_of(uri: str, versioned: str) -> str:
    """The id of the run that published `models:/NAME/VERSION`."""
    name, _, number = _parts_of(versioned)
    with store.lookup_client(uri, versioned) as client:
        return str(client.get_model_version(name, number).run_id)


def _download(uri: str, source: str, address: str) -> State:
    file = f"artifacts/{_POLICY_FILE}"
    with tempfile.TemporaryDirectory() as scratch, artifacts.opened(uri, source) as files:
        if file not in [entry.path for entry in files.list_artifacts("artifacts")]:
            raise ConfigError(
                f"{address} has no {_POLICY_FILE}: it is not rlpipe's, or its files are gone."
            )
        return read_policy_file(Path(files.download_artifacts(file, scratch)))
