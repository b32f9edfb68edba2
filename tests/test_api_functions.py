"""`train` with a dict and a factory, and `evaluate`, `sweep`, `compare` and `load_metrics`."""

import json
import re
import subprocess
import sys
from pathlib import Path

import gymnasium as gym
import nbformat
import numpy as np
import pytest
from nbclient import NotebookClient

import rlpipe
from rlpipe.config.compose import Composer
from rlpipe.config.from_dict import as_lines
from support.commands import call, refusal, result_in
from support.errand import STEPS, Errand, always, errand, thrifty
from support.training import outcome, signal_at, tiny, train

ROOT = Path(__file__).parents[1]
NO_ID = [line for line in tiny() if not line.startswith("env.id")]
SUM = "env.metrics.cost=sum"


def test_a_dict_means_what_it_says():
    text = "a, 'b' = [é]\\"
    values = {
        "exp": "cartpole_dqn",
        "agent": "dqn",
        "agent.hidden": (np.int64(4), 4),
        "train": {"steps": 1e3, "maxSeconds": None},
        "run.dir": Path("my runs/1.10"),
        "env.kwargs": {"text": text, "word": "null", "number": "1e5", "deep": {"on": np.True_}},
        "env.wrappers": [{"_target_": "a.B", "scale": 1e-5}],
        "gate.require": {"isOk": {"min": 0.5}},
        "extensions": ["curiosity"],
    }
    config = Composer().settings(as_lines(values)).config
    assert (config.agent.hidden, config.train.steps) == ([4, 4], 1000)
    assert config.env.kwargs == {
        "text": text,
        "word": "null",
        "number": "1e5",
        "deep": {"on": True},
    }
    assert (config.run.dir, config.tracking.experiment) == ("my runs/1.10", "cartpole_dqn")
    assert config.env.wrappers == [{"_target_": "a.B", "scale": 1e-5}]
    assert (config.gate.require["isOk"].min, config.extensions.on) == (0.5, ["curiosity"])


@pytest.mark.parametrize(
    ("values", "env", "message"),
    [
        ({"agent.lr": 1}, None, "Did you mean agent.step_size"),
        ({"trian.steps": 1}, None, "Did you mean train.steps"),
        ({"env.kwargs.data": object()}, None, "a function passed as env"),
        ({}, Errand(), "is no function"),
        ({}, lambda: None, "no gymnasium.Env"),
        ({}, lambda one=Errand(): one, "a new environment at each call"),  # noqa: B008
        ({"env.id": "CartPole-v1"}, Errand, "Give one of them"),
    ],
)
def test_a_bad_call_is_refused(values, env, message, tmp_path):
    with pytest.raises(rlpipe.ConfigError, match=message):
        rlpipe.train(values, env=env)
    assert not list(tmp_path.iterdir())


def test_a_lambdas_run_continues_when_the_call_is_repeated():
    def call_with(luck, *more, callbacks=()):
        return rlpipe.train([*NO_ID, *more], callbacks, env=lambda: Errand(luck))

    whole = call_with(0.5)
    assert call_with(0.5, "run.dir=run", callbacks=[signal_at(24)]).exit_code == 75
    assert "Repeat the call in Python, with env=" in refusal("resume", "run")
    assert outcome(call_with(0.5, "run.dir=run")) == outcome(whole)
    assert rlpipe.evaluate("run") == whole.gate
    assert "changed_code" in [note.code for note in call_with(0.6, "run.dir=run").notes]
    with pytest.raises(rlpipe.ConfigError, match="python/Errand, now python/CartPole-v1"):
        rlpipe.train([*NO_ID, "run.dir=run"], env=lambda: gym.make("CartPole-v1"))


def test_a_factory_that_can_be_imported_resumes_from_the_command_line():
    rlpipe.train([*NO_ID, "run.dir=run", "+env.kwargs.luck=1"], [signal_at(24)], env=Errand)
    assert call("resume", "run", "--trust-code").code == 0
    assert result_in("run")["gate"]["metrics"]["is_success"]["mean"] == 1


def test_a_factory_keeps_its_own_step_limit(caplog):
    def make():
        return gym.make("MountainCar-v0", max_episode_steps=600)

    options = [*NO_ID[:1], "train.steps=601", "eval.every=0", "gate.episodes=0", NO_ID[-1]]
    assert rlpipe.train(options, env=make).episode_steps == [600]
    assert "no step limit" not in caplog.text


def test_a_function_is_gated_like_a_run():
    gate = rlpipe.evaluate(always, {"gate.min_return": STEPS, "gate.episodes": 5}, env=Errand)
    assert (gate.verdict, gate.mean) == ("passed", STEPS)
    assert rlpipe.evaluate(thrifty, errand()).mean == 1
    code, out, _ = call("eval", "support.errand:thrifty", *errand(luck=0), "gate.min_return=2")
    assert (code, json.loads(out)["metrics"]["is_success"]["mean"]) == (3, 0)
    result = train(*errand(), "gate.baseline=support.errand:thrifty")
    assert result.gate.baseline.mean == 1
    loaded = rlpipe.load_policy(result.run_dir)
    assert rlpipe.evaluate(loaded, [*errand(), "gate.episodes=4"]).mean == result.gate.mean


@pytest.mark.parametrize(
    ("policy", "overrides", "message"),
    [
        (always, [], "name its environment"),
        (lambda observation: 2, errand(), "not in Discrete"),
        (lambda observation: 0.5, errand(), "not in Discrete"),
        (lambda observation: None, errand(), "not in Discrete"),
        (lambda: 0, errand(), "cannot be called with an observation"),
        ("support.errand:nothing", errand(), "Cannot import"),
        (always, [*errand(), "agent.step_size=1"], "no effect on eval"),
    ],
)
def test_a_function_that_does_not_fit_is_refused(policy, overrides, message):
    with pytest.raises(rlpipe.ConfigError, match=message):
        rlpipe.evaluate(policy, overrides)


def test_runs_are_compared_by_a_metric_in_its_own_direction():
    costs = {}
    for group, luck in (("lucky", 1), ("plain", 0.2)):
        for seed in range(4):
            options = (f"run.dir={group}/{seed}", f"seed={seed}", "gate.episodes=20", SUM)
            result = train(*errand(luck=luck), *options, "gate.require.cost.max=9")
            costs.setdefault(group, []).append(result.gate.metrics["cost"].mean)
    report = rlpipe.compare("lucky", "plain", metric="is_success")
    assert (report.pairs[0].verdict, report["groups"][0]["iqm"]) == ("better", 1)
    assert report.pairs[0].probability_of_improvement == 1
    assert (
        rlpipe.compare("lucky", "plain", metric="is_success", goal="min").pairs[0].verdict
        == "worse"
    )
    code, out, _ = call("compare", "lucky", "plain", "--metric", "cost", "--report", "r.html")
    assert (code, "cost (lower is better)" in out) == (0, True)
    assert "cost (lower is better)" in Path("r.html").read_text()
    lucky = rlpipe.compare("lucky", metric="cost").groups[0]
    assert lucky.lower <= lucky.iqm == pytest.approx(np.mean(sorted(costs["lucky"])[1:3]))
    assert "Those seen: bumped, cost" in refusal("compare", "lucky", "--metric", "price")

    frame = rlpipe.load_metrics("lucky")
    assert list(frame.columns) == ["run", "step", "key", "value"]
    assert list(frame[frame.key == "gate/info/cost"].value) == costs["lucky"]
    assert list(frame.run.unique()) == [f"lucky/{seed}" for seed in range(4)]


def test_sweep_stays_a_function_after_any_import():
    import rlpipe.sweeps
    import rlpipe.tuning.coordinator

    assert callable(rlpipe.sweep)


@pytest.mark.slow
def test_a_script_without_a_main_guard_sweeps_a_lambda_for_the_lowest_cost():
    base = [*NO_ID, SUM, "eval.metric=cost", "eval.goal=min", "agent.step_size=0.05"]
    params = {
        "env.reward_clip": {"choices": [[0, 1], [-1, 0]]},
        "train.frequency": {"choices": [1, 99]},
    }
    spec = {"base": base, "params": params, "trials": 6, "seeds": 2, "rungs": 1, "workers": 1}
    Path("study.yaml").write_text(json.dumps(spec | {"confirm": {"top": 1, "seeds": 2}}))
    Path("go.py").write_text(
        "import rlpipe, support.errand\n"
        "study = rlpipe.sweep('study.yaml', {'dir': 's'}, env=lambda: support.errand.Errand())\n"
        "print(study.exit_code, study.best.tuning_score, study.metric)\n"
    )
    printed = subprocess.check_output([sys.executable, "go.py"], text=True).splitlines()[-1]
    study, frame = json.loads(Path("s/sweep.json").read_text()), rlpipe.load_metrics("s/trials")
    lowest = frame[frame.key == "eval/info/cost"].groupby("run").value.min()
    scores = lowest.groupby(lambda run: run.split("/")[2]).mean()
    assert [trial["value"] for trial in study["trials"]] == pytest.approx(list(scores))
    assert scores.min() < scores.max()
    assert printed == f"0 {scores.min()} cost"
    frame = rlpipe.load_metrics(f"s/scoring/{study['best']['number']:04d}")
    assert study["best"]["scores"] == list(frame[frame.key == "gate/info/cost"].value)


@pytest.mark.slow
def test_the_examples_of_the_api_page_run_in_a_notebook():
    page = (ROOT / "docs" / "python-api.md").read_text()
    cells = map(nbformat.v4.new_code_cell, re.findall(r"```python\n(.*?)```", page, re.S))
    notebook = nbformat.v4.new_notebook(cells=list(cells))
    NotebookClient(notebook, timeout=300, extra_arguments=["--ip=127.0.0.1"]).execute()
    printed = "".join(out.get("text", "") for cell in notebook.cells for out in cell.outputs)
    assert "PASSED against is_success >= 0.8" in printed
    assert result_in("runs/fast/0")["gate"]["verdict"] == "passed"
