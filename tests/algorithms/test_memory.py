"""PPO with `agent.memory`."""

import math

import numpy as np
import onnxruntime
import pytest
import torch
from torch.nn.utils.rnn import PackedSequence

import rlpipe
from rlpipe.algorithms.blueprint import Blueprint
from rlpipe.algorithms.ppo import reference
from rlpipe.algorithms.ppo.recurrent import RecurrentAgent
from rlpipe.algorithms.ppo.rollout import Minibatch
from rlpipe.algorithms.ppo.sequences import cut, pack
from rlpipe.networks.recurrent import through_time
from support import algorithms
from support.choosy import Recall, choosy
from support.commands import call, refusal
from support.training import EVERY_AGENT, env, outcome, signal_at, tiny, train

MEMORY = (*EVERY_AGENT["ppo"], "agent.memory=4", "agent.sequence_length=3")


def test_sequences_end_with_their_episodes_and_at_the_limit():
    # Two environments for five ticks. The first one's episode ends in tick 0, the second's in 3.
    continues = np.array([0, 1, 1, 1, 1, 1, 1, 0, 1, 1], bool)
    firsts, lengths = cut(continues, envs=2, longest=3)
    assert (firsts.tolist(), lengths.tolist()) == ([0, 2, 8, 1, 7, 9], [1, 3, 1, 3, 1, 1])
    rows, widths, states = pack(firsts[:3], lengths[:3], 2, np.arange(20).reshape(2, 10, 1))
    assert (rows.tolist(), widths.tolist()) == ([2, 0, 8, 4, 6], [3, 1, 1])
    assert states[:, :, 0].tolist() == [[2, 0, 8], [12, 10, 18]]


def test_the_loss_and_its_gradient_through_time_are_as_on_paper():
    plan = Blueprint(1, 2, (), 2, 1e-3, math.inf, "norm", 1.0, choices=(2,))
    learner = algorithms.learner("torch", "ppo", plan, memory=1)
    state = learner.state_dict()
    for network in ("actor", "value"):  # both gates are a half, so h' = (h + tanh(x)) / 2
        for array in state[network]["weights"].values():
            array[:] = 0
        state[network]["weights"]["memory.weight_ih_l0"][2] = 1
        state[network]["weights"]["0.weight"][0, 1] = 1  # the first output is h
    learner.load_state_dict(state)
    seen, zeros = np.float32([[math.atanh(0.8)], [0]]), np.zeros(2, np.float32)
    sequences = pack(np.array([0]), np.array([2]), 1, np.full((2, 2, 1), 0.4, np.float32))
    (log_prob, value), after = learner.replay(seen, zeros[:, None], sequences)
    assert value == pytest.approx([0.6, 0.3]) == after[0, :, 0]
    assert np.exp(log_prob) == pytest.approx([1 / (1 + math.exp(-h)) for h in (0.6, 0.3)])

    # Only the second step has an advantage and an error, and only the first has an input.
    batch = Minibatch(seen, zeros[:, None], log_prob, np.float32([0, 1]), np.float32([0.6, 1.3]))
    metrics = learner.update(batch, sequences)
    assert (metrics["policy_loss"], metrics["value_loss"]) == pytest.approx((-0.5, 0.25))
    slope = (1 - 0.8**2) * math.atanh(0.8) / 4  # of the second h, by the input's weight
    moments = {k: learner.state_dict()[k]["first_moment"] for k in ("actor", "value")}
    gradients = [10 * own["memory.weight_ih_l0"][2, 0] for own in moments.values()]
    assert gradients == pytest.approx([-slope / 2 / (1 + math.exp(0.3)), -slope / 2], rel=1e-5)


def test_the_gradient_through_time_is_autograds():
    torch.manual_seed(0)
    gru, widths = torch.nn.GRU(3, 5), torch.tensor([4, 3, 3, 1, 1])
    x, first, weights = (
        torch.randn(12, 3, requires_grad=True),
        torch.randn(4, 5),
        torch.randn(12, 5),
    )
    both = through_time(gru, x, first, widths), gru(PackedSequence(x, widths), first[None])[0].data
    ours, theirs = (
        torch.autograd.grad((own * weights).sum(), [x, *gru.parameters()]) for own in both
    )
    torch.testing.assert_close(ours, theirs)


def test_learning_sees_each_step_with_the_memory_of_its_own_episode(monkeypatch):
    """Against a naive twin that plays every environment's steps one by one, across rollouts."""
    assess, carried, kinds = RecurrentAgent._assess, {}, set()

    def one_step(agent, observation, action, states):
        alone = pack(np.array([0]), np.array([1]), 1, states)
        return agent.learner.replay(observation[None], action[None], alone)

    def compared(agent, batch, action):
        found = assess(agent, batch, action)
        for row, goes_on in enumerate(agent.replay.continues):
            states = carried.get(row % 3, np.zeros((2, 1, 4), np.float32))
            assert agent._before[:, row] == pytest.approx(states[:, 0], abs=1e-5)
            both, states = one_step(agent, batch.observation[row], action[row], states)
            following = one_step(agent, batch.next_observation[row], action[row], states)[0]
            assert [own[row] for own in found[:2]] == pytest.approx(both[:, 0], abs=1e-5)
            if batch.discount[row]:
                assert found[2][row] == pytest.approx(following[1, 0], abs=1e-5)
            carried[row % 3] = states * goes_on
            kinds.add((bool(goes_on), bool(batch.discount[row])))
        return found

    monkeypatch.setattr(RecurrentAgent, "_assess", compared)
    train(*MEMORY, "env.num_envs=3", "train.steps=150", "env.step_limit=5", "agent.step_size=0.05")
    assert kinds == {(True, True), (False, True), (False, False)}  # went on, cut off, terminated


def test_an_epoch_has_every_step_once_and_begins_at_a_ratio_of_1(monkeypatch):
    update, batches = reference.Learner.update, []

    def checked(learner, batch, sequences):
        now = learner.replay(batch.observation, batch.action, sequences)[0][0]
        assert now == pytest.approx(batch.log_prob, abs=1e-5)
        batches.append(sequences.rows)
        return update(learner, batch, sequences)

    monkeypatch.setattr(reference.Learner, "update", checked)
    one_round = "train.steps=50", "agent.rollout_steps=40", "agent.epochs=1", "env.num_envs=2"
    train(*MEMORY, *one_round, "agent.step_size=1e-12")
    assert (len(batches), sorted(np.concatenate(batches))) == (5, list(range(40)))


@pytest.mark.slow
@pytest.mark.parametrize("task", [env("Walk"), env("Sides"), env("Walk", continuous="true")])
@pytest.mark.parametrize("stop", [14, 22, 40])
def test_it_resumes_exactly_in_mid_episode(task, stop):
    options = *MEMORY, *task, "env.num_envs=2"
    train(*options, "run.dir=run", callbacks=[signal_at(stop)])
    assert outcome(train(*options, "run.dir=run")) == outcome(train(*options))


@pytest.mark.slow
def test_with_masks_it_solves_what_needs_both_and_its_model_remembers_alike():
    options = (
        *("agent=ppo", *choosy("Recall"), "env.action_mask=true", "env.num_envs=8"),
        *("agent.rollout_steps=128", "agent.epochs=4", "agent.step_size=0.01", "train.steps=1500"),
        *("train.batch_size=64", "train.warmup_steps=0", "eval.every=0", "gate.episodes=100"),
    )
    assert train(*options).gate.mean < 0.65
    assert train(*options, "agent.memory=8", "run.dir=run").gate.mean == 1
    assert "state float32 [batch, 8]" in call("export", "run", "--out", "model.onnx").out
    policy, session = rlpipe.load_policy("run"), onnxruntime.InferenceSession("model.onnx")
    games, state = [Recall() for _ in range(9)], np.zeros((9, 8), np.float32)
    moments, exported = [game.reset(seed=n) for n, game in enumerate(games)], []
    for _ in range(4):
        seen, masks = [m[0] for m in moments], [m[-1]["action_mask"] for m in moments]
        given = {"observation": np.array(seen), "action_mask": np.array(masks), "state": state}
        actions, state = session.run(["action", "next_state"], given)
        moments = list(map(Recall.step, games, actions))
        exported.append(actions)
    for seed, game in enumerate(games):
        policy.reset()
        observation, info = game.reset(seed=seed)
        for actions in exported:
            assert policy.act(observation, mask=info["action_mask"]) == actions[seed]
            observation, *_, info = game.step(actions[seed])


@pytest.mark.parametrize(
    ("overrides", "said"),
    [
        (("agent.memory=8",), "It is for agent=ppo"),
        ((*MEMORY, "backend=fused"), "backend=fused lacks agent.memory"),
        ((*MEMORY, "agent.memory=1e9"), "agent.memory"),
        ((*MEMORY, "agent.sequence_length=99"), "at most train.batch_size"),
    ],
)
def test_what_cannot_be_is_refused(overrides, said):
    assert said in refusal("train", *tiny(*overrides))
