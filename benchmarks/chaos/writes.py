"""Fails each write of a command in turn, repeats the command, and compares it with one left alone.

Faults that passed are noted under `.chaos`, and skipped while the seed and the code are the same.
"""

import argparse
import gc
import json
import os
import random
import re
import shutil
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from contextlib import chdir
from fnmatch import fnmatch
from functools import partial
from itertools import groupby
from multiprocessing import get_context
from pathlib import Path
from typing import NamedTuple

from chaos import places
from chaos.commands import Ended, in_one_process, run, run_with_fault
from chaos.faults import KINDS, Fault, Saboteur, Write
from chaos.notes import Notes, notes_folder
from chaos.scenarios import SCENARIOS, Scenario
from chaos.state import differences, state_of

_MOST_FAILURES = 5  # of a scenario, after which it is given up
_LINES_OF_A_PLACE = 5  # of the innermost callers: enough to see past the shared helpers


class Tally(NamedTuple):
    survived: Counter[str]  # by kind of fault
    failures: list[str]
    callers: set[str]  # of the writes that were failed


class Stage:
    """A scenario's folder, which can be put back to how it was before the command."""

    def __init__(self, scenario: Scenario, root: Path) -> None:
        self._scenario, self._folder, self._start = scenario, root / "work", root / "start"
        self._folder.mkdir()
        with chdir(self._folder):
            self._prepare()
        shutil.copytree(self._folder, self._start)
        self._survey()  # the first run loads what it needs, and the forks then have that
        self.writes, self._left_alone = self._survey()
        self._expected = state_of(self._folder)
        gc.freeze()  # or each fork would copy the pages that the collector visits

    def _prepare(self) -> None:
        scenario = self._scenario
        for name, text in scenario.files.items():
            Path(name).write_text(text)
        if scenario.is_tracked and scenario.has_store:
            from rlpipe.tracking.store import open_store

            open_store(f"sqlite:///{self._folder}/mlflow.db")
        for command in scenario.before:
            ended = run(command)
            assert ended.code == 0, ended.output
        if scenario.first_try:
            ended = self._strike(scenario.first_try, scenario.first_command)
            assert ended.was_struck, ended

    def _reset(self) -> None:
        shutil.rmtree(self._folder)
        shutil.copytree(self._start, self._folder)

    def _survey(self) -> tuple[dict[Write, list[str]], Ended]:
        self._reset()
        saboteur = Saboteur(self._folder)
        with chdir(self._folder), saboteur.installed(self._scenario.is_tracked):
            ended = run(self._scenario.command)
        assert ended.code == 0, ended.output
        return saboteur.seen, ended

    def _strike(self, fault: Fault, command: str = "") -> Ended:
        scenario = self._scenario
        return run_with_fault(command or scenario.command, self._folder, fault, scenario.is_tracked)

    def complaints(self, fault: Fault) -> list[str]:
        """What is wrong after that fault and a repeat of the command."""
        self._reset()
        with chdir(self._folder):
            struck = self._strike(fault)
            repeated = run(self._scenario.command)
        found = [] if struck.was_struck else [f"it did not make that write: {struck}"]
        if "Traceback" in struck.output or struck.code not in (-9, 0, 1, *self._scenario.refusal):
            found.append(f"exit {struck.code}: {struck.output[-1500:]}")
        if repeated.code or _warnings(repeated) - _warnings(self._left_alone):
            found.append(f"the repeat gave exit {repeated.code}: {repeated.output[-1500:]}")
        return found + differences(state_of(self._folder), self._expected)


def _warnings(ended: Ended) -> set[str]:
    """That a script starts again is as documented. Any other new warning is of damage."""
    return set(re.findall(r"Warning: (?!The trainer left no state).*", ended.output))


def faults_in(
    writes: dict[Write, list[str]], scenario: Scenario, rng: random.Random
) -> list[Fault]:
    """Each kind of fault at each write. Of the writes that count as alike, one is drawn."""
    wanted = [w for w in writes if any(re.search(scenario.only, x) for x in (w.target, *writes[w]))]
    alike: dict[object, list[Write]] = {}
    for turn, (_, in_a_row) in enumerate(groupby(wanted, lambda write: write[:2])):
        for write in in_a_row:
            key = turn if write.operation == "write" else write  # a file is filled in many parts
            if scenario.each_place_once:
                key = write.operation, *writes[write][:_LINES_OF_A_PLACE]
            alike.setdefault(key, []).append(write)
    drawn = map(rng.choice, alike.values())
    return [Fault(write, kind, rng.random()) for write in drawn for kind in KINDS[write.operation]]


def _around_the_seam(writes: dict[Write, list[str]]) -> list[str]:
    return [
        f"{write} is made by {callers[0]}, and not through rlpipe.core.disk"
        for write, callers in writes.items()
        if write.operation in ("create", "rename", "truncate", "delete")
        and callers
        and not callers[0].startswith(("core/disk.py", "library"))
    ]


def try_scenario(name: str, seed: int, sample: int | None, folder: Path | None) -> Tally:
    scenario, rng = SCENARIOS[name], random.Random(f"{seed} {name}")
    notes, summary = Notes(folder, name), Notes(folder, f"{name} whole")
    if summary.earlier and not sample:
        survived, callers = json.loads(summary.earlier[0])
        return Tally(Counter(survived), [], set(callers))
    with tempfile.TemporaryDirectory() as root, in_one_process():
        started = time.monotonic()
        try:
            stage = Stage(scenario, Path(root).resolve())
        except AssertionError as error:
            print(f"{name:<32}FAILED without any fault: {error}", flush=True)
            return Tally(Counter(), [str(error)], set())
        faults = faults_in(stage.writes, scenario, rng)
        tally, failed = Tally(Counter(), _around_the_seam(stage.writes), set()), 0
        if not faults:
            tally.failures.append("it made none of the writes that are to be failed")
        for fault in rng.sample(faults, min(sample or len(faults), len(faults))):
            label = f"{fault.kind}: {fault.write}"
            if label not in notes.earlier and (complaints := stage.complaints(fault)):
                tally.failures.append("\n    ".join([label, *complaints[:4]]))
                if (failed := failed + 1) == _MOST_FAILURES:
                    break
                continue
            notes.add(label)
            tally.survived[fault.kind] += 1
            tally.callers.update(stage.writes[fault.write])
    count, seconds = tally.survived.total(), time.monotonic() - started
    print(
        f"{name:<32}{count:>5} of {len(faults):>4} faults survived, in {seconds:.0f} s", flush=True
    )
    for failure in tally.failures:
        print(f"  FAILED {failure}", flush=True)
    if not (sample or tally.failures):
        summary.add(json.dumps([tally.survived, sorted(tally.callers)]))
    return tally


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("patterns", nargs="*", default=["*"], help="of scenarios, as in 'sweep/*'")
    parser.add_argument(
        "--seed", type=int, default=0, help="for where writes are torn, and samples"
    )
    parser.add_argument("--sample", type=int, help="try only this many faults of each scenario")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    parser.add_argument("--afresh", action="store_true", help="neither read nor write .chaos")
    options = parser.parse_args()
    names = [name for name in SCENARIOS if any(fnmatch(name, own) for own in options.patterns)]
    if not names:
        parser.error(f"the scenarios are {', '.join(SCENARIOS)}")
    folder = None if options.afresh else notes_folder(options.seed)
    os.environ.pop("MLFLOW_TRACKING_URI", None)
    os.environ["MLFLOW_SQLALCHEMYSTORE_POOLCLASS"] = "NullPool"  # no connection may cross a fork
    os.environ["MLFLOW_LOGGING_LEVEL"] = "ERROR"
    os.environ["OMP_NUM_THREADS"] = "1"  # nor may a pool of threads
    work = partial(try_scenario, seed=options.seed, sample=options.sample, folder=folder)
    with ProcessPoolExecutor(options.jobs, get_context("spawn")) as pool:
        tallies = list(pool.map(work, names))
    survived = sum((tally.survived for tally in tallies), Counter[str]())
    failures = sum(len(tally.failures) for tally in tallies)
    print(f"{survived.total()} faults survived, and {failures} did not:", dict(survived))
    if len(names) == len(SCENARIOS) and not options.sample:
        count, missed = places.unreached({own for tally in tallies for own in tally.callers})
        print(f"Of {count} calls that write, these were not reached:", *missed, sep="\n  ")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
