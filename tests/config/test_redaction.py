import json
import re
from pathlib import Path

import pytest

from rlpipe.config.redaction import hide
from support.commands import HEADER, call, experiment, files, refusal, result_in, shown, spawn
from support.sweeps import report, sweep_file
from support.tracking import new_store, runs, tracked
from support.training import tiny

LEAKY = "env.id=support.leaky:Leaky-v0"
# Each place has a secret of its own, so that a leak says where it came from.
TYPED = (
    "+env.kwargs.credentials={user:planted-user,key:planted-key}",
    "+env.kwargs.cloud.credentials.inner.value=planted-deep",
    "+env.kwargs.headers={Authorization:'Basic planted-header',X-Api-Key:planted-api-key}",
    "+env.kwargs.passphrase='planted-first planted-second'",
    "+env.kwargs.link='https://127.0.0.1/data?sv=1&sig=planted-signature'",
    "+env.kwargs.password=${oc.env:NOT_SET,planted-default}",
    "+env.kwargs.other=${oc.env:UNSET_API_KEY,planted-other-default}",
    "+env.kwargs.pem=${oc.env:PEM}",
    "+env.kwargs.source=postgresql://me:planted-uri@127.0.0.1/db",
    "+env.kwargs.auth=[planted-name,planted-word]",
    "+env.kwargs.db_pass=planted-pass",
    "+env.kwargs.login={pass:planted-bare-pass}",
    "+gate.env.kwargs.token=planted-gate",
    "+callbacks.notify={_target_:support.leaky.Notify,webhook:planted-hook}",
    "+run.tags.secret=planted-tag",
)
IN_A_FILE = """
env:
  kwargs:
    private_key: |
      planted-line-one
      planted-line-two
eval:
  env:
    kwargs: {cookie: planted-cookie}
"""


def leaks(*outcomes):
    texts = {path: data.decode("latin-1") for path, data in files().items() if data}
    texts |= {number: out + err for number, (_, out, err) in enumerate(outcomes)}
    own = Path("conf/exp/mine.yaml"), Path("sweep.yaml")
    found = {place: re.findall(r"planted[\w-]*", text) for place, text in texts.items()}
    return {place: set(words) for place, words in found.items() if words and place not in own}


@pytest.fixture(autouse=True)
def variables(monkeypatch):
    monkeypatch.setenv("PEM", "planted-pem-one\nplanted-pem-two\n")
    monkeypatch.setenv("SIMULATOR_PASSWORD", "planted-variable")


@pytest.mark.slow
def test_no_command_stores_or_prints_a_secret():
    """Each has a process of its own, since a process remembers the secrets that it has seen."""
    new_store()
    given = *experiment(HEADER + IN_A_FILE), *tracked(LEAKY, *TYPED)
    again = [f"+{line}" for line in TYPED]
    again += ["env.kwargs.private_key=planted-again", "eval.env.kwargs.cookie=planted-again"]
    commands = {
        ("train", *given, "--cfg", "job"): 0,
        ("check", *given): 0,
        ("train", *given, "publish.model_name=walker", "gate.min_return=-99"): 0,
        ("train", *given, "+env.kwargs.crashes=true", "run.dir=crashed"): 1,
        ("train", "-m", *given, "seed=1,2", "run.dir=grid", "tracking.enabled=false"): 0,
        ("resume", "run", "--trust-code"): 2,
        ("resume", "run", "--trust-code", "train.steps=80", *again): 0,
        ("eval", "run", "--trust-code", *(line for line in again if "kwargs" in line)): 0,
        ("sync", "run", "crashed"): 0,
        ("compare", "run", "grid", "--report", "report.html"): 0,
        ("export", "run", "--out", "policy.onnx"): 0,
        ("runs", ".", "--json"): 0,
        ("clean", ".", "--yes"): 0,
    }
    outcomes = [spawn(*command) for command in commands]
    assert [code for code, _, _ in outcomes] == list(commands.values()), outcomes
    assert "refused" in outcomes[3].err
    assert "Warning" not in outcomes[2].err  # such as MLflow's, on the published model
    assert not leaks(*outcomes)


@pytest.mark.slow
def test_a_sweep_hides_the_secrets_in_its_base_and_its_choices():
    store = new_store()
    sources = [f"postgresql://me:planted-{name}@127.0.0.1/db" for name in ("left", "right")]
    params = {
        "env.kwargs.feed": {"choices": [*sources, "file.csv"]},
        "env.kwargs.crashes": {"choices": [False], "when": {"env.kwargs.feed": sources[0]}},
    }
    file = sweep_file([LEAKY, "tracking.enabled=true", *TYPED], params=params, sampler="random")
    outcomes = [spawn("sweep", file, f"trials={trials}") for trials in (4, 6)]
    assert [code for code, _, _ in outcomes] == [0, 0], outcomes
    hidden = [f"postgresql://me:***@127.0.0.1/db (choice {number})" for number in (1, 2)]
    tried = {trial["params"]["env.kwargs.feed"] for trial in report()["trials"]}
    assert {"file.csv"} != tried <= {*hidden, "file.csv"}
    assert len(runs(store)) == 7
    assert not leaks(*outcomes)


@pytest.mark.slow
def test_a_winners_file_asks_for_the_secret_that_it_lacks():
    file = sweep_file([LEAKY, "+env.kwargs.password=planted-base"], trials=1)
    assert "+exp=best env.kwargs.password=SECRET" in call("sweep", file).out
    winner = "train", "--config-dir", "study", "+exp=best"
    assert "env.kwargs.password holds a credential, which was not stored" in refusal(*winner)
    assert call(*winner, "env.kwargs.password=planted-base").code == 0


@pytest.mark.parametrize(
    "value", ["password:'***'", "feed:'ftp://me:***@host'", "password:'${oc.env:NOT_SET,***}'"]
)
def test_training_never_takes_the_asterisks_for_the_secret(value):
    assert "holds a credential" in refusal("train", *tiny(LEAKY, f"+env.kwargs={{{value}}}"))


def test_asterisks_of_the_users_own_are_no_hidden_secret():
    assert call("train", *tiny(LEAKY, "+env.kwargs.maze=['***','*.*']", "run.dir=run")).code == 0
    assert call("eval", "run", "--trust-code").code == 0


def test_a_run_that_stored_a_secret_in_the_clear_goes_on():
    given = tiny(LEAKY, "+env.kwargs.passphrase=planted-long-ago", "run.dir=run")
    call("train", *given)
    for path in Path("run/run.json"), Path("run/config.yaml"):
        path.write_text(path.read_text().replace("***", "planted-long-ago"))
    assert call("train", *given, "train.steps=70").code == 0
    assert result_in("run")["totalTransitions"] == 70


@pytest.mark.slow
def test_a_study_that_stored_its_choices_in_the_clear_goes_on():
    choices = ["ftp://me:planted-long-ago@host", "file.csv"]
    file = sweep_file([LEAKY], params={"env.kwargs.feed": {"choices": choices}}, trials=2)
    assert call("sweep", file).code == 0
    for path in Path("study/study.json"), Path("study/optuna.log"):
        path.write_text(path.read_text().replace("***", "planted-long-ago"))
    assert call("sweep", file, "trials=3").code == 0
    assert [trial["state"] for trial in report()["trials"]] == ["complete"] * 3


@pytest.mark.parametrize(
    ("value", "hidden"),
    [
        ({"credentials": {"user": "me", "pin": 1}}, {"credentials": {"user": "***", "pin": "***"}}),
        (
            {"db_pass": "a", "dbPw": 7, "pass": "b"},
            dict.fromkeys(["db_pass", "dbPw", "pass"], "***"),
        ),
        ({"render_pass": "depth", "bypass": "x", "rewards": {"pass": 0.123456}}, None),
        ({"credentials": {"_target_": "a.B"}}, None),
        ({"token": {"id": 3}, "sig": 0.123456, "observation_key": "pixels"}, None),
        (
            {"headers": ["X-Api-Key: abc", "Accept: x"]},
            {"headers": ["X-Api-Key: ***", "Accept: x"]},
        ),
        ({"Authorization": "Bearer ${oc.env:TOKEN}"}, None),
        ({"password": "${oc.env:X,null}", "size": "${oc.env:SIZE,3}"}, None),
        ({"password": "${oc.env:X,${oc.env:Y,abc}}"}, {"password": "${oc.env:X,${oc.env:Y,***}}"}),
        ({"password": "${oc.env:X,'a}b'}"}, {"password": "${oc.env:X,***}"}),
    ],
)
def test_what_is_hidden_and_what_is_left(value, hidden):
    assert hide("env.kwargs", value) == hide("env.kwargs", hidden or value) == (hidden or value)


def test_a_metric_may_have_a_name_like_a_secrets():
    config = shown("env.metrics.found_secret=max", "gate.require.found_secret.min=0.123456")
    assert "***" not in json.dumps(config)
