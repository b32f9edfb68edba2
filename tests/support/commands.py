"""The command line, in this process or a new one, and what it leaves behind."""

import io
import json
import os
import signal
import subprocess
import sys
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from typing import NamedTuple

import yaml

import rlpipe
from rlpipe.cli.main import main

HEADER = "# @package _global_\n"


class Outcome(NamedTuple):
    code: int
    out: str
    err: str


def call(*arguments):
    with redirect_stdout(io.StringIO()) as out, redirect_stderr(io.StringIO()) as err:
        try:
            code = main([str(argument) for argument in arguments])
        except SystemExit as stop:
            code = stop.code
    return Outcome(code, out.getvalue(), err.getvalue())


def start(*arguments, **options):
    """A process with a group of its own, so that a test can signal all of it."""
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **options}
    command = [sys.executable, "-m", "rlpipe", *arguments]
    return subprocess.Popen(command, text=True, start_new_session=True, **options)


def finish(process):
    try:
        out, err = process.communicate(timeout=300)
    finally:
        process.kill()
    return Outcome(process.returncode, out, err)


def spawn(*arguments, **options):
    return finish(start(*arguments, **options))


def refusal(*arguments):
    """The one line that a command is refused with. It must leave every file as it was."""
    before = files()
    code, out, err = call(*arguments)
    assert (code, out) == (2, ""), err
    assert err.startswith("rlpipe: ")
    assert err.count("\n") == 1, err
    assert files() == before
    return err


def files():
    paths = [path for path in Path().rglob("*") if path.name != ".lock"]
    return {path: path.is_file() and path.read_bytes() for path in paths}


def shown(*arguments):
    code, out, err = call("train", *arguments, "--cfg", "job")
    assert code == 0, err
    return yaml.safe_load(out)


def experiment(content, name="exp/mine.yaml"):
    """Writes a file under conf/, and returns the arguments that use the experiment."""
    path = Path("conf", name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return "--config-dir", "conf", f"+exp={path.stem}"


def result_in(folder):
    return json.loads(Path(folder, "result.json").read_text())


class Mishap(rlpipe.Callback):
    """Crashes or signals its process group at step `at`, once for each working folder."""

    def __init__(self, kind, at):
        self._kind, self._at = kind, at

    def on_step(self, event):
        happened = Path(f"{self._kind}.happened")
        if event.total_steps == self._at and not happened.exists():
            happened.touch()
            if self._kind == "crash":
                raise RuntimeError("the callback broke")
            if os.getpgrp() == os.getpid() and "pytest" not in sys.modules:
                os.killpg(0, signal.Signals[self._kind])
            else:
                signal.raise_signal(signal.Signals[self._kind])


def mishap(kind, at):
    return (f"+callbacks.mishap={{_target_:support.commands.Mishap,kind:{kind},at:{at}}}",)
