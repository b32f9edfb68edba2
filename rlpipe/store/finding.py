"""Finds the run and sweep folders under a folder."""

import logging
import os
import re
from collections import deque
from collections.abc import Container, Iterator
from pathlib import Path
from typing import NamedTuple

from rlpipe.core.errors import ConfigError, DamagedFile
from rlpipe.core.files import read_json
from rlpipe.core.text import printable
from rlpipe.store.run_folder import RUN_VERSION, RunFolder
from rlpipe.store.study_folder import StudyFolder

# MLflow's copy of a run has the same files as the run.
_MLFLOW_COPY = re.compile(r"/[0-9a-f]{32}/artifacts$")

log = logging.getLogger(__name__)


class Found(NamedTuple):
    path: Path  # as reached from the root, whereas the folder's own path has its links resolved
    folder: RunFolder


def find_folders(root: Path) -> Iterator[Found]:
    """Each run and sweep at or under `root`, once. It looks inside neither, nor in hidden folders.

    Links come last, so that a folder is found by its real name if it has one under `root`.
    """
    try:
        os.scandir(root).close()
    except OSError as error:
        raise ConfigError(f"Cannot read {printable(str(root))}: {error.strerror}.") from None
    waiting, seen = deque([root]), set[str]()
    while waiting:
        path = waiting.popleft()
        if (real := os.path.realpath(path)) in seen or _MLFLOW_COPY.search(real):
            continue
        seen.add(real)
        try:
            with os.scandir(path) as scan:
                entries = {entry.name: entry for entry in scan}
            if folder := _recognise(path, entries):
                yield Found(path, folder)
                continue
            for name in sorted(entries, reverse=True):
                if name.startswith("."):
                    continue
                if entries[name].is_dir(follow_symlinks=False):
                    waiting.appendleft(path / name)
                elif entries[name].is_symlink() and _is_worth_following(path / name, real):
                    waiting.append(path / name)
        except OSError as error:
            log.warning("Cannot read %s: %s.", printable(str(path)), error.strerror)


def is_in_a_sweep(folder: RunFolder) -> bool:
    above = (StudyFolder(parent) for parent in folder.path.parents)
    return any(_is_ours(study.manifest) or _is_ours(study.report) for study in above)


def _is_worth_following(link: Path, parent: str) -> bool:
    """Whether a link leads to a folder, and not to one above it, which could be the whole disk."""
    is_folder = os.path.isdir(link)  # noqa: PTH112  `Path.is_dir` raises if it may not look
    return is_folder and not Path(parent).is_relative_to(os.path.realpath(link))


def _recognise(path: Path, names: Container[str]) -> RunFolder | None:
    """The run or sweep that `path` is, if any. Other programs write a `run.json` too."""
    if "study.json" in names and ("sweep.json" in names or _is_ours(path / "study.json")):
        return StudyFolder(path)
    has_our_files = "config.yaml" in names and "metrics.jsonl" in names
    if "run.json" in names and (has_our_files or _is_ours(path / "run.json")):
        return RunFolder(path)
    return None


def _is_ours(file: Path) -> bool:
    """Whether `file` is JSON with a format version."""
    try:
        return file.is_file() and bool(read_json(file, RUN_VERSION))
    except (DamagedFile, OSError, RecursionError):
        return False
    except ConfigError:  # a newer format version
        return True
