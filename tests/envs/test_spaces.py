import numpy as np
import pytest
from gymnasium import spaces

import rlpipe
from rlpipe.envs.actions import actions_for
from rlpipe.envs.spaces import Observations, describe, layout, rebuild
from support.envs import ACTIONS, OBSERVATIONS
from support.training import env, train

SHORT = ("train.steps=14", "eval.deterministic=false")


@pytest.mark.parametrize("name", OBSERVATIONS)
def test_a_rebuilt_space_encodes_in_gymnasiums_layout(name):
    space = OBSERVATIONS[name]
    space.seed(0)
    for observation in (space.sample() for _ in range(5)):
        expected = spaces.flatten(space, observation).astype(np.float32)
        encoded = Observations(rebuild(describe(space))).encode([observation])[0]
        np.testing.assert_array_equal(encoded, expected, strict=True)


@pytest.mark.parametrize("name", OBSERVATIONS)
def test_every_kind_of_observation_trains_and_loads(name):
    result = train(*env("Spaces", observations=name), *SHORT)
    assert (result.exit_code, result.summary.total_updates) == (0, 4)
    assert rlpipe.load_policy(result.run_dir).act(OBSERVATIONS[name].sample()) in (-1, 0, 1)


@pytest.mark.parametrize("name", ACTIONS)
def test_every_kind_of_action_stays_in_its_space(name):
    agent = {spaces.Box: "sac", spaces.Discrete: "dqn"}.get(type(ACTIONS[name]), "ppo")
    result = train(*env("Spaces", actions=name), f"agent={agent}", *SHORT)
    assert ACTIONS[name].contains(rlpipe.load_policy(result.run_dir).act(np.zeros((2, 3))))


def test_blackjack_trains():
    assert train("env.id=Blackjack-v1").summary.total_updates == 50


def test_box_actions_are_one_affine_map():
    decode = actions_for(ACTIONS["box"]).decode
    corners = np.array(decode(np.float32([[-1, 1], [1, -1], [0, 0.5]]))).tolist()
    assert corners == [[0, 10], [1, -3], [0.5, 6.75]]


def test_random_actions_cover_an_offset_space():
    actions, rng = actions_for(ACTIONS["discrete"]), np.random.default_rng(0)
    assert set(actions.decode(np.array([actions.random(rng) for _ in range(50)]))) == {-1, 0, 1}


@pytest.mark.parametrize(
    ("agent", "kwargs", "message"),
    [
        ("dqn", {"actions": "box"}, r"Box\(.*agent=sac"),
        ("sac", {"actions": "discrete"}, r"Discrete\(3.*agent=dqn"),
        ("sac", {"actions": "unbounded"}, r"Box\(-inf, inf.*bounded Box"),
        ("dqn", {"actions": "multi_discrete"}, r"MultiDiscrete.*agent=ppo"),
        ("dqn", {"actions": "multi_binary"}, r"MultiBinary.*agent=ppo"),
        ("ppo", {"actions": "unbounded"}, r"Box\(-inf, inf.*bounded Box"),
        ("dqn", {"observations": "text"}, r"Text.*env.wrappers"),
    ],
)
def test_spaces_that_do_not_fit_are_refused(agent, kwargs, message, tmp_path):
    with pytest.raises(rlpipe.ConfigError, match=message):
        train(*env("Spaces", **kwargs), f"agent={agent}")
    assert not list(tmp_path.iterdir())


def test_the_layout_names_the_columns_that_flatten_gives():
    pair = spaces.Tuple([spaces.MultiBinary(2), spaces.Box(0, 9)])
    space = spaces.Dict({"stock": pair, "day": spaces.Discrete(3)})
    assert layout(space) == "day: 0-2 one-hot, stock.0: 3-4, stock.1: 5"
    flat = spaces.flatten(space, {"stock": ([1, 0], [7]), "day": 2})
    assert flat.tolist() == [0, 0, 1, 1, 0, 7]


@pytest.mark.parametrize("shape", [(), (1,), (3,), (2, 2), (7,)])
def test_a_lone_action_is_decoded_to_the_bits_that_it_has_in_a_batch(shape):
    rng = np.random.default_rng(0)
    low = rng.normal(size=shape).astype(np.float32)
    actions = actions_for(spaces.Box(low, np.asarray(low + np.float32(2.3))))
    batch = rng.uniform(-1.3, 1.3, (200, actions.size)).astype(np.float32)
    for row, together in zip(batch, actions.decode(batch), strict=True):
        (alone,) = actions.decode(row[None])
        assert (alone.shape, alone.dtype, alone.tobytes()) == (shape, "f4", together.tobytes())
