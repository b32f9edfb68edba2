"""A process that trains many runs lets go of each before the next."""

import gc
from pathlib import Path

import pytest

from support.commands import call
from support.leftovers import COUNT_RUNS
from support.sweeps import sweep_file
from support.training import tiny, train


@pytest.fixture(autouse=True)
def no_chance_collections():
    gc.collect()
    gc.disable()
    yield
    gc.enable()


def counts():
    return [int(path.read_text()) for path in Path().rglob("in_memory")]


@pytest.mark.slow
def test_in_a_grid():
    assert call("train", "-m", *tiny("run.dir=grid", "seed=range(3)", COUNT_RUNS)).code == 0
    assert counts() == counts()[:1] * 3


@pytest.mark.slow
def test_in_a_loop_whose_buffers_are_large():
    for _ in range(3):
        train("replay.capacity=5000000", COUNT_RUNS)
    assert counts() == counts()[:1] * 3


@pytest.mark.slow
def test_in_a_sweeps_worker():
    assert call("sweep", sweep_file([COUNT_RUNS], rungs=1)).code == 0
    assert counts() == [1] * 6
