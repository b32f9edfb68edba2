"""Environment subprocesses and asynchronous workers, when things go wrong."""

import os
import signal
import time
from pathlib import Path

import psutil
import pytest

from support.commands import call, finish, result_in
from support.processes import held, hold, members, running, until
from support.training import EVERY_AGENT, env, tiny

KINDS = {
    "environments": ("env.num_envs=2", "env.subprocess=true"),
    "asynchronous": (*EVERY_AGENT["async_q"], "agent.num_workers=2"),
}
each_kind = pytest.mark.parametrize("workers", KINDS.values(), ids=KINDS)


@each_kind
@pytest.mark.parametrize(
    ("fault", "code", "told"),
    [
        ("crash", 1, ["Traceback", "RuntimeError: the simulator broke"]),
        ("exit", 1, ["exited with code 7"]),
        ("hang", 1, ["env.worker_timeout=3", 'envs.py", line']),
        ("reward", 4, ["non-finite reward at step"]),
    ],
)
@pytest.mark.slow
def test_a_workers_fault_is_reported_and_leaves_no_process(workers, fault, code, told):
    call("train", *tiny(*workers))  # so that no worker has to compile
    before = psutil.Process().children()
    faulty = (*env("Faulty", fault=fault, at=25), "eval.every=0", "run.dir=run")
    outcome = call("train", *tiny(*workers, *faulty, *["env.worker_timeout=3"] * (fault == "hang")))
    assert outcome.code == code
    assert all(words in outcome.out + outcome.err for words in told), outcome
    assert result_in("run")["status"] == ("failed" if code == 1 else "diverged")
    assert psutil.Process().children() == before


@each_kind
def test_workers_close_their_environments_after_a_crash_and_share_no_random_stream(workers):
    call("train", *tiny(*workers))  # so that no worker is still compiling when it has to close
    assert call("train", *tiny(*workers, *env("Traced", fault="crash", at=15))).code == 1
    draws = {path.read_text() for path in Path().glob("closed-*")}
    assert len(draws) == 4  # with the main process's, and the probe's


@pytest.mark.slow
def test_a_suspended_job_is_no_hang():
    slow = (*env("Faulty", fault="nap", at=5), "env.worker_timeout=3", "eval.every=0")
    with running("train", *tiny(*KINDS["environments"], *slow, "gate.episodes=0")) as process:
        until(Path("napping").exists)
        os.killpg(process.pid, signal.SIGSTOP)
        time.sleep(4)
        os.killpg(process.pid, signal.SIGCONT)
        assert finish(process).code == 0


@pytest.mark.slow
@each_kind
@pytest.mark.parametrize("name", ["SIGTERM", "SIGKILL"])
def test_workers_let_a_signalled_job_save_and_die_with_a_killed_one(workers, name):
    command = ("train", *tiny(*workers, "run.dir=run", hold(19)))
    with running(*command) as process:
        held()
        assert len(members(process)) == 3
        (os.killpg if name == "SIGTERM" else os.kill)(process.pid, signal.Signals[name])
        assert finish(process).code == (75 if name == "SIGTERM" else -9)
        until(lambda: not members(process))
    Path("go").touch()
    assert (call(*command).code, result_in("run")["totalTransitions"]) == (0, 60)
