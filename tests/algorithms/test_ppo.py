import math

import numpy as np
import pytest

import rlpipe
from rlpipe.algorithms.ppo import reference as ppo
from rlpipe.algorithms.ppo.agent import OnPolicyAgent, advantages
from rlpipe.algorithms.ppo.network import sample
from rlpipe.store.journal import read_records
from support.learning_tasks import chosen
from support.training import Recorder, env, signal_at, train


def test_advantages_stay_within_an_environment_and_an_episode():
    errors = np.array([1.0, 10, 2, 20, 4, 40])  # two environments, taking turns
    decay = np.array([0.5, 0, 0.5, 0.5, 0.5, 0.5])
    assert advantages(errors, decay, envs=2).tolist() == [3, 10, 4, 40, 4, 40]


@pytest.mark.parametrize(("ticks", "envs"), [(1, 5), (300, 1), (128, 4), (129, 3)])
def test_advantages_are_those_of_a_loop_over_the_rows(ticks, envs):
    rng, rows = np.random.default_rng(0), ticks * envs
    errors, decay = rng.normal(size=rows), 0.999 * (rng.random(rows) > 0.005)
    sums = [*errors, *[0] * envs]
    for row in reversed(range(rows)):
        sums[row] += decay[row] * sums[row + envs]
    assert advantages(errors, decay, envs) == pytest.approx(sums[:rows], abs=1e-5)


def test_next_values_are_those_of_the_next_observations(monkeypatch, backend):
    assess, kinds = OnPolicyAgent._assess, set()

    def compared(agent, batch, action):
        found = assess(agent, batch, action)
        for row, goes_on in enumerate(agent.replay.continues):
            kinds.add((bool(goes_on), bool(batch.discount[row])))
            if batch.discount[row]:
                alone = batch.next_observation[[row]], action[[row]]
                expected = agent.learner.log_probs_and_values(*alone)[1, 0]
                assert found[2][row] == pytest.approx(expected, abs=1e-5)
        return found

    monkeypatch.setattr(OnPolicyAgent, "_assess", compared)
    sizes = ("env.num_envs=3", "agent.rollout_steps=60", "train.steps=200", "env.step_limit=5")
    train("agent=ppo", "agent.epochs=1", f"backend={backend}", *sizes)
    assert kinds == {(True, True), (False, True), (False, False)}  # went on, cut off, terminated


@pytest.mark.parametrize(
    ("terminate_at", "expected"),
    # With V(s) = s, the errors are 1.5, 2, and then 2.5 when cut off or 1 when terminated.
    [("null", [2.15625, 3.625, 4.5, 1.5]), (3, [2.0625, 3.25, 3, 1.5])],
)
def test_value_targets_bootstrap_only_past_a_cut(monkeypatch, terminate_at, expected):
    seen = []
    monkeypatch.setattr(
        ppo.Learner, "log_probs_and_values", lambda _, x, action: [0 * x[:, 0], x[:, 0]]
    )
    monkeypatch.setattr(ppo.Learner, "update", lambda _, batch: seen.append(batch) or {"loss": 0.0})
    options = ("agent.discount=0.5", "agent.gae_lambda=0.5", "agent.epochs=1", "backend=torch")
    sizes = ("env.num_envs=2", "agent.rollout_steps=8", "train.steps=8", "train.warmup_steps=0")
    train("agent=ppo", *env("Counter", terminate_at=terminate_at), *options, *sizes)
    assert sorted(seen[0].target) == sorted(expected * 2)


def test_a_rollout_and_the_warm_up_are_whole_ticks():
    heard = Recorder()
    sizes = ("env.num_envs=4", "agent.rollout_steps=18", "agent.epochs=3")
    result = train("agent=ppo", *sizes, callbacks=[heard])
    assert [event.total_steps for event in heard.events("on_step") if event.did_train] == [32, 52]
    assert result.summary.total_updates == 2 * 3 * (20 // 8)


def test_samples_follow_the_distribution():
    rng, logits = np.random.default_rng(0), np.float32([0, math.log(3), 9, 9, -99])
    picks = sample(np.tile(logits, (4000, 1)), [2, 3], rng)
    assert picks.mean(axis=0) == pytest.approx([0.75, 0.5], abs=0.03)
    points = sample(np.float32([[3, math.log(2)]] * 4000), [], rng)
    assert (points.mean(), points.std()) == pytest.approx((3, 2), abs=0.1)


@pytest.mark.parametrize("task", [env("Walk", offset=50), env("Sides")], ids=["floats", "bytes"])
def test_a_round_begins_with_the_probabilities_that_the_policy_acted_by(monkeypatch, task):
    acted, learned = [], []
    act, update = ppo.Actor.act_batch, ppo.Learner.update

    def spy_on_acting(actor, observations, rng):
        actions = act(actor, observations, rng)
        acted.extend(actor.output(observations).log_softmax(1)[[0, 1], actions].tolist())
        return actions

    monkeypatch.setattr(ppo.Actor, "act_batch", spy_on_acting)
    monkeypatch.setattr(
        ppo.Learner, "update", lambda own, batch: learned.append(batch) or update(own, batch)
    )
    sizes = ("env.num_envs=2", "agent.rollout_steps=8", "agent.epochs=1", "train.steps=32")
    only_training = ("train.warmup_steps=0", "eval.every=0", "gate.episodes=0", "run.dir=run")
    options = ("agent=ppo", "backend=torch", "env.normalize_observations=true", *task)
    train(*options, *sizes, *only_training, callbacks=[signal_at(12)])
    train(*options, *sizes, *only_training)
    assert np.sort([batch.log_prob for batch in learned]) == pytest.approx(
        np.sort(np.reshape(acted, (4, 8))), abs=1e-6
    )


def logged(result, name):
    records, _ = read_records(result.run_dir / "metrics.jsonl")
    return [record["metrics"][name] for record in records if name in record["metrics"]]


def test_no_round_moves_the_policy_beyond_target_kl(backend):
    options = ("agent=ppo", "agent.rollout_steps=16", "agent.step_size=0.1", f"backend={backend}")
    free, held = (train(*options, f"agent.target_kl={limit}") for limit in ("null", 0.001))
    assert 0 < max(logged(held, "step/kl")) <= 0.001 < max(logged(free, "step/kl"))
    assert held.summary.total_updates < free.summary.total_updates == 3 * 10 * 2


def test_without_a_limit_the_kl_of_some_rows_is_near_that_of_all():
    sizes = ("env.num_envs=4", "agent.rollout_steps=1024", "train.steps=1040", "eval.every=0")
    options = ("agent=ppo", "agent.epochs=2", "train.batch_size=64", "agent.step_size=0.01", *sizes)
    some, every = (train(*options, f"agent.target_kl={limit}") for limit in ("null", 1000))
    assert some.weights_sha256 == every.weights_sha256
    assert logged(some, "step/kl")[-1] == pytest.approx(logged(every, "step/kl")[-1], rel=0.3)


@pytest.mark.slow
def test_on_its_defaults_it_stays_solved():
    every_round = ("train.steps=102400", "eval.every=2048", "eval.episodes=1", "env.num_envs=16")
    quiet = ("train.log_frequency=0", "gate.episodes=0", "tracking.enabled=false", "seed=0")
    result = rlpipe.train(["agent=ppo", *chosen("Lock"), *every_round, *quiet])
    assert logged(result, "eval/return")[15:] == [8] * 35
