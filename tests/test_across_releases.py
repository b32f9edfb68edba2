"""A repeated command goes on with its stored values, whatever defaults and presets have become."""

import json
import shutil
from pathlib import Path

import pytest
import yaml

from rlpipe.algorithms.registry import ALGORITHMS
from rlpipe.config.agent_keys import ONCE_SHARED
from rlpipe.config.schema import USER_MAPS, Config
from rlpipe.config.stored_values import with_todays_keys
from rlpipe.config.trainer_keys import lacked_by
from rlpipe.config.validate import KEYS
from rlpipe.core.fields import added_keys
from rlpipe.core.trees import flatten, is_under, put
from rlpipe.store.policy_file import read_policy
from support.commands import HEADER, call, experiment, refusal, result_in, shown
from support.sweeps import report, sweep_file
from support.training import tiny, train

RELEASED = Path(__file__).parent / "fixtures" / "released-0.1.0"
# What an earlier release's cartpole_dqn and defaults might have held.
EARLIER = {
    "agent.step_size": 0.02,
    "agent.double": False,
    "agent.discount": 0.9,
    "exploration.decay": 30,
    "train.steps": 60,
    "gate.min_return": 1,
}
COMMAND = (
    *("train", "+exp=cartpole_dqn", "agent.hidden=[8]", "train.warmup_steps=10"),
    *("gate.episodes=4", "eval.episodes=2", "tracking.enabled=false"),
)


def typed(values):
    return [f"{key}={json.dumps(value)}" for key, value in values.items()]


def forget_that_they_were_typed(manifest, keys, release_0_1_0):
    """Makes it look as if the values had come from the defaults and presets of the time."""
    stored = json.loads(Path(manifest).read_text())
    stored["given"] = [key for key in stored["given"] if key not in keys]
    words = stored["provenance"]["command"].split()
    stored["provenance"]["command"] = " ".join(w for w in words if w.split("=")[0] not in keys)
    for field in ("given", "experiment", "sweep") if release_0_1_0 else ():
        stored.pop(field, None)
    Path(manifest).write_text(json.dumps(stored))


@pytest.fixture(params=[True, False], ids=["0.1.0", "later"])
def earlier_run(request):
    assert call(*COMMAND, *typed(EARLIER), "run.dir=run").code == 0
    forget_that_they_were_typed("run/run.json", EARLIER, request.param)


def test_a_run_keeps_its_values_and_says_so(earlier_run):
    before = result_in("run")
    code, _, err = call(*COMMAND, "run.dir=run")
    assert (code, result_in("run")) == (0, before)
    assert "agent.step_size=0.02 (not " in err
    assert call(*COMMAND, "run.dir=run", "train.steps=90").code == 0
    call(*COMMAND, *typed(EARLIER | {"train.steps": 90}), "run.dir=whole")
    assert result_in("run")["weightsSha256"] == result_in("whole")["weightsSha256"]


def test_only_what_the_user_gives_differently_is_refused(earlier_run):
    message = refusal(*COMMAND, "run.dir=run", "agent.discount=0.5")
    assert "other values for agent.discount (0.9, now 0.5). " in message
    other_preset = [word.replace("cartpole_dqn", "acrobot_dqn") for word in COMMAND]
    assert "env.id (CartPole-v1, now Acrobot-v1)" in refusal(*other_preset, "run.dir=run")


def test_a_folders_config_never_makes_train_import_code(earlier_run):
    config = yaml.safe_load(Path("run/config.yaml").read_text())
    put(config, "env.id", "stranger:CartPole-v1")
    Path("run/config.yaml").write_text(yaml.safe_dump(config))
    Path("stranger.py").write_text("open('imported', 'w').close()")
    assert "other values" in refusal(*COMMAND, "run.dir=run")


@pytest.mark.parametrize("edited", ["agent: {discount: 0.6}\n", ""], ids=["changed", "removed"])
def test_a_value_in_the_users_file_is_the_users(edited):
    command = ("train", *tiny("run.dir=run"))
    assert call(*command, *experiment(HEADER + "agent: {discount: 0.5}\n")).code == 0
    assert "agent.discount (0.5, now" in refusal(*command, *experiment(HEADER + edited))


@pytest.mark.parametrize("release_0_1_0", [True, False])
@pytest.mark.slow
def test_a_study_keeps_its_base_and_its_own_defaults(release_0_1_0):
    file, earlier = sweep_file(trials=2), ["agent.step_size=0.02", "objective=area"]
    assert call("sweep", file, *earlier).code == 0
    forget_that_they_were_typed("study/study.json", ["agent.step_size", "objective"], release_0_1_0)
    manifest = json.loads(Path("study/study.json").read_text())
    if not release_0_1_0:
        manifest["sweep"]["given"].remove("objective")
    Path("study/study.json").write_text(json.dumps(manifest))
    assert call("sweep", file, "trials=3").code == 0
    assert (report()["objective"], len(report()["trials"])) == ("area", 3)
    for path in ("trials/0002/seed=1000/config.yaml", "exp/best.yaml"):
        assert yaml.safe_load(Path("study", path).read_text())["agent"]["step_size"] == 0.02
    assert "base.agent.step_size (0.02, now 0.5)" in refusal("sweep", file, "agent.step_size=0.5")


def test_every_newer_key_says_what_older_runs_had(monkeypatch):
    released = flatten(yaml.safe_load((RELEASED / "dqn.yaml").read_text()))
    assert {key: released[f"agent.{key}"] for key in ONCE_SHARED} == ONCE_SHARED | {
        "target_sync_interval": 250
    }
    for options in ALGORITHMS.values():
        newer = {key for key in options.model_fields if f"agent.{key}" not in released}
        assert newer == set(added_keys(options))
    shared = {key for key in KEYS if not is_under(key, "agent", "extensions")}
    shared -= set(lacked_by("builtin"))  # which no older run can come to use
    newer = shared - released.keys() - set(USER_MAPS)
    sections = {name: field.annotation for name, field in Config.model_fields.items()}
    marked = {key: added_keys(sections[key.partition(".")[0]]) for key in newer}
    assert all(key.partition(".")[2] in marked[key] for key in newer), newer
    monkeypatch.setattr(ALGORITHMS["dqn"].model_fields["activation"], "default", "tanh")
    assert with_todays_keys(released)["agent.activation"] == "relu"


@pytest.mark.parametrize(
    ("target", "given", "received", "activation"),
    [
        ("Particular", (), "swish", "relu"),
        ("Particular", ("+agent.activation=gelu",), "gelu", "relu"),
        ("Particular", ("agent.activation=tanh",), "tanh", "relu"),
        ("Contrary", ("agent.activation=tanh",), None, "tanh"),
    ],
)
def test_a_newer_key_takes_no_argument_from_a_plug_in(target, given, received, activation):
    result = train(f"+agent._target_=support.plugins.{target}", *given, "run.dir=run")
    shutil.rmtree("run/checkpoints")
    Path("run/result.json").unlink()
    Path("received").unlink(missing_ok=True)
    assert call("resume", "run", "--trust-code").code == 0
    assert result_in("run")["weightsSha256"] == result.weights_sha256
    assert (Path("received").read_text() if received else None) == received
    assert read_policy(Path("run/policy.npz"))["network"]["activation"] == activation


def test_another_agents_key_at_its_old_value_is_still_taken_but_not_stored():
    code, _, err = call("train", *tiny("agent.policy_delay=2", "run.dir=run"))
    assert (code, "agent.policy_delay: no effect" in err) == (0, True)
    assert "policy_delay" not in Path("run/config.yaml").read_text()
    assert shown("agent.hidden.0=3", "train.steps=${agent.n_step}")["agent"]["hidden"] == [3, 64]
