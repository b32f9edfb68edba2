"""`trainer=function`: a loop of the user's own."""

import json
from collections import namedtuple
from pathlib import Path

import gymnasium as gym
import numpy as np
import onnxruntime
import pytest
import torch
from torch import nn

import rlpipe
from rlpipe.core.errors import WorkerFailed
from rlpipe.core.packing import pack, unpack
from rlpipe.trainers.function import trainer as function_trainer
from support import loops
from support.commands import call, refusal, result_in
from support.tracking import new_store
from support.training import Recorder, env, outcome, signal_at, tiny, train

ROOT = Path(__file__).parents[2]
LOOPS = {
    "closure": ("table",),
    "closure that leaves episodes": ("table", "+trainer.kwargs.most_steps=5"),
    "module": ("network",),
    "vector": ("vector",),
}


def loop(name, *overrides):
    return ("trainer=function", f"trainer.target=support.loops:{name}", *overrides)


def train_with(function, *overrides, callbacks=()):
    return rlpipe.train(tiny("trainer=function", *overrides), callbacks, trainer=function)


def codes(result):
    return [note.code for note in result.notes]


@pytest.mark.slow
@pytest.mark.parametrize("name", LOOPS)
def test_it_resumes_exactly_from_training_an_evaluation_and_the_gate(name):
    options = loop(*LOOPS[name], "checkpoint.every=9")
    whole = train(*options)
    for step in (13, 20, 47, whole.total_transitions):
        assert train(*options, "run.dir=run", callbacks=[signal_at(step)]).exit_code == 75
    assert outcome(train(*options, "run.dir=run")) == outcome(whole)
    assert whole.exact
    assert train(*loop(*LOOPS[name]), "eval.every=0").weights_sha256 == whole.weights_sha256
    assert train(*options, "seed=5").weights_sha256 != whole.weights_sha256


def test_a_larger_budget_goes_on_from_a_closures_last_report():
    first = train(*loop("table"), "run.dir=run", "train.steps=30")
    longer = train(*loop("table"), "run.dir=run", callbacks=[heard := Recorder()])
    assert heard.events("on_training_start")[0].total_steps == first.total_transitions
    assert longer.weights_sha256 == train(*loop("table")).weights_sha256
    assert "was not stored" in refusal("eval", "run", "--trust-code")


def test_a_reset_that_was_taken_wrongly_is_not_called_exact():
    options = loop("table", "+trainer.kwargs.most_steps=2", "run.dir=run")
    train(*options, "train.steps=2")
    assert not train(*options).exact


@pytest.mark.parametrize(("steps", "is_exact"), [(12, True), (15, False)])
def test_a_vector_that_resets_on_its_next_step_says_when_that_was_lost(steps, is_exact):
    options = *loop("vector", "+trainer.kwargs.mode=NextStep"), *env("Steady")
    train(*options, "run.dir=run", f"train.steps={steps}")
    resumed = train(*options, "run.dir=run")
    assert resumed.exact == (resumed.weights_sha256 == train(*options).weights_sha256) == is_exact


def test_a_named_tuple_keeps_its_fields():
    transition = namedtuple("Transition", "action reward")(1, 0.5)
    assert unpack(pack([transition]))[0].reward == 0.5


def test_a_repeat_notes_another_policy_in_the_closure_and_warns_of_nothing_else(caplog):
    def repeat(action):
        return train_with(loops.reporting_a_constant(action), "run.dir=run")

    assert (codes(repeat(0)), codes(repeat(0)), caplog.text) == ([], [], "")
    assert codes(repeat(1)) == ["changed_code"]


def test_without_a_state_it_starts_again_and_says_so(caplog):
    options = loop("table", "+trainer.kwargs.keeps_state=false")
    assert train(*options, "run.dir=run", callbacks=[signal_at(33)]).total_transitions == 33
    assert outcome(train(*options, "run.dir=run")) == outcome(train(*options))
    assert "starts again" in caplog.text


def test_a_loop_that_does_not_read_its_state_is_noted():
    forgetful = loops.reporting(lambda _: 0, state={"count": 1})
    stopped = train_with(forgetful, "run.dir=run", "eval.every=0", callbacks=[signal_at(20)])
    result = train_with(forgetful, "run.dir=run", "eval.every=0")
    assert (stopped.exit_code, result.exact, codes(result)) == (75, False, ["state_not_read"])
    assert "trainer=FUNCTION" in refusal("resume", "run", "--trust-code", "train.steps=99")


def test_a_module_is_stored_and_exported_and_needs_no_trust():
    result = train(*loop("network"), "run.dir=run")
    assert (result.notes, "custom/loss" in set(rlpipe.load_metrics("run").key)) == ([], True)
    assert rlpipe.evaluate("run", trust_code=True) == result.gate
    assert call("export", "run", "--format", "onnx", "--out", "loop.onnx").code == 0
    batch, policy = np.float32(np.mgrid[-3:3, -3:3].reshape(2, -1).T), rlpipe.load_policy("run")
    (actions,) = onnxruntime.InferenceSession("loop.onnx").run(["action"], {"observation": batch})
    assert list(actions) == [policy.act(row) for row in batch]


@pytest.mark.parametrize("first", [nn.Embedding(16, 4), nn.Linear(16, 4)])
def test_a_module_gets_discrete_observations_as_it_takes_them(first):
    result = train_with(loops.reporting(loops.Best(first)), "env.id=FrozenLake-v1")
    given = torch.arange(16) if isinstance(first, nn.Embedding) else torch.eye(16)
    policy = rlpipe.load_policy(result.run_dir)
    assert [policy.act(cell) for cell in range(16)] == first(given).argmax(-1).tolist()


def test_a_modules_actions_are_clipped_to_their_box():
    nn.init.constant_((far := nn.Linear(3, 1)).bias, 100)
    result = train_with(loops.reporting(far), "env.id=Pendulum-v1", "env.step_limit=9")
    assert rlpipe.load_policy(result.run_dir).act([1, 0, 0]) == [2]


class Branching(nn.Module):
    def forward(self, observations):
        zeros = (observations[:, 0] * 0).long()
        return zeros + 1 if observations[0, 0] < 0 else zeros


def test_a_module_that_onnx_would_change_is_judged_as_it_is_and_not_stored():
    result = train_with(loops.reporting(Branching()), "train.steps=300")
    assert result.gate.mean == train_with(loops.reporting(lambda seen: int(seen[0] < 0))).gate.mean
    assert (codes(result), result.policy_sha256) == (["policy_not_stored"], None)


def test_returning_early_and_going_on_are_noted():
    early = train_with(loops.reporting(lambda _: 0, reports=2))
    assert (early.stop_reason, codes(early), early.gate.episodes) == (
        "trainer",
        ["returned_early"],
        4,
    )

    def deaf(run):
        env = run.make_env()
        while True:
            env.reset()
            env.step(0)
            run.report(lambda _: 0)

    result = train_with(deaf)
    assert (result.total_transitions, codes(result)) == (60, ["went_on"])


def silent(run):
    env = run.make_env()
    while True:
        env.reset()
        env.step(0)


def with_its_own_env(run):
    gym.make("CartPole-v1")
    while not run.report(lambda _: 0):
        pass


@pytest.mark.parametrize(
    ("function", "said"),
    [
        (lambda run: None, "returned after 0 steps without calling run.report"),
        (silent, "took 221 steps without calling run.report"),
        (with_its_own_env, "Only an environment from run.make_env"),
    ],
)
def test_a_loop_that_gives_nothing_to_go_by_fails(function, said, monkeypatch):
    monkeypatch.setattr(function_trainer, "_GRACE_STEPS", 100)
    with pytest.raises(WorkerFailed, match=said):
        train_with(function, "run.dir=run")
    assert result_in("run")["status"] == "failed"


@pytest.mark.parametrize(
    ("policy", "state", "said"),
    [
        (np.zeros(2), None, "takes a function or a torch.nn.Module"),
        (lambda _: 0, {"model": nn.Linear(1, 1)}, r"state\['model'\] has the type Linear"),
        (lambda _: 7, None, r"not in Discrete\(2\)"),
        (lambda _: (1, None), None, r"not in Discrete\(2\)"),
        (nn.Linear(2, 2), None, "add an argmax"),
        (nn.Linear(3, 1), None, "raises RuntimeError"),
    ],
)
def test_a_report_that_does_not_fit_is_bad_input(policy, state, said):
    with pytest.raises(rlpipe.ConfigError, match=said):
        train_with(loops.reporting(policy, state))


@pytest.mark.parametrize(
    ("overrides", "said"),
    [
        (loop("absent"), "trainer.target: Cannot import"),
        (loop("table", "+trainer.kwargs.stepsize=1"), "Did you mean step_size?"),
        (loop("table", "agent.step_size=1"), "trainer.kwargs"),
        (loop("table", "env.num_envs=2"), "has no such option"),
    ],
)
def test_mistakes_are_refused_before_a_folder_exists(overrides, said):
    assert said in refusal("train", *tiny(*overrides))


@pytest.mark.slow
def test_the_manuals_loop_solves_its_task_and_the_examples_run():
    page = (ROOT / "docs/your-loop.md").read_text()
    exec(page.partition("```python")[2].partition("```")[0], names := {"__name__": "__main__"})
    assert names["result"].gate.verdict == "passed"
    Path("examples").symlink_to(ROOT / "examples")
    for name, *more in (
        ("reinforce", "train.steps=99"),
        ("sb3_ppo", "train.steps=99"),
        ("heuristic",),
    ):
        given = [f"+exp={name}", "tracking.enabled=false", "gate.episodes=20", *more]
        assert rlpipe.train(given, config_dir="examples/trainers").exit_code == (3 if more else 0)


@pytest.mark.slow
@pytest.mark.parametrize("keeps_state", [True, False])
def test_a_sweep_pauses_a_loop_with_a_state_and_runs_one_without_whole(keeps_state):
    def unimportable(run, step_size):
        with Path(log).open("a") as calls:
            print(run.steps, file=calls)
        loops.table(run, step_size, keeps_state)

    log = Path("calls").resolve()
    base = [line for line in tiny("trainer=function") if line != "trainer=function"]
    params = {"trainer.kwargs.step_size": {"low": 0.1, "high": 0.9}}
    spec = {"base": base, "params": params, "trials": 1, "seeds": 1, "rungs": 2, "workers": 1}
    Path("study.yaml").write_text(json.dumps(spec | {"confirm": {"top": 0}, "dir": "s"}))
    study = rlpipe.sweep("study.yaml", ["+trainer.kwargs.step_size=0.5"], trainer=unimportable)
    assert study.exit_code == 0
    starts = [int(step) > 0 for step in log.read_text().split()]
    assert starts == ([False, True] if keeps_state else [False])


@pytest.mark.slow
def test_a_module_is_published_and_a_closure_is_refused_at_its_first_report(monkeypatch):
    new_store()
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{Path.cwd()}/mlflow.db")
    publishing = "tracking.enabled=true", "publish.model_name=loop"
    result = train(*loop("network"), *publishing)
    assert rlpipe.evaluate("models:/loop@champion", trust_code=True) == result.gate
    with pytest.raises(rlpipe.ConfigError, match="it is a function"):
        train(*loop("table"), *publishing)
