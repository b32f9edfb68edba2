"""Reads the scalars in TensorBoard's event files, while those are still being written."""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from google.protobuf.message import DecodeError
from tensorboard.backend.event_processing.event_file_loader import RawEventFileLoader
from tensorboard.compat import tf
from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.util.tensor_util import make_ndarray

from rlpipe.core.protocols import Metrics


class Scalars(NamedTuple):
    """The scalars of one event."""

    time: float
    step: int
    values: Metrics  # by tag


class ScalarReader:
    """Follows every event file under a folder. A torn record waits until it is whole."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        # A file is known by its name and inode, so that moving it repeats nothing.
        self._taken = Counter[tuple[str, int]]()
        self._loaders: dict[tuple[Path, int], Any] = {}
        self._sizes: dict[tuple[Path, int], int] = {}

    def read(self) -> list[Scalars]:
        """Those that have come since the last call, oldest first."""
        found: list[Scalars] = []
        with suppress(FileNotFoundError):  # the script may delete or move its files at any time
            for path in sorted(self._folder.rglob("*tfevents*")):
                with suppress(OSError, tf.errors.OpError):
                    for record in self._new_records(path):
                        found += _scalars_in(record)
        return sorted(found, key=lambda scalars: scalars.time)

    def _new_records(self, path: Path) -> Iterator[bytes]:
        status, path = path.stat(), path.resolve()  # wandb, for one, links to the script's files
        place, file = (path, status.st_ino), (path.name, status.st_ino)
        if not path.is_file() or self._sizes.get(place) == status.st_size:
            return
        skipped = 0
        if place not in self._loaders:
            self._loaders[place], skipped = RawEventFileLoader(str(path)), self._taken[file]
        self._sizes[place] = status.st_size
        for record in islice(self._loaders[place].Load(), skipped, None):
            self._taken[file] += 1
            yield record


def _scalars_in(record: bytes) -> list[Scalars]:
    try:
        event = Event.FromString(record)
    except DecodeError:
        return []
    values = {own.tag: x for own in event.summary.value if (x := _number(own)) is not None}
    return [Scalars(event.wall_time, event.step, values)] if values else []


def _number(value: Any) -> float | None:
    """The value of a scalar summary, in the old style or the new. None for any other kind."""
    if value.HasField("simple_value"):
        return float(value.simple_value)
    if value.HasField("tensor") and value.metadata.plugin_data.plugin_name in ("scalars", ""):
        with suppress(TypeError, ValueError, KeyError):
            array = make_ndarray(value.tensor)
            if array.size == 1 and array.dtype.kind in "biuf":
                return float(array.item())
    return None
