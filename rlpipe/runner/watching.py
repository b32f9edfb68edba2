"""`rlpipe play`: shows a policy's episode in a window or as text, or writes it as a clip."""

import os
import sys
import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

from gymnasium.error import DependencyNotInstalled
from gymnasium.wrappers import HumanRendering

from rlpipe.console.output import answer, say
from rlpipe.core.errors import ConfigError, install_extra
from rlpipe.core.seeds import EpisodeSeeds
from rlpipe.envs.make import SEARCH_STEPS
from rlpipe.evaluation.episode import Episode
from rlpipe.evaluation.player import Arena
from rlpipe.runner.judging import KEYS_FOR_PLAYING, Ready, Request, made_ready
from rlpipe.shipping import clip


def play(request: Request, out: Path | None) -> None:
    """Plays the gate's first episode, and prints what it earned."""
    if out and out.suffix.lower() != ".gif":
        raise ConfigError(f"--out: a clip is a GIF, so name it {out.with_suffix('.gif')}.")
    out = out and out.expanduser().resolve()  # before an environment can change the folder
    with made_ready(request, "play", KEYS_FOR_PLAYING) as ready:
        try:
            episode = _film(ready, out) if out else _show(ready)
        except DependencyNotInstalled as error:
            raise ConfigError(f"play needs the video extra. {install_extra('video')}") from error
    figures = {"return": episode.total_reward, **episode.metrics()}
    shown = ", ".join(f"{name} {value:.4g}" for name, value in figures.items())
    say(f"{'An episode of' if episode.is_over else 'The first'} {episode.steps:,} steps: {shown}")


def _begin(ready: Ready, arena: Arena) -> Episode:
    config = ready.settings.config
    seed = EpisodeSeeds(config.seed or 0, "gate")[0]
    action_seed = None if config.eval.deterministic else seed
    return Episode(arena.env, ready.policy, seed, action_seed, None, arena.metrics, arena.is_masked)


def _film(ready: Ready, out: Path) -> Episode:
    ready.environments.for_gate(ready.policy)  # so that a misfit is not blamed on the drawing
    episode = _begin(ready, ready.environments.for_clip(ready.policy, "play"))
    try:
        clip.record(out, episode, ready.interrupt)
    except OSError as error:
        raise ConfigError(f"--out: cannot write {out}: {error.strerror}.") from error
    say(f"Wrote {out}")
    return episode


def _show(ready: Ready) -> Episode:
    environments, name = ready.environments, ready.settings.config.env.id
    metadata = environments.for_gate(ready.policy).env.metadata
    modes = metadata.get("render_modes") or ()
    os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
    if _has_display() and "human" in modes:
        return _play_on(ready, environments.for_watching(ready.policy, "human", "play"))
    if _has_display() and "rgb_array" in modes:
        arena = environments.for_watching(ready.policy, "rgb_array", "play")
        arena.env.metadata = {"render_fps": 10, **metadata}
        with closing(HumanRendering(arena.env)) as window:
            return _play_on(ready, arena._replace(env=window))
    if "ansi" in modes:
        arena = environments.for_watching(ready.policy, "ansi", "play")

        def print_frame() -> None:
            answer(arena.env.render())  # with its colours, which `say` would escape
            time.sleep(1 / metadata.get("render_fps", 4) if sys.stdout.isatty() else 0)

        return _play_on(ready, arena, print_frame)
    if "rgb_array" in modes:
        raise ConfigError("There is no display to open a window on. Add --out clip.gif.")
    cause = "needs a display" if "human" in modes else 'lists no metadata["render_modes"]'
    raise ConfigError(f"play: {name} {cause}, so it cannot be shown here.")


def _play_on(ready: Ready, arena: Arena, draw: Callable[[], None] = lambda: None) -> Episode:
    episode = _begin(ready, arena)
    draw()
    while not (episode.is_over or episode.steps >= SEARCH_STEPS or _is_window_closed()):
        ready.interrupt.check()
        episode.step()
        draw()
    return episode


def _has_display() -> bool:
    return sys.platform == "darwin" or any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY")))


def _is_window_closed() -> bool:
    """Gymnasium's own windows ignore their close button."""
    pygame = sys.modules.get("pygame")
    return bool(pygame and pygame.display.get_init() and pygame.event.get(pygame.QUIT))
