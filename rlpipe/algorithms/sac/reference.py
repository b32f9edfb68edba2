"""SAC in torch."""

import numpy as np
import torch
from torch import Tensor, nn

from rlpipe.algorithms.blueprint import Blueprint
from rlpipe.algorithms.critics import reference as critics
from rlpipe.algorithms.reference import TorchActor, TorchLearner
from rlpipe.algorithms.sac import losses
from rlpipe.algorithms.sac.options import SAC
from rlpipe.core.protocols import Array, Batch, Metrics
from rlpipe.networks.trained import joint_gradient_norm


class Actor(TorchActor):
    def act_batch(self, observations: Array, rng: np.random.Generator | None) -> Array:
        if rng is None:
            return super().act_batch(observations, None)
        noise = rng.standard_normal((len(observations), self.spec.outputs // 2), np.float32)
        output = self.output(observations).cpu()
        return losses.squashed_gaussian(output, torch.from_numpy(noise))[0].numpy()

    def best(self, output: Tensor) -> Tensor:
        return torch.tanh(output.chunk(2, dim=1)[0])


class Learner(TorchLearner):
    def __init__(self, blueprint: Blueprint, options: SAC, rng: np.random.Generator) -> None:
        super().__init__(blueprint, rng)
        spec = blueprint.network(blueprint.features, 2 * blueprint.actions)
        self.actor = Actor(spec, spec.initial_weights(rng), {}, blueprint.device)
        self._policy = self.add_network("actor", self.actor.network)
        self._critics = critics.add(self, 2)
        self._log_temperature = nn.Parameter(torch.zeros(1, device=blueprint.device))
        holder = nn.ParameterDict({"log": self._log_temperature})
        self._temperature = self.add_network("temperature", holder)

    def update(self, batch: Batch, importance: Array | None = None) -> Metrics:
        observation, action, reward, next_observation, discount = self.tensors(batch)
        next_noise, noise = self.tensor(self.rng.standard_normal((2, *action.shape), np.float32))
        policy, twins = self._policy.online, self._critics

        with torch.no_grad():
            temperature = self._log_temperature.exp()
            next_action, log_prob = losses.squashed_gaussian(policy(next_observation), next_noise)
            next_q = critics.lowest_q((c.target for c in twins), next_observation, next_action)
            target = losses.soft_target(reward, discount, next_q, log_prob, temperature)
        metrics = critics.regress(self, twins, observation, action, target, importance)

        new_action, log_prob = losses.squashed_gaussian(policy(observation), noise)
        q = critics.lowest_q((c.online for c in twins), observation, new_action)
        policy_loss = losses.soft_actor(q, log_prob, temperature)
        self._policy.minimize(policy_loss)

        log_prob, target_entropy = log_prob.detach(), -self.blueprint.actions
        self._temperature.minimize(
            losses.temperature(self._log_temperature, log_prob, target_entropy)
        )
        return metrics | {
            "policy_loss": policy_loss.item(),
            "entropy": -log_prob.mean().item(),
            "gradient_norm": joint_gradient_norm(*twins, self._policy),
        }

    def gauges(self) -> Metrics:
        return super().gauges() | {"temperature": self._log_temperature.exp().item()}
