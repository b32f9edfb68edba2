"""The commands in examples/, run by a shell as their schedulers would run them."""

import os
import re
import shlex
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
import yaml

from support.commands import finish, result_in
from support.processes import ending, held, hold, shell

EXAMPLES = Path(__file__).parents[1] / "examples"
SHORT = ["train.steps=600", "gate.min_return=-999", "gate.episodes=2", "tracking.enabled=false"]


@pytest.fixture(autouse=True)
def installation():
    Path(".venv").symlink_to(sys.prefix)


def cron_command():
    line = (EXAMPLES / "crontab").read_text().splitlines()[-1]
    assert not re.search(r"(?<!\\)%", line)
    return line.partition("&&")[2].partition(">>")[0].replace("\\%", "%")


def systemd_command():
    line = re.search(r"^ExecStart=(.*)", (EXAMPLES / "rlpipe-daily.service").read_text(), re.M)
    return shlex.split(line[1])[-1].replace("%%", "%").replace("$$", "$")


@pytest.mark.parametrize("command", [cron_command, systemd_command])
@pytest.mark.slow
def test_a_daily_job_has_a_dated_folder(command):
    days = {time.strftime("%F")}
    assert shell(f"{command()} {shlex.join(SHORT)}").returncode == 0
    (folder,) = Path("runs").iterdir()
    assert folder.name.removeprefix("daily-") in days | {time.strftime("%F")}


@pytest.mark.slow
def test_the_ci_job_fails_with_the_gate():
    steps = yaml.safe_load((EXAMPLES / "github-gate.yml").read_text())["jobs"]["gate"]["steps"]
    (command,) = [step["run"] for step in steps if step.get("name") == "Train and gate"]
    assert shell(f"{command} train.steps=510").returncode == 3


@pytest.mark.slow
@pytest.mark.parametrize(("name", "requeued"), [("SIGUSR1", "requeue 7_3\n"), ("SIGTERM", "")])
def test_the_slurm_script_requeues_at_the_time_limit_and_then_continues(name, requeued):
    Path("asked").touch()
    Path("scontrol").write_text('#!/bin/sh\necho "$@" >> asked\n')
    Path("scontrol").chmod(0o755)
    slurm = {"SLURM_ARRAY_JOB_ID": "7", "SLURM_ARRAY_TASK_ID": "3"}
    environment = {**os.environ, **slurm, "PATH": f"{Path.cwd()}:{os.environ['PATH']}"}

    def task():
        command = [EXAMPLES / "slurm-array.sh", *SHORT, hold(20)]
        options = {"stdout": subprocess.PIPE, "text": True, "start_new_session": True}
        return ending(subprocess.Popen(command, env=environment, **options))

    with task() as script:
        held()
        script.send_signal(signal.Signals[name])
        assert finish(script).code == 75
    assert Path("asked").read_text() == requeued
    Path("go").touch()
    with task() as script:
        code, out, _ = finish(script)
    assert (code, "Continuing from" in out, result_in("runs/slurm-7/seed=3")["seed"]) == (
        0,
        True,
        3,
    )
