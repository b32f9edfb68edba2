"""MLflow's model registry: publishing a policy, and getting one back."""

import logging
import re
import tempfile
from importlib.metadata import version
from pathlib import Path
from typing import Any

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
from rlpipe.tracking import store
from rlpipe.tracking.addresses import is_missing

_POLICY_TAG = "rlpipe.policy_sha256"
_POLICY_FILE = "policy.npz"
_REQUIREMENTS = ("mlflow", "numpy", "onnxruntime")


def publish(
    uri: str,
    run_id: str,
    name: str,
    alias: str,
    policy: Policy,
    onnx: Exported,
    note: str | None,
    **beside: Any,
) -> int:
    """Registers the policy, moves the alias, and returns the version. It is safe to repeat."""
    client = store.open_store(uri)
    try:
        client.create_registered_model(name)
    except MlflowException as error:
        if error.error_code != "RESOURCE_ALREADY_EXISTS":
            raise
    earlier = [
        model
        for model in client.search_model_versions(f"run_id = '{run_id}'")
        if (model.name, model.tags.get(_POLICY_TAG)) == (name, policy.sha256)
    ]
    if earlier:
        model = earlier[0]
    else:
        source = _upload(client, run_id, policy, onnx, beside)
        tags = {_POLICY_TAG: policy.sha256}
        model = client.create_model_version(name, source, run_id, tags, description=note)
    client.set_registered_model_alias(name, alias, model.version)
    return int(model.version)


def _upload(
    client: MlflowClient, run_id: str, policy: Policy, onnx: Exported, beside: State
) -> str:
    """Uploads the policy as an MLflow model, and returns its artifact URI."""
    # The folder is named by the policy's hash, so extending the run cannot alter an older version.
    logging.getLogger("mlflow").setLevel(logging.ERROR)
    with tempfile.TemporaryDirectory() as scratch:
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
        folder = f"model-{policy.sha256[:12]}"
        client.log_artifacts(run_id, str(Path(scratch, "model")), folder)
    return f"{client.get_run(run_id).info.artifact_uri}/{folder}"


def _schema(examples: dict[str, Array]) -> Schema:
    """A lone tensor has no name, so that it is passed as a plain array."""
    names = examples if len(examples) > 1 else [None]
    pairs = zip(examples.values(), names, strict=True)
    return Schema([TensorSpec(own.dtype, (-1, *own.shape[1:]), name) for own, name in pairs])


def fetch(uri: str, address: str) -> tuple[State, str] | None:
    """The policy file at `address` and its versioned address, or None for an alias not yet set."""
    match = re.fullmatch(r"models:/([^/@]+)(?:@([\w\-]+)|/(\d+))", address)
    if not match:
        raise ConfigError(f"{address}: write models:/NAME@ALIAS or models:/NAME/VERSION.")
    name, alias, number = match.groups()
    if not is_missing(uri):
        with store.lookup_client(uri, address) as client:
            try:
                number = number or client.get_registered_model(name).aliases.get(alias)
                source = number and client.get_model_version_download_uri(name, str(number))
            except MlflowException as error:
                if error.error_code != "RESOURCE_DOES_NOT_EXIST":
                    raise
                source = None
            if source:
                return _download(uri, source, address), f"models:/{name}/{number}"
    if alias:
        return None
    raise ConfigError(f"{address} is not in {scrub(uri)}.")


def run_of(uri: str, versioned: str) -> str:
    """The id of the run that published `models:/NAME/VERSION`."""
    _, name, number = versioned.split("/")
    with store.lookup_client(uri, versioned) as client:
        return str(client.get_model_version(name, number).run_id)


def _download(uri: str, source: str, address: str) -> State:
    with tempfile.TemporaryDirectory() as scratch:
        file = f"{source}/artifacts/{_POLICY_FILE}"
        try:
            path = mlflow.artifacts.download_artifacts(file, dst_path=scratch, tracking_uri=uri)
        except (MlflowException, OSError) as error:
            raise ConfigError(
                f"{address} has no {_POLICY_FILE}: it is not rlpipe's, or its files are gone."
            ) from error
        return read_policy_file(Path(path))
