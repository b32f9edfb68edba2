from statistics import fmean

import pytest

import rlpipe
from rlpipe.store.run_folder import RunFolder
from support.training import AGENTS, Recorder, env, last_checkpoint, outcome, train

COUNTING = (*env("Counter"), "train.warmup_steps=4", "train.steps=7", "eval.every=3")


def test_hooks_come_in_order_with_their_events():
    heard = Recorder()
    result = train(*COUNTING, "checkpoint.every=4", "exploration.decay=99", callbacks=[heard])
    assert " ".join(hook.removeprefix("on_") for hook, _ in heard.heard) == (
        "training_start step step step episode evaluation step checkpoint "
        "step step episode evaluation step checkpoint evaluation training_end"
    )
    assert heard.events("on_training_start") == [(result.run_dir, 0, 0, 0, result.backend)]

    steps = heard.events("on_step")
    assert [(e.episode, e.step, e.total_steps, e.reward) for e in steps] == [
        (n // 3 + 1, n % 3 + 1, n + 1, n % 3 + 1) for n in range(7)
    ]
    assert [e.did_train for e in steps] == [e.loss is not None for e in steps] == [0] * 4 + [1] * 3
    assert [e.exploration for e in steps] == pytest.approx([1 - n / 100 for n in range(7)])
    assert result.final_exploration_rate == pytest.approx(0.93)
    assert result.summary.average_loss == pytest.approx(fmean(e.loss for e in steps[4:]))

    loss = pytest.approx(fmean(e.loss for e in steps[4:6]))
    episodes = [event[:7] for event in heard.events("on_episode")]
    assert episodes == [(1, 3, 6, 3, None, False, 6), (2, 6, 6, 3, loss, False, 6)]
    evaluations = [event[:5] for event in heard.events("on_evaluation")]
    assert evaluations == [(step, 6, 6, (6, 6), 2) for step in (3, 6, 7)]
    saved = [(e.total_steps, e.path.exists()) for e in heard.events("on_checkpoint")]
    assert saved == [(4, True), (7, True)]
    assert heard.events("on_training_end")[0].result == result


def test_an_episodes_loss_is_its_own():
    heard = Recorder()
    train(*env("Counter", terminate_at=2), "train.steps=14", callbacks=[heard])
    episode = heard.events("on_episode")[-1]
    assert episode.average_loss == pytest.approx(
        fmean(e.loss for e in heard.events("on_step")[-2:])
    )
    assert episode.terminated is True


@pytest.mark.parametrize(
    ("hook", "steps"),
    [("training_start", 0), ("step", 1), ("episode", 3), ("evaluation", 3), ("checkpoint", 4)],
)
def test_stop_ends_training_for_good_and_the_gate_still_runs(hook, steps):
    stopper = Recorder(lambda heard, event: rlpipe.STOP if heard == f"on_{hook}" else None)
    other, options = Recorder(), (*COUNTING, "checkpoint.every=4", "run.dir=run")
    result = train(*options, callbacks=[stopper, other])
    assert (result.stop_reason, result.total_transitions, result.gate.mean) == (
        "callback",
        steps,
        6,
    )
    assert other.heard == stopper.heard
    assert train(*options, "train.steps=99") == result


def test_only_stop_stops():
    assert train(*COUNTING, callbacks=[Recorder(lambda hook, event: True)]).total_transitions == 7


def test_periods_in_episodes_and_the_first_budget_reached():
    heard = Recorder()
    periods = ("eval.unit=episode", "eval.every=2", "checkpoint.unit=episode", "checkpoint.every=3")
    result = train(*env("Counter"), *periods, "train.episodes=6", callbacks=[heard])
    assert [event.total_steps for event in heard.events("on_evaluation")] == [6, 12, 18]
    assert [event.total_steps for event in heard.events("on_checkpoint")] == [9, 18]
    assert (result.stop_reason, result.total_transitions) == ("budget", 18)


@pytest.mark.parametrize("agent", AGENTS)
def test_evaluating_and_checkpointing_leave_the_weights_alone(backend, agent):
    base = (*AGENTS[agent], f"backend={backend}", "env.normalize_observations=true")
    quiet = train(*base, "eval.every=0", "checkpoint.every=0", "gate.episodes=0")
    busy = train(*base, "eval.every=7", "eval.deterministic=false", "checkpoint.every=9")
    assert busy.weights_sha256 == quiet.weights_sha256
    assert busy.episode_rewards == quiet.episode_rewards


@pytest.mark.parametrize("fault", ["reward", "observation"])
def test_a_nan_from_the_environment_ends_the_run_and_keeps_what_was_good(fault):
    options = (*env("Faulty", fault=fault), "eval.env.step_limit=2", "checkpoint.every=15")
    result = train(*options, "run.dir=run")
    assert (result.exit_code, result.error) == (4, f"non-finite {fault} at step 50")
    assert last_checkpoint(result)["progress"]["steps"] == 45
    assert result.policy_step in (20, 40)
    assert outcome(train(*options, "run.dir=run", "train.steps=99")) == outcome(result)


@pytest.mark.parametrize("fault", ["reward", "observation"])
def test_a_nan_in_evaluation_is_divergence(fault):
    result = train(*env("Faulty", fault=fault, at=99), "+eval.env.kwargs.at=1")
    assert (result.exit_code, result.total_transitions) == (4, 20)


@pytest.mark.parametrize(("agent", "actions"), [("dqn", "discrete"), ("sac", "box")])
def test_a_huge_step_size_diverges_before_the_environment_sees_a_nan(backend, agent, actions):
    options = (f"backend={backend}", f"agent={agent}", "agent.step_size=1e30")
    result = train(*env("Spaces", actions=actions), *options, "checkpoint.every=10")
    assert result.exit_code == 4
    assert result.error.endswith(f"at step {result.total_transitions}")
    assert last_checkpoint(result)["progress"]["steps"] == 10


def test_a_crash_is_raised_and_recorded():
    with pytest.raises(RuntimeError, match="the simulator broke"):
        train(*env("Faulty", fault="crash", at=5), "run.dir=run")
    result = RunFolder("run").read_result()
    assert (result.exit_code, result.error) == (1, "RuntimeError: the simulator broke")
