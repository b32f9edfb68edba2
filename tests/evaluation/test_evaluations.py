import pytest

from support.algorithms import stored_policy
from support.training import AGENTS, Recorder, env, signal_at, train


def scored(script, *overrides, callbacks=()):
    options = ("eval.every=10", "eval.episodes=1", *overrides)
    return train(*env("Scripted", script=script), *options, callbacks=callbacks)


@pytest.mark.parametrize(
    ("script", "step"),
    [([-3, -1, -2, -2], 20), ([5, 1, 5, 1], 30), ([1, 2, 3, 4], 35), ([4, 2, 3, 4], 35)],
    ids=["best", "latest on a tie", "final", "final on a tie"],
)
def test_the_policy_is_the_best_evaluated(script, step):
    heard = Recorder()
    result = scored(script, "train.steps=35", callbacks=[heard])
    stored = stored_policy(result.run_dir / "policy.npz")
    assert (result.policy_step, stored.step, stored.sha256) == (step, step, result.policy_sha256)
    assert stored.sha256 == scored(script, f"train.steps={step}", "eval.every=0").policy_sha256
    best = [event.best_return for event in heard.events("on_evaluation")]
    assert best == [max(script[:count]) for count in (1, 2, 3, 4)]


@pytest.mark.parametrize(("keep", "steps"), [(0, []), (3, [20, 40, 50])])
def test_files_of_the_best_are_kept(keep, steps):
    result = scored([3, 9, 1, 3, 4, 2], f"checkpoint.keep_best={keep}")
    kept = sorted(result.run_dir.glob("checkpoints/best-*"))
    assert [stored_policy(path).step for path in kept] == steps
    assert result.policy_step == 20


def test_the_gate_plays_the_chosen_policy():
    options = (*AGENTS["sac"], "backend=torch")
    result = train(*options)
    assert result.policy_step < 60
    then = train(*options, "eval.every=0", f"train.steps={result.policy_step}").gate
    assert (result.gate.mean, result.gate.upper) == (then.mean, then.upper)
    assert result.gate != train(*options, "eval.every=0").gate


def test_evaluation_explores_only_when_asked_and_then_repeatably():
    options = (*env("Spaces"), "exploration.end=1", "train.steps=1", "gate.episodes=20")
    greedy = train(*options, "+env.kwargs.observations=discrete", "agent.hidden=[1]").gate
    first, second = (train(*options, "eval.deterministic=false").gate for _ in range(2))
    assert greedy.lower == greedy.upper
    assert first == second
    assert first.mean == pytest.approx(-2 / 3, abs=0.25)


def test_a_result_names_the_policy_that_an_earlier_invocation_stored():
    options = (*env("Faulty"), "eval.every=0", "run.dir=run")
    stopped = train(*options, callbacks=[signal_at(20)])
    result = train(*options, "train.steps=99")
    assert result.exit_code == 4
    assert (result.policy_step, result.policy_sha256) == (20, stopped.policy_sha256)
