"""`env.action_mask`, on an environment that raises if a mask is ever ignored."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces

import rlpipe
from rlpipe.core.errors import EnvFault
from rlpipe.envs.actions import actions_for
from rlpipe.envs.masks import checked_mask
from support.choosy import ACTIONS, Strict, Tempting, choosy
from support.commands import call, refusal
from support.training import EVERY_AGENT, outcome, signal_at, tiny, train

MASKED = "env.action_mask=true"
PPO = EVERY_AGENT["ppo"]
AGENTS = {
    **{name: own for name, own in EVERY_AGENT.items() if name not in ("sac", "tqc", "td3", "ddpg")},
    "switches": ("agent.double=true", "agent.dueling=true", "agent.n_step=3", "replay=prioritized"),
    "boltzmann": ("exploration=boltzmann", "env.num_envs=3", "env.normalize_observations=true"),
    "memory": (*PPO, "agent.memory=4", "env.num_envs=2", "env.normalize_observations=true"),
}
EXTENSIONS = {
    "curiosity,sorts,contrastive,plasticity,expert_gate": (),
    "imagination,deliberation": ("train.steps=150", "exploration.decay=50"),
    "meta_controller": ("extensions.meta_controller.cycle_steps=10",),
    "self_play": ("extensions.self_play.round_steps=15", "train.steps=160"),
    "curriculum": ("+env.kwargs.place=method",),
}
FLATTEN = "env.wrappers=[{_target_:gymnasium.wrappers.FlattenObservation}]"


def strict(**kwargs):
    return (*choosy("Strict", **kwargs), MASKED)


def test_the_environment_does_raise_without_the_key_which_a_warning_has_named(caplog):
    with pytest.raises(RuntimeError, match="illegal"):
        train(*choosy("Strict"))
    assert "Set env.action_mask=true" in caplog.text


@pytest.mark.slow
@pytest.mark.parametrize("agent", AGENTS)
def test_every_agent_obeys_it_and_resumes_exactly_and_so_does_its_model(agent):
    options = *AGENTS[agent], *strict(), "eval.deterministic=false"
    whole = train(*options)
    assert (whole.backend == "fused") == (agent != "memory")
    train(*options, "run.dir=run", callbacks=[signal_at(30)])
    assert outcome(train(*options, "run.dir=run")) == outcome(whole)
    assert call("export", "run", "--out", "model.onnx").code == 0
    where = [*choosy("Strict"), "gate.episodes=9"]
    exported = rlpipe.evaluate("model.onnx", where)
    assert exported.mean == rlpipe.evaluate(rlpipe.load_policy("run"), where).mean


@pytest.mark.parametrize("agent", ["switches", "ppo", "async_sarsa"])
def test_the_torch_backend_obeys_it(agent):
    assert train(*AGENTS[agent], *strict(), "backend=torch").gate.episodes == 4


def test_asynchronous_workers_obey_it():
    assert train(*AGENTS["async_q"], *strict(), "agent.num_workers=2").gate.episodes == 4


@pytest.mark.parametrize("names", EXTENSIONS)
@pytest.mark.slow
def test_extensions_obey_it(names):
    result = train(f"+extensions=[{names}]", *strict(), *EXTENSIONS[names])
    assert result.gate.episodes == 4
    if "imagination" in names:
        assert result.extensions["imagination_transitions"] > 0
        assert result.extensions["deliberative_decisions"] > 0


@pytest.mark.parametrize("elsewhere", [(), ("env.subprocess=true",)])
@pytest.mark.slow
def test_every_place_and_form_gives_the_same_run(elsewhere):
    ways = ("info", "int8"), ("info", "list"), ("method", "bool"), ("method", "float")
    wrapper = "env.wrappers=[{_target_:gymnasium.wrappers.RecordEpisodeStatistics}]"
    results = [train(*strict(place=p, form=f), wrapper, *elsewhere) for p, f in ways]
    assert len({result.weights_sha256 for result in results}) == 1
    plain, flat = (train(*strict(place="observation"), *w, *elsewhere) for w in ((), (FLATTEN,)))
    assert plain.weights_sha256 == flat.weights_sha256


@pytest.mark.slow
@pytest.mark.parametrize("actions", ["multi", "binary", "nested"])
def test_ppo_masks_each_choice_of_an_action(actions, backend):
    result = train(*PPO, *strict(actions=actions), f"backend={backend}")
    assert result.gate.episodes == 4
    assert rlpipe.evaluate("random", list(choosy("Strict", actions=actions))).episodes == 100


def test_random_finds_a_mask_that_a_wrapper_hides():
    assert rlpipe.evaluate("random", [*choosy("Strict", place="observation"), FLATTEN]).mean > 0


def test_a_random_action_is_uniform_among_the_allowed():
    rng, mask = np.random.default_rng(0), np.float32([1, 0, 1, 1, 0])
    for space in (spaces.Discrete(5), spaces.MultiDiscrete([5])):
        drawn = [actions_for(space, masked=True).random(rng, mask) for _ in range(3000)]
        assert np.bincount(drawn, minlength=5) / 3000 == pytest.approx(mask / 3, abs=0.03)


def test_a_nested_mask_is_read_in_the_order_of_the_actions():
    given = {"cabin": ([[1, 0], [0, 1]], None), "doors": ([0, 1], [1, 1, 0]), "gear": [0, 0, 1]}
    expected = [0, 0, 1, 1, 0, 0, 1, 0, 1, 1, 1, 0]
    assert checked_mask(given, ACTIONS["nested"], 12).tolist() == expected


def test_taxi_without_the_key_is_as_before_and_a_note_names_it():
    result = train("env.id=Taxi-v4")
    (note,) = [note for note in result.notes if note.code == "unused_mask"]
    assert "env.action_mask=true" in note.message
    assert rlpipe.load_policy(result.run_dir).act(7) in range(6)
    assert "unused_mask" not in [note.code for note in train("env.id=Taxi-v4", MASKED).notes]


@pytest.mark.parametrize("form", ["run", "model.onnx"])
def test_a_policy_that_was_trained_with_masks_needs_a_sound_one(form):
    train("env.id=Taxi-v4", MASKED, "run.dir=run")
    assert call("export", "run", "--out", "model.onnx").code == 0
    policy = rlpipe.load_policy(form)
    assert [policy.act(7, mask=row.tolist()) for row in np.eye(6, dtype=int)] == list(range(6))
    for mask, said in [(None, "needs one"), ([1, 1], "2 entries"), ([0] * 6, "allows no action")]:
        with pytest.raises(ValueError, match=said):
            policy.act(7, mask=mask)


def test_a_network_that_was_trained_without_masks_is_given_them(backend):
    tempting = (*choosy("Tempting"), "agent.step_size=0.05", f"backend={backend}")
    assert train(*tempting, "run.dir=old").gate.mean == 1
    new = train(*tempting, MASKED, "gate.baseline=old")
    assert (new.gate.mean, new.gate.baseline.difference) == (0, 0)
    assert "baseline_masked" in [note.code for note in new.notes]
    assert train(*choosy("Tempting"), MASKED, "trainer=fixed", "trainer.target=old").gate.mean == 0
    assert rlpipe.evaluate("old", [MASKED], trust_code=True).mean == 0


def test_a_function_is_held_to_the_mask_and_gets_it_if_it_asks():
    tempting, cheat = (*choosy("Tempting"), MASKED), "support.choosy:always_zero"
    said = "The policy chose the action 0, which the mask forbids, at step 1 of an episode."
    with pytest.raises(rlpipe.ConfigError, match=said):
        train(*tempting, "trainer=fixed", f"trainer.target={cheat}")
    with pytest.raises(rlpipe.ConfigError, match=f"gate.baseline: {said}"):
        train(*tempting, f"gate.baseline={cheat}")
    assert said in refusal("eval", cheat, *tempting)
    assert rlpipe.evaluate("support.choosy:last_allowed", list(tempting)).mean == 0


@pytest.mark.parametrize("elsewhere", [(), ("env.subprocess=true",)])
def test_a_wrappers_own_mask_comes_before_the_one_in_info(elsewhere):
    wrapper = "env.wrappers=[{_target_:support.choosy.Reversed}]"
    assert train(*strict(), wrapper, *elsewhere).gate.episodes == 4


def test_a_mask_that_is_stacked_with_the_frames_is_read_beneath_them():
    stack = "env.wrappers=[{_target_:gymnasium.wrappers.FrameStackObservation,stack_size:2}]"
    assert train(*strict(place="observation"), stack).gate.episodes == 4


@pytest.mark.parametrize(("own", "said"), [("array", "or a method"), ("argument", "'player'")])
@pytest.mark.slow
def test_an_action_masks_of_another_kind_matters_only_with_the_key(own, said):
    assert call("check", *choosy("Tempting", own=own)).code == 0
    assert said in refusal("train", *tiny(*choosy("Tempting", own=own), MASKED))


def test_a_gate_without_a_mask_is_refused_before_training():
    said = refusal("train", *tiny(*strict(), "+gate.env.kwargs.place=null"))
    assert said.startswith("rlpipe: gate.env: env.action_mask: after a reset")


FAULTS = {
    "short": "has 4 entries, but Discrete(5, start=-1) needs 5",
    "empty": "allows no action, though the episode goes on",
    "absent": "which was there before, is missing",
    "odds": "is not made of 0 and 1, or False and True",
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_bad_mask_gets_one_sentence_with_the_step(fault):
    early = refusal("train", *tiny(*strict(fault=fault, fault_at=2)))
    assert f"{FAULTS[fault]}, at step 2 of an episode." in early
    late = tiny(*strict(fault=fault, fault_at=5))
    assert f"{FAULTS[fault]}, at step 5 of an episode." in refusal("check", *late)
    with pytest.raises(EnvFault, match="at step 5 of training"):
        rlpipe.train(late)


@pytest.mark.parametrize(
    ("overrides", "said"),
    [
        ((), 'info["action_mask"], a Dict observation\'s action_mask, or a method action_masks()'),
        (("agent=sac", "env.id=Pendulum-v1"), "agent=ppo and agent=dqn obey"),
        (("env.id=Taxi-v4", "+agent._target_=support.plugins.Contrary"), "agent=dqn and"),
        (("env.id=Taxi-v4", "trainer=sb3", "trainer.algorithm=PPO"), "MaskablePPO and"),
        (("trainer=function", "trainer.target=support.loops:table"), "agent=ppo and"),
    ],
)
def test_what_cannot_obey_one_is_refused(overrides, said):
    assert said in refusal("train", *tiny(MASKED, *overrides))


class Drifting(Strict):
    """Its masks do not follow from the seed."""

    def reset(self, *, seed=None, options=None):
        Drifting.resets = getattr(Drifting, "resets", 0) + 1
        return super().reset(seed=Drifting.resets)


gym.register("Drifting-v0", Drifting, max_episode_steps=99)
MASKABLE = (
    "trainer=sb3",
    "trainer.algorithm=MaskablePPO",
    "trainer.kwargs={n_steps:5,batch_size:5}",
)


@pytest.mark.parametrize("trainer", [(), (*MASKABLE, "+env.kwargs.actions=plain")])
def test_replaying_an_episode_that_went_otherwise_takes_no_illegal_action(trainer):
    options = *trainer, "env.id=Drifting-v0", MASKED, "run.dir=run"
    train(*options, callbacks=[signal_at(4)])
    assert not train(*options).exact


def test_nor_does_taking_turns_at_one_instance(caplog):
    assert train("env.id=Drifting-v0", MASKED, "env.single_instance=true", "eval.every=4").gate
    assert "did not repeat the training episode" in caplog.text


@pytest.mark.parametrize("fault", ["empty", "absent"])
def test_maskable_ppo_has_its_masks_checked_too(fault):
    with pytest.raises(EnvFault, match=f"{FAULTS[fault]}, at step . of training"):
        train(*MASKABLE, *strict(actions="plain", fault=fault, fault_at=5))


class Brief(gym.Wrapper):
    """Ends after one step, and has no mask then."""

    def reset(self, **named):
        self._masks = [[1, 1, 1]]
        return super().reset(**named)

    def step(self, action):
        self._masks.clear()
        return super().step(action)

    def action_masks(self):
        return self._masks[0]


def test_a_method_that_fails_after_the_end_spoils_no_probe(caplog):
    result = rlpipe.train(tiny()[1:], env=lambda: Brief(Tempting()))
    assert "unused_mask" in [note.code for note in result.notes]
    assert "no step limit" not in caplog.text
