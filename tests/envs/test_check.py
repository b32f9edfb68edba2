"""What `rlpipe check` says of an environment that can be trained."""

from pathlib import Path

import pytest

from support.awkward import awkward, wrappers
from support.commands import call, refusal
from support.training import env


def warnings_of(*overrides):
    code, out, err = call("check", *overrides)
    assert code == 0, err
    assert list(Path().iterdir()) == []
    return [line.split(maxsplit=1)[1] for line in out.splitlines() if "  Warning " in line]


@pytest.fixture(autouse=True)
def briefly(monkeypatch):
    monkeypatch.setattr("rlpipe.envs.findings._MOST_STEPS", 700)


@pytest.mark.parametrize("overrides", [("+exp=cartpole_dqn",), ("+exp=pendulum_sac",)])
def test_a_sound_environment_has_no_warnings(overrides):
    assert warnings_of(*overrides) == []


@pytest.mark.parametrize(
    ("overrides", "words"),
    [
        (awkward("FarAway"), "Set env.normalize_observations=true"),
        ((*awkward("Guess"), wrappers(*["Tenfold"] * 3)), "Set env.normalize_rewards=true"),
        (awkward("Strays", how="slightly"), "1.25 at [0] is outside 0 to 1"),
        (awkward("Pixels", brightness=200), "its dtype is float64, and not uint8"),
        (awkward("Unseeded"), "A seed does not repeat an episode"),
        (awkward("Series"), "gate.env.kwargs"),
        (awkward("Series", length=0, files=9), "No episode ended by itself"),
        (
            ("agent=auto", "env.id=gymnasium.envs.classic_control:CartPoleEnv"),
            "agent=auto fits its",
        ),
        (env("Steady"), "The observation never changed"),
        ((*awkward("Series", files=9), wrappers("NormalizeReward")), "env.normalize_rewards"),
        (("env.id=MountainCar-v0", "env.step_limit=20"), "Every random episode returned -20"),
        (("agent=sac", *awkward("Throttle", bound=1e6)), "Narrow it"),
    ],
)
def test_findings_name_what_to_change(overrides, words):
    assert any(words in warning for warning in warnings_of(*overrides))


@pytest.mark.parametrize("place", ["info", "observation", "method"])
def test_its_own_steps_obey_a_mask(place):
    warnings = warnings_of(*awkward("Strict", place=place))
    (warning,) = (text for text in warnings if "Every random episode" not in text)
    assert "action mask" in warning


@pytest.mark.parametrize(
    ("overrides", "words"),
    [
        (awkward("Strays", how="above"), "3 is not in Discrete(3), at step 5"),
        (env("Faulty", fault="crash"), "RuntimeError: the simulator broke ("),
        (env("Faulty", fault="reward"), "non-finite reward"),
        (awkward("Exits", where="init"), "SystemExit"),
        (("agent=sac",), "Use agent=dqn"),
    ],
)
def test_what_would_end_a_run_is_exit_2(overrides, words):
    assert words in refusal("check", *overrides)
