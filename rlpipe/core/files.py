"""Reads and atomically writes versioned JSON and .npz files, which never hold pickles."""

import io
import json
import zipfile
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from rlpipe.core.disk import atomic_write
from rlpipe.core.errors import ConfigError, DamagedFile
from rlpipe.core.protocols import State


def write_json(path: Path, content: dict[str, Any]) -> None:
    parts = json.JSONEncoder(indent=2, allow_nan=False).iterencode(content)
    with atomic_write(path) as file:  # in parts, since a result may list millions of episodes
        while text := "".join(islice(parts, 10_000)):
            file.write(text.encode())
        file.write(b"\n")


def read_json(path: Path, version: int) -> dict[str, Any]:
    try:
        content: dict[str, Any] = json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise DamagedFile(f"{path} cannot be read: {error}") from error
    check_version(path, content, version)
    return content


def write_archive(path: Path, state: State, version: int) -> None:
    """Writes `state` as an .npz file, whose `state.json` refers to its arrays by name."""
    with atomic_write(path) as file, zipfile.ZipFile(file, "w") as archive:

        def store(array: np.ndarray | np.generic) -> Any:
            if isinstance(array, np.generic):
                return array.item()
            name = f"{len(archive.filelist)}.npy"
            with archive.open(name, "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)
            return {"$array": name}

        text = json.dumps({"formatVersion": version, **state}, default=store)
        archive.writestr("state.json", text)


def read_archive(path: Path, version: int) -> State:
    state = read_archive_of_any_version(path)
    check_version(path, state, version)
    return state


def read_archive_of_any_version(path: Path) -> State:
    try:
        with zipfile.ZipFile(path) as archive:

            def read(name: str) -> bytes:
                # Nothing is written compressed, and each decompressor fails in its own way.
                if archive.getinfo(name).compress_type != zipfile.ZIP_STORED:
                    raise ValueError(f"{name} is compressed")
                return archive.read(name)  # reading all of it verifies its checksum

            def fetch(node: dict[str, Any]) -> Any:
                if "$array" not in node:
                    return node
                return np.load(io.BytesIO(read(node["$array"])), allow_pickle=False)

            state: State = json.loads(read("state.json"), object_hook=fetch)
    except (OSError, ValueError, KeyError, EOFError, RuntimeError, zipfile.BadZipFile) as error:
        raise DamagedFile(f"{path} is missing or damaged ({error})") from error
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
