"""What both backends build their learners from, so that they start alike."""

import math
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from rlpipe.core.protocols import Weights

ADAM_BETAS = (0.9, 0.999)
ADAM_EPSILON = 1e-8
LOG_STD_RANGE = (-20.0, 2.0)


@dataclass(frozen=True)
class Blueprint:
    features: int
    actions: int  # how many there are, or the length of one
    hidden: tuple[int, ...]
    batch_size: int
    step_size: float
    gradient_limit: float  # infinite for none
    gradient_clip: str
    rho: float
    device: str = "cpu"

    def mlp(self, inputs: int, outputs: int, rng: np.random.Generator) -> Weights:
        """Initial weights, distributed as `torch.nn.Linear`'s are."""
        weights = {}
        for layer, (fan_in, fan_out) in enumerate(pairwise((inputs, *self.hidden, outputs))):
            bound = 1 / math.sqrt(fan_in)
            for name, shape in (("weight", (fan_out, fan_in)), ("bias", (fan_out,))):
                weights[f"{layer}.{name}"] = rng.uniform(-bound, bound, shape).astype(np.float32)
        return weights
