"""Ordinary mistakes that would give a bad policy a PASSED. Each gets a note or a refusal."""

import json
import sys
from pathlib import Path

import gymnasium as gym
import pytest

import rlpipe
from rlpipe.config.compose import Composer
from rlpipe.core.files import write_archive
from rlpipe.runner.promotion import publish
from rlpipe.store.policy_file import read_policy_file
from support.commands import call
from support.errand import always, errand
from support.training import train


def codes(result):
    return {note.code for note in result.notes}


@pytest.mark.parametrize(
    ("overrides", "text"),
    [
        (["gate.require.is_safe.min=0.5"], "Only the last step's is_safe"),
        (
            ["gate.require.bumped.max=0.5", "env.wrappers=[{_target_:support.errand.Repeat}]"],
            "step's bumped",
        ),
        (["gate.require.cost.max=2.7"], "Only the last step's cost"),
        (["gate.require.speed.min=20", "env.metrics.speed=sum"], "may be a running total"),
        (
            ["gate.require.cost.min=1", "env.wrappers=[{_target_:support.errand.Doubled}]"],
            "changed",
        ),
    ],
)
def test_a_metric_that_may_not_mean_what_was_meant(overrides, text, caplog):
    assert rlpipe.evaluate(always, [*errand(quirk="careful"), *overrides]).verdict == "passed"
    assert text in caplog.text


def test_a_policy_that_passes_only_by_sampling_is_not_published():
    options = ("exploration.end=1", "eval.deterministic=false", "gate.require.tried_both.min=0.7")
    result = train(*errand(quirk="blind"), *options, "gate.episodes=40")
    assert (result.gate.verdict, "best_actions_fail" in codes(result)) == ("passed", True)
    config = Composer().settings(["publish.model_name=m"]).config
    with pytest.raises(rlpipe.ConfigError, match="cannot be published"):
        publish(config, result, None, "unused")


def test_a_baseline_that_does_far_worse_than_in_its_own_gate():
    train("run.dir=champion", "gate.episodes=20")
    options = ("gate.baseline=champion", "gate.episodes=20", "seed=1")
    assert "baseline_out_of_form" not in codes(train(*options))
    stored = read_policy_file(path := Path("champion/policy.npz"))
    stored["experience"]["gated"][0] += 100
    write_archive(path, stored, stored["formatVersion"])
    assert "baseline_out_of_form" in codes(train(*options))


@pytest.mark.parametrize("key", ["env.kwargs.luck", "eval.env.kwargs.luck", "gate.env.kwargs.luck"])
def test_what_is_typed_for_eval_wins_over_the_stored_gates_kwargs(key):
    train(*errand(), "+gate.env.kwargs.luck=1", "run.dir=run")
    out = call("eval", "run", f"+{key}=0", "--trust-code").out
    assert json.loads(out)["metrics"]["is_success"]["mean"] == 0


def test_a_factory_that_shortens_a_registered_environment(caplog):
    def gate(**limit):
        caplog.clear()
        rlpipe.evaluate(
            always, ["gate.episodes=2"], env=lambda: gym.make("MountainCar-v0", **limit)
        )
        return caplog.text

    assert "limited to 50 steps, and not to the environment's 200" in gate(max_episode_steps=50)
    assert "limited to" not in gate()


def test_a_failed_run_that_is_repeated_without_its_bar():
    assert train("run.dir=run", "gate.min_return=99").exit_code == 3
    assert "bar_removed" in codes(train("run.dir=run"))


def test_an_edited_wrapper(monkeypatch):
    monkeypatch.syspath_prepend(Path.cwd())
    monkeypatch.delitem(sys.modules, "own_wrapper", raising=False)
    source = Path("own_wrapper.py")
    source.write_text("import gymnasium\nclass Same(gymnasium.Wrapper): pass\n")
    options = ("run.dir=run", "env.wrappers=[{_target_:own_wrapper.Same}]")
    assert "changed_code" not in codes(train(*options)) | codes(train(*options))
    source.write_text(source.read_text() + "# edited")
    assert "changed_code" in codes(train(*options))
