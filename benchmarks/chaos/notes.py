"""Remembers what has passed, so that a long check goes on from where it was stopped."""

import hashlib
import os
from pathlib import Path

import rlpipe


def notes_folder(seed: int) -> Path:
    """One for each seed and state of the code, so that nothing passes on an older result."""
    folders = Path(rlpipe.__file__).parent, Path(__file__).parent
    files = sorted(path for folder in folders for path in folder.rglob("*.py"))
    digest = hashlib.sha256(b"".join(map(Path.read_bytes, files))).hexdigest()[:12]
    folder = Path(".chaos", f"{digest}-seed-{seed}").resolve()
    folder.mkdir(parents=True, exist_ok=True)
    return folder


class Notes:
    """The lines noted under one name. Without a folder, nothing is kept."""

    def __init__(self, folder: Path | None, name: str) -> None:
        self._path = folder / name.replace("/", "-") if folder else Path(os.devnull)
        self.earlier = self._path.read_text().splitlines() if self._path.exists() else []

    def add(self, line: str) -> None:
        with self._path.open("a") as file:
            print(line, file=file)
