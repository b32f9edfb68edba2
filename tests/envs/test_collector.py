import gymnasium as gym
import numpy as np
import pytest

from rlpipe.core.seeds import EpisodeSeeds
from rlpipe.envs.collector import Collector
from support.envs import Counter, Faulty, Steady, Walk
from support.training import env, stored_transitions, train


@pytest.mark.parametrize(("terminate_at", "last_discount"), [("null", 0.5), (3, 0)])
def test_what_is_stored_at_an_episodes_end(terminate_at, last_discount):
    result = train(*env("Counter", terminate_at=terminate_at), "agent.discount=0.5")
    rows = stored_transitions(result)
    assert rows["observation"].ravel().tolist() == [0, 1, 2] * 20
    assert rows["next_observation"].ravel().tolist() == [1, 2, 3] * 20
    assert rows["discount"].tolist() == [0.5, 0.5, last_discount] * 20


@pytest.mark.parametrize(
    ("before", "after", "exact"),
    [
        (Walk(), Walk(), True),
        (Walk(), Walk(offset=1), False),
        (Steady(), Steady(reward=2), False),
        (Counter(), Counter(terminate_at=2), False),
        (Walk(), Faulty(at=1), False),
    ],
    ids=["same", "other observation", "other reward", "ends sooner", "non-finite"],
)
def test_an_episode_goes_on_only_if_its_replay_agrees(before, after, exact):
    first, second = (Collector([made], [EpisodeSeeds(0, "train")]) for made in (before, after))
    first.begin_episodes([0])
    first.step(np.array([0]))
    first.step(np.array([1]))
    second.load_state_dict(first.state_dict())
    assert (second.exact, second.episodes[0].actions) == (exact, [0, 1] if exact else [])


def test_training_evaluation_and_the_gate_reset_with_their_own_seeds(monkeypatch):
    seeds, reset = [], gym.Env.reset

    def recording(self, *, seed):
        seeds.append(seed)
        reset(self, seed=seed)

    monkeypatch.setattr(gym.Env, "reset", recording)
    train(*env("Steady"), "train.steps=9", "seed=0")
    counts = {"train": 2, "eval": 2, "gate": 4}
    of_the_run = [seed for seed in seeds if seed > 2]  # the probe's are 0 to 2
    assert of_the_run == [EpisodeSeeds(0, s)[n] for s in counts for n in range(counts[s])]
