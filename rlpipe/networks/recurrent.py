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
        self, encoded: Tensor, state: Tensor, widths: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """The output for each row, and the state after it. `state` is [sequence, unit].

        `encoded` is what `trunk` gave. It has the first step of every sequence, then the second of
        those that have one, and so on, with the longest sequence first. `widths` counts the rows
        of each step. Without it, every sequence has one step.
        """
        if widths is None:
            states = self.memory(encoded[None], state[None])[1][0]
        else:
            states = through_time(self.memory, encoded, state, widths)
        hidden = self._hidden(torch.cat([encoded, states], dim=1), None)
        return self.layers[-1].forward(hidden, None), states


def through_time(gru: nn.GRU, x: Tensor, first: Tensor, widths: Tensor) -> Tensor:
    """The GRU's state after each row of packed sequences, which begin in the states `first`.

    Autograd would go back through a dozen small operations for each step, which is slow. So it
    gets all steps as one batch, and a hook passes each state's gradient on to the one before.
    """
    with torch.no_grad():
        states: Tensor = gru(PackedSequence(x, widths), first[None])[0].data
    if not torch.is_grad_enabled():
        return states
    earlier = torch.arange(len(first), len(x)) - widths[:-1].repeat_interleave(widths[1:])
    before = torch.cat([first, states[earlier]])
    of_input, of_state, input_bias, state_bias = gru.parameters()
    x_reset, x_keep, x_new = nn.functional.linear(x, of_input, input_bias).chunk(3, dim=1)
    h_reset, h_keep, h_new = nn.functional.linear(before, of_state, state_bias).chunk(3, dim=1)
    reset, keep = (x_reset + h_reset).sigmoid(), (x_keep + h_keep).sigmoid()
    new = (x_new + reset * h_new).tanh()
    after = new.lerp(before, keep)

    def add_later_steps(gradient: Tensor) -> Tensor:
        by_new = (1 - keep) * (1 - new**2) * reset  # the slopes of `after` by h_new, and so on
        by_reset, by_keep = by_new * h_new * (1 - reset), (before - new) * keep * (1 - keep)
        total, by_gates = gradient.clone(), torch.stack([by_reset, by_keep, by_new], dim=1)
        totals, slopes, kept = (
            torch.split(own, widths.tolist()) for own in (total, by_gates, keep)
        )
        for step in range(len(widths) - 1, 0, -1):
            later = totals[step]
            of_gates = (slopes[step] * later.unsqueeze(1)).flatten(1)
            totals[step - 1][: later.shape[0]].addcmul_(later, kept[step]).addmm_(
                of_gates, of_state
            )
        return total

    after.register_hook(add_later_steps)  # type: ignore[no-untyped-call]
    return after
