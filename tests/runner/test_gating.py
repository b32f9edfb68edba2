"""The gate against a baseline."""

import json

import pytest

from rlpipe.core.result import Baseline
from rlpipe.evaluation.gate import against_baseline, judge
from support.commands import call, refusal, result_in
from support.training import EVERY_AGENT, env, tiny, train

LEARNS = (*env("Lever"), "agent.step_size=0.05", "agent.discount=0", "train.steps=200")
UNLEARNS = (*LEARNS, "env.wrappers=[{_target_:support.envs.Negated}]", "eval.every=0")


@pytest.mark.parametrize(
    ("shifts", "margin", "min_return", "verdict"),
    [
        ([1, 1], 0, None, "passed"),
        ([-1, -1], 0, None, "failed"),
        ([-1, -1], 1, None, "passed"),
        ([-5, 5], 0, None, "inconclusive"),
        ([1, 1], 0, 9999, "failed"),
        ([-5, 5], 0, -9999, "inconclusive"),
    ],
)
def test_differences_are_paired_and_both_tests_must_pass(shifts, margin, min_return, verdict):
    theirs = [100.0 * n for n in range(20)]  # far more spread than the differences have
    ours = [value + shifts[n % 2] for n, value in enumerate(theirs)]
    gate = judge(ours, min_return, 0.95)
    gate = against_baseline(gate, Baseline(name="b", margin=margin), ours, theirs)
    assert (gate.verdict, gate.baseline.difference) == (verdict, sum(shifts) / 2)


def test_both_play_the_same_episodes():
    train("run.dir=old")
    baseline = train("gate.baseline=old").gate.baseline
    assert (baseline.verdict, baseline.lower, baseline.upper) == ("passed", 0, 0)


def test_a_worse_policy_fails_until_the_margin_covers_it():
    train(*LEARNS, "run.dir=good")
    worse = tiny(*UNLEARNS, "eval.env.wrappers=[]", "run.dir=bad", "gate.baseline=good")
    code, out, _ = call("train", *worse)
    assert (code, result_in("bad")["gate"]["baseline"]["difference"]) == (3, -5)
    assert "FAILED against the baseline" in out
    assert call("train", *worse, "gate.margin=5").code == 0
    code, out, _ = call("eval", "good", "gate.baseline=bad", "--trust-code")
    assert (code, json.loads(out)["baseline"]["lower"]) == (0, 5)


def test_an_alias_not_yet_set_is_no_baseline_and_the_run_says_so():
    code, out, _ = call("train", *tiny("gate.baseline=models:/new@champion", "run.dir=run"))
    assert (code, result_in("run")["gate"]["verdict"]) == (0, "none")
    assert "models:/new@champion did not exist yet" in out


@pytest.mark.parametrize(
    ("baseline", "message"),
    [
        ("nowhere", "neither a run folder"),
        ("models:/new/3", "is not in"),
        ("models:new", "write models:/NAME@ALIAS"),
        ("other", "not made for observations"),
        ("foreign", "would import support.plugins.Cheapest"),
    ],
)
def test_a_bad_baseline_is_refused_before_training(baseline, message):
    train(*EVERY_AGENT["td3"], "run.dir=other")
    train("+agent._target_=support.plugins.Contrary", "run.dir=foreign", "train.steps=1")
    assert message in refusal("train", *tiny(f"gate.baseline={baseline}"))
