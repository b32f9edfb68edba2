"""Waiting on, and limiting, real processes."""

import os
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

import rlpipe
from support.commands import start

# Root may write anywhere, unless it gives that up.
UNPRIVILEGED = ("setpriv", "--bounding-set=-dac_override") if os.geteuid() == 0 else ()


def until(condition, seconds=120):
    """The limit only keeps a broken test from hanging."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"{condition} never held"
        time.sleep(0.02)
    return value


def members(leader):
    """The live processes that `leader` started, however indirectly, and itself."""
    found = []
    for process in psutil.process_iter():
        with suppress(OSError, psutil.Error):
            if os.getsid(process.pid) == leader.pid and process.status() != psutil.STATUS_ZOMBIE:
                found.append(process)
    return found


@contextmanager
def ending(process):
    """Leaves nothing of a session behind, however the test goes."""
    with process:
        try:
            yield process
        finally:
            for member in members(process):
                with suppress(psutil.Error):
                    member.kill()


def running(*arguments, **options):
    return ending(start(*arguments, **options))


def shell(script, *wrapper):
    """Runs `script`, in which `rlpipe` is the command."""
    environment = {**os.environ, "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    command = [*wrapper, "bash", "-c", script]
    return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300)


class Hold(rlpipe.Callback):
    """Makes a file `held-PID` at step `at`, and then crawls until there is a file `go`."""

    def __init__(self, at):
        self._at = at

    def on_step(self, event):
        if event.total_steps >= self._at and not Path("go").exists():
            Path(f"held-{os.getpid()}").touch()
            time.sleep(0.5)


def hold(at):
    return f"+callbacks.hold={{_target_:support.processes.Hold,at:{at}}}"


def held(count=1):
    """The ids of the processes that are held, once there are `count`."""
    until(lambda: len(list(Path().glob("held-*"))) >= count)
    return [int(path.name.removeprefix("held-")) for path in Path().glob("held-*")]
