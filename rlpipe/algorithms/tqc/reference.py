"""TQC in torch. The policy and the temperature learn as in SAC."""

from collections.abc import Iterable

import numpy as np
import torch
from torch import Tensor, nn

from rlpipe.algorithms.blueprint import Blueprint
from rlpipe.algorithms.sac import reference as sac
from rlpipe.algorithms.tqc import losses
from rlpipe.algorithms.tqc.options import TQC
from rlpipe.core.protocols import Array, Metrics

Actor = sac.Actor


def _atoms(critics: Iterable[nn.Module], observation: Tensor, action: Tensor) -> Tensor:
    """All the critics' quantiles, as [sample, atom]."""
    both = torch.cat([observation, action], dim=1)
    return torch.cat([critic(both) for critic in critics], dim=1)


class Learner(sac.Learner):
    def __init__(self, blueprint: Blueprint, options: TQC, rng: np.random.Generator) -> None:
        super().__init__(blueprint, options, rng, critic_outputs=options.quantiles)
        self._kept_atoms = options.kept_atoms

    def _next_values(self, observation: Tensor, action: Tensor) -> Tensor:
        atoms = _atoms((critic.target for critic in self._critics), observation, action)
        return losses.truncated(atoms, self._kept_atoms).T

    def _update_critics(
        self, observation: Tensor, action: Tensor, target: Tensor, importance: Array | None
    ) -> Metrics:
        total, values = 0.0, []
        for critic in self._critics:
            quantiles = _atoms([critic.online], observation, action)
            loss = self.mean(losses.quantile_huber(quantiles, target.T), importance)
            critic.minimize(loss)
            total += loss.item()
            values.append(quantiles.detach().mean(dim=1))
        stacked = torch.stack(values)
        self.last_errors = (stacked - target.mean(dim=0)).abs().mean(dim=0)
        return {"loss": total, "value_loss": total, "q": stacked.mean().item()}

    def _value(self, observation: Tensor, action: Tensor) -> Tensor:
        """The mean of every atom. Only the critics' targets are truncated."""
        return _atoms((critic.online for critic in self._critics), observation, action).mean(dim=1)
