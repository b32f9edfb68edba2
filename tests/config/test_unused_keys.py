import json
from pathlib import Path

import pytest
import yaml

from rlpipe.config.coherence import idle_keys
from rlpipe.config.compose import Composer
from rlpipe.config.variants import Variants
from rlpipe.core.trees import flatten
from rlpipe.runner.assembly.shapes import shape_of
from support.commands import call, refusal, result_in, shown
from support.training import EVERY_AGENT, tiny, train

SCHEDULE = "exploration.schedule exploration.start exploration.end exploration.decay"
OFF_POLICY = "replay.capacity train.frequency train.gradient_steps"
SUPPORT = "agent.atom_size agent.v_min agent.v_max"
PLUG_IN = "+exploration._target_=mine.Noise +exploration.size=1"


@pytest.mark.parametrize(
    ("overrides", "kept", "left_out"),
    [
        ("agent=dqn", f"{SCHEDULE} {OFF_POLICY}", f"exploration.theta replay.alpha {SUPPORT}"),
        ("agent=rainbow", f"replay.alpha {SUPPORT}", f"{SCHEDULE} exploration.theta"),
        ("agent=ddpg agent.policy_delay=2", "exploration.theta", "agent.policy_delay"),
        ("agent=ppo", "train.batch_size env.num_envs", f"{OFF_POLICY} {SCHEDULE} replay.alpha"),
        ("agent=async_q", SCHEDULE, f"{OFF_POLICY} train.batch_size env.num_envs"),
        ("exploration.schedule=constant", "exploration.start", "exploration.end"),
        ("agent=td3 agent.target_noise=0", "agent.target_noise", "agent.target_noise_clip"),
        ("agent.v_max=9", "agent.categorical", "agent.v_max"),
        ("+agent._target_=mine.Agent", SUPPORT, "replay.alpha"),
        (f"agent=sac {PLUG_IN}", f"{SCHEDULE} exploration.size", "exploration.theta"),
    ],
)
def test_only_keys_that_apply_are_shown(overrides, kept, left_out):
    keys = flatten(shown(*overrides.split())).keys()
    assert {"agent.name", "replay.name", "exploration.name", *kept.split()} <= keys
    assert not keys & set(left_out.split())


def test_an_unused_key_can_still_be_printed_by_name():
    assert call("train", "--cfg", "job", "-p", "replay.alpha").out == "0.6\n"


@pytest.mark.parametrize(
    ("overrides", "warning"),
    [
        ("agent=ppo", None),
        ("agent=rainbow replay.alpha=0.6", None),
        ("replay.alpha=0.6", "replay.alpha: no effect, since replay=uniform has no such option."),
        ("agent=ppo train.frequency=1", "train.frequency: no effect, since agent=ppo has no"),
        ("agent=sac exploration.decay=10000", "exploration.decay: no effect, since sac with"),
        ("agent.v_max=200", "agent.v_max: no effect, since agent.categorical is off."),
        ("agent.v_max=9", "agent.v_max: no effect, since agent.categorical is off."),
    ],
)
def test_an_unused_key_that_was_typed_gets_one_warning(overrides, warning):
    settings = Composer().settings(overrides.split())
    found = list(idle_keys(settings.config, settings.given))
    assert [text.startswith(warning) for text in found] == ([True] if warning else [])


@pytest.mark.parametrize(
    "overrides",
    [
        EVERY_AGENT["ppo"],
        ("agent.v_max=9", "exploration.schedule=constant", "exploration.end=0.5"),
    ],
)
def test_a_run_goes_on_without_its_unused_keys(overrides):
    train(*overrides, "run.dir=run")
    stored = flatten(yaml.safe_load(Path("run/config.yaml").read_text()))
    assert not stored.keys() & {"replay.alpha", "agent.v_max", "exploration.end"}
    assert call("resume", "run", "train.steps=70", "--trust-code")[::2] == (0, "")
    code, _, err = call("train", *tiny(*overrides, "run.dir=run", "train.steps=80"))
    assert (code, "It keeps" in err) == (0, False)
    whole = train(*overrides, "train.steps=80")
    assert result_in("run")["weightsSha256"] == whole.weights_sha256


def test_an_earlier_default_of_an_unused_key_does_not_matter():
    train("run.dir=run")
    manifest = json.loads(Path("run/run.json").read_text())
    manifest["fixed"] |= {"replay.alpha": 0.1, "agent.atom_size": 3}
    Path("run/run.json").write_text(json.dumps(manifest))
    assert call("train", *tiny("run.dir=run"))[::2] == (0, "")
    assert "agent.categorical" in refusal("train", *tiny("run.dir=run", "agent.categorical=true"))


def test_a_winners_file_has_only_keys_that_apply():
    variants = Variants(["agent.v_max=9"], [], None, shape_of)
    for is_on in (False, True):
        assert ("v_max" in variants.experiment_file({"agent.categorical": is_on}, "")) == is_on


def test_train_warns_of_an_unused_key_that_was_typed_at_its_default():
    code, _, err = call("train", *tiny("replay.alpha=0.6"))
    assert (code, "replay.alpha: no effect" in err) == (0, True)
