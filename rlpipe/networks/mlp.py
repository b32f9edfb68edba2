"""The torch module for a `NetworkSpec`."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn

from rlpipe.core.protocols import Array, Weights
from rlpipe.networks.encoders import PREFIX, Encoder
from rlpipe.networks.spec import FORBIDDEN, NORM_EPSILON, NetworkSpec

_ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "relu": torch.relu_,
    "tanh": torch.tanh_,
    "elu": nn.functional.elu_,
}
_HIDDEN = slice(-1)


class Dense(nn.Module):
    """A linear layer. Given sigmas too, it has factorised noise (Fortunato et al. 2018).

    Given a gain and a shift, it normalises its outputs (Ba et al. 2016).
    """

    weight: Tensor
    bias: Tensor
    weight_sigma: Tensor
    bias_sigma: Tensor
    gain: Tensor
    shift: Tensor

    def __init__(self, arrays: Weights, device: str, mask: Array | None) -> None:
        super().__init__()
        for name, array in arrays.items():
            self.register_parameter(name, nn.Parameter(torch.tensor(array, device=device)))
        self._is_noisy, self._is_normalized = "bias_sigma" in arrays, "gain" in arrays
        self._outputs = arrays["bias"].shape
        self._mask = None if mask is None else torch.tensor(mask, device=device)

    def forward(self, x: Tensor, rng: np.random.Generator | None) -> Tensor:
        weight, bias = self.weight, self.bias
        if self._is_noisy and rng:
            drawn = rng.standard_normal(sum(weight.shape), np.float32)
            noise = torch.from_numpy(np.sign(drawn) * np.sqrt(np.abs(drawn))).to(x.device)
            for_outputs, for_inputs = noise[: len(bias)], noise[len(bias) :]
            weight = weight + self.weight_sigma * torch.outer(for_outputs, for_inputs)
            bias = bias + self.bias_sigma * for_outputs
        y = nn.functional.linear(x, weight if self._mask is None else weight * self._mask, bias)
        if self._is_normalized:
            return nn.functional.layer_norm(y, self._outputs, self.gain, self.shift, NORM_EPSILON)
        return y


class MLP(nn.Module):
    """An optional encoder, then dense layers. Without `rng`, noisy ones use their mean weights."""

    def __init__(self, spec: NetworkSpec, weights: Weights, device: str) -> None:
        super().__init__()
        self.spec = spec
        self._activation = _ACTIVATIONS[spec.activation]
        self.layers: list[Dense] = []
        for index in range(spec.layers):
            names = *spec.weight_names(index), *spec.norm_names(index)
            arrays = {name.partition(".")[2]: weights[name] for name in names}
            is_masked = spec.zero_blocks and index == spec.layers - 1
            mask = spec.last_layer_mask(arrays["weight"].shape) if is_masked else None
            self.layers.append(Dense(arrays, device, mask))
            self.add_module(str(index), self.layers[-1])
        self.encoder = Encoder(spec.encoder).to(device) if spec.encoder else None
        if self.encoder:
            own = {k.removeprefix(PREFIX): v for k, v in weights.items() if k.startswith(PREFIX)}
            load_weights(self.encoder, own)

    def features(self, x: Tensor, rng: np.random.Generator | None = None) -> Tensor:
        """The input of the last layer."""
        return self._hidden(self._encoded(x), rng)

    def _encoded(self, x: Tensor) -> Tensor:
        if self.spec.mask_size:
            x = x[..., : self.spec.inputs]
        return self.encoder(x) if self.encoder else x

    def _hidden(
        self, x: Tensor, rng: np.random.Generator | None, layers: slice = _HIDDEN
    ) -> Tensor:
        for layer in self.layers[layers]:
            x = self._activation(layer.forward(x, rng))
        return x

    def forward(self, x: Tensor, rng: np.random.Generator | None = None) -> Tensor:
        return self.layers[-1].forward(self.features(x, rng), rng)

    def trunk(self, x: Tensor) -> Tensor:
        """The part of `forward` that another network may share: the encoder and `trunk_layers`."""
        return self._hidden(self._encoded(x), None, slice(self.spec.trunk_layers))

    def after_trunk(self, x: Tensor) -> Tensor:
        """The rest of `forward`, from what `trunk` gave."""
        hidden = self._hidden(x, None, slice(self.spec.trunk_layers, -1))
        return self.layers[-1].forward(hidden, None)

    def forbid(self, scores: Tensor, x: Tensor) -> Tensor:
        """The scores, with `FORBIDDEN` for each action that the mask at the end of `x` rules out.

        Further scores, such as a mean for a Box, stay as they are.
        """
        if not self.spec.mask_size:
            return scores
        is_forbidden = 1 - x[..., self.spec.inputs :]
        further = scores.shape[-1] - self.spec.mask_size
        return scores.masked_fill(
            nn.functional.pad(is_forbidden, (0, further)) > 0, float(FORBIDDEN)
        )


def weights_of(network: nn.Module) -> Weights:
    """A copy of a module's parameters and buffers, as NumPy arrays."""
    return {name: tensor.numpy(force=True).copy() for name, tensor in network.state_dict().items()}


def load_weights(network: nn.Module, weights: Weights) -> None:
    network.load_state_dict({name: torch.tensor(array) for name, array in weights.items()})
