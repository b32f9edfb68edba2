"""Traces a torch module into an ONNX model with rlpipe's inputs and outputs."""

import io
import json
import warnings

import numpy as np
import onnx
import torch
from gymnasium import spaces
from torch import nn

from rlpipe.envs.actions import describe_actions
from rlpipe.envs.spaces import Space, describe, layout
from rlpipe.policies.exported import EXPORT_VERSION, Exported
from rlpipe.policies.flat_actions import is_nested, layout_of, shape_and_dtype

_OPSET = 17


def trace(
    graph: nn.Module,
    observations: Space,
    actions: Space,
    sha256: str,
    mask_size: int = 0,
    state_size: int = 0,
) -> Exported:
    """`graph` takes `observation`, and then `action_mask` and `state` if their sizes are not 0.

    It returns `action`, and with a state also `next_state`. docs/shipping.md has their shapes.
    """
    is_box = isinstance(observations, spaces.Box)
    shape = (observations.shape or ()) if is_box else (spaces.flatdim(observations),)
    inputs, outputs = {"observation": torch.zeros(2, *shape)}, ["action"]
    if mask_size:
        inputs["action_mask"] = torch.ones(2, mask_size, dtype=torch.bool)
    if state_size:
        inputs["state"], outputs = torch.zeros(2, state_size), ["action", "next_state"]
    file = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):  # about constants, which are meant as such
        torch.onnx.export(
            graph,
            tuple(inputs.values()),
            file,  # type: ignore[arg-type]
            dynamo=False,  # the newer exporter takes seconds, and another dependency
            opset_version=_OPSET,
            input_names=list(inputs),
            output_names=outputs,
            dynamic_axes={name: {0: "batch"} for name in (*inputs, *outputs)},
        )
    model = onnx.load_from_string(file.getvalue())
    about = {"format_version": EXPORT_VERSION, "policy_sha256": sha256}
    if columns := None if is_box else layout(observations):
        about["observation_layout"] = columns
        about["observation_space"] = json.dumps(describe(observations))
    if action_columns := layout_of(actions) if is_nested(actions) else None:
        about["action_layout"] = action_columns
    if action_columns or mask_size:
        about["action_space"] = json.dumps(describe_actions(actions), default=np.ndarray.tolist)
    onnx.helper.set_model_props(model, {f"rlpipe.{k}": str(value) for k, value in about.items()})
    action, content = shape_and_dtype(actions), model.SerializeToString()
    return Exported(content, shape, *action, columns, mask_size, state_size, action_columns)
