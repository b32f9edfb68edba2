"""Random search for a linear CartPole policy. It is a plain script, and knows nothing of rlpipe.

rlpipe train --config-dir examples/trainers +exp=random_search
"""

import argparse

import gymnasium as gym
import numpy as np
from onnx import TensorProto, helper, numpy_helper, save
from tensorboard.summary import Writer

parser = argparse.ArgumentParser()
parser.add_argument("--seed", type=int, default=0)
parser.add_argument("--steps", type=int, default=20_000)
parser.add_argument("--noise", type=float, default=0.5)
options = parser.parse_args()

env, rng, writer = gym.make("CartPole-v1"), np.random.default_rng(options.seed), Writer("logs")
best, best_return, steps = np.zeros((4, 2), np.float32), 0.0, 0
while steps < options.steps:
    weights = best + options.noise * rng.standard_normal(best.shape, np.float32)
    observation, _ = env.reset(seed=int(rng.integers(2**31)))
    total, is_over = 0.0, False
    while not is_over:
        observation, reward, *ends, _ = env.step(int(np.argmax(observation @ weights)))
        total, steps, is_over = total + reward, steps + 1, any(ends)
    if total >= best_return:
        best, best_return = weights, total
    writer.add_scalar("charts/return", total, steps)
writer.close()

graph = helper.make_graph(
    [
        helper.make_node("MatMul", ["observation", "weights"], ["scores"]),
        helper.make_node("ArgMax", ["scores"], ["action"], axis=1, keepdims=0),
    ],
    "linear",
    [helper.make_tensor_value_info("observation", TensorProto.FLOAT, ["batch", 4])],
    [helper.make_tensor_value_info("action", TensorProto.INT64, ["batch"])],
    [numpy_helper.from_array(best, "weights")],
)
save(
    helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)]),
    "policy.onnx",
)
