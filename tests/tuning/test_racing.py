"""Who earns more seeds, who ranks first, and what the sampler is told."""

import optuna
import pytest
from optuna.trial import TrialState, create_trial

from rlpipe.tuning import spec
from rlpipe.tuning.plan import Plan
from rlpipe.tuning.sampling import ranked_study
from rlpipe.tuning.standings import RUN_SCORES, RUN_SECONDS, UNMET, Standings
from support.commands import call, refusal
from support.sweeps import ROUGH, report, sweep_file, trouble


def standings(*trials, unmet=(), **keys):
    """Each trial is its scores by seed. The last is still in the race."""
    plan = Plan(spec.load(sweep_file(**{"racing": True, "seeds": 8, **keys}), []), ["rlpipe"])
    study = optuna.create_study(direction="maximize")
    for number, scores in enumerate(trials):
        rows = [own if isinstance(own, list) else [own] for own in scores]
        attributes = {RUN_SCORES: rows, RUN_SECONDS: [number + 1.0] * len(rows[0])}
        attributes[UNMET] = [["cost"] * (number in unmet)] * len(rows)
        end = {"state": TrialState.RUNNING} if scores is trials[-1] else {"value": 0}
        study.add_trial(create_trial(user_attrs=attributes, intermediate_values={2: 0}, **end))
    return Standings(plan, study)


@pytest.mark.parametrize(
    ("trials", "verdict"),
    [
        (([5], [9]), "wait"),
        (([5], [6], [9]), "go on"),
        (([5], [9], [6]), "stop"),
        (([9, 1], [5], [6]), "stop"),  # on the first seed, though the rival's mean is lower
        (([9, 1], [8, 1], [7, 4]), "go on"),
        (([1] * 8, [1] * 8, [9] * 8), "stop"),  # it has had them all
        (([9, 9, 9, 9], [1], [2], [3], [4], [8]), "stop"),  # without noise, second is out of reach
        (([9, 7, 10, 8], [1], [2], [3], [4], [8]), "go on"),
    ],
)
def test_who_earns_more_seeds(trials, verdict):
    made = standings(*trials)
    assert made.judge(made.trials[-1]) == verdict


def test_a_lucky_score_ranks_below_what_has_held_up_and_the_sampler_is_told_so():
    made = standings([9, 1], [8, 6], [7], [99])
    assert [trial.number for trial in made.ranking(with_open=True)] == [1, 0, 3, 2]
    told = [trial.value for trial in ranked_study(made).trials]
    assert told == pytest.approx([0.2533, 0.8416, -0.8416, -0.2533], abs=1e-4)


def test_a_trial_that_an_earlier_release_left_open_is_not_ranked():
    made = standings([1], [2])
    made.trials[-1].user_attrs.clear()
    assert [trial.number for trial in made.ranking(with_open=True)] == [0]


def test_missing_a_requirement_ranks_last():
    made = standings([9, 9], [1], [2], unmet=[0])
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
    assert call("sweep", sweep_file(sampler="gp", trials=16, seeds=1)).code == 0
    late = sorted(abs(own["params"]["env.kwargs.x"] - 0.3) for own in report()["trials"][10:])
    assert late[2] < 0.05  # half of them, where chance gives a tenth
