"""The shape of a Q-network, for both backends."""

from dataclasses import replace
from typing import NamedTuple, Protocol

from rlpipe.algorithms.blueprint import Blueprint
from rlpipe.networks.spec import NetworkSpec


class Head(NamedTuple):
    """What a Q-network's outputs mean. It is stored with the policy."""

    dueling: bool = False  # a state's value comes first, and then each action's advantage
    atoms: int = 1  # 1 is a plain value. More are a distribution from `v_min` to `v_max`
    v_min: float = 0.0
    v_max: float = 0.0


class Switches(NamedTuple):
    """All that DQN's learners need beside the blueprint."""

    head: Head = Head()
    double: bool = False
    noisy: bool = False


class HasSwitches(Protocol):
    """The options of any algorithm that uses DQN's learners."""

    @property
    def switches(self) -> Switches: ...


def q_network(blueprint: Blueprint, switches: Switches) -> NetworkSpec:
    """With `dueling`, the last hidden layer is twice as wide, and each half feeds one stream."""
    head, hidden = switches.head, blueprint.hidden
    spec = blueprint.network(blueprint.features, (blueprint.actions + head.dueling) * head.atoms)
    if head.dueling and hidden:
        half, values = hidden[-1], head.atoms
        apart = ((0, values, half, 2 * half), (values, spec.outputs, 0, half))
        spec = replace(spec, hidden=(*hidden[:-1], 2 * half), zero_blocks=apart)
    if switches.noisy:  # without an encoder, the first layer stands in for the paper's convolutions
        spec = replace(spec, first_noisy_layer=1 if hidden and not blueprint.encoder else 0)
    return spec
