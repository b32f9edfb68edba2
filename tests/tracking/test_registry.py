"""Publishing, against a real store and a real model server."""

import json
import os
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.request import ProxyHandler, Request, build_opener

import mlflow
import numpy as np
import pytest

import rlpipe
from rlpipe.store.run_folder import RunFolder
from rlpipe.tracking.ui import server_environment
from support.choosy import Strict, choosy, parts
from support.commands import call, refusal, result_in
from support.ports import free_port
from support.processes import ending, shell, until
from support.tracking import new_store, tracked
from support.training import EVERY_AGENT, Recorder, tiny

PUBLISH = ("publish.model_name=walker", "gate.baseline=models:/walker@champion", "gate.margin=99")
EXAMPLE = Path(__file__).parents[2] / "examples" / "promote-nightly.sh"


def champion(store, name="walker"):
    return int(store.get_registered_model(name).aliases["champion"])


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ((), "needs tracking.enabled=true"),
        (("publish.alias=latest",), "not `latest`"),
        (("publish.model_name=a/b",), "cannot hold"),
        (("tracking.enabled=true", "gate.episodes=0"), "without asking gate.baseline"),
        (
            ("tracking.enabled=true", "gate.episodes=0", "gate.baseline=null", "gate.min_return=1"),
            "gate.min_return",
        ),
    ],
)
def test_what_could_not_be_published_is_refused_at_once(overrides, message):
    assert message in refusal("train", *tiny(*PUBLISH, *overrides))


@pytest.mark.slow
def test_a_silent_registry_is_not_taken_for_no_baseline():
    silent = f"tracking.uri=http://127.0.0.1:{free_port()}"
    assert "does not answer" in refusal("train", *tracked(*PUBLISH, silent))


@pytest.mark.slow
def test_only_a_run_that_exits_0_moves_the_alias_and_only_once():
    store = new_store()
    first = tracked(*PUBLISH, "run.dir=first")
    code, out, err = call("train", *first)
    assert (code, err.count("\n"), champion(store)) == (0, 1, 1)
    assert call("train", *first, "publish.alias=staging").code == 0
    assert "did not exist yet" in out

    second = tracked(*PUBLISH, "seed=1")
    assert call("train", *second, "gate.min_return=99").code == 3
    broken = Recorder(lambda hook, event: 1 / (hook != "on_training_end"))
    with pytest.raises(ZeroDivisionError):
        rlpipe.train(second, [broken])
    assert champion(store) == 1

    typo = tracked(*PUBLISH, "gate.baseline=models:/wlaker@champion")
    for folder in ("run.dir=new", "run.dir=run"):
        code, _, err = call("train", *typo, "seed=1", folder)
        assert (code, "Did you mean models:/walker@champion?" in err) == (2, True)

    assert call("train", *second).code == 0
    assert result_in("run")["gate"]["baseline"]["found"] == "models:/walker/1"
    assert "earlier, as version 1" in call("train", *first).out
    Path("first/policy.npz").unlink()
    assert (call("train", *first).code, result_in("first")["published"]["version"]) == (0, 1)
    assert champion(store) == result_in("run")["published"]["version"] == 2

    gate = json.loads(call("eval", "models:/walker/1", "--trust-code", "gate.baseline=null").out)
    assert gate["mean"] == result_in("first")["gate"]["mean"]
    assert f"{gate['mean']:.1f}" in store.get_model_version("walker", "1").description

    Path("run/result.json").unlink()  # as if killed just after publishing
    RunFolder("run").write_manifest({"published": []})
    assert call("train", *second).code == 0
    assert len(store.search_model_versions()) == 2


@pytest.mark.slow
def test_the_model_gives_the_policys_actions_in_process_and_over_http():
    store = new_store()
    far = ("env.normalize_observations=true", "+env.kwargs.offset=1000")
    rlpipe.train(tracked(*EVERY_AGENT["sac"], *far, *PUBLISH))
    seen = np.float32(np.random.default_rng(0).normal([1000, 0], 1, (5, 2)))
    address = "models:/walker@champion"
    expected = np.array([rlpipe.load_policy("run").act(row) for row in seen])
    assert np.array_equal(rlpipe.load_policy(address).act(seen[0]), expected[0])

    model = mlflow.pyfunc.load_model(store.get_model_version_download_uri("walker", "1"))
    assert model.predict(seen) == pytest.approx(expected, abs=1e-4)
    assert model.metadata.signature.inputs.inputs[0].shape == (-1, 2)
    (requirements,) = Path("mlruns").rglob("requirements.txt")
    pinned = [line.split("==") for line in requirements.read_text().split()]
    assert [name for name, _ in pinned] == ["mlflow", "numpy", "onnxruntime"]

    with served(store, address) as predict:
        assert np.array(predict(seen.tolist())) == pytest.approx(expected, abs=1e-4)


@pytest.mark.slow
def test_a_served_model_with_a_mask_a_memory_and_mixed_actions_plays_whole_episodes():
    store, task = new_store(), choosy("Strict", actions="nested")
    rlpipe.train(
        tracked(*EVERY_AGENT["ppo"], *task, "env.action_mask=true", "agent.memory=4", *PUBLISH)
    )
    env, policy = Strict(actions="nested"), rlpipe.load_policy("run")
    with served(store, "models:/walker@champion") as predict:
        for seed in range(3):
            policy.reset()
            (observation, info), state, ends = env.reset(seed=seed), [[0.0] * 4], [False]
            while not any(ends):
                mask = info["action_mask"].astype(bool).tolist()
                given = {
                    "observation": [observation.tolist()],
                    "action_mask": [mask],
                    "state": state,
                }
                answer, action = predict(given), policy.act(observation, mask=mask)
                expected = np.hstack([np.ravel(own) for _, own in parts(env.action_space, action)])
                assert answer["action"][0] == pytest.approx(expected, abs=1e-4)
                state, (observation, _, *ends, info) = answer["next_state"], env.step(action)


@contextmanager
def served(store, address):
    """Yields a function from a request's inputs to the predictions of `mlflow models serve`."""
    port, environment = free_port(), server_environment()
    environment["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{environment['PATH']}:/bin"
    environment["MLFLOW_TRACKING_URI"] = store.tracking_uri
    serve = f"mlflow models serve -m {address} --env-manager local -h 127.0.0.1 -p {port}"
    opener, headers = build_opener(ProxyHandler({})), {"Content-Type": "application/json"}

    def is_up():
        assert server.poll() is None
        with suppress(OSError), opener.open(f"http://127.0.0.1:{port}/ping"):
            return True

    def predict(inputs):
        body = json.dumps({"inputs": inputs}).encode()
        with opener.open(Request(f"http://127.0.0.1:{port}/invocations", body, headers)) as reply:
            return json.load(reply)["predictions"]

    command = [sys.executable, "-m", *serve.split()]
    with ending(subprocess.Popen(command, env=environment, start_new_session=True)) as server:
        until(is_up)
        yield predict


@pytest.mark.slow
def test_the_nightly_example_promotes_and_then_keeps_a_better_champion():
    store = new_store()
    Path(".venv").symlink_to(sys.prefix)
    assert shell(f"{EXAMPLE} seed=1").returncode == 0
    worse = shell(f"{EXAMPLE} seed=1 run.dir=next train.steps=9 gate.min_return=null")
    assert (worse.returncode, champion(store, "cartpole")) == (3, 1)
