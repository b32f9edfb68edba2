import json
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest

import rlpipe
from support.commands import call, files, mishap, refusal, result_in
from support.tracking import history, new_store, runs, tracked
from support.training import env, tiny, train

CARTPOLE = "env.id=CartPole-v1"


def test_the_printed_command_resumes_an_interrupted_run():
    out = call("train", *tiny("run.dir=my run", *mishap("SIGTERM", 30))).out
    assert call(*shlex.split(out.partition("python -m rlpipe ")[2])).code == 0
    assert result_in("my run")["weightsSha256"] == train().weights_sha256


def test_a_moved_run_can_be_extended():
    train(CARTPOLE, "run.dir=run")
    shutil.move("run", "moved")
    assert call("resume", "moved", "train.steps=90").code == 0
    assert not Path("run").exists()
    assert result_in("moved")["weightsSha256"] == train(CARTPOLE, "train.steps=90").weights_sha256


def test_eval_repeats_the_gate_and_leaves_the_run_alone():
    train(CARTPOLE, "run.dir=run")
    before = files()
    code, out, _ = call("eval", "run")
    assert (code, json.loads(out)) == (0, result_in("run")["gate"])
    code, out, _ = call("eval", "run", "gate.minReturn=501", "gate.episodes=7")
    assert (code, json.loads(out)["episodes"]) == (3, 7)
    assert files() == before


def test_eval_in_another_environment():
    train(*env("Steady"), "+eval.env.kwargs.reward=3", "run.dir=run")
    out = call("eval", "run", "--trust-code", "env.kwargs.reward=2", "env.step_limit=4").out
    assert json.loads(out)["mean"] == 8


@pytest.mark.parametrize(
    ("command", "text"),
    [
        ("resume nowhere", "neither a run folder nor an MLflow run id"),
        ("resume runs", "such as"),
        (f"eval {'0' * 32}", "nor a run in sqlite:///"),
        ("resume runs/a agent.discount=0.5", "agent.discount"),
        ("resume runs/a train.stepz=90", "Did you mean train.steps?"),
        ("resume runs/a agent=sac", "only key=value"),
        ("resume runs/a run.dir=b", "resumed where it is"),
        ("eval runs/a train.steps=90", "no effect on eval"),
        ("eval runs/a gate.min_retrun=1", "Did you mean gate.min_return?"),
        ("eval runs/a gate.episodes=0", "at least 2"),
        ("eval runs/a env.id=Acrobot-v1", "not made for"),
        ("sync runs/a seed=1", "no effect on sync"),
        ("sync tracking.uri=other.db", "Name the runs"),
    ],
)
def test_bad_input(command, text):
    train(CARTPOLE, "run.dir=runs/a")
    assert text in refusal(*command.split())


@pytest.mark.parametrize("verb", ["resume", "eval"])
@pytest.mark.parametrize(
    "override", ["env.id=support.envs:Walk-v0", "env.wrappers=[{_target_:gymnasium.Wrapper}]"]
)
def test_stored_code_needs_trust(verb, override):
    train(CARTPOLE, override, "run.dir=run")
    assert "--trust-code" in refusal(verb, "run")
    assert call(verb, "run", "--trust-code").code == 0


def test_untrusted_code_is_not_imported():
    train(CARTPOLE, "run.dir=run")
    Path("stranger.py").write_text("open('imported', 'w').close()")
    config = Path("run/config.yaml")
    config.write_text(config.read_text().replace("CartPole-v1", "stranger:CartPole-v1"))
    for verb in ("resume", "eval"):
        assert "stranger:CartPole-v1" in refusal(verb, "run")


@pytest.mark.slow
def test_an_mlflow_run_id_stands_for_the_folder():
    store = new_store()
    first = rlpipe.train(tracked(CARTPOLE))
    assert call("resume", first.run_id, "train.steps=200").code == 0
    assert call("sync", first.run_id).code == 0
    (run,), result = runs(store), result_in("run")
    assert (run.data.params["train.steps"], run.data.tags["rlpipe.now.train.steps"]) == (
        "60",
        "200",
    )
    returns = history(store, first.run_id, "episode/return")
    assert [value for _, value in returns] == result["episodeRewards"]

    local = rlpipe.load_policy("run")
    shutil.rmtree("run")
    assert json.loads(call("eval", first.run_id).out) == result["gate"]
    fetched = rlpipe.load_policy(first.run_id)
    observations = np.random.default_rng(0).normal(size=(20, 4))
    assert [*map(fetched.act, observations)] == [*map(local.act, observations)]
    assert "not on this machine" in refusal("resume", first.run_id)


@pytest.mark.slow
def test_sync_sends_an_untracked_run_and_goes_on_past_a_wrong_name():
    store = new_store("other.db")
    result = train("run.dir=seed=0")
    code, out, err = call("sync", "nowhere", "seed=0", "tracking.uri=other.db")
    assert (code, out) == (2, "Synced seed=0\n")
    assert "nowhere" in err
    (run,) = runs(store)
    assert result_in("seed=0")["runId"] == run.info.run_id
    returns = history(store, run.info.run_id, "episode/return")
    assert [value for _, value in returns] == result.episode_rewards


@pytest.mark.slow
def test_resume_from_another_folder_keeps_a_relative_store(monkeypatch):
    store = new_store("other.db")
    rlpipe.train(tracked(CARTPOLE, "tracking.uri=sqlite:///other.db"))
    Path("elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    assert call("resume", "../run", "train.steps=80").code == 0
    assert not files()
    assert [run.data.tags["rlpipe.now.train.steps"] for run in runs(store)] == ["80"]


@pytest.mark.slow
@pytest.mark.parametrize("uri", ["null", "sqlite:///mlflow.db"])
def test_eval_from_another_folder_meets_the_baseline_in_the_runs_own_store(uri, monkeypatch):
    store = new_store()
    given = CARTPOLE, f"tracking.uri={uri}", "gate.baseline=models:/pole@champion"
    result = rlpipe.train(tracked(*given))
    model = Path("model/artifacts")
    model.mkdir(parents=True)
    shutil.copy("run/policy.npz", model)
    store.create_registered_model("pole")
    store.create_model_version("pole", model.parent.resolve().as_uri(), result.run_id)
    store.set_registered_model_alias("pole", "champion", "1")
    Path("elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    assert rlpipe.evaluate("../run").baseline.found == "models:/pole/1"
    assert rlpipe.evaluate("../run", ["gate.baseline=models:/pole@champion"]).baseline.found is None
    shutil.rmtree("../run")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", store.tracking_uri)
    assert rlpipe.evaluate(result.run_id).baseline.found == "models:/pole/1"
