"""TD3 and DDPG in torch."""

import numpy as np
import torch
from torch import Tensor

from rlpipe.algorithms.blueprint import Blueprint
from rlpipe.algorithms.critics import reference as critics
from rlpipe.algorithms.reference import TorchActor, TorchLearner
from rlpipe.algorithms.td3.options import DDPG
from rlpipe.core.protocols import Array, Batch, Metrics
from rlpipe.networks.trained import joint_gradient_norm


def smoothed(action: Tensor, noise: Tensor, noise_limit: float) -> Tensor:
    """Target policy smoothing (Fujimoto et al. 2018, equation 14), for [sample, action]."""
    return (action + noise.clamp(-noise_limit, noise_limit)).clamp(-1, 1)


class Actor(TorchActor):
    def best(self, output: Tensor) -> Tensor:
        return torch.tanh(output)


class Learner(TorchLearner):
    def __init__(self, blueprint: Blueprint, options: DDPG, rng: np.random.Generator) -> None:
        super().__init__(blueprint, rng)
        self._additions = options.additions
        spec = blueprint.network(blueprint.features, blueprint.actions)
        self.actor = Actor(spec, spec.initial_weights(rng), {}, blueprint.device)
        self._policy = self.add_network("actor", self.actor.network, has_target=True)
        self._critics = critics.add(self, self._additions.critics)

    def update(self, batch: Batch, importance: Array | None = None) -> Metrics:
        observation, action, reward, next_observation, discount = self.tensors(batch)
        additions, first = self._additions, self._critics[0]
        noise = self.tensor(self.rng.standard_normal(batch.action.shape, np.float32))
        with torch.no_grad():
            next_action = smoothed(
                torch.tanh(self._policy.target(next_observation)),
                additions.target_noise * noise,
                additions.target_noise_clip,
            )
            targets = (critic.target for critic in self._critics)
            target = reward + discount * critics.lowest_q(targets, next_observation, next_action)
        metrics = critics.regress(self, self._critics, observation, action, target, importance)

        stepped = list(self._critics)
        if first.updates % additions.policy_delay == 0:
            new_action = torch.tanh(self._policy.online(observation))
            policy_loss = -critics.lowest_q([first.online], observation, new_action).mean()
            self._policy.minimize(policy_loss)
            metrics["policy_loss"] = policy_loss.item()
            stepped.append(self._policy)
        return metrics | {"gradient_norm": joint_gradient_norm(*stepped)}
