"""What may stand between an observation and the dense layers: convolutions, or a user's network.

An encoder is described by plain data, which is stored with the policy: the observation's `shape`,
and a `_target_` with its arguments, or `scale` and `convolutions`, or for a Tuple or Dict `images`.
"""

import math
import pkgutil

import numpy as np
import torch
from torch import Tensor, nn

from rlpipe.core.errors import ConfigError
from rlpipe.core.protocols import State, Weights
from rlpipe.envs.images import image_axes
from rlpipe.networks.spec import HIDDEN_GAIN, orthogonal

PREFIX = "encoder."
_VALUES_AT_ONCE = 2**20  # of input, for each thread. Beyond it, the layers' outputs leave the cache


class Convolutions(nn.Sequential):
    """A CNN of layers given as filters, kernel size and stride, with ReLU and no padding."""

    def __init__(self, shape: tuple[int, ...], scale: float, convolutions: list[list[int]]) -> None:
        self.before, self.height, self.width, self.after = image_axes(shape)
        self.scale = scale
        layers, channels = [], self.before * self.after
        for filters, kernel, stride in convolutions:
            layers.append(nn.Conv2d(channels, filters, kernel, stride))
            channels = filters
        super().__init__(*layers)

    def forward(self, x: Tensor) -> Tensor:
        """Takes floats or bytes. On a CPU, a large batch goes through in parts."""
        x = x.reshape(-1, self.before, self.height, self.width, self.after)
        if not x.is_cpu or torch.jit.is_tracing():  # type: ignore[attr-defined, no-untyped-call]
            return self._convolve(x)
        parts = math.ceil(x.numel() / (_VALUES_AT_ONCE * torch.get_num_threads()))
        if parts <= 1:
            return self._convolve(x)
        return torch.cat([self._convolve(part) for part in x.chunk(parts)])

    def _convolve(self, x: Tensor) -> Tensor:
        # Convolving is fastest with channels last in memory, and `stack` puts them there fastest.
        x = torch.stack(x.unbind(1), dim=3).flatten(3).float().mul_(self.scale).permute(0, 3, 1, 2)
        for layer in self:
            x = layer(x).relu_()
        return x


class ImageParts(nn.ModuleList):
    """A CNN for each image in a flat Tuple or Dict. Their outputs and the other columns join."""

    def __init__(self, shape: tuple[int, ...], images: list[State]) -> None:
        """Each of the `images` has the column at its `start`, and what `Convolutions` takes."""
        super().__init__(
            Convolutions(tuple(own["shape"]), own["scale"], own["convolutions"]) for own in images
        )
        self._columns = [(own["start"], own["start"] + math.prod(own["shape"])) for own in images]

    def forward(self, x: Tensor) -> Tensor:
        pieces, done = [], 0
        for cnn, (start, stop) in zip(self, self._columns, strict=True):
            pieces += [x[:, done:start], cnn(x[:, start:stop]).flatten(1)]
            done = stop
        return torch.cat([piece for piece in (*pieces, x[:, done:]) if piece.shape[1]], dim=1)


class Encoder(nn.Module):
    """Encodes the observation in each flat input. What follows it, such as an action, is kept."""

    def __init__(self, description: State, seed: int = 0) -> None:
        super().__init__()
        arguments = dict(description)
        self.shape = tuple(arguments.pop("shape"))
        target = arguments.pop("_target_", None)
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            try:
                own = ImageParts if "images" in arguments else Convolutions
                make = pkgutil.resolve_name(target) if target else own
                self.body = make(self.shape, **arguments)
            except (ImportError, AttributeError, TypeError, ValueError) as error:
                raise ConfigError(f"agent.network: cannot create {target}: {error}") from error
        if not isinstance(self.body, nn.Module):
            raise ConfigError(f"agent.network: {target} is no torch.nn.Module.")
        self.eval()  # dropout and batch statistics would make a resumed run differ

    def forward(self, x: Tensor) -> Tensor:
        rows, size = x.reshape(-1, x.shape[-1]), math.prod(self.shape)
        seen = rows[:, :size].reshape(-1, *self.shape)
        if not isinstance(self.body, Convolutions):
            seen = seen.float()
        encoded: Tensor
        if rows.shape[1] > size:  # an action's gradient must not be sought through the encoder
            encoded = torch.cat([self.body(seen.detach()).flatten(1), rows[:, size:]], dim=1)
        else:
            encoded = self.body(seen).flatten(1)
        return encoded if x.dim() > 1 else encoded[0]


def initial_weights(
    description: State, inputs: int, rng: np.random.Generator, init: str
) -> tuple[Weights, int]:
    """A new encoder's weights, and how many values it gives for an input of length `inputs`."""
    encoder = Encoder(description, int(rng.integers(2**31)))
    weights = {name: tensor.numpy() for name, tensor in encoder.state_dict(prefix=PREFIX).items()}
    if init == "orthogonal" and "_target_" not in description:  # a user's network has its own
        for name, drawn in weights.items():
            drawn[...] = 0 if name.endswith("bias") else orthogonal(drawn.shape, HIDDEN_GAIN, rng)
    return weights, encoder(torch.zeros(2, inputs)).shape[1]
