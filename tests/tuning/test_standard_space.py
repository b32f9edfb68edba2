"""Sweeps that are given no file."""

from pathlib import Path

import pytest

import rlpipe
from rlpipe.algorithms.registry import ALGORITHMS
from rlpipe.tuning import spec, standard
from rlpipe.tuning.plan import Plan
from support.commands import call, refusal
from support.sweeps import BASE, report


def plan(*overrides):
    return Plan(standard.load(["tracking.enabled=false", *overrides]), ["rlpipe"])


@pytest.mark.parametrize("agent", ALGORITHMS)
@pytest.mark.slow
def test_every_agent_has_one_that_begins_at_its_own_values(agent):
    env = "CartPole-v1" if "Discrete" in ALGORITHMS[agent].ACTIONS else "Pendulum-v1"
    made = plan(f"agent={agent}", f"env.id={env}", "train.steps=20000", "backend=torch")
    assert {"agent.step_size", "agent.discount"} < made.space.keys()
    assert ("agent.rho" in made.space) == (agent != "ppo")
    assert ("exploration.schedule" in made.space) == made.base.config.exploration.is_on
    assert made.first_trial() == made.baseline()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("algorithm", "env", "key"),
    [("PPO", "CartPole-v1", "gae_lambda"), ("DQN", "CartPole-v1", "exploration_fraction")]
    + [(name, "Pendulum-v1", "tau") for name in ("SAC", "TD3")],
)
def test_so_have_stable_baselines(algorithm, env, key):
    chosen = "trainer=sb3", f"trainer.algorithm={algorithm}", f"env.id={env}", "train.steps=20000"
    made = plan(*chosen, "+trainer.kwargs.gamma=0.8")
    assert {f"trainer.kwargs.{name}" for name in ("learning_rate", key)} < made.space.keys()
    assert made.first_trial() == made.baseline()
    assert made.first_trial()["trainer.kwargs.gamma"] == 0.8


def test_ranges_follow_the_budget_take_in_the_base_and_can_be_overridden():
    short, long = (plan(f"train.steps={steps}").space for steps in (30_000, 3_000_000))
    assert long["exploration.decay"].high == 100 * short["exploration.decay"].high
    changes = "params.agent.n_step=null", "params.agent.rho.low=0.5"
    space = plan("agent.step_size=1e-5", "agent.discount=0.8", *changes).space
    assert [space[f"agent.{key}"].low for key in ("step_size", "discount", "rho")] == [
        1e-5,
        0.8,
        0.5,
    ]
    assert "agent.n_step" not in space
    assert "Did you mean agent.n_step?" in refusal(
        "sweep", "agent=dqn", "params.agent.n_steps=null"
    )
    assert plan("exploration.end=0").first_trial()["exploration.end"] == 0


@pytest.mark.parametrize(
    ("overrides", "every", "episodes"),
    [
        ("train.steps=100000", 5000, 5),  # CartPole's episodes have up to 500 steps
        ("train.steps=8000", 2000, 3),
        ("train.steps=8000 env.step_limit=20", 2000, 10),
        ("train.steps=8000 eval.every=4000", 4000, 4),
        ("train.steps=8000 eval.episodes=7", 2000, 7),
        ("train.steps=8000 objective=return", 5000, 10),
        ("train.steps=8000 early_stop.patience=3", 5000, 10),
        ("train.steps=8000 lean_eval=false", 5000, 10),
    ],
)
@pytest.mark.slow
def test_evaluations_are_lean_unless_the_user_or_a_decision_needs_them(overrides, every, episodes):
    made = plan("backend=torch", *overrides.split())
    options = made.tasks[0].settings({}).config.eval
    assert (options.every, options.episodes) == (every, episodes)
    assert ("episodes:" in made.variants.experiment_file({}, "")) == ("eval.episodes" in overrides)


def test_a_trainer_without_one_is_refused():
    assert "has no standard search space" in refusal(
        "sweep", "trainer=fixed", "trainer.target=random"
    )
    assert not Path("runs").exists()


@pytest.mark.slow
def test_it_prints_the_space_and_stores_a_file_that_gives_the_same_search():
    given = [*BASE, "trials=2", "confirm.top=0", "workers=1", "dir=study"]
    code, out, _ = call("sweep", *given)
    assert code == 0
    assert "agent.step_size       0.0001 to 0.01, on a log scale" in out
    assert report()["trials"][0]["params"] == report()["baseline"]["params"]
    stored = Plan(spec.load("study/sweep.yaml", []), ["rlpipe"])
    assert stored.definition() == plan(*given).definition()
    assert len(rlpipe.sweep(given[0], [*given[1:], "trials=3"]).trials) == 3


def test_a_misspelt_bound_is_named():
    assert "Did you mean low?" in refusal("sweep", "agent=dqn", "params.agent.rho.lwo=0.1")
