import pytest

import rlpipe
from rlpipe.store.journal import read_series
from support.commands import call, refusal, shown
from support.sweeps import report, sweep_file
from support.training import EVERY_AGENT, outcome, signal_at, train

FALLING = ("agent.step_size=0.01", "schedules.step_size={schedule:linear,end:0.002,decay:40}")
OF_PPO = (
    *(*EVERY_AGENT["ppo"], "agent.step_size=0.05", "agent.target_kl=null"),
    "agent.entropy_weight=0.1",
)
EVERY_STEP = "tracking.step_interval=1"


def series(result, name):
    return dict(read_series(result.run_dir / "metrics.jsonl", f"step/{name}"))


@pytest.mark.parametrize("agent", ["dqn", "async_q"])
def test_the_step_size_goes_from_the_agents_own_to_its_end(agent, backend):
    result = train(*EVERY_AGENT[agent], *FALLING, EVERY_STEP, f"backend={backend}")
    sizes = series(result, "step_size")
    assert [sizes[step] for step in (5, 20, 30, 60)] == pytest.approx([0.01, 0.006, 0.004, 0.002])


def test_an_extensions_factor_multiplies_it():
    phases = "extensions.plasticity.phases=[{name:slow,value:0.5}]"
    result = train(*FALLING, EVERY_STEP, "+extensions=[plasticity]", phases)
    assert series(result, "step_size")[20] == pytest.approx(0.003)


@pytest.mark.parametrize("key", ["step_size", "entropy_weight", "clip_range"])
def test_ppo_learns_with_the_scheduled_value(key, backend):
    base = (
        *OF_PPO,
        f"backend={backend}",
        "train.steps=24",
        "agent.step_size=0.125",
        "agent.epochs=8",
    )
    scheduled = train(*base, f"schedules.{key}={{end:0.03125,decay:5}}").weights_sha256
    assert scheduled == train(*base, f"agent.{key}=0.03125").weights_sha256
    assert scheduled != train(*base).weights_sha256


@pytest.mark.parametrize(
    "agent", [EVERY_AGENT["sac"], (*OF_PPO, "schedules.clip_range={schedule:cosine,decay:50}")]
)
def test_it_resumes_and_extends_exactly(agent):
    whole = train(*agent, *FALLING, EVERY_STEP)
    own = (*agent, *FALLING, EVERY_STEP, "run.dir=run")
    assert train(*own, "train.steps=40", callbacks=[signal_at(27)]).exit_code == 75
    assert outcome(train(*own)) == outcome(whole)
    with pytest.raises(rlpipe.ConfigError, match=r"schedules.step_size.end \(0.002, now 0"):
        train(*own, "schedules.step_size.end=0")


@pytest.mark.slow
def test_it_can_be_swept():
    params = {"schedules.step_size.end": {"low": 0, "high": 1}}
    params["schedules.step_size.decay"] = {"low": 5, "high": 20}
    assert call("sweep", sweep_file(FALLING, params=params, seeds=1)).code == 0
    end, decay = (report()["best"]["params"][key] for key in params)
    best = shown("--config-dir", "study", "+exp=best")["schedules"]["step_size"]
    assert best == {"schedule": "linear", "end": end, "decay": decay}
    assert (type(end), type(decay)) == (float, int)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("schedules.clip_range.decay=9", "agent=dqn can schedule only step_size"),
        ("schedules.discount.decay=9", "agent=dqn can schedule only step_size"),
        ("schedules.step_size.end=0", "needs its length in steps"),
        ("schedules.step_size=linear", "needs its length in steps"),
        ("schedules.step_size={start:1,decay:9}", "starts at the agent's own value"),
        ("schedules.step_size={schedule:exponential,decay:9}", "must be above 0"),
        ("schedules.step_size.decay=9 trainer=sb3 trainer.algorithm=PPO", "rlpipe's own agents"),
    ],
)
def test_a_schedule_that_cannot_apply_is_refused(overrides, message):
    assert message in refusal("train", *overrides.split())
