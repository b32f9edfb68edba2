"""TQC's target and loss, as pure functions (Kuznetsov et al. 2020, arXiv 2005.04269)."""

import torch
from torch import Tensor
from torch.nn import functional


def truncated(atoms: Tensor, kept: int) -> Tensor:
    """The lowest `kept` of each sample's atoms, from all critics together: [sample, atom]."""
    return atoms.sort(dim=1).values[:, :kept]


def quantile_huber(quantiles: Tensor, targets: Tensor) -> Tensor:
    """One critic's loss, as [sample]: the mean over each pair of a quantile and a target atom.

    `quantiles` is [sample, M], where number m stands for the share (m + 1/2) / M, and `targets` is
    [sample, atom]. An error counts by that share if the target is higher, and else by the rest.
    """
    count = quantiles.shape[1]
    shares = (torch.arange(count, device=quantiles.device)[:, None] + 0.5) / count
    own = quantiles[:, :, None].expand(-1, -1, targets.shape[1])
    wanted = targets[:, None, :].expand_as(own)
    weights = torch.where(wanted < own, 1 - shares, shares)
    return (weights * functional.huber_loss(own, wanted, reduction="none")).mean(dim=(1, 2))
