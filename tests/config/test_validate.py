import pytest

import rlpipe
from support.commands import call, files, refusal, shown
from support.training import tiny

BAD = {
    "train.stepz=1": "Did you mean train.steps?",
    "+train.step=1": "Did you mean train.steps?",
    "+trian.steps=1": "Did you mean train.steps?",
    "+typo=1": "typo is not a config key. `rlpipe train --cfg job` shows",
    "+agent.ortho_init=true": "agent.ortho_init is not a config key. `rlpipe",
    "+agent.weight_decay=1": "agent.weight_decay is not a config key. `rlpipe",
    "steps=1": "Did you mean train.steps?",
    "agent.gamma=0.9": "Did you mean agent.discount?",
    "lr=0.1": "Did you mean agent.step_size?",
    "agent.stepSise=1": "Did you mean agent.step_size?",
    "+experiment=cartpole_dqn": "Did you mean +exp?",
    "--seed 1": "seed=VALUE",
    "seed": "key=value",
    "+seed=1": "leave out the plus",
    "seed=1,2": "Add -m",
    "seed=-1": "seed=-1: must be greater",
    "seed=${oc.env:RLPIPE_UNSET}": "RLPIPE_UNSET",
    "train.steps=1.5": "train.steps=1.5: must be a whole number",
    "train.steps=true": "must be a number",
    "agent.step_size=nan": "agent.step_size=nan: must be a finite number",
    "agent.discount=1.1": "agent.discount=1.1",
    "agent.hidden=64": "must be a list",
    "gate.episodes=1": "at least 2",
    "env.reward_clip=[1,-1]": "min must be below max",
    "exploration.schedule=expo": "Did you mean exponential?",
    "exploration.schedule=exponential exploration.end=0": "above 0",
    "env=Acrobot-v1": "such as env.id",
    "env.id=Cartpole-v1": "Did you mean CartPole-v1?",
    "env.id=Taxi-v1": "Did you mean Taxi-v",
    "env.id=no_such_module:Env-v0": "cannot import no_such_module",
    "env.kwargs.g=1": "+env.kwargs.g=1",
    "+env.kwargs.g=1": "unexpected keyword argument 'g'",
    "+callbacks.mine._target_=no_such_module.Mine": "callbacks.mine: cannot create",
    "+callbacks.mine._target_=collections.Counter": "is no rlpipe.Callback",
    "exp=cartpole_dqn": "+exp=cartpole_dqn",
    "+exp=cartpole_dq": "Did you mean cartpole_dqn?",
    "+exp=conf/exp/mine.yaml": "--config-dir DIR",
    "+exp=cartpole_dqn +exp=pendulum_sac": "choose one experiment",
    "agent=dqm": "Did you mean dqn?",
    "+agent=sac": "Write agent=NAME",
    "~agent": "Write agent=NAME",
    "agent=null": "Write agent=NAME",
    "agent.name=sac": "write agent=sac",
    "env.id=Pendulum-v1": "Box(-2.0, 2.0, (1,), float32). Use agent=sac",
    "+exp=cartpole_dqn agent=sac": "Discrete(2). Use agent=dqn",
    "agent=sac exploration=epsilon_greedy": "does not fit sac",
    "agent=sac env.id=Pendulum-v1 exploration.decay=5": "exploration.decay: sac",
    "hydra.run.dir=there": "run.dir",
    "hydra/launcher=joblib": "launcher",
    "--config-dir nowhere": "nowhere is not a folder",
}


@pytest.mark.parametrize("arguments", BAD)
def test_bad_input_gets_one_message_and_creates_nothing(arguments):
    assert BAD[arguments] in refusal("train", *arguments.split())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([["train.stepz=1"]], "train.steps"),
        (["seed=1"], "list of strings"),
        ([[], [rlpipe.Callback]], "not an instance"),
    ],
)
def test_python_raises_where_the_command_exits_2(arguments, message):
    with pytest.raises(rlpipe.ConfigError, match=message):
        rlpipe.train(*arguments)
    assert not files()


@pytest.mark.parametrize("typed", ["1e5", "100_000", "100000.0", "${oc.decode:'1e5'}"])
def test_whole_numbers(typed):
    assert repr(shown(f"train.steps={typed}")["train"]["steps"]) == "100000"


@pytest.mark.parametrize(
    ("overrides", "warning"),
    [
        ("train.warmup_steps=60", "nothing is learned"),
        ("gate.episodes=0 gate.min_return=1", "gate.min_return: no effect"),
        ("eval.every=0 early_stop.patience=2", "early_stop.patience: no effect"),
        ("exploration.schedule=constant exploration.end=0.5", "exploration.end: no effect"),
    ],
)
def test_an_idle_key_gets_a_warning(overrides, warning):
    code, _, err = call("train", *tiny(*overrides.split()))
    assert code == 0
    assert warning in err
