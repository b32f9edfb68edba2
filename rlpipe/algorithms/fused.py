"""The base classes of the fused backend, in which a whole update is one compiled call.

Its learners start from the same weights as the torch ones, and store their state in the same form.
"""

import logging
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from rlpipe.agents.protocols import Actor
from rlpipe.algorithms.blueprint import Blueprint
from rlpipe.core.errors import ConfigError
from rlpipe.core.protocols import Array, Metrics, State, Weights
from rlpipe.kernels import buffers, team
from rlpipe.kernels.adam import move_toward
from rlpipe.kernels.buffers import Adam, Trained
from rlpipe.kernels.lanes import LANES
from rlpipe.networks.spec import NetworkSpec

_FLOAT32 = np.dtype(np.float32)

log = logging.getLogger(__name__)


class Samples(NamedTuple):
    """Working arrays with a number for each sample of a batch."""

    importance: Array
    target: Array
    errors: Array


class FusedActor(Actor):
    """Acts with one network. A stored policy makes it again from the same arguments."""

    def __init__(self, spec: NetworkSpec, weights: Weights, head: State) -> None:
        """`head` is whatever else the algorithm needs to know to read the network's outputs."""
        if spec.encoder or spec.memory:
            raise ConfigError(
                "backend=fused has only dense layers, and this policy has more. Use backend=torch."
            )
        if not 0 <= spec.mask_size <= spec.outputs:  # kernels check no index
            raise ValueError("This mask does not fit its network's outputs.")
        self.spec, self.head = spec, head
        self.network = buffers.network(spec, weights, samples=1)
        self._batch_shape: tuple[int, ...] = (1, spec.inputs + spec.mask_size)

    def admit(self, observations: Array) -> Array:
        """The batch as kernels read it, since they check no type. It makes room in `network`."""
        batch = np.ascontiguousarray(observations, _FLOAT32)
        if batch.shape != self._batch_shape:
            if batch.shape[1:] != self._batch_shape[1:]:
                raise ValueError(
                    f"This actor takes rows of {self._batch_shape[1]} values, "
                    f"but got a batch of shape {batch.shape}."
                )
            self.network, self._batch_shape = buffers.resized(self.network, len(batch)), batch.shape
        return batch


class FusedLearner:
    """Keeps named networks, and gives each its optimiser, target updates and checkpoints."""

    def __init__(self, blueprint: Blueprint, rng: np.random.Generator) -> None:
        self.blueprint = blueprint
        self.rng = rng
        self._samples = Samples(*(np.ones(blueprint.batch_size, np.float32) for _ in range(3)))
        self._with_targets: list[Trained] = []
        self._views: dict[str, dict[str, Weights]] = {}
        self._adams: dict[str, Adam] = {}
        self._step_sizes: dict[str, float] = {}  # as configured
        self._last_layers: dict[str, list[str]] = {}

    def add_network(
        self,
        name: str,
        spec: NetworkSpec,
        weights: Weights,
        has_target: bool = False,
        is_critic: bool = False,
    ) -> Trained:
        plan = self.blueprint.for_critics if is_critic else self.blueprint
        net = buffers.trained(spec, weights, plan.batch_size, plan.optimizer, plan.shared)
        view = partial(buffers.views, net.online.layers)
        self._add(name, view, net.online.weights, net.adam)
        self._last_layers[name] = spec.last_layer
        if has_target:
            self._with_targets.append(net)
            self._views[name]["target"] = view(net.target.weights)
        return net

    def add_actor(self, actor: FusedActor, has_target: bool = False) -> Trained:
        """Makes `actor` the learner's own. From now on it acts with the weights being trained."""
        weights = buffers.views(actor.network.layers, actor.network.weights)
        net = self.add_network("actor", actor.spec, weights, has_target)
        self.actor, actor.network = actor, actor.network._replace(weights=net.online.weights)
        if team.would_idle(net.online.samples * len(net.online.weights)):
            log.warning("threads: little or no effect, since the networks and batches are small.")
        return net

    def add_scalar(self, name: str, key: str) -> tuple[Array, Adam]:
        """Adds one learned number, which is stored as a network with the one weight `key`."""
        value, adam = np.zeros(LANES, np.float32), buffers.adam(LANES, self.blueprint.optimizer)
        self._last_layers[name] = [key]
        self._add(name, lambda flat: {key: flat[:1]}, value, adam)
        return value, adam

    def _add(self, name: str, view: Callable[[Array], Weights], weights: Array, adam: Adam) -> None:
        self._adams[name], self._step_sizes[name] = adam, float(adam.step_sizes[0])
        self._views[name] = {
            "weights": view(weights),
            "target": {},
            "first_moment": view(adam.first_moment),
            "second_moment": view(adam.second_moment),
        }

    def samples(self, importance: Array | None) -> Samples:
        return (
            self._samples if importance is None else self._samples._replace(importance=importance)
        )

    def errors(self) -> Array:
        return self._samples.errors

    def sync_target(self) -> None:
        for net in self._with_targets:
            move_toward(net.target.weights, net.online.weights, self.blueprint.rho)

    def scale_step_sizes(self, earlier_layers: float, last_layer: float) -> None:
        for name, adam in self._adams.items():
            own = self._step_sizes[name]
            adam.step_sizes[0], adam.step_sizes[1] = own * earlier_layers, own * last_layer

    def last_layers(self) -> dict[str, list[str]]:
        return self._last_layers

    def gauges(self) -> Metrics:
        adam = next(iter(self._adams.values()))  # the actor's
        return {"step_size": float(adam.step_sizes[-1])}

    def weights(self) -> dict[str, Weights]:
        return {name: _copies(groups["weights"]) for name, groups in self._views.items()}

    def state_dict(self) -> State:
        state: State = {"rng": self.rng.bit_generator.state}
        for name, groups in self._views.items():
            state[name] = {group: _copies(views) for group, views in groups.items()}
            state[name]["updates"] = int(self._adams[name].updates[0])
        return state

    def load_state_dict(self, state: State) -> None:
        self.rng.bit_generator.state = state["rng"]
        for name, groups in self._views.items():
            self._adams[name].updates[0] = state[name]["updates"]
            for group, views in groups.items():
                for key, view in views.items():
                    view[...] = state[name][group][key]


def _copies(views: Weights) -> Weights:
    return {name: view.copy() for name, view in views.items()}
