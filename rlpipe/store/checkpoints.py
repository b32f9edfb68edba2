"""Saves and restores every stateful part of a run."""

import logging
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from rlpipe.core.disk import delete
from rlpipe.core.errors import DamagedFile
from rlpipe.core.files import read_archive, write_archive
from rlpipe.core.protocols import Ring, State, Stateful
from rlpipe.store.migrations import checkpoint_from_version_1, checkpoint_from_version_2
from rlpipe.store.run_folder import RunFolder

CHECKPOINT_VERSION = 3
SEGMENT_VERSION = 1
_SEGMENT_BYTES = 32_000_000  # rows are copied to be written or read, which memory must allow
Segment = tuple[int, int]  # a range of transitions, by their order of arrival

log = logging.getLogger(__name__)


class Checkpoints:
    """Keeps the latest checkpoint, and the one before it in case that is damaged.

    A save writes only the transitions added since the last, as a segment that later checkpoints
    share. So its cost follows what changed, and not the size of the buffer.
    """

    def __init__(self, folder: RunFolder, replay: Ring | None) -> None:
        self.parts: dict[str, Stateful] = {}  # restored in this order
        self._folder = folder
        self._replay = replay
        self._segments: list[Segment] = []
        self._kept: dict[Path, list[Segment]] = {}

    def save(self, step: int) -> Path:
        segments = [] if self._replay is None else self._save_new_rows(self._replay)
        path = self._folder.checkpoints / f"step-{step:09d}.npz"
        parts = {name: part.state_dict() for name, part in self.parts.items()}
        write_archive(path, {"segments": segments, "parts": parts}, CHECKPOINT_VERSION)
        self._segments, kept = segments, {**self._kept, path: segments}
        self._kept = {own: kept[own] for own in sorted(kept, key=_step_of)[-2:]}
        self._prune()
        return path

    def _save_new_rows(self, replay: Ring) -> list[Segment]:
        added, capacity = replay.added, replay.capacity
        segments = [segment for segment in self._segments if segment[1] > added - capacity]
        start = max(segments[-1][1] if segments else 0, added - capacity)
        length = max(_SEGMENT_BYTES // replay.row_bytes, 1)
        for first in range(start, added, length):
            segments.append((first, min(first + length, added)))
            rows = {"rows": replay.rows(*segments[-1])}
            write_archive(self._segment_path(segments[-1]), rows, SEGMENT_VERSION)
        return segments

    def restore(self, is_usable: Callable[[State], bool] = lambda parts: True) -> bool:
        """Loads the newest whole checkpoint whose parts are usable. False if there is none."""
        paths = sorted(self._folder.step_checkpoints(), key=_step_of, reverse=True)
        while paths:
            path = paths.pop(0)
            try:
                if not is_usable((state := self._read(path))["parts"]):
                    continue
                self._load(path, state)
            except DamagedFile as damage:
                fallback = "the checkpoint before it" if paths else "the beginning"
                log.warning("Cannot use %s: %s. Going back to %s.", path.name, damage, fallback)
            else:
                if paths:  # keep the one before too, in case the next save is of this same step
                    with suppress(DamagedFile):
                        self._kept[paths[0]] = _segments(self._read(paths[0]))
                return True
        return False

    def _read(self, path: Path) -> State:
        state = read_archive(path, CHECKPOINT_VERSION)
        with suppress(KeyError):  # it is not whole, which is said below
            parts = state.pop("parts")
            if state["formatVersion"] < 2:
                parts = checkpoint_from_version_1(parts)
            if state["formatVersion"] < 3:
                checkpoint_from_version_2(parts)
            state["parts"] = parts
        if "segments" not in state or self.parts.keys() - state.get("parts", {}).keys():
            raise DamagedFile(f"{path} is not a whole checkpoint")
        return state

    def _load(self, path: Path, state: State) -> None:
        segments = _segments(state)
        for segment in segments:
            stored = read_archive(self._segment_path(segment), SEGMENT_VERSION)
            assert self._replay is not None
            self._replay.restore_rows(segment[0], stored["rows"])
        for name, part in self.parts.items():
            part.load_state_dict(state["parts"][name])
        self._segments = segments
        self._kept = {path: segments}

    def _prune(self) -> None:
        needed = {self._segment_path(s).name for segments in self._kept.values() for s in segments}
        for path in self._folder.step_checkpoints():
            if path not in self._kept:
                delete(path)
        for path in self._folder.replay.glob("*.npz"):
            if path.name not in needed:
                delete(path)

    def _segment_path(self, segment: Segment) -> Path:
        return self._folder.replay / "{:09d}-{:09d}.npz".format(*segment)


def _step_of(checkpoint: Path) -> int:
    return int(checkpoint.stem.removeprefix("step-"))


def _segments(checkpoint: State) -> list[Segment]:
    return [(start, stop) for start, stop in checkpoint["segments"]]
