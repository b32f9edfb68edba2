"""Sweeps whose processes are killed, on each kind of storage and pool."""

import json
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import optuna
import pytest

from support.commands import call, spawn
from support.sweeps import report, saboteur, starts, sweep_file, wait_for

pytestmark = pytest.mark.slow
CONFIRM = {"top": 2, "seeds": 2}


def undisturbed(**keys):
    assert call("sweep", sweep_file(dir="reference", **keys)).code == 0
    return report("reference")


def is_alive(pid):
    status = Path(f"/proc/{pid}/status")
    return status.exists() and "zombie" not in status.read_text()


@pytest.mark.parametrize(
    ("folder", "kind", "code", "resumed_at"),
    [
        ("trials/0001", "SIGKILL", -9, 12),
        ("trials/0001", "SIGTERM", 75, 15),
        ("choosing", "SIGKILL", -9, 12),
    ],
)
def test_repeating_the_command_loses_nothing(folder, kind, code, resumed_at):
    expected = undisturbed(confirm=CONFIRM)
    file = sweep_file(saboteur(folder, "coordinator", kind), confirm=CONFIRM)
    first = spawn("sweep", file)
    assert first.code == code
    assert ("python -m rlpipe sweep sweep.yaml" in first.out) == (code == 75)
    wait_for(lambda: not is_alive(Path("struck").read_text()))
    with Path("study/optuna.log").open("a") as journal:
        journal.write('{"op_code": 5, "wor')

    assert spawn("sweep", file).code == 0
    assert report() == expected
    assert resumed_at in starts(folder)


def test_a_kill_between_a_report_and_its_verdict_changes_no_verdict():
    expected = undisturbed(trials=12, sampler="random")
    pruned = next(trial for trial in expected["trials"] if trial["state"] == "pruned")
    assert call("sweep", sweep_file(trials=pruned["number"] + 1, sampler="random")).code == 0
    journal = Path("study/optuna.log")
    *before, verdict = journal.read_text().splitlines(keepends=True)
    assert json.loads(verdict)["state"] == optuna.trial.TrialState.PRUNED
    journal.write_text("".join(before))

    assert call("sweep", sweep_file(trials=12, sampler="random")).code == 0
    assert report() == expected


def test_a_dead_workers_run_continues_in_another():
    expected = undisturbed()
    code, _, err = spawn("sweep", sweep_file(saboteur("trials/0001", "worker")))
    assert (code, report()) == (0, expected)
    assert "is tried again" in err
    assert starts("trials/0001/seed=1000") == [0, 10, 12]


def test_a_race_in_postgresql_survives_a_kill(postgres_url):
    expected = undisturbed(racing=True)
    assert {len(trial["seeds"]) for trial in expected["trials"]} == {1, 2}
    command = (
        "sweep",
        sweep_file(saboteur("trials/0001", "coordinator"), racing=True),
        f"storage={postgres_url}",
    )
    assert spawn(*command).code == -9
    code, out, err = spawn(*command)
    assert (code, report()) == (0, expected)

    name = json.loads(Path("study/study.json").read_text())["studyName"]
    stored = optuna.load_study(study_name=name, storage=postgres_url).trials
    assert [trial.params for trial in stored] == [trial["params"] for trial in expected["trials"]]
    password = postgres_url.rpartition("@")[0].rpartition(":")[2]
    assert password not in out + err
    assert not [p for p in Path().rglob("*") if p.is_file() and password.encode() in p.read_bytes()]


def test_a_dask_cluster_outlives_a_worker():
    expected = undisturbed(sampler="random")
    local = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    local += ["--scheduler-file", "scheduler.json"]
    with ExitStack() as stop:

        def dask(*arguments):
            command = [sys.executable, "-m", "dask", *arguments, *local]
            process = stop.enter_context(subprocess.Popen(command, stderr=subprocess.DEVNULL))
            stop.callback(process.kill)
            return process

        dask("scheduler", "--port", "0")
        wait_for(lambda: Path("scheduler.json").exists() and Path("scheduler.json").stat().st_size)
        address = json.loads(Path("scheduler.json").read_text())["address"]
        workers = [dask("worker", "--nthreads", "1", "--no-nanny") for _ in range(2)]
        file = sweep_file(saboteur("trials/0001", "worker"), sampler="random", workers=2)
        code, _, err = spawn("sweep", file, f"cluster={address}")
        assert (code, report()) == (0, expected), err
        assert {worker.poll() for worker in workers} == {None, -9}
        race = call("sweep", sweep_file(racing=True, dir="race"), f"cluster={address}")
    assert call("sweep", sweep_file(racing=True, dir="local")).code == race.code == 0
    assert report("race") == report("local")
    assert 12 in starts("trials/0001")
