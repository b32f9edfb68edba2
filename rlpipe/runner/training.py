"""Puts the parts of one run together, and takes them through the stages."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

from rlpipe.config.foreign_code import foreign_code
from rlpipe.config.settings import Settings
from rlpipe.config.wrappers import judged_with
from rlpipe.console.training_log import TrainingLog
from rlpipe.core import user_log
from rlpipe.core.disk import delete
from rlpipe.core.errors import ConfigError, Diverged, Interrupted
from rlpipe.core.events import Callback, Hooks, TrainingStartEvent
from rlpipe.core.interrupts import Interrupt
from rlpipe.core.metric_names import NameLimit
from rlpipe.core.policy import NO_POLICY, Policy, TrustAll, sha256
from rlpipe.core.progress import RECENT_EPISODES, Budget, Cadence, Progress
from rlpipe.core.protocols import State
from rlpipe.core.result import Status, Summary, TrainResult
from rlpipe.core.seeds import EpisodeSeeds
from rlpipe.core.trainer import Trainer
from rlpipe.envs.optional_hooks import training_monitor
from rlpipe.envs.task_metrics import TOO_MANY_NAMES
from rlpipe.evaluation import early_stop
from rlpipe.evaluation.criterion import Criterion
from rlpipe.evaluation.episode import Episode
from rlpipe.evaluation.evaluations import UNSCORED, Evaluations
from rlpipe.evaluation.experience import Experience
from rlpipe.evaluation.player import Player
from rlpipe.policies.loading import restore_policy
from rlpipe.runner import initial_weights
from rlpipe.runner.assembly import targets
from rlpipe.runner.assembly.env_notes import has_moving_rewards
from rlpipe.runner.assembly.trainers import Setup
from rlpipe.runner.env_warnings import notes_on_masks
from rlpipe.runner.gating import Gating
from rlpipe.runner.supervisor import Supervisor
from rlpipe.shipping.warm_start import critics_of
from rlpipe.store.checkpoints import Checkpoints
from rlpipe.store.journal import Journal
from rlpipe.store.policy_file import read_policy, write_policy
from rlpipe.trainers.fixed import FixedTrainer

# The codes of the notes that are not the gate's, and so outlast it if a run is gated again.
NOTES_ON_TRAINING = (
    *(UNSCORED, "unused_mask", "wrappers_unknown", "policy_not_stored"),
    *("returned_early", "went_on", "state_not_read"),
    *("no_return_tag", "no_score", "non_finite_returns", "several_policy_files"),
)

log = logging.getLogger(__name__)


class Training:
    """Takes any trainer through the stages. Making one checks the config, and writes nothing."""

    def __init__(
        self,
        settings: Settings,
        trainer: Trainer,
        setup: Setup,
        callbacks: Sequence[Callback],
        interrupt: Interrupt,
        pause_at: Budget | None,
    ) -> None:
        _, seed, environments, _, folder, trusted, tracking_uri = setup
        self._config = config = settings.config
        self._seed = seed
        self._trainer, self._folder, self._environments = trainer, folder, environments
        self._wrappers = judged_with(settings.public)
        untrained, is_script = trainer.policy(0), config.trainer.is_script
        env_monitor = None if is_script else training_monitor(environments.main)
        self._has_moving_rewards = not is_script and has_moving_rewards(
            environments.main, environments.training_traits
        )
        player = None
        if config.evaluates:
            arena, seeds = environments.for_evaluation(untrained), EpisodeSeeds(seed, "eval")
            player = Player(arena, seeds, config.eval.deterministic, interrupt)
        if not isinstance(trusted, TrustAll):
            trusted = [*untrained.foreign_code, *foreign_code(config)]
        self._restore_policy = partial(restore_policy, trusted=trusted)
        self.gating = Gating(settings, environments, untrained, tracking_uri, trusted, interrupt)
        self._clip_env = environments.for_clip(untrained).env if config.eval.video else None
        self._warm_start, self._persisted = initial_weights.warm_start(
            environments, folder, trainer, tracking_uri
        )
        self._source = self._warm_start.source if self._warm_start else None
        initial_weights.refuse_leaked_episodes(self._source, environments)

        train, progress = config.train, Progress()
        criterion = Criterion(config.eval.metric, config.eval.goal)
        names = NameLimit(config.metric_names, TOO_MANY_NAMES)
        self.journal = Journal(
            folder.journal, config.tracking.step_interval, trainer.gauges, not criterion.is_return
        )
        title = f"{trainer.info.algorithm} on {config.env.id}"
        is_limited = bool(player and player.arena.users_limit) or environments.is_open_ended
        budget = Budget(train.steps, None) if is_script else train.budget
        self._log = TrainingLog(
            title, progress, budget, train.log_frequency, is_limited, criterion.metric
        )
        own = [self.journal, self._log] if train.log_frequency else [self.journal]
        self.user_callbacks = [*targets.callbacks(config), *callbacks]
        episodes, keep = config.eval.episodes, config.checkpoint.keep_best
        self._supervisor = supervisor = Supervisor(
            trainer=trainer,
            budget=Budget(None, None) if is_script else budget,  # a script ends by itself
            pause_at=pause_at,
            max_seconds=train.max_seconds,
            progress=progress,
            journal=self.journal,
            env_monitor=env_monitor,
            metric_names=names,
            evaluations=Evaluations(
                player=player,
                episodes=episodes,
                criterion=criterion,
                names=names,
                folder=folder.checkpoints,
                keep=keep,
                restore_policy=self._restore_policy,
                beside={"wrappers": self._wrappers},
            ),
            evaluation_cadence=Cadence(config.eval.every if player else 0, config.eval.unit),
            early_stop=early_stop.EarlyStop(**config.early_stop.model_dump(), criterion=criterion),
            checkpoints=Checkpoints(folder, trainer.replay),
            checkpoint_cadence=Cadence(config.checkpoint.every, config.checkpoint.unit),
            hooks=Hooks([*own, *self.user_callbacks]),
            interrupt=interrupt,
        )
        supervisor.checkpoints.parts = {
            "journal": self.journal,  # first: it may refuse a checkpoint, before any part changes
            "loop": supervisor,
            "progress": progress,
            **({"env_monitor": env_monitor} if env_monitor else {}),
            "trainer": trainer,
            **({"player": player} if player else {}),
            "gate": self.gating,
            "evaluations": supervisor.evaluations,
            "early_stop": supervisor.early_stop,
        }
        self._restored = self._has_lost_statistics = False
        # A resumed run's backend counts as asked for, so the first reason is the one to keep.
        manifest = folder.read_manifest()
        self.backend_reason = manifest["backendReason"] if manifest else trainer.info.backend_reason
        self._auto = manifest.get("auto") if manifest else settings.auto

    def stored_policy(self) -> Policy:
        """The one in the run's `policy.npz`."""
        return self._restore_policy(read_policy(self._folder.policy))

    def restore(self) -> None:
        """Goes back to the newest whole checkpoint, if there is one."""
        self._restored = self._supervisor.restore()
        self._has_lost_statistics = self._restored and self._has_moving_rewards
        if not self._trainer.is_resumable and self._folder.journal.exists():
            log.warning("The trainer left no state to continue from, so the run starts again.")
            delete(self._folder.journal)  # first, so that no new MLflow run gets its points
            self._folder.renew_key()

    def run(self) -> TrainResult:
        """Trains, chooses the run's policy, and gates it."""
        try:
            with user_log.collecting_into(self.journal.logged):
                return self._stages()
        except Diverged as divergence:
            error = f"{divergence} at step {self._supervisor.steps}"
            best = self._supervisor.evaluations.best
            return self._result("diverged", "non_finite", best, error=error)
        finally:
            self._supervisor.interrupt.set_time_limit(None)  # a multirun's jobs share it
            self._log.close()
            self.journal.close()

    def _stages(self) -> TrainResult:
        supervisor, progress = self._supervisor, self._supervisor.progress
        if not self._restored:
            progress.start_clock()
            if self._warm_start:
                self._warm_start.load()
        start = self._folder.path, supervisor.steps, supervisor.episodes, self._seed
        supervisor.emit("on_training_start", TrainingStartEvent(*start, self._trainer.info.backend))
        self.journal.write_logged(supervisor.steps)
        try:
            reason = supervisor.train()
            supervisor.checkpoint()
            self._log.close()
            policy = supervisor.choose_policy()
            if not supervisor.pause_at:  # a sweep gives such a run the worst score instead
                supervisor.evaluations.refuse_a_metric_that_never_came()
            judgement = self.gating.run(policy, self._experience())
            self.record_clip(policy)
        except Interrupted as interruption:
            supervisor.checkpoint()
            so_far = supervisor.evaluations.best or self._trainer.policy(progress.steps)
            return self._result("interrupted", str(interruption), so_far)
        self.journal.end_window(progress.steps)
        self.journal.write_logged(progress.steps)
        if self._persisted:
            self._persisted.store(policy, self._trainer, self._beside_the_policy())
        result = self._result("finished", reason, policy)
        notes = [*judgement.notes, *supervisor.evaluations.notes(), *result.notes]
        notes += notes_on_masks(self._environments, policy)
        return replace(result, gate=judgement.gate, notes=notes)

    def _beside_the_policy(self) -> State:
        experience = self._experience().to_state()
        return {"wrappers": self._wrappers, "experience": experience, "env_id": self._config.env.id}

    def _experience(self) -> Experience:
        progress, seen = self._supervisor.progress, self._supervisor.evaluations.seen
        is_judged_alike = self._config.eval.env.wrappers in (None, self._config.env.wrappers)
        in_training = min(progress.returns, default=None) if is_judged_alike else None
        trained = Experience(
            worst_return=in_training,
            worst_own_return=progress.worst_own_return,
            trained_on=progress.starts,
            metric_ranges=progress.metric_ranges,
        )
        source = self._source
        if isinstance(self._trainer, FixedTrainer):  # its one evaluation chose nothing
            seen, source = seen._replace(chosen_by=()), self._trainer.source
        earlier = initial_weights.inherited_experience(source, self._config, self._wrappers)
        own = seen.joined(trained).joined(earlier)
        return own.with_gate(self.gating.played).with_metrics(self.gating.metric_values)

    def record_clip(self, policy: Policy) -> None:
        """Records the gate's first episode, if a clip is asked for."""
        if self._clip_env:
            from rlpipe.shipping.clip import record

            seed, greedy = EpisodeSeeds(self._seed, "gate")[0], self._config.eval.deterministic
            with user_log.muted():
                seeds, is_masked = (seed, None if greedy else seed), self._config.env.action_mask
                episode = Episode(self._clip_env, policy, *seeds, is_masked=is_masked)
                record(self._folder.clip, episode, self._supervisor.interrupt)

    def failure(self, error: str) -> TrainResult:
        """The outcome of a crash. The parts may be mid-step, so nothing is saved."""
        return self._result("failed", "error", None, error=error)

    def _result(
        self,
        status: Status,
        reason: str,
        policy: Policy | None,
        error: str | None = None,
    ) -> TrainResult:
        progress, trainer = self._supervisor.progress, self._trainer
        steps, episodes = progress.steps, len(progress.returns)
        step = policy.step if policy and policy is not NO_POLICY else None
        if policy and policy.state_dict():
            critics = {} if status == "diverged" else critics_of(trainer)
            write_policy(self._folder.policy, policy, critics=critics, **self._beside_the_policy())
        elif policy:  # it cannot be stored, and an earlier one must not pass for it
            delete(self._folder.policy)
            policy = None
        else:
            with suppress(ConfigError):  # an earlier command's policy is still the one that loads
                policy = self.stored_policy()
        monitor = self._supervisor.env_monitor
        reports = trainer.report() | (monitor.report() if monitor else {})
        return TrainResult(
            run_dir=self._folder.path,
            seed=self._seed,
            backend=trainer.info.backend,
            backend_reason=self.backend_reason,
            auto=self._auto,
            status=status,
            stop_reason=reason,
            error=error,
            training_score=reports.pop("training_score", None),
            notes=reports.pop("notes", []),
            summary=Summary(
                total_episodes=episodes,
                total_steps=steps,
                total_updates=progress.updates,
                average_reward=progress.mean_return(),
                best_reward=max(progress.returns, default=None),
                final_average_reward=progress.mean_return(RECENT_EPISODES),
                average_loss=progress.loss_sum / progress.updates if progress.updates else None,
                total_time=progress.elapsed,
                early_stop_triggered=reason in early_stop.REASONS,
            ),
            weights_sha256=sha256(trainer.weights()),
            policy_sha256=policy.sha256 if policy else None,
            policy_step=policy.step if policy else step,
            exact=reports.pop("exact", True) and not self._has_lost_statistics,
            synced=not self._config.tracking.enabled,
            weights_loaded=bool(self._warm_start.loaded) if self._warm_start else None,
            weights_persisted=status == "finished" if self._persisted else None,
            weights_init=self._source.get("origin") if self._source else None,
            episodes_completed=episodes,
            total_transitions=steps,
            avg_reward_last10=progress.mean_return(10),
            final_exploration_rate=reports.pop("final_exploration_rate", None),
            cognitive_cycles_run=reports.pop("cognitive_cycles_run", 0),
            extensions=reports,
            episode_rewards=list(progress.returns),
            episode_steps=list(progress.lengths),
        )
