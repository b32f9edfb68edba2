"""One command on one run folder: start, continue, extend or just report, and record the outcome."""

import logging
import shlex
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

from rlpipe.config.coherence import idle_keys
from rlpipe.config.foreign_code import foreign_code
from rlpipe.config.schema import Config
from rlpipe.config.settings import Settings
from rlpipe.config.stored_values import record_origin
from rlpipe.console.output import say
from rlpipe.console.summary import closing_summary, row
from rlpipe.core.errors import DamagedFile, Interrupted
from rlpipe.core.events import Callback, Hooks, TrainingEndEvent
from rlpipe.core.files import write_text
from rlpipe.core.interrupts import Interrupt, catching_signals
from rlpipe.core.result import TrainResult
from rlpipe.core.secrets import scrub_message
from rlpipe.core.trainer import Trainer
from rlpipe.envs.make import Env
from rlpipe.envs.optional_hooks import training_monitor
from rlpipe.runner import continuation
from rlpipe.runner.assembly import environments, targets
from rlpipe.runner.assembly.trainer import builtin_trainer
from rlpipe.runner.publishing import publish, published_before, refuse_untested_takeover
from rlpipe.runner.training import Training
from rlpipe.store.provenance import provenance, source_digest
from rlpipe.store.run_folder import RunFolder
from rlpipe.tracking.addresses import how_to_open, read_link
from rlpipe.tracking.tracker import Tracker

log = logging.getLogger(__name__)


# Given the config, the seed, a training environment, and a stack that closes when the run ends.
TrainerFactory = Callable[[Config, int, Env, ExitStack], Trainer]


def train(
    settings: Settings,
    command: Sequence[str],
    callbacks: Sequence[Callback] = (),
    quiet: bool = False,
    make_trainer: TrainerFactory = builtin_trainer,
) -> TrainResult:
    """Starts or continues a run. `quiet` leaves out idle keys' warnings and the closing summary."""
    with catching_signals() as interrupt, ExitStack() as cleanup:
        invocation = _Invocation(settings, make_trainer, callbacks, interrupt, cleanup)
        return invocation.run(command, quiet)


def check(settings: Settings) -> None:
    """Refuses what `train` would, by building the parts. Nothing is written."""
    with ExitStack() as cleanup:
        _Invocation(settings, builtin_trainer, (), Interrupt(), cleanup)


class _Invocation:
    def __init__(
        self,
        settings: Settings,
        make_trainer: TrainerFactory,
        callbacks: Sequence[Callback],
        interrupt: Interrupt,
        cleanup: ExitStack,
    ) -> None:
        config = settings.config
        self._experiment = config.tracking.experiment or "rlpipe"
        label = config.run.name or self._experiment
        self._folder = folder = RunFolder(config.run.dir or continuation.new_folder(label))
        folder.check_usable()
        self._warnings: list[str] = []
        if manifest := folder.read_manifest():
            settings, self._warnings = continuation.with_stored_values(settings, manifest, folder)
        settings, seed = continuation.with_seed(settings)
        config = settings.config
        if foreign_code(config):
            targets.search_working_folder()
        env = cleanup.enter_context(environments.training_env(config))
        source = self._env_source = source_digest(env) if ":" in config.env.id else None
        trainer = make_trainer(config, seed, env, cleanup)
        self._algorithm = trainer.info.algorithm
        self._settings = settings.replace(trainer.info.chosen_values)
        self._config = config = self._settings.config
        self._tracker = None
        if config.tracking.enabled:
            self._tracker = Tracker(folder, config.tracking.uri, interrupt)
        uri = self._tracker.uri if self._tracker else config.tracking.uri
        self._training = Training(
            config, trainer, training_monitor(env), folder, uri, callbacks, interrupt, cleanup
        )
        if not folder.result.exists():  # a mistake should not wait for the end of training
            self._check_baseline()
        if manifest and manifest.get("envSource", source) != source:
            log.warning(
                "The code of %s has changed since this run began, and what the run has learned "
                "and scored is from the old code. To start again, use another run.dir.",
                config.env.id,
            )

    def _check_baseline(self) -> None:
        gate, is_missing = self._config.gate, self._training.gating.baseline() is None
        if self._tracker and gate.baseline and gate.episodes and is_missing:
            refuse_untested_takeover(self._config, self._tracker.uri)

    def run(self, command: Sequence[str], quiet: bool) -> TrainResult:
        folder = self._folder
        with folder.locked(), ExitStack() as tracking:
            if self._tracker:
                tracking.callback(self._tracker.close)
            if manifest := folder.read_manifest():
                continuation.check_continues(self._settings, manifest, folder.path)
            for warning in () if quiet else (*self._warnings, *idle_keys(self._config)):
                log.warning("%s", warning)
            stored = folder.read_result()
            if stored and self._is_over(stored):
                result = self._revisit(stored, command)
            else:
                result = self._train(command)
            if not quiet:
                self._report(result)
            try:
                end = TrainingEndEvent(result)
                Hooks(self._training.user_callbacks).emit("on_training_end", end)
            except Exception as error:
                text = _describe(error)
                self._record(replace(result, status="failed", stop_reason="error", error=text))
                raise
            return self._publish(result)

    def _publish(self, result: TrainResult) -> TrainResult:
        """Publishes the policy if asked to. It comes last, since until then the run may fail."""
        if not (self._tracker and result.exit_code == 0 and self._config.publish.model_name):
            return result
        if done := published_before(self._config, result):
            say(row("Published", f"earlier, as version {done.version}. The alias is left alone"))
            return result if result.published else self._record(replace(result, published=done))
        if result.gate and result.gate.baseline and not result.gate.baseline.found:
            refuse_untested_takeover(self._config, self._tracker.uri)
        done = publish(self._config, result, self._training.stored_policy(), self._tracker.uri)
        address, store = f"models:/{done.model_name}@{done.alias}", self._tracker.public_uri
        say(row("Published", f"{address} is now version {done.version}, in {store}"))
        return self._record(replace(result, published=done))

    def _is_over(self, stored: TrainResult) -> bool:
        if stored.status != "finished":
            return stored.status == "diverged"
        spent = self._config.train.budget.is_spent(
            stored.total_transitions, stored.episodes_completed
        )
        return (spent or stored.stop_reason != "budget") and self._has_policy()

    def _has_policy(self) -> bool:
        try:
            self._training.stored_policy()
        except DamagedFile as damage:
            log.warning("%s. The last checkpoint gives it again.", damage)
            return False
        return True

    def _train(self, command: Sequence[str]) -> TrainResult:
        self._training.restore()
        self._folder.result.unlink(missing_ok=True)  # from here on, none means running or killed
        self._folder.clip.unlink(missing_ok=True)  # of a policy that may not stay the best
        self._store_config(command)
        self._training.open_journal()  # only now, since a folder without a manifest is refused
        if self._tracker:
            self._tracker.start()
        try:
            result = self._training.run()
        except Exception as error:
            self._record(self._training.failure(_describe(error)))
            raise
        return self._record(result)

    def _revisit(self, stored: TrainResult, command: Sequence[str]) -> TrainResult:
        """Trains nothing, but gates again and syncs where that is called for."""
        if self._config.train.log_frequency:
            say(f"Nothing to train: the run in {self._folder.path} has {stored.status}.")
        result, config, gating = stored, self._config, self._training.gating
        # An alias may have moved since the verdict, and then this policy has another to beat.
        may_promote = (
            config.gate.baseline
            and config.publish.model_name
            and not published_before(config, stored)
        )
        lacks_clip = config.eval.video and not self._folder.clip.exists()
        try:
            if stored.status == "finished":
                policy = self._training.stored_policy()
                if may_promote or not gating.is_as_asked(stored.gate):
                    result = replace(stored, gate=gating.run(policy))
                if lacks_clip:
                    self._training.film(policy)
                    result = replace(result, synced=not self._tracker)
        except Interrupted as interruption:
            return replace(stored, status="interrupted", stop_reason=str(interruption))
        self._store_config(command)
        is_recorded = result == stored and (
            self._tracker is None or self._tracker.is_synced(stored)
        )
        return result if is_recorded else self._record(result)

    def _store_config(self, command: Sequence[str]) -> None:
        config, settings = self._config, self._settings
        manifest = self._folder.read_manifest() or {}
        named = manifest.get("tracking", {}).get("name")
        name = config.run.name or named or settings.run_name()
        fields: dict[str, Any] = {
            "seed": config.seed,
            "backend": config.backend,
            "device": config.device,
            "algorithm": self._algorithm,
            "backendReason": self._training.backend_reason,
            "budget": vars(config.train.budget),
            "tracking": {"experiment": self._experiment, "name": name},
            **record_origin(settings.origin, manifest),
        }
        if self._tracker:
            fields["trackingUri"] = self._tracker.public_uri
        if not self._folder.manifest.exists():
            fields["provenance"] = provenance(shlex.join(map(scrub_message, command)))
            fields["envSource"] = self._env_source
            fields["fixed"] = continuation.fixed_values(settings)
        self._folder.write_manifest(fields)
        write_text(self._folder.config, settings.to_yaml())

    def _record(self, result: TrainResult) -> TrainResult:
        if self._tracker:
            return self._tracker.sync(result)
        self._folder.write_result(result)
        return result

    def _report(self, result: TrainResult) -> None:
        link = read_link(self._folder) if self._tracker else None
        resume = f"python -m rlpipe resume {shlex.quote(str(self._folder.path))}"
        if foreign_code(self._config):
            resume += " --trust-code"
        say(closing_summary(result, how_to_open(link) if link else None, resume))


def _describe(error: Exception) -> str:
    return scrub_message(f"{type(error).__name__}: {error}")
