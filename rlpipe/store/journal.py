"""Every metric of a run, as lines of JSON in its folder."""

import json
import logging
import math
import re
import time
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from functools import reduce
from operator import add
from pathlib import Path
from typing import Any, BinaryIO

from rlpipe.core.disk import flush_to_disk, open_log
from rlpipe.core.errors import DamagedFile
from rlpipe.core.events import (
    Callback,
    EpisodeEvent,
    EvaluationEvent,
)
from rlpipe.core.files import check_version
from rlpipe.core.metric_names import MOST_NAMES, NameLimit
from rlpipe.core.protocols import Metrics, State
from rlpipe.core.trainer import QuietSteps, Step
from rlpipe.core.user_log import Logged

JOURNAL_VERSION = 1
_FLUSH_SECONDS = 1.0
_READ_BYTES = 1 << 20  # at a time, since a journal can be larger than memory
_REPAIR = "To train that part again, delete result.json if it is there, and resume the run."
_TOO_MANY = f"{{}} has more than {MOST_NAMES} names for metrics, so the others are not logged."
_OURS = re.compile(
    r"(gate|final|episode|step|custom|eval/info)/.*|eval/(return|best_return|cut_off|score)", re.S
)

log = logging.getLogger(__name__)


class Journal(Callback):
    """Writes `metrics.jsonl`. A resumed run cuts it back to the length in its checkpoint."""

    def __init__(
        self, path: Path, step_interval: int, gauges: Callable[[], Metrics], has_score: bool = False
    ) -> None:
        """`has_score`: evaluations are scored by something other than their return."""
        self.logged: Logged = {}  # by `rlpipe.log`, and not yet written
        self.copy_to: Callable[[dict[str, Any]], None] | None = None  # is given each new record
        self._logged_at: dict[str, int] = {}
        self._logged_names = NameLimit(warning=_TOO_MANY.format("rlpipe.log"))
        self._trainers_names = NameLimit(warning=_TOO_MANY.format("The trainer"))
        self._not_finite: set[str] = set()
        self._has_score = has_score
        self._path = path
        self.step_interval = step_interval
        self._gauges = gauges
        self._file: BinaryIO | None = None
        self._flushed_at = 0.0
        self._length = self._checksum = 0
        self._evaluated_step = -1
        self._window = defaultdict[str, list[float]](lambda: [0.0, 0])  # each sum, and its count

    def open(self) -> None:
        self._file = open_log(self._path, self._length)
        if not self._length:
            self._append({"formatVersion": JOURNAL_VERSION})
        self._file.flush()

    def flush(self) -> None:
        assert self._file
        self._file.flush()

    def close(self) -> None:
        if self._file:
            self._file.close()

    def record(self, step: Step, number: int) -> None:
        """Adds the run's `number`th step to the window, whose means are the next `step/` point."""
        window = self._window
        total = window["reward"]
        total[0] += step.reward
        total[1] += 1
        if step.exploration_rate is not None:
            total = window["exploration"]
            total[0] += step.exploration_rate
            total[1] += 1
        for metrics in step.updates:
            for name, value in metrics.items():
                total = window[name]
                total[0] += value
                total[1] += 1
        if number % self.step_interval == 0:
            self.end_window(number)

    def record_quiet(self, steps: QuietSteps) -> None:
        """Adds steps within one window. They are summed in order, so the bits are `record`'s."""
        for name, values in (("reward", steps.rewards), ("exploration", steps.exploration_rates)):
            if values:
                total = self._window[name]
                total[0] = reduce(add, values, total[0])
                total[1] += len(values)

    def end_window(self, step: int) -> None:
        if means := {name: total / count for name, (total, count) in self._window.items()}:
            self._write_named(step, self._finite(means | self._gauges(), "step/"))
        self._window.clear()

    def on_episode(self, event: EpisodeEvent) -> None:
        metrics = {"return": event.total_reward, **({"length": event.steps} if event.steps else {})}
        self._write(event.total_steps, "episode", metrics | self._finite(event.metrics, "info/"))

    def on_evaluation(self, event: EvaluationEvent) -> None:
        # A run interrupted in its gate reports its final evaluation again.
        if event.total_steps != self._evaluated_step:
            self._evaluated_step = event.total_steps
            metrics = {
                "return": event.mean_return,
                "best_return": event.best_return,
                "cut_off": event.cut_off,
                **self._finite(event.metrics, "info/"),
            }
            if self._has_score and math.isfinite(event.score):
                metrics["score"] = event.score
            self._write(event.total_steps, "eval", metrics)

    def write_trainers_own(self, step: int, metrics: Metrics) -> None:
        """A name that could pass for one of rlpipe's own gets `trainer/` in front."""
        named = {f"trainer/{k}" if _OURS.fullmatch(k) else k: x for k, x in metrics.items()}
        if finite := self._finite(self._trainers_names.admitted(named)):
            self._write_named(step, finite)

    def write_logged(self, step: int) -> None:
        """Writes what `rlpipe.log` has collected. A name with a point at this step has to wait."""
        due = [name for name in self.logged if self._logged_at.get(name) != step]
        totals = {name: self.logged.pop(name) for name in due}
        means = {name: total / count for name, (total, count) in totals.items()}
        if means := self._finite(self._logged_names.admitted(means)):
            self._logged_at |= dict.fromkeys(means, step)
            self._write(step, "custom", means)

    def write_logged_after_the_end(self, step: int) -> bool:
        """Adds to a closed journal what it lacks at its last step, and says whether it did."""
        keys: list[str] = []
        for records, end in read_in_parts(self._path):
            keys += (key for own in records if own["step"] == step for key in own["metrics"])
            self._length = end
        self._logged_at = {k.removeprefix("custom/"): step for k in keys if k.startswith("custom/")}
        before = self._length
        self.open()
        self.write_logged(step)
        self.close()
        return self._length > before

    def _finite(self, metrics: Mapping[str, float], prefix: str = "") -> Metrics:
        """Those that JSON can hold and a chart can show."""
        finite = {}
        for name, value in metrics.items():
            if math.isfinite(value):
                finite[prefix + name] = value
            elif name not in self._not_finite:
                self._not_finite.add(name)
                log.warning("The metric %a is NaN or infinite. Such values are not logged.", name)
        return finite

    def _write(self, step: int, group: str, metrics: Metrics) -> None:
        self._write_named(step, {f"{group}/{name}": value for name, value in metrics.items()})

    def _write_named(self, step: int, named: Metrics) -> None:
        record = {"step": step, "time": int(time.time() * 1000), "metrics": named}
        self._append(record)
        if self.copy_to:
            self.copy_to(record)

    def _append(self, record: dict[str, Any]) -> None:
        assert self._file
        line = (json.dumps(record) + "\n").encode()
        self._file.write(line)
        self._length += len(line)
        self._checksum = zlib.crc32(line, self._checksum)
        if (now := time.monotonic()) > self._flushed_at + _FLUSH_SECONDS:
            self._file.flush()
            self._flushed_at = now

    def state_dict(self) -> State:
        assert self._file
        flush_to_disk(self._file)
        return {
            "length": self._length,
            "checksum": self._checksum,
            "evaluated_step": self._evaluated_step,
            "window": dict(self._window),
            "logged": self.logged,
            "logged_at": self._logged_at,
            "logged_names": self._logged_names.state_dict(),
            "trainers_names": self._trainers_names.state_dict(),
        }

    def load_state_dict(self, state: State) -> None:
        if _checksum_of_start(self._path, state["length"]) != state["checksum"]:
            raise DamagedFile(f"{self._path} lacks lines that it had then")
        self._length, self._checksum = state["length"], state["checksum"]
        self._evaluated_step = state["evaluated_step"]
        self._window.update(state["window"])
        self.logged.update(state.get("logged", {}))  # older runs lack these
        self._logged_at = state.get("logged_at", {})
        self._logged_names.load_state_dict(state.get("logged_names", {}))
        self._trainers_names.load_state_dict(state.get("trainers_names", {}))


def _checksum_of_start(path: Path, length: int) -> int:
    checksum = 0
    if path.exists():
        with path.open("rb") as file:
            for start in range(0, length, _READ_BYTES):
                checksum = zlib.crc32(file.read(min(_READ_BYTES, length - start)), checksum)
    return checksum


def read_records(
    path: Path, offset: int = 0, about_bytes: int = -1
) -> tuple[list[dict[str, Any]], int]:
    """The whole lines after `offset`, or `about_bytes` of them, and the offset after them."""
    if not path.exists():
        return [], offset
    with path.open("rb") as file:
        file.seek(offset)
        data = file.read(about_bytes) + file.readline()
        is_at_end = not file.readline().endswith(b"\n")
    whole = data[: data.rfind(b"\n") + 1]
    if (records := _parse(whole)) is None and is_at_end:  # the last line may be torn
        records = _parse(whole := whole[: whole.rfind(b"\n", 0, -1) + 1])
    if records is None:
        raise DamagedFile(f"{path} has a damaged line. {_REPAIR}")
    if records and not offset:
        check_version(path, records.pop(0), JOURNAL_VERSION)
    return records, offset + len(whole)


def _parse(lines: bytes) -> list[dict[str, Any]] | None:
    """A record for each line, or None. As one array, they take half as long as one by one."""
    try:
        records: list[dict[str, Any]] = json.loads(b"[%b]" % lines[:-1].replace(b"\n", b","))
    except ValueError:
        return None
    return records if len(records) == lines.count(b"\n") else None


def read_in_parts(path: Path, offset: int = 0) -> Iterator[tuple[list[dict[str, Any]], int]]:
    """What `read_records` gives, a part at a time."""
    while True:
        records, end = read_records(path, offset, _READ_BYTES)
        yield records, end
        if end < offset + _READ_BYTES:
            return
        offset = end


def each_record(path: Path) -> Iterator[dict[str, Any]]:
    for records, _ in read_in_parts(path):
        yield from records


def each_point(path: Path, key: str) -> Iterator[tuple[int, float]]:
    """The step and value of each point of one metric."""
    return (
        (own["step"], own["metrics"][key]) for own in each_record(path) if key in own["metrics"]
    )


def read_series(path: Path, key: str) -> list[tuple[int, float]]:
    return list(each_point(path, key))
