"""Soft actor-critic with twin critics and a learned temperature (Haarnoja et al. 2018)."""

from collections.abc import Iterable

import numpy as np
import torch
from torch import Tensor, nn

from rlpipe.agents import losses
from rlpipe.agents.blueprint import Blueprint
from rlpipe.agents.networks import MLP, Trained, tensors
from rlpipe.core.protocols import Action, Array, Batch, State, Weights


class Actor:
    def __init__(self, weights: Weights, device: str = "cpu") -> None:
        self.network = MLP(weights, device)
        self._device = device

    @torch.inference_mode()
    def act(self, observation: Array, rng: np.random.Generator | None) -> Action:
        head = self.network(torch.from_numpy(observation).to(self._device)).cpu()
        size = len(head) // 2
        noise = rng.standard_normal(size, np.float32) if rng else np.zeros(size, np.float32)
        return losses.squashed_gaussian(head, torch.from_numpy(noise))[0].numpy()


class Learner:
    def __init__(self, blueprint: Blueprint, rng: np.random.Generator) -> None:
        features, actions, device = blueprint.features, blueprint.actions, blueprint.device
        self._device = device
        self._rng = rng
        self._target_entropy = -float(actions)
        self.actor = Actor(blueprint.mlp(features, 2 * actions, rng), device)
        self._policy = Trained(self.actor.network, blueprint)
        self._critics = [
            Trained(MLP(blueprint.mlp(features + actions, 1, rng), device), blueprint, target=True)
            for _ in range(2)
        ]
        self._log_temperature = nn.Parameter(torch.zeros(1, device=device))
        self._temperature = Trained(nn.ParameterDict({"log": self._log_temperature}), blueprint)
        self._parts = {
            "actor": self._policy,
            "critic1": self._critics[0],
            "critic2": self._critics[1],
            "temperature": self._temperature,
        }

    def update(self, batch: Batch) -> float:
        observation, action, reward, next_observation, discount = tensors(batch, self._device)
        drawn = self._rng.standard_normal((2, *action.shape), np.float32)
        next_noise, noise = torch.from_numpy(drawn).to(self._device)
        policy, critics = self._policy.online, self._critics

        with torch.no_grad():
            temperature = self._log_temperature.exp()
            next_action, log_prob = losses.squashed_gaussian(policy(next_observation), next_noise)
            next_q = _lowest_q((c.target for c in critics), next_observation, next_action)
            target = losses.soft_target(reward, discount, next_q, log_prob, temperature)
        critic_loss = 0.0
        for critic in critics:
            loss = losses.critic(_q(critic.online, observation, action), target)
            critic.minimize(loss)
            critic_loss += loss.item()

        new_action, log_prob = losses.squashed_gaussian(policy(observation), noise)
        q = _lowest_q((c.online for c in critics), observation, new_action)
        self._policy.minimize(losses.soft_actor(q, log_prob, temperature))
        self._temperature.minimize(
            losses.temperature(self._log_temperature, log_prob.detach(), self._target_entropy)
        )
        return critic_loss

    def sync_target(self) -> None:
        for critic in self._critics:
            critic.sync_target()

    def weights(self) -> dict[str, Weights]:
        return {name: part.weights() for name, part in self._parts.items()}

    def gauges(self) -> dict[str, float]:
        return {"temperature": self._log_temperature.exp().item()}

    def state_dict(self) -> State:
        parts = {name: part.state_dict() for name, part in self._parts.items()}
        return {**parts, "rng": self._rng.bit_generator.state}

    def load_state_dict(self, state: State) -> None:
        for name, part in self._parts.items():
            part.load_state_dict(state[name])
        self._rng.bit_generator.state = state["rng"]


def _q(critic: nn.Module, observation: Tensor, action: Tensor) -> Tensor:
    value: Tensor = critic(torch.cat([observation, action], dim=1))
    return value.squeeze(1)


def _lowest_q(critics: Iterable[nn.Module], observation: Tensor, action: Tensor) -> Tensor:
    first, second = (_q(critic, observation, action) for critic in critics)
    return torch.minimum(first, second)
