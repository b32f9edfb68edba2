"""What was stored in format version 1 must always load. Never write the fixtures again.

`recorded.json` holds what rlpipe 0.1.0 did with each of them, so never write that again either.
"""

import json
import shlex
import shutil
from pathlib import Path

import numpy as np
import onnxruntime
import pytest

import rlpipe
from rlpipe.extensions.imagination import Imagination
from rlpipe.extensions.world_model import WorldModel
from support.commands import call, result_in
from support.sweeps import report, saboteur, starts
from support.tracking import new_store
from support.training import train

FIXTURES = Path(__file__).parent / "fixtures" / "format-1"
EXAMPLE = Path(__file__).parents[1] / "examples" / "munchausen" / "munchausen"
RECORDED = json.loads((FIXTURES / "recorded.json").read_text())
RUNS = RECORDED["runs"]
POLICIES = [name for name in RECORDED["policies"] if not name.startswith("weights/")]
NAMES_OWN_CODE = ("cnn", "contrary", "munchausen")
ACTS_BY_OWN_CODE = ("contrary", "munchausen")
MODEL = "models:/cartpole@champion"
WARM_STARTS = {
    "dqn": ("env.id=CartPole-v1",),
    "sac": ("agent=sac", "env.id=Pendulum-v1", "env.normalize_observations=true"),
}


@pytest.fixture(autouse=True)
def example_is_importable(monkeypatch):
    shutil.copytree(EXAMPLE, "site/munchausen")  # without its search path plug-in
    monkeypatch.syspath_prepend("site")


def read_json(*path):
    return json.loads(Path(*path).read_text())


def copy_run(name):
    """Into the folder that its command names. Returns its result so far."""
    shutil.copytree(FIXTURES / name, name)
    if name == "transcripts":
        shutil.copytree(FIXTURES / "dialogues", "dialogues")
    return result_in(name)


def trust(name, needing=NAMES_OWN_CODE):
    """Only where it was needed, so that no other run comes to need it."""
    return ["--trust-code"] * (name in needing)


def to_continue(name):
    """A finished run needs a larger budget. MLflow is slow, and has tests of its own below."""
    untracked = ["tracking.enabled=false", "publish.model_name=null"] * (name == "tracked")
    return ["train.steps=150"] * (result_in(name)["status"] == "finished") + untracked


def exit_code(name):
    return 3 if name == "preset" else 0  # the only one with a threshold


def observations(name):
    return np.array(RECORDED["policies"][name]["observations"], np.float32)


def assert_as_recorded(actions, name, kind="actions"):
    expected = np.array(RECORDED["policies"][name][kind])
    assert np.array(actions) == pytest.approx(expected, abs=1e-4)
    assert np.array(actions).dtype.kind == expected.dtype.kind


def assert_acts_as(policy, name):
    seen = observations(name).astype(np.uint8 if name == "cnn" else np.float32)
    assert_as_recorded([policy.act(one) for one in seen], name)
    policy.seed(0)
    sampled = [policy.act(one, deterministic=False) for one in [*seen] * 3]
    assert_as_recorded(sampled, name, "sampled")


def assert_onnx_acts_as(file, name):
    session = onnxruntime.InferenceSession(str(file))
    (actions,) = session.run(["action"], {"observation": observations(name)})
    assert_as_recorded(actions, name)
    return session.get_modelmeta().custom_metadata_map


@pytest.mark.parametrize(
    ("agent", "features", "actions"),
    [("dqn", 4, [0, 1, 1]), ("sac", 3, [-0.3505419, 0.1307997, 0.0746577])],
)
def test_its_policy_acts_as_it_did(agent, features, actions, backend):
    policy = rlpipe.load_policy(FIXTURES / agent, backend=backend)
    taken = [policy.act([value] * features) for value in (-1, 0.3, 1)]
    assert np.ravel(taken) == pytest.approx(actions, abs=1e-4)


@pytest.mark.parametrize("agent", ["dqn", "sac"])
def test_it_resumes_from_its_last_checkpoint(agent):
    shutil.copytree(FIXTURES / agent, "run")
    before = result_in("run")["episodeRewards"]
    code, out, err = call("resume", "run")
    assert (code, "Continuing from step 75" in out, "Going back" in err) == (0, True, False)
    after = result_in("run")
    assert (after["totalTransitions"], after["summary"]["totalUpdates"]) == (100, 80)
    assert after["episodeRewards"][: len(before)] == before


@pytest.mark.parametrize("name", ["ppo", "async_sarsa", "workers", "cnn", "extended", "population"])
@pytest.mark.slow
def test_other_kinds_of_run_resume(name):
    shutil.copytree(FIXTURES / name, "run")
    before = result_in("run")
    code, out, err = call("resume", "run", "train.log_frequency=999", "--trust-code")
    assert (code, "Going back" in err) == (0, False)
    assert f"Continuing from step {before['totalTransitions']:,}" in out
    assert (
        result_in("run")["episodeRewards"][: before["episodesCompleted"]]
        == before["episodeRewards"]
    )


def test_persisted_weights_load():
    shutil.copytree(FIXTURES / "weights", "weights")
    result = train("env.id=CartPole-v1", "agent.hidden=[4]", "weights.persist=dqn", "train.steps=1")
    assert result.policy_sha256.startswith("930d79a6578a815f")


@pytest.mark.slow
def test_a_study_goes_on():
    shutil.copytree(FIXTURES / "study", "study")
    before = [trial | {"scores": []} for trial in report()["trials"]]  # it kept only their mean
    assert call("sweep", FIXTURES / "sweep.yaml", "trials=3").code == 0
    assert (report()["trials"][:2], report()["trials"][2]["state"]) == (before, "complete")


def test_no_fixture_is_left_out():
    runs = {path.parent.name for path in FIXTURES.glob("*/run.json")}
    files = [*FIXTURES.glob("*/checkpoints/best-*.npz"), *FIXTURES.glob("weights/*")]
    assert set(RUNS) == runs
    assert set(RECORDED["policies"]) == runs | {str(path.relative_to(FIXTURES)) for path in files}


@pytest.mark.parametrize(
    ("name", "backend"),
    [(name, backend) for name in POLICIES for backend in RECORDED["policies"][name]["backends"]],
)
def test_every_policy_acts_as_recorded(name, backend):
    trusted = name in ACTS_BY_OWN_CODE
    assert_acts_as(rlpipe.load_policy(FIXTURES / name, backend=backend, trust_code=trusted), name)


@pytest.mark.parametrize("name", ACTS_BY_OWN_CODE)
def test_a_policy_with_its_own_code_still_needs_trust(name):
    with pytest.raises(rlpipe.ConfigError, match="trust"):
        rlpipe.load_policy(FIXTURES / name)


@pytest.mark.parametrize("name", POLICIES)
def test_every_policy_exports_with_the_same_actions(name):
    flags = ["--format", "onnx", "--out", "policy.onnx", *trust(name, ACTS_BY_OWN_CODE)]
    code, _, err = call("export", FIXTURES / name, *flags)
    assert code == 0, err
    metadata = assert_onnx_acts_as("policy.onnx", name)
    if name in RUNS:  # the registry knows a policy by this hash
        assert metadata["rlpipe.policy_sha256"] == result_in(FIXTURES / name)["policySha256"]


def test_a_new_export_can_replace_a_stored_one():
    def interface(file):
        session = onnxruntime.InferenceSession(str(file))
        return [(x.name, x.type, x.shape) for x in (*session.get_inputs(), *session.get_outputs())]

    stored = FIXTURES / "ddpg.onnx"
    assert call("export", FIXTURES / "ddpg", "--out", "new.onnx").code == 0
    assert interface("new.onnx") == interface(stored)
    metadata = assert_onnx_acts_as(stored, "ddpg")
    assert metadata.items() <= assert_onnx_acts_as("new.onnx", "ddpg").items()


@pytest.mark.parametrize("name", RUNS)
def test_every_run_gets_its_recorded_gate_mean(name):
    copy_run(name)
    code, out, err = call("eval", name, *trust(name))
    assert code == exit_code(name), err
    assert json.loads(out)["mean"] == pytest.approx(RUNS[name]["gateMean"], rel=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize("name", RUNS)
def test_every_run_resumes_and_is_compared(name):
    before = copy_run(name)
    code, _, err = call("resume", name, *to_continue(name), *trust(name))
    assert (code, "Going back" in err) == (exit_code(name), False), err
    after = result_in(name)
    assert (after["status"], after["exact"]) == ("finished", name != "workers")
    assert after["totalTransitions"] > before["totalTransitions"]
    for key in ("episodeRewards", "episodeSteps"):
        assert after[key][: before["episodesCompleted"]] == before[key]

    shutil.copytree(name, "group/resumed")
    shutil.copytree(FIXTURES / name, "group/stored")
    (group,) = json.loads(call("compare", "group", "--json").out)["groups"]
    scores = [result["gate"]["mean"] for result in (before, after) if "gate" in result]
    assert (group["runs"], group["iqm"]) == (len(scores), pytest.approx(np.mean(scores)))


@pytest.mark.parametrize("name", RUNS)
def test_compare_reads_every_run_as_it_was_stored(name):
    stored = copy_run(name)
    code, out, err = call("compare", name, "--by", "agent.step_size", "--json")
    if stored["status"] == "finished":
        assert json.loads(out)["groups"][0]["iqm"] == stored["gate"]["mean"]
    else:  # rather than "damaged"
        assert (code, f"{name}: interrupted" in err) == (2, True), err


@pytest.fixture
def imagining_as_it_did(monkeypatch):
    """The stored figures are 0.1.0's. It rounded an ending's chance, and drew actions singly."""
    predict = WorldModel.predict

    def rounded(model, observation, action, sampled):
        following, reward, chance = own = predict(model, observation, action, sampled)
        return (following, reward, (chance >= 0.5).astype("f")) if sampled else own

    def singly(self, features):
        random, actor = self.host.actions.random, self.host.learner.actor
        rng = self.rng
        return np.array(
            [random(rng, x) if rng.random() < 0.3 else actor.act(x, rng) for x in features]
        )

    monkeypatch.setattr(WorldModel, "predict", rounded)
    monkeypatch.setattr(Imagination, "_act", singly)


@pytest.mark.slow
@pytest.mark.usefixtures("imagining_as_it_did")
@pytest.mark.parametrize("name", [name for name in RUNS if "continued" in RUNS[name]])
def test_repeating_its_command_ends_where_it_would_have(name):
    """`exact` would stay true if Adam's moments or the noise's state were dropped. These would not.

    The command is composed anew, so a changed default or preset is caught too.
    """
    before = copy_run(name)
    _, *command = shlex.split(read_json(name, "run.json")["provenance"]["command"])
    code, out, err = call(*command, *to_continue(name), "train.log_frequency=999")
    assert (code, "Going back" in err) == (exit_code(name), False), err
    assert f"Continuing from step {before['totalTransitions']}" in out
    after, expected = result_in(name), RUNS[name]["continued"]
    summary, later = after["summary"], after["episodeRewards"][before["episodesCompleted"] :]
    assert after["exact"]
    assert summary["totalSteps"] == expected["steps"]
    assert summary["totalUpdates"] == expected["updates"]
    # A tick's transitions are now stored together, so its first updates draw from more of them.
    # That moves DDPG's three environments by 0.05%. Dropping their noise moves them by much more.
    rel = 1e-3 if name == "ddpg" else 1e-5
    assert later == pytest.approx(expected["laterReturns"], rel=rel)
    assert summary["averageLoss"] == pytest.approx(expected["averageLoss"], rel=10 * rel)
    assert after["gate"]["mean"] == pytest.approx(expected["gateMean"], rel=rel)


@pytest.mark.parametrize("name", ["conversation", "tracked"])
def test_a_finished_run_is_not_trained_again(name):
    before = copy_run(name)
    overrides = [override for override in to_continue(name) if "train.steps" not in override]
    assert call("resume", name, *overrides).code == 0
    assert before.items() <= result_in(name).items()


@pytest.mark.parametrize("agent", WARM_STARTS)
def test_stored_weights_act_as_recorded(agent, backend):
    shutil.copytree(FIXTURES / "weights", "weights")
    result = train(
        *WARM_STARTS[agent],
        *("agent.hidden=[4]", "env.step_limit=30", "train.steps=1"),
        *(f"weights.persist={agent}", f"backend={backend}"),
    )
    assert (result.weights_loaded, result.weights_persisted) == (True, True)
    assert_acts_as(rlpipe.load_policy(result.run_dir), f"weights/{agent}")
    if agent == "sac":  # its critics too
        assert result.weights_sha256.startswith("61b5654e9f7261aa")


def test_a_warm_start_begins_again_from_its_own_copy_of_the_weights():
    """As after a kill before the first checkpoint, with the weights' file gone since."""
    copy_run("warm")
    for folder in ("checkpoints", "replay"):
        shutil.rmtree(Path("warm", folder))
    for file in ("result.json", "policy.npz"):
        Path("warm", file).unlink()
    assert call("resume", "warm").code == 0
    after = result_in("warm")
    assert (after["weightsLoaded"], after["weightsPersisted"]) == (True, True)
    assert after["gate"]["mean"] == pytest.approx(RUNS["warm"]["continued"]["gateMean"], rel=1e-5)


@pytest.mark.slow
def test_a_study_finishes_its_running_trial():
    shutil.copytree(FIXTURES / "interrupted_study", "interrupted_study")
    done, running = report("interrupted_study")["trials"]
    assert running["state"] == "running"
    only_watching = saboteur("nowhere", "worker")
    code, _, err = call("sweep", FIXTURES / "interrupted_study.yaml", *only_watching)
    assert code == 0, err
    assert (starts("trials/0000"), starts("trials/0001")) == ([], [27])
    first, second = report("interrupted_study")["trials"]
    assert done.items() <= first.items()
    assert (second["state"], second["params"]) == ("complete", running["params"])
    assert second["value"] == pytest.approx(-209.481742, rel=1e-5)


@pytest.mark.parametrize("study", ["study", "interrupted_study"])
def test_the_winner_of_a_study_trains(study):
    result = rlpipe.train(["+exp=best", "tracking.enabled=false"], config_dir=FIXTURES / study)
    assert (result.exit_code, result.total_transitions) == (0, 40)


@pytest.fixture
def store():
    """A new store, as publishing the run `tracked` left its own. The files of a run are there."""
    store = new_store()
    experiment = store.create_experiment("rlpipe", Path("mlruns").resolve().as_uri())
    key = read_json(FIXTURES, "tracked", "mlflow.json")["key"]
    run = store.create_run(experiment, tags={"rlpipe.run_key": key}).info
    for file in ("config.yaml", "policy.npz"):
        store.log_artifact(run.run_id, FIXTURES / "tracked" / file)
    digest = result_in(FIXTURES / "tracked")["policySha256"]
    folder = f"model-{digest[:12]}"
    store.log_artifacts(run.run_id, FIXTURES / "model", folder)
    store.create_registered_model("cartpole")
    tags = {"rlpipe.policy_sha256": digest}
    store.create_model_version("cartpole", f"{run.artifact_uri}/{folder}", run.run_id, tags)
    store.set_registered_model_alias("cartpole", "champion", "1")
    return store


def copy_tracked_run(store):
    """With the address and run id of this store in place of those that it was made with."""
    copy_run("tracked")
    link, run_id = read_json("tracked/mlflow.json"), store.get_model_version("cartpole", "1").run_id
    for file in Path("tracked").glob("*.json"):
        text = file.read_text().replace(link["uri"], store.tracking_uri)
        file.write_text(text.replace(link["runId"], run_id))
    return run_id


def load_pyfunc(store, address):
    import mlflow.pyfunc  # takes seconds

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MLFLOW_TRACKING_URI", store.tracking_uri)
        return mlflow.pyfunc.load_model(address)


@pytest.mark.slow
def test_a_published_model_acts_as_recorded(store, backend):
    run_id = store.get_model_version("cartpole", "1").run_id
    for address in (MODEL, "models:/cartpole/1", run_id):
        assert_acts_as(rlpipe.load_policy(address, backend=backend), "tracked")
    assert_as_recorded(load_pyfunc(store, MODEL).predict(observations("tracked")), "tracked")
    assert json.loads(call("eval", MODEL).out)["mean"] == RUNS["tracked"]["gateMean"]
    assert call("export", MODEL, "--out", "policy.onnx").code == 0
    assert_onnx_acts_as("policy.onnx", "tracked")


@pytest.mark.slow
def test_a_published_model_is_a_baseline_and_gets_a_successor(store):
    result = train(
        *("env.id=CartPole-v1", "env.step_limit=30", "seed=2", "tracking.enabled=true"),
        *(f"gate.baseline={MODEL}", "gate.margin=1000", "publish.model_name=cartpole"),
    )
    baseline = result.gate.baseline
    assert (baseline.found, baseline.mean) == ("models:/cartpole/1", RUNS["tracked"]["gateMean"])
    assert (result.exit_code, result.published.version) == (0, 2)
    assert_acts_as(rlpipe.load_policy("models:/cartpole/1"), "tracked")

    seen, own = observations("tracked"), rlpipe.load_policy(result.run_dir)
    champion, expected = rlpipe.load_policy(MODEL), [own.act(one) for one in seen]
    assert [champion.act(one) for one in seen] == expected
    old, new = (load_pyfunc(store, address) for address in ("models:/cartpole/1", MODEL))
    assert new.predict(seen).tolist() == expected
    assert new.metadata.signature == old.metadata.signature


@pytest.mark.slow
def test_a_tracked_run_is_known_to_be_synced_and_published(store):
    run_id = copy_tracked_run(store)
    store.delete_registered_model_alias("cartpole", "champion")
    before = result_in("tracked")
    assert call("resume", "tracked").code == 0
    assert before.items() <= result_in("tracked").items()
    assert store.get_run(run_id).data.metrics == {}  # mlflow.json says that nothing is to be sent
    assert store.get_registered_model("cartpole").aliases == {}


@pytest.mark.slow
def test_a_tracked_run_goes_on_in_the_same_mlflow_run(store):
    run_id = copy_tracked_run(store)
    code, _, err = call("resume", "tracked", "train.steps=150")
    assert code == 0, err
    after = result_in("tracked")
    assert (after["runId"], after["synced"], after["published"]["version"]) == (run_id, True, 2)
    returns = sorted(store.get_metric_history(run_id, "episode/return"), key=lambda x: x.step)
    assert [point.value for point in returns] == after["episodeRewards"]
    assert_acts_as(rlpipe.load_policy("models:/cartpole/1"), "tracked")
