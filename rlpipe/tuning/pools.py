"""The `Pool` protocol for running a sweep's jobs, and the default pool of local processes."""

from typing import Protocol

from rlpipe.core.machine import usable_cores
from rlpipe.core.process_pool import ProcessPool
from rlpipe.tuning.jobs import Job, Outcome, run_job


class Pool(Protocol):
    size: int

    def submit(self, job: Job) -> object:
        """Starts a job, and returns a ticket for it. At most `size` are under way."""

    def collect(self, timeout: float) -> list[tuple[object, Outcome]]: ...

    def close(self) -> None: ...


class LocalPool(ProcessPool[Job, Outcome]):
    """A `Pool` on this machine, by default with a process for each core."""

    def __init__(self, size: int | None) -> None:
        super().__init__(run_job, _lost)
        self.size = size or usable_cores()


def _lost(exit_code: int) -> Outcome:
    return Outcome("lost", error=f"Its worker died, with exit code {exit_code}.")
