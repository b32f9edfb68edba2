"""An MLP fitted by least squares. Extensions use it on either backend."""

import numpy as np

from rlpipe.algorithms.blueprint import Blueprint
from rlpipe.algorithms.fused import FusedLearner
from rlpipe.core.protocols import Array
from rlpipe.kernels import mlp
from rlpipe.kernels.buffers import Network, Trained
from rlpipe.kernels.compiler import Kernel


@Kernel
def _predict(network: Network, inputs: Array) -> None:
    mlp.predict(network, inputs)


@Kernel
def _fit(net: Trained, inputs: Array, targets: Array) -> float:
    outputs, delta, loss = mlp.predict(net.online, inputs), net.deltas[-1], 0.0
    for i in range(len(targets)):
        for j in range(targets.shape[1]):
            error = outputs[i, j] - targets[i, j]
            loss += error * error
            delta[i, j] = 2 * error / targets.size
    mlp.minimize(net)
    return loss / targets.size


class Regressor(FusedLearner):
    def __init__(
        self,
        sizes: tuple[int, ...],
        batch_size: int,
        step_size: float,
        rng: np.random.Generator,
    ) -> None:
        """`sizes` is the number of inputs, each hidden layer's width, and the number of outputs."""
        inputs, *hidden, self._outputs = sizes
        plan = Blueprint(inputs, self._outputs, tuple(hidden), batch_size, step_size, 10, "norm", 1)
        super().__init__(plan, rng)
        spec = plan.network(inputs, self._outputs)
        self._net = self.add_network("network", spec, spec.initial_weights(rng))

    def predict(self, inputs: Array) -> Array:
        """The outputs for any number of rows of inputs."""
        outputs, network = np.empty((len(inputs), self._outputs), np.float32), self._net.online
        for start in range(0, len(inputs), network.samples):
            rows = np.ascontiguousarray(inputs[start : start + network.samples], np.float32)
            _predict(network._replace(samples=len(rows)), rows)
            outputs[start : start + len(rows)] = network.values[-1, : len(rows), : self._outputs]
        return outputs

    def fit(self, inputs: Array, targets: Array) -> float:
        """Takes one step on a whole batch, and returns the mean squared error before it."""
        assert targets.shape == (self._net.online.samples, self._outputs)
        return _fit(self._net, *(np.ascontiguousarray(x, np.float32) for x in (inputs, targets)))
