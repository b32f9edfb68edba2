"""The torch module for a `NetworkSpec` with memory."""

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence

from rlpipe.core.protocols import Weights
from rlpipe.networks.mlp import MLP, load_weights
from rlpipe.networks.spec import NetworkSpec

_PREFIX = "memory."


class Recurrent(MLP):
    """An optional encoder, a GRU (Cho et al. 2014), and dense layers on what both give."""

    def __init__(self, spec: NetworkSpec, weights: Weights, device: str) -> None:
        super().__init__(spec, weights, device)
        own = {k.removeprefix(_PREFIX): v for k, v in weights.items() if k.startswith(_PREFIX)}
        with torch.random.fork_rng(devices=[]):  # it draws weights, which are replaced at once
            self.memory = nn.GRU(own["weight_ih_l0"].shape[1], spec.memory).to(device)
        load_weights(self.memory, own)

    def unroll(
        self, x: Tensor, state: Tensor, widths: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """The output for each row of `x`, and the state after it. `state` is [sequence, unit].

        `x` has the first step of every sequence, then the second of those that have one, and so
        on, with the longest sequence first. `widths` counts the rows of each step. Without it,
        every sequence has one step.
        """
        encoded = self._encoded(x)
        if widths is None:
            states = self.memory(encoded[None], state[None])[1][0]
        else:
            states = self.memory(PackedSequence(encoded, widths), state[None])[0].data
        hidden = self._hidden(torch.cat([encoded, states], dim=1), None)
        return self.layers[-1].forward(hidden, None), states
