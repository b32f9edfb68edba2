from pathlib import Path

import numpy as np
import pytest

import rlpipe
from rlpipe.store.policy_file import write_policy
from support.algorithms import stored_policy
from support.commands import finish, refusal, result_in, start
from support.training import EVERY_AGENT, env, last_checkpoint, outcome, signal_at, tiny, train

KEEP = ("weights.persist=mine", "env.normalize_observations=true")
STORED = Path("weights/mine")


@pytest.mark.parametrize("agent", ["dqn", "sac", "ppo"])
def test_the_next_run_begins_with_the_policy_its_normaliser_and_the_critics(agent):
    first = train(*EVERY_AGENT[agent], *KEEP, "backend=fused")
    assert (first.weights_loaded, first.weights_persisted) == (False, True)
    assert stored_policy(STORED).sha256 == first.policy_sha256
    second = train(*EVERY_AGENT[agent], *KEEP, "seed=1", "train.steps=1", "backend=torch")
    assert [result_in(second.run_dir)[key] for key in ("weightsLoaded", "weightsPersisted")] == [
        True,
        True,
    ]

    before, after = (last_checkpoint(result)["agent"] for result in (first, second))
    policy = stored_policy(first.run_dir / "policy.npz")
    assert after["observation_moments"]["count"] == policy.observation_moments["count"] + 1
    for name in after["learner"].keys() - {"rng"}:
        expected = policy.weights if name == "actor" else before["learner"][name]["weights"]
        for group in ("weights", "target"):
            assert all(
                np.array_equal(x, expected[k]) for k, x in after["learner"][name][group].items()
            )


def test_the_fields_are_absent_when_it_is_off():
    assert not {"weightsLoaded", "weightsPersisted"} & result_in(train().run_dir).keys()


@pytest.mark.parametrize("keeps_checkpoints", [True, False])
@pytest.mark.slow
def test_a_resumed_run_is_not_moved_by_what_was_stored_meanwhile(keeps_checkpoints):
    train(*KEEP, "seed=1")
    stored = STORED.read_bytes()
    stopped = train(*KEEP, "run.dir=run", callbacks=[signal_at(33)])
    assert (stopped.weights_persisted, STORED.read_bytes()) == (False, stored)
    whole = train(*KEEP)
    for path in () if keeps_checkpoints else Path("run/checkpoints").iterdir():
        path.unlink()
    assert outcome(train(*KEEP, "run.dir=run")) == outcome(whole)


@pytest.mark.slow
def test_repeating_a_finished_run_stores_nothing():
    train(*KEEP, "run.dir=run")
    later = train(*KEEP, "seed=1")
    train(*KEEP, "run.dir=run")
    Path("run/policy.npz").unlink()  # nor does repairing it
    train(*KEEP, "run.dir=run")
    assert stored_policy(STORED).sha256 == later.policy_sha256


def test_a_diverged_run_stores_nothing():
    result = train(*KEEP, *env("Faulty", at=50), "eval.episodes=1")
    assert (result.exit_code, result.weights_persisted, STORED.exists()) == (4, False, False)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["agent.hidden=[9]"], "agent.hidden is [8] there, and [9] here"),
        (["env.normalize_observations=false"], "env.normalize_observations is True there"),
        (EVERY_AGENT["ppo"], "the agent is dqn there, and ppo here"),
        (["weights.persist=../mine"], "plain name"),
        (["weights.dir=weights/mine"], "cannot write"),
    ],
)
def test_weights_that_do_not_fit_are_refused(overrides, message):
    train(*KEEP)
    assert message in refusal("train", *tiny(*KEEP, *overrides))


def test_a_damaged_file_is_refused_and_kept():
    train(*KEEP)
    STORED.write_bytes(STORED.read_bytes()[:-40])
    assert "damaged" in refusal("train", *tiny(*KEEP))


@pytest.mark.slow
def test_jobs_at_once_leave_one_jobs_weights_whole():
    jobs = [start("train", *tiny(*KEEP, f"seed={n}", f"run.dir={n}")) for n in range(4)]
    assert [finish(job).code for job in jobs] == [0] * 4
    assert stored_policy(STORED).sha256 in {result_in(str(n))["policySha256"] for n in range(4)}
    assert rlpipe.load_policy(STORED).act([0, 0]) in (0, 1)


def test_a_run_killed_as_it_stores_its_weights_never_undoes_a_later_one(monkeypatch):
    def write_and_die(*arguments, **beside):
        write_policy(*arguments, **beside)
        raise SystemError("as if killed")

    first = "weights.persist=mine", "run.dir=first"
    with monkeypatch.context() as patch, pytest.raises(SystemError):  # noqa: PT012
        patch.setattr("rlpipe.shipping.persisted.write_policy", write_and_die)
        train(*first)
    assert train("weights.persist=mine", "seed=1").weights_loaded
    stored = Path("weights/mine").read_bytes()
    assert train(*first).status == "finished"
    assert Path("weights/mine").read_bytes() == stored
