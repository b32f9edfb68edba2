import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import rlpipe
from rlpipe.store.journal import read_series
from support.commands import mishap
from support.training import Recorder, outcome, train


def series(result, name):
    return read_series(result.run_dir / "metrics.jsonl", f"custom/{name}")


def test_a_callback_logs_from_every_hook_and_a_repeat_adds_nothing():
    def react(hook, event):
        rlpipe.log(hook, 1)
        if hook == "on_step":
            rlpipe.log("mean", event.total_steps)
            rlpipe.log("mean", event.total_steps + 2)

    result = train("run.dir=run", callbacks=[Recorder(react)])
    assert series(result, "mean") == [(step, step + 1) for step in range(1, 61)]
    assert series(result, "on_training_start") == [(0, 1)]
    assert series(result, "on_evaluation") == [(20, 1), (40, 1), (60, 1)]
    assert series(result, "on_checkpoint") == series(result, "on_training_end") == [(60, 1)]
    before = outcome(result)
    assert outcome(train("run.dir=run", callbacks=[Recorder(react)])) == before


def test_changing_names_meet_a_limit(caplog):
    def react(hook, event):
        if hook == "on_step":
            for number in range(5):
                rlpipe.log(f"{event.total_steps}-{number}", 0)

    _, records = outcome(train(callbacks=[Recorder(react)]))
    assert sum(key.startswith("custom/") for _, metrics in records for key in metrics) == 100
    assert caplog.text.count("more than 100 names") == 1


def test_outside_a_run_it_only_checks_its_arguments():
    rlpipe.log("fine", True)
    with pytest.raises(TypeError, match="must be one number"):
        rlpipe.log("several", [1, 2])
    with pytest.raises(ValueError, match="a name is"):
        rlpipe.log(1, "swapped")


def test_tensorboard_has_each_point_once_after_a_crash():
    options = ("run.dir=run", "tracking.tensorboard=true", "tracking.step_interval=10")
    options += ("checkpoint.every=20", *mishap("crash", 35))
    with pytest.raises(RuntimeError, match="the callback broke"):
        train(*options)
    train(*options)
    train(*options)  # with nothing left to train
    events = EventAccumulator("run/tensorboard", purge_orphaned_data=False).Reload()
    frame = rlpipe.load_metrics("run")
    assert {*events.Tags()["scalars"]} == {*frame.key} >= {"step/q", "gate/mean"}
    for key, points in frame.groupby("key"):
        assert [event.step for event in events.Scalars(key)] == list(points.step)
        assert [event.value for event in events.Scalars(key)] == pytest.approx(list(points.value))
