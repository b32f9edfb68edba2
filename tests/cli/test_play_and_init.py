import os
import sys
from pathlib import Path

import pytest
from PIL import Image

from support.commands import call, files, refusal, spawn
from support.errand import STEPS, errand
from support.training import train

CART = ("support.errand:always", "env.id=CartPole-v1")


@pytest.fixture(autouse=True)
def no_display(monkeypatch):
    monkeypatch.delenv("DISPLAY", raising=False)
    monkeypatch.delenv("WAYLAND_DISPLAY", raising=False)


def test_a_run_is_played_as_text_on_the_gates_first_episode():
    result = train(*errand(), "env.metrics.cost=sum", "run.dir=run")
    before = files()
    code, out, _ = call("play", "run", "--trust-code")
    assert (code, files()) == (0, before)
    assert out.splitlines()[:-1] == [f"at {time}" for time in range(STEPS + 1)]
    assert f"An episode of {STEPS} steps: return" in out
    assert result.gate.metrics["speed"].mean == STEPS
    assert f"speed {STEPS}" in out


def test_a_clip_needs_no_display():
    assert call("play", *CART, "--out", "clips/cart.gif").code == 0
    assert Image.open("clips/cart.gif").n_frames > 2


@pytest.mark.skipif(sys.platform == "darwin", reason="it always has a display")
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (CART, "Add --out"),
        ((*CART, "--out", "notes.txt"), "name it notes.gif"),
        (("support.errand:always", "env.id=support.envs:Walk-v0"), "render_modes"),
    ],
)
def test_what_cannot_be_played_is_refused(arguments, message):
    assert message in refusal("play", *arguments)


@pytest.mark.slow
def test_with_a_display_it_draws_in_a_window():
    call("init", ".")
    screen = {**os.environ, "DISPLAY": ":none", "SDL_VIDEODRIVER": "dummy"}
    for arguments in (CART, ("shop:top_up", "env.id=shop:Shop-v0", "env.step_limit=2")):
        code, out, err = spawn("play", *arguments, env=screen)
        assert (code, out.startswith("An episode of")) == (0, True), err


def test_init_replaces_nothing():
    Path("README.md").write_text("mine")
    assert call("init", ".").code == 0
    assert Path("README.md").read_text() == "mine"
    assert os.access("nightly.sh", os.X_OK)
    assert Path(".gitignore").exists()
    Path("conf/exp/shop.yaml").write_text("mine")
    assert "would replace conf/exp/shop.yaml." in refusal("init", ".")
