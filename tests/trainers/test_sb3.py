import json
import subprocess
import sys
import zipfile
from pathlib import Path

import gymnasium as gym
import numpy as np
import onnxruntime
import pytest
import stable_baselines3
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

import rlpipe
from rlpipe.config.stored import stored_settings
from rlpipe.envs import make
from rlpipe.envs.masks import find_mask
from rlpipe.store.journal import read_series
from rlpipe.trainers.sb3.search import search_space
from support.choosy import choosy
from support.commands import call, experiment, refusal, result_in
from support.sb3 import BITS, BOX, CASES, OFF, ON, Restless, case, options
from support.tracking import new_store
from support.training import env, outcome, signal_at, tiny, train

QUICK = ("PPO", "DQN", "TD3")


def mostly_slow(names):
    return [pytest.param(name, marks=[] if name in QUICK else pytest.mark.slow) for name in names]


@pytest.mark.slow
@pytest.mark.parametrize("envs", [1, 2])
@pytest.mark.parametrize("name", mostly_slow(CASES))
def test_it_resumes_exactly_however_often_it_evaluates_and_saves(name, envs):
    own = (*CASES[name], f"env.num_envs={envs}", "tracking.step_interval=10")
    whole = train(*own)
    for step in (19, 47):  # the second is after the replay buffer has come round
        assert train(*own, "run.dir=run", callbacks=[signal_at(step)]).exit_code == 75
    assert outcome(train(*own, "run.dir=run")) == outcome(whole)
    assert whole.exact
    assert whole.summary.total_updates
    assert train(*own, "eval.every=0", "checkpoint.every=7").weights_sha256 == whole.weights_sha256


def test_a_subclass_resumes_with_its_containers_and_generators():
    own = options("support.sb3:Hoarder", "train.steps=18", **ON)
    train(*own, "run.dir=run", callbacks=[signal_at(8)])
    assert outcome(train(*own, "run.dir=run")) == outcome(train(*own))


@pytest.mark.parametrize("interval", [6, 1000])
def test_verbose_prints_sb3s_table_before_and_after_a_resume(interval, capsys):
    own = options("PPO", "run.dir=run", f"tracking.step_interval={interval}", **ON, verbose=1)
    assert train(*own, callbacks=[signal_at(20)]).exit_code == 75
    assert "value_loss" in capsys.readouterr().out
    assert train(*own).exit_code == 0
    assert "value_loss" in capsys.readouterr().out


def test_an_episodes_last_observation_survives_a_reset_that_reuses_its_array():
    own = options("support.sb3:LastSeen", *env("Counter"), "tracking.step_interval=60", **OFF)
    assert read_series(train(*own).run_dir / "metrics.jsonl", "mine/last_seen") == [(60, 3)]


def test_a_mask_from_a_method_is_trainings_own_after_an_evaluation_in_the_same_instance():
    own = options("MaskablePPO", *choosy("Strict", place="method", actions="plain"), **ON)
    assert outcome(train(*own, "env.single_instance=true"))[1] == outcome(train(*own))[1]


def test_a_subclass_that_passes_its_arguments_on_has_its_parents_search_space():
    config = {"train.steps": 1000}
    assert search_space(Restless, config) == search_space(stable_baselines3.PPO, config)


def test_subprocesses_change_nothing_masks_included():
    own = (*CASES["MaskablePPO"], "env.num_envs=2")
    assert outcome(train(*own, "env.subprocess=true")) == outcome(train(*own))


def test_its_loggers_values_and_episodes_are_logged():
    result = train(*CASES["subclass"], "tracking.step_interval=30")
    journal = result.run_dir / "metrics.jsonl"
    assert read_series(journal, "mine/rounds") == [(30, 10), (60, 20)]
    assert len(read_series(journal, "train/value_loss")) == 2
    assert read_series(journal, "rollout/ep_rew_mean")[-1][1] == pytest.approx(
        np.mean(result.episode_rewards)
    )
    assert all(
        "pkl" not in name for name in zipfile.ZipFile(result.run_dir / "policy.npz").namelist()
    )


def test_a_larger_budget_is_exact_unless_it_stretches_a_schedule():
    for name, is_exact in (("A2C", True), ("PPO", False)):
        train(*CASES[name], f"run.dir={name}", "train.steps=30")
        extended = train(*CASES[name], f"run.dir={name}")
        is_alike = extended.weights_sha256 == train(*CASES[name]).weights_sha256
        assert (extended.exact, is_alike) == (is_exact, is_exact)


IMAGES = ("env.id=stable_baselines3.common.envs:SimpleMultiObsEnv", "env.step_limit=5")
EXPORTED = {name: CASES[name] for name in CASES.keys() - {"DQN-lean", "subclass", "DDPG"}}
EXPORTED["images"] = options("PPO", *IMAGES, "env.normalize_observations=true", **ON)


@pytest.mark.parametrize("name", mostly_slow(sorted(EXPORTED)))
def test_its_onnx_model_acts_as_its_policy_does(name):
    train(*EXPORTED[name], "run.dir=run", "train.steps=18", "eval.every=0", "gate.episodes=0")
    assert call("export", "run", "--out", "m.onnx").code == 0
    session, policy = onnxruntime.InferenceSession("m.onnx"), rlpipe.load_policy("run")
    sizes = {own.name: own.shape[-1] for own in session.get_inputs()}
    env = make_env("run")
    observation, info = env.reset(seed=0)
    state = {"state": np.zeros((3, sizes["state"]), np.float32)} if "state" in sizes else {}
    for _ in range(3):
        mask = find_mask(env, observation, info) if "action_mask" in sizes else None
        flat = gym.spaces.flatten(env.observation_space, observation)
        inputs = {"observation": np.float32([flat] * 3), **state}
        inputs |= {} if mask is None else {"action_mask": np.array([mask] * 3)}
        actions, *states = session.run(None, inputs)
        action, state = policy.act(observation, mask=mask), dict(zip(state, states, strict=True))
        assert actions == pytest.approx(np.array([action] * 3), abs=1e-4)
        assert mask is None or mask[action]
        observation, *_, info = env.step(action)
    if states:
        hidden, cell = policy._memories[0]
        assert states[0][0] == pytest.approx(np.ravel([hidden, cell]), abs=1e-5)


def make_env(run):
    config = stored_settings(Path(run, "config.yaml"), []).config
    return make.make_env(config.env.id, config.env.kwargs, [], 0)[0]


def test_an_ordinary_zip_comes_out_and_goes_in_again():
    result = train(*CASES["SAC"], "run.dir=run")
    assert "vecnormalize.pkl" in call("export", "run", "--out", "m.zip").out
    model, policy = stable_baselines3.SAC.load("m.zip"), rlpipe.load_policy("run")
    normalizer = VecNormalize.load("m.vecnormalize.pkl", DummyVecEnv([lambda: make_env("run")]))
    observation = np.float32([3, -1])
    action, _ = model.predict(normalizer.normalize_obs(observation), deterministic=True)
    assert action == pytest.approx(policy.act(observation), abs=1e-6)
    assert model.batch_size == 8

    where = ("env.id=support.envs:Walk-v0", BOX, "gate.episodes=4")
    assert "--trust-code" in refusal("eval", "m.zip", *where)
    assert rlpipe.evaluate("m.zip", where, trust_code=True).mean == pytest.approx(result.gate.mean)
    assert "not made for" in refusal("eval", "m.zip", "env.id=CartPole-v1", "--trust-code")
    Path("bad.zip").write_text("no zip")
    assert "cannot be read" in refusal("eval", "bad.zip", *where, "--trust-code")


def test_a_rollout_of_one_step_in_each_environment_can_be_exported():
    train(
        *options("PPO", "run.dir=run", "env.num_envs=4", "train.steps=8", n_steps=1, batch_size=4)
    )
    assert call("export", "run", "--out", "m.zip").code == 0
    assert stable_baselines3.PPO.load("m.zip").n_steps == 1


def test_spaces_of_narrow_integers_are_the_policys_own():
    own = "env.id=support.sb3:Narrow", "train.steps=3"
    assert train(*options("PPO", *own, **ON)).gate


def test_a_users_network_needs_trust_to_load():
    extractor = {"policy_kwargs.features_extractor_class": "support.sb3:Halved"}
    train(
        *options("PPO", "run.dir=run", **ON, **extractor, **{"policy_kwargs.activation_fn": "ELU"})
    )
    with pytest.raises(rlpipe.ConfigError, match=r"would import support\.sb3:Halved"):
        rlpipe.load_policy("run")
    assert rlpipe.load_policy("run", trust_code=True).act([0, 0]) in (0, 1)
    assert "support.sb3:Halved" in refusal("resume", "run")


def test_a_step_size_that_blows_up_is_a_divergence():
    own = options("SAC", BOX, learning_starts=5, batch_size=4, learning_rate=1e30)
    assert train(*own).exit_code == 4


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (options("PP0"), "Did you mean PPO?"),
        (options("PPO", n_step=3), "PPO has no n_step. Did you mean n_steps?"),
        (options("PPO", seed=3), "use seed instead"),
        (options("PPO", gamma="high"), "must be a number"),
        (options("PPO", learning_rate="{schedule:cosine,start:1}"), "schedule: linear"),
        (options("PPO", **{"policy_kwargs.activation_fn": "Relu"}), "neither torch nor SB3"),
        (options("PPO", **{"policy_kwargs.width": 3}), "unexpected keyword argument 'width'"),
        (options("PPO", "agent.step_size=0.1"), "takes its settings from trainer.kwargs"),
        (options("PPO", "train.batch_size=64"), "takes its settings from trainer.kwargs"),
        (options("PPO", "train.steps=null"), "needs train.steps"),
        (options("PPO", "trainer.policy=Mlp"), "has no Mlp"),
        (options("PPO", *env("Spaces", observations="nested")), "are not nested"),
        (options("PPO", *env("Spaces", observations="scalar")), "at least one axis"),
        (options("PPO", *env("Spaces")), "start at 0"),
        (options("SAC"), "only supports"),
        (options("TD3", BOX, action_noise=0.1), "sigma: 0.1"),
        (options("MaskablePPO"), "needs a mask"),
        (options("DQN", *BITS, "env.num_envs=2", train_freq="[1,episode]"), "env.num_envs=1"),
        (options("json:JSONDecoder"), "no on-policy or off-policy"),
    ],
)
def test_bad_input_is_refused_before_a_folder_exists(overrides, message):
    assert message in refusal("train", *tiny(*overrides))


@pytest.mark.slow
def test_a_sweeps_rungs_pause_a_run_and_leave_its_schedule_as_it_is():
    base = case("PPO")
    params = {"trainer.kwargs.gamma": {"low": 0.5, "high": 0.9}}
    spec = {"base": base, "params": params, "trials": 1, "seeds": 1, "rungs": 3, "workers": 1}
    Path("study.yaml").write_text(json.dumps(spec | {"confirm": {"top": 0}, "dir": "s"}))
    study = rlpipe.sweep("study.yaml")
    assert study.trials[0].rungs == 3
    (run,) = Path("s/trials/0000").glob("seed=*")
    best = rlpipe.train(["+exp=best", run.name], config_dir="s")
    assert (result_in(run)["weightsSha256"], result_in(run)["exact"]) == (best.weights_sha256, True)


@pytest.mark.slow
def test_a_policy_with_a_mask_or_a_memory_is_published_with_those_inputs(monkeypatch):
    import mlflow

    new_store()
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{Path.cwd()}/mlflow.db")
    for name in ("MaskablePPO", "RecurrentPPO"):
        assert train(*CASES[name], "tracking.enabled=true", f"publish.model_name={name}").published
    only_action_4 = {
        "observation": np.eye(500, dtype="f")[:2],
        "action_mask": np.eye(6)[[4, 4]] > 0,
    }
    assert list(
        mlflow.pyfunc.load_model("models:/MaskablePPO@champion").predict(only_action_4)
    ) == [4, 4]
    start = {"observation": np.ones((1, 2), "f"), "state": np.zeros((1, 16), "f")}
    outputs = mlflow.pyfunc.load_model("models:/RecurrentPPO@champion").predict(start)
    assert outputs["action"] == rlpipe.load_policy("models:/RecurrentPPO@champion").act([1, 1])
    assert outputs["next_state"].any()


@pytest.mark.slow
def test_without_the_extra_it_says_how_to_get_it():
    script = "import sys; sys.modules['sb3_contrib'] = None; from rlpipe.cli.main import main; "
    command = [sys.executable, "-c", f"{script}sys.exit(main())", "train", *case("PPO")]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, ".[sb3]" in done.stderr) == (2, True)
    assert not list(Path().iterdir())


def test_an_experiment_with_agent_auto_can_be_trained_by_sb3():
    own = experiment("# @package _global_\ndefaults:\n  - override /agent: auto\n")
    options = ("trainer=sb3", "trainer.algorithm=A2C", "train.steps=10", "gate.episodes=2")
    code, _, err = call("train", *own, *options, "eval.every=0", "tracking.enabled=false")
    assert (code, "agent=auto: no effect" in err) == (0, True), err
