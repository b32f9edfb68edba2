"""How good a winner each way of tuning finds in the same CPU time: sweep_winners.py [SEED ...]."""

import io
import sys
import tempfile
import time
from contextlib import redirect_stdout, suppress
from pathlib import Path
from statistics import fmean, stdev

from rlpipe.core.errors import Interrupted
from rlpipe.core.interrupts import Interrupt
from rlpipe.store.study_folder import StudyFolder
from rlpipe.tuning import spec
from rlpipe.tuning.confirmation import Confirmation
from rlpipe.tuning.dispatch import Dispatcher
from rlpipe.tuning.jobs import Job, Outcome, run_job
from rlpipe.tuning.plan import Plan
from rlpipe.tuning.report import Report
from rlpipe.tuning.search import Tuning
from rlpipe.tuning.study import open_journal, open_study

STUDY = str(Path(__file__).resolve().with_name("study.yaml"))
TUNING_SECONDS = 60.0  # before confirmation. The method without it gets that time for more trials
JUDGING_SEEDS = 20


class InlinePool:
    """Runs jobs in this process, so that its CPU time is all of the sweep's."""

    size = 1

    def submit(self, job: Job) -> object:
        self._job = job
        return None

    def collect(self, timeout: float) -> list[tuple[object, Outcome]]:
        return [(None, run_job(self._job))]

    def close(self) -> None:
        pass


class Sweep:
    def __init__(self, folder: Path, seed: int, seeds_per_trial: int) -> None:
        overrides = ["trials=10000", f"seed={seed}", f"seeds={seeds_per_trial}"]
        self.plan = Plan(spec.load(STUDY, overrides), ["benchmark"])
        self.folder = StudyFolder(folder)
        folder.mkdir()
        self.storage = open_journal(self.folder.optuna_journal)
        self.study = open_study(self.plan, self.storage, "benchmark")
        self.report = Report(self.plan, self.study, self.folder)
        self.confirmation = Confirmation(self.plan, folder, self._dispatcher())

    def _dispatcher(self) -> Dispatcher:
        return Dispatcher(self.plan, InlinePool(), Interrupt())

    def tune(self, seconds: float) -> None:
        deadline = time.process_time() + seconds

        def stop_when_due() -> None:
            if time.process_time() > deadline:
                raise Interrupted

        parts = (self.plan, self.study, self.storage, self.folder, self._dispatcher())
        with suppress(Interrupted):
            Tuning(*parts, on_finished=lambda trial: None).run(stop_when_due)

    def choose(self) -> tuple[int, float]:
        """The winner on fresh seeds, and the CPU seconds that finding it took."""
        started, top = time.process_time(), self.report.ranking()[: self.plan.spec.confirm.top]
        winner, _ = self.confirmation.choose({t.number: self.report.values(t) for t in top})
        return winner, time.process_time() - started

    def judge(self, number: int) -> tuple[int, float, float]:
        """The trials so far, and this one's score in tuning and on seeds that nothing has used."""
        trial = self.study.trials[number]
        first = self.plan.spec.seed_set("score")[0]
        entry = {f"judging/{number}": self.report.values(trial)}
        (scores,) = self.confirmation.train(entry, list(range(first, first + JUDGING_SEEDS)))
        return len(self.study.trials), trial.value, fmean(scores)


def repeat(seed: int, folder: Path) -> dict[str, tuple[float, ...]]:
    """For each method: CPU seconds, trials, the winner's tuning score and its fresh score."""
    results, sweeps = {}, {}
    for count in (3, 1):
        sweep = sweeps[count] = Sweep(folder / str(count), seed, count)
        sweep.tune(TUNING_SECONDS)
        winner, seconds = sweep.choose()
        results[f"seeds={count}, confirmed"] = (TUNING_SECONDS + seconds, *sweep.judge(winner))
    total = max(seconds for seconds, *_ in results.values())
    sweeps[1].tune(total - TUNING_SECONDS)
    results["seeds=1, not confirmed"] = (
        total,
        *sweeps[1].judge(sweeps[1].report.ranking()[0].number),
    )
    return results


def main(seeds: list[int]) -> None:
    repeats = []
    for seed in seeds:
        with tempfile.TemporaryDirectory() as folder, redirect_stdout(io.StringIO()):
            repeats.append(repeat(seed, Path(folder)))
        print(f"Repeat {seed}: {repeats[-1]}", flush=True)
    print("| Method | CPU seconds | Trials | Score in tuning | On fresh seeds | Each repeat |")
    print("|---|---|---|---|---|---|")
    for method in repeats[0]:
        *columns, fresh = zip(*(results[method] for results in repeats), strict=True)
        error = stdev(fresh) / len(fresh) ** 0.5 if len(fresh) > 1 else float("nan")
        means = " | ".join(f"{fmean(column):.0f}" for column in columns)
        each = ", ".join(f"{score:.0f}" for score in fresh)
        print(f"| {method} | {means} | {fmean(fresh):.0f} ± {error:.0f} | {each} |")


if __name__ == "__main__":
    main([int(seed) for seed in sys.argv[1:]] or [1, 2, 3, 4, 5])
