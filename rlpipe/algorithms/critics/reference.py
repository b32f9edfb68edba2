"""The critics in torch."""

from collections.abc import Iterable
from functools import partial, reduce

import torch
from torch import Tensor, nn

from rlpipe.algorithms.reference import TorchLearner
from rlpipe.core.protocols import Array, Metrics
from rlpipe.networks.mlp import MLP
from rlpipe.networks.trained import Trained


def add(learner: TorchLearner, count: int, outputs: int = 1) -> list[Trained]:
    """Gives the learner `count` critics with target copies, named `critic1` and so on."""
    plan = learner.blueprint.for_critics
    spec = plan.network(plan.features + plan.actions, outputs)
    networks = [MLP(spec, spec.initial_weights(learner.rng), plan.device) for _ in range(count)]
    add_critic = partial(learner.add_network, has_target=True, is_critic=True)
    return [add_critic(f"critic{n}", network) for n, network in enumerate(networks, 1)]


def lowest_q(critics: Iterable[nn.Module], observation: Tensor, action: Tensor) -> Tensor:
    """The lowest of the critics' values, as [sample] (Fujimoto et al. 2018, equation 10)."""
    both = torch.cat([observation, action], dim=1)
    lowest: Tensor = reduce(torch.minimum, (critic(both) for critic in critics))
    return lowest.squeeze(1)


def half_squared_error(q: Tensor, target: Tensor) -> Tensor:
    """A critic's loss (Haarnoja et al. 2018, equation 5). All are [sample]."""
    return 0.5 * (q - target) ** 2


def regress(
    learner: TorchLearner,
    critics: list[Trained],
    observation: Tensor,
    action: Tensor,
    target: Tensor,
    importance: Array | None,
) -> Metrics:
    """Steps each critic toward `target`. Returns the sum of their losses, and their mean value."""
    total, values = 0.0, []
    for critic in critics:
        q = lowest_q([critic.online], observation, action)
        loss = learner.mean(half_squared_error(q, target), importance)
        critic.minimize(loss)
        total += loss.item()
        values.append(q.detach())
    stacked = torch.stack(values)
    learner.last_errors = (stacked - target).abs().mean(dim=0)
    return {"loss": total, "value_loss": total, "q": stacked.mean().item()}
