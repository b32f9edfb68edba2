"""PPO's distributions and losses, as pure functions (Schulman et al. 2017)."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor


def categorical(logits: Tensor, action: Tensor, choices: Sequence[int]) -> tuple[Tensor, Tensor]:
    """An action's log-probability and the entropy, each [sample], over independent softmaxes.

    `logits` is [sample, sum of `choices`], and `action` is [sample, one index for each choice].
    """
    by_option = logits.T.contiguous()  # torch is slow along a last axis of a few values
    groups = [group.log_softmax(dim=0) for group in torch.split(by_option, list(choices))]
    picked = [group.gather(0, action.T[n : n + 1]) for n, group in enumerate(groups)]
    everything = torch.cat(groups)
    return torch.cat(picked).sum(dim=0), -(everything.exp() * everything).sum(dim=0)


def gaussian(output: Tensor, action: Tensor) -> tuple[Tensor, Tensor]:
    """An action's log-density and the entropy, each [sample], for `action` as [sample, size].

    Each row of `output` is the means and then the log-deviations.
    """
    mean, log_std = output.chunk(2, dim=1)
    spread = log_std + 0.5 * math.log(2 * math.pi)
    log_density = -0.5 * ((action - mean) / log_std.exp()) ** 2 - spread
    return log_density.sum(dim=1), (0.5 + spread).sum(dim=1)


def mixed(output: Tensor, action: Tensor, choices: Sequence[int]) -> tuple[Tensor, Tensor]:
    """An action's log-probability and the entropy, summed over its independent parts.

    In both `output` and `action`, the columns for `categorical` come before those for `gaussian`.
    """
    logits, count = sum(choices), len(choices)
    if not choices:
        return gaussian(output, action)
    if logits == output.shape[1]:
        return categorical(output, action.long(), choices)
    discrete = categorical(output[:, :logits], action[:, :count].long(), choices)
    continuous = gaussian(output[:, logits:], action[:, count:])
    return discrete[0] + continuous[0], discrete[1] + continuous[1]


def clipped(ratio: Tensor, advantage: Tensor, limit: float) -> Tensor:
    """The negative of the clipped surrogate objective (equation 7). All are [sample].

    `ratio` is the action's probability now, over that under the policy that took it.
    """
    return -torch.minimum(ratio * advantage, ratio.clamp(1 - limit, 1 + limit) * advantage)
