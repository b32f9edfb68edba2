"""Reads and amends `result.json` without loading its lists of episodes, which may be very long.

A file that is not laid out as rlpipe writes it gives the same results, but is loaded whole.
"""

import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

from rlpipe.core.disk import atomic_write
from rlpipe.core.errors import DamagedFile

_LIST_OPENINGS = (b'  "episodeRewards": [\n', b'  "episodeSteps": [\n')
_READ_BYTES = 1 << 16


def read_without_episodes(path: Path) -> Any:
    """The file's JSON, in which the lists of episodes may have been left empty."""
    lines = []
    with path.open("rb") as file:
        for line in file:
            lines.append(line)
            if line in _LIST_OPENINGS:
                for _ in _rest_of_list(file):
                    pass
    try:
        return json.loads(b"".join(lines))
    except (ValueError, RecursionError):
        raise DamagedFile(f"{path} is damaged.") from None


def copy_with(changes: dict[str, Any], source: Path, target: Path) -> None:
    """Writes `source` to `target`, which may be the same file, with some top-level keys changed."""
    unwritten = json.dumps(read_without_episodes(source) | changes, indent=2).encode()
    with source.open("rb") as old, atomic_write(target) as new:
        for line in old:
            if line in _LIST_OPENINGS:
                before, _, unwritten = unwritten.partition(b"\n" + line.rstrip())
                new.write(before + b"\n" + line)
                for part in _rest_of_list(old):
                    new.write(part)
        new.write(unwritten + b"\n")


def _rest_of_list(file: BinaryIO) -> Iterator[bytes]:
    """A list of numbers in parts, up to its closing bracket. The file is left at that bracket."""
    while data := file.read(_READ_BYTES):
        numbers, bracket, _ = data.partition(b"]")
        yield numbers
        if bracket:
            file.seek(len(numbers) - len(data), os.SEEK_CUR)
            return
