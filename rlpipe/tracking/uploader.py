"""The child process that talks to MLflow, so that training never waits for it.

It mirrors the run folder until a line arrives on stdin, then sends the rest and exits. From then
on it reports on stdout. When stdin closes, the parent has died, and it exits at once.
"""

import gc
import importlib
import os
import select
import sys
import threading
import time

from rlpipe.core.errors import ConfigError
from rlpipe.core.secrets import scrub
from rlpipe.store.run_folder import RunFolder
from rlpipe.store.study_folder import StudyFolder, run_or_study

_METRICS_SECONDS = 5.0
_FILES_SECONDS = 30.0
_GIVE_UP_SECONDS = 8.0


class Uploader:
    def __init__(self, folder: RunFolder, uri: str) -> None:
        self._folder = folder
        self._uri = uri
        self._finishing = threading.Event()
        self._progressed_at = time.monotonic()
        self._starting = True
        self._resending_files = False

    def run(self) -> bool:
        """Uploads until told to finish, and returns whether MLflow has everything."""
        threading.Thread(target=self._listen, daemon=True).start()
        gc.disable()  # the collector would rescan MLflow's objects many times during the import
        from rlpipe.tracking.mirror import Mirror  # takes seconds, so only once we are listening
        from rlpipe.tracking.store import open_store
        from rlpipe.tracking.study_mirror import StudyMirror

        gc.freeze()
        gc.enable()
        self._progress()
        mirror: Mirror | StudyMirror | None = None
        files_sent_at = -_FILES_SECONDS
        while True:
            last_round, only_files_left = self._finishing.is_set(), False
            try:
                if mirror is None:
                    client = open_store(self._uri, on_wait=self._progress)
                    self._starting = False
                    mirror = (
                        StudyMirror(self._folder, client, self._progress)
                        if isinstance(self._folder, StudyFolder)
                        else Mirror(self._folder, client, self._progress)
                    )
                mirror.send_metrics()
                only_files_left = last_round
                if last_round or time.monotonic() > files_sent_at + _FILES_SECONDS:
                    mirror.send_files()
                    files_sent_at = time.monotonic()
                if last_round:
                    mirror.send_outcome()
                    return True
                if not self._finishing.is_set():  # do this slow import now, not at the end
                    importlib.import_module("rlpipe.tracking.learning_curve")
            except Exception as error:  # a new mirror will send what MLflow still lacks
                mirror, self._starting = None, False
                # Sending the same files again is no progress, or the wait would never end.
                self._resending_files |= only_files_left
                if last_round:
                    print("error", " ".join(scrub(str(error)).split())[:300], flush=True)
                    waited = time.monotonic() - self._progressed_at
                    if isinstance(error, ConfigError) or waited > _GIVE_UP_SECONDS:
                        return False
                    time.sleep(1)
            self._finishing.wait(_METRICS_SECONDS)

    def _progress(self) -> None:
        if self._resending_files:
            return
        self._progressed_at = time.monotonic()
        if self._finishing.is_set():  # before that, nobody reads the pipe
            os.write(sys.stdout.fileno(), b"progress\n")

    def _listen(self) -> None:
        parent = os.getppid()  # polled too, since a fork of the parent would hold stdin open
        while os.getppid() == parent:
            worked = time.process_time()
            if select.select([sys.stdin], [], [], 0.5)[0]:
                if not os.read(sys.stdin.fileno(), 1):
                    break
                self._progressed_at = time.monotonic()
                self._finishing.set()
            elif self._starting and time.process_time() > worked + 0.005:
                # Using CPU counts as progress: imports and migrations are slow on a busy machine.
                self._progress()
        os._exit(1)


if __name__ == "__main__":
    synced = Uploader(run_or_study(sys.argv[1]), os.environ["MLFLOW_TRACKING_URI"]).run()
    os._exit(0 if synced else 1)  # tearing MLflow's modules down would take another half second
