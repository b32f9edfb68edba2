"""Episodes that are played together must be those that would be played in turn, to the bit."""

import math
import os
import signal
import time
from contextlib import ExitStack, contextmanager

import gymnasium as gym
import numpy as np
import psutil
import pytest
from gymnasium.envs.classic_control import CartPoleEnv

from rlpipe.config.compose import Composer
from rlpipe.core.errors import EnvFault, Interrupted
from rlpipe.core.interrupts import Interrupt, catching_signals
from rlpipe.core.policy import PolicyInputs
from rlpipe.core.seeds import EpisodeSeeds
from rlpipe.envs.fingerprint import fingerprint
from rlpipe.evaluation import batches
from rlpipe.evaluation.player import Player
from rlpipe.runner.assembly.environments import Environments
from rlpipe.runner.assembly.probing import probe_for_training
from rlpipe.runner.assembly.trainers import Setup, make_trainer
from rlpipe.store.run_folder import RunFolder
from support.envs import Walk
from support.training import tiny, train

SEEDS = EpisodeSeeds(0, "gate")
PARENT = os.getpid()


@pytest.fixture(autouse=True)
def _whatever_the_clock_says(monkeypatch):
    monkeypatch.setattr(batches, "_LARGEST_BATCH", 16)
    for name in ("_BATCH_SECONDS", "_MAKING_SHARE", "_SECONDS_FOR_A_PROCESS"):
        monkeypatch.setattr(batches, name, math.inf)


@pytest.fixture
def _on_three_cores(monkeypatch):
    monkeypatch.setattr(batches, "_LARGEST_BATCH", 3)
    monkeypatch.setattr(batches, "_processes_for", lambda seconds: 3)
    before = psutil.Process().children()
    yield
    assert psutil.Process().children() == before


class Declared(Walk):
    """Says that its episodes are independent. Each in `faults` breaks at the given step."""

    rlpipe_independent_episodes = True

    def __init__(self, faults=()):
        super().__init__()
        self._faults = {SEEDS[episode]: step for episode, step in faults}

    def reset(self, *, seed=None, options=None):
        self._steps, self._fault = 0, self._faults.get(seed)
        return super().reset(seed=seed)

    def step(self, action):
        observation, reward, *_ = super().step(action)
        self._steps += 1
        reward = f"broken {self._fault}" if self._steps == self._fault else reward
        return observation, reward, False, False, {"position": self._position}


class Heir(Declared):
    pass


class SlowToMake(Declared):
    rlpipe_independent_episodes = True

    def __init__(self):
        time.sleep(0.02)
        super().__init__()


def varied():
    env = CartPoleEnv()
    env.length = np.random.default_rng().uniform(0.1, 1)
    return env


def lengthened(env):
    env.unwrapped.length = np.random.default_rng().uniform(0.1, 1)
    return env


class Mistaken(Walk):
    rlpipe_independent_episodes = True

    def _observe(self, push):
        return super()._observe(push + np.random.random())


class Wide(gym.Env):
    observation_space, action_space = gym.spaces.Box(-1, 1, (100,)), gym.spaces.Box(-1, 1, (5,))

    def reset(self, *, seed=None, options=None):
        return np.zeros(100, np.float32), {}

    def step(self, action):
        return np.zeros(100, np.float32), 0.0, False, False, {}


class Tiring(CartPoleEnv):
    """Pays nothing once it is 40 episodes old, which no short probe can see."""

    _resets = 0

    def reset(self, **named):
        self._resets += 1
        return super().reset(**named)

    def step(self, action):
        observation, reward, *rest = super().step(action)
        return observation, reward * (self._resets <= 40), *rest


def own(name):
    return f"env.id={__name__}:{name}", "env.step_limit=6"


def wrapped(*names):
    return f"env.wrappers=[{','.join(f'{{_target_:gymnasium.wrappers.{n}}}' for n in names)}]"


class Watched:
    """A policy that notes the size of each batch, and then calls `after`."""

    def __init__(self, policy):
        self._policy, self.sizes, self.after = policy, [], lambda: None

    def __getattr__(self, name):
        return getattr(self._policy, name)

    def act(self, inputs):
        self.sizes.append(len(inputs.observations))
        self.after()
        return self._policy.act(inputs)


@contextmanager
def judging(*overrides):
    """An untrained policy, and the gate's arena."""
    config = Composer().settings(tiny(*overrides)).config
    with ExitStack() as cleanup:
        environments = Environments(config, cleanup)
        probe_for_training(environments, Interrupt(), False)
        policy = make_trainer(Setup(config, 0, environments, cleanup, RunFolder("x"))).policy(0)
        yield Watched(policy), environments.for_gate(policy)


def player(arena, interrupt=None, deterministic=True):
    return Player(arena, SEEDS, deterministic, interrupt or Interrupt())


def in_turn(arena, deterministic=True):
    return player(arena._replace(instances=None), deterministic=deterministic)


def in_a_fork(policy):
    """Whether the policy has come to a fork's second batch."""
    return os.getpid() != PARENT and len(policy.sizes) > 3 * 6


def slow(*overrides):
    return pytest.param(overrides, marks=pytest.mark.slow)


MUJOCO = ["Ant-v5", "HalfCheetah-v5", "Hopper-v5", "Pusher-v5", "Reacher-v5"]
WIDE = "agent.hidden=[64,70]"


@pytest.mark.parametrize(
    "overrides",
    [
        ("env.id=CartPole-v1", WIDE, wrapped("FrameStackObservation,stack_size:2")),
        ("env.id=Pendulum-v1", "agent=sac", WIDE, "env.step_limit=20"),
        (*own("Declared"), "env.metrics.position=max", "gate.require.position.max=1"),
        slow("env.id=Pendulum-v1", "agent=td3", WIDE, wrapped("ClipAction", "FlattenObservation")),
        slow("env.id=Taxi-v4", "agent=ppo", WIDE, "env.action_mask=true", "env.step_limit=20"),
        slow("env.id=Acrobot-v1", "agent.dueling=true", "env.step_limit=20"),
        slow("env.id=MountainCar-v0", "env.normalize_observations=true", "env.step_limit=20"),
        slow("env.id=MountainCarContinuous-v0", "agent=ppo", "env.step_limit=20"),
        slow("env.id=LunarLander-v3", "+env.kwargs.enable_wind=true"),
        slow("env.id=Blackjack-v1", "env.step_limit=20"),
        slow("env.id=CliffWalkingSlippery-v1", "env.step_limit=20"),
        *(slow(f"env.id={name}", "agent=sac", "env.step_limit=20") for name in MUJOCO),
    ],
    ids=lambda overrides: overrides[0].rpartition(":")[2].removeprefix("env.id="),
)
def test_batches_give_the_same_episodes(overrides):
    with judging(*overrides) as (policy, arena):
        for deterministic in (True, False):
            policy.sizes.clear()
            together = player(arena, deterministic=deterministic).play(policy, 19)
            assert max(policy.sizes) == 16
            assert together == in_turn(arena, deterministic).play(policy, 19)
    assert len({episode.trajectory for episode in together}) > 1


@pytest.mark.slow
@pytest.mark.parametrize("agent", ["td3", "sac", "ppo"])
@pytest.mark.parametrize("hidden", ["[8]", "[64,70]", "[256,256]"])
def test_a_fused_action_has_the_same_bits_in_any_batch(agent, hidden):
    """Kernels choose their way by the batch's size, and by how many of its inputs are zero."""
    rng = np.random.default_rng(0)
    with judging(*own("Wide"), f"agent={agent}", f"agent.hidden={hidden}") as (policy, _):
        assert policy.is_exact_in_batches

        def act(rows):
            inputs = PolicyInputs(list(rows), [{}] * len(rows), [None] * len(rows))
            return [action.tobytes() for action in policy.act(inputs)[0]]

        for size in range(2, 33):
            is_kept = rng.random((size, 100)) < rng.choice([0.05, 1], (size, 1))
            rows = (rng.uniform(-1, 1, (size, 100)) * is_kept).astype(np.float32)
            assert act(rows) == [act([row])[0] for row in rows]


@pytest.mark.usefixtures("_on_three_cores")
@pytest.mark.parametrize("deterministic", [True, False])
def test_forks_give_the_same_episodes(deterministic):
    noise = "exploration=ornstein_uhlenbeck"
    with judging("env.id=Pendulum-v1", "agent=td3", noise, "env.step_limit=5") as (policy, arena):
        together = player(arena, deterministic=deterministic).play(policy, 32)
        assert sum(policy.sizes) == 4 * 5  # the others were played elsewhere
        assert together == in_turn(arena, deterministic).play(policy, 32)


@pytest.mark.usefixtures("_on_three_cores")
@pytest.mark.parametrize(
    "ending", [signal.SIGKILL, pytest.param(signal.SIGSTOP, marks=pytest.mark.slow)]
)
def test_the_episodes_of_a_fork_that_dies_or_hangs_are_played_here(ending, monkeypatch, caplog):
    monkeypatch.setattr(batches, "_MOST_POLLS", 3)
    with judging(*own("Declared")) as (policy, arena):
        expected = in_turn(arena).play(policy, 40)
        policy.sizes.clear()
        policy.after = lambda: in_a_fork(policy) and os.kill(os.getpid(), ending)
        assert player(arena).play(policy, 40) == expected
    assert "played in turn: WorkerFailed: A player" in caplog.text


@pytest.mark.usefixtures("_on_three_cores")
def test_a_signal_does_not_wait_for_the_forks():
    with judging(*own("Declared")) as (policy, arena), catching_signals() as interrupt:
        policy.after = lambda: (
            in_a_fork(policy) and (os.kill(PARENT, signal.SIGUSR1), time.sleep(1e6))
        )
        playing = player(arena, interrupt)
        with pytest.raises(Interrupted, match="signal"):
            playing.play(policy, 40)
        policy.after, so_far = lambda: None, playing.state_dict()["episodes"]
        assert 4 <= len(so_far) <= 13
        assert so_far == in_turn(arena).play(policy, len(so_far))


def test_no_instance_is_made_that_costs_more_than_it_saves(monkeypatch):
    monkeypatch.setattr(batches, "_MAKING_SHARE", 1e-6)
    with judging(*own("SlowToMake")) as (policy, arena):
        player(arena).play(policy, 5)
        assert (set(policy.sizes), len(arena.instances.up_to(3, 1000))) == ({1}, 3)


@pytest.mark.parametrize(
    "overrides",
    [
        own("Heir"),
        own("Mistaken"),
        own("varied"),
        ("env.id=CartPole-v1", f"env.wrappers=[{{_target_:{__name__}.lengthened}}]"),
        (*own("Declared"), "env.single_instance=true"),
        (*own("Declared"), wrapped("NormalizeReward")),
        slow(*own("Declared"), "backend=torch"),
        ("env.id=FrozenLake-v1", "+env.kwargs.map_name=null"),
    ],
)
def test_what_a_batch_could_change_is_played_in_turn(overrides):
    with judging(*overrides) as (policy, arena):
        player(arena).play(policy, 5)
    assert set(policy.sizes) == {1}


def test_an_environment_that_ages_still_shows_it_in_the_gate():
    result = train(*own("Tiring"), "eval.every=0", "gate.episodes=100", "gate.min_return=5")
    assert (result.gate.verdict, result.gate.mean) == ("failed", pytest.approx(2.4))


def test_the_error_is_that_of_the_earliest_episode():
    with judging(*own("Declared"), "+env.kwargs.faults=[[7,5],[9,2]]") as (policy, arena):
        playing = player(arena)
        with pytest.raises(EnvFault, match="'broken 5' is not one number, at step 5 of an episode"):
            playing.play(policy, 30)
    assert (max(policy.sizes), len(playing.state_dict()["episodes"])) == (16, 7)


@pytest.mark.parametrize("rows", [7, 40])
def test_a_gate_gets_further_in_every_command_that_has_time_for_one_episode(rows):
    with judging(*own("Declared")) as (policy, arena):
        expected, state, counts = in_turn(arena).play(policy, 12), {}, [0]
        while counts[-1] < 12:
            interrupt, policy.sizes = Interrupt(), []
            policy.after = lambda own=interrupt: setattr(own, "signalled", sum(policy.sizes) > rows)
            playing = player(arena, interrupt)
            playing.load_state_dict(state)
            try:
                played = playing.play(policy, 12)
            except Interrupted:
                state = playing.state_dict()
            counts.append(len(playing.state_dict()["episodes"]))
            assert counts[-1] > counts[-2]
    assert (played, len(counts) > 2) == (expected, True)


def test_a_trajectory_has_the_fingerprint_that_earlier_releases_stored():
    with judging("env.id=support.envs:Steady-v0", "+env.kwargs.reward=0.1") as (policy, arena):
        (played,) = player(arena).play(policy, 1)
    expected = seen = fingerprint(np.ones(1, np.float32))
    for _ in range(5):
        expected = fingerprint((seen, 0.1), expected)
    assert played.trajectory == expected
