"""The keys of `agent=tqc`."""

from typing import Annotated, Self

from pydantic import model_validator

from rlpipe.algorithms import search
from rlpipe.algorithms.options import ConfigValues
from rlpipe.algorithms.sac.options import SAC
from rlpipe.core.fields import Added, Count, PositiveCount, at_most

CRITICS = 2
_MOST_QUANTILES = 1000  # the loss grows with the square


class TQC(SAC):
    LEARNERS = "tqc"
    KNOWN_AS = {"n_quantiles": "quantiles", "top_quantiles_to_drop_per_net": "dropped_quantiles"}

    quantiles: Annotated[PositiveCount, at_most(_MOST_QUANTILES), Added(before=25)] = 25
    dropped_quantiles: Annotated[Count, Added(before=2)] = 2

    @model_validator(mode="after")
    def _check_some_are_kept(self) -> Self:
        if self.dropped_quantiles >= self.quantiles:
            raise ValueError("agent.dropped_quantiles must be below agent.quantiles")
        return self

    @property
    def kept_atoms(self) -> int:
        """How many of all the critics' quantiles make up a target."""
        return CRITICS * (self.quantiles - self.dropped_quantiles)

    def search_space(self, config: ConfigValues) -> search.Ranges:
        dropped = {"agent.dropped_quantiles": {"low": 0, "high": self.quantiles // 5}}
        return super().search_space(config) | (dropped if self.quantiles >= 5 else {})


AGENTS = {"tqc": TQC}
