import inspect
from pathlib import Path

import pytest

from rlpipe.core.trees import flatten
from rlpipe.runner.assembly.sb3_arguments import algorithm_class
from rlpipe.zoo import for_agents, recipes
from support.commands import call, experiment, refusal, shown

FILE = """\
default:
  n_timesteps: 700
Pendulum-v1: &shared
  n_timesteps: !!float 2e3
  policy: 'MlpPolicy'
  n_envs: 2
  learning_rate: lin_5e-4
  normalize: "{'norm_obs': True, 'norm_reward': False}"
Hopper-v2:
  <<: *shared
  gamma: 0.9
"""


def write(more="", text=FILE):
    Path("zoo.yml").write_text(text + "".join(f"  {line}\n" for line in more.splitlines()))
    return "zoo.yml"


def imported(algo, more="", env_id="Hopper-v2", *flags):
    """The config of the last entry, with `more` lines in it, and the text that was printed."""
    done = call("import-zoo", write(more), env_id, "--algo", algo, *flags)
    assert done.code == 0, done.err
    return flatten(shown(*experiment(done.out))), done.out


@pytest.mark.parametrize("algo", for_agents.RECIPES)
def test_the_defaults_are_sb3s(algo):
    theirs = inspect.signature(algorithm_class(algo)).parameters
    fields = for_agents.RECIPES[algo].model_fields
    for key in fields.keys() - {*recipes.Recipe.model_fields, "policy_kwargs"}:
        ours = fields[key].default
        assert getattr(ours, "start", ours) == theirs[key].default, key


@pytest.mark.parametrize(
    ("algo", "more", "expected"),
    [
        (
            "ppo",
            "n_steps: 16\nclip_range: lin_0.3\n"
            "policy_kwargs: dict(log_std_init=-2, net_arch=dict(pi=[8], vf=[9, 9]))",
            {"env.id": "Hopper-v5", "agent.discount": 0.9, "train.steps": 2000}
            | {"env.normalize_observations": True, "env.normalize_rewards": False}
            | {"agent.step_size": 5e-4, "schedules.step_size.decay": 2000}
            | {"agent.clip_range": 0.3, "schedules.clip_range.end": 0, "agent.target_kl": None}
            | {"agent.rollout_steps": 32, "train.batch_size": 32, "agent.initial_log_std": -2}
            | {"agent.hidden": [8], "agent.critic_hidden": [9, 9]}
            | {"agent.activation": "tanh", "agent.init": "orthogonal"},
        ),
        (
            "dqn",
            "gradient_steps: -1\nexploration_fraction: 0.25",
            {"train.frequency": 8, "train.gradient_steps": 8, "exploration.decay": 500},
        ),
        (
            "tqc",
            "ent_coef: auto_0.1\ntop_quantiles_to_drop_per_net: 5",
            {"agent.initial_temperature": 0.1, "agent.dropped_quantiles": 5}
            | {"agent.hidden": [256, 256], "agent.target_sync_unit": "update"},
        ),
        ("sac", "ent_coef: 0.2", {"agent.entropy_temperature": 0.2}),
        ("sac", "target_update_interval: 4", {"agent.target_sync_interval": 1}),
        ("sac", "target_update_interval: 4\ngradient_steps: 8", {"agent.target_sync_interval": 4}),
        ("ddpg", "", {"exploration.name": "none", "agent.hidden": [400, 300]}),
        (
            "td3",
            "noise_type: ornstein-uhlenbeck\nnoise_std: 0.5",
            {"exploration.start": 0.05, "exploration.theta": 0.0015},
        ),
    ],
)
def test_an_entry_becomes_our_agents_keys(algo, more, expected):
    config, _ = imported(algo, more)
    assert {key: config[key] for key in expected} == expected


def test_what_has_no_equivalent_is_named():
    more = "use_sde: True\nvf_coef: 0.9\nmade_up: 1\ncallback: my.Callback\n"
    more += "policy_kwargs: dict(log_std_init=-3, activation_fn=nn.GELU)"
    config, text = imported("ppo", more)
    for key in ("use_sde", "vf_coef", "made_up", "callback", "log_std_init", "activation_fn"):
        assert f"{key}=" in text
    assert config["agent.initial_log_std"] == 0  # the entry's is of gSDE's noise
    assert "No equivalent" not in imported("ppo", "use_sde: False\nvf_coef: 0.5")[1]


@pytest.mark.parametrize("flags", [(), ("--sb3",)], ids=["ours", "sb3"])
@pytest.mark.slow
def test_an_imported_entry_trains(flags):
    more = "noise_type: normal\nnoise_std: 0.1\nframe_stack: 2\nbuffer_size: 500\nbatch_size: 4\n"
    more += "policy_kwargs: dict(net_arch=[8], activation_fn=th.nn.Tanh)\nenv_wrapper:\n"
    more += "  - gymnasium.wrappers.transform_reward.ClipReward:\n      min_reward: -9"
    file = write(more, FILE.partition("Hopper")[0])
    text = call("import-zoo", file, "Pendulum-v1", "--algo", "td3", *flags).out
    small = ("train.steps=120", "eval.every=0", "gate.episodes=2", "tracking.enabled=false")
    done = call("train", *experiment(text), *small)
    assert done.code == 0, done.err


def test_a_file_as_people_save_and_type_it_gives_the_same():
    clean = call("import-zoo", write(), "Pendulum-v1", "--algo", "sac").out
    typed = FILE.replace("lin_", "LIN_").replace("n_envs", "N_Envs").replace("!!float ", "")
    Path("zoo.yml").write_text(typed.replace("True", "true"), encoding="utf-8-sig", newline="\r\n")
    assert call("import-zoo", "zoo.yml", "pendulum-V1", "--algo", "SAC").out == clean


@pytest.mark.parametrize(
    ("env_id", "steps", "note"),
    [("Taxi-v4", 700, "its entry `default`"), ("mine:Hopper-v9", 2000, "its entry `Hopper-v2`")],
)
def test_an_environment_without_an_entry_gets_the_nearest_and_a_note(env_id, steps, note):
    config, text = imported("ppo", "", env_id)
    assert (config["env.id"], config["train.steps"], note in text) == (env_id, steps, True)


def test_text_stays_text():
    more = 'env_kwargs: {name: "${oc.env:HOME}"}\n"odd\\nseed: 5": 1'
    config, _ = imported("ppo", more)
    assert (config["seed"], str(Path.home()) in config["env.kwargs.name"]) == (0, False)


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ("policy_kwargs: dict(net_arch=open('ran', 'w'))", "policy_kwargs.net_arch: `open("),
        ("policy_kwargs: dict(**others)", "policy_kwargs: `dict(**others)` is not understood"),
        ("policy_kwargs: dict(net_arch=[64] * 2)", "policy_kwargs.net_arch"),
        ("policy_kwargs: dict(net_arch=[64", "policy_kwargs: `dict(net_arch=[64` is no Python"),
        (f"policy_kwargs: dict(a={'[' * 50}{']' * 50})", "past the limit of 16 levels"),
        ("policy_kwargs: dict(net_arch='wide')", "policy_kwargs.net_arch: must be"),
        ("normalize: os.environ", "normalize: `os.environ` is not understood"),
        ("clip_range: exp_0.2", "clip_range: must be a number above 0, or lin_"),
        ("n_epochs: many", "n_epochs: must be"),
        ("env_wrapper: [{a.B: null, skip: 2}]", "env_wrapper: each is module.Class"),
    ],
)
def test_a_value_that_is_not_understood_is_refused_with_its_key(more, message):
    assert message in refusal("import-zoo", write(more), "Hopper-v2", "--algo", "ppo")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("Pendulm-v1 --algo ppo", "Near it are Pendulum-v1"),
        ("default --algo ppo", "is for many environments"),
        ("Pendulum-v1 --algo a2c", "Add --sb3"),
        ("Pendulum-v1 --algo ppoo --sb3", "Did you mean ppo?"),
    ],
)
def test_an_unknown_name_is_refused(arguments, message):
    assert message in refusal("import-zoo", write(), *arguments.split())


def test_the_environment_is_spelt_as_gymnasium_spells_it():
    Path("low.yml").write_text("cartpole-v1:\n  n_timesteps: 100\n  policy: MlpPolicy\n")
    code, out, _ = call("import-zoo", "low.yml", "CARTPOLE-v1", "--algo", "ppo")
    assert (code, "id: CartPole-v1" in out, "has no" in out) == (0, True, False)
