"""Hydra's joblib launcher, and submitit's local executor."""

import os
import shlex
import signal
from pathlib import Path

import pytest

from support.commands import files, finish, refusal, result_in, spawn
from support.processes import held, hold, members, running, until
from support.training import tiny, train

JOBLIB = ("hydra/launcher=joblib", "hydra.launcher.n_jobs=2")
SUBMITIT = ("hydra/launcher=submitit_local",)


def grid(*overrides):
    return ("train", "-m", *tiny("run.dir=grid", "seed=1,2", *overrides))


def assert_as_alone(*seeds):
    for seed in seeds:
        result = result_in(f"grid/seed={seed}")
        assert result["weightsSha256"] == train(f"seed={seed}").weights_sha256


@pytest.mark.slow
@pytest.mark.parametrize(
    ("launcher", "seeds", "send"),
    [(JOBLIB, "1,2,3", os.kill), (JOBLIB, "1,2,3", os.killpg), (SUBMITIT, "1,2", os.kill)],
)
def test_a_signal_saves_every_job_and_the_printed_command_finishes_them(launcher, seeds, send):
    with running(*grid(*launcher, f"seed={seeds}", hold(20), "gate.min_return=100")) as process:
        held(2)
        send(process.pid, signal.SIGTERM)
        code, out, err = finish(process)
    assert code == 75, err
    assert {result_in(f"grid/seed={n}")["status"] for n in (1, 2)} == {"interrupted"}
    assert not Path("grid/seed=3").exists()
    Path("go").touch()
    assert spawn(*shlex.split(out.partition("all jobs with: python -m rlpipe")[2])).code == 3
    assert_as_alone(*seeds.split(","))


@pytest.mark.slow
@pytest.mark.parametrize("launcher", [(JOBLIB[0], "hydra.launcher.n_jobs=3"), SUBMITIT])
def test_no_worker_outlives_sigkill(launcher):
    with running(*grid(*launcher, hold(20), "train.steps=9999")) as process:
        held(2)
        process.kill()
        until(lambda: not members(process), seconds=20)


@pytest.mark.slow
def test_a_requeued_job_continues_from_the_step_that_it_had_reached():
    with running(*grid(*SUBMITIT, "seed=1", hold(20), "train.log_frequency=99")) as process:
        os.kill(held()[0], signal.SIGUSR2)
        held(2)
        Path("go").touch()
        assert finish(process).code == 0
    (log,) = Path("grid/.submitit").glob("*/*_log.out")
    assert "Continuing from step 2" in log.read_text()
    assert result_in("grid/job")["weightsSha256"] == train("seed=1").weights_sha256


@pytest.mark.slow
def test_joblib_without_workers():
    assert spawn(*grid(JOBLIB[0], "hydra.launcher.n_jobs=1")).code == 0
    assert_as_alone(1, 2)


def test_submitit_is_given_no_credential_to_store():
    typed = "tracking.uri=http://me:swordfish@127.0.0.1:9"
    assert "swordfish" not in refusal(*grid(*SUBMITIT, typed))


@pytest.mark.slow
def test_submitit_stores_nothing_from_the_environment(monkeypatch):
    monkeypatch.setenv("SECRET", "swordfish")
    given = "+run.tags.source=http://me:${oc.env:SECRET}@127.0.0.1"
    assert spawn(*grid(*SUBMITIT, "seed=1", given)).code == 0
    assert "swordfish" not in str(files())
