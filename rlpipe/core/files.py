"""Versioned files that are either whole or absent, and never hold code."""

import io
import json
import os
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from rlpipe.core.errors import ConfigError, DamagedFile
from rlpipe.core.protocols import State


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Writes beside `path`, and takes its place only when all of it is on the disk."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.partial")
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
        _sync_folder(path.parent)
    finally:
        partial.unlink(missing_ok=True)


def _sync_folder(folder: Path) -> None:
    """Or a power cut could undo the rename, and keep the deletions that relied on it."""
    descriptor = os.open(folder, os.O_RDONLY)
    with suppress(OSError):  # some network file systems cannot
        os.fsync(descriptor)
    os.close(descriptor)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as file:
        file.write(text.encode())


def write_json(path: Path, content: dict[str, Any]) -> None:
    write_text(path, json.dumps(content, indent=2, allow_nan=False) + "\n")


def read_json(path: Path, version: int) -> dict[str, Any]:
    try:
        content: dict[str, Any] = json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise DamagedFile(f"{path} cannot be read: {error}") from error
    check_version(path, content, version)
    return content


def write_archive(path: Path, state: State, version: int) -> None:
    """An .npz file whose `state.json` points to its arrays."""
    with replacing(path) as file, zipfile.ZipFile(file, "w") as archive:

        def store(array: np.ndarray) -> dict[str, str]:
            name = f"{len(archive.filelist)}.npy"
            with archive.open(name, "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)
            return {"$array": name}

        text = json.dumps({"formatVersion": version, **state}, default=store)
        archive.writestr("state.json", text)


def read_archive(path: Path, version: int) -> State:
    try:
        with zipfile.ZipFile(path) as archive:

            def read(name: str) -> bytes:
                # Nothing is written compressed, and each decompressor fails in its own way.
                if archive.getinfo(name).compress_type != zipfile.ZIP_STORED:
                    raise ValueError(f"{name} is compressed")
                return archive.read(name)  # whole, which is what verifies its checksum

            def fetch(node: dict[str, Any]) -> Any:
                if "$array" not in node:
                    return node
                return np.load(io.BytesIO(read(node["$array"])), allow_pickle=False)

            state: State = json.loads(read("state.json"), object_hook=fetch)
    except (OSError, ValueError, KeyError, EOFError, RuntimeError, zipfile.BadZipFile) as error:
        raise DamagedFile(f"{path} is missing or damaged ({error})") from error
    check_version(path, state, version)
    return state


def check_version(path: Path, content: Any, known: int) -> None:
    found = content.get("formatVersion") if isinstance(content, dict) else None
    if not isinstance(found, int):
        raise DamagedFile(f"{path} has no format version, so rlpipe did not write it.")
    if found > known:
        raise ConfigError(
            f"{path} has format version {found}, and this rlpipe reads up to {known}. "
            "Upgrade rlpipe."
        )
