"""Reads anyone's ONNX file, and gives it the inputs and outputs that `export` writes."""

from pathlib import Path

import onnx
from onnx import TensorProto, helper

from rlpipe.core.errors import ConfigError


def read_model(path: Path) -> bytes:
    """The model, with any weights that it keeps in files beside it."""
    if not path.is_file():
        raise ConfigError(f"There is no file {path}.")
    try:
        model = onnx.load(path)
    except Exception as error:  # protobuf and onnx each have their own
        raise ConfigError(f"{path} cannot be read as an ONNX model: {error}") from error
    graph = model.graph
    weights = {own.name for own in graph.initializer}
    inputs = [own for own in graph.input if own.name not in {*weights, "action_mask", "state"}]
    outputs = [own for own in graph.output if own.name != "next_state"]
    if len(inputs) == 1:
        _make_it_the_observation(graph, inputs[0])
    if len(outputs) == 1 and outputs[0].name != "action":
        _rename(graph, outputs[0].name, "action")
    return bytes(model.SerializeToString())


def with_any_batch_size(content: bytes) -> bytes:
    """Declares the batch size free. Whether the graph can bear that shows only when it runs."""
    model = onnx.load_from_string(content)
    weights = {own.name for own in model.graph.initializer}
    for value in (*model.graph.input, *model.graph.output):
        if value.name not in weights and (sizes := value.type.tensor_type.shape.dim):
            sizes[0].dim_param = "batch"
    del model.graph.value_info[:]
    return bytes(model.SerializeToString())


def _make_it_the_observation(graph: onnx.GraphProto, value: onnx.ValueInfoProto) -> None:
    tensor = value.type.tensor_type
    if tensor.elem_type == TensorProto.FLOAT:
        _rename(graph, value.name, "observation")
        return
    _rename(graph, value.name, "observation/cast")
    cast = helper.make_node("Cast", ["observation"], [value.name], to=tensor.elem_type)
    graph.node.insert(0, cast)
    value.name, tensor.elem_type = "observation", TensorProto.FLOAT


def _rename(graph: onnx.GraphProto, old: str, new: str) -> None:
    """Swaps the two names, in case an inner value already has the new one."""
    swapped = {old: new, new: old}
    for value in (*graph.input, *graph.output, *graph.value_info, *graph.initializer):
        value.name = swapped.get(value.name, value.name)
    for node in graph.node:
        for names in (node.input, node.output):
            names[:] = [swapped.get(name, name) for name in names]
        for attribute in node.attribute:
            if attribute.HasField("g"):  # a branch or a loop's body
                _rename(attribute.g, old, new)
