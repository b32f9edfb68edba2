"""What holds for every extension."""

import json

import pytest

from rlpipe.config.schema import DEFAULTS
from rlpipe.core.result import TrainResult
from rlpipe.store.journal import read_series
from rlpipe.store.run_folder import RunFolder
from support.commands import call, refusal, result_in, shown
from support.sweeps import report, sweep_file
from support.training import EVERY_AGENT, outcome, signal_at, tiny, train

# Periods short enough to act in a tiny run.
QUICK = {
    "curriculum": {"window": 3},
    "curiosity": {},
    "contrastive": {},
    "imagination": {},
    "deliberation": {"threshold": 2},
    "sorts": {"radius": 0.5},
    "meta_controller": {"cycle_steps": 20, "episodes": 1, "longest_repeat": 9},
    "plasticity": {
        "window": 2,
        "reset_every": 100,
        "phases": "[{name:a,value:3,steps:70},{name:b,model:2,patience:2},{name:c,encoder:0.1}]",
    },
    "expert_gate": {"every": 10, "shrink_inputs": 0.05},
    "self_play": {"round_steps": 20, "episodes": 1, "shared_replay": True, "random_rewards": 0.1},
}
OTHER = {
    "curriculum": {"window": 9, "stages": "[{offset:1},{}]", "promote_at": 0.1, "collapse": 1},
    "curiosity": {"weight": 1, "step_size": 0.1},
    "contrastive": {"weight": 1, "frequency": 1},
    "imagination": {
        **{"max_steps": 1, "tolerance": 0.01, "updates_each": 2, "ensemble": 1},
        **{"hidden": "[8]", "step_size": 0.1, "frequency": 1},
    },
    "deliberation": {"threshold": 0.01, "depth": 9},
    "sorts": {"radius": 1, "max_sorts": 2, "share": 1},
    "meta_controller": {
        **{"cycle_steps": 9, "episodes": 5, "window": 4, "optimism": 9},
        **{"random_actions": 1, "consolidation": 2, "longest_repeat": 2},
    },
    "plasticity": {"window": 9, "phases": "[{name:a}]", "reset_every": 50, "reset_share": 0.5},
    "expert_gate": {"every": 7, "temperature": 9, "min_entropy": 1, "shrink_inputs": 0},
    "self_play": {
        **{"population": 2, "round_steps": 9, "episodes": 9, "topology": "ring", "top_k": 2},
        **{"trajectories": 1, "demonstration_rate": 1},
        **{"shared_replay": False, "random_rewards": 1},
    },
}
FIELDS = {
    "curriculum": "curriculumStageReached curriculumAdjustments curriculumBacktracks",
    "curiosity": "",
    "contrastive": "contrastiveLosses finalContrastiveTemperature collapseEpisodes",
    "imagination": "dynamicsLosses imaginationTransitions finalImaginationSteps",
    "deliberation": "deliberativeDecisions reactiveDecisions",
    "sorts": "sortsDiscovered sortAwareTrainingSteps",
    "meta_controller": "modeDistribution",
    "plasticity": "plasticityPhaseTransitions",
    "expert_gate": "expertAvgWeights expertFinalWeights expertAvgEntropy expertCollapseRecoveries",
    "self_play": "selfPlayAgentFitnesses selfPlayBestFitness selfPlayMeanFitnessPerRound "
    "trajectoriesExchanged peerDemonstrationsConsumed",
}
ALL = [name for name in QUICK if name != "self_play"]
WITH_A_POPULATION = [
    "self_play",
    "curiosity",
    "deliberation",
    "sorts",
    "meta_controller",
    "expert_gate",
]
FOR_A_BOX = [name for name in ALL if name not in ("deliberation", "contrastive")]
BASE = ("train.steps=240", "eval.every=120", "exploration.decay=40", "agent.step_size=0.01")


def on(*names):
    keys = (
        f"extensions.{name}.{key}={value}" for name in names for key, value in QUICK[name].items()
    )
    return (f"+extensions=[{','.join(names)}]", *keys)


def assert_resumes_exactly(*options):
    whole = train(*options)
    for step in (33, 151):
        assert train(*options, "run.dir=run", callbacks=[signal_at(step)]).exit_code == 75
    assert outcome(train(*options, "run.dir=run")) == outcome(whole)
    assert train(*options, "eval.every=0").weights_sha256 == whole.weights_sha256
    return whole


@pytest.mark.slow
@pytest.mark.parametrize("name", QUICK)
def test_each_acts_reports_and_resumes_exactly(name):
    result = assert_resumes_exactly(*BASE, *on(name))
    plain = train(*BASE, f"backend={result.backend}")
    assert result.weights_sha256 != plain.weights_sha256
    stored = result_in(result.run_dir)
    assert stored.keys() - plain.to_json().keys() == set(FIELDS[name].split())
    assert TrainResult.from_json(stored, result.run_dir) == result
    logged = [{key for _, metrics in outcome(run)[1] for key in metrics} for run in (result, plain)]
    assert logged[0] > logged[1]


@pytest.mark.parametrize(
    "options",
    [
        (*BASE, *on(*ALL), "env.normalize_observations=true", "env.num_envs=2", "agent.n_step=2"),
        (*BASE, *on(*WITH_A_POPULATION), "train.steps=450", "replay.capacity=120"),
        (*EVERY_AGENT["td3"], *on(*FOR_A_BOX), "train.steps=240", "env.normalize_rewards=true"),
        (*EVERY_AGENT["ppo"], *on("curriculum"), "train.steps=240"),
        (*BASE, *on("self_play"), "replay=prioritized"),
    ],
    ids=["all", "population", "td3", "ppo", "prioritized"],
)
@pytest.mark.slow
def test_they_combine(options):
    assert_resumes_exactly(*options)


def test_every_option_is_tried_below():
    assert {name: {"enabled", *keys} for name, keys in OTHER.items()} == {
        name: set(keys) - {"min_rank"} for name, keys in DEFAULTS["extensions"].items()
    }


@pytest.mark.slow
@pytest.mark.parametrize("name", OTHER)
def test_every_option_changes_the_run(name):
    base = (*BASE, *on(name), *["extensions.imagination.tolerance=9"] * (name == "imagination"))
    base += ("train.steps=600", "eval.every=0")
    base += ("extensions.curriculum.stages=[{max_episode_steps:5},{offset:1},{}]",) * (
        name == "curriculum"
    )
    usual = outcome(train(*base))
    changed = (f"extensions.{name}.{key}={value}" for key, value in OTHER[name].items())
    assert [line for line in changed if outcome(train(*base, line)) == usual] == []


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "metric"),
    {
        "curriculum": "curriculum_stage",
        "curiosity": "curiosity_error",
        "contrastive": "contrastive_loss",
        "imagination": "model_error",
        "deliberation": "deliberative_decisions",
        "sorts": "sorts",
        "meta_controller": "cycles_consolidate",
        "plasticity": "plasticity_phase",
        "expert_gate": "expert_value",
        "self_play": "fitness_best",
    }.items(),
)
def test_each_acts_on_its_defaults_within_8000_cartpole_steps(name, metric):
    own = ("train.steps=8000", "eval.every=0", "gate.episodes=0", "tracking.enabled=false")
    assert call("train", f"+extensions=[{name}]", *own, "run.dir=run").code == 0
    values = {value for _, value in read_series(RunFolder("run").journal, f"step/{metric}")}
    assert len(values) > 1


def test_with_none_on_the_config_has_none():
    assert shown()["extensions"] == {}
    assert shown("+extensions=[sorts]")["extensions"] == {
        "sorts": DEFAULTS["extensions"]["sorts"] | {"enabled": True}
    }


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["+extensions=[curiosty]"], "Did you mean curiosity?"),
        (["extensions=[sorts]"], "+extensions=[sorts]"),
        (["extensions.sorts.radius=2"], "Add +extensions=[sorts]"),
        (["+extensions=[sorts]", "extensions.sorts.radios=2"], "extensions.sorts.radius"),
        (["+extensions=[sorts]", "replay=prioritized"], "replay=uniform"),
        (["+extensions=[self_play,plasticity]"], "plasticity needs to run without self_play"),
        (["+extensions=[curiosity]", *EVERY_AGENT["ppo"]], "an agent with replay"),
        (["+extensions=[deliberation]", *EVERY_AGENT["sac"]], "agent=dqn"),
        (
            [*on("expert_gate"), "+agent._target_=munchausen.agent.Munchausen"],
            "for shrink_inputs",
        ),
        ([*on("expert_gate"), "agent.hidden=[]"], "for shrink_inputs"),
        (["+extensions=[contrastive]", "backend=fused"], "lacks extensions.contrastive"),
        (
            ["+extensions=[curriculum]", "extensions.curriculum.stages=[{continuous:true},{}]"],
            "cannot act",
        ),
        (["+extensions=[curriculum]", "extensions.curriculum.stages=[{mass:1},{}]"], "mass"),
    ],
)
def test_what_does_not_fit_is_refused(overrides, message):
    assert message in refusal("train", *tiny(*overrides))


@pytest.mark.parametrize(
    "overrides",
    [
        "+extensions=[curriculum] +env.kwargs.offset=9 "
        "extensions.curriculum.stages=[{offset:1},{offset:2}]",
        "+extensions=[curriculum] extensions.curriculum.collapse=0.5",
        "+extensions=[plasticity] extensions.plasticity.phases=[{name:a,model:0}]",
        "+extensions=[plasticity] extensions.plasticity.reset_share=0.5",
        "+extensions=[self_play] train.warmup_steps=20",
    ],
)
def test_an_idle_key_gets_a_warning(overrides):
    assert call("train", *tiny(*overrides.split())).err.count("no effect") == 1


def test_shrinking_inputs_without_layer_normalisation_gets_a_warning():
    assert "Set agent.layer_norm=true" in call("train", *tiny(*on("expert_gate"))).err
    assert not call("train", *tiny(*on("expert_gate"), "agent.layer_norm=true")).err


def test_a_run_cannot_go_on_with_other_extensions():
    train("+extensions=[curiosity]", "run.dir=run")
    assert "extensions.curiosity.enabled" in refusal("train", *tiny("run.dir=run"))


@pytest.mark.slow
def test_an_extension_can_be_swept():
    params = {
        "extensions.curiosity.enabled": {"choices": [True, False]},
        "extensions.curiosity.weight": {"low": 0.01, "high": 1.0},
    }
    assert call("sweep", sweep_file(["+extensions=[curiosity]"], params=params, seeds=1)).code == 0
    assert json.dumps(report()).count('"complete"') == 3
