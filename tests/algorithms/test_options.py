import numpy as np
import pytest

import rlpipe
from rlpipe.config.schema import USER_MAPS
from rlpipe.config.validate import KEYS
from rlpipe.core.trees import is_under
from support.choosy import choosy
from support.learning_tasks import chosen
from support.training import (
    AGENTS,
    EVERY_AGENT,
    Recorder,
    env,
    last_checkpoint,
    signal_at,
    stored_transitions,
    train,
)

# For each key, a value other than that of the run it is compared with.
IN_THE_LEARNER = {
    "agent.step_size": "0.01",
    "agent.hidden": "[8,8]",
    "agent.activation": "tanh",
    "agent.layer_norm": "true",
    "agent.init": "orthogonal",
    "agent.gradient_limit": "null",
    "agent.gradient_clip": "value",
    "agent.rho": "0.5",
    "train.batch_size": "4",
}
AROUND_IT = {
    "seed": "1",
    "env.step_limit": "3",
    "env.num_envs": "2",
    "env.normalize_observations": "true",
    "env.normalize_rewards": "true",
    "env.reward_clip": "[0,0.5]",
    "env.wrappers": "[{_target_:gymnasium.wrappers.ClipReward,max_reward:0.5}]",
    "agent.discount": "0.5",
    "agent.target_sync_interval": "3",
    "replay.capacity": "9",
    "train.steps": "25",
    "train.episodes": "1",
    "train.warmup_steps": "5",
    "train.frequency": "2",
    "train.gradient_steps": "2",
    "exploration.schedule": "exponential",
    "exploration.start": "0.2",
    "exploration.end": "1",
    "exploration.decay": "5",
    "exploration.unit": "episode",
}
# By the agent, and the other overrides, that they need.
OF_SOME = {
    ("dqn",): {"agent.double": "true", "agent.dueling": "true", "agent.n_step": "3"},
    ("sac", "train.gradient_steps=2"): {"agent.target_sync_unit": "update"},
    **{
        (agent, f"backend={backend}"): {
            "agent.critic_hidden": "[9]",
            "agent.critic_step_size": "1e-4",
        }
        for agent in ("td3", "tqc", "ppo")
        for backend in ("torch", "fused")
    },
    ("tqc",): {
        **{"agent.entropy_temperature": "1", "agent.initial_temperature": "0.1"},
        **{"agent.target_entropy": "5", "agent.quantiles": "5", "agent.dropped_quantiles": "9"},
    },
    ("ppo", "+env.kwargs.continuous=true"): {"agent.initial_log_std": "-1"},
    ("rainbow",): {
        **dict.fromkeys(("agent.double", "agent.noisy", "agent.categorical"), "false"),
        **{"agent.atom_size": "5", "agent.v_min": "-1", "agent.v_max": "9"},
    },
    ("td3",): {
        "agent.policy_delay": "3",
        "agent.target_noise": "1",
        "agent.target_noise_clip": "0.1",
    },
    ("ppo", "agent.target_kl=null"): {
        **{"agent.rollout_steps": "10", "agent.epochs": "3", "agent.clip_range": "0.001"},
        **{"agent.gae_lambda": "0.5", "agent.entropy_weight": "0.5", "train.batch_size": "4"},
        **dict(list(AROUND_IT.items())[:8]),
        "agent.target_kl": "1e-5",
        "train.warmup_steps": "5",
    },
    ("async_n_step_q", "agent.update_interval=2"): {
        **{"agent.update_interval": "3", "agent.dueling": "true", "agent.rho": "0.5"},
        **{key: AROUND_IT[key] for key in AROUND_IT if key.startswith(("env.nor", "agent."))},
        **{"train.warmup_steps": "5", "env.reward_clip": "[0,0.5]"},
    },
    ("async_q",): {"agent.num_workers": "2"},
    ("dqn", *env("Sides")): {"agent.network": "mlp", "agent.convolutions": "[[4,2,2]]"},
    ("dqn", *chosen("Camera")): {"agent.scale_bytes": "false"},
    ("dqn", *choosy("Cameras")): {"agent.cnn_for_parts": "false"},
    ("dqn", "env.id=CartPole-v1"): {"env.vector": "true"},
    ("dqn", "env.id=Taxi-v4"): {"env.action_mask": "true"},
    ("ppo", "agent.memory=4"): {"agent.memory": "0", "agent.sequence_length": "2"},
    ("ppo", *env("Sides")): {"agent.shared_encoder": "true"},
    ("ddpg",): {"exploration.theta": "0.9", "exploration.start": "0.9"},
    ("dqn", "replay=prioritized", "replay.beta_steps=50"): {
        **{"replay.alpha": "0.2", "replay.beta_start": "0", "replay.beta_end": "0.5"},
        **{"replay.beta_steps": "5", "replay.priority_epsilon": "1"},
    },
}
CHOICES = ("env.id", "agent.name", "replay.name", "exploration.name")
NOT_LEARNING = (
    *("run", "eval", "early_stop", "gate", "checkpoint", "tracking", "trainer"),
    *("device", "backend", "threads", "train.max_seconds", "train.log_frequency"),
    *(
        "env.subprocess",
        "env.processes",
        "env.single_instance",
        "env.worker_timeout",
        "publish",
        "weights",
        "extensions",
    ),
)


def test_every_learning_option_is_tried_below():
    keys = {key for key in KEYS if not is_under(key, *USER_MAPS, *NOT_LEARNING, *CHOICES)}
    assert keys == {*IN_THE_LEARNER, *AROUND_IT}.union(*OF_SOME.values())


def idle(options, *base):
    base += ("agent.gradient_limit=0.1", "train.steps=24", "eval.every=0", "gate.episodes=0")
    weights = train(*base).weights_sha256
    assert train(*base).weights_sha256 == weights
    return [k for k, v in options.items() if train(*base, f"{k}={v}").weights_sha256 == weights]


@pytest.mark.parametrize("agent", AGENTS)
@pytest.mark.slow
def test_every_option_of_a_learner_changes_the_weights(backend, agent):
    assert not idle(IN_THE_LEARNER, *AGENTS[agent], f"backend={backend}")


@pytest.mark.parametrize("needs", OF_SOME, ids=" ".join)
@pytest.mark.slow
def test_every_option_of_some_agents_changes_the_weights(needs):
    agent, *others = needs
    quick = ("agent.step_size=0.05", *["agent.target_sync_interval=7"] * (agent != "ppo"))
    assert not idle(OF_SOME[needs], *EVERY_AGENT[agent], *quick, *others)


@pytest.mark.parametrize(
    "overrides",
    [
        "agent=sac agent.double=true",
        "agent=ddpg agent.policy_delay=3",
        "agent=td3 exploration.theta=0.5",
        "agent=td3 exploration=boltzmann",
        "agent=dqn replay.alpha=0.5",
        "agent=dqn agent.epochs=3",
        "agent=dqn agent.num_workers=2",
        "agent=dqn agent.convolutions=[[4,2,2]]",
        "agent=ppo replay.capacity=5",
        "agent=ppo replay=prioritized",
        "agent=ppo agent.rho=0.5",
        "agent=dqn agent.critic_hidden=[8]",
        "agent=td3 agent.entropy_temperature=0.1",
        "agent=sac agent.quantiles=5",
        "agent=sac schedules.clip_range={decay:9}",
        "agent=ppo train.frequency=2",
        "agent=ppo train.batch_size=13",
        "agent=ppo exploration.decay=5",
        "agent=async_q env.num_envs=2",
        "agent=async_q train.batch_size=5",
        "agent=async_sarsa agent.n_step=2",
    ],
)
def test_an_option_that_the_agent_lacks_is_refused(overrides):
    agent, option = overrides.split()
    with pytest.raises(rlpipe.ConfigError, match=option.partition("=")[0]):
        train(*EVERY_AGENT[agent.removeprefix("agent=")], option)


@pytest.mark.slow
def test_every_other_learning_option_changes_the_weights():
    assert not idle(AROUND_IT, *AGENTS["dqn"])


def test_updates_follow_warmup_frequency_and_gradient_steps():
    heard = Recorder()
    options = ("train.warmup_steps=12", "train.frequency=4", "train.gradient_steps=3")
    result = train(*options, "train.steps=25", callbacks=[heard])
    trained = [event.total_steps for event in heard.events("on_step") if event.did_train]
    assert (trained, result.summary.total_updates) == ([16, 20, 24], 9)


@pytest.mark.parametrize("epsilon", [0, 0.5])
def test_actions_are_random_in_warmup_and_then_as_often_as_epsilon_says(epsilon):
    options = ("exploration.schedule=constant", f"exploration.start={epsilon}")
    budget = ("train.warmup_steps=500", "train.steps=1500", "train.frequency=9999", "eval.every=0")
    actions = stored_transitions(train(*env("Steady"), *options, *budget))["action"]
    assert actions[:500].mean() == pytest.approx(0.5, abs=0.07)
    assert np.bincount(actions[500:]).max() / 1000 == pytest.approx(1 - epsilon / 2, abs=0.04)


def test_the_target_period_holds_across_resumes(backend):
    options = (f"backend={backend}", "agent.target_sync_interval=501", "train.frequency=10")
    targets, online = {}, {}
    for step in (300, 500, 501, 1001, 1002):
        stop = [signal_at(step)]
        result = train(*options, "train.steps=2000", "eval.every=0", "run.dir=run", callbacks=stop)
        state = last_checkpoint(result)["agent"]["learner"]["actor"]
        targets[step], online[step] = (
            state[net]["1.bias"].tolist() for net in ("target", "weights")
        )
    assert targets[300] == targets[500] != online[500]
    assert targets[501] == online[501] == targets[1001] != online[1001]
    assert targets[1002] == online[1002]
