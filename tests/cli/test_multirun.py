from pathlib import Path

import pytest

from support.commands import HEADER, call, experiment, files, mishap, refusal, result_in
from support.training import env, tiny, train


def multirun(*overrides):
    return call("train", "-m", *tiny("run.dir=grid", *overrides))


def jobs():
    return sorted(path.name for path in Path("grid").iterdir())


@pytest.mark.slow
def test_each_job_is_the_run_that_it_would_be_alone():
    assert multirun("seed=1,2", "agent.stepSize=0.1,0.01").code == 0
    assert jobs() == [f"agent.step_size={a},seed={b}" for a in (0.01, 0.1) for b in (1, 2)]
    assert sorted(path.name for path in Path().iterdir()) == ["grid"]
    alone = train("seed=2", "agent.step_size=0.01")
    assert result_in("grid/agent.step_size=0.01,seed=2")["weightsSha256"] == alone.weights_sha256


@pytest.mark.slow
def test_more_values_in_another_order_move_no_job():
    multirun("seed=1,2")
    first = result_in("grid/seed=1")
    assert multirun("seed=3,2,1").code == 0
    assert jobs() == ["seed=1", "seed=2", "seed=3"]
    assert result_in("grid/seed=1") == first


def test_values_that_are_no_file_names_get_folders_of_their_own():
    assert multirun("run.name='a/b','a?b'").code == 0
    assert [result_in(Path("grid", name))["status"] for name in jobs()] == ["finished"] * 2


@pytest.mark.parametrize(
    ("overrides", "worst", "ran"),
    [
        (["gate.min_return=100,-100"], 3, 2),
        (["gate.min_return=100", *env("Faulty", at="50,500")], 4, 2),
        (["train.batch_size=0,8", *env("Faulty")], 2, 1),
        (["train.batch_size=0,8", *env("Faulty", fault="crash,reward")], 1, 2),
    ],
)
@pytest.mark.slow
def test_every_job_runs_and_the_worst_code_wins(overrides, worst, ran):
    code, out, _ = multirun(*overrides)
    assert (code, len(jobs())) == (worst, ran)
    assert f"  exit {worst} (" in out


@pytest.mark.slow
def test_a_signal_ends_all_jobs_and_the_same_command_finishes_them():
    assert multirun("seed=1,2", *mishap("SIGTERM", 30)).code == 75
    assert jobs() == ["seed=1"]
    assert multirun("seed=1,2", *mishap("SIGTERM", 30)).code == 0
    assert [result_in(Path("grid", name))["totalTransitions"] for name in jobs()] == [60, 60]


@pytest.mark.slow
def test_the_grid_can_come_from_the_experiment_file():
    mine = experiment(HEADER + "hydra:\n  sweeper:\n    params:\n      seed: range(2)\n")
    assert "need -m" in refusal("train", *mine)
    assert call("train", "-m", *mine, *tiny("run.dir=grid")).code == 0
    assert jobs() == ["seed=0", "seed=1"]


@pytest.mark.parametrize(
    ("overrides", "text"),
    [
        ("seed=1,2 +train.stepz=1", "train.steps"),
        ("run.dir=a,b", "one folder"),
        ("agent.discount=interval(0,1)", "list of values"),
        ("seed=range(1000) agent.n_step=range(1,99)", "10,000 jobs"),
    ],
)
def test_a_bad_grid_creates_nothing(overrides, text):
    assert text in refusal("train", "-m", *overrides.split())


@pytest.mark.slow
def test_experiments_can_be_swept():
    first = experiment(HEADER + "seed: 1\n", "exp/first.yaml")
    experiment(HEADER + "seed: 2\n", "exp/second.yaml")
    assert call("train", "-m", *first[:2], "+exp=first,second", *tiny("run.dir=grid")).code == 0
    seeds = {name: result_in(Path("grid", name))["seed"] for name in jobs()}
    assert seeds == {"exp=first": 1, "exp=second": 2}


def test_a_secret_names_no_folder():
    code, out, _ = multirun("+run.tags.api_key=swordfish1,swordfish2")
    assert (code, len(jobs())) == (0, 2)
    assert "swordfish" not in out + str(files())


def test_a_mistyped_choice_is_refused_before_any_job():
    assert "Did you mean ppo?" in refusal("train", "-m", *tiny("agent=dqn,pop"))


def test_swept_experiments_take_an_override_of_a_key_that_they_add():
    swept = ("+exp=gridworld_dqn,conversation_dqn", "env.kwargs.size=3")
    assert "needs a plus" in refusal("train", "-m", *swept)
    short = ("train.steps=5", "gate.episodes=0", "eval.every=0", "tracking.enabled=false")
    swept = ("+exp=gridworld_dqn,gridworld_curriculum", "env.kwargs.size=3")
    assert call("train", "-m", *swept, *short).code == 0
