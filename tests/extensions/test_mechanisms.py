"""Each mechanism, on a case whose answer is known."""

import math
from contextlib import ExitStack

import numpy as np
import pytest
import torch

from rlpipe.config.compose import Composer
from rlpipe.core.protocols import Transitions
from rlpipe.extensions import contrastive, expert_gate, imagination, meta_controller, self_play
from rlpipe.extensions.curriculum import Curriculum
from rlpipe.runner.assembly.environments import Environments
from rlpipe.runner.assembly.trainers import Setup, make_trainer
from support.training import EVERY_AGENT, Recorder, env, last_checkpoint, tiny, train


@pytest.fixture
def driver_with():
    """Makes a driver with extensions, and takes it through `steps` ticks."""
    with ExitStack() as cleanup:

        def make(names, *overrides, steps=0):
            settings = Composer().settings(tiny(f"+extensions=[{names}]", *overrides))
            config = settings.config
            driver = make_trainer(
                Setup(config, 0, Environments(config, cleanup), cleanup, None)
            ).driver
            driver.begin(False, 1)
            for step in range(steps):
                list(driver.tick(step, 0, None))
            return driver

        yield make


@pytest.fixture
def agent_with(driver_with):
    return lambda *names, steps=0: driver_with(*names, steps=steps).agent


def test_a_curriculum_moves_up_on_a_good_window_and_back_on_a_collapse():
    curriculum, stages = Curriculum(3, [0.9, 0.9], window=2, collapse=0.2), []
    for total in (0, 1, 1, 1, 1, 1, 0, 0, 1):
        curriculum.observe(curriculum.stage, total)
        stages.append(curriculum.stage)
    assert stages == [0, 0, 1, 1, 2, 2, 2, 1, 1]
    assert list(curriculum.report().values()) == [2, 3, 1]


def test_training_follows_the_stages_and_the_gate_uses_the_last():
    stages = "extensions.curriculum.stages=[{reward:1,max_episode_steps:2},{reward:2},{reward:3}]"
    options = ("extensions.curriculum.window=2", "extensions.curriculum.promote_at=[2,99]")
    result = train(*env("Steady"), "+extensions=[curriculum]", stages, *options, "train.steps=19")
    assert (result.episode_rewards, result.gate.mean) == ([2, 2, 10, 10, 10], 15)
    assert result.curriculum_stage_reached == 1


def test_the_default_stages_reach_the_whole_task_where_each_step_costs():
    options = ("+extensions=[curriculum]", "extensions.curriculum.window=2", "env.step_limit=20")
    result = train(*env("Steady", reward=-1), *options, "train.steps=100")
    assert (result.curriculum_stage_reached, result.curriculum_backtracks) == (2, 0)


def test_curiosity_pays_for_the_unfamiliar_and_stays_out_of_returns(agent_with):
    curiosity = agent_with("curiosity", steps=600).extensions["curiosity"]
    familiar, strange = curiosity.novelty(np.float32([[0, 1], [4, 0]]))
    assert familiar < 0.5 < 2 < strange
    result = train(*env("Steady"), "+extensions=[curiosity]", "extensions.curiosity.weight=99")
    assert set(result.episode_rewards) == {5}


def test_info_nce():
    anchor, positive = torch.tensor([[2.0, 0], [0, 3]]), torch.tensor([[5.0, 0], [0, 1]])
    loss = contrastive.info_nce(anchor, positive, torch.tensor(0.5))
    assert loss.item() == pytest.approx(math.log(1 + math.exp(-2)))


def test_effective_rank():
    axes = torch.cat([torch.eye(5)[:3], -torch.eye(5)[:3]]) + 7
    ranks = [contrastive.effective_rank(x) for x in (axes, axes[:, [0, 0]], 0 * axes)]
    assert ranks == pytest.approx([3, 1, 0])


def test_a_forced_collapse_is_detected():
    collapsed = train(*env("Steady"), "+extensions=[contrastive]")  # one state, so one feature
    assert collapsed.collapse_episodes == list(range(3, 13))
    assert [loss is None for loss in collapsed.contrastive_losses] == [True] * 2 + [False] * 10
    assert train("+extensions=[contrastive]", "agent.hidden=[32]").collapse_episodes == []


def test_the_model_learns_known_dynamics_and_rollouts_lengthen(agent_with):
    agent = agent_with("imagination", *env("Counter", terminate_at=3), steps=700)
    model, imagined = agent.extensions["world_model"], agent.extensions["imagination"]
    following, reward, termination = model.predict(np.float32([[0], [1], [2]]), np.ones(3), False)
    assert following.ravel() == pytest.approx([1, 2, 3], abs=0.01)
    assert reward == pytest.approx([1, 2, 3], abs=0.1)
    assert termination == pytest.approx([0, 0, 1], abs=0.1)
    assert (imagined.report()["final_imagination_steps"], agent.replay.added) == (5, 700)
    assert [imagination.rollout_length(error, 0.1, 5) for error in (0, 0.03, 9)] == [5, 3, 1]


def test_an_imagined_step_is_discounted_by_its_chance_of_ending(agent_with):
    agent = agent_with("imagination", *env("Fragile"), steps=900)
    imagined = agent.extensions["imagination"].state_dict()["_buffer"]["rows"]["discount"]
    assert imagined[-1000:].mean() == pytest.approx(0.8 * 0.99, abs=0.08)


def test_looking_ahead_finds_what_the_values_lack(agent_with):
    frozen = ("train.frequency=9999", "train.warmup_steps=500", "agent.discount=0.5")
    agent = agent_with("deliberation", *env("Lever"), *frozen, steps=500)
    seen = np.ones(1, np.float32)
    best = agent.learner.actor.values(seen, None).max()
    then = agent.learner.actor.act(seen, None)  # what the second step pays
    expected = np.array([0, 1]) + 0.5 * then + 0.25 * best
    assert agent.extensions["deliberation"].look_ahead(seen) == pytest.approx(expected, abs=0.05)


def test_every_chosen_action_is_deliberative_or_reactive():
    options = ("+extensions=[deliberation]", "exploration=none", "train.steps=300")
    sure, unsure = (train(*options, f"extensions.deliberation.threshold={x}") for x in (1e-9, 99))
    assert (sure.deliberative_decisions, sure.reactive_decisions) == (0, 290)
    assert unsure.deliberative_decisions == 290 - unsure.reactive_decisions > 200


def test_three_blobs_give_three_sorts_and_equal_shares(agent_with):
    agent = agent_with("sorts", "extensions.sorts.share=1", "train.warmup_steps=600")
    rng, centres = np.random.default_rng(0), np.float32([[0, 0], [9, 0], [0, 9]])
    for step, blob in enumerate(rng.choice(3, 600, p=[0.8, 0.15, 0.05]), 1):
        seen = centres[blob] + rng.normal(0, 0.3, (1, 2)).astype("f")
        agent.store(Transitions(seen, [0], [0], [blob], seen, [False], [False], [{}]), step - 1)
        agent.learn(step)
    sorts = agent.extensions["sorts"]
    assert sorted(sorts.centres.round().tolist()) == sorted(centres.tolist())
    assert np.bincount(sorts.sample(30).reward.astype(int)).tolist() == [10, 10, 10]


def test_the_bandit_finds_the_paying_mode_and_follows_a_change():
    rng, history = np.random.default_rng(0), []
    for cycle in range(200):
        arm = meta_controller.pick(history[-20:], 4, optimism=0.5)
        history.append((arm, (arm == (2 if cycle < 100 else 0)) + rng.normal(0, 0.3)))
    arms = np.array([arm for arm, _ in history])
    assert min(np.mean(arms[20:100] == 2), np.mean(arms[120:] == 0)) > 0.7


def test_each_mode_spends_its_cycle_as_it_says():
    heard, cycle = Recorder(), "extensions.meta_controller.cycle_steps=10"
    result = train("+extensions=[meta_controller]", cycle, "train.steps=50", callbacks=[heard])
    assert result.mode_distribution == dict.fromkeys(meta_controller.MODES, 1)
    assert (result.cognitive_cycles_run, result.summary.total_updates) == (4, 10 + 10 + 0 + 30)
    assert not any(event.did_train for event in heard.events("on_step")[30:40])


def test_a_random_action_is_held_but_never_against_the_mask(agent_with):
    def changes(longest):
        own = {"cycle_steps": 10, "random_actions": 1, "longest_repeat": longest}
        keys = (f"extensions.meta_controller.{key}={value}" for key, value in own.items())
        agent = agent_with(
            "meta_controller", "env.id=Taxi-v4", "env.action_mask=true", *keys, steps=11
        )
        controller, features = agent.extensions["meta_controller"], np.ones(agent.features, "f")
        actions = [controller.choose(features) for _ in range(2000)]
        for _ in range(50):
            features[-6:] = np.arange(6) != actions[-1]
            actions.append(controller.choose(features))
            assert actions[-1] != actions[-2]
        return np.count_nonzero(np.diff(actions[:2000])) / 2000

    # One of six actions is drawn again. Held for at most 2 steps, it lasts 2 - 1 / zeta(1.5).
    assert [changes(1), changes(2)] == pytest.approx([5 / 6, 5 / 6 / 1.617], abs=0.03)


@pytest.mark.parametrize("share", [1, 0.25])
def test_a_reset_moves_toward_the_first_weights_just_after_its_step(agent_with, backend, share):
    def network(steps):
        options = (
            "extensions.plasticity.reset_every=30",
            "train.frequency=2",
            f"backend={backend}",
        )
        agent = agent_with(
            "plasticity", *options, f"extensions.plasticity.reset_share={share}", steps=steps
        )
        return agent.learner.state_dict()["actor"]

    first, trained, reset = network(0), network(30), network(31)
    assert (trained["updates"], reset["updates"]) == (10, 0)
    for key, weights in reset["weights"].items():
        expected = share * first["weights"][key] + (1 - share) * trained["weights"][key]
        assert weights == pytest.approx(expected, abs=1e-6)
        assert not reset["second_moment"][key].any()


@pytest.mark.parametrize(("frozen", "still"), [("encoder", "0.weight"), ("value", "1.weight")])
def test_a_phase_sets_each_modules_step_size(backend, frozen, still):
    phases = f"extensions.plasticity.phases=[{{name:a,{frozen}:0}}]"
    first, last = (
        last_checkpoint(train("+extensions=[plasticity]", phases, f"backend={backend}", budget))
        for budget in ("train.steps=1", "train.steps=30")
    )
    first, last = (state["agent"]["learner"]["actor"]["weights"] for state in (first, last))
    assert [k for k in ("0.weight", "1.weight") if np.array_equal(first[k], last[k])] == [still]


def test_phases_end_on_a_schedule_or_a_plateau():
    phases = "extensions.plasticity.phases=[{name:a,steps:7},{name:b,patience:3},{name:c}]"
    result = train(
        *env("Steady"), "+extensions=[plasticity]", phases, "extensions.plasticity.window=2"
    )
    assert result.plasticity_phase_transitions == [[2, "b"], [5, "c"]]


def test_the_gate_shares_by_progress_and_recovers_from_a_collapse(agent_with):
    agent = agent_with("expert_gate,imagination")
    gate = agent.extensions["expert_gate"]
    gate.share(np.log([1, 2, 5]))
    factors = [agent.factor(name) for name in ("value", "encoder", "model")]
    assert factors == pytest.approx([3 / 8, 6 / 8, 15 / 8])
    gate.share(np.array([0, 0, 9]))
    assert (agent.factor("model"), gate.report()["expert_collapse_recoveries"]) == (1, 1)
    assert expert_gate.progress([(np.array([3, 0]), np.array([9, 9]))]) == pytest.approx(
        math.log(0.5), abs=1e-5
    )


def test_shrinking_shortens_every_input_alike_and_silences_the_weak():
    # The lengths are 10, 5, 1, 0 and 0, and their root mean square is the root of 25.2.
    weights = np.array([[6.0, 3, 1, 0, 0], [8, -4, 0, 0, 0]])
    expected = [[4.8, 1.8, 0, 0, 0], [6.4, -2.4, 0, 0, 0]]
    assert expert_gate.shrunk(weights, 2 / math.sqrt(25.2)) == pytest.approx(np.array(expected))


def test_the_gate_shrinks_each_networks_observed_inputs_and_no_action(agent_with, backend):
    def weights(share):
        keys = "extensions.expert_gate.every=30", f"extensions.expert_gate.shrink_inputs={share}"
        options = *EVERY_AGENT["sac"], *keys, f"backend={backend}"
        options += ("extensions.expert_gate.temperature=1e9",)  # so the step sizes stay equal
        return agent_with("expert_gate", *options, steps=30).learner.weights()

    plain, gated = weights(0), weights(0.5)
    observed = plain["actor"]["0.weight"].shape[1]
    for name in ("actor", "critic1", "critic2"):
        first = plain[name]["0.weight"]
        first[:, :observed] = expert_gate.shrunk(first[:, :observed], 0.5)
    for name, network in plain.items():
        for key, own in network.items():
            assert gated[name][key] == pytest.approx(own, abs=1e-6)


def test_the_gate_counts_the_inputs_that_it_has_not_silenced(agent_with):
    keys = "extensions.expert_gate.every=5", "extensions.expert_gate.shrink_inputs=0.9"
    agent = agent_with("expert_gate", "env.id=CartPole-v1", *keys, steps=50)
    lengths = np.linalg.norm(agent.learner.weights()["actor"]["0.weight"], axis=0)
    assert 0 < agent.gauges()["expert_inputs_heard"] == np.count_nonzero(lengths) < 4


@pytest.mark.parametrize(
    ("names", "still"),
    [
        ("expert_gate", "train.frequency=1000"),
        ("expert_gate,plasticity", "extensions.plasticity.phases=[{name:a,encoder:0}]"),
    ],
)
def test_no_input_shrinks_while_the_first_layer_does_not_learn(agent_with, names, still):
    keys = "extensions.expert_gate.every=5", "extensions.expert_gate.shrink_inputs=0.5"
    first, last = (agent_with(names, *keys, still, steps=n).learner.weights() for n in (0, 50))
    assert last["actor"]["0.weight"] == pytest.approx(first["actor"]["0.weight"])


@pytest.mark.parametrize(
    ("topology", "expected"),
    [
        ("top_k", {(1, 0), (1, 2)}),
        ("ring", {(0, 1), (1, 2), (2, 0)}),
        ("all_to_all", {(0, 1), (0, 2), (1, 0), (1, 2), (2, 0), (2, 1)}),
    ],
)
def test_who_sends_to_whom(topology, expected):
    assert sorted(self_play.routes(topology, [5, 9, 7], top_k=1)) == sorted(expected)


def test_members_share_every_step_and_only_the_first_has_no_random_reward(driver_with):
    own = {"shared_replay": True, "random_rewards": 1, "round_steps": 10}
    keys = (f"extensions.self_play.{key}={value}" for key, value in own.items())
    parts = driver_with("self_play", *keys, steps=25).parts()
    agents = [parts[f"agent@{number}"] for number in range(3)]
    batches = [agent.replay.at(np.arange(75)) for agent in agents]
    assert [agent.replay.added for agent in agents] == [75] * 3
    assert all(np.array_equal(own.observation, batches[0].observation) for own in batches)
    shaped = [agent.extensions["self_play"].shape(batches[0]).reward for agent in agents]
    assert [np.array_equal(own, batches[0].reward) for own in shaped] == [True, False, False]
    assert not np.array_equal(shaped[1], shaped[2])


def test_rounds_count_toward_the_budget_and_the_fittest_is_gated():
    options = ("extensions.self_play.round_steps=10", "extensions.self_play.demonstration_rate=1")
    still = ("agent.step_size=1e-9", "eval.every=0", "extensions.self_play.population=6")
    result = train(*env("Lever"), "+extensions=[self_play]", *options, *still, "train.steps=120")
    assert {tuple(own) for own in result.self_play_agent_fitnesses} == {(0, 0), (5, 5)}
    assert (result.total_transitions, result.gate.mean, result.self_play_best_fitness) == (
        120,
        5,
        5,
    )
    assert result.final_exploration_rate == pytest.approx(1 - 0.99 * 20 / 10_000)
    assert result.trajectories_exchanged == 2 * 5 * 2  # rounds, peers, episodes
    assert result.peer_demonstrations_consumed == 5 * 10 * 8  # peers, steps, batch size
