"""What a command does when its run.dir already holds a run."""

from pathlib import Path

import pytest
import yaml

from rlpipe.store.run_folder import RunFolder
from support.commands import call, mishap, refusal, result_in
from support.training import Recorder, env, tiny, train

HERE = "run.dir=run"


def learned(result):
    return result.weights_sha256, result.policy_sha256, result.episode_rewards, result.gate


def steps_taken(*overrides):
    recorder = Recorder()
    result = train(HERE, *overrides, callbacks=[recorder])
    return result, [event.total_steps for event in recorder.events("on_step")]


@pytest.mark.parametrize(
    ("kind", "code", "status", "saved"),
    [
        ("SIGTERM", 75, "interrupted", 33),
        ("SIGINT", 75, "interrupted", 33),
        ("SIGUSR1", 75, "interrupted", 33),
        ("crash", 1, "failed", 25),
    ],
)
def test_a_stopped_run_continues(kind, code, status, saved):
    overrides = ("checkpoint.every=25", *mishap(kind, 33))
    assert call("train", *tiny(HERE, *overrides)).code == code
    assert result_in("run")["status"] == status
    result, steps = steps_taken(*overrides)
    assert steps == list(range(saved + 1, 61))
    assert learned(result) == learned(train())


@pytest.mark.parametrize(
    ("overrides", "code"), [([], 0), (["gate.min_return=100"], 3), (env("Faulty"), 4)]
)
def test_a_finished_or_diverged_run_is_only_reported(overrides, code):
    first = train(HERE, *overrides)
    assert steps_taken(*overrides) == (first, [])
    outcome = call("train", *tiny(HERE, *overrides))
    assert outcome.code == code
    assert outcome.out.startswith(first.status.capitalize())


def test_other_gate_values_gate_it_again():
    assert train(HERE, "gate.min_return=100").exit_code == 3
    result, steps = steps_taken("gate.min_return=-100", "gate.episodes=6")
    assert (result.exit_code, result.gate.episodes, steps) == (0, 6, [])
    assert result_in("run")["gate"]["verdict"] == "passed"


@pytest.mark.parametrize(
    ("short", "long"),
    [
        (["train.steps=47"], ["train.steps=90"]),
        (["train.steps=null", "train.episodes=4"], ["train.steps=null", "train.episodes=9"]),
    ],
)
def test_a_larger_budget_extends_it(short, long):
    before = train(HERE, *short)
    result, steps = steps_taken(*long)
    assert steps[0] == before.total_transitions + 1
    assert learned(result) == learned(train(*long))


def test_a_run_that_stopped_early_is_not_extended():
    first = train(HERE, "early_stop.reward_threshold=-100")
    assert first.stop_reason == "reward_threshold"
    assert steps_taken("early_stop.reward_threshold=-100", "train.steps=200") == (first, [])


@pytest.mark.parametrize(
    ("overrides", "text"),
    [
        ("train.steps=50", "train.steps=50 is a smaller budget"),
        ("train.episodes=2", "train.episodes=2 is a smaller budget"),
        ("seed=1 agent.discount=0.5", "seed (0, now 1), agent.discount (0.99, now 0.5)"),
        ("+env.kwargs.offset=1", "env.kwargs.offset (null, now 1)"),
    ],
)
def test_a_smaller_budget_or_other_learning_is_refused(overrides, text):
    train(HERE)
    assert text in refusal("train", *tiny(HERE, *overrides.split()))


def test_a_folder_in_use_is_refused():
    train(HERE)
    with RunFolder("run").locked():
        assert "in use" in refusal("train", *tiny(HERE))
        assert "in use" in refusal("sync", "run")


@pytest.mark.parametrize("folder", ["notes", "notes/todo.txt", "notes/todo.txt/run"])
def test_a_path_that_holds_something_else_is_refused(folder):
    Path("notes").mkdir()
    Path("notes/todo.txt").write_text("mine")
    assert "run.dir: " in refusal("train", *tiny(f"run.dir={folder}"))


def test_a_drawn_seed_is_recorded_and_reused():
    first = train(HERE, "seed=null")
    stored = yaml.safe_load(Path("run/config.yaml").read_text())
    assert (stored["seed"], stored["backend"]) == (first.seed, first.backend)
    assert train("seed=null").seed != first.seed
    longer = train(HERE, "seed=null", "train.steps=80")
    assert learned(longer) == learned(train(f"seed={first.seed}", "train.steps=80"))


def test_runs_started_in_the_same_second_get_their_own_folders(monkeypatch):
    monkeypatch.setattr("time.strftime", lambda *_: "20300101-000000")
    folders = {train().run_dir, train().run_dir}
    assert len(folders) == 2
    assert {folder.parent for folder in folders} == {Path("runs").resolve()}


def test_a_change_to_the_environments_code_gets_a_warning():
    source = Path("edited.py")
    source.write_text(
        "import gymnasium, support.envs\n"
        "class Mine(support.envs.Steady): pass\n"
        "gymnasium.register('Edited-v0', Mine, max_episode_steps=5)\n"
    )
    command = ("train", *tiny("env.id=edited:Edited-v0", HERE))
    assert [call(*command).err for _ in range(2)] == ["", ""]
    source.write_text(source.read_text().replace("pass", "cost = 2"))
    assert "The code of edited:Edited-v0 or its wrappers has changed" in call(*command).err
