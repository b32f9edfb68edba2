"""The child process that talks to MLflow, so that training never waits for it.

A line of JSON on stdin names a run's folder, which it mirrors until an empty line arrives. Then it
sends the rest, and reports on stdout. After `synced` it waits for another folder, and after a
failure it exits. When stdin closes, the parent has died, and it exits at once.
"""

import json
import os
import select
import sys
import threading
import time
from queue import SimpleQueue
from typing import NoReturn

from rlpipe.core.errors import ConfigError
from rlpipe.core.imports import import_for_good
from rlpipe.core.secrets import remember_those_in_environment
from rlpipe.store.study_folder import StudyFolder, run_or_study

_METRICS_SECONDS = 5.0
_FILES_SECONDS = 30.0
_GIVE_UP_SECONDS = 8.0
_PIPE_BYTES = 1 << 16
_STDOUT = 1


class Upload:
    """The work on one folder."""

    def __init__(self, folder: str, environment: dict[str, str], cwd: str) -> None:
        self._folder, self._environment, self._cwd = folder, environment, cwd
        self._finishing = threading.Event()
        self._progressed_at = time.monotonic()
        self._resending_files = False
        self._is_starting = True

    def run(self) -> bool:
        """Uploads until told to finish, and returns whether MLflow has everything."""
        os.environ.clear()
        os.environ.update(self._environment)
        os.environ["MLFLOW_ENABLE_ASYNC_LOGGING"] = "false"  # or failures would go unseen
        os.chdir(self._cwd)
        remember_those_in_environment()
        from rlpipe.tracking.mirror import Mirror
        from rlpipe.tracking.store import open_store
        from rlpipe.tracking.study_mirror import StudyMirror

        self.progress()
        folder, uri = run_or_study(self._folder), self._environment["MLFLOW_TRACKING_URI"]
        mirror: Mirror | StudyMirror | None = None
        files_sent_at = -_FILES_SECONDS
        while True:
            last_round, only_files_left = self._finishing.is_set(), False
            try:
                if mirror is None:
                    client = open_store(uri, on_wait=self.progress)
                    self._is_starting = False
                    mirror = (
                        StudyMirror(folder, client, self.progress)
                        if isinstance(folder, StudyFolder)
                        else Mirror(folder, client, self.progress)
                    )
                mirror.send_metrics()
                only_files_left = last_round
                if last_round:
                    mirror.send_outcome()
                    mirror.send_files(is_last=True)
                    return True
                if time.monotonic() > files_sent_at + _FILES_SECONDS:
                    mirror.send_files(is_last=False)
                    files_sent_at = time.monotonic()
                if not self._finishing.is_set():  # do this slow import now, not at the end
                    import_for_good("rlpipe.tracking.learning_curve")
            except Exception as error:  # a new mirror will send what MLflow still lacks
                mirror, self._is_starting = None, False
                # Sending the same files again is no progress, or the wait would never end.
                self._resending_files |= only_files_left
                if last_round:
                    _reply(f"error {_cause(error)}")
                    waited = time.monotonic() - self._progressed_at
                    if isinstance(error, ConfigError) or waited > _GIVE_UP_SECONDS:
                        return False
                    time.sleep(1)
            self._finishing.wait(_METRICS_SECONDS)

    def finish(self) -> None:
        self._progressed_at = time.monotonic()
        self._finishing.set()

    def progress(self) -> None:
        if not self._resending_files:
            self._progressed_at = time.monotonic()
            self._keep_parent_waiting()

    def computed(self) -> None:
        """Notes that the process is using CPU, as for imports or a plot, and so has not hung.

        Only at the start does it put off giving up, since every retry computes too.
        """
        if self._is_starting:
            self._progressed_at = time.monotonic()
        self._keep_parent_waiting()

    def _keep_parent_waiting(self) -> None:
        if self._finishing.is_set():  # before that, nobody reads the pipe
            _reply("progress")


def _reply(line: str) -> None:
    os.write(_STDOUT, f"{line}\n".encode(errors="replace"))


def _cause(error: Exception) -> str:
    from rlpipe.tracking.store import what_went_wrong

    if isinstance(error, ConfigError):
        return " ".join(str(error).split())
    return f"it {what_went_wrong(error)}"


def _serve() -> NoReturn:
    # MLflow prints links. The parent reads only at the end, so they would fill the pipe and block.
    sys.stdout = sys.stderr
    uploads = SimpleQueue[Upload]()
    threading.Thread(target=_listen, args=(uploads,), daemon=True).start()
    try:
        import_for_good("rlpipe.tracking.mirror")  # takes seconds, so only once we are listening
        while uploads.get().run():
            _reply("synced")
    finally:
        os._exit(1)  # tearing MLflow's modules down would take another half second


def _listen(uploads: SimpleQueue[Upload]) -> NoReturn:
    parent = os.getppid()  # polled too, since a fork of the parent would hold stdin open
    upload, unfinished = None, b""
    try:
        while os.getppid() == parent:
            worked = time.process_time()
            if select.select([sys.stdin], [], [], 0.5)[0]:
                if not (data := os.read(sys.stdin.fileno(), _PIPE_BYTES)):
                    break
                *lines, unfinished = (unfinished + data).split(b"\n")
                for line in lines:
                    if line:
                        uploads.put(upload := Upload(**json.loads(line)))
                    elif upload:
                        upload.finish()
            elif upload and time.process_time() > worked + 0.005:
                upload.computed()
    finally:
        os._exit(1)


if __name__ == "__main__":
    _serve()
