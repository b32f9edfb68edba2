"""Every implementation of `Trainer`, for the suites that each trainer and policy must pass."""

from contextlib import ExitStack, contextmanager

from rlpipe.config.compose import Composer
from rlpipe.runner.assembly.environments import Environments
from rlpipe.runner.assembly.trainers import Setup, make_trainer
from rlpipe.store.run_folder import RunFolder
from support import sb3, tabular
from support.training import EVERY_AGENT, tiny

TRAINERS = {
    "lockstep": (make_trainer, ("env.num_envs=2", "exploration.end=0.5")),
    "lockstep-torch": (make_trainer, (*EVERY_AGENT["ddpg"], "backend=torch")),
    "population": (make_trainer, ("+extensions=[self_play]", "exploration.end=0.5")),
    "sb3": (make_trainer, (*sb3.CASES["DQN"], "trainer.kwargs.exploration_final_eps=0.5")),
    "sb3-recurrent": (make_trainer, sb3.CASES["RecurrentPPO"]),
    "tabular": (tabular.TableTrainer, ("env.id=Taxi-v4", "env.step_limit=7")),
}


def train(name, *overrides, callbacks=()):
    make, own = TRAINERS[name]
    return tabular.train(tiny(*own, *overrides), callbacks, make)


@contextmanager
def untrained(name):
    """The trainer outside any run, with a function that makes more of its environments."""
    make, own = TRAINERS[name]
    config = Composer().settings(tiny(*own, "train.steps=200")).config
    with ExitStack() as cleanup:
        environments = Environments(config, cleanup)
        yield (
            make(Setup(config, 0, environments, cleanup, RunFolder("unused"))),
            environments.training,
        )
