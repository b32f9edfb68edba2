"""Disks and folders that let a run down. tests/pipeline/test_checkpoints.py has cut-off files."""

import errno
import os
import shlex
import shutil
import signal
import sys
from multiprocessing import get_context
from pathlib import Path

import pytest

import rlpipe
from rlpipe.core.files import write_archive
from rlpipe.store.journal import read_records
from support.commands import call, finish, result_in, start
from support.processes import UNPRIVILEGED, shell
from support.tracking import assert_mirrored, new_store, runs, tracked
from support.training import Recorder, outcome, signal_at, tiny, train

HERE = ("run.dir=run", "checkpoint.every=20")


def command(*overrides):
    return shlex.join(["rlpipe", "train", *tiny(*overrides)])


def assert_one_line(done, code, text):
    assert (done.returncode, done.stderr.count("\n")) == (code, 1), done.stderr
    assert text in done.stderr


def die_at_operation(count, *overrides):
    def audit(event, arguments):
        nonlocal count
        if event in ("open", "os.rename", "os.remove") and "/killed-" in str(arguments[0]):
            count -= 1
        if count < 0:
            signal.raise_signal(signal.SIGKILL)

    sys.addaudithook(audit)
    train(*overrides)


@pytest.mark.slow
def test_a_kill_before_every_single_file_operation_loses_nothing():
    options = ("train.steps=30", "checkpoint.every=10", "replay.capacity=8", "eval.every=15")
    options += ("checkpoint.keep_best=1",)
    straight = outcome(train(*options))
    for count in range(200):
        here = (*options, f"run.dir=killed-{count}")
        child = get_context("fork").Process(target=die_at_operation, args=(count, *here))
        child.start()
        child.join()
        assert outcome(train(*here)) == straight
        if child.exitcode != -signal.SIGKILL:
            break
    assert (child.exitcode, count > 40) == (0, True)


@pytest.mark.slow
def test_a_failure_at_every_single_write_loses_nothing(monkeypatch):
    straight, fsync = outcome(train(*HERE[1:])), os.fsync

    def failing(descriptor):
        nonlocal left
        if not Path(f"/dev/fd/{descriptor}").is_dir() and (left := left - 1) < 0:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        fsync(descriptor)

    monkeypatch.setattr(os, "fsync", failing)
    for allowed in range(100):
        left, here = allowed, (*HERE, f"run.dir={allowed}")
        code, _, err = call("train", *tiny(*here))
        if code == 0:
            break
        assert (code, err.count("\n"), "No space left" in err) == (1, 1, True), err
        left = 1000
        assert outcome(train(*here)) == straight
    assert 12 < allowed < 99


@pytest.mark.slow
def test_a_full_disk():
    private = ("unshare", "--map-root-user", "--mount")
    Path("disk").mkdir()
    mount = "mount -t tmpfs -o size=160k tmpfs disk"
    if shell(f"{shlex.join(private)} {mount}").returncode:
        pytest.skip("this user cannot mount a small file system")
    options = ("train.steps=3000", "checkpoint.every=200", "eval.every=1000")
    script = f"{mount}; {command(*options, 'run.dir=disk/run')}; c=$?; cp -r disk/run .; exit $c"
    assert_one_line(shell(script, *private), 1, "No space left on device")
    heard = Recorder()
    assert outcome(train(*options, "run.dir=run", callbacks=[heard])) == outcome(train(*options))
    assert heard.events("on_training_start")[0].total_steps > 0


@pytest.mark.slow
def test_a_journal_that_cannot_grow():
    options = ("train.steps=900", "checkpoint.every=100", "tracking.step_interval=1")
    straight = outcome(train(*options))
    assert_one_line(shell(f"ulimit -f 60; {command(*options, 'run.dir=run')}"), 1, "Cannot write")
    assert outcome(train(*options, "run.dir=run")) == straight


@pytest.mark.slow
@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_a_log_on_a_full_disk_stops_nothing():
    with Path("/dev/full").open("w") as full:
        process = start("train", *tiny("train.log_frequency=1"), stdout=full)
    assert finish(process) == (0, None, "")


@pytest.mark.parametrize("folder", [".", "run", "run/checkpoints"])
def test_a_read_only_folder_is_refused_before_training(folder):
    if folder != ".":
        train(*HERE, callbacks=[signal_at(30)])
    Path(folder).chmod(0o555)
    try:
        assert_one_line(shell(command(*HERE), *UNPRIVILEGED), 2, "cannot write to")
    finally:
        Path(folder).chmod(0o755)


@pytest.mark.slow
def test_a_read_only_run_can_be_evaluated():
    train(*HERE, "env.id=CartPole-v1")
    done = shell(
        "chmod -R a-w run; rlpipe eval run; c=$?; chmod -R u+w run; exit $c", *UNPRIVILEGED
    )
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize(
    "tear", [lambda data: data[:-9], lambda data: data + b'{"step": 3', lambda data: data + b"\0\n"]
)
def test_a_torn_last_journal_line(tear):
    journal = train(*HERE, callbacks=[signal_at(30)]).run_dir / "metrics.jsonl"
    journal.write_bytes(tear(journal.read_bytes()))
    assert read_records(journal)[0]
    assert outcome(train(*HERE)) == outcome(train())


def flip_a_bit(path):
    data = bytearray(path.read_bytes())
    data[data.index(b"episodes_begun")] ^= 1
    path.write_bytes(data)


@pytest.mark.parametrize("alter", [flip_a_bit, lambda path: write_archive(path, {}, 1)])
def test_an_altered_checkpoint(alter):
    train(*HERE, callbacks=[signal_at(30)])
    alter(Path("run/checkpoints/step-000000030.npz"))
    code, out, err = call("train", *tiny(*HERE, "train.log_frequency=99"))
    assert (code, "Continuing from step 20" in out) == (0, True)
    assert "Cannot use step-000000030.npz" in err
    assert result_in("run")["weightsSha256"] == train().weights_sha256


@pytest.mark.parametrize("name", ["policy.npz", "result.json", "config.yaml"])
def test_repeating_the_command_repairs_a_finished_run(name):
    before = outcome(train(*HERE))
    Path("run", name).write_bytes(Path("run", name).read_bytes()[:50])
    assert outcome(train(*HERE)) == before
    assert call("eval", "run", "--trust-code").code == 0


@pytest.mark.slow
def test_a_moved_run_keeps_its_mlflow_run_and_a_copy_gets_its_own():
    store = new_store()
    first = rlpipe.train(tracked(), [signal_at(30)])
    Path("run").rename("moved")
    Path("moved/mlflow.json").write_text("{")
    assert call("resume", "moved", "--trust-code").code == 0
    shutil.copytree("moved", "copy")
    assert call("resume", "copy", "--trust-code", "train.steps=80").code == 0
    assert first.run_id in (None, result_in("moved")["runId"])
    assert len(runs(store)) == 2
    assert_mirrored(store, "moved")
    assert_mirrored(store, "copy")
