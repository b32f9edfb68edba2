"""The trainer that runs a program, follows its TensorBoard files, and takes its policy."""

import glob
import math
import signal
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from pathlib import Path
from statistics import fmean
from typing import BinaryIO, NamedTuple

import numpy as np

from rlpipe.core.disk import delete, delete_folder, open_log
from rlpipe.core.errors import ConfigError, WorkerFailed
from rlpipe.core.metric_names import first_names
from rlpipe.core.policy import NO_POLICY, Policy
from rlpipe.core.protocols import Metrics, State, Weights
from rlpipe.core.result import Note
from rlpipe.core.secrets import scrub_message
from rlpipe.core.text import how_it_ended, printable
from rlpipe.core.trainer import Point, Run, TrainerInfo
from rlpipe.store.run_folder import RunFolder
from rlpipe.trainers.script.command import Command
from rlpipe.trainers.script.process import ScriptProcess

_GRACE_SECONDS = 5.0  # between a signal and SIGKILL. `docker stop` allows rlpipe 10 in all
_POLL_SECONDS, _READ_SECONDS = 0.1, 0.5


class PolicyFile(NamedTuple):
    pattern: str  # an absolute glob
    load: Callable[[Path], Policy]

    def versions(self) -> set[tuple[int, int, Path]]:
        """Each matching file, after the times that tell whether it has been written since."""
        paths = map(Path, glob.glob(self.pattern, recursive=True))  # noqa: PTH207
        found = {path: path.stat() for path in paths if path.is_file()}
        return {(own.st_mtime_ns, own.st_ctime_ns, path) for path, own in found.items()}


class ScriptTrainer:
    """Runs a program to its end. Its state is its own, so it can be neither saved nor paused."""

    is_resumable, replay = False, None

    def __init__(
        self,
        command: Command,
        folder: RunFolder,
        return_tag: str | None,
        policy_file: PolicyFile | None,
    ) -> None:
        self._command, self._folder = command, folder
        self._return_tag, self._policy_file = return_tag, policy_file
        self._name = printable(scrub_message(command.name))
        self.info = TrainerInfo(self._name, "script", "the script does its own computing", {})
        self._policy = NO_POLICY
        self._tags: set[str] = set()
        self._returns: list[float] = []
        self._notes: list[Note] = []

    def train(self, run: Run) -> None:
        self._clear_earlier_attempt()
        if not run.keep_going():
            return
        stale = self._policy_file.versions() if self._policy_file else set()
        with open_log(self._folder.script_output) as log:
            process, was_stopped = self._follow(run, log)
        run.interrupt.check()  # a signal to the whole job may have reached the script first
        if process.exit_code and not was_stopped:
            raise self._failure(how_it_ended(process.exit_code), process)
        if self._policy_file:
            if not (fresh := self._policy_file.versions() - stale):
                pattern = self._policy_file.pattern
                raise self._failure(f"ended without writing trainer.policy_file {pattern}", process)
            self._take_policy(self._policy_file, max(fresh)[-1], len(fresh))
        self._notes += self._notes_on_metrics()
        run.finish()

    def _clear_earlier_attempt(self) -> None:
        delete_folder(self._folder.script_out)
        delete(self._folder.policy)
        self._folder.script_out.mkdir()
        self._command.folder.mkdir(parents=True, exist_ok=True)

    def _follow(self, run: Run, log: BinaryIO) -> tuple[ScriptProcess, bool]:
        """Runs the script to its end, and says whether it was told to stop."""
        with closing(ScriptProcess(self._command.words, self._command.folder, log)) as process:
            from rlpipe.trainers.script.scalars import ScalarReader  # slow, so while it starts

            reader, read_at, kill_at = ScalarReader(self._folder.script_out), 0.0, math.inf
            while process.exit_code is None and time.monotonic() < kill_at:
                if kill_at == math.inf and not run.keep_going():
                    process.send(max(run.interrupt.received, default=signal.SIGTERM))
                    kill_at = time.monotonic() + _GRACE_SECONDS
                if time.monotonic() > read_at:
                    self._record(run, reader.read())
                    read_at = time.monotonic() + _READ_SECONDS
                process.wait(_POLL_SECONDS)
        self._record(run, reader.read())
        return process, kill_at < math.inf

    def _record(self, run: Run, events: Iterable[tuple[float, int, Metrics]]) -> None:
        points = []
        for _, step, values in events:
            self._tags.update(values)
            value = values.get(self._return_tag) if self._return_tag else None
            if value is not None:
                self._returns.append(value)
            points.append(Point(step, values, value))
        run.record_points(points)

    def _failure(self, what: str, process: ScriptProcess) -> WorkerFailed:
        """Its first line stands by itself, since a sweep shows no more."""
        lines, log = process.last_lines, self._folder.script_output
        cause = f": {lines[-1].strip()}" if lines and process.exit_code else "."
        message = [
            f"{self._name} {what}{cause}",
            *self._command.advice_on_paths(self._command.words[1:]),
            f"It ran in {self._command.folder}, and "
            + (f"its output is in {log}. The last lines:" if lines else "printed nothing."),
            *(f"  | {line}" for line in lines),
        ]
        return WorkerFailed(scrub_message("\n".join(message)))

    def _take_policy(self, policy_file: PolicyFile, path: Path, matches: int) -> None:
        try:
            self._policy = policy_file.load(path)
        except ConfigError as error:
            raise ConfigError(f"trainer.policy_file: {error}") from error
        if matches > 1:
            text = f"{matches} files match trainer.policy_file. The newest is the policy: {path}."
            self._notes.append(Note("several_policy_files", printable(scrub_message(text))))

    def _notes_on_metrics(self) -> Iterator[Note]:
        tag, seen = self._return_tag, f"Tags seen: {first_names(self._tags)}."
        if not self._tags:
            seen = "It wrote no TensorBoard scalars under {out}, the only folder that is read."
        if tag and not self._returns:
            yield Note("no_return_tag", f"trainer.return_tag: {tag} never came. {seen}")
        elif not (tag or self._policy_file):
            yield Note("no_score", f"Without trainer.return_tag, the run has no score. {seen}")
        elif count := sum(not math.isfinite(value) for value in self._returns):
            text = f"{count} of the {len(self._returns)} values of {tag} are NaN or infinite"
            yield Note("non_finite_returns", f"{text}, and were left out.")

    def policy(self, step: int) -> Policy:
        return self._policy

    def weights(self) -> dict[str, Weights]:
        """The policy's hash stands in for the weights, which only the script has."""
        return {"policy": {"sha256": np.frombuffer(self._policy.sha256.encode(), np.uint8)}}

    def gauges(self) -> Metrics:
        return {}

    def report(self) -> State:
        report: State = {"notes": list(self._notes)}
        if returns := list(filter(math.isfinite, self._returns)):
            report["training_score"] = fmean(returns[-math.ceil(len(returns) / 10) :])
        return report

    def state_dict(self) -> State:
        return {}

    def load_state_dict(self, state: State) -> None:
        pass
