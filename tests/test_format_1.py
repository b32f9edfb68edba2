"""Run folders of format version 1 must always load and resume. Never write the fixtures again."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import rlpipe
from support.commands import call, result_in

FIXTURES = Path(__file__).parent / "fixtures" / "format-1"


@pytest.mark.parametrize(
    ("agent", "features", "actions"),
    [("dqn", 4, [0, 1, 1]), ("sac", 3, [-0.3505419, 0.1307997, 0.0746577])],
)
def test_its_policy_acts_as_it_did(agent, features, actions, backend):
    policy = rlpipe.load_policy(FIXTURES / agent, backend=backend)
    taken = [policy.act([value] * features) for value in (-1, 0.3, 1)]
    assert np.ravel(taken) == pytest.approx(actions, abs=1e-4)


@pytest.mark.parametrize("agent", ["dqn", "sac"])
def test_it_resumes_from_its_last_checkpoint(agent):
    shutil.copytree(FIXTURES / agent, "run")
    before = result_in("run")["episodeRewards"]
    code, out, err = call("resume", "run")
    assert (code, "Continuing from step 75" in out, "Going back" in err) == (0, True, False)
    after = result_in("run")
    assert (after["totalTransitions"], after["summary"]["totalUpdates"]) == (100, 80)
    assert after["episodeRewards"][: len(before)] == before
