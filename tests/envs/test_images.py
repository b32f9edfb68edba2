import numpy as np
import pytest
import torch
from gymnasium import spaces

import rlpipe
from rlpipe.envs.images import image_axes, is_image
from rlpipe.networks.encoders import Convolutions
from support.commands import refusal
from support.training import EVERY_AGENT, env, outcome, signal_at, stored_transitions, tiny, train

ATARI = (
    "env.id=ALE/Pong-v5",
    "+env.kwargs.frameskip=1",
    "env.step_limit=120",
    "env.wrappers=[{_target_:gymnasium.wrappers.AtariPreprocessing},"
    "{_target_:gymnasium.wrappers.FrameStackObservation,stack_size:4}]",
)


@pytest.mark.parametrize(
    ("shape", "axes"),
    [
        ((210, 160, 3), (1, 210, 160, 3)),
        ((4, 84, 84), (4, 84, 84, 1)),
        ((4, 96, 96, 3), (4, 96, 96, 3)),
        ((10, 10, 10), (1, 10, 10, 10)),
        ((84, 84), (1, 84, 84, 1)),
    ],
)
def test_the_picture_is_found_among_the_axes(shape, axes):
    assert image_axes(shape) == axes
    assert is_image(spaces.Box(0, 255, shape, np.uint8))
    assert not is_image(spaces.Box(0, 255, shape, np.float32))


def test_stacked_memory_is_no_image():
    assert not is_image(spaces.Box(0, 255, (4, 128), np.uint8))


def test_frames_and_colours_both_become_channels():
    pixels = torch.zeros(1, 2, 5, 6, 3)
    pixels[0, 1, 4, 5, 2] = 255
    arranged = Convolutions((2, 5, 6, 3), 1 / 255, [])(pixels)
    assert (arranged.shape, arranged[0, 5, 4, 5].item()) == ((1, 6, 5, 6), 1)


@pytest.mark.parametrize("agent", ["dqn", "ppo", pytest.param("sac", marks=pytest.mark.slow)])
def test_an_agent_learns_from_pixels(agent):
    problem = env("Sides", continuous=str(agent == "sac").lower())
    problem += ("train.batch_size=64", "train.gradient_steps=3") * (agent == "sac")
    options = ("train.steps=400", "train.warmup_steps=100", "agent.step_size=0.003", "eval.every=0")
    result = train(*EVERY_AGENT[agent], *problem, *options, "agent.hidden=[32]", "gate.episodes=30")
    assert (result.backend_reason, result.gate.mean) == ("the CNN for images needs it", 1)


@pytest.mark.parametrize("choice", ["agent.network=mlp", "agent=rainbow"])
def test_bytes_stay_bytes_and_resume_exactly(choice):
    whole = train(*env("Sides"), choice)
    seen = stored_transitions(whole)["observation"]
    assert (seen.dtype, seen.sum(axis=1).tolist()) == (np.uint8, [510] * 60)
    train(*env("Sides"), choice, "run.dir=run", callbacks=[signal_at(33)])
    assert outcome(train(*env("Sides"), choice, "run.dir=run")) == outcome(whole)


def test_a_byte_takes_a_byte_of_memory():
    assert "at 156 bytes" in refusal("train", *tiny(*env("Sides"), "replay.capacity=1e12"))


def test_convolutions_that_do_not_fit_are_refused():
    assert "agent.network=mlp" in refusal("train", *tiny("agent.network=cnn"))
    assert "(6, 6, 2)" in refusal("train", *tiny(*env("Sides"), "agent.convolutions=[[4,7,1]]"))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("game", "shape", "stops"),
    [(ATARI, (4, 84, 84), [33]), (["env.id=MinAtar/Breakout-v1"], (10, 10, 4), range(3, 60, 4))],
)
def test_real_games_train_and_resume_exactly(game, shape, stops):
    game = (*game, "replay.capacity=100", "train.frequency=8")
    whole = train(*game)
    for stop in stops:
        train(*game, "run.dir=run", callbacks=[signal_at(stop)])
    assert outcome(train(*game, "run.dir=run")) == outcome(whole)
    assert rlpipe.load_policy("run").act(np.zeros(shape, np.uint8)) in range(6)
