"""Copies a run's journal to TensorBoard's event files."""

import time
from typing import Any

from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.summary.writer.record_writer import RecordWriter

from rlpipe.core.disk import delete, open_log
from rlpipe.core.result import TrainResult
from rlpipe.store.journal import each_record
from rlpipe.store.run_folder import RunFolder

_SUFFIX = ".rlpipe"


class EventFile:
    """Replaces the run's event file with one that has the journal so far, and takes more records.

    Appending would double the points that a resumed run repeats.
    """

    def __init__(self, folder: RunFolder) -> None:
        for earlier in folder.tensorboard.glob(f"*{_SUFFIX}"):
            delete(earlier)
        folder.tensorboard.mkdir(exist_ok=True)
        # A TensorBoard that is running reads on only in a file whose name sorts later.
        name = f"events.out.tfevents.{time.time():.6f}{_SUFFIX}"
        self._writer = RecordWriter(open_log(folder.tensorboard / name))
        self._write(Event(wall_time=time.time(), file_version="brain.Event:2"))
        for record in each_record(folder.journal):
            self.add(record)

    def add(self, record: dict[str, Any]) -> None:
        values = [Summary.Value(tag=key, simple_value=x) for key, x in record["metrics"].items()]
        seconds, summary = record["time"] / 1000, Summary(value=values)
        self._write(Event(wall_time=seconds, step=record["step"], summary=summary))

    def _write(self, event: Event) -> None:
        self._writer.write(event.SerializeToString())
        self._writer.flush()

    def add_final(self, result: TrainResult) -> None:
        step, metrics = result.total_transitions, result.final_metrics()
        self.add({"step": step, "time": time.time() * 1000, "metrics": metrics})

    def close(self) -> None:
        self._writer.close()
