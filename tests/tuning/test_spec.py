from pathlib import Path

import optuna
import pytest

from rlpipe.tuning import space, spec
from rlpipe.tuning.plan import Plan
from support.commands import call, refusal
from support.sweeps import sweep_file

CLEAN = """\
base: [+exp=cartpole_dqn]
trials: 40
params:
  agent.step_size: {low: 1e-4, high: 1e-2, log: true}
  exploration.decay: {low: 1e3, high: 20_000}
"""


def plan(file, *overrides):
    return Plan(spec.load(file, overrides), ["rlpipe"])


def written(text):
    Path("sweep.yaml").write_bytes(text.encode())
    return "sweep.yaml"


def draws(space_, count=30):
    study = optuna.create_study(sampler=optuna.samplers.RandomSampler(0))
    return [space.suggest(space_, study.ask()) for _ in range(count)]


def test_a_file_as_editors_save_it():
    messy = "\ufeff" + CLEAN.replace("\n", "\r\n").replace("step_size", "stepSize")
    clean = plan(written(CLEAN)).definition()
    assert clean["params.agent.step_size"] == {"low": 0.0001, "high": 0.01, "log": True}
    assert plan(written(messy + "sampler: TPE\r\n")).definition() == clean


def test_bounds_take_the_type_of_their_key():
    params = {
        "exploration.decay": {"low": 1e3, "high": 4e3, "step": 1e3},
        "agent.discount": {"low": 0, "high": 1},
        "agent.hidden": {"choices": [[4], [8, 8]]},
    }
    drawn = draws(plan(sweep_file(params=params)).space)
    assert {repr(values["exploration.decay"]) for values in drawn} == {
        "1000",
        "2000",
        "3000",
        "4000",
    }
    assert all(0 < values["agent.discount"] < 1 for values in drawn)
    assert {tuple(values["agent.hidden"]) for values in drawn} == {(4,), (8, 8)}


def test_a_parameter_applies_only_under_anothers_choice():
    params = {
        "exploration": {"choices": ["epsilon_greedy", "none"]},
        "exploration.end": {"low": 0.0, "high": 0.5, "when": {"exploration": "epsilon_greedy"}},
    }
    made = plan(sweep_file(params=params))
    drawn = draws(made.space)
    assert {(v["exploration"], "exploration.end" in v) for v in drawn} == {
        ("epsilon_greedy", True),
        ("none", False),
    }
    for values in drawn[:6]:
        assert made.variants.settings(values).config.exploration.name == values["exploration"]


def test_the_command_line_overrides_the_file_and_its_base():
    overrides = [
        "trials=7",
        "confirm.top=1",
        "params.agent.stepSize.low=1e-3",
        "train.steps=50",
        "dir=1.10",
    ]
    made = plan(written(CLEAN), *overrides)
    assert (made.spec.trials, made.spec.confirm.top, made.spec.dir) == (7, 1, "1.10")
    assert (made.space["agent.step_size"].low, made.base.config.train.steps) == (0.001, 50)


def test_a_kwarg_is_whole_unless_the_base_has_a_float():
    params = {"env.kwargs.x": {"low": 0, "high": 1}, "agent.hidden.0": {"low": 2, "high": 8}}
    assert type(plan(sweep_file(params=params)).space["env.kwargs.x"].low) is int
    made = plan(sweep_file(["+env.kwargs.x=0.5"], params=params))
    assert type(made.space["env.kwargs.x"].low) is float
    assert made.baseline() == {"env.kwargs.x": 0.5, "agent.hidden.0": 4}


def test_when_takes_any_spelling():
    clip = "  agent.gradientClip: {choices: [norm, value]}\n"
    limit = "  agent.gradientLimit: {low: 1, high: 2, when: {agent.gradientClip: norm}}\n"
    for values in draws(plan(written(CLEAN + clip + limit)).space):
        assert ("agent.gradient_limit" in values) == (values["agent.gradient_clip"] == "norm")


def test_keys_that_are_idle_throughout_get_one_warning(caplog):
    base = ["exploration.schedule=constant", "train.warmup_steps=50"]
    params = {"exploration.decay": {"low": 5, "high": 9}}
    plan(sweep_file(base, params=params))
    assert caplog.messages == [
        "train.steps=20 ends within train.warmup_steps=50, so nothing is learned.",
        "exploration.decay: no effect, since exploration.schedule is constant.",
    ]
    caplog.clear()
    params["exploration.schedule"] = {"choices": ["constant", "linear"]}
    plan(sweep_file(base[:1], params=params))
    assert caplog.messages == []


def test_addresses_come_from_the_environment(monkeypatch):
    monkeypatch.setenv("SCRATCH", "elsewhere")
    file = written(CLEAN + "dir: ${oc.env:SCRATCH}/study\n")
    assert spec.load(file, []).spec.dir == "elsewhere/study"


def test_a_file_of_ones_own_comes_before_a_packaged_one():
    Path("quick.yaml").write_text(CLEAN)
    assert spec.load("quick", []).path == Path("quick.yaml")


def test_the_winner_does_not_inherit_the_sweeps_time_limit():
    made = plan(sweep_file(["train.max_seconds=60"]))
    assert "max_seconds" not in made.variants.experiment_file({}, "Title.")


def test_no_two_seed_sets_overlap():
    specs = [
        spec.load(written(CLEAN), [f"seed={n}", "seeds=1000", "confirm.seeds=1000"]).spec
        for n in (0, 1)
    ]
    seeds = [s for one in specs for use in ("tune", "choose", "score") for s in one.seed_set(use)]
    assert len(set(seeds)) == 6000


def test_rungs_end_on_evaluations():
    made = plan(sweep_file(["train.steps=95"], rungs=4))
    assert [made.tasks[0].horizon(made.base.config, rung) for rung in (1, 2, 3, 4)] == [
        20,
        40,
        70,
        95,
    ]


@pytest.mark.parametrize(
    "name", ["sweeps/quick.yaml", *(f.stem for f in spec.PACKAGED.glob("*.yaml"))]
)
@pytest.mark.slow
def test_the_packaged_studies_are_valid_and_listed(name):
    assert "agent.step_size" in plan(name).space
    assert f"sweep {Path(name).stem} " in call("list").out


@pytest.mark.parametrize(
    ("extra", "said"),
    [
        ("  agent.discont: {low: 0.9, high: 1}", "line 6: params.agent.discont|agent.discount?"),
        ("  agent.discount: {low: 0.9, high: 1.1}", "line 6: params.agent.discount|equal to 1"),
        ("  agent.rho: {low: 0, high: 1, log: true}", "line 6: params.agent.rho|above 0"),
        ("  agent.rho: {low: 1, high: 0.5}", "line 6|below high"),
        ("  agent.rho: {low: 0.1, hihg: 0.5}", "line 6|Did you mean high?"),
        ("  agent.rho: {low: 0.1, high: 0.5, step: 0.3}", "line 6|divide"),
        ("  agent.rho: [0.1, 0.5]", "line 6|choices"),
        ("  agent.rho: {choices: [1], when: {agent.gradient_clip: norm}}", "line 6|listed above"),
        ("  train.batch_size: {low: 1.5, high: 8}", "line 6|whole number"),
        ("  exploration.schedule: {choices: [linear, cosin]}", "line 6|cosine"),
        ("  agent: {choices: [dqn, dqm]}", "line 6|Did you mean dqn?"),
        ("  env.id: {choices: [CartPole-v1, Pendulum-v1]}", "line 6|cannot act"),
        ("  seed: {low: 1, high: 5}", "line 6: params.seed"),
        ("  train.log_frequency: {low: 1, high: 5}", "line 6|does not change"),
        ("  agent: {rho: {low: 0.1, high: 1}}", "line 6|as `agent.rho:`"),
        ("  train.steps: {low: 2000, high: 4000}\nobjective: area", "line 6|one train.steps"),
        ("dir: ${oc.env:RLPIPE_UNSET}", "line 6: dir|RLPIPE_UNSET"),
        ("  agent.rho: {low: 0.1, high: .inf}", "line 6: params.agent.rho.high: must be a finite"),
        ("  +env.kwargs.g: {low: 1, high: 2}", "line 6: params.env.kwargs.g|refuses them"),
        ("train: {steps: 100}", "line 6: train|`base`"),
        ("trails: 3", "line 6: trails|Did you mean trials?"),
        ("pruner: mean", "line 6: pruner|median"),
        ("confirm: {seeds: 1}", "line 6: confirm.seeds"),
        ("seeds: 1e9", "line 6: seeds|1000"),
        ("storage: nonsense", "storage: cannot open"),
    ],
)
def test_a_bad_file_is_refused_by_line(extra, said):
    message = refusal("sweep", written(f"{CLEAN}{extra}\n"))
    assert all(part in message for part in said.split("|")), message


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["absent.yaml"], "There is no sweep file"),
        (["quick", "eval.every=0"], "evaluations, which are off"),
        (["quick", "env.id=CartPol-v1"], "CartPole-v1"),
        (["quick", "base=[]"], "needs train.steps"),
        (["quick", "base=[train.steps=9000]", "objective=steps_to_threshold"], "gate.min_return"),
    ],
)
def test_a_bad_command_is_refused(arguments, said):
    assert said in refusal("sweep", *arguments)
