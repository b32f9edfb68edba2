"""Deletes what a finished run needs only to be trained further: checkpoints and replay segments."""

import os
from contextlib import suppress
from pathlib import Path

from rlpipe.core.disk import delete, write_text
from rlpipe.core.errors import ConfigError
from rlpipe.store.finding import Found, is_in_a_sweep
from rlpipe.store.overview import overview
from rlpipe.store.policy_file import read_policy_file
from rlpipe.store.run_folder import RunFolder

_IN_USE = "another process is using it"


class Skipped(Exception):
    """The folder must be left as it is. The message says why."""


def spare_bytes(found: Found, root: Path) -> int:
    """How much cleaning would free. It changes nothing, and raises `Skipped` if it must not."""
    folder, seen = found.folder, overview(found)
    if seen.kind == "sweep" or is_in_a_sweep(folder):
        raise Skipped("a sweep may train its runs further, and frees their replay buffers itself")
    if not folder.path.is_relative_to(root.resolve()):
        raise Skipped(f"a link leads out of {root}, to {folder.path}")
    if seen.problem:
        raise Skipped(seen.problem.rstrip("."))
    if seen.status != "finished":
        raise Skipped(_IN_USE if seen.status == "running" else f"not finished ({seen.status})")
    return sum(file.stat().st_size for file in _spare_files(folder))


def clean(folder: RunFolder) -> int:
    """Cleans a run that `spare_bytes` accepted, and returns the bytes freed."""
    try:
        with folder.lock():
            files = _spare_files(folder)  # again, since the run may have changed before the lock
            freed = sum(file.stat().st_size for file in files)
            if files and not folder.cleaned_mark.exists():
                # First, so that after a kill nothing trains from what is left. It is empty, so
                # that a full disk has room for it.
                write_text(folder.cleaned_mark, "")
            for file in files:
                delete(file)
            with suppress(OSError):  # unless the user keeps something there
                folder.replay.rmdir()
    except ConfigError as error:
        raise Skipped(_IN_USE if folder.is_in_use() else str(error)) from None
    return freed


def _spare_files(folder: RunFolder) -> list[Path]:
    """The files to delete. Raises `Skipped` if the run still needs them, or they cannot go."""
    for subfolder in (folder.checkpoints, folder.replay):
        if subfolder.is_symlink():
            raise Skipped(f"its {subfolder.name} folder is a link")
    named = [*folder.step_checkpoints(), *folder.replay_segments()]
    if not (files := [file for file in named if file.is_file() and not file.is_symlink()]):
        return []
    _check_outcome(folder)
    if not all(os.access(path, os.W_OK) for path in {folder.path, *(f.parent for f in files)}):
        raise Skipped("it is read-only")
    return files


def _check_outcome(folder: RunFolder) -> None:
    """Reads the result and policy in full, since only a checkpoint could make them again."""
    try:
        result = folder.read_result()
        if result is None or result.policy_sha256:  # some trainers' policies cannot be stored
            read_policy_file(folder.policy)
    except ConfigError as error:
        raise Skipped(str(error).rstrip(".")) from None
    if result is None:
        raise Skipped(f"its {folder.result.name} is damaged. `rlpipe resume` makes it again")
    if result.status != "finished":
        raise Skipped(f"not finished ({result.status})")
    if not result.synced:
        raise Skipped("MLflow does not have all of it yet. `rlpipe sync` sends the rest")
