"""Plays independent episodes many at a time, and on several cores if there are enough of them.

The clock decides only how the work is divided. No episode depends on that.
"""

import math
import multiprocessing
import sys
import threading
from collections import deque
from collections.abc import Callable, Generator, Sequence
from contextlib import ExitStack
from functools import partial
from itertools import cycle
from time import perf_counter
from types import SimpleNamespace
from typing import Any, TypeVar

from rlpipe.core.interrupts import Interrupt
from rlpipe.core.machine import usable_cores
from rlpipe.core.workers import Worker
from rlpipe.envs.make import Env

Outcomes = TypeVar("Outcomes")

_LARGEST_BATCH = 32  # of episodes
_BATCH_SECONDS = 1.0  # an interruption loses the batch that is under way
_MAKING_SHARE = 0.1  # of the time that is left to play, for making more instances
_SECONDS_FOR_A_PROCESS = 0.5  # less play does not pay for a fork
_MOST_PROCESSES = 8
_POLL_SECONDS = 0.1
_MOST_POLLS = 600  # for one batch, after which its fork counts as hung


class Instances:
    """Instances of one environment. Making this makes the first."""

    def __init__(self, make: Callable[[], Env]) -> None:
        self._make, self._made = make, list[Env]()
        self._add()
        self.first = self._made[0]

    def _add(self) -> None:
        started = perf_counter()
        self._made.append(self._make())
        self._seconds_each = perf_counter() - started

    def up_to(self, count: int, seconds: float) -> Sequence[Env]:
        """From one to `count` instances. It spends at most `seconds` on making new ones."""
        while len(self._made) < count and (seconds := seconds - self._seconds_each) > 0:
            self._add()
        return self._made[: max(count, 1)]


def in_batches(
    play: Callable[[Sequence[Env], range], Outcomes],
    instances: Instances,
    numbers: range,
    interrupt: Interrupt,
) -> Generator[Outcomes, None, None]:
    """Yields what `play` gives for each batch of the episodes' `numbers`, in their order.

    The first batch is of one, so that a command with time for only one episode still gets further.
    """
    envs: Sequence[Env] = [instances.first]
    is_warm = False  # the first episode's time may include loading the policy
    while numbers:
        batch, numbers, started = numbers[: len(envs)], numbers[len(envs) :], perf_counter()
        yield play(envs, batch)
        each = (perf_counter() - started) / len(batch)
        left = each * len(numbers)
        processes = _processes_for(left) if is_warm else 1
        size = min(_LARGEST_BATCH, _BATCH_SECONDS / each, math.ceil(len(numbers) / processes))
        envs, is_warm = instances.up_to(int(size), left * _MAKING_SHARE), True
        if processes > 1:
            yield from _in_processes(partial(play, envs), numbers, len(envs), processes, interrupt)
            return


def _processes_for(seconds: float) -> int:
    """Only one in the worker of a sweep or a multirun, since the others have the other cores."""
    wanted = int(min(seconds / _SECONDS_FOR_A_PROCESS, _MOST_PROCESSES))
    can_fork = sys.platform == "linux" and threading.current_thread() is threading.main_thread()
    if wanted < 2 or not can_fork or multiprocessing.parent_process():
        return 1
    return min(wanted, usable_cores())


def _in_processes(
    play: Callable[[range], Outcomes], numbers: range, size: int, count: int, interrupt: Interrupt
) -> Generator[Outcomes, None, None]:
    """Deals the batches out to `count` forks in turn. Each has its next one waiting."""
    with ExitStack() as stack:
        workers, asked = list[Worker](), deque[Worker]()
        for _ in range(count):
            served = partial(SimpleNamespace, play=play)
            workers.append(Worker("A player", served, _POLL_SECONDS))
            stack.callback(workers[-1].kill)
        for worker in workers:
            _answer(worker, interrupt)  # that it is ready
        for start, worker in zip(range(0, len(numbers), size), cycle(workers)):
            if len(asked) == 2 * count:
                yield _answer(asked.popleft(), interrupt)
            worker.send("play", numbers[start : start + size])
            asked.append(worker)
        while asked:
            yield _answer(asked.popleft(), interrupt)


def _answer(worker: Worker, interrupt: Interrupt) -> Any:
    for _ in range(_MOST_POLLS):
        interrupt.check()
        if worker.has_answered(_POLL_SECONDS):
            break
    return worker.receive()
