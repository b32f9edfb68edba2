"""Users' own parts: the package in examples/munchausen, and the ways to get one wrong."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

import rlpipe
from support.commands import call, mishap, refusal, result_in, spawn
from support.sweeps import report
from support.training import EVERY_AGENT, outcome, signal_at, tiny, train

PACKAGE = Path(__file__).parents[1] / "examples" / "munchausen"
PARTS = {
    "agent": (
        "+agent._target_=munchausen.agent.Munchausen",
        "+agent.temperature=0.5",
        "+agent.weight=0.9",
    ),
    "actor": ("+agent._target_=support.plugins.Contrary",),
    "network": ("agent.network={_target_:munchausen.parts.normalized_layer,width:4}",),
    "replay": ("+replay._target_=munchausen.parts.WithLatest", "+replay.latest=2"),
    "exploration": ("+exploration._target_=munchausen.parts.Persistent", "+exploration.steps=9"),
}


@pytest.fixture
def importable(monkeypatch):
    shutil.copytree(PACKAGE / "munchausen", "site/munchausen")  # without its search path plug-in
    monkeypatch.syspath_prepend("site")


@pytest.mark.parametrize("part", PARTS)
@pytest.mark.slow
def test_each_part_changes_the_run_and_resumes_exactly(importable, part):
    own = (*PARTS[part], "backend=torch", "exploration.decay=40")
    state = torch.get_rng_state()
    whole = train(*own)
    assert whole.weights_sha256 != train(*own[-2:]).weights_sha256
    assert train(*own, "run.dir=run", callbacks=[signal_at(33)]).exit_code == 75
    assert "--trust-code" in refusal("resume", "run")
    assert outcome(train(*own, "run.dir=run")) == outcome(whole)
    assert torch.equal(torch.get_rng_state(), state)


@pytest.mark.parametrize("agent", ["sac", "ppo", "async_q"])
def test_a_network_fits_any_agent(importable, agent):
    result = train(*EVERY_AGENT[agent], *PARTS["network"])
    assert result.backend_reason == "agent.network needs it"
    code, out, _ = call("eval", result.run_dir, "--trust-code")
    assert (code, json.loads(out)["mean"]) == (0, result.gate.mean)


@pytest.mark.parametrize(
    ("part", "deterministic", "needs_trust"),
    [
        *[(part, True, part in ("actor", "network")) for part in PARTS],
        ("exploration", False, True),
    ],
)
def test_a_policy_imports_code_only_if_trusted(importable, part, deterministic, needs_trust):
    folder, seen = train(*PARTS[part], "train.steps=12").run_dir, np.zeros(2)
    assert rlpipe.load_policy(folder, trust_code=True).act(seen, deterministic) in (0, 1)
    if needs_trust:
        with pytest.raises(rlpipe.ConfigError, match="trust_code=True"):
            rlpipe.load_policy(folder).act(seen, deterministic)
    else:
        assert rlpipe.load_policy(folder).act(seen, deterministic) in (0, 1)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ((*PARTS["agent"], "+agent.wieght=1"), "wieght"),
        ((*PARTS["agent"], "agent.double=true"), "no use for agent.double"),
        ((*PARTS["agent"], "backend=fused"), "lacks agent._target_"),
        ((*PARTS["replay"], "replay=prioritized"), "replay=uniform"),
        ((*EVERY_AGENT["ppo"], *PARTS["exploration"]), "exploration._target_"),
        ((*EVERY_AGENT["ppo"], *PARTS["replay"]), "replay._target_"),
        ((*EVERY_AGENT["async_q"], *PARTS["agent"]), "agent._target_: agent=async_q"),
        (("+replay._target_=munchausen.Missing",), "cannot create munchausen.Missing"),
        (("+exploration._target_=builtins.repr",), "no rlpipe.plugins.Exploration"),
        (("agent.network={_target_:nowhere.Net}",), "cannot create nowhere.Net"),
        (("agent.network={_target_:builtins.list}",), "no torch.nn.Module"),
        (("agent.network={_target_:a.B,api_key:hunter22}",), "cannot be a secret"),
        (("agent.network=resnet",), "auto, mlp, cnn"),
        (("+agent.temperature=1",), "agent.temperature is not a config key"),
    ],
)
def test_a_part_that_does_not_fit_is_refused(importable, overrides, message):
    assert message in refusal("train", *tiny(*overrides))


@pytest.mark.slow
def test_the_installed_example_trains_resumes_and_sweeps(monkeypatch):
    shutil.copytree(PACKAGE, "source")
    install = ["install", "--quiet", "--no-deps", "--target", "site", "./source"]
    subprocess.run([sys.executable, "-m", "pip", *install], check=True)
    monkeypatch.setenv("PYTHONPATH", str(Path("site").resolve()), prepend=":")
    assert "agent=munchausen" in spawn("list").out

    short = ["train.steps=300", "train.warmup_steps=50", "eval.every=150", "gate.episodes=2"]
    base = ["+exp=cartpole_munchausen", *short, "agent.weight=0.5", "tracking.enabled=false"]
    assert "Munchausen took 300 steps." in spawn("train", *base, "run.dir=whole").out
    assert spawn("train", *base, "run.dir=run", *mishap("SIGKILL", 200)).code == -9
    assert spawn("resume", "run", "--trust-code").code == 0
    assert result_in("run")["weightsSha256"] == result_in("whole")["weightsSha256"]

    study = {"base": base, "trials": 2, "seeds": 1, "workers": 1, "confirm": {"top": 0}}
    study["params"] = {"agent.temperature": {"low": 0.01, "high": 1.0}}
    Path("sweep.yaml").write_text(json.dumps({**study, "dir": "study"}))
    assert spawn("sweep", "sweep.yaml").code == 0
    assert [trial["state"] for trial in report()["trials"]] == ["complete"] * 2
    assert "Munchausen took" in spawn("train", "--config-dir", "study", "+exp=best").out
