import pytest

from support.commands import HEADER, call, experiment, files, refusal, shown


def test_an_agent_brings_its_own_defaults():
    dqn, sac = shown(), shown("agent=sac")
    assert (dqn["agent"]["rho"], dqn["exploration"]["name"]) == (1, "epsilon_greedy")
    assert (sac["agent"]["rho"], sac["exploration"]["name"]) == (0.005, "none")
    assert shown("exploration=none")["exploration"]["name"] == "none"


def test_the_command_line_beats_the_experiment_which_beats_the_group():
    mine = experiment(HEADER + "defaults:\n- override /agent: sac\nagent: {rho: 0.3}\nseed: 4\n")
    config = shown(*mine, "seed=5")
    assert (config["agent"]["name"], config["agent"]["rho"], config["seed"]) == ("sac", 0.3, 5)
    assert config["tracking"]["experiment"] == "mine"
    assert shown(*mine, "agent=dqn")["agent"]["name"] == "dqn"


def test_an_experiment_can_build_on_a_packaged_one():
    mine = experiment(HEADER + "defaults: [pendulum_sac, _self_]\nseed: 4\n")
    assert shown(*mine, "tracking.experiment=x") == shown(
        "+exp=pendulum_sac", "seed=4", "tracking.experiment=x"
    )


def test_camel_case_is_respelled_except_in_the_users_own_maps():
    config = shown("agent.stepSize=0.5", "earlyStop.rewardThreshold=3", "+env.kwargs.isSlippery=1")
    assert (config["agent"]["step_size"], config["early_stop"]["reward_threshold"]) == (0.5, 3)
    assert config["env"]["kwargs"] == {"isSlippery": 1}


@pytest.mark.parametrize("text", ["1.10", "1e5", "no", "été (2), a=b", "it's"])
def test_a_name_stays_as_typed(text):
    assert shown(f"run.name={text}")["run"]["name"] == text


def test_cfg_resolves_and_creates_nothing():
    assert shown("train.steps=70", "eval.every=${train.steps}")["eval"]["every"] == 70
    assert call("train", "seed=7", "--cfg", "job", "-p", "seed").out == "7\n"
    assert not files()


def test_cfg_checks_the_config():
    assert "train.steps" in refusal("train", "+train.stepz=1", "--cfg", "job")
    assert "exploration.decay" in refusal("train", "agent=sac", "exploration.decay=5", "-c", "job")


def test_what_cfg_prints_works_as_an_experiment():
    printed = call("train", "+exp=pendulum_sac", "--cfg", "job").out
    assert shown(*experiment(HEADER + printed)) == shown("+exp=pendulum_sac")
