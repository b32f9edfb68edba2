"""SAC in torch."""

import math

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
    def __init__(
        self, blueprint: Blueprint, options: SAC, rng: np.random.Generator, critic_outputs: int = 1
    ) -> None:
        super().__init__(blueprint, rng)
        spec = blueprint.network(blueprint.features, 2 * blueprint.actions)
        self.actor = Actor(spec, spec.initial_weights(rng), {}, blueprint.device)
        self._policy = self.add_network("actor", self.actor.network)
        self._critics = critics.add(self, 2, critic_outputs)
        first = torch.full((1,), math.log(options.initial_temperature), device=blueprint.device)
        self._log_temperature = nn.Parameter(first)
        holder = nn.ParameterDict({"log": self._log_temperature})
        self._learned_temperature = self.add_network("temperature", holder)
        self._fixed_temperature = options.fixed_temperature
        self._target_entropy = options.target_entropy_for(blueprint.actions)

    def update(self, batch: Batch, importance: Array | None = None) -> Metrics:
        observation, action, reward, next_observation, discount = self.tensors(batch)
        next_noise, noise = self.tensor(self.rng.standard_normal((2, *action.shape), np.float32))
        policy, temperature = self._policy.online, self._temperature()

        with torch.no_grad():
            next_action, log_prob = losses.squashed_gaussian(policy(next_observation), next_noise)
            next_q = self._next_values(next_observation, next_action)
            target = losses.soft_target(reward, discount, next_q, log_prob, temperature)
        metrics = self._update_critics(observation, action, target, importance)

        new_action, log_prob = losses.squashed_gaussian(policy(observation), noise)
        policy_loss = losses.soft_actor(self._value(observation, new_action), log_prob, temperature)
        self._policy.minimize(policy_loss)

        log_prob = log_prob.detach()
        if self._fixed_temperature is None:
            self._learned_temperature.minimize(
                losses.temperature(self._log_temperature, log_prob, self._target_entropy)
            )
        return metrics | {
            "policy_loss": policy_loss.item(),
            "entropy": -log_prob.mean().item(),
            "gradient_norm": joint_gradient_norm(*self._critics, self._policy),
        }

    def _temperature(self) -> float:
        fixed = self._fixed_temperature
        return self._log_temperature.exp().item() if fixed is None else fixed

    def _next_values(self, observation: Tensor, action: Tensor) -> Tensor:
        """What the targets bootstrap from. The last axis is the sample's."""
        return critics.lowest_q((critic.target for critic in self._critics), observation, action)

    def _update_critics(
        self, observation: Tensor, action: Tensor, target: Tensor, importance: Array | None
    ) -> Metrics:
        return critics.regress(self, self._critics, observation, action, target, importance)

    def _value(self, observation: Tensor, action: Tensor) -> Tensor:
        """What the policy maximises, beside its entropy."""
        return critics.lowest_q((critic.online for critic in self._critics), observation, action)

    def gauges(self) -> Metrics:
        return super().gauges() | {"temperature": self._temperature()}
