"""Makes `trainer=function`, after checking that the loop can be called."""

from contextlib import chdir
from copy import deepcopy
from functools import partial

from rlpipe.core.code_digest import digest_of
from rlpipe.core.errors import ConfigError
from rlpipe.core.functions import check_call
from rlpipe.core.trainer import TrainerInfo
from rlpipe.envs import factories
from rlpipe.runner.assembly.backend import thread_limit
from rlpipe.runner.assembly.trainers import Setup
from rlpipe.store.provenance import source_digest
from rlpipe.trainers.function import registry
from rlpipe.trainers.function.environments import LoopEnvironments
from rlpipe.trainers.function.generators import Generators
from rlpipe.trainers.function.reported import Reported
from rlpipe.trainers.function.trainer import FunctionTrainer


def make(setup: Setup) -> FunctionTrainer:
    config, seed, environments, cleanup, *_ = setup
    target, kwargs = str(config.trainer.target), deepcopy(config.trainer.kwargs)
    try:
        with chdir(environments.home):  # the environment may have moved elsewhere
            loop = registry.find(target)
    except ConfigError as error:
        raise ConfigError(f"trainer.target: {error}") from error
    name = target.removeprefix(factories.PREFIX)
    check_call(loop, name, "the run", kwargs)
    cleanup.enter_context(thread_limit("torch", config.threads))
    return FunctionTrainer(
        loop=partial(loop, **kwargs),
        info=TrainerInfo(name, "function", "the loop does its own computing", {}),
        source_digest=source_digest(target) if name == target else digest_of(loop),
        seed=seed,
        budget=config.train.steps,
        envs=LoopEnvironments(
            environments.main,
            lambda: cleanup.enter_context(environments.training()),
            seed,
            config.env.metrics,
        ),
        generators=Generators(seed),
        reported=Reported(environments.main, must_be_storable=bool(config.publish.model_name)),
    )
