"""The Trainer boundary: all that the pipeline and a trainer know of each other.

Every trainer owns its loop, and calls back:

    def train(self, run):
        while run.keep_going():
            ...  # step the environment, and learn
            run.record(Step(...))
"""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

from rlpipe.core.interrupts import Interrupt
from rlpipe.core.policy import Policy
from rlpipe.core.progress import Budget
from rlpipe.core.protocols import Info, Metrics, Reporter, Ring, State, Stateful, Weights


class Step(NamedTuple):
    """One step of one environment, and the learning that it caused."""

    number: int  # in its episode, from 1
    action: Any  # as the environment was given it
    reward: float
    info: Info
    terminated: bool
    episode_return: float | None  # None unless this step ended the episode
    updates: Sequence[Metrics] = ()  # what each update measured. Each has a `loss`
    exploration_rate: float | None = None
    start: int | None = None  # the `fingerprint` of its episode's first observation
    added_by_wrappers: float = 0.0  # the part of `episode_return` that is not the environment's own
    totals: Metrics | None = None  # of `env.metrics`, if this step ended the episode


class QuietSteps(NamedTuple):
    """Steps in a row that ended no episode and caused no update."""

    rewards: Sequence[float]
    exploration_rates: Sequence[float]  # empty if there are none


class Point(NamedTuple):
    """What a trainer whose single steps cannot be seen measured, at a step by its own count."""

    step: int
    metrics: Metrics
    episode_return: float | None = None


class Run(Protocol):
    """The pipeline, as a trainer sees it."""

    interrupt: Interrupt  # for slow work that can be dropped, such as compiling

    @property
    def steps(self) -> int: ...

    @property
    def episodes(self) -> int:
        """How many have ended."""

    def record(self, step: Step) -> None:
        """Counts the step, logs it, and tells the callbacks."""

    @property
    def record_interval(self) -> int:
        """A step whose number is a multiple of this is never quiet. It is 1 if someone listens."""

    def record_quiet(self, steps: QuietSteps) -> None:
        """Does what `record` would for each of them, far sooner."""

    def record_points(self, points: Sequence[Point]) -> None:
        """Logs points in place of steps. They may repeat or go back, and the highest counts."""

    def log(self, metrics: Metrics) -> None:
        """Logs values of the trainer's own, under their own names, at the current step."""

    def finish(self) -> None:
        """Says that the trainer has ended by itself, without waiting for `keep_going`."""

    def keep_going(self) -> bool:
        """Evaluates and saves if either is due, and says whether to train on.

        Call it only where the trainer's `state_dict` is whole. Once it is false, return.
        """

    def next_duty(self) -> Budget:
        """The counts at which `keep_going` next has work, for a trainer that takes long strides."""


class TrainerInfo(NamedTuple):
    algorithm: str  # for titles and MLflow's tags
    backend: str
    backend_reason: str
    chosen_values: State  # for config keys that were left on `auto`, by key


class Trainer(Stateful, Reporter, Protocol):
    """Whatever learns a policy: one of rlpipe's agents, an SB3 model, a loop or a script.

    Its `report` may also set `exact`, `final_exploration_rate`, `cognitive_cycles_run`, a
    `training_score`, and `notes` for the reviewer. Its state has `lacks_policy` if, once that is
    loaded, it has no policy until it has trained some more.
    """

    @property
    def is_resumable(self) -> bool:
        """Whether its state is all there is to it. If not, it is neither saved nor paused."""

    @property
    def info(self) -> TrainerInfo: ...

    @property
    def replay(self) -> Ring | None:
        """A buffer whose rows checkpoints save, so that `state_dict` can leave them out."""

    def train(self, run: Run) -> None:
        """Goes on from the current state until `run.keep_going()` is false."""

    def policy(self, step: int) -> Policy:
        """The current policy, which later training does not change. `NO_POLICY` if it has none."""

    def weights(self) -> dict[str, Weights]:
        """A copy of all that was learned, by network. It is hashed, and checked for NaN."""
