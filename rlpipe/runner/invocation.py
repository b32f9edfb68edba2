"""One command on one run folder: start, continue, extend or just report, and record the outcome."""

import logging
import shlex
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, chdir, contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from rlpipe.config.auto_choice import with_agent_chosen
from rlpipe.config.coherence import idle_keys, refuse_what_the_trainer_lacks
from rlpipe.config.foreign_code import foreign_code, foreign_targets
from rlpipe.config.run_names import name_to_store
from rlpipe.config.settings import Settings
from rlpipe.config.stored_values import record_origin
from rlpipe.console.output import say
from rlpipe.console.summary import closing_summary, outcome_rows, row
from rlpipe.core import user_log
from rlpipe.core.disk import delete, write_text
from rlpipe.core.errors import ConfigError, DamagedFile, Interrupted, exit_as_error
from rlpipe.core.events import Callback, Hooks, TrainingEndEvent
from rlpipe.core.interrupts import Interrupt
from rlpipe.core.policy import Policy, TrustAll
from rlpipe.core.progress import Budget
from rlpipe.core.result import TrainResult
from rlpipe.core.secrets import scrub, scrub_message
from rlpipe.envs import factories
from rlpipe.evaluation.evaluations import UNSCORED
from rlpipe.evaluation.notes import bar_removed, changed_code
from rlpipe.runner import continuation
from rlpipe.runner.assembly import probing, targets
from rlpipe.runner.assembly.environments import Environments
from rlpipe.runner.assembly.shapes import shape_of
from rlpipe.runner.assembly.trainers import Setup, TrainerFactory, make_trainer
from rlpipe.runner.locate import find_policy
from rlpipe.runner.promotion import publish, published_before, refuse_untested_takeover
from rlpipe.runner.training import Training
from rlpipe.runner.users_code import running_users_code
from rlpipe.store.provenance import provenance, source_digest
from rlpipe.store.run_folder import RunFolder
from rlpipe.tracking.addresses import check_databricks, how_to_open, read_link, registry_uri
from rlpipe.tracking.tracker import Tracker

if TYPE_CHECKING:
    from rlpipe.tracking.tensorboard import EventFile

_MAY_NEED_CREDENTIALS = (
    *("env", "eval", "gate", "callbacks", "trainer", "agent", "replay", "extensions", "weights"),
)

log = logging.getLogger(__name__)


def train(
    settings: Settings,
    command: Sequence[str],
    callbacks: Sequence[Callback] = (),
    quiet: bool = False,
    make_trainer: TrainerFactory = make_trainer,
    trust_code: bool = False,
    pause_at: Budget | None = None,
) -> TrainResult:
    """Starts or continues a run. `quiet` hides the closing summary and warnings on the config.

    With `pause_at` it ends there, while the trainer goes by the whole budget.
    """
    with running_users_code() as (interrupt, cleanup):
        invocation = _Invocation(settings, interrupt, cleanup)
        invocation.build(make_trainer, callbacks, trust_code, pause_at)
        return invocation.run(command, quiet)


def check(
    settings: Settings,
    then: Callable[[Environments], None] = Environments.warn,
    trust_code: bool = False,
) -> None:
    """Refuses what `train` would, by building the parts, and calls `then`. Nothing is written."""
    with running_users_code() as (interrupt, cleanup):
        invocation = _Invocation(settings, interrupt, cleanup, is_only_a_check=True)
        invocation.build(make_trainer, (), trust_code)
        then(invocation.environments)


class _Invocation:
    def __init__(
        self,
        settings: Settings,
        interrupt: Interrupt,
        cleanup: ExitStack,
        is_only_a_check: bool = False,
    ) -> None:
        """Settles the config and every path, and only then runs the first of the user's code."""
        config, self._interrupt, self._cleanup = settings.config, interrupt, cleanup
        self._experiment = config.tracking.experiment or "rlpipe"
        label = config.run.name or self._experiment
        self._folder = folder = RunFolder(config.run.dir or continuation.new_folder(label))
        refuse_what_the_trainer_lacks(config, settings.origin)
        settings.require_credentials(*_MAY_NEED_CREDENTIALS)
        folder.check_usable()
        manifest = folder.read_manifest()
        earlier = manifest.get("auto") if manifest else None
        settings = with_agent_chosen(settings, shape_of, earlier=earlier)
        settings, self._warnings = continuation.settle(settings, manifest, folder)
        self._settings, self._config = settings, settings.config
        self._tracker = None
        self._event_file: EventFile | None = None
        if config.tracking.enabled:
            self._tracker = Tracker(folder, config.tracking.uri, interrupt)
            check_databricks(self._tracker.uri, self._experiment, bool(config.publish.model_name))
        if foreign_code(config) or config.gate.baseline:
            targets.search_working_folder()
        self.environments = Environments(settings.config, cleanup)
        if manifest:
            probing.take_stored_traits(self.environments, manifest.get("envTraits", {}))
        else:
            probing.probe_for_training(self.environments, interrupt, is_only_a_check)

    def build(
        self,
        make_trainer: TrainerFactory,
        callbacks: Sequence[Callback],
        trust_code: bool,
        pause_at: Budget | None = None,
    ) -> None:
        config, folder, environments = self._config, self._folder, self.environments
        assert config.seed is not None
        uri = self._tracker.uri if self._tracker else config.tracking.uri
        trusted = TrustAll() if trust_code else foreign_code(config)
        setup = Setup(config, config.seed, environments, self._cleanup, folder, trusted, uri)
        trainer = make_trainer(setup)
        self._algorithm, self._budget = trainer.info.algorithm, pause_at or config.train.budget
        self._settings = settings = self._settings.replace(trainer.info.chosen_values)
        self._config = settings.config
        self._training = Training(settings, trainer, setup, callbacks, self._interrupt, pause_at)
        if not folder.result.exists():  # a mistake should not wait for the end of training
            self._check_baseline()
        self._sources = _source_digests(environments) if config.trainer.gives_policy else {}
        self._own_notes = []
        manifest = folder.read_manifest() or {}
        if any(manifest.get(key, digest) != digest for key, digest in self._sources.items()):
            self._own_notes.append(changed_code(f"The code of {config.env.id} or its wrappers"))
        self._target_source = getattr(trainer, "source_digest", None)  # of `trainer.target`
        earlier = manifest.get("targetSource", self._target_source)
        if earlier != self._target_source and self._has_work_to_keep():
            target = f"trainer.target {config.trainer.target}"
            if config.trainer.name == "fixed":  # its verdict would pass for the new policy's
                raise ConfigError(
                    f"{target} has changed since the run in {folder.path} judged it. Use another "
                    "run.dir."
                )
            self._target_source = earlier
            self._own_notes.append(changed_code(target))

    def _has_work_to_keep(self) -> bool:
        stored = self._folder.read_result()
        return bool(self._folder.step_checkpoints() or (stored and stored.status == "finished"))

    def _check_baseline(self) -> None:
        gate, is_missing = self._config.gate, self._training.gating.baseline() is None
        if self._tracker and gate.baseline and gate.episodes and is_missing:
            refuse_untested_takeover(self._config, self._tracker.uri)

    def run(self, command: Sequence[str], quiet: bool) -> TrainResult:
        folder = self._folder
        with folder.locked(), ExitStack() as tracking:
            if self._tracker:
                tracking.callback(self._tracker.close)
            tracking.callback(self._close_event_file)
            if manifest := folder.read_manifest():
                continuation.check_continues(self._settings, manifest, folder.path)
            idle = idle_keys(self._config, self._settings.given)
            for warning in () if quiet else (*self._warnings, *idle):
                log.warning("%s", warning)
            for note in self._own_notes:
                log.warning("%s", note.message)
            self.environments.warn()
            stored = folder.read_result()
            if stored and self._is_over(stored):
                result = self._revisit(stored, command)
            else:
                result = self._train(command)
            with self._failing(result):  # before the summary, which must not say that it passed
                self._cleanup.close()
            if not quiet:
                self._report(result)
            return self._publish(self._tell_callbacks(result))

    def _tell_callbacks(self, result: TrainResult) -> TrainResult:
        journal = self._training.journal
        journal.logged.clear()
        with self._failing(result), user_log.collecting_into(journal.logged):
            Hooks(self._training.user_callbacks).emit("on_training_end", TrainingEndEvent(result))
        is_final = result.status == "finished"  # or resuming would take the points out again
        if (
            is_final
            and journal.logged
            and journal.write_logged_after_the_end(result.total_transitions)
        ):
            return self._record(result)
        return result

    def _open_event_file(self) -> None:
        if self._config.tracking.tensorboard:
            from rlpipe.tracking.tensorboard import EventFile  # slow to import

            self._event_file = EventFile(self._folder)
            self._training.journal.copy_to = self._event_file.add

    def _close_event_file(self) -> None:
        """Adds the result's figures, as MLflow has them."""
        if self._event_file:
            if (result := self._folder.read_result()) and result.status != "interrupted":
                self._event_file.add_final(result)
            self._event_file.close()

    @contextmanager
    def _failing(self, result: TrainResult) -> Iterator[None]:
        """Records a run that has ended as failed after all, if the block crashes or exits."""
        try:
            with exit_as_error():
                yield
        except Exception as error:
            text = _describe(error)
            if not self._folder.cleaned_mark.exists():  # or no checkpoint could finish it again
                self._record(replace(result, status="failed", stop_reason="error", error=text))
            raise

    def _publish(self, result: TrainResult) -> TrainResult:
        """Publishes the policy if asked to. It comes last, since until then the run may fail."""
        if not (self._tracker and result.exit_code == 0 and self._config.publish.model_name):
            return result
        uri = self._tracker.uri
        if done := published_before(self._config, result, uri):
            say(row("Published", f"earlier, as version {done.version}. The alias is left alone"))
            return result if result.published else self._record(replace(result, published=done))
        policy = self._training.stored_policy()
        while True:  # it goes round again only if another job has promoted a model
            if result.gate and result.gate.baseline and not result.gate.baseline.found:
                refuse_untested_takeover(self._config, uri)
            if done := publish(self._config, result, policy, uri):
                break
            say("Another model has been promoted since the gate, so it is gated again.")
            result = self._record(self._with_own_notes(self._gated_again(result, policy)))
            say("\n".join(row(*pair) for pair in outcome_rows(result).items()))
            if result.exit_code:
                return result
        address, store = f"models:/{done.model_name}@{done.alias}", scrub(registry_uri(uri))
        say(row("Published", f"{address} is now version {done.version}, in {store}"))
        return self._record(replace(result, published=done))

    def _is_over(self, stored: TrainResult) -> bool:
        if stored.status != "finished":
            return stored.status == "diverged"
        spent = self._budget.is_spent(stored.total_transitions, stored.episodes_completed)
        return (spent or stored.stop_reason != "budget") and (
            stored.policy_sha256 is None or self._has_policy()
        )

    def _has_policy(self) -> bool:
        try:
            self._training.stored_policy()
        except DamagedFile as damage:
            self._folder.check_not_cleaned(damaged=self._folder.policy)
            log.warning("%s. The last checkpoint gives it again.", damage)
            return False
        return True

    def _train(self, command: Sequence[str]) -> TrainResult:
        self._folder.check_not_cleaned()
        self._training.restore()
        delete(self._folder.result)  # from here on, none means running or killed
        delete(self._folder.clip)  # of a policy that may not stay the best
        self._store_config(command)
        self._training.journal.open()  # only now, since a folder without a manifest is refused
        self._open_event_file()
        if self._tracker:
            self._tracker.start()
        try:
            with exit_as_error():
                result = self._training.run()
        except Exception as error:
            self._record(self._training.failure(_describe(error)))
            raise
        if continuation.has_left_its_gpu(self._config, self._folder):
            result = replace(result, exact=False)
        return self._record(self._with_own_notes(result))

    def _with_own_notes(self, result: TrainResult) -> TrainResult:
        new = [note for note in self._own_notes if note not in result.notes]
        return replace(result, notes=[*result.notes, *new])

    def _revisit(self, stored: TrainResult, command: Sequence[str]) -> TrainResult:
        """Trains nothing, but gates again and syncs where that is called for."""
        if self._config.train.log_frequency:
            say(f"Nothing to train: the run in {self._folder.path} has {stored.status}.")
        result, config, gating = stored, self._config, self._training.gating
        # An alias may have moved since the verdict, and then this policy has another to beat.
        # And a verdict of rlpipe 0.1.0, which allowed for less, is not enough to publish.
        is_old = stored.gate and stored.gate.distinct_episodes is None
        may_promote = (
            (config.gate.baseline or is_old)
            and config.publish.model_name
            and self._tracker
            and not published_before(config, stored, self._tracker.uri)
        )
        lacks_clip = config.eval.video and not self._folder.clip.exists()
        try:
            if stored.status == "finished" and stored.policy_sha256 is None:
                if stored.gate and not gating.is_as_asked(stored.gate):
                    raise ConfigError(
                        f"gate: the policy of the run in {self._folder.path} could not be stored, "
                        "so it cannot be gated again. Use the same gate, or another run.dir."
                    )
            elif stored.status == "finished":
                policy = self._training.stored_policy()
                if may_promote or not gating.is_as_asked(stored.gate):
                    result = self._gated_again(stored, policy)
                if lacks_clip:
                    self._training.film(policy)
                    result = replace(result, synced=not self._tracker)
        except Interrupted as interruption:
            return replace(stored, status="interrupted", stop_reason=str(interruption))
        self._store_config(command)
        self._open_event_file()
        result = self._with_own_notes(result)
        is_recorded = result == stored and (
            self._tracker is None or self._tracker.is_synced(stored)
        )
        return result if is_recorded else self._record(result)

    def _gated_again(self, stored: TrainResult, policy: Policy) -> TrainResult:
        found = find_policy(self._folder.path, None, policy.foreign_code)
        assert found
        gate, notes = self._training.gating.run(policy, found.experience)
        notes += [note for note in stored.notes if note.code == UNSCORED]
        if stored.gate and stored.gate.exit_code and not self._config.gate.has_bar:
            notes.append(bar_removed(stored.gate.verdict))
        return replace(stored, gate=gate, notes=notes)

    def _store_config(self, command: Sequence[str]) -> None:
        config, settings = self._config, self._settings
        manifest = self._folder.read_manifest() or {}
        naming = name_to_store(settings, manifest, vars(self._budget))
        fields: dict[str, Any] = {
            "seed": config.seed,
            "backend": config.backend,
            "device": config.device,
            "trainer": config.trainer.name,
            "algorithm": self._algorithm,
            "metric": config.eval.metric,
            "backendReason": self._training.backend_reason,
            "budget": vars(self._budget),
            "tracking": {"experiment": self._experiment, **naming},
            **record_origin(settings.origin, manifest),
        }
        if self._target_source:
            fields["targetSource"] = self._target_source
        if self._tracker:
            fields["trackingUri"] = self._tracker.public_uri
        if not self._folder.manifest.exists():
            with chdir(self.environments.home):
                fields["provenance"] = provenance(shlex.join(map(scrub_message, command)))
            fields["startedIn"] = str(self.environments.home)
            fields["envTraits"] = probing.traits_to_store(self.environments)
            fields |= self._sources | ({"auto": settings.auto} if settings.auto else {})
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
        names = self._config.env.id, self._config.trainer.target or ""
        if any(name.startswith(factories.PREFIX) for name in names):
            resume = f"repeat the call, with run.dir={self._folder.path}"
        say(closing_summary(result, how_to_open(link) if link else None, resume))


def _source_digests(environments: Environments) -> dict[str, str | None]:
    """Hashes of the user's own code, as the manifest keeps them."""
    config, env = environments.config, environments.main
    source = source_digest(type(env.unwrapped)) if ":" in config.env.id else None
    if config.env.id.startswith(factories.PREFIX):
        source = factories.code_digest(config.env.id, env)
    names = foreign_targets([config.env.wrappers, config.eval.env.wrappers])
    wrappers = " ".join(str(source_digest(name)) for name in names)
    return {"envSource": source, "wrapperSource": wrappers or None}


def _describe(error: Exception) -> str:
    return scrub_message(f"{type(error).__name__}: {error}")
