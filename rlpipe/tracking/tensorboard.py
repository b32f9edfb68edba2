"""Copies a run's journal to TensorBoard's event files."""

import time
from typing import Any

from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.summary.writer.event_file_writer import EventFileWriter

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
            earlier.unlink()
        self._writer = EventFileWriter(
            str(folder.tensorboard), max_queue_size=1000, flush_secs=2, filename_suffix=_SUFFIX
        )
        for record in each_record(folder.journal):
            self.add(record)

    def add(self, record: dict[str, Any]) -> None:
        values = [Summary.Value(tag=key, simple_value=x) for key, x in record["metrics"].items()]
        seconds, summary = record["time"] / 1000, Summary(value=values)
        self._writer.add_event(Event(wall_time=seconds, step=record["step"], summary=summary))

    def add_final(self, result: TrainResult) -> None:
        step, metrics = result.total_transitions, result.final_metrics()
        self.add({"step": step, "time": time.time() * 1000, "metrics": metrics})

    def close(self) -> None:
        self._writer.close()
