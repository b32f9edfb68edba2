import math

import gymnasium as gym
import numpy as np
import pytest
from scipy.stats import binomtest

import rlpipe
from rlpipe.core.seeds import EpisodeSeeds
from rlpipe.evaluation.requirements import Requirement, judge_metric
from support.commands import HEADER, call, experiment, refusal, shown
from support.errand import STEPS, errand
from support.training import tiny, train

SUM = "env.metrics.cost=sum"


def codes(result):
    return [note.code for note in result.notes]


@pytest.mark.parametrize("successes", [0, 1, 17, 39, 40])
def test_a_rate_has_clopper_and_pearsons_bounds(successes):
    values = [1.0] * successes + [0.0] * (40 - successes)
    found = judge_metric(values, 40, Requirement(), 0.95)
    exact = binomtest(successes, 40).proportion_ci(0.9, "exact")
    assert (found.lower, found.upper) == pytest.approx(tuple(exact))


@pytest.mark.parametrize(
    ("requirement", "verdict"),
    [
        ({"min": 0.6}, "passed"),
        ({"min": 0.78}, "inconclusive"),
        ({"min": 0.9}, "failed"),
        ({"max": 0.9}, "passed"),
        ({"max": 0.82}, "inconclusive"),
        ({"max": 0.7}, "failed"),
        ({"min": 0.6, "max": 0.82}, "inconclusive"),
    ],
)
def test_each_side_is_judged_by_its_own_bound(requirement, verdict):
    found = judge_metric([1.0] * 80 + [0.0] * 20, 100, Requirement(**requirement), 0.95)
    assert found.verdict == verdict
    assert ((found.episodes_needed or 0) > 100) == (verdict == "inconclusive")


def test_a_count_that_was_always_zero_allows_for_what_training_saw():
    def verdict(seen=(), **requirement):
        return judge_metric([0.0] * 100, 100, Requirement(**requirement), 0.95, seen).verdict

    assert verdict(max=0.05) == "passed"
    assert verdict(max=0.05, seen=[0, 9]) == verdict(max=0.05, worst=9) == "inconclusive"


def test_rare_large_costs_pass_falsely_at_most_as_often_as_promised():
    rng, requirement = np.random.default_rng(0), Requirement(max=10 + 0.02 * 500)
    samples = rng.normal(10, 1, (500, 50)) + 500 * (rng.random((500, 50)) < 0.02)
    gates = [judge_metric(s.tolist(), 50, requirement, 0.95, [510]) for s in samples]
    assert sum(gate.verdict == "passed" for gate in gates) <= 25


@pytest.mark.parametrize("bad", [math.nan, math.inf, -math.inf, 1e300])
def test_what_is_no_usable_number_does_not_pass(bad):
    for requirement in (Requirement(min=0), Requirement(max=5)):
        assert judge_metric([1.0, 2.0, bad], 3, requirement, 0.95).verdict == "failed"


def test_the_gates_figures_match_playing_by_hand():
    result = train(*errand(), SUM, "gate.episodes=30")
    policy, env, costs, wins = rlpipe.load_policy(result.run_dir), gym.make("Errand-v0"), 0, 0
    for episode in range(30):
        observation, _ = env.reset(seed=EpisodeSeeds(0, "gate")[episode])
        for _ in range(STEPS):
            observation, *_, info = env.step(policy.act(observation))
            costs += info["cost"]
        wins += info["is_success"]
    assert result.gate.metrics["cost"].mean == pytest.approx(costs / 30)
    assert result.gate.metrics["is_success"].mean == wins / 30


def test_the_worst_verdict_stands_and_the_summary_names_it():
    options = tiny(*errand(), SUM, "gate.episodes=50", "gate.min_return=-1", "run.dir=run")
    code, out, _ = call("train", *options, "gate.require={is_success:{min:0.99},cost:{max:99}}")
    assert code == 3
    assert "FAILED against is_success >= 0.99 (passed against return >= -1)" in out
    assert "Require 1   FAILED  is_success >= 0.99  mean" in out
    assert "Require 2   passed  cost <= 99          mean" in out
    code, out, _ = call("train", *options, "gate.require.is_success.min=0.5")  # it gates again
    assert (code, "PASSED against return >= -1 and is_success >= 0.5" in out) == (0, True)


@pytest.mark.parametrize(
    ("quirk", "name", "note"),
    [("null", "sucess", "missing_metric"), ("silent", "is_success", "missing_metric")],
)
def test_a_metric_that_is_missing_never_passes(quirk, name, note):
    result = train(*errand(quirk=quirk), f"gate.require.{name}.min=0", "gate.episodes=20")
    assert (result.exit_code, codes(result)) == (3, [note])
    assert "Those seen: bumped, cost, is_success, speed, topSpeed." in result.notes[0].message


def test_a_nan_in_mid_episode_never_passes():
    result = train(*errand(quirk="broken"), SUM, "gate.require.cost.max=99", "gate.episodes=20")
    assert (result.gate.verdict, codes(result)) == ("failed", ["non_finite_metric"])


def test_a_pass_on_the_last_steps_value_alone_gets_a_note():
    options = (*errand(), "gate.episodes=40")
    assert codes(train(*options, "gate.require.bumped.max=0.1")) == ["last_step_only"]
    assert codes(train(*options, "gate.require.cost.max=10")) == ["nothing_worse_seen"]
    assert codes(train(*options, "gate.require.is_success.min=0.3")) == []
    assert codes(train(*options, "gate.require.speed={max:8,worst:5}")) == ["worst_value_exceeded"]


def test_requirements_come_from_a_file_and_can_be_taken_out():
    mine = experiment(HEADER + "gate:\n  require:\n    isOk: {min: 1e-1}\n    cost: {max: 2}\n")
    assert shown(*mine, "gate.require.cost=null", "gate.require.isOk.max=1")["gate"]["require"] == {
        "isOk": {"min": 0.1, "max": 1, "worst": None}
    }
    assert shown(*mine, "gate.require={}")["gate"]["require"] == {}


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("gate.require.cost=3", "gate.require.cost=3: needs a min or a max"),
        ("gate.require.cost={}", "gate.require.cost: needs a min or a max"),
        ("gate.require.cost.mx=3", "gate.require.cost: takes min, max and worst, and not mx"),
        ("gate.require.cost={min:2,max:1}", "its min is above its max"),
        ("gate.require.cost.max=nan", "finite"),
        ("gate.require.return.min=1", "gate.min_return"),
        ("env.metrics.cost=total", "Choose from last, max, mean, min, sum"),
    ],
)
def test_a_bad_requirement_is_refused(override, message):
    assert message in refusal("train", override)


def test_nothing_is_published_without_asking_the_requirements():
    options = ("gate.require.cost.max=1", "gate.episodes=0", "publish.model_name=m")
    assert "would publish without asking" in refusal("train", *options)
