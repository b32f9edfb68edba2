"""Makes the trainer that a config chooses."""

import importlib
from collections.abc import Callable, Container
from contextlib import ExitStack
from typing import NamedTuple

from rlpipe.config.schema import Config
from rlpipe.core.trainer import Trainer
from rlpipe.runner.assembly.environments import Environments
from rlpipe.store.run_folder import RunFolder


class Setup(NamedTuple):
    """What any trainer is made from. Making one checks its keys, and writes nothing."""

    config: Config
    seed: int
    environments: Environments
    cleanup: ExitStack  # closes when the run ends
    folder: RunFolder
    trusted: Container[str] = ()  # the code that a stored policy may import
    tracking_uri: str | None = None


TrainerFactory = Callable[[Setup], Trainer]


def make_trainer(setup: Setup) -> Trainer:
    """Calls `make(setup)` in the module of this package that is named after the trainer."""
    module = importlib.import_module(f"{__package__}.{setup.config.trainer.name}")
    trainer: Trainer = module.make(setup)
    return trainer
