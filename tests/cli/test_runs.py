import fcntl
import json
import os
import shutil
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest

from rlpipe.store.run_folder import RunFolder
from support.commands import call, refusal, result_in
from support.processes import UNPRIVILEGED, held, hold, running, shell
from support.training import tiny

RELEASED = Path(__file__).parents[1] / "fixtures" / "format-1"


def copy(to, source="conversation", **manifest):
    """A copy of a released folder, by default a finished run."""
    shutil.copytree(RELEASED / source, to)
    if manifest:
        edit(f"{to}/run.json", **manifest)


def edit(file, **fields):
    Path(file).write_text(json.dumps(json.loads(Path(file).read_text()) | fields))


def listed(*arguments):
    code, out, err = call("runs", *arguments, "--json")
    assert code == 0, err
    return {os.path.relpath(row["dir"]): row for row in json.loads(out)}


def statuses(*arguments):
    return {name: row["status"] for name, row in listed(*arguments).items()}


def test_released_runs_are_listed_as_their_results_say_and_a_sweep_is_one_row():
    rows = {Path(name).name: row for name, row in listed(RELEASED).items()}
    runs = [path.parent for path in RELEASED.glob("*/run.json")]
    assert set(rows) == {run.name for run in runs} | {"study", "interrupted_study"}
    for run in runs:
        result, row = result_in(run), rows[run.name]
        gate = result.get("gate", {})
        assert (row["status"], row["steps"]) == (result["status"], result["totalTransitions"])
        assert (row["verdict"], row["score"]) == (gate.get("verdict"), gate.get("mean"))
        assert row["synced"] is True
    assert (rows["tracked"]["agent"], rows["tracked"]["env"]) == ("dqn", "CartPole-v1")
    assert (rows["study"]["status"], rows["study"]["trials"]) == ("finished", 2)
    assert len(listed(RELEASED / "study/trials")) == 2
    assert len(listed(RELEASED / "dqn")) == 1


def test_the_table_is_by_day_and_fits_100_columns():
    now, grid = int(time.time() * 1000), "runs/20260101-120000-multirun-abcdef"
    long = "agent.step_size=0.0001,exploration.decay=10000,replay.capacity=50000,seed=1"
    copy("runs/a", "tracked", createdAt=now)
    copy("runs/b", createdAt=now - 86_400_000)
    copy(f"{grid}/{long}", "dqn", createdAt=10**12)
    out = call("runs").out
    assert max(map(len, out.splitlines())) <= 100
    assert out.index(long) < out.index("Yesterday") < out.index("Today")
    by_name = {line.split()[-1]: line.split() for line in out.splitlines() if line}
    assert by_name["a"][1:6] == ["finished", "100", "-", "16.0", "yes"]
    assert by_name["b"][5] == "off"
    edit("runs/a/result.json", synced=False)
    assert " no " in call("runs", "runs/a").out


def test_the_score_is_of_the_metric_that_the_run_names():
    copy("runs/a", metric="is_success")
    assert listed()["runs/a"]["score"] is None
    edit(
        "runs/a/result.json",
        gate={"mean": 12.0, "metrics": {"is_success": {"mean": 0.75, "lower": 0.7}}},
    )
    assert listed()["runs/a"]["score"] == 0.75
    assert "0.750  is_success" in call("runs").out


def test_a_sweeps_verdict_is_its_winner_against_the_baseline():
    copy("runs/sweep", "study")
    edit("runs/sweep/sweep.json", best={"confirmedScore": 3.0, "againstBaseline": "worse"})
    assert listed()["runs/sweep"]["verdict"] == "worse"
    assert " worse " in call("runs").out


def test_the_lock_tells_running_from_killed():
    copy("runs/a", "dqn")
    copy("runs/b")
    copy("runs/sweep", "study")
    Path("runs/a/result.json").unlink()
    edit("runs/sweep/sweep.json", status="running")
    assert statuses() == {"runs/a": "killed", "runs/b": "finished", "runs/sweep": "killed"}
    assert not list(Path().rglob(".lock"))
    assert listed()["runs/a"]["steps"] == 75  # the checkpoint's
    with Path("runs/a/metrics.jsonl").open("a") as journal:
        journal.write('{"step": 90, "metrics": {}}\n{"step": 9')
    assert listed()["runs/a"]["steps"] == 90
    with RunFolder("runs/a").lock(), RunFolder("runs/b").lock(), RunFolder("runs/sweep").lock():
        assert set(statuses().values()) == {"running"}
        assert listed()["runs/b"]["score"] is None


def test_a_run_waits_for_a_listing_that_is_looking_at_its_lock():
    with Path(".lock").open("w") as look:
        fcntl.flock(look, fcntl.LOCK_SH)
        assert not RunFolder(".").is_in_use()
        threading.Timer(0.1, look.close).start()
        with RunFolder(".").locked():
            assert look.closed


@pytest.mark.parametrize("file", ["run.json", "result.json"])
@pytest.mark.parametrize("text", ["", "[]", "[" * 9999, '{"formatVersion": 99}'], ids=len)
def test_a_damaged_or_newer_file_spoils_only_its_own_row(file, text):
    copy("runs/bad")
    copy("runs/good")
    Path("runs/bad", file).write_text(text)
    assert statuses() == {"runs/bad": "unreadable", "runs/good": "finished"}
    assert f"bad/{file}" in call("runs").err


def test_odd_values_names_and_links():
    copy("runs/a\x1b[2J\n\udcff", createdAt=10**30, fixed=3, algorithm="\x1b", metric=[])
    copy("runs/z")
    edit("runs/z/result.json", gate={"mean": float("nan"), "verdict": 1}, totalTransitions="x")
    copy(f"runs/mlruns/1/{'a' * 32}/artifacts")
    Path("runs/foreign").mkdir()
    Path("runs/foreign/run.json").write_text('{"status": "COMPLETED"}')
    for name, target in {"latest": "z", "loop": "loop", "up": "..", "gone": "nowhere"}.items():
        Path("runs", name).symlink_to(target)
    code, out, err = call("runs")
    assert (code, err) == (0, "")
    assert out.replace("\n", "").isprintable()
    assert "2 runs in runs" in out
    assert "latest" not in out
    assert listed()["runs/z"]["score"] is None


def test_no_runs():
    assert call("runs") == (0, "No runs in runs.\n", "")
    assert listed() == {}
    assert "Cannot read typo" in refusal("runs", "typo")


def test_it_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "rlpipe", "runs", RELEASED]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert not imported & {"torch", "mlflow", "hydra", "gymnasium", "yaml", "numba"}


@pytest.mark.slow
def test_a_live_run_and_then_a_killed_one_in_a_read_only_folder():
    with running("train", *tiny("run.dir=runs/a", "checkpoint.every=10", hold(25))) as process:
        held()
        assert statuses() == {"runs/a": "running"}
        process.kill()
        process.wait()
    # Root may also read anything, unless it gives that up.
    limits = [word.replace("override", "override,-dac_read_search") for word in UNPRIVILEGED]
    script = "mkdir -m 0 runs/b; chmod -R a-w runs; rlpipe runs --json; chmod -R u+rwX runs"
    done = shell(script, *limits)
    (row,) = json.loads(done.stdout)
    assert row["status"] == "killed"
    assert row["steps"] >= 20
    assert "Warning: Cannot read runs/b" in done.stderr
