"""Small ONNX models, built without torch, and heuristics for `support.envs:Walk-v0`."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

FLOAT, INT64, BOOL = TensorProto.FLOAT, TensorProto.INT64, TensorProto.BOOL


def to_the_middle(observation, aim=0.0):
    return int(observation[0] < aim)


def save(path, nodes, inputs, outputs, **weights):
    """`inputs` and `outputs` are each one's name, type and shape."""
    values = ([helper.make_tensor_value_info(*own) for own in side] for side in (inputs, outputs))
    arrays = [numpy_helper.from_array(array, name) for name, array in weights.items()]
    graph = helper.make_graph(nodes, "policy", *values, arrays)
    opset = [helper.make_opsetid("", 17)]
    onnx.save(helper.make_model(graph, opset_imports=opset, ir_version=8), path)
    return str(path)


def linear(path="walk.onnx", names=("observation", "action"), batch="batch", best=True, w=None):
    """By default it acts as `to_the_middle`. Without `best`, it gives its scores."""
    w = np.float32([[1, -1], [0, 0]] if w is None else w)
    nodes = [helper.make_node("MatMul", [names[0], "w"], ["scores" if best else names[1]])]
    output = (names[1], FLOAT, [batch, w.shape[1]])
    if best:
        nodes.append(helper.make_node("ArgMax", ["scores"], [names[1]], axis=1, keepdims=0))
        output = (names[1], INT64, [batch])
    return save(path, nodes, [(names[0], FLOAT, [batch, len(w)])], [output], w=w)


def least_used(path="taxi.onnx"):
    """For Taxi: takes the allowed action that its state says it has taken least often."""
    node = helper.make_node
    nodes = [
        node("Where", ["action_mask", "state", "never"], ["counts"]),
        node("ArgMin", ["counts"], ["action"], axis=1, keepdims=0),
        node("Gather", ["eye", "action"], ["taken"]),
        node("Add", ["state", "taken"], ["next_state"]),
    ]
    state = FLOAT, ["batch", 6]
    inputs = [("observation", FLOAT, ["batch", 500]), ("action_mask", BOOL, ["batch", 6])]
    outputs = [("action", INT64, ["batch"]), ("next_state", *state)]
    weights = {"never": np.float32([1e9]), "eye": np.eye(6, dtype=np.float32)}
    return save(path, nodes, [*inputs, ("state", *state)], outputs, **weights)
