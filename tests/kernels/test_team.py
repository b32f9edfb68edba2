"""Threads change no bit, rest when idle, and survive forks and signals."""

import os
import threading
import time
from dataclasses import replace

import numpy as np
import pytest

from rlpipe.algorithms.blueprint import Blueprint
from rlpipe.algorithms.ppo.rollout import Minibatch
from rlpipe.core.machine import usable_cores
from rlpipe.core.protocols import Batch
from rlpipe.core.trees import flatten
from rlpipe.kernels import team
from support import algorithms
from support.training import Recorder, outcome, signal_at, train

WIDE = Blueprint(70, 3, (200, 130), 300, 1e-3, 1.0, "norm", 0.5)  # no size is of whole tiles
WIDE_RUN = ("agent.hidden=[256,256]", "train.batch_size=64")


def learned(agent, blueprint=WIDE):
    """The bytes of the learner's state and metrics after a few updates."""
    rng, size = np.random.default_rng(0), blueprint.batch_size
    seen, following = rng.standard_normal((2, size, blueprint.features), np.float32)
    numbers, action = rng.random((3, size), np.float32), rng.random((size, 3), np.float32)
    action = rng.integers(3, size=size) if agent == "rainbow" else action
    batch = Batch(seen, action, numbers[0], following, numbers[1])
    learner = algorithms.learner("fused", agent, blueprint)
    state = learner.state_dict()
    state["actor"]["weights"]["1.bias"][:100] = -9  # dead units turn a gradient's product around
    learner.load_state_dict(state)
    metrics = []
    for _ in range(3):
        metrics.append(
            learner.update(Minibatch(seen, action, *numbers) if agent == "ppo" else batch)
        )
        learner.sync_target()
    arrays = flatten(learner.state_dict()).values()
    return metrics, [array.tobytes() for array in arrays if isinstance(array, np.ndarray)]


def helpers():
    return [thread for thread in threading.enumerate() if thread.name == "rlpipe-kernels"]


def wait_until_asleep():
    for _ in range(6000):
        time.sleep(0.01)
        if team._board[team._SLEEPERS] == len(helpers()):
            return
    pytest.fail("A helper never slept.")


def cpu_seconds_at_rest(helper):
    wait_until_asleep()
    time.sleep(0.05)
    return time.clock_gettime(time.pthread_getcpuclockid(helper.ident))


@pytest.mark.parametrize(
    ("agent", "activation"), [("sac", "relu"), ("rainbow", "relu"), ("ppo", "relu"), ("td3", "elu")]
)
def test_any_number_of_threads_gives_the_same_bits(agent, activation):
    blueprint = replace(WIDE, activation=activation)
    alone = learned(agent, blueprint)
    for count in (2, 3, 19):
        with team.threads(count):
            wait_until_asleep()  # or the work is over before they have started
            assert learned(agent, blueprint) == alone


@pytest.mark.skipif(not hasattr(time, "pthread_getcpuclockid"), reason="needs threads' clocks")
def test_an_idle_helper_sleeps_until_there_is_wide_work():
    with team.threads(2):
        (helper,) = helpers()
        asleep = cpu_seconds_at_rest(helper)
        learned("sac", replace(WIDE, features=3, hidden=(64, 64), batch_size=100))
        assert cpu_seconds_at_rest(helper) == asleep
        learned("sac")
        assert cpu_seconds_at_rest(helper) > asleep
    assert not helpers()


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_works_alone_or_with_a_team_of_its_own():
    with team.threads(2):
        wait_until_asleep()
        expected = learned("sac")
        if not (child := os.fork()):
            status = 1
            try:
                alone = learned("sac")
                with team.threads(2):
                    status = int(not (helpers() and alone == learned("sac") == expected))
            finally:
                os._exit(status)
        assert learned("sac") == expected
    assert os.waitpid(child, 0)[1] == 0


def test_an_exception_dismisses_the_helpers():
    with pytest.raises(KeyboardInterrupt), team.threads(3):
        raise KeyboardInterrupt
    assert not helpers()


@pytest.mark.slow
def test_a_run_has_a_thread_a_core_at_most_and_resumes_to_the_weights_of_one(caplog):
    counts = set()
    watch = Recorder(lambda hook, _: hook == "on_evaluation" and counts.add(len(helpers())))
    options = *WIDE_RUN, f"threads={usable_cores() + 1}", "run.dir=run"
    train(*options, callbacks=[signal_at(33), watch])
    assert (counts, helpers()) == ({usable_cores() - 1}, [])
    assert outcome(train(*options)) == outcome(train(*WIDE_RUN))
    assert "threads" not in caplog.text


@pytest.mark.skipif(usable_cores() < 2, reason="one core gets no helper")
def test_threads_that_a_small_network_cannot_use_get_a_warning(caplog):
    train("threads=2")
    assert caplog.text.count("threads: little or no effect") == 1
