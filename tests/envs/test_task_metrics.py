import math
from pathlib import Path

import numpy as np
import pytest

import rlpipe
from rlpipe.envs.task_metrics import Tally, numbers_in, values_in
from rlpipe.store.journal import read_series
from support.commands import refusal
from support.errand import STEPS, errand
from support.training import EVERY_AGENT, Recorder, outcome, signal_at, train

SUMS = "env.metrics={cost:sum,speed:mean}"


def series(result, key):
    return [value for _, value in read_series(result.run_dir / "metrics.jsonl", key)]


def test_only_numbers_and_booleans_count():
    info = {"a": 1, "b": np.True_, "c": np.float16(0.5), "d": np.array(2), "huge": 10**400}
    info |= {"e": "1", "f": np.ones(1), "g": {"x": 1}, "h": None, 3: 1, "i": 1j, "": 1}
    info |= {"j": np.timedelta64(1, "s"), "k": np.array("a")}
    found = numbers_in(info)
    assert math.isnan(found.pop("huge"))
    assert found == {"a": 1, "b": 1, "c": 0.5, "d": 2}


@pytest.mark.parametrize(
    ("reduction", "total"), [("last", 1), ("sum", 9), ("mean", 3), ("min", 1), ("max", 5)]
)
def test_a_reduction_skips_steps_without_the_name_but_not_a_bad_value(reduction, total):
    tally = Tally({"x": reduction, "absent": reduction})
    for info in ({"x": 3}, {}, {"x": np.array([5])}, {"x": None}, {"x": True}):
        tally.add(values_in(info, tally.reductions))
    assert tally.totals() == {"x": total}
    for bad in (math.nan, "n/a", np.ones(2)):
        tally = Tally({"x": reduction})
        for value in (1, bad, 2):
            tally.add(values_in({"x": value}, ["x"]))
        assert math.isnan(tally.totals()["x"]) == (reduction != "last")


def test_an_episodes_metrics_are_those_of_its_steps():
    heard = Recorder()
    result = train(*errand(), SUMS, callbacks=[heard])
    costs = [event.info["cost"] for event in heard.events("on_step")]
    sums = [sum(costs[start : start + STEPS]) for start in range(0, 56, STEPS)]
    assert series(result, "episode/info/cost") == sums
    first = dict(heard.events("on_episode")[0].metrics)
    assert first.pop("is_success") in (0, 1)
    assert first == {"cost": sums[0], "speed": 4, "topSpeed": 2.5, "bumped": 0}
    assert series(result, "eval/info/speed") == [4] * 3
    assert heard.events("on_evaluation")[0].metrics["speed"] == 4
    stored = rlpipe.TrainResult.from_json(result.to_json(), result.run_dir)
    assert stored == result
    assert {*result.to_json()["gate"]["metrics"]} == {*first, "is_success"}


@pytest.mark.parametrize(
    "way",
    [("env.num_envs=2", "env.subprocess=true"), ("env.single_instance=true",)],
    ids=["subprocesses", "taking turns"],
)
def test_sums_and_logged_numbers_resume_in_mid_episode(way):
    options = (*errand(quirk="logs"), SUMS, "eval.metric=cost", *way)
    whole = train(*options)
    assert train(*options, "run.dir=run", callbacks=[signal_at(24)]).exit_code == 75
    assert outcome(train(*options, "run.dir=run")) == outcome(whole)
    assert set(series(whole, "episode/info/speed")) == {4}
    assert series(whole, "custom/time") == [n % STEPS + 1 for n in range(60 // len(way))]


def test_asynchronous_workers_report_sums_and_logged_numbers():
    result = train(*EVERY_AGENT["async_q"], "agent.num_workers=2", *errand(quirk="logs"), SUMS)
    assert series(result, "episode/info/speed") == [4] * result.episodes_completed
    assert all(1 <= value <= STEPS for value in series(result, "custom/time") or [0])


def test_a_wrapper_that_skips_frames_hides_no_cost():
    def cost(*more):
        gate = rlpipe.evaluate("support.errand:always", [*errand(), SUMS, *more])
        return gate.metrics["cost"].mean

    assert cost("env.wrappers=[{_target_:support.errand.Repeat}]") == cost() > 12
    doubled = "env.wrappers=[{_target_:support.errand.Doubled},{_target_:support.errand.Repeat}]"
    assert cost(doubled) == 2 * cost()


def test_thousands_of_changing_names_meet_a_limit(caplog):
    result = train(*errand(quirk="crowded"), "gate.require.is_success.min=0.1")
    assert caplog.text.count("more than 100 different numbers") == 1
    keys = {key for _, metrics in outcome(result)[1] for key in metrics if "/info/" in key}
    assert len({key.partition("/info/")[2] for key in keys}) == len(result.gate.metrics) == 101
    assert len(series(result, "episode/info/is_success")) == result.episodes_completed


@pytest.mark.parametrize(("goal", "best"), [("min", min), ("max", max)])
def test_the_metric_chooses_the_policy(goal, best):
    heard = Recorder()
    options = (SUMS, "eval.metric=cost", f"eval.goal={goal}", "eval.every=5", "seed=1")
    result = train(*errand(), *options, "agent.step_size=0.03", callbacks=[heard])
    events = heard.events("on_evaluation")
    costs = {event.total_steps: event.metrics["cost"] for event in events}
    assert len(set(costs.values())) > 1
    assert result.policy_step == max(s for s in costs if costs[s] == best(costs.values()))
    assert events[-1].best_score == best(costs.values())
    assert events[-1].best_return == max(event.mean_return for event in events)


@pytest.mark.parametrize(("monitor", "steps"), [("eval", 40), ("train", 2 * STEPS)])
def test_the_metric_stops_training_early(monitor, steps):
    options = (*errand(), "eval.metric=speed", "eval.goal=min", f"early_stop.monitor={monitor}")
    assert train(*options, f"early_stop.reward_threshold={STEPS}").total_transitions == steps
    assert train(*options, f"early_stop.reward_threshold={STEPS - 1}").stop_reason == "budget"


def test_a_mistyped_metric_is_refused(caplog):
    for verb in ("train", "check"):
        assert "Did you mean is_success?" in refusal(verb, *errand(), "eval.metric=is_sucess")
    with pytest.raises(rlpipe.ConfigError, match=r"finite price, .*Those seen: .*is_success"):
        train(*errand(), "eval.metric=price", "env.metrics.cots=sum")
    assert "The first evaluation has no cots or price" in caplog.text


def test_evaluations_without_a_score_rank_last_and_get_a_note():
    result = train(*errand(quirk="broken"), SUMS, "eval.metric=cost", "eval.episodes=20")
    assert "unscored_evaluations" in [note.code for note in result.notes]
    assert "NaN" not in (result.run_dir / "metrics.jsonl").read_text()


def test_a_run_keeps_its_metric():
    train(*errand(), "run.dir=run")
    assert "eval.metric (return, now cost)" in refusal(
        "resume", Path("run"), "eval.metric=cost", "--trust-code"
    )
