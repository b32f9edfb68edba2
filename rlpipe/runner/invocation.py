"""One command on one run folder: start, continue, extend or just report, and record the outcome."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING

from rlpipe.config.coherence import idle_keys
from rlpipe.config.settings import Settings
from rlpipe.console.output import say
from rlpipe.console.summary import closing_summary, outcome_rows, row
from rlpipe.core import user_log
from rlpipe.core.disk import delete
from rlpipe.core.errors import ConfigError, DamagedFile, Interrupted, exit_as_error
from rlpipe.core.events import Callback, Hooks, TrainingEndEvent
from rlpipe.core.policy import Policy
from rlpipe.core.progress import Budget
from rlpipe.core.result import TrainResult
from rlpipe.core.secrets import scrub, scrub_message
from rlpipe.envs import factories
from rlpipe.evaluation.notes import bar_removed
from rlpipe.runner import continuation
from rlpipe.runner.assembly.trainers import TrainerFactory, make_trainer
from rlpipe.runner.env_warnings import warn_about
from rlpipe.runner.locate import find_policy
from rlpipe.runner.manifest import is_stored_config, write_manifest_and_config
from rlpipe.runner.preparation import Prepared, prepare
from rlpipe.runner.promotion import publish, published_before, refuse_untested_takeover
from rlpipe.runner.training import NOTES_ON_TRAINING
from rlpipe.runner.users_code import running_users_code
from rlpipe.tracking.addresses import how_to_open, read_link, registry_uri

if TYPE_CHECKING:
    from rlpipe.tracking.tensorboard import EventFile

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
        prepared = prepare(
            settings,
            interrupt,
            cleanup,
            trust_code=trust_code,
            make_trainer=make_trainer,
            callbacks=callbacks,
            pause_at=pause_at,
        )
        return _Invocation(prepared, command, cleanup).run(quiet)


class _Invocation:
    def __init__(self, prepared: Prepared, command: Sequence[str], cleanup: ExitStack) -> None:
        self._prepared, self._command, self._cleanup = prepared, command, cleanup
        self._config, self._folder = prepared.settings.config, prepared.folder
        self._training, self._tracker = prepared.training, prepared.tracker
        self._event_file: EventFile | None = None

    def run(self, quiet: bool) -> TrainResult:
        folder = self._folder
        with folder.locked(), ExitStack() as tracking:
            if self._tracker:
                tracking.callback(self._tracker.close)
            tracking.callback(self._close_event_file)
            if manifest := folder.read_manifest():
                continuation.check_continues(self._prepared.settings, manifest, folder.path)
            self._warn(quiet)
            stored = folder.read_result()
            result = self._revisit(stored) if stored and self._is_over(stored) else self._train()
            with self._failing(result):  # before the summary, which must not say that it passed
                self._cleanup.close()
            if not quiet:
                self._report(result)
            return self._publish(self._tell_callbacks(result))

    def _warn(self, quiet: bool) -> None:
        prepared = self._prepared
        if not quiet:
            for warning in (*prepared.warnings, *idle_keys(self._config, prepared.settings.given)):
                log.warning("%s", warning)
        for note in prepared.code.notes:
            log.warning("%s", note.message)
        warn_about(prepared.environments)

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
            return (
                result
                if result.published == done
                else self._record(replace(result, published=done))
            )
        policy = self._training.stored_policy()
        while True:  # it goes round again only if another job has promoted a model
            if result.gate and result.gate.baseline and not result.gate.baseline.found:
                refuse_untested_takeover(self._config, uri)
            if done := publish(self._config, result, policy, uri):
                break
            say("Another model has been promoted since the gate, so it is gated again.")
            result = self._record(self._with_notes_on_code(self._gated_again(result, policy)))
            say("\n".join(row(*pair) for pair in outcome_rows(result).items()))
            if result.exit_code:
                return result
        address, store = f"models:/{done.model_name}@{done.alias}", scrub(registry_uri(uri))
        say(row("Published", f"{address} is now version {done.version}, in {store}"))
        return self._record(replace(result, published=done))

    def _is_over(self, stored: TrainResult) -> bool:
        if stored.status != "finished":
            return stored.status == "diverged"
        spent = self._prepared.budget.is_spent(stored.total_transitions, stored.episodes_completed)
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

    def _train(self) -> TrainResult:
        self._folder.check_not_cleaned()
        self._training.restore()
        delete(self._folder.result)  # from here on, none means running or killed
        delete(self._folder.clip)  # of a policy that may not stay the best
        write_manifest_and_config(self._prepared, self._command)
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
        return self._record(self._with_notes_on_code(result))

    def _with_notes_on_code(self, result: TrainResult) -> TrainResult:
        new = [note for note in self._prepared.code.notes if note not in result.notes]
        return replace(result, notes=[*result.notes, *new])

    def _revisit(self, stored: TrainResult) -> TrainResult:
        """Trains nothing, but gates again and syncs where that is called for."""
        if self._config.train.log_frequency:
            say(f"Nothing to train: the run in {self._folder.path} has {stored.status}.")
        try:
            result = self._brought_up_to_date(stored) if stored.status == "finished" else stored
        except Interrupted as interruption:
            return replace(stored, status="interrupted", stop_reason=str(interruption))
        is_same_config = is_stored_config(self._prepared)
        write_manifest_and_config(self._prepared, self._command)
        self._open_event_file()
        result = self._with_notes_on_code(result)
        is_synced = self._tracker is None or (is_same_config and self._tracker.is_synced(stored))
        return result if result == stored and is_synced else self._record(result)

    def _brought_up_to_date(self, stored: TrainResult) -> TrainResult:
        """A finished run's result, with the gate and the clip that the config now asks for."""
        gating = self._training.gating
        if stored.policy_sha256 is None:
            if stored.gate and not gating.is_as_asked(stored.gate):
                raise ConfigError(
                    f"gate: the policy of the run in {self._folder.path} could not be stored, "
                    "so it cannot be gated again. Use the same gate, or another run.dir."
                )
            return stored
        result, policy = stored, self._training.stored_policy()
        if self._may_promote(stored) or not gating.is_as_asked(stored.gate):
            result = self._gated_again(stored, policy)
        if self._config.eval.video and not self._folder.clip.exists():
            self._training.record_clip(policy)
            result = replace(result, synced=False)  # so that it is recorded, and the clip is sent
        return result

    def _may_promote(self, stored: TrainResult) -> bool:
        """Whether the policy is still to be published, on a verdict that may be out of date.

        The baseline's alias may have moved since, and rlpipe 0.1.0 had a weaker bound.
        """
        config, is_old = self._config, stored.gate and stored.gate.distinct_episodes is None
        if not (self._tracker and config.publish.model_name and (config.gate.baseline or is_old)):
            return False
        return not published_before(config, stored, self._tracker.uri)

    def _gated_again(self, stored: TrainResult, policy: Policy) -> TrainResult:
        found = find_policy(self._folder.path, None, policy.foreign_code)
        assert found
        gate, notes = self._training.gating.run(policy, found.experience)
        notes += [note for note in stored.notes if note.code in NOTES_ON_TRAINING]
        if stored.gate and stored.gate.exit_code and not self._config.gate.has_bar:
            notes.append(bar_removed(stored.gate.verdict))
        return replace(stored, gate=gate, notes=notes)

    def _record(self, result: TrainResult) -> TrainResult:
        if self._tracker:
            return self._tracker.sync(result)
        result = replace(result, run_id=None, synced=True)  # an earlier MLflow run lacks this one
        self._folder.write_result(result)
        return result

    def _report(self, result: TrainResult) -> None:
        link = read_link(self._folder) if self._tracker else None
        resume = continuation.resume_command(self._config, self._folder.path)
        names = self._config.env.id, self._config.trainer.target or ""
        if any(name.startswith(factories.PREFIX) for name in names):
            resume = f"repeat the call, with run.dir={self._folder.path}"
        say(closing_summary(result, how_to_open(link) if link else None, resume))


def _describe(error: Exception) -> str:
    return scrub_message(f"{type(error).__name__}: {error}")
