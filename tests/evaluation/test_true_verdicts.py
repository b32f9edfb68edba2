"""A PASSED is true, or has a note that says what it is worth."""

import json
import shutil

import pytest

from rlpipe.console.summary import outcome_rows
from support.awkward import awkward, wrappers
from support.commands import call, refusal, result_in
from support.training import env, signal_at, tiny, train

LEARNS = (*awkward("Guess"), "train.steps=600", "eval.every=300", "agent.step_size=0.02")
LEARNS += ("agent.discount=0", "gate.episodes=30")


def codes(result):
    return [note.code for note in result.notes]


def test_a_healthy_run_has_no_notes_and_no_word_of_a_step_limit():
    code, out, _ = call("train", *tiny(*LEARNS, "gate.min_return=4", "run.dir=run"))
    result = result_in("run")
    assert (code, result["notes"], result["gate"]["distinctEpisodes"]) == (0, [], 30)
    assert "over 30 held-out episodes\n" in out
    assert "allows for rare returns of 0 (the lowest that the run saw)" in out
    assert "cut off" not in call("train", *tiny("train.log_frequency=1", *env("Steady"))).out
    assert "4 of 4 cut off" in call("train", *tiny(*env("Steady"), "env.step_limit=3")).out


@pytest.mark.parametrize(
    "overrides",
    [
        (*awkward("Series"), wrappers("NormalizeReward")),
        (*awkward("Series"), wrappers("NormalizeReward", "ClipReward,max_reward:0.1")),
        (*awkward("Series"), wrappers("RunningScale"), "env.subprocess=true"),
        awkward("scaled_series"),
    ],
)
def test_a_return_is_never_on_a_scale_that_moves(overrides):
    result = train(*overrides, "run.dir=run")
    assert (result.gate.mean, result.episode_rewards) == (10, [10] * 6)
    assert "moving_rewards" in codes(result)
    assert json.loads(call("eval", "run", "--trust-code").out)["mean"] == 10
    assert not train(*overrides, "run.dir=run", "train.steps=70").exact


@pytest.mark.parametrize(
    ("override", "mean", "code"),
    [
        (wrappers("Tenfold"), 100, "transformed_rewards"),
        (wrappers("ClipReward,max_reward:0.5"), 5, "transformed_rewards"),
        (wrappers("TimeLimit,max_episode_steps:3"), 3, "ended_by_wrapper"),
        (wrappers("RunningShift"), 10, "moving_observations"),
    ],
)
def test_a_wrapper_that_changes_the_verdict_gets_a_note(override, mean, code):
    result = train(*awkward("Series", files=999), override)
    assert (result.gate.mean, codes(result)) == (mean, [code])


def test_a_step_limit_that_is_not_the_registered_one_gets_a_note():
    assert codes(train("eval.env.step_limit=3")) == ["other_step_limit"]
    assert codes(train(*awkward("Guess"), "env.step_limit=3")) == ["other_step_limit"]
    assert codes(train(*awkward("Guess"), "env.step_limit=30", "run.dir=run")) == []
    assert "limited to 3 steps" in call("eval", "run", "env.step_limit=3", "--trust-code").err


@pytest.mark.parametrize("judged", [(), ("eval.env.wrappers=[]",)])
def test_a_wrapper_does_not_hide_the_failures_of_training(judged):
    risky = (*awkward("Lottery", failures=0.5), "+eval.env.kwargs.failures=0", *judged)
    result = train(*risky, wrappers("ClipReward,min_reward:0.95"), "gate.min_return=0.9")
    assert (result.gate.verdict, result.gate.worst_allowed_for) == ("inconclusive", 0)
    assert codes(result) == ([] if judged else ["transformed_rewards"])


def test_a_wrapper_inside_a_factory_is_seen_too():
    result = train(*awkward("with_bonus", files=999))
    assert (result.gate.mean, codes(result)) == (20, ["transformed_rewards"])


def test_noise_from_a_wrapper_does_not_make_episodes_differ():
    assert codes(train(*awkward("Series"), wrappers("Noisy"))) == ["one_episode"]


def test_a_small_set_of_held_out_data_is_called_small():
    split = (*awkward("Series", files=12, length=1), "+gate.env.kwargs.split=1")
    assert codes(train(*split, "gate.episodes=30")) == ["few_episodes"]


def test_gating_again_remembers_the_failures_of_the_first_gate():
    train(*awkward("Lottery"), "+gate.env.kwargs.failures=0.9", "run.dir=run")
    again = ("gate.env.kwargs.failures=0", "gate.min_return=0.9", "--trust-code")
    assert json.loads(call("eval", "run", *again).out)["verdict"] == "inconclusive"


def test_the_gate_plays_each_episode_that_a_users_environment_lists_as_held_out():
    gate = train(*awkward("Listed")).gate
    assert (gate.episodes, gate.mean) == (3, 6)


def test_one_held_out_episode_gets_a_bound_near_the_worst_return():
    bar = "gate.min_return=-1", "gate.worst_return=-100", "backend=torch"
    gate = train(*awkward("ListsOne"), *bar).gate
    assert (gate.episodes, gate.verdict) == (1, "inconclusive")
    assert -100 < gate.lower < -100 + 0.05 * (gate.mean + 100)  # which is the exact bound


def test_returns_that_drift_get_a_note():
    result = train(*awkward("Hoards"), "gate.episodes=30", "gate.min_return=20")
    assert codes(result) == ["drifting_returns"]


@pytest.mark.parametrize("ending", ["truncated", "terminated"])
def test_an_episode_is_judged_whole(ending):
    long = awkward("Series", length=900, ending=ending)
    result = train(*long, "train.steps=900", "eval.every=900", "gate.min_return=400")
    assert (result.gate.verdict, result.gate.mean) == ("failed", 599 - 3 * 301)
    assert result.episode_steps == [900]
    asked = train(*long, "env.step_limit=450", "gate.min_return=400").gate
    assert (asked.verdict, asked.step_limit) == ("passed", 450)


def test_an_episode_without_end_keeps_500_steps_and_gets_a_note(monkeypatch):
    for module in ("runner.assembly.probing", "runner.assembly.environments"):
        monkeypatch.setattr(f"rlpipe.{module}.SEARCH_STEPS", 2000)
    result = train(*awkward("Series", length=0), "eval.every=0")
    assert (result.gate.mean, result.gate.step_limit) == (500, 500)
    assert "endless_episodes" in codes(result)


@pytest.mark.parametrize(
    ("own", "words"),
    [
        ((), "the one that the policy was trained on and chosen by."),
        (("+eval.env.kwargs.split=1",), "the one that the policy was chosen by."),
        (("+eval.env.kwargs.split=1", "+gate.env.kwargs.split=2"), "whatever the seed. The"),
        (("eval.deterministic=false", "exploration.end=0.5"), "was trained on"),
    ],
)
def test_one_episode_is_called_one(own, words):
    result = train(*awkward("Series"), *own, "run.dir=run")
    (note,) = result.notes
    assert (note.code, result.gate.distinct_episodes) == ("one_episode", 1)
    assert words in note.message
    assert "gate.env.kwargs" in note.message
    assert "over one episode, played 4 times" in outcome_rows(result)["Gate"]
    assert note.message in call("eval", "run", "--trust-code").err


def test_a_pool_of_episodes_that_was_trained_on_is_not_held_out():
    pool = (*awkward("Series", files=40, length=1), "train.steps=200", "eval.every=0")
    result = train(*pool, "gate.episodes=10", "run.dir=run")
    assert codes(result) == ["not_held_out"]
    assert "held-out" not in outcome_rows(result)["Gate"]
    assert train(*pool, "gate.episodes=10", "run.dir=run", "+gate.env.kwargs.split=1").notes == []


def test_the_gate_allows_for_failures_that_only_training_saw():
    risky = (*awkward("Lottery", failures=0.5), "+gate.env.kwargs.failures=0", "run.dir=run")
    result = train(*risky, "gate.episodes=2", "gate.min_return=0.99")
    assert (result.gate.verdict, result.gate.mean, result.exit_code) == ("inconclusive", 1, 3)
    needed = result.gate.episodes_needed
    assert 298 <= needed <= 400  # by Clopper and Pearson, 0.99 ** 299 < 0.05
    assert f"About gate.episodes={needed} would settle it" in outcome_rows(result)["Gate"]
    assert call("eval", "run", "--trust-code").code == 3
    assert call("eval", "run", "--trust-code", f"gate.episodes={needed}").code == 0


def test_with_nothing_worse_seen_it_passes_with_a_note_unless_the_worst_is_given():
    sure = (*awkward("Lottery"), "gate.min_return=0.9", "run.dir=run")
    result = train(*sure)
    assert (result.gate.verdict, codes(result)) == ("passed", ["nothing_worse_seen"])
    assert train(*sure, "gate.worst_return=0").gate.verdict == "inconclusive"
    result = train(*sure, "gate.worst_return=0", "gate.episodes=40")
    assert (result.gate.verdict, result.notes) == ("passed", [])


@pytest.mark.parametrize(("failures", "verdict"), [(0, "passed"), (0.01, "inconclusive")])
def test_episodes_that_look_alike_pass_only_if_the_task_is_deterministic(failures, verdict):
    alike = (*awkward("Lottery", failures=0.5, varies="false"), "gate.min_return=0.999")
    result = train(*alike, f"+gate.env.kwargs.failures={failures}")
    assert (result.gate.mean, result.gate.episodes, result.gate.verdict) == (1, 4, verdict)


@pytest.mark.parametrize(
    ("override", "code"),
    [
        ("gate.confidence=0.5", "low_confidence"),
        ("gate.worst_return=5.5", "worst_return_too_high"),
        ("gate.episodes=0", "not_gated"),
    ],
)
def test_a_weakened_gate_gets_a_note(override, code):
    assert codes(train(*LEARNS, "gate.min_return=4", override)) == [code]


def test_each_policy_plays_with_its_own_wrappers():
    champion = train(*LEARNS, wrappers("Flipped", "Tenfold"), "run.dir=champion")
    shutil.copy("champion/policy.npz", "copy.npz")
    candidate = (*awkward("Guess"), "gate.episodes=30", "train.steps=11")
    assert "--trust-code" in refusal("train", *tiny(*candidate, "gate.baseline=champion"))
    for number, baseline in enumerate(("champion", "copy.npz")):
        own = (f"gate.baseline={baseline}", f"run.dir=run{number}")
        assert call("train", *tiny(*candidate, *own), "--trust-code").code == 3
        result = result_in(f"run{number}")
        assert result["gate"]["baseline"]["mean"] == pytest.approx(champion.gate.mean / 10)
        assert [note["code"] for note in result["notes"]] == ["baseline_wrappers"]


def test_a_baseline_whose_episodes_are_cut_differently_is_refused():
    train(*awkward("Guess"), wrappers("TimeLimit,max_episode_steps:2"), "run.dir=short")
    code, _, err = call("train", *tiny(*awkward("Guess"), "gate.baseline=short"))
    assert (code, "do not compare" in err) == (2, True)


def test_experience_survives_an_interruption():
    pool = (*awkward("Series", files=20, length=1), "eval.every=0", "gate.episodes=10")
    train(*pool, "run.dir=run", callbacks=[signal_at(59)])
    assert train(*pool, "run.dir=run").notes == train(*pool).notes != []


def test_the_summary_has_enough_digits_and_names_the_test_that_failed():
    near = train(*env("Steady", reward=0.1196), "gate.min_return=0.6")
    assert "FAILED against 0.6. Mean return 0.598," in outcome_rows(near)["Gate"]
    train(*LEARNS, "run.dir=good")
    worse = train(*LEARNS, "train.steps=11", "gate.baseline=good", "gate.min_return=1")
    assert outcome_rows(worse)["Gate"].startswith("FAILED against the baseline (passed against 1).")
