import json
import shutil
from pathlib import Path

import pytest

from rlpipe.store.run_folder import RunFolder
from rlpipe.tracking.mirror import Mirror
from support.commands import call, files, refusal, result_in
from support.tracking import new_store
from support.training import tiny, train

RELEASED = Path(__file__).parents[1] / "fixtures" / "format-1"
HERE = ("run.dir=runs/a", "env.id=CartPole-v1", "checkpoint.every=20")


def spare():
    return {*Path().glob("runs/a/checkpoints/step-*.npz"), *Path().glob("runs/a/replay/*.npz")}


def test_it_deletes_only_checkpoints_and_replay_and_only_with_yes():
    train(*HERE)
    ours = spare()
    Path("mine.npz").write_text("mine")
    Path("runs/a/checkpoints/step-000000001.npz").symlink_to(Path("mine.npz").resolve())
    for name in ("replay/mine.npz", "checkpoints/step-mine.npz", ".mine.partial"):
        Path("runs/a", name).write_text("mine")
    before = files()
    code, out, _ = call("clean", "runs")
    assert (code, files()) == (0, before)
    assert "1 finished run can give up" in out
    assert "cannot be extended" in out
    assert "Freed" in call("clean", "runs", "--yes").out
    kept = {path: content for path, content in before.items() if path not in ours}
    assert files() == kept | {Path("runs/a/checkpoints.cleaned"): b""}
    assert list(Path("runs/a/checkpoints").glob("best-*"))
    assert call("clean", "runs", "--yes").out == "Nothing to free in runs.\n"


def test_a_cleaned_run_does_all_but_train():
    first = train(*HERE)
    call("clean", "runs/a", "--yes")
    assert not spare()
    assert train(*HERE) == first
    for command in ("resume runs/a", "eval runs/a", "compare runs"):
        assert call(*command.split()).code == 0
    assert call("resume", "runs/a", "gate.min_return=1000").code == 3
    assert result_in("runs/a")["weightsSha256"] == first.weights_sha256
    assert "cannot be trained further" in refusal("resume", "runs/a", "train.steps=90")
    for name in ("policy.npz", "result.json"):
        Path("runs/a", name).write_text("damaged")
        message = refusal("train", *tiny(*HERE))
        assert f"its {name}" in message
        assert f"weights.init={first.run_dir}" in message


def test_a_clean_that_was_killed_counts_as_done_and_is_finished_by_the_next():
    shutil.copytree(RELEASED / "tracked", "runs/a")
    RunFolder("runs/a").cleaned_mark.touch()
    min(spare()).unlink()
    assert "weights.init" in refusal("resume", "runs/a", "train.steps=200")
    assert "Freed" in call("clean", "runs", "--yes").out
    assert not spare()


def test_what_is_skipped_and_why():
    for name in ("runs/busy", "runs/unsent", "runs/broken", "runs/shared", "outside"):
        shutil.copytree(RELEASED / "tracked", name)
    shutil.copytree(RELEASED / "tracked", f"runs/mlruns/1/{'a' * 32}/artifacts")
    shutil.copytree(RELEASED / "dqn", "runs/stopped")
    shutil.copytree(RELEASED / "study", "runs/sweep")
    unsent = result_in("runs/unsent") | {"synced": False}
    Path("runs/unsent/result.json").write_text(json.dumps(unsent))
    Path("runs/broken/policy.npz").write_text("damaged")
    Path("runs/link").symlink_to("../outside")
    shutil.rmtree("runs/shared/replay")
    Path("runs/shared/replay").symlink_to("../../outside/replay")
    before = files()
    with RunFolder("runs/busy").lock():
        code, out, _ = call("clean", "runs", "--yes")
    assert "a sweep" in call("clean", "runs/sweep/trials/0000", "--yes").out
    assert (code, files()) == (0, before)
    reasons = dict(line.strip().split(": ", 1) for line in out.splitlines() if ": " in line)
    expected = {
        "busy": "another process",
        "unsent": "rlpipe sync",
        "broken": "policy.npz",
        "shared": "is a link",
        "link": "leads out of runs",
        "stopped": "not finished",
        "sweep": "a sweep",
    }
    assert len(reasons) == len(expected)
    for name, text in expected.items():
        assert text in reasons[f"runs/{name}"]


@pytest.mark.parametrize("arguments", [(), ("",), ("typo",)])
def test_it_needs_a_folder(arguments):
    refusal("clean", *arguments, "--yes")


@pytest.mark.slow
def test_a_cleaned_run_is_synced_and_exported_and_mlflow_keeps_its_checkpoints():
    train(*HERE)
    Mirror(RunFolder("runs/a"), new_store(), lambda: None).send_files(is_last=False)
    copies = set(Path("mlruns").rglob("step-*.npz"))
    assert "in 1 finished run" in call("clean", ".", "--yes").out
    assert call("sync", "runs/a").code == 0
    assert set(Path("mlruns").rglob("step-*.npz")) == copies != set()
    assert call("export", "runs/a", "--out", "a.onnx").code == 0
