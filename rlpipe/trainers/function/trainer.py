"""The `Trainer` around a user's loop, and the `run` that the loop is called with."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np

from rlpipe.core.errors import WorkerFailed
from rlpipe.core.packing import pack, unpack
from rlpipe.core.policy import Policy
from rlpipe.core.protocols import Metrics, State, Weights
from rlpipe.core.result import Note
from rlpipe.core.trainer import Run, Step, TrainerInfo
from rlpipe.envs.make import Env
from rlpipe.envs.spaces import Space
from rlpipe.trainers.function.env import Listener
from rlpipe.trainers.function.environments import LoopEnvironments
from rlpipe.trainers.function.generators import Generators
from rlpipe.trainers.function.reported import Reported

_GRACE_STEPS = 100_000  # the least that a loop may take past its budget, on its way to a report
_MOST_REPORTS_WITHOUT_A_STEP = 1_000


class _Overran(BaseException):
    """Ends a loop that was told to return. Not an `Exception`, which the loop might catch."""


class LoopRun:
    """All that a loop knows of its run. docs/your-loop.md describes it."""

    def __init__(self, trainer: "FunctionTrainer", run: Run, seed: int, budget: int | None) -> None:
        self.seed = seed
        self.budget = budget  # `train.steps`
        self.rng: np.random.Generator = trainer.generators.rng
        self._trainer, self._run = trainer, run

    @property
    def steps(self) -> int:
        return self._run.steps

    @property
    def episodes(self) -> int:
        return self._run.episodes

    @property
    def state(self) -> Any:
        """What the loop handed over at the checkpoint that it continues from, or None."""
        return self._trainer.take_state()

    def make_env(self) -> Env:
        """An environment whose steps and episodes are the run's. It seeds its own resets."""
        return self._trainer.make_env()

    def report(self, policy: Callable[..., Any], state: Any = None) -> bool:
        """Evaluates and saves if either is due. True means that the loop must return."""
        return self._trainer.hear_report(policy, state)


@dataclass(kw_only=True)
class FunctionTrainer:
    """Calls the loop, and does the run's duties inside its reports.

    A resumed loop builds its networks again, which draws from the generators. So until its first
    step, the generators go back to the checkpoint's whenever it takes something that was saved.
    """

    loop: Callable[[LoopRun], object]
    info: TrainerInfo
    source_digest: str | None
    seed: int
    budget: int | None
    envs: LoopEnvironments
    generators: Generators
    reported: Reported
    replay = None

    def __post_init__(self) -> None:
        self._run: Run
        self._saved: State | None = None  # `state_dict`, whenever the loop is not running
        self._restored_state: Any = None
        self._restored_generators: State | None = None  # until the loop's first step
        self._before_duties: State | None = None  # the generators, which a policy may draw from
        self._has_taken_state = self._is_told_to_return = False
        self._reported_at = self._idle_reports = self._steps_since_told = 0
        self._is_exact = True
        self._notes: list[Note] = []

    @property
    def is_resumable(self) -> bool:
        return self.reported.has_state

    def train(self, run: Run) -> None:
        self._run, saved = run, self._saved
        if saved:
            if not run.keep_going():
                return
            self._restored_state = unpack(saved["reported"]["state"])
            self._restored_generators = unpack(saved["generators"])
            self._is_exact &= saved["reported_at"] == run.steps
        self._saved, self._reported_at = None, run.steps
        self.generators.seed_globals()
        with suppress(_Overran):
            self.loop(LoopRun(self, run, self.seed, self.budget))
        if not self._is_told_to_return:
            self._end_early()

    def _end_early(self) -> None:
        name, run = self.info.algorithm, self._run
        if not self.reported.count:
            raise WorkerFailed(
                f"{name} returned after {run.steps:,} steps without calling run.report(policy), "
                "so there is no policy to judge."
            )
        if self.budget is None or run.steps < self.budget:
            of = f" of {self.budget:,}" if self.budget else ""
            text = f"{name} returned at step {run.steps:,}{of}, before run.report told it to."
            self._notes.append(Note("returned_early", text))
        self._freeze()
        run.finish()

    def take_state(self) -> Any:
        self._has_taken_state = True
        self._put_generators_back()
        return self._restored_state

    def make_env(self) -> Env:
        if env := self.envs.reopen():
            return env
        env = self.envs.add(Listener(self._record, self._put_generators_back, self._adopt))
        self._adopt(env.action_space)
        return env

    def _adopt(self, space: Space) -> None:
        self.generators.adopt(space)
        self._put_generators_back()

    def _put_generators_back(self) -> None:
        if self._restored_generators:
            self.generators.restore(self._restored_generators)

    def _record(self, step: Step) -> None:
        self._restored_generators, run = None, self._run
        if self._is_told_to_return:  # the loop's own last evaluation, perhaps
            self._steps_since_told += 1
            if self._steps_since_told > _GRACE_STEPS:
                self._stop_overrun()
            return
        run.record(step)
        if not self.is_resumable:  # there is nothing to save, and so nothing to wait for
            run.interrupt.check()
        if run.steps - self._reported_at > _GRACE_STEPS + 2 * (self.budget or _GRACE_STEPS):
            raise WorkerFailed(
                f"{self.info.algorithm} took {run.steps - self._reported_at:,} steps without "
                "calling run.report(policy), which is how it learns when to return."
            )

    def hear_report(self, policy: Any, state: Any) -> bool:
        if self._is_told_to_return:
            self._stop_overrun()
        self._refuse_endless_idling()
        if not self.reported.count:
            self._check_that_it_continued()
        self._restored_generators, self._reported_at = None, self._run.steps
        for env in self.envs.made:
            env.mark_report()
        self.reported.update(policy, state, self._run.steps, self.envs.made)
        self._is_told_to_return = not self._run.keep_going()
        if self._before_duties:
            self.generators.restore(self._before_duties)
            self._before_duties = None
        if self._is_told_to_return:
            self._freeze()
        return self._is_told_to_return

    def _refuse_endless_idling(self) -> None:
        self._idle_reports = self._idle_reports + 1 if self._run.steps == self._reported_at else 0
        if self._idle_reports == _MOST_REPORTS_WITHOUT_A_STEP:
            raise WorkerFailed(
                f"{self.info.algorithm} reported {self._idle_reports:,} times without a step, so "
                "its budget would never be spent. Only an environment from run.make_env() counts."
            )

    def _check_that_it_continued(self) -> None:
        self._is_exact &= self.envs.are_all_restored
        if self._restored_state is not None and not self._has_taken_state:
            self._is_exact = False
            text = "was resumed but did not read run.state, so it lost what it had learned."
            self._notes.append(Note("state_not_read", f"{self.info.algorithm} {text}"))

    def _stop_overrun(self) -> NoReturn:
        text = "went on after run.report returned True, and was stopped. Return when it does."
        self._notes.append(Note("went_on", f"{self.info.algorithm} {text}"))
        raise _Overran

    def _freeze(self) -> None:
        """Copies all that is needed later, since the loop may still change it as it returns."""
        self.reported.freeze(self._run.steps)
        self._saved = self.state_dict()

    def policy(self, step: int) -> Policy:
        if self.reported.count and not self._saved:
            self._before_duties = self._before_duties or self.generators.capture()
        return self.reported.policy(step)

    def weights(self) -> dict[str, Weights]:
        return self.reported.weights()

    def gauges(self) -> Metrics:
        return {}

    def report(self) -> State:
        notes = [*self._notes, *self.reported.notes()]
        return {"exact": self._is_exact and self.envs.exact, "notes": notes}

    def state_dict(self) -> State:
        return self._saved or {
            "reported": self.reported.state_dict(),
            "reported_at": self._reported_at,
            "envs": self.envs.state_dict(),
            "generators": pack(self._before_duties or self.generators.capture()),
            "is_exact": self._is_exact and self.envs.exact,
            "notes": [[note.code, note.message] for note in self._notes],
            "lacks_policy": not self.reported.is_storable,
        }

    def load_state_dict(self, state: State) -> None:
        self._saved, self._is_exact = state, state["is_exact"]
        self._notes = [Note(*own) for own in state["notes"]]
        self.reported.load_state_dict(state["reported"])
        self.envs.load_state_dict(state["envs"])
