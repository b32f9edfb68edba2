"""`train -m --jobs N`."""

import os
import shlex
import signal
from pathlib import Path

import pytest

from support.commands import call, finish, refusal, result_in
from support.processes import held, hold, members, running, until
from support.training import tiny, train


def grid(*overrides):
    return ("train", "-m", "--jobs", "2", *tiny("run.dir=grid", "seed=1,2,3", *overrides))


def assert_as_alone(*seeds):
    for seed in seeds:
        result = result_in(f"grid/seed={seed}")
        assert result["weightsSha256"] == train(f"seed={seed}").weights_sha256


@pytest.mark.parametrize(
    ("arguments", "text"),
    [
        ("--jobs 2", "goes with -m"),
        ("-m seed=1,2 --jobs 0", "from 1 to 128"),
        ("-m seed=1,2 --jobs 100000", "from 1 to 128"),
        ("-m seed=1,2 --jobs many", "--jobs"),
        ("-m seed=1,2 --jobs 2 hydra/launcher=joblib", "Give only one"),
    ],
)
def test_wrong_usage(arguments, text):
    assert text in refusal("train", *arguments.split())


@pytest.mark.slow
def test_each_line_names_its_job_and_the_worst_code_wins():
    swept = ("seed=1", "train.batch_size=0,8,8", "train.log_frequency=1", "gate.min_return=100")
    code, out, err = call(*grid(*swept))
    assert code == 2
    assert err.startswith("[train.batch_size=0] rlpipe: train.batch_size=0: must be")
    during, _, summary = out.partition("Jobs in ")
    assert all(line.startswith("[train.batch_size=8] ") for line in during.splitlines()[1:])
    assert during.count("Finished") == 1
    assert summary.count("exit 3") == 2


@pytest.mark.slow
@pytest.mark.parametrize(("send", "number"), [(os.kill, "SIGTERM"), (os.killpg, "SIGINT")])
def test_a_signal_saves_the_running_jobs_and_starts_no_other(send, number):
    with running(*grid(hold(20))) as process:
        held(2)
        send(process.pid, signal.Signals[number])
        code, out, err = finish(process)
    assert (code, err) == (75, "")
    assert {result_in(f"grid/seed={n}")["status"] for n in (1, 2)} == {"interrupted"}
    assert not Path("grid/seed=3").exists()
    assert "--jobs" in shlex.split(out.partition("Continue all jobs with:")[2])


@pytest.mark.slow
def test_sigkill_to_the_command_ends_every_job_and_to_a_worker_only_its_own():
    command = grid(hold(20), "checkpoint.every=10")
    with running(*command) as process:
        held(2)
        process.kill()
        until(lambda: not members(process))
    assert not list(Path("grid").glob("*/result.json"))
    for path in Path().glob("held-*"):
        path.unlink()

    with running(*command) as process:
        os.kill(held(2)[0], signal.SIGKILL)
        Path("go").touch()
        code, out, err = finish(process)
    assert code == 1
    assert "was killed by signal 9" in err
    assert (out.count("exit 0"), out.count("exit 1")) == (2, 1)

    assert call(*command, "--jobs", "1").code == 0
    assert_as_alone(1, 2, 3)
