import re
from pathlib import Path

import pytest
from threadpoolctl import threadpool_info

import rlpipe
from rlpipe.runner.training import NOTES_ON_TRAINING
from support.commands import call, mishap, refusal, result_in, spawn
from support.tracking import history, new_store, runs, tracked
from support.training import AGENTS, Recorder, tiny, train


@pytest.mark.slow
def test_sigkill_and_repeat_ends_with_the_same_weights(backend):
    overrides = (f"backend={backend}", "checkpoint.every=25", "run.dir=run", *mishap("SIGKILL", 38))
    assert spawn("train", *tiny(*overrides)).code == -9
    straight = train(f"backend={backend}")
    assert train(*overrides).weights_sha256 == straight.weights_sha256


@pytest.mark.slow
@pytest.mark.parametrize("agent", AGENTS)
def test_sigkill_and_repeat_sends_no_point_twice(agent, backend):
    store = new_store()
    shared = (f"backend={backend}", *AGENTS[agent], "tracking.step_interval=1")
    # MLflow gets ahead of the checkpoint, so the repeated steps are ones that it has already.
    wait = "+callbacks.wait={_target_:support.tracking.AwaitUpload,at:41,past:40}"
    command = ("train", *tracked(*shared, "checkpoint.every=25", wait, *mishap("SIGKILL", 45)))
    assert spawn(*command).code == -9
    assert [run.info.status for run in runs(store)] == ["RUNNING"]
    assert spawn(*command).code == 0

    (run,), result, straight = runs(store), result_in("run"), train(*shared)
    assert result["weightsSha256"] == straight.weights_sha256
    assert (run.info.run_id, run.info.status) == (result["runId"], "FINISHED")
    points = {key: history(store, run.info.run_id, key) for key in run.data.metrics}
    assert all(len(series) == len(dict(series)) for series in points.values())
    assert list(dict(points["step/reward"])) == list(range(1, 61))
    assert list(dict(points["episode/return"]).values()) == straight.episode_rewards


@pytest.mark.parametrize("threads", [1, 2])
def test_a_run_keeps_to_its_thread_count_and_then_gives_it_back(threads, backend):
    def counts():
        return {pool["filepath"]: pool["num_threads"] for pool in threadpool_info()}

    train(f"backend={backend}")  # loads the backend's libraries
    before, during = counts(), set()
    watch = Recorder(lambda hook, _: hook == "on_evaluation" and during.update(counts().values()))
    train(f"backend={backend}", f"threads={threads}", callbacks=[watch])
    assert during == {threads}
    assert counts() == before


def test_a_closing_callback_that_raises_fails_the_run_until_it_is_repeated():
    def fail_at_the_end(hook, event):
        if hook == "on_training_end":
            raise KeyError("no such report")

    with pytest.raises(KeyError):
        train("run.dir=run", callbacks=[Recorder(fail_at_the_end)])
    assert result_in("run")["status"] == "failed"
    repeated = train("run.dir=run")
    assert (repeated.status, repeated.weights_sha256) == ("finished", train().weights_sha256)


def test_gating_again_keeps_the_notes_on_training():
    first = train("env.id=Taxi-v4", "env.step_limit=5", "run.dir=run")
    again = train("env.id=Taxi-v4", "env.step_limit=5", "run.dir=run", "gate.episodes=5")
    assert "unused_mask" in [note.code for note in again.notes]
    assert [note.code for note in again.notes] == [note.code for note in first.notes]


def test_every_note_that_a_trainer_gives_is_known_to_be_on_training():
    package = Path(rlpipe.__file__).parent
    files = [*package.glob("trainers/**/*.py"), package / "runner/assembly/fixed.py"]
    codes = {code for file in files for code in re.findall(r'Note\(\s*"(\w+)"', file.read_text())}
    assert {"went_on"} < codes <= {*NOTES_ON_TRAINING}


@pytest.mark.parametrize("command", [["resume", "run", "--trust-code"], ["train"], ["device=cpu"]])
def test_a_run_that_began_on_a_gpu_goes_on_without_one(command, monkeypatch):
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)
    given = tiny("backend=torch", "run.dir=run")
    assert call("train", *given).code == 0
    for path in Path("run/run.json"), Path("run/config.yaml"):
        path.write_text(re.sub(r"(device\"?: \"?)cpu", r"\1cuda", path.read_text()))
    assert "finds no GPU" in refusal("train", *given, "device=cuda")
    if command[0] != "resume":
        command = ["train", *given, *(word for word in command if "=" in word)]
    assert (call(*command).code, result_in("run")["exact"]) == (0, True)
    assert (call(*command, "train.steps=70").code, result_in("run")["exact"]) == (0, False)
