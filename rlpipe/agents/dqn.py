"""Deep Q-learning (Mnih et al. 2015)."""

import numpy as np
import torch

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
        return int(self.network(torch.from_numpy(observation).to(self._device)).argmax())


class Learner:
    def __init__(self, blueprint: Blueprint, rng: np.random.Generator) -> None:
        self._device = blueprint.device
        self._rng = rng
        self.actor = Actor(blueprint.mlp(blueprint.features, blueprint.actions, rng), self._device)
        self._q = Trained(self.actor.network, blueprint, target=True)

    def update(self, batch: Batch) -> float:
        observation, action, reward, next_observation, discount = tensors(batch, self._device)
        next_q = self._q.target(next_observation)
        loss = losses.q_learning(self._q.online(observation), action, reward, discount, next_q)
        self._q.minimize(loss)
        return loss.item()

    def sync_target(self) -> None:
        self._q.sync_target()

    def weights(self) -> dict[str, Weights]:
        return {"actor": self._q.weights()}

    def gauges(self) -> dict[str, float]:
        return {}

    def state_dict(self) -> State:
        return {"actor": self._q.state_dict(), "rng": self._rng.bit_generator.state}

    def load_state_dict(self, state: State) -> None:
        self._q.load_state_dict(state["actor"])
        self._rng.bit_generator.state = state["rng"]
