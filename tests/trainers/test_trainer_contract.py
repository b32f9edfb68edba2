"""What holds for every trainer, whatever it gains beyond that."""

import signal
import sys

import numpy as np
import onnxruntime
import pytest

import rlpipe
from rlpipe.config.trainer_keys import KINDS
from support import models, sb3
from support.commands import call, refusal
from support.training import Recorder, outcome, tiny, train

COPY = "import shutil,sys;shutil.copy(*sys.argv[1:])"
EACH = {
    "builtin": (),
    "sb3": sb3.CASES["PPO"],
    "function": ("trainer=function", "trainer.target=support.loops:network"),
    "script": (
        *("trainer=script", "trainer.policy_file=policy.onnx"),
        f"trainer.command=[{sys.executable},-c,'{COPY}',{{here}}/walk.onnx,policy.onnx]",
    ),
    "fixed": ("trainer=fixed", "trainer.target=walk.onnx"),
}


@pytest.fixture(params=KINDS)
def keys(request):
    models.linear()
    return EACH[request.param]


@pytest.mark.slow
def test_its_policy_is_gated_stored_and_exported(keys):
    result = train(*keys, "run.dir=run", "gate.min_return=13")
    assert (result.exit_code, result.gate.verdict) == (3, "failed")
    assert rlpipe.evaluate("run", trust_code=True).mean == result.gate.mean
    assert call("export", "run", "--out", "exported.onnx").code == 0
    batch = np.random.default_rng(0).uniform(-1, 1, (20, 2)).astype(np.float32)
    session, policy = onnxruntime.InferenceSession("exported.onnx"), rlpipe.load_policy("run")
    assert list(session.run(["action"], {"observation": batch})[0]) == list(map(policy.act, batch))
    assert train(*keys, "run.dir=run", "gate.min_return=-99").exit_code == 0


@pytest.mark.slow
def test_a_repeat_ends_an_interrupted_run_as_one_left_alone_and_then_trains_nothing(keys):
    def interrupt(hook, event):
        if hook == "on_training_start":
            signal.raise_signal(signal.SIGUSR1)

    whole = outcome(train(*keys))
    assert train(*keys, "run.dir=run", callbacks=[Recorder(interrupt)]).exit_code == 75
    assert outcome(train(*keys, "run.dir=run")) == whole
    assert outcome(train(*keys, "run.dir=run", callbacks=[heard := Recorder()])) == whole
    assert [hook for hook, _ in heard.heard] == ["on_training_end"]


def test_it_is_compared_with_any_other(keys):
    result = train(*keys, "run.dir=own")
    train("trainer=fixed", "trainer.target=random", "run.dir=chance")
    assert result.gate.mean in [group.iqm for group in rlpipe.compare("own", "chance").groups]


def test_a_key_of_another_trainer_is_refused(keys):
    key, named = ("agent.discount=0.5", "trainer.kwargs") if keys else ("trainer.policy=x", "sb3")
    assert named in refusal("train", *tiny(*keys, key))
