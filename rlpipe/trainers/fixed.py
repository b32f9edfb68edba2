"""`trainer=fixed`: trains nothing, so that a given policy is evaluated and gated as a run."""

from collections.abc import Sequence
from dataclasses import dataclass

from rlpipe.core.policy import Policy
from rlpipe.core.protocols import Metrics, State, Weights
from rlpipe.core.result import Note
from rlpipe.core.trainer import Run, TrainerInfo


@dataclass
class FixedTrainer:
    info: TrainerInfo
    given: Policy
    source_digest: str  # it changes when the policy does
    source: State  # the `env_id`, `wrappers` and `experience` of the policy's own run, if any
    notes: Sequence[Note] = ()

    is_resumable = True  # so that an interrupted gate goes on
    replay = None

    def train(self, run: Run) -> None:
        run.keep_going()  # which starts the clock of `train.max_seconds`
        run.finish()

    def policy(self, step: int) -> Policy:
        return self.given

    def weights(self) -> dict[str, Weights]:
        return {}

    def gauges(self) -> Metrics:
        return {}

    def report(self) -> State:
        return {"notes": list(self.notes)}

    def state_dict(self) -> State:
        return {}

    def load_state_dict(self, state: State) -> None:
        pass
