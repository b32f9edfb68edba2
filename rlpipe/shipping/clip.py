"""A clip of a policy playing, as a GIF, which MLflow's UI previews."""

import math
import os
from pathlib import Path

import gymnasium as gym
import numpy as np
from PIL import Image

from rlpipe.core.disk import atomic_write
from rlpipe.core.errors import ConfigError, install_extra
from rlpipe.core.interrupts import Interrupt
from rlpipe.envs.make import Env
from rlpipe.evaluation.episode import Episode

_WIDTH = 400
_MOST_FRAMES = 500
_MOST_PER_SECOND = 25


def without_a_display() -> None:
    os.environ.setdefault("SDL_VIDEODRIVER", "dummy")
    os.environ.setdefault("SDL_AUDIODRIVER", "dummy")
    os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")


def check_renders(env: Env, key: str) -> None:
    """Refuses an environment that cannot draw itself, before hours of training are spent."""
    try:
        env.reset(seed=0)
        _frame(env)
    except gym.error.DependencyNotInstalled as error:
        raise ConfigError(f"{key} needs the video extra. {install_extra('video')}") from error
    except Exception as error:  # each renderer fails in its own way
        raise ConfigError(f"{key}: the environment cannot draw itself here: {error}") from error


def record(path: Path, episode: Episode, interrupt: Interrupt) -> None:
    """Plays an episode into a GIF, up to `_MOST_FRAMES` frames."""
    env = episode.env
    per_second = env.metadata.get("render_fps") or 10
    every = math.ceil(per_second / _MOST_PER_SECOND)
    frames = [_frame(env)]
    while not episode.is_over and len(frames) < _MOST_FRAMES:
        interrupt.check()
        episode.step()
        if episode.steps % every == 0 or episode.is_over:
            frames.append(_frame(env))
    with atomic_write(path) as file:
        timing = {"duration": 1000 * every / per_second, "loop": 0}
        frames[0].save(file, "GIF", save_all=True, append_images=frames[1:], **timing)


def _frame(env: Env) -> Image.Image:
    pixels = np.asarray(env.render())
    if pixels.ndim not in (2, 3):
        raise ValueError(f"render() gives no picture, but values of shape {pixels.shape}")
    if np.issubdtype(pixels.dtype, np.floating):  # MinAtar's, from 0 to 1
        pixels = pixels * 255
    image = Image.fromarray(pixels.astype(np.uint8))
    blend = Image.Resampling.BOX if image.width > _WIDTH else Image.Resampling.NEAREST
    image = image.resize((_WIDTH, _WIDTH * image.height // image.width), blend)
    return image.quantize(method=Image.Quantize.FASTOCTREE)
