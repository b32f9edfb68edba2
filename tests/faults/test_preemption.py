"""Signals to real processes."""

import os
import shlex
import signal
from pathlib import Path

import pytest

from rlpipe.core.errors import Interrupted
from rlpipe.core.interrupts import catching_signals
from support.commands import call, finish, result_in, spawn
from support.processes import held, hold, members, running, until
from support.tracking import new_store, tracked
from support.training import tiny, train

STUCK = """
import pathlib, time, rlpipe

class Stuck(rlpipe.Callback):
    def on_step(self, event):
        while event.total_steps == 33 and not pathlib.Path("go").exists():
            pathlib.Path("stuck").touch()
            time.sleep(0.02)
"""


def assert_ends_as_if_left_alone(*command):
    Path("go").touch()
    assert call(*command).code == 0
    assert result_in("run")["weightsSha256"] == train().weights_sha256


@pytest.mark.parametrize("name", ["SIGTERM", "SIGINT", "SIGUSR1"])
@pytest.mark.slow
def test_a_signal_saves_and_prints_the_command_that_continues(name):
    with running("train", *tiny("run.dir=run", hold(20))) as process:
        held()
        os.killpg(process.pid, signal.Signals[name])
        code, out, err = finish(process)
    assert (code, err) == (75, "")
    assert Path(f"run/checkpoints/step-{result_in('run')['totalTransitions']:09d}.npz").exists()
    assert_ends_as_if_left_alone(*shlex.split(out.partition("python -m rlpipe ")[2]))


@pytest.mark.slow
def test_a_second_ctrl_c_quits_a_step_that_never_ends():
    Path("stuck.py").write_text(STUCK)
    command = tiny("run.dir=run", "checkpoint.every=25")
    with running("train", *command, "+callbacks.stuck._target_=stuck.Stuck") as process:
        until(Path("stuck").exists)
        until(lambda: process.send_signal(signal.SIGINT) or process.poll() is not None)
        assert finish(process).code == 75
    assert_ends_as_if_left_alone("train", *command)


@pytest.mark.slow
def test_a_signal_does_not_wait_for_the_kernels_to_compile(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("NUMBA_CACHE_DIR", str(Path("cache").resolve()))
        with running("train", *tiny("run.dir=run")) as process:
            assert "Compiling" in process.stderr.readline()
            process.terminate()
            code, out, _ = finish(process)
    assert (code, "rlpipe resume" in out) == (75, True)
    assert not list(Path("cache").rglob("*_update*.nbc"))
    assert_ends_as_if_left_alone("train", *tiny("run.dir=run"))


def test_work_that_is_dropped_at_once_cannot_swallow_the_signal():
    def work():
        try:
            signal.raise_signal(signal.SIGTERM)
        except Exception:
            pytest.fail("swallowed")

    with catching_signals() as interrupt, pytest.raises(Interrupted), interrupt.abandonable():
        work()


@pytest.mark.slow
def test_sigkill_leaves_neither_a_child_nor_a_lock():
    new_store()
    with running("train", *tracked(hold(20))) as process:
        held()
        assert len(members(process)) == 2
        assert "in use" in call("train", *tracked(hold(20))).err
        process.kill()
        until(lambda: not members(process), seconds=20)
    assert_ends_as_if_left_alone("train", *tiny("run.dir=run"))


@pytest.mark.slow
def test_other_libraries_warnings_have_no_control_characters():
    code, out, err = spawn("train", *tiny("env.id=CartPole-v0", "train.log_frequency=1"))
    assert (code, "out of date" in err) == (0, True)
    assert (out + err).replace("\n", "").isprintable()
