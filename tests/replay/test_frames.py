import numpy as np
import pytest
from gymnasium import spaces

from rlpipe import ConfigError
from rlpipe.replay import room
from rlpipe.replay.frames import Frames, blocks_of
from rlpipe.replay.uniform import UniformReplay
from rlpipe.runner.assembly import agent as assembly
from support.films import SIDE, film
from support.training import outcome, signal_at, stored_transitions, train

ATARI = spaces.Box(0, 255, (4, 84, 84), np.uint8)
SPACES = [
    *(
        spaces.Box(0, 255, shape, np.uint8)
        for shape in [(4, 16, 17), (17, 16, 4), (2, 16, 16, 3), (6, 10, 10, 4), (36, 37)]
    ),
    spaces.Box(0, 255, (3, 20, 20), np.float32),
    spaces.Tuple([spaces.Box(0, 9, (3,)), spaces.Box(0, 255, (20, 20, 3), np.uint8)] * 2),
]


def buffer(space, capacity, has_frames=True):
    dtype, rng = np.uint8 if space.dtype == np.uint8 else np.float32, np.random.default_rng(0)
    frames = Frames(blocks_of(space), dtype) if has_frames else None
    return UniformReplay(capacity, spaces.flatdim(space), (), np.int64, rng, dtype, None, frames)


def add(replay, observations, next_observations):
    numbers = replay.added + np.arange(len(observations))
    replay.add_batch((observations, numbers, numbers / 2, next_observations, numbers / 4))


def play(replay, shape, steps, stride=1):
    """One episode of new frames, of which the stack takes in `stride` at each step."""
    count, rng = shape[0], np.random.default_rng(0)
    frames = rng.integers(256, size=(count + steps * stride, *shape[1:]), dtype=np.uint8)
    for start in range(0, steps * stride, stride):
        add(replay, *(frames[at : at + count].reshape(1, -1) for at in (start, start + stride)))


def assert_same(ours, theirs):
    for own, other in zip(ours, theirs, strict=True):
        assert own.dtype == other.dtype
        assert np.array_equal(own, other)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("space", SPACES, ids=range(len(SPACES)))
def test_batches_are_those_of_a_buffer_of_whole_observations(space, seed):
    rng, size = np.random.default_rng(seed), spaces.flatdim(space)
    capacity = int(rng.integers(4, 12))
    ours, twin = buffer(space, capacity), buffer(space, capacity, has_frames=False)
    # Few pictures, most of which differ in one value, so that frames come and go and come back.
    pool = np.tile(rng.integers(256, size=size), (6, 1)).astype(np.float32)
    pool[range(5), rng.integers(size, size=5)], pool[5] = 7, 0
    for _ in range(25):
        observations = pool[rng.integers(6, size=(2, rng.integers(1, 5)))]
        add(ours, *observations), add(twin, *observations)
        assert_same(ours.sample(9), twin.sample(9))
        if rng.random() < 0.3:  # as a resume does, from either form
            start, stored = max(twin.added - capacity, 0), (ours, twin)[rng.integers(2)]
            ours = buffer(space, capacity)
            ours.restore_rows(start, stored.rows(start, twin.added))
            ours.load_state_dict(twin.state_dict())
    assert_same(ours.at(np.arange(capacity)), twin.at(np.arange(capacity)))


def test_a_full_buffer_holds_one_frame_a_transition_and_grows_no_further():
    sizes = []
    for steps in (50, 170):
        play(replay := buffer(ATARI, 50), ATARI.shape, steps)
        sizes.append(replay._frames.size)
    assert sizes[0] == sizes[1] == pytest.approx(54 * 84 * 84, rel=0.06)


@pytest.mark.parametrize(
    "space",
    [
        spaces.Box(0, 255, (4, 128), np.uint8),
        spaces.Box(0, 1, (10, 10, 4), bool),
        spaces.Box(0, 1, (9999,)),
    ],
)
def test_small_pictures_and_vectors_stay_in_the_table(space):
    assert not blocks_of(space)


def test_a_buffer_whose_frames_do_not_repeat_is_refused_long_before_memory_is_full(monkeypatch):
    space = SPACES[0]
    monkeypatch.setattr(room, "memory_left", lambda: 10**8)
    play(buffer(space, 10**5), space.shape, 520)
    with pytest.raises(ConfigError, match=r"replay\.capacity=100000 does not fit.* 2,0\d\d bytes"):
        play(buffer(space, 10**5), space.shape, 520, stride=4)
    with pytest.raises(ConfigError, match=r"replay\.capacity=1000000 does not fit"):
        buffer(space, 10**6)


@pytest.mark.parametrize(
    ("form", "options"),
    [
        ("first", ()),
        ("last", ("agent.n_step=3", "env.num_envs=3")),
        ("dict", ("env.action_mask=true",)),
    ],
)
def test_a_run_stores_each_frame_once(form, options):
    rows = stored_transitions(train(*film(form=form), *options, "train.warmup_steps=55"))
    pictures = (np.diff(rows["frame_ends"], prepend=0) >= SIDE * SIDE).sum()
    assert len(rows["reward"]) < pictures < 80  # a step's frame each, and an episode's first


@pytest.mark.slow
@pytest.mark.parametrize(
    "options",
    [
        (*film(padding="zero"), "replay=prioritized", "agent.n_step=3", "env.num_envs=2"),
        (*film(), "env.vector=true", "env.num_envs=3", "agent.n_step=2"),
        (*film(form="dict"), "env.action_mask=true"),
        (*film(form="last", dtype="float32"), "backend=fused", "env.normalize_observations=true"),
        (*film(stack=2, shape="[16,16,3]"), "+extensions=[self_play,curiosity]"),
    ],
    ids=["prioritized", "idle ticks", "dict", "fused", "population"],
)
def test_frames_teach_what_whole_observations_did_and_go_on_from_them(monkeypatch, options):
    options = (*options, "replay.capacity=25")
    with monkeypatch.context() as patch:
        patch.setattr(assembly, "blocks_of", lambda space: [])
        whole = train(*options)
        train(*options, "run.dir=run", callbacks=[signal_at(16)])
    train(*options, "run.dir=run", callbacks=[signal_at(32)])
    resumed = train(*options, "run.dir=run")
    assert train(*options).weights_sha256 == resumed.weights_sha256 == whole.weights_sha256
    assert outcome(resumed)[1] == outcome(whole)[1]
