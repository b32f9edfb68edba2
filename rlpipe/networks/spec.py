"""Plain descriptions of a network and its optimiser. Both backends build theirs from these."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count, pairwise, takewhile
from typing import NamedTuple

import numpy as np

from rlpipe.core.protocols import Array, State, Weights

ACTIVATIONS = ("relu", "tanh", "elu")
INITS = ("uniform", "orthogonal")
NORM_EPSILON = 1e-5  # added to the variance in layer normalisation
ADAM_BETAS = (0.9, 0.999)
ADAM_EPSILON = 1e-8
# The value or logit of an action that the mask rules out. It is finite, so that 0 times it is 0.
FORBIDDEN = np.float32(-1e30)
HIDDEN_GAIN = math.sqrt(2)  # of an orthogonal layer before an activation
_NOISE_SCALE = 0.5  # sigma-zero of Fortunato et al. 2018


class OptimizerSpec(NamedTuple):
    """Adam, and how gradients are clipped before it."""

    step_size: float
    gradient_limit: float  # infinite for none
    gradient_clip: str  # `norm` or `value`


@dataclass(frozen=True)
class NetworkSpec:
    """An optional encoder and memory, then dense layers. It is stored with a policy's weights.

    Dense layer n has the weights `n.weight`, of shape [output, input], and `n.bias`. If it is
    normalised, it also has `n.gain` and `n.shift`.
    """

    inputs: int
    hidden: Sequence[int]
    outputs: int
    activation: str = "relu"  # after each hidden layer
    encoder: State | None = None  # as `rlpipe.networks.encoders` takes it
    first_noisy_layer: int | None = None  # from this one on, layers have noisy weights
    # Blocks of the last layer's weights that stay 0: output start and stop, input start and stop.
    zero_blocks: Sequence[Sequence[int]] = ()
    mask_size: int = 0  # this many columns of an action mask follow the inputs. No layer reads them
    memory: int = 0  # the size of a GRU after the encoder. Dense layers get its input and its state
    layer_norm: bool = False  # in each hidden layer, before the activation
    init: str = "uniform"

    @property
    def layers(self) -> int:
        return len(self.hidden) + 1

    @property
    def trunk_layers(self) -> int:
        """How many dense layers count with the encoder: the one that reduces its output, if any."""
        return 1 if self.hidden and not self.memory else 0

    @property
    def last_layer(self) -> list[str]:
        """The names of the last layer's weights."""
        return self.weight_names(self.layers - 1)

    def weight_names(self, layer: int) -> list[str]:
        plain = [f"{layer}.weight", f"{layer}.bias"]
        is_noisy = self.first_noisy_layer is not None and layer >= self.first_noisy_layer
        return [*plain, *(f"{name}_sigma" for name in plain)] if is_noisy else plain

    def norm_names(self, layer: int) -> list[str]:
        """The names of the gain and the shift, if that layer is normalised."""
        is_normalized = self.layer_norm and layer < len(self.hidden)
        return [f"{layer}.gain", f"{layer}.shift"] if is_normalized else []

    def last_layer_mask(self, shape: tuple[int, ...]) -> Array:
        """Ones in the shape of the last layer's weights, with zeros in the `zero_blocks`."""
        mask = np.ones(shape, np.float32)
        for first_output, end_output, first_input, end_input in self.zero_blocks:
            mask[first_output:end_output, first_input:end_input] = 0
        return mask

    def initial_weights(self, rng: np.random.Generator) -> Weights:
        """Random weights. With the `uniform` init, they are distributed as `torch.nn.Linear`'s."""
        encoder: Weights = {}
        inputs = self.inputs
        if self.encoder:
            from rlpipe.networks.encoders import initial_weights  # imports torch

            encoder, inputs = initial_weights(self.encoder, inputs, rng, self.init)
        weights = self._memory_weights(inputs, rng) if self.memory else {}
        inputs += self.memory
        for layer, (fan_in, fan_out) in enumerate(pairwise((inputs, *self.hidden, self.outputs))):
            bound, (weight, bias, *sigmas) = 1 / math.sqrt(fan_in), self.weight_names(layer)
            if self.init == "orthogonal":
                gain = HIDDEN_GAIN if layer < len(self.hidden) else 1.0
                weights[weight] = orthogonal((fan_out, fan_in), gain, rng)
                weights[bias] = np.zeros(fan_out, np.float32)
            else:
                weights[weight] = rng.uniform(-bound, bound, (fan_out, fan_in)).astype(np.float32)
                weights[bias] = rng.uniform(-bound, bound, fan_out).astype(np.float32)
            for name, value in zip(self.norm_names(layer), (1, 0), strict=False):
                weights[name] = np.full(fan_out, value, np.float32)
            for sigma, mean in zip(sigmas, (weight, bias), strict=False):
                weights[sigma] = np.full_like(weights[mean], _NOISE_SCALE / math.sqrt(fan_in))
        weights[weight] *= self.last_layer_mask(weights[weight].shape)
        return weights | encoder

    def _memory_weights(self, inputs: int, rng: np.random.Generator) -> Weights:
        """Named as `torch.nn.GRU` has them, which stacks the weights of its three gates."""
        weights = {}
        for source, fan_in in {"ih": inputs, "hh": self.memory}.items():
            drawn = rng.uniform(-1, 1, (3 * self.memory, fan_in)) * math.sqrt(3 / fan_in)
            weights[f"memory.weight_{source}_l0"] = drawn.astype(np.float32)
            weights[f"memory.bias_{source}_l0"] = np.zeros(3 * self.memory, np.float32)
        return weights


def orthogonal(shape: tuple[int, ...], gain: float, rng: np.random.Generator) -> Array:
    """Weights whose rows, or else columns, are orthogonal and `gain` long (Saxe et al. 2014)."""
    rows, columns = shape[0], math.prod(shape[1:])
    q, r = np.linalg.qr(rng.standard_normal((max(rows, columns), min(rows, columns))))
    q *= gain * np.sign(np.diag(r))  # or some directions would be likelier than others
    return np.ascontiguousarray(q.T if rows < columns else q, np.float32).reshape(shape)


def infer_spec(weights: Weights, encoder: State | None, activation: str = "relu") -> NetworkSpec:
    """The spec for weights that come without one: a plug-in's, or those in a version 1 file."""
    layers = list(takewhile(lambda layer: f"{layer}.bias" in weights, count()))
    *hidden, outputs = [len(weights[f"{layer}.bias"]) for layer in layers] or [0]
    inputs = weights["0.weight"].shape[1] if layers else 0
    return NetworkSpec(
        inputs=math.prod(encoder["shape"]) if encoder else inputs,
        hidden=tuple(hidden),
        outputs=outputs,
        activation=activation,
        encoder=encoder,
        first_noisy_layer=next((n for n in layers if f"{n}.bias_sigma" in weights), None),
        layer_norm="0.gain" in weights,
    )
