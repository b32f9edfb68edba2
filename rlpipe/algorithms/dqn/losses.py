"""DQN's losses, as pure functions. They are left per sample, for prioritised replay to weight."""

import torch
from torch import Tensor
from torch.nn import functional


def huber(q: Tensor, target: Tensor) -> Tensor:
    """The squared error, with its gradient clipped to [-1, 1] (Mnih et al. 2015). All: [sample]."""
    return functional.smooth_l1_loss(q, target, reduction="none")


def dueling(value: Tensor, advantage: Tensor) -> Tensor:
    """Q-values from a value and advantages (Wang et al. 2016, equation 9).

    `value` is [..., 1, atom]. `advantage` and the result are [..., action, atom].
    """
    return value + advantage - advantage.mean(dim=-2, keepdim=True)


def project(support: Tensor, reward: Tensor, discount: Tensor, probabilities: Tensor) -> Tensor:
    """The distribution of `reward + discount * Z` on the same atoms (Bellemare et al. 2017).

    `support` is [atom], `reward` and `discount` are [sample], and Z's `probabilities` and the
    result are [sample, atom]. A moved atom's mass is shared between its two nearest atoms.
    """
    moved = (reward[:, None] + discount[:, None] * support).clamp(support[0], support[-1])
    position = (moved - support[0]) / (support[-1] - support[0]) * (len(support) - 1)
    below = position.nan_to_num().floor().clamp(0, len(support) - 2).long()
    share_above = position - below
    projected = torch.zeros_like(probabilities)
    projected.scatter_add_(1, below, probabilities * (1 - share_above))
    return projected.scatter_add_(1, below + 1, probabilities * share_above)


def kl_divergence(log_probabilities: Tensor, target: Tensor) -> Tensor:
    """KL divergence from the target distribution, for [sample, atom] (Bellemare et al. 2017).

    Rainbow also uses it as the priority.
    """
    return functional.kl_div(log_probabilities, target, reduction="none").sum(dim=1)
