"""Finding the uploader processes of a command."""

from pathlib import Path

import psutil

import rlpipe


def uploaders(parent=None):
    children = psutil.Process(parent).children()
    alive = (child for child in children if child.status() != psutil.STATUS_ZOMBIE)
    return [child.pid for child in alive if "rlpipe.tracking.uploader" in child.cmdline()]


class NoteUploaders(rlpipe.Callback):
    def on_training_start(self, event):
        (event.run_dir / "uploaders").write_text(str(uploaders()))


class HoldTheNextRun(rlpipe.Callback):
    """Takes away the file that lets a run pass `support.processes.Hold`."""

    def on_training_end(self, event):
        Path("go").unlink()
