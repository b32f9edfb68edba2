"""Counting the runs that a process holds in memory."""

import gc

import rlpipe
from rlpipe.runner.supervisor import Supervisor

COUNT_RUNS = "+callbacks.count._target_=support.leftovers.CountRuns"


class CountRuns(rlpipe.Callback):
    def on_training_start(self, event):
        count = sum(type(thing) is Supervisor for thing in gc.get_objects())
        (event.run_dir / "in_memory").write_text(str(count))
