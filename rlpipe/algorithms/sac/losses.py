"""SAC's distribution and losses, as pure functions (Haarnoja et al. 2018, arXiv 1812.05905)."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from rlpipe.algorithms.sac.options import LOG_STD_RANGE


def squashed_gaussian(output: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
    """An action in [-1, 1], as [sample, action], and its log-density, as [sample] (appendix C).

    Each row of `output` is the means and then the log-deviations. `noise` is standard normal.
    """
    mean, log_std = output.chunk(2, dim=-1)
    log_std = log_std.clamp(*LOG_STD_RANGE)
    raw = mean + log_std.exp() * noise
    gaussian = -0.5 * noise**2 - log_std - 0.5 * math.log(2 * math.pi)
    # log(1 - tanh²), in a form that stays finite when tanh saturates.
    log_slope = 2 * (math.log(2) - raw - functional.softplus(-2 * raw))
    return torch.tanh(raw), (gaussian - log_slope).sum(dim=-1)


def soft_target(
    reward: Tensor, discount: Tensor, next_q: Tensor, next_log_prob: Tensor, temperature: float
) -> Tensor:
    """The critics' target, with the next action's entropy bonus (equations 3 and 5): [sample]."""
    return reward + discount * (next_q - temperature * next_log_prob)


def soft_actor(q: Tensor, log_prob: Tensor, temperature: float) -> Tensor:
    """The policy's loss (equation 9), from its own actions' `q` and `log_prob`, each [sample]."""
    return (temperature * log_prob - q).mean()


def temperature(log_temperature: Tensor, log_prob: Tensor, target_entropy: float) -> Tensor:
    """The temperature's loss (equation 18), from `log_prob` as [sample].

    It lowers the temperature while the entropy is above its target, and raises it below.
    """
    return -(log_temperature * (log_prob + target_entropy)).mean()
