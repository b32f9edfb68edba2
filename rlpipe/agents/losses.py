"""Losses as pure functions of tensors whose first axis is the batch."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from rlpipe.agents.blueprint import LOG_STD_RANGE


def q_learning(
    q: Tensor, action: Tensor, reward: Tensor, discount: Tensor, next_q: Tensor
) -> Tensor:
    """Huber loss on the one-step error (Mnih et al. 2015)."""
    target = reward + discount * next_q.amax(dim=1)
    return functional.smooth_l1_loss(q.gather(1, action[:, None]).squeeze(1), target)


def squashed_gaussian(head: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
    """An action in [-1, 1] and its log-density (Haarnoja et al. 2018, appendix C)."""
    mean, log_std = head.chunk(2, dim=-1)
    log_std = log_std.clamp(*LOG_STD_RANGE)
    raw = mean + log_std.exp() * noise
    gaussian = -0.5 * noise**2 - log_std - 0.5 * math.log(2 * math.pi)
    # log(1 - tanh²), in a form that stays finite when tanh saturates.
    log_slope = 2 * (math.log(2) - raw - functional.softplus(-2 * raw))
    return torch.tanh(raw), (gaussian - log_slope).sum(dim=-1)


def soft_target(
    reward: Tensor, discount: Tensor, next_q: Tensor, next_log_prob: Tensor, temperature: Tensor
) -> Tensor:
    return reward + discount * (next_q - temperature * next_log_prob)


def critic(q: Tensor, target: Tensor) -> Tensor:
    return 0.5 * functional.mse_loss(q, target)


def soft_actor(q: Tensor, log_prob: Tensor, temperature: Tensor) -> Tensor:
    return (temperature * log_prob - q).mean()


def temperature(log_temperature: Tensor, log_prob: Tensor, target_entropy: float) -> Tensor:
    """Lowers the temperature while the entropy is above its target, and raises it below."""
    return -(log_temperature * (log_prob + target_entropy)).mean()
