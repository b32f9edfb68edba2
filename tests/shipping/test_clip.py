from PIL import Image

from support.commands import refusal
from support.training import tiny, train

CARTPOLE = ("env.id=CartPole-v1", "run.dir=run")


def test_the_clip_shows_an_episode_and_can_be_added_to_a_finished_run(monkeypatch):
    monkeypatch.delenv("DISPLAY", raising=False)
    plain = train(*CARTPOLE)
    assert not (plain.run_dir / "clip.gif").exists()
    assert train(*CARTPOLE, "eval.video=true") == plain
    with Image.open("run/clip.gif") as clip:
        assert (clip.size, clip.info["duration"]) == ((400, 266), 40)
        assert clip.n_frames > 3
    train(*CARTPOLE, "train.steps=80")
    assert not (plain.run_dir / "clip.gif").exists()


def test_an_environment_that_cannot_draw_is_refused_before_training():
    assert "render_mode" in refusal("train", *tiny("eval.video=true"))
