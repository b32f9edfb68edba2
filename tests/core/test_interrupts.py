import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from rlpipe.core.errors import Interrupted
from rlpipe.core.interrupts import SIGNALS, catching_signals
from support.training import train


@pytest.mark.parametrize("number", SIGNALS)
def test_a_signal_waits_for_a_check_and_the_old_handler_comes_back(number):
    before = signal.getsignal(number)
    with catching_signals() as outer:
        outer.check()
        signal.raise_signal(number)
        with catching_signals() as inner, pytest.raises(Interrupted, match="signal"):
            inner.check()
    assert signal.getsignal(number) is before


def test_a_time_limit_ends_with_its_run():
    with catching_signals() as shared:
        result = train("train.max_seconds=1e-9")
        shared.check()
    assert (result.exit_code, result.stop_reason) == (75, "max_seconds")


def test_training_works_outside_the_main_thread():
    with ThreadPoolExecutor() as pool:
        assert pool.submit(train).result().exit_code == 0
