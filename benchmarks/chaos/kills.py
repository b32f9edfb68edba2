"""Kills runs at random moments, and checks that each ends as an uninterrupted one does.

A run that is left alone gives the outcome to match, and a timeline of stages. Each kill draws a
stage, one of its occurrences, and a moment within that. Then the same command is repeated.
Cases that passed are noted under `.chaos`, and skipped while the seed and the code are the same.
"""

import argparse
import json
import os
import random
import select
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import psutil

import rlpipe
from chaos.cases import CASES
from chaos.notes import Notes, notes_folder

STEPS, EVALUATE_EVERY = 600, 130
COMMON = (
    *(f"train.steps={STEPS}", "checkpoint.every=70", "checkpoint.keep_best=2", "env.step_limit=90"),
    *(f"eval.every={EVALUATE_EVERY}", "eval.episodes=3", "gate.episodes=10"),
    *("tracking.step_interval=2", "+callbacks.beacon._target_=chaos.kills.Beacon"),
)
# `upload` is training while the uploader sends, which in so short a run has to be waited for.
STAGES = {
    "start-up": 2,
    "training": 3,
    "save": 4,
    "evaluation": 2,
    "gate": 2,
    "upload": 1,
    "sync": 2,
}
_TIMEOUT = 300
_USUAL = (
    *(name for name in CASES if name.endswith(("/fused", "/torch"))),
    *("sb3/PPO/2", "sb3/SAC/1", "function/module", "function/closure"),
    *("masks", "memory", "vector/ppo", "subprocesses"),
)


class Beacon(rlpipe.Callback):
    """Prints each stage as the run enters it."""

    def __init__(self) -> None:
        self._step, self._stage, self._evaluated_at = 0, "start-up", 0
        sys.addaudithook(self._on_audit)

    def _enter(self, stage: str) -> None:
        if stage != self._stage:
            self._stage = stage
            os.write(1, f"@ {self._step} {stage}\n".encode())

    def _on_audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and (name := str(arguments[0])).endswith(".partial"):
            if "/replay/" in name or "/.step-" in name:
                self._enter("save")
            elif "/.result.json" in name:
                self._enter("sync")

    def on_training_start(self, event: rlpipe.TrainingStartEvent) -> None:
        self._evaluated_at = event.total_steps

    def on_step(self, event: rlpipe.StepEvent) -> None:
        # Several environments step together, so an evaluation or the end may come a little late.
        self._step = event.total_steps
        is_due = self._step // EVALUATE_EVERY > self._evaluated_at // EVALUATE_EVERY
        self._enter("evaluation" if is_due else "training")

    def on_evaluation(self, event: rlpipe.EvaluationEvent) -> None:
        self._evaluated_at = event.total_steps

    def on_checkpoint(self, event: rlpipe.CheckpointEvent) -> None:
        self._step = event.total_steps
        self._enter("gate" if self._step >= STEPS else "training")


class Span(NamedTuple):
    step: int
    stage: str
    seconds: float


class Invocation:
    """One process, and the stage that it last announced."""

    def __init__(self, command: list[str], folder: Path) -> None:
        self.step, self.stage, self.output = 0, "start-up", b""
        self._link = folder / "mlflow.json"
        self._linked_before = self._linked_at()
        self.process = subprocess.Popen(
            [*command, f"run.dir={folder}"],
            cwd=folder.parent,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            bufsize=0,
            start_new_session=True,
        )

    def advance(self) -> bool:
        """Waits for the next stage. False when there is none."""
        pipe = self.process.stdout
        while select.select([pipe], [], [], _TIMEOUT)[0] and (line := pipe.readline()):
            if line.startswith(b"@ "):
                _, step, self.stage = line.decode().split()
                self.step = int(step)
                return True
            self.output += line
        return False

    def _linked_at(self) -> int | None:
        return self._link.stat().st_mtime_ns if self._link.exists() else None

    def await_uploader(self) -> None:
        deadline = time.monotonic() + _TIMEOUT
        while self._linked_at() == self._linked_before and self.process.poll() is None:
            assert time.monotonic() < deadline, "the uploader never reached the store"
            time.sleep(0.01)

    def end(self) -> int:
        while self.advance():
            pass
        code = self.process.wait(_TIMEOUT)
        self.process.stdout.close()
        deadline = time.monotonic() + 10
        while orphans := _members(self.process.pid):
            assert time.monotonic() < deadline, f"processes {orphans} outlived their parent"
            time.sleep(0.02)
        assert b"Traceback" not in self.output, self.output.decode()
        assert b"Going back" not in self.output, self.output.decode()
        return code

    def __enter__(self) -> "Invocation":
        return self

    def __exit__(self, *_: object) -> None:
        if _members(self.process.pid):
            os.killpg(self.process.pid, signal.SIGKILL)


def _members(session: int) -> list[int]:
    found = []
    for process in psutil.process_iter():
        with suppress(OSError, psutil.Error):
            if os.getsid(process.pid) == session and process.status() != psutil.STATUS_ZOMBIE:
                found.append(process.pid)
    return found


def complete(command: list[str], folder: Path) -> list[Span]:
    """Runs to the end, and returns the timeline."""
    with Invocation(command, folder) as run:
        timeline, more = [], True
        while more:
            step, stage, began = run.step, run.stage, time.monotonic()
            more = run.advance()
            timeline.append(Span(step, stage, time.monotonic() - began))
        assert run.end() == 0, run.output.decode()
    return timeline


def plan(timeline: list[Span], count: int, rng: random.Random) -> list[Span]:
    """Moments in the order of the run, each as seconds into a stage."""
    moments = []
    for stage in rng.sample(list(STAGES), count, counts=[n * count for n in STAGES.values()]):
        like = "training" if stage == "upload" else stage
        place = rng.choice([i for i, span in enumerate(timeline) if span.stage == like])
        span = timeline[place]
        seconds = rng.uniform(0, 0.4 if stage in ("upload", "sync") else span.seconds)
        if stage == "start-up":  # of a resumed run too
            place = rng.randrange(len(timeline))
        moments.append((place, Span(span.step, stage, seconds)))
    return [moment for _, moment in sorted(moments)]


def strike(
    command: list[str], folder: Path, moment: Span, number: int, rng: random.Random
) -> tuple[str, float] | None:
    """The stage that was hit, and the seconds until the exit. None if the run ended first."""
    with Invocation(command, folder) as run:
        awaited = "training" if moment.stage == "upload" else moment.stage
        while run.stage != "sync" and (run.stage != awaited or run.step < moment.step):
            if not run.advance():
                break
        if held := moment.stage == "upload" and run.stage == "training":
            run.process.send_signal(signal.SIGSTOP)
        if held or (moment.stage == "sync" and rng.random() < 0.7):
            run.await_uploader()
        time.sleep(moment.seconds)
        sent_at = time.monotonic()
        if run.process.poll() is None:
            rng.choice([os.kill, os.killpg])(run.process.pid, number)
            run.process.send_signal(signal.SIGCONT)
        code = run.end()
    if number == signal.SIGKILL:
        assert code in (0, -number), run.output.decode()
        return ("upload" if held else run.stage, 0.0) if code else None
    # Until Python has started, and once it is shutting down, the signal itself ends it.
    assert code in (0, 75, -number), run.output.decode()
    assert code != 75 or b"rlpipe resume" in run.output, run.output.decode()
    return ("signal", time.monotonic() - sent_at) if code == 75 else None


def outcome(folder: Path) -> dict[str, Any]:
    """Everything that two runs must agree on."""
    from rlpipe.tracking.records import KEY_TAG
    from rlpipe.tracking.store import open_store

    result = json.loads((folder / "result.json").read_text())
    run_id = result.pop("runId")
    del result["summary"]["totalTime"]
    client = open_store(f"sqlite:///{folder.parent}/mlflow.db")
    run = client.get_run(run_id)
    same_key = f"tags.`{KEY_TAG}` = '{run.data.tags[KEY_TAG]}'"
    history = {
        key: sorted((point.step, point.value) for point in client.get_metric_history(run_id, key))
        for key in run.data.metrics
    }
    assert result["synced"]
    assert len(history["step/reward"]) == (result["totalTransitions"] + 1) // 2
    # An exit 75 saves at a step of its own, so only the best policies' names must agree.
    saved = sorted(f"checkpoints/{path.name}" for path in folder.glob("checkpoints/*"))
    assert saved == sorted(entry.path for entry in client.list_artifacts(run_id, "checkpoints"))
    return {
        **result,
        **history,
        "MLflow status": run.info.status,
        "MLflow runs": len(client.search_runs([run.info.experiment_id], same_key)),
        "best policies": [name for name in saved if "best" in name],
    }


def torment(case: str, kills: int, root: Path, rng: random.Random) -> list[tuple[str, float]]:
    command = [sys.executable, "-m", "rlpipe", "train", *COMMON, *CASES[case]]
    command.append(f"seed={rng.randrange(10**6)}")
    name = case.replace("/", "-")
    timeline = complete(command, root / name)
    expected = outcome(root / name)
    hits: list[tuple[str, float]] = []
    runs = 0
    while (left := kills - sum(stage != "signal" for stage, _ in hits)) > 0:
        runs += 1
        folder = root / f"{name}-{runs}"
        moments = plan(timeline, min(left, 13) + 2, rng)
        numbers = [signal.SIGKILL] * len(moments)
        polite = [i for i, moment in enumerate(moments) if moment.stage != "sync"]
        if polite:
            numbers[rng.choice(polite)] = rng.choice(
                [signal.SIGTERM, signal.SIGINT, signal.SIGUSR1]
            )
        for moment, number in zip(moments, numbers, strict=True):
            hits += filter(None, [strike(command, folder, moment, number, rng)])
        complete(command, folder)
        found = outcome(folder)
        differing = [key for key in expected | found if expected.get(key) != found.get(key)]
        assert not differing, f"{folder} differs in {differing}"
    print(f"{case:<22}{len(hits):>3} interruptions of {runs} runs: all identical", flush=True)
    return hits


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=13, help="SIGKILLs for each case, at least")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=_USUAL, metavar="CASE")
    parser.add_argument("--afresh", action="store_true", help="neither read nor write .chaos")
    options = parser.parse_args()
    os.environ.pop("MLFLOW_TRACKING_URI", None)
    search = [str(Path(__file__).resolve().parents[1]), os.environ.get("PYTHONPATH")]
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, search))
    folder, hits = None if options.afresh else notes_folder(options.seed), []
    root = Path(tempfile.mkdtemp(prefix="rlpipe-chaos-")).resolve()
    for case in options.cases:
        notes = Notes(folder, f"{options.kills} kills/{case}")
        rng = random.Random(f"{options.seed} {case}")
        if notes.earlier:
            hits += json.loads(notes.earlier[0])
        else:
            notes.add(json.dumps(own := torment(case, options.kills, root, rng)))
            hits += own
    shutil.rmtree(root)  # a failure leaves it to be looked at
    stages = Counter(stage for stage, _ in hits if stage != "signal")
    print(f"{stages.total()} SIGKILLs hit a live run:", *(f"{s} {stages[s]}," for s in STAGES))
    waits = sorted(seconds for stage, seconds in hits if stage == "signal")
    if waits:
        print(
            f"and {len(waits)} other signals gave exit 75, after a median of "
            f"{waits[len(waits) // 2]:.1f} s and at most {waits[-1]:.1f} s."
        )


if __name__ == "__main__":
    main()
