"""Starts and stops the uploader process, from the training process."""

import logging
import math
import select
import shlex
import time
from dataclasses import replace

from rlpipe.core.interrupts import Interrupt
from rlpipe.core.result import TrainResult
from rlpipe.core.secrets import scrub
from rlpipe.store import result_file
from rlpipe.store.run_folder import RunFolder
from rlpipe.tracking.addresses import read_link, resolve_uri
from rlpipe.tracking.uploader_process import UploaderProcess, release, uploader_for

_PATIENCE_SECONDS = 20.0  # how long to wait for an uploader that makes no progress
_HURRIED_SECONDS = 7.0  # the total wait once interrupted: `docker stop` allows 10

log = logging.getLogger(__name__)


class Tracker:
    def __init__(self, folder: RunFolder, uri: str | None, interrupt: Interrupt) -> None:
        self._folder = folder
        self.uri = resolve_uri(uri, (folder.read_manifest() or {}).get("trackingUri"))
        self.public_uri = scrub(self.uri)
        self._interrupt = interrupt
        self._uploader: UploaderProcess | None = None
        self._link_before = read_link(folder)

    def start(self) -> UploaderProcess:
        if self._uploader is None:
            self._uploader = uploader_for(self._folder.path, self.uri)
        return self._uploader

    def is_synced(self, result: TrainResult) -> bool:
        """Whether `result` is known to be synced to the configured store and experiment."""
        link, manifest = read_link(self._folder), self._folder.read_manifest()
        if not (result.synced and link and manifest):
            return False
        # A result from a command without tracking is `synced` too, but has no run id.
        wanted = self.public_uri, manifest["tracking"]["experiment"], manifest["key"], result.run_id
        return (link["uri"], link["experiment"], link["key"], link["runId"]) == wanted

    def sync(self, result: TrainResult) -> TrainResult:
        """Writes `result`, waits for the upload, and writes it again with `synced` filled in."""
        self._folder.write_result(replace(result, run_id=self._run_id(), synced=False))
        synced = self.finish(hurry=result.stop_reason == "max_seconds")
        self._amend_result(synced)
        return replace(result, run_id=self._run_id(), synced=synced)

    def sync_stored(self) -> bool:
        """Uploads the folder as it is, and says so in its result, if it has one."""
        if self._folder.read_outcome() is None:
            return self.finish()
        self._amend_result(synced=False)
        self._amend_result(synced := self.finish())
        return synced

    def _amend_result(self, synced: bool) -> None:
        path = self._folder.result
        result_file.copy_with({"runId": self._run_id(), "synced": synced}, path, path)

    def _run_id(self) -> str | None:
        link, manifest = read_link(self._folder), self._folder.read_manifest()
        if link and manifest and link["key"] == manifest["key"]:  # a copy has the original's link
            return link["runId"]
        return None

    def finish(self, hurry: bool = False) -> bool:
        """Sends whatever is left, and says whether MLflow now has all of the run."""
        if self._uploader and not self._uploader.is_alive:
            self.close()  # it was killed. A new uploader sends what MLflow still lacks
        try:
            uploader = self.start()
            if not (problem := self._wait_for_upload(uploader, hurry)):
                self._uploader = None
                release(uploader)
        finally:
            self.close()
        self._warn_if_run_replaced()
        if problem:
            log.warning(
                "The run is not fully synced to MLflow: %s. Its folder has everything. "
                "To send the rest: python -m rlpipe sync %s%s",
                problem.rstrip("."),
                shlex.quote(str(self._folder.path)),
                "" if self.uri == self.public_uri else " tracking.uri=URI_WITH_ITS_PASSWORD",
            )
        return not problem

    def _warn_if_run_replaced(self) -> None:
        before, now = self._link_before, read_link(self._folder)
        if before and now and [key for key in now if now[key] != before.get(key)] == ["runId"]:
            log.warning(
                "MLflow run %s is deleted, so the whole run goes to a new one, %s.",
                before["runId"],
                now["runId"],
            )
        self._link_before = now

    def _wait_for_upload(self, uploader: UploaderProcess, hurry: bool) -> str | None:
        """Tells the uploader to finish, and waits. Returns what went wrong, or None."""
        replies = uploader.child.stdout
        assert replies
        uploader.ask_to_finish()
        problem, progressed_at, deadline = None, time.monotonic(), math.inf
        while (now := time.monotonic()) < progressed_at + _PATIENCE_SECONDS:
            if hurry or self._interrupt.signalled:
                deadline = min(deadline, now + _HURRIED_SECONDS)
            if now > deadline:
                return problem or "there was no time to wait for it"
            if not select.select([replies], [], [], 0.2)[0]:
                continue
            line = replies.readline().decode()
            if not line:
                return problem or "the uploader died"
            if line == "synced\n":
                return None
            if line.startswith("error "):
                problem = line.removeprefix("error ").strip()
            elif line == "progress\n":
                progressed_at = time.monotonic()
        return problem or f"no answer for {_PATIENCE_SECONDS:.0f} s"

    def close(self) -> None:
        if self._uploader:
            self._uploader.kill()
            self._uploader = None
