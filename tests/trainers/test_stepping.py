"""What holds for every trainer whose single steps the run sees, tried without the pipeline."""

from pathlib import Path

import pytest

import rlpipe
from rlpipe.core.files import read_archive, write_archive
from rlpipe.core.interrupts import Interrupt
from rlpipe.core.policy import sha256
from support.trainers import TRAINERS, train, untrained
from support.training import Recorder, outcome, signal_at

pytestmark = pytest.mark.parametrize("name", TRAINERS)


class BareRun:
    """A `Run` with no duties, which stops the trainer at `stop` steps."""

    record_interval = 1

    def __init__(self, stop, heard=()):
        self.interrupt, self.heard, self._stop = Interrupt(), list(heard), stop

    @property
    def steps(self):
        return len(self.heard)

    @property
    def episodes(self):
        return sum(step.episode_return is not None for step in self.heard)

    def record(self, step):
        self.heard.append(step)

    def log(self, metrics):
        pass

    def keep_going(self):
        return self.steps < self._stop

    def next_duty(self):
        raise AssertionError("only asynchronous workers ask")


def test_it_reports_each_step_with_its_episodes_sums_and_returns_when_told(name):
    with untrained(name) as (trainer, _):
        trainer.train(run := BareRun(100))
    assert 100 <= run.steps < 107
    ended = [step for step in run.heard if step.episode_return is not None]
    assert sum(step.number for step in ended) in range(run.steps - 3 * 12, run.steps + 1)
    assert all(isinstance(step.info, dict) for step in run.heard)
    assert all("loss" in update for step in run.heard for update in step.updates)
    assert run.heard[-1].updates


def test_its_state_is_plain_data_and_all_there_is_to_it(name):
    with untrained(name) as (whole, _), untrained(name) as (first, _), untrained(name) as (then, _):
        whole.train(straight := BareRun(80))
        first.train(begun := BareRun(41))
        write_archive(Path("state.npz"), {"state": first.state_dict()}, 1)
        if first.replay:
            then.replay.restore_rows(0, first.replay.rows(0, first.replay.added))
        then.load_state_dict(read_archive(Path("state.npz"), 1)["state"])
        then.train(continued := BareRun(80, begun.heard))
        assert [step.reward for step in continued.heard] == [step.reward for step in straight.heard]
        assert sha256(then.weights()) == sha256(whole.weights()) != sha256(first.weights())


def test_later_training_changes_neither_a_policy_nor_weights_that_it_gave(name):
    with untrained(name) as (trainer, _):
        policy, weights = trainer.policy(0), trainer.weights()
        before = repr(policy.state_dict()), sha256(weights)
        trainer.train(BareRun(60))
        assert (repr(policy.state_dict()), sha256(weights)) == before
        assert trainer.policy(60).sha256 != policy.sha256


@pytest.mark.slow
def test_it_is_evaluated_gated_interrupted_and_resumed_exactly(name):
    whole = train(name, callbacks=[heard := Recorder()])
    assert len(heard.events("on_evaluation")) == 3
    assert (whole.gate.episodes, whole.exact) == (4, True)
    assert train(name, "run.dir=run", callbacks=[signal_at(33)]).exit_code == 75
    assert outcome(train(name, "run.dir=run")) == outcome(whole)
    assert train(name, "eval.every=0", "checkpoint.every=9").weights_sha256 == whole.weights_sha256


def test_a_callback_stops_it(name):
    stop = Recorder(lambda hook, _: rlpipe.STOP if hook == "on_evaluation" else None)
    result = train(name, callbacks=[stop])
    assert (result.stop_reason, result.total_transitions < 27) == ("callback", True)
