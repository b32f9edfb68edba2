from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import yaml

import rlpipe
from rlpipe.core.trees import flatten
from support.algorithms import stored_policy
from support.commands import call, refusal, result_in, shown
from support.sweeps import report
from support.training import env, outcome, signal_at

QUIET = (
    "agent=auto",
    "train.steps=80",
    "eval.every=0",
    "gate.episodes=2",
    "tracking.enabled=false",
)
PAYS_NOTHING = "env.wrappers=[{_target_:gymnasium.wrappers.ClipReward,min_reward:0}]"


def chosen(*overrides):
    return flatten(shown("agent=auto", "train.steps=50000", *overrides))


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        (["env.id=CartPole-v1"], {"agent.name": "dqn", "env.normalize_observations": True}),
        (["env.id=Taxi-v4"], {"env.action_mask": True, "env.normalize_observations": False}),
        (["env.id=Taxi-v4", "env.action_mask=false"], {"env.action_mask": False}),
        (["env.id=FrozenLake-v1"], {"agent.hidden": [], "eval.episodes": 50}),
        (["env.id=FrozenLake-v1", "eval.every=100"], {"eval.episodes": 10}),
        (["env.id=Pendulum-v1"], {"agent.name": "tqc", "agent.n_step": 3}),
        (["env.id=Pendulum-v1", "env.step_limit=100"], {"agent.n_step": 1}),
        (["env.id=InvertedDoublePendulum-v5"], {"agent.n_step": 1, "agent.target_entropy": 0}),
        (["env.id=FrozenLake-v1", "agent.hidden=[8]"], {"agent.dueling": True}),
        (["env.step_limit=50", "exploration.unit=episode"], {"exploration.decay": 200}),
        (["exploration.start=0.02"], {"exploration.end": 0.02}),
        (["agent.step_size=2e-5"], {"agent.step_size": 2e-5, "schedules.step_size.end": 2e-6}),
        (["schedules.step_size={end:0,decay:7}"], {"schedules.step_size.end": 0}),
        (["env.id=Pendulum-v1", "train.steps=5e6"], {"agent.name": "ppo"}),
        (["env.id=Pendulum-v1", "agent.memory=8"], {"agent.name": "ppo", "agent.memory": 8}),
        (env("Spaces", actions="several"), {"agent.name": "ppo", "train.warmup_steps": 0}),
        (["env.step_limit=50"], {"agent.discount": 0.96}),
        (["agent.n_step=1", "agent.double=false"], {"agent.n_step": 1, "agent.double": False}),
        (["exploration=none"], {"exploration.name": "none"}),
        (["agent.epochs=3", "train.batch_size=4096"], {"agent.rollout_steps": 4096}),
    ],
)
def test_it_goes_by_spaces_masks_length_and_budget_and_the_users_keys_win(overrides, expected):
    assert expected.items() <= chosen(*overrides).items()


@pytest.mark.parametrize(
    ("overrides", "exploration"),
    [
        (["env.id=MountainCarContinuous-v0"], "ornstein_uhlenbeck"),
        (["env.id=MountainCarContinuous-v0", "exploration=gaussian"], "gaussian"),
        (["env.id=InvertedPendulum-v5"], "none"),  # it falls at once
        (["env.id=Pendulum-v1", "env.step_limit=50"], "none"),
        (["env.id=Pendulum-v1", "env.step_limit=50", PAYS_NOTHING], "ornstein_uhlenbeck"),
    ],
)
def test_noise_is_added_only_where_random_play_gets_nowhere(overrides, exploration):
    assert chosen(*overrides)["exploration.name"] == exploration


def test_a_budget_in_episodes_goes_by_their_length():
    config = shown("agent=auto", "env.step_limit=20", "train.episodes=30")
    assert config["schedules"]["step_size"]["decay"] == 600


def test_a_small_table_is_learned_within_a_small_budget():
    class Matching(gym.Env):
        observation_space = action_space = gym.spaces.Discrete(3)

        def reset(self, *, seed=None, options=None):
            super().reset(seed=seed)
            self.shown = 0
            return self.shown, {}

        def step(self, action):
            reward, self.shown = float(action == self.shown), int(self.np_random.integers(3))
            return self.shown, reward, False, False, {}

    assert (
        rlpipe.train([*QUIET, "train.steps=1000", "env.step_limit=20"], env=Matching).gate.mean
        == 20
    )


def test_the_step_sizes_schedule_can_be_refused():
    assert "schedules.step_size.end" in chosen()
    assert "schedules.step_size.end" not in chosen("schedules.step_size=null")


@pytest.mark.parametrize(
    ("env_id", "steps", "solved"),
    [("Taxi-v4", 15_000, 6), ("MountainCarContinuous-v0", 12_000, 90)],
)
@pytest.mark.slow
def test_it_solves_what_the_agents_defaults_do_not(env_id, steps, solved):
    config = {"agent": "auto", "env.id": env_id, "train.steps": steps, "tracking.enabled": False}
    assert rlpipe.train(config).gate.mean >= solved


def test_neither_the_name_nor_the_seed_plays_a_part():
    unnamed = chosen(
        "env.id=gymnasium.envs.classic_control:AcrobotEnv", "env.step_limit=500", "seed=7"
    )
    named = chosen("env.id=Acrobot-v1", "env.step_limit=500")
    assert {key for key in named if named[key] != unnamed[key]} == {"env.id", "seed"}


def test_the_run_says_what_and_why_and_stores_the_values():
    done = call("train", *QUIET, "agent.n_step=2", "run.dir=run")
    assert "Agent       dqn, chosen since the actions are Discrete" in done.out
    auto, stored = (
        result_in("run")["auto"],
        flatten(yaml.safe_load(Path("run/config.yaml").read_text())),
    )
    values = {own["key"]: own["value"] for own in auto["settings"]}
    assert values.items() <= stored.items()
    assert ("agent.double" in values, "agent.n_step" in values) == (True, False)
    assert call("resume", "run", "train.steps=90").code == 0
    assert result_in("run")["auto"] == auto


def test_it_resumes_exactly_and_keeps_its_choice_when_the_budget_grows():
    whole = rlpipe.train(QUIET)
    assert rlpipe.train([*QUIET, "run.dir=run"], [signal_at(33)]).exit_code == 75
    assert outcome(rlpipe.train([*QUIET, "run.dir=run"])) == outcome(whole)
    grown = rlpipe.train([*QUIET, "run.dir=run", "train.steps=2e6"], [signal_at(90)])
    assert (grown.total_transitions, grown.auto) == (90, whole.auto)


@pytest.mark.parametrize("env_id", ["CartPole-v1", "Pendulum-v1"])
@pytest.mark.slow
def test_it_learns_the_same_weights_at_any_scale(env_id):
    def weights(scale):  # a power of two, which rounds nothing
        def make():
            own = gym.wrappers.TransformReward(
                gym.make(env_id, disable_env_checker=True), lambda reward: scale * reward
            )
            space = gym.spaces.Box(-np.inf, np.inf, own.observation_space.shape)
            return gym.wrappers.TransformObservation(own, lambda seen: scale * seen, space)

        result = rlpipe.train([*QUIET, "train.steps=40"], env=make)
        return stored_policy(result.run_dir / "policy.npz").weights["2.weight"]

    plain = weights(1.0)
    assert weights(2.0**10) == pytest.approx(plain, abs=1e-4)
    assert weights(2.0**-10) == pytest.approx(plain, abs=1e-4)


@pytest.mark.slow
def test_a_sweep_searches_the_chosen_agents_space():
    small = ("trials=2", "seeds=1", "workers=1", "confirm.top=0", "eval.episodes=1", "dir=study")
    assert call("sweep", *QUIET, "eval.every=40", *small).code == 0
    assert report()["trials"][0]["params"]["agent.n_step"] == chosen()["agent.n_step"]
    assert shown("--config-dir", "study", "+exp=best")["agent"]["double"]


@pytest.mark.slow
def test_tasks_that_get_different_agents_are_swept_over_the_keys_that_all_have():
    tasks = "tasks=[[env.id=CartPole-v1],[env.id=Pendulum-v1]]"
    small = ("trials=1", "seeds=1", "workers=1", "confirm.top=0", "eval.episodes=1", "dir=study")
    assert call("sweep", *QUIET, "eval.every=40", tasks, *small).code == 0
    assert [*report()["best"]["params"]] == ["agent.step_size", "agent.discount", "agent.rho"]


@pytest.mark.slow
def test_a_swept_step_size_falls_to_a_tenth_of_itself():
    Path("study.yaml").write_text("params: {agent.step_size: {choices: [1e-5]}}")
    small = ("trials=1", "seeds=1", "workers=1", "confirm.top=0", "eval.episodes=1", "dir=study")
    assert call("sweep", "study.yaml", *QUIET, "eval.every=40", *small).code == 0
    assert shown("--config-dir", "study", "+exp=best")["schedules"]["step_size"]["end"] == 1e-6


def test_check_says_what_it_would_choose():
    assert "Chosen      agent=dqn, since" in call("check", *QUIET, *env("Walk")).out


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (env("Spaces", actions="unbounded"), "agent=auto cannot act in"),
        (["agent.quantiles=5"], "agent=auto chose dqn. agent.quantiles: agent=dqn has no such"),
        (["agent.n_step=0"], "agent.n_step=0"),
        (["+agent._target_=mine.Learner"], "needs the agent that it stands in for"),
        (["env.id=CartPol-v1"], "Did you mean CartPole-v1?"),
    ],
)
def test_what_it_cannot_serve_is_refused(overrides, message):
    assert message in refusal("train", *QUIET, *overrides)
