"""What every learner is built from, beside its own algorithm's options."""

from dataclasses import dataclass, field, replace
from itertools import pairwise

import numpy as np

from rlpipe.core.protocols import State, Weights
from rlpipe.networks.spec import NetworkSpec, OptimizerSpec


@dataclass(frozen=True)
class Blueprint:
    features: int  # the length of a flat observation, without its action mask
    actions: int  # the options of all its discrete choices, and the values of its Boxes
    hidden: tuple[int, ...]
    batch_size: int
    step_size: float
    gradient_limit: float  # infinite for none
    gradient_clip: str
    rho: float  # how far a sync moves a target network, if there is one
    device: str = "cpu"
    shared: bool = False  # whether forked processes see and change the same weights
    encoder: State | None = None  # as `rlpipe.networks.encoders` takes it
    activation: str = field(default="relu", kw_only=True)
    # The size of each discrete choice that an action makes. A Box has none.
    choices: tuple[int, ...] = field(default=(), kw_only=True)
    mask_size: int = field(default=0, kw_only=True)
    layer_norm: bool = field(default=False, kw_only=True)
    init: str = field(default="uniform", kw_only=True)
    # None is as for the actor.
    critic_hidden: tuple[int, ...] | None = field(default=None, kw_only=True)
    critic_step_size: float | None = field(default=None, kw_only=True)

    @property
    def optimizer(self) -> OptimizerSpec:
        return OptimizerSpec(self.step_size, self.gradient_limit, self.gradient_clip)

    @property
    def for_critics(self) -> "Blueprint":
        """The same, with the critics' widths and step size."""
        hidden = self.hidden if self.critic_hidden is None else self.critic_hidden
        return replace(self, hidden=hidden, step_size=self.critic_step_size or self.step_size)

    @property
    def fewest_bytes(self) -> int:
        """What one of its networks needs to learn, without an encoder. A learner needs more."""
        widths = [*(() if self.encoder else (self.features,)), *self.hidden, self.actions]
        weights = sum(inputs * outputs for inputs, outputs in pairwise(widths))
        # Each weight has a gradient and two of Adam's moments, and each unit has a gradient.
        return 4 * (4 * weights + self.batch_size * (self.features + 2 * sum(self.hidden)))

    def network(self, inputs: int, outputs: int) -> NetworkSpec:
        """A network with the config's encoder and layers. Its inputs begin with the observation."""
        layers = inputs, self.hidden, outputs, self.activation, self.encoder
        return NetworkSpec(
            *layers, mask_size=self.mask_size, layer_norm=self.layer_norm, init=self.init
        )

    def mlp(self, inputs: int, outputs: int, rng: np.random.Generator) -> Weights:
        """Initial weights for such a network."""
        return self.network(inputs, outputs).initial_weights(rng)
