"""A temporal InfoNCE loss on the agent's encoder, with a check for its collapse."""

import logging
import math
from dataclasses import dataclass
from typing import cast

import numpy as np
import torch
from torch import Tensor, nn

from rlpipe.algorithms.reference import TorchLearner
from rlpipe.core.errors import ConfigError
from rlpipe.core.policy import check_finite
from rlpipe.core.protocols import Batch, Metrics, State
from rlpipe.extensions.base import Extension
from rlpipe.networks.mlp import MLP
from rlpipe.networks.spec import NetworkSpec
from rlpipe.networks.trained import Trained

_PROJECTION = 32
_TEMPERATURES = (0.01, 0.1, 1.0)  # the lowest, the first and the highest
_PROBES = 128

log = logging.getLogger(__name__)


def info_nce(anchor: Tensor, positive: Tensor, temperature: Tensor) -> Tensor:
    """The InfoNCE loss (van den Oord et al. 2018), for inputs of shape [sample, feature].

    Each anchor has to pick its own positive from the batch's, by cosine similarity.
    """
    anchor, positive = (nn.functional.normalize(x, dim=1) for x in (anchor, positive))
    return -(anchor @ positive.T / temperature).log_softmax(dim=1).diagonal().mean()


def effective_rank(features: Tensor) -> float:
    """How many directions the features span (Roy and Vetterli 2007), or 0 if they are constant."""
    values = torch.linalg.svdvals(features.double() - features.double().mean(dim=0))
    if values.sum() < 1e-9:
        return 0.0
    return math.exp(torch.special.entr(values / values.sum()).sum().item())


@dataclass(kw_only=True)
class Contrastive(Extension):
    weight: float
    frequency: int
    min_rank: float
    SAVED = ("rng", "_trained", "_heard", "_episode", "_losses", "_rank", "_collapses")

    def __post_init__(self) -> None:
        self._learner = cast(TorchLearner, self.host.learner)
        self._network = network = self._learner.actor.network
        plan, width = self._learner.blueprint, network.layers[-1].weight.shape[1]
        encoder = [*network.layers[:-1], *filter(None, [network.encoder])]
        if not encoder:
            raise ConfigError("extensions.contrastive: with agent.hidden=[] there is no encoder.")
        projection = NetworkSpec(width, (), _PROJECTION)
        self._project = MLP(projection, projection.initial_weights(self.rng), plan.device)
        first = torch.full((1,), math.log(_TEMPERATURES[1]), device=plan.device)
        self._log_temperature = nn.Parameter(first)
        parts = nn.ModuleList([*encoder, self._project, nn.ParameterList([self._log_temperature])])
        self._trained = Trained(parts, plan.optimizer)
        self._heard = 0
        self._episode: list[float] = []
        self._losses: list[float | None] = []
        self._rank = math.nan
        self._collapses: list[int] = []

    def after_update(self, batch: Batch) -> None:
        self._heard += 1
        if self._heard % self.frequency == 0:
            both = self._learner.tensor(np.concatenate([batch.observation, batch.next_observation]))
            anchor, positive = self._project(self._network.features(both)).chunk(2)
            loss = info_nce(anchor, positive, self._log_temperature.exp())
            factor = self.weight * self.host.factor("encoder")
            self._trained.scale_step_sizes(factor, factor)
            self._trained.minimize(loss)
            self._log_temperature.data.clamp_(*map(math.log, _TEMPERATURES[::2]))
            self._episode.append(loss.item())

    def after_episode(self, total_reward: float) -> None:
        losses, self._episode, replay = self._episode, [], self.host.replay
        check_finite(self._learner.weights())
        self._losses.append(sum(losses) / len(losses) if losses else None)
        if losses:
            slots = self.rng.integers(min(replay.added, replay.capacity), size=_PROBES)
            seen = self._learner.tensor(self.host.normalized(replay.at(slots).observation))
            self._rank = effective_rank(self._network.features(seen).detach().nan_to_num())
            if self._rank < self.min_rank:
                self._collapses.append(self.host.episodes)
                if len(self._collapses) == 1:
                    log.warning(
                        "The encoder has collapsed, to an effective rank of %.2f.", self._rank
                    )

    def gauges(self) -> Metrics:
        latest = [loss for loss in self._losses[-1:] if loss is not None]
        return {"effective_rank": self._rank, "contrastive_loss": latest[0] if latest else math.nan}

    def report(self) -> State:
        return {
            "contrastive_losses": list(self._losses),
            "final_contrastive_temperature": self._log_temperature.exp().item(),
            "collapse_episodes": list(self._collapses),
        }
