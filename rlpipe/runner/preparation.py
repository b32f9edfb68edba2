"""Builds a run's parts from its config, and refuses what cannot work. Nothing is written."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import NamedTuple

from rlpipe.config.auto_choice import with_agent_chosen
from rlpipe.config.coherence import refuse_what_the_trainer_lacks
from rlpipe.config.foreign_code import foreign_code
from rlpipe.config.settings import Settings
from rlpipe.core.events import Callback
from rlpipe.core.interrupts import Interrupt
from rlpipe.core.policy import TrustAll
from rlpipe.core.progress import Budget
from rlpipe.runner import continuation
from rlpipe.runner.assembly import probing, targets
from rlpipe.runner.assembly.environments import Environments
from rlpipe.runner.assembly.shapes import shape_of
from rlpipe.runner.assembly.trainers import Setup, TrainerFactory, make_trainer
from rlpipe.runner.code_changes import CodeDigests, code_digests
from rlpipe.runner.env_warnings import warn_about
from rlpipe.runner.promotion import refuse_untested_takeover
from rlpipe.runner.training import Training
from rlpipe.runner.users_code import running_users_code
from rlpipe.store.run_folder import RunFolder
from rlpipe.tracking.addresses import check_databricks
from rlpipe.tracking.tracker import Tracker

_MAY_NEED_CREDENTIALS = (
    *("env", "eval", "gate", "callbacks", "trainer", "agent", "replay", "extensions", "weights"),
)


class Prepared(NamedTuple):
    """A run that is ready to start or to continue."""

    settings: Settings  # with `auto`, `seed=null` and a continued run's defaults resolved
    folder: RunFolder
    experiment: str  # in MLflow
    tracker: Tracker | None
    environments: Environments
    training: Training
    algorithm: str
    budget: Budget  # of this command, so in a sweep up to the end of the rung
    code: CodeDigests
    warnings: list[str]  # on the config, to give once the run is known to go on


def prepare(
    settings: Settings,
    interrupt: Interrupt,
    cleanup: ExitStack,
    *,
    trust_code: bool,
    make_trainer: TrainerFactory = make_trainer,
    callbacks: Sequence[Callback] = (),
    pause_at: Budget | None = None,
    is_only_a_check: bool = False,
) -> Prepared:
    """Resolves every path before it makes the environment, which may change the working folder."""
    config = settings.config
    experiment = config.tracking.experiment or "rlpipe"
    folder = RunFolder(config.run.dir or continuation.new_folder(config.run.name or experiment))
    refuse_what_the_trainer_lacks(config, settings.origin)
    settings.require_credentials(*_MAY_NEED_CREDENTIALS)
    folder.check_usable()
    manifest = folder.read_manifest()
    settings = with_agent_chosen(settings, shape_of, earlier=(manifest or {}).get("auto"))
    settings, warnings = continuation.resolve_values(settings, manifest, folder)
    config = settings.config
    tracker = Tracker(folder, config.tracking.uri, interrupt) if config.tracking.enabled else None
    if tracker:
        check_databricks(tracker.uri, experiment, bool(config.publish.model_name))

    if foreign_code(config) or config.gate.baseline:
        targets.search_working_folder()
    environments = Environments(config, cleanup)
    if manifest:
        probing.take_stored_traits(environments, manifest.get("envTraits", {}))
    else:
        probing.probe_for_training(environments, interrupt, is_only_a_check)

    assert config.seed is not None
    uri = tracker.uri if tracker else config.tracking.uri
    trusted = TrustAll() if trust_code else foreign_code(config)
    setup = Setup(config, config.seed, environments, cleanup, folder, trusted, uri)
    trainer = make_trainer(setup)
    settings = settings.replace(trainer.info.chosen_values)
    training = Training(settings, trainer, setup, callbacks, interrupt, pause_at)
    if not folder.result.exists():  # a mistake in the baseline should not wait for the gate
        is_missing = training.gating.baseline() is None
        if tracker and config.gate.baseline and config.gate.episodes and is_missing:
            refuse_untested_takeover(config, tracker.uri)
    return Prepared(
        settings=settings,
        folder=folder,
        experiment=experiment,
        tracker=tracker,
        environments=environments,
        training=training,
        algorithm=trainer.info.algorithm,
        budget=pause_at or config.train.budget,
        code=code_digests(environments, trainer, folder),
        warnings=warnings,
    )


def check(
    settings: Settings,
    report: Callable[[Environments], None] = warn_about,
    trust_code: bool = False,
) -> None:
    """Refuses what `train` would, and calls `report` while the environments are still open."""
    with running_users_code() as (interrupt, cleanup):
        run = prepare(settings, interrupt, cleanup, trust_code=trust_code, is_only_a_check=True)
        report(run.environments)
