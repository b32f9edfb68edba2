"""PPO in torch, with or without memory."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from rlpipe.algorithms.blueprint import Blueprint
from rlpipe.algorithms.ppo import losses
from rlpipe.algorithms.ppo.network import policy_network, sample
from rlpipe.algorithms.ppo.options import PPO
from rlpipe.algorithms.ppo.rollout import Minibatch
from rlpipe.algorithms.ppo.sequences import Sequences
from rlpipe.algorithms.reference import TorchActor, TorchLearner
from rlpipe.core.protocols import Array, Metrics, Weights
from rlpipe.networks.mlp import MLP
from rlpipe.networks.recurrent import Recurrent
from rlpipe.networks.spec import NetworkSpec
from rlpipe.networks.trained import joint_gradient_norm, minimize_together


def _network(spec: NetworkSpec, weights: Weights, device: str) -> MLP:
    return (Recurrent if spec.memory else MLP)(spec, weights, device)


def _run(
    network: MLP, trunk: Tensor, state: Tensor | None, widths: Tensor | None = None
) -> tuple[Tensor, Tensor | None]:
    """From what its trunk gave: a network's output for each row, and its state if it has memory."""
    if state is None:
        return network.after_trunk(trunk), None
    assert isinstance(network, Recurrent)
    return network.unroll(trunk, state, widths)


def _value_spec(blueprint: Blueprint, policy: MLP, is_shared: bool) -> NetworkSpec:
    """A whole network, or only the layers that follow the policy's trunk."""
    spec = replace(blueprint.for_critics.network(blueprint.features, 1), memory=policy.spec.memory)
    if not is_shared:
        return spec
    inputs = policy.trunk(torch.zeros(2, blueprint.features, device=blueprint.device)).shape[1]
    hidden = spec.hidden[policy.spec.trunk_layers :]
    return replace(spec, inputs=inputs, hidden=hidden, encoder=None, mask_size=0)


class Actor(TorchActor):
    def _make_network(self, weights: Weights) -> MLP:
        return _network(self.spec, weights, self.device)

    def act_batch(self, observations: Array, rng: np.random.Generator | None) -> Array:
        output = self.network.forbid(
            self.output(observations).cpu(), torch.from_numpy(observations)
        )
        return sample(output.numpy(), self.head["choices"], rng)

    @torch.inference_mode()
    def act_and_remember(
        self, observations: Array, states: Array, rng: np.random.Generator | None
    ) -> tuple[Array, Array]:
        seen, before = (torch.from_numpy(own).to(self.device) for own in (observations, states))
        output, after = _run(self.network, self.network.trunk(seen), before)
        assert after is not None
        output = self.network.forbid(output, seen)
        return sample(output.numpy(force=True), self.head["choices"], rng), after.numpy(force=True)

    def best(self, output: Tensor) -> Tensor:
        choices = self.head["choices"]
        continuous = (self.spec.outputs - sum(choices)) // 2
        *groups, means, _ = torch.split(output, [*choices, continuous, continuous], dim=1)
        indices = [logits.argmax(dim=1, keepdim=True) for logits in groups]
        return torch.cat([*(i.float() for i in indices), means] if continuous else indices, dim=1)

    def decide(self, observations: Tensor, state: Tensor | None) -> tuple[Tensor, Tensor | None]:
        output, state = _run(self.network, self.network.trunk(observations), state)
        return self.best(self.network.forbid(output, observations)), state


class Learner(TorchLearner):
    """With memory, the policy and the value each have their own, and rows come as `Sequences`."""

    def __init__(self, blueprint: Blueprint, options: PPO, rng: np.random.Generator) -> None:
        super().__init__(blueprint, rng)
        self._options, head = options, {"choices": list(blueprint.choices)}
        policy = policy_network(blueprint, rng, options.initial_log_std, options.memory)
        self.actor = Actor(*policy, head, blueprint.device)
        spec = _value_spec(blueprint, self.actor.network, options.shared_encoder)
        self._critic = _network(spec, spec.initial_weights(rng), blueprint.device)
        self._policy = self.add_network("actor", self.actor.network)
        self._value = self.add_network("value", self._critic, is_critic=True)
        self.set_loss(options.clip_range, options.entropy_weight)

    def set_loss(self, clip_range: float, entropy_weight: float) -> None:
        self._clip_range, self._entropy_weight = clip_range, entropy_weight

    def _outputs(
        self, observation: Tensor, sequences: Sequences | None
    ) -> tuple[Tensor, Tensor, list[Tensor]]:
        """For each row: the policy's output under the mask, the value, and both states after it."""
        starts = self.tensors(sequences.states) if sequences else [None, None]
        widths = torch.from_numpy(sequences.widths) if sequences else None
        trunk = self.actor.network.trunk(observation)
        output, of_policy = _run(self.actor.network, trunk, starts[0], widths)
        trunk = self._critic.trunk(trunk if self._options.shared_encoder else observation)
        value, of_value = _run(self._critic, trunk, starts[1], widths)
        states = [state for state in (of_policy, of_value) if state is not None]
        return self.actor.network.forbid(output, observation), value.squeeze(1), states

    def _evaluate(
        self, observation: Tensor, action: Tensor, sequences: Sequences | None
    ) -> tuple[Tensor, Tensor, Tensor, list[Tensor]]:
        """Each row's log-probability, entropy and value, and both networks' states after it."""
        output, value, states = self._outputs(observation, sequences)
        return *losses.mixed(output, action, self.blueprint.choices), value, states

    @torch.inference_mode()
    def log_probs_and_values(self, observation: Array, action: Array) -> Array:
        log_prob, _, value, _ = self._evaluate(self.tensor(observation), self.tensor(action), None)
        return torch.stack([log_prob, value]).numpy(force=True)

    @torch.inference_mode()
    def act_and_assess(self, observation: Array, rng: np.random.Generator) -> tuple[Array, Array]:
        output, value, _ = self._outputs(self.tensor(observation), None)
        actions = sample(output.numpy(force=True), self.blueprint.choices, rng)
        taken = self.tensor(actions.reshape(len(actions), -1))
        log_prob, _ = losses.mixed(output, taken, self.blueprint.choices)
        return actions, torch.stack([log_prob, value]).numpy(force=True)

    @torch.inference_mode()
    def log_probs(self, observation: Array, action: Array) -> Array:
        network, seen = self.actor.network, self.tensor(observation)
        output = network.forbid(network.forward(seen), seen)
        log_prob, _ = losses.mixed(output, self.tensor(action), self.blueprint.choices)
        return log_prob.numpy(force=True)

    @torch.inference_mode()
    def replay(
        self, observation: Array, action: Array, sequences: Sequences
    ) -> tuple[Array, Array]:
        seen, taken = self.tensor(observation), self.tensor(action)
        log_prob, _, value, states = self._evaluate(seen, taken, sequences)
        both, after = torch.stack([log_prob, value]), torch.stack(states)
        return both.numpy(force=True), after.numpy(force=True)

    def update(self, batch: Minibatch, sequences: Sequences | None = None) -> Metrics:
        observation, action, old_log_prob, advantage, target = self.tensors(batch)
        log_prob, entropy, value, _ = self._evaluate(observation, action, sequences)
        ratio = (log_prob - old_log_prob).exp()
        policy_loss = losses.clipped(ratio, advantage, self._clip_range).mean()
        if self._entropy_weight:
            policy_loss = policy_loss - self._entropy_weight * entropy.mean()
        value_loss = 0.5 * torch.nn.functional.mse_loss(value, target)
        minimize_together(policy_loss + value_loss, self._policy, self._value)
        of_policy, of_value = policy_loss.item(), value_loss.item()
        return {
            "loss": of_policy + of_value,
            "policy_loss": of_policy,
            "value_loss": of_value,
            "entropy": entropy.detach().mean().item(),
            "clip_fraction": ((ratio - 1).abs() > self._clip_range).float().mean().item(),
            "gradient_norm": joint_gradient_norm(self._policy, self._value),
        }
