"""Every change that rlpipe makes to a stored file. `make chaos` fails each of them in turn."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO


@contextmanager
def atomic_write(path: Path, is_executable: bool = False) -> Iterator[BinaryIO]:
    """Yields a temporary file that atomically replaces `path` once it is all on the disk."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.partial")
    try:
        with partial.open("wb") as file:
            yield file
            flush_to_disk(file)
        if is_executable:
            partial.chmod(0o755)
        rename(partial, path)
    finally:
        delete(partial)


def write_text(path: Path, text: str, is_executable: bool = False) -> None:
    with atomic_write(path, is_executable) as file:
        file.write(text.encode())


def open_log(path: Path, keep_bytes: int = 0) -> BinaryIO:
    """Opens a file to append to, after cutting it back. Its readers must allow for a torn end."""
    path.touch()
    cut(path, keep_bytes)
    return path.open("ab")


def cut(path: Path, keep_bytes: int) -> None:
    os.truncate(path, keep_bytes)


def flush_to_disk(file: BinaryIO) -> None:
    file.flush()
    os.fsync(file.fileno())


def rename(draft: Path, path: Path) -> None:
    """Fsyncs the folder too, or a power cut could undo it but keep deletions that relied on it."""
    draft.replace(path)
    descriptor = os.open(path.parent, os.O_RDONLY)
    with suppress(OSError):  # some network file systems cannot fsync a folder
        os.fsync(descriptor)
    os.close(descriptor)


def delete(path: Path) -> None:
    """Deletes a file, if it is there."""
    path.unlink(missing_ok=True)


def delete_folder(path: Path) -> None:
    """Deletes a folder with all that is in it, or only the link if it is one."""
    if path.is_symlink():
        path.unlink()
    elif path.exists():
        shutil.rmtree(path)
