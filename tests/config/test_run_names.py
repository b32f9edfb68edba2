import json
from pathlib import Path

import pytest

from rlpipe.config.compose import Composer
from rlpipe.config.run_names import run_name
from support.training import train

COMMON = ("env.id=CartPole-v1", "train.steps=500", "agent.hidden=[8]", "agent.discount=0.9")


def name_of(*overrides):
    return run_name(Composer(None).settings(overrides))


@pytest.mark.parametrize(
    ("overrides", "name"),
    [
        (["+exp=cartpole_dqn", "run.dir=here", "train.log_frequency=0"], "cartpole_dqn-seed0"),
        (["+exp=cartpole_dqn", "agent.step_size=8.05e-5", "seed=3"], "step_size=8.05e-05-seed3"),
        (["+exp=cartpole_dqn", "agent.discount=0.99997"], "discount=0.99997-seed0"),
        (["+exp=cartpole_dqn", "train.steps=2000"], "steps=2000-seed0"),
        (["+exp=cartpole_dqn", "tracking.experiment=all"], "cartpole_dqn-seed0"),
    ],
)
def test_a_short_name_says_all(overrides, name):
    assert name_of(*overrides) == name


def test_a_long_name_has_the_last_change_the_seed_and_the_budget_first():
    name = name_of(*COMMON, "agent.step_size=8.050751123e-05", "gate.episodes=20")
    assert name[4:].startswith("-step_size=8.051e-05-seed0-steps=500-discount=0.9-")


def test_runs_that_differ_in_any_override_begin_differently():
    changes = ["seed=1", "train.episodes=7", "eval.episodes=7", "gate.episodes=7"]
    changes += ["agent.step_size=1.00001e-4", "agent.step_size=1.00002e-4", "+env.kwargs={a:1}"]
    changes += ["extensions.curiosity.enabled=true", "extensions.contrastive.enabled=true"]
    for others in (COMMON, ["+exp=cartpole_dqn"]):
        names = [name_of(change, *others) for change in changes]
        assert len({name[:20] for name in names}) == len(changes), names
        assert max(map(len, names)) <= 80


@pytest.mark.parametrize(
    ("first", "extended"),
    [([], "-seed0-steps=80-"), (["run.name=mine-steps=60"], "mine-steps=60")],
)
def test_an_extended_run_is_named_by_its_new_budget_unless_the_name_is_the_users(first, extended):
    train("run.dir=run", *first)
    train("run.dir=run", "train.steps=80")
    assert extended in json.loads(Path("run/run.json").read_text())["tracking"]["name"]
