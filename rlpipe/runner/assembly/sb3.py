"""Makes the trainer for `trainer=sb3`, if the extra is installed."""

from rlpipe.core.trainer import Trainer
from rlpipe.policies.loading import require_sb3
from rlpipe.runner.assembly.trainers import Setup


def make(setup: Setup) -> Trainer:
    require_sb3("trainer=sb3")
    from rlpipe.runner.assembly.sb3_trainer import sb3_trainer  # imports SB3

    return sb3_trainer(setup)
