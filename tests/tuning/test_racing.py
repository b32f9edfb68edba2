"""Who earns more seeds, who ranks first, and what the sampler is told."""

from pathlib import Path

import optuna
import pytest
from optuna.trial import TrialState, create_trial

from rlpipe.tuning import spec
from rlpipe.tuning.plan import Plan
from rlpipe.tuning.sampling import ranked_study
from rlpipe.tuning.standings import RUN_SCORES, RUN_SECONDS, UNMET, Standings
from support.commands import call, refusal
from support.sweeps import ROUGH, X, report, sweep_file, trouble

RANGES = {"env.kwargs.x": optuna.distributions.FloatDistribution(0, 1)}


def standings(*trials, unmet=(), **keys):
    """Each trial is its scores by seed. Their values rise, and the last is still in the race."""
    plan = Plan(spec.load(sweep_file(**{"racing": True, "seeds": 8, **keys}), []), ["rlpipe"])
    study = optuna.create_study(direction="maximize")
    for number, scores in enumerate(trials):
        rows = [own if isinstance(own, list) else [own] for own in scores]
        attributes = {RUN_SCORES: rows, RUN_SECONDS: [number + 1.0] * len(rows[0])}
        attributes[UNMET] = [["cost"] * (number in unmet)] * len(rows)
        end = {"state": TrialState.RUNNING} if scores is trials[-1] else {"value": 0}
        x = {"params": {"env.kwargs.x": number / len(trials)}, "distributions": RANGES}
        study.add_trial(create_trial(user_attrs=attributes, intermediate_values={2: 0}, **x, **end))
    return Standings(plan, study)


FIVE = [1], [2], [3], [4], [5]


@pytest.mark.parametrize(
    ("trials", "more_will_come", "verdict"),
    [
        (([5], [9]), True, "wait"),
        (([5], [9]), False, "go on"),
        (([9], [8], [1]), True, "stop"),
        ((*FIVE, [6]), True, "go on"),
        ((*FIVE, [7], [6]), True, "go on"),  # the runner-up gets a second seed
        ((*FIVE, [7, 7], [6, 6]), True, "stop"),  # but no more
        ((*FIVE, [6, 6], [7, 7]), True, "go on"),
        ((*FIVE, [9] * 8), True, "stop"),  # it has had them all
    ],
)
def test_who_earns_more_seeds(trials, more_will_come, verdict):
    made = standings(*trials)
    assert made.judge(made.trials[-1], more_will_come) == verdict


def test_a_lucky_score_ranks_below_what_has_held_up_and_tpe_is_told_so():
    made = standings([1], [9, 0, 2, 1], [2], [3], [8, 6, 10, 8], [0], [8.5])
    assert made.ranking(with_open=True)[0].number == 4
    told, seen = (
        [trial.value for trial in ranked_study(made, own).trials] for own in (False, True)
    )
    assert told[1] < told[4]
    assert max(told) == pytest.approx(1.1503, abs=1e-4)  # the normal score of 7/8
    assert seen[0] < seen[2] < seen[3] < seen[6]


def test_a_runner_up_does_not_win_because_its_second_seed_came_first():
    assert standings([9], [11, 12], [10], [9], [65]).ranking(with_open=True)[0].number == 4


def test_a_long_study_models_only_its_leading_trials():
    made = standings(*([score] for score in range(130)))
    assert [trial.number for trial in made.ranking()[-30:]] == list(range(29, -1, -1))
    assert made.ranking()[0].number > 120


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ("", (True, 8, "auto", "none", 4)),
        ("rungs: 2", (True, 8, "auto", "median", 1)),
        ("seeds: 1", (False, 1, "auto", "none", 1)),
        ("racing: false", (False, 3, "auto", "none", 1)),
        ("objective: steps_to_threshold", (True, 8, "auto", "none", 1)),
    ],
)
def test_defaults_that_depend_on_other_keys(keys, expected):
    base = "base: [train.steps=100, gate.min_return=9, backend=torch]"
    Path("s.yaml").write_text(f"{base}\nparams: {{agent.discount: {{choices: [0.9]}}}}\n{keys}")
    plan = Plan(spec.load("s.yaml", []), ["rlpipe"])
    own = plan.spec
    assert (own.racing, own.seeds, own.sampler, own.pruner, plan.first_rung) == expected


def test_a_trial_that_an_earlier_release_left_open_is_not_ranked():
    made = standings([1], [2])
    made.trials[-1].user_attrs.clear()
    assert [trial.number for trial in made.ranking(with_open=True)] == [0]


def test_missing_a_requirement_ranks_last():
    made = standings([9, 9], [1, 1], [2, 2], unmet=[0])
    assert [trial.number for trial in made.ranking(with_open=True)] == [2, 1, 0]


def test_each_task_counts_alike_whatever_its_scale():
    made = standings([[0, 1000]], [[1, 900]], [[0.5, 0]], tasks=[["env.step_limit=3"], []])
    assert list(map(made.value, made.trials)) == pytest.approx([0.5, 0.95, 0.25])


def test_never_reaching_the_threshold_is_worse_than_the_slowest_run_of_any_trial():
    timed = {"objective": "seconds_to_threshold", "base": ["gate.min_return=0"]}
    made = standings([None], [1.5], [3.0], **timed)
    assert list(map(made.value, made.trials)) == [6.0, 1.5, 3.0]
    made.allow_for([30.0])  # a slow baseline's
    assert made.combined([None]) == 60


@pytest.mark.slow
def test_a_race_begins_at_the_base_and_is_the_same_if_it_is_stopped_on_the_way():
    base = [ROUGH, "+env.kwargs.x=0.9", "+env.kwargs.noise=0.02", trouble({})]
    file = sweep_file(base, racing=True, seeds=4, trials=12, rungs=1)
    assert call("sweep", file).code == 0
    trials, best = report()["trials"], report()["best"]
    counts = [len(trial["seeds"]) for trial in trials]
    assert (trials[0]["params"], counts[0]) == ({"env.kwargs.x": 0.9}, 1)
    assert counts[best["number"]] == max(counts) > 1
    assert sum(counts) < 24
    assert best["params"]["env.kwargs.x"] == pytest.approx(0.3, abs=0.15)

    trouble({"seed=1001": "own file"})
    assert call("sweep", file, "dir=other").code == 1
    trouble({})
    assert call("sweep", file, "dir=other").code == 0
    assert report("other")["trials"] == trials
    assert "racing (True, now False)" in refusal("sweep", file, "racing=false")


@pytest.mark.slow
def test_the_gaussian_process_closes_in():
    params = X | {"train.batch_size": {"low": 2, "high": 200, "step": 6}}
    assert call("sweep", sweep_file(sampler="auto", trials=16, seeds=1, params=params)).code == 0
    assert {own["params"]["train.batch_size"] % 6 for own in report()["trials"]} == {2}
    late = sorted(abs(own["params"]["env.kwargs.x"] - 0.3) for own in report()["trials"][10:])
    assert late[2] < 0.05  # half of them, where chance gives a tenth


@pytest.mark.slow
def test_the_gaussian_process_does_not_repeat_a_trial_at_the_edge():
    params = {"env.kwargs.x": {"low": 0.6, "high": 1.0}}
    assert call("sweep", sweep_file(sampler="gp", trials=15, seeds=1, params=params)).code == 0
    tried = [own["params"]["env.kwargs.x"] for own in report()["trials"]]
    assert tried.count(0.6) == 1
