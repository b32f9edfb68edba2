"""Drives asynchronous workers: processes that update shared weights without locking them."""

import gc
import mmap
import multiprocessing
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from itertools import product
from operator import itemgetter
from typing import Any

from rlpipe.agents.agent import Agent
from rlpipe.core.errors import Diverged
from rlpipe.core.progress import Budget
from rlpipe.core.protocols import State, Stateful
from rlpipe.core.trainer import Step
from rlpipe.core.workers import Worker
from rlpipe.envs.remote import sendable
from rlpipe.trainers.builtin.lockstep import Lockstep

_TICK_SECONDS = 0.5  # how late a stop can come
_SLICES = 10  # of a tick. Workers hand in their steps after each
_STEPS, _EPISODES = 0, 1


class Hogwild:
    """The driver of several workers. They pause between ticks, for evaluations and checkpoints."""

    def __init__(
        self,
        agent: Agent,
        drivers: Sequence[Callable[[ExitStack], Lockstep]],
        timeout: float,
        cleanup: ExitStack,
    ) -> None:
        self.agent = agent  # it shares the workers' weights, and never acts
        self.exact = True
        self._counts = memoryview(mmap.mmap(-1, 16)).cast("q")
        lock = multiprocessing.get_context("fork").Lock()
        self._workers = []
        for number, make in enumerate(drivers, 1):
            worker = Worker(
                f"Worker {number}", partial(_WorkerSide, make, self._counts, lock), timeout
            )
            cleanup.callback(worker.close)
            self._workers.append(worker)
        for worker in self._workers:
            worker.receive()

    def parts(self) -> dict[str, Stateful]:
        return {"workers": self}

    def begin(self, restored: bool, record_interval: int) -> None:
        self._ask_all("begin", restored)

    def tick(self, steps: int, episodes: int, until: Callable[[], Budget]) -> Iterator[Step]:
        self._counts[_STEPS], self._counts[_EPISODES] = steps, episodes
        self.agent.follow_schedules(steps)  # for its gauges
        # Asked for all at once, so that workers go on while the last slice's steps are reported.
        end, now = until(), time.monotonic()
        for number, worker in product(range(_SLICES), self._workers):
            worker.send("work", end, now + (number + 1) * _TICK_SECONDS / _SLICES)
        for _ in range(_SLICES):
            done = [pair for worker in self._workers for pair in worker.receive()]
            for _, step in sorted(done, key=itemgetter(0)):
                if isinstance(step, Diverged):
                    raise step
                yield Step._make(step)

    def _ask_all(self, method: str, *arguments: Any) -> list[Any]:
        for worker in self._workers:
            worker.send(method, *arguments)
        return [worker.receive() for worker in self._workers]

    def state_dict(self) -> State:
        return {"each": self._ask_all("state_dict")}

    def load_state_dict(self, state: State) -> None:
        self.exact = False  # the order of the workers' updates is the scheduler's
        for worker, own in zip(self._workers, state["each"], strict=True):
            worker.call("load_state_dict", own)


class _WorkerSide:
    """Drives one agent, inside a worker process."""

    def __init__(self, make: Callable[[ExitStack], Lockstep], counts: Any, lock: Any) -> None:
        self._cleanup = ExitStack()
        self._driver = make(self._cleanup)
        gc.freeze()  # or collections would walk, and so copy, all of the parent's objects
        self._counts, self._lock = counts, lock
        self.begin, self.close = self._driver.begin, self._cleanup.close

    def work(self, until: Budget, deadline: float) -> list[tuple[int, object]]:
        """Takes steps until the deadline, and returns each with its index in the run."""
        counts, done = self._counts, list[tuple[int, object]]()
        while time.monotonic() < deadline:
            with self._lock:
                steps, episodes = counts
                if until.is_spent(steps, episodes):
                    break
                counts[_STEPS] += 1
            try:
                (step,) = self._driver.tick(steps, episodes)
            except Diverged as divergence:
                return [*done, (steps, divergence)]
            assert isinstance(step, Step)
            sent = step._replace(info=sendable(step.info)) if step.info else step
            done.append((steps, tuple(sent)))  # a plain tuple pickles faster
            if step.episode_return is not None:
                with self._lock:
                    counts[_EPISODES] += 1
        return done

    def state_dict(self) -> State:
        return {name: part.state_dict() for name, part in self._driver.parts().items()}

    def load_state_dict(self, state: State) -> None:
        for name, part in self._driver.parts().items():
            part.load_state_dict(state[name])
