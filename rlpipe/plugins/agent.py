"""The base classes of a user's own actor and learner."""

from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.random import Generator

from rlpipe.algorithms.dqn import network
from rlpipe.algorithms.dqn import reference as dqn
from rlpipe.algorithms.reference import TorchActor, TorchLearner
from rlpipe.core.protocols import Array, Batch, Metrics, State, Weights
from rlpipe.networks.mlp import MLP
from rlpipe.networks.spec import infer_spec
from rlpipe.networks.trained import joint_gradient_norm
from rlpipe.plugins.blueprint import Blueprint, Head


class Actor(TorchActor):
    """Write `act`, for one observation. A stored policy makes it again from these arguments."""

    head: Any

    def __init__(
        self, weights: Weights, head: Head, device: str = "cpu", encoder: State | None = None
    ) -> None:
        self.head, self.device = head, device
        self.network = MLP(infer_spec(weights, encoder, head.activation), weights, device)

    def act(self, observation: Array, rng: Generator | None) -> Any:
        raise NotImplementedError("Subclass rlpipe.plugins.Actor, and write its `act`.")

    def values(self, observation: Array, rng: Generator | None) -> Array:
        raise NotImplementedError("This exploration needs your actor to have `values`.")

    def act_batch(self, observations: Array, rng: Generator | None) -> Array:
        return np.array([self.act(observation, rng) for observation in observations])

    def values_batch(self, observations: Array, rng: Generator | None) -> Array:
        return np.array([self.values(observation, rng) for observation in observations])


class Learner(TorchLearner):
    """Set `actor`, and write `update(batch, importance)`, which returns the loss."""

    blueprint: Blueprint
    _dqn_metrics: Metrics | None = None  # left by `DQNLearner.update`, which returns only the loss

    def gauges(self) -> Metrics:
        # A plug-in that never calls `minimize` has an optimiser of its own, with its own step size.
        has_stepped = any(network.updates for network in self._parts.values())
        return super().gauges() if has_stepped else {}

    def _update_with_diagnostics(self, batch: Batch, importance: Array | None) -> Metrics:
        """Calls the plug-in's `update`, and adds what the base classes measured during it."""
        self._dqn_metrics = None
        before = {network: network.updates for network in self._parts.values()}
        loss = float(self.update(batch, importance))  # type: ignore[attr-defined]
        metrics = {**(self._dqn_metrics or {}), "loss": loss}
        if stepped := [network for network, count in before.items() if network.updates > count]:
            metrics["gradient_norm"] = joint_gradient_norm(*stepped)
        return metrics


class DQNLearner(Learner, dqn.Learner):
    """DQN's torch learner. Override `update` to change its loss."""

    def __init__(self, blueprint: Blueprint, rng: Generator) -> None:
        head = network.Head(*(getattr(blueprint.head, name) for name in network.Head._fields))
        switches = network.Switches(head, blueprint.double, blueprint.noisy)
        super().__init__(blueprint, SimpleNamespace(switches=switches), rng)

    def update(  # type: ignore[override]
        self, batch: Batch, importance: Array | None = None, next_action: Array | None = None
    ) -> float:
        metrics = self._dqn_metrics = super().update(batch, importance, next_action)
        return metrics["loss"]


class AdaptedLearner:
    """A plug-in's learner as agents expect it: an update returns metrics, not just the loss."""

    def __init__(self, plug_in: Learner) -> None:
        self._plug_in = plug_in

    def update(self, batch: Batch, importance: Array | None = None) -> Metrics:
        return self._plug_in._update_with_diagnostics(batch, importance)

    def gauges(self) -> Metrics:
        """The base class's, which an override need not call, and then the plug-in's own."""
        return Learner.gauges(self._plug_in) | self._plug_in.gauges()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._plug_in, name)
