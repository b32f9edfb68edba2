"""What holds for every agent."""

import gymnasium as gym
import numpy as np
import pytest

import rlpipe
from rlpipe.core.seeds import EpisodeSeeds
from support import algorithms
from support.training import EVERY_AGENT, env, last_checkpoint, outcome, signal_at, train

CONTINUOUS = ("+env.kwargs.continuous=true",)
VECTOR = ("env.num_envs=3", "env.normalize_observations=true", "env.normalize_rewards=true")
VARIANTS = {
    **EVERY_AGENT,
    "dqn-switches": (
        "agent.double=true",
        "agent.dueling=true",
        "agent.n_step=3",
        "exploration=boltzmann",
    ),
    "td3-prioritized": (
        *EVERY_AGENT["td3"],
        "replay=prioritized",
        "replay.capacity=25",
        "agent.n_step=2",
    ),
    "ddpg-torch": (*EVERY_AGENT["ddpg"], "backend=torch", "replay=prioritized"),
    "ppo-box-vector": (*EVERY_AGENT["ppo"], *CONTINUOUS, *VECTOR),
    "ppo-tanh": (*EVERY_AGENT["ppo"], "agent.activation=tanh"),
    "sac-elu-torch": (*EVERY_AGENT["sac"], "agent.activation=elu", "backend=torch"),
    "tqc-normalised": (*EVERY_AGENT["tqc"], "agent.layer_norm=true", "replay=prioritized", *VECTOR),
    "ppo-torch": (*EVERY_AGENT["ppo"], "backend=torch"),
    "ddpg-vector": (*EVERY_AGENT["ddpg"], "agent.n_step=3", *VECTOR),
    "sarsa-torch": (*EVERY_AGENT["async_sarsa"], "backend=torch", *VECTOR[1:]),
}
every_variant = pytest.mark.parametrize("agent", VARIANTS.values(), ids=VARIANTS)


@pytest.mark.slow
@every_variant
def test_it_resumes_exactly_and_evaluation_leaves_no_mark(agent):
    whole = train(*agent)
    assert train(*agent, "run.dir=run", callbacks=[signal_at(33)]).exit_code == 75
    assert outcome(train(*agent, "run.dir=run")) == outcome(whole)
    assert train(*agent, "eval.every=0").weights_sha256 == whole.weights_sha256


@every_variant
def test_its_stored_policy_repeats_the_gate(agent):
    result = train(*agent)
    policy, returns = rlpipe.load_policy(result.run_dir), []
    walk = gym.make("support.envs:Walk-v0", continuous="+env.kwargs.continuous=true" in agent)
    for episode in range(result.gate.episodes):
        observation, _ = walk.reset(seed=EpisodeSeeds(0, "gate")[episode])
        returns.append(0.0)
        terminated = truncated = False
        while not (terminated or truncated):
            observation, reward, terminated, truncated, _ = walk.step(policy.act(observation))
            returns[-1] += reward
    assert np.mean(returns) == pytest.approx(result.gate.mean)


@pytest.mark.parametrize(
    "agent", [name for name in EVERY_AGENT if name not in ("sac", "tqc")] + ["dqn-switches"]
)
def test_it_learns_that_a_reward_of_1_at_discount_half_is_worth_2(agent):
    is_continuous = agent in ("td3", "ddpg")
    options = ("agent.discount=0.5", "agent.step_size=0.02", "train.steps=400", "eval.every=0")
    sync = ("agent.rho=0.5", "agent.target_sync_interval=2")
    sync = () if agent == "ppo" else sync
    result = train(
        *VARIANTS[agent], *env("Steady", continuous=str(is_continuous).lower()), *options, *sync
    )
    learned = last_checkpoint(result)["agent"]["learner"]
    if is_continuous:
        action = rlpipe.load_policy(result.run_dir).act([1])
        weights, head, inputs = learned["critic1"]["weights"], {}, [1, *action]
    elif agent == "ppo":
        weights, head, inputs = learned["value"]["weights"], {}, [1]
    else:
        head = {"dueling": agent in ("rainbow", "dqn-switches"), "v_max": 12}
        head["atoms"] = 51 if agent == "rainbow" else 1
        weights, inputs = learned["actor"]["weights"], [1]
    values = algorithms.actor("torch", "dqn", weights, **head).values(np.float32(inputs), None)
    assert values.max() == pytest.approx(2, abs=0.1)


@pytest.mark.parametrize("agent", ["td3", "ddpg"])
def test_a_deterministic_actor_finds_the_best_action_within_uneven_bounds(agent):
    problem = env("Spaces", observations="discrete", actions="box", goal=[0.2, 7])
    options = ("agent.hidden=[32]", "train.batch_size=64", "train.warmup_steps=300", "eval.every=0")
    result = train(
        f"agent={agent}", *problem, *options, "agent.step_size=0.005", "train.steps=2000"
    )
    first, second = rlpipe.load_policy(result.run_dir).act(0)
    assert (first, second) == (pytest.approx(0.2, abs=0.2), pytest.approx(7, abs=0.7))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("actions", "goal"),
    [("discrete", -1), ("box", [0.2, 7]), ("several", [[2, -1], [3, 5]]), ("lone", [2])],
)
def test_ppo_finds_the_best_action(actions, goal):
    problem = env("Spaces", observations="discrete", actions=actions, goal=goal)
    options = ("agent.rollout_steps=128", "train.batch_size=32", "agent.step_size=0.005")
    result = train("agent=ppo", *problem, *options, "train.steps=4000", "eval.every=0")
    best = rlpipe.load_policy(result.run_dir).act(0)
    assert best == pytest.approx(np.array(goal), abs=0.2, rel=0.1)


@pytest.mark.parametrize(("v_max", "warnings"), [(1.9, 1), (2, 0)])
def test_a_return_outside_the_support_gets_one_warning(caplog, v_max, warnings):
    # Five rewards of 1, at discount 0.5, come to 1.9375.
    train(
        "agent=rainbow",
        *env("Steady"),
        "agent.discount=0.5",
        f"agent.v_max={v_max}",
        "train.steps=12",
    )
    assert caplog.text.count("1.938 is outside the categorical support") == warnings
