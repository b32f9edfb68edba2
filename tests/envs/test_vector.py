import re

import numpy as np
import pytest

from rlpipe.algorithms.ppo.agent import OnPolicyAgent
from rlpipe.core.errors import ConfigError, EnvFault
from rlpipe.envs.fingerprint import fingerprint
from rlpipe.envs.vector import tape
from rlpipe.envs.vector.attributes import Attributes
from rlpipe.envs.vector.infos import Infos
from support.commands import call, refusal
from support.training import (
    EVERY_AGENT,
    Recorder,
    last_checkpoint,
    outcome,
    signal_at,
    stored_transitions,
    tiny,
    train,
)
from support.vectors import LIMIT, Ladder

pytestmark = pytest.mark.slow
MODES = ["NextStep", "SameStep", "Disabled"]
WRAPPER = "env.wrappers=[{{_target_:gymnasium.wrappers.{}}}]".format


def ladders(name="Ladder", **kwargs):
    given = (f"+env.kwargs.{key}='{value}'" for key, value in kwargs.items())
    return f"env.id=support.vectors:{name}-v0", "env.vector=true", "env.num_envs=3", *given


def assert_each_is_a_step_up(observation, next_observation):
    assert (next_observation[:, 0] == observation[:, 0]).all()
    assert (next_observation[:, 1] == observation[:, 1] + 1).all()


@pytest.mark.parametrize("count", [1, 3])
@pytest.mark.parametrize("mode", MODES)
def test_no_transition_crosses_an_end_and_time_limits_bootstrap(mode, count):
    heard = Recorder()
    own = f"env.num_envs={count}", "train.steps=200", "train.warmup_steps=200"
    own += "agent.discount=0.5", "+env.metrics.cost=sum", "seed=0"
    result = train(*ladders(mode=mode), *own, callbacks=[heard])
    rows = stored_transitions(result)
    assert_each_is_a_step_up(rows["observation"], rows["next_observation"])
    rungs = rows["next_observation"][:, 1]
    has_fallen = (rows["action"] == 1) & (rungs > 1)
    assert (rows["discount"] == np.where(has_fallen, 0, 0.5)).all()
    assert (rows["reward"] == 2).all()
    assert (~has_fallen & (rungs == LIMIT)).any()

    steps, episodes = heard.events("on_step"), heard.events("on_episode")
    assert [step.total_steps for step in steps] == list(range(1, len(rungs) + 1))
    assert [step.info["cost"] for step in steps] == rungs.tolist()
    assert [e.steps for e in episodes] == rungs[has_fallen | (rungs == LIMIT)].tolist()
    for episode in episodes:
        assert episode.total_reward == 2 * episode.steps
        assert episode.metrics["cost"] == episode.steps * (episode.steps + 1) / 2


@pytest.mark.parametrize("memory", [0, 4])
def test_ppo_never_learns_from_the_step_that_only_resets(memory, monkeypatch):
    idle, improve = [], OnPolicyAgent._improve

    def noting(agent, whole):
        idle.append((~agent.replay.is_step).sum())
        rows = agent.replay.everything()
        assert_each_is_a_step_up(*(c[agent.replay.is_step] for c in (rows[0], rows[3])))
        whole.advantage[~agent.replay.is_step] = np.nan  # the run would diverge
        return improve(agent, whole)

    monkeypatch.setattr(OnPolicyAgent, "_improve", noting)
    result = train(*ladders(), *EVERY_AGENT["ppo"], f"agent.memory={memory}", "seed=0")
    assert result.exit_code == 0
    assert sum(idle) > 5


@pytest.mark.parametrize("agent", ["dqn", "ppo"])
@pytest.mark.parametrize("vector", [True, False])
def test_a_run_is_the_same_whether_or_not_anyone_hears_each_step(agent, vector):
    own = *ladders(), *EVERY_AGENT[agent], f"env.vector={vector}", "env.num_envs=17"
    own += "train.steps=300", "tracking.step_interval=25", "seed=0"
    own += ("train.frequency=7",) if agent == "dqn" else ("agent.rollout_steps=40",)
    quiet, heard = train(*own, "run.dir=a"), train(*own, "run.dir=b", callbacks=[Recorder()])
    assert outcome(quiet)[1] == outcome(heard)[1]


@pytest.mark.parametrize("mode", MODES)
def test_masks_are_obeyed(mode):
    heard = Recorder()
    train(*ladders(mode=mode), "env.action_mask=true", "train.steps=200", callbacks=[heard])
    assert not any(step.info["was_masked"] for step in heard.events("on_step"))


def test_wrappers_that_are_plain_functions_apply():
    wrappers = (
        "env.wrappers=[{_target_:gymnasium.wrappers.ClipReward,max_reward:1},"
        "{_target_:gymnasium.wrappers.RescaleObservation,min_obs:0.0,max_obs:18.0}]"
    )
    result = train(*ladders(), wrappers)
    rows = stored_transitions(result)
    assert_each_is_a_step_up(rows["observation"] / 2, rows["next_observation"] / 2)
    assert (rows["reward"] == 1).all()
    assert last_checkpoint(result)["progress"]["worst_own_return"] >= 4


def test_the_gate_knows_an_episode_that_training_began_alike():
    result = train(*ladders())
    rows = stored_transitions(result)["observation"]
    begun = {fingerprint(row) for row in rows if row[1] == 0}
    assert set() < set(last_checkpoint(result)["progress"]["starts"].tolist()) <= begun


@pytest.mark.parametrize("mode", MODES)
def test_an_id_with_only_a_vectorised_form_is_judged_one_episode_at_a_time(mode):
    own = "seed=0", "gate.episodes=20"
    results = [train(*ladders(name, mode=mode), *own) for name in ("Ladder", "OnlyLadders")]
    assert outcome(results[0])[1] == outcome(results[1])[1]
    assert results[0].gate.mean == results[1].gate.mean


def interrupted_and_whole(*overrides):
    whole = train(*overrides, "seed=0", "run.dir=whole")
    train(*overrides, "seed=0", "run.dir=cut", callbacks=[signal_at(150)])
    return train(*overrides, "seed=0", "run.dir=cut"), whole


@pytest.fixture
def short_tape(monkeypatch):
    monkeypatch.setattr(tape, "_FEWEST_TICKS", 10)
    monkeypatch.setattr(tape, "_MOST_STEPS_FROM_THE_SEED", 0)


@pytest.mark.parametrize(
    "overrides",
    [
        *(ladders(mode=mode) for mode in MODES),
        (*ladders(draws_from="global"), "+env.metrics.cost=mean", "agent.n_step=3"),
        (*ladders(), *EVERY_AGENT["ppo"], "agent.memory=4", "env.normalize_rewards=true"),
        ("env.id=CartPole-v1", "env.vector=true", "env.num_envs=4", *EVERY_AGENT["ppo"]),
    ],
    ids=[*MODES, "global generator", "memory", "CartPole"],
)
def test_a_long_run_resumes_exactly_from_a_copy_of_its_attributes(overrides, short_tape):
    resumed, whole = interrupted_and_whole(*overrides, "train.steps=240")
    assert resumed.exact
    assert outcome(resumed)[1] == outcome(whole)[1]
    stored = last_checkpoint(resumed)["collector"]["tape"]
    assert len(stored["actions"]) < stored["ticks"] / 2


def test_hidden_state_is_replayed_from_the_seed_in_a_short_run(monkeypatch):
    monkeypatch.setattr(tape, "_FEWEST_TICKS", 10)
    resumed, whole = interrupted_and_whole(*ladders(draws_from="hidden"), "train.steps=240")
    assert resumed.exact
    assert outcome(resumed)[1] == outcome(whole)[1]


@pytest.mark.parametrize("draws_from", ["hidden", "the system"])
def test_a_run_that_cannot_get_back_says_so(draws_from, short_tape):
    own = *ladders(draws_from=draws_from), "train.steps=240", "agent.n_step=2"
    resumed, _ = interrupted_and_whole(*own)
    assert not resumed.exact
    assert resumed.exit_code == 0


def test_a_copy_leaves_out_text_and_what_has_not_changed():
    env = Ladder()
    env.reset(seed=0)
    attributes = Attributes(env)
    env.step(0)
    env.token = "secret"
    assert attributes.copy() == [[("rung",), 1]]


def test_an_info_is_split_by_its_markers():
    batch = {
        "cost": np.array([1, 0]),
        "_cost": np.array([True, False]),
        "inner": {"depth": np.array([3, 4])},
        "version": 2,
        "_own": [5, 6],
    }
    assert list(Infos(batch, 2)) == [
        {"cost": 1, "inner": {"depth": 3}, "version": 2, "_own": 5},
        {"inner": {"depth": 4}, "version": 2, "_own": 6},
    ]


@pytest.mark.parametrize(
    ("overrides", "words"),
    [
        (("env.id=Acrobot-v1", "env.vector=true"), "no vectorised form.*Set env.vector=false"),
        ((*ladders(), WRAPPER("FrameStackObservation,stack_size:2")), "FrameStack.*cannot apply"),
        ((*ladders(), WRAPPER("AddRenderObservation")), "AddRenderObservation cannot apply"),
        (ladders("WrappedLadder"), "registered with additional_wrappers"),
        ((*ladders(), "env.subprocess=true"), "Choose one"),
        (ladders(flaw="says nothing"), "does not say when it resets"),
        (ladders(flaw="other space"), r"Discrete\(4\).*Discrete\(3\)"),
        (ladders(colour="red"), "cannot be made with.*colour"),
    ],
)
def test_refusals(overrides, words):
    with pytest.raises(ConfigError, match=words):
        train(*overrides)


def test_a_refusal_is_exit_2_in_a_check_too():
    assert "no vectorised form" in refusal("check", *tiny("env.vector=true"))


@pytest.mark.parametrize(
    ("kwargs", "words"),
    [
        ({"mode": "SameStep", "flaw": "NextStep"}, "as NEXT_STEP means"),
        ({"mode": "NextStep", "flaw": "SameStep"}, "without info..final_obs"),
        ({"mode": "Disabled", "flaw": "resets all"}, "had not ended"),
        ({"flaw": "no limit"}, f"past max_episode_steps={LIMIT}"),
    ],
)
def test_an_environment_that_does_not_do_as_it_says_ends_the_run(kwargs, words):
    with pytest.raises(EnvFault, match=words):
        train(*ladders(**kwargs), "train.steps=300", "train.warmup_steps=300", "seed=0")
    assert re.search(words, refusal("check", *tiny(*ladders(**kwargs))))


def test_check_times_the_vectorised_form():
    code, out, _ = call("check", "env.id=CartPole-v1", "env.vector=true", "env.num_envs=4")
    assert (code, bool(re.search(r"Vectorised +[\d,]+ steps a second, in 4", out))) == (0, True)


def test_a_vectorised_class_as_the_id_is_told_to_be_registered():
    given = "env.id=gymnasium.envs.classic_control.cartpole:CartPoleVectorEnv"
    assert "as its vector_entry_point" in refusal("train", *tiny(given))
