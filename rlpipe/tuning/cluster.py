"""Runs jobs on a Dask cluster."""

from contextlib import suppress
from typing import Any

from rlpipe.core.errors import ConfigError, Interrupted, install_extra
from rlpipe.core.secrets import scrub
from rlpipe.tuning.jobs import Job, Outcome, run_job


class DaskPool:
    """A `Pool` on a Dask cluster. Dask itself moves a dead worker's job to another worker."""

    def __init__(self, address: str, size: int | None) -> None:
        try:
            import distributed
        except ImportError:
            raise ConfigError(f"cluster needs Dask. {install_extra('dask')}") from None
        try:
            self._client = distributed.Client(address, timeout=10)
        except (OSError, ValueError) as error:
            raise ConfigError(f"cluster: no Dask scheduler at {scrub(address)}: {error}") from None
        self._fixed_size = size
        self._futures: set[Any] = set()
        self._update_size()

    def _update_size(self) -> None:
        """Recounts the cluster's threads, since a batch system adds and removes workers."""
        self.size = self._fixed_size or max(sum(self._client.nthreads().values()), 1)

    def submit(self, job: Job) -> object:
        future = self._client.submit(run_job, job, pure=False)
        self._futures.add(future)
        return future

    def collect(self, timeout: float) -> list[tuple[object, Outcome]]:
        import distributed

        with suppress(TimeoutError, distributed.client.FuturesCancelledError):
            distributed.wait(self._futures, timeout, return_when="FIRST_COMPLETED")
        if self._client.status != "running":
            raise Interrupted("the Dask scheduler is gone")
        self._update_size()
        done = {future for future in self._futures if future.done()}
        self._futures -= done
        return [(future, _outcome(future)) for future in done]

    def close(self) -> None:
        self._client.close()


def _outcome(future: Any) -> Outcome:
    try:
        outcome: Outcome = future.result()
    except Exception as error:
        return Outcome("lost", error=f"{type(error).__name__}: {error}")
    return outcome
