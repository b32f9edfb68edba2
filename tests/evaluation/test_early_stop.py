import pytest

from rlpipe.evaluation.early_stop import EarlyStop
from support.training import env, signal_at, train

OFF = {"reward_threshold": None, "confirmations": 2, "patience": None, "min_improvement": 0.5}


@pytest.mark.parametrize(
    ("options", "scores", "reason"),
    [
        ({"reward_threshold": 5}, [5, 4, 5, 5], "reward_threshold"),
        ({"reward_threshold": 0, "confirmations": 1}, [-1, 0], "reward_threshold"),
        ({"patience": 2}, [-9, -9, -8, -7.5, -20], "patience"),
        ({"patience": 2}, [0, 0.3, 0.6, 0.9, 1], "patience"),
        ({"patience": 1, "reward_threshold": 1}, [1, 1], "reward_threshold"),
        ({}, [1, 1, 1], None),
    ],
)
def test_it_stops_at_the_last_score_and_no_sooner(options, scores, reason):
    stop = EarlyStop(**OFF | options, monitor="eval")
    assert [stop.observe("eval", score) for score in scores] == [None] * (len(scores) - 1) + [
        reason
    ]


@pytest.mark.parametrize(
    ("monitor", "option", "steps"),
    [
        ("eval", "reward_threshold=3", 20),  # evaluations at every 5th step: 3, 1, 3, 4, 4
        ("eval", "patience=2", 15),
        ("train", "reward_threshold=3", 4),  # running means: 2, 1, 3, 3
        ("train", "patience=4", 7),
    ],
)
def test_a_run_stops_on_its_monitor(monitor, option, steps):
    options = (*env("Scripted", script=[2, 0, 7, 3]), "+eval.env.kwargs.script=[3,1,3,4]")
    options += (f"early_stop.monitor={monitor}", f"early_stop.{option}")
    result = train(*options, "eval.every=5", "eval.episodes=1")
    assert (result.stop_reason, result.total_transitions) == (option.split("=")[0], steps)
    assert result.summary.early_stop_triggered


@pytest.mark.parametrize("option", ["reward_threshold=5", "patience=1"])
def test_its_counts_survive_a_resume_and_a_stopped_run_is_not_extended(option):
    options = (*env("Steady"), f"early_stop.{option}", "run.dir=run")
    assert train(*options, callbacks=[signal_at(30)]).exit_code == 75
    assert train(*options).total_transitions == 40
    assert train(*options, "train.steps=99").total_transitions == 40
