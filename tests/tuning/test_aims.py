"""Sweeps within a time, over several tasks, for speed, and under requirements."""

from pathlib import Path

import pytest

from rlpipe.core.errors import ConfigError
from rlpipe.tuning import spec
from rlpipe.tuning.plan import Plan
from rlpipe.tuning.space import Parameter
from support.commands import call, refusal
from support.sweeps import ROUGH, report, sweep_file, trouble

CONFIRM = {"top": 1, "seeds": 2}


def choices(key, *values):
    return {"params": {f"env.kwargs.{key}": {"choices": list(values)}}, "seeds": 1, "rungs": 1}


@pytest.mark.slow
def test_time_ends_it_with_a_confirmed_winner_and_more_time_goes_on():
    file = sweep_file([ROUGH, "+env.kwargs.x=0.9"], trials=None, confirm={"top": 1}, racing=True)
    assert call("sweep", file, "max_seconds=30").code == 0
    first = report()
    assert len(first["best"]["seeds"]) == len(first["baseline"]["scores"]) >= 4
    assert "running" not in {trial["state"] for trial in first["trials"]}
    assert call("sweep", file, "max_seconds=30").code == 0
    assert report() == first
    assert call("sweep", file, "max_seconds=31").code == 0
    assert len(report()["trials"]) > len(first["trials"])


@pytest.mark.slow
def test_too_little_time_is_refused_with_an_estimate():
    file = sweep_file([ROUGH, "+env.kwargs.delay=0.01", "train.steps=100000"], confirm=CONFIRM)
    code, _, err = call("sweep", file, "max_seconds=20")
    assert code == 2
    assert int(err.partition("Repeat it with max_seconds=")[2].split()[0]) > 6000


@pytest.mark.slow
def test_time_ends_it_though_no_trial_ever_completes():
    file = sweep_file([trouble({"trials": "nan"})], trials=None)
    assert call("sweep", file, "max_seconds=6").code == 1


@pytest.mark.slow
def test_a_task_with_large_returns_does_not_outvote_the_others():
    tops = [(0.2, 1), (0.2, 1), (0.8, 1000)]
    tasks = [[f"+env.kwargs.top={top}", f"+env.kwargs.scale={scale}"] for top, scale in tops]
    file = sweep_file([ROUGH], tasks=tasks, confirm=CONFIRM, trials=4, **choices("x", 0.2, 0.8))
    code, out, _ = call("sweep", file)
    best = report()["best"]
    assert (code, best["params"]) == (0, {"env.kwargs.x": 0.2})
    assert best["tuningScore"] == pytest.approx(2 / 3)
    assert best["byTask"] == pytest.approx([0, 0, -360])
    assert "-360 against the baseline's -10, with +env.kwargs.top=0.8" in out


@pytest.mark.slow
def test_a_change_that_reaches_only_a_later_task_is_refused():
    file = sweep_file(tasks=[["train.steps=20"], []], trials=1, seeds=1)
    assert call("sweep", file).code == 0
    assert "task2.train.steps" in refusal("sweep", file, "train.steps=30")


@pytest.mark.parametrize(
    ("tasks", "message"),
    [
        ([[], ["env.id=Acrobot-v1", "env.num_envs=0"]], "with env.id=Acrobot-v1 env.num_envs=0: "),
        ([["env.id=Pendulum-v1"]], "tasks: with env.id=Pendulum-v1: "),
        ([["+env.kwargs.x=0.5"]], "env.kwargs.x is swept"),
        ([[], ["eval.goal=min"]], "the same eval.goal"),
        (["env.id=Acrobot-v1"], "lists of overrides"),
    ],
)
def test_tasks_that_do_not_fit_are_refused_before_training(tasks, message):
    assert message in refusal("sweep", sweep_file(tasks=tasks))
    assert not Path("study").exists()


def test_a_task_cannot_set_a_swept_kwarg_whose_name_has_capitals():
    params = {"env.kwargs.topSpeed": {"choices": [1, 2]}}
    file = sweep_file(tasks=[["+env.kwargs.topSpeed=1"]], params=params)
    Path("fast.py").write_text(
        "import gymnasium\nfrom support.sweeps import Hill\n"
        "gymnasium.register('Fast-v0', lambda topSpeed: Hill(), max_episode_steps=5)\n"
    )
    with pytest.raises(ConfigError, match="topSpeed is swept"):
        Plan(spec.load(file, ["env.id=fast:Fast-v0"]), ["sweep"])


@pytest.mark.slow
def test_the_quickest_to_the_threshold_stops_there_and_one_that_never_arrives_is_last():
    base = [ROUGH, "gate.min_return=-0.01"]
    file = sweep_file(base, objective="seconds_to_threshold", trials=4, **choices("x", 0.3, 0.9))
    assert call("sweep", file).code == 0
    assert report()["best"]["params"] == {"env.kwargs.x": 0.3}
    curve = Path(f"study/trials/{report()['best']['number']:04d}/trial.json").read_text()
    assert "20" not in curve.partition('"curve"')[2]


@pytest.mark.slow
def test_a_trial_that_meets_the_requirements_wins_and_without_one_there_is_no_winner():
    file = sweep_file([ROUGH], confirm=CONFIRM, trials=4, **choices("x", 0.1, 0.3))
    assert call("sweep", file, "gate.require.cost.max=0.2").code == 0
    best = report()["best"]
    assert (best["params"], best["meetsRequirements"]) == ({"env.kwargs.x": 0.1}, True)

    code, out, _ = call("sweep", file, "gate.require.cost.max=0.05", "dir=strict")
    best = report("strict")["best"]
    assert (code, best["meetsRequirements"], best["clearlyBetter"]) == (0, False, False)
    assert "NO WINNER: the best trial misses gate.require for cost on 2 of 2 seeds" in out


@pytest.mark.parametrize(
    ("parameter", "edge", "bounds"),
    [
        ({"low": 1e-4, "high": 1e-2, "log": True}, "high", [0.1, 0.03]),
        ({"low": 1, "high": 10, "log": True}, "low", []),
        ({"low": 0.8, "high": 1.0}, "low", [0.7, 0.78]),
    ],
)
def test_wider_bounds(parameter, edge, bounds):
    assert Parameter(**parameter).beyond(edge) == bounds
