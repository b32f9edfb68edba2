import os
import pty
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

import rlpipe
from support.commands import HEADER, call, experiment, finish, refusal, result_in, spawn, start
from support.training import env, tiny


@pytest.mark.parametrize(
    ("arguments", "text"),
    [("--help", "resume"), ("--version", rlpipe.__version__), ("train --help", "--config-dir")],
)
def test_help_imports_nothing_heavy(arguments, text):
    command = [sys.executable, "-X", "importtime", "-m", "rlpipe", *arguments.split()]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert text in done.stdout
    assert "rlpipe.cli.main" in imported
    assert not imported & {"torch", "mlflow", "numpy", "hydra"}


@pytest.mark.parametrize(
    ("arguments", "text"),
    [("trian", "Did you mean train?"), ("resume", "RUN"), ("train --resolve", "--cfg")],
)
def test_wrong_usage(arguments, text):
    assert text in refusal(*arguments.split())


def test_list_has_a_line_for_each_experiment_and_agent():
    experiment(HEADER + "# What mine does.\n")
    lines = [line.split(maxsplit=1) for line in call("list", "-cd", "conf").out.splitlines()]
    assert {"+exp=cartpole_dqn", "+exp=pendulum_sac", "agent=dqn", "agent=sac"} < set(dict(lines))
    assert dict(lines)["+exp=mine"] == "What mine does."


@pytest.mark.parametrize(
    ("overrides", "code", "text"),
    [
        (["gate.min_return=-100"], 0, "PASSED against -100"),
        (["gate.min_return=100"], 3, "FAILED against 100"),
        (env("Faulty", fault="crash"), 1, "RuntimeError: the simulator broke"),
        (env("Faulty", fault="reward"), 4, "at step 50"),
        (["train.steps=1e9", "train.max_seconds=0.01"], 75, "python -m rlpipe resume "),
    ],
)
def test_exit_codes(overrides, code, text):
    outcome = call("train", *tiny(*overrides))
    assert outcome.code == code
    assert text in outcome.out + outcome.err


def test_output_is_plain_lines_off_a_terminal():
    code, out, err = call("train", *tiny("train.log_frequency=1", "run.dir=run"))
    assert (code, err) == (0, "")
    assert out.replace("\n", "").isprintable()
    assert out.count(" steps/s") == result_in("run")["episodesCompleted"]
    assert f"Run folder  {os.path.realpath('run')}\n" in out


def test_a_small_return_is_printed_with_its_digits():
    out = call("train", *tiny(*env("Steady", reward=0.008), "train.log_frequency=1")).out
    assert "return    0.040" in out
    assert "evaluation 0.040 (best 0.040)" in out


@pytest.mark.slow
def test_a_terminal_gets_a_progress_bar(monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    ours, theirs = pty.openpty()
    process = start("train", *tiny("train.log_frequency=1"), stdout=theirs)
    os.close(theirs)
    screen = b""
    with suppress(OSError), os.fdopen(ours, "rb", buffering=0) as terminal:
        while chunk := terminal.read(4096):
            screen += chunk
    assert finish(process).code == 0
    assert all(text in screen for text in (b"\x1b[", b"steps/s", b"left", b"Finished"))


@pytest.mark.slow
def test_a_run_outlives_the_reader_of_its_output():
    theirs, ours = os.pipe()
    os.close(theirs)
    process = start("train", *tiny("train.log_frequency=1", "run.dir=run"), stdout=ours)
    os.close(ours)
    assert finish(process) == (0, None, "")
    assert result_in("run")["status"] == "finished"


@pytest.mark.slow
def test_a_file_that_a_users_class_leaves_open_is_flushed_at_exit():
    Path("mine.py").write_text(
        "import rlpipe\n"
        "class Log(rlpipe.Callback):\n"
        "    file = open('log.txt', 'w')\n"
        "    file.write('kept')\n"
    )
    assert spawn("train", *tiny("+callbacks.log._target_=mine.Log")).code == 0
    assert Path("log.txt").read_text() == "kept"


def test_an_accent_does_not_crash_a_terminal_that_lacks_it(monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    code, out, _ = spawn("train", "run.name=café", "--cfg", "job", "-p", "run.name")
    assert (code, out) == (0, "caf\\xe9\n")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("arguments", "code"),
    [
        (["list"], 0),
        (["train", "--help"], 0),
        (["train", "--cfg", "job"], 0),
        (["train", "seed=x"], 2),
        (["train", *tiny("train.log_frequency=1", "gate.min_return=1", "gate.episodes=0")], 0),
    ],
)
def test_a_reader_that_has_left_changes_no_exit_code(arguments, code):
    reader, writer = os.pipe()
    os.close(reader)
    assert spawn(*arguments, stdout=writer, stderr=writer).code == code
    os.close(writer)
