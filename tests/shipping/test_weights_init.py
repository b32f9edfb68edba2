import shutil
from pathlib import Path

import numpy as np
import pytest

from rlpipe.core.files import write_archive
from rlpipe.store.policy_file import read_policy_file
from support.commands import files, refusal
from support.training import AGENTS, env, outcome, signal_at, tiny, train

SAC = (*env("Walk", offset=1000), *AGENTS["sac"], "env.normalize_observations=true")
NO_LEARNING = ("train.steps=5", "seed=9")


def test_it_begins_with_the_policy_the_critics_and_the_normaliser_and_says_from_where():
    source = train(*SAC, "run.dir=source")
    before = files()
    result = train(*SAC, *NO_LEARNING, "weights.init=source")
    assert before.items() <= files().items()
    old, new = (read_policy_file(run.run_dir / "policy.npz") for run in (source, result))
    np.testing.assert_equal(new["policy"]["weights"], old["policy"]["weights"])
    assert old["critics"]
    np.testing.assert_equal(new["critics"], old["critics"])
    counts = [own["policy"]["observation_moments"]["count"] for own in (old, new)]
    assert counts[1] == counts[0] + 5
    assert result.to_json()["weightsInit"] == {
        "source": str(source.run_dir),
        "runId": None,
        "policySha256": source.policy_sha256,
        "step": source.policy_step,
    }


def test_a_file_without_critics_gives_its_policy(caplog):
    best = max(train(*SAC).run_dir.glob("checkpoints/best-*"))
    result = train(*SAC, *NO_LEARNING, f"weights.init={best}")
    assert "critics begin anew" in caplog.text
    old, new = (read_policy_file(path) for path in (best, result.run_dir / "policy.npz"))
    np.testing.assert_equal(new["policy"]["weights"], old["policy"]["weights"])


def test_it_resumes_exactly_when_its_source_is_gone():
    train("run.dir=source", "seed=3")
    whole = train("weights.init=source")
    train("weights.init=source", "run.dir=run", callbacks=[signal_at(25)])
    shutil.rmtree("source")
    assert outcome(train("weights.init=source", "run.dir=run")) == outcome(whole)
    assert whole.weights_sha256 != train().weights_sha256


def test_the_gate_allows_for_what_the_source_saw():
    source = train("run.dir=source")
    path = Path("source/policy.npz")
    stored = read_policy_file(path)
    stored["experience"]["worst_own_return"] = -777.0
    write_archive(path, stored, stored["formatVersion"])
    assert source.gate.worst_allowed_for > -777
    assert train("weights.init=source").gate.worst_allowed_for == -777


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["agent.hidden=[4]"], "agent.hidden is [8] there, and [4] here"),
        (["env.normalize_observations=true"], "env.normalize_observations is False there"),
        (AGENTS["sac"], "the agent is dqn there, and sac here"),
        (["weights.init=nowhere"], "weights.init: nowhere is neither a run folder"),
        (["weights.init=models:/none@champion"], "does not exist"),
        (["weights.persist=name"], "Choose one"),
    ],
)
def test_weights_that_do_not_fit_are_refused(overrides, message):
    train("run.dir=source")
    assert message in refusal("train", *tiny("weights.init=source", *overrides))
