"""Makes the collector for `env.vector=true`."""

from contextlib import ExitStack

from rlpipe.core.errors import ConfigError, EnvFault
from rlpipe.core.seeds import EpisodeSeeds
from rlpipe.envs.generators import OwnGlobals
from rlpipe.envs.make import find_spec
from rlpipe.envs.vector.autoreset import Autoreset
from rlpipe.envs.vector.collector import VectorCollector
from rlpipe.envs.vector.make import INSTEAD, check_same_spaces, make_vector
from rlpipe.envs.vector.wrappers import Wrappers
from rlpipe.runner.assembly.environments import Environments
from rlpipe.runner.assembly.recipes import training_recipe


def vector_collector(environments: Environments, seed: int, cleanup: ExitStack) -> VectorCollector:
    options, recipe = environments.config.env, training_recipe(environments.config)
    spec = find_spec(options.id)
    if spec.additional_wrappers:  # `gymnasium.make_vec` refuses them too
        raise ConfigError(
            f"env.vector: {spec.id} is registered with additional_wrappers, which its vectorised "
            f"form would lack. {INSTEAD}"
        )
    step_limit = spec.max_episode_steps if options.step_limit is None else options.step_limit
    single, bare = environments.make_plain(recipe)
    cleanup.enter_context(single)

    def make(its_seed: int) -> Autoreset:
        env = make_vector(spec, options.num_envs, recipe.kwargs, step_limit, its_seed)
        with ExitStack() as if_refused:
            if_refused.callback(env.close)
            check_same_spaces(env, bare)
            usable = Autoreset(env, options.num_envs, options.action_mask)
            if_refused.pop_all()
        return usable

    try:
        collector = VectorCollector(
            make,
            options.num_envs,
            EpisodeSeeds(seed, "train"),
            Wrappers(single, bare),
            example=OwnGlobals(bare).reset(seed=0)[0],
            step_limit=step_limit,
            reductions=options.metrics,
            masked=options.action_mask,
            uses_global_generators=environments.training_traits.uses_global_generators,
        )
    except EnvFault as fault:
        raise ConfigError(f"env.vector: {fault.at(0)}") from None
    cleanup.callback(collector.close)
    return collector
