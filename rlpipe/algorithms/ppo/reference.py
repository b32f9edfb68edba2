"""PPO in torch."""

import numpy as np
import torch
from torch import Tensor

from rlpipe.algorithms.blueprint import Blueprint
from rlpipe.algorithms.ppo import losses
from rlpipe.algorithms.ppo.network import policy_network, sample
from rlpipe.algorithms.ppo.options import PPO
from rlpipe.algorithms.ppo.rollout import Minibatch
from rlpipe.algorithms.reference import TorchActor, TorchLearner
from rlpipe.core.protocols import Array, Metrics
from rlpipe.networks.trained import joint_gradient_norm


class Actor(TorchActor):
    def act_batch(self, observations: Array, rng: np.random.Generator | None) -> Array:
        return sample(self.output(observations).numpy(force=True), self.head["choices"], rng)

    def best(self, output: Tensor) -> Tensor:
        if not self.head["choices"]:
            return output.chunk(2, dim=1)[0]
        groups = torch.split(output, self.head["choices"], dim=1)
        return torch.stack([logits.argmax(dim=1) for logits in groups], dim=1)


class Learner(TorchLearner):
    def __init__(self, blueprint: Blueprint, options: PPO, rng: np.random.Generator) -> None:
        super().__init__(blueprint, rng)
        self._options, head = options, {"choices": list(blueprint.choices)}
        self.actor = Actor(*policy_network(blueprint, rng), head, blueprint.device)
        self._policy = self.add_network("actor", self.actor.network)
        self._value = self.add_network("value", self.mlp(blueprint.features, 1))

    def _log_prob_and_entropy(self, observation: Tensor, action: Tensor) -> tuple[Tensor, Tensor]:
        output = self._policy.online(observation)
        if self.blueprint.choices:
            return losses.categorical(output, action.long(), self.blueprint.choices)
        return losses.gaussian(output, action)

    @torch.inference_mode()
    def log_probs_and_values(self, observation: Array, action: Array) -> Array:
        seen = self.tensor(observation)
        log_prob, _ = self._log_prob_and_entropy(seen, self.tensor(action))
        return torch.stack([log_prob, self._value.online(seen).squeeze(1)]).numpy(force=True)

    def update(self, batch: Minibatch) -> Metrics:
        observation, action, old_log_prob, advantage, target = self.tensors(batch)
        options = self._options
        log_prob, entropy = self._log_prob_and_entropy(observation, action)
        ratio = (log_prob - old_log_prob).exp()
        surrogate = losses.clipped(ratio, advantage, options.clip_range)
        policy_loss = (surrogate - options.entropy_weight * entropy).mean()
        value_loss = (0.5 * (self._value.online(observation).squeeze(1) - target) ** 2).mean()
        self._policy.minimize(policy_loss)
        self._value.minimize(value_loss)
        of_policy, of_value = policy_loss.item(), value_loss.item()
        return {
            "loss": of_policy + of_value,
            "policy_loss": of_policy,
            "value_loss": of_value,
            "entropy": entropy.detach().mean().item(),
            "clip_fraction": ((ratio - 1).abs() > options.clip_range).float().mean().item(),
            "gradient_norm": joint_gradient_norm(self._policy, self._value),
        }
