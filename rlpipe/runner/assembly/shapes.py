"""Looks at the environment for `agent=auto`, on instances that are then thrown away."""

import math
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from itertools import chain, islice

from gymnasium.spaces import Box

from rlpipe.config.auto_choice import ShapeOf
from rlpipe.config.foreign_code import foreign_code
from rlpipe.config.settings import Settings
from rlpipe.config.wrappers import with_own_normalizer
from rlpipe.core.protocols import State
from rlpipe.envs.generators import globals_put_back
from rlpipe.envs.make import SEARCH_STEPS, Env
from rlpipe.envs.probe import Search, probe, throwaway
from rlpipe.envs.random_play import random_episode
from rlpipe.envs.shape import RandomPlay, Shape
from rlpipe.runner.assembly import targets
from rlpipe.runner.assembly.environments import Environments
from rlpipe.runner.assembly.probing import in_a_worker, make_for_probe
from rlpipe.runner.assembly.recipes import training_recipe
from rlpipe.runner.users_code import running_users_code

_RANDOM_STEPS = 200


def shape_of(settings: Settings) -> Shape:
    """The environment's shape. The seed is ignored, so that all seeds of a run get one agent."""
    config = with_own_normalizer(settings).replace({"seed": 0}).config
    if foreign_code(config):
        targets.search_working_folder()
    recipe = training_recipe(config)
    with running_users_code() as (interrupt, cleanup):
        make = partial(make_for_probe, Environments(config, cleanup), recipe)

        def find() -> State:
            search = None if recipe.step_limit else Search(math.inf, interrupt, SEARCH_STEPS)
            traits = probe(make, search)
            with throwaway(make) as env:
                spaces = env.observation_space, env.action_space
            length = recipe.step_limit or traits.horizon
            play = _play_at_random(make, length) if isinstance(spaces[1], Box) else RandomPlay()
            return Shape(*spaces, traits.has_mask, length, play)._asdict()

        is_elsewhere = config.env.subprocess or config.env.single_instance
        found = in_a_worker(find, config.env.worker_timeout) if is_elsewhere else {}
        return Shape(**found or find())  # if the worker failed, this shows why


def remembering_shapes() -> ShapeOf:
    """`shape_of` for a sweep, which looks at each environment once."""
    known: dict[str, Shape] = {}

    def remembered(settings: Settings) -> Shape:
        key = repr(settings.config.env)
        if key not in known:
            known[key] = shape_of(settings)
        return known[key]

    return remembered


def _play_at_random(make: Callable[[], Env], step_limit: int | None) -> RandomPlay:
    """Plays `_RANDOM_STEPS` steps in all, or as many as the step limit if that is less."""
    with globals_put_back(), suppress(Exception, SystemExit), throwaway(make) as env:
        episodes = (islice(random_episode(env, seed), 1, None) for seed in range(_RANDOM_STEPS))
        most = min(step_limit or _RANDOM_STEPS, _RANDOM_STEPS)
        steps = list(islice(chain.from_iterable(episodes), most))
        if ends := sum(moment.terminated for moment in steps):
            return RandomPlay(steps_to_end=round(len(steps) / ends))
        is_flat = len({moment.reward for moment in steps}) == 1
        return RandomPlay(gets_nowhere=steps[-1].step == _RANDOM_STEPS or is_flat)
    return RandomPlay()
