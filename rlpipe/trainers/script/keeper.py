"""The process between rlpipe and a script. It kills whatever is left when either of them ends.

Its arguments are rlpipe's process id, a socket to rlpipe, and the command. It leads a process
group, and writes the script's exit code to the socket. It imports nothing of rlpipe's, so that it
starts at once.
"""

import ctypes
import os
import select
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

_PR_SET_PDEATHSIG, _PR_SET_CHILD_SUBREAPER = 1, 36
_POLL_SECONDS = 0.05
_CANNOT_START = 127  # as a shell has it


def keep(parent: int, line: int, command: list[str]) -> None:
    signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())  # they are for the script
    _prctl(_PR_SET_CHILD_SUBREAPER, 1)  # so that a daemon that it starts becomes our child
    try:
        code = _run(parent, line, command)
        _kill_descendants()
        os.write(line, str(code).encode())
    finally:
        os.killpg(0, signal.SIGKILL)  # without Linux's /proc, this alone ends its children


def _run(parent: int, line: int, command: list[str]) -> int:
    """Waits until the script ends, or rlpipe dies or hangs up."""
    try:
        script = subprocess.Popen(command, preexec_fn=_prepare_script)
    except OSError as error:
        print(f"Cannot start {command[0]}: {error.strerror}", flush=True)
        return _CANNOT_START
    hangups = select.poll()
    hangups.register(line, select.POLLIN)
    while script.poll() is None:
        # The parent is polled too, since a fork of it would hold the socket open.
        if hangups.poll(_POLL_SECONDS * 1000) or os.getppid() != parent:
            script.kill()
    return script.returncode


def _prepare_script() -> None:
    _prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    signal.pthread_sigmask(signal.SIG_SETMASK, ())


def _prctl(option: int, value: int) -> None:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(option, *map(ctypes.c_ulong, (value, 0, 0, 0)))


def _kill_descendants() -> None:
    """Kills our children until there are none, since each leaves its own children to us."""
    while children := _children():
        for child in children:
            os.kill(child, signal.SIGKILL)
        for child in children:
            os.waitpid(child, 0)


def _children() -> list[int]:
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError, IndexError):
            after_its_name = (process / "stat").read_bytes().rpartition(b")")[2]
            if int(after_its_name.split()[1]) == os.getpid():
                found.append(int(process.name))
    return found


if __name__ == "__main__":
    keep(int(sys.argv[1]), int(sys.argv[2]), sys.argv[3:])
